//! Keeping each static pool at its `replicas`.

use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodePool;
use dovetail_cloud::Provider;
use dovetail_planner::nodepool::Resize;
use dovetail_planner::provisioning::Provisioner;
use futures::future::try_join_all;

use crate::claims::abandon;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::events::about;
use crate::launches::{self, NotCreated};
use crate::{clock, market, metrics};

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    loop {
        if context.state().cluster.pools().any(NodePool::is_static) {
            report("scaling static pools", metrics::pass("static", pass(&context)).await);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn pass<P: Provider>(context: &Context<P>) -> Result<(), Failure> {
    let mut turn = launches::turn(context).await?;
    let types = market::instance_types(context).await;
    let provisioner = Provisioner::new().with_label_rules(context.provider.label_rules());
    let resizes = provisioner.resize(&context.state().cluster, &types, clock::now());
    for (name, resize) in resizes {
        let pool = context.state().pools.get(&name).and_then(|pool| pool.as_ref().ok().cloned());
        let is_served = |pool: &Arc<NodePool>| {
            pool.spec.iter().any(|spec| context.serves(&spec.template.spec.node_class_ref))
        };
        let Some(pool) = pool.filter(is_served) else { continue };
        match resize {
            Resize::Grow(claim, count) => {
                tracing::info!(pool = name, nodes = count, "scaling a static pool up");
                for outcome in turn.create(vec![*claim; count], "provisioned").await {
                    if let Err(NotCreated::Failed(error)) = outcome {
                        report("creating a NodeClaim", Err(error));
                    }
                }
            }
            Resize::Shrink(claims) => {
                turn.expect_changes();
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

async fn retire<P: Provider>(context: &Context<P>, name: &str) -> Result<(), Failure> {
    let Some(claim) = context.state().claims.get(name) else { return Ok(()) };
    abandon(context, &claim, "its pool has more nodes than replicas").await?;
    metrics::disrupted(&claim, "overprovisioned");
    Ok(())
}
