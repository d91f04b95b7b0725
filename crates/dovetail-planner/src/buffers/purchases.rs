//! Noticing nodes that turn out to have no room for the buffer that they were bought for.
//!
//! Steering does this for real pods, by watching them stay pending.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::conditions::INITIALIZED;
use dovetail_api::{Conditioned, NodeClaim};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use crate::annotations::Nomination;
use crate::cluster::{Cluster, Shape};
use crate::provisioning::{Decision, LaunchBackoff};

/// The shapes that each claim was bought for, by its name, until its node has been judged.
#[derive(Debug, Default)]
pub struct Purchases(BTreeMap<String, Vec<Shape>>);

impl Purchases {
    /// Records a claim that has been created for buffers.
    pub fn add(&mut self, claim: &NodeClaim) {
        if let Some((name, nomination)) = claim.metadata.name.clone().zip(Nomination::of(claim)) {
            self.0.insert(name, nomination.entries().iter().map(|it| it.shape).collect());
        }
    }

    /// The names of those that still exist.
    pub fn claims(&mut self, cluster: &Cluster) -> impl Iterator<Item = &str> + use<'_> {
        self.0.retain(|name, _| cluster.machines.by_claim_name(name).is_some());
        self.0.keys().map(String::as_str)
    }

    /// Tells the back-off how each node turned out that had joined before `refill` was planned, and
    /// returns whether any was wasted.
    pub fn judge(
        &mut self,
        joined: &[(Arc<NodeClaim>, Arc<Node>)],
        refill: &Decision,
        cluster: &Cluster,
        backoff: &mut LaunchBackoff<Shape>,
        now: Timestamp,
    ) -> bool {
        let mut any_wasted = false;
        for (claim, node) in joined {
            let [name, node_name] =
                [&claim.metadata, &node.metadata].map(|it| it.name.as_deref().unwrap_or_default());
            let is_used = refill.existing().iter().any(|it| it.claim.as_deref() == Some(name))
                || cluster.pods_on(node_name).any(|pod| pod.is_workload());
            // A node that is still starting can yet lose its room, but cannot gain any.
            if is_used && !claim.is_true(INITIALIZED) {
                continue;
            }
            let shapes = self.0.remove(name).unwrap_or_default();
            match is_used {
                true => backoff.record(claim, node, &shapes, &[], now),
                false => backoff.record(claim, node, &[], &shapes, now),
            }
            any_wasted |= !is_used;
        }
        any_wasted
    }
}
