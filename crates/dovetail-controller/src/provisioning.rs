//! Batching pending pods, planning, and creating the NodeClaims.

mod reasons;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_metrics::{Gauge, Histogram};
use dovetail_planner::annotations::Nomination;
use dovetail_planner::cluster::{Cluster, Shape};
use dovetail_planner::provisioning::{Batch, Decision, Provisioner};
use futures::future::{join, join_all};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use self::reasons::Overlooked;
use crate::clock;
use crate::context::{Context, until};
use crate::error::{Failure, report};
use crate::launches::{self, NotCreated, Turn};
use crate::market::instance_types;
use crate::metrics;
use crate::state::State;
use crate::steering::{self, Probe};

/// Karpenter's name for this loop, in metrics.
const NAME: &str = "provisioner";
/// Pods that stay pending are planned again this often, since prices and capacity change unseen.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

static DURATION: Histogram<1> = Histogram::new(
    "karpenter_scheduler_scheduling_duration_seconds",
    "Time taken to make a plan.",
    ["controller"],
);
static QUEUE_DEPTH: Gauge<1> =
    Gauge::new("karpenter_scheduler_queue_depth", "Pending pods at the last plan.", ["controller"]);
static UNSCHEDULABLE: Gauge<1> = Gauge::new(
    "karpenter_scheduler_unschedulable_pods_count",
    "Pods for which the last plan found no node.",
    ["controller"],
);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let mut task =
        Provisioning { context, probe: Probe::default(), overlooked: Overlooked::default() };
    loop {
        await_batch(&task.context).await;
        report("provisioning", metrics::pass(NAME, task.pass()).await);
    }
}

pub(crate) async fn await_batch<P>(context: &Context<P>) {
    let Context { wakers, settings, .. } = context;
    tokio::select! {
        biased;
        () = wakers.arrival.notified() => {}
        () = wakers.replan.notified() => {}
        () = sleep(RETRY_INTERVAL) => {}
    }
    let mut batch = Batch::open(clock::now(), settings.batch_idle, settings.batch_max);
    while clock::now() < batch.closes_at() {
        if timeout(until(batch.closes_at()), wakers.arrival.notified()).await.is_ok() {
            batch.extend(clock::now());
        }
    }
}

struct Provisioning<P> {
    context: Arc<Context<P>>,
    probe: Probe,
    overlooked: Overlooked,
}

impl<P: Provider> Provisioning<P> {
    async fn pass(&mut self) -> Result<(), Failure> {
        let context = self.context.clone();
        QUEUE_DEPTH.set([NAME], context.state().cluster.pending_pods().count() as f64);
        if !has_work(&context.state()) {
            UNSCHEDULABLE.set([NAME], 0.0);
            return Ok(());
        }
        self.probe.check(&context).await;
        let turn = launches::turn(&context).await?;
        let types = instance_types(&context).await;

        let now = clock::now();
        let paused: HashMap<Shape, Timestamp> =
            context.state().backoff.paused(now).map(|(shape, until)| (*shape, until)).collect();
        let (cluster, provisioner) = snapshot(&context, steering::is_worthwhile(&context));
        let decision = clock::compute(move || provisioner.decide(&cluster, &types)).await?;
        DURATION.observe([NAME], clock::seconds_since(now));
        let unplanned = decision.unplanned().iter().filter(|some| !some.reason.is_silent());
        UNSCHEDULABLE.set([NAME], unplanned.map(|some| some.pods.len() as f64).sum());

        carry_out(&context, turn, &decision).await;
        reasons::explain(&context, &decision, &paused);
        self.overlooked.report(&context, &decision);
        Ok(())
    }
}

async fn carry_out<P: Provider>(context: &Context<P>, mut turn: Turn<'_, P>, decision: &Decision) {
    let launches = decision.launches_in_stock();
    let claims: Vec<NodeClaim> = launches.iter().map(|launch| launch.node_claim()).collect();
    if !claims.is_empty() {
        let pods: usize = launches.iter().map(|launch| launch.pods().len()).sum();
        let (hourly_cost, lower_bound) = (decision.plan().cost(), decision.plan().lower_bound());
        tracing::info!(pods, nodes = claims.len(), %hourly_cost, %lower_bound, "planned");
        metrics::planned(decision.plan());
    }
    let rebookings = decision.updated_nominations();
    if !rebookings.is_empty() {
        turn.expect_changes();
    }
    let updates = rebookings.iter().map(|(claim, booking)| rebook(context, claim, booking));
    let (outcomes, _) = join(turn.create(claims, "provisioned"), join_all(updates)).await;
    for (launch, outcome) in launches.iter().zip(outcomes) {
        match outcome {
            Ok(claim) => reasons::announce(context, launch.pods(), &claim),
            Err(NotCreated::Capped(cap)) => reasons::refuse(context, launch.pods(), cap),
            Err(NotCreated::Failed(error)) => report("creating a NodeClaim", Err(error)),
        }
    }
}

/// A copy of the cluster, and a provisioner that knows what the controller did at that moment.
pub(crate) fn snapshot<P: Provider>(context: &Context<P>, steers: bool) -> (Cluster, Provisioner) {
    let (state, now) = (context.state(), clock::now());
    let provisioner = Provisioner::new()
        .with_solver(context.settings.solver.clone())
        .with_label_rules(context.provider.label_rules())
        .with_steering(steers)
        .with_skipped_shapes(state.backoff.paused(now).map(|(shape, _)| *shape))
        .with_time(now)
        .with_reservations(state.moves.reservations(&state.cluster))
        .with_retiring_nodes(state.moves.retiring().map(str::to_owned));
    (state.cluster.clone(), provisioner)
}

fn has_work(state: &State) -> bool {
    state.cluster.pending_pods().next().is_some() || has_leaving_pods(state)
}

/// Whether some pod will need another node because its own is being removed.
fn has_leaving_pods(state: &State) -> bool {
    let claims = state.claims.all().into_iter();
    let leaving = claims.filter(|claim| claim.metadata.deletion_timestamp.is_some());
    let nodes = leaving.filter_map(|claim| state.node_of(&claim));
    nodes.flat_map(|node| state.cluster.pods_on(&node.name_any())).any(|pod| pod.will_be_replaced())
}

async fn rebook<P: Provider>(context: &Context<P>, claim: &str, booking: &Nomination) {
    steering::record_rebooking(context, claim, booking);
    let annotations = json!({Nomination::ANNOTATION: booking.to_string()});
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let claims = context.api.all::<NodeClaim>();
    let patched = context.api.call(claims.patch(claim, &PatchParams::default(), &patch)).await;
    report("booking pods on a NodeClaim", patched.map(drop));
}
