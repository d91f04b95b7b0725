//! What is kept of a pod.

use std::fmt;
use std::sync::Arc;

use dovetail_resources::Resources;
use dovetail_solver::Labels;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, PodSpec};

use super::eviction::Eviction;
use super::object::Identity;
use super::owner::Owner;
use super::prototype::Common;
use super::storage::VolumeSource;
use super::templates::Origin;
use super::{PodName, Profile, Shape, Workload};
use crate::annotations::steering::is_hold_toleration;
use crate::config::after;

/// A pod still there this long after its grace period has a dead kubelet.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);
const PHASES: [&str; 4] = ["Pending", "Running", "Succeeded", "Failed"];

/// A compact record of one pod. It displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRecord {
    pub(crate) name: PodName,
    pub(crate) uid: Box<str>,
    pub(crate) shape: Shape,
    pub(crate) profile: Arc<Profile>,
    pub(crate) labels: Arc<Labels>,
    pub(crate) volumes: Arc<[VolumeSource]>,
    pub(crate) owner: Owner,
    pub(crate) workload: Option<Workload>,
    pub(crate) progress: Progress,
    pub(crate) ready: bool,
    pub(crate) created: Option<Timestamp>,
    /// The seconds from its creation until a kubelet took it, or zero until then.
    waited: u32,
    /// When its grace period ends, if it is being deleted.
    pub(crate) deleted_at: Option<Timestamp>,
    pub(crate) eviction: Eviction,
    pub(crate) has_tolerations: bool,
    /// The values of the hold taints that it has been given tolerations for.
    pub(crate) tolerated_holds: Box<[String]>,
    /// Whether it has been seen pending, and not yet ready.
    pub(super) starting: bool,
    phase: &'static str,
    pub(super) details: Arc<Details>,
}

/// What is seldom read. Replicas share one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Details {
    owner_path: Box<str>,
    limits: Resources,
    pub origin: Option<Origin>,
}

/// How far the scheduler has come with a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Gated,
    Untried,
    Unschedulable,
    /// The scheduler is making room on this node, and keeps it for the pod.
    Preempting(Arc<str>),
    Bound(Arc<str>),
}

impl PodRecord {
    /// Reads all of a pod but for the parts that replicas share, which are given.
    pub(super) fn new(pod: &Pod, common: Common, details: Arc<Details>) -> Self {
        let Common { shape, profile, labels, volumes } = common;
        let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
        let tolerations = spec.and_then(|spec| spec.tolerations.as_deref()).unwrap_or_default();
        let holds = tolerations.iter().filter(|each| is_hold_toleration(each));
        let mut conditions = status.into_iter().flat_map(|s| s.conditions.iter().flatten());
        let ready = conditions.any(|c| c.type_ == "Ready" && c.status == "True");
        let phase = phase_of(pod);
        Self {
            name: PodName::of(pod),
            uid: pod.metadata.uid.as_deref().unwrap_or_default().into(),
            shape,
            profile,
            labels,
            volumes,
            owner: Owner::of(pod),
            workload: Workload::of(pod),
            progress: Progress::of(pod),
            ready,
            created: pod.metadata.creation_timestamp.as_ref().map(|time| time.0),
            waited: seconds_waited(pod).unwrap_or(0),
            deleted_at: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            eviction: Eviction::of(pod),
            has_tolerations: !tolerations.is_empty(),
            tolerated_holds: holds.filter_map(|hold| hold.value.clone()).collect(),
            starting: !ready && phase == "Pending",
            phase,
            details,
        }
    }

    /// The pod's namespace and name.
    pub fn name(&self) -> &PodName {
        &self.name
    }

