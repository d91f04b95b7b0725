//! Which pods their ReplicaSets should scale in by first, so that soft-drained nodes run dry.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_api::labels::ZONE;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use crate::annotations::{lower_deletion_cost, reset_deletion_cost};
use crate::cluster::{Cluster, PodName, PodRecord, Workload};

/// A workload that scales in is left on this many nodes and in this many zones, if it is now.
const SPREAD: usize = 2;

/// A pod, and the change to make to it.
pub type PodEdit = (Arc<PodRecord>, fn(&mut Pod));

/// The edits that give pods the deletion costs that they should have, resets first.
pub(crate) fn deletion_cost_edits(
    cluster: &Cluster,
    drained: &BTreeSet<String>,
    now: Timestamp,
) -> Vec<PodEdit> {
    let pods = drained.iter().flat_map(|node| cluster.pods_on(node));
    let sets: BTreeSet<_> =
        pods.filter_map(|it| Some((it.replica_of()?, it.eviction.revision))).collect();
    let scaled = sets.into_iter().filter(|(workload, _)| workload.replaces_at_once());
    let first = scaled.flat_map(|set| first_to_go(set, cluster, drained));
    let first: Vec<_> = first.filter(|pod| !pod.is_protected(now)).collect();
    let names: BTreeSet<&PodName> = first.iter().map(|pod| &pod.name).collect();

    let lowered = cluster.pods.iter().filter(|it| it.eviction.is_cost_lowered && it.is_workload());
    let mut stale: Vec<_> = lowered.filter(|pod| !names.contains(&pod.name)).collect();
    stale.sort_by_key(|pod| &pod.name);
    let resets = stale.into_iter().map(|pod| -> PodEdit { (Arc::clone(pod), reset_deletion_cost) });
    let due = first.iter().filter(|pod| !pod.eviction.is_cost_lowered);
    resets.chain(due.map(|pod| -> PodEdit { (Arc::clone(pod), lower_deletion_cost) })).collect()
}

/// A ReplicaSet's pods on drained nodes, but for those that keep the rest of it spread out.
fn first_to_go<'a>(
    (workload, revision): (&Workload, Option<u32>),
    cluster: &'a Cluster,
    drained: &BTreeSet<String>,
) -> Vec<&'a Arc<PodRecord>> {
    let replicas = cluster.pods.of_workload(workload);
    // Its owner has an order of its own.
    if replicas.clone().any(|pod| pod.eviction.has_users_cost) {
        return Vec::new();
    }
    let mut by_node = BTreeMap::<&str, Vec<_>>::new();
    for pod in
        replicas.filter(|it| it.ready && it.is_workload() && it.eviction.revision == revision)
    {
        pod.node().into_iter().for_each(|node| by_node.entry(node).or_default().push(pod));
    }
    let machine = |node: &str| cluster.machines.by_node_name(node);
    by_node.retain(|node, _| machine(node).is_some_and(|it| !it.is_leaving()));
    let (mut going, staying): (Vec<_>, Vec<_>) =
        by_node.into_iter().partition(|it| drained.contains(it.0));
    let zone = |node: &str| machine(node)?.label(ZONE);
    let mut zones: BTreeSet<_> = staying.iter().map(|(node, _)| zone(node)).collect();
    // A ReplicaSet empties its most crowded nodes first, so its last two pods are apart only if
    // one is alone on its node.
    let (mut nodes, mut has_lone) =
        (staying.len(), staying.iter().any(|(_, pods)| pods.len() == 1));
    // Those that are spared now are spared again, which saves writes.
    going.sort_by_key(|(_, pods)| {
        (pods.len() > 1, pods.iter().all(|it| it.eviction.is_cost_lowered))
    });
    let mut first = Vec::new();
    for (node, mut pods) in going {
        pods.sort_by_key(|pod| (pod.eviction.is_cost_lowered, &pod.name));
        let adds_zone = zones.len() < SPREAD && zones.insert(zone(node));
        let is_spared = adds_zone || nodes < SPREAD || (!has_lone && pods.len() == 1);
        (nodes, has_lone) =
            (nodes + usize::from(is_spared), has_lone || (is_spared && pods.len() == 1));
        first.extend(pods.into_iter().skip(is_spared.into()));
    }
    first
}
