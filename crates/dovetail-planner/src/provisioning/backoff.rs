//! Slowing down when new nodes keep failing to take the pods that they were bought for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::config::after;

const FIRST_PAUSE: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(30);
/// Longer than any pause plus any launch, so that only a loop that has ended is forgotten.
const MEMORY: SignedDuration = SignedDuration::from_hours(2);

/// Consecutive wasted launches, by shape of pod.
///
/// The first costs no pause, because the planner learns from the node that it got. After that the
/// pause doubles each time.
#[derive(Debug)]
pub struct LaunchBackoff<S> {
    failures: BTreeMap<S, Failures>,
}

#[derive(Clone, Copy, Debug)]
struct Failures {
    count: u32,
    /// When the last node to be counted joined. Only nodes bought since then are a new attempt.
    joined: Timestamp,
    last: Timestamp,
}

impl Failures {
    fn paused_until(self) -> Option<Timestamp> {
        let doublings = self.count.checked_sub(2)?.min(16);
        Some(after(self.last, (FIRST_PAUSE * (1 << doublings)).min(LONGEST_PAUSE)))
    }
}

impl<S> Default for LaunchBackoff<S> {
    fn default() -> Self {
        Self { failures: BTreeMap::new() }
    }
}

impl<S: Ord> LaunchBackoff<S> {
    /// Records that a node took none of the pods of this shape that it was bought for.
    ///
    /// Nodes bought together fail together, and count once.
    pub fn failed(&mut self, shape: S, bought: Timestamp, joined: Timestamp, now: Timestamp) {
        self.failures.retain(|_, failures| now < after(failures.last, MEMORY));
        let first = Failures { count: 0, joined: Timestamp::MIN, last: now };
        let failures = self.failures.entry(shape).or_insert(first);
        if bought > failures.joined {
            *failures = Failures { count: failures.count.saturating_add(1), joined, last: now };
        }
    }

    /// Records that a new node took a pod of this shape.
    pub fn succeeded(&mut self, shape: &S) {
        self.failures.remove(shape);
    }

    /// The shapes to buy nothing for, each with the end of its pause.
    pub fn paused(&self, now: Timestamp) -> impl Iterator<Item = (&S, Timestamp)> {
        let pauses = self.failures.iter();
        pauses.filter_map(move |(shape, failures)| {
            Some((shape, failures.paused_until().filter(|until| now < *until)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    fn pause(backoff: &LaunchBackoff<&str>, now: i64) -> Option<i64> {
        backoff.paused(at(now)).next().map(|(_, until)| at(now).duration_until(until).as_secs())
    }

    #[test]
    fn the_pause_starts_at_the_second_failure_and_doubles_to_a_limit() {
        let mut backoff = LaunchBackoff::default();
        let pauses = (0..8).map(|attempt| {
            let bought = attempt * 2000;
            backoff.failed("web", at(bought), at(bought + 30), at(bought + 60));
            pause(&backoff, bought + 60).unwrap_or(0) / 60
        });
        assert_eq!(pauses.collect::<Vec<_>>(), [0, 1, 2, 4, 8, 16, 30, 30]);
        backoff.succeeded(&"web");
        assert_eq!(pause(&backoff, 14_060), None);
    }

    #[test]
    fn nodes_bought_together_count_once_but_an_overlapping_retry_counts() {
        let mut backoff = LaunchBackoff::default();
        backoff.failed("web", at(0), at(30), at(60));
        backoff.failed("web", at(1), at(35), at(65));
        assert_eq!(pause(&backoff, 65), None);
        backoff.failed("web", at(31), at(61), at(91));
        assert_eq!(pause(&backoff, 91), Some(60));
        assert_eq!(pause(&backoff, 151), None);
    }
}
