//! Waits for conditions, so that tests need no fixed pauses.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::Error;

/// How long a wait lasts. Only failing tests pay it, so it allows for a badly overloaded machine.
pub const DEADLINE: Duration = Duration::from_secs(300);

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Polls until `holds` is true. `what` names the condition in the error after [`DEADLINE`].
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) -> Result<(), Error> {
    some(what, async || holds().await.then_some(())).await
}

/// Polls until `probe` finds a value, for at most [`DEADLINE`].
pub async fn some<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> Result<T, Error> {
    some_within(DEADLINE, what, probe).await
}

/// Polls until `probe` finds a value, for at most `limit`.
pub async fn some_within<T>(
    limit: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> Result<T, Error> {
    let mut pace = Pace::new(what, limit);
    loop {
        if let Some(value) = pace.attempt(probe()).await? {
            return Ok(value);
        }
    }
}

/// Spaces out attempts and ends them at a deadline. A loop over this is `Send`, which the compiler
/// cannot prove of an async closure.
pub(crate) struct Pace<'a> {
    what: &'a str,
    limit: Duration,
    started: Instant,
    pause: Duration,
}

impl<'a> Pace<'a> {
    pub(crate) fn new(what: &'a str, limit: Duration) -> Self {
        Self { what, limit, started: Instant::now(), pause: Duration::ZERO }
    }

    pub(crate) async fn attempt<T>(&mut self, probe: impl Future<Output = T>) -> Result<T, Error> {
        sleep(self.pause).await;
        let (began, deadline) = (Instant::now(), self.started + self.limit);
        let outcome = timeout_at(deadline, probe).await.ok().filter(|_| began < deadline);
        // A costly probe or a long wait polls less often, to leave the processor to what it awaits.
        let slack = (self.started.elapsed() / 10).clamp(POLL_INTERVAL, Duration::from_millis(500));
        self.pause = (began.elapsed() * 3).clamp(slack, Duration::from_secs(3));
        outcome.ok_or_else(|| Error::Timeout { what: self.what.to_owned(), waited: self.limit })
    }
}
