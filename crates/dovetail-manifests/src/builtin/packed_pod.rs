//! A pod as it is kept. The generated types take 15 KiB for a typical one, and a dump has up to
//! 150,000.

mod fingerprint;

use std::mem;
use std::sync::Arc;

use dovetail_planner::cluster::Replica;
use dovetail_resources::{CPU, MEMORY, pod_requests};
use indexmap::IndexSet;
use k8s_openapi::api::core::v1::{Pod, PodSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use rustc_hash::FxBuildHasher;
use serde::de::DeserializeOwned;

use self::fingerprint::Fingerprint;
use super::store::{Key, Pack};
use crate::parse::{Node, decode_field};

/// What is asked of every pod is at hand, and the rest has to be [unpacked](Self::unpack).
#[derive(PartialEq)]
pub struct PackedPod {
    pub name: Box<str>,
    uid: Option<String>,
    version: Option<String>,
    pub created: Option<Time>,
    /// Without its name, UID, version and time of creation. Replicas share one copy.
    pub metadata: Arc<ObjectMeta>,
    started: Option<Time>,
    pub phase: Option<String>,
    pub outline: Outline,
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

/// What packed pods have in common. Replicas mostly come in a row.
#[derive(Default)]
pub struct Shared {
    /// This set keeps its hashes, so the bodies are not read again as it grows.
    bodies: IndexSet<Arc<str>, FxBuildHasher>,
    latest: Latest,
    /// That of the latest pod, if it has passed every check.
    passed: Fingerprint,
    /// That of the pod at hand.
    next: Fingerprint,
}

#[derive(Default)]
struct Latest {
    metadata: Arc<ObjectMeta>,
    phase: Option<String>,
    outline: Outline,
    body: Arc<str>,
}

impl Latest {
    /// A pod with the same body.
    fn replica(
        &mut self,
        mut metadata: ObjectMeta,
        node: Option<String>,
        started: Option<Time>,
    ) -> PackedPod {
        let (name, uid) = (metadata.name.take().unwrap_or_default().into(), metadata.uid.take());
        let (version, created) =
            (metadata.resource_version.take(), metadata.creation_timestamp.take());
        if *self.metadata != metadata {
            self.metadata = metadata.into();
        }
        PackedPod {
            name,
            uid,
            version,
            created,
            metadata: Arc::clone(&self.metadata),
            started,
            phase: self.phase.clone(),
            outline: Outline { node: named(node), ..self.outline.clone() },
            body: Arc::clone(&self.body),
        }
    }
}

impl Pack<Pod> for PackedPod {
    type Shared = Shared;

    fn pack(Pod { metadata, mut spec, mut status }: Pod, shared: &mut Shared) -> Self {
        let Shared { bodies, latest, passed, .. } = shared;
        let node = spec.as_mut().and_then(|spec| spec.node_name.take());
        let started = status.as_mut().and_then(|status| status.start_time.take());
        // Nearly every pod has one, for its token, and no plan reads it.
        let volumes = spec.iter_mut().flat_map(|spec| &mut spec.volumes);
        volumes.for_each(|all| all.retain(|it| it.projected.is_none()));

        let body = serde_json::to_string(&(&spec, &status)).expect("a pod's maps have text keys");
        let (at, _) = bodies.insert_full(body.into());
        latest.body = Arc::clone(&bodies[at]);
        latest.outline = spec.as_ref().map(Outline::of).unwrap_or_default();
        latest.phase = status.and_then(|status| status.phase);
        passed.clear();
        latest.replica(metadata, node, started)
    }

    fn recognize(pod: &Node<'_>, shared: &mut Shared) -> Option<(Key, Self)> {
        shared.next.take(pod);
        if !shared.next.matches(&shared.passed) {
            return None;
        }
        let metadata: ObjectMeta = flawless(pod, &["metadata"])??;
        let key = (metadata.namespace.clone()?, metadata.name.clone()?);
        if key.0.is_empty() || key.1.is_empty() {
            return None;
        }
        let (node, started) =
            (flawless(pod, &fingerprint::NODE)?, flawless(pod, &fingerprint::START)?);
        Some((key, shared.latest.replica(metadata, node, started)))
    }

    fn note_passed(shared: &mut Shared) {
        mem::swap(&mut shared.passed, &mut shared.next);
    }
}

/// A field, which may be absent, unless there is anything to say about it.
fn flawless<T: DeserializeOwned>(pod: &Node<'_>, path: &[&str]) -> Option<Option<T>> {
    let Some(field) = pod.at(path) else { return Some(None) };
    let (value, unknown) = decode_field(field, path.last()?).ok()?;
    unknown.is_empty().then_some(value)
}

impl PackedPod {
    pub fn unpack(&self) -> Pod {
        let (spec, status) = serde_json::from_str(&self.body).expect("a pod reads as it writes");
        let mut pod = Pod { metadata: (*self.metadata).clone(), spec, status };
        pod.metadata.resource_version.clone_from(&self.version);
        self.replica().apply_to(&mut pod);
        pod
    }

    /// What sets it apart from the pods that have its body and its metadata.
    pub fn replica(&self) -> Replica<'_> {
        let (uid, created) = (self.uid.as_deref(), self.created.as_ref());
        let (node, started) = (self.outline.node.as_deref(), self.started.as_ref());
        Replica { name: &self.name, uid, created, node, started }
    }

    pub fn has_body_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
    }

    pub fn has_metadata_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.metadata, &other.metadata)
    }

    /// Whether an API server has taken it already.
    pub fn is_admitted(&self) -> bool {
        self.uid.is_some()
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
            node: named(spec.node_name.clone()),
            requests_nothing: requests
                .is_ok_and(|it| it.get(CPU).is_zero() && it.get(MEMORY).is_zero()),
            selects_namespaces: selects_namespaces(spec),
            has_claim: has_ephemeral_volume || mounts(|it| it.persistent_volume_claim.is_some()),
            has_ephemeral_volume,
            has_inline_disk: mounts(|it| it.aws_elastic_block_store.is_some()),
        }
    }
}

