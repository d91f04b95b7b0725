//! Each pod on the first node that takes it.

use std::cmp::Reverse;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Fit, PartialSolution, TopologyFilter};
use crate::{
    budget::WorkBudget,
    model::{CounterId, CounterKind, Model, PodClass, PreferenceLevel, TopologyDomains},
};

/// Departures from plain first fit, for problems where it leaves pods out.
#[derive(Clone, Copy, Default)]
pub(super) struct Heuristics {
    /// Gives a new node to each pod that others must join, so that there is room for those.
    pub scatter: bool,
    /// Takes the first open topology domain from this offset on, not that of the first node.
    pub rotation: Option<usize>,
}

/// How far the search for a node has come for one level. A node that refuses a pod for want of room
/// or by a cap refuses the rest of its group too, so each node is passed only once.
struct Cursors {
    /// Existing nodes that share their topology domains, the first last.
    existing: Vec<Vec<usize>>,
    /// For each tier and cell, the first new node not yet ruled out.
    new: Vec<usize>,
}

/// For each list of topologies, a number for each existing node. Nodes in the same domains share it.
type NodeCells<'m> = FxHashMap<SmallVec<[Option<TopologyDomains<'m>>; 2]>, Vec<usize>>;

impl<'m> PartialSolution<'m> {
    /// Places the groups in order. Returns whether any pod was placed.
    pub(super) fn place_all(
        &mut self,
        order: &[usize],
        heuristics: Heuristics,
        budget: &mut WorkBudget,
    ) -> bool {
        let assignments_at_start = self.solution.assignments.len();
        let (mut waiting, mut cells) = (order.to_vec(), NodeCells::default());
        loop {
            let assignments_before = self.solution.assignments.len();
            waiting
                .iter()
                .for_each(|&group| self.place_group(group, heuristics, &mut cells, budget));
            // Later pods can meet an affinity, or raise the minimum of a spread.
            waiting.retain(|&group| {
                self.solution.unplaced[group] > 0 && self.model.classes[group].ordered
            });
            if self.solution.assignments.len() == assignments_before {
                return assignments_before > assignments_at_start;
            }
        }
    }

    fn place_group(
        &mut self,
        group: usize,
        heuristics: Heuristics,
        cells: &mut NodeCells<'m>,
        budget: &mut WorkBudget,
    ) {
        let class = &self.model.classes[group];
        let mut cursors: Vec<Cursors> = Vec::new();
        while self.solution.unplaced[group] > 0 {
            let found = class.levels.iter().enumerate().find_map(|(index, level)| {
                if cursors.len() == index {
                    budget.spend(self.free.len());
                    cursors.push(self.cursors(class, level, cells));
                }
                let filter = TopologyFilter::new(self, class, &level.rules);
                let most = filter.batch_size(self.solution.unplaced[group]);
                let scattered =
                    heuristics.scatter.then(|| self.scatter(&filter, level, heuristics)).flatten();
                let fit = scattered
                    .or_else(|| self.first_existing(&filter, &mut cursors[index], most, heuristics))
                    .or_else(|| {
                        self.first_new(
                            &filter,
                            level,
                            &mut cursors[index],
                            most,
                            heuristics,
                            budget,
                        )
                    });
                Some((index, fit?))
            });
            let Some((level, fit)) = found else { return };
            budget.spend(self.model.bin_types.len() / 4 + 20 + 2 * class.rule_steps());
            self.commit(group, level, fit);
        }
    }

    fn cursors(
        &self,
        class: &PodClass,
        level: &PreferenceLevel,
        cells: &mut NodeCells<'m>,
    ) -> Cursors {
        let model = self.model;
        let new = vec![self.free.len(); model.tiers.len() * level.cells.len()];
        let nodes = model.sets[level.nodes].ones().rev().map(|at| at - model.places.offers.len());
        let roomy = nodes.filter(|&node| class.demand.fits_in(&self.free[node]));
        if class.topologies.is_empty() {
            return Cursors { existing: vec![roomy.collect()], new };
        }
        let counters = || class.topologies.iter().map(|&counter| &model.counters[counter]);
        let cell_of =
            cells.entry(counters().map(|it| it.topology).collect()).or_insert_with(|| {
                let mut seen = IndexSet::<SmallVec<[_; 2]>, _>::with_hasher(FxBuildHasher);
                let domains = |place| counters().map(|it| it.domain(place, &model.sets)).collect();
                let places = (0..self.free.len()).map(|node| model.places.of_node(node));
                places.map(|place| seen.insert_full(domains(place)).0).collect()
            });
        let mut existing = Vec::<Vec<usize>>::new();
        for node in roomy {
            existing.resize_with(existing.len().max(cell_of[node] + 1), Vec::new);
            existing[cell_of[node]].push(node);
        }
        existing.retain(|nodes| !nodes.is_empty());
        existing.sort_unstable_by_key(|nodes| Reverse(nodes[0]));
        Cursors { existing, new }
    }

