//! The real controller in a simulated world, on a virtual clock.
//!
//! A seed decides a whole history: the workload, the limits, and two minutes of churn, crashes,
//! lagging watches and failing calls. Some invariants must hold at every step, and the rest once
//! the faults have stopped. `DOVETAIL_HISTORIES=0..10000` chooses the seeds.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking, as tests do")]

mod cloud;
mod cluster;
mod history;
mod invariants;
mod network;
mod scenario;
mod selector;
mod server;
mod store;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use self::history::{Outcome, Planted};

const USUAL_SEEDS: Range<u64> = 0..200;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DOVETAIL_HISTORIES") else { return USUAL_SEEDS };
    let range = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    range.expect("DOVETAIL_HISTORIES must be a range, such as 0..10000")
}

/// Each history has a thread of its own, and so a fresh clock and fresh jitter.
fn play(seed: u64, planted: Option<Planted>) -> Outcome {
    let run = move || {
        fastrand::seed(seed);
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(history::play(seed, planted))
    };
    std::thread::spawn(run).join().unwrap_or_else(|_| panic!("history {seed} panicked"))
}

#[test]
fn every_history_keeps_the_invariants() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let broken = mine.take_while(|seed| seeds.contains(seed)).filter_map(|seed| {
            let Outcome { violation, trace } = play(seed, None);
            if seeds.end - seeds.start == 1 {
                println!("{}", trace.join("\n"));
            }
            Some(format!("history {seed}: {}", violation?))
        });
        broken.collect::<Vec<_>>()
    };
    let broken: Vec<String> = std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(broken.is_empty(), "run one seed alone to see its trace:\n{}", broken.join("\n"));
}

#[test]
fn a_seed_decides_its_history() {
    for seed in 0..5 {
        let (first, second) = (play(seed, None).trace, play(seed, None).trace);
        let parting = first.iter().zip(&second).find(|(a, b)| a != b);
        assert_eq!((parting, first.len()), (None, second.len()), "history {seed}");
    }
}

#[test]
fn planted_faults_are_caught() {
    for (planted, symptom) in [
        (Planted::TrustsItsCache, "exceeded"),
        (Planted::ListsNoMachines, "orphaned"),
        (Planted::KeepsNodeFinalizers, "stuck"),
        (Planted::HoldsNoElection, "without the Lease"),
    ] {
        let mut violations = (0..300).filter_map(|seed| play(seed, Some(planted)).violation);
        assert!(violations.any(|violation| violation.contains(symptom)), "{planted:?} went unseen");
    }
}
