//! Constructing a first solution, by placing pods one after another as kube-scheduler would.
//!
//! A partial solution is valid after every pod, whatever the rules. This phase settles which pods
//! are placed, in what order and in which topology domains. [`pack`](crate::pack) then lowers their
//! cost.

mod exhaustive;
mod feasible_bins;
mod first_fit;
mod order;
mod restarts;
mod topology_filter;

use std::{borrow::Cow, cell::RefCell, ops::Range, rc::Rc};

pub(crate) use exhaustive::search_exhaustively;
pub(crate) use restarts::{first_fit, place_more, place_most};
pub(crate) use topology_filter::{Blocker, TopologyFilter};

use self::feasible_bins::{FeasibleBins, FeasibleBinsCache};
use crate::{
    amounts::Amounts,
    model::{BinType, Counts, Headroom, Model, PodClass, SetId, TopologyCell},
    solution::{Assignment, Solution},
};

/// A new node, whose bin type stays open while pods are added.
#[derive(Clone)]
struct OpenNode {
    load: Amounts,
    /// The bin types that its pods allow, whether or not they hold the load.
    feasible: FeasibleBins,
    tier: usize,
}

/// Pods that a node could take, and what that would make of the node.
#[derive(Clone, Copy)]
struct Fit {
    node: usize,
    count: u32,
    /// For a new node: the cell that it is then confined to, and its bin type.
    grown: Option<(TopologyCell, usize)>,
}

#[derive(Clone)]
pub(crate) struct PartialSolution<'m> {
    model: &'m Model<'m>,
    solution: Solution,
    free: Vec<Amounts>,
    open: Vec<OpenNode>,
    /// For each open node, row by row, the most room that it could have beyond its load: a quick
    /// way to say no.
    spare: Vec<i64>,
    /// Shared by all copies of this state.
    cache: Rc<RefCell<FeasibleBinsCache>>,
    counts: Counts,
    headroom: Headroom,
    /// Whether bin types are chosen to spare the limits rather than money.
    spares_limits: bool,
}

impl<'m> PartialSolution<'m> {
    fn new(model: &'m Model<'m>, spares_limits: bool) -> Self {
        Self {
            model,
            solution: Solution::empty(model),
            free: model.free.clone(),
            open: Vec::new(),
            spare: Vec::new(),
            cache: Rc::new(RefCell::new(FeasibleBinsCache::new(model))),
            counts: model.counters.initial.clone(),
            headroom: model.headroom.clone(),
            spares_limits,
        }
    }

