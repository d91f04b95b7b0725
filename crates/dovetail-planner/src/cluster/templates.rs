//! How large a pod's replacement pod will be.
//!
//! It is made from its owner's template. That can ask for more than the pod does, if the pod was
//! resized in place or the template has been edited since.

use std::sync::Arc;

use dovetail_resources::{Resources, pod_requests};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec};
use rustc_hash::FxHashMap;

use super::object::Identity;
use super::workloads::controller;
use super::{Cluster, PodRecord, Workload};
use crate::annotations::annotation;

/// The Vertical Pod Autoscaler's webhook marks the pods whose requests it has set.
const SIZED_BY_VPA: &str = "vpaUpdates";

/// The requests of each container, by name.
type Containers = Vec<(String, Resources)>;

#[derive(Clone, Debug, Default)]
pub(super) struct Templates(Arc<FxHashMap<Workload, Template>>);

#[derive(Clone, Debug)]
struct Template {
    requests: Resources,
    containers: Containers,
}

/// Where a pod came from, if it may differ from the next pod to come from there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    controller: Workload,
    /// Kept only for a pod that is known to have been edited.
    containers: Containers,
}

impl Origin {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let (owner, spec) = (controller(pod)?, pod.spec.as_ref()?);
        let generation = pod.metadata.generation;
        // What sets such a pod apart from its template is a webhook, which the next will pass too.
        let is_as_admitted = annotation(&pod.metadata, SIZED_BY_VPA).is_some()
            || (generation == Some(1)
                && Workload::of(pod)
                    .is_some_and(|it| matches!(it.kind(), "Deployment" | "Rollout")));
        (!is_as_admitted).then(|| Self {
            controller: Workload::new(
                Identity::of(&pod.metadata).namespace,
                &owner.kind,
                &owner.name,
            ),
            containers: if generation > Some(1) { containers(spec) } else { Vec::new() },
        })
    }
}

impl Templates {
    pub(super) fn set(&mut self, owner: Workload, template: Option<&PodTemplateSpec>) {
        let template = template.and_then(|template| {
            let spec = template.spec.as_ref()?;
            Some(Template { requests: pod_requests(spec).ok()?, containers: containers(spec) })
        });
        let templates = Arc::make_mut(&mut self.0);
        match template {
            Some(template) => templates.insert(owner, template),
            None => templates.remove(&owner),
        };
    }
}

impl Cluster {
    /// What the replacement pod of a bound pod will request, if that is more than the pod does.
    pub(crate) fn grown_requests(&self, pod: &PodRecord) -> Option<Resources> {
        let (templates, origin) = (&self.templates.0, pod.details.origin.as_ref()?);
        pod.node()?;
        let template =
            templates.get(&origin.controller).or_else(|| templates.get(pod.workload.as_ref()?))?;
        // Container by container, so that the sidecars that a webhook has added still count.
        let mut requests = pod.requests().clone();
        for (name, own) in &origin.containers {
            if let Some((_, wanted)) = template.containers.iter().find(|(other, _)| other == name) {
                let mut greater = own.clone();
                greater.raise_to(wanted);
                requests += &greater;
                requests -= own;
            }
        }
        requests.raise_to(&template.requests);
        (!requests.fits_in(pod.requests())).then_some(requests)
    }
}

fn containers(spec: &PodSpec) -> Containers {
    let requests = |container: &Container| {
        let alone = Container { resources: container.resources.clone(), ..Container::default() };
        let alone = PodSpec { containers: vec![alone], ..PodSpec::default() };
        Some((container.name.clone(), pod_requests(&alone).ok()?))
    };
    spec.containers.iter().filter_map(requests).collect()
}
