//! Leading kube-scheduler to follow a plan.
//!
//! Left alone, the scheduler fills the first node to arrive with whatever is pending, and spoils a
//! tight plan. So a new node passes through three states:
//!
//! 1. **Cordoned**, from registration. Only DaemonSet pods tolerate a cordon.
//! 2. **Held**, once it is initialized and has its daemons. It has a taint with a value of its
//!    own, and pods of the shapes nominated to it are given the toleration.
//! 3. **Open**, once those pods are bound, or at a deadline. It is never closed again.
//!
//! The scheduler does all the binding. Every state is written on the Node, so [`steer`] needs no
//! memory, and carries on after a restart.

mod permissions;
mod queue;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_api::conditions::INITIALIZED;
use dovetail_api::{Conditioned, NodeClaim};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

pub use self::permissions::PatchPermissions;
use self::queue::{Intake, Queue};
use self::state::SteeringState;
pub use self::state::{cordon, is_closed, is_overdue, open, toleration_patch};
use crate::annotations::Nomination;
use crate::cluster::{Cluster, PodRecord, Shape};
use crate::config::{TIMINGS, after};
use crate::fit::NodeRoom;

/// A claim whose node still awaits the pods nominated to it.
#[derive(Debug)]
#[non_exhaustive]
pub struct NominatedClaim<'a> {
    claim: &'a NodeClaim,
    nomination: Nomination,
    /// The claim's node, once it has joined.
    pub node: Option<&'a Node>,
    /// When a pod was last seen to be bound there.
    pub last_binding: Option<Timestamp>,
    /// Whether it is a replacement, and stays closed for the pods of its move.
    pub awaits_move: bool,
}

/// One thing to do.
#[derive(Debug, PartialEq)]
pub enum SteeringAction<'a> {
    /// Save a change to a node's cordon, hold or deadline.
    Update {
        /// The node as it is.
        node: &'a Node,
        /// The node as it should be.
        updated: Box<Node>,
        /// Whether it is being opened because its deadline has passed.
        timed_out: bool,
    },
    /// Let a pod through a node's hold, with [`toleration_patch`].
    Admit {
        /// The pod.
        pod: Arc<PodRecord>,
        /// The value of the hold.
        taint_value: &'a str,
    },
    /// Remove a claim's nomination, since its node has had its chance.
    Settle {
        /// The claim.
        claim: &'a NodeClaim,
        /// Its node.
        node: &'a Node,
        /// Nominated shapes of which the node took a pod.
        placed: Vec<Shape>,
        /// Nominated shapes of which it took none, although some are still pending.
        stranded: Vec<Shape>,
    },
}

impl<'a> NominatedClaim<'a> {
    /// `None` if the claim has no nomination, or is being deleted.
    pub fn of(claim: &'a NodeClaim) -> Option<Self> {
        let nomination =
            Nomination::of(claim).filter(|_| claim.metadata.deletion_timestamp.is_none())?;
        Some(Self { claim, nomination, node: None, last_binding: None, awaits_move: false })
    }

    /// Whether opening the node at once could take its daemons' room, or spoil the plan.
    pub fn needs_cordon(&self, cluster: &Cluster) -> bool {
        self.awaits_daemons(cluster) || self.needs_hold(cluster)
    }

    /// An open node is filled as planned when every pending pod is nominated here, or when they are
    /// all alike and care nothing for each other.
    fn needs_hold(&self, cluster: &Cluster) -> bool {
        let mut counts = queue::count_shapes(cluster.pending_pods());
        let entries = self.nomination.entries();
        let alike = counts.len() == 1 && entries.iter().all(|entry| entry.order.is_none());
        for entry in entries {
            if let Some(count) = counts.get_mut(&entry.shape) {
                *count = count.saturating_sub(entry.count as usize);
            }
        }
        counts.values().any(|surplus| *surplus > 0) && !alike
    }

    fn node_name(&self) -> Option<&'a str> {
        self.node?.metadata.name.as_deref()
    }

    fn room<'c>(&self, cluster: &'c Cluster) -> Option<NodeRoom<'c>> {
        Some(NodeRoom::of(cluster.machines.by_node_name(self.node_name()?)?, cluster))
    }

    fn awaits_daemons(&self, cluster: &Cluster) -> bool {
        self.room(cluster).is_some_and(|room| room.awaits_daemons())
    }

    pub(crate) fn bound<'c>(
        &self,
        cluster: &'c Cluster,
    ) -> impl Iterator<Item = &'c Arc<PodRecord>> + use<'c> {
        cluster.pods_on(self.node_name().unwrap_or_default())
    }

    fn state(&self) -> Option<SteeringState<'a>> {
        self.node.map(SteeringState::of)
    }

    fn initialized_at(&self) -> Option<Timestamp> {
        let condition = self.claim.condition(INITIALIZED)?;
        self.claim.is_true(INITIALIZED).then_some(condition.last_transition_time.0)
    }

    fn groups(&self) -> impl Iterator<Item = u32> {
        self.nomination.entries().iter().filter_map(|entry| Some(entry.order?.group))
    }

    /// Whether its pods cannot be bound yet, whatever they tolerate.
    fn is_on_its_way(&self) -> bool {
        self.initialized_at().is_none() || self.state() == Some(SteeringState::Cordoned)
    }
}

