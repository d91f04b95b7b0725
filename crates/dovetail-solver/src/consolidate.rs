//! The search behind [`repack`](crate::repack): which nodes to retire, and what replaces them.
//!
//! Candidates are ranked by how far their price exceeds the [`ideal_costs`] of their pods.
//! [`selection`] picks sets of them, [`simulation`] solves for the pods of each set, and every move
//! that is accepted updates the fleet's [`state`]. A *host* is an index into that state's nodes.

mod colocation;
mod ideal_costs;
mod selection;
mod simulation;
mod state;

use self::{
    ideal_costs::IdealCosts,
    selection::MoveSelection,
    state::{FillPolicy, FleetState},
};
use crate::{
    model::PoolOfferings,
    repack::{Fleet, Move, Repacker, Repacking},
};

pub(crate) fn consolidate(
    repacker: &Repacker,
    fleet: &Fleet,
    on_move: &mut dyn FnMut(&Move),
) -> Repacking {
    let offerings = PoolOfferings::of(&fleet.problem);
    let ideal_costs = IdealCosts::of(fleet, &offerings, &repacker.solver);
    let start = FleetState::new(fleet, &offerings, &ideal_costs, repacker.min_saving);
    if fleet.is_large() {
        return MoveSelection::new(repacker, start, FillPolicy::Tight, false, on_move).run().0;
    }
    // Filling a node spares its pods an eviction, but whatever room is left on it stays wasted.
    // Only the end of a series shows which matters more.
    let run = |fill_policy| {
        MoveSelection::new(repacker, start.clone(), fill_policy, true, &mut |_| {}).run()
    };
    let mut best = run(FillPolicy::Any);
    if best.0.moves.iter().any(|one| !one.is_forced) {
        for other in [FillPolicy::Tight, FillPolicy::Never].map(run) {
            if other.1 > best.1 {
                best = other;
            }
        }
    }
    best.0.moves.iter().for_each(on_move);
    best.0
}
