//! Putting a move's marks on nodes and claims, and taking them off.

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_api::conditions::DISRUPTION_REASON;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Provider;
use dovetail_planner::disruption::{Rollback, remove_replaces};
use dovetail_planner::lifecycle;
use dovetail_planner::provisioning::Booking;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Serialize;
use tokio::time::sleep;

use crate::api::Kind;
use crate::claims::abandon;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::{Failure, report};
use crate::market::instance_types;
use crate::{clock, launches, metrics};

/// Kubelets and other controllers write the same objects, so an edit may need a few tries.
const ATTEMPTS: u32 = 5;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Edits a node, if it still exists.
pub(super) async fn edit_node<P: Provider>(
    context: &Context<P>,
    name: &str,
    change: impl Fn(&mut Node),
) -> Result<(), Failure> {
    edit(context, || context.state().nodes.get(name).map(Draft::sharing), change).await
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

/// Returns to service the nodes that this controller or an earlier one marked, and did not delete.
pub(super) async fn lift_abandoned<P: Provider>(context: &Context<P>) {
    let abandoned: Vec<(String, String)> = {
        let state = context.state();
        let retiring: BTreeSet<&str> = state.moves.retiring().collect();
        let marked = state.claims.all().into_iter().filter_map(|claim| {
            let node =
                state.node_of(&claim).filter(|_| context.serves(&claim.spec.node_class_ref))?;
            let is_marked =
                lifecycle::is_disrupted(&node) || claim.condition(DISRUPTION_REASON).is_some();
            let is_deleted =
                [&claim.metadata, &node.metadata].iter().any(|m| m.deletion_timestamp.is_some());
            (is_marked && !is_deleted).then(|| (node.name_any(), claim.name_any()))
        });
        marked.filter(|(node, _)| !retiring.contains(node.as_str())).collect()
    };
    for (node, claim) in abandoned {
        report("returning a node to service", lift(context, &node, &claim).await.map(drop));
    }
}

/// Returns a node to service, unless its replacements have taken its place under the pool's limits.
/// Says whether it has returned.
pub(super) async fn lift<P: Provider>(
    context: &Context<P>,
    node: &str,
    claim: &str,
) -> Result<bool, Failure> {
    let mut turn = launches::turn(context).await?;
    turn.expect_changes();
    let types = instance_types(context).await;
    let rollback = {
        let state = context.state();
        Rollback::of(claim, state.moves.retiring(), &state.cluster, &types, clock::now())
    };
    match rollback {
        Rollback::KeepBoth(replacements) => {
            for replacement in replacements {
                edit_claim(context, &replacement, |replacement| {
                    remove_replaces(replacement, claim)
                })
                .await?;
            }
        }
        Rollback::DeleteReplacements(replacements) => {
            for replacement in replacements {
                discard(context, &replacement).await?;
            }
        }
        Rollback::DeleteOriginal => return discard(context, claim).await.map(|()| false),
        _ => {}
    }
    edit_node(context, node, lifecycle::return_to_service).await?;
    edit_claim(context, claim, |claim| _ = claim.clear_condition(DISRUPTION_REASON)).await?;
    Ok(true)
}

/// Deletes the replacements that no pod counts on and that lack a condition.
pub(super) async fn withdraw<P: Provider>(context: &Context<P>, claims: &[String], lacking: &str) {
    for name in claims {
        let claim = context.state().claims.get(name);
        if claim.is_some_and(|it| !it.is_true(lacking) && Booking::of(&it).is_none()) {
            report("deleting a replacement", discard(context, name).await);
        }
    }
}

/// Deletes a claim that is left over from a move that was called off.
async fn discard<P: Provider>(context: &Context<P>, name: &str) -> Result<(), Failure> {
    let Some(claim) = context.state().claims.get(name) else { return Ok(()) };
    abandon(context, &claim, "it is left over from a move that was called off").await?;
    metrics::disrupted(&claim, "move_called_off");
    Ok(())
}
