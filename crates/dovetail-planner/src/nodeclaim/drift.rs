//! Telling when a claim no longer matches its pool, and recording that on it.

use dovetail_api::annotations::{NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use dovetail_api::conditions::{DRIFTED, LAUNCHED};
use dovetail_api::{Conditioned, NodeClaim, NodePool, NodeRequirement};
use dovetail_cloud::{CloudError, Drift};
use jiff::{SignedDuration, Timestamp};

use crate::annotations::annotation;
use crate::config::after;

const TEMPLATE_CHANGED: &str = "NodePoolDrifted";
const REQUIREMENTS_UNMET: &str = "RequirementsDrifted";

/// A machine can be edited in the cloud, where no watch sees it.
const VERDICT_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const FAILURE_LIFETIME: SignedDuration = SignedDuration::from_secs(30);

/// What the cloud has said of one claim's drift.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CloudVerdict {
    /// Its answer.
    pub verdict: Result<Option<Drift>, CloudError>,
    /// When to ask again.
    pub until: Timestamp,
    class: (String, u64),
}

impl CloudVerdict {
    /// An answer for the class of this name and revision.
    pub fn new(
        class: (String, u64),
        verdict: Result<Option<Drift>, CloudError>,
        now: Timestamp,
    ) -> Self {
        let lifetime = if verdict.is_ok() { VERDICT_LIFETIME } else { FAILURE_LIFETIME };
        Self { verdict, until: after(now, lifetime), class }
    }

    /// Whether it still stands, for the class of this name and revision.
    pub fn holds(&self, class: &(String, u64), now: Timestamp) -> bool {
        self.class == *class && now < self.until
    }
}

/// Whether a pool's last edit has been hashed. Until then, its newest claims would seem drifted.
pub fn is_hashed(pool: &NodePool) -> bool {
    annotation(&pool.metadata, NODE_POOL_HASH) == pool.hash().as_deref()
}

/// Whether a claim is one whose drift is tracked: launched, in a pool, and not yet deleted.
pub fn can_drift(claim: &NodeClaim) -> bool {
    claim.is_true(LAUNCHED)
        && claim.pool_name().is_some()
        && claim.metadata.deletion_timestamp.is_none()
}

/// How a claim differs from its pool. Only stored hashes of one version are ever compared.
pub fn pool_drift(claim: &NodeClaim, pool: &NodePool) -> Option<Drift> {
    let both = |key| annotation(&claim.metadata, key).zip(annotation(&pool.metadata, key));
    if both(NODE_POOL_HASH_VERSION).is_some_and(|(own, pools)| own == pools)
        && both(NODE_POOL_HASH).is_some_and(|(own, pools)| own != pools)
    {
        return Some(Drift::new(TEMPLATE_CHANGED, "the pool's template has changed"));
    }
    let written = &pool.spec.as_ref()?.template.spec.requirements;
    let requirements = NodeRequirement::combine(written).ok()?;
    let unmet = requirements.first_unmet(claim.metadata.labels.as_ref()?)?;
    Some(Drift::new(REQUIREMENTS_UNMET, format!("the pool now requires {unmet}")))
}

/// Sets or removes `Drifted`, given [`pool_drift`] or else the cloud's verdict.
///
/// A cloud that gave no verdict changes nothing that it said before.
pub fn record_drift(
    claim: &mut NodeClaim,
    verdict: &Result<Option<Drift>, CloudError>,
    now: Timestamp,
) -> bool {
    let is_pools = |reason: &str| [TEMPLATE_CHANGED, REQUIREMENTS_UNMET].contains(&reason);
    match verdict {
        Ok(Some(drift)) => claim.set_true_because(DRIFTED, drift.reason, &drift.message, now),
        Err(_) if claim.condition(DRIFTED).is_none_or(|old| !is_pools(&old.reason)) => false,
        _ => claim.clear_condition(DRIFTED),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{at, claim, pool};

    fn hashed(hash: Value, version: Value) -> Value {
        let mut annotations = json!({NODE_POOL_HASH: hash, NODE_POOL_HASH_VERSION: version});
        annotations.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        json!({"metadata": {"annotations": annotations}})
    }

    #[test]
    fn only_different_hashes_of_one_version_drift() {
        let pool = pool(hashed(json!("1"), json!("v3")));
        for (hash, version, expected) in [
            (json!("1"), json!("v3"), None),
            (json!("2"), json!("v3"), Some(TEMPLATE_CHANGED)),
            (json!("2"), json!("v2"), None),
            (json!("2"), Value::Null, None),
            (Value::Null, json!("v3"), None),
        ] {
            let drift = pool_drift(&claim(&[], hashed(hash, version)), &pool);
            assert_eq!(drift.map(|drift| drift.reason), expected);
        }
    }

    #[test]
    fn labels_must_meet_the_pools_requirements_and_a_missing_one_meets_only_negatives() {
        let labels = json!({"cpus": "4", "kubernetes.io/arch": "arm64"});
        let claim = claim(&[], json!({"metadata": {"labels": labels}}));
        for (key, operator, values, drifts) in [
            ("cpus", "Gt", &["2"][..], false),
            ("cpus", "Gt", &["4"], true),
            ("beta.kubernetes.io/arch", "In", &["arm64"], false),
            ("team", "NotIn", &["a"], false),
            ("team", "DoesNotExist", &[], false),
            ("team", "Exists", &[], true),
            ("topology.kubernetes.io/zone", "In", &["a"], true),
        ] {
            let requirements = json!([{"key": key, "operator": operator, "values": values}]);
            let pool =
                pool(json!({"spec": {"template": {"spec": {"requirements": requirements}}}}));
            let drift = pool_drift(&claim, &pool);
            assert_eq!(drift.is_some(), drifts, "{key} {operator}");
            assert!(drift.is_none_or(|drift| drift.message.contains(key)));
        }
    }

    #[test]
    fn a_silent_cloud_neither_drifts_a_claim_nor_clears_its_own_finding() {
        let silence = Err(CloudError::new("InternalError", ""));
        let found = |reason| Ok(Some(Drift::new(reason, "")));
        let mut claim = claim(&[LAUNCHED], json!({}));
        for (verdict, expected) in [
            (&silence, None),
            (&found("AMIDrift"), Some("AMIDrift")),
            (&silence, Some("AMIDrift")),
            (&Ok(None), None),
            (&found(TEMPLATE_CHANGED), Some(TEMPLATE_CHANGED)),
            (&silence, None),
        ] {
            record_drift(&mut claim, verdict, at(0));
            assert_eq!(claim.condition(DRIFTED).map(|it| it.reason.as_str()), expected);
        }
    }
}
