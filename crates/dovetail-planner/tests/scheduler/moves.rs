//! Whole moves, step by step, against the real scheduler and eviction API.
//!
//! A move whose end is valid can still stall halfway, when a replacement pod's rules count pods that
//! have yet to move.

mod driver;
mod running;

use self::{
    driver::{Tally, replay},
    running::{BlindSpot, Running},
};
use crate::{
    Outcome,
    scheduler::{AMPLE_PATIENCE, Scheduler},
    try_seeds,
};

/// Each with part of what Kubernetes says when it catches the fault.
pub const FAULTS: [(BlindSpot, &str); 2] =
    [(BlindSpot::Budgets, "disruption budget"), (BlindSpot::AntiAffinity, "anti-affinity rules")];

#[tokio::test]
async fn kubernetes_accepts_every_step_of_every_move() -> Outcome {
    let (scheduler, mut tally) = (Scheduler::start(AMPLE_PATIENCE).await?, Tally::default());
    try_seeds(async |seed| replay(&scheduler, Running::draw(seed, None)?, &mut tally).await)
        .await?;
    println!("{tally:?}");
    Ok(())
}

pub async fn is_caught(scheduler: &Scheduler, fault: BlindSpot, complaint: &str) -> Outcome<bool> {
    for seed in 0..500 {
        let fleet = Running::draw(seed, Some(fault))?;
        // Many seeds have nothing that the fault touches, and are not worth a replay.
        let is_touched = match fault {
            BlindSpot::Budgets => !fleet.budgets.is_empty(),
            BlindSpot::AntiAffinity => {
                fleet.assess().moves() != Running::draw(seed, None)?.assess().moves()
            }
        };
        if is_touched
            && let Some(words) = replay(scheduler, fleet, &mut Tally::default()).await?
            && words.contains(complaint)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
