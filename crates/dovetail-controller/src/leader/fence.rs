//! Whether this process may write, to the cluster or to the cloud.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::context::lock;

/// How long a write may be on its way: as long as the Lease outlasts the tenure.
const FLIGHT_TIME: Duration = Duration::from_secs(5);

/// Stands around each write, so that a leader that wakes from a pause writes nothing, whichever
/// of its tasks runs first. It starts closed.
#[derive(Clone, Default)]
pub(crate) struct Fence {
    right: Arc<Mutex<Right>>,
    /// When work was last cut short.
    last_doubt: Arc<Mutex<Option<Instant>>>,
}

/// Work that may have a write on its way. Unless it is finished, that write may still arrive.
struct Unfinished<'a>(Option<&'a Fence>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some(fence) = self.0 {
            *lock(&fence.last_doubt) = Some(Instant::now());
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Right {
    #[default]
    None,
    Until(Instant),
    Unlimited,
}

#[derive(Debug, thiserror::Error)]
#[error("only the leader may write")]
pub(crate) struct NotLeader;

impl Fence {
    pub fn open(&self) {
        *lock(&self.right) = Right::Unlimited;
    }

    pub fn open_until(&self, end: Instant) {
        *lock(&self.right) = Right::Until(end);
    }

    pub fn close(&self) {
        *lock(&self.right) = Right::None;
    }

    fn check(&self) -> Result<(), NotLeader> {
        match *lock(&self.right) {
            Right::Unlimited => Ok(()),
            Right::Until(end) if Instant::now() < end => Ok(()),
            Right::Until(_) | Right::None => Err(NotLeader),
        }
    }

    /// Does work for as long as the fence is open. It is asked each time that the work wakes, since
    /// lookups, pacing and retries can put any time between its start and a write.
    pub async fn while_open<T>(&self, work: impl Future<Output = T>) -> Result<T, NotLeader> {
        let mut work = pin!(work);
        let step = poll_fn(|context| match self.check() {
            Ok(()) => work.as_mut().poll(context).map(Ok),
            Err(error) => Poll::Ready(Err(error)),
        });
        step.await
    }

    /// As [`while_open`](Self::while_open), for one write, which the next leader must not overtake.
    pub async fn around<T>(&self, write: impl Future<Output = T>) -> Result<T, NotLeader> {
        let mut unfinished = Unfinished(Some(self));
        let outcome = self.while_open(write).await?;
        unfinished.0.take();
        Ok(outcome)
    }

    /// Waits until every write that was cut short has had time to arrive.
    pub async fn settle(&self) {
        let last_doubt = *lock(&self.last_doubt);
        if let Some(at) = last_doubt {
            sleep_until(at + FLIGHT_TIME).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_outlasts_the_tenure_never_wakes_and_is_waited_for() {
        let (fence, began, second) = (Fence::default(), Instant::now(), Duration::from_secs(1));
        fence.open_until(began + second * 2);
        assert!(fence.around(sleep(second)).await.is_ok());
        fence.settle().await;
        assert_eq!(began.elapsed(), second);

        let mut has_written = false;
        let paced = async {
            sleep(second * 2).await;
            has_written = true;
        };
        assert!(fence.around(paced).await.is_err() && !has_written);
        fence.settle().await;
        assert_eq!(began.elapsed(), second * 8);
    }
}
