//! A deleted claim: drain its node, end its machine, then let both objects go.

use std::sync::Arc;
use std::time::Duration;

use dovetail_api::conditions::{DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Provider;
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::nodeclaim;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::runtime::controller::Action;

use super::{drain, save};
use crate::api::Api;
use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::Failure;
use crate::events::about;

const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Time for load balancers to notice, and for bindings that were under way to show.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);

pub(super) async fn advance<P: Provider>(
    context: &Context<P>,
    claim: &mut Draft<NodeClaim>,
) -> Result<Action, Failure> {
    if !nodeclaim::has_finalizer(&claim.metadata) {
        return Ok(Action::await_change());
    }
    if let Some(deadline) = nodeclaim::termination_deadline(claim) {
        nodeclaim::set_termination_deadline(claim, deadline);
    }
    // A machine whose launch was never recorded is left to garbage collection.
    if let Some(provider_id) = claim.provider_id().map(str::to_owned) {
        let is_gone = end_machine(context, claim, &provider_id).await;
        save(context, claim).await?;
        if !is_gone? {
            return Ok(Action::requeue(POLL_INTERVAL));
        }
        let nodes = context.state().nodes.of_machine(Some(&provider_id));
        for node in nodes {
            release_node(&context.api, &node).await?;
        }
    }
    nodeclaim::set_finalizer(&mut claim.metadata, false);
    claim.save(&context.api).await?;
    context.events.normal(about(&**claim), "Finalized", "its machine and its node are gone");
    tracing::info!(claim = claim.name_any(), node = claim.node_name(), "terminated");
    Ok(Action::await_change())
}

/// Takes the next step towards the machine's end, and returns whether it is gone.
async fn end_machine<P: Provider>(
    context: &Context<P>,
    claim: &mut NodeClaim,
    provider_id: &str,
) -> Result<bool, Failure> {
    // A node can have pods before the cache shows that it, or its claim, is registered.
    let node = context.state().node_of(claim);
    if let Some(node) = node
        && !claim.is_true(INSTANCE_TERMINATING)
    {
        close(&context.api, &node).await?;
        // Nobody is left to stop the pods of a dead machine. A cloud that fails to answer must not
        // hold up the drain.
        if !nodeclaim::is_ready(&node)
            && matches!(context.provider.get(provider_id).await, Ok(None))
        {
            return Ok(true);
        }
        if !vacate(context, claim, &node).await {
            return Ok(false);
        }
    }
    // Repeated on each poll, since a machine too new to be visible can miss the first request.
    context.provider.terminate(provider_id).await?;
    claim.set_true(INSTANCE_TERMINATING, clock::now());
    Ok(context.provider.get(provider_id).await?.is_none())
}

async fn close(api: &Api, node: &Node) -> Result<(), Failure> {
    let mut node = Draft::of(node);
    nodeclaim::begin_drain(&mut node);
    let is_deleted = node.metadata.deletion_timestamp.is_some();
    if !is_deleted {
        nodeclaim::set_finalizer(&mut node.metadata, true);
    }
    node.save(api).await?;
    if is_deleted { Ok(()) } else { api.delete(&*node).await }
}

/// Drains the node and waits for its volumes. Returns whether the machine may now be ended.
async fn vacate<P: Provider>(context: &Context<P>, claim: &mut NodeClaim, node: &Node) -> bool {
    let now = clock::now();
    let deadline = nodeclaim::termination_deadline(claim);
    let pods: Vec<_> = context.state().cluster.pods_on(&node.name_any()).cloned().collect();

    if !claim.is_true(DRAINED) {
        claim.set_unknown(DRAINED, "Draining", "pods are leaving the node", now);
    }
    let remaining = drain::step(context, claim, node, &pods, deadline).await;
    let since = claim.condition(DRAINED).map_or(now, |drained| drained.last_transition_time.0);
    if remaining > 0 || (!claim.is_true(DRAINED) && since.duration_until(now) < SHORTEST_DRAIN) {
        return false;
    }
    claim.set_true(DRAINED, now);

    let attached = attached_volumes(context, node, &pods, now);
    let message = format!("still attached: {}", attached.join(", "));
    if attached.is_empty() {
        claim.set_true(VOLUMES_DETACHED, now);
    } else if deadline.is_some_and(|deadline| deadline <= now) {
        claim.set_false(VOLUMES_DETACHED, "TerminationGracePeriodElapsed", &message, now);
    } else {
        claim.set_unknown(VOLUMES_DETACHED, "AwaitingVolumeDetachment", &message, now);
        context.events.normal(about(node), "AwaitingVolumeDetachment", message);
        return false;
    }
    true
}

fn attached_volumes<P: Provider>(
    context: &Context<P>,
    node: &Node,
    pods: &[Arc<PodRecord>],
    now: Timestamp,
) -> Vec<String> {
    let (state, name) = (context.state(), node.name_any());
    let here = state.attachments.values().filter(|(node, _)| *node == name);
    let awaited = here.map(|(_, volume)| volume).filter(|volume| {
        let claim = state.volume_claims.get(*volume);
        claim.is_none_or(|(namespace, claim)| nodeclaim::awaits_volume(pods, namespace, claim, now))
    });
    let mut volumes: Vec<String> = awaited.cloned().collect();
    volumes.sort();
    volumes
}

/// Removes the Node of a machine that is gone.
pub(crate) async fn release_node(api: &Api, node: &Node) -> Result<(), Failure> {
    let mut draft = Draft::of(node);
    nodeclaim::set_finalizer(&mut draft.metadata, false);
    draft.save(api).await?;
    if node.metadata.deletion_timestamp.is_some() { Ok(()) } else { api.delete(node).await }
}
