//! Taking the move executor's actions.

use dovetail_api::conditions::DISRUPTION_REASON;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_kube::events::about;
use dovetail_kube::{ApiError, version};
use dovetail_metrics::Counter;
use dovetail_planner::annotations::{self, BLOCKED_CONDITION};
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::disruption::{self, Action, Cause, Move, MoveError, Outcome, Reply, Retired};
use dovetail_solver::Decimal;
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;

use super::marks::{discard, edit_claim};
use crate::catalogs::instance_types;
use crate::context::Context;
use crate::error::report;
use crate::pods::{about_pod, edit_pod};
use crate::{eviction, launches, metrics};

const LABELS: [&str; 3] = ["decision", "reason", "consolidation_type"];
static DECISIONS: Counter<3> =
    Counter::new("karpenter_voluntary_disruption_decisions_total", "Moves started.", LABELS);
static FAILURES: Counter<3> =
    Counter::new("karpenter_voluntary_disruption_queue_failures_total", "Moves cancelled.", LABELS);
static EVICTIONS: Counter<1> =
    Counter::new("dovetail_move_evictions_total", "Pods evicted in moves.", ["reason"]);

fn failed(error: ApiError) -> MoveError {
    MoveError::Failed(error.to_string())
}

/// Returns the outcome, for the actions that have one.
pub(super) async fn take(context: &Context, action: Action) -> Option<Outcome> {
    match action {
        Action::SyncPods(id, nodes) => {
            Some(Outcome::Synced(id, sync_pods(context, &nodes).await.map_err(failed)))
        }
        Action::Launch(id, plan, claims) => {
            Some(Outcome::Launched(id, launch(context, &plan, claims).await))
        }
        Action::Release(pod) => {
            Some(Outcome::Released(pod.name().clone(), release(context, &pod).await))
        }
        Action::Evict { pod, node, saving } => {
            Some(Outcome::Evicted(pod.name().clone(), evict(context, &pod, &node, saving).await))
        }
        Action::DeleteClaim(id, node, saving) => {
            let deleted = delete_claim(context, &node, saving).await;
            Some(Outcome::Deleted(id, node.node, deleted.map_err(failed)))
        }
        Action::MarkFilled { claim, is_planned } => {
            let mark = |claim: &mut NodeClaim| {
                disruption::mark_filled(
                    claim,
                    is_planned,
                    &context.cache().planner.cluster,
                    context.now(),
                );
            };
            report("marking a node as filled", edit_claim(context, &claim, mark).await);
            None
        }
        Action::DeleteReplacement(claim) => {
            report("deleting a replacement", discard(context, &claim).await);
            None
        }
        Action::ReportKept(name, why) => {
            let node = context.cache().nodes.get(&name)?;
            tracing::info!(node = name, why, "the node stays after all");
            let message = format!("the node stays after all: {why}");
            context.events.normal(about(&*node), "DisruptionBlocked", message);
            None
        }
        Action::ReportFailure(plan, error) => {
            context.registry.inc(&FAILURES, labels(&plan));
            tracing::warn!(nodes = node_names(&plan), %error, "move cancelled");
            None
        }
    }
}

/// Waits until the cache shows every pod that is bound to these nodes now.
async fn sync_pods(context: &Context, nodes: &[String]) -> Result<(), ApiError> {
    let api = &context.api;
    let newest_on = async |node: &String| {
        api.newest::<Pod>(&ListParams::default().fields(&format!("spec.nodeName={node}"))).await
    };
    let lists: Vec<_> = nodes.iter().map(&newest_on).collect();
    let newest = try_join_all(lists).await?.into_iter().max().unwrap_or(0);
    if api.await_cache::<Pod>(newest).await { Ok(()) } else { Err(ApiError::Timeout) }
}

/// Announces the move, creates its replacements' claims, and returns their names.
async fn launch(
    context: &Context,
    plan: &Move,
    claims: Vec<NodeClaim>,
) -> Result<Vec<String>, MoveError> {
    announce(context, plan).await.map_err(failed)?;
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    let mut lock = launches::lock(context).await.map_err(failed)?;
    let types = instance_types(context).await;
    let overrun = plan.overrun(&claims, &context.cache().planner.cluster, &types);
    overrun.map_or(Ok(()), |pool| Err(MoveError::PoolFull(pool)))?;
    let created = lock.create_all(claims, reason(plan.cause)).await;
    let created: Vec<NodeClaim> = (created.into_iter().collect::<Result<_, _>>())
        .map_err(|error| MoveError::Failed(format!("a replacement was not created: {error}")))?;
    for claim in &created {
        let message = format!("launching to replace nodes: {}", plan.cause.name());
        context.events.normal(about(claim), "DisruptionLaunching", message);
        let message = "no pod is evicted until every replacement is ready";
        context.events.normal(about(claim), "DisruptionWaitingReadiness", message);
    }
    // The lock is kept until the room on these claims is reserved, or pending pods might take it.
    let newest = created.iter().map(version).max().unwrap_or(0);
    if !context.api.await_cache::<NodeClaim>(newest).await {
        return Err(failed(ApiError::Timeout));
    }
    Ok(created.iter().map(ResourceExt::name_any).collect())
}

