//! Claims that have outlived their `expireAfter`.

use dovetail_api::NodeClaim;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::annotations::replaces_expired_first;
use crate::cluster::expires_at;

/// When a claim is to be deleted for its age, whatever the budgets say.
pub fn expiry(claim: &NodeClaim, pool: Option<&ObjectMeta>) -> Option<Timestamp> {
    let is_exempt =
        claim.metadata.deletion_timestamp.is_some() || pool.is_some_and(replaces_expired_first);
    expires_at(claim).filter(|_| !is_exempt)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, claim, pool};

    fn must_expire(claim: &NodeClaim, pool: Option<&ObjectMeta>, now: Timestamp) -> bool {
        expiry(claim, pool).is_some_and(|end| end <= now)
    }

    #[test]
    fn a_claim_expires_by_its_own_lifetime_unless_its_pool_replaces_first() {
        let lasting = |lifetime| claim(&[], json!({"spec": {"expireAfter": lifetime}}));
        assert!(!must_expire(&lasting("1m"), None, at(59)));
        assert!(must_expire(&lasting("1m"), None, at(60)));
        assert!(!must_expire(&lasting("Never"), None, Timestamp::MAX));

        let plain = pool(json!({"spec": {"template": {"spec": {"expireAfter": "Never"}}}}));
        assert!(must_expire(&lasting("1m"), Some(&plain.metadata), at(60)));
        let gentle =
            pool(json!({"metadata": {"annotations": {"dovetail/expiry": "replace-first"}}}));
        assert!(!must_expire(&lasting("1m"), Some(&gentle.metadata), at(60)));
    }
}
