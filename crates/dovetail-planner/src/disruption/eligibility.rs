//! Whether anything short of price keeps a node.

use dovetail_api::{ConsolidationPolicy, NodePoolSpec};
use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::availability::Clearance;
use super::blockers::{Blockers, restarts, rollouts};
use super::budget::{self, Allowances};
use super::candidate::{Candidate, Verdict};
use super::{Allowance, BlockedReason, Cause, Disruptor, InstanceTypes, surge};
use crate::cluster::{Machine, PodRecord, Progress, Workload};
use crate::config::after;

/// A buffer's pods are placed afresh in each plan, and not always as tightly as a move had them.
/// Without a cooldown, a node bought for them could be removed and bought again without end.
const BUFFER_COOLDOWN: SignedDuration = SignedDuration::from_mins(15);

/// What judging any one node needs to know of all the rest.
struct Eligibility<'a, 'b> {
    settings: &'a Disruptor,
    blockers: &'b mut Blockers<'a>,
    rollouts: FxHashSet<&'a Workload>,
    /// The nodes on which a pod is shutting down whose replacement pod is still to come.
    restarts: FxHashSet<&'a str>,
    allowances: Allowances<'a>,
    /// The nodes that pending pods are planned on.
    planned_on: FxHashSet<String>,
    /// The pools whose limits leave pods waiting.
    starved: FxHashSet<&'a str>,
    now: Timestamp,
}

/// Gives each candidate its cause and verdict. Returns what the pools' budgets allow.
pub(super) fn decide<'a>(
    settings: &'a Disruptor,
    instance_types: &InstanceTypes,
    candidates: &mut [Candidate<'a>],
    blockers: &mut Blockers<'a>,
) -> Vec<Allowance> {
    let (cluster, now) = (blockers.cluster, blockers.now);
    let decision = settings.provisioner.decide_for(cluster, instance_types, |_| true);
    let is_starved =
        |pool: &&str| decision.unplanned().iter().any(|it| it.reason.is_limit_of(pool));
    let mut eligibility = Eligibility {
        settings,
        blockers,
        rollouts: rollouts(cluster, now),
        restarts: restarts(cluster, now),
        allowances: Allowances::new(cluster, candidates, now),
        planned_on: decision.existing().iter().map(|one| one.name.clone()).collect(),
        starved: cluster
            .pools()
            .filter_map(|it| it.metadata.name.as_deref())
            .filter(is_starved)
            .collect(),
        now,
    };
    candidates.iter_mut().for_each(|candidate| eligibility.decide(candidate));
    eligibility.allowances.into_list()
}

