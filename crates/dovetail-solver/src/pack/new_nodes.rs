//! Turns the pods on a solution's new nodes into items, and the packed bins back into a solution.
//!
//! Each pod keeps its place in the order, its pool weight and its topology domains. So no count per
//! domain changes, the order stays valid, and only the rules per node are left for the packer to
//! keep.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{
    Bin, Item, Packer,
    cutoffs::Cutoffs,
    lots::{Lot, lots},
};
use crate::{
    amounts::Amounts,
    budget::WorkBudget,
    model::{CounterId, CounterKind, Model, SetId, select},
    solution::{Assignment, Solution},
};

/// Pods of few sizes combine in few ways, so beyond [`LEAST_STEPS`] the work grows with the number of
/// ways to pick three. It reaches the whole budget at this many sizes.
const MANY_SIZES: f64 = 70.0;
const LEAST_STEPS: u64 = 2_500_000;

/// The pods that the copies of an item stand for.
enum ItemPods {
    /// Interchangeable pods: each entry is an assignment and how many of its pods are yet to be
    /// moved.
    Interchangeable(VecDeque<(usize, u32)>),
    /// Assignments that move as one.
    Bundle(Vec<usize>),
}

/// The pods on one lot's new nodes, as items to pack.
struct ItemBuilder<'m> {
    model: &'m Model<'m>,
    assignments: &'m [Assignment],
    lot: &'m Lot,
    /// Each item with, for a bundle, an assignment that sets it apart from look-alikes.
    items: IndexMap<(Item, Option<usize>), ItemPods, FxBuildHasher>,
    allowed: IndexSet<FixedBitSet, FxBuildHasher>,
    cutoffs: &'m Cutoffs<'m>,
    /// The item that pods of a group, level and cell are, while they add to this many counters.
    known: FxHashMap<(usize, usize, SetId, usize), usize>,
    /// The index in `allowed` of the bin types that lie in all of some cells.
    allowed_in: FxHashMap<Vec<SetId>, usize>,
}

/// A solution with the same pods placed, at no higher cost.
pub(crate) fn pack_new_nodes(model: &Model, solution: &Solution, budget: &WorkBudget) -> Solution {
    for_each_lot(model, solution, |packer, start, assignments| {
        let demand = |&at: &usize| &model.classes[solution.assignments[at].group].demand;
        let pod_sizes = FxHashSet::from_iter(assignments.iter().map(demand)).len();
        let share = start.len() as f64 / solution.bin_types.len() as f64;
        packer.improve(start, &worthwhile(&budget.fraction(share), pod_sizes))
    })
}

/// The part of a budget that pods of this many sizes can make use of.
fn worthwhile<'b>(budget: &WorkBudget<'b>, pod_sizes: usize) -> WorkBudget<'b> {
    let optional = budget.left().saturating_sub(LEAST_STEPS) as f64;
    let spared = optional * (1.0 - (pod_sizes as f64 / MANY_SIZES).powi(3)).max(0.0);
    budget.another(budget.left().saturating_sub(spared as u64))
}

/// The same nodes, each bought as what makes the most of stocks and commitments.
pub(crate) fn retype_new_nodes(model: &Model, solution: &Solution) -> Solution {
    for_each_lot(model, solution, |packer, start, _| packer.retype(start))
}

