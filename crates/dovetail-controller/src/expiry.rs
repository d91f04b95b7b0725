//! Deleting claims that have reached their `expireAfter`.

use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_planner::nodeclaim;
use futures::future::join_all;

use crate::claims::abandon;
use crate::context::Context;
use crate::error::report;
use crate::events::about;
use crate::{clock, metrics};

const INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    loop {
        let expired = expired(&context);
        join_all(expired.iter().map(|claim| expire(&context, claim))).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

fn expired<P: Provider>(context: &Context<P>) -> Vec<Arc<NodeClaim>> {
    let (state, now) = (context.state(), clock::now());
    let mut claims = state.claims.all();
    claims.retain(|claim| {
        // A pool that cannot be read still says how its nodes expire.
        let pool = claim.pool_name().and_then(|name| state.pools.get(name));
        let pool = pool.map(|pool| pool.as_ref().map_or_else(|it| &it.metadata, |it| &it.metadata));
        context.serves(&claim.spec.node_class_ref) && nodeclaim::must_expire(claim, pool, now)
    });
    claims
}

async fn expire<P: Provider>(context: &Context<P>, claim: &NodeClaim) {
    let why = format!("it has reached its expireAfter of {}", claim.spec.expire_after.as_str());
    context.events.normal(about(claim), "Expired", &why);
    let deleted = abandon(context, claim, &why).await;
    report("deleting an expired NodeClaim", deleted.map(|_| metrics::disrupted(claim, "expired")));
}
