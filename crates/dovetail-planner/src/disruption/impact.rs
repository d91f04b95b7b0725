//! What a move does to each workload.

use std::collections::BTreeMap;

use super::availability::Clearance;
use super::blockers::Blockers;
use super::{Cause, Retired};
use crate::cluster::{PodRecord, Workload};

/// The part of one workload that a move evicts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Impact {
    /// The workload. A pod with no controller is one of its own, of kind `Pod`.
    pub workload: Workload,
    /// How many of its pods are evicted.
    pub pods: usize,
    /// Whether it would have no Ready pod for a time.
    pub has_gap: bool,
}

/// In order of namespace and name.
pub(super) fn of<'a>(retired: &[Retired], blockers: &mut Blockers<'a>) -> Vec<Impact> {
    let mut by_workload = BTreeMap::<Workload, Vec<(&'a PodRecord, Cause)>>::new();
    for retired in retired {
        let pods = blockers.cluster.pods_on(&retired.node);
        for pod in pods.filter(|pod| pod.is_workload() && pod.name.buffer().is_none()) {
            let alone = || Workload::new(pod.name.namespace(), "Pod", pod.name.name());
            let workload = pod.workload.clone().unwrap_or_else(alone);
            by_workload.entry(workload).or_default().push((pod, retired.cause));
        }
    }
    let impact = |(workload, pods): (_, Vec<(&'a PodRecord, Cause)>)| {
        let is_paced = blockers.safety.wait_for_ready;
        let at_once = pods.iter().filter(|(pod, _)| !is_paced || pod.eviction.follows_node).count();
        let has_gap = pods.iter().any(|&(pod, cause)| match blockers.forecast(pod, cause) {
            Clearance::Surge => false,
            Clearance::Interrupt => true,
            Clearance::Evict | Clearance::Wait => match blockers.availability(pod) {
                Some(availability) => pod.ready && at_once >= availability.ready,
                None => pod.workload.is_none(),
            },
        });
        Impact { workload, pods: pods.len(), has_gap }
    };
    by_workload.into_iter().map(impact).collect()
}
