//! What a claim says about how long its node should stay.

use dovetail_api::conditions::{
    DISRUPTION_REASON, DRIFTED, INITIALIZED, INSTANCE_TERMINATING, VOLUMES_DETACHED,
};
use dovetail_api::{Conditioned, NodeClaim};
use jiff::{SignedDuration, Timestamp};

use crate::annotations::{BLOCKED_CONDITION, Filled, replaced_by};
use crate::config::after;

#[derive(Debug)]
pub(crate) struct DisruptionStatus {
    pub last_pod_event_time: Option<Timestamp>,
    pub drifted_since: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub deleted: Option<Timestamp>,
    /// How long its drain may take, after which nothing protects a pod.
    pub grace_period: Option<SignedDuration>,
    /// Whether the drain is over, and the machine is shutting down.
    pub terminating: bool,
    /// Which volumes its termination waits for, in words.
    pub awaited_volumes: Option<String>,
    /// Whether it says that a move is retiring it.
    pub disrupted: bool,
    /// The claims that it was launched to replace.
    pub replaces: Vec<String>,
    pub filled: Option<Filled>,
    /// The kind of reason on record, and since when.
    pub blocked: Option<(String, Timestamp)>,
}

impl DisruptionStatus {
    pub(super) fn of(claim: &NodeClaim) -> Self {
        let holding = |type_| claim.condition(type_).filter(|_| claim.is_true(type_));
        Self {
            last_pod_event_time: last_pod_event_time(claim),
            drifted_since: holding(DRIFTED).map(|drifted| drifted.last_transition_time.0),
            expires: expires_at(claim),
            deleted: claim.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            grace_period: claim.spec.termination_grace_period.as_ref().map(|it| it.signed()),
            terminating: claim.is_true(INSTANCE_TERMINATING),
            awaited_volumes: (claim.condition(VOLUMES_DETACHED))
                .filter(|volumes| volumes.status == "Unknown")
                .map(|volumes| volumes.message.clone()),
            disrupted: claim.is_true(DISRUPTION_REASON),
            replaces: replaced_by(claim),
            filled: Filled::of(claim),
            blocked: holding(BLOCKED_CONDITION)
                .map(|blocked| (blocked.reason.clone(), blocked.last_transition_time.0)),
        }
    }
}

/// When a claim expires. Its own `expireAfter` counts, not what its pool says now.
pub(crate) fn expires_at(claim: &NodeClaim) -> Option<Timestamp> {
    let lifetime = claim.spec.expire_after.duration()?;
    Some(after(claim.metadata.creation_timestamp.as_ref()?.0, lifetime.signed()))
}

/// When a pod last came or went, or else when the node was initialized, if it is.
pub(crate) fn last_pod_event_time(claim: &NodeClaim) -> Option<Timestamp> {
    let initialized = claim.condition(INITIALIZED).filter(|_| claim.is_true(INITIALIZED))?;
    let stored = claim.status.as_ref()?.last_pod_event_time.as_ref();
    Some(stored.unwrap_or(&initialized.last_transition_time).0)
}
