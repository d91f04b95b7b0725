//! The NodeClaim reconciler: launch, register, initialize, and in the end terminate.

mod drain;
mod termination;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dovetail_api::conditions::{CONSISTENT_STATE_FOUND, INITIALIZED, LAUNCHED, REGISTERED};
use dovetail_api::{Conditioned, NodeClaim, labels};
use dovetail_cloud::{CloudError, LaunchError, Provider};
use dovetail_planner::nodeclaim::{self, Liveness};
use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::ObjectRef;

pub(crate) use self::drain::evict;
pub(crate) use self::termination::release_node;
use crate::clock;
use crate::context::{Context, lock, until};
use crate::draft::Draft;
use crate::error::Failure;
use crate::events::about;
use crate::market;
use crate::metrics;
use crate::retry::Retries;
use crate::steering;
use crate::throttle::Throttle;

/// The watch usually brings the newer object sooner.
const STALE_DELAY: Duration = Duration::from_secs(1);

struct Reconciler<P> {
    context: Arc<Context<P>>,
    retries: Mutex<Retries>,
    throttle: Throttle,
}

pub(crate) async fn run<P: Provider>(
    context: Arc<Context<P>>,
    changed: UnboundedReceiver<ObjectRef<NodeClaim>>,
) {
    let store = context.state().claims.store();
    let all = context.state().claims.all().into_iter().map(|claim| ObjectRef::from_obj(&*claim));
    let reconciler =
        Arc::new(Reconciler { context, retries: Mutex::default(), throttle: Throttle::new() });
    Controller::for_stream(stream::pending(), store)
        .reconcile_on(stream::iter(all).chain(changed))
        .run(reconcile, on_failure, reconciler)
        .for_each(|_| std::future::ready(()))
        .await;
}

async fn reconcile<P: Provider>(
    claim: Arc<NodeClaim>,
    reconciler: Arc<Reconciler<P>>,
) -> Result<Action, Failure> {
    let context = &reconciler.context;
    if !context.serves(&claim.spec.node_class_ref) {
        return Ok(Action::await_change());
    }
    if let Some(wait) = lock(&reconciler.retries).wait(&retry_key(&claim)) {
        return Ok(Action::requeue(wait));
    }
    let work = || metrics::pass("nodeclaim.lifecycle", step(context, &claim));
    // Launches and terminations wait on the cloud, and must not wait on each other.
    let action = match claim.is_true(INITIALIZED) && claim.metadata.deletion_timestamp.is_none() {
        true => reconciler.throttle.run(work).await?,
        false => Box::pin(work()).await?,
    };
    lock(&reconciler.retries).succeeded(&retry_key(&claim));
    Ok(action)
}

async fn step<P: Provider>(
    context: &Context<P>,
    claim: &Arc<NodeClaim>,
) -> Result<Action, Failure> {
    let mut draft = Draft::sharing(Arc::clone(claim));
    match claim.metadata.deletion_timestamp {
        None => advance(context, &mut draft).await,
        Some(_) => termination::advance(context, &mut draft).await,
    }
}

fn on_failure<P>(claim: Arc<NodeClaim>, error: &Failure, reconciler: Arc<Reconciler<P>>) -> Action {
    if error.is_stale() {
        return Action::requeue(STALE_DELAY);
    }
    tracing::warn!(claim = claim.name_any(), %error, "failed while reconciling");
    Action::requeue(lock(&reconciler.retries).failed(retry_key(&claim)))
}

/// A claim's deletion does not wait out the failures of its launch.
fn retry_key(claim: &NodeClaim) -> String {
    format!("{:?} {}", claim.metadata.uid, claim.metadata.deletion_timestamp.is_some())
}

/// Takes a claim that is not being deleted as far as it can go now.
async fn advance<P: Provider>(
    context: &Context<P>,
    claim: &mut Draft<NodeClaim>,
) -> Result<Action, Failure> {
    // The finalizer records the intent to launch, so it is stored before any machine exists.
    nodeclaim::set_finalizer(&mut claim.metadata, true);
    claim.save(&context.api).await?;
    claim.initialize_conditions(clock::now());

    let nodes = context.state().nodes.of_machine(claim.provider_id());
    let next = match &nodes[..] {
        [node] if node.metadata.deletion_timestamp.is_some() => {
            return abandon(context, claim, "its node is being deleted").await;
        }
        // Registering would open it to pods.
        [_] if !claim.is_true(REGISTERED) && context.state().moves.withdraws(&claim.name_any()) => {
            return Ok(Action::requeue(STALE_DELAY));
        }
        [node] => follow_node(context, claim, node).await?,
        [] if claim.is_true(REGISTERED) => return confirm_node_loss(context, claim).await,
        _ => return await_node(context, claim, nodes.len()).await,
    };
    save(context, claim).await?;
    Ok(requeue_at(next))
}

/// Launches the machine if need be, and waits a limited time for exactly one node.
async fn await_node<P: Provider>(
    context: &Context<P>,
    claim: &mut Draft<NodeClaim>,
    nodes: usize,
) -> Result<Action, Failure> {
    let now = clock::now();
    let due = match nodeclaim::liveness(claim, now) {
        Liveness::Due(due) => Some(due),
        Liveness::Overdue { reason, message } => {
            context.events.warning(about(&**claim), &reason, &message);
            abandon(context, claim, &message).await?;
            metrics::disrupted(claim, "liveness");
            if let Some(history) = context.state().launches_of(claim) {
                history.failed(reason, message);
            }
            return Ok(Action::await_change());
        }
        Liveness::Registered => None,
    };
    if !claim.is_true(LAUNCHED) {
        return launch(context, claim).await;
    }
    if nodes == 0 {
        claim.set_unknown(REGISTERED, "NodeNotFound", "no node has joined yet", now);
    } else if due.is_some() {
        claim.set_false(REGISTERED, "MultipleNodesFound", "several nodes name this machine", now);
    }
    save(context, claim).await?;
    Ok(requeue_at(due))
}

