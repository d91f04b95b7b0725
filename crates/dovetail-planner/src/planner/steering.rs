//! Which nodes are closed and opened, for the pods nominated to them and for those of moves.

use std::sync::Arc;

use dovetail_api::NodeClaim;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::Planner;
use crate::annotations::Nomination;
use crate::cluster::Shape;
use crate::steering::{self, NominatedClaim, SteeringAction};

impl Planner {
    /// The next steps for the claims that have a nomination, each with its node, and for the
    /// [closed](steering::is_closed) nodes. One that no pod is expected on is opened.
    pub fn steer<'a>(
        &mut self,
        claims: &'a [(Arc<NodeClaim>, Option<Arc<Node>>)],
        closed: &'a [Arc<Node>],
        now: Timestamp,
    ) -> Vec<SteeringAction<'a>> {
        let (before, mut nominated) = (std::mem::take(&mut self.bindings), Vec::new());
        for (claim, node) in claims {
            let Some(mut one) = NominatedClaim::of(claim) else { continue };
            let name = claim.metadata.name.clone().unwrap_or_default();
            one.node =
                node.as_deref().filter(|it| self.policy.steering || !steering::is_closed(it));
            let pods = one.bound(&self.cluster).count();
            let (count, grew) = before.get(&name).copied().unwrap_or_default();
            one.last_binding = if pods > count { Some(now) } else { grew };
            one.awaits_move = self.moves.keeps_closed(&name);
            self.bindings.insert(name, (pods, one.last_binding));
            nominated.push(one);
        }
        let refusing = self.permissions.refusing(now);
        let mut actions = steering::steer(&nominated, &self.cluster, &refusing, now);
        let steered = nominated.iter().filter_map(|one| one.node?.metadata.uid.as_ref());
        let steered: rustc_hash::FxHashSet<_> = steered.collect();
        for node in closed.iter().filter(|node| !self.awaits_move(node, now)) {
            if node.metadata.uid.as_ref().is_none_or(|uid| !steered.contains(uid)) {
                let mut updated = Box::new(Node::clone(node));
                steering::open(&mut updated);
                actions.push(SteeringAction::Update { node, updated, timed_out: false });
            }
        }
        actions
    }

    /// Counts it as a wasted launch when pending pods are taken off a node that has joined, as they
    /// are when they turn out not to fit.
    pub fn record_renomination(
        &mut self,
        claim: &NodeClaim,
        node: &Node,
        new: &Nomination,
        now: Timestamp,
    ) {
        let Some(old) = Nomination::of(claim) else { return };
        let mut dropped: Vec<Shape> = old.entries().iter().map(|entry| entry.shape).collect();
        dropped.retain(|shape| {
            new.entries().iter().all(|entry| entry.shape != *shape)
                && self.cluster.pending_pods().any(|pod| pod.shape() == *shape)
        });
        self.backoff.record(claim, node, &[], &dropped, now);
    }

    /// Cordons a node that is being registered, unless it may as well open at once.
    pub(super) fn cordon(&self, claim: &NodeClaim, node: &mut Node, now: Timestamp) {
        let is_needed = NominatedClaim::of(claim).is_some_and(|mut nominated| {
            nominated.node = Some(node);
            nominated.needs_cordon(&self.cluster)
        });
        let awaits_move =
            claim.metadata.name.as_ref().is_some_and(|it| self.moves.keeps_closed(it));
        if self.policy.steering && (is_needed || awaits_move) {
            steering::cordon(node, now);
        }
    }

    /// Whether a node is a replacement that stays closed for its move's pods.
    fn awaits_move(&self, node: &Node, now: Timestamp) -> bool {
        let name = node.metadata.name.as_deref().unwrap_or_default();
        let claim = self.cluster.machines.by_node_name(name).and_then(|machine| machine.claim);
        claim.is_some_and(|claim| self.moves.keeps_closed(&claim.name))
            && !steering::is_overdue(node, now)
    }
}
