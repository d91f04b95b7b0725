//! Variable-sized vector bin packing: items with vector demands, into bin types with prices.
//!
//! 1. The duals of the LP relaxation give each resource a value ([`relaxation`]).
//! 2. A greedy pass fills one bin at a time for the most value per price ([`greedy`]).
//! 3. With few distinct items, [`column_generation`] finds the best mix of bin patterns.
//! 4. [`local_search`] packs a few bins again for as long as that pays.
//! 5. With few items to a bin, [`squeeze`] takes bins away and swaps items until all fit again.
//!
//! [`new_nodes`] translates between pods and items.

mod bin_counters;
mod column_generation;
mod cutoffs;
mod greedy;
mod item_index;
mod local_search;
mod lots;
mod new_nodes;
mod relaxation;
mod retype;
mod shortlist;
mod simplex;
mod squeeze;

use fastrand::Rng;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

pub(crate) use new_nodes::{pack_new_nodes, retype_new_nodes};
pub(crate) use relaxation::{Duals, LpRelaxation, tightest_cap};
pub(crate) use simplex::LinearProgram;

use crate::{
    amounts::Amounts,
    budget::WorkBudget,
    commitments::Margins,
    model::{BinType, Headroom},
    solution::is_cheaper,
};
use greedy::GreedyParams;

/// From this many pods on, every stage gets its whole share of the budget.
const MANY_PODS: f64 = 2_000.0;

/// A [paced](GreedyParams::is_paced) pass is tried if pods that keep apart need this share of the
/// nodes.
const WORTH_PACING: f64 = 0.7;

/// Squeezing stops once the bins cost no more than this multiple of the LP bound.
const NEAR_BOUND: f64 = 1.002;

/// The [thrift](GreedyParams::thrift) of one pass after another.
const THRIFTS: [f64; 4] = [0.2, 0.6, 0.02, 0.85];

/// One pod, or several that stay together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Item {
    pub demand: Amounts,
    /// An index into the packer's sets of allowed bin types.
    pub allowed: usize,
    /// What each copy adds to the counters of its node, in order of counter.
    pub adds: Vec<(usize, i64)>,
    /// The most that counters may reach on a node that holds the item, in the same order.
    pub ceilings: Vec<(usize, i64)>,
}

impl Item {
    fn has_counters(&self) -> bool {
        !(self.adds.is_empty() && self.ceilings.is_empty())
    }
}

/// One counter's entry among an item's.
fn amount_of(entries: &[(usize, i64)], counter: usize) -> Option<i64> {
    entries.binary_search_by_key(&counter, |&(at, _)| at).ok().map(|at| entries[at].1)
}

/// Items with their counts, in order of item.
type ItemCounts = Vec<(usize, u32)>;

/// One node and what it holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Bin {
    pub bin_type: usize,
    pub items: ItemCounts,
}

impl Bin {
    pub fn new(bin_type: usize, items: impl IntoIterator<Item = (usize, u32)>) -> Self {
        Self { bin_type, items: merged(items) }
    }

    fn pods(&self) -> u64 {
        self.items.iter().map(|&(_, count)| u64::from(count)).sum()
    }

    /// Each item once for each copy.
    fn each_item(&self) -> impl Iterator<Item = usize> {
        self.items.iter().flat_map(|&(item, count)| std::iter::repeat_n(item, count as usize))
    }
}

fn merged(items: impl IntoIterator<Item = (usize, u32)>) -> ItemCounts {
    let mut item_counts: ItemCounts = items.into_iter().filter(|&(_, count)| count > 0).collect();
    item_counts.sort_unstable();
    item_counts.dedup_by(|next, kept| {
        // Counts too large for one entry stay as two.
        let sum = kept.1.checked_add(next.1).filter(|_| next.0 == kept.0);
        sum.inspect(|&sum| kept.1 = sum).is_some()
    });
    item_counts
}

fn item_counts_of<'a>(bins: impl IntoIterator<Item = &'a Bin>) -> ItemCounts {
    merged(bins.into_iter().flat_map(|bin| bin.items.iter().copied()))
}

/// What is known of an item before any packing.
#[derive(Clone, Copy)]
struct ItemStats {
    /// The cost of one copy on nodes that hold nothing else.
    cost_alone: f64,
    /// How many copies its own ceilings let onto one node.
    per_node: u32,
    /// Whether no ordinary bin type holds it.
    needs_last_resort: bool,
}

struct Packer<'a> {
    bin_types: &'a [BinType],
    allowed: Vec<FixedBitSet>,
    /// The part of each allowed set that is worth filling.
    shortlists: Vec<FixedBitSet>,
    items: Vec<Item>,
    stats: Vec<ItemStats>,
    relaxation: LpRelaxation<'a>,
    headroom: &'a Headroom,
    counter_count: usize,
    /// The most room that any bin type has, in each dimension.
    largest_room: Amounts,
}

