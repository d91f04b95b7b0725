//! What the world needs of a pod, read once from each version of the object.

use std::collections::BTreeMap;
use std::rc::Rc;

use dovetail_resources::{PODS, Quantity, Resources, pod_requests};
use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, Taint, Toleration};
use serde::Deserialize;
use serde_json::Value;

use super::object::{Key, has_condition, list, second, strings, text};
use super::workloads::{REVISION_HASH, TEMPLATE_HASH, Workload};
use crate::kubelet::{RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION, STOP_SECONDS_ANNOTATION};

/// A pod. Times are in seconds since 1970.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pod {
    /// Its namespace and name.
    pub key: Key,
    /// Its place in the order of creation.
    pub serial: u64,
    /// When it was created.
    pub created: i64,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The version of its workload's template, unless that label has been taken off.
    pub revision: Option<usize>,
    /// Whether some owner controls it.
    pub has_controller: bool,
    /// The node that it is bound to.
    pub node: Option<String>,
    /// When its containers started.
    pub started: Option<i64>,
    /// Whether its `Ready` condition is true.
    pub is_ready: bool,
    /// Whether it has succeeded or failed.
    pub has_finished: bool,
    /// When it was deleted, and when its grace period ends.
    pub deleted: Option<(i64, i64)>,
    /// Its ReplicaSet scales in by the pods for which this is lowest.
    pub deletion_cost: i32,
    pub(super) fixed: Rc<Fixed>,
    /// The node on which it has preempted others.
    pub(super) nominated: Option<String>,
    pub(super) is_unschedulable: bool,
    tolerations: Vec<Toleration>,
}

/// What never changes about a pod.
#[derive(Debug)]
pub(super) struct Fixed {
    pub spec: PodSpec,
    /// One of `pods` is among them.
    pub requests: Resources,
    pub workload: Option<Workload>,
    /// The only node that a DaemonSet's pod may run on.
    pub home: Option<String>,
    pub start_seconds: i64,
    pub run_seconds: Option<i64>,
    pub stop_seconds: i64,
}

impl Fixed {
    fn read(pod: &Value) -> Self {
        let spec = PodSpec::deserialize(&pod["spec"]).unwrap_or_default();
        let seconds = |key: &str| {
            pod["metadata"]["annotations"][key].as_str()?.parse::<u32>().ok().map(i64::from)
        };
        let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let home = &required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
        let workload = Workload::of_pod(pod);
        Self {
            requests: pod_requests(&spec).unwrap_or_default().with(PODS, Quantity::from_units(1)),
            home: home
                .as_str()
                .filter(|_| workload.iter().any(Workload::is_daemon))
                .map(Into::into),
            start_seconds: seconds(START_SECONDS_ANNOTATION).unwrap_or(0),
            run_seconds: seconds(RUN_SECONDS_ANNOTATION),
            stop_seconds: seconds(STOP_SECONDS_ANNOTATION).unwrap_or(0),
            workload,
            spec,
        }
    }
}

impl Pod {
    /// Reads a Pod object.
    pub fn read(pod: &Value) -> Self {
        Self::reread(pod, None)
    }

    /// As [`read`](Self::read), sparing what an `earlier` version has read.
    pub(super) fn reread(pod: &Value, earlier: Option<&Self>) -> Self {
        let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
        let label = |key: &str| metadata["labels"][key].as_str();
        let grace = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        let cost = text(&metadata["annotations"]["controller.kubernetes.io/pod-deletion-cost"]);
        Self {
            key: Key::of(pod),
            serial: text(&metadata["uid"]).trim_start_matches("uid-").parse().unwrap_or(0),
            created: second(&metadata["creationTimestamp"]).unwrap_or(0),
            labels: strings(&metadata["labels"]),
            revision: label(TEMPLATE_HASH).or(label(REVISION_HASH)).and_then(|it| it.parse().ok()),
            has_controller: list(&metadata["ownerReferences"])
                .iter()
                .any(|it| it["controller"] == true),
            node: spec["nodeName"].as_str().map(Into::into),
            started: second(&status["startTime"]),
            is_ready: has_condition(pod, "Ready"),
            has_finished: matches!(text(&status["phase"]), "Succeeded" | "Failed"),
            deleted: second(&metadata["deletionTimestamp"]).map(|end| (end - grace, end)),
            fixed: earlier.map_or_else(|| Rc::new(Fixed::read(pod)), |it| Rc::clone(&it.fixed)),
            nominated: status["nominatedNodeName"].as_str().map(Into::into),
            is_unschedulable: status["conditions"][0]["reason"] == "Unschedulable",
            deletion_cost: cost.parse().unwrap_or(0),
            tolerations: Vec::deserialize(&spec["tolerations"]).unwrap_or_default(),
        }
    }

    /// The resource and the key of the workload that made it.
    pub fn workload(&self) -> Option<(&'static str, &Key)> {
        self.fixed.workload.as_ref().map(|workload| (workload.resource, &workload.key))
    }

    /// What it requests.
    pub fn requests(&self) -> &Resources {
        &self.fixed.requests
    }

    /// Whether a DaemonSet made it.
    pub fn is_daemon(&self) -> bool {
        self.fixed.home.is_some()
    }

    /// Whether it counts as one of its owner's replicas.
    pub fn is_active(&self) -> bool {
        self.deleted.is_none() && !self.has_finished
    }

    /// Whether a Service would send it requests.
    pub fn is_serving(&self) -> bool {
        self.is_ready && self.is_active()
    }

    /// Whether it is bound to the node of this name.
    pub fn is_on(&self, node: &str) -> bool {
        self.node.as_deref() == Some(node)
    }

    pub(super) fn priority(&self) -> i32 {
        self.fixed.spec.priority.unwrap_or(0)
    }

    /// The terms that it requires.
    pub(super) fn anti_affinity(&self) -> &[PodAffinityTerm] {
        let rules = self.fixed.spec.affinity.as_ref().and_then(|it| it.pod_anti_affinity.as_ref());
        let terms =
            rules.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        terms.map_or(&[], Vec::as_slice)
    }

    pub(super) fn tolerates(&self, taint: &Taint) -> bool {
        fn given(field: &Option<String>) -> &str {
            field.as_deref().unwrap_or_default()
        }
        self.tolerations.iter().any(|it| {
            [(&it.effect, &taint.effect), (&it.key, &taint.key)]
                .into_iter()
                .all(|(own, taints)| given(own).is_empty() || given(own) == taints)
                && (given(&it.operator) == "Exists" || given(&it.value) == given(&taint.value))
        })
    }
}
