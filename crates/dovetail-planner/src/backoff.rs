//! Spacing out attempts that keep failing.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::config::after;

/// How the wait after a failure grows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    /// This many failures in a row cost no wait.
    pub free: u32,
    /// The first wait. Each later one is twice the last.
    pub first: SignedDuration,
    pub longest: SignedDuration,
    /// Failures are forgotten this long after their wait has ended.
    pub memory: SignedDuration,
}

/// Exponential back-off by key, with a note of each key's last failure.
#[derive(Clone, Debug)]
pub struct Backoff<K, N = ()> {
    schedule: Schedule,
    failures: BTreeMap<K, Failures<N>>,
}

#[derive(Clone, Debug)]
struct Failures<N> {
    count: u32,
    until: Timestamp,
    note: N,
}

impl<K: Ord> Default for Backoff<K> {
    /// For requests: from a second to a minute.
    fn default() -> Self {
        let [first, longest, memory] = [1, 60, 600].map(SignedDuration::from_secs);
        Self::new(Schedule { free: 0, first, longest, memory })
    }
}

impl<K: Ord, N> Backoff<K, N> {
    pub(crate) fn new(schedule: Schedule) -> Self {
        Self { schedule, failures: BTreeMap::new() }
    }

    /// Records a failure, and returns when the next attempt may be made.
    pub fn failed(&mut self, key: K, note: N, now: Timestamp) -> Timestamp {
        let Schedule { free, first, longest, memory } = self.schedule;
        self.failures.retain(|_, failures| now < after(failures.until, memory));
        let earlier = self.failures.get(&key).map_or(0, |failures| failures.count);
        let wait = earlier.checked_sub(free).map(|doublings| first * (1 << doublings.min(16)));
        let until = after(now, wait.unwrap_or_default().min(longest));
        self.failures.insert(key, Failures { count: earlier.saturating_add(1), until, note });
        until
    }

    /// Forgets a key's failures.
    pub fn succeeded<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.failures.remove(key);
    }

    /// When the key's wait ends, if it is waiting.
    pub fn waits_until<Q: Ord + ?Sized>(&self, key: &Q, now: Timestamp) -> Option<Timestamp>
    where
        K: Borrow<Q>,
    {
        self.failures.get(key).map(|failures| failures.until).filter(|until| now < *until)
    }

    pub(crate) fn note<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&N>
    where
        K: Borrow<Q>,
    {
        self.failures.get(key).map(|failures| &failures.note)
    }

    pub(crate) fn waiting(&self, now: Timestamp) -> impl Iterator<Item = (&K, Timestamp)> {
        let ends = self.failures.iter().map(|(key, failures)| (key, failures.until));
        ends.filter(move |(_, until)| now < *until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn the_wait_for_a_request_doubles_from_a_second_to_a_minute() {
        let (mut backoff, mut now) = (Backoff::default(), 0);
        for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
            assert_eq!(backoff.waits_until("a", at(now)), None);
            assert_eq!(backoff.failed("a", (), at(now)), at(now + seconds));
            assert_eq!(backoff.waits_until("a", at(now)), Some(at(now + seconds)));
            now += seconds;
        }
        backoff.succeeded("a");
        assert_eq!(backoff.failed("a", (), at(now)), at(now + 1));
        assert_eq!(backoff.failed("a", (), at(now + 700)), at(now + 701), "it has been forgotten");
    }
}
