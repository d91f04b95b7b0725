//! Collecting machines that have no claim, and claims and nodes that have no machine.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::{NodeClaim, NodeClassRef};
use dovetail_cloud::Instance;
use dovetail_kube::events::about;
use dovetail_planner::nodeclaim;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Deserialize;

use crate::context::Context;
use crate::error::{Failure, report};
use crate::metrics;
use crate::reconcilers::release_node;

/// Most garbage is left by a crash, so the first passes come quickly.
const EARLY_PASSES: u32 = 20;
const EARLY_INTERVAL: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_mins(2);

/// Just enough of a claim to tell which machine is its own, however unreadable the rest.
#[derive(Deserialize)]
struct Stub {
    metadata: StubMetadata,
    status: Option<StubStatus>,
}

#[derive(Deserialize)]
struct StubMetadata {
    #[serde(default)]
    uid: String,
}

#[derive(Deserialize)]
struct StubStatus {
    #[serde(default, rename = "providerID")]
    provider_id: serde_json::Value,
}

fn provider_id(claim: &Stub) -> Option<&str> {
    claim.status.as_ref()?.provider_id.as_str().filter(|id| !id.is_empty())
}

pub(super) async fn run(context: Arc<Context>) {
    let mut passes = 0;
    loop {
        report(
            "collecting garbage",
            metrics::pass(&context, "garbagecollection", pass(&context)).await,
        );
        passes = EARLY_PASSES.min(passes + 1);
        tokio::time::sleep(if passes < EARLY_PASSES { EARLY_INTERVAL } else { INTERVAL }).await;
    }
}

async fn pass(context: &Context) -> Result<(), Failure> {
    // In this order: a claim exists before its machine, so no listed machine's claim is missed.
    let instances = context.cloud.list().await?;
    let owners = context.api.list_as::<NodeClaim, Stub>().await?;

    let now = context.now();
    let claims = owners.iter().map(|owner| (owner.metadata.uid.as_str(), provider_id(owner)));
    let orphans = instances.iter().filter(|one| nodeclaim::is_orphan(one, claims.clone(), now));
    let mut outcomes = join_all(orphans.map(|orphan| collect_machine(context, orphan))).await;

    let listed: HashSet<&str> = instances.iter().map(|one| one.provider_id.as_str()).collect();
    let owned: HashSet<&str> = owners.iter().filter_map(provider_id).collect();
    let (claims, nodes) = {
        let cache = context.cache();
        (cache.claims.all(), cache.nodes.all())
    };
    let unlisted = claims.iter().filter_map(|claim| {
        let id = claim.provider_id().filter(|id| !listed.contains(id))?;
        context.serves(&claim.spec.node_class_ref).then(|| collect_claim(context, claim, id))
    });
    outcomes.extend(join_all(unlisted).await);

    let kind = context.cloud.class_kind();
    let class_label = NodeClassRef::new(kind.group, kind.kind, "").label_key();
    let abandoned = nodes.iter().filter_map(|node| {
        let id = nodeclaim::provider_id(node)
            .filter(|id| !listed.contains(id) && !owned.contains(id))?;
        node.labels().contains_key(&class_label).then(|| collect_node(context, node, id))
    });
    outcomes.extend(join_all(abandoned).await);
    outcomes.into_iter().collect()
}

async fn collect_machine(context: &Context, orphan: &Instance) -> Result<(), Failure> {
    tracing::info!(provider_id = orphan.provider_id, "terminating a machine that has no claim");
    context.cloud.terminate(&orphan.provider_id).await?;
    let nodes = context.cache().nodes.of_machine(Some(&orphan.provider_id));
    for node in nodes {
        release_node(&context.api, &node).await?;
    }
    Ok(())
}

async fn collect_claim(
    context: &Context,
    claim: &NodeClaim,
    provider_id: &str,
) -> Result<(), Failure> {
    let node = context.cache().node_of(claim);
    if nodeclaim::may_be_collected(claim, node.as_deref())
        && context.cloud.get(provider_id).await?.is_none()
    {
        context.events.warning(about(claim), "InstanceNotFound", format!("{provider_id} is gone"));
        context.delete_claim(claim, "its machine is gone").await?;
        metrics::disrupted(context, claim, "garbage_collected");
    }
    Ok(())
}

/// A node outlives its claim and its machine only if someone removed the claim's finalizer.
async fn collect_node(context: &Context, node: &Node, provider_id: &str) -> Result<(), Failure> {
    if !nodeclaim::is_ready(node) && context.cloud.get(provider_id).await?.is_none() {
        release_node(&context.api, node).await?;
    }
    Ok(())
}
