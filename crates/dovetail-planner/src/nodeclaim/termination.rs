//! A deleted claim, up to the moment when its machine may be ended.

use dovetail_api::annotations::TERMINATION_TIMESTAMP;
use dovetail_api::conditions::{DRAINED, VOLUMES_DETACHED};
use dovetail_api::{Conditioned, NodeClaim, labels, taints};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use crate::annotations::{annotate, annotation, label, rfc3339};
use crate::cluster::node::{add_taint, has_taint, remove_taint};
use crate::config::after;

/// Time for load balancers to notice, and for bindings that were under way to show.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);

/// What the end of a deleted claim's machine waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DrainStatus {
    /// Pods.
    Draining,
    /// Volumes, which this message names.
    AwaitingVolumes(String),
    /// Nothing.
    Done,
}

/// Records on a claim how far its drain is, given how many pods must [still go](super::Drain) and
/// which volumes are [awaited](super::Attachments::awaited).
pub fn record_drain(
    claim: &mut NodeClaim,
    pods: usize,
    volumes: &[&str],
    now: Timestamp,
) -> DrainStatus {
    if !claim.is_true(DRAINED) {
        claim.set_unknown(DRAINED, "Draining", "pods are leaving the node", now);
    }
    let since = claim.condition(DRAINED).map_or(now, |drained| drained.last_transition_time.0);
    if pods > 0 || (!claim.is_true(DRAINED) && now < after(since, SHORTEST_DRAIN)) {
        return DrainStatus::Draining;
    }
    claim.set_true(DRAINED, now);

    let message = format!("still attached: {}", volumes.join(", "));
    if volumes.is_empty() {
        claim.set_true(VOLUMES_DETACHED, now);
    } else if termination_deadline(claim).is_some_and(|deadline| deadline <= now) {
        claim.set_false(VOLUMES_DETACHED, "TerminationGracePeriodElapsed", &message, now);
    } else {
        claim.set_unknown(VOLUMES_DETACHED, "AwaitingVolumeDetachment", &message, now);
        return DrainStatus::AwaitingVolumes(message);
    }
    DrainStatus::Done
}

/// Whether the node has the taint that keeps new pods off it.
pub fn is_disrupted(node: &Node) -> bool {
    has_taint(node, &taints::disrupted())
}

/// Adds or lifts the taint that keeps new pods off the node.
pub(crate) fn set_disrupted(node: &mut Node, disrupted: bool) {
    if disrupted {
        add_taint(node, taints::disrupted());
    } else {
        remove_taint(node, taints::DISRUPTED);
    }
}

/// Closes the node to new pods and takes it out of load balancers.
pub fn begin_drain(node: &mut Node) {
    set_disrupted(node, true);
    label(&mut node.metadata, labels::EXCLUDE_FROM_LOAD_BALANCERS, "karpenter");
}

/// When a deleted claim's machine goes, whatever is still on it.
pub fn termination_deadline(claim: &NodeClaim) -> Option<Timestamp> {
    let stored = annotation(&claim.metadata, TERMINATION_TIMESTAMP);
    stored.and_then(|text| text.parse().ok()).or_else(|| {
        let grace = claim.spec.termination_grace_period.as_ref()?;
        Some(after(claim.metadata.deletion_timestamp.as_ref()?.0, grace.signed()))
    })
}

/// Stores a deadline on the claim, unless it already has an earlier one.
pub fn set_termination_deadline(claim: &mut NodeClaim, deadline: Timestamp) {
    let earliest = termination_deadline(claim).map_or(deadline, |stored| stored.min(deadline));
    annotate(&mut claim.metadata, TERMINATION_TIMESTAMP, rfc3339(earliest));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, claim, time};

    #[test]
    fn the_deadline_follows_deletion_and_only_moves_earlier() {
        let deleted = json!({"deletionTimestamp": time(10)});
        assert_eq!(termination_deadline(&claim(&[], json!({"metadata": deleted}))), None);

        let spec = json!({"terminationGracePeriod": "1m"});
        let mut claim = claim(&[], json!({"metadata": deleted, "spec": spec}));
        assert_eq!(termination_deadline(&claim), Some(at(70)));
        set_termination_deadline(&mut claim, at(30));
        set_termination_deadline(&mut claim, at(50));
        assert_eq!(termination_deadline(&claim), Some(at(30)));
    }
}
