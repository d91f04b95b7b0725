//! Starting a pod's replacement pod before the pod goes, with no edit of its Deployment.

use dovetail_solver::HOSTNAME;

use crate::annotations::released_labels;
use crate::cluster::{Cluster, PodRecord};

/// Whether a required spread of its replacement pod still counts a released pod in its zone or
/// other such domain. One that tells revisions apart does not.
pub(super) fn skews_own_spread(pod: &PodRecord) -> bool {
    let mut spreads = pod.profile.required_spreads.iter();
    spreads.any(|spread| spread.key != HOSTNAME && spread.selects(&released_labels(&pod.labels)))
}

/// Whether the pod's own rollouts run two of it, and a second could start on another node.
pub(super) fn is_possible(pod: &PodRecord, cluster: &Cluster) -> bool {
    let scale = pod.workload.as_ref().and_then(|workload| cluster.scales.get(workload));
    let mut terms = pod.profile.anti_affinities();
    scale.is_some_and(|scale| scale.allows_surge && !scale.is_over_quota)
        && !pod.eviction.follows_node
        && pod.profile.error.is_none()
        && !cluster.storage.ties_to_one_node(pod)
        && !terms.any(|term| term.key != HOSTNAME && term.selector.matches(&pod.labels))
}
