//! One bin at a time: seed it with the most valuable item left, try a few bin types, and keep the
//! fill that gives the most value for its price.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;

use super::{
    Bin, Duals, ItemCounts, Packer,
    item_index::{Fill, ItemIndex},
    merged,
};
use crate::{budget::WorkBudget, commitments::Margins, model::Headroom};

/// The relaxation is solved again whenever the value left has shrunk to this fraction.
const UPDATE_DUALS_AT: f64 = 0.7;

/// With at most this many nodes' worth left, one node for it all is worth a look.
const EARLY_FINISH_NODES: f64 = 1.5;

/// How much of what an item overpaid in one pass is added to its value in the next.
const CORRECTION_RATE: f64 = 0.5;

/// How one pass values items and searches bin types.
#[derive(Clone)]
pub(super) struct GreedyParams {
    /// How much of an item's value is its cost alone, rather than its dual value.
    pub blend: f64,
    /// How strongly large items are preferred; see [`ItemIndex::new`].
    pub size_bias: f64,
    /// How many bin types to try for each node.
    pub tries: usize,
    /// The penalty for using up limits, as a multiple of the value to pack.
    pub limit_penalty: f64,
    /// How sparingly commitments are used, from 0 to 1; see [`Margins::new`].
    pub thrift: f64,
    /// Whether the pods that keep apart and need the most nodes come first, and each of their nodes
    /// takes only its share of the other pods. The last would otherwise have none to fill its room.
    pub is_paced: bool,
    /// A factor on each item's value.
    pub boosts: Vec<f64>,
}

impl GreedyParams {
    pub fn new(items: usize) -> Self {
        Self {
            blend: 0.2,
            size_bias: 0.1,
            tries: 4,
            limit_penalty: 0.0,
            thrift: 0.0,
            is_paced: false,
            boosts: vec![1.0; items],
        }
    }
}

struct GreedyPass<'a> {
    packer: &'a Packer<'a>,
    params: &'a GreedyParams,
    headroom: Headroom,
    bins: Vec<Bin>,
    cost: f64,
    fill: Fill,
    /// For each bin type, the share of its potential value that its recent fills reached.
    efficiency: Vec<f64>,
    /// The cheapest way found to end early: how many bins to keep, the last node, and the cost.
    early_finish: Option<(usize, Bin, f64)>,
}

/// What the fills of the next node are judged by.
struct Terms<'a, Potential, Cost> {
    /// The most value for its cost that a bin type could reach.
    potential: Potential,
    cost: Cost,
    /// Value beyond this does not count.
    pace: f64,
    margins: &'a Margins,
}

/// A way to fill the next node.
struct ScoredFill {
    bin_type: usize,
    /// Entries of the index, with their counts.
    taken: Vec<(usize, u32)>,
    value: f64,
    rate: f64,
}

impl Packer<'_> {
    /// Bins that hold the items, unless the limits run out first.
    pub(super) fn pack_greedily(
        &self,
        item_counts: &ItemCounts,
        headroom: &Headroom,
        params: &GreedyParams,
        budget: &mut WorkBudget,
    ) -> Option<Vec<Bin>> {
        let mut pass = GreedyPass {
            packer: self,
            params,
            headroom: headroom.clone(),
            bins: Vec::new(),
            cost: 0.0,
            fill: Fill::new(self),
            efficiency: vec![1.0; self.bin_types.len()],
            early_finish: None,
        };
        let mut item_counts = Some(item_counts.clone());
        while let Some(left) = item_counts.as_ref().filter(|left| !left.is_empty()) {
            item_counts = pass.pack_some(left, budget);
        }
        match pass.early_finish {
            Some((keep, last, cost)) if item_counts.is_none() || cost <= pass.cost => {
                pass.bins.truncate(keep);
                pass.bins.push(last);
                Some(pass.bins)
            }
            _ => item_counts.map(|_| pass.bins),
        }
    }

    fn value(&self, duals: &Duals, params: &GreedyParams, item: usize) -> f64 {
        let dual_value = self.relaxation.item_value(duals, &self.items, item);
        let blended =
            dual_value * (1.0 - params.blend) + self.stats[item].cost_alone * params.blend;
        // Even on free nodes, fuller is better.
        blended.max(1e-30) * params.boosts[item]
    }

    /// Sequential value correction: raises the value of items that ended up in wasteful bins, so
    /// that the next pass packs them while there are still others to combine them with.
    pub(super) fn correct(
        &self,
        params: &mut GreedyParams,
        item_counts: &ItemCounts,
        bins: &[Bin],
        budget: &mut WorkBudget,
    ) {
        let duals = self.relaxation.solve(&self.items, item_counts, budget);
        let value = |bin: &Bin| -> f64 {
            bin.items.iter().map(|&(item, n)| self.value(&duals, params, item) * f64::from(n)).sum()
        };
        let values: Vec<f64> = bins.iter().map(value).collect();
        let worth = |bin: &Bin| self.bin_types[bin.bin_type].worth;
        let usual = bins.iter().map(worth).sum::<f64>() / values.iter().sum::<f64>();
        let mut overpaid = vec![0.0; self.items.len()];
        for (bin, value) in bins.iter().zip(values) {
            let excess = (worth(bin) / value / usual).clamp(0.5, 2.0) - 1.0;
            bin.items.iter().for_each(|&(item, count)| overpaid[item] += excess * f64::from(count));
        }

        for &(item, count) in item_counts.iter().filter(|_| usual > 0.0) {
            params.boosts[item] *= 1.0 + CORRECTION_RATE * overpaid[item] / f64::from(count);
        }
    }
}

