//! The few bin types worth buying among the many offers.

use std::{collections::BTreeMap, rc::Rc};

use fixedbitset::FixedBitSet;
use smallvec::{SmallVec, smallvec};

use super::{
    LimitUsage, MinValues, NetAllocatables, PlaceSets, Places, PodClass, SetId,
    allocatable::NetAllocatable, diversity, partition::partition_keyed, split,
};
use crate::{
    Solver,
    amounts::{Amounts, approximate},
    commitments::{Margins, Rates},
};

/// A node that the search may buy: one offer, or several that must all hold its pods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BinType {
    /// The offers, the one that sets the price first.
    pub members: SmallVec<[usize; 2]>,
    /// The full price.
    pub price: f64,
    /// What the like costs once its stock has run out. Pods are valued by this.
    pub worth: f64,
    /// Those of the first member.
    pub rates: Option<Rc<Rates>>,
    /// The least room among the members.
    pub room: Amounts,
    /// What the first member takes from each limit, or with `minValues` the most that any does.
    pub limit_usage: LimitUsage,
    pub pool: usize,
    /// How many pool weights are above this pool's.
    pub tier: usize,
    pub last_resort: bool,
}

impl BinType {
    pub fn of(offer: usize, places: &Places, allocatables: &NetAllocatables) -> Self {
        let (allocatable, details) = (allocatables.at(offer), &places.offers[offer]);
        let unstocked = details.offering.stock().and_then(|_| {
            let offerings = details.instance_type.offerings.iter();
            let plain = offerings.filter(|it| it.stock().is_none() && !it.interruptible);
            plain.map(|offering| offering.price).min()
        });
        Self {
            members: smallvec![offer],
            price: details.price,
            worth: unstocked.map_or(0.0, approximate).max(details.price),
            rates: allocatable.rates.clone(),
            room: allocatable.room.clone(),
            limit_usage: allocatable.limit_usage.clone(),
            pool: details.pool(),
            tier: 0,
            last_resort: details.instance_type.last_resort,
        }
    }

    /// Shrinks the bin type so that another offer holds whatever it does.
    pub fn admit(&mut self, offer: usize, allocatables: &NetAllocatables) {
        self.members.push(offer);
        self.room.combine(&allocatables.at(offer).room, i64::min);
        self.limit_usage.raise_to(&allocatables.at(offer).limit_usage);
    }

    pub fn is_discounted(&self) -> bool {
        self.rates.is_some() || self.worth > self.price
    }

    /// About what one more node would add to the bill.
    pub fn net_price(&self, margins: &Margins) -> f64 {
        self.price - self.rates.as_ref().map_or(0.0, |rates| margins.discount(rates))
    }

    /// The commitments that can cover it.
    pub fn commitments(&self) -> impl Iterator<Item = usize> {
        self.rates.iter().flat_map(|rates| &rates.amounts).map(|&(commitment, _)| commitment)
    }

    /// Whether it takes no more of any limit than a more expensive bin type, and adds no more to the
    /// bill however much of each commitment is left.
    pub fn is_as_frugal_as(&self, other: &Self) -> bool {
        self.outlay().is_within(other.outlay())
    }

    fn outlay(&self) -> Outlay<'_> {
        let covered = self.rates.as_deref().map(|rates| (rates, self.price));
        Outlay { covered, limit_usage: &self.limit_usage }
    }

    pub fn lies_in(&self, offers: &FixedBitSet) -> bool {
        self.members.iter().all(|&offer| offers.contains(offer))
    }
}

/// What a node takes of commitments and limits.
#[derive(Clone, Copy)]
struct Outlay<'a> {
    /// Its rates and its full price, if a commitment can cover it.
    covered: Option<(&'a Rates, f64)>,
    limit_usage: &'a LimitUsage,
}

impl Outlay<'_> {
    fn is_within(self, dearer: Self) -> bool {
        let is_as_well_covered = |(theirs, their_price): (&Rates, f64)| {
            self.covered.is_some_and(|(ours, price)| {
                let takes_less =
                    |&(at, most): &(usize, f64)| ours.of(at).is_some_and(|it| it <= most);
                theirs.amounts.iter().all(takes_less)
                    && price - ours.price <= their_price * (1.0 + 1e-13) - theirs.price
            })
        };
        self.limit_usage.is_within(dearer.limit_usage)
            && dearer.covered.is_none_or(is_as_well_covered)
    }
}

/// For each set of offers that pods choose from, what those pods need.
pub(super) type Demands<'a> = BTreeMap<SetId, Vec<&'a Amounts>>;

pub(super) fn demands_by_set(classes: &[PodClass]) -> Demands<'_> {
    let mut demands = Demands::new();
    for class in classes {
        for cell in class.levels.iter().flat_map(|level| level.cells.iter()) {
            demands.entry(cell.offers).or_default().push(&class.demand);
        }
    }
    demands
}

