//! What the world needs of a node, read once from each version of the object.

use std::collections::BTreeMap;

use dovetail_resources::Resources;
use k8s_openapi::api::core::v1::Taint;
use serde::Deserialize;
use serde_json::Value;

use super::Pod;
use super::object::{has_condition, is_deleted, strings, text};

pub(super) const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

/// A node.
#[derive(Debug)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// It is empty for a node with no machine in the cloud.
    pub provider_id: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// A cordon counts as the taint that Kubernetes gives it.
    pub taints: Vec<Taint>,
    /// What its pods may request in all.
    pub allocatable: Resources,
    /// Whether its `Ready` condition is true.
    pub is_ready: bool,
    /// Whether its deletion has begun.
    pub is_deleted: bool,
}

impl Node {
    /// Reads a Node object.
    pub fn read(node: &Value) -> Self {
        let spec = &node["spec"];
        let mut taints = Vec::<Taint>::deserialize(&spec["taints"]).unwrap_or_default();
        if spec["unschedulable"] == true {
            let (key, effect) = (UNSCHEDULABLE.into(), "NoSchedule".into());
            taints.push(Taint { key, effect, ..Taint::default() });
        }
        Self {
            name: text(&node["metadata"]["name"]).into(),
            provider_id: text(&spec["providerID"]).into(),
            labels: strings(&node["metadata"]["labels"]),
            taints,
            allocatable: Resources::parse(strings(&node["status"]["allocatable"]))
                .unwrap_or_default(),
            is_ready: has_condition(node, "Ready"),
            is_deleted: is_deleted(node),
        }
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// Whether the pod tolerates every taint that is more than a preference.
    pub(super) fn is_tolerated_by(&self, pod: &Pod) -> bool {
        self.taints.iter().all(|taint| taint.effect == "PreferNoSchedule" || pod.tolerates(taint))
    }
}
