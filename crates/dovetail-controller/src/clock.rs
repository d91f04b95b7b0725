//! The time of day, and how long computing takes.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::error::Failure;

/// What a computation takes on a virtual clock, during which the world moves on.
const VIRTUAL_COMPUTE_TIME: Duration = Duration::from_millis(200);

/// Where the controller gets the time. By default, from the system.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock(Option<(Timestamp, Instant)>);

impl Clock {
    /// A clock that reads `start` now and follows Tokio's. On a paused runtime, nothing then depends
    /// on the speed of the processor.
    pub fn virtual_from(start: Timestamp) -> Self {
        Self(Some((start, Instant::now())))
    }

    /// The time of day.
    pub fn now(self) -> Timestamp {
        self.0.map_or_else(Timestamp::now, |(start, began)| start + began.elapsed())
    }

    /// The time left before `time`, or zero. Capped at a day, which timers can always hold.
    pub(crate) fn until(self, time: Timestamp) -> Duration {
        let left = Duration::try_from(self.now().duration_until(time)).unwrap_or_default();
        left.min(Duration::from_hours(24))
    }

    /// The seconds that have passed since `time`, or zero if another clock has put it in the future.
    pub(crate) fn seconds_since(self, time: Timestamp) -> f64 {
        self.now().duration_since(time).as_secs_f64().max(0.0)
    }

    /// Runs a long computation where it holds up no other task.
    pub(crate) async fn compute<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        if self.0.is_none() {
            return Ok(tokio::task::spawn_blocking(work).await?);
        }
        sleep(VIRTUAL_COMPUTE_TIME).await;
        Ok(work())
    }
}
