//! Assessing the fleet, starting the moves that are due, and saying why other nodes stay.

mod course;
mod findings;
mod marks;
mod moves;

use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::Provider;
use dovetail_metrics::Histogram;
use dovetail_planner::disruption::{Assessment, Cause, SteadyPrices, Validation};
use kube::ResourceExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use self::course::Course;
pub(crate) use self::findings::Findings;
pub(crate) use self::moves::Moves;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::gate::Gate;
use crate::market::instance_types;
use crate::provisioning::snapshot;
use crate::{clock, metrics};

/// Karpenter's name for this loop, in metrics.
const NAME: &str = "disruption";
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// Prices, schedules and deadlines change without any event.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// An assessment that takes longer than this is repeated only as often as a move needs it.
const CHEAP: Duration = Duration::from_millis(20);
/// The loop rests for at least this many times as long as it works.
const REST_RATIO: u32 = 4;

static EVALUATION: Histogram<2> = Histogram::new(
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
    "Time taken to assess the whole fleet.",
    ["reason", "consolidation_type"],
);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let (prices, resolve, courses) = Default::default();
    let mut task = Disruption { context, prices, resolve, courses };
    // The cluster's revision and the time at the last pass, if that left nothing to do.
    let mut settled: Option<(u64, Instant)> = None;
    loop {
        while let Some(ended) = task.courses.try_join_next() {
            report("carrying out a move", ended.map_err(Failure::from));
            settled = None;
        }
        let (revision, began) = (task.context.state().cluster.revision(), Instant::now());
        let mut pause = SHORTEST_PAUSE;
        if settled.is_none_or(|(seen, at)| seen != revision || at.elapsed() >= LONGEST_PAUSE) {
            let outcome = metrics::pass(NAME, task.pass(&mut pause)).await;
            settled = matches!(outcome, Ok(Outlook::Settled)).then_some((revision, began));
            report("disrupting", outcome.map(drop));
        }
        sleep(SHORTEST_PAUSE).await;
        tokio::select! {
            biased;
            // The next move need not wait out the pause.
            Some(ended) = task.courses.join_next() => {
                report("carrying out a move", ended.map_err(Failure::from));
                settled = None;
            }
            () = sleep(pause.saturating_sub(SHORTEST_PAUSE)) => {}
        }
    }
}

/// While it `awaits_move`, a pass has little to start, and the move's end cuts the pause short.
fn pause_after(work: Duration, awaits_move: bool) -> Duration {
    let if_costly = if awaits_move { LONGEST_PAUSE } else { Validation::PERIOD.unsigned_abs() };
    let least = if work <= CHEAP { SHORTEST_PAUSE } else { if_costly };
    (work * REST_RATIO).clamp(least, LONGEST_PAUSE)
}

struct Disruption<P> {
    context: Arc<Context<P>>,
    prices: SteadyPrices,
    resolve: Validation,
    courses: JoinSet<()>,
}

enum Outlook {
    /// Nothing will be due until the cluster changes.
    Settled,
    Unsettled,
}

impl<P: Provider> Disruption<P> {
    async fn pass(&mut self, pause: &mut Duration) -> Result<Outlook, Failure> {
        let context = &self.context;
        marks::lift_abandoned(context).await;
        if context.settings.has(Gate::CapacityBuffer) && !context.state().has_read_buffers {
            // Until then, a node that holds a buffer's room looks empty.
            return Ok(Outlook::Unsettled);
        }
        let began = Instant::now();
        let assessment = assess(context, &mut self.prices).await?;
        let work = began.elapsed();
        EVALUATION.observe(["underutilized", "multi"], work.as_secs_f64());
        *pause = pause_after(work, false);

        // One move starts in a pass, so that the next is planned with its nodes out of the budget.
        let now = clock::now();
        self.resolve.observe(&assessment, now);
        let is_busy = context.state().moves.is_busy();
        let due = self.resolve.removal(&assessment, now).map(|removal| (removal, Vec::new()));
        let due = due.or_else(|| {
            let next = (!is_busy).then(|| self.resolve.next_move(&assessment, now))??;
            Some((next, assessment.next_claims()))
        });
        if let Some((plan, claims)) = due {
            let course = Course::begin(context.clone(), plan).await?;
            self.courses.spawn(course.follow(claims));
        }
        // Nodes that this pass has found empty go beside a move, as soon as a second pass agrees.
        if assessment.moves().iter().all(|one| one.cause != Cause::Empty) {
            *pause = pause_after(work, context.state().moves.is_busy());
        }
        let is_recorded = findings::publish(context, &assessment, is_busy).await;
        let is_settled = is_recorded && assessment.moves().is_empty();
        Ok(if is_settled { Outlook::Settled } else { Outlook::Unsettled })
    }
}

pub(crate) async fn assess<P: Provider>(
    context: &Context<P>,
    prices: &mut SteadyPrices,
) -> Result<Assessment, Failure> {
    let types = instance_types(context).await;
    // A move patches no pod, so it is steered even where that is refused.
    let (cluster, provisioner) = snapshot(context, context.settings.steering);
    let pools = cluster.pools().filter(|pool| {
        pool.spec.as_ref().is_some_and(|spec| !context.serves(&spec.template.spec.node_class_ref))
    });
    let disruptor = (context.settings.disruptor.clone())
        .with_provisioner(provisioner)
        .with_spot_to_spot(context.settings.has(Gate::SpotToSpotConsolidation))
        .with_static_pools(context.settings.has(Gate::StaticCapacity))
        .with_backoff(&context.state().moves.setbacks, clock::now())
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
    fn the_pause_grows_with_the_work() {
        let pause = |millis| pause_after(Duration::from_millis(millis), false).as_secs();
        assert_eq!([1, 200, 5_000, 100_000].map(pause), [2, 15, 20, 60]);
    }

    #[test]
    fn costly_passes_are_rare_while_a_move_must_end_first() {
        let pause = |millis| pause_after(Duration::from_millis(millis), true).as_secs();
        assert_eq!([1, 200].map(pause), [2, 60]);
    }
}
