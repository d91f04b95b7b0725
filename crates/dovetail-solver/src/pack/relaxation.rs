//! The LP relaxation of the packing, in which pods and nodes may be split at will.
//!
//! Items that can use the same bin types form a segment, with its own dual value for each resource.
//! The duals are feasible: no bin type's room, valued at the highest duals of the segments that can
//! use it, exceeds its price. So no packing of some items costs less than their dual value.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Item, amount_of, simplex::LinearProgram};
use crate::{
    budget::WorkBudget,
    model::{BinType, select},
};

/// Each segment adds rows to the program. Those beyond this many share one.
const MAX_SEGMENTS: usize = 24;

/// Items and the bin types that they can use.
pub(crate) struct LpRelaxation<'a> {
    bin_types: &'a [BinType],
    /// For each bin type, its worth unless that is replaced.
    pub prices: Vec<f64>,
    /// The bin types that some item can use.
    pub usable: Vec<usize>,
    /// The resources, then one more for the nodes that pods with a ceiling need to spread over.
    width: usize,
    /// Each distinct list of segments that can use some bin type.
    segment_sets: Vec<Vec<usize>>,
    segment_set_of: Vec<usize>,
    segment_of: Vec<usize>,
    /// For each item, its tightest counter and the fraction of that counter's ceiling it takes.
    tightest_cap: Vec<Option<(usize, f64)>>,
    segment_count: usize,
}

pub(crate) struct Duals {
    /// The dual of each resource in each segment, row by row.
    by_row: Vec<f64>,
    /// For each segment, the counter that needs the most nodes.
    tightest: Vec<Option<usize>>,
    /// For each set of segments, its highest dual for each resource, then that of the node itself.
    max_duals: Vec<f64>,
}

impl<'a> LpRelaxation<'a> {
    pub fn new(bin_types: &'a [BinType], allowed: &[FixedBitSet], items: &[Item]) -> Self {
        let dimensions = items.first().map_or(0, |item| item.demand.len());
        let having: Vec<FixedBitSet> =
            (0..dimensions).map(|d| select(bin_types, |bin_type| bin_type.room[d] > 0)).collect();
        let mut segments = IndexMap::<_, Vec<usize>, _>::with_hasher(FxBuildHasher);
        for (index, item) in items.iter().enumerate() {
            let mut usable = allowed[item.allowed].clone();
            (0..dimensions)
                .filter(|&d| item.demand[d] > 0)
                .for_each(|d| usable.intersect_with(&having[d]));
            segments.entry(usable).or_default().push(index);
        }
        segments.sort_by_cached_key(|_, members| Reverse(members.len()));

        let mut users = vec![Vec::new(); bin_types.len()];
        let mut segment_of = vec![0; items.len()];
        for (rank, (usable, members)) in segments.iter().enumerate() {
            let segment = rank.min(MAX_SEGMENTS - 1);
            members.iter().for_each(|&item| segment_of[item] = segment);
            for bin_type in usable.ones() {
                if users[bin_type].last() != Some(&segment) {
                    users[bin_type].push(segment);
                }
            }
        }
        let usable = (0..bin_types.len()).filter(|&bin_type| !users[bin_type].is_empty()).collect();
        let mut segment_sets = indexmap::IndexSet::with_hasher(FxBuildHasher);
        let segment_set_of =
            users.into_iter().map(|segment_set| segment_sets.insert_full(segment_set).0).collect();
        Self {
            bin_types,
            prices: bin_types.iter().map(|bin_type| bin_type.worth).collect(),
            usable,
            width: dimensions + 1,
            segment_sets: segment_sets.into_iter().collect(),
            segment_set_of,
            segment_of,
            tightest_cap: items.iter().map(tightest_cap).collect(),
            segment_count: segments.len().min(MAX_SEGMENTS),
        }
    }

    /// The feasible duals at which these items are worth the most.
    pub fn solve(
        &self,
        items: &[Item],
        item_counts: &[(usize, u32)],
        budget: &mut WorkBudget,
    ) -> Duals {
        let (demands, tightest) = self.demands(items, item_counts);
        let rows: Vec<usize> = (0..demands.len()).filter(|&row| demands[row] > 0.0).collect();
        let max_duals = vec![0.0; self.segment_sets.len() * self.width];
        let mut duals = Duals { by_row: vec![0.0; demands.len()], tightest, max_duals };

        // Rows are scaled to a demand of one, and start at the cost of a node for every pod.
        let highest_price =
            self.usable.iter().map(|&bin_type| self.prices[bin_type]).fold(0.0, f64::max);
        let pods: f64 = item_counts.iter().map(|&(_, count)| f64::from(count)).sum();
        let mut program =
            LinearProgram::covering(vec![1.0; rows.len()], vec![highest_price * pods; rows.len()]);
        let mut violation = 1.0;
        for round in 0.. {
            for (&row, dual) in rows.iter().zip(program.duals()) {
                duals.by_row[row] = dual.max(0.0) / demands[row];
            }
            self.update_max_duals(&mut duals);
            budget.spend(self.usable.len() + 8 * duals.max_duals.len() + 30);
            let rates = self.usable.iter().map(|&bin_type| (self.rate(&duals, bin_type), bin_type));
            let (rate, bin_type) = rates.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            violation = rate;
            if violation <= 1.0 + 1e-7 || round > 10 * rows.len() + 20 {
                break;
            }
            let room = &self.bin_types[bin_type].room;
            let column = self.max_rows(&duals, self.segment_set_of[bin_type]).filter_map(|row| {
                let amount = room.get(row % self.width).map_or(1.0, |&amount| amount as f64);
                Some((rows.binary_search(&row).ok()?, amount / demands[row]))
            });
            program.add(self.prices[bin_type], column.collect());
            program.optimize(budget);
        }
        // This makes the duals feasible even if the program stopped short.
        duals
            .by_row
            .iter_mut()
            .chain(&mut duals.max_duals)
            .for_each(|price| *price /= violation.max(1.0));
        duals
    }

