//! What a replay cost, in money and in disruption.

use dovetail_api::labels;
use dovetail_planner::pricing;
use dovetail_sim::world::Machine;
use dovetail_solver::Decimal;
use jiff::Timestamp;

use crate::driver::{Record, START};
use crate::ideal::Sample;
use crate::prices::Prices;
use crate::trace::{Kind, Trace};

/// The result of a replay. Times are in seconds from the trace's start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// What the nodes cost, by the second from launch to termination or to the trace's end.
    pub bill: Decimal,
    /// The sum over time of the samples' lower bounds.
    pub ideal_bill: Decimal,
    /// How many pods were evicted, preempted or ended with their nodes. Daemons are not counted.
    pub evictions: usize,
    /// How many of them were Jobs'.
    pub jobs_evicted: usize,
    /// How many pods waited five minutes or more, and never got a node.
    pub unserved: usize,
    /// The time for which the trace wants its pods, summed.
    pub pod_seconds: u64,
    /// How long pods waited for a node.
    pub waits: Waits,
    /// Every node, in order of launch.
    pub nodes: Vec<BilledNode>,
    /// Every workload, in order of name.
    pub workloads: Vec<WorkloadTotals>,
    /// What the trace wants, in order of time.
    pub samples: Vec<Sample>,
}

/// Percentiles of the seconds from a pod's creation until it is bound. A pod that never is counts
/// with the time that it had waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waits {
    /// The median.
    pub p50: u32,
    /// The 95th percentile.
    pub p95: u32,
    /// The longest.
    pub max: u32,
}

/// One machine on the bill.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BilledNode {
    /// Its pool's name.
    pub pool: String,
    /// Its instance type.
    pub instance_type: String,
    /// Its zone.
    pub zone: String,
    /// Its capacity type.
    pub capacity_type: String,
    /// What it costs an hour.
    pub price: Decimal,
    /// When it was launched.
    pub start: u32,
    /// When it was terminated, or the trace ended.
    pub end: u32,
}

/// One workload's part in a replay.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkloadTotals {
    /// Its name in the trace.
    pub name: String,
    /// Its share of the bill, by what its pods request and for how long.
    pub cost: Decimal,
    /// How many of its pods were evicted.
    pub evictions: usize,
}

fn cost(hourly: Decimal, start: u32, end: u32) -> Decimal {
    hourly * Decimal::from(end - start) / Decimal::from(3600)
}

impl BilledNode {
    fn new(machine: &Machine, trace: &Trace, prices: &Prices<'_>) -> Self {
        let label = |key| machine.labels.get(key).cloned().unwrap_or_default();
        let second = |time: Timestamp| {
            u32::try_from(time.duration_since(START).as_secs()).unwrap_or(0).min(trace.seconds())
        };
        Self {
            pool: label(labels::NODE_POOL),
            instance_type: label(labels::INSTANCE_TYPE),
            zone: label(labels::ZONE),
            capacity_type: label(labels::CAPACITY_TYPE),
            // It was bought from the same catalog, which therefore has its price.
            price: prices.hourly(machine).unwrap_or_default(),
            start: second(machine.instance.launched_at),
            end: machine.ended_at.map_or(trace.seconds(), second),
        }
    }
}

impl Outcome {
    pub(crate) fn new(
        mut record: Record,
        samples: Vec<Sample>,
        trace: &Trace,
        prices: &Prices<'_>,
    ) -> Self {
        let mut nodes: Vec<_> =
            record.machines.iter().map(|it| BilledNode::new(it, trace, prices)).collect();
        nodes.sort_by_key(|node| node.start);
        let bill: Decimal = nodes.iter().map(|node| cost(node.price, node.start, node.end)).sum();
        let ideal_bill: Decimal =
            samples.iter().map(|it| cost(it.lower_bound, it.start, it.end)).sum();

        record.waits.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (record.waits.len() * percent).div_ceil(100);
            record.waits.get(rank.saturating_sub(1)).copied().unwrap_or(0)
        };
        let waits = Waits { p50: percentile(50), p95: percentile(95), max: percentile(100) };

        let mut seconds = vec![0; trace.workloads.len()];
        for pod in &trace.pods {
            seconds[pod.workload] += u64::from(pod.end.unwrap_or(trace.seconds()) - pod.start);
        }
        let weights = (trace.workloads.iter().zip(&seconds))
            .map(|(workload, seconds)| pricing::weight(&workload.requests()) * *seconds as f64);
        let total: f64 = weights.clone().sum();
        let workloads =
            trace.workloads.iter().zip(weights).enumerate().map(|(index, (it, weight))| {
                WorkloadTotals {
                    name: it.name.clone(),
                    cost: (bill * Decimal::try_from(weight / total).unwrap_or_default())
                        .round_dp(6),
                    evictions: record.evictions.get(&index).copied().unwrap_or(0),
                }
            });
        let of_jobs = record.evictions.iter().filter(|it| trace.workloads[*it.0].kind == Kind::Job);
        Self {
            bill: bill.round_dp(6),
            ideal_bill: ideal_bill.round_dp(6),
            evictions: record.evictions.values().sum(),
            jobs_evicted: of_jobs.map(|(_, evictions)| evictions).sum(),
            unserved: record.unserved,
            pod_seconds: seconds.iter().sum(),
            waits,
            nodes,
            workloads: workloads.collect(),
            samples,
        }
    }

    /// What the nodes cost an hour on average, between two seconds.
    pub fn hourly_cost(&self, start: u32, end: u32) -> Decimal {
        let overlap = |node: &BilledNode| node.end.min(end).saturating_sub(node.start.max(start));
        let sum: Decimal =
            self.nodes.iter().map(|node| node.price * Decimal::from(overlap(node))).sum();
        sum.checked_div(end.saturating_sub(start).into()).unwrap_or_default().round_dp(6)
    }
}
