//! A pod as it is kept. The generated types take 15 KiB for a typical one, and a dump has up to
//! 150,000.

use std::sync::Arc;

use dovetail_planner::cluster::Replica;
use dovetail_resources::{CPU, MEMORY, pod_requests};
use indexmap::IndexSet;
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use rustc_hash::FxBuildHasher;

use super::store::Pack;

type Body = (Option<PodSpec>, Option<PodStatus>);

/// What is asked of every pod is at hand, and the rest has to be [unpacked](Self::unpack).
#[derive(PartialEq)]
pub struct PackedPod {
    pub metadata: ObjectMeta,
    pub phase: Option<String>,
    pub outline: Outline,
    started: Option<Time>,
    /// Its spec and its status as JSON, without its node and its start. Replicas share one copy.
    body: Arc<str>,
}

/// Facts about a pod's spec.
#[derive(Clone, Default, PartialEq)]
pub struct Outline {
    pub node: Option<Box<str>>,
    /// Neither CPU nor memory.
    pub requests_nothing: bool,
    /// Whether a required affinity or anti-affinity picks namespaces by their labels.
    pub selects_namespaces: bool,
    /// An ephemeral volume makes one too.
    pub has_claim: bool,
    pub has_ephemeral_volume: bool,
    pub has_inline_disk: bool,
}

/// One copy of each body that packed pods have.
#[derive(Default)]
pub struct Bodies {
    /// This set keeps its hashes, so the texts are not read again as it grows.
    texts: IndexSet<Arc<str>, FxBuildHasher>,
    /// With its text and its outline. Replicas mostly come in a row.
    latest: Option<(Body, Arc<str>, Outline)>,
}

impl Bodies {
    fn share(&mut self, body: Body) -> (Arc<str>, Outline) {
        self.latest.take_if(|(latest, ..)| *latest != body);
        let (_, text, outline) = self.latest.get_or_insert_with(|| {
            let text = serde_json::to_string(&body).expect("a pod's maps have text keys");
            let (at, _) = self.texts.insert_full(text.into());
            let text = Arc::clone(&self.texts[at]);
            let outline = body.0.as_ref().map(Outline::of).unwrap_or_default();
            (body, text, outline)
        });
        (Arc::clone(text), outline.clone())
    }
}

impl Pack<Pod> for PackedPod {
    type Shared = Bodies;

    fn pack(Pod { metadata, mut spec, mut status }: Pod, bodies: &mut Bodies) -> Self {
        let node = spec.as_ref().and_then(node_of);
        if let Some(spec) = &mut spec {
            // Nearly every pod has one, for its token, and no plan reads it.
            spec.volumes.iter_mut().for_each(|all| all.retain(|it| it.projected.is_none()));
            spec.node_name = None;
        }
        let started = status.as_mut().and_then(|status| status.start_time.take());
        let phase = status.as_ref().and_then(|status| status.phase.clone());
        let (body, outline) = bodies.share((spec, status));
        Self { metadata, phase, outline: Outline { node, ..outline }, started, body }
    }
}

impl PackedPod {
    pub fn unpack(&self) -> Pod {
        let (spec, status) = serde_json::from_str(&self.body).expect("a pod reads as it writes");
        let mut pod = Pod { spec, status, ..Pod::default() };
        self.replica().apply_to(&mut pod);
        pod
    }

    /// What sets it apart from the pods that have its body.
    pub fn replica(&self) -> Replica<'_> {
        let (node, started) = (self.outline.node.as_deref(), self.started.as_ref());
        Replica { metadata: &self.metadata, node, started }
    }

    pub fn has_body_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
    }

    pub fn is_active(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && !matches!(self.phase.as_deref(), Some("Succeeded" | "Failed"))
    }
}

impl Outline {
    pub fn of(spec: &PodSpec) -> Self {
        let mounts = |is_its: fn(&Volume) -> bool| spec.volumes.iter().flatten().any(is_its);
        let has_ephemeral_volume = mounts(|it| it.ephemeral.is_some());
        let requests = pod_requests(spec);
        Self {
            node: node_of(spec),
            requests_nothing: requests
                .is_ok_and(|it| it.get(CPU).is_zero() && it.get(MEMORY).is_zero()),
            selects_namespaces: selects_namespaces(spec),
            has_claim: has_ephemeral_volume || mounts(|it| it.persistent_volume_claim.is_some()),
            has_ephemeral_volume,
            has_inline_disk: mounts(|it| it.aws_elastic_block_store.is_some()),
        }
    }
}

fn node_of(spec: &PodSpec) -> Option<Box<str>> {
    spec.node_name.as_deref().filter(|name| !name.is_empty()).map(Box::from)
}

fn selects_namespaces(spec: &PodSpec) -> bool {
    let Some(affinity) = &spec.affinity else { return false };
    let near = affinity.pod_affinity.iter();
    let near = near.flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
    let apart = affinity.pod_anti_affinity.iter();
    let apart = apart.flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
    let mut selectors = near.chain(apart).flatten().flat_map(|term| &term.namespace_selector);
    selectors.any(|selector| *selector != Default::default())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn replicas_share_a_body_and_keep_their_own_node_and_start() {
        let replica = |node: &str, started: &str| -> Pod {
            let spec = json!({"containers": [{"name": "app"}], "nodeName": node});
            let status = json!({"phase": "Running", "startTime": started});
            from_value(json!({"metadata": {"name": node}, "spec": spec, "status": status})).unwrap()
        };
        let pods = [replica("a", "2026-01-01T00:00:00Z"), replica("b", "2026-01-02T00:00:00Z")];
        let bodies = &mut Bodies::default();
        let packed = pods.clone().map(|pod| PackedPod::pack(pod, bodies));
        assert!(packed[0].has_body_of(&packed[1]));
        assert_eq!(packed.map(|pod| pod.unpack()), pods);
    }
}
