//! When to assess the fleet again.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::{Assessment, BlockedReason, Cause, Disruptor, MoveExecutor};
use crate::cluster::Cluster;
use crate::config::{TIMINGS, after};

/// Prices, schedules and deadlines change without any event.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// With this many pods, an assessment is costly enough to repeat only as often as a move needs it.
const MANY_PODS: usize = 2000;
/// From this eviction price on, a busy pool is assessed only once in a validation period.
const SLOWEST_PRICE: f64 = 4.0;
/// The most assessments in a row that leave out the search of busy pools.
const LONGEST_REST: f64 = 8.0;

/// How the last assessment went, if there has been one.
#[derive(Clone, Debug, Default)]
pub struct Pace {
    last: Option<Last>,
    /// A search of the busy pools that found no move.
    search: Option<Search>,
}

#[derive(Clone, Debug)]
struct Search {
    valid: Range<Timestamp>,
    reasons: BTreeMap<String, BlockedReason>,
}

#[derive(Clone, Copy, Debug)]
struct Last {
    began: Timestamp,
    revision: u64,
    was_busy: bool,
    outlook: Outlook,
    /// Where pods come and go there is always something new.
    least_pause: SignedDuration,
}

#[derive(Clone, Copy, Debug)]
enum Outlook {
    /// Nothing will be due until the cluster changes.
    Settled,
    /// Some nodes are empty, and can go beside a move.
    Removing,
    Unsettled,
}

impl Pace {
    /// Whether to assess now. If so, the assessment is taken to have begun.
    pub fn begin(&mut self, cluster: &Cluster, moves: &MoveExecutor, now: Timestamp) -> bool {
        let (revision, is_busy) = (cluster.revision(), moves.is_busy(now));
        let is_due = self.last.is_none_or(|last| {
            let pause = match last.outlook {
                Outlook::Settled if last.revision == revision => LONGEST_PAUSE,
                Outlook::Removing => pause(cluster.pod_count(), false),
                _ => pause(cluster.pod_count(), is_busy),
            };
            // The next move need not wait out the pause, nor anything for a clock that was set back.
            now.duration_since(last.began).abs() >= pause.max(last.least_pause)
                || (last.was_busy && !is_busy)
        });
        if is_due {
            let (outlook, least_pause) = (Outlook::Unsettled, SignedDuration::ZERO);
            self.search.take_if(|it| !it.valid.contains(&now));
            self.last =
                Some(Last { began: now, revision, was_busy: is_busy, outlook, least_pause });
        }
        is_due
    }

    /// Spares a disruptor the search of busy pools, if the last is recent enough.
    pub fn spare(&self, disruptor: Disruptor) -> Disruptor {
        Disruptor { recent_reasons: self.search.as_ref().map(|it| it.reasons.clone()), ..disruptor }
    }

    /// Takes in the assessment, once its move has been started and its reasons, or some, recorded.
    pub fn finish(
        &mut self,
        assessment: &Assessment,
        is_recorded: bool,
        moves: &MoveExecutor,
        now: Timestamp,
    ) {
        let Some(last) = &mut self.last else { return };
        last.was_busy = moves.is_busy(now);
        if let Some(price) = assessment.eviction_price {
            // The more evictions cost, the more seldom a move is worth them.
            last.least_pause = TIMINGS.validation.mul_f64((price / SLOWEST_PRICE).clamp(0.0, 1.0));
            if self.search.is_none() && assessment.next_move().is_none() && !last.was_busy {
                let pause = TIMINGS.validation.mul_f64(price.clamp(0.0, LONGEST_REST));
                let reasons = assessment.stays().iter();
                let reasons = reasons.map(|it| (it.node.clone(), it.reason.clone())).collect();
                self.search = Some(Search { valid: now..after(now, pause), reasons });
            }
        }
        last.outlook = match assessment.moves().first() {
            None if is_recorded => Outlook::Settled,
            Some(first) if first.cause == Cause::Empty => Outlook::Removing,
            _ => Outlook::Unsettled,
        };
    }
}

/// The time from one assessment to the next. While it `awaits_move`, one has little to start.
fn pause(pods: usize, awaits_move: bool) -> SignedDuration {
    match (pods >= MANY_PODS, awaits_move) {
        (false, false) => TIMINGS.validation / 3,
        (false, true) | (true, false) => TIMINGS.validation,
        (true, true) => LONGEST_PAUSE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assessments_are_rarer_in_a_large_cluster_and_while_a_move_must_end_first() {
        let pauses = |awaits_move| [100, 50_000].map(|pods| pause(pods, awaits_move).as_secs());
        assert_eq!([pauses(false), pauses(true)], [[5, 15], [15, 60]]);
    }
}
