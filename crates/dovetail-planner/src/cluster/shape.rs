//! A fingerprint of everything about a pod that bears on where it can run.

use std::collections::BTreeMap;

use dovetail_api::labels::{REGION, ZONE};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Shape;
use super::object::Identity;
use super::storage::VolumeSource;
use crate::annotations::steering::is_hold_toleration;

/// Binding may copy these labels from the node, so a pod has them or not by when it is seen.
pub const BINDING_LABELS: [&str; 2] = [REGION, ZONE];

impl Shape {
    /// The shape of a pod.
    pub fn of(pod: &Pod) -> Self {
        let volumes = pod.spec.as_ref().map(VolumeSource::all).unwrap_or_default();
        Self::of_template(pod, &volumes).of_replica(Identity::of(&pod.metadata).name, &volumes)
    }

    /// The shape before the pod's name is taken into account.
    pub(super) fn of_template(pod: &Pod, volumes: &[VolumeSource]) -> Self {
        let labels = pod.metadata.labels.iter().flatten();
        let labels: BTreeMap<_, _> =
            labels.filter(|(key, _)| !BINDING_LABELS.contains(&key.as_str())).collect();
        let namespace = Identity::of(&pod.metadata).namespace;
        Self::digest(&(namespace, labels, pod.spec.as_ref().map(demands), volumes))
    }

    /// A pod with an ephemeral volume is one of a kind, because the volume is named after it.
    pub(super) fn of_replica(self, name: &str, volumes: &[VolumeSource]) -> Self {
        if volumes.iter().any(VolumeSource::is_ephemeral) {
            Self::digest(&(self, name))
        } else {
            self
        }
    }

    fn digest(value: &impl Serialize) -> Self {
        // These values have only string keys, so they always serialize.
        let hash = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
        Self(hash.iter().take(8).fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}

/// The parts of a spec that the scheduler reads. Changing this list orphans the nominations of
/// claims in flight, whose pods are then planned again onto the same room.
fn demands(spec: &PodSpec) -> impl Serialize + '_ {
    fn container(container: &Container) -> impl Serialize + '_ {
        (&container.resources, &container.ports, &container.restart_policy)
    }
    let tolerations = spec.tolerations.iter().flatten();
    (
        spec.containers.iter().map(container).collect::<Vec<_>>(),
        spec.init_containers.iter().flatten().map(container).collect::<Vec<_>>(),
        (&spec.resources, &spec.overhead, &spec.resource_claims, spec.host_network),
        (&spec.node_selector, &spec.affinity, &spec.topology_spread_constraints, spec.priority),
        tolerations.filter(|t| !is_hold_toleration(t)).collect::<Vec<_>>(),
    )
}
