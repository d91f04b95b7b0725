//! Taking a pod from its ReplicaSet, and giving it back.
//!
//! A ReplicaSet knows its pods by `pod-template-hash`. Without that label the pod is *released*: it
//! keeps serving, and the ReplicaSet makes another. It stays owned, though not controlled, so that
//! it is still deleted with its ReplicaSet.

use dovetail_solver::Labels;
use k8s_openapi::api::core::v1::Pod;

/// The label by which a Deployment's ReplicaSet knows its pods.
pub(crate) const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
/// Holds that label's value on a pod that a move has taken from its ReplicaSet.
pub const RELEASED_LABEL: &str = "dovetail/released";

/// Takes a pod from its ReplicaSet, which then starts its replacement pod.
pub fn release(pod: &mut Pod) {
    relabel(pod, TEMPLATE_HASH_LABEL, RELEASED_LABEL, false);
}

/// The labels that a pod has once it is released.
pub(crate) fn released_labels(labels: &Labels) -> Labels {
    let mut labels = labels.clone();
    let hash = labels.remove(TEMPLATE_HASH_LABEL);
    labels.extend(hash.map(|hash| (RELEASED_LABEL.to_owned(), hash)));
    labels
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
