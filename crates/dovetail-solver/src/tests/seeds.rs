//! Runs a check on many seeds, and names every seed that fails it.

use std::{
    env,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

/// The one seed to run, if `DOVETAIL_SEED` gives it.
pub fn chosen_seed() -> Option<u64> {
    setting("DOVETAIL_SEED")
}

/// Seeds `0..default`, unless `DOVETAIL_SEEDS` gives another count or one is chosen.
fn seeds(default: u64) -> Range<u64> {
    chosen_seed().map_or(0..setting("DOVETAIL_SEEDS").unwrap_or(default), |seed| seed..seed + 1)
}

/// Fails if the check fails or panics for any seed.
pub fn for_each_seed(default: u64, mut check: impl FnMut(u64) -> Result<(), String>) {
    const SHOWN: usize = 20;
    let failures: Vec<_> = seeds(default)
        .filter_map(|seed| {
            let outcome = catch_unwind(AssertUnwindSafe(|| check(seed)));
            let fault = outcome.unwrap_or_else(|_| Err("panicked".to_owned())).err()?;
            Some(format!("DOVETAIL_SEED={seed}: {fault}"))
        })
        .collect();
    let shown = failures[..failures.len().min(SHOWN)].join("\n");
    assert!(failures.is_empty(), "{} seeds fail:\n{shown}", failures.len());
}
