//! Which namespaces let their pods be given a toleration. Roles and webhooks often differ by one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Cluster, PodRecord};
use crate::config::after;

/// How long the API server's answer is believed.
const LIFETIME: SignedDuration = SignedDuration::from_mins(5);

/// By namespace: whether the last patch of a pod was allowed, and until when that is believed.
#[derive(Debug, Default)]
pub struct PatchPermissions(BTreeMap<String, (bool, Timestamp)>);

impl PatchPermissions {
    /// Records a dry run that was allowed.
    pub fn allow(&mut self, namespace: &str, now: Timestamp) {
        self.0.retain(|_, (_, until)| now < *until);
        self.0.entry(namespace.to_owned()).or_insert((true, after(now, LIFETIME)));
    }

    /// Records a refusal, and returns whether it is news.
    pub fn refuse(&mut self, namespace: &str, now: Timestamp) -> bool {
        self.0.retain(|_, (_, until)| now < *until);
        let last = self.0.insert(namespace.to_owned(), (false, after(now, LIFETIME)));
        last.is_none_or(|(was_allowed, _)| was_allowed)
    }

    /// A pending pod of each namespace that has no answer, for a dry run.
    pub fn samples(&self, cluster: &Cluster, now: Timestamp) -> Vec<Arc<PodRecord>> {
        let mut samples: BTreeMap<_, _> =
            cluster.pending_pods().map(|pod| (pod.name().namespace(), pod)).collect();
        samples.retain(|namespace, _| self.0.get(*namespace).is_none_or(|it| it.1 <= now));
        samples.into_values().cloned().collect()
    }

    /// The namespaces whose pods are not steered for now.
    pub(crate) fn refusing(&self, now: Timestamp) -> BTreeSet<String> {
        let refusals = self.0.iter().filter(|(_, (is_allowed, until))| !is_allowed && now < *until);
        refusals.map(|(namespace, _)| namespace.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn a_refusal_outranks_a_dry_run_and_lasts_five_minutes() {
        let mut permissions = PatchPermissions::default();
        permissions.allow("shop", at(0));
        assert_eq!([1, 2].map(|second| permissions.refuse("shop", at(second))), [true, false]);
        permissions.allow("shop", at(3));
        assert_eq!([301, 302].map(|second| permissions.refusing(at(second)).len()), [1, 0]);
    }
}
