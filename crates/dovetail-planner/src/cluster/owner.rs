//! Whether a pod belongs to its node, or would need another if that went away.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod};

use super::eviction::SAFE_TO_EVICT;
use super::object::Identity;
use super::selectors::NODE_NAME;
use super::workloads::controller;
use crate::annotations::annotation;

/// These make all their pods from one template. If it names a node, that is the user's choice, and
/// the workload would be lost with the node.
const REPLICATORS: [&str; 5] =
    ["ReplicaSet", "ReplicationController", "StatefulSet", "CloneSet", "Job"];

/// Tells Cluster Autoscaler that a pod belongs to its node.
const DAEMON_SET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
/// Before version 2.5, Mountpoint for S3 marks its pods only by labels with this prefix, and by
/// making them in a namespace of their own, by default this one.
const MOUNTPOINT: (&str, &str) = ("s3.csi.aws.com/", "mount-s3");

/// The kinds of owner that change how a pod is planned for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// The set's `namespace/name`.
    DaemonSet(Arc<str>),
    /// A static pod, which only its kubelet can remove.
    Node,
    /// Some other controller has made the pod to serve the node that it is on.
    Agent,
    StatefulSet,
    Other,
}

impl Owner {
    pub(super) fn of(pod: &Pod) -> Self {
        let mut owners = pod.metadata.owner_references.iter().flatten();
        let known =
            owners.find_map(|owner| match (owner.api_version.as_str(), owner.kind.as_str()) {
                ("apps/v1", "DaemonSet") => {
                    let set = Identity { name: &owner.name, ..Identity::of(&pod.metadata) };
                    Some(Self::DaemonSet(set.key().into()))
                }
                (_, "StatefulSet") => Some(Self::StatefulSet),
                ("v1", "Node") => Some(Self::Node),
                _ => None,
            });
        known.unwrap_or_else(|| if is_agent(pod) { Self::Agent } else { Self::Other })
    }

    /// Whether the pod, or its replacement pod, could run on another node.
    pub(crate) fn can_move(&self) -> bool {
        matches!(self, Self::StatefulSet | Self::Other)
    }
}

fn is_agent(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let Some(node) = spec.node_name.as_ref().filter(|name| !name.is_empty()) else { return false };
    match controller(pod).map(|owner| owner.kind.as_str()) {
        Some("DaemonSet") => true,
        Some(kind) if REPLICATORS.contains(&kind) => false,
        // One that runs only once has work to finish, and keeps its node until it has.
        _ if pinned_to(pod) != Some(node) || spec.restart_policy.as_deref() == Some("Never") => {
            false
        }
        // Anyone can pin a pod, and nothing would start it again.
        _ => {
            pod.metadata.owner_references.iter().any(|owners| !owners.is_empty())
                || says_it_may_end(pod)
        }
    }
}

fn says_it_may_end(pod: &Pod) -> bool {
    let (label_prefix, namespace) = MOUNTPOINT;
    [DAEMON_SET_POD, SAFE_TO_EVICT].iter().any(|key| annotation(&pod.metadata, key) == Some("true"))
        || pod.metadata.labels.iter().flatten().any(|(key, _)| key.starts_with(label_prefix))
        || pod.metadata.namespace.as_deref() == Some(namespace)
}

/// The one node that every term of the pod's node affinity names by `matchFields`.
fn pinned_to(pod: &Pod) -> Option<&String> {
    fn named(term: &NodeSelectorTerm) -> Option<&String> {
        term.match_fields.iter().flatten().find_map(|field| match field.values.as_deref()? {
            [name] if field.key == NODE_NAME && field.operator == "In" => Some(name),
            _ => None,
        })
    }
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    let mut names = required.node_selector_terms.iter().map(named);
    names.next()?.filter(|first| names.all(|name| name == Some(first)))
}
