//! The pods that keep their node.

use std::collections::hash_map::Entry;

use dovetail_solver::Labels;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::availability::{Availability, Clearance};
use super::pdb_ledger::PdbLedger;
use super::{BlockedReason, Cause, MoveBackoff, Safety, surge};
use crate::cluster::{Cluster, Machine, Owner, Pdb, PodName, PodRecord, Workload};
use crate::config::after;

/// A rollout that has made no pod for this long is paused or stuck, and holds no node any more.
const ROLLOUT_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);

/// The rules on evicting pods, as they stand in one cluster at one time.
pub(super) struct Blockers<'a> {
    pub cluster: &'a Cluster,
    pub safety: Safety,
    pub backoff: &'a MoveBackoff,
    pub now: Timestamp,
    /// The pods whose replacement pods could not start beside them.
    pub unsurged: FxHashSet<PodName>,
    /// By namespace and by the address of the interned labels.
    budgets: FxHashMap<(&'a str, *const Labels), Vec<&'a Pdb>>,
    forecasts: FxHashMap<&'a Workload, Availability>,
}

impl<'a> Blockers<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        safety: Safety,
        backoff: &'a MoveBackoff,
        now: Timestamp,
    ) -> Self {
        let (unsurged, budgets, forecasts) = Default::default();
        Self { cluster, safety, backoff, now, unsurged, budgets, forecasts }
    }

    /// The PodDisruptionBudgets that the API server consults before it evicts a pod.
    pub(super) fn budgets_of(&mut self, pod: &'a PodRecord) -> &[&'a Pdb] {
        if self.cluster.pdbs.is_empty() || pod.ignores_budgets() {
            return &[];
        }
        let key = (pod.name.namespace(), &raw const *pod.labels);
        self.budgets.entry(key).or_insert_with(|| self.cluster.pdbs.selecting(pod).collect())
    }

    /// Whether evicting the pod would lose work in progress.
    pub(super) fn is_work(&self, pod: &PodRecord) -> bool {
        self.safety.protect_work
            && !pod.eviction.is_replica
            && !pod.eviction.is_safe_to_evict
            && pod.is_workload()
            && pod.name.buffer().is_none()
    }

    /// What it takes to move a replica off a node that goes for this cause.
    pub(super) fn clearance(
        &self,
        pod: &PodRecord,
        availability: &Availability,
        cause: Cause,
    ) -> Clearance {
        // A node that must go does not wait for pods that were broken before it had to.
        let status = || Some(&self.cluster.machines.by_node_name(pod.node()?)?.claim?.disruption);
        let excused_before = match cause {
            Cause::Drifted => status().and_then(|status| status.drifted_since),
            Cause::Expired => status().and_then(|status| status.expires),
            _ => None,
        };
        match availability.clearance(pod, excused_before) {
            Clearance::Wait if !self.safety.wait_for_ready => Clearance::Evict,
            Clearance::Interrupt if self.can_surge(pod) => Clearance::Surge,
            // Its broken siblings may yet recover, and then no gap is needed.
            Clearance::Interrupt if self.safety.wait_for_ready && availability.replicas > 1 => {
                Clearance::Wait
            }
            clearance => clearance,
        }
    }

    /// For a pod that ends with its node: whether its workload must spare all such pods at once.
    /// Where a node must go and no budget objects, it is enough that each could be spared alone.
    pub(super) fn ends_with_others(&mut self, pod: &'a PodRecord, cause: Cause) -> bool {
        cause.is_saving() || !self.budgets_of(pod).is_empty()
    }

    pub(super) fn can_surge(&self, pod: &PodRecord) -> bool {
        self.safety.surge_lone_replicas
            && !self.unsurged.contains(&pod.name)
            && surge::is_possible(pod, self.cluster)
            && !pod.workload.iter().any(|workload| self.backoff.forbids_surge(workload, self.now))
    }

    /// The availability that a move can expect of a replica's workload.
    pub(super) fn availability(&mut self, pod: &'a PodRecord) -> Option<Availability> {
        let workload = pod.replica_of()?;
        let forecast = || Availability::forecast(workload, self.cluster, self.now);
        Some(self.forecasts.entry(workload).or_insert_with(forecast).clone())
    }

    /// What a move can expect that it takes to move a pod.
    pub(super) fn forecast(&mut self, pod: &'a PodRecord, cause: Cause) -> Clearance {
        self.availability(pod).map_or(Clearance::Evict, |it| self.clearance(pod, &it, cause))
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

    /// As [`of_pod`](Self::of_pod), but for a budget that one more Ready pod would open.
    pub(super) fn of_surged_pod(&mut self, pod: &'a PodRecord) -> Option<BlockedReason> {
        let is_freed = self.budgets_of(pod).iter().all(|budget| budget.opens_with_one_more);
        self.of_pod(pod).filter(|reason| !(is_freed && reason.is_passing()))
    }

    /// The most lasting thing that holds up the drain of a deleted node.
    pub(super) fn of_drain(&mut self, node: &str) -> Option<BlockedReason> {
        most_lasting(self.cluster.pods.on_node(node).pods.iter().filter_map(|it| self.of_pod(it)))
    }

    fn of_work(&self, pod: &PodRecord, cause: Cause) -> Option<BlockedReason> {
        let is_work = cause.is_saving() && self.is_work(pod);
        is_work.then(|| BlockedReason::WorkInProgress(pod.name.clone()))
    }

    /// The first replica to go could not start elsewhere until the others had gone too.
    fn of_volume(&self, pod: &PodRecord) -> Option<BlockedReason> {
        let workload = pod.replica_of().filter(|_| self.safety.wait_for_ready)?;
        let mut sharers = self.cluster.disk_sharers(pod);
        let is_shared = sharers.any(|it| it.ready && it.workload.as_ref() == Some(workload));
        is_shared.then(|| BlockedReason::SharedVolume(pod.name.clone()))
    }

    /// What forbids stopping these pods all at once, with no replacement pod started before.
    pub(super) fn of_stopping(
        &mut self,
        pods: impl Iterator<Item = &'a PodRecord>,
        cause: Cause,
    ) -> Option<BlockedReason> {
        let (mut left, mut ledger) = (FxHashMap::default(), PdbLedger::default());
        for pod in pods {
            if let Some((workload, forecast)) = pod.replica_of().zip(self.availability(pod)) {
                let left = left.entry(workload).or_insert(forecast);
                if matches!(self.clearance(pod, left, cause), Clearance::Wait | Clearance::Surge) {
                    return Some(BlockedReason::TooFewReady(pod.name.clone(), workload.clone()));
                }
                left.lose(pod);
            }
            if let Some(reason) = ledger.spend(pod, self) {
                return Some(reason);
            }
        }
        None
    }

    /// What stops a move that is under way, rather than only slows it.
    pub(super) fn of_running_move(
        &mut self,
        machine: Machine<'_>,
        cause: Cause,
    ) -> Option<BlockedReason> {
        let pods = self.cluster.pods.on_node(machine.name()).pods.iter();
        let reasons = pods.flat_map(|pod| [self.of_pod(pod), self.of_work(pod, cause)]).flatten();
        most_lasting(reasons).filter(|it| !it.is_passing() && !cause.overrides_pods(machine))
    }

    /// The most lasting thing that keeps a move from retiring a machine for this cause.
    pub(super) fn of_move(&mut self, machine: Machine<'_>, cause: Cause) -> Option<BlockedReason> {
        if cause.overrides_pods(machine) {
            return None;
        }
        let pods = self.cluster.pods.on_node(machine.name()).pods.iter();
        // Pods that tolerate the move's taint all end at once, with their node.
        let mut ending = FxHashMap::<&Workload, Availability>::default();
        let mut ledger = PdbLedger::default();
        most_lasting(pods.filter_map(|pod| {
            let clearance = match pod.replica_of().zip(self.availability(pod)) {
                Some((workload, forecast))
                    if pod.eviction.follows_node && self.ends_with_others(pod, cause) =>
                {
                    let left = ending.entry(workload).or_insert(forecast);
                    let clearance = self.clearance(pod, left, cause);
                    left.lose(pod);
                    clearance
                }
                Some((_, forecast)) => self.clearance(pod, &forecast, cause),
                None => Clearance::Evict,
            };
            let is_surged = clearance == Clearance::Surge;
            let by_rule = if is_surged { self.of_surged_pod(pod) } else { self.of_pod(pod) };
            let by_loss = self.of_work(pod, cause).or_else(|| self.of_volume(pod));
            let unready = pod.workload.clone().filter(|_| clearance == Clearance::Wait);
            let unready = unready.map(|it| BlockedReason::TooFewReady(pod.name.clone(), it));
            let ends = pod.eviction.follows_node && pod.is_workload();
            let overdrawn = ends.then(|| ledger.spend(pod, self)).flatten();
            most_lasting(by_rule.into_iter().chain(by_loss).chain(unready).chain(overdrawn))
        }))
    }
}

