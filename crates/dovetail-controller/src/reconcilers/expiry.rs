//! Deleting claims that have reached their `expireAfter`.

use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_kube::events::about;
use dovetail_planner::nodeclaim;

use super::{CONCURRENCY, Reconciler, Requeue};
use crate::context::Context;
use crate::metrics;

pub(super) const RECONCILER: Reconciler = Reconciler {
    name: "nodeclaim.expiration",
    step: |context, claim| Box::pin(step(context, claim)),
    at_once: CONCURRENCY,
    is_urgent: |_| false,
};

async fn step(context: &Context, claim: Arc<NodeClaim>) -> Requeue {
    // A pool that cannot be read still says how its nodes expire.
    let pool = claim.pool_name().and_then(|name| context.cache().pools.get(name).cloned());
    let pool =
        pool.as_ref().map(|it| it.as_ref().map_or_else(|it| &it.metadata, |it| &it.metadata));
    let expiry = nodeclaim::expiry(&claim, pool);
    if expiry.is_none_or(|end| context.now() < end) {
        return Ok(expiry);
    }
    let why = format!("it has reached its expireAfter of {}", claim.spec.expire_after.as_str());
    context.events.normal(about(&*claim), "Expired", &why);
    context.delete_claim(&claim, &why).await?;
    metrics::disrupted(context, &claim, "expired");
    Ok(None)
}
