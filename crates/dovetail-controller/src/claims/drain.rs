//! Evicting pods, and saying which ones will not go.

use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::disruption::Reply;
use dovetail_planner::nodeclaim::Drain;
use futures::future::{join, join_all};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::EvictParams;

use crate::api::only;
use crate::clock;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::events::{about, about_pod};

/// Takes one round of the drain, and returns how many pods must still go.
pub(super) async fn step<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    node: &Node,
    pods: &[Arc<PodRecord>],
    deadline: Option<Timestamp>,
) -> usize {
    let drain = Drain::next(pods, deadline, clock::now());
    if let Some(deadline) = deadline.filter(|_| drain.remaining > 0) {
        let message = format!("pods that remain will be deleted by {deadline}");
        context.events.warning(about(node), "TerminationGracePeriodExpiring", message);
    }
    for pod in &drain.protected {
        let message = format!("pod {pod} is annotated karpenter.sh/do-not-disrupt");
        context.events.warning(about(node), "FailedDraining", message);
    }
    let why = context.state().deletion_reasons.get(&claim.name_any()).cloned();
    let why = why.unwrap_or_else(|| format!("NodeClaim {} was deleted", claim.name_any()));
    let evictions = drain.evict.iter().map(|pod| evict_when_due(context, node, pod, &why));
    let deletions = drain.delete.iter().map(|(pod, grace)| delete(context, pod, *grace));
    join(join_all(evictions), join_all(deletions)).await;
    drain.remaining
}

/// A budget may open at any moment, but a webhook that has said no is asked less and less often.
async fn evict_when_due<P: Provider>(
    context: &Context<P>,
    node: &Node,
    pod: &PodRecord,
    why: &str,
) {
    let is_due = context.state().refused_evictions.wait(pod.uid()).is_none();
    if is_due && evict(context, node, pod, why).await == Reply::Refused {
        context.state().refused_evictions.failed(pod.uid().to_owned());
    }
}

/// Asks for one pod's eviction. `why` says why its node goes.
pub(crate) async fn evict<P: Provider>(
    context: &Context<P>,
    node: &Node,
    pod: &PodRecord,
    why: &str,
) -> Reply {
    if pod.has_invalid_protection() {
        let message = "karpenter.sh/do-not-disrupt must be \"true\" or a positive duration";
        context.events.warning(about_pod(pod), "InvalidDoNotDisruptAnnotation", message);
    }
    let delete_options = Some(only(Some(pod.uid().into())));
    let params = EvictParams { delete_options, ..EvictParams::default() };
    match context
        .api
        .call(context.api.pods(pod.name().namespace()).evict(pod.name().name(), &params))
        .await
    {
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

fn reply(error: &Failure) -> Reply {
    let Failure::Api(kube::Error::Api(status)) = error else { return Reply::Unknown };
    match status.code {
        _ if error.refusal().is_some() => Reply::Refused,
        429 => Reply::OverBudget,
        ..500 => Reply::Refused,
        _ => Reply::Unknown,
    }
}

/// The causes of a refused eviction are what name the disruption budget.
fn refusal(error: &Failure) -> String {
    let Failure::Api(kube::Error::Api(status)) = error else { return error.to_string() };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    causes.fold(status.message.clone(), |text, cause| format!("{text} {}", cause.message))
}

async fn delete<P: Provider>(context: &Context<P>, pod: &PodRecord, grace: u32) {
    let params = only(Some(pod.uid().into())).grace_period(grace);
    let deleted = context
        .api
        .call(context.api.pods(pod.name().namespace()).delete(pod.name().name(), &params))
        .await;
    if deleted.is_ok() {
        let message = "deleted, because its node's termination grace period is running out";
        context.events.normal(about_pod(pod), "Disrupted", message);
    }
    report("deleting a pod", deleted.map(drop));
}
