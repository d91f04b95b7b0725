//! Taints and tolerations: reading them, and knowing which ones pass by themselves.

use dovetail_api::taints::{self, UNREGISTERED};
use dovetail_solver::{Effect, Taint, Toleration};
use k8s_openapi::api::core::v1 as core;

pub(super) const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub(super) const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub(super) const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

/// The taint of a node that a move or a drain is emptying.
pub(crate) fn drain_taint() -> Taint {
    Taint::new(taints::DISRUPTED, "", Effect::NoSchedule)
}

/// Whether a new node is expected to shed this taint while it starts.
pub(crate) fn is_transient_taint(taint: &core::Taint) -> bool {
    match (taint.key.as_str(), taint.effect.as_str()) {
        (NOT_READY, "NoSchedule" | "NoExecute")
        | (UNREACHABLE | "node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule")
        | (UNREGISTERED, _) => true,
        (key, _) => key.starts_with("readiness.k8s.io/"),
    }
}

/// Whether a taint says that the node is failing or about to go. Some pods tolerate every taint,
/// and would be no better off there for it.
pub(super) fn is_warning_taint(taint: &core::Taint) -> bool {
    matches!(
        taint.key.as_str(),
        NOT_READY
            | UNREACHABLE
            | UNSCHEDULABLE
            | "node.kubernetes.io/disk-pressure"
            | "node.kubernetes.io/memory-pressure"
            | "node.kubernetes.io/pid-pressure"
            | "node.kubernetes.io/network-unavailable"
            | "node.kubernetes.io/out-of-service"
            | "node.cloudprovider.kubernetes.io/shutdown"
            | "ToBeDeletedByClusterAutoscaler"
    )
}

/// Reads taints. The scheduler disregards one whose effect it does not know, and so does this.
pub(crate) fn read_taints<'a>(taints: impl IntoIterator<Item = &'a core::Taint>) -> Vec<Taint> {
    taints.into_iter().filter_map(|taint| taints::parse(taint).ok()).collect()
}

/// Reads one toleration, or says what is wrong with it.
pub(crate) fn read_toleration(toleration: &core::Toleration) -> Result<Toleration, String> {
    let key = toleration.key.as_deref().unwrap_or_default();
    let read = match toleration.operator.as_deref().unwrap_or_default() {
        "Exists" => Toleration::exists(key),
        "Equal" | "" => Toleration::equal(key, toleration.value.as_deref().unwrap_or_default()),
        other => return Err(format!("operator {other:?} is not supported; use Equal or Exists")),
    };
    match toleration.effect.as_deref().unwrap_or_default() {
        "" => Ok(read),
        effect => {
            Ok(read.with_effect(effect.parse::<Effect>().map_err(|error| error.to_string())?))
        }
    }
}