impl GreedyPass<'_> {
    /// Packs at one set of duals, and returns what is left when they have gone stale.
    fn pack_some(
        &mut self,
        item_counts: &ItemCounts,
        budget: &mut WorkBudget,
    ) -> Option<ItemCounts> {
        let Packer { relaxation, items, bin_types, stats, .. } = self.packer;
        let duals = relaxation.solve(items, item_counts, budget);
        let value = |item| self.packer.value(&duals, self.params, item);
        let mut item_index =
            ItemIndex::new(self.packer, item_counts, value, self.params.size_bias, budget);
        let total: f64 =
            item_index.entries.iter().map(|entry| entry.value * f64::from(entry.left)).sum();
        let relaxed: f64 = item_counts
            .iter()
            .map(|&(i, n)| relaxation.item_value(&duals, items, i) * f64::from(n))
            .sum();
        let scale = if relaxed > 0.0 { total / relaxed } else { 1.0 };
        let dual_value =
            |bin_type| (relaxation.bin_type_value(&duals, bin_type) * scale).max(1e-30);
        let largest =
            relaxation.usable.iter().map(|&bin_type| dual_value(bin_type)).fold(0.0, f64::max);
        let (penalty, headroom) = (self.params.limit_penalty * total, self.headroom.clone());
        let limit_penalty = |bin_type: usize| match penalty > 0.0 {
            true => penalty * headroom.share(&bin_types[bin_type].limit_usage),
            false => 0.0,
        };
        budget.spend(relaxation.usable.len());

        let neediest = self.params.is_paced.then(|| relaxation.neediest(item_counts)).flatten();
        let share = |item| neediest.map_or(0.0, |(counter, _)| relaxation.share(item, counter));
        let mut nodes_needed = neediest.map_or(0.0, |(_, nodes)| nodes);

        let mut seeds: Vec<usize> = (0..item_index.entries.len()).collect();
        seeds.sort_by_key(|&seed| {
            let entry = &item_index.entries[seed];
            Reverse((
                stats[entry.item].needs_last_resort,
                share(entry.item) > 0.0,
                entry.value.to_bits(),
            ))
        });
        let mut remaining = total;
        for seed in seeds {
            while item_index.entries[seed].left > 0 && remaining >= total * UPDATE_DUALS_AT {
                let margins = self.headroom.margins(self.params.thrift);
                budget.spend(self.headroom.ledger.steps());
                let cost = |bin_type: usize| {
                    (bin_types[bin_type].net_price(&margins) + limit_penalty(bin_type)).max(1e-20)
                };
                if remaining <= largest * EARLY_FINISH_NODES {
                    self.consider_early_finish(item_index.item_counts(), budget);
                }
                let pace =
                    if nodes_needed > 1.0 { remaining / nodes_needed } else { f64::INFINITY };
                let potential = |bin_type: usize| {
                    dual_value(bin_type).min(remaining).min(pace) / cost(bin_type)
                };
                let terms = Terms { potential, cost, pace, margins: &margins };
                let scored = self.best_fill(&mut item_index, seed, terms, budget)?;
                let before_update = (remaining - total * UPDATE_DUALS_AT) / scored.value;
                let rates = bin_types[scored.bin_type].rates.as_ref();
                let covered = rates.and_then(|rates| margins.machines_left(rates));
                let most = before_update.ceil().min(covered.unwrap_or(f64::INFINITY));
                let repeats = self.buy(&mut item_index, &scored, most.max(1.0) as u32);
                remaining -= scored.value * f64::from(repeats);
                for &(entry, count) in &scored.taken {
                    nodes_needed -=
                        share(item_index.entries[entry].item) * f64::from(count * repeats);
                }
            }
        }
        Some(item_index.item_counts())
    }

    /// The best of a few fills around a seed.
    fn best_fill(
        &mut self,
        item_index: &mut ItemIndex,
        seed: usize,
        terms: Terms<impl Fn(usize) -> f64, impl Fn(usize) -> f64>,
        budget: &mut WorkBudget,
    ) -> Option<ScoredFill> {
        let (packer, Terms { potential, cost, pace, margins }) = (self.packer, terms);
        let (item, stats) = (
            &packer.items[item_index.entries[seed].item],
            &packer.stats[item_index.entries[seed].item],
        );
        let is_suitable = |&index: &usize| {
            let bin_type = &packer.bin_types[index];
            item.demand.fits_in(&bin_type.room)
                && self.headroom.allows(&bin_type.limit_usage)
                && (stats.needs_last_resort || !bin_type.last_resort)
        };
        let rank = |bin_types: &FixedBitSet| -> Vec<(f64, usize)> {
            let suitable = bin_types.ones().filter(is_suitable);
            suitable
                .map(|bin_type| (potential(bin_type) * self.efficiency[bin_type], bin_type))
                .collect()
        };
        let mut ranked = rank(&packer.shortlists[item.allowed]);
        if ranked.is_empty() {
            // Near a limit, only a bin type that was passed over may be affordable.
            ranked = rank(&packer.allowed[item.allowed]);
        }
        budget.spend(packer.relaxation.usable.len());
        if ranked.len() > self.params.tries {
            ranked.select_nth_unstable_by(self.params.tries, |a, b| {
                b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
            });
        }
        let (tried, passed_over) = ranked.split_at(self.params.tries.min(ranked.len()));
        // A bin type that failed one seed may suit another, so its efficiency recovers.
        passed_over.iter().for_each(|&(_, bin_type)| {
            self.efficiency[bin_type] += (1.0 - self.efficiency[bin_type]) * 0.02
        });

        let mut best: Option<ScoredFill> = None;
        for &(_, tried) in tried {
            item_index.fill(&mut self.fill, tried, seed, budget);
            let Fill { taken, value, .. } = &self.fill;
            self.efficiency[tried] =
                (self.efficiency[tried] + value.min(pace) / cost(tried) / potential(tried)) / 2.0;
            let items = taken.iter().map(|&(entry, count)| (item_index.entries[entry].item, count));
            let scanned = if margins.is_empty() { tried } else { packer.bin_types.len() };
            budget.spend(scanned / 4 + taken.len());
            let cheapest =
                packer.cheapest_bin_type(items, &self.headroom, margins).unwrap_or(tried);
            let spares_limits =
                cost(tried) < cost(cheapest) && !packer.bin_types[tried].last_resort;
            let bin_type = if spares_limits { tried } else { cheapest };
            let rate = value.min(pace) / cost(bin_type);
            if best.as_ref().is_none_or(|best| (rate, *value) > (best.rate, best.value)) {
                best = Some(ScoredFill { bin_type, taken: taken.clone(), value: *value, rate });
            }
        }
        best
    }

    /// Buys up to `most` nodes with the same fill, and returns how many.
    fn buy(&mut self, item_index: &mut ItemIndex, scored: &ScoredFill, most: u32) -> u32 {
        let (bin_type, taken) =
            (&self.packer.bin_types[scored.bin_type], merged(scored.taken.iter().copied()));
        let available = taken
            .iter()
            .map(|&(entry, count)| item_index.entries[entry].left / count)
            .fold(most, u32::min);
        let repeats = self.headroom.affords(&bin_type.limit_usage, available);
        taken.iter().for_each(|&(entry, count)| item_index.entries[entry].left -= count * repeats);
        item_index.drop_exhausted();
        self.cost += self.headroom.cost_of([(bin_type, repeats)]);
        self.headroom.take(bin_type, repeats.into());
        let bin = Bin { bin_type: scored.bin_type, items: item_index.items(&taken) };
        self.bins.extend(std::iter::repeat_n(bin, repeats as usize));
        repeats
    }

    /// Notes the cost of ending with one node for all that is left.
    fn consider_early_finish(&mut self, items: ItemCounts, budget: &mut WorkBudget) {
        let packer = self.packer;
        budget.spend(packer.bin_types.len() / 2 + items.len() * 4);
        let (headroom, margins) = (&self.headroom, self.headroom.margins(0.0));
        let Some(bin_type) = packer.cheapest_bin_type(items.iter().copied(), headroom, &margins)
        else {
            return;
        };
        let cost = self.cost + headroom.cost_of([(&packer.bin_types[bin_type], 1)]);
        let is_best = self.early_finish.as_ref().is_none_or(|best| cost < best.2);
        if is_best && self.fill.counters.admits_all(&packer.items, &items) {
            self.early_finish = Some((self.bins.len(), Bin { bin_type, items }, cost));
        }
        budget.spend(self.fill.counters.take_steps());
    }
}
