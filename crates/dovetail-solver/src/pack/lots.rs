//! The new nodes whose pods could change places with each other.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::{disjoint_sets::DisjointSets, model::Model, solution::Solution};

/// Some new nodes of one tier, and all the bin types that their pods could use. Both are in order.
#[derive(Default)]
pub(super) struct Lot {
    pub nodes: Vec<usize>,
    pub bin_types: Vec<usize>,
}

/// The lots of a solution, the heaviest tier first. Pools that no pod chooses between are packed
/// apart, unless they may compete for a commitment or a stock.
pub(super) fn lots(model: &Model, solution: &Solution) -> Vec<Lot> {
    let pools = Vec::from_iter(0..model.problem.pools.len());
    let mut linked = DisjointSets::new(pools.len());
    if model.has_discounts() {
        linked.join_all(&pools, |_| true);
    }
    let on_new = solution.assignments.iter().filter_map(|assignment| {
        let bin_type = &model.bin_types[solution.bin_types[assignment.new_node(model)?]];
        Some((assignment.offers, bin_type.tier, bin_type.pool))
    });
    for (offers, tier, pool) in on_new.collect::<FxHashSet<_>>() {
        for other in model.bin_types_in(offers).intersection(&model.tiers[tier]) {
            linked.join(pool, model.bin_types[other].pool);
        }
    }

    let mut key = |bin_type: usize| {
        let bin_type = &model.bin_types[bin_type];
        (bin_type.tier, linked.root(bin_type.pool))
    };
    let mut lots = BTreeMap::<_, Lot>::new();
    for (node, &bin_type) in solution.bin_types.iter().enumerate() {
        lots.entry(key(bin_type)).or_default().nodes.push(node);
    }
    for bin_type in 0..model.bin_types.len() {
        lots.entry(key(bin_type)).and_modify(|lot| lot.bin_types.push(bin_type));
    }
    lots.into_values().collect()
}
