//! Sends a pod to one node by taint and toleration alone.
//!
//! A selector or an affinity would shrink the domains of the pod's spreads to that node, and they
//! would always pass. So would a `NoSchedule` hold, for a spread that honours taints. Such a pod
//! passes all hard holds, and is drawn to its node by a `PreferNoSchedule` one, under a scheduler
//! profile that has the usual filters and scores nothing else.

use dovetail_planner::annotations::HOLD_TAINT;
use dovetail_testbed::FILTERING_SCHEDULER;
use k8s_openapi::api::core::v1::{Node, Pod, Toleration, TopologySpreadConstraint};
use kube::ResourceExt;
use serde_json::json;

use crate::{dice::object, pods::DEDICATED, stage::spreads};

pub fn honors_taints(spread: &TopologySpreadConstraint) -> bool {
    spread.node_taints_policy.as_deref() == Some("Honor")
}

pub fn hold(mut node: Node) -> Node {
    let holds = ["NoSchedule", "PreferNoSchedule"]
        .map(|effect| json!({"key": HOLD_TAINT, "value": node.name_any(), "effect": effect}));
    node.spec.get_or_insert_default().taints.get_or_insert_default().extend(holds.map(object));
    node
}

/// The pod, let past the hold of one node or else of all.
pub fn admit(mut pod: Pod, node: Option<&str>) -> Pod {
    let any = |key, effect| json!({"key": key, "operator": "Exists", "effect": effect});
    let mut tolerations = vec![
        // No kubelet keeps these nodes alive, and there is no need to wait for them to be ready.
        any("node.kubernetes.io/not-ready", ""),
        any("node.kubernetes.io/unreachable", ""),
        any(DEDICATED, "PreferNoSchedule"),
    ];
    tolerations.extend(node.map(|node| json!({"key": HOLD_TAINT, "value": node})));
    if node.is_none() || spreads(&pod).any(honors_taints) {
        tolerations.push(any(HOLD_TAINT, "NoSchedule"));
    }
    let spec = pod.spec.get_or_insert_default();
    spec.scheduler_name = Some(FILTERING_SCHEDULER.to_owned());
    let tolerations = tolerations.into_iter().map(object::<Toleration>);
    spec.tolerations.get_or_insert_default().extend(tolerations);
    pod
}
