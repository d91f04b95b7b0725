#![doc = include_str!("../README.md")]

mod driver;
mod ideal;
mod outcome;
mod prices;
mod recording;
mod trace;

use dovetail_controller::Settings;
use dovetail_manifests::Platform;

pub use self::ideal::Sample;
pub use self::outcome::{BilledNode, Outcome, Run, Waits, WorkloadTotals};
pub use self::recording::{RecordError, Recording, is_recording, record};
pub use self::trace::{Trace, TraceError};
use crate::prices::Prices;

/// Why a replay did not reach the end of its trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its runtime could not be made.
    #[error("cannot start the replay")]
    Start(#[from] std::io::Error),
    /// The controller stopped, for this reason.
    #[error("the controller stopped: {0}")]
    Controller(String),
}

/// Plays a trace on a cluster that has only the `platform` at first. `progress` is told of each
/// second of the trace as it is reached.
///
/// Call it outside any Tokio runtime. It replaces the clock and the registry of `settings`.
pub fn replay(
    platform: &Platform,
    trace: &Trace,
    settings: Settings,
    progress: impl FnMut(u32),
) -> Result<Outcome, Error> {
    let prices = Prices::of(platform);
    std::thread::scope(|scope| {
        let samples = scope.spawn(|| ideal::samples(platform, trace, &prices));
        let record = driver::play(platform, trace, settings, progress)?;
        let samples = samples.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(Outcome::new(&record, samples, trace, &prices))
    })
}
