//! Comparing what Karpenter has stored with what Dovetail would store.

use std::collections::BTreeSet;

use dovetail_api::annotations::{NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use dovetail_api::conditions::{DRIFTED, VALIDATION_SUCCEEDED};
use dovetail_api::{Conditioned, NodeClaim, NodePool};
use dovetail_cloud::{CloudError, Drift};
use dovetail_planner::nodepool;
use jiff::Timestamp;
use kube::{Resource, ResourceExt};

use crate::Ec2NodeClass;
use crate::annotations::{CLASS_HASH, CLASS_HASH_VERSION};

/// Each is a sentence that starts with the object that it is about.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Findings {
    /// Differences that would replace nodes or stop launches.
    pub blockers: Vec<String>,
    /// What is worth knowing, and does not stand in the way.
    pub notes: Vec<String>,
}

pub(super) fn about<K: Resource<DynamicType = ()>>(object: &K, text: impl AsRef<str>) -> String {
    format!("{} {}: {}", K::kind(&()), object.name_any(), text.as_ref())
}

impl Findings {
    /// Returns the pool as Dovetail would store it.
    pub(super) fn check_pool(&mut self, stored: &NodePool, allows_static: bool) -> NodePool {
        let mut pool = stored.clone();
        nodepool::stamp_hash(&mut pool);
        self.compare_hashes(stored, &pool, [NODE_POOL_HASH, NODE_POOL_HASH_VERSION], "");
        nodepool::assess_pool(
            &mut pool,
            &crate::label_rules(),
            None,
            allows_static,
            Timestamp::now(),
        );
        self.compare_conditions(stored, &pool, &[VALIDATION_SUCCEEDED]);
        pool
    }

    /// `class` is the provider's preview of `stored`.
    pub(super) fn check_class(&mut self, stored: &Ec2NodeClass, class: &Ec2NodeClass) {
        let hint = "; is CLUSTER_CA_BUNDLE the same as Karpenter's?";
        self.compare_hashes(stored, class, [CLASS_HASH, CLASS_HASH_VERSION], hint);
        self.compare_conditions(stored, class, Ec2NodeClass::DEPENDENTS);
        for ((field, theirs), (_, ours)) in selected(stored).into_iter().zip(selected(class)) {
            if theirs != ours {
                let text = format!("status.{field} is {theirs:?}, and Dovetail finds {ours:?}");
                self.blockers.push(about(stored, text));
            }
        }
        let alias = stored.spec.as_ref().and_then(|spec| spec.alias());
        if alias.is_some_and(|alias| alias.version == "latest" && !alias.family.is_windows()) {
            let text = "its alias is @latest, so any restart can bring a new image; pin it first";
            self.notes.push(about(stored, text));
        }
    }

    pub(super) fn check_claim(
        &mut self,
        claim: &NodeClaim,
        verdict: Result<Option<Drift>, CloudError>,
    ) {
        let stored = claim.condition(DRIFTED).filter(|_| claim.is_true(DRIFTED));
        match (stored, verdict) {
            (None, Ok(Some(Drift { reason, message, .. }))) => {
                self.blockers.push(about(claim, format!("would drift ({reason}): {message}")));
            }
            (None, Err(error)) => {
                self.blockers.push(about(claim, format!("its drift cannot be judged: {error}")));
            }
            (Some(drifted), Ok(None)) => {
                let text = format!("has drifted ({}), and Dovetail may keep it", drifted.reason);
                self.notes.push(about(claim, text));
            }
            (None, Ok(None)) | (Some(_), _) => {}
        }
    }

    fn compare_hashes<K: Resource<DynamicType = ()>>(
        &mut self,
        stored: &K,
        ours: &K,
        keys: [&str; 2],
        hint: &str,
    ) {
        let read = |object: &K| keys.map(|key| object.annotations().get(key).cloned());
        match (read(stored), read(ours)) {
            ([Some(theirs), Some(old)], [Some(ours), Some(new)])
                if old == new && theirs != ours =>
            {
                let text = format!("its hash is {theirs}, and Dovetail computes {ours}{hint}");
                self.blockers.push(about(stored, text));
            }
            ([_, Some(old)], [_, Some(new)]) if old != new => {
                let text = format!("its claims will be rehashed from {old} to {new}, not replaced");
                self.notes.push(about(stored, text));
            }
            _ => {}
        }
    }

    fn compare_conditions<K>(&mut self, stored: &K, ours: &K, types: &[&str])
    where
        K: Conditioned + Resource<DynamicType = ()>,
    {
        let lost = types.iter().filter(|type_| stored.is_true(type_) && !ours.is_true(type_));
        for condition in lost.filter_map(|type_| ours.condition(type_)) {
            let text = format!("would lose {}: {}", condition.type_, condition.message);
            self.blockers.push(about(stored, text));
        }
    }
}

/// The ids in each list of a class's status.
fn selected(class: &Ec2NodeClass) -> [(&'static str, BTreeSet<String>); 4] {
    let status = class.status.clone().unwrap_or_default();
    [
        ("amis", status.amis.into_iter().map(|it| it.id).collect()),
        ("subnets", status.subnets.into_iter().map(|it| it.id).collect()),
        ("securityGroups", status.security_groups.into_iter().map(|it| it.id).collect()),
        (
            "capacityReservations",
            status.capacity_reservations.into_iter().map(|it| it.id).collect(),
        ),
    ]
}