    fn first_existing(
        &self,
        filter: &TopologyFilter<'_, 'm>,
        cursors: &mut Cursors,
        most: u32,
        heuristics: Heuristics,
    ) -> Option<Fit> {
        let count = cursors.existing.len();
        let fits = rotated(count, heuristics).filter_map(|domains| {
            let nodes = &mut cursors.existing[domains];
            if filter.domain_blocker(self.model.places.of_node(*nodes.last()?)).is_some() {
                return None;
            }
            loop {
                match self.fit_existing(filter, *nodes.last()?, most) {
                    None => nodes.pop(),
                    fit => return fit,
                };
            }
        });
        earliest(fits, heuristics)
    }

    fn first_new(
        &self,
        filter: &TopologyFilter<'_, 'm>,
        level: &PreferenceLevel,
        cursors: &mut Cursors,
        most: u32,
        heuristics: Heuristics,
        budget: &mut WorkBudget,
    ) -> Option<Fit> {
        let cells = &level.cells;
        (0..self.model.tiers.len()).find_map(|tier| {
            // A later cell matters only if it has an earlier node.
            let mut before = self.next_node() + 1;
            let fits = rotated(cells.len(), heuristics).filter_map(|index| {
                let cursor = &mut cursors.new[tier * cells.len() + index];
                if *cursor >= before || filter.domain_blocker(cells[index].place).is_some() {
                    return None;
                }
                while *cursor < before {
                    let roomy = self.first_with_room(*cursor..before, &filter.class.demand);
                    budget.spend(1 + (roomy - *cursor) / 4);
                    *cursor = roomy;
                    if roomy == before {
                        break;
                    }
                    if let Some(fit) = self.fit_new(filter, *cursor, tier, cells[index], most) {
                        before = fit.node;
                        return Some(fit);
                    }
                    *cursor += 1;
                }
                None
            });
            earliest(fits, heuristics)
        })
    }

    /// A node of its own for a pod that others must share a node with, or follow into a domain.
    fn scatter(
        &self,
        filter: &TopologyFilter<'_, 'm>,
        level: &PreferenceLevel,
        heuristics: Heuristics,
    ) -> Option<Fit> {
        let is_awaited = |&counter: &CounterId| {
            matches!(self.model.counters[counter].kind, CounterKind::Affinity(_))
                && self.counts.total(counter) == 0
        };
        if !is_host_affinity_target(self.model, filter.class)
            && !filter.class.adds.iter().any(is_awaited)
        {
            return None;
        }
        (0..self.model.tiers.len()).find_map(|tier| {
            let cells = rotated(level.cells.len(), heuristics).map(|index| level.cells[index]);
            let mut open = cells.filter(|cell| filter.domain_blocker(cell.place).is_none());
            open.find_map(|cell| self.fit_new(filter, self.next_node(), tier, cell, 1))
        })
    }
}

/// Whether some pod's affinity asks for the very node of a pod of this class.
pub(super) fn is_host_affinity_target(model: &Model, class: &PodClass) -> bool {
    let mut counters = class.adds.iter().map(|&counter| &model.counters[counter]);
    counters.any(|counter| {
        counter.topology.is_none() && matches!(counter.kind, CounterKind::Affinity(_))
    })
}

fn rotated(count: usize, heuristics: Heuristics) -> impl Iterator<Item = usize> {
    let offset = heuristics.rotation.unwrap_or(0);
    (0..count).map(move |index| (index + offset) % count)
}

fn earliest(mut fits: impl Iterator<Item = Fit>, heuristics: Heuristics) -> Option<Fit> {
    if heuristics.rotation.is_some() { fits.next() } else { fits.min_by_key(|fit| fit.node) }
}