async fn launch<P: Provider>(
    context: &Context<P>,
    claim: &mut Draft<NodeClaim>,
) -> Result<Action, Failure> {
    let market = market::read(context).await;
    let launched = match market.prepare(claim) {
        Some(instance_types) => context.provider.launch_among(claim, instance_types).await,
        None => context.provider.launch(claim).await,
    };
    match launched {
        Ok(mut instance) => {
            market.complete(claim, &mut instance);
            nodeclaim::record_launch(claim, &instance, clock::now());
            save(context, claim).await?;
            let label = |key| claim.labels().get(key);
            tracing::info!(
                claim = claim.name_any(),
                instance_type = label(labels::INSTANCE_TYPE),
                zone = label(labels::ZONE),
                capacity_type = label(labels::CAPACITY_TYPE),
                provider_id = instance.provider_id,
                "launched"
            );
            Ok(Action::await_change())
        }
        Err(error) if error.abandons_claim() => {
            let is_sold_out = matches!(error, LaunchError::InsufficientCapacity(_));
            let reason = if is_sold_out { "insufficient_capacity" } else { "nodeclass_not_ready" };
            metrics::disrupted(claim, reason);
            context.events.warning(about(&**claim), error.reason(), error.to_string());
            abandon(context, claim, &error.to_string()).await
        }
        Err(error) => {
            let (reason, message) = (error.reason(), error.to_string());
            claim.set_unknown(LAUNCHED, reason, &message, clock::now());
            save(context, claim).await?;
            context.events.warning(about(&**claim), reason, &message);
            Err(CloudError::new(reason, message).into())
        }
    }
}

/// Registers and initializes the node. Returns when the claim will become consolidatable.
async fn follow_node<P: Provider>(
    context: &Context<P>,
    claim: &mut Draft<NodeClaim>,
    node: &Arc<Node>,
) -> Result<Option<Timestamp>, Failure> {
    let now = clock::now();
    let mut node = Draft::sharing(Arc::clone(node));
    if !claim.is_true(REGISTERED) {
        if nodeclaim::register(claim, &mut node, now) {
            steering::cordon_if_needed(context, claim, &mut node, now);
        } else if !node.stored().labels().contains_key(labels::REGISTERED) {
            let message = "the node joined without karpenter.sh/unregistered, and is not steered";
            context.events.warning(about(&**claim), "UnregisteredTaintMissing", message);
        }
    }
    nodeclaim::initialize(claim, &mut node, now);
    node.save(&context.api).await?;
    if claim.is_true(INITIALIZED) {
        nodeclaim::check_consistency(claim, &node, now);
    }
    let state = context.state();
    let last_pod_event = state.pod_events.get(&node.name_any()).copied();
    let pool = state.pool_of(claim);
    Ok(nodeclaim::mark_consolidatable(claim, pool.as_deref(), last_pod_event, now))
}

/// A machine without its Node can run nothing. The cache is not trusted with that verdict.
async fn confirm_node_loss<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
) -> Result<Action, Failure> {
    let named = format!("metadata.name={}", claim.node_name().unwrap_or_default());
    let nodes = context.api.list::<Node>(&ListParams::default().fields(&named)).await?;
    let is_foreign = |node: &Node| nodeclaim::provider_id(node) != claim.provider_id();
    if nodes.iter().all(|node| node.0.as_ref().is_ok_and(is_foreign)) {
        return abandon(context, claim, "its node is gone").await;
    }
    Ok(Action::await_change())
}

/// Deletes the claim. Its pods are planned again.
pub(crate) async fn abandon<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    why: &str,
) -> Result<Action, Failure> {
    tracing::info!(claim = claim.name_any(), why, "deleting");
    context.state().deletion_reasons.insert(claim.name_any(), why.to_owned());
    context.api.delete(claim).await?;
    Ok(Action::await_change())
}

/// Lets the claim's drain wait for no pod.
pub(crate) async fn cut_short<P>(context: &Context<P>, claim: &NodeClaim) -> Result<(), Failure> {
    let mut claim = Draft::of(claim);
    nodeclaim::set_termination_deadline(&mut claim, clock::now());
    claim.save(&context.api).await
}

/// Saves the claim, and reports the conditions that changed.
async fn save<P: Provider>(
    context: &Context<P>,
    claim: &mut Draft<NodeClaim>,
) -> Result<(), Failure> {
    let before = Arc::clone(claim.stored());
    claim.save(&context.api).await?;
    context.events.transitions(&*before, &**claim);
    let became = |type_| claim.is_true(type_) && !before.is_true(type_);
    if became(REGISTERED)
        && let Some(history) = context.state().launches_of(claim)
    {
        history.succeeded();
    }
    if !before.is_false(CONSISTENT_STATE_FOUND)
        && let Some(found) =
            claim.condition(CONSISTENT_STATE_FOUND).filter(|it| it.status == "False")
    {
        context.events.warning(about(&**claim), "FailedConsistencyCheck", &found.message);
    }
    if became(INITIALIZED) {
        tracing::info!(claim = claim.name_any(), node = claim.node_name(), "initialized");
    }
    Ok(())
}

fn requeue_at(time: Option<Timestamp>) -> Action {
    time.map_or_else(Action::await_change, |time| Action::requeue(until(time)))
}
