//! Pods that come and go.

mod csv;
mod edits;
mod error;

use std::collections::BTreeMap;

use dovetail_resources::Resources;
use serde_json::Value;

pub(crate) use self::edits::workload_of;
pub use self::error::TraceError;
pub(crate) use self::error::on_line;
use crate::driver::Record;

pub(crate) const MOST_SECONDS: u32 = 366 * 24 * 3600;
pub(crate) const MOST_ROWS: usize = 1_000_000;
/// As many as Kubernetes supports.
const MOST_AT_ONCE: isize = 150_000;

/// Some workloads, and when each of their pods is wanted. Times are in seconds from its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub(crate) workloads: Vec<Workload>,
    /// In order of their start.
    pub(crate) pods: Vec<Lifetime>,
    end: u32,
    /// What the cluster did, if it was recorded from one.
    pub(crate) actual: Option<Record>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Workload {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
    /// Whether two of a pod may run at once.
    pub may_surge: bool,
    pub requests: Resources,
    pub template: Value,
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
    pub(crate) fn recorded(
        workloads: Vec<Workload>,
        mut pods: Vec<Lifetime>,
        end: u32,
        actual: Record,
    ) -> Result<Self, String> {
        pods.sort_unstable();
        let trace = Self { workloads, pods, end, actual: Some(actual) };
        trace.check_crowding().map_err(|(_, problem)| problem).map(|()| trace)
    }

    /// Fails with the first second that has too many pods.
    fn check_crowding(&self) -> Result<(), (u32, String)> {
        let mut by_second = BTreeMap::<u32, isize>::new();
        for ((second, _), change) in self.changes() {
            *by_second.entry(second).or_default() += change;
        }
        let mut wanted = 0;
        for (second, change) in by_second {
            wanted += change;
            if wanted > MOST_AT_ONCE {
                return Err((second, format!("is over the limit of {MOST_AT_ONCE} pods at once")));
            }
        }
        Ok(())
    }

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
