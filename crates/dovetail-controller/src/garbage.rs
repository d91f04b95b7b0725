//! Collecting machines that have no claim, and claims and nodes that have no machine.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::{NodeClaim, NodeClassRef};
use dovetail_cloud::{Instance, Provider};
use dovetail_planner::nodeclaim;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::api::Stub;
use crate::claims::{abandon, release_node};
use crate::clock;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::events::about;
use crate::metrics;

/// Most garbage is left by a crash, so the first passes come quickly.
const EARLY_PASSES: u32 = 20;
const EARLY_INTERVAL: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_mins(2);

fn provider_id(claim: &Stub) -> Option<&str> {
    claim.status.as_ref()?.provider_id.as_str().filter(|id| !id.is_empty())
}

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    let mut passes = 0;
    loop {
        report("collecting garbage", metrics::pass("garbagecollection", pass(&context)).await);
        passes = EARLY_PASSES.min(passes + 1);
        tokio::time::sleep(if passes < EARLY_PASSES { EARLY_INTERVAL } else { INTERVAL }).await;
    }
}

async fn pass<P: Provider>(context: &Context<P>) -> Result<(), Failure> {
    // In this order: a claim exists before its machine, so no listed machine's claim is missed.
    let instances = context.provider.list().await?;
    let owners = context.api.stubs::<NodeClaim>().await?;

    let now = clock::now();
    let claims = owners.iter().map(|owner| (owner.metadata.uid.as_str(), provider_id(owner)));
    let orphans = instances.iter().filter(|one| nodeclaim::is_orphan(one, claims.clone(), now));
    let mut outcomes = join_all(orphans.map(|orphan| collect_machine(context, orphan))).await;

    let listed: HashSet<&str> = instances.iter().map(|one| one.provider_id.as_str()).collect();
    let owned: HashSet<&str> = owners.iter().filter_map(provider_id).collect();
    let (claims, nodes) = {
        let state = context.state();
        (state.claims.all(), state.nodes.all())
    };
    let unlisted = claims.iter().filter_map(|claim| {
        let id = claim.provider_id().filter(|id| !listed.contains(id))?;
        context.serves(&claim.spec.node_class_ref).then(|| collect_claim(context, claim, id))
    });
    outcomes.extend(join_all(unlisted).await);

    let kind = context.provider.class_kind();
    let class_label = NodeClassRef::new(kind.group, kind.kind, "").label_key();
    let abandoned = nodes.iter().filter_map(|node| {
        let id = nodeclaim::provider_id(node)
            .filter(|id| !listed.contains(id) && !owned.contains(id))?;
        node.labels().contains_key(&class_label).then(|| collect_node(context, node, id))
    });
    outcomes.extend(join_all(abandoned).await);
    outcomes.into_iter().collect()
}

async fn collect_machine<P: Provider>(
    context: &Context<P>,
    orphan: &Instance,
) -> Result<(), Failure> {
    tracing::info!(provider_id = orphan.provider_id, "terminating a machine that has no claim");
    context.provider.terminate(&orphan.provider_id).await?;
    let nodes = context.state().nodes.of_machine(Some(&orphan.provider_id));
    for node in nodes {
        release_node(&context.api, &node).await?;
    }
    Ok(())
}

async fn collect_claim<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    provider_id: &str,
) -> Result<(), Failure> {
    let node = context.state().node_of(claim);
    if nodeclaim::may_be_collected(claim, node.as_deref())
        && context.provider.get(provider_id).await?.is_none()
    {
        context.events.warning(about(claim), "InstanceNotFound", format!("{provider_id} is gone"));
        abandon(context, claim, "its machine is gone").await?;
        metrics::disrupted(claim, "garbage_collected");
    }
    Ok(())
}

/// A node outlives its claim and its machine only if someone removed the claim's finalizer.
async fn collect_node<P: Provider>(
    context: &Context<P>,
    node: &Node,
    provider_id: &str,
) -> Result<(), Failure> {
    if !nodeclaim::is_ready(node) && context.provider.get(provider_id).await?.is_none() {
        release_node(&context.api, node).await?;
    }
    Ok(())
}
