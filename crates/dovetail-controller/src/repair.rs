//! Replacing nodes that stay unhealthy, whatever budgets and pods say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::{Provider, RepairPolicy};
use dovetail_planner::nodeclaim::{self, UnhealthyCondition};
use k8s_openapi::api::core::v1::Node;

use crate::claims::{abandon, cut_short};
use crate::context::Context;
use crate::error::{Failure, report};
use crate::events::about;
use crate::{clock, metrics};

/// Patience runs out without any event.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let policies = context.provider.repair_policies();
    loop {
        pass(&context, &policies).await;
        tokio::time::sleep(SHORTEST_PAUSE).await;
        let _ = tokio::time::timeout(LONGEST_PAUSE, context.wakers.health.notified()).await;
    }
}

async fn pass<P: Provider>(context: &Context<P>, policies: &[RepairPolicy]) {
    let nodes = context.state().nodes.all();
    let mut verdicts = BTreeMap::new();
    for node in &nodes {
        let ailment = UnhealthyCondition::of(node, policies).filter(|it| it.due <= clock::now());
        let Some(ailment) = ailment else { continue };
        let claim = context.state().claims.of_machine(nodeclaim::provider_id(node)).pop();
        let Some(claim) = claim.filter(|it| context.serves(&it.spec.node_class_ref)) else {
            continue;
        };
        let verdict = verdicts.entry(claim.pool_name().map(str::to_owned)).or_insert_with(|| {
            nodeclaim::may_repair(claim.pool_name(), nodes.iter().map(Arc::as_ref), policies)
        });
        match verdict {
            Ok(()) => report("repairing a node", repair(context, node, &claim, ailment).await),
            Err(why) => {
                let pool = context.state().pool_of(&claim).map(|pool| about(&*pool));
                for subject in [about(&**node), about(&*claim)].into_iter().chain(pool) {
                    context.events.warning(subject, "NodeRepairBlocked", &why);
                }
            }
        }
    }
}

async fn repair<P: Provider>(
    context: &Context<P>,
    node: &Node,
    claim: &NodeClaim,
    ailment: UnhealthyCondition,
) -> Result<(), Failure> {
    cut_short(context, claim).await?;
    if claim.metadata.deletion_timestamp.is_none() {
        context.events.warning(about(node), "Unhealthy", format!("replacing the node: {ailment}"));
        abandon(context, claim, &ailment.to_string()).await?;
        metrics::disrupted(claim, "unhealthy");
    }
    Ok(())
}
