//! What each kind of workload asks for.

use dovetail_planner::cluster::ROLLOUT_HASH_LABEL;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec, ReplicationController};

use crate::builtin::PackedPod;
use crate::builtin::kinds::Kind;
use crate::controllers::{PodSet, ROLLOUT};

const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION_HASH: &str = "controller-revision-hash";

pub struct Desired<'a> {
    pub replicas: i32,
    pub pods_per_replica: i32,
    /// How far an autoscaler of the workload's own may take `replicas`.
    pub max_replicas: Option<i32>,
    pub template: &'a PodTemplateSpec,
    /// Labels that the workload's controller adds to each pod.
    pub added_labels: &'static [&'static str],
    /// For a StatefulSet, whose pods can have no other names.
    pub first_ordinal: Option<i32>,
    pub claim_templates: &'a [PersistentVolumeClaim],
}

impl<'a> Desired<'a> {
    fn replicas(count: Option<i32>, template: &'a PodTemplateSpec) -> Self {
        Self {
            replicas: count.unwrap_or(1),
            pods_per_replica: 1,
            max_replicas: None,
            template,
            added_labels: &[],
            first_ordinal: None,
            claim_templates: &[],
        }
    }

    /// `kind` is that of the object that asks for the pods.
    pub fn of(pods: &'a PodSet, kind: &str) -> Self {
        Self {
            pods_per_replica: pods.pods_per_replica,
            max_replicas: pods.max_replicas,
            added_labels: if kind == ROLLOUT { &[ROLLOUT_HASH_LABEL] } else { &[] },
            claim_templates: &pods.claim_templates,
            ..Self::replicas(Some(pods.replicas), &pods.template)
        }
    }
}

pub trait Workload: Kind {
    /// `members` are its pods in the input.
    fn desired(&self, members: &[&PackedPod]) -> Option<Desired<'_>>;
}

impl Workload for Deployment {
    fn desired(&self, _: &[&PackedPod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        let desired = Desired::replicas(spec.replicas, &spec.template);
        Some(Desired { added_labels: &[TEMPLATE_HASH], ..desired })
    }
}

impl Workload for ReplicaSet {
    fn desired(&self, _: &[&PackedPod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        Some(Desired::replicas(spec.replicas, spec.template.as_ref()?))
    }
}

impl Workload for ReplicationController {
    fn desired(&self, _: &[&PackedPod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        Some(Desired::replicas(spec.replicas, spec.template.as_ref()?))
    }
}

impl Workload for StatefulSet {
    fn desired(&self, _: &[&PackedPod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        let first = spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        Some(Desired {
            added_labels: &[REVISION_HASH],
            first_ordinal: Some(first),
            claim_templates: spec.volume_claim_templates.as_deref().unwrap_or_default(),
            ..Desired::replicas(spec.replicas, &spec.template)
        })
    }
}

impl Workload for Job {
    fn desired(&self, members: &[&PackedPod]) -> Option<Desired<'_>> {
        let (spec, status) = (self.spec.as_ref()?, self.status.clone().unwrap_or_default());
        let has_ended = status.conditions.iter().flatten().any(|condition| {
            let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
            condition.status == "True" && ends.contains(&&*condition.type_)
        });
        let listed = members.iter().filter(|pod| pod.phase.as_deref() == Some("Succeeded")).count();
        let succeeded = status.succeeded.unwrap_or(0).max(listed.try_into().unwrap_or(i32::MAX));
        let left = match spec.completions {
            _ if has_ended || spec.suspend == Some(true) => 0,
            Some(completions) => completions.saturating_sub(succeeded).max(0),
            // A work queue is drained once any pod succeeds.
            None if succeeded > 0 => 0,
            None => i32::MAX,
        };
        Some(Desired {
            added_labels: &["job-name", "batch.kubernetes.io/job-name"],
            ..Desired::replicas(Some(spec.parallelism.unwrap_or(1).min(left)), &spec.template)
        })
    }
}
