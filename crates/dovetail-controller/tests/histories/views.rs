//! What the world needs of pods and nodes, read once from each version of the object.

use dovetail_api::labels;
use jiff::Timestamp;
use serde_json::Value;

use super::app::{REVISION_HASH, TEMPLATE_HASH};
use super::cloud::ZONES;
use super::store::{is_deleted, is_true, list, name, text};

#[derive(Debug)]
pub(super) struct Pod {
    pub name: String,
    /// Its place in the order of creation.
    pub serial: usize,
    pub app: usize,
    /// The version of its template, unless that label has been taken off.
    pub revision: Option<u32>,
    pub has_controller: bool,
    pub node: Option<String>,
    pub nominated: Option<String>,
    /// The only node that a daemon may run on.
    pub home: Option<String>,
    /// Keys and values. No value tolerates any.
    tolerations: Vec<(String, Option<String>)>,
    pub is_unschedulable: bool,
    pub started: Option<i64>,
    pub is_ready: bool,
    pub has_finished: bool,
    /// When it was deleted, and when its grace period ends.
    pub deleted: Option<(i64, i64)>,
}

#[derive(Debug)]
pub(super) struct Node {
    pub name: String,
    pub provider_id: String,
    pub zone: usize,
    pub cpus: i64,
    pub is_ready: bool,
    pub is_deleted: bool,
    /// A cordon counts as the taint that Kubernetes gives it.
    pub taints: Vec<Taint>,
    /// The value of the label that takes it out of load balancers.
    pub exclusion: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Taint {
    pub key: String,
    value: String,
    /// Whether it keeps pods off, and is more than a preference.
    pub closes: bool,
}

fn owned(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

pub(super) fn second(value: &Value) -> Option<i64> {
    Some(value.as_str()?.parse::<Timestamp>().unwrap().as_second())
}

/// The processors of a node or a claim, or none before its launch.
pub(super) fn cpus(object: &Value) -> i64 {
    object["status"]["capacity"]["cpu"].as_str().map_or(0, |cpus| cpus.parse().unwrap())
}

impl Pod {
    pub fn read(pod: &Value) -> Self {
        let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
        let label = |key: &str| metadata["labels"][key].as_str();
        let required =
            &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let grace = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        let tolerations = list(&spec["tolerations"]).iter();
        Self {
            name: name(pod).into(),
            serial: text(&metadata["uid"]).trim_start_matches("uid-").parse().unwrap(),
            app: label("app").unwrap().parse().unwrap(),
            revision: label(TEMPLATE_HASH).or(label(REVISION_HASH)).map(|it| it.parse().unwrap()),
            has_controller: list(&metadata["ownerReferences"])
                .iter()
                .any(|it| it["controller"] == true),
            node: owned(&spec["nodeName"]),
            nominated: owned(&status["nominatedNodeName"]),
            home: owned(&required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]),
            tolerations: tolerations
                .map(|it| (text(&it["key"]).into(), owned(&it["value"])))
                .collect(),
            is_unschedulable: status["conditions"][0]["reason"] == "Unschedulable",
            started: second(&status["startTime"]),
            is_ready: is_true(pod, "Ready"),
            has_finished: matches!(text(&status["phase"]), "Succeeded" | "Failed"),
            deleted: second(&metadata["deletionTimestamp"]).map(|end| (end - grace, end)),
        }
    }

    /// Whether it counts as one of its owner's replicas.
    pub fn is_active(&self) -> bool {
        self.deleted.is_none() && !self.has_finished
    }

    /// Whether a Service would send it requests.
    pub fn is_serving(&self) -> bool {
        self.is_ready && self.is_active()
    }

    pub fn is_on(&self, node: &str) -> bool {
        self.node.as_deref() == Some(node)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let mut tolerations = self.tolerations.iter();
        tolerations
            .any(|(key, value)| *key == taint.key && value.iter().all(|it| *it == taint.value))
    }
}

impl Node {
    pub fn read(node: &Value) -> Self {
        let (spec, node_labels) = (&node["spec"], &node["metadata"]["labels"]);
        let taints = list(&spec["taints"]).iter().map(|taint| Taint {
            key: text(&taint["key"]).into(),
            value: text(&taint["value"]).into(),
            closes: taint["effect"] != "PreferNoSchedule",
        });
        let cordon = (spec["unschedulable"] == true).then(|| Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            closes: true,
        });
        Self {
            name: name(node).into(),
            provider_id: text(&spec["providerID"]).into(),
            zone: ZONES.iter().position(|zone| node_labels[labels::ZONE] == *zone).unwrap(),
            cpus: cpus(node),
            is_ready: is_true(node, "Ready"),
            is_deleted: is_deleted(node),
            taints: taints.chain(cordon).collect(),
            exclusion: owned(&node_labels[labels::EXCLUDE_FROM_LOAD_BALANCERS]),
        }
    }

    pub fn is_managed(&self) -> bool {
        !self.provider_id.is_empty()
    }

    pub fn is_retiring(&self) -> bool {
        self.is_deleted || self.taints.iter().any(|it| it.key == dovetail_api::taints::DISRUPTED)
    }

    pub fn is_open_to(&self, pod: &Pod) -> bool {
        self.is_ready && self.taints.iter().all(|taint| !taint.closes || pod.tolerates(taint))
    }
}
