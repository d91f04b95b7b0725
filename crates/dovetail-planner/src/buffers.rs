//! CapacityBuffers: room that is kept free for pods that do not exist yet.
//!
//! Find a buffer's [`Reference`], read that object, and [`resolve`] the two into a [`BufferPods`]
//! for [`Cluster::set_buffers`]. [`Provisioner::refill`] then buys the room, and moves keep it.

mod purchases;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::conditions::{PROVISIONING, READY_FOR_PROVISIONING};
use dovetail_api::{CapacityBuffer, CapacityBufferSpec};
use dovetail_resources::pod_requests;
use dovetail_solver::InstanceType;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{PodTemplate, PodTemplateSpec};

pub use self::purchases::Purchases;
use crate::cluster::{BufferPods, Cluster, PodName, amounts};
use crate::provisioning::{Decision, Provisioner};

/// Each pod takes memory in every plan, and anyone who can write in a namespace chooses how many.
const MOST_PODS: i32 = 10_000;
const MOST_PODS_IN_ALL: usize = 50_000;

/// The object in a buffer's namespace that describes its pods, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    /// A PodTemplate.
    PodTemplate(&'a str),
    /// A Deployment.
    Deployment(&'a str),
    /// A StatefulSet.
    StatefulSet(&'a str),
    /// A ReplicaSet.
    ReplicaSet(&'a str),
}

impl<'a> Reference<'a> {
    /// What a buffer refers to, or why it cannot be served.
    pub fn of(buffer: &'a CapacityBuffer) -> Result<Self, String> {
        let spec = &buffer.spec;
        let strategy = spec.provisioning_strategy.as_deref().unwrap_or(CapacityBuffer::ACTIVE);
        if strategy != CapacityBuffer::ACTIVE {
            return Err(format!("spec.provisioningStrategy: {strategy:?} is not supported"));
        }
        let workload = match (&spec.pod_template_ref, &spec.scalable_ref) {
            (Some(template), _) => return Ok(Self::PodTemplate(&template.name)),
            (_, workload) => workload.as_ref().ok_or("spec: give podTemplateRef or scalableRef")?,
        };
        match (workload.api_group.as_deref().unwrap_or_default(), workload.kind.as_str()) {
            ("" | "apps", "Deployment") => Ok(Self::Deployment(&workload.name)),
            ("" | "apps", "StatefulSet") => Ok(Self::StatefulSet(&workload.name)),
            ("" | "apps", "ReplicaSet") => Ok(Self::ReplicaSet(&workload.name)),
            _ => Err("spec.scalableRef: name a Deployment, StatefulSet or ReplicaSet".to_owned()),
        }
    }
}

/// What is needed of the object that a buffer refers to. Make one with `into`.
#[derive(Clone, Debug)]
pub struct Source {
    template: PodTemplateSpec,
    generation: Option<i64>,
    /// Those of a workload.
    replicas: Option<i32>,
}

impl From<PodTemplate> for Source {
    fn from(object: PodTemplate) -> Self {
        let generation = object.metadata.generation;
        Self { template: object.template.unwrap_or_default(), generation, replicas: None }
    }
}

macro_rules! workload_sources {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Source {
            fn from(workload: $kind) -> Self {
                let spec = workload.spec.unwrap_or_default();
                let template = Option::from(spec.template).unwrap_or_default();
                Self { template, generation: None, replicas: Some(spec.replicas.unwrap_or(1)) }
            }
        }
    )*};
}

workload_sources!(Deployment, StatefulSet, ReplicaSet);

/// Works out a buffer's pods, and writes their number or the obstacle in its status.
///
/// `source` is the object referred to, or `None` if it does not exist, or why it cannot be had.
/// `earlier` holds the buffers resolved so far, which count against a limit on all of them.
pub fn resolve(
    buffer: &mut CapacityBuffer,
    source: Result<Option<Source>, String>,
    earlier: &[BufferPods],
    now: Timestamp,
) -> Option<BufferPods> {
    let taken = earlier.iter().map(|placeholders| placeholders.count).sum();
    let (spec, status) = (&buffer.spec, buffer.status.get_or_insert_default());
    status.provisioning_strategy.clone_from(&spec.provisioning_strategy);
    let sized =
        source.and_then(|found| found.map(|it| Ok((size(spec, &it, taken)?, it))).transpose());
    let (reason, message) = match sized {
        Ok(Some((count, source))) => {
            status.replicas = Some(count);
            status.pod_template_ref.clone_from(&spec.pod_template_ref);
            status.pod_template_generation = source.generation;
            buffer.set_condition(READY_FOR_PROVISIONING, true, "Resolved", "", now);
            return Some(BufferPods::new(&buffer.metadata, source.template, count));
        }
        Ok(None) if spec.pod_template_ref.is_some() => {
            ("PodTemplateNotFound", "spec.podTemplateRef: there is no such object".to_owned())
        }
        Ok(None) => ("ScalableRefNotFound", "spec.scalableRef: there is no such object".to_owned()),
        Err(problem) => ("ResolutionFailed", problem),
    };
    buffer.set_condition(READY_FOR_PROVISIONING, false, reason, &message, now);
    buffer.set_condition(PROVISIONING, false, "NotReadyForProvisioning", &message, now);
    None
}

fn size(spec: &CapacityBufferSpec, source: &Source, taken: usize) -> Result<i32, String> {
    let pod = source.template.spec.as_ref().ok_or("the template has no pod spec")?;
    let requests = pod_requests(pod).map_err(|error| format!("the template's {error}"))?;
    let share = (spec.percentage.zip(source.replicas))
        .map(|(percent, replicas)| (i128::from(percent) * i128::from(replicas) + 99) / 100);
    let wanted = spec.replicas.map(i128::from).max(share);
    let limits = amounts(spec.limits.as_ref());
    let allowed = limits
        .iter()
        .filter_map(|(name, limit)| limit.millis().checked_div(requests.get(name).millis()));
    match i32::try_from(wanted.into_iter().chain(allowed).min().unwrap_or(0)) {
        Ok(..=0) => Ok(0),
        Ok(count @ ..=MOST_PODS) if taken + count as usize <= MOST_PODS_IN_ALL => Ok(count),
        Ok(..=MOST_PODS) => {
            Err(format!("spec: the cluster's buffers can have at most {MOST_PODS_IN_ALL} pods"))
        }
        _ => Err(format!("spec: a buffer can have at most {MOST_PODS} pods")),
    }
}

impl BufferPods {
    /// Says on the buffer whether [`Provisioner::refill`] found room for its pods.
    pub fn report(&self, buffer: &mut CapacityBuffer, refill: &Decision, now: Timestamp) {
        let placed = refill.existing().iter().flat_map(|filled| &filled.pods);
        let lacking = self.count.saturating_sub(placed.filter(|pod| self.owns(pod)).count());
        let refused = refill.unplanned().iter().find(|it| it.pods.iter().any(|pod| self.owns(pod)));
        let why = refused.map(|it| format!("; no node would help: {}", it.reason));
        let (holds, reason, message) = match (self.count, lacking) {
            (0, _) => (false, "BufferEmpty", "it asks for no pods".to_owned()),
            (_, 0) => (true, "FitsExistingCapacity", "there is room for every pod".to_owned()),
            (count, _) => {
                let why = why.unwrap_or_default();
                (false, "RequiresNewCapacity", format!("{lacking} of {count} pods lack room{why}"))
            }
        };
        buffer.set_condition(PROVISIONING, holds, reason, &message, now);
    }
}

impl Provisioner {
    /// Plans for the buffers' pods alone, around the room that real pods have or are nominated for.
    ///
    /// Real pods are planned apart, so that none depends on a pod that will never be bound.
    pub fn refill(
        &self,
        cluster: &Cluster,
        instance_types: &BTreeMap<String, Arc<[InstanceType]>>,
    ) -> Decision {
        let unbound = self.clone().with_steering(true);
        unbound
            .decide_for(&cluster.with_buffer_pods(), instance_types, |pod| pod.buffer().is_some())
    }

    /// A copy in which the buffers' pods run on the nodes that have room for them, if there are
    /// any.
    pub(crate) fn seat_buffers(
        &self,
        cluster: &Cluster,
        instance_types: &BTreeMap<String, Arc<[InstanceType]>>,
    ) -> Option<Cluster> {
        let refill = (!cluster.buffers.is_empty()).then(|| self.refill(cluster, instance_types))?;
        let mut seated = cluster.clone();
        for filled in refill.existing() {
            for placeholders in cluster.buffers.iter() {
                let pods = filled.pods.iter().filter(|pod| placeholders.owns(pod));
                if pods.clone().next().is_some() {
                    let mut bound = placeholders.pod.clone();
                    bound.spec.get_or_insert_default().node_name = Some(filled.name.clone());
                    seated.add_replicas(&bound, pods.map(PodName::name));
                }
            }
        }
        Some(seated)
    }
}
