//! From a node that has joined to one that can take pods.

use dovetail_api::conditions::{CONSISTENT_STATE_FOUND, INITIALIZED, REGISTERED};
use dovetail_api::{Conditioned, NodeClaim, labels, taints};
use dovetail_resources::Quantity;
use jiff::Timestamp;
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::set_finalizer;
use crate::annotations::{Nomination, label};
use crate::cluster::node::{self, add_taint, has_taint, remove_taint};
use crate::cluster::{amounts, is_transient_taint};

/// Ties a node to its claim and lifts the unregistered taint. Returns whether it had that taint.
///
/// Save the node before the claim: a repeat after a crash between the two changes nothing.
pub fn register(claim: &mut NodeClaim, node: &mut Node, now: Timestamp) -> bool {
    let was_closed = has_taint(node, &taints::unregistered());
    set_finalizer(&mut node.metadata, true);
    let uid = claim.metadata.uid.clone().unwrap_or_default();
    let owners = node.metadata.owner_references.get_or_insert_default();
    if owners.iter().all(|owner| owner.uid != uid) {
        owners.push(OwnerReference {
            api_version: NodeClaim::API_VERSION.into(),
            kind: NodeClaim::KIND.into(),
            name: claim.metadata.name.clone().unwrap_or_default(),
            uid,
            block_owner_deletion: Some(true),
            controller: None,
        });
    }

    let node_labels = node.metadata.labels.get_or_insert_default();
    let syncs_taints = node_labels.get(labels::DO_NOT_SYNC_TAINTS).is_none_or(|set| set != "true");
    let first_time = node_labels.insert(labels::REGISTERED.into(), "true".into()).is_none();
    node_labels.extend(claim.metadata.labels.clone().unwrap_or_default());
    // The nomination describes the claim's progress, and would go stale on the node.
    let mut annotations = claim.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| key != Nomination::ANNOTATION);
    node.metadata.annotations.get_or_insert_default().extend(annotations);
    // A startup taint that was put back after its agent had cleared it would stay for ever.
    if syncs_taints && first_time {
        for taint in claim.spec.taints.iter().chain(&claim.spec.startup_taints).flatten() {
            add_taint(node, taint.clone());
        }
    }
    remove_taint(node, taints::UNREGISTERED);

    claim.status_mut().node_name.clone_from(&node.metadata.name);
    claim.set_true(REGISTERED, now);
    was_closed
}

/// Marks a registered claim and its node initialized, or says on the claim what they wait for.
pub fn initialize(claim: &mut NodeClaim, node: &mut Node, now: Timestamp) {
    if claim.is_true(INITIALIZED) {
        return;
    }
    if let Some((reason, message)) = obstacle(claim, node) {
        claim.set_unknown(INITIALIZED, reason, &message, now);
    } else {
        label(&mut node.metadata, labels::INITIALIZED, "true");
        claim.set_true(INITIALIZED, now);
    }
}

fn obstacle(claim: &NodeClaim, node: &Node) -> Option<(&'static str, String)> {
    if !node::is_ready(node) {
        return Some(("NodeNotReady", "the node is not ready".into()));
    }
    if let Some(taint) = claim.spec.startup_taints.iter().flatten().find(|t| has_taint(node, t)) {
        return Some(("StartupTaintsExist", format!("startup taint {} remains", taint.key)));
    }
    if let Some(taint) = node::taints(node).iter().find(|t| is_transient_taint(t)) {
        return Some(("KnownEphemeralTaintsExist", format!("taint {} remains", taint.key)));
    }
    let allocatable = amounts(node.status.as_ref().and_then(|status| status.allocatable.as_ref()));
    let missing = requested(claim).into_iter().find(|name| allocatable.get(name).is_zero())?;
    Some(("ResourceNotRegistered", format!("the node does not offer {missing} yet")))
}

