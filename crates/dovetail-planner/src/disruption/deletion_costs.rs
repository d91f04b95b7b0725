//! Which pods their ReplicaSets should scale in by first, so that soft-drained nodes run dry.

use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_api::labels::ZONE;
use k8s_openapi::api::core::v1::Pod;

use crate::annotations::{lower_deletion_cost, reset_deletion_cost};
use crate::cluster::{Cluster, PodName, PodRecord, Workload};

/// A workload that scales in is left on this many nodes and in this many zones, if it is now.
const SPREAD: usize = 2;

/// A pod, and the change to make to it.
pub type PodEdit = (Arc<PodRecord>, fn(&mut Pod));

/// The edits that give pods the deletion costs that they should have, resets first.
pub(crate) fn deletion_cost_edits(cluster: &Cluster, drained: &BTreeSet<String>) -> Vec<PodEdit> {
    let pods = drained.iter().flat_map(|node| cluster.pods_on(node));
    let workloads: BTreeSet<_> = pods.filter_map(|pod| pod.replica_of()).collect();
    let scaled = workloads.into_iter().filter(|workload| workload.replaces_at_once());
    let first: Vec<_> = scaled.flat_map(|it| first_to_go(it, cluster, drained)).collect();
    let names: BTreeSet<&PodName> = first.iter().map(|pod| &pod.name).collect();

    let lowered = cluster.pods.iter().filter(|it| it.eviction.is_cost_lowered && it.is_workload());
    let mut stale: Vec<_> = lowered.filter(|pod| !names.contains(&pod.name)).collect();
    stale.sort_by_key(|pod| &pod.name);
    let resets = stale.into_iter().map(|pod| -> PodEdit { (Arc::clone(pod), reset_deletion_cost) });
    let due = first.iter().filter(|pod| !pod.eviction.is_cost_lowered);
    resets.chain(due.map(|pod| -> PodEdit { (Arc::clone(pod), lower_deletion_cost) })).collect()
}

/// A workload's pods on drained nodes, but for those that keep the rest of it spread out.
fn first_to_go<'a>(
    workload: &Workload,
    cluster: &'a Cluster,
    drained: &BTreeSet<String>,
) -> Vec<&'a Arc<PodRecord>> {
    let replicas = cluster.pods.of_workload(workload);
    // Its owner has an order of its own.
    if replicas.clone().any(|pod| pod.eviction.has_users_cost) {
        return Vec::new();
    }
    let bound = replicas.filter(|pod| pod.is_workload()).filter_map(|pod| Some((pod.node()?, pod)));
    let (mut going, staying): (Vec<_>, Vec<_>) =
        bound.partition(|(node, _)| drained.contains(*node));
    let zone = |node: &str| cluster.machines.by_node_name(node)?.label(ZONE);
    let mut nodes: BTreeSet<_> = staying.iter().map(|(node, _)| *node).collect();
    let mut zones: BTreeSet<_> = nodes.iter().map(|node| zone(node)).collect();
    // Those that are spared now are spared again, which saves writes.
    going.sort_by_key(|(_, pod)| (pod.eviction.is_cost_lowered, &pod.name));
    going.retain(|(node, _)| {
        let adds_node = nodes.len() < SPREAD && nodes.insert(node);
        let adds_zone = zones.len() < SPREAD && zones.insert(zone(node));
        !adds_node && !adds_zone
    });
    going.into_iter().map(|(_, pod)| pod).collect()
}
