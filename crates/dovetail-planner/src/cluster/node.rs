//! Reading and editing Node objects.

use k8s_openapi::api::core::v1::{Node, Taint};

/// The machine behind a node. Unlike the node's name, it is never reused.
pub fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

/// Whether the node's kubelet reports it ready.
pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(crate) fn taints(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

/// Kubernetes allows a node one taint for each key and effect.
pub(crate) fn has_taint(node: &Node, taint: &Taint) -> bool {
    taints(node).iter().any(|other| other.key == taint.key && other.effect == taint.effect)
}

pub(crate) fn add_taint(node: &mut Node, taint: Taint) {
    if !has_taint(node, &taint) {
        node.spec.get_or_insert_default().taints.get_or_insert_default().push(taint);
    }
}

pub(crate) fn remove_taint(node: &mut Node, key: &str) {
    if let Some(taints) = node.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
        taints.retain(|taint| taint.key != key);
    }
}

pub(crate) fn is_unschedulable(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}