impl<'a> Packer<'a> {
    pub fn new(
        bin_types: &'a [BinType],
        mut allowed: Vec<FixedBitSet>,
        items: Vec<Item>,
        headroom: &'a Headroom,
        counter_count: usize,
    ) -> Self {
        let mut shortlists = shortlist::shortlists(bin_types, &allowed);
        let mut known = FxHashMap::default();
        let mut stats = Vec::with_capacity(items.len());
        for item in &items {
            let per_node = most_per_node(item);
            let work_out = || ItemStats::of(item, per_node, &shortlists[item.allowed], bin_types);
            stats.push(
                *known.entry((&item.demand, item.allowed, per_node)).or_insert_with(work_out),
            );
        }
        // A bin type of last resort is of use only if it holds an item that needs one.
        let needy = || items.iter().zip(&stats).filter(|(_, stats)| stats.needs_last_resort);
        let is_useful = |index: usize| {
            let holds = |item: &Item| {
                allowed[item.allowed].contains(index) && item.demand.fits_in(&bin_types[index].room)
            };
            !bin_types[index].last_resort || needy().any(|(item, _)| holds(item))
        };
        let useless: Vec<usize> = (0..bin_types.len()).filter(|&index| !is_useful(index)).collect();
        for set in allowed.iter_mut().chain(&mut shortlists) {
            useless.iter().for_each(|&index| set.remove(index));
        }
        let relaxation = LpRelaxation::new(bin_types, &shortlists, &items);
        let mut largest_room =
            bin_types.first().map(|bin_type| bin_type.room.clone()).unwrap_or_default();
        bin_types.iter().for_each(|bin_type| largest_room.combine(&bin_type.room, i64::max));
        Self {
            bin_types,
            allowed,
            shortlists,
            items,
            stats,
            relaxation,
            headroom,
            counter_count,
            largest_room,
        }
    }

    /// Nodes that hold the same items as `start`, at no higher cost.
    pub fn improve(&self, start: Vec<Bin>, budget: &WorkBudget) -> Vec<Bin> {
        let item_counts = item_counts_of(&start);
        let mut rng = Rng::with_seed(0);
        // Where swaps do better than the other stages, a small problem needs little of those.
        let pods = start.iter().map(Bin::pods).sum::<u64>() as f64;
        let share = |bins: &[Bin]| match Self::is_worth_squeezing(bins) {
            true => (pods / MANY_PODS).clamp(0.2, 1.0),
            false => 1.0,
        };
        let work = &mut budget.fraction(0.35 * share(&start));
        let passes = self.pack_repeatedly(&item_counts, self.headroom, work);
        let mixed = self.pack_by_patterns(
            passes.as_deref().unwrap_or(&start),
            &mut rng,
            &mut budget.fraction(0.35 * share(&start)),
        );
        let mut best = start;
        for candidate in passes.into_iter().chain(mixed) {
            if self.beats(&candidate, &best, self.headroom) {
                best = candidate;
            }
        }
        let duals = self.relaxation.solve(&self.items, &item_counts, &mut budget.fraction(0.0));
        let value = |item| self.relaxation.item_value(&duals, &self.items, item);
        let values = Vec::from_iter((0..self.items.len()).map(value));
        let work = &mut budget.fraction(0.3 * share(&best));
        best = self.local_search(best, &values, &mut rng, work);
        if Self::is_worth_squeezing(&best) {
            best = self.squeeze(best, &values, &mut rng, &mut budget.fraction(0.35));
        }
        self.retype(best)
    }

    /// How much more a bin is worth than the items in it, given the value of each item.
    fn waste(&self, bin: &Bin, values: &[f64]) -> f64 {
        let held = bin.items.iter().map(|&(item, count)| values[item] * f64::from(count));
        self.bin_types[bin.bin_type].worth - held.sum::<f64>()
    }

    fn is_near_bound(&self, bins: &[Bin], values: &[f64]) -> bool {
        let worth: f64 = bins.iter().map(|bin| self.bin_types[bin.bin_type].worth).sum();
        worth <= (worth - bins.iter().map(|bin| self.waste(bin, values)).sum::<f64>()) * NEAR_BOUND
    }

