//! The sets of bin types that open nodes may still become. Thousands of nodes share a few of them.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    amounts::Amounts,
    model::{Model, SetId},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FeasibleBins(usize);

impl FeasibleBins {
    /// Every bin type of a tier.
    pub fn of_tier(tier: usize) -> Self {
        Self(tier)
    }
}

#[derive(Default)]
pub(super) struct FeasibleBinsCache {
    /// The tiers come first.
    bin_types: IndexSet<FixedBitSet, FxBuildHasher>,
    /// For each set, the most room that any of its bin types has in each dimension.
    most_room: Vec<Amounts>,
    narrowed: FxHashMap<(FeasibleBins, SetId), Option<FeasibleBins>>,
}

impl FeasibleBinsCache {
    pub fn new(model: &Model) -> Self {
        let mut cache = Self::default();
        for tier in &model.tiers {
            cache.intern(tier.clone(), model);
        }
        cache
    }

    /// The bin types of a set that lie inside a cell's offers, if any do.
    pub fn narrow(
        &mut self,
        feasible: FeasibleBins,
        offers: SetId,
        model: &Model,
    ) -> Option<FeasibleBins> {
        if let Some(&known) = self.narrowed.get(&(feasible, offers)) {
            return known;
        }
        let mut bin_types = self.bin_types(feasible).clone();
        bin_types.intersect_with(model.bin_types_in(offers));
        let narrowed = (!bin_types.is_clear()).then(|| self.intern(bin_types, model));
        self.narrowed.insert((feasible, offers), narrowed);
        narrowed
    }

    pub fn bin_types(&self, feasible: FeasibleBins) -> &FixedBitSet {
        &self.bin_types[feasible.0]
    }

    pub fn most_room(&self, feasible: FeasibleBins) -> &Amounts {
        &self.most_room[feasible.0]
    }

    fn intern(&mut self, bin_types: FixedBitSet, model: &Model) -> FeasibleBins {
        let (index, is_new) = self.bin_types.insert_full(bin_types);
        if is_new {
            let mut most = Amounts::zero(model.dimensions.len());
            self.bin_types[index]
                .ones()
                .for_each(|bin_type| most.combine(&model.bin_types[bin_type].room, i64::max));
            self.most_room.push(most);
        }
        FeasibleBins(index)
    }
}
