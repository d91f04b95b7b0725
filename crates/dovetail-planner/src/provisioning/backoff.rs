//! Slowing down when new nodes keep failing to take the pods that they were bought for.

use dovetail_api::NodeClaim;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use crate::backoff::{Backoff, Schedule};

const SCHEDULE: Schedule = Schedule {
    // The planner learns from the first node that it gets.
    free: 1,
    first: SignedDuration::from_mins(1),
    longest: SignedDuration::from_mins(30),
    // Longer than any launch, so that only a loop that has ended is forgotten.
    memory: SignedDuration::from_mins(90),
};

/// Consecutive wasted launches, by shape of pod, each with when its node joined.
#[derive(Debug)]
pub struct LaunchBackoff<S>(Backoff<S, Timestamp>);

impl<S: Ord> Default for LaunchBackoff<S> {
    fn default() -> Self {
        Self(Backoff::new(SCHEDULE))
    }
}

impl<S: Ord + Copy> LaunchBackoff<S> {
    /// Records of which shapes a new node has taken a pod, and of which it has taken none although
    /// it was bought for them.
    pub fn record(
        &mut self,
        claim: &NodeClaim,
        node: &Node,
        placed: &[S],
        stranded: &[S],
        now: Timestamp,
    ) {
        let [bought, joined] = [&claim.metadata, &node.metadata]
            .map(|metadata| metadata.creation_timestamp.as_ref().map_or(now, |time| time.0));
        placed.iter().for_each(|shape| self.0.succeeded(shape));
        stranded.iter().for_each(|shape| self.failed(*shape, bought, joined, now));
    }

    /// Nodes bought together fail together, so only one bought since the last joined counts.
    fn failed(&mut self, shape: S, bought: Timestamp, joined: Timestamp, now: Timestamp) {
        if self.0.note(&shape).is_none_or(|last_joined| bought > *last_joined) {
            self.0.failed(shape, joined, now);
        }
    }

    /// The shapes to buy nothing for, each with the end of its pause.
    pub fn paused(&self, now: Timestamp) -> impl Iterator<Item = (&S, Timestamp)> {
        self.0.waiting(now)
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
        backoff.0.succeeded(&"web");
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
