//! Carrying out moves, as a state machine that does no I/O.
//!
//! A driver [polls](MoveExecutor::poll) the executor with the cluster and the time, takes the
//! actions that it returns, [records](MoveExecutor::record) their outcomes, and keeps the cluster's
//! [marks](MoveExecutor::marks) up to date. Nothing is stored: a new leader starts with no move,
//! and so lifts every mark.

mod action;
mod drain;
mod evictor;
mod migration;
mod phase;
mod turns;
mod withdrawal;

use std::collections::BTreeMap;

use dovetail_api::NodeClaim;
use dovetail_cloud::ClassKind;
use jiff::{SignedDuration, Timestamp};

pub use self::action::{Action, MoveError, MoveId, Outcome, Poll, Reply};
use self::evictor::Evictor;
use self::phase::{Execution, Phase};
use self::withdrawal::Withdrawal;
use super::SoftDrains;
use super::blockers::Blockers;
use super::{Cause, Correction, InstanceTypes, Marks, Move, MoveBackoff, Rollback, Safety};
use crate::cluster::{Cluster, Machine, Shape};
use crate::config::{TIMINGS, after};

/// Deadlines are checked this often while nothing changes.
const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

/// How moves are carried out.
#[derive(Clone, Copy, Debug)]
pub struct ExecutorSettings {
    /// Nodes whose claims have a class of another kind, or that have no claim, are never marked.
    pub class: ClassKind,
    /// What moves protect.
    pub safety: Safety,
    /// Whether replacement pods are led to their planned nodes.
    pub steering: bool,
    /// How long a move waits for its replacements.
    pub replacement_timeout: SignedDuration,
}

/// All the moves under way.
#[derive(Debug)]
pub struct MoveExecutor {
    settings: ExecutorSettings,
    moves: BTreeMap<MoveId, Execution>,
    /// By claim.
    withdrawals: BTreeMap<String, Withdrawal>,
    started: u64,
    /// One for all moves, since they share the scheduler and may share workloads.
    evictor: Evictor,
    backoff: MoveBackoff,
    soft_drained: SoftDrains,
}

impl MoveExecutor {
    /// An executor with no move.
    pub fn new(settings: ExecutorSettings) -> Self {
        let (moves, withdrawals, evictor, backoff, soft_drained) = Default::default();
        Self { settings, moves, withdrawals, started: 0, evictor, backoff, soft_drained }
    }

    /// Sets the nodes that new pods should pass over, unless a move leads its own there.
    pub fn soft_drain(&mut self, nodes: SoftDrains) {
        self.soft_drained = nodes;
    }

    /// Those nodes.
    pub fn soft_drained(&self) -> &SoftDrains {
        &self.soft_drained
    }

    /// Starts a move whose replacements have these claims, unless another retires one of its nodes.
    pub fn start(&mut self, plan: Move, claims: Vec<NodeClaim>, now: Timestamp) {
        if !self.retiring().any(|node| plan.retired.iter().any(|one| one.node == node)) {
            self.started += 1;
            let id = MoveId(self.started);
            self.moves.insert(id, Execution::new(id, plan, claims, now));
        }
    }

    /// Deletes a replacement that is not needed after all, unless it turns out to run a workload.
    pub fn withdraw(&mut self, claim: String, now: Timestamp) {
        self.started += 1;
        self.withdrawals.entry(claim).or_insert(Withdrawal::new(MoveId(self.started), now));
    }

    /// Whether this claim is being [withdrawn](Self::withdraw), and so must not be registered.
    pub fn withdraws(&self, claim: &str) -> bool {
        self.withdrawals.contains_key(claim)
    }

    /// Takes every move as far as it can go now.
    pub fn poll(&mut self, cluster: &Cluster, now: Timestamp) -> Poll {
        let (settings, mut actions) = (&self.settings, Vec::new());
        self.evictor.observe(cluster, settings, &mut self.backoff, now);
        let mut blockers = Blockers::new(cluster, settings.safety, &self.backoff, now);
        for execution in self.moves.values_mut() {
            let unsurged = execution.plan.transfers.iter().filter(|it| it.is_unsurged);
            blockers.unsurged.extend(unsurged.map(|it| it.pod.clone()));
            execution.advance(&mut self.evictor, &mut blockers, settings, &mut actions);
        }
        for (id, node, end) in self.evictor.poll(&mut blockers, settings, &mut actions) {
            if let Some(execution) = self.moves.get_mut(&id) {
                execution.end_drain(&node, end, &mut actions);
            }
        }
        let mut late = Vec::new();
        for execution in self.moves.values_mut() {
            late.append(&mut execution.late);
            for (node, why) in execution.failures.drain(..) {
                self.backoff.record(&node, &why, now);
            }
        }
        late.into_iter().for_each(|claim| self.withdraw(claim, now));
        self.withdrawals
            .retain(|claim, it| it.advance(claim, cluster, &mut self.backoff, now, &mut actions));
        self.moves.retain(|_, execution| execution.phase != Phase::Done);
        self.evictor
            .excluded
            .retain(|node| self.moves.values().any(|it| it.retiring.contains(node)));
        let is_idle =
            self.moves.is_empty() && self.withdrawals.is_empty() && self.evictor.is_idle();
        Poll { actions, deadline: (!is_idle).then(|| after(now, POLL_INTERVAL)) }
    }

