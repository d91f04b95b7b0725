//! A pod as it is kept. The generated types take 15 KiB for a typical one, and a dump has up to
//! 150,000.

use std::iter;
use std::sync::Arc;

use dovetail_resources::{CPU, MEMORY, pod_requests};
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use super::store::{Pack, SharedTexts};

/// The most pods that are unpacked at once.
const LONGEST_RUN: usize = 16;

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
#[derive(Default, PartialEq)]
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

impl Pack<Pod> for PackedPod {
    fn pack(Pod { metadata, mut spec, mut status }: Pod, texts: &mut SharedTexts) -> Self {
        let outline = spec.as_ref().map(Outline::of).unwrap_or_default();
        if let Some(spec) = &mut spec {
            // Nearly every pod has one, for its token, and no plan reads it.
            spec.volumes.iter_mut().for_each(|all| all.retain(|it| it.projected.is_none()));
            spec.node_name = None;
        }
        let started = status.as_mut().and_then(|status| status.start_time.take());
        let body = serde_json::to_string(&(&spec, &status)).expect("a pod's maps have text keys");
        Self {
            metadata,
            phase: status.and_then(|status| status.phase),
            outline,
            started,
            body: texts.share(&body),
        }
    }
}

impl PackedPod {
    pub fn unpack(&self) -> Pod {
        self.with_body(self.read_body())
    }

    /// Some pods, a few replicas at a time, so that their body is read only once.
    pub fn unpack_runs(pods: &[Self]) -> impl Iterator<Item = Vec<Pod>> {
        let replicas = pods.chunk_by(|a, b| Arc::ptr_eq(&a.body, &b.body));
        replicas.flat_map(|all| all.chunks(LONGEST_RUN)).map(|run| {
            let bodies = iter::repeat_n(run[0].read_body(), run.len());
            run.iter().zip(bodies).map(|(pod, body)| pod.with_body(body)).collect()
        })
    }

    fn read_body(&self) -> Body {
        serde_json::from_str(&self.body).expect("a pod reads as it writes")
    }

    fn with_body(&self, (spec, status): Body) -> Pod {
        let mut pod = Pod { metadata: self.metadata.clone(), spec, status };
        if let Some(spec) = &mut pod.spec {
            spec.node_name = self.outline.node.as_deref().map(str::to_owned);
        }
        if let Some(status) = &mut pod.status {
            status.start_time.clone_from(&self.started);
        }
        pod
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
            node: spec.node_name.as_deref().filter(|name| !name.is_empty()).map(Box::from),
            requests_nothing: requests
                .is_ok_and(|it| it.get(CPU).is_zero() && it.get(MEMORY).is_zero()),
            selects_namespaces: selects_namespaces(spec),
            has_claim: has_ephemeral_volume || mounts(|it| it.persistent_volume_claim.is_some()),
            has_ephemeral_volume,
            has_inline_disk: mounts(|it| it.aws_elastic_block_store.is_some()),
        }
    }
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
        let texts = &mut SharedTexts::default();
        let packed = pods.clone().map(|pod| PackedPod::pack(pod, texts));
        assert!(Arc::ptr_eq(&packed[0].body, &packed[1].body));
        assert_eq!(Vec::from_iter(PackedPod::unpack_runs(&packed)), [&pods]);
        assert_eq!(packed.map(|pod| pod.unpack()), pods);
    }
}
