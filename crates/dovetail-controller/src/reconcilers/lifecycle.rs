//! Launching a claim's machine, and registering and initializing its node.

use std::sync::Arc;

use dovetail_api::conditions::{CONSISTENT_STATE_FOUND, INITIALIZED, LAUNCHED, REGISTERED};
use dovetail_api::{Conditioned, NodeClaim, labels};
use dovetail_cloud::{CloudError, LaunchError};
use dovetail_kube::Draft;
use dovetail_kube::events::about;
use dovetail_planner::nodeclaim::{self, LifecycleAction};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;

use super::{CONCURRENCY, Reconciler, Requeue, termination};
use crate::context::Context;
use crate::error::Failure;
use crate::{catalogs, metrics};

pub(super) const RECONCILER: Reconciler = Reconciler {
    name: "nodeclaim.lifecycle",
    step: |context, claim| Box::pin(step(context, Draft::sharing(claim))),
    at_once: CONCURRENCY,
    // Launches and terminations wait on the cloud, and must not wait on each other.
    is_urgent: |claim| !claim.is_true(INITIALIZED) || claim.metadata.deletion_timestamp.is_some(),
};

async fn step(context: &Context, mut claim: Draft<NodeClaim>) -> Requeue {
    if claim.metadata.deletion_timestamp.is_some() {
        return termination::step(context, &mut claim).await;
    }
    // The finalizer records the intent to launch, so it is stored before any machine exists.
    nodeclaim::set_finalizer(&mut claim.metadata, true);
    claim.save(&context.api).await?;

    let nodes = context.cache().nodes.of_machine(claim.provider_id());
    let action = context.cache().planner.advance_claim(&mut claim, &nodes, context.now());
    match action {
        LifecycleAction::Launch => launch(context, &mut claim).await?,
        LifecycleAction::Save { node, joined_open, until } => {
            if joined_open {
                let message =
                    "the node joined without karpenter.sh/unregistered, and is not steered";
                context.events.warning(about(&*claim), "UnregisteredTaintMissing", message);
            }
            if let Some((stored, edited)) = nodes.into_iter().next().zip(node) {
                Draft::edited(stored, *edited).save(&context.api).await?;
            }
            save(context, &mut claim).await?;
            return Ok(until);
        }
        LifecycleAction::ConfirmNodeLoss => confirm_node_loss(context, &claim).await?,
        LifecycleAction::FollowNode => {
            context.delete_claim(&claim, "its node is being deleted").await?
        }
        LifecycleAction::TimeOut { reason, message } => {
            context.events.warning(about(&*claim), &reason, &message);
            context.delete_claim(&claim, &message).await?;
            metrics::disrupted(context, &claim, "liveness");
            if let Some(history) = context.cache().planner.launch_history(&claim) {
                history.failed(reason, message);
            }
        }
    }
    Ok(None)
}

async fn launch(context: &Context, claim: &mut Draft<NodeClaim>) -> Result<(), Failure> {
    let catalogs = catalogs::read(context).await;
    let among = catalogs.prepare(claim);
    match context.cloud.launch(claim, among).await {
        Ok(mut instance) => {
            catalogs.complete(claim, &mut instance);
            nodeclaim::record_launch(claim, &instance, context.now());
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
            Ok(())
        }
        Err(error) if error.abandons_claim() => {
            let is_sold_out = matches!(error, LaunchError::InsufficientCapacity(_));
            let reason = if is_sold_out { "insufficient_capacity" } else { "nodeclass_not_ready" };
            metrics::disrupted(context, claim, reason);
            context.events.warning(about(&**claim), error.reason(), error.to_string());
            Ok(context.delete_claim(claim, &error.to_string()).await?)
        }
        Err(error) => {
            let (reason, message) = (error.reason(), error.to_string());
            claim.set_unknown(LAUNCHED, reason, &message, context.now());
            save(context, claim).await?;
            context.events.warning(about(&**claim), reason, &message);
            Err(CloudError::new(reason, message).into())
        }
    }
}

/// A machine without its Node can run nothing. The cache is not trusted with that verdict.
async fn confirm_node_loss(context: &Context, claim: &NodeClaim) -> Result<(), Failure> {
    let named = format!("metadata.name={}", claim.node_name().unwrap_or_default());
    let nodes = context.api.list::<Node>(&ListParams::default().fields(&named)).await?;
    let is_foreign = |node: &Node| nodeclaim::provider_id(node) != claim.provider_id();
    if nodes.iter().all(|node| node.0.as_ref().is_ok_and(is_foreign)) {
        context.delete_claim(claim, "its node is gone").await?;
    }
    Ok(())
}

/// Saves the claim, and reports the conditions that changed.
pub(super) async fn save(context: &Context, claim: &mut Draft<NodeClaim>) -> Result<(), Failure> {
    let before = Arc::clone(claim.stored());
    claim.save(&context.api).await?;
    context.events.transitions(&*before, &**claim);
    let became = |type_| claim.is_true(type_) && !before.is_true(type_);
    if became(REGISTERED)
        && let Some(history) = context.cache().planner.launch_history(claim)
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
