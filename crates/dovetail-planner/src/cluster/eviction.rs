//! What a pod says about being evicted.

use std::hash::BuildHasher;

use dovetail_api::{GoDuration, annotations};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use rustc_hash::FxBuildHasher;

use super::workloads::{controller, revision};
use super::{drain_taint, read_toleration};
use crate::annotations::{
    RELEASED_LABEL, annotation, has_lowered_deletion_cost, users_deletion_cost,
};
use crate::config::after;

pub(super) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const CRITICAL_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];
const DEFAULT_GRACE_SECONDS: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Eviction {
    /// When do-not-disrupt ends, in seconds since 1970.
    protected_until: i64,
    pub has_invalid_protection: bool,
    grace_seconds: i64,
    /// How much an eviction hurts, from zero to ten. It is one for most pods.
    pub cost: f32,
    /// Whether someone else has given it a deletion cost, and whether a soft drain has.
    pub has_users_cost: bool,
    pub is_cost_lowered: bool,
    pub is_critical: bool,
    /// Whether the pod tolerates the taint of a node that is being disrupted.
    pub follows_node: bool,
    /// Whether it is one replica of something that keeps running, and so loses no work.
    pub is_replica: bool,
    pub is_safe_to_evict: bool,
    /// Whether a move has taken it from its ReplicaSet, to start its replacement pod first.
    pub is_released: bool,
    /// A fingerprint of the version of its workload's template.
    pub revision: Option<u32>,
}

impl Eviction {
    pub(super) fn of(pod: &Pod) -> Self {
        let spec = pod.spec.as_ref();
        let deletion_cost = users_deletion_cost(pod).and_then(|text| text.parse().ok());
        let priority = spec.and_then(|spec| spec.priority);
        let scaled = |amount: Option<i32>, bits| f64::from(amount.unwrap_or(0)) / 2_f64.powi(bits);
        let class = spec.and_then(|spec| spec.priority_class_name.as_deref());
        let grace = spec.and_then(|spec| spec.termination_grace_period_seconds);
        let restart_policy = spec.and_then(|spec| spec.restart_policy.as_deref());
        let protection = annotation(&pod.metadata, annotations::DO_NOT_DISRUPT);
        let protected_until = protection.and_then(|text| protected_until(text, pod));
        Self {
            protected_until: protected_until.map_or(i64::MIN, Timestamp::as_second),
            has_invalid_protection: protection.is_some() && protected_until.is_none(),
            grace_seconds: grace.unwrap_or(DEFAULT_GRACE_SECONDS).max(0),
            cost: (1.0 + scaled(deletion_cost, 27) + scaled(priority, 25)).clamp(0.0, 10.0) as f32,
            has_users_cost: users_deletion_cost(pod).is_some(),
            is_cost_lowered: has_lowered_deletion_cost(pod),
            is_critical: class.is_some_and(|class| CRITICAL_CLASSES.contains(&class)),
            follows_node: spec.is_some_and(tolerates_disruption),
            is_replica: controller(pod).is_some_and(|owner| owner.kind != "Job")
                && !matches!(restart_policy, Some("Never" | "OnFailure")),
            is_safe_to_evict: annotation(&pod.metadata, SAFE_TO_EVICT) == Some("true"),
            is_released: pod.metadata.labels.iter().any(|it| it.contains_key(RELEASED_LABEL)),
            revision: revision(pod).map(|(_, hash)| FxBuildHasher.hash_one(hash) as u32),
        }
    }

    pub(super) fn is_protected(&self, now: Timestamp) -> bool {
        now.as_second() < self.protected_until
    }

    /// How long the pod is given to shut down.
    pub(crate) fn grace(&self) -> SignedDuration {
        SignedDuration::from_secs(self.grace_seconds)
    }
}

fn tolerates_disruption(spec: &PodSpec) -> bool {
    let read = |all: &Vec<_>| Vec::from_iter(all.iter().flat_map(read_toleration));
    spec.tolerations.iter().any(|all| drain_taint().is_tolerated_by(&read(all)))
}

/// When a do-not-disrupt of this value ends, unless the value is invalid.
fn protected_until(value: &str, pod: &Pod) -> Option<Timestamp> {
    if value == "true" {
        return Some(Timestamp::MAX);
    }
    let span = value.parse::<GoDuration>().ok()?.signed();
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    span.is_positive().then(|| started.map_or(Timestamp::MAX, |start| after(start.0, span)))
}
