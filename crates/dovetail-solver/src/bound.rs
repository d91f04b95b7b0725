//! A cost below which no plan can place the same pods.
//!
//! The bound looks at every offer that labels, taints and volumes allow, so it holds whatever the
//! weights, preferences, `minValues` and types of last resort.

mod knapsack;
mod multipliers;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rust_decimal::{RoundingStrategy, prelude::FromPrimitive};

use self::{knapsack::knapsack_bound, multipliers::Multipliers};
use crate::{
    Decimal,
    amounts::approximate,
    budget::WorkBudget,
    commitments::PLACES,
    model::{BinType, CounterKind, Model, PodClass, SetId, pareto_front, partition, select},
    pack::{Item, LpRelaxation},
};

/// Covers the rounding in sums of floating-point prices.
const ROUNDING_MARGIN: f64 = 1.0 - 1e-9;

/// A bound at this fraction of the plan's cost says all that anyone needs to know.
const CLOSE_ENOUGH: f64 = 0.99;

/// Tuning the multipliers gets this many steps at any effort.
const LEAST_TUNING: u64 = 200_000;

/// The bound for a plan that leaves out this many pods of each group, and costs about `cost`.
pub(crate) fn lower_bound(
    model: &Model,
    unplaced: &[u32],
    cost: f64,
    budget: &WorkBudget,
) -> Decimal {
    if cost == 0.0 {
        return Decimal::ZERO;
    }
    let placed = |group: usize| model.problem.groups[group].count - unplaced[group];
    let groups: Vec<usize> = (0..model.classes.len()).filter(|&group| placed(group) > 0).collect();
    let classes: Vec<&PodClass> = groups.iter().map(|&group| &model.classes[group]).collect();

    let feasible_sets: IndexSet<SetId> = classes.iter().map(|class| class.feasible).collect();
    let bin_types = cheapest_bin_types(model, &feasible_sets);
    let allowed: Vec<FixedBitSet> = feasible_sets
        .iter()
        .map(|&feasible| select(&bin_types, |bin_type| bin_type.lies_in(&model.sets[feasible])))
        .collect();
    let items: Vec<Item> = classes.iter().map(|class| item(model, class, &feasible_sets)).collect();
    let holders = |item: usize| {
        let Item { allowed: set, demand, .. } = &items[item];
        allowed[*set].ones().filter(|&bin_type| demand.fits_in(&bin_types[bin_type].room))
    };
    let least_price = |bin_type: usize| {
        model.places.offers[bin_types[bin_type].members[0]].offering.least_price()
    };

    // Pods that no existing node could take must be paid for in any plan.
    let may_stay: Vec<bool> =
        classes.iter().map(|class| model.fits_existing(class, class.feasible)).collect();
    let counted = |item: usize| (item, placed(groups[item]));
    let unavoidable: Vec<_> = (0..items.len()).filter(|&it| !may_stay[it]).map(counted).collect();
    let buyable = may_stay.contains(&true).then(|| {
        Vec::from_iter((0..items.len()).filter(|&it| holders(it).next().is_some()).map(counted))
    });

    let mut relaxation = LpRelaxation::new(&bin_types, &allowed, &items);
    // The least that the pods cost at some prices. Below `goal`, a costlier bound is tried too.
    let mut least_cost = |prices: Vec<f64>, goal: f64, work: &mut WorkBudget| {
        relaxation.prices = prices;
        let bounds = [&unavoidable].into_iter().chain(&buyable).map(|item_counts| {
            let duals = relaxation.solve(&items, item_counts, work);
            let values =
                item_counts.iter().map(|&(it, _)| relaxation.item_value(&duals, &items, it));
            let values: Vec<f64> = values.collect();
            let valued = || item_counts.iter().zip(values.iter().copied());
            let mut total: f64 =
                valued().map(|(&(_, count), value)| value * f64::from(count)).sum();
            let staying = valued().filter(|((item, _), _)| may_stay[*item]);
            let staying: Vec<_> =
                staying.map(|(&(item, _), value)| (classes[item], value)).collect();
            work.spend(8 * item_counts.len() + staying.len() * model.free.len());
            if staying.is_empty() && total < goal {
                let item_counts: Vec<(&Item, u32)> =
                    item_counts.iter().map(|&(item, count)| (&items[item], count)).collect();
                let (prices, work) = (&relaxation.prices, &mut budget.fraction(0.3));
                let tighter =
                    knapsack_bound(&bin_types, prices, &allowed, &item_counts, values, work);
                total = total.max(tighter);
            }
            total * ROUNDING_MARGIN - absorbed_by_existing(model, &staying) / ROUNDING_MARGIN
        });
        bounds.fold(0.0, f64::max)
    };
    let mut multipliers = Multipliers::new(model, &bin_types);
    let work = &mut budget.another(budget.left() / 5 + LEAST_TUNING);
    multipliers.tune(|prices, work| least_cost(prices, 0.0, work), work);
    let credit = multipliers.credit();
    let relaxed = least_cost(multipliers.prices(), cost * CLOSE_ENOUGH + credit, work) - credit;
    let relaxed = Decimal::from_f64(relaxed.max(0.0)).unwrap_or_default();

    if bin_types.iter().any(|bin_type| bin_type.rates.is_some()) {
        let below = relaxed.trunc_with_scale(PLACES) - Decimal::new(1, PLACES);
        return below.max(Decimal::ZERO).normalize();
    }
    // Every plan's cost is a whole number of the prices' last digit, so rounding up is safe.
    let digits = (0..bin_types.len()).map(|bin_type| least_price(bin_type).normalize().scale());
    let digits = digits.max().unwrap_or(0);
    let relaxed = relaxed.round_dp_with_strategy(digits, RoundingStrategy::AwayFromZero);
    let one_node = unavoidable.iter().filter_map(|&(item, _)| holders(item).next());
    one_node.max().map_or(relaxed, |bin_type| least_price(bin_type).max(relaxed)).normalize()
}

