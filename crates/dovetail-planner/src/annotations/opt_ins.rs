//! What a user can opt in to by annotating a NodePool.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::annotation;

/// Whether the pool's expired nodes are replaced within budgets, and not simply deleted.
pub(crate) fn replaces_expired_first(pool: &ObjectMeta) -> bool {
    annotation(pool, "dovetail/expiry") == Some("replace-first")
}

/// Whether a node of the pool on which a DaemonSet has no room counts as drifted.
pub(crate) fn replaces_misfits(pool: &ObjectMeta) -> bool {
    annotation(pool, "dovetail/daemonset-misfit") == Some("replace")
}