    /// The pod's UID.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The node that the pod is bound to.
    pub fn node(&self) -> Option<&str> {
        match &self.progress {
            Progress::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// What makes the pod interchangeable with others.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The room that the pod takes on a node.
    pub fn requests(&self) -> &Resources {
        self.profile.base.requests()
    }

    /// The summed limits of the containers that run side by side.
    pub fn limits(&self) -> &Resources {
        &self.details.limits
    }

    /// The API path of the pod's first owner, or nothing.
    pub fn owner_path(&self) -> &str {
        &self.details.owner_path
    }

    /// The pod's phase, as Kubernetes spells it.
    pub fn phase(&self) -> &'static str {
        self.phase
    }

    /// Since when it has been on its way to being Ready: its start on a node, or until then its
    /// creation.
    pub(crate) fn starting_since(&self) -> Option<Timestamp> {
        self.created?.checked_add(SignedDuration::from_secs(self.waited.into())).ok()
    }

    /// When the pod was created.
    pub fn created(&self) -> Option<Timestamp> {
        self.created
    }

    /// Whether the pod's `Ready` condition is true.
    pub fn is_ready(&self) -> bool {
        self.ready
    }

    /// Whether the pod has been seen pending, and has not been ready since.
    pub fn is_starting(&self) -> bool {
        self.starting
    }

    /// Whether the pod belongs to a DaemonSet.
    pub fn is_daemon(&self) -> bool {
        matches!(self.owner, Owner::DaemonSet(_))
    }

    /// Whether the pod calls for a new node: the scheduler has found none for it, it is not about
    /// to preempt its way onto one, and it does not belong to one node.
    pub fn is_provisionable(&self) -> bool {
        self.progress == Progress::Unschedulable && self.is_workload()
    }

    /// Whether the pod would need another node if its own went away.
    pub fn is_workload(&self) -> bool {
        self.owner.can_move() && !self.is_terminating() && !self.has_finished()
    }

    /// Whether a pod that does not exist yet would follow this one, if its node went away.
    /// A StatefulSet makes the replacement pod only once the old pod is gone; others do at once.
    pub fn will_be_replaced(&self) -> bool {
        self.is_workload() || (self.owner == Owner::StatefulSet && !self.has_finished())
    }

    /// Whether do-not-disrupt is present but neither `true` nor a positive duration.
    pub fn has_invalid_protection(&self) -> bool {
        self.eviction.has_invalid_protection
    }

    /// Its workload, if it is one of those that keep a number of pods running on any nodes.
    pub(crate) fn replica_of(&self) -> Option<&Workload> {
        self.workload.as_ref().filter(|_| self.eviction.is_replica && self.is_workload())
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.deleted_at.is_some()
    }

    /// Whether it should have shut down long ago.
    pub(crate) fn is_stuck(&self, now: Timestamp) -> bool {
        self.deleted_at.is_some_and(|end| now > after(end, STUCK_AFTER))
    }

    /// Whether the API server evicts it without a look at any PodDisruptionBudget.
    pub(crate) fn ignores_budgets(&self) -> bool {
        self.phase == "Pending" && !self.ready
    }

    pub(super) fn has_finished(&self) -> bool {
        is_final(self.phase)
    }

    /// Whether do-not-disrupt forbids evicting the pod now.
    pub(crate) fn is_protected(&self, now: Timestamp) -> bool {
        !self.is_terminating() && self.eviction.is_protected(now)
    }

    /// Whether the pod mounts the PersistentVolumeClaim of this name in its namespace.
    pub(crate) fn mounts(&self, claim: &str) -> bool {
        self.volumes.iter().any(|source| match source {
            VolumeSource::Claim(name) => name == claim,
            VolumeSource::Ephemeral { volume, .. } => {
                claim == format!("{}-{volume}", self.name.name())
            }
            VolumeSource::Disk(_) => false,
        })
    }
}

impl fmt::Display for PodRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl Details {
    pub(super) fn of(pod: &Pod) -> Self {
        let namespace = Identity::of(&pod.metadata).namespace;
        let owner_path = pod.metadata.owner_references.iter().flatten().next().map(|owner| {
            let (version, kind) = (&owner.api_version, owner.kind.to_lowercase());
            format!("/apis/{version}/namespaces/{namespace}/{kind}s/{}", owner.name)
        });
        Self {
            owner_path: owner_path.unwrap_or_default().into(),
            limits: pod.spec.as_ref().map(limits).unwrap_or_default(),
            origin: Origin::of(pod),
        }
    }
}

pub(super) fn phase_of(pod: &Pod) -> &'static str {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    PHASES.into_iter().find(|known| Some(*known) == phase).unwrap_or("Unknown")
}

pub(super) fn is_final(phase: &str) -> bool {
    matches!(phase, "Succeeded" | "Failed")
}

fn limits(spec: &PodSpec) -> Resources {
    let sidecars = spec.init_containers.iter().flatten();
    let sidecars = sidecars.filter(|init| init.restart_policy.as_deref() == Some("Always"));
    let mut total = Resources::new();
    for container in spec.containers.iter().chain(sidecars) {
        let limits = container.resources.as_ref().and_then(|resources| resources.limits.as_ref());
        if let Some(Ok(limits)) = limits.map(Resources::try_from) {
            total += &limits;
        }
    }
    total
}

impl Progress {
    fn of(pod: &Pod) -> Self {
        let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
        let named =
            |name: &Option<String>| name.as_deref().filter(|n| !n.is_empty()).map(Arc::from);
        let mut conditions =
            status.into_iter().flat_map(|status| status.conditions.iter().flatten());
        if let Some(node) = spec.and_then(|spec| named(&spec.node_name)) {
            Self::Bound(node)
        } else if let Some(node) = status.and_then(|status| named(&status.nominated_node_name)) {
            Self::Preempting(node)
        } else if spec.is_some_and(|spec| spec.scheduling_gates.iter().flatten().next().is_some()) {
            Self::Gated
        } else if conditions
            .any(|c| c.type_ == "PodScheduled" && c.reason.as_deref() == Some("Unschedulable"))
        {
            Self::Unschedulable
        } else {
            Self::Untried
        }
    }

    /// The node on which the pod takes room.
    pub(super) fn node(&self) -> Option<&Arc<str>> {
        match self {
            Self::Preempting(node) | Self::Bound(node) => Some(node),
            _ => None,
        }
    }
}

fn seconds_waited(pod: &Pod) -> Option<u32> {
    let started = pod.status.as_ref()?.start_time.as_ref()?.0;
    started.duration_since(pod.metadata.creation_timestamp.as_ref()?.0).as_secs().try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixtures::{at, pod, time};

    #[test]
    fn do_not_disrupt_is_true_or_a_duration_from_the_start() {
        let annotated = |value: &str, started: Option<String>| {
            pod(json!({
                "metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}},
                "status": {"startTime": started},
            }))
        };
        assert!(annotated("true", Some(time(0))).is_protected(at(1_000_000)));
        assert!(annotated("1m", Some(time(0))).is_protected(at(59)));
        assert!(!annotated("1m", Some(time(0))).is_protected(at(60)));
        assert!(annotated("1m", None).is_protected(at(1_000_000)));
        for invalid in ["false", "yes", "0s", "-1m", ""] {
            let pod = annotated(invalid, Some(time(0)));
            assert!(!pod.is_protected(at(0)) && pod.has_invalid_protection(), "{invalid}");
        }
    }

    #[test]
    fn only_a_stateful_sets_pod_is_still_to_be_replaced_while_it_terminates() {
        let terminating = |kind: &str| {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "a"});
            pod(json!({"metadata": {"deletionTimestamp": time(0), "ownerReferences": [owner]}}))
        };
        assert!(terminating("StatefulSet").will_be_replaced());
        assert!(!terminating("ReplicaSet").will_be_replaced());
    }
}
