//! Taking the steps that lead pods to their planned nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use dovetail_planner::cluster::Shape;
use dovetail_planner::lifecycle::PodSummary;
use dovetail_planner::provisioning::Booking;
use dovetail_planner::steering::{self, Arrival, Step};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Resource, ResourceExt};
use tokio::time::{Instant, sleep, timeout};

use crate::api::{Api, version};
use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::{Failure, report};
use crate::events::{about, about_pod};

/// A burst of changes is left to gather, so that it costs one pass.
const SHORTEST_GATHERING: Duration = Duration::from_millis(100);
const LONGEST_GATHERING: Duration = Duration::from_millis(500);
/// Within those limits, changes gather this many times as long as the last pass took to decide.
const GATHERING_RATIO: u32 = 100;
/// Deadlines pass without any event.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long the API server's answer about patching pods is believed.
const VERDICT_LIFETIME: Duration = Duration::from_mins(5);
const SHUTDOWN_TIME: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_millis(100);

static TIMEOUTS: Counter<0> = Counter::new(
    "dovetail_steering_timeouts_total",
    "Nodes opened at their deadline, without all of their planned pods.",
    [],
);
static REFUSALS: Counter<0> = Counter::new(
    "dovetail_steering_refusals_total",
    "Times that RBAC or admission refused a toleration, and steering was paused.",
    [],
);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    TIMEOUTS.add([], 0);
    REFUSALS.add([], 0);
    let mut bindings = Bindings::default();
    loop {
        let work = pass(&context, &mut bindings).await;
        sleep((work * GATHERING_RATIO).clamp(SHORTEST_GATHERING, LONGEST_GATHERING)).await;
        let _ = timeout(LONGEST_PAUSE, context.wakers.steering.notified()).await;
    }
}

/// Whether steering is wanted, and not known to be refused.
pub(crate) fn is_on<P: Provider>(context: &Context<P>) -> bool {
    let refused = context.state().steering_refused;
    context.settings.steering && refused.is_none_or(|at| at.elapsed() >= VERDICT_LIFETIME)
}

/// Cordons a node that is being registered, unless it may as well open at once.
pub(crate) fn cordon_if_needed<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    node: &mut Node,
    now: Timestamp,
) {
    let Some(mut arrival) = Arrival::of(claim).filter(|_| is_on(context)) else { return };
    let state = context.state();
    arrival.awaits_daemons = !state.cluster.unbound_daemons(&node.name_any()).is_empty();
    if arrival.needs_steering(&state.pods.pending().collect::<Vec<_>>()) {
        steering::cordon(node, now);
    }
}

/// A copy of what one pass reads, so that no lock is held while it writes.
struct Snapshot {
    booked: Vec<Booked>,
    pending: Vec<PodSummary>,
    /// Closed nodes that await nothing, or that may not be steered any more.
    to_open: Vec<Arc<Node>>,
}

struct Booked {
    claim: Arc<NodeClaim>,
    node: Option<Arc<Node>>,
    pods: Vec<PodSummary>,
    awaits_daemons: bool,
}

impl Snapshot {
    fn take<P: Provider>(context: &Context<P>) -> Self {
        let (is_on, state) = (is_on(context), context.state());
        let mut claims = state.claims.all();
        claims.retain(|claim| {
            context.serves(&claim.spec.node_class_ref) && Arrival::of(claim).is_some()
        });
        let booked = claims.into_iter().map(|claim| {
            let node = state.node_of(&claim).filter(|node| is_on || !steering::is_closed(node));
            let name = node.as_ref().map(|node| node.name_any());
            Booked {
                pods: name.iter().flat_map(|name| state.pods.on(name)).cloned().collect(),
                awaits_daemons: name
                    .is_some_and(|name| !state.cluster.unbound_daemons(&name).is_empty()),
                claim,
                node,
            }
        });
        let booked: Vec<Booked> = booked.collect();
        let steered: HashSet<_> =
            booked.iter().filter_map(|one| one.node.as_ref()?.uid()).collect();
        let to_open = state.nodes.store().state_filter(|node| {
            steering::is_closed(node)
                && node.uid().is_none_or(|uid| !steered.contains(&uid))
                && !state.moves.holds(&node.name_any())
        });
        let has_arrived = booked.iter().any(|one| one.node.is_some());
        let pending = state.pods.pending().take_while(|_| has_arrived).cloned().collect();
        Self { booked, pending, to_open }
    }
}

