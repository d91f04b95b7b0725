//! Which pods the packer must count on each node. Pods that it need not count differ only in size,
//! and few kinds of item pack much faster than many.

use smallvec::SmallVec;

use crate::{
    model::{CounterId, CounterKind, Model, SetId},
    solution::Assignment,
};

/// No rule that reads the counter could be broken, however the pods were packed.
const COUNTS_NONE: usize = 0;
const COUNTS_ALL: usize = usize::MAX;

/// For each counter, the first assignment whose pods no rule counts.
pub(super) struct Cutoffs<'m> {
    model: &'m Model<'m>,
    assignments: &'m [Assignment],
    by_counter: Vec<usize>,
}

impl<'m> Cutoffs<'m> {
    pub fn of(model: &'m Model<'m>, assignments: &'m [Assignment]) -> Self {
        let on_new = || assignments.iter().enumerate().filter(|it| it.1.new_node(model).is_some());
        let mut pods_by_cell = vec![SmallVec::<[(SetId, i64); 3]>::new(); model.counters.len()];
        for (_, assignment) in on_new() {
            for counter in &model.classes[assignment.group].adds {
                let cells = &mut pods_by_cell[counter.index()];
                match cells.iter_mut().find(|(cell, _)| *cell == assignment.offers) {
                    Some((_, pods)) => *pods += i64::from(assignment.count),
                    None => cells.push((assignment.offers, assignment.count.into())),
                }
            }
        }
        // Pods keep their cells, so replicas that are in different zones can never meet.
        let could_meet = |counter: CounterId, own: SetId| -> i64 {
            let cells = pods_by_cell[counter.index()].iter();
            let near =
                cells.filter(|it| !model.bin_types_in(it.0).is_disjoint(model.bin_types_in(own)));
            near.map(|(_, pods)| pods).sum()
        };

        let ties_pods = |counter: CounterId| {
            matches!(
                model.counters[counter].kind,
                CounterKind::Affinity(_) | CounterKind::Volume(..)
            )
        };
        let start = |counter| if ties_pods(counter) { COUNTS_ALL } else { COUNTS_NONE };
        let mut by_counter = Vec::from_iter(model.counters.ids().map(start));
        for (index, assignment) in on_new() {
            for (counter, ceiling) in ceilings(model, assignment) {
                let cutoff = &mut by_counter[counter.index()];
                // Once a counter has ceilings, every pod that they bind must have been counted.
                if *cutoff != COUNTS_NONE || could_meet(counter, assignment.offers) > ceiling {
                    // A spread is checked only as its pod arrives. Other rules bind both sides.
                    let is_spread = matches!(model.counters[counter].kind, CounterKind::Spread(_));
                    *cutoff = if is_spread { index + 1 } else { COUNTS_ALL };
                }
            }
        }
        Self { model, assignments, by_counter }
    }

    /// The counters per node that an assignment's pods count towards.
    pub fn adds(&self, assignment: usize) -> impl Iterator<Item = CounterId> {
        let adds = self.model.classes[self.assignments[assignment].group].adds.iter().copied();
        adds.filter(move |&counter| {
            assignment < self.by_counter[counter.index()]
                && self.model.counters[counter].topology.is_none()
        })
    }

    /// An assignment's [`ceilings`], but for those on counters that count no pod.
    pub fn ceilings(&self, assignment: usize) -> impl Iterator<Item = (CounterId, i64)> {
        let all = ceilings(self.model, &self.assignments[assignment]);
        all.filter(|(counter, _)| self.by_counter[counter.index()] != COUNTS_NONE)
    }
}

/// The most that each counter may reach on a pod's node, were the pod the last to arrive.
fn ceilings<'m>(
    model: &'m Model<'m>,
    assignment: &Assignment,
) -> impl Iterator<Item = (CounterId, i64)> + use<'m> {
    let class = &model.classes[assignment.group];
    let caps = class.levels[assignment.level].rules.caps.iter();
    caps.map(|cap| (cap.counter, cap.on_new + i64::from(class.adds_to(cap.counter))))
}
