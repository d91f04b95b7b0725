//! Replacing nodes that stay unhealthy, whatever budgets and pods say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::RepairPolicy;
use dovetail_kube::ApiError;
use dovetail_kube::events::about;
use dovetail_planner::nodeclaim::{self, UnhealthyCondition};
use k8s_openapi::api::core::v1::Node;

use crate::context::Context;
use crate::error::report;
use crate::metrics;

/// A toleration runs out without any event.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn run(context: Arc<Context>) {
    let policies = context.cloud.repair_policies();
    loop {
        pass(&context, &policies).await;
        tokio::time::sleep(SHORTEST_PAUSE).await;
        let _ = tokio::time::timeout(LONGEST_PAUSE, context.wakers.health.notified()).await;
    }
}

async fn pass(context: &Context, policies: &[RepairPolicy]) {
    let nodes = context.cache().nodes.all();
    let mut verdicts = BTreeMap::new();
    for node in &nodes {
        let ailment = UnhealthyCondition::of(node, policies).filter(|it| it.due <= context.now());
        let Some(ailment) = ailment else { continue };
        let claim = context.cache().claims.of_machine(nodeclaim::provider_id(node)).pop();
        let Some(claim) = claim.filter(|it| context.serves(&it.spec.node_class_ref)) else {
            continue;
        };
        let verdict = verdicts.entry(claim.pool_name().map(str::to_owned)).or_insert_with(|| {
            nodeclaim::may_repair(claim.pool_name(), nodes.iter().map(Arc::as_ref), policies)
        });
        match verdict {
            Ok(()) => report("repairing a node", repair(context, node, &claim, ailment).await),
            Err(why) => {
                let pool = context.cache().pool_of(&claim).map(|pool| about(&*pool));
                for subject in [about(&**node), about(&*claim)].into_iter().chain(pool) {
                    context.events.warning(subject, "NodeRepairBlocked", &why);
                }
            }
        }
    }
}

async fn repair(
    context: &Context,
    node: &Node,
    claim: &NodeClaim,
    ailment: UnhealthyCondition,
) -> Result<(), ApiError> {
    context.skip_drain(claim).await?;
    if claim.metadata.deletion_timestamp.is_none() {
        context.events.warning(about(node), "Unhealthy", format!("replacing the node: {ailment}"));
        context.delete_claim(claim, &ailment.to_string()).await?;
        metrics::disrupted(context, claim, "unhealthy");
    }
    Ok(())
}
