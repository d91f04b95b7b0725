//! Telling the provider of nodes that have registered.

use std::sync::Arc;

use dovetail_api::conditions::REGISTERED;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_kube::Draft;
use kube::ResourceExt;

use super::{Reconciler, Requeue};
use crate::context::Context;

pub(super) const RECONCILER: Reconciler = Reconciler {
    name: "nodeclaim.tagging",
    step: |context, claim| Box::pin(step(context, claim)),
    // Clouds limit how fast machines can be tagged.
    at_once: 1,
    is_urgent: |_| false,
};

async fn step(context: &Context, claim: Arc<NodeClaim>) -> Requeue {
    let is_in_service = claim.is_true(REGISTERED) && claim.metadata.deletion_timestamp.is_none();
    if !is_in_service || context.cache().note(&claim, |notes| notes.is_tagged) {
        return Ok(None);
    }
    let annotations = context.cloud.registered(&claim).await?;
    let latest = context.cache().claims.get(&claim.name_any());
    if let Some(mut latest) = latest.filter(|it| it.uid() == claim.uid()).map(Draft::sharing) {
        latest.annotations_mut().extend(annotations);
        latest.save(&context.api).await?;
    }
    context.cache().note(&claim, |notes| notes.is_tagged = true);
    Ok(None)
}
