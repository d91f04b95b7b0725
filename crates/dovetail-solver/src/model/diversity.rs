//! Bin types that leave a launch other instance types to fall back on: for `minValues`, and for
//! spot capacity.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{BinType, NetAllocatables, Places, bin_types::undominated, pareto_front};
use crate::{
    MinValuesPolicy, Pool, SpotPolicy,
    amounts::{Amounts, approximate},
};

/// How many distinct values of which labels a pool's launches must keep open.
pub(crate) struct MinValues<'p>(Vec<(&'p str, usize)>);

/// The values seen so far among some offers.
pub(crate) struct DistinctValues<'a> {
    wanted: &'a [(&'a str, usize)],
    seen: Vec<FxHashSet<&'a str>>,
}

impl<'p> MinValues<'p> {
    pub fn of(pool: &'p Pool) -> Self {
        let wanted = pool.requirements.iter().filter_map(|r| Some((r.key(), r.min_values()?)));
        // A single launchable offer already has one value of whatever the pool requires.
        Self(wanted.filter(|&(_, values)| values > 1).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn distinct_values(&self) -> DistinctValues<'_> {
        DistinctValues { wanted: &self.0, seen: vec![FxHashSet::default(); self.0.len()] }
    }

    /// Bin types among `offers` whose members have the values wanted.
    pub(super) fn bin_types(
        &self,
        offers: &[usize],
        demands: &[&Amounts],
        policy: MinValuesPolicy,
        places: &Places,
        allocatables: &NetAllocatables,
    ) -> Vec<BinType> {
        let holding = |offers: &[usize], load: &Amounts| {
            let mut holders =
                offers.iter().copied().filter(|&o| load.fits_in(&allocatables.at(o).room));
            let first = holders.next()?;
            let (mut bin_type, mut distinct_values) =
                (BinType::of(first, places, allocatables), self.distinct_values());
            distinct_values.add(first, places);
            for offer in holders {
                if distinct_values.is_met() {
                    break;
                }
                if distinct_values.add(offer, places) {
                    bin_type.admit(offer, allocatables);
                }
            }
            Some((bin_type, distinct_values.is_met()))
        };
        let rooms: IndexSet<&Amounts, FxBuildHasher> =
            offers.iter().map(|&offer| &allocatables.at(offer).room).collect();
        // A commitment can make an offer the best buy although cheaper ones hold as much.
        let covered = offers.iter().filter(|&&offer| allocatables.at(offer).rates.is_some());
        let covered = undominated(covered.copied(), places, allocatables);
        let led_by = |first: &BinType| {
            let later = &offers[offers.partition_point(|&offer| offer < first.members[0])..];
            let is_alike =
                |&it: &usize| places.offers[it].instance_type.last_resort == first.last_resort;
            holding(&later[..later.partition_point(is_alike)], &first.room)
        };
        let varied = rooms.into_iter().filter_map(|room| holding(offers, room));
        let varied = varied.chain(covered.iter().filter_map(led_by)).filter(|(_, is_met)| *is_met);
        let mut bin_types: Vec<BinType> = varied.map(|(bin_type, _)| bin_type).collect();
        bin_types.sort_by_key(|bin_type| bin_type.members[0]);
        let mut bin_types = pareto_front(bin_types);

        for demand in demands {
            if !bin_types.iter().any(|bin_type| demand.fits_in(&bin_type.room))
                && let Some((bin_type, is_met)) = holding(offers, demand)
                && (is_met || policy == MinValuesPolicy::BestEffort)
            {
                bin_types.push(bin_type);
            }
        }
        bin_types
    }
}

impl<'a> DistinctValues<'a> {
    /// Counts an offer, and says whether it brings a value that was still lacking.
    pub fn add(&mut self, offer: usize, places: &'a Places) -> bool {
        let mut helps = false;
        for (&(key, wanted), seen) in self.wanted.iter().zip(&mut self.seen) {
            helps |=
                seen.len() < wanted && places.label(offer, key).is_some_and(|v| seen.insert(v));
        }
        helps
    }

    pub fn is_met(&self) -> bool {
        self.shortfalls().next().is_none()
    }

    /// Each key that lacks values, with how many it needs and has.
    pub fn shortfalls(&self) -> impl Iterator<Item = (&'a str, usize, usize)> {
        let counts = self.wanted.iter().zip(&self.seen);
        let counts = counts.map(|(&(key, wanted), seen)| (key, wanted, seen.len()));
        counts.filter(|(_, wanted, seen)| seen < wanted)
    }
}

/// Shrinks the spot bin types of some interchangeable offers until enough instance types of about
/// their price hold them. One that cannot be diversified stays only for pods that no other holds.
pub(super) fn spot_bin_types<'a>(
    plain: Vec<BinType>,
    subset: &[usize],
    demands: impl Iterator<Item = &'a Amounts>,
    policy: SpotPolicy,
    places: &Places,
    allocatables: &NetAllocatables,
) -> Vec<BinType> {
    let mut bin_types: Vec<BinType> = plain
        .iter()
        .filter_map(|bin_type| diversified(bin_type, subset, policy, places, allocatables))
        .collect();
    let uncovered: Vec<&Amounts> = demands
        .filter(|demand| !bin_types.iter().any(|bin_type| demand.fits_in(&bin_type.room)))
        .collect();
    bin_types.extend(
        plain.into_iter().filter(|bin_type| uncovered.iter().any(|d| d.fits_in(&bin_type.room))),
    );
    bin_types
}

fn diversified(
    bin_type: &BinType,
    subset: &[usize],
    policy: SpotPolicy,
    places: &Places,
    allocatables: &NetAllocatables,
) -> Option<BinType> {
    let span = approximate(policy.price_span);
    let shortfall = |offer: usize| bin_type.room.share_of(&allocatables.at(offer).room).max(1.0);
    let is_near = |&&offer: &&usize| {
        let offer = &places.offers[offer];
        offer.instance_type.last_resort == bin_type.last_resort
            && offer.price <= bin_type.price * span
    };
    let from = subset.partition_point(|&offer| offer <= bin_type.members[0]);
    let instance_type = |offer: usize| places.offers[offer].choice.instance_type;
    let mut shrunk = bin_type.clone();
    let mut has_enough_with = |offer: usize| {
        if shrunk.members.iter().all(|&member| instance_type(member) != instance_type(offer)) {
            shrunk.admit(offer, allocatables);
        }
        shrunk.members.len() == policy.types
    };
    // Those that cost no room come first, and then those that cost the least.
    let near = || subset[from..].iter().take_while(is_near).copied();
    let mut roomy = near().filter(|&offer| bin_type.room.fits_in(&allocatables.at(offer).room));
    if !roomy.any(&mut has_enough_with) {
        let mut near: Vec<(f64, usize)> = near().map(|offer| (shortfall(offer), offer)).collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.into_iter().find(|&(_, offer)| has_enough_with(offer))?;
    }
    // If a cheaper type holds the shrunk load, the span is measured from that type's price.
    let cheapest =
        subset.iter().find(|&&offer| shrunk.room.fits_in(&allocatables.at(offer).room))?;
    let ceiling = places.offers[*cheapest].price * span;
    let within_span = shrunk.members.iter().all(|&offer| places.offers[offer].price <= ceiling);
    // Near a limit, the node does without the types that would pass it.
    within_span.then(|| BinType { limit_usage: bin_type.limit_usage.clone(), ..shrunk })
}