impl<'a> Eligibility<'a, '_> {
    fn decide(&mut self, candidate: &mut Candidate<'a>) {
        let for_price =
            if candidate.destinations.is_some() { Cause::Empty } else { Cause::Underutilized };
        candidate.cause = candidate.must_replace.map_or(for_price, |(cause, _)| cause);
        if candidate.machine.is_leaving() {
            candidate.verdict = self.draining(candidate).map_or(Verdict::Leaving, Verdict::Stays);
            return;
        }
        let mut verdict = self.check(candidate, candidate.cause);
        // A budget against drift must not also stop a pool from shrinking.
        let is_deferred = matches!(verdict, Err(BlockedReason::Budget(_)));
        if candidate.must_replace.is_some()
            && (is_deferred || for_price == Cause::Empty)
            && let Ok(budget) = self.check(candidate, for_price)
        {
            (candidate.cause, candidate.deferral) = (for_price, verdict.err());
            verdict = Ok(budget);
        }
        let is_here_to_stay = candidate.must_replace.is_none()
            && (candidate.cause == Cause::Underutilized
                || matches!(
                    verdict,
                    Err(BlockedReason::NodeProtected
                        | BlockedReason::PodProtected(_)
                        | BlockedReason::WorkInProgress(_)
                        | BlockedReason::Policy(_))
                ));
        // In a busy pool the nodes that have room are the ones whose pods have just changed.
        let is_settled = match self.settings.eviction_prices.contains_key(candidate.pool) {
            true => !self.restarts.contains(candidate.machine.name()),
            false => candidate.changed_within(self.now).is_none(),
        };
        candidate.takes_pods = is_here_to_stay
            && is_settled
            && candidate.machine.is_destination(self.now)
            && !self.is_awaited(candidate);
        candidate.verdict = verdict.map_or_else(Verdict::Stays, Verdict::MayGo);
        if matches!(candidate.verdict, Verdict::MayGo(_)) {
            self.weigh_harm(candidate);
        }
    }

    fn weigh_harm(&mut self, candidate: &mut Candidate<'a>) {
        let (cause, pods) = (candidate.cause, &mut candidate.pods);
        // The rehearsal would find these too, but at the cost of a second search.
        let lingers = |pod: &&'a PodRecord| {
            !pod.profile.required_spreads.is_empty()
                && self.blockers.forecast(pod, cause) == Clearance::Surge
                && surge::skews_own_spread(pod)
        };
        candidate.lingering = pods.iter().copied().filter(lingers).collect();
        // Waiting pods would take the replacement's room, and then both nodes would have to stay.
        candidate.lends_capacity = !(cause.is_saving() && self.starved.contains(candidate.pool));
        if !cause.is_saving() {
            // Work is left to finish where it is, so no room is bought for it.
            candidate.work = pods.extract_if(.., |pod| self.blockers.is_work(pod)).collect();
        }
        candidate.price_gaps(self.blockers);
    }

    fn is_awaited(&self, candidate: &Candidate<'a>) -> bool {
        self.planned_on.contains(candidate.machine.name())
            || self.settings.provisioner.reserves(candidate.machine)
            || candidate.machine.claim.is_some_and(|claim| claim.nomination.is_some())
            || candidate.pods.iter().any(|pod| matches!(pod.progress, Progress::Preempting(_)))
    }

    /// What holds up the drain of a node whose claim has been deleted.
    fn draining(&mut self, candidate: &Candidate<'a>) -> Option<BlockedReason> {
        let status = &candidate.machine.claim?.disruption;
        if status.deleted.is_none() || status.terminating {
            return None;
        }
        (status.awaited_volumes.clone().map(BlockedReason::Volumes))
            .or_else(|| self.blockers.of_drain(candidate.machine.name()))
    }

    /// The node's budget, or the most lasting thing that keeps it.
    fn check(&mut self, candidate: &Candidate<'a>, cause: Cause) -> Result<usize, BlockedReason> {
        let machine = candidate.machine;
        let status = machine.claim.map(|claim| &claim.disruption);
        may_go(machine, candidate.pool, cause, Stage::Planning, self.blockers)?;
        let is_restarting =
            self.restarts.contains(machine.name()) && !cause.overrides_pods(machine);
        refuse_if(is_restarting || self.is_awaited(candidate), BlockedReason::Awaited)?;
        if cause.is_saving() {
            candidate
                .changed_within(self.now)
                .map_or(Ok(()), |wait| Err(BlockedReason::TooSoon(wait)))?;
        }
        if cause == Cause::Underutilized {
            let filled = status.and_then(|status| status.filled.as_ref());
            let is_cooling_down =
                filled.is_some_and(|filled| filled.is_cooling_down(candidate.pods.len(), self.now));
            refuse_if(is_cooling_down, BlockedReason::JustFilled)?;
            let launched = machine.claim.and_then(|claim| claim.created);
            let is_new = launched.is_some_and(|at| self.now < after(at, BUFFER_COOLDOWN));
            let buffer = candidate.pods.iter().find_map(|pod| pod.name.buffer()).filter(|_| is_new);
            buffer.map_or(Ok(()), |name| Err(BlockedReason::Buffer(name.to_owned())))?;
            let rolling = candidate.pods.iter().find(|pod| self.is_rolling(pod));
            rolling.map_or(Ok(()), |pod| Err(BlockedReason::Rollout(pod.name.clone())))?;
            let instance_type = machine.instance_type().unwrap_or("its instance type");
            candidate.price.ok_or_else(|| BlockedReason::NoPrice(instance_type.to_owned()))?;
        }
        self.allowances.left(candidate, cause.budget_reason())
    }

    fn is_rolling(&self, pod: &PodRecord) -> bool {
        pod.workload.as_ref().is_some_and(|workload| self.rollouts.contains(workload))
    }
}

/// How far a node's move has come.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Planning,
    /// What only delays a move no longer counts, since the move itself causes much of it.
    Running,
}

/// Whether a node's pool, its own state and its pods let it go for this cause. It is asked before
/// a move is planned, and again all through the move.
pub(super) fn may_go(
    machine: Machine<'_>,
    pool: &str,
    cause: Cause,
    stage: Stage,
    blockers: &mut Blockers<'_>,
) -> Result<(), BlockedReason> {
    let spec = policy(blockers.cluster.pool(pool).and_then(|pool| pool.spec.as_ref()), cause)?;
    match stage {
        Stage::Planning => refuse_if(machine.starting().is_some(), BlockedReason::Starting)?,
        // The move's own nodes use up the budget, so only one that allows nothing at all stops it.
        Stage::Running => {
            budget::left(&spec.disruption.budgets, cause.budget_reason(), (1, 0), blockers.now)?;
        }
    }
    refuse_if(machine.node.is_some_and(|node| node.protected), BlockedReason::NodeProtected)?;
    let reason = match stage {
        Stage::Planning => blockers.of_move(machine, cause).or_else(|| {
            let failure = blockers.backoff.reason(machine.lasting_name(), blockers.now)?;
            Some(BlockedReason::MoveFailed(failure.to_owned()))
        }),
        Stage::Running => blockers.of_running_move(machine, cause),
    };
    reason.map_or(Ok(()), Err)
}

fn refuse_if(applies: bool, reason: BlockedReason) -> Result<(), BlockedReason> {
    if applies { Err(reason) } else { Ok(()) }
}

/// The pool's spec, if it lets nodes go for this cause at all.
pub(super) fn policy(
    spec: Option<&NodePoolSpec>,
    cause: Cause,
) -> Result<&NodePoolSpec, BlockedReason> {
    let spec = spec.ok_or_else(|| {
        BlockedReason::PoolUnusable("it does not exist, or has no spec".to_owned())
    })?;
    if cause.is_saving() {
        let never = spec.disruption.consolidate_after.duration().is_none();
        let only_empty = spec.disruption.consolidation_policy == ConsolidationPolicy::WhenEmpty;
        refuse_if(spec.replicas.is_some(), BlockedReason::Policy("a fixed number of replicas"))?;
        refuse_if(never, BlockedReason::Policy("consolidateAfter: Never"))?;
        refuse_if(
            only_empty && cause != Cause::Empty,
            BlockedReason::Policy("consolidationPolicy: WhenEmpty"),
        )?;
    }
    Ok(spec)
}
