//! Large neighbourhood search: packs a few bins again, over and over, and keeps what costs no more.

use fastrand::Rng;

use super::{Bin, Packer, greedy::GreedyParams, item_counts_of};
use crate::{budget::WorkBudget, solution::is_cheaper};

/// The most nodes opened at once. More would make each try slower than it makes it likelier to pay.
const MOST_NODES: usize = 4;

impl Packer<'_> {
    pub(super) fn local_search(
        &self,
        mut bins: Vec<Bin>,
        values: &[f64],
        rng: &mut Rng,
        budget: &mut WorkBudget,
    ) -> Vec<Bin> {
        let waste = |bin: &Bin| self.waste(bin, values);
        let mut wastes: Vec<f64> = bins.iter().map(waste).collect();
        let mut headroom = self.headroom.clone();
        self.take(&mut headroom, &bins, 1);

        // Small problems have few ways to be packed, and should not take the whole budget.
        let pods: u64 = bins.iter().map(Bin::pods).sum();
        let max_failures = pods.saturating_sub(1) * (budget.left() / 1_000_000).max(2);
        let mut params = GreedyParams::new(self.items.len());
        let mut failures = 0;
        while failures < max_failures && !budget.is_spent() {
            let mut opened = Vec::new();
            for pick in 0..rng.usize(2..=MOST_NODES).min(bins.len()) {
                // The most wasteful of a few: many for the first node, fewer for its partners.
                let tournament = if pick == 0 { 8 } else { rng.usize(1..=4) };
                let picks = (0..tournament).map(|_| rng.usize(..bins.len()));
                let index = picks.max_by(|&a, &b| wastes[a].total_cmp(&wastes[b])).unwrap_or(0);
                wastes.swap_remove(index);
                opened.push(bins.swap_remove(index));
            }
            self.take(&mut headroom, &opened, -1);

            let items = item_counts_of(&opened);
            (params.blend, params.size_bias) = (rng.f64() * 0.4, rng.f64() * 0.3);
            params.tries = rng.u32(1..=8) as usize;
            params.limit_penalty = if rng.u32(..4) == 0 { rng.f64() } else { 0.0 };
            params.thrift = if headroom.ledger.steps() > 0 { rng.f64().powi(2) } else { 0.0 };
            params.is_paced = failures % 2 == 1;
            items.iter().for_each(|&(item, _)| params.boosts[item] = 1.0 + rng.f64() * 0.1);
            let repacked = self.pack_greedily(&items, &headroom, &params, budget);

            // Equal cost is accepted too, since it opens other ways to go on.
            let repacked = repacked.filter(|repacked| !self.beats(&opened, repacked, &headroom));
            let cost = |bins: &[Bin]| self.cost(bins, &headroom);
            let has_saved = repacked.as_ref().is_some_and(|it| is_cheaper(cost(it), cost(&opened)));
            budget.spend(8 * headroom.ledger.steps());
            failures = if has_saved { 0 } else { failures + 1 };
            let kept = repacked.unwrap_or(opened);
            self.take(&mut headroom, &kept, 1);
            wastes.extend(kept.iter().map(waste));
            bins.extend(kept);
        }
        bins
    }
}
