//! Keeping each claim's `Drifted` condition true to its pool, its class and its machine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::{NodeClaim, NodePool};
use dovetail_kube::Draft;
use dovetail_planner::nodeclaim::{self, CloudVerdict};
use kube::ResourceExt;

use super::{CONCURRENCY, Reconciler, Requeue};
use crate::context::Context;

const CLASS_INTERVAL: Duration = Duration::from_secs(2);

pub(super) const RECONCILER: Reconciler = Reconciler {
    name: "nodeclaim.disruption",
    step: |context, claim| Box::pin(step(context, claim)),
    at_once: CONCURRENCY,
    is_urgent: |_| false,
};

/// Wakes the claims of each pool whose class has changed, of which a provider sends no word.
pub(super) async fn follow_classes(context: Arc<Context>) {
    let mut known = BTreeMap::new();
    loop {
        let pools: Vec<_> = context.cache().pools.values().flatten().cloned().collect();
        let classes = pools.iter().map(|pool| (pool.name_any(), class_of(&context, pool)));
        let earlier = std::mem::replace(&mut known, classes.collect());
        for (pool, _) in known.iter().filter(|(pool, class)| earlier.get(*pool) != Some(class)) {
            context.cache().wake_claims_in(pool, &context.wakers);
        }
        tokio::time::sleep(CLASS_INTERVAL).await;
    }
}

/// The name and the revision of a pool's class.
fn class_of(context: &Context, pool: &NodePool) -> Option<(String, u64)> {
    let name = &pool.spec.as_ref()?.template.spec.node_class_ref.name;
    Some((name.clone(), context.cloud.class_revision(name)))
}

async fn step(context: &Context, stored: Arc<NodeClaim>) -> Requeue {
    let pool = context.cache().pool_of(&stored).filter(|_| nodeclaim::can_drift(&stored));
    let Some(pool) = pool.filter(|pool| nodeclaim::is_hashed(pool)) else { return Ok(None) };
    let (verdict, until) = match (nodeclaim::pool_drift(&stored, &pool), class_of(context, &pool)) {
        (None, Some(class)) => {
            let cloud = ask_cloud(context, &stored, class).await;
            (cloud.verdict, Some(cloud.until))
        }
        (drift, _) => (Ok(drift), None),
    };
    let mut claim = Draft::sharing(Arc::clone(&stored));
    nodeclaim::record_drift(&mut claim, &verdict, context.now());
    claim.save(&context.api).await?;
    context.events.transitions(&*stored, &*claim);
    Ok(until)
}

async fn ask_cloud(context: &Context, claim: &NodeClaim, class: (String, u64)) -> CloudVerdict {
    let known = context.cache().note(claim, |notes| notes.drift.clone());
    if let Some(known) = known.filter(|known| known.holds(&class, context.now())) {
        return known;
    }
    let verdict = context.cloud.drift(claim, &class.0).await;
    if let Err(error) = &verdict {
        tracing::debug!(claim = claim.name_any(), %error, "cannot tell whether it has drifted");
    }
    let verdict = CloudVerdict::new(class, verdict, context.now());
    context.cache().note(claim, |notes| notes.drift.insert(verdict).clone())
}
