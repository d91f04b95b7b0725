//! What a pool's recent past says of its near future.

use std::collections::{BTreeMap, VecDeque};

use dovetail_api::labels::NODE_POOL;
use jiff::{SignedDuration, Timestamp};

use crate::cluster::Cluster;
use crate::config::after;

/// A pool is busy if pods have left it by themselves in this many separate minutes...
const BUSY_MINUTES: usize = 3;
/// ...of this span. A scale-down or rollout that is over in two minutes does not make it so.
const WINDOW: SignedDuration = SignedDuration::from_mins(30);
/// Evicting each of a pool's pods once adds this much to its backlog of evictions.
const BACKLOG_PER_TURNOVER: SignedDuration = SignedDuration::from_hours(28);
/// The backlog at which evictions are dearest. More than this is forgiven.
const FULL_BACKLOG: SignedDuration = SignedDuration::from_hours(24);
/// What an eviction must save with no backlog and with a full one, in average pods' hourly costs.
/// Even the first must save something, since the nodes that a move fills then stay for a while.
const EVICTION_PRICES: (f64, f64) = (0.8, 10.0);

/// A pool is growing if it has had to buy nodes this many times...
const PURCHASES: usize = 3;
/// ...further apart than the batches of one burst...
const APART: SignedDuration = SignedDuration::from_secs(15);
/// ...within this span.
const GROWTH_WINDOW: SignedDuration = SignedDuration::from_mins(5);

/// The pools that keep buying nodes for new pods.
pub(super) fn growing_pools(cluster: &Cluster, now: Timestamp) -> impl Iterator<Item = String> {
    let mut purchases = BTreeMap::<&str, Vec<Timestamp>>::new();
    for machine in cluster.machines.iter() {
        let claim = machine
            .claim
            .filter(|it| it.disruption.replaces.is_empty() && it.disruption.filled.is_none());
        let created = claim.and_then(|it| it.created).filter(|at| now < after(*at, GROWTH_WINDOW));
        if let Some((created, pool)) = created.zip(machine.label(NODE_POOL)) {
            purchases.entry(pool).or_default().push(created);
        }
    }
    purchases.into_iter().filter_map(|(pool, mut times)| {
        times.sort_unstable();
        times.dedup_by(|next, kept| *next < after(*kept, APART));
        (times.len() >= PURCHASES).then(|| pool.to_owned())
    })
}

/// The pods that have lately left one pool.
#[derive(Clone, Debug, Default)]
pub(super) struct Churn {
    /// The latest departures that were a minute or more apart, oldest first.
    departures: VecDeque<Timestamp>,
    /// When the backlog of evictions will have run off.
    backlog_until: Timestamp,
}

impl Churn {
    /// Notes that a pod has finished, or was scaled in or rolled out.
    pub(super) fn record_departure(&mut self, now: Timestamp) {
        let is_apart = |last: &Timestamp| last.duration_until(now).abs().as_mins() > 0;
        if self.departures.back().is_none_or(is_apart) {
            self.departures.push_back(now);
            self.departures.drain(..self.departures.len().saturating_sub(BUSY_MINUTES));
        }
    }

    /// Notes that a move has taken one of the pool's `pods`.
    pub(super) fn record_eviction(&mut self, pods: usize, now: Timestamp) {
        let share = BACKLOG_PER_TURNOVER / i32::try_from(pods.max(1)).unwrap_or(i32::MAX);
        self.backlog_until =
            after(self.backlog_until.max(now), share).min(after(now, FULL_BACKLOG));
    }

    /// What each eviction must save, in average pods' hourly costs, if the pool is busy.
    ///
    /// There the waste that a move removes comes back, so moves would never end. The price rises
    /// until they evict each pod a little less than once a day, or it can rise no more.
    pub(super) fn eviction_price(&self, now: Timestamp) -> Option<f64> {
        let first = self.departures.front().filter(|_| self.departures.len() == BUSY_MINUTES)?;
        let backlog = now.duration_until(self.backlog_until).div_duration_f64(FULL_BACKLOG);
        let (least, most) = EVICTION_PRICES;
        (now < after(*first, WINDOW)).then(|| least + (most - least) * backlog.clamp(0.0, 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    fn departing(seconds: impl Iterator<Item = i64>) -> Churn {
        let mut churn = Churn::default();
        seconds.for_each(|second| churn.record_departure(at(second)));
        churn
    }

    #[test]
    fn a_burst_of_departures_does_not_make_a_pool_busy_and_a_trickle_does_for_a_while() {
        assert_eq!(departing(0..120).eviction_price(at(120)), None);
        let trickle = departing((0..=120).step_by(60));
        assert_eq!(
            [120, 1799, 1800].map(|it| trickle.eviction_price(at(it)).is_some()),
            [true, true, false]
        );
    }

    #[test]
    fn evictions_raise_the_price_of_the_next_up_to_a_limit_and_time_lowers_it() {
        let price_after = |evictions, hours: i64| {
            let mut churn = departing((0..5).map(|minute| hours * 3600 + (minute - 4) * 60));
            (0..evictions).for_each(|_| churn.record_eviction(280, at(0)));
            (churn.eviction_price(at(hours * 3600)).unwrap() * 100.0).round()
        };
        assert_eq!([0, 120, 240, 9999].map(|it| price_after(it, 0)), [80.0, 540.0, 1000.0, 1000.0]);
        assert_eq!([12, 24].map(|it| price_after(9999, it)), [540.0, 80.0]);
    }
}