fn named(node: Option<String>) -> Option<Box<str>> {
    node.filter(|name| !name.is_empty()).map(Box::from)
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
    use serde_json::{Value as Json, from_value, json};

    use super::*;
    use crate::Diagnostics;
    use crate::builtin::store::{AnyStore, ObjectStore};
    use crate::parse::{self, Source};

    /// The pods as they are kept, and how many errors and warnings they gave.
    fn read(pods: &[Json]) -> (Vec<Pod>, usize) {
        let (mut store, mut found) = <(ObjectStore<Pod, PackedPod>, Diagnostics)>::default();
        let text = Json::from(pods).to_string();
        let text = &mut text.as_bytes();
        let source = Source { name: "a".into(), text, is_from_folder: false, skips_bulk: true };
        parse::read(source, &mut found, &mut |object, found| store.add(object, found)).unwrap();
        (store.take_boxed().map(|pod| pod.unpack()).collect(), found.total())
    }

    #[test]
    fn a_pod_is_read_alike_whatever_comes_before_it() {
        let replica = |name: &str| {
            let metadata = json!({"name": name, "namespace": "n", "uid": name, "labels": {}});
            let container = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}});
            let volumes = json!([{"name": name, "projected": {}}, {"name": "b", "emptyDir": {}}]);
            let spec = json!({"containers": [container], "nodeName": name, "volumes": volumes});
            let status = json!({"phase": "Running", "startTime": "2026-01-01T00:00:00Z"});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
        };
        for (pointer, value) in [
            ("/metadata/labels", json!({"app": "other"})),
            ("/metadata/labels", json!([])),
            ("/metadata/namespace", json!("")),
            ("/metadata/uid", json!(null)),
            ("/metadata", json!({"name": "b", "namespace": "n", "uid": "b", "kind": "Pod"})),
            ("/spec/nodeName", json!(null)),
            ("/spec/nodeName", json!({})),
            ("/spec/containers/0/resources/requests/cpu", json!("2")),
            ("/spec/containers/0/resources/requests/cpu", json!("two")),
            ("/spec/containers/0/resources", json!({"request": {}})),
            ("/spec/volumes/1/name", json!("c")),
            ("/status/phase", json!("Failed")),
            ("/status/startTime", json!("2026-02-02T00:00:00Z")),
            ("/status/startTime", json!("soon")),
            ("/status", json!({"novelty": 1})),
        ] {
            let mut pods = ["a", "b", "c", "d", "e"].map(replica);
            *pods[1].pointer_mut(pointer).unwrap() = value.clone();
            if pointer != "/metadata" {
                *pods[2].pointer_mut(pointer).unwrap() = value;
            }
            let (alone, reports): (Vec<_>, Vec<_>) = pods.chunks(1).map(read).unzip();
            let (mut alone, (together, reported)) = (alone.concat(), read(&pods));
            alone.sort_by_key(|pod| pod.metadata.namespace.clone());
            assert_eq!((together, reported), (alone, reports.iter().sum()), "{}", pods[1]);
        }
    }

    #[test]
    fn replicas_share_a_body_and_metadata_and_keep_what_is_their_own() {
        let replica = |node: &str, time: &str, app: &str| -> Pod {
            let metadata = json!({
                "name": node, "uid": node, "resourceVersion": node, "creationTimestamp": time,
                "labels": {"app": app},
            });
            let spec = json!({"containers": [{"name": "app"}], "nodeName": node});
            let status = json!({"phase": "Running", "startTime": time});
            from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
        };
        let (early, late) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
        let pods = [replica("a", early, "x"), replica("b", late, "x"), replica("c", late, "y")];
        let shared = &mut Shared::default();
        let packed @ [a, b, c] = &pods.clone().map(|pod| PackedPod::pack(pod, shared));
        assert!(a.has_body_of(b) && a.has_metadata_of(b));
        assert!(a.has_body_of(c) && !a.has_metadata_of(c));
        assert_eq!(packed.each_ref().map(PackedPod::unpack), pods);
    }
}
