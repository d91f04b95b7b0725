//! What pods belong to, and what Deployments and StatefulSets ask for.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::object::Identity;
use crate::annotations::{RELEASED_LABEL, TEMPLATE_HASH_LABEL};

/// The label by which the ReplicaSet of an Argo Rollout knows its pods.
pub const ROLLOUT_HASH_LABEL: &str = "rollouts-pod-template-hash";

/// Owners of these kinds count as a pod's controller even where the reference does not say so.
const CONTROLLERS: [&str; 5] =
    ["ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"];

/// The object that keeps a set of pods running. It displays as `Deployment default/web`.
///
/// The pods of all of a Deployment's ReplicaSets are one workload.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    /// The namespace, the name and the kind. A NUL between them makes them sort in that order.
    text: Arc<str>,
    name_at: usize,
    kind_at: usize,
}

impl Workload {
    /// The workload of this kind and name.
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        let (text, name_at) = ([namespace, name, kind].join("\0").into(), namespace.len() + 1);
        Self { text, name_at, kind_at: name_at + name.len() + 1 }
    }

    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let (owner, namespace) = (controller(pod)?, Identity::of(&pod.metadata).namespace);
        let parent = revision(pod).filter(|_| owner.kind == "ReplicaSet");
        let parent = parent.and_then(|(kind, hash)| {
            Some((kind, owner.name.strip_suffix(hash)?.strip_suffix('-')?))
        });
        let (kind, name) = parent.unwrap_or((&owner.kind, &owner.name));
        Some(Self::new(namespace, kind, name))
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.text[..self.name_at - 1]
    }

    /// The name within the namespace.
    pub fn name(&self) -> &str {
        &self.text[self.name_at..self.kind_at - 1]
    }

    /// The kind, such as `Deployment`.
    pub fn kind(&self) -> &str {
        &self.text[self.kind_at..]
    }

    /// Whether it is known to make a pod's replacement pod while the pod is still shutting down.
    pub(crate) fn replaces_at_once(&self) -> bool {
        matches!(self.kind(), "Deployment" | "ReplicaSet" | "ReplicationController" | "Rollout")
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind(), self.namespace(), self.name())
    }
}

impl fmt::Debug for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) fn controller(pod: &Pod) -> Option<&OwnerReference> {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let declared = owners.clone().find(|owner| owner.controller == Some(true));
    declared.or_else(|| owners.find(|owner| CONTROLLERS.contains(&owner.kind.as_str())))
}

/// The kind of workload that versions the pod's template, and the version.
pub(super) fn revision(pod: &Pod) -> Option<(&'static str, &str)> {
    let labels = pod.metadata.labels.as_ref()?;
    let keys = [
        ("Rollout", ROLLOUT_HASH_LABEL),
        ("Deployment", TEMPLATE_HASH_LABEL),
        ("Deployment", RELEASED_LABEL),
        ("StatefulSet", "controller-revision-hash"),
    ];
    keys.into_iter().find_map(|(kind, key)| Some((kind, labels.get(key)?.as_str())))
}

/// What a Deployment or a StatefulSet asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub replicas: usize,
    /// Whether its own rollouts run more pods than `replicas`.
    pub allows_surge: bool,
    /// Whether a ResourceQuota is refusing its pods.
    pub is_over_quota: bool,
}

impl From<&Deployment> for Scale {
    fn from(deployment: &Deployment) -> Self {
        let spec = deployment.spec.as_ref();
        let strategy = spec.and_then(|spec| spec.strategy.as_ref());
        let recreates = strategy.is_some_and(|it| it.type_.as_deref() == Some("Recreate"));
        let has_surge = match strategy.and_then(|it| it.rolling_update.as_ref()?.max_surge.as_ref())
        {
            Some(IntOrString::Int(pods)) => *pods > 0,
            Some(IntOrString::String(share)) => {
                share.trim_end_matches('%').parse().is_ok_and(|percent: u32| percent > 0)
            }
            None => true,
        };
        let mut conditions = deployment.status.iter().flat_map(|it| it.conditions.iter().flatten());
        Self {
            replicas: count(spec.and_then(|spec| spec.replicas)),
            allows_surge: has_surge && !recreates,
            is_over_quota: conditions.any(|it| {
                it.type_ == "ReplicaFailure"
                    && it.status == "True"
                    && it.message.as_ref().is_some_and(|message| message.contains("quota"))
            }),
        }
    }
}

impl From<&StatefulSet> for Scale {
    fn from(set: &StatefulSet) -> Self {
        let replicas = count(set.spec.as_ref().and_then(|spec| spec.replicas));
        Self { replicas, allows_surge: false, is_over_quota: false }
    }
}

fn count(replicas: Option<i32>) -> usize {
    replicas.unwrap_or(1).try_into().unwrap_or(0)
}
