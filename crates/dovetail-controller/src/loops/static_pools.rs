//! Keeping each static pool at its `replicas`.

use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodePool;
use dovetail_kube::events::about;
use dovetail_planner::nodepool::Resize;
use dovetail_planner::provisioning::Provisioner;
use futures::future::try_join_all;

use crate::context::Context;
use crate::error::{Failure, report};
use crate::launches::{self, NotCreated};
use crate::{catalogs, metrics};

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) async fn run(context: Arc<Context>) {
    loop {
        if context.cache().planner.cluster.pools().any(NodePool::is_static) {
            report("scaling static pools", metrics::pass(&context, "static", pass(&context)).await);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn pass(context: &Context) -> Result<(), Failure> {
    let mut lock = launches::lock(context).await?;
    let types = catalogs::instance_types(context).await;
    let provisioner = Provisioner::new().with_label_rules(context.cloud.label_rules());
    let resizes = provisioner.resize(&context.cache().planner.cluster, &types, context.now());
    for (name, resize) in resizes {
        let pool = context.cache().pools.get(&name).and_then(|pool| pool.as_ref().ok().cloned());
        let is_served = |pool: &Arc<NodePool>| {
            pool.spec.iter().any(|spec| context.serves(&spec.template.spec.node_class_ref))
        };
        let Some(pool) = pool.filter(is_served) else { continue };
        match resize {
            Resize::Grow(claim, count) => {
                tracing::info!(pool = name, nodes = count, "scaling a static pool up");
                for outcome in lock.create(vec![*claim; count], "provisioned").await {
                    if let Err(NotCreated::Failed(error)) = outcome {
                        report("creating a NodeClaim", Err(error));
                    }
                }
            }
            Resize::Shrink(claims) => {
                lock.expect_changes();
                try_join_all(claims.iter().map(|claim| retire(context, claim))).await?;
            }
            Resize::Stuck(why) => {
                let message = format!("the pool has fewer nodes than replicas: {why}");
                context.events.warning(about(&*pool), "ReplicasUnmet", message);
            }
        }
    }
    Ok(())
}

async fn retire(context: &Context, name: &str) -> Result<(), Failure> {
    let Some(claim) = context.cache().claims.get(name) else { return Ok(()) };
    context.delete_claim(&claim, "its pool has more nodes than replicas").await?;
    metrics::disrupted(context, &claim, "overprovisioned");
    Ok(())
}
