//! Writing the marks of moves on nodes, claims and pods, and taking them off.

use std::time::Duration;

use dovetail_api::conditions::DISRUPTION_REASON;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Provider;
use dovetail_planner::annotations::{self, remove_replaces};
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::disruption::{Correction, Rollback};
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{ListParams, PatchParams};
use serde::Serialize;
use tokio::time::sleep;

use crate::api::{Api, Kind, version};
use crate::claims::abandon;
use crate::context::Context;
use crate::draft::{Draft, changes, guarded};
use crate::error::{Failure, report};
use crate::market::instance_types;
use crate::{clock, launches, metrics};

/// Kubelets and other controllers write the same objects, so an edit may need a few tries.
const ATTEMPTS: u32 = 5;
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// A write that was refused is not asked for again at every poll.
const FAILURE_DELAY: Duration = Duration::from_secs(2);

/// Gives every object the marks that the moves under way call for, whoever left the others.
pub(super) async fn correct<P: Provider>(context: &Context<P>) {
    let corrections = {
        let state = context.state();
        state.moves.marks().corrections(&state.cluster, context.provider.class_kind())
    };
    let correct = async |correction: &Correction| match correction {
        Correction::Node(name) => mark_node(context, name).await,
        Correction::Rollback(claim) => roll_back(context, claim).await,
        Correction::Restore(pod) => edit_pod(&context.api, pod, annotations::restore).await,
    };
    let writes: Vec<_> = corrections.iter().map(&correct).collect();
    let mut has_failed = false;
    for outcome in join_all(writes).await {
        has_failed |= outcome.is_err();
        report("marking for a move", outcome);
    }
    if has_failed {
        sleep(FAILURE_DELAY).await;
    }
}

async fn mark_node<P: Provider>(context: &Context<P>, name: &str) -> Result<(), Failure> {
    let read = || context.state().nodes.get(name).map(Draft::sharing);
    edit(context, read, |node: &mut Node| context.state().moves.marks().apply(node)).await
}

/// Edits a claim, if it still exists.
pub(super) async fn edit_claim<P: Provider>(
    context: &Context<P>,
    name: &str,
    change: impl Fn(&mut NodeClaim),
) -> Result<(), Failure> {
    edit(context, || context.state().claims.get(name).map(Draft::sharing), change).await
}

async fn edit<P: Provider, K: Kind + Serialize + PartialEq>(
    context: &Context<P>,
    read: impl Fn() -> Option<Draft<K>>,
    change: impl Fn(&mut K),
) -> Result<(), Failure> {
    let mut attempt = 1;
    while let Some(mut draft) = read() {
        change(&mut draft);
        match draft.save(&context.api).await {
            Err(error) if error.is_stale() && attempt < ATTEMPTS => {
                sleep(RETRY_DELAY * attempt).await
            }
            outcome => return outcome,
        }
        attempt += 1;
    }
    Ok(())
}

/// Edits this very pod, if it still exists, and waits for the cache to show that.
pub(super) async fn edit_pod(
    api: &Api,
    pod: &PodRecord,
    change: fn(&mut Pod),
) -> Result<(), Failure> {
    let (namespace, name) = (pod.name().namespace(), pod.name().name());
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let listed = api.call(api.pods(namespace).list(&named)).await?;
    if let Some(stored) = listed.iter().find(|it| it.uid().as_deref() == Some(pod.uid())) {
        api.await_cache::<Pod>(patch_pod(api, stored, change).await?).await;
    }
    Ok(())
}

/// Gives a released pod back to its ReplicaSet.
pub(crate) async fn restore(api: &Api, pod: &Pod) -> Result<(), Failure> {
    patch_pod(api, pod, annotations::restore).await.map(drop)
}

/// Returns the pod's version afterwards.
async fn patch_pod(api: &Api, stored: &Pod, change: fn(&mut Pod)) -> Result<u64, Failure> {
    let mut edited = stored.clone();
    change(&mut edited);
    if edited == *stored {
        return Ok(version(stored));
    }
    let (pods, params) =
        (api.pods(&stored.namespace().unwrap_or_default()), PatchParams::default());
    let patch = guarded(changes(stored, &edited)?, stored);
    Ok(version(&api.call(pods.patch(&stored.name_any(), &params, &patch)).await?))
}

/// Returns a claim's node to service, unless its replacements have taken its place under the
/// pool's limits.
async fn roll_back<P: Provider>(context: &Context<P>, claim: &str) -> Result<(), Failure> {
    let mut turn = launches::turn(context).await?;
    turn.expect_changes();
    let types = instance_types(context).await;
    let decided = {
        let state = context.state();
        let stored = state.claims.get(claim).filter(|it| it.metadata.deletion_timestamp.is_none());
        let node = stored.and_then(|stored| state.node_of(&stored));
        node.map(|it| {
            (it.name_any(), state.moves.rollback(claim, &state.cluster, &types, clock::now()))
        })
    };
    let Some((node, rollback)) = decided else { return Ok(()) };
    match rollback {
        Rollback::KeepBoth(replacements) => {
            for replacement in replacements {
                edit_claim(context, &replacement, |it| remove_replaces(it, claim)).await?;
            }
        }
        Rollback::DeleteReplacements(replacements) => {
            replacements.into_iter().for_each(|claim| context.state().moves.withdraw(claim));
            context.wakers.moves.notify_one();
            return Ok(());
        }
        Rollback::DeleteOriginal(removal) => {
            context.state().moves.start(removal, Vec::new(), clock::now());
            context.wakers.moves.notify_one();
            return Ok(());
        }
    }
    // The taint goes last, since until then no other move takes the node.
    edit_claim(context, claim, |claim| _ = claim.clear_condition(DISRUPTION_REASON)).await?;
    mark_node(context, &node).await
}

/// Deletes a claim that is left over from a move that was called off.
pub(super) async fn discard<P: Provider>(context: &Context<P>, name: &str) -> Result<(), Failure> {
    let Some(claim) = context.state().claims.get(name) else { return Ok(()) };
    abandon(context, &claim, "it is left over from a move that was called off").await?;
    metrics::disrupted(&claim, "move_called_off");
    Ok(())
}