/// `repack` gets a lot's packer, its bins, and the assignments to them.
fn for_each_lot(
    model: &Model,
    solution: &Solution,
    repack: impl Fn(&Packer, Vec<Bin>, &[usize]) -> Vec<Bin>,
) -> Solution {
    let mut headroom = model.headroom.clone();
    solution.bin_types.iter().for_each(|&bin_type| headroom.take(&model.bin_types[bin_type], 1));
    let mut assignments_on = vec![Vec::new(); solution.bin_types.len()];
    for (index, assignment) in solution.assignments.iter().enumerate() {
        assignment.new_node(model).into_iter().for_each(|node| assignments_on[node].push(index));
    }

    let cutoffs = &Cutoffs::of(model, &solution.assignments);

    let mut bin_types = Vec::new();
    let mut moves = Vec::new();
    for lot in &lots(model, solution) {
        let (items, allowed, known, allowed_in) = Default::default();
        let mut builder = ItemBuilder {
            model,
            assignments: &solution.assignments,
            lot,
            items,
            allowed,
            cutoffs,
            known,
            allowed_in,
        };
        // The packer sees only the lot's bin types, and numbers them from zero.
        let on_offer = Vec::from_iter(lot.bin_types.iter().map(|&it| model.bin_types[it].clone()));
        let bin = |&node: &usize| {
            let bin_type = lot.bin_types.partition_point(|&it| it < solution.bin_types[node]);
            Bin::new(bin_type, builder.add_node(&assignments_on[node]))
        };
        let start: Vec<Bin> = lot.nodes.iter().map(bin).collect();

        let (items, mut sources): (Vec<Item>, Vec<ItemPods>) =
            builder.items.into_iter().map(|((item, _), source)| (item, source)).unzip();
        let allowed = builder.allowed.into_iter().collect();
        start.iter().for_each(|bin| headroom.take(&on_offer[bin.bin_type], -1));
        let packer = Packer::new(&on_offer, allowed, items, &headroom, model.counters.len());
        let own = Vec::from_iter(lot.nodes.iter().flat_map(|&node| &assignments_on[node]).copied());
        for load in repack(&packer, start, &own) {
            headroom.take(&on_offer[load.bin_type], 1);
            let node = model.free.len() + bin_types.len();
            bin_types.push(lot.bin_types[load.bin_type]);
            for (item, count) in load.items {
                sources[item].take(count, &solution.assignments, |assignment, count| {
                    moves.push((assignment, node, count))
                });
            }
        }
    }

    let stay = solution
        .assignments
        .iter()
        .enumerate()
        .filter(|(_, assignment)| assignment.new_node(model).is_none());
    moves.extend(stay.map(|(index, assignment)| (index, assignment.node, assignment.count)));
    moves.sort_unstable();
    let moved = |(index, node, count): (usize, usize, u32)| Assignment {
        node,
        count,
        ..solution.assignments[index]
    };
    Solution {
        assignments: moves.into_iter().map(moved).collect(),
        bin_types,
        unplaced: solution.unplaced.clone(),
    }
}

impl ItemPods {
    /// Hands out the pods of some copies of the item, as assignments and counts.
    fn take(
        &mut self,
        mut copies: u32,
        assignments: &[Assignment],
        mut give: impl FnMut(usize, u32),
    ) {
        match self {
            Self::Bundle(bundle) => bundle
                .iter()
                .for_each(|&assignment| give(assignment, assignments[assignment].count)),
            Self::Interchangeable(queue) => {
                while let Some((assignment, left)) = queue.front_mut().filter(|_| copies > 0) {
                    let count = copies.min(*left);
                    give(*assignment, count);
                    (copies, *left) = (copies - count, *left - count);
                    queue.pop_front_if(|(_, left)| *left == 0);
                }
            }
        }
    }
}

