//! Sums a plan up as nomination entries, with orders for the pods that depend on each other.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use dovetail_solver::{Requirements, Target};
use rustc_hash::FxHashMap;

use super::Assignment;
use super::decision::SolvedProblem;
use super::demand::Group;
use crate::annotations::{BindOrder, NominationEntry};

/// The entries of each node that gets pods.
pub(super) fn entries(
    solved: &SolvedProblem,
    assignments: &[Assignment],
) -> BTreeMap<Target, Vec<NominationEntry>> {
    let placements = solved.plan.placements();
    let ordered = placements.iter().filter(|p| p.ordered).map(|p| p.group.index()).collect();
    let mut related = Related::among(&solved.groups, &ordered);
    let groups = placements.iter().flat_map(|p| repeat_n(p.group.index(), p.count as usize));

    let mut nominations: BTreeMap<_, Vec<NominationEntry>> = BTreeMap::new();
    for (position, (assignment, group)) in (0..).zip(assignments.iter().zip(groups)) {
        let entries = nominations.entry(assignment.target).or_default();
        let same_shape = entries.iter().rposition(|entry| entry.shape == assignment.shape);
        let index = same_shape.unwrap_or_else(|| {
            entries.push(NominationEntry { shape: assignment.shape, count: 0, order: None });
            entries.len() - 1
        });
        let entry = &mut entries[index];
        entry.count += 1;
        if assignment.ordered {
            let group = solved.rooms.first_free_group.wrapping_add(related.root(group) as u32);
            entry.order.get_or_insert(BindOrder { group, first: position, last: position }).last =
                position;
        }
    }
    nominations
}

/// Sets of groups joined by one's selector matching the other's labels, as a union-find forest.
struct Related {
    parents: Vec<usize>,
}

impl Related {
    fn among(groups: &[Group], ordered: &BTreeSet<usize>) -> Self {
        let mut by_label: FxHashMap<(&str, &str), Vec<usize>> = FxHashMap::default();
        for &group in ordered {
            for (key, value) in groups[group].resolved.pod.labels() {
                by_label.entry((key, value)).or_default().push(group);
            }
        }
        // Most selectors name a value, which saves trying each against every group.
        let candidates = |selector: &Requirements| -> Vec<usize> {
            let mut present = selector.iter().filter(|requirement| !requirement.allows(None));
            match present
                .find_map(|requirement| Some((requirement.key(), requirement.listed_values()?)))
            {
                Some((key, values)) => values
                    .filter_map(|value| by_label.get(&(key, value)))
                    .flatten()
                    .copied()
                    .collect(),
                None => ordered.iter().copied().collect(),
            }
        };
        let namespace = |group: usize| groups[group].pods.first().map(|(pod, _)| pod.namespace());

        let mut related = Self { parents: (0..groups.len()).collect() };
        for &group in ordered {
            for (selector, own_namespace) in &groups[group].resolved.selectors {
                for other in candidates(selector) {
                    let is_in_reach = !own_namespace || namespace(other) == namespace(group);
                    if is_in_reach && selector.matches(groups[other].resolved.pod.labels()) {
                        related.join(group, other);
                    }
                }
            }
        }
        related
    }

    fn root(&mut self, mut group: usize) -> usize {
        while self.parents[group] != group {
            self.parents[group] = self.parents[self.parents[group]];
            group = self.parents[group];
        }
        group
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.root(one), self.root(other));
        self.parents[one.max(other)] = one.min(other);
    }
}
