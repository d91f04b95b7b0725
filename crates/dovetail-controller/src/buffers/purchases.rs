//! Noticing nodes that turn out to have no room for the buffer that they were bought for.
//!
//! Steering does this for real pods, by watching them stay pending.

use std::collections::HashMap;
use std::sync::Arc;

use dovetail_api::conditions::INITIALIZED;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Provider;
use dovetail_planner::annotations::Nomination;
use dovetail_planner::cluster::Shape;
use dovetail_planner::provisioning::Decision;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::context::Context;
use crate::state::State;
use crate::steering::record_outcome;

/// The shapes that each claim was bought for, by its name, until its node has been judged.
#[derive(Default)]
pub(super) struct Purchases(HashMap<String, Vec<Shape>>);

type Joined = (Arc<NodeClaim>, Arc<Node>);

impl Purchases {
    pub fn add(&mut self, claim: &NodeClaim) {
        if let Some(booking) = Nomination::of(claim) {
            self.0.insert(claim.name_any(), booking.entries().iter().map(|it| it.shape).collect());
        }
    }

    /// Those whose nodes have joined, and so can be judged by a plan made from now on.
    pub fn joined(&mut self, state: &State) -> Vec<Joined> {
        self.0.retain(|name, _| state.claims.get(name).is_some());
        let claims = self.0.keys().filter_map(|name| state.claims.get(name));
        claims.filter_map(|claim| state.node_of(&claim).map(|node| (claim, node))).collect()
    }

    /// Tells the launch backoff how each node turned out, and returns whether any was wasted.
    pub fn judge<P: Provider>(
        &mut self,
        context: &Context<P>,
        joined: &[Joined],
        refill: &Decision,
    ) -> bool {
        let mut any_wasted = false;
        for (claim, node) in joined {
            let (name, node_name) = (claim.name_any(), node.name_any());
            let is_used = refill.existing().iter().any(|it| it.claim.as_ref() == Some(&name))
                || context.state().cluster.pods_on(&node_name).any(|pod| pod.is_workload());
            // A node that is still starting can yet lose its room, but cannot gain any.
            if is_used && !claim.is_true(INITIALIZED) {
                continue;
            }
            let shapes = self.0.remove(&name).unwrap_or_default();
            match is_used {
                true => record_outcome(context, claim, node, &shapes, &[]),
                false => record_outcome(context, claim, node, &[], &shapes),
            }
            any_wasted |= !is_used;
        }
        any_wasted
    }
}
