//! Which of the feasible nodes a pod goes to. Each score runs from 0 to 1 before its weight.

use std::collections::BTreeSet;

use dovetail_api::labels::{HOSTNAME, ZONE};
use dovetail_resources::{CPU, MEMORY};

use super::filters::matches;
use super::topology::Counts;
use crate::world::object::resource::{DEPLOYMENTS, STATEFUL_SETS};
use crate::world::{Node, Pod, Store};

/// The best node, and the one that would be best if no node had a `PreferNoSchedule` taint.
pub(super) fn best<'a>(
    store: &Store,
    pod: &Pod,
    nodes: &[&'a Node],
) -> Option<(&'a Node, &'a Node)> {
    if nodes.len() < 2 {
        return nodes.first().map(|only| (*only, *only));
    }
    let taints =
        nodes.iter().map(|node| node.taints.iter().filter(|it| !pod.tolerates(it)).count() as f64);
    let taints = shares(taints.collect());
    let [spread, preferred, company] =
        [spread(store, pod, nodes), node_affinity(pod, nodes), pod_affinity(store, pod, nodes)];
    let untainted: Vec<f64> = (0..nodes.len())
        .map(|at| {
            2.0 * (spread[at] + preferred[at] + company[at]) + resources(store, pod, nodes[at])
        })
        .collect();
    let best = |taint_weight: f64| {
        let score =
            |at: &usize| (100.0 * (untainted[*at] + taint_weight * (1.0 - taints[*at]))) as i64;
        (0..nodes.len()).max_by_key(score).map(|at| nodes[at])
    };
    best(3.0).zip(best(0.0))
}

/// Each as a share of the largest.
fn shares(values: Vec<f64>) -> Vec<f64> {
    let most = values.iter().copied().fold(0.0, f64::max);
    values.into_iter().map(|value| if most > 0.0 { value / most } else { 0.0 }).collect()
}

/// The room that would be left, and how evenly processors and memory would be used.
fn resources(store: &Store, pod: &Pod, node: &Node) -> f64 {
    let [cpu, memory] = [CPU, MEMORY].map(|name| {
        let used = store.requested(&node.name).get(name) + pod.requests().get(name);
        (used.millis() as f64 / node.allocatable.get(name).millis().max(1) as f64).min(1.0)
    });
    (1.0 - (cpu + memory) / 2.0) + (1.0 - (cpu - memory).abs() / 2.0)
}

fn node_affinity(pod: &Pod, nodes: &[&Node]) -> Vec<f64> {
    let affinity = pod.fixed.spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
    let terms =
        affinity.iter().flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);
    let weight = |node: &&Node| {
        let met = terms.clone().flatten().filter(|term| matches(&term.preference, node));
        met.map(|term| f64::from(term.weight)).sum()
    };
    shares(nodes.iter().map(weight).collect())
}

/// Only the pod's own preferences count, and not those of the pods that are there.
fn pod_affinity(store: &Store, pod: &Pod, nodes: &[&Node]) -> Vec<f64> {
    let affinity = pod.fixed.spec.affinity.as_ref();
    let drawn = affinity.and_then(|it| {
        it.pod_affinity.as_ref()?.preferred_during_scheduling_ignored_during_execution.as_ref()
    });
    let repelled = affinity.and_then(|it| {
        it.pod_anti_affinity.as_ref()?.preferred_during_scheduling_ignored_during_execution.as_ref()
    });
    let mut sums = vec![0.0; nodes.len()];
    for (sign, terms) in [(1.0, drawn), (-1.0, repelled)] {
        for term in terms.into_iter().flatten() {
            let counts = Counts::of_term(store, pod, &term.pod_affinity_term);
            for (sum, node) in sums.iter_mut().zip(nodes) {
                *sum += sign * f64::from(term.weight) * counts.at(node).unwrap_or(0) as f64;
            }
        }
    }
    let least = sums.iter().copied().fold(f64::MAX, f64::min);
    shares(sums.into_iter().map(|sum| sum - least).collect())
}

fn spread(store: &Store, pod: &Pod, nodes: &[&Node]) -> Vec<f64> {
    let mut crowding = vec![0.0; nodes.len()];
    for (counts, max_skew) in soft_spreads(store, pod) {
        let domains: BTreeSet<_> = nodes.iter().filter_map(|node| node.label(counts.key)).collect();
        let weight = (domains.len() as f64 + 2.0).ln();
        for (crowding, node) in crowding.iter_mut().zip(nodes) {
            *crowding +=
                counts.at(node).map_or(0.0, |it| it as f64 * weight + f64::from(max_skew - 1));
        }
    }
    let crowding = shares(crowding.into_iter().map(f64::round).collect());
    let least = crowding.iter().copied().fold(f64::MAX, f64::min);
    crowding.into_iter().map(|share| 1.0 + least - share).collect()
}

/// The pod's `ScheduleAnyway` constraints or, if it has no constraint, those that the scheduler
/// gives the pods of a ReplicaSet or a StatefulSet. Each comes with its `maxSkew`.
fn soft_spreads<'a>(store: &'a Store, pod: &'a Pod) -> Vec<(Counts<'a>, i32)> {
    let own = pod.fixed.spec.topology_spread_constraints.as_deref().unwrap_or_default();
    let workload = pod.fixed.workload.as_ref().filter(|_| own.is_empty());
    let Some(workload) = workload.filter(|it| [DEPLOYMENTS, STATEFUL_SETS].contains(&it.resource))
    else {
        let soft = own.iter().filter(|spread| spread.when_unsatisfiable == "ScheduleAnyway");
        return soft.map(|it| (Counts::of_spread(store, pod, it), it.max_skew.max(1))).collect();
    };
    let is_sibling = |other: &Pod| {
        other.is_active() && (workload.resource == STATEFUL_SETS || other.revision == pod.revision)
    };
    let siblings = || {
        let nodes =
            store.replicas(workload).filter(|it| is_sibling(it)).filter_map(|it| store.node_of(it));
        nodes.map(|node| (&**node, 1))
    };
    vec![(Counts::of(HOSTNAME, siblings()), 3), (Counts::of(ZONE, siblings()), 5)]
}
