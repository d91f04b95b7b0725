//! The successors that the scheduler has bound away from every destination.
//!
//! Not every node with room is held. Unless such a pod is noticed, its destination waits in vain,
//! and so does each one after it.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::lane::Lane;
use crate::cluster::{Cluster, PodName, Progress, Shape};

/// A search reads every pod of the cluster, so it is for successors that are this late, and no
/// more frequent.
const SEARCH_INTERVAL: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone, Debug)]
pub(super) struct Strays {
    /// The pods of the move's shapes that are accounted for.
    known: FxHashSet<PodName>,
    last_search: Timestamp,
}

impl Strays {
    pub fn new(lanes: &[Lane], cluster: &Cluster, now: Timestamp) -> Self {
        let shapes: FxHashSet<Shape> = lanes.iter().flat_map(Lane::outstanding).collect();
        let alike = cluster.pods.iter().filter(|pod| shapes.contains(&pod.shape));
        Self { known: alike.map(|pod| pod.name.clone()).collect(), last_search: now }
    }

    /// Ends the lanes' wait for one successor for each new pod that is bound elsewhere.
    pub fn write_off(&mut self, lanes: &mut [Lane], cluster: &Cluster, now: Timestamp) {
        let is_late = |lane: &&Lane| lane.silence(now) >= SEARCH_INTERVAL;
        let late: FxHashSet<Shape> = lanes.iter().filter(is_late).flat_map(Lane::awaited).collect();
        if late.is_empty() || self.last_search.duration_until(now) < SEARCH_INTERVAL {
            return;
        }
        self.last_search = now;
        for pod in cluster.pods.iter().filter(|pod| late.contains(&pod.shape)) {
            if let Progress::Bound(node) = &pod.progress
                && self.known.insert(pod.name.clone())
                && lanes.iter().all(|lane| lane.node != **node)
                && let Some(lane) = lanes.iter_mut().find(|lane| lane.awaits(pod.shape))
            {
                lane.stop_awaiting(pod.shape);
            }
        }
    }
}
