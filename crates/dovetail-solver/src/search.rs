//! The steps from a model to its best solution.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use crate::{
    Decimal,
    amounts::MAX_ROOM,
    budget::WorkBudget,
    construct,
    launch::Launches,
    model::{CounterId, Model},
    pack::{pack_new_nodes, retype_new_nodes},
    solution::{Penalties, Solution},
};

/// Limits are loosened by this factor rather than lifted, so that they still bound the work.
const LOOSENING: i64 = 16;

/// The most searches that are made again without some offers.
const MAX_SUSPECTS: usize = 10;

/// How often pods that were left out are offered the room that packing has freed.
const MAX_REFILLS: usize = 12;

/// The best solution that the budget reaches. It never ranks below first fit.
pub(crate) fn best_solution(model: &mut Model, budget: &WorkBudget) -> Solution {
    let baseline = first_fit(model);
    let loose = under_looser_limits(model, &baseline, budget);
    let loose = loose.filter(|loose| rank(model, loose) <= rank(model, &baseline));
    loose.unwrap_or_else(|| improve(model, baseline, budget))
}

/// Construction is wasteful, so it can run into a limit that a good packing stays well within. This
/// is the best solution under looser limits, if it keeps the real ones.
fn under_looser_limits(
    model: &mut Model,
    baseline: &Solution,
    budget: &WorkBudget,
) -> Option<Solution> {
    let has_limits = model.limits.all.len() > model.limits.stocks().len();
    if !has_limits || budget.is_cancelled() || !baseline.crowded_out(model).contains(&true) {
        return None;
    }
    let mut real = model.headroom.clone();
    for (limit, left) in model.headroom.left.iter_mut().enumerate() {
        if !model.limits.stocks().contains(&limit) {
            *left = left.saturating_mul(LOOSENING).min(MAX_ROOM);
        }
    }
    let loose = improve(model, first_fit(model), budget);
    model.headroom = real.clone();
    loose.bin_types.iter().for_each(|&bin_type| real.take(&model.bin_types[bin_type], 1));
    real.left.iter().all(|&left| left >= 0).then_some(loose)
}

/// First-fit decreasing, with each node bought as what adds the least to the bill.
pub(crate) fn first_fit(model: &Model) -> Solution {
    let solution = construct::first_fit(model);
    if !model.has_discounts() {
        return solution;
    }
    // Other types may leave more of the limits.
    let retyped = retype_new_nodes(model, &solution);
    construct::place_more(model, &retyped).unwrap_or(retyped)
}

/// As [`best_solution`], for a caller that has the solution of first fit already.
pub(crate) fn improve(model: &Model, baseline: Solution, budget: &WorkBudget) -> Solution {
    let fullest = construct::place_most(model, baseline.clone(), &mut budget.fraction(0.5));
    let mut best = pack_and_refill(model, &fullest, budget);
    // Finding a pod a node is worth far more searching than saving the last cent on it.
    let share = if best.crowded_out(model).contains(&true) { 1.0 } else { 0.02 };
    if let Some(better) = construct::search_exhaustively(model, &best, &mut budget.fraction(share))
    {
        best = pack_and_refill(model, &better, &budget.fraction(0.1));
    }
    if rank(model, &baseline) < rank(model, &best) { baseline } else { best }
}

/// Packing frees some of the limits, and packing the pods that this lets in frees more.
fn pack_and_refill(model: &Model, start: &Solution, budget: &WorkBudget) -> Solution {
    let mut best = pack_new_nodes(model, start, budget);
    for round in 1..=MAX_REFILLS {
        let Some(fuller) = construct::place_more(model, &best) else { break };
        best = match round == MAX_REFILLS || budget.is_cancelled() {
            true => fuller,
            false => pack_new_nodes(model, &fuller, &budget.fraction(0.5 / round as f64)),
        };
    }
    best
}

/// The objective, with exact prices where the search compares rounded ones.
fn rank(model: &Model, solution: &Solution) -> (Penalties, Decimal, usize) {
    (
        solution.score(model).penalties,
        Launches::of(model, solution).cost(),
        solution.bin_types.len(),
    )
}

