//! Letting a busy pool's wasteful nodes run dry, with no eviction.
//!
//! Left alone, the scheduler gives each new pod to the emptiest node, so no node ever empties. A
//! *soft drain* turns that round with `PreferNoSchedule` taints: the more wasteful a node, the more
//! of them it gets. The same ranking decides pods' [deletion costs](super::deletion_costs).

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use dovetail_api::{DisruptionReason, NodePoolSpec};
use dovetail_resources::{CPU, MEMORY, Resources};
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::candidate::{Candidate, Verdict};
use super::{Cause, Disruptor, budget, eligibility};
use crate::annotations::AVOID_TAINTS;
use crate::cluster::Cluster;
use crate::fit::NodeRoom;
use crate::pricing::weight;

/// The other nodes keep room for this share of the drained nodes' pods. New pods need no more, and
/// one that finds none is still bound to a drained node.
const RESERVE: f64 = 0.1;
/// A node runs dry only when the last of its Jobs ends, so one with many is better kept full. It
/// ranks as fuller by this power of their number.
const WORK_EXPONENT: f64 = 0.2;
/// The last pods of a node that has just been filled may not be evicted, so it would run nearly dry
/// and then stay. It ranks as this much fuller.
const JUST_FILLED: f64 = 3.0;
/// What has a mark ranks as if it were this much emptier, so that marks do not come and go.
pub(super) const HYSTERESIS: f64 = 0.95;

/// The nodes of busy pools that would go if they were empty, and how to make them so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SoftDrains(BTreeMap<String, Standing>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Standing {
    efficiency: f64,
    taints: usize,
}

impl SoftDrains {
    /// The nodes that new pods should pass over, each with how many taints it gets.
    pub fn tainted(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|(node, it)| (node.as_str(), it.taints)).filter(|it| it.1 > 0)
    }

    pub(super) fn ranked(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// What the node's pods weigh for its price.
    pub(super) fn efficiency(&self, node: &str) -> Option<f64> {
        self.0.get(node).map(|it| it.efficiency)
    }

    pub(super) fn taints(&self, node: &str) -> usize {
        self.0.get(node).map_or(0, |it| it.taints)
    }

    /// Keeps moves from filling the drained nodes, which would then have to cool down. A node that
    /// must be replaced needs whatever room there is.
    pub(super) fn close(&self, candidates: &mut [Candidate<'_>]) {
        let must_go =
            |it: &Candidate<'_>| !it.cause.is_saving() && matches!(it.verdict, Verdict::MayGo(_));
        if !candidates.iter().any(must_go) {
            candidates
                .iter_mut()
                .for_each(|it| it.takes_pods &= self.taints(it.machine.name()) == 0);
        }
    }
}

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

/// How the nodes stand now.
pub(super) fn choose(
    settings: &Disruptor,
    cluster: &Cluster,
    candidates: &[Candidate<'_>],
    now: Timestamp,
) -> SoftDrains {
    let mut drains = SoftDrains::default();
    let Some(draining) = &settings.soft_drained else { return drains };
    for pool in settings.eviction_prices.keys() {
        let is_in_service = |it: &&Candidate<'_>| {
            it.pool == pool && it.machine.starting().is_none() && !it.machine.is_leaving()
        };
        let own: Vec<_> = candidates.iter().filter(is_in_service).collect();
        let ranked = rank(&own, draining, cluster, now);
        let mut taints = grade(&ranked);
        leave_room_to_spread(&mut taints, &ranked, &own);
        for (node, taints) in ranked.iter().zip(taints).filter(|(node, _)| node.may_drain) {
            drains.0.insert(node.name.to_owned(), Standing { efficiency: node.efficiency, taints });
        }
    }
    drains
}

/// The least efficient first.
fn rank<'a>(
    nodes: &[&Candidate<'a>],
    draining: &SoftDrains,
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
        let work = node.pods.iter().filter(|pod| !pod.eviction.is_replica).count();
        let filled = node.machine.claim.and_then(|claim| claim.disruption.filled.as_ref());
        let bias = (1.0 + work as f64).powf(WORK_EXPONENT)
            * if draining.taints(name) > 0 { HYSTERESIS } else { 1.0 }
            * if filled.is_some_and(|it| it.is_fresh(now)) { JUST_FILLED } else { 1.0 };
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

/// How many taints each node gets. The first needs no reserve, as it is where pods overflow to.
fn grade(ranked: &[Ranked<'_>]) -> Vec<usize> {
    let (mut spare, mut load) = (ranked.iter().map(|node| node.spare).sum::<f64>(), 0.0);
    let mut chosen = Vec::new();
    let nodes = ranked.iter().enumerate().filter(|(_, node)| node.may_drain);
    for (at, node) in nodes.take(ranked.len().saturating_sub(1)) {
        (spare, load) = (spare - node.spare, load + node.load);
        if spare < load * RESERVE && !chosen.is_empty() {
            break;
        }
        chosen.push(at);
    }
    let (mut taints, most) = (vec![0; ranked.len()], AVOID_TAINTS.len().min(chosen.len()));
    for (better, at) in chosen.iter().rev().enumerate() {
        taints[*at] = (most * (better + 1)).div_ceil(chosen.len());
    }
    taints
}

/// Taints outweigh the scheduler's wish to spread. So where they would lead several replicas to one
/// node, the next that suits them gets no more taints than it has.
fn leave_room_to_spread(taints: &mut [usize], ranked: &[Ranked<'_>], nodes: &[&Candidate<'_>]) {
    let mut seen = FxHashSet::default();
    let replicas = nodes.iter().flat_map(|node| &node.pods).filter(|it| it.replica_of().is_some());
    let samples: Vec<_> = replicas.filter(|pod| seen.insert(Arc::as_ptr(&pod.profile))).collect();
    let mut order: Vec<_> = (0..ranked.len()).rev().collect();
    order.sort_by_key(|at| taints[*at]);
    let mut is_settled = false;
    while !mem::replace(&mut is_settled, true) {
        for pod in samples.iter().map(|pod| &pod.profile.base) {
            let fits = |at: &usize| {
                ranked[*at].room.has_space_for(pod) && ranked[*at].room.suits(pod, &[])
            };
            let mut suitable = order.iter().copied().filter(fits);
            if let (Some(first), Some(second)) = (suitable.next(), suitable.next())
                && taints[first] < taints[second]
                && pod.requests().times(2).fits_in(&ranked[first].room.free)
            {
                (taints[second], is_settled) = (taints[first], false);
                order.sort_by_key(|at| taints[*at]);
            }
        }
    }
}