    /// The state after all the assignments of a solution.
    pub fn resume(model: &'m Model<'m>, solution: &Solution) -> Self {
        let mut partial = Self::new(model, true);
        solution.bin_types.iter().for_each(|&bin_type| partial.open_node(bin_type));
        for assignment in &solution.assignments {
            let grown = assignment.new_node(model).map(|node| {
                let bin_type = solution.bin_types[node];
                (
                    TopologyCell {
                        offers: assignment.offers,
                        place: model.bin_types[bin_type].members[0],
                    },
                    bin_type,
                )
            });
            partial.commit(
                assignment.group,
                assignment.level,
                Fit { node: assignment.node, count: assignment.count, grown },
            );
        }
        partial
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    pub fn headroom(&self) -> &Headroom {
        &self.headroom
    }

    /// Roughly how many steps of work a copy takes.
    fn copy_cost(&self) -> usize {
        4 * self.free.len()
            + 40 * self.open.len()
            + self.solution.unplaced.len()
            + self.counts.copy_cost()
            + self.headroom.ledger.steps()
    }

    /// The number that the next new node will get.
    pub fn next_node(&self) -> usize {
        self.free.len() + self.open.len()
    }

    /// The first of these new nodes that may have room for a demand, or else the range's end.
    fn first_with_room(&self, nodes: Range<usize>, demand: &[i64]) -> usize {
        let open = nodes.start - self.free.len()..nodes.end.min(self.next_node()) - self.free.len();
        let rows = &self.spare[open.start * demand.len()..open.end * demand.len()];
        // Without an early exit, the processor has no branch to guess at.
        let lacks = |row: &&[i64]| {
            row.iter().zip(demand).fold(0, |signs, (has, wants)| signs | (has - wants)) < 0
        };
        nodes.start + rows.chunks_exact(demand.len().max(1)).take_while(lacks).count()
    }

    /// What one pod takes on a node, where its shared volumes may be attached already.
    fn demand_on(&self, class: &'m PodClass, node: usize, place: usize) -> Cow<'m, Amounts> {
        let mut demand = Cow::Borrowed(&class.demand);
        for (dimension, counter) in self.model.volumes_to_attach(class, place) {
            demand.to_mut()[dimension] += i64::from(self.counts.on_node(node, counter) == 0);
        }
        demand
    }

    /// Up to `most` pods on an existing node. Topology domains are the caller's to check.
    fn fit_existing(&self, filter: &TopologyFilter<'_, 'm>, node: usize, most: u32) -> Option<Fit> {
        let room = self.free[node].iter().copied();
        let demand = self.demand_on(filter.class, node, self.model.places.of_node(node));
        let count = demand.copies_in(room, most);
        let count = if count > 0 { filter.admitted_to(node, count) } else { 0 };
        (count > 0).then_some(Fit { node, count, grown: None })
    }

    /// Up to `most` pods on a new node of a tier, which may be the [next](Self::next_node) one.
    fn fit_new(
        &self,
        filter: &TopologyFilter<'_, 'm>,
        node: usize,
        tier: usize,
        cell: TopologyCell,
        most: u32,
    ) -> Option<Fit> {
        let index = node - self.free.len();
        let open = self.open.get(index);
        if open.is_some_and(|open| open.tier != tier) {
            return None;
        }
        let mut cache = self.cache.borrow_mut();
        let feasible = open.map_or(FeasibleBins::of_tier(tier), |open| open.feasible);
        let feasible = cache.narrow(feasible, cell.offers, self.model)?;
        let most = Some(filter.admitted_to(node, most)).filter(|&most| most > 0)?;

        let demand = self.demand_on(filter.class, node, cell.place);
        let copies_in = |room: &Amounts, most| {
            let used = |dimension: usize| open.map_or(0, |open| open.load[dimension]);
            demand.copies_in(room.iter().enumerate().map(|(at, room)| room - used(at)), most)
        };
        let most = Some(copies_in(cache.most_room(feasible), most)).filter(|&most| most > 0)?;
        let current = self.solution.bin_types.get(index).copied();
        // A node sized by price has already outgrown every cheaper bin type.
        let first = current.filter(|_| !self.spares_limits).unwrap_or(0);
        let current = current.map(|bin_type| &self.model.bin_types[bin_type]);
        let bin_types = cache.bin_types(feasible);
        let mut best: Option<(u32, f64, usize)> = None;
        for index in (first..bin_types.len()).filter(|&index| bin_types.contains(index)) {
            let bin_type = &self.model.bin_types[index];
            let count = copies_in(&bin_type.room, most);
            if count == 0 || best.is_some_and(|(best, ..)| count < best) {
                continue;
            }
            let Some(limit_share) = self.limit_share(bin_type, current) else { continue };
            if best.is_none_or(|(best, least, _)| count > best || limit_share < least) {
                best = Some((count, limit_share, index));
            }
            if count == most && limit_share == 0.0 {
                break;
            }
        }
        best.map(|(count, _, bin_type)| Fit { node, count, grown: Some((cell, bin_type)) })
    }

    /// Every bin type that a new node could be with one pod more, except those that are no better
    /// than another under any limit or commitment.
    fn alternatives(&self, class: &'m PodClass, tier: usize, fit: Fit) -> Vec<Fit> {
        let (model, Some((cell, chosen))) = (self.model, fit.grown) else { return vec![fit] };
        let index = fit.node - self.free.len();
        let mut load = self.demand_on(class, fit.node, cell.place).into_owned();
        let mut allowed = model.bin_types_in(cell.offers) & &model.tiers[tier];
        if let Some(open) = self.open.get(index) {
            load.add(&open.load, 1);
            allowed.intersect_with(self.cache.borrow().bin_types(open.feasible));
        }
        let current = self.solution.bin_types.get(index).map(|&it| &model.bin_types[it]);
        let mut kept: Vec<usize> = Vec::new();
        for (at, bin_type) in allowed.ones().map(|at| (at, &model.bin_types[at])) {
            let is_better = |other: &BinType| match bin_type.last_resort && !other.last_resort {
                true => other.limit_usage.is_within(&bin_type.limit_usage),
                false => other.is_as_frugal_as(bin_type),
            };
            if load.fits_in(&bin_type.room)
                && self.limit_share(bin_type, current).is_some()
                && !kept.iter().any(|&other| is_better(&model.bin_types[other]))
            {
                kept.push(at);
            }
        }
        kept.sort_by_key(|&bin_type| bin_type != chosen);
        kept.into_iter().map(|bin_type| Fit { grown: Some((cell, bin_type)), ..fit }).collect()
    }

    /// How much of the limits a bin type uses up, where that matters, or `None` if they do not
    /// allow it even in exchange for the node's current bin type.
    fn limit_share(&self, bin_type: &BinType, current: Option<&BinType>) -> Option<f64> {
        if bin_type.limit_usage.is_empty() {
            return Some(0.0);
        }
        let mut share = 0.0_f64;
        for (limit, amount) in bin_type.limit_usage.iter() {
            let left = self.headroom.left[limit] + current.map_or(0, |it| it.limit_usage.of(limit));
            if amount > left {
                return None;
            }
            share = share.max(amount as f64 / left as f64);
        }
        let spares_limits = self.spares_limits && !bin_type.last_resort;
        Some(if spares_limits { share } else { f64::from(self.spares_limits) })
    }

    fn open_node(&mut self, bin_type: usize) {
        let details @ BinType { tier, .. } = &self.model.bin_types[bin_type];
        let load = Amounts::zero(self.model.dimensions.len());
        let feasible = FeasibleBins::of_tier(*tier);
        self.spare.extend_from_slice(&load);
        self.open.push(OpenNode { load, feasible, tier: *tier });
        self.solution.bin_types.push(bin_type);
        self.headroom.take(details, 1);
    }

    fn commit(&mut self, group: usize, level: usize, fit: Fit) {
        let (model, Fit { node, count, grown }) = (self.model, fit);
        let class = &model.classes[group];
        let (offers, place) = match grown {
            Some((cell, _)) => (cell.offers, cell.place),
            None => (SetId::NOWHERE, model.places.of_node(node)),
        };
        let mut demand = self.demand_on(class, node, place).into_owned();
        demand.add(&class.demand, i64::from(count) - 1);
        match grown {
            Some((_, bin_type)) => self.grow(node - self.free.len(), &demand, offers, bin_type),
            None => self.free[node].add(&demand, -1),
        }
        for &counter in &class.adds {
            self.counts.add(counter, &model.counters[counter], &model.sets, node, place, count);
        }
        self.solution.unplaced[group] -= count;
        self.solution.assignments.push(Assignment { group, level, offers, node, count });
    }

    fn grow(&mut self, index: usize, demand: &Amounts, offers: SetId, bin_type: usize) {
        if index == self.open.len() {
            self.open_node(bin_type);
        }
        let bin_types = &self.model.bin_types;
        let before = &bin_types[std::mem::replace(&mut self.solution.bin_types[index], bin_type)];
        self.headroom.take(before, -1);
        self.headroom.take(&bin_types[bin_type], 1);

        let (open, mut cache) = (&mut self.open[index], self.cache.borrow_mut());
        open.feasible = cache.narrow(open.feasible, offers, self.model).unwrap_or(open.feasible);
        open.load.add(demand, 1);
        let rooms = cache.most_room(open.feasible).iter().zip(open.load.iter());
        for (spare, (room, load)) in self.spare[index * demand.len()..].iter_mut().zip(rooms) {
            *spare = room - load;
        }
    }
}
