//! Running first fit again in other orders, when limits or topology make pods compete.

use fastrand::Rng;

use super::{
    PartialSolution,
    first_fit::Heuristics,
    order::{by_urgency, largest_first, targets_first},
};
use crate::{budget::WorkBudget, model::Model, solution::Solution};

/// Restarts rarely find anything after this many.
const MAX_RESTARTS: usize = 24;

fn usual_order(model: &Model) -> Vec<usize> {
    targets_first(model, &by_urgency(model, largest_first(model)))
}

/// First-fit decreasing.
pub(crate) fn first_fit(model: &Model) -> Solution {
    let mut partial = PartialSolution::new(model, false);
    partial.place_all(&usual_order(model), Heuristics::default(), &mut WorkBudget::new(0, None));
    partial.solution
}

/// The solution with the lowest penalties, among `best` and as many restarts as the budget allows.
pub(crate) fn place_most(model: &Model, mut best: Solution, budget: &mut WorkBudget) -> Solution {
    let mut best_score = best.score(model);
    let mut crowded_out = best.crowded_out(model);
    let mut rng = Rng::with_seed(0);
    for restart in 0..MAX_RESTARTS {
        if !crowded_out.contains(&true) || budget.is_spent() {
            break;
        }
        let mut groups = largest_first(model);
        let mut heuristics = Heuristics::default();
        match restart {
            // Under a limit, the smallest pods make the most of the room.
            0 => groups.reverse(),
            1 => heuristics.scatter = true,
            2 => groups.sort_by_key(|&group| !crowded_out[group]),
            _ => {
                rng.shuffle(&mut groups);
                groups.sort_by_key(|&group| restart % 2 == 0 && !crowded_out[group]);
                let rotation = Some(rng.u16(..).into());
                heuristics = Heuristics { scatter: rng.bool(), rotation };
            }
        }
        let order = if restart < 3 {
            targets_first(model, &by_urgency(model, groups))
        } else {
            groups.sort_by_key(|&group| model.classes[group].rank);
            groups
        };

        let mut partial = PartialSolution::new(model, true);
        budget.spend(partial.copy_cost());
        partial.place_all(&order, heuristics, budget);
        let score = partial.solution.score(model);
        if score.penalties < best_score.penalties {
            crowded_out = partial.solution.crowded_out(model);
            (best, best_score) = (partial.solution, score);
        }
    }
    best
}

/// Places pods that were left out, if packing has made room for any.
pub(crate) fn place_more(model: &Model, solution: &Solution) -> Option<Solution> {
    if solution.unplaced.iter().all(|&left| left == 0) {
        return None;
    }
    let mut order = usual_order(model);
    order.retain(|&group| solution.unplaced[group] > 0);
    let mut partial = PartialSolution::resume(model, solution);
    partial
        .place_all(&order, Heuristics::default(), &mut WorkBudget::new(0, None))
        .then_some(partial.solution)
}