/// Ties go to the first pod by name.
fn most_lasting(reasons: impl Iterator<Item = BlockedReason>) -> Option<BlockedReason> {
    reasons.min_by(|a, b| (a.is_passing(), a.pod()).cmp(&(b.is_passing(), b.pod())))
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
        if pod.created.is_none_or(|created| now < after(created, ROLLOUT_TIMEOUT)) {
            active.insert(workload);
        }
    }
    &mixed & &active
}

/// The nodes on which a replica is shutting down, and may need the same room again when it has.
///
/// A StatefulSet, a Deployment that recreates its pods and most operators make the replacement pod
/// only then, so until then no plan knows of it.
pub(super) fn restarts(cluster: &Cluster, now: Timestamp) -> FxHashSet<&str> {
    let lacks_pods = |workload: &Workload| match cluster.scales.get(workload) {
        Some(scale) => {
            let pods = cluster.pods.of_workload(workload);
            pods.filter(|pod| pod.node().is_some() && !pod.is_terminating()).count()
                < scale.replicas
        }
        None => !workload.replaces_at_once(),
    };
    let mut known = FxHashMap::default();
    let ending = cluster.pods.iter().filter(|pod| {
        pod.is_terminating()
            && !pod.is_stuck(now)
            && pod.eviction.is_replica
            && pod.owner.can_move()
    });
    let restarting = ending.filter(|pod| {
        pod.workload.iter().any(|it| *known.entry(it).or_insert_with(|| lacks_pods(it)))
    });
    restarting.filter_map(|pod| pod.node()).collect()
}
