//! Waiting for a burst of pods to end, so that they are planned together.

use jiff::{SignedDuration, Timestamp};

use crate::config::after;

/// A window that closes once nothing has arrived for a while, or when it has been open too long.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    idle: SignedDuration,
    latest_close: Timestamp,
    last_arrival: Timestamp,
}

impl Batch {
    /// Opens a window on its first arrival.
    pub fn open(now: Timestamp, idle: SignedDuration, max: SignedDuration) -> Self {
        Self { idle, latest_close: after(now, max), last_arrival: now }
    }

    /// Records another arrival.
    pub fn extend(&mut self, now: Timestamp) {
        self.last_arrival = now;
    }

    /// When the window closes if nothing more arrives.
    pub fn closes_at(&self) -> Timestamp {
        after(self.last_arrival, self.idle).min(self.latest_close)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn arrivals_keep_a_batch_open_up_to_its_maximum() {
        let seconds = SignedDuration::from_secs;
        let mut batch = Batch::open(at(0), seconds(2), seconds(10));
        assert_eq!(batch.closes_at(), at(2));
        batch.extend(at(1));
        assert_eq!(batch.closes_at(), at(3));
        batch.extend(at(9));
        assert_eq!(batch.closes_at(), at(10));
    }
}