    /// Greedy passes, each favouring the items that the one before packed badly.
    fn pack_repeatedly(
        &self,
        item_counts: &ItemCounts,
        headroom: &Headroom,
        budget: &mut WorkBudget,
    ) -> Option<Vec<Bin>> {
        let mut params = GreedyParams::new(self.items.len());
        let pods: u64 = item_counts.iter().map(|&(_, count)| u64::from(count)).sum();
        params.tries = match budget.left() / 4 / (pods * 12).max(1) {
            // Even one pass will overspend.
            0 => 2,
            affordable => affordable.clamp(3, 24) as usize,
        };
        let mut nodes_needed = self.relaxation.neediest(item_counts).map(|(_, nodes)| nodes);
        let mut best: Option<Vec<Bin>> = None;
        for &thrift in THRIFTS.iter().cycle().take(pods.clamp(4, 32) as usize) {
            params.thrift = thrift;
            let spent_before = budget.spent();
            let mut bins = self.pack_greedily(item_counts, headroom, &params, budget);
            let pass_steps = budget.spent() - spent_before;
            // One pass is made both ways, and the rest go the better way.
            if let Some(plain) = &bins
                && let Some(nodes) = nodes_needed.take()
                && nodes > (plain.len() as f64 * WORTH_PACING).max(1.0)
            {
                params.is_paced = true;
                let paced = self.pack_greedily(item_counts, headroom, &params, budget);
                let paced = paced.filter(|paced| self.beats(paced, plain, headroom));
                params.is_paced = paced.is_some();
                bins = paced.or(bins);
            }
            match bins {
                Some(bins) => {
                    self.correct(&mut params, item_counts, &bins, budget);
                    if best.as_ref().is_none_or(|best| self.beats(&bins, best, headroom)) {
                        best = Some(bins);
                    }
                }
                // Only limits can make a pass fail.
                None => params.limit_penalty = (params.limit_penalty * 4.0).max(0.05),
            }
            if budget.left() < pass_steps / 2 {
                break;
            }
        }
        best
    }

    /// What some bins add to the bill.
    fn cost(&self, bins: &[Bin], headroom: &Headroom) -> f64 {
        headroom.cost_of(bins.iter().map(|bin| (&self.bin_types[bin.bin_type], 1)))
    }

    fn beats(&self, bins: &[Bin], other: &[Bin], headroom: &Headroom) -> bool {
        let (cost, other_cost) = (self.cost(bins, headroom), self.cost(other, headroom));
        is_cheaper(cost, other_cost) || (!is_cheaper(other_cost, cost) && bins.len() < other.len())
    }

    /// Buys some bins, or gives them back if `times` is negative.
    fn take(&self, headroom: &mut Headroom, bins: &[Bin], times: i64) {
        bins.iter().for_each(|bin| headroom.take(&self.bin_types[bin.bin_type], times));
    }

    /// The cheapest bin type that holds some items, allows them, and is within the limits. One of
    /// last resort is taken only if there is no other.
    fn cheapest_bin_type(
        &self,
        items: impl Iterator<Item = (usize, u32)>,
        headroom: &Headroom,
        margins: &Margins,
    ) -> Option<usize> {
        let mut items = items.peekable();
        let first = &self.items[items.peek()?.0];
        let mut load = Amounts::zero(first.demand.len());
        let mut sets = smallvec::SmallVec::<[usize; 8]>::new();
        for (item, count) in items {
            let item = &self.items[item];
            load.add(&item.demand, count.into());
            if item.allowed != first.allowed && !sets.contains(&item.allowed) {
                sets.push(item.allowed);
            }
        }
        let mut holders = self.allowed[first.allowed].ones().filter(|&index| {
            let bin_type = &self.bin_types[index];
            load.fits_in(&bin_type.room)
                && sets.iter().all(|&set| self.allowed[set].contains(index))
                && headroom.allows(&bin_type.limit_usage)
        });
        let first = holders.next()?;
        if margins.is_empty() {
            return Some(first);
        }
        let is_alike =
            |&it: &usize| self.bin_types[it].last_resort == self.bin_types[first].last_resort;
        let priced = |index: usize| (self.bin_types[index].net_price(margins), index);
        let cheaper = |best: (f64, usize), next: (f64, usize)| {
            if is_cheaper(next.0, best.0) { next } else { best }
        };
        Some(holders.take_while(is_alike).map(priced).fold(priced(first), cheaper).1)
    }
}

/// How many copies of an item its own ceilings let onto one node.
fn most_per_node(item: &Item) -> u32 {
    let own_limit = |&(counter, ceiling): &(usize, i64)| {
        amount_of(&item.adds, counter).map(|each| ceiling / each)
    };
    let least = item.ceilings.iter().filter_map(own_limit).min();
    least.map_or(u32::MAX, |most| most.clamp(1, u32::MAX.into()) as u32)
}

impl ItemStats {
    fn of(item: &Item, per_node: u32, allowed: &FixedBitSet, bin_types: &[BinType]) -> Self {
        let mut stats = Self { cost_alone: f64::INFINITY, per_node, needs_last_resort: true };
        for bin_type in allowed.ones().map(|index| &bin_types[index]) {
            if bin_type.last_resort && !stats.needs_last_resort {
                break;
            }
            let copies = item.demand.copies_in(bin_type.room.iter().copied(), per_node);
            if copies > 0 {
                stats.cost_alone = stats.cost_alone.min(bin_type.worth / f64::from(copies));
                stats.needs_last_resort = bin_type.last_resort;
            }
        }
        stats
    }
}
