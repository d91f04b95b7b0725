//! Letting a busy pool's wasteful nodes run dry, with no eviction.
//!
//! Left alone, the scheduler gives each new pod to the emptiest node, and a ReplicaSet scales in
//! from the fullest, so no node ever empties. A *soft drain* turns both round: the node gets a
//! `PreferNoSchedule` taint, and its pods get a lower [deletion cost](super::deletion_costs).

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use dovetail_api::{DisruptionReason, NodePoolSpec};
use dovetail_resources::{CPU, MEMORY, Resources};
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::candidate::Candidate;
use super::{Cause, Disruptor, budget, eligibility};
use crate::cluster::Cluster;
use crate::fit::NodeRoom;
use crate::pricing::weight;

/// The other nodes keep room for this share of the drained nodes' pods. New pods need no more, and
/// one that finds none is still bound to a drained node.
const RESERVE: f64 = 0.1;
/// A drained node ranks as if it were this much emptier, so that its taint does not come and go.
const HYSTERESIS: f64 = 0.95;

/// A node in service.
struct Ranked<'a> {
    name: &'a str,
    may_drain: bool,
    /// What its pods weigh for its price.
    efficiency: f64,
    room: NodeRoom<'a>,
    /// Its room and its load, counted in its pool's average pods.
    spare: f64,
    load: f64,
}

/// The nodes to soft-drain now.
pub(super) fn choose(
    settings: &Disruptor,
    cluster: &Cluster,
    candidates: &[Candidate<'_>],
    now: Timestamp,
) -> BTreeSet<String> {
    let Some(draining) = &settings.soft_drained else { return BTreeSet::new() };
    let mut drained = BTreeSet::new();
    for pool in settings.eviction_prices.keys() {
        let is_in_service = |it: &&Candidate<'_>| {
            it.pool == pool && it.machine.starting().is_none() && !it.machine.is_leaving()
        };
        let own: Vec<_> = candidates.iter().filter(is_in_service).collect();
        let ranked = rank(&own, draining, cluster, now);
        let mut chosen = most_wasteful(&ranked);
        leave_room_to_spread(&mut chosen, &ranked, &own);
        drained.extend(chosen.into_iter().map(|at| ranked[at].name.to_owned()));
    }
    drained
}

/// The least efficient first.
fn rank<'a>(
    nodes: &[&Candidate<'a>],
    draining: &BTreeSet<String>,
    cluster: &'a Cluster,
    now: Timestamp,
) -> Vec<Ranked<'a>> {
    let requests = |node: &&Candidate<'_>| {
        let mut sum = Resources::new();
        node.pods.iter().for_each(|pod| sum += pod.requests());
        sum
    };
    let loads: Vec<_> = nodes.iter().map(requests).collect();
    let pods = nodes.iter().map(|node| node.pods.len()).sum::<usize>().max(1) as f64;
    let average = [CPU, MEMORY].map(|name| {
        let total: f64 = loads.iter().map(|load| load.get(name).millis() as f64).sum();
        (name, (total / pods).max(1.0))
    });
    let in_pods = |amounts: &Resources| {
        average.map(|(name, each)| amounts.get(name).millis().max(0) as f64 / each)
    };
    let ranked = nodes.iter().zip(&loads).map(|(node, load)| {
        let (name, room) = (node.machine.name(), NodeRoom::of(node.machine, cluster));
        let price = node.price.and_then(|it| f64::try_from(it).ok()).filter(|it| *it > 0.0);
        let bias = if draining.contains(name) { HYSTERESIS } else { 1.0 };
        Ranked {
            name,
            may_drain: price.is_some() && could_be_removed(node, now),
            efficiency: price.map_or(f64::MAX, |price| bias * weight(load) / price),
            spare: in_pods(&room.free).into_iter().fold(f64::MAX, f64::min),
            load: in_pods(load).into_iter().fold(0.0, f64::max),
            room,
        }
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by(|a, b| a.efficiency.total_cmp(&b.efficiency));
    ranked
}

/// Whether the node would go if it were empty, and is not waiting for pods.
fn could_be_removed(node: &Candidate<'_>, now: Timestamp) -> bool {
    let allows_one = |spec: &NodePoolSpec| {
        budget::left(&spec.disruption.budgets, DisruptionReason::Empty, (1, 0), now).is_ok()
    };
    eligibility::policy(node.spec, Cause::Empty).is_ok_and(allows_one)
        && node.machine.node.is_some_and(|node| !node.protected && !node.closed)
        && node.machine.claim.is_some_and(|claim| claim.nomination.is_none())
}

/// Positions in the ranking. The first needs no reserve, as it is where pods overflow to.
fn most_wasteful(ranked: &[Ranked<'_>]) -> BTreeSet<usize> {
    let (mut spare, mut load) = (ranked.iter().map(|node| node.spare).sum::<f64>(), 0.0);
    let mut chosen = BTreeSet::new();
    let nodes = ranked.iter().enumerate().filter(|(_, node)| node.may_drain);
    for (at, node) in nodes.take(ranked.len().saturating_sub(1)) {
        (spare, load) = (spare - node.spare, load + node.load);
        if spare < load * RESERVE && !chosen.is_empty() {
            break;
        }
        chosen.insert(at);
    }
    chosen
}

/// The taint outweighs the scheduler's wish to spread. So where it would lead several replicas to
/// the one open node that suits them, another that does stays open too.
fn leave_room_to_spread(
    chosen: &mut BTreeSet<usize>,
    ranked: &[Ranked<'_>],
    nodes: &[&Candidate<'_>],
) {
    let mut seen = FxHashSet::default();
    let replicas = nodes.iter().flat_map(|node| &node.pods).filter(|it| it.replica_of().is_some());
    let samples: Vec<_> = replicas.filter(|pod| seen.insert(Arc::as_ptr(&pod.profile))).collect();
    let mut open: Vec<_> = (0..ranked.len()).filter(|at| !chosen.contains(at)).collect();
    open.sort_by(|a, b| ranked[*b].spare.total_cmp(&ranked[*a].spare));
    let mut before = usize::MAX;
    while chosen.len() < mem::replace(&mut before, chosen.len()) {
        for pod in samples.iter().map(|pod| &pod.profile.base) {
            let fits = |at: &usize| {
                ranked[*at].room.has_space_for(pod) && ranked[*at].room.suits(pod, &[])
            };
            let mut suitable = open.iter().copied().filter(fits);
            if let (Some(only), None) = (suitable.next(), suitable.next())
                && pod.requests().times(2).fits_in(&ranked[only].room.free)
                && let Some(other) = chosen.iter().copied().rfind(fits)
            {
                open.extend(chosen.take(&other));
            }
        }
    }
}
