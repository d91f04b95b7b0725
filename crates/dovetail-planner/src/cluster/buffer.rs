//! The placeholder pods of a CapacityBuffer.

use k8s_openapi::api::core::v1::{Pod, PodCondition, PodSpec, PodStatus, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Cluster, PodName};

/// Below the real pods, but not so low that a node with only these would count as empty.
const PRIORITY: i32 = -1_000_000;

/// The pods that one buffer keeps room for.
#[derive(Clone, Debug, PartialEq)]
pub struct BufferPods {
    buffer: String,
    pub(crate) pod: Pod,
    pub(crate) count: usize,
}

impl BufferPods {
    pub(crate) fn new(buffer: &ObjectMeta, template: PodTemplateSpec, count: i32) -> Self {
        let labels = template.metadata.and_then(|metadata| metadata.labels);
        let waiting = PodCondition {
            type_: "PodScheduled".to_owned(),
            reason: Some("Unschedulable".to_owned()),
            ..PodCondition::default()
        };
        // A volume's claim belongs to a real pod, or does not exist yet.
        let (volumes, node_name, scheduling_gates) = Default::default();
        let spec = template.spec.unwrap_or_default();
        let pod = Pod {
            metadata: ObjectMeta {
                namespace: buffer.namespace.clone(),
                labels,
                ..Default::default()
            },
            spec: Some(PodSpec {
                volumes,
                node_name,
                scheduling_gates,
                priority: Some(PRIORITY),
                ..spec
            }),
            status: Some(PodStatus { conditions: Some(vec![waiting]), ..PodStatus::default() }),
        };
        let buffer = buffer.name.clone().unwrap_or_default();
        Self { buffer, pod, count: count.try_into().unwrap_or(0) }
    }

    pub(crate) fn owns(&self, pod: &PodName) -> bool {
        let namespace = self.pod.metadata.namespace.as_deref().unwrap_or("default");
        pod.buffer() == Some(&self.buffer) && pod.namespace() == namespace
    }
}

impl Cluster {
    /// A copy in which the buffers' pods are pending beside the real ones.
    #[must_use]
    pub fn with_buffer_pods(&self) -> Self {
        let mut cluster = self.clone();
        for BufferPods { buffer, pod, count } in self.buffers.iter() {
            cluster.add_replicas(pod, (0..*count).map(|number| PodName::of_buffer(buffer, number)));
        }
        cluster
    }
}
