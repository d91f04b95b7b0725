//! Letting a busy pool's wasteful nodes run dry, with no eviction.
//!
//! Left alone, the scheduler gives each new pod to the emptiest node, and a ReplicaSet scales in
//! from the fullest, so no node ever empties. A *soft drain* turns both round: the node gets a
//! `PreferNoSchedule` taint, and its pods get a lower [deletion cost](super::deletion_costs).

use std::collections::BTreeSet;

use dovetail_resources::{CPU, MEMORY, Resources};

use super::candidate::Candidate;
use super::{Cause, Disruptor, eligibility};
use crate::cluster::Cluster;
use crate::fit::NodeRoom;
use crate::pricing::weight;

/// The other nodes keep room for this share of the drained nodes' pods. New pods need no more, and
/// one that finds none is still bound to a drained node.
const RESERVE: f64 = 0.1;
/// So many nodes stay undrained, with room if they have any, for new replicas to spread over.
const OPEN_NODES: usize = 2;
/// A drained node ranks as if it were this much emptier, so that its taint does not come and go.
const HYSTERESIS: f64 = 0.95;

/// A node in service. Its room and its load are counted in its pool's average pods.
struct Ranked<'a> {
    name: &'a str,
    may_drain: bool,
    /// What its pods weigh for its price.
    efficiency: f64,
    room: f64,
    load: f64,
}

/// The nodes to soft-drain now.
pub(super) fn choose(
    settings: &Disruptor,
    cluster: &Cluster,
    candidates: &[Candidate<'_>],
) -> BTreeSet<String> {
    let Some(draining) = &settings.soft_drained else { return BTreeSet::new() };
    let of_pool = |pool: &String| {
        let is_in_service = |it: &&Candidate<'_>| {
            it.pool == pool && it.machine.starting().is_none() && !it.machine.is_leaving()
        };
        let own: Vec<_> = candidates.iter().filter(is_in_service).collect();
        let has_replicas = own.iter().flat_map(|it| &it.pods).any(|it| it.replica_of().is_some());
        most_wasteful(&rank(&own, draining, cluster), has_replicas)
    };
    settings.eviction_prices.keys().flat_map(of_pool).collect()
}

/// The least efficient first.
fn rank<'a>(
    nodes: &[&Candidate<'a>],
    draining: &BTreeSet<String>,
    cluster: &Cluster,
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
            may_drain: price.is_some() && could_be_removed(node),
            efficiency: price.map_or(f64::MAX, |price| bias * weight(load) / price),
            room: in_pods(&room.free).into_iter().fold(f64::MAX, f64::min),
            load: in_pods(load).into_iter().fold(0.0, f64::max),
        }
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by(|a, b| a.efficiency.total_cmp(&b.efficiency));
    ranked
}

/// Whether the node would go once it was empty, and is not waiting for pods.
fn could_be_removed(node: &Candidate<'_>) -> bool {
    eligibility::policy(node.spec, Cause::Empty).is_ok()
        && node.machine.node.is_some_and(|node| !node.protected && !node.closed)
        && node.machine.claim.is_some_and(|claim| claim.nomination.is_none())
}

fn most_wasteful(ranked: &[Ranked<'_>], has_replicas: bool) -> Vec<String> {
    let mut room: f64 = ranked.iter().map(|node| node.room).sum();
    let mut with_room = ranked.iter().filter(|node| node.room >= 1.0).count();
    let (mut drained, mut load) = (Vec::new(), 0.0);
    for node in
        ranked.iter().filter(|it| it.may_drain).take(ranked.len().saturating_sub(OPEN_NODES))
    {
        (room, load) = (room - node.room, load + node.load);
        with_room -= usize::from(node.room >= 1.0);
        let would_gather = has_replicas && node.room >= 1.0 && with_room < OPEN_NODES;
        if would_gather || (room < load * RESERVE && !drained.is_empty()) {
            break;
        }
        drained.push(node.name.to_owned());
    }
    drained
}