    /// Takes in what came of an action. Poll again afterwards.
    pub fn record(&mut self, outcome: Outcome, now: Timestamp) {
        match outcome {
            Outcome::Synced(id, result) => {
                self.moves.get_mut(&id).into_iter().for_each(|it| it.synced(result.clone()));
                let withdrawal = self.withdrawals.values_mut().filter(|it| it.id == id);
                withdrawal.for_each(|it| it.synced(result.is_ok()));
            }
            Outcome::Launched(id, result) => {
                self.moves.get_mut(&id).into_iter().for_each(|it| it.launched(result.clone(), now));
            }
            Outcome::Deleted(id, node, result) => {
                self.moves
                    .get_mut(&id)
                    .into_iter()
                    .for_each(|it| it.deleted(&node, result.clone()));
            }
            Outcome::Released(pod, reply) => {
                self.evictor.table.released(&pod, reply, &mut self.backoff, now);
            }
            Outcome::Evicted(pod, reply) => self.evictor.table.evicted(&pod, reply, now),
        }
    }

    /// The marks that nodes and pods should have now.
    pub fn marks(&self) -> Marks {
        let retiring = self.moves.values().flat_map(|execution| &execution.retiring);
        let retiring = retiring.chain(self.withdrawals.values().flat_map(|it| &it.node));
        let leaves = |node: &String| (node.clone(), self.evictor.excluded.contains(node));
        let turns = &self.evictor.turns;
        // The scheduler weighs a node's taints against the most that any has, so beside several,
        // a turn's one would count for little.
        let most = if turns.is_idle() { usize::MAX } else { 1 };
        let drained = self.soft_drained.tainted().filter(|(node, _)| !turns.expects_pods(node));
        let avoided = turns.avoided().map(|node| (node, 1)).chain(drained);
        Marks {
            retiring: retiring.map(leaves).collect(),
            avoided: avoided.map(|(node, taints)| (node.to_owned(), taints.min(most))).collect(),
            released: self.evictor.table.released_pods().cloned().collect(),
        }
    }

    /// What must be written for the cluster to have those marks.
    ///
    /// A node's rollback depends on whether its replacements stay, and so waits until each is
    /// either deleted or open.
    pub fn corrections(&self, cluster: &Cluster) -> Vec<Correction> {
        let is_unsettled = |machine: &Machine<'_>| {
            let is_left_tainted =
                machine.is_leaving() && self.retiring().all(|it| it != machine.name());
            !machine.is_deleted() && (is_left_tainted || self.withdraws(machine.lasting_name()))
        };
        let waits = |claim: &String| {
            let unsettled = cluster.machines.iter().filter(is_unsettled);
            unsettled.filter_map(|it| it.claim).any(|it| it.disruption.replaces.contains(claim))
        };
        let mut corrections = self.marks().corrections(cluster, self.settings.class);
        corrections.retain(|it| !matches!(it, Correction::Rollback(claim) if waits(claim)));
        corrections
    }

    /// Whether this claim is a replacement whose node should be cordoned until its pods come.
    pub fn keeps_closed(&self, claim: &str) -> bool {
        self.settings.steering && self.moves.values().any(|it| it.closed.contains(claim))
    }

    /// Whether some move's taints are not in the cluster yet, so that budgets do not count it.
    pub fn is_tainting(&self) -> bool {
        self.moves.values().any(|it| it.phase == Phase::Tainting { visible: None })
    }

    /// Whether a move that evicts pods must finish before another is worth starting.
    pub fn is_busy(&self, now: Timestamp) -> bool {
        let is_active = |execution: &Execution| match execution.phase {
            Phase::AwaitingReady { since, .. } => now < after(since, TIMINGS.stall),
            Phase::Evicting => !self.evictor.is_parked(execution.id),
            Phase::RollingBack { .. } => false,
            _ => true,
        };
        self.moves.values().any(|it| it.plan.cause != Cause::Empty && is_active(it))
    }

    /// The nodes that moves are retiring. Replacements that are withdrawn are not among them.
    pub fn retiring(&self) -> impl Iterator<Item = &str> {
        self.moves.values().flat_map(|execution| &execution.retiring).map(String::as_str)
    }

    /// The room that moves still need, for
    /// [`Provisioner::with_reservations`](crate::provisioning::Provisioner::with_reservations).
    pub fn reservations(&self, cluster: &Cluster) -> Vec<(String, Vec<Shape>)> {
        let planned = self.moves.values().filter(|execution| execution.has_yet_to_evict());
        let planned = planned.flat_map(|execution| execution.plan.reservations(cluster));
        planned.chain(self.evictor.table.reservations(cluster)).collect()
    }

    /// What has lately failed, for [`Disruptor::with_backoff`](super::Disruptor::with_backoff).
    pub fn backoff(&self) -> &MoveBackoff {
        &self.backoff
    }

    /// How to return the named claim's node to service, now that no move retires it.
    pub fn rollback(
        &self,
        claim: &str,
        cluster: &Cluster,
        instance_types: &InstanceTypes,
        now: Timestamp,
    ) -> Rollback {
        let mut blockers = Blockers::new(cluster, self.settings.safety, &self.backoff, now);
        Rollback::of(claim, self.retiring(), instance_types, &mut blockers)
    }
}
