//! Keeping each claim's `Drifted` condition true to its pool, its class and its machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::annotations::NODE_POOL_HASH;
use dovetail_api::{NodeClaim, NodePool};
use dovetail_cloud::{CloudError, Drift, Provider};
use dovetail_planner::nodeclaim;
use futures::future::join_all;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::api::version;
use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::report;
use crate::throttle::Throttle;

/// Most passes find that nothing has changed, and call nobody.
const INTERVAL: Duration = Duration::from_secs(2);
/// A machine can be edited in the cloud, where no watch sees it.
const VERDICT_LIFETIME: Duration = Duration::from_mins(5);
const FAILURE_LIFETIME: Duration = Duration::from_secs(30);

/// What was last found out about one claim.
#[derive(Default)]
struct Memo {
    /// The resource versions of the claim and its pool when the condition was last right.
    settled_at: Option<(u64, u64)>,
    cloud: Option<CloudVerdict>,
}

struct CloudVerdict {
    class: Class,
    verdict: Result<Option<Drift>, CloudError>,
    stale_at: Instant,
}

/// A class's name and revision.
type Class = (String, u64);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let mut memos = HashMap::new();
    loop {
        memos = pass(&context, memos).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Memos are by claim UID. Those of claims that have gone are dropped.
async fn pass<P: Provider>(
    context: &Context<P>,
    mut memos: HashMap<String, Memo>,
) -> HashMap<String, Memo> {
    let pools = comparable_pools(context);
    let claims = context.state().claims.all();
    let throttle = Throttle::new();
    let (mut kept, mut checks) = (HashMap::new(), Vec::new());
    for claim in claims.iter().filter(|claim| nodeclaim::can_drift(claim)) {
        let Some((pool, class)) = claim.pool_name().and_then(|name| pools.get(name)) else {
            continue;
        };
        let uid = claim.uid().unwrap_or_default();
        let mut memo = memos.remove(&uid).unwrap_or_default();
        let is_stale =
            |old: &mut CloudVerdict| old.class != *class || old.stale_at <= Instant::now();
        if memo.cloud.take_if(is_stale).is_none()
            && memo.settled_at == Some((version(&**claim), version(&**pool)))
        {
            kept.insert(uid, memo);
        } else if context.serves(&claim.spec.node_class_ref) {
            let checked = throttle.run(move || check(context, claim, pool, class, memo));
            checks.push(async move { (uid, checked.await) });
        }
    }
    kept.extend(join_all(checks).await);
    kept
}

/// Leaves out a pool whose edit has not been hashed yet, since its newest claims would seem drifted.
fn comparable_pools<P: Provider>(context: &Context<P>) -> HashMap<String, (Arc<NodePool>, Class)> {
    let pools: Vec<_> = context.state().pools.values().flatten().cloned().collect();
    let comparable = pools.into_iter().filter_map(|pool| {
        let name = pool.spec.as_ref()?.template.spec.node_class_ref.name.clone();
        let revision = context.provider.class_revision(&name);
        (pool.annotations().get(NODE_POOL_HASH) == pool.hash().as_ref())
            .then(|| (pool.name_any(), (pool, (name, revision))))
    });
    comparable.collect()
}

async fn check<P: Provider>(
    context: &Context<P>,
    stored: &NodeClaim,
    pool: &NodePool,
    class: &Class,
    mut memo: Memo,
) -> Memo {
    let verdict = match (nodeclaim::pool_drift(stored, pool), &memo.cloud) {
        (Some(drift), _) => Ok(Some(drift)),
        (None, Some(cloud)) => cloud.verdict.clone(),
        (None, None) => memo.cloud.insert(ask(context, stored, class).await).verdict.clone(),
    };
    let mut claim = Draft::of(stored);
    nodeclaim::record_drift(&mut claim, &verdict, clock::now());
    let saved = claim.save(&context.api).await;
    memo.settled_at = saved.is_ok().then(|| (version(&*claim), version(pool)));
    if saved.is_ok() {
        context.events.transitions(stored, &*claim);
    }
    report("recording drift", saved);
    memo
}

async fn ask<P: Provider>(context: &Context<P>, claim: &NodeClaim, class: &Class) -> CloudVerdict {
    let verdict = context.provider.drift(claim, &class.0).await;
    if let Err(error) = &verdict {
        tracing::debug!(claim = claim.name_any(), %error, "cannot tell whether it has drifted");
    }
    let lifetime = if verdict.is_ok() { VERDICT_LIFETIME } else { FAILURE_LIFETIME };
    CloudVerdict { class: class.clone(), verdict, stale_at: Instant::now() + lifetime }
}
