//! The size and the load of nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_metrics::Page;
use dovetail_planner::{nodeclaim, steering};
use dovetail_resources::Resources;
use k8s_openapi::api::core::v1::{Node, NodeStatus};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;

use super::{amount, label};
use crate::cache::Cache;

/// A node, and what is asked of it.
pub(super) struct Load {
    node: Arc<Node>,
    managed: bool,
    allocatable: Resources,
    overhead: Resources,
    pods: Demand,
    daemons: Demand,
}

#[derive(Default)]
struct Demand {
    requests: Resources,
    limits: Resources,
}

type Part = fn(&Load) -> &Resources;

const PARTS: [(&str, &str, Part); 6] = [
    ("karpenter_nodes_allocatable", "What a node offers to pods.", |load| &load.allocatable),
    ("karpenter_nodes_system_overhead", "What it keeps for itself.", |load| &load.overhead),
    ("karpenter_nodes_total_pod_requests", "Its pods' requests.", |load| &load.pods.requests),
    ("karpenter_nodes_total_pod_limits", "Its pods' limits.", |load| &load.pods.limits),
    ("karpenter_nodes_total_daemon_requests", "Its daemons' requests.", |l| &l.daemons.requests),
    ("karpenter_nodes_total_daemon_limits", "Its daemons' limits.", |load| &load.daemons.limits),
];

pub(super) fn survey(cache: &Cache) -> Vec<Load> {
    cache.nodes.all().into_iter().map(|node| Load::of(node, cache)).collect()
}

impl Load {
    fn of(node: Arc<Node>, cache: &Cache) -> Self {
        let allocatable = sizes(&node, |status| &status.allocatable);
        let mut overhead = sizes(&node, |status| &status.capacity);
        overhead -= &allocatable;
        let (mut pods, mut daemons) = (Demand::default(), Demand::default());
        for pod in cache.planner.cluster.pods_on(&node.name_any()) {
            for total in [Some(&mut pods), pod.is_daemon().then_some(&mut daemons)] {
                let Some(total) = total else { continue };
                total.requests += pod.requests();
                total.limits += pod.limits();
            }
        }
        let managed = !cache.claims.of_machine(nodeclaim::provider_id(&node)).is_empty();
        Self { node, managed, allocatable, overhead, pods, daemons }
    }
}

fn sizes(node: &Node, part: fn(&NodeStatus) -> &Option<BTreeMap<String, Quantity>>) -> Resources {
    let listed = node.status.as_ref().and_then(|status| part(status).as_ref());
    listed.and_then(|listed| Resources::try_from(listed).ok()).unwrap_or_default()
}

pub(super) fn write_totals(page: &mut Page, loads: &[Load]) {
    page.gauge("karpenter_cluster_state_node_count", "Nodes, managed or not.")
        .add([], loads.len() as f64);
    page.gauge("dovetail_steered_nodes", "Nodes that are cordoned or held for their pods.")
        .add([], loads.iter().filter(|load| steering::is_closed(&load.node)).count() as f64);

    let (mut allocatable, mut requests) = (Resources::new(), Resources::new());
    for load in loads {
        allocatable += &load.allocatable;
        requests += &load.pods.requests;
    }
    let help = "The share of all allocatable that pods ask for.";
    let mut samples = page.gauge("karpenter_cluster_utilization_percent", help);
    for (resource, total) in allocatable.iter().filter(|(_, total)| !total.is_zero()) {
        let percent = 100.0 * amount(requests.get(resource)) / amount(total);
        samples.add([("resource_type", &*resource.replace('-', "_"))], percent);
    }
}

pub(super) fn write_each(page: &mut Page, loads: &[Load], well_known: &[&str]) {
    let short = |key: &str| key.rsplit('/').next().unwrap_or(key).replace(['-', '.'], "_");
    // Keys of two domains may end alike, and a label may appear only once.
    let keys: BTreeMap<String, &str> = well_known.iter().rev().map(|k| (short(k), *k)).collect();
    for (name, help, part) in PARTS {
        let mut samples = page.gauge(name, help);
        for load in loads {
            let node = &*load.node;
            let phase = node.status.as_ref().and_then(|status| status.phase.as_deref());
            let own = [
                ("node_name", node.metadata.name.as_deref().unwrap_or_default()),
                ("phase", phase.unwrap_or_default()),
                ("managed", if load.managed { "true" } else { "false" }),
            ];
            let known = keys.iter().map(|(name, key)| (name.as_str(), label(node, key)));
            let labels: Vec<_> = own.into_iter().chain(known).collect();
            for (resource, quantity) in part(load).iter() {
                let resource = resource.replace('-', "_");
                let labels = labels.iter().copied().chain([("resource_type", resource.as_str())]);
                samples.add(labels, amount(quantity));
            }
        }
    }
}
