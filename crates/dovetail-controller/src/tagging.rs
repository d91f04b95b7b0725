//! Telling the provider of nodes that have registered.
//!
//! Clouds limit how fast machines can be tagged, so this runs apart from the claim reconciler.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::conditions::REGISTERED;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Provider;
use kube::ResourceExt;

use crate::context::Context;
use crate::draft::Draft;
use crate::error::{Failure, report};
use crate::retry::Retries;

const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let mut done = HashSet::new();
    let mut retries = Retries::default();
    loop {
        let mut claims = context.state().claims.all();
        claims.retain(|claim| {
            context.serves(&claim.spec.node_class_ref)
                && claim.is_true(REGISTERED)
                && claim.metadata.deletion_timestamp.is_none()
        });
        // Rebuilt on each pass, so that claims that have gone are forgotten.
        let earlier = std::mem::take(&mut done);
        for claim in claims {
            let uid = claim.uid().unwrap_or_default();
            if earlier.contains(&uid) {
                done.insert(uid);
            } else if retries.wait(&uid).is_none() {
                let outcome = tag(&context, &claim).await;
                if outcome.is_ok() {
                    done.insert(uid);
                } else {
                    retries.failed(uid);
                }
                report("tagging a machine", outcome);
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn tag<P: Provider>(context: &Context<P>, claim: &NodeClaim) -> Result<(), Failure> {
    let annotations = context.provider.registered(claim).await?;
    let latest = context.state().claims.get(&claim.name_any());
    let Some(latest) = latest.filter(|latest| latest.uid() == claim.uid()) else { return Ok(()) };
    let mut claim = Draft::sharing(latest);
    claim.annotations_mut().extend(annotations);
    claim.save(&context.api).await
}
