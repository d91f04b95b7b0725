//! The moves under way. They live only in memory: a new leader lifts their marks and plans afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use dovetail_planner::cluster::{Cluster, Shape};
use dovetail_planner::disruption::{Cause, Move, MoveBackoff};
use tokio::time::Instant;

/// A move whose replacements are this late no longer keeps others from starting.
const LATE: Duration = Duration::from_mins(3);

#[derive(Default)]
pub(crate) struct Moves {
    under_way: BTreeMap<u64, UnderWay>,
    started: u64,
    pub(super) setbacks: MoveBackoff,
    /// Held by the one move that may hold nodes and evict.
    pub(super) floor: Arc<tokio::sync::Mutex<()>>,
}

pub(super) struct UnderWay {
    pub plan: Move,
    /// Since when it has waited for replacements, while it does.
    pub waiting_since: Option<Instant>,
    /// Once pods are being evicted: the room that is still needed.
    pub outstanding: Option<BTreeMap<String, Vec<Shape>>>,
    pub held: BTreeSet<String>,
}

impl Moves {
    pub(super) fn add(&mut self, plan: Move) -> u64 {
        self.started += 1;
        let under_way =
            UnderWay { plan, waiting_since: None, outstanding: None, held: BTreeSet::new() };
        self.under_way.insert(self.started, under_way);
        self.started
    }

    pub(super) fn edit(&mut self, id: u64, change: impl FnOnce(&mut UnderWay)) {
        self.under_way.get_mut(&id).map(change);
    }

    pub(super) fn remove(&mut self, id: u64) {
        self.under_way.remove(&id);
    }

    /// Whether a move that evicts pods must finish before another is worth starting.
    pub fn is_busy(&self) -> bool {
        self.under_way.values().any(|one| {
            one.plan.cause != Cause::Empty && one.waiting_since.is_none_or(|at| at.elapsed() < LATE)
        })
    }

    pub fn retiring(&self) -> impl Iterator<Item = &str> {
        self.under_way.values().flat_map(|one| &one.plan.retired).map(|node| node.node.as_str())
    }

    pub fn holds(&self, node: &str) -> bool {
        self.under_way.values().any(|one| one.held.contains(node))
    }

    pub fn reservations(&self, cluster: &Cluster) -> Vec<(String, Vec<Shape>)> {
        let of_move = |one: &UnderWay| {
            one.outstanding.clone().unwrap_or_else(|| one.plan.reservations(cluster))
        };
        self.under_way.values().flat_map(of_move).collect()
    }
}
