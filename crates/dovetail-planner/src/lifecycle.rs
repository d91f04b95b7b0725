//! What each NodeClaim needs next, from launch to termination.
//!
//! Nothing here reads a clock or calls a server. A function either edits the caller's copy of an
//! object or returns a verdict, and the controller writes down the result.

mod backoff;
mod batch;
mod consolidatable;
mod drain;
mod drift;
mod expiry;
#[cfg(test)]
pub(crate) mod fixtures;
mod garbage;
mod launch;
pub(crate) mod node;
mod pool;
mod registration;
mod repair;
mod termination;

pub use backoff::LaunchBackoff;
pub use batch::Batch;
pub use consolidatable::mark_consolidatable;
pub(crate) use consolidatable::still_since;
pub use drain::{Drain, awaits_volume};
pub use drift::{can_drift, pool_drift, record_drift};
pub use expiry::must_expire;
pub(crate) use expiry::{expires_at, replaces_expired_first};
pub use garbage::{is_orphan, may_be_collected};
pub use launch::{Liveness, liveness, record_launch};
pub use node::{is_ready, provider_id};
pub use pool::{LaunchHistory, assess_pool, migrate_hash, stamp_hash};
pub use registration::{check_consistency, initialize, register};
pub use repair::{Ailment, may_repair};
pub use termination::{
    begin_drain, is_disrupted, set_disrupted, set_termination_deadline, termination_deadline,
};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// Adds or removes Karpenter's termination finalizer.
pub fn set_finalizer(metadata: &mut ObjectMeta, present: bool) {
    if has_finalizer(metadata) != present {
        let finalizers = metadata.finalizers.get_or_insert_default();
        finalizers.retain(|finalizer| finalizer != dovetail_api::TERMINATION_FINALIZER);
        finalizers.extend(present.then(|| dovetail_api::TERMINATION_FINALIZER.into()));
    }
}

/// Whether an object has Karpenter's termination finalizer.
pub fn has_finalizer(metadata: &ObjectMeta) -> bool {
    metadata.finalizers.iter().flatten().any(|name| name == dovetail_api::TERMINATION_FINALIZER)
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotate(metadata: &mut ObjectMeta, key: &str, value: impl Into<String>) {
    metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
}

fn label(metadata: &mut ObjectMeta, key: &str, value: &str) {
    metadata.labels.get_or_insert_default().insert(key.into(), value.into());
}

/// `time + span`, stopping at the ends of the calendar, since users choose both.
pub(crate) fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    let limit = if span.is_negative() { Timestamp::MIN } else { Timestamp::MAX };
    time.checked_add(span).unwrap_or(limit)
}

/// RFC 3339 in whole seconds, as Kubernetes writes times.
pub(crate) fn rfc3339(time: Timestamp) -> String {
    format!("{time:.0}")
}
