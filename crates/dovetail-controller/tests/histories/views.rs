//! What the invariants ask of objects, beyond what the world knows of them.

use dovetail_api::{labels, taints};
use dovetail_sim::world::resource::NODE_CLAIMS;
use dovetail_sim::world::{Node, Pod, World};
use jiff::Timestamp;
use serde_json::Value;

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn second(value: &Value) -> Option<i64> {
    Some(value.as_str()?.parse::<Timestamp>().unwrap().as_second())
}

/// The processors of a node or a claim, or none before its launch.
pub(super) fn cpus(object: &Value) -> i64 {
    object["status"]["capacity"]["cpu"].as_str().map_or(0, |cpus| cpus.parse().unwrap())
}

/// The place in the scenario of the pod's app.
pub(super) fn app_index(pod: &Pod) -> usize {
    pod.labels["app"].parse().unwrap()
}

pub(super) fn is_managed(node: &Node) -> bool {
    !node.provider_id.is_empty()
}

pub(super) fn is_retiring(node: &Node) -> bool {
    node.is_deleted || node.taints.iter().any(|taint| taint.key == taints::DISRUPTED)
}

/// The value of the label that takes a node out of load balancers.
pub(super) fn exclusion(node: &Node) -> Option<&str> {
    node.label(labels::EXCLUDE_FROM_LOAD_BALANCERS)
}

pub(super) fn claim_of<'a>(world: &'a World, node: &Node) -> Option<&'a Value> {
    world.store.all(NODE_CLAIMS).find(|claim| claim["status"]["providerID"] == node.provider_id)
}