impl ItemBuilder<'_> {
    /// Takes in one node's assignments, and returns the items that it holds.
    fn add_node(&mut self, assignments: &[usize]) -> Vec<(usize, u32)> {
        let (model, all_assignments) = (self.model, self.assignments);
        let bundling_counters = self.bundling_counters(assignments);
        // Each bundle with its counters. Pods that no counter ties together may part.
        let (mut bundles, mut independent) = (Vec::<(BTreeSet<_>, Vec<usize>)>::new(), Vec::new());
        for &index in assignments {
            let touched = all_assignments[index]
                .level(model)
                .rules
                .counters()
                .chain(self.cutoffs.adds(index));
            let mut ties = BTreeSet::new();
            if !bundling_counters.is_empty() {
                ties.extend(touched.filter(|counter| bundling_counters.contains(counter)));
            }
            if ties.is_empty() {
                independent.push(index);
                continue;
            }
            let tied =
                Vec::from_iter(bundles.extract_if(.., |(theirs, _)| !theirs.is_disjoint(&ties)));
            let mut bundle = vec![index];
            for (theirs, others) in tied {
                ties.extend(theirs);
                bundle.extend(others);
            }
            bundles.push((ties, bundle));
        }

        let mut held = Vec::new();
        for index in independent {
            let assignment = all_assignments[index];
            let key = (
                assignment.group,
                assignment.level,
                assignment.offers,
                self.cutoffs.adds(index).count(),
            );
            let item = self.known.get(&key).copied().unwrap_or_else(|| {
                let item = self.item(&[(index, 1)]);
                let entry = self.items.entry((item, None));
                self.known.insert(key, entry.index());
                let index = entry.index();
                entry.or_insert_with(|| ItemPods::Interchangeable(VecDeque::new()));
                index
            });
            if let ItemPods::Interchangeable(queue) = &mut self.items[item] {
                queue.push_back((index, assignment.count));
            }
            held.push((item, assignment.count));
        }
        for (_, bundle) in bundles {
            let item = self.item(
                &bundle.iter().map(|&at| (at, all_assignments[at].count)).collect::<Vec<_>>(),
            );
            held.push((
                self.items.insert_full((item, Some(bundle[0])), ItemPods::Bundle(bundle)).0,
                1,
            ));
        }
        held
    }

    /// The counters whose pods must stay together on this node: those of an affinity, of a volume
    /// that is really shared, and of a cap that only the order of the assignments keeps.
    fn bundling_counters(&self, assignments: &[usize]) -> BTreeSet<CounterId> {
        let model = self.model;
        let totals =
            self.totals(assignments.iter().map(|&index| (index, self.assignments[index].count)));
        let is_volume =
            |counter: CounterId| matches!(model.counters[counter].kind, CounterKind::Volume(..));
        let mut bundling_counters: BTreeSet<CounterId> = totals
            .iter()
            .filter(|&(&counter, &pods)| pods > 1 && is_volume(counter))
            .map(|(&t, _)| t)
            .collect();
        for &index in assignments {
            let affinities = self.assignments[index]
                .level(model)
                .rules
                .affinities
                .iter()
                .filter(|affinity_rule| !affinity_rule.is_met_on_new());
            let needed =
                affinities.flat_map(|affinity_rule| affinity_rule.counters.iter().copied());
            bundling_counters
                .extend(needed.filter(|&counter| model.counters[counter].topology.is_none()));
            let total = |counter: &CounterId| totals.get(counter).copied().unwrap_or(0);
            bundling_counters.extend(
                self.cutoffs.ceilings(index).filter(|(t, most)| total(t) > *most).map(|(t, _)| t),
            );
        }
        bundling_counters
    }

    /// What some pods of some assignments add to each counter per node.
    fn totals(&self, pods: impl Iterator<Item = (usize, u32)>) -> BTreeMap<CounterId, i64> {
        let mut totals = BTreeMap::new();
        for (assignment, count) in pods {
            self.cutoffs
                .adds(assignment)
                .for_each(|counter| *totals.entry(counter).or_default() += i64::from(count));
        }
        totals
    }

    /// Some pods of some assignments, as one item.
    fn item(&mut self, pods: &[(usize, u32)]) -> Item {
        let model = self.model;
        let mut demand = Amounts::zero(model.dimensions.len());
        let mut volumes = BTreeSet::new();
        let mut ceilings = BTreeMap::new();
        let mut adds = self.totals(pods.iter().copied());
        for &(index, count) in pods {
            let assignment = self.assignments[index];
            let class = &model.classes[assignment.group];
            demand.add(&class.demand, count.into());
            volumes.extend(assignment.volumes_to_attach(model));
            for (counter, most) in self.cutoffs.ceilings(index) {
                let most = most.max(adds.get(&counter).copied().unwrap_or(0));
                ceilings
                    .entry(counter)
                    .and_modify(|least: &mut i64| *least = most.min(*least))
                    .or_insert(most);
            }
        }
        volumes.into_iter().for_each(|(dimension, _)| demand[dimension] += 1);
        adds.retain(|&counter, _| !matches!(model.counters[counter].kind, CounterKind::Volume(..)));

        let indexed =
            |map: BTreeMap<CounterId, i64>| map.into_iter().map(|(t, n)| (t.index(), n)).collect();
        let mut cells: Vec<SetId> =
            pods.iter().map(|&(assignment, _)| self.assignments[assignment].offers).collect();
        cells.sort_unstable();
        cells.dedup();
        let allowed = *self.allowed_in.entry(cells).or_insert_with_key(|cells| {
            let lies_in_all =
                |&it: &usize| cells.iter().all(|&offers| model.bin_types_in(offers).contains(it));
            self.allowed.insert_full(select(&self.lot.bin_types, lies_in_all)).0
        });
        Item { demand, allowed, adds: indexed(adds), ceilings: indexed(ceilings) }
    }
}