/// Decides the next steps for all nodes that await pods. Call it again once they have been taken.
///
/// Pods in the `refusing` namespaces cannot be given tolerations, and wait for their node to open.
pub fn steer<'a>(
    claims: &[NominatedClaim<'a>],
    cluster: &Cluster,
    refusing: &BTreeSet<String>,
    now: Timestamp,
) -> Vec<SteeringAction<'a>> {
    if claims.iter().all(|nominated| nominated.node.is_none()) {
        return Vec::new();
    }
    let mut queue = Queue::new(claims, cluster, refusing);
    let late = claims.iter().filter(|nominated| nominated.is_on_its_way());
    let late_groups: BTreeSet<u32> = late.flat_map(NominatedClaim::groups).collect();
    let mut bindings = claims.iter().filter_map(|nominated| nominated.last_binding);
    let has_backlog = bindings.any(|at| now < after(at, TIMINGS.binding));
    let mut steps = Vec::new();
    for nominated in claims {
        let Some(node) = nominated.node else { continue };
        let mut updated = node.clone();
        let mut timed_out = false;
        match SteeringState::of(node) {
            SteeringState::Open => steps.extend(settle(nominated, node, cluster, &queue, now)),
            SteeringState::Overridden => open(&mut updated),
            _ if is_overdue(node, now) => {
                timed_out = true;
                open(&mut updated);
            }
            SteeringState::Cordoned => {
                let initialized = nominated.initialized_at();
                // A hold would shut a late daemon out, and an open node would give its room away.
                let gives_up = |at| now >= after(at, TIMINGS.daemons) && !has_backlog;
                if nominated.awaits_daemons(cluster) && !initialized.is_some_and(gives_up) {
                    if has_backlog {
                        state::prolong(&mut updated, now);
                    }
                } else if !nominated.needs_hold(cluster) && !nominated.awaits_move {
                    open(&mut updated);
                } else if initialized.is_some() {
                    open(&mut updated);
                    state::hold(&mut updated, now);
                }
            }
            SteeringState::Held(taint_value) => {
                let Intake { admitted, outstanding } = queue.admit(nominated, taint_value);
                let admit = |pod| SteeringAction::Admit { pod: Arc::clone(pod), taint_value };
                steps.extend(admitted.into_iter().map(admit));
                if !outstanding && nominated.awaits_move && !queue.could_fill(nominated) {
                    steps.extend(settle(nominated, node, cluster, &queue, now));
                } else if !outstanding {
                    // Its own pods have come, so it opens well before its deadline in any case.
                    let may_wait = !is_overdue(node, after(now, TIMINGS.binding));
                    if !(may_wait && queue.would_intrude(nominated)) {
                        open(&mut updated);
                    }
                } else if has_backlog
                    || nominated.groups().any(|group| late_groups.contains(&group))
                {
                    state::prolong(&mut updated, now);
                }
            }
        }
        if updated != *node {
            steps.push(SteeringAction::Update { node, updated: Box::new(updated), timed_out });
        }
    }
    steps
}

fn settle<'a>(
    nominated: &NominatedClaim<'a>,
    node: &'a Node,
    cluster: &Cluster,
    queue: &Queue,
    now: Timestamp,
) -> Option<SteeringAction<'a>> {
    let initialized = nominated.initialized_at()?;
    // The node may have been cordoned for as long as its daemons are waited for.
    if queue.could_fill(nominated) && now < after(initialized, TIMINGS.daemons + TIMINGS.binding) {
        return None;
    }
    let bound = queue::count_shapes(nominated.bound(cluster));
    let shapes: BTreeSet<Shape> =
        nominated.nomination.entries().iter().map(|it| it.shape).collect();
    let (placed, mut stranded): (Vec<_>, _) =
        shapes.into_iter().partition(|shape| bound.contains_key(shape));
    stranded.retain(|shape| queue.has_free(*shape));
    Some(SteeringAction::Settle { claim: nominated.claim, node, placed, stranded })
}