impl Booked {
    fn arrival(&self, bindings: &Bindings) -> Option<Arrival<'_>> {
        let mut arrival = Arrival::of(&self.claim)?;
        arrival.node = self.node.as_deref();
        arrival.pods = self.pods.iter().collect();
        arrival.awaits_daemons = self.awaits_daemons;
        arrival.last_binding = bindings.last(&self.claim);
        Some(arrival)
    }
}

/// By claim: how many pods its node had at the last pass, and when that number last grew.
#[derive(Default)]
struct Bindings(HashMap<String, (usize, Option<Timestamp>)>);

impl Bindings {
    fn observe(&mut self, booked: &[Booked], now: Timestamp) {
        let before = std::mem::take(&mut self.0);
        for Booked { claim, pods, .. } in booked {
            let (count, grew) = before.get(&claim.name_any()).copied().unwrap_or_default();
            let grew = if pods.len() > count { Some(now) } else { grew };
            self.0.insert(claim.name_any(), (pods.len(), grew));
        }
    }

    fn last(&self, claim: &NodeClaim) -> Option<Timestamp> {
        self.0.get(&claim.name_any())?.1
    }
}

/// Returns how long it took to decide on the steps.
async fn pass<P: Provider>(context: &Context<P>, bindings: &mut Bindings) -> Duration {
    let began = Instant::now();
    let snapshot = Snapshot::take(context);
    bindings.observe(&snapshot.booked, clock::now());
    let arrivals: Vec<_> = snapshot.booked.iter().filter_map(|one| one.arrival(bindings)).collect();
    let pending: Vec<_> = snapshot.pending.iter().collect();
    let mut steps = steering::steer(&arrivals, &pending, clock::now());
    steps.extend(snapshot.to_open.iter().map(|node| {
        let mut updated = Box::new(Node::clone(node));
        steering::open(&mut updated);
        Step::Update { node, updated, timed_out: false }
    }));
    let work = began.elapsed();
    for outcome in join_all(steps.into_iter().map(|step| take(context, step))).await {
        report("steering", outcome);
    }
    work
}

async fn take<P: Provider>(context: &Context<P>, step: Step<'_>) -> Result<(), Failure> {
    match step {
        Step::Update { node, updated, timed_out } => {
            let mut draft = Draft::of(node);
            *draft = *updated;
            draft.save(&context.api).await?;
            if timed_out {
                TIMEOUTS.inc([]);
                let message = "opened to all pods, because its planned pods were not bound in time";
                context.events.warning(about(node), "SteeringTimedOut", message);
            }
        }
        Step::Admit { pod, pass } => {
            let patched = add_toleration(context, pod, pass, &PatchParams::default()).await?;
            context.api.await_cache::<Pod>(version(&patched)).await;
        }
        Step::Settle { claim, node, placed, stranded } => {
            // Before the booking goes, since that is what lets these pods be bought for again.
            record_outcome(context, claim, node, &placed, &stranded);
            let mut claim = Draft::of(claim);
            claim.annotations_mut().remove(Booking::ANNOTATION);
            claim.save(&context.api).await?;
        }
        _ => {}
    }
    Ok(())
}

/// Counts it as a failure when the planner takes pending pods off a node that has joined, which it
/// does when they turn out not to fit.
pub(crate) fn record_rebooking<P: Provider>(context: &Context<P>, claim: &str, new: &Booking) {
    let state = context.state();
    let Some(claim) = state.claims.get(claim) else { return };
    let Some((node, old)) = state.node_of(&claim).zip(Booking::of(&claim)) else { return };
    let mut dropped: Vec<Shape> = old.entries().iter().map(|entry| entry.shape).collect();
    dropped.retain(|shape| {
        new.entries().iter().all(|entry| entry.shape != *shape)
            && state.pods.pending().any(|pod| pod.shape() == *shape)
    });
    drop(state);
    record_outcome(context, &claim, &node, &[], &dropped);
}

