//! Which pods their ReplicaSets should scale in by next, so that wasteful nodes run dry.
//!
//! Left alone, a ReplicaSet scales in from its most crowded node, and so makes a little room on
//! every node and empties none.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::labels::ZONE;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use rustc_hash::{FxHashMap, FxHashSet};

use super::SoftDrains;
use super::soft_drain::HYSTERESIS;
use crate::annotations::{lower_deletion_cost, reset_deletion_cost};
use crate::cluster::{Cluster, PodName, PodRecord, Workload};

/// One in so many of a ReplicaSet's pods is marked, which is about what an autoscaler takes in one
/// step. The marked pods go in any order, so more would scatter the room that they leave.
const ONE_IN: usize = 10;

/// A pod, and the change to make to it.
pub type PodEdit = (Arc<PodRecord>, fn(&mut Pod));

/// The edits that give pods the deletion costs that they should have, resets first.
pub(super) fn edits(cluster: &Cluster, drains: &SoftDrains, now: Timestamp) -> Vec<PodEdit> {
    let pods = drains.ranked().flat_map(|node| cluster.pods_on(node));
    let sets: FxHashSet<_> =
        pods.filter_map(|it| Some((it.replica_of()?, it.eviction.revision))).collect();
    let scaled = sets.into_iter().filter(|(workload, _)| workload.replaces_at_once());
    let mut hosts = Hosts { cluster, drains, known: FxHashMap::default() };
    let next = scaled.flat_map(|set| next_to_go(set, &mut hosts, now));
    let next: BTreeMap<&PodName, _> = next.map(|pod| (&pod.name, pod)).collect();

    let lowered = cluster.pods.iter().filter(|it| it.eviction.is_cost_lowered && it.is_workload());
    let mut stale: Vec<_> = lowered.filter(|pod| !next.contains_key(&pod.name)).collect();
    stale.sort_by_key(|pod| &pod.name);
    let resets = stale.into_iter().map(|pod| -> PodEdit { (Arc::clone(pod), reset_deletion_cost) });
    let due = next.into_values().filter(|pod| !pod.eviction.is_cost_lowered);
    resets.chain(due.map(|pod| -> PodEdit { (Arc::clone(pod), lower_deletion_cost) })).collect()
}

/// A node that stays.
#[derive(Clone, Copy)]
struct Host<'a> {
    name: &'a str,
    zone: Option<&'a str>,
    efficiency: Option<f64>,
}

/// Looks each node up once, however many replicas it runs.
struct Hosts<'a> {
    cluster: &'a Cluster,
    drains: &'a SoftDrains,
    known: FxHashMap<&'a str, Option<Host<'a>>>,
}

impl<'a> Hosts<'a> {
    fn get(&mut self, name: &'a str) -> Option<Host<'a>> {
        *self.known.entry(name).or_insert_with(|| {
            let machine = self.cluster.machines.by_node_name(name).filter(|it| !it.is_leaving())?;
            Some(Host { name, zone: machine.label(ZONE), efficiency: self.drains.efficiency(name) })
        })
    }
}

struct Replica<'a> {
    pod: &'a Arc<PodRecord>,
    host: Host<'a>,
    /// Of its node, or infinite if there is no gain in the pod's going first.
    efficiency: f64,
}

/// A ReplicaSet's pods on its most wasteful nodes, but for two that keep it spread out.
fn next_to_go<'a>(
    (workload, revision): (&Workload, Option<u32>),
    hosts: &mut Hosts<'a>,
    now: Timestamp,
) -> Vec<&'a Arc<PodRecord>> {
    let pods = hosts.cluster.pods.of_workload(workload);
    // Its owner has an order of its own.
    if pods.clone().any(|pod| pod.eviction.has_users_cost) {
        return Vec::new();
    }
    let replica = |pod: &'a Arc<PodRecord>| {
        let host = hosts.get(pod.node()?)?;
        let bias = if pod.eviction.is_cost_lowered { HYSTERESIS } else { 1.0 };
        let efficiency = host.efficiency.filter(|_| !pod.is_protected(now));
        Some(Replica { pod, host, efficiency: bias * efficiency.unwrap_or(f64::INFINITY) })
    };
    let serving =
        pods.filter(|it| it.ready && it.is_workload() && it.eviction.revision == revision);
    let mut replicas: Vec<_> = serving.filter_map(replica).collect();
    replicas.sort_unstable_by(|a, b| {
        a.efficiency.total_cmp(&b.efficiency).then_with(|| a.pod.name.cmp(&b.pod.name))
    });
    let spared = last_two(&replicas);
    let going = replicas.iter().enumerate().filter(|(at, _)| !spared.contains(&Some(*at)));
    let going = going.map(|(_, it)| it).filter(|it| it.efficiency.is_finite());
    going.take(replicas.len().div_ceil(ONE_IN)).map(|it| it.pod).collect()
}

/// The positions of two replicas on different nodes and, if possible, in different zones.
fn last_two(replicas: &[Replica<'_>]) -> [Option<usize>; 2] {
    let mut sharing = FxHashMap::<&str, usize>::default();
    replicas.iter().for_each(|it| *sharing.entry(it.host.name).or_default() += 1);
    // A ReplicaSet empties its most crowded nodes first, so after one large step its last two pods
    // are apart only if one was alone on its node.
    let lone = replicas.iter().rposition(|it| sharing[it.host.name] == 1);
    let Some(first) = lone.or(replicas.len().checked_sub(1)) else { return [None; 2] };
    let in_other_zone = replicas.iter().rposition(|it| it.host.zone != replicas[first].host.zone);
    let on_other_node =
        || replicas.iter().rposition(|it| it.host.name != replicas[first].host.name);
    [Some(first), in_other_zone.or_else(on_other_node)]
}
