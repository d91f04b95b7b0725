//! Reading what replicas have in common only once.

use std::sync::Arc;

use dovetail_resources::resized_pod_requests;
use dovetail_solver::Labels;
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use super::object::Identity;
use super::pod::{is_final, phase_of};
use super::storage::VolumeSource;
use super::{Profile, Shape};

/// A pod that has been read, so that [replicas](super::Cluster::upsert_replica) of it are quick to
/// add. Reading needs no cluster, and so can be done on another thread.
pub struct Prototype {
    pub(super) pod: Pod,
    pub(super) common: Common,
}

/// All that sets a pod apart from its [`Prototype`].
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its UID.
    pub uid: Option<&'a str>,
    /// When it was created.
    pub created: Option<&'a Time>,
    /// The node that it is bound to.
    pub node: Option<&'a str>,
    /// When a kubelet took it.
    pub started: Option<&'a Time>,
}

/// What pods that are alike have in common. A finished pod has no profile and no labels.
#[derive(Clone)]
pub(super) struct Common {
    /// Before the pod's name is taken into account.
    pub shape: Shape,
    pub profile: Arc<Profile>,
    pub labels: Arc<Labels>,
    pub volumes: Arc<[VolumeSource]>,
}

impl Prototype {
    /// Reads a pod.
    pub fn new(pod: Pod) -> Self {
        Self { common: Common::of(&pod), pod }
    }

    /// Gives it other metadata, for the replicas to come.
    pub fn set_metadata(&mut self, other: &ObjectMeta) {
        let own = &mut self.pod.metadata;
        let is_alike = own.namespace == other.namespace && own.labels == other.labels;
        own.clone_from(other);
        if !is_alike {
            self.common = Common::of(&self.pod);
        }
    }
}

impl Replica<'_> {
    /// Makes a pod into this replica of it. A pod with no spec, or no status, is given none.
    pub fn apply_to(self, pod: &mut Pod) {
        self.name.clone_into(pod.metadata.name.get_or_insert_default());
        pod.metadata.uid = self.uid.map(str::to_owned);
        pod.metadata.creation_timestamp = self.created.cloned();
        if let Some(spec) = &mut pod.spec {
            spec.node_name = self.node.map(str::to_owned);
        }
        if let Some(status) = &mut pod.status {
            status.start_time = self.started.cloned();
        }
    }
}

impl Common {
    pub fn of(pod: &Pod) -> Self {
        let (no_spec, no_status) = (PodSpec::default(), PodStatus::default());
        let spec = pod.spec.as_ref().unwrap_or(&no_spec);
        let volumes = VolumeSource::all(spec);
        let shape = Shape::of_template(pod, &volumes);
        let volumes = if volumes.is_empty() { Arc::default() } else { volumes.into() };
        if is_final(phase_of(pod)) {
            return Self { shape, profile: Arc::default(), labels: Arc::default(), volumes };
        }
        let requests = resized_pod_requests(spec, pod.status.as_ref().unwrap_or(&no_status));
        let labels = pod.metadata.labels.clone().unwrap_or_default();
        let profile = Profile::new(Identity::of(&pod.metadata).namespace, &labels, spec, requests);
        Self { shape, profile: profile.into(), labels: labels.into(), volumes }
    }
}
