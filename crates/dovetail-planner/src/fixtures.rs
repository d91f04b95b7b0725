//! Objects for tests, each written as its difference from a plain one.

use std::sync::Arc;

use dovetail_api::{Conditioned, NodeClaim, NodePool};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::{Cluster, PodName, PodRecord};

/// `seconds` after midnight on Monday 5 January 2026.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_767_571_200 + seconds).unwrap()
}

pub fn time(seconds: i64) -> String {
    at(seconds).to_string()
}

pub fn object<K: DeserializeOwned>(mut base: Value, changes: Value) -> K {
    fn overlay(base: &mut Value, changes: Value) {
        match (base, changes) {
            (Value::Object(base), Value::Object(changes)) => {
                for (key, change) in changes {
                    overlay(base.entry(key).or_insert(Value::Null), change);
                }
            }
            (base, change) => *base = change,
        }
    }
    overlay(&mut base, changes);
    serde_json::from_value(base).unwrap()
}

pub fn pod_object(changes: Value) -> Pod {
    let base = json!({
        "metadata": {"namespace": "default", "name": "pod"},
        "spec": {"nodeName": "node", "containers": []},
    });
    object(base, changes)
}

pub fn pod(changes: Value) -> Arc<PodRecord> {
    let (pod, mut cluster) = (pod_object(changes), Cluster::new());
    cluster.upsert(&pod);
    Arc::clone(cluster.pod(&PodName::of(&pod)).unwrap())
}

pub fn node(changes: Value) -> Node {
    let base = json!({
        "metadata": {"name": "node", "uid": "node-uid", "creationTimestamp": time(0)},
        "spec": {"providerID": "test://1"},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "allocatable": {"cpu": "4", "pods": "110"},
        },
    });
    object(base, changes)
}

fn claim_spec() -> Value {
    json!({"requirements": [], "nodeClassRef": {"group": "test", "kind": "Class", "name": "class"}})
}

/// A claim whose `conditions` became true at time 0.
pub fn claim(conditions: &[&str], changes: Value) -> NodeClaim {
    let base = json!({
        "metadata": {"name": "claim", "uid": "claim-uid", "creationTimestamp": time(0)},
        "spec": claim_spec(),
    });
    let mut claim: NodeClaim = object(base, changes);
    for condition in conditions {
        claim.set_true(condition, at(0));
    }
    claim
}

pub fn pool(changes: Value) -> NodePool {
    let base = json!({"metadata": {"name": "pool"}, "spec": {"template": {"spec": claim_spec()}}});
    object(base, changes)
}
