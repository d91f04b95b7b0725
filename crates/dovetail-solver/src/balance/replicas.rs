//! How close together the pods of each owner are.

use std::ops::Add;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{model::Model, problem::Group, solution::Solution};

/// A pair of pods weighs this much divided by their owner's size, so that a large owner does not
/// drown out the small ones.
const PAIR_WEIGHT: i64 = 1 << 20;

/// The owners that have two pods or more, of which a solution places at least one.
pub(super) struct Owners {
    of_group: Vec<Option<usize>>,
    /// How many pods each has, running or placed.
    replicas: Vec<i64>,
    /// The pods on existing nodes: owner, node and count.
    pub running: Vec<(usize, usize, i64)>,
}

impl Owners {
    pub fn of(model: &Model, solution: &Solution) -> Self {
        let mut replicas = IndexMap::<_, i64, _>::with_hasher(FxBuildHasher);
        let mut of_group = Vec::with_capacity(solution.unplaced.len());
        for (Group { pod, count }, left) in model.problem.groups.iter().zip(&solution.unplaced) {
            of_group.push(pod.owner().filter(|_| count > left).map(|owner| {
                let entry = replicas.entry(owner);
                let index = entry.index();
                *entry.or_default() += i64::from(count - left);
                index
            }));
        }
        let mut running = Vec::new();
        for (node, details) in model.problem.nodes.iter().enumerate() {
            for Group { pod, count } in details.residents.iter().filter(|group| group.count > 0) {
                let known = pod.owner().and_then(|owner| replicas.get_full_mut(&owner));
                if let Some((owner, _, replicas)) = known {
                    *replicas += i64::from(*count);
                    running.push((owner, node, i64::from(*count)));
                }
            }
        }
        let replicas: Vec<i64> = replicas.into_values().collect();
        for owner in &mut of_group {
            owner.take_if(|owner| replicas[*owner] < 2);
        }
        Self { of_group, replicas, running }
    }

    pub fn is_empty(&self) -> bool {
        self.of_group.iter().all(Option::is_none)
    }

    /// One more than the highest number of an owner.
    pub fn len(&self) -> usize {
        self.replicas.len()
    }

    pub fn of_group(&self, group: usize) -> Option<usize> {
        self.of_group[group]
    }

    pub fn replicas(&self, owner: usize) -> i64 {
        self.replicas[owner]
    }

    pub fn weight(&self, owner: usize) -> i64 {
        (PAIR_WEIGHT / self.replicas[owner]).max(1)
    }

    /// A group and the node of each owner that is all on one.
    pub fn colocated(&self, solution: &Solution) -> Vec<(usize, usize)> {
        let mut on_node = self.count_on_nodes(solution);
        let single_node = solution.assignments.iter().filter(|assignment| {
            let Some(owner) = self.of_group[assignment.group] else { return false };
            on_node.remove(&(owner, assignment.node)) == Some(self.replicas[owner])
        });
        single_node.map(|assignment| (assignment.group, assignment.node)).collect()
    }

    /// Every pod, running or placed: owner, node and count.
    fn pods(&self, solution: &Solution) -> impl Iterator<Item = (usize, usize, i64)> {
        let placed = (solution.assignments.iter()).filter_map(|assignment| {
            Some((self.of_group[assignment.group]?, assignment.node, assignment.count.into()))
        });
        placed.chain(self.running.iter().copied())
    }

    fn count_on_nodes(&self, solution: &Solution) -> FxHashMap<(usize, usize), i64> {
        let mut counts = FxHashMap::default();
        for (owner, node, count) in self.pods(solution) {
            *counts.entry((owner, node)).or_default() += count;
        }
        counts
    }
}

/// A change in what the loss of one node or zone would take, the worst part first. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RiskChange {
    /// Owners that are all on one node.
    pub single_node: i64,
    /// Owners that are all in one zone.
    single_zone: i64,
    /// Pairs of one owner's pods that share a node, and again those that share a zone, weighted.
    pairs: i64,
}

impl RiskChange {
    pub fn is_gain(self) -> bool {
        self < Self::default()
    }
}

impl Add for RiskChange {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            single_node: self.single_node + other.single_node,
            single_zone: self.single_zone + other.single_zone,
            pairs: self.pairs + other.pairs,
        }
    }
}

/// How many pods of each owner are on each node, and in each zone.
pub(super) struct ReplicaCounts<'a> {
    owners: &'a Owners,
    zone_of: Vec<usize>,
    on_node: FxHashMap<(usize, usize), i64>,
    /// By owner, then zone.
    in_zone: Vec<Vec<i64>>,
}

impl<'a> ReplicaCounts<'a> {
    pub fn new(owners: &'a Owners, solution: &Solution, zone_of: Vec<usize>) -> Self {
        let zones = zone_of.iter().max().map_or(0, |last| last + 1);
        let mut in_zone = vec![vec![0; zones]; owners.len()];
        for (owner, node, count) in owners.pods(solution) {
            in_zone[owner][zone_of[node]] += count;
        }
        Self { owners, zone_of, on_node: owners.count_on_nodes(solution), in_zone }
    }

    pub fn owner(&self, group: usize) -> Option<usize> {
        self.owners.of_group(group)
    }

    fn count(&self, owner: usize, node: usize) -> i64 {
        self.on_node.get(&(owner, node)).copied().unwrap_or(0)
    }

    pub fn is_colocated(&self, group: usize, node: usize) -> bool {
        self.owner(group)
            .is_some_and(|owner| self.count(owner, node) == self.owners.replicas(owner))
    }

    /// Whether a pod of the group could be better off on some other node.
    pub fn is_crowded(&self, group: usize, node: usize) -> bool {
        self.owner(group).is_some_and(|owner| {
            let zones = &self.in_zone[owner];
            self.count(owner, node) > 1 || zones.iter().any(|n| n + 1 < zones[self.zone_of[node]])
        })
    }

    /// What moving one pod of a group would change.
    pub fn change(&self, group: usize, from: usize, to: usize) -> RiskChange {
        let Some(owner) = self.owner(group) else { return RiskChange::default() };
        let replicas = self.owners.replicas(owner);
        let transfer = |left: i64, joined: i64| {
            (i64::from(joined + 1 == replicas) - i64::from(left == replicas), joined + 1 - left)
        };
        let (single_node, on_node) = transfer(self.count(owner, from), self.count(owner, to));
        let (zones, from, to) = (&self.in_zone[owner], self.zone_of[from], self.zone_of[to]);
        let (single_zone, in_zone) =
            if from == to { (0, 0) } else { transfer(zones[from], zones[to]) };
        RiskChange {
            single_node,
            single_zone,
            pairs: (on_node + in_zone) * self.owners.weight(owner),
        }
    }

    pub fn transfer(&mut self, group: usize, from: usize, to: usize) {
        let Some(owner) = self.owner(group) else { return };
        for (node, pods) in [(from, -1), (to, 1)] {
            *self.on_node.entry((owner, node)).or_default() += pods;
            self.in_zone[owner][self.zone_of[node]] += pods;
        }
    }
}
