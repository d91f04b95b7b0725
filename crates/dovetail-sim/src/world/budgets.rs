//! PodDisruptionBudgets, and the eviction API that keeps to them.

use std::collections::BTreeSet;
use std::mem::take;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Reply, status};
use super::object::resource::BUDGETS;
use super::object::{Key, scaled};
use super::{Event, Hooks, Pod, World};

fn selector(budget: &Value) -> Option<Selector> {
    LabelSelector::deserialize(&budget["spec"]["selector"]).ok()?.try_into().ok()
}

impl World {
    pub(super) fn update_budgets(&mut self) {
        let namespaces = take(&mut self.store.queues.budgets);
        let mut patches = Vec::new();
        for budget in self.store.all(BUDGETS) {
            let key = Key::of(budget);
            if namespaces.contains(&key.namespace) {
                let status = self.budget_status(budget, &key);
                patches
                    .extend((budget["status"] != status).then(|| (key, json!({"status": status}))));
            }
        }
        for (key, patch) in patches {
            self.store.merge(BUDGETS, &key, &patch);
        }
    }

    fn budget_status(&self, budget: &Value, key: &Key) -> Value {
        let (selector, spec) = (selector(budget), &budget["spec"]);
        let pods = self.store.pods().filter(|pod| pod.key.namespace == key.namespace);
        let pods: Vec<_> = pods
            .filter(|pod| selector.as_ref().is_some_and(|it| it.matches(&pod.labels)))
            .collect();
        // The scale is found through the pods' controllers.
        let controlled = pods.iter().filter(|pod| pod.has_controller);
        let workloads: BTreeSet<_> =
            controlled.filter_map(|pod| pod.fixed.workload.as_ref()).collect();
        let scale = workloads.into_iter().map(|workload| self.replicas_of(workload)).sum();
        let (expected, desired) = match scaled(&spec["maxUnavailable"], scale, true) {
            Some(most) => (scale, scale.saturating_sub(most)),
            None => {
                let expected = if spec["minAvailable"].is_string() { scale } else { pods.len() };
                (expected, scaled(&spec["minAvailable"], scale, true).unwrap_or(0))
            }
        };
        let healthy = pods.iter().filter(|pod| pod.is_serving()).count();
        json!({
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": if expected == 0 { 0 } else { healthy.saturating_sub(desired) },
            "expectedPods": expected,
            "observedGeneration": budget["metadata"]["generation"],
        })
    }

    /// A pod's budget, how many of its disruptions the pod's eviction would take, and how many are
    /// left.
    fn charge(&self, pod: &Pod) -> Option<(Key, u64, u64)> {
        let budget = self.store.all(BUDGETS).find(|budget| {
            budget["metadata"]["namespace"] == *pod.key.namespace
                && selector(budget).is_some_and(|selector| selector.matches(&pod.labels))
        })?;
        let count = |key| budget["status"][key].as_u64().unwrap_or(0);
        // A pod that is not Ready may go while its budget is met without it.
        let lets_unready_go = (1..=count("currentHealthy")).contains(&count("desiredHealthy"))
            || budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow";
        let is_free =
            pod.started.is_none() || !pod.is_active() || (!pod.is_ready && lets_unready_go);
        Some((Key::of(budget), (!is_free).into(), count("disruptionsAllowed")))
    }

    /// Whether a budget would refuse the pod's eviction now.
    pub fn is_held_by_budget(&self, pod: &Pod) -> bool {
        self.charge(pod).is_some_and(|(_, charge, allowed)| charge > allowed)
    }

    pub(super) fn evict(&mut self, key: &Key, hooks: &mut dyn Hooks) -> Option<Reply> {
        let pod = self.store.pod(key)?.clone();
        if let Err((code, message)) = hooks.admit_eviction(self, &pod) {
            return Some(status(code, message));
        }
        if let Some((budget, charge, allowed)) = self.charge(&pod) {
            let Some(left) = allowed.checked_sub(charge) else {
                hooks.observe(self, Event::OverBudget(&pod));
                return Some(status(429, "TooManyRequests"));
            };
            self.store.merge(BUDGETS, &budget, &json!({"status": {"disruptionsAllowed": left}}));
        }
        hooks.observe(self, Event::Evicted(&pod));
        self.store.delete_pod(key, None);
        Some(status(201, "Evicted"))
    }
}
