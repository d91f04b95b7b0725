//! One move, from the taint to the exit of its nodes.

use std::collections::BTreeSet;
use std::mem;

use dovetail_api::NodeClaim;
use jiff::Timestamp;

use super::drain::End;
use super::evictor::Evictor;
use super::{Action, ExecutorSettings, MoveError, MoveId};
use crate::cluster::{Cluster, Machine};
use crate::config::{TIMINGS, after};
use crate::disruption::blockers::Blockers;
use crate::disruption::{Cause, Move, Retired};
use crate::fit::NodeRoom;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    /// Its nodes are being closed. A binding that was decided before may arrive just after.
    Tainting {
        visible: Option<Timestamp>,
    },
    /// The cache is catching up with those bindings, after which the plan is checked once more.
    Syncing {
        is_done: bool,
    },
    /// The replacements' claims are being created.
    Launching,
    /// The replacements are starting.
    AwaitingReady {
        since: Timestamp,
        initialized: Option<Timestamp>,
    },
    /// Its pods are moving, and each node's claim is deleted once its own have.
    Evicting,
    /// Its nodes are leaving, and count against their pools' budgets until they have.
    Deleting {
        since: Timestamp,
    },
    /// A request has failed, and the next poll calls the move off.
    Failed(MoveError),
    /// It is cancelled, and its late replacements are being withdrawn.
    RollingBack {
        since: Timestamp,
    },
    Done,
}

#[derive(Debug)]
pub(super) struct Execution {
    pub id: MoveId,
    pub plan: Move,
    pub phase: Phase,
    /// When it was started, or once it evicts, when that began.
    since: Timestamp,
    /// The replacements' claims, until they are created.
    claims: Vec<NodeClaim>,
    /// Their names, from then on.
    replacements: Vec<String>,
    /// Those of them that stay cordoned, for their turn has not come.
    pub closed: BTreeSet<String>,
    /// The nodes that are neither deleted yet nor back in service.
    pub retiring: BTreeSet<String>,
    /// Nodes that stay although the move has cost something, and that must not simply go again.
    pub failures: Vec<(Retired, String)>,
    /// Replacements that came too late, for the executor to withdraw.
    pub late: Vec<String>,
}

impl Execution {
    pub(super) fn new(id: MoveId, plan: Move, claims: Vec<NodeClaim>, now: Timestamp) -> Self {
        let retiring = plan.retired.iter().map(|one| one.node.clone()).collect();
        let (phase, (replacements, closed, failures, late)) =
            (Phase::Tainting { visible: None }, Default::default());
        Self { id, plan, phase, since: now, claims, replacements, closed, retiring, failures, late }
    }

    pub(super) fn has_yet_to_evict(&self) -> bool {
        use Phase::{AwaitingReady, Launching, Syncing, Tainting};
        matches!(self.phase, Tainting { .. } | Syncing { .. } | Launching | AwaitingReady { .. })
    }

    pub(super) fn advance(
        &mut self,
        evictor: &mut Evictor,
        blockers: &mut Blockers<'_>,
        settings: &ExecutorSettings,
        actions: &mut Vec<Action>,
    ) {
        let (cluster, now) = (blockers.cluster, blockers.now);
        let next = match self.phase.clone() {
            Phase::Tainting { visible } => self.taint(visible, cluster, now, actions),
            Phase::Syncing { is_done: true } => self.launch(blockers, actions),
            Phase::AwaitingReady { since, initialized } => {
                match self.await_ready(since, initialized, settings, cluster, now) {
                    Ok(Phase::Evicting) => Ok(self.evict(evictor, blockers, actions)),
                    waiting => waiting,
                }
            }
            Phase::Evicting if self.retiring.is_empty() => Ok(Phase::Deleting { since: now }),
            Phase::Deleting { since } if self.has_left(since, cluster, now) => Ok(Phase::Done),
            Phase::Failed(error) => Err(error),
            Phase::RollingBack { since } => Ok(self.give_up(since, settings, cluster, now)),
            waiting => Ok(waiting),
        };
        self.phase = next.unwrap_or_else(|error| self.cancel(error, now, actions));
        if !self.has_yet_to_evict() {
            // Other pods may be counting on a replacement's spare room.
            let is_waiting = self.phase == Phase::Evicting && now < after(self.since, TIMINGS.turn);
            let open = evictor.turns.open().and_then(|node| cluster.machines.by_node_name(node));
            self.closed
                .retain(|claim| is_waiting && open.is_none_or(|it| it.lasting_name() != claim));
        }
    }

    fn taint(
        &self,
        visible: Option<Timestamp>,
        cluster: &Cluster,
        now: Timestamp,
        actions: &mut Vec<Action>,
    ) -> Result<Phase, MoveError> {
        let is_closed =
            |node: &String| cluster.machines.by_node_name(node).is_none_or(Machine::is_leaving);
        match visible {
            None if self.retiring.iter().all(is_closed) => {
                Ok(Phase::Tainting { visible: Some(now) })
            }
            None if now >= after(self.since, TIMINGS.turn) => {
                Err(MoveError::Failed("its nodes could not be tainted".to_owned()))
            }
            Some(at) if now >= after(at, TIMINGS.propagation) => {
                actions.push(Action::SyncPods(self.id, self.retiring.iter().cloned().collect()));
                Ok(Phase::Syncing { is_done: false })
            }
            _ => Ok(Phase::Tainting { visible }),
        }
    }

    pub(super) fn synced(&mut self, result: Result<(), MoveError>) {
        self.phase = result.map_or_else(Phase::Failed, |()| Phase::Syncing { is_done: true });
    }