/// Records whether an initialized node has at least 90% of the capacity expected of it.
pub fn check_consistency(claim: &mut NodeClaim, node: &Node, now: Timestamp) {
    let expected = amounts(claim.status.as_ref().map(|status| &status.capacity));
    let real = amounts(node.status.as_ref().and_then(|status| status.capacity.as_ref()));
    let is_short = |name: &String| real.get(name).times(10) < expected.get(name).times(9);
    match requested(claim).into_iter().find(is_short) {
        None => claim.set_true(CONSISTENT_STATE_FOUND, now),
        Some(name) => {
            let (real, expected) = (real.get(&name), expected.get(&name));
            let message = format!("the node has {real} of {name}, where {expected} was expected");
            claim.set_false(CONSISTENT_STATE_FOUND, "ConsistencyCheckFailed", &message, now)
        }
    };
}

fn requested(claim: &NodeClaim) -> Vec<String> {
    let requests = amounts(claim.spec.requests());
    let wanted = requests.iter().filter(|(_, amount)| *amount > Quantity::ZERO);
    wanted.map(|(name, _)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use dovetail_api::conditions::LAUNCHED;
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{at, claim, node};

    fn taint(key: &str) -> Value {
        json!({"key": key, "effect": "NoSchedule"})
    }

    fn tainted_claim() -> NodeClaim {
        let spec = json!({
            "taints": [taint("team")],
            "startupTaints": [taint("cni")],
            "resources": {"requests": {"cpu": "1", "nvidia.com/gpu": "1", "efa": "0"}},
        });
        claim(&[LAUNCHED], json!({"metadata": {"labels": {"team": "a"}}, "spec": spec}))
    }

    #[test]
    fn registration_syncs_the_node_once() {
        let mut claim = tainted_claim();
        let mut node = node(json!({"spec": {"taints": [taints::unregistered()]}}));
        assert!(register(&mut claim, &mut node, at(1)));
        assert_eq!(json!(node::taints(&node)), json!([taint("team"), taint("cni")]));
        assert_eq!(
            json!(node.metadata.labels),
            json!({"team": "a", "karpenter.sh/registered": "true"})
        );
        assert_eq!(claim.node_name(), Some("node"));

        remove_taint(&mut node, "cni");
        let registered = node.clone();
        assert!(!register(&mut tainted_claim(), &mut node, at(2)));
        assert_eq!(node, registered);
    }

    #[test]
    fn a_node_can_refuse_the_claims_taints() {
        let mut node = node(json!({"metadata": {"labels": {labels::DO_NOT_SYNC_TAINTS: "true"}}}));
        register(&mut tainted_claim(), &mut node, at(1));
        assert!(node::taints(&node).is_empty());
    }

    #[test]
    fn initialization_names_what_it_waits_for() {
        let reason = |changes| {
            let mut claim = tainted_claim();
            initialize(&mut claim, &mut node(changes), at(1));
            claim.condition(INITIALIZED).unwrap().reason.clone()
        };
        assert_eq!(reason(json!({"status": {"conditions": []}})), "NodeNotReady");
        assert_eq!(reason(json!({"spec": {"taints": [taint("cni")]}})), "StartupTaintsExist");
        let transient = json!({"spec": {"taints": [taint("node.kubernetes.io/not-ready")]}});
        assert_eq!(reason(transient), "KnownEphemeralTaintsExist");
        assert_eq!(reason(json!({})), "ResourceNotRegistered");
        assert_eq!(
            reason(json!({"status": {"allocatable": {"nvidia.com/gpu": "1"}}})),
            INITIALIZED
        );
    }

    #[test]
    fn a_node_under_nine_tenths_of_its_expected_size_is_inconsistent() {
        for (real, consistent) in [("9", true), ("8999m", false)] {
            let mut claim = tainted_claim();
            claim.status_mut().capacity = serde_json::from_value(json!({"cpu": "10"})).unwrap();
            let node = node(json!({"status": {"capacity": {"cpu": real}}}));
            check_consistency(&mut claim, &node, at(1));
            assert_eq!(claim.is_true(CONSISTENT_STATE_FOUND), consistent, "{real}");
        }
    }
}
