//! The PodDisruptionBudgets that keep a pod on its node, for now or for good.

mod index;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_solver::Requirements;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use self::index::Index;
use super::PodRecord;
use super::object::Identity;
use super::selectors::label_selector;

/// By namespace.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pdbs(BTreeMap<String, Arc<Index>>);

#[derive(Debug)]
pub(crate) struct Pdb {
    pub name: String,
    /// How many more pods may be evicted now.
    pub allowed: usize,
    /// Whether one more Ready pod would let one be evicted.
    pub opens_with_one_more: bool,
    selector: Requirements,
    allows_none: bool,
    exempts_unready: bool,
}

impl Pdb {
    /// Whether evicting a pod that the budget selects counts against it.
    pub(crate) fn binds(&self, pod: &PodRecord) -> bool {
        pod.ready || !self.exempts_unready
    }
}

impl Pdbs {
    pub(super) fn upsert(&mut self, budget: &PodDisruptionBudget) {
        let identity = Identity::of(&budget.metadata);
        let no_spec = PodDisruptionBudgetSpec::default();
        let spec = budget.spec.as_ref().unwrap_or(&no_spec);
        let Ok(selector) = label_selector(spec.selector.as_ref()) else {
            return self.remove(identity);
        };
        let percent = |text: &str| Some(IntOrString::String(text.to_owned()));
        let allows_none = [Some(IntOrString::Int(0)), percent("0%")]
            .contains(&spec.max_unavailable)
            || spec.min_available == percent("100%");
        // A budget from a manifest has no status.
        let reported = budget.status.as_ref().map(|status| status.disruptions_allowed);
        // Unless told otherwise, the API server lets an unready pod go while enough are healthy.
        let is_healthy = (budget.status.iter())
            .any(|it| it.desired_healthy > 0 && it.current_healthy >= it.desired_healthy);
        let budget = Pdb {
            name: identity.name.to_owned(),
            allowed: reported.map_or(usize::from(!allows_none), |n| n.try_into().unwrap_or(0)),
            opens_with_one_more: !allows_none
                && budget.status.iter().all(|it| it.current_healthy >= it.desired_healthy),
            selector,
            allows_none,
            exempts_unready: is_healthy
                || spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        };
        let neighbours = self.0.entry(identity.namespace.to_owned()).or_default();
        Arc::make_mut(neighbours).insert(budget);
    }

    pub(super) fn remove(&mut self, identity: Identity<'_>) {
        let Some(neighbours) = self.0.get_mut(identity.namespace) else { return };
        Arc::make_mut(neighbours).remove(identity.name);
        if neighbours.is_empty() {
            self.0.remove(identity.namespace);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn selecting<'a>(&'a self, pod: &PodRecord) -> impl Iterator<Item = &'a Pdb> {
        self.0.get(pod.name.namespace()).into_iter().flat_map(|index| index.selecting(&pod.labels))
    }

    /// Whether no amount of waiting would let the pod be evicted. The API server also refuses to
    /// evict a pod that several budgets select.
    pub(crate) fn never_release(&self, pod: &PodRecord) -> bool {
        let mut selecting = self.selecting(pod).filter(|_| !pod.ignores_budgets());
        match (selecting.next(), selecting.next()) {
            (Some(only), None) => only.allows_none && only.binds(pod),
            (_, second) => second.is_some(),
        }
    }
}
