//! The marks on a node and a claim that are on their way out.

use dovetail_api::annotations::TERMINATION_TIMESTAMP;
use dovetail_api::{NodeClaim, labels, taints};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use crate::annotations::{annotate, annotation, label, rfc3339};
use crate::cluster::node::{add_taint, has_taint, remove_taint};
use crate::config::after;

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
