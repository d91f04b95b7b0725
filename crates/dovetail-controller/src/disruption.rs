//! Assessing the fleet, starting the moves that are due, and saying why other nodes stay.

mod actions;
mod execution;
mod findings;
mod marks;

use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::Provider;
use dovetail_metrics::Histogram;
use dovetail_planner::disruption::{Assessment, Cause, SteadyPrices, Validation};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

pub(crate) use self::execution::run as execute;
pub(crate) use self::findings::Findings;
pub(crate) use self::marks::restore;
use crate::Gate;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::market::instance_types;
use crate::provisioning::snapshot;
use crate::{clock, metrics};

/// Karpenter's name for this loop, in metrics.
const NAME: &str = "disruption";
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Prices, schedules and deadlines change without any event.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// With this many pods, an assessment is costly enough to repeat only as often as a move needs it.
const MANY_PODS: usize = 2000;

static EVALUATION: Histogram<2> = Histogram::new(
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
    "Time taken to assess the whole fleet.",
    ["reason", "consolidation_type"],
);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let (prices, validation) = Default::default();
    let mut task = Disruption { context: context.clone(), prices, validation };
    let is_busy = || context.state().moves.is_busy(clock::now());
    let (mut last, mut began, mut outlook) = (None, Instant::now(), Outlook::Unsettled);
    loop {
        let revision = context.state().cluster.revision();
        let now = (revision, is_busy());
        let is_due = last.is_none_or(|(revision, was_busy)| {
            let pods = context.state().cluster.pod_count();
            let pause = match outlook {
                Outlook::Settled if revision == now.0 => LONGEST_PAUSE,
                Outlook::Removing => pause(pods, false),
                _ => pause(pods, now.1),
            };
            // The next move need not wait out the pause.
            began.elapsed() >= pause || (was_busy && !now.1)
        });
        if is_due {
            began = Instant::now();
            let outcome = metrics::pass(NAME, task.pass()).await;
            outlook = *outcome.as_ref().unwrap_or(&Outlook::Unsettled);
            last = Some((now.0, is_busy()));
            report("disrupting", outcome.map(drop));
        }
        sleep(SHORTEST_PAUSE).await;
    }
}

/// The time from one assessment to the next. While it `awaits_move`, one has little to start.
fn pause(pods: usize, awaits_move: bool) -> Duration {
    let period = Validation::PERIOD.unsigned_abs();
    match (pods >= MANY_PODS, awaits_move) {
        (false, false) => period / 3,
        (false, true) | (true, false) => period,
        (true, true) => LONGEST_PAUSE,
    }
}

struct Disruption<P> {
    context: Arc<Context<P>>,
    prices: SteadyPrices,
    validation: Validation,
}

#[derive(Clone, Copy)]
enum Outlook {
    /// Nothing will be due until the cluster changes.
    Settled,
    /// Some nodes are empty, and can go beside a move.
    Removing,
    Unsettled,
}

impl<P: Provider> Disruption<P> {
    async fn pass(&mut self) -> Result<Outlook, Failure> {
        let context = &self.context;
        // Until buffers are read, a node that holds their room looks empty. Until a move's taints
        // show, its nodes are not counted against their budgets.
        let lacks_buffers =
            context.settings.has(Gate::CapacityBuffer) && !context.state().has_read_buffers;
        if lacks_buffers || context.state().moves.is_tainting() {
            return Ok(Outlook::Unsettled);
        }
        let began = Instant::now();
        let assessment = assess(context, &mut self.prices).await?;
        EVALUATION.observe(["underutilized", "multi"], began.elapsed().as_secs_f64());

        // One move starts in a pass, so that the next is planned with its nodes out of the budget.
        let now = clock::now();
        self.validation.observe(&assessment, now);
        let is_busy = context.state().moves.is_busy(now);
        let due = self.validation.removal(&assessment, now).map(|removal| (removal, Vec::new()));
        let due = due.or_else(|| {
            let next = (!is_busy).then(|| self.validation.next_move(&assessment, now))??;
            Some((next, assessment.next_claims()))
        });
        if let Some((plan, claims)) = due {
            context.state().moves.start(plan, claims, now);
            context.wakers.moves.notify_one();
        }
        let is_recorded = findings::publish(context, &assessment, is_busy).await;
        Ok(match assessment.moves().first() {
            None if is_recorded => Outlook::Settled,
            Some(first) if first.cause == Cause::Empty => Outlook::Removing,
            _ => Outlook::Unsettled,
        })
    }
}

pub(crate) async fn assess<P: Provider>(
    context: &Context<P>,
    prices: &mut SteadyPrices,
) -> Result<Assessment, Failure> {
    let types = instance_types(context).await;
    // A move adds no toleration, so it is steered even where that is refused.
    let (cluster, provisioner) = snapshot(context, context.settings.steering);
    let pools = cluster.pools().filter(|pool| {
        pool.spec.as_ref().is_some_and(|spec| !context.serves(&spec.template.spec.node_class_ref))
    });
    let disruptor = (context.settings.disruptor.clone())
        .with_provisioner(provisioner)
        .with_safety(context.settings.safety)
        .with_spot_to_spot(context.settings.has(Gate::SpotToSpotConsolidation))
        .with_static_pools(context.settings.has(Gate::StaticCapacity))
        .with_backoff(context.state().moves.backoff().clone())
        .with_foreign_pools(pools.map(ResourceExt::name_any));
    let (mut remembered, now) = (std::mem::take(prices), clock::now());
    let work = move || (remembered.assess(&disruptor, &cluster, &types, now), remembered);
    let assessment;
    (assessment, *prices) = clock::compute(work).await?;
    Ok(assessment)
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