/// The offers in domains that hold back a spread only because some *other* pod might get a node
/// there. Such a domain stays empty of the spread's pods for ever, so it is better left unopened.
fn stalling_offers(model: &Model, solution: &Solution) -> FixedBitSet {
    let (offers, sets) = (model.places.offers.len(), &model.sets);
    let mut stalling = FixedBitSet::new();
    let mut seen = BTreeSet::new();
    let waiting = model.classes.iter().zip(&solution.unplaced).filter(|(_, left)| **left > 0);
    for (class, _) in waiting {
        for spread in &class.required.spreads {
            let counter = &model.counters[spread.counter];
            if !seen.insert((counter.topology, class.feasible, &class.demand)) {
                continue;
            }
            let holds = |&offer: &usize| {
                offer < offers && class.demand.fits_in(&model.allocatables.at(offer).room)
            };
            let own = sets[class.feasible].ones().filter(holds).chain(sets[sets.nodes].ones());
            let own: BTreeSet<usize> =
                own.filter_map(|place| counter.domain(place, sets)).collect();
            let is_foreign = |domain: usize| {
                !own.contains(&domain) && spread.domains.binary_search(&domain).is_ok()
            };
            if !own.is_empty() {
                stalling.extend(
                    (0..offers)
                        .filter(|&offer| counter.domain(offer, sets).is_some_and(is_foreign)),
                );
            }
        }
    }
    stalling
}

/// Sets of offers that would run a daemon which some pod's rules are about. The model takes such a
/// daemon to be wherever it could be, so the pods may fare better if some of them are not launched.
fn offers_with_counted_daemons(model: &Model, solution: &Solution) -> Vec<FixedBitSet> {
    let counters = |is_chosen: fn(u32) -> bool| -> BTreeSet<_> {
        let classes = model.classes.iter().zip(&solution.unplaced);
        let chosen = classes.filter(|(_, left)| is_chosen(**left));
        let all = chosen.flat_map(|(class, _)| class.required.counters());
        all.filter(|&counter| !model.counters[counter].daemons.is_empty()).collect()
    };
    let offers_of = |counters: &BTreeSet<CounterId>| -> FixedBitSet {
        let sets = counters.iter().flat_map(|&counter| &model.counters[counter].daemons);
        sets.flat_map(|&offers| model.sets[offers].ones()).collect()
    };
    let waiting = counters(|left| left > 0);
    let mut suspects = vec![offers_of(&waiting), offers_of(&counters(|_| true))];
    // For pods that are left out, it is worth sparing one domain at a time, or all but one.
    for &id in &waiting {
        let (counter, offers) = (&model.counters[id], offers_of(&[id].into()));
        let mut by_domain = BTreeMap::<_, FixedBitSet>::new();
        for offer in offers.ones() {
            by_domain.entry(counter.domain(offer, &model.sets)).or_default().grow_and_insert(offer);
        }
        for inside in by_domain.into_values() {
            suspects.extend([offers.difference(&inside).collect(), inside]);
        }
        suspects.push(offers);
    }
    suspects
}

/// Sets of offers without which a better solution may be found.
pub(crate) fn suspect_offers(model: &Model, solution: &Solution) -> Vec<FixedBitSet> {
    let mut suspects: Vec<FixedBitSet> = Vec::new();
    let all = [stalling_offers(model, solution)].into_iter();
    for mut offers in all.chain(offers_with_counted_daemons(model, solution)) {
        offers.grow(model.places.len());
        let leaves_some = !model.sets[model.allocatables.launchable].is_subset(&offers);
        let may_help = leaves_some || solution.unplaced.iter().any(|&left| left > 0);
        if may_help && !offers.is_clear() && !suspects.iter().any(|it| it.ones().eq(offers.ones()))
        {
            suspects.push(offers);
        }
    }
    suspects.truncate(MAX_SUSPECTS);
    suspects
}

/// Whether a solution is better than one of another model of the same problem. It leaves out other
/// pods only to place more, or more urgent ones.
pub(crate) fn outdoes(ours: (&Model, &Solution), theirs: (&Model, &Solution)) -> bool {
    let (score, other) = (ours.1.score(ours.0), theirs.1.score(theirs.0));
    // Scores count tiers, which are numbered alike only if neither model lacks one.
    let are_comparable =
        ours.1.unplaced == theirs.1.unplaced && ours.0.tiers.len() == theirs.0.tiers.len();
    score.penalties.unplaced < other.penalties.unplaced || (are_comparable && score.beats(&other))
}
