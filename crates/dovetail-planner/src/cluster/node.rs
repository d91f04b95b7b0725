//! Reading and editing Node objects.

use k8s_openapi::api::core::v1::{Node, Taint};

/// The machine behind a node. Unlike the node's name, it is never reused.
pub fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

/// What a node's `Ready` condition says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Readiness {
    Ready,
    NotReady,
    Unreachable,
    /// Nothing. That proves no machine alive, but does not keep pods off the node or use up a
    /// budget either, since a node written in a file has no conditions.
    Unreported,
}

impl Readiness {
    pub(super) fn of(node: &Node) -> Self {
        let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
        match conditions.find(|it| it.type_ == "Ready").map(|ready| ready.status.as_str()) {
            Some("True") => Self::Ready,
            Some("False") => Self::NotReady,
            Some("Unknown") => Self::Unreachable,
            _ => Self::Unreported,
        }
    }
}

/// Whether the node's kubelet reports it ready.
pub fn is_ready(node: &Node) -> bool {
    Readiness::of(node) == Readiness::Ready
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Cluster;
    use crate::fixtures::node;

    #[test]
    fn a_node_with_no_ready_condition_is_neither_ready_nor_down() {
        let ready = |status| json!([{"type": "Ready", "status": status}]);
        for (conditions, expected) in [
            (ready("True"), (true, false)),
            (ready("False"), (false, true)),
            (ready("Unknown"), (false, true)),
            (json!([]), (false, false)),
        ] {
            let node = node(json!({"status": {"conditions": conditions}}));
            let mut cluster = Cluster::new();
            cluster.upsert(&node);
            let record = cluster.machines.by_node_name("node").unwrap().node.unwrap();
            assert_eq!((is_ready(&node), record.is_down()), expected);
        }
    }
}
