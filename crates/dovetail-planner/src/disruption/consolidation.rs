//! Asking the solver about the nodes that may go, until its moves can be carried out.

mod concessions;
mod naming;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::{panic, thread};

use dovetail_api::labels::CAPACITY_TYPE;
use dovetail_api::{ConsolidationPolicy, NodeClaim};
use dovetail_solver::repack::{self, Fleet, Repacking};
use dovetail_solver::{Decimal, Effort, GroupId, NodeId, Obstacle, Reason};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::naming::Namer;
use super::blockers::Blockers;
use super::candidate::{Candidate, Verdict};
use super::order::Leaver;
use super::{BlockedReason, Cause, Disruptor, InstanceTypes, Move};
use crate::cluster::{Cluster, Machine, PodRecord, drain_taint};
use crate::provisioning::{FleetNode, FleetProblem};

/// A search can leave other pods stuck than the last did. After this many, only the first move is
/// worth another. The rest are planned again before they start.
const THOROUGH_SEARCHES: usize = 4;

type Pods<'a> = Vec<(GroupId, &'a PodRecord)>;

/// Adds the moves that retire nodes with pods, and gives the other such nodes their reasons.
///
/// Returns the claims for the first of these moves.
pub(super) fn repack<'a>(
    settings: &Disruptor,
    instance_types: &'a InstanceTypes,
    candidates: &mut [Candidate<'a>],
    moves: &mut Vec<Move>,
    blockers: &mut Blockers<'a>,
) -> Vec<NodeClaim> {
    // Each search that fails makes a concession, and a node has only so many to make.
    let mut searches = 0;
    while candidates.iter().any(|candidate| candidate.budget().is_some()) {
        let reviewed = if searches < THOROUGH_SEARCHES { usize::MAX } else { 1 };
        if let Some(claims) =
            search(settings, instance_types, candidates, moves, reviewed, blockers)
        {
            return claims;
        }
        searches += 1;
    }
    Vec::new()
}

/// As [`repack`], unless pods are stuck in the first `reviewed` moves or held where they are.
fn search<'a>(
    settings: &Disruptor,
    instance_types: &'a InstanceTypes,
    candidates: &mut [Candidate<'a>],
    moves: &mut Vec<Move>,
    reviewed: usize,
    blockers: &mut Blockers<'a>,
) -> Option<Vec<NodeClaim>> {
    let (cluster, now) = (blockers.cluster, blockers.now);
    let fleet_nodes = fleet_nodes(cluster, candidates, now);
    // Otherwise a move would trade the room that was bought ahead for a smaller node. A move that
    // need not save has nothing to bound what that room costs.
    let is_for_price = |pool: &str| {
        candidates.iter().all(|it| it.pool != pool || it.budget().is_none() || it.cause.is_saving())
    };
    let provisioner = settings.provisioner.buying_ahead(cluster, instance_types, is_for_price);
    let FleetProblem { mut problem, nodes, pools, skipped_pools, templates } =
        provisioner.fleet_problem(cluster, instance_types, &fleet_nodes);

    // What the moves so far retire no longer takes its part of any commitment.
    let gone: BTreeSet<_> = moves
        .iter()
        .filter(|one| one.replacements.is_empty())
        .flat_map(|one| &one.retired)
        .map(|it| &*it.node)
        .collect();
    let running = BTreeMap::from_iter(provisioner.coverages(cluster, instance_types));
    let staying = running.iter().filter(|(name, _)| !gone.contains(*name));
    problem.set_commitments(provisioner.committed(staying.map(|(_, coverage)| coverage)));

    let balance = Balance::of(candidates);
    let mut fleet = Fleet::new(problem).with_drain_taint(drain_taint());
    let mut pods = FxHashMap::<NodeId, Pods>::default();
    let mut order: Vec<_> = candidates.iter_mut().zip(nodes).collect();
    order.sort_by_key(|(candidate, _)| candidate.urgency());
    for (candidate, node) in order {
        let Some(budget) = candidate.budget() else { continue };
        match (node.pods, pools.get(candidate.pool)) {
            (Ok(own), Some(&pool)) => {
                let mut counts = BTreeMap::<GroupId, u32>::new();
                own.iter().for_each(|(group, _)| *counts.entry(*group).or_default() += 1);
                let entry =
                    repack::Candidate::new(node.id, pool, candidate.price.unwrap_or_default())
                        .with_capacity(candidate.machine.capacity())
                        .with_lends_capacity(candidate.lends_capacity)
                        .with_interruptible(candidate.machine.label(CAPACITY_TYPE) == Some("spot"))
                        .with_min_saving(balance.hurdle(candidate).max(candidate.min_saving))
                        .with_disruption(candidate.disruption())
                        .with_budget(budget)
                        .with_must_replace(!candidate.cause.is_saving());
                let coverage = running.get(candidate.machine.name()).cloned();
                let entry = coverage.into_iter().fold(entry, repack::Candidate::with_coverage);
                let add = |it: repack::Candidate, (group, count)| it.with_pods(group, count);
                fleet.add_candidate(counts.into_iter().fold(entry, add));
                pods.insert(node.id, own);
            }
            (Err((pod, refusal)), _) => {
                candidate.keep(BlockedReason::Unplaceable(pod, refusal.to_string()));
            }
            (_, None) => {
                let skipped = skipped_pools.iter().find(|pool| pool.name == candidate.pool);
                let reason = skipped.map(|pool| pool.reason.clone()).unwrap_or_default();
                candidate.keep(BlockedReason::PoolUnusable(reason));
            }
        }
    }

    // The last percent of a packing is lost again as soon as a pod comes or goes.
    let is_fleeting = candidates.iter().all(|it| it.budget().is_none() || it.is_busy);
    let repacker = settings
        .provisioner
        .repacker(is_fleeting.then_some(Effort::Fast))
        .with_spot_to_spot(settings.spot_to_spot);
    let repacker =
        settings.min_saving.into_iter().fold(repacker, repack::Repacker::with_min_saving);

    let (mut namer, mut named) = (None, Vec::new());
    let repacking = repack_and_visit(&repacker, &fleet, |one| {
        let start = || Namer::new(fleet.problem(), &fleet_nodes, &pods, blockers);
        named.push(namer.get_or_insert_with(start).name(one, candidates, blockers));
    });
    let (named, stuck): (Vec<_>, Vec<_>) = named.into_iter().unzip();
    let mut is_final = review_held(&repacking, &pods, candidates, blockers);
    for (one, stuck) in repacking.moves().iter().zip(&stuck).take(reviewed) {
        is_final &= review_move(one, stuck, &pods, candidates, blockers);
    }
    if !is_final {
        return None;
    }
    for (node, stay) in repacking.stays() {
        let candidate = &mut candidates[node.index()];
        if candidate.budget().is_some() {
            candidate.keep(reason(stay, candidate, &pods[node]));
        }
    }
    moves.extend(named);
    let launches = repacking.moves().iter().take(1).flat_map(repack::Move::launches);
    Some(launches.map(|node| templates.claim(fleet.problem(), node)).collect())
}

