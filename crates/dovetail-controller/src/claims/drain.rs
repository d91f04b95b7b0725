//! Evicting pods, and saying which ones will not go.

use std::sync::Arc;

use dovetail_cloud::Provider;
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::lifecycle::Drain;
use futures::future::{join, join_all};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::EvictParams;

use crate::api::only;
use crate::clock;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::events::{about, about_pod};

/// Takes one round of the drain, and returns how many pods must still go.
pub(super) async fn step<P: Provider>(
    context: &Context<P>,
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
    let evictions = drain.evict.iter().map(|pod| evict(context, node, pod));
    let deletions = drain.delete.iter().map(|(pod, grace)| delete(context, pod, *grace));
    join(join_all(evictions), join_all(deletions)).await;
    drain.remaining
}

/// Asks for one pod's eviction, and returns whether it was granted.
pub(crate) async fn evict<P: Provider>(context: &Context<P>, node: &Node, pod: &PodRecord) -> bool {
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
            context.events.normal(about_pod(pod), "Evicted", "its node is being removed");
            true
        }
        Err(error) if error.is_stale() => false,
        Err(error) => {
            let message = format!("pod {pod} cannot be evicted: {}", refusal(&error));
            context.events.warning(about(node), "FailedDraining", message);
            false
        }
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