    /// What the items need of each row, and the counter that sets each segment's need for nodes.
    fn demands(
        &self,
        items: &[Item],
        item_counts: &[(usize, u32)],
    ) -> (Vec<f64>, Vec<Option<usize>>) {
        let mut demands = vec![0.0; self.segment_count * self.width];
        let mut nodes_needed = IndexMap::<_, f64, _>::with_hasher(FxBuildHasher);
        for &(item, count) in item_counts {
            let segment = self.segment_of[item];
            for (sum, &amount) in
                demands[segment * self.width..].iter_mut().zip(items[item].demand.iter())
            {
                *sum += amount as f64 * f64::from(count);
            }
            if let Some((counter, share)) = self.tightest_cap[item] {
                *nodes_needed.entry((segment, counter)).or_default() += share * f64::from(count);
            }
        }
        // Pods that avoid different counters share nodes, so only the neediest counter counts.
        let mut tightest = vec![None; self.segment_count];
        for ((segment, counter), nodes) in nodes_needed {
            let row = &mut demands[(segment + 1) * self.width - 1];
            if nodes > *row {
                (*row, tightest[segment]) = (nodes, Some(counter));
            }
        }
        (demands, tightest)
    }

    /// The fraction of a counter's ceiling that an item takes, if that is its tightest.
    pub fn share(&self, item: usize, counter: usize) -> f64 {
        self.tightest_cap[item].filter(|&(it, _)| it == counter).map_or(0.0, |(_, share)| share)
    }

    /// The counter for whose sake some items need the most nodes, and how many.
    pub fn neediest(&self, item_counts: &[(usize, u32)]) -> Option<(usize, f64)> {
        let mut nodes = IndexMap::<_, f64, _>::with_hasher(FxBuildHasher);
        for &(item, count) in item_counts {
            if let Some((counter, share)) = self.tightest_cap[item] {
                *nodes.entry(counter).or_default() += share * f64::from(count);
            }
        }
        nodes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The rows with the highest duals in a set of segments: one for each resource, and one for
    /// each counter, since each counter has the whole node to itself.
    fn max_rows(&self, duals: &Duals, segment_set: usize) -> impl Iterator<Item = usize> {
        let segment_set = &self.segment_sets[segment_set];
        let highest = move |d: usize, segments: &mut dyn Iterator<Item = &usize>| {
            let rows = segments.map(|segment| segment * self.width + d);
            rows.max_by(|&a, &b| duals.by_row[a].total_cmp(&duals.by_row[b]))
        };
        let resources =
            (0..self.width - 1).filter_map(move |d| highest(d, &mut segment_set.iter()));
        let counters = segment_set.iter().filter_map(move |&segment| {
            let counter = duals.tightest[segment]?;
            let mut segments =
                segment_set.iter().filter(|&&other| duals.tightest[other] == Some(counter));
            highest(self.width - 1, &mut segments).filter(|row| row / self.width == segment)
        });
        resources.chain(counters)
    }

    fn update_max_duals(&self, duals: &mut Duals) {
        let mut max_duals = std::mem::take(&mut duals.max_duals);
        max_duals.fill(0.0);
        for (segment_set, max_duals) in max_duals.chunks_exact_mut(self.width).enumerate() {
            self.max_rows(duals, segment_set)
                .for_each(|row| max_duals[row % self.width] += duals.by_row[row]);
        }
        duals.max_duals = max_duals;
    }

    /// The highest dual value that a bin type's room can hold.
    pub fn bin_type_value(&self, duals: &Duals, bin_type: usize) -> f64 {
        let max_duals =
            &duals.max_duals[self.segment_set_of[bin_type] * self.width..][..self.width];
        self.bin_types[bin_type].room.dot(max_duals) + max_duals[self.width - 1]
    }

    fn rate(&self, duals: &Duals, bin_type: usize) -> f64 {
        let dual_value = self.bin_type_value(duals, bin_type);
        if dual_value > 0.0 { dual_value / self.prices[bin_type] } else { 0.0 }
    }

    pub fn item_value(&self, duals: &Duals, items: &[Item], item: usize) -> f64 {
        let segment = self.segment_of[item];
        let by_row = &duals.by_row[segment * self.width..][..self.width];
        let tightest_cap = self.tightest_cap[item]
            .filter(|&(counter, _)| duals.tightest[segment] == Some(counter));
        items[item].demand.dot(by_row)
            + tightest_cap.map_or(0.0, |(_, share)| share * by_row[self.width - 1])
    }
}

/// The counter that an item both adds to and caps most tightly. On any node, the shares of one
/// counter sum to at most one, because the lowest ceiling there binds them all.
pub(crate) fn tightest_cap(item: &Item) -> Option<(usize, f64)> {
    let shares = item.ceilings.iter().filter_map(|&(counter, ceiling)| {
        let added = amount_of(&item.adds, counter)?;
        Some((counter, added as f64 / ceiling.max(added) as f64))
    });
    shares.min_by(|a, b| b.1.total_cmp(&a.1))
}
