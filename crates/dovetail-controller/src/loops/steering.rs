//! Taking the steps that lead pods to their planned nodes.

mod tolerations;

use std::sync::Arc;
use std::time::Duration;

use dovetail_kube::events::about;
use dovetail_kube::{ApiError, Draft, version};
use dovetail_metrics::Counter;
use dovetail_planner::annotations::Nomination;
use dovetail_planner::steering::{self, SteeringAction};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::PatchParams;
use tokio::time::{sleep, timeout};

pub(super) use self::tolerations::probe;
use crate::context::Context;
use crate::error::report;

/// A burst of changes is left to gather, so that it costs one pass.
const SHORTEST_GATHERING: Duration = Duration::from_millis(100);
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
/// Within those limits, changes gather this long for each pending pod.
const GATHERING_PER_POD: Duration = Duration::from_micros(100);
/// Deadlines pass without any event.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

static TIMEOUTS: Counter<0> = Counter::new(
    "dovetail_steering_timeouts_total",
    "Nodes opened at their deadline, without all of their planned pods.",
    [],
);

pub(super) async fn run(context: Arc<Context>) {
    context.registry.add(&TIMEOUTS, [], 0);
    context.registry.add(&tolerations::REFUSALS, [], 0);
    loop {
        pass(&context).await;
        let pending =
            context.cache().planner.cluster.pending_pods().count().try_into().unwrap_or(u32::MAX);
        sleep((GATHERING_PER_POD * pending).clamp(SHORTEST_GATHERING, LONGEST_GATHERING)).await;
        let _ = timeout(LONGEST_PAUSE, context.wakers.steering.notified()).await;
    }
}

async fn pass(context: &Context) {
    let mut nominated = Vec::new();
    let closed;
    let actions = {
        let mut cache = context.cache();
        for claim in
            cache.claims.all().into_iter().filter(|it| context.serves(&it.spec.node_class_ref))
        {
            if claim.annotations().contains_key(Nomination::ANNOTATION) {
                nominated.push((Arc::clone(&claim), cache.node_of(&claim)));
            }
        }
        closed = cache.nodes.store().state_filter(steering::is_closed);
        cache.planner.steer(&nominated, &closed, context.now())
    };
    for outcome in join_all(actions.into_iter().map(|action| take(context, action))).await {
        report("steering", outcome);
    }
}

async fn take(context: &Context, action: SteeringAction<'_>) -> Result<(), ApiError> {
    match action {
        SteeringAction::Update { node, updated, timed_out } => {
            Draft::edited(Arc::new(node.clone()), *updated).save(&context.api).await?;
            if timed_out {
                context.registry.inc(&TIMEOUTS, []);
                let message = "opened to all pods, because its planned pods were not bound in time";
                context.events.warning(about(node), "SteeringTimedOut", message);
            }
        }
        SteeringAction::Admit { pod, taint_value } => {
            let patched =
                tolerations::add(context, &pod, taint_value, &PatchParams::default()).await?;
            context.api.await_cache::<Pod>(version(&patched)).await;
        }
        SteeringAction::Settle { claim, node, placed, stranded } => {
            // Before the nomination goes, since that is what lets these pods be bought for again.
            context.cache().planner.backoff.record(claim, node, &placed, &stranded, context.now());
            let mut claim = Draft::of(claim);
            claim.annotations_mut().remove(Nomination::ANNOTATION);
            claim.save(&context.api).await?;
        }
    }
    Ok(())
}
