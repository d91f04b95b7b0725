//! Deleting a replacement that its move no longer needs, unless a pod gets there first.
//!
//! Like any node, it is tainted and its pods are read again before it is judged to be empty.

use jiff::Timestamp;

use super::{Action, MoveId};
use crate::cluster::Cluster;
use crate::config::{TIMINGS, after};
use crate::disruption::MoveBackoff;

#[derive(Debug)]
pub(super) struct Withdrawal {
    pub id: MoveId,
    /// The replacement's node, once it has one.
    pub node: Option<String>,
    phase: Phase,
    since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Tainting { visible: Option<Timestamp> },
    Syncing { is_done: bool },
    Deleting { since: Timestamp },
}

impl Withdrawal {
    pub(super) fn new(id: MoveId, now: Timestamp) -> Self {
        Self { id, node: None, phase: Phase::Tainting { visible: None }, since: now }
    }

    /// Returns whether it goes on, which is until the claim is deleted or found to be in use. If
    /// its requests keep failing it gives up, so that the node that it holds up returns to service.
    pub(super) fn advance(
        &mut self,
        claim: &str,
        cluster: &Cluster,
        backoff: &mut MoveBackoff,
        now: Timestamp,
        actions: &mut Vec<Action>,
    ) -> bool {
        let machine = cluster.machines.by_claim_name(claim).filter(|it| !it.is_deleted());
        let Some(machine) = machine else { return false };
        if cluster.pods.on_node(machine.name()).pods.iter().any(|pod| pod.is_workload()) {
            return false;
        }
        if now >= after(self.since, TIMINGS.stall) {
            backoff.record_machine(claim, "it could not be tainted or deleted", now);
            return false;
        }
        self.node = machine.node.map(|node| node.name.to_string());
        let is_closed = match machine.node {
            Some(node) => node.leaving,
            None => machine.claim.is_none_or(|claim| !claim.registered),
        };
        let mut delete = || {
            actions.push(Action::DeleteReplacement(claim.to_owned()));
            Phase::Deleting { since: now }
        };
        self.phase = match self.phase {
            // The request may have been lost.
            Phase::Deleting { since } if now < after(since, TIMINGS.retry) => self.phase,
            Phase::Deleting { .. } => Phase::Tainting { visible: None },
            _ if !is_closed => Phase::Tainting { visible: None },
            // It can have no pod, and is not registered while it is withdrawn.
            _ if self.node.is_none() => delete(),
            Phase::Tainting { visible: None } => Phase::Tainting { visible: Some(now) },
            Phase::Tainting { visible: Some(at) } if now >= after(at, TIMINGS.propagation) => {
                actions.push(Action::SyncPods(self.id, self.node.iter().cloned().collect()));
                Phase::Syncing { is_done: false }
            }
            Phase::Syncing { is_done: true } => delete(),
            waiting => waiting,
        };
        true
    }

    pub(super) fn synced(&mut self, has_succeeded: bool) {
        self.phase = match self.phase {
            Phase::Syncing { .. } if has_succeeded => Phase::Syncing { is_done: true },
            Phase::Syncing { .. } => Phase::Tainting { visible: None },
            other => other,
        };
    }
}
