//! Pods that come and go.

mod csv;

use std::collections::BTreeMap;

use dovetail_resources::{CPU, MEMORY, Quantity, Resources};
use dovetail_sim::kubelet::{
    RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION, STOP_SECONDS_ANNOTATION,
};
use serde_json::{Value, json};

pub use self::csv::TraceError;

/// How long each pod takes to be Ready, and to stop.
const START_SECONDS: u32 = 10;
const STOP_SECONDS: u32 = 5;
const GPU: &str = "nvidia.com/gpu";

/// Some workloads, and when each of their pods is wanted. Times are in seconds from its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub(crate) workloads: Vec<Workload>,
    /// In order of their start.
    pub(crate) pods: Vec<Lifetime>,
    end: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Workload {
    pub name: String,
    pub kind: Kind,
    pub millicores: u32,
    pub mebibytes: u32,
    pub gpus: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A Deployment, whose replicas are the pods that are wanted at the time.
    Service,
    /// Each pod is a Job, which needs its whole lifetime on a node.
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lifetime {
    pub start: u32,
    /// It is `None` for a pod that outlives the trace.
    pub end: Option<u32>,
    pub workload: usize,
}

impl Trace {
    /// Its length in seconds, which is the latest time in it.
    pub fn seconds(&self) -> u32 {
        self.end
    }

    /// How many pods it wants in all.
    pub fn pods(&self) -> usize {
        self.pods.len()
    }

    /// By second and workload: by how much the number of wanted pods changes.
    pub(crate) fn changes(&self) -> BTreeMap<(u32, usize), isize> {
        let mut changes = BTreeMap::new();
        for pod in &self.pods {
            *changes.entry((pod.start, pod.workload)).or_default() += 1;
            if let Some(end) = pod.end {
                *changes.entry((end, pod.workload)).or_default() -= 1;
            }
        }
        changes.retain(|_, change| *change != 0);
        changes
    }
}

impl Workload {
    /// What each of its pods requests.
    pub fn requests(&self) -> Resources {
        let requests = Resources::new()
            .with(CPU, Quantity::from_millis(self.millicores.into()))
            .with(MEMORY, Quantity::from_units(i64::from(self.mebibytes) << 20));
        match self.gpus {
            0 => requests,
            gpus => requests.with(GPU, Quantity::from_units(gpus.into())),
        }
    }

    /// The template of its pods, which for a Job run for so many `seconds`.
    pub fn template(&self, seconds: Option<u32>) -> Value {
        let requests = self.requests();
        let mut annotations = json!({
            START_SECONDS_ANNOTATION: START_SECONDS.to_string(),
            STOP_SECONDS_ANNOTATION: STOP_SECONDS.to_string(),
        });
        let mut spec =
            json!({"containers": [{"name": "app", "resources": {"requests": requests}}]});
        if self.gpus > 0 {
            // As the ExtendedResourceToleration admission plugin would add it.
            spec["tolerations"] =
                json!([{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]);
        }
        if self.kind == Kind::Job {
            annotations[RUN_SECONDS_ANNOTATION] = seconds.unwrap_or(u32::MAX).to_string().into();
            spec["restartPolicy"] = "Never".into();
        }
        json!({"metadata": {"labels": {"app": self.name}, "annotations": annotations}, "spec": spec})
    }
}