/// For each set that pods choose from, the bin types that lie wholly inside it.
pub(super) fn by_set(
    bin_types: &[BinType],
    places: &Places,
    sets: &PlaceSets,
    demands: &Demands,
) -> Vec<FixedBitSet> {
    let mut by_pool = vec![Vec::new(); places.of_pool.len()];
    bin_types.iter().enumerate().for_each(|(at, bin_type)| by_pool[bin_type.pool].push(at));
    let mut by_set = vec![FixedBitSet::new(); sets.len()];
    for &id in demands.keys() {
        let pools = by_pool.iter().zip(&places.of_pool);
        let near = pools.filter(|&(_, offers)| sets[id].contains_any_in_range(offers.clone()));
        let near = near.flat_map(|(own, _)| own).copied();
        by_set[id.index()].grow(bin_types.len());
        by_set[id.index()].extend(near.filter(|&at| bin_types[at].lies_in(&sets[id])));
    }
    by_set
}

/// Drops each bin type that an earlier one dominates, in both room and use of what nodes share.
pub(crate) fn pareto_front(bin_types: impl IntoIterator<Item = BinType>) -> Vec<BinType> {
    let mut front = ParetoFront::default();
    for bin_type in bin_types {
        if !front.dominates(&bin_type.room, bin_type.outlay()) {
            front.push(bin_type);
        }
    }
    front.kept
}

/// The same for the bin types of some offers, most of which are never made.
pub(super) fn undominated(
    offers: impl IntoIterator<Item = usize>,
    places: &Places,
    allocatables: &NetAllocatables,
) -> Vec<BinType> {
    let mut front = ParetoFront::default();
    for offer in offers {
        let NetAllocatable { room, rates, limit_usage, .. } = allocatables.at(offer);
        let covered = rates.as_deref().map(|rates| (rates, places.offers[offer].price));
        if !front.dominates(room, Outlay { covered, limit_usage }) {
            front.push(BinType::of(offer, places, allocatables));
        }
    }
    front.kept
}

#[derive(Default)]
struct ParetoFront {
    kept: Vec<BinType>,
    /// In each dimension, which is a quick way to say no.
    most_room: Option<Amounts>,
}

impl ParetoFront {
    fn dominates(&self, room: &Amounts, outlay: Outlay<'_>) -> bool {
        let beats = |it: &BinType| room.fits_in(&it.room) && it.outlay().is_within(outlay);
        self.most_room.as_ref().is_some_and(|most| room.fits_in(most))
            && self.kept.iter().rev().any(beats)
    }

    fn push(&mut self, bin_type: BinType) {
        let most_room = self.most_room.get_or_insert_with(|| bin_type.room.clone());
        most_room.combine(&bin_type.room, i64::max);
        self.kept.push(bin_type);
    }
}

pub(super) fn worth_buying(
    places: &Places,
    allocatables: &NetAllocatables,
    sets: &PlaceSets,
    demands: &Demands,
    solver: &Solver,
) -> Vec<BinType> {
    let (pools, policy) = (&places.problem.pools, solver.min_values);
    let min_values: Vec<MinValues> = pools.iter().map(MinValues::of).collect();
    let mut bin_types = Vec::new();

    let dividers = demands.keys().copied();
    for subset in partition_keyed(sets, allocatables.launchable, &places.markets, dividers) {
        let first = &places.offers[subset[0]];
        let mut wanted_by =
            demands.iter().filter(|(set, _)| sets[**set].contains(subset[0])).peekable();
        if wanted_by.peek().is_none() || !min_values[first.pool()].is_empty() {
            continue;
        }
        let plain = undominated(subset.iter().copied(), places, allocatables);
        if first.offering.interruptible && solver.spot.types > 1 {
            let demands = wanted_by.flat_map(|(_, demands)| demands.iter().copied());
            bin_types.extend(diversity::spot_bin_types(
                plain,
                &subset,
                demands,
                solver.spot,
                places,
                allocatables,
            ));
        } else {
            bin_types.extend(plain);
        }
    }

    // `minValues` counts across those subsets, so each set that pods choose from gets bin types of
    // its own.
    for (&set, demands) in demands.iter().filter(|_| min_values.iter().any(|m| !m.is_empty())) {
        for offers in split([sets[set].ones()], |it| places.offers[it].variant) {
            let wanted = &min_values[places.offers[offers[0]].pool()];
            if !wanted.is_empty() {
                bin_types.extend(wanted.bin_types(&offers, demands, policy, places, allocatables));
                // A stock can run out, so there must be bin types that do without.
                let mut unstocked = offers.clone();
                unstocked.retain(|&offer| places.offers[offer].offering.stock().is_none());
                if unstocked.len() < offers.len() {
                    let more = wanted.bin_types(&unstocked, demands, policy, places, allocatables);
                    bin_types.extend(more);
                }
            }
        }
    }

    let mut weights: Vec<i32> =
        bin_types.iter().map(|bin_type| pools[bin_type.pool].weight).collect();
    weights.sort_unstable();
    weights.dedup();
    for bin_type in &mut bin_types {
        bin_type.tier =
            weights.len() - weights.partition_point(|&w| w <= pools[bin_type.pool].weight);
    }
    bin_types
        .sort_by_cached_key(|it| (places.offers[it.members[0]].launch_order(), it.members.clone()));
    bin_types.dedup();
    bin_types
}
