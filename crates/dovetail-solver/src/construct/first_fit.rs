//! Each pod on the first node that takes it.

use std::{cmp::Reverse, rc::Rc};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Fit, PartialSolution, TopologyFilter};
use crate::{
    amounts::Amounts,
    budget::WorkBudget,
    model::{CounterId, CounterKind, Model, PodClass, PreferenceLevel, SetId},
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
    cells: Rc<[Vec<usize>]>,
    /// Those of the cells that may have a place, each with how many of its nodes are ruled out.
    existing: Vec<(usize, usize)>,
    /// For each tier and cell of offers, the first new node not yet ruled out.
    new: Vec<usize>,
}

/// The open existing nodes, split by the domains of some topologies.
struct NodeCells<'m> {
    cells: Rc<[Vec<usize>]>,
    /// That of the latest group. Groups of one size come in a row, and room only ever shrinks.
    latest: Option<FirstRoomy<'m>>,
}

/// The first nodes that may have room for a demand, as in [`Cursors`].
struct FirstRoomy<'m> {
    demand: &'m Amounts,
    existing: Vec<(usize, usize)>,
    new: usize,
}

type CellsByLayout<'m> = FxHashMap<usize, NodeCells<'m>>;

impl<'m> PartialSolution<'m> {
    /// Places the groups in order. Returns whether any pod was placed.
    pub(super) fn place_all(
        &mut self,
        order: &[usize],
        heuristics: Heuristics,
        budget: &mut WorkBudget,
    ) -> bool {
        let assignments_at_start = self.solution.assignments.len();
        let (mut waiting, mut cells) = (order.to_vec(), CellsByLayout::default());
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
        cells: &mut CellsByLayout<'m>,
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
                    .or_else(|| {
                        self.first_existing(&filter, level, &mut cursors[index], most, heuristics)
                    })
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
        class: &'m PodClass,
        level: &PreferenceLevel,
        cells: &mut CellsByLayout<'m>,
    ) -> Cursors {
        let (model, demand) = (self.model, &class.demand);
        let NodeCells { cells, latest } =
            cells.entry(class.layout).or_insert_with(|| NodeCells::of(model, class));
        latest.take_if(|latest| latest.demand != demand);
        let roomy = latest.get_or_insert_with(|| {
            let existing = (0..cells.len()).map(|cell| (cell, 0)).collect();
            FirstRoomy { demand, existing, new: self.free.len() }
        });
        advance(&mut roomy.existing, cells, |node| demand.fits_in(&self.free[node]));
        roomy.new = self.first_with_room(roomy.new..self.next_node(), demand);

        let mut existing = Vec::new();
        if level.nodes != SetId::NOWHERE {
            existing.clone_from(&roomy.existing);
            advance(&mut existing, cells, |node| self.may_take(node, class, level));
        }
        let new = vec![roomy.new; model.tiers.len() * level.cells.len()];
        Cursors { cells: Rc::clone(cells), existing, new }
    }

    /// Whether an existing node suits a pod and has room for it, other pods aside.
    fn may_take(&self, node: usize, class: &PodClass, level: &PreferenceLevel) -> bool {
        self.model.has_node(level.nodes, node) && class.demand.fits_in(&self.free[node])
    }

    fn first_existing(
        &self,
        filter: &TopologyFilter<'_, 'm>,
        level: &PreferenceLevel,
        cursors: &mut Cursors,
        most: u32,
        heuristics: Heuristics,
    ) -> Option<Fit> {
        let fits = rotated(cursors.existing.len(), heuristics).filter_map(|index| {
            let (cell, cursor) = &mut cursors.existing[index];
            let rest = &cursors.cells[*cell][*cursor..];
            if filter.domain_blocker(self.model.places.of_node(*rest.first()?)).is_some() {
                return None;
            }
            rest.iter().find_map(|&node| {
                let may_fit = self.may_take(node, filter.class, level);
                let fit = may_fit.then(|| self.fit_existing(filter, node, most)).flatten();
                *cursor += usize::from(fit.is_none());
                fit
            })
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

impl NodeCells<'_> {
    fn of(model: &Model, class: &PodClass) -> Self {
        let mut cells = IndexMap::<SmallVec<[_; 2]>, Vec<_>, _>::with_hasher(FxBuildHasher);
        for node in (0..model.free.len()).filter(|&node| !model.problem.nodes[node].closed) {
            let domain = |&counter: &CounterId| {
                model.counters[counter].domain(model.places.of_node(node), &model.sets)
            };
            cells.entry(class.topologies.iter().map(domain).collect()).or_default().push(node);
        }
        cells.sort_by_cached_key(|_, nodes| Reverse(nodes.last().copied()));
        Self { cells: cells.into_values().collect(), latest: None }
    }
}

/// Moves each cursor on to the first node of its cell that passes a test, or else drops it.
fn advance(
    cursors: &mut Vec<(usize, usize)>,
    cells: &[Vec<usize>],
    passes: impl Fn(usize) -> bool,
) {
    cursors.retain_mut(|(cell, cursor)| {
        *cursor += cells[*cell][*cursor..].iter().take_while(|&&node| !passes(node)).count();
        *cursor < cells[*cell].len()
    });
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
