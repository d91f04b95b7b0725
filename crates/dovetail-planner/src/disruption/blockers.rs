//! The pods that keep their node.

use std::collections::hash_map::Entry;

use dovetail_solver::Labels;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::BlockedReason;
use crate::cluster::{Budget, Cluster, Owner, PodRecord, Workload};
use crate::lifecycle::after;

/// A rollout that has made no pod for this long is paused or stuck, and holds no node any more.
const ROLLOUT_PATIENCE: SignedDuration = SignedDuration::from_mins(30);

pub(super) struct Blockers<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    /// By namespace and by the address of the interned labels.
    budgets: FxHashMap<(&'a str, *const Labels), Vec<&'a Budget>>,
}

impl<'a> Blockers<'a> {
    pub(super) fn new(cluster: &'a Cluster, now: Timestamp) -> Self {
        Self { cluster, now, budgets: FxHashMap::default() }
    }

    /// The PodDisruptionBudgets that select a pod.
    pub(super) fn budgets_of(&mut self, pod: &'a PodRecord) -> &[&'a Budget] {
        if self.cluster.budgets.is_empty() {
            return &[];
        }
        let key = (pod.name.namespace(), &raw const *pod.labels);
        self.budgets.entry(key).or_insert_with(|| self.cluster.budgets.selecting(pod).collect())
    }

    /// What forbids evicting this pod now.
    pub(super) fn of_pod(&mut self, pod: &'a PodRecord) -> Option<BlockedReason> {
        // Names are read last, since most pods are free to go and a pass asks about them all.
        self.of_real_pod(pod).filter(|_| pod.name.buffer().is_none())
    }

    fn of_real_pod(&mut self, pod: &'a PodRecord) -> Option<BlockedReason> {
        if pod.is_terminating() {
            return None;
        } else if pod.is_protected(self.now) {
            return Some(BlockedReason::PodProtected(pod.name.clone()));
        } else if pod.owner == Owner::Node || (pod.eviction.follows_node && !pod.is_workload()) {
            return None;
        }
        match self.budgets_of(pod) {
            [] => None,
            [only] => (only.allowed == 0 && only.binds(pod))
                .then(|| BlockedReason::PodBudget(pod.name.clone(), only.name.clone())),
            several => {
                let names = several.iter().map(|budget| budget.name.clone()).collect();
                Some(BlockedReason::SeveralPodBudgets(pod.name.clone(), names))
            }
        }
    }

    /// The most lasting thing that forbids draining a node. Ties go to the first pod by name.
    pub(super) fn of_node(&mut self, node: &str) -> Option<BlockedReason> {
        let pods = self.cluster.pods.on_node(node).pods.iter();
        let passes = |reason: &BlockedReason| matches!(reason, BlockedReason::PodBudget(..));
        pods.filter_map(|pod| self.of_pod(pod))
            .min_by(|a, b| (passes(a), a.pod()).cmp(&(passes(b), b.pod())))
    }
}

/// The workloads that run more than one version, and have lately made a pod.
pub(super) fn rollouts(cluster: &Cluster, now: Timestamp) -> FxHashSet<&Workload> {
    let (mut versions, mut mixed, mut active) =
        <(FxHashMap<_, _>, FxHashSet<_>, FxHashSet<_>)>::default();
    for pod in cluster.pods.iter() {
        let Some((workload, revision)) = pod.workload.as_ref().zip(pod.eviction.revision) else {
            continue;
        };
        match versions.entry(workload) {
            Entry::Vacant(entry) => drop(entry.insert(revision)),
            Entry::Occupied(entry) if *entry.get() != revision => mixed.extend([workload]),
            Entry::Occupied(_) => {}
        }
        if pod.created.is_none_or(|created| now < after(created, ROLLOUT_PATIENCE)) {
            active.insert(workload);
        }
    }
    &mixed & &active
}
