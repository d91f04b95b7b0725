//! Work on one NodeClaim at a time, which kube-runtime schedules.

mod drift;
mod expiry;
mod lifecycle;
mod tagging;
mod termination;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_planner::Backoff;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub(crate) use self::termination::release_node;
use crate::context::{Context, lock};
use crate::error::Failure;
use crate::metrics;

/// The watch usually brings the newer object sooner.
const STALE_DELAY: Duration = Duration::from_secs(1);
/// Enough to keep every connection to the API server busy.
const CONCURRENCY: usize = 32;

/// When to look at the claim again, if it does not change before.
type Requeue = Result<Option<Timestamp>, Failure>;

struct Reconciler {
    /// Karpenter's name for it, in metrics.
    name: &'static str,
    step: fn(&Context, Arc<NodeClaim>) -> BoxFuture<'_, Requeue>,
    /// How many steps may run at once. Each takes tens of kilobytes, and an edit of a pool makes
    /// one due for every claim.
    at_once: usize,
    /// The claims that do not wait for their turn.
    is_urgent: fn(&NodeClaim) -> bool,
}

struct Worker {
    context: Arc<Context>,
    reconciler: Reconciler,
    permits: Semaphore,
    /// A failure often edits the claim, and that edit must not bring on the next attempt at once.
    backoff: Mutex<Backoff<(Option<String>, bool)>>,
}

pub(crate) fn start(context: &Arc<Context>, tasks: &mut JoinSet<()>) {
    let wakers = &context.wakers;
    let with_machines = stream::select(wakers.claims.subscribe(), wakers.machines.subscribe());
    tasks.spawn(run(context.clone(), lifecycle::RECONCILER, with_machines));
    for reconciler in [drift::RECONCILER, expiry::RECONCILER, tagging::RECONCILER] {
        tasks.spawn(run(context.clone(), reconciler, wakers.claims.subscribe()));
    }
    tasks.spawn(drift::follow_classes(context.clone()));
}

async fn run(
    context: Arc<Context>,
    reconciler: Reconciler,
    changed: impl Stream<Item = ObjectRef<NodeClaim>> + Send + 'static,
) {
    let store = context.cache().claims.store();
    let all = context.claims().into_iter().map(|claim| ObjectRef::from_obj(&*claim));
    let (permits, backoff) = (Semaphore::new(reconciler.at_once), Mutex::default());
    Controller::for_stream(stream::pending(), store)
        .reconcile_on(stream::iter(all).chain(changed))
        .run(reconcile, on_failure, Arc::new(Worker { context, reconciler, permits, backoff }))
        .for_each(|_| std::future::ready(()))
        .await;
}

async fn reconcile(claim: Arc<NodeClaim>, worker: Arc<Worker>) -> Result<Action, Failure> {
    let Worker { context, reconciler, permits, backoff } = &*worker;
    let key = backoff_key(&claim);
    let mut next = lock(backoff).waits_until(&key, context.now());
    if next.is_none() && context.serves(&claim.spec.node_class_ref) {
        let _permit =
            if (reconciler.is_urgent)(&claim) { None } else { Some(permits.acquire().await) };
        next = metrics::pass(context, reconciler.name, (reconciler.step)(context, claim)).await?;
        lock(backoff).succeeded(&key);
    }
    Ok(next.map_or_else(Action::await_change, |time| Action::requeue(context.clock.until(time))))
}

fn on_failure(claim: Arc<NodeClaim>, error: &Failure, worker: Arc<Worker>) -> Action {
    if error.is_stale() {
        return Action::requeue(STALE_DELAY);
    }
    let (controller, clock) = (worker.reconciler.name, worker.context.clock);
    tracing::warn!(claim = claim.name_any(), controller, %error, "failed while reconciling");
    Action::requeue(clock.until(lock(&worker.backoff).failed(backoff_key(&claim), (), clock.now())))
}

/// A claim's deletion does not wait out the failures of its launch.
fn backoff_key(claim: &NodeClaim) -> (Option<String>, bool) {
    (claim.uid(), claim.metadata.deletion_timestamp.is_some())
}
