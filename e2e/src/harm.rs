//! A record of the harm done in namespace `default`.
//!
//! It follows watches, which give every change in order, so a slow machine hides nothing from it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Debug;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use dovetail_api::taints;
use dovetail_planner::nodeclaim::is_disrupted;
use dovetail_planner::steering::is_closed;
use dovetail_testbed::Testbed;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Marks a pod that has left its ReplicaSet, so that a replacement starts before it stops.
pub const RELEASED_LABEL: &str = "dovetail/released";
/// A replacement pod that is evicted within this long counts as the same pod, evicted twice.
const SOON: Duration = Duration::from_mins(10);

/// Dropping it ends the watches.
pub struct HarmRecorder {
    record: watch::Receiver<Record>,
    task: JoinHandle<()>,
}

#[derive(Clone, Debug, Default)]
/// What happened to workloads and nodes.
pub struct Harm {
    /// The evicted pods and their nodes, without daemons.
    pub evicted: Vec<(String, String)>,
    /// How many evictions took the replacement of a pod that had just been evicted.
    pub evicted_twice: usize,
    /// The pods that the scheduler preempted.
    pub preempted: Vec<String>,
    /// The evicted pods that belonged to Jobs, and their nodes.
    pub killed_jobs: Vec<(String, String)>,
    /// For each `app` label, the fewest Ready pods just after it lost one.
    pub fewest_ready: BTreeMap<String, usize>,
    /// The Services that lost their last ready address.
    pub unreachable: BTreeSet<String>,
    /// The nodes that were cordoned or held after they had been open, without being retired.
    pub closed: BTreeSet<String>,
}

impl Harm {
    /// The apps that lost their last Ready pod.
    pub fn outages(&self) -> Vec<&str> {
        let down = self.fewest_ready.iter().filter(|(_, ready)| **ready == 0);
        down.map(|(app, _)| app.as_str()).collect()
    }
}

#[derive(Default)]
struct Record {
    harm: Harm,
    lists_read: usize,
    /// By UID, when each pod came, if it took an evicted pod's place.
    pods: HashMap<String, Option<Instant>>,
    leaving: HashSet<String>,
    disrupted: HashSet<String>,
    /// By app, the pods that have left and have no replacement yet.
    vacancies: HashMap<String, usize>,
    ready_pods: HashMap<String, HashSet<String>>,
    ready_slices: HashMap<String, HashSet<String>>,
    opened: HashSet<String>,
}

type Change = Box<dyn FnOnce(&mut Record) + Send>;

impl HarmRecorder {
    /// Returns once it knows the cluster as it is.
    pub async fn start(bed: &Testbed) -> Result<Self> {
        let watches = [
            changes(Api::default_namespaced(bed.client()), Record::pod).boxed(),
            changes(Api::default_namespaced(bed.client()), Record::slice).boxed(),
            changes(Api::all(bed.client()), Record::node).boxed(),
        ];
        let lists = watches.len();
        let (sender, mut record) = watch::channel(Record::default());
        let task = tokio::spawn(async move {
            let mut changes = pin!(stream::select_all(watches));
            while let Some(change) = changes.next().await {
                sender.send_modify(change);
            }
        });
        record.wait_for(|record| record.lists_read >= lists).await?;
        Ok(Self { record, task })
    }

    /// The harm so far.
    pub fn harm(&self) -> Harm {
        self.record.borrow().harm.clone()
    }
}

impl Drop for HarmRecorder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// `note` is told each version of an object, and whether the object still exists.
fn changes<K>(api: Api<K>, note: fn(&mut Record, &K, bool)) -> impl Stream<Item = Change>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watcher(api, watcher::Config::default()).default_backoff().map(move |event| -> Change {
        Box::new(move |record| match event {
            Ok(Event::InitApply(object) | Event::Apply(object)) => note(record, &object, true),
            Ok(Event::Delete(object)) => note(record, &object, false),
            Ok(Event::InitDone) => record.lists_read += 1,
            Ok(Event::Init) | Err(_) => {}
        })
    })
}

impl Record {
    fn pod(&mut self, pod: &Pod, exists: bool) {
        let is_owned_by = |kind| pod.owner_references().iter().any(|owner| owner.kind == kind);
        if is_owned_by("DaemonSet") {
            return;
        }
        let uid = pod.uid().unwrap_or_default();
        let app = pod.labels().get("app").cloned().unwrap_or_default();
        let vacancies = self.vacancies.entry(app.clone()).or_default();
        let came = *self.pods.entry(uid.clone()).or_insert_with(|| {
            *vacancies = vacancies.checked_sub(1)?;
            Some(Instant::now())
        });

        let cause = condition(pod, "DisruptionTarget");
        let is_evicted = cause == Some("EvictionByEvictionAPI");
        let is_leaving = is_evicted || pod.labels().contains_key(RELEASED_LABEL);
        if is_leaving && self.leaving.insert(uid.clone()) {
            *vacancies += 1;
        }
        if cause == Some("PreemptionByScheduler") && self.disrupted.insert(uid.clone()) {
            self.harm.preempted.push(pod.name_any());
        }
        if is_evicted && self.disrupted.insert(uid.clone()) {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
            let eviction = (pod.name_any(), node.unwrap_or_default());
            self.harm.killed_jobs.extend(is_owned_by("Job").then(|| eviction.clone()));
            self.harm.evicted.push(eviction);
            self.harm.evicted_twice += usize::from(came.is_some_and(|came| came.elapsed() < SOON));
        }

        let ready = self.ready_pods.entry(app.clone()).or_default();
        if exists && is_ready(pod) {
            ready.insert(uid);
        } else if ready.remove(&uid) && !is_owned_by("Job") {
            let fewest = self.harm.fewest_ready.entry(app).or_insert(usize::MAX);
            *fewest = ready.len().min(*fewest);
        }
    }

    fn slice(&mut self, slice: &EndpointSlice, exists: bool) {
        let Some(service) = slice.labels().get("kubernetes.io/service-name") else { return };
        let mut conditions = slice.endpoints.iter().filter_map(|one| one.conditions.as_ref());
        let ready = self.ready_slices.entry(service.clone()).or_default();
        if exists && conditions.any(|conditions| conditions.ready == Some(true)) {
            ready.insert(slice.name_any());
        } else if ready.remove(&slice.name_any()) && ready.is_empty() {
            self.harm.unreachable.insert(service.clone());
        }
    }

    fn node(&mut self, node: &Node, _exists: bool) {
        let mut marks = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        if is_disrupted(node) || marks.any(|taint| taint.key == taints::UNREGISTERED) {
            return;
        }
        if !is_closed(node) {
            self.opened.insert(node.name_any());
        } else if self.opened.contains(&node.name_any()) {
            self.harm.closed.insert(node.name_any());
        }
    }
}

/// Whether a Service would send it requests.
pub fn is_ready(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && condition(pod, "Ready").is_some()
}

/// The reason of a condition that is true, which may be empty.
fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a str> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let found = conditions.find(|one| one.type_ == kind && one.status == "True")?;
    Some(found.reason.as_deref().unwrap_or_default())
}