pub(crate) fn record_outcome<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    node: &Node,
    placed: &[Shape],
    stranded: &[Shape],
) {
    let now = clock::now();
    let [bought, joined] = [claim.meta(), node.meta()]
        .map(|metadata| metadata.creation_timestamp.as_ref().map_or(now, |time| time.0));
    let backoff = &mut context.state().backoff;
    placed.iter().for_each(|shape| backoff.succeeded(shape));
    stranded.iter().for_each(|shape| backoff.failed(*shape, bought, joined, now));
}

/// Patches the pod. If RBAC or admission refuses, steering is switched off for a while.
async fn add_toleration<P: Provider>(
    context: &Context<P>,
    pod: &PodSummary,
    pass: &str,
    params: &PatchParams,
) -> Result<Pod, Failure> {
    let patch = Patch::<()>::Json(serde_json::from_value(steering::toleration_patch(pod, pass))?);
    let pods = context.api.pods(pod.namespace());
    let patched = context.api.call(pods.patch(pod.name(), params, &patch)).await;
    if let Err(Failure::Api(kube::Error::Api(status))) = &patched
        && is_refusal(status)
    {
        let first = is_on(context);
        context.state().steering_refused = Some(Instant::now());
        if first {
            REFUSALS.inc([]);
            let message = format!("plans are not steered, and may cost more: {}", status.message);
            tracing::warn!(%pod, "{message}");
            context.events.warning(about_pod(pod), "SteeringRefused", message);
        }
    }
    patched
}

/// Tells a refusal from a patch that did not apply because the pod had been replaced. Both can be
/// a 422, but only a refusal names the pod. A webhook can answer with any code.
fn is_refusal(status: &kube::core::Status) -> bool {
    let names_pod = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
    matches!(status.code, 400 | 403)
        || (status.code == 422 && names_pod)
        || status.message.contains("webhook")
}

/// Finds out by dry runs whether pods may be patched, before a plan relies on it.
#[derive(Default)]
pub(crate) struct Probe {
    /// By namespace, since roles and webhooks often are.
    allowed: HashMap<String, Instant>,
}

impl Probe {
    pub async fn check<P: Provider>(&mut self, context: &Context<P>) {
        if !is_on(context) {
            return;
        }
        self.allowed.retain(|_, at| at.elapsed() < VERDICT_LIFETIME);
        let samples: Vec<PodSummary> = {
            let state = context.state();
            let unknown =
                state.pods.pending().filter(|pod| !self.allowed.contains_key(pod.namespace()));
            let by_namespace: BTreeMap<_, _> = unknown.map(|pod| (pod.namespace(), pod)).collect();
            by_namespace.into_values().cloned().collect()
        };
        let dry_run = PatchParams::default().dry_run();
        let attempts = samples.iter().map(|pod| add_toleration(context, pod, "probe", &dry_run));
        for pod in join_all(attempts).await.into_iter().flatten() {
            self.allowed.insert(pod.namespace().unwrap_or_default(), Instant::now());
        }
    }
}

/// Lifts every cordon and hold of Dovetail's, so that none outlives the controller.
pub(crate) async fn open_all(api: &Api) {
    let until_none_is_closed = async {
        while let Err(error) = open_closed_nodes(api).await {
            report("opening nodes", Err(error));
            sleep(RETRY_DELAY).await;
        }
    };
    if timeout(SHUTDOWN_TIME, until_none_is_closed).await.is_err() {
        tracing::error!("some nodes may stay cordoned or held until the controller starts again");
    }
}

async fn open_closed_nodes(api: &Api) -> Result<(), Failure> {
    let nodes = api.list::<Node>(&ListParams::default()).await?;
    let openings = nodes.into_iter().filter_map(|node| node.0.ok()).map(|node| async move {
        let mut node = Draft::of(&node);
        steering::open(&mut node);
        node.write(api).await
    });
    join_all(openings).await.into_iter().collect()
}
