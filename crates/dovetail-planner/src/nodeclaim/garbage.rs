//! Machines with no claim, and claims with no machine.

use dovetail_api::conditions::LAUNCHED;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Instance;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use super::is_ready;
use crate::config::after;

/// Time for a launch to be written on its claim.
const RECORDING_TIME: SignedDuration = SignedDuration::from_secs(30);

/// Whether a machine belongs to no claim, and so is to be terminated.
///
/// `claims` gives the UID and provider ID of every claim, read *after* the machine was listed. A
/// claim with no provider ID yet keeps its machine, which its next launch attempt will find.
pub fn is_orphan<'a>(
    instance: &Instance,
    mut claims: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    now: Timestamp,
) -> bool {
    let owns = |(uid, provider_id): (&str, Option<&str>)| match provider_id {
        Some(provider_id) => provider_id == instance.provider_id,
        None => instance.claim_uid.as_deref() == Some(uid),
    };
    !instance.terminating && now >= after(instance.launched_at, RECORDING_TIME) && !claims.any(owns)
}

/// Whether a claim is to be deleted if the cloud says that its machine is gone.
///
/// A node that is still ready is better evidence than the cloud's word.
pub fn may_be_collected(claim: &NodeClaim, node: Option<&Node>) -> bool {
    claim.is_true(LAUNCHED)
        && claim.metadata.deletion_timestamp.is_none()
        && !node.is_some_and(is_ready)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, claim, node};

    #[test]
    fn a_machine_is_an_orphan_only_when_no_claim_can_want_it() {
        let mut instance = Instance::new("test://1", at(0));
        instance.claim_uid = Some("uid".into());
        let orphan = |claim, now| is_orphan(&instance, [claim].into_iter(), at(now));
        assert!(!orphan(("other", Some("test://1")), 60));
        assert!(!orphan(("uid", None), 60));
        assert!(!orphan(("other", None), 29));
        assert!(orphan(("other", None), 30));
        assert!(orphan(("uid", Some("test://2")), 30));
    }

    #[test]
    fn a_ready_node_keeps_its_claim() {
        let launched = claim(&[LAUNCHED], json!({}));
        assert!(!may_be_collected(&launched, Some(&node(json!({})))));
        assert!(may_be_collected(&launched, Some(&node(json!({"status": {"conditions": []}})))));
        assert!(may_be_collected(&launched, None));
        assert!(!may_be_collected(&claim(&[], json!({})), None));
    }
}