/// The offers that no cheaper one beats for any of these pods, cheapest first.
fn cheapest_bin_types(model: &Model, feasible_sets: &IndexSet<SetId>) -> Vec<BinType> {
    let Model { places, allocatables, sets, .. } = model;
    let by_price = |&offer: &usize| places.offers[offer].offering.least_price();
    let mut bin_types = Vec::new();
    for mut subset in partition(sets, allocatables.launchable, feasible_sets.iter().copied()) {
        if feasible_sets.iter().any(|&feasible| sets[feasible].contains(subset[0])) {
            // Launch order differs only for types of last resort, bands and guesses.
            subset.sort_by_key(by_price);
            let unlimited = |offer| {
                let bin_type = BinType::of(offer, places, allocatables);
                let is_stock = |(limit, _): &(usize, i64)| model.limits.stocks().contains(limit);
                BinType {
                    price: approximate(by_price(&offer)),
                    limit_usage: bin_type.limit_usage.iter().filter(is_stock).collect(),
                    ..bin_type
                }
            };
            bin_types.extend(pareto_front(subset.into_iter().map(unlimited)));
        }
    }
    bin_types.sort_by_key(|bin_type| by_price(&bin_type.members[0]));
    bin_types
}

/// A class as an item. Of its rules only those remain that no order of arrival gets round: that two
/// pods with the same host port or anti-affinity never share a node.
fn item(model: &Model, class: &PodClass, feasible_sets: &IndexSet<SetId>) -> Item {
    let capped = class
        .required
        .caps
        .iter()
        .map(|cap| cap.counter)
        .chain(class.required.exclusions.iter().copied());
    let exclusive = capped.filter(|&counter| {
        let is_symmetric = !matches!(model.counters[counter].kind, CounterKind::Spread(_));
        is_symmetric && model.counters[counter].topology.is_none() && class.adds_to(counter)
    });
    let mut ceilings = Vec::from_iter(exclusive.map(|counter| (counter.index(), 1)));
    ceilings.sort_unstable();
    let allowed = feasible_sets.get_index_of(&class.feasible).unwrap_or(0);
    Item { demand: class.demand.clone(), allowed, adds: ceilings.clone(), ceilings }
}

/// At most how much of these pods' dual value the existing nodes could take.
fn absorbed_by_existing(model: &Model, pods: &[(&PodClass, f64)]) -> f64 {
    let absorbed = |(node, free): (usize, &crate::amounts::Amounts)| {
        // By any one resource, a node holds no more than its room at the best rate.
        let mut rates = vec![0.0_f64; free.len()];
        let mut any = false;
        for (class, dual_value) in pods.iter().filter(|(_, dual_value)| *dual_value > 0.0) {
            if class.demand.fits_in(free) && model.has_node(class.feasible, node) {
                any = true;
                rates
                    .iter_mut()
                    .zip(class.demand.iter())
                    .for_each(|(rate, &amount)| *rate = rate.max(dual_value / amount as f64));
            }
        }
        let limits = rates.iter().zip(free.iter()).map(|(rate, &room)| rate * room as f64);
        if any { limits.fold(f64::INFINITY, f64::min) } else { 0.0 }
    };
    model.free.iter().enumerate().map(absorbed).sum()
}
