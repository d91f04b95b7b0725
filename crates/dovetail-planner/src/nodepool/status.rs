//! A NodePool's conditions and hash.

use std::collections::VecDeque;

use dovetail_api::annotations::{NODE_POOL_HASH, NODE_POOL_HASH_VERSION};
use dovetail_api::conditions::{
    DRIFTED, NODE_CLASS_READY, NODE_REGISTRATION_HEALTHY, VALIDATION_SUCCEEDED,
};
use dovetail_api::{Conditioned, LabelRules, NodeClaim, NodePool, POOL_HASH_VERSION};
use dovetail_cloud::ClassState;
use jiff::Timestamp;

use crate::annotations::{annotate, annotation};

/// Sets the conditions that say whether a pool can be used. `class` is absent if it names none.
pub fn assess_pool(
    pool: &mut NodePool,
    rules: &LabelRules,
    class: Option<&ClassState>,
    allows_static: bool,
    now: Timestamp,
) {
    let mut faults: Vec<String> = pool.faults(rules).iter().map(ToString::to_string).collect();
    if pool.is_static() && !allows_static {
        faults.push("spec.replicas: static pools need the StaticCapacity feature gate".into());
    }
    conclude(pool, VALIDATION_SUCCEEDED, "NodePoolValidationFailed", &faults, now);

    let Some(class) = class else { return };
    let mut refuse = |reason, message| pool.set_false(NODE_CLASS_READY, reason, message, now);
    match class {
        ClassState::Missing => refuse("NodeClassNotFound", "the node class does not exist"),
        ClassState::Terminating => {
            refuse("NodeClassTerminating", "the node class is being deleted")
        }
        ClassState::Pending(why) => refuse("NodeClassReadinessUnknown", why),
        ClassState::NotReady(why) => refuse("UnhealthyDependents", why),
        ClassState::Ready => pool.set_true(NODE_CLASS_READY, now),
        _ => return,
    };
}

fn conclude(pool: &mut NodePool, type_: &str, reason: &str, faults: &[String], now: Timestamp) {
    if faults.is_empty() {
        pool.set_true(type_, now);
    } else {
        pool.set_false(type_, reason, &faults.join("; "), now);
    }
}

/// Writes a pool's current hash on it. Call [`migrate_hash`] on its claims first.
pub fn stamp_hash(pool: &mut NodePool) {
    if let Some(hash) = pool.hash() {
        annotate(&mut pool.metadata, NODE_POOL_HASH, hash);
        annotate(&mut pool.metadata, NODE_POOL_HASH_VERSION, POOL_HASH_VERSION);
    }
}

/// Rehashes a claim whose pool was last hashed in another way, so that this is not taken for drift.
pub fn migrate_hash(claim: &mut NodeClaim, pool: &NodePool) {
    let is_current =
        |metadata| annotation(metadata, NODE_POOL_HASH_VERSION) == Some(POOL_HASH_VERSION);
    if is_current(&pool.metadata) || is_current(&claim.metadata) {
        return;
    }
    let Some(hash) = pool.hash() else { return };
    annotate(&mut claim.metadata, NODE_POOL_HASH_VERSION, POOL_HASH_VERSION);
    if claim.condition(DRIFTED).is_none() {
        annotate(&mut claim.metadata, NODE_POOL_HASH, hash);
    }
}

/// How one pool's last few launches ended.
#[derive(Clone, Debug, Default)]
pub struct LaunchHistory {
    generation: Option<i64>,
    /// Newest last: nothing for a success, or a failure's reason and message.
    outcomes: VecDeque<Option<(String, String)>>,
}

impl LaunchHistory {
    const LENGTH: usize = 4;
    const UNHEALTHY_FAILURES: usize = 2;

    /// Records that a node registered.
    pub fn succeeded(&mut self) {
        self.push(None);
    }

    /// Records that a claim timed out.
    pub fn failed(&mut self, reason: String, message: String) {
        self.push(Some((reason, message)));
    }

    fn push(&mut self, outcome: Option<(String, String)>) {
        if self.outcomes.len() == Self::LENGTH {
            self.outcomes.pop_front();
        }
        self.outcomes.push_back(outcome);
    }

