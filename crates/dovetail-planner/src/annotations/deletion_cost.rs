//! Asking a ReplicaSet to scale in by one pod before its others.
//!
//! The value is written twice: where Kubernetes reads it, and under a name of Dovetail's own. A
//! deletion cost that differs from that copy is the user's.

use k8s_openapi::api::core::v1::Pod;

use super::{annotate, annotation};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const COPY: &str = "dovetail/deletion-cost";
/// Below the default of zero, and not a value that a user is likely to write over it.
const LOWERED: &str = "-1009";

/// The deletion cost that someone else has given the pod.
pub(crate) fn users_deletion_cost(pod: &Pod) -> Option<&str> {
    annotation(&pod.metadata, DELETION_COST)
        .filter(|it| annotation(&pod.metadata, COPY) != Some(it))
}

/// Whether Dovetail has lowered the pod's deletion cost, even if someone has changed it since.
pub fn has_lowered_deletion_cost(pod: &Pod) -> bool {
    annotation(&pod.metadata, COPY).is_some()
}

/// Lowers a pod's deletion cost, unless it has one.
pub fn lower_deletion_cost(pod: &mut Pod) {
    if annotation(&pod.metadata, DELETION_COST).is_none() && !has_lowered_deletion_cost(pod) {
        annotate(&mut pod.metadata, DELETION_COST, LOWERED);
        annotate(&mut pod.metadata, COPY, LOWERED);
    }
}

/// Undoes that, and leaves a value that someone else has written since.
pub fn reset_deletion_cost(pod: &mut Pod) {
    let is_users = users_deletion_cost(pod).is_some();
    if let Some(annotations) = &mut pod.metadata.annotations {
        annotations.retain(|key, _| key != COPY && (is_users || key != DELETION_COST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_value_is_never_overwritten_or_removed() {
        let mut pod = Pod::default();
        lower_deletion_cost(&mut pod);
        assert_eq!((has_lowered_deletion_cost(&pod), users_deletion_cost(&pod)), (true, None));
        let mut untouched = pod.clone();
        reset_deletion_cost(&mut untouched);
        assert_eq!(untouched.metadata.annotations, Some([].into()));

        annotate(&mut pod.metadata, DELETION_COST, "-1");
        for edit in [reset_deletion_cost, lower_deletion_cost] {
            edit(&mut pod);
            assert_eq!(
                pod.metadata.annotations,
                Some([(DELETION_COST.into(), "-1".into())].into())
            );
        }
    }
}
