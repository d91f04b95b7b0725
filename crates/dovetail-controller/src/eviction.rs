//! Evicting pods, and saying which ones will not go.

use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_kube::events::about;
use dovetail_kube::{ApiError, only};
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::disruption::Reply;
use dovetail_planner::nodeclaim::{self, Drain};
use futures::future::{join, join_all};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::EvictParams;

use crate::context::Context;
use crate::error::report;
use crate::pods::about_pod;

/// Takes one round of the drain, and returns how many pods must still go.
pub(crate) async fn drain(
    context: &Context,
    claim: &NodeClaim,
    node: &Node,
    pods: &[Arc<PodRecord>],
) -> usize {
    let deadline = nodeclaim::termination_deadline(claim);
    let drain = Drain::next(pods, deadline, context.now());
    if let Some(deadline) = deadline.filter(|_| drain.remaining > 0) {
        let message = format!("pods that remain will be deleted by {deadline}");
        context.events.warning(about(node), "TerminationGracePeriodExpiring", message);
    }
    for pod in &drain.protected {
        let message = format!("pod {pod} is annotated karpenter.sh/do-not-disrupt");
        context.events.warning(about(node), "FailedDraining", message);
    }
    let why = context.cache().note(claim, |notes| notes.deletion_reason.clone());
    let why = why.unwrap_or_else(|| format!("NodeClaim {} was deleted", claim.name_any()));
    let evictions = drain.evict.iter().map(|pod| evict_when_due(context, claim, node, pod, &why));
    let deletions = drain.delete.iter().map(|(pod, grace)| delete(context, pod, *grace));
    join(join_all(evictions), join_all(deletions)).await;
    drain.remaining
}

/// A budget may open at any moment, but a webhook that has said no is asked less and less often.
async fn evict_when_due(
    context: &Context,
    claim: &NodeClaim,
    node: &Node,
    pod: &PodRecord,
    why: &str,
) {
    let (uid, now) = (pod.uid(), context.now());
    let wait = context.cache().note(claim, |notes| notes.refused_evictions.waits_until(uid, now));
    if wait.is_none() && evict(context, node, pod, why).await == Reply::Refused {
        context
            .cache()
            .note(claim, |it| it.refused_evictions.failed(uid.into(), (), context.now()));
    }
}

/// Asks for one pod's eviction. `why` says why its node goes.
pub(crate) async fn evict(context: &Context, node: &Node, pod: &PodRecord, why: &str) -> Reply {
    if pod.has_invalid_protection() {
        let message = "karpenter.sh/do-not-disrupt must be \"true\" or a positive duration";
        context.events.warning(about_pod(pod), "InvalidDoNotDisruptAnnotation", message);
    }
    let delete_options = Some(only(Some(pod.uid().into())));
    let params = EvictParams { delete_options, ..EvictParams::default() };
    let pods = context.api.pods(pod.name().namespace());
    match context.api.call(pods.evict(pod.name().name(), &params)).await {
        Ok(_) => {
            let node = node.name_any();
            tracing::info!(%pod, node, why, "evicted");
            let message = format!("evicted from node {node}, which is being removed: {why}");
            context.events.normal(about_pod(pod), "Evicted", message);
            Reply::Granted
        }
        Err(error) if error.code() == Some(404) => Reply::Granted,
        Err(error) if error.is_stale() => Reply::Unknown,
        Err(error) => {
            let message = format!("pod {pod} cannot be evicted: {}", refusal(&error));
            context.events.warning(about(node), "FailedDraining", message);
            reply(&error)
        }
    }
}

fn reply(error: &ApiError) -> Reply {
    let ApiError::Kube(kube::Error::Api(status)) = error else { return Reply::Unknown };
    match status.code {
        _ if error.refusal().is_some() => Reply::Refused,
        429 => Reply::OverBudget,
        ..500 => Reply::Refused,
        _ => Reply::Unknown,
    }
}

/// The causes of a refused eviction are what name the disruption budget.
fn refusal(error: &ApiError) -> String {
    let ApiError::Kube(kube::Error::Api(status)) = error else { return error.to_string() };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    causes.fold(status.message.clone(), |text, cause| format!("{text} {}", cause.message))
}

async fn delete(context: &Context, pod: &PodRecord, grace: u32) {
    let params = only(Some(pod.uid().into())).grace_period(grace);
    let pods = context.api.pods(pod.name().namespace());
    let deleted = context.api.call(pods.delete(pod.name().name(), &params)).await;
    if deleted.is_ok() {
        let message = "deleted, because its node's termination grace period is running out";
        context.events.normal(about_pod(pod), "Disrupted", message);
    }
    report("deleting a pod", deleted.map(drop));
}
