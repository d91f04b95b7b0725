//! Taking the steps that lead pods to their planned nodes.

mod tolerations;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use dovetail_planner::annotations::Nomination;
use dovetail_planner::cluster::Shape;
use dovetail_planner::nodeclaim;
use dovetail_planner::steering::{self, NominatedClaim, SteeringAction};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::PatchParams;
use kube::{Resource, ResourceExt};
use tokio::time::{sleep, timeout};

pub(crate) use self::tolerations::{Probe, is_worthwhile};
use crate::api::version;
use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::{Failure, report};
use crate::events::about;
use crate::state::State;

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

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    TIMEOUTS.add([], 0);
    tolerations::REFUSALS.add([], 0);
    let mut bindings = Bindings::default();
    loop {
        pass(&context, &mut bindings).await;
        let pending = context.state().cluster.pending_pods().count().try_into().unwrap_or(u32::MAX);
        sleep((GATHERING_PER_POD * pending).clamp(SHORTEST_GATHERING, LONGEST_GATHERING)).await;
        let _ = timeout(LONGEST_PAUSE, context.wakers.steering.notified()).await;
    }
}

/// Cordons a node that is being registered, unless it may as well open at once.
pub(crate) fn cordon_if_needed<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    node: &mut Node,
    now: Timestamp,
) {
    let state = context.state();
    let is_needed = NominatedClaim::of(claim).is_some_and(|mut booked| {
        booked.node = Some(node);
        booked.needs_cordon(&state.cluster)
    });
    if context.settings.steering && (is_needed || state.moves.keeps_closed(&claim.name_any())) {
        steering::cordon(node, now);
    }
}

/// Whether a node is a replacement that stays closed for its move's pods.
fn awaits_move(node: &Node, state: &State) -> bool {
    let claims = state.claims.of_machine(nodeclaim::provider_id(node));
    claims.iter().any(|claim| state.moves.keeps_closed(&claim.name_any()))
        && !steering::is_overdue(node, clock::now())
}

/// A claim with a booking, and its node if that is to be steered.
type Booked = (Arc<NodeClaim>, Option<Arc<Node>>);

/// By claim: how many pods its node had at the last pass, and when that number last grew.
#[derive(Default)]
struct Bindings(HashMap<String, (usize, Option<Timestamp>)>);

impl Bindings {
    fn observe<'a>(&mut self, booked: &'a [Booked], state: &State) -> Vec<NominatedClaim<'a>> {
        let before = std::mem::take(&mut self.0);
        let observe = |(claim, node): &'a Booked| {
            let pods = node.iter().flat_map(|node| state.cluster.pods_on(&node.name_any())).count();
            let (count, grew) = before.get(&claim.name_any()).copied().unwrap_or_default();
            let grew = if pods > count { Some(clock::now()) } else { grew };
            self.0.insert(claim.name_any(), (pods, grew));
            let mut booked = NominatedClaim::of(claim)?;
            (booked.node, booked.last_binding) = (node.as_deref(), grew);
            booked.awaits_move = state.moves.keeps_closed(&claim.name_any());
            Some(booked)
        };
        booked.iter().filter_map(observe).collect()
    }
}

async fn pass<P: Provider>(context: &Context<P>, bindings: &mut Bindings) {
    let (booked, unclaimed): (Vec<Booked>, Vec<Arc<Node>>);
    let mut steps = {
        let state = context.state();
        let claims = state.claims.all().into_iter().filter(|claim| {
            context.serves(&claim.spec.node_class_ref) && NominatedClaim::of(claim).is_some()
        });
        let may_steer = |node: &Arc<Node>| context.settings.steering || !steering::is_closed(node);
        booked = claims.map(|it| (it.clone(), state.node_of(&it).filter(may_steer))).collect();
        let steered: HashSet<_> = booked.iter().filter_map(|one| one.1.as_ref()?.uid()).collect();
        unclaimed = state.nodes.store().state_filter(|node| {
            steering::is_closed(node)
                && node.uid().is_none_or(|uid| !steered.contains(&uid))
                && !awaits_move(node, &state)
        });
        let (claims, refusing) = (bindings.observe(&booked, &state), tolerations::refusing(&state));
        steering::steer(&claims, &state.cluster, &refusing, clock::now())
    };
    steps.extend(unclaimed.iter().map(|node| {
        let mut updated = Box::new(Node::clone(node));
        steering::open(&mut updated);
        SteeringAction::Update { node, updated, timed_out: false }
    }));
    for outcome in join_all(steps.into_iter().map(|step| take(context, step))).await {
        report("steering", outcome);
    }
}

async fn take<P: Provider>(context: &Context<P>, step: SteeringAction<'_>) -> Result<(), Failure> {
    match step {
        SteeringAction::Update { node, updated, timed_out } => {
            let mut draft = Draft::of(node);
            *draft = *updated;
            draft.save(&context.api).await?;
            if timed_out {
                TIMEOUTS.inc([]);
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
            // Before the booking goes, since that is what lets these pods be bought for again.
            record_outcome(context, claim, node, &placed, &stranded);
            let mut claim = Draft::of(claim);
            claim.annotations_mut().remove(Nomination::ANNOTATION);
            claim.save(&context.api).await?;
        }
    }
    Ok(())
}

/// Counts it as a failure when the planner takes pending pods off a node that has joined, which it
/// does when they turn out not to fit.
pub(crate) fn record_rebooking<P: Provider>(context: &Context<P>, claim: &str, new: &Nomination) {
    let state = context.state();
    let Some(claim) = state.claims.get(claim) else { return };
    let Some((node, old)) = state.node_of(&claim).zip(Nomination::of(&claim)) else { return };
    let mut dropped: Vec<Shape> = old.entries().iter().map(|entry| entry.shape).collect();
    dropped.retain(|shape| {
        new.entries().iter().all(|entry| entry.shape != *shape)
            && state.cluster.pending_pods().any(|pod| pod.shape() == *shape)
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