    /// Sets the pool's `NodeRegistrationHealthy`. An edit of the pool or of its class, whose
    /// generation is given if it is known, starts the history afresh.
    pub fn report(&mut self, pool: &mut NodePool, class_generation: Option<i64>, now: Timestamp) {
        let generation = pool.metadata.generation;
        let observed = &mut pool.status_mut().node_class_observed_generation;
        let is_class_new =
            class_generation.is_some_and(|new| observed.replace(new).is_some_and(|old| old != new));
        let last = std::mem::replace(&mut self.generation, generation);
        if is_class_new || last.is_some_and(|last| Some(last) != generation) {
            self.outcomes.clear();
        }
        let failures: Vec<_> = self.outcomes.iter().flatten().collect();
        let condition = pool.condition(NODE_REGISTRATION_HEALTHY);
        if let Some((reason, message)) = failures.last()
            && failures.len() >= Self::UNHEALTHY_FAILURES
        {
            pool.set_false(NODE_REGISTRATION_HEALTHY, reason, message, now);
        } else if self.outcomes.contains(&None) {
            pool.set_true(NODE_REGISTRATION_HEALTHY, now);
        } else if is_class_new
            || condition.is_none_or(|condition| condition.observed_generation != generation)
        {
            let message = "no node has registered since the pool or its class last changed";
            pool.set_unknown(NODE_REGISTRATION_HEALTHY, "AwaitingReconciliation", message, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{at, claim, pool};

    fn assessed(changes: Value, class: ClassState) -> NodePool {
        let mut pool = pool(changes);
        assess_pool(&mut pool, &LabelRules::default(), Some(&class), false, at(0));
        pool
    }

    #[test]
    fn a_pool_is_ready_when_it_is_valid_and_its_class_is_ready() {
        assert!(assessed(json!({}), ClassState::Ready).is_ready());
        assert!(assessed(json!({}), ClassState::Missing).is_false("Ready"));
        assert!(assessed(json!({"spec": null}), ClassState::Ready).is_false("Ready"));
    }

    #[test]
    fn a_static_pool_without_its_gate_is_refused_by_name() {
        let message = |pool: &NodePool, type_| pool.condition(type_).unwrap().message.clone();
        let fixed = assessed(json!({"spec": {"replicas": 3}}), ClassState::Ready);
        assert!(
            !fixed.is_ready() && message(&fixed, VALIDATION_SUCCEEDED).contains("static pools")
        );
    }

    #[test]
    fn migration_rehashes_claims_that_have_not_drifted() {
        let old = json!({"metadata": {
            "annotations": {NODE_POOL_HASH: "1", NODE_POOL_HASH_VERSION: "v2"},
        }});
        let migrated = |conditions, pool: &NodePool| {
            let mut claim = claim(conditions, old.clone());
            migrate_hash(&mut claim, pool);
            let read = |key| annotation(&claim.metadata, key).unwrap().to_owned();
            (read(NODE_POOL_HASH), read(NODE_POOL_HASH_VERSION))
        };
        let mut pool = pool(old.clone());
        assert_eq!(migrated(&[], &pool), (pool.hash().unwrap(), "v3".into()));
        assert_eq!(migrated(&[DRIFTED], &pool), ("1".into(), "v3".into()));
        stamp_hash(&mut pool);
        assert_eq!(migrated(&[], &pool), ("1".into(), "v2".into()));
    }

    #[test]
    fn registration_is_unhealthy_after_two_failures_in_four() {
        let mut pool = pool(json!({"metadata": {"generation": 1}}));
        let mut history = LaunchHistory::default();
        let mut statuses = String::new();
        for success in [false, true, false, true, true] {
            if success {
                history.succeeded();
            } else {
                history.failed("RegistrationFailed".into(), String::new());
            }
            history.report(&mut pool, Some(1), at(0));
            statuses += &pool.condition(NODE_REGISTRATION_HEALTHY).unwrap().status[..1];
        }
        assert_eq!(statuses, "UTFFT");

        for (own, class) in [(2, 1), (2, 2)] {
            history.succeeded();
            history.report(&mut pool, None, at(1));
            pool.metadata.generation = Some(own);
            history.report(&mut pool, Some(class), at(1));
            assert_eq!(pool.condition(NODE_REGISTRATION_HEALTHY).unwrap().status, "Unknown");
            assert_eq!(pool.status_mut().node_class_observed_generation, Some(class));
        }
    }

    #[test]
    fn a_restart_leaves_a_pool_ready_while_its_class_is_being_read() {
        let ready = assessed(json!({}), ClassState::Ready);
        let mut pool = ready.clone();
        assess_pool(&mut pool, &LabelRules::default(), Some(&ClassState::Loading), false, at(9));
        assert_eq!(pool, ready);
    }
}
