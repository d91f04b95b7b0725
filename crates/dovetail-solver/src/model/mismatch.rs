//! Pools that can never take a pod, as far as that shows without a look at their offerings.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::{HOSTNAME, Pod, Pool, Requirement, Requirements, Taint, Toleration};

/// The part of a pod that says which nodes it accepts. Many pods have the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter<'p> {
    tolerations: &'p [Toleration],
    selector: &'p Requirements,
    terms: &'p [Requirements],
}

impl<'p> NodeFilter<'p> {
    pub fn of(pod: &'p Pod) -> Self {
        Self { tolerations: &pod.tolerations, selector: &pod.node_selector, terms: &pod.node_terms }
    }

    pub fn distinct(pods: impl Iterator<Item = &'p Pod>) -> IndexSet<Self, FxBuildHasher> {
        pods.map(Self::of).collect()
    }

    pub fn may_use(self, pool: &Pool) -> bool {
        self.forbidding_taint(&pool.taints).is_none() && self.unmet_requirement(pool).is_none()
    }

    pub fn forbidding_taint(self, taints: &[Taint]) -> Option<&Taint> {
        taints.iter().find(|taint| taint.forbids(self.tolerations))
    }

    /// A requirement that no node of the pool meets, by the pool's own labels or for want of one.
    pub fn unmet_requirement(self, pool: &Pool) -> Option<&'p Requirement> {
        self.first_unmet(|required| match pool.labels.get(required.key()) {
            Some(value) => required.key() != HOSTNAME && !required.allows(Some(value)),
            None => !required.allows(None) && !may_have(pool, required.key()),
        })
    }

    /// A requirement that fails a test, if that fails the selector or every term.
    pub fn first_unmet(self, fails: impl Fn(&Requirement) -> bool) -> Option<&'p Requirement> {
        let unmet = |all: &'p Requirements| all.iter().find(|required| fails(required));
        unmet(self.selector).or_else(|| {
            let (first, others) = self.terms.split_first()?;
            unmet(first).filter(|_| others.iter().all(|term| unmet(term).is_some()))
        })
    }
}

fn may_have(pool: &Pool, key: &str) -> bool {
    key == HOSTNAME
        || pool.requirements.get(key).is_some()
        || pool.instance_types.is_empty()
        || pool.instance_types.iter().any(|it| it.may_have(key))
}
