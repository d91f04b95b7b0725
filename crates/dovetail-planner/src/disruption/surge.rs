//! Starting a pod's successor before the pod goes, with no edit of its Deployment.
//!
//! A ReplicaSet knows its pods by `pod-template-hash`. Without that label the pod is *released*: it
//! keeps serving, and the ReplicaSet makes another. It stays owned, though not controlled, so that
//! it is still deleted with its ReplicaSet.

use dovetail_solver::HOSTNAME;
use k8s_openapi::api::core::v1::Pod;

use crate::cluster::{Cluster, PodRecord, RELEASED_LABEL, TEMPLATE_HASH_LABEL};

/// Whether the pod's own rollouts run two of it, and a second could start on another node.
pub(super) fn is_possible(pod: &PodRecord, cluster: &Cluster) -> bool {
    let scale = pod.workload.as_ref().and_then(|workload| cluster.scales.get(workload));
    let mut terms = pod.profile.terms.iter().filter(|term| term.repels && term.weight.is_none());
    scale.is_some_and(|scale| scale.allows_surge && !scale.is_over_quota)
        && !pod.eviction.follows_node
        && pod.profile.fault.is_none()
        && !cluster.storage.ties_to_one_node(pod)
        && !terms.any(|term| term.key != HOSTNAME && term.selector.matches(&pod.labels))
}

/// Takes a pod from its ReplicaSet, which then starts its successor.
pub fn release(pod: &mut Pod) {
    relabel(pod, TEMPLATE_HASH_LABEL, RELEASED_LABEL, false);
}

/// Gives a released pod back to its ReplicaSet, which then deletes whichever pod it has too many.
pub fn restore(pod: &mut Pod) {
    relabel(pod, RELEASED_LABEL, TEMPLATE_HASH_LABEL, true);
}

fn relabel(pod: &mut Pod, from: &str, to: &str, is_controlled: bool) {
    let Some(labels) = &mut pod.metadata.labels else { return };
    let Some(hash) = labels.remove(from) else { return };
    let owners = pod.metadata.owner_references.iter_mut().flatten();
    for owner in owners.filter(|it| it.kind == "ReplicaSet" && it.name.ends_with(&hash)) {
        owner.controller = Some(is_controlled);
    }
    labels.insert(to.to_owned(), hash);
}
