//! From watch events to entries, leaving out the many changes that a replay has no use for.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use kube::runtime::watcher::Event;
use serde_json::Value;

use super::redact::{self, items};
use super::{Entry, RecordedNode, RecordedPod};

#[derive(Default)]
pub(super) struct Recorder {
    /// By kind and UID: the last entry of each object that exists.
    written: HashMap<String, HashMap<String, Entry>>,
    /// The fingerprints of the templates that have been written.
    templates: HashSet<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn second(time: &Value) -> i64 {
    time.as_str().and_then(|it| it.parse().ok()).map_or(0, Timestamp::as_second)
}

impl Recorder {
    pub fn observe(&mut self, api_version: &str, kind: &str, event: Event<Value>) -> Vec<Entry> {
        let (object, is_gone) = match event {
            Event::Init => {
                self.written.remove(kind);
                return vec![Entry::Listing { kind: kind.to_owned() }];
            }
            Event::InitDone => return vec![Entry::Listed { kind: kind.to_owned() }],
            Event::InitApply(object) | Event::Apply(object) => (object, false),
            Event::Delete(object) => (object, true),
        };
        let (uid, mut entries) = (text(&object["metadata"]["uid"]), Vec::new());
        let entry = match kind {
            "Pod" => {
                let Some(pod) = self.pod(&uid, &object, &mut entries) else { return entries };
                Entry::Pod { uid: uid.clone(), pod }
            }
            "Node" => Entry::Node { uid: uid.clone(), node: node(&object) },
            _ => {
                let manifest = redact::manifest(api_version, kind, &object);
                Entry::Manifest { uid: uid.clone(), manifest }
            }
        };
        let written = self.written.entry(kind.to_owned()).or_default();
        if written.insert(uid.clone(), entry.clone()).as_ref() != Some(&entry) {
            entries.push(entry);
        }
        if is_gone {
            written.remove(&uid);
            entries.push(Entry::Gone { uid });
        }
        entries
    }

    /// `None` for a pod that belongs to its node. A template that is new is added to `entries`.
    fn pod(&mut self, uid: &str, pod: &Value, entries: &mut Vec<Entry>) -> Option<RecordedPod> {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let mut recorded = match self.written.get("Pod").and_then(|pods| pods.get(uid)) {
            Some(Entry::Pod { pod, .. }) => pod.clone(),
            _ => self.new_pod(pod, entries)?,
        };
        let holds = |type_: &str| {
            items(&status["conditions"]).find(|it| it["type"] == type_ && it["status"] == "True")
        };
        if let Some(node) = pod["spec"]["nodeName"].as_str() {
            let bound = holds("PodScheduled").map(|it| second(&it["lastTransitionTime"]));
            recorded.binding.get_or_insert((node.to_owned(), bound.unwrap_or(recorded.created)));
        }
        recorded.has_ended = metadata["deletionTimestamp"].is_string()
            || matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"));
        // What a kubelet does under pressure is no autoscaler's doing.
        recorded.is_evicted =
            holds("DisruptionTarget").is_some_and(|it| it["reason"] != "TerminationByKubelet");
        Some(recorded)
    }

    fn new_pod(&mut self, pod: &Value, entries: &mut Vec<Entry>) -> Option<RecordedPod> {
        let metadata = &pod["metadata"];
        let owners = || items(&metadata["ownerReferences"]);
        let owner = owners().find(|it| it["controller"] == true).or(owners().next());
        let kind = owner.map(|owner| text(&owner["kind"]));
        if matches!(kind.as_deref(), Some("DaemonSet" | "Node")) {
            return None;
        }
        let template = redact::template(pod);
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(template.to_string());
        let id = format!("{hash:016x}");
        if self.templates.insert(id.clone()) {
            entries.push(Entry::Template { id: id.clone(), template });
        }
        let is_claim = |it: &Value| it.get("persistentVolumeClaim").is_some();
        Some(RecordedPod {
            namespace: text(&metadata["namespace"]),
            workload: workload(owner.unwrap_or(metadata), &metadata["labels"]),
            owner: kind,
            template: id,
            created: second(&metadata["creationTimestamp"]),
            binding: None,
            has_volumes: items(&pod["spec"]["volumes"]).any(is_claim),
            has_ended: false,
            is_evicted: false,
        })
    }
}

/// An owner's name, without what a Deployment adds to its ReplicaSets' or a CronJob to its Jobs'.
fn workload(owner: &Value, labels: &Value) -> String {
    let name = text(&owner["name"]);
    let is_added = |suffix: &str| {
        labels["pod-template-hash"] == suffix
            || (owner["kind"] == "Job" && suffix.bytes().all(|it| it.is_ascii_digit()))
    };
    name.rsplit_once('-').filter(|it| is_added(it.1)).map_or(&*name, |it| it.0).to_owned()
}

fn node(node: &Value) -> RecordedNode {
    RecordedNode {
        name: text(&node["metadata"]["name"]),
        created: second(&node["metadata"]["creationTimestamp"]),
        labels: redact::node_labels(node),
    }
}