    fn launch(
        &mut self,
        blockers: &mut Blockers<'_>,
        actions: &mut Vec<Action>,
    ) -> Result<Phase, MoveError> {
        let objections = self.plan.recheck(blockers);
        // While nothing has been bought, it is cheaper to plan again than to make do.
        if let Some((node, why)) = objections.first().filter(|_| self.plan.cause != Cause::Empty) {
            return Err(MoveError::Outdated(format!("on node {node}, {why}")));
        }
        objections.into_iter().for_each(|(node, why)| self.keep(&node, why, false, actions));
        if self.retiring.is_empty() {
            return Ok(Phase::Done);
        }
        actions.push(Action::Launch(self.id, self.plan.clone(), mem::take(&mut self.claims)));
        Ok(Phase::Launching)
    }

    pub(super) fn launched(&mut self, result: Result<Vec<String>, MoveError>, now: Timestamp) {
        self.phase = result.map_or_else(Phase::Failed, |names| {
            self.plan.name_replacements(&names);
            (self.closed, self.replacements) = (names.iter().cloned().collect(), names);
            Phase::AwaitingReady { since: now, initialized: None }
        });
    }

    fn await_ready(
        &self,
        since: Timestamp,
        initialized: Option<Timestamp>,
        settings: &ExecutorSettings,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Result<Phase, MoveError> {
        let (mut starting, mut awaits_daemons) = (None, false);
        for name in &self.replacements {
            let machine = cluster.machines.by_claim_name(name).filter(|it| !it.is_deleted());
            let machine = machine.ok_or_else(|| MoveError::ReplacementLost(name.clone()))?;
            let is_nominated = machine.claim.is_some_and(|claim| claim.nomination.is_some());
            starting = starting.or((machine.starting().is_some() || is_nominated).then_some(name));
            awaits_daemons |= NodeRoom::of(machine, cluster).awaits_daemons();
        }
        let initialized = initialized.or(starting.is_none().then_some(now));
        let gives_up = initialized.is_some_and(|at| now >= after(at, TIMINGS.daemons));
        match starting {
            None if !awaits_daemons || gives_up => Ok(Phase::Evicting),
            Some(name) if now >= after(since, settings.replacement_timeout) => {
                Err(MoveError::ReplacementLate(name.clone()))
            }
            _ => Ok(Phase::AwaitingReady { since, initialized }),
        }
    }

    fn evict(
        &mut self,
        evictor: &mut Evictor,
        blockers: &mut Blockers<'_>,
        actions: &mut Vec<Action>,
    ) -> Phase {
        // A pod whose room is taken may yet find other room, so only the nodes are checked again.
        let has_cost = !self.plan.transfers.is_empty();
        for (node, why) in self.plan.cancellations(blockers) {
            self.keep(&node, why, has_cost, actions);
        }
        self.since = blockers.now;
        evictor.add(self.id, &self.plan, blockers);
        Phase::Evicting
    }

    pub(super) fn end_drain(&mut self, node: &str, end: End, actions: &mut Vec<Action>) {
        match end {
            End::Vacated => {
                let retired = self.plan.retired.iter().find(|one| one.node == node).cloned();
                let saving = self.plan.saving();
                actions.extend(retired.map(|node| Action::DeleteClaim(self.id, node, saving)));
            }
            End::Deleted => drop(self.retiring.remove(node)),
            End::Kept(why) => self.keep(node, why, true, actions),
        }
    }

    pub(super) fn deleted(&mut self, node: &str, result: Result<(), MoveError>) {
        self.retiring.remove(node);
        if let Err(error) = result {
            self.exclude(node, error.to_string(), true);
        }
    }

    fn has_left(&self, since: Timestamp, cluster: &Cluster, now: Timestamp) -> bool {
        let claims = self.plan.retired.iter().filter_map(|one| one.claim.as_deref());
        let mut claims = claims.filter_map(|name| cluster.machines.by_claim_name(name)?.claim);
        claims.all(|claim| claim.disruption.terminating) || now >= after(since, TIMINGS.binding)
    }

    /// Takes a node out of the move, which returns it to service.
    fn keep(&mut self, node: &str, why: String, backs_off: bool, actions: &mut Vec<Action>) {
        actions.push(Action::ReportKept(node.to_owned(), why.clone()));
        self.exclude(node, why, backs_off);
    }

    fn exclude(&mut self, node: &str, why: String, backs_off: bool) {
        let retired = self.plan.retired.iter().find(|one| one.node == node && backs_off);
        self.failures.extend(retired.map(|retired| (retired.clone(), why)));
        self.retiring.remove(node);
        self.plan.exclude_node(node);
    }

    fn cancel(&mut self, error: MoveError, now: Timestamp, actions: &mut Vec<Action>) -> Phase {
        actions.push(Action::ReportFailure(self.plan.clone(), error.clone()));
        for node in self.retiring.clone() {
            self.keep(&node, error.to_string(), !matches!(error, MoveError::Outdated(_)), actions);
        }
        match error {
            MoveError::ReplacementLate(_) => Phase::RollingBack { since: now },
            _ => Phase::Done,
        }
    }

    /// Gives up the late replacements that no pod counts on. Those that have joined get as long
    /// again, since their nodes show what is wrong with them.
    fn give_up(
        &mut self,
        since: Timestamp,
        settings: &ExecutorSettings,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Phase {
        let is_over = now >= after(since, settings.replacement_timeout);
        self.replacements.retain(|name| {
            let claim = cluster.machines.by_claim_name(name).and_then(Machine::starting);
            let Some(claim) = claim.filter(|claim| !claim.leaving) else { return false };
            let may_stay = claim.registered && !is_over;
            if !may_stay && claim.nomination.is_none() {
                self.late.push(name.clone());
            }
            may_stay
        });
        if self.replacements.is_empty() { Phase::Done } else { Phase::RollingBack { since } }
    }
}