/// Visits each move of the series. In a large fleet, the solver meanwhile goes on to the next.
fn repack_and_visit(
    repacker: &repack::Repacker,
    fleet: &Fleet,
    mut visit: impl FnMut(&repack::Move),
) -> Repacking {
    thread::scope(|scope| {
        let (sender, moves) = mpsc::channel();
        let solve = move || repacker.repack_with(fleet, |one| drop(sender.send(one.clone())));
        let spawn = || thread::Builder::new().spawn_scoped(scope, solve);
        let Some(Ok(solver)) = fleet.is_large().then(spawn) else {
            return repacker.repack_with(fleet, visit);
        };
        moves.iter().for_each(|one| visit(&one));
        solver.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

/// Gives way for the pods that have no place because they linger. Returns whether their nodes all
/// stay none the less.
fn review_held<'a>(
    repacking: &Repacking,
    pods: &FxHashMap<NodeId, Pods<'a>>,
    candidates: &mut [Candidate<'a>],
    blockers: &mut Blockers<'a>,
) -> bool {
    let is_between_pods = |(_, obstacle): &(String, Obstacle)| {
        matches!(
            obstacle,
            Obstacle::Spread { .. } | Obstacle::Affinity { .. } | Obstacle::AntiAffinity { .. }
        )
    };
    let mut all_stay = true;
    for (node, stay) in repacking.stays() {
        let repack::Stay::Unplaceable(group, Reason::Pools(obstacles)) = stay else { continue };
        if !obstacles.iter().any(is_between_pods) {
            continue;
        }
        let candidate = &mut candidates[node.index()];
        let own = pods[node].iter().filter(|(own, _)| own == group).map(|(_, pod)| *pod);
        let mut held: Vec<_> = own.clone().filter(|pod| candidate.lingers(pod)).collect();
        // The solver names only one group, which the lingering pods of another can hold back.
        if held.is_empty() {
            let selectors = own.take(1).flat_map(|pod| pod.profile.selectors());
            let selectors: Vec<_> = selectors.collect();
            let is_selected = |pod: &&PodRecord| selectors.iter().any(|it| it.matches(&pod.labels));
            held.extend(candidate.lingering.iter().copied().filter(is_selected));
        }
        if !held.is_empty() {
            candidate.give_way(&held, blockers);
            all_stay &= candidate.budget().is_none();
        }
    }
    all_stay
}

/// Returns whether a move can be carried out. If not, its nodes have made concessions.
fn review_move<'a>(
    one: &repack::Move,
    stuck: &[Leaver<'a>],
    pods: &FxHashMap<NodeId, Pods<'a>>,
    candidates: &mut [Candidate<'a>],
    blockers: &mut Blockers<'a>,
) -> bool {
    let mut is_sound = stuck.is_empty();
    for node in one.retired() {
        let candidate = &mut candidates[node.index()];
        let deferred = (pods[node].iter())
            .filter(|(group, pod)| one.deferred().contains(group) || candidate.defers(pod));
        let deferred: Vec<_> = deferred.map(|(_, pod)| *pod).collect();
        let own = stuck.iter().filter(|it| it.from == node.index());
        let own: Vec<_> = own.map(|it| it.pod).collect();
        if !candidate.may_defer(&deferred, blockers) {
            is_sound = false;
        } else if !own.is_empty() {
            candidate.concede(&own, own.len() < stuck.len(), blockers);
        }
    }
    is_sound
}

impl Candidate<'_> {
    /// The node's budget, if it is for the solver to say whether it goes.
    fn budget(&self) -> Option<usize> {
        match self.verdict {
            Verdict::MayGo(budget) if self.cause != Cause::Empty && !self.is_static() => {
                Some(budget)
            }
            _ => None,
        }
    }
}

/// The candidates, in their order, and then every other machine.
fn fleet_nodes<'a>(
    cluster: &'a Cluster,
    candidates: &[Candidate<'a>],
    now: Timestamp,
) -> Vec<FleetNode<'a>> {
    let own = candidates.iter().map(|candidate| FleetNode {
        machine: candidate.machine,
        takes_pods: candidate.takes_pods,
        movable: candidate.budget().map(|_| candidate.pods.clone()),
        is_for_price: candidate.cause.is_saving(),
        lingering: candidate.lingering.clone(),
    });
    let is_other = |machine: &Machine<'_>| {
        let position =
            || candidates.binary_search_by_key(&machine.name(), |one| one.machine.name());
        machine.is_or_becomes_node() && (machine.node.is_none() || position().is_err())
    };
    let others = cluster.machines.iter().filter(is_other).map(|machine| FleetNode {
        machine,
        takes_pods: machine.is_destination(now),
        movable: None,
        is_for_price: false,
        lingering: Vec::new(),
    });
    own.chain(others).collect()
}

fn reason(stay: &repack::Stay, candidate: &Candidate<'_>, pods: &Pods<'_>) -> BlockedReason {
    // The price of evictions moves all the time, and a reason that changes is a write.
    let no_saving = |least| match candidate.is_busy {
        true => BlockedReason::EvictionPrice,
        false => BlockedReason::NoSaving { price: candidate.price.unwrap_or_default(), least },
    };
    let pod_of = |group| pods.iter().find(|(own, _)| own == group).map(|(_, pod)| pod.name.clone());
    match stay {
        repack::Stay::NoSaving(least) => no_saving(*least),
        repack::Stay::Destination => BlockedReason::Destination,
        repack::Stay::SpotToSpot => BlockedReason::SpotToSpot,
        repack::Stay::FewTypes => BlockedReason::FewTypes,
        repack::Stay::Replicas(group) if let Some(pod) = pod_of(group) => {
            BlockedReason::ReplicasTogether(pod)
        }
        repack::Stay::Unplaceable(group, reason) if let Some(pod) = pod_of(group) => {
            BlockedReason::Unplaceable(pod, reason.to_string())
        }
        _ => no_saving(Decimal::ZERO),
    }
}

/// Each pool's price and disruption, for the `Balanced` policy.
struct Balance<'a>(BTreeMap<&'a str, (Decimal, f64)>);

impl<'a> Balance<'a> {
    fn of(candidates: &[Candidate<'a>]) -> Self {
        let is_balanced = |candidate: &&Candidate| {
            let policy = candidate.spec.map(|spec| spec.disruption.consolidation_policy);
            policy == Some(ConsolidationPolicy::Balanced) && !candidate.machine.is_leaving()
        };
        let mut pools = BTreeMap::<_, (Decimal, f64)>::new();
        for candidate in candidates.iter().filter(is_balanced) {
            let (price, disruption) = pools.entry(candidate.pool).or_default();
            *price = price.saturating_add(candidate.price.unwrap_or_default());
            *disruption += candidate.disruption();
        }
        Self(pools)
    }

    /// A node's share of its pool's price must be saved by at least half its share of disruption.
    fn hurdle(&self, candidate: &Candidate<'_>) -> Decimal {
        self.0.get(candidate.pool).map_or(Decimal::ZERO, |(price, disruption)| {
            let share = Decimal::try_from(0.5 * candidate.disruption() / disruption);
            price.saturating_mul(share.unwrap_or_default())
        })
    }
}