async fn announce(context: &Context, plan: &Move) -> Result<(), ApiError> {
    // A cache that still showed an earlier move's marks would make these seem needless.
    drop(launches::lock(context).await?);
    let mark = |claim: &mut NodeClaim| {
        let reason = format!("{:?}", plan.cause.budget_reason());
        claim.clear_condition(BLOCKED_CONDITION);
        claim.set_true_because(DISRUPTION_REASON, &reason, "", context.now());
    };
    let claims = plan.retired.iter().filter_map(|one| one.claim.as_deref());
    let marks: Vec<_> = claims.map(|claim| edit_claim(context, claim, mark)).collect();
    let outcomes = join_all(marks).await;
    // A rollback that read a stale cache would find no mark to lift.
    context.launches.lock().await.is_cached = false;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    context.registry.inc(&DECISIONS, labels(plan));
    let types: Vec<_> = plan.replacements.iter().map(|one| one.instance_type.as_str()).collect();
    tracing::info!(
        cause = plan.cause.name(),
        nodes = node_names(plan),
        replacements = types.join(","),
        evictions = plan.transfers.len(),
        hourly_saving = %plan.saving(),
        "moving"
    );
    Ok(())
}

async fn release(context: &Context, pod: &PodRecord) -> Reply {
    let Err(error) = edit_pod(&context.api, pod, annotations::release).await else {
        let message = "starting its replacement pod first; it keeps running until that is Ready";
        context.events.normal(about_pod(pod), "Surging", message);
        return Reply::Granted;
    };
    let Some(refusal) = error.denial() else {
        report("releasing a pod", Err(error));
        return Reply::Unknown;
    };
    let message = format!("its replacement pod cannot be started first: {refusal}");
    context.events.warning(about_pod(pod), "SurgeRefused", message);
    Reply::Refused
}

async fn evict(context: &Context, pod: &PodRecord, from: &Retired, saving: Decimal) -> Reply {
    let Some(node) = context.cache().nodes.get(&from.node) else { return Reply::Unknown };
    let reply = eviction::evict(context, &node, pod, &from.explanation(saving)).await;
    context.registry.add(&EVICTIONS, [reason(from.cause)], (reply == Reply::Granted).into());
    reply
}

async fn delete_claim(
    context: &Context,
    retired: &Retired,
    saving: Decimal,
) -> Result<(), ApiError> {
    let claim = retired.claim.as_ref().and_then(|claim| context.cache().claims.get(claim));
    let Some(claim) = claim else { return Ok(()) };
    let node = context.cache().node_of(&claim);
    for object in node.map(|node| about(&*node)).into_iter().chain([about(&*claim)]) {
        let message = format!("disrupting the node: {}", retired.cause.name());
        context.events.normal(object, "DisruptionTerminating", message);
    }
    let why = retired.explanation(saving);
    // A pod that tolerates the node's taint is never evicted, so nothing else says why it ended.
    let left: Vec<_> = context.cache().planner.cluster.pods_on(&retired.node).cloned().collect();
    for pod in left.iter().filter(|pod| pod.is_workload()) {
        tracing::info!(pod = %pod.name(), node = retired.node, why, "the pod ends with its node");
        let message = format!("its node {} is being deleted: {why}", retired.node);
        context.events.normal(about_pod(pod), "DisruptionTerminating", message);
    }
    let deleted = context.delete_claim(&claim, &why).await;
    // The reply may have been lost, so no node returns to service before the cache has caught up.
    context.launches.lock().await.is_cached = false;
    deleted?;
    let is_expired = retired.cause == Cause::Expired;
    metrics::disrupted(context, &claim, if is_expired { "expired" } else { reason(retired.cause) });
    Ok(())
}

fn node_names(plan: &Move) -> String {
    plan.retired.iter().map(|one| one.node.as_str()).collect::<Vec<_>>().join(",")
}

fn reason(cause: Cause) -> &'static str {
    match cause {
        Cause::Empty => "empty",
        Cause::Underutilized => "underutilized",
        _ => "drifted",
    }
}

/// The values for [`LABELS`].
fn labels(plan: &Move) -> [&'static str; 3] {
    let decision = if plan.replacements.is_empty() { "delete" } else { "replace" };
    let consolidation_type = match plan.cause {
        Cause::Empty => "empty",
        Cause::Underutilized if plan.retired.len() == 1 => "single",
        Cause::Underutilized => "multi",
        _ => "",
    };
    [decision, reason(plan.cause), consolidation_type]
}
