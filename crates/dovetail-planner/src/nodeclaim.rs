//! What each NodeClaim needs next, from launch to termination.
//!
//! Nothing here reads a clock or calls a server. A function either edits the caller's copy of an
//! object or returns a verdict, and the controller writes down the result.

mod attachments;
mod consolidatable;
mod drain;
mod drift;
mod expiry;
mod garbage;
mod launch;
mod lifecycle;
mod registration;
mod repair;
mod termination;

pub use attachments::Attachments;
pub(crate) use consolidatable::consolidatable_at;
pub use consolidatable::mark_consolidatable;
pub use drain::Drain;
pub use drift::{CloudVerdict, can_drift, is_hashed, pool_drift, record_drift};
pub use expiry::expiry;
pub use garbage::{is_orphan, may_be_collected};
pub use launch::{Liveness, liveness, record_launch};
pub use lifecycle::LifecycleAction;
pub(crate) use lifecycle::{Surroundings, advance};
pub use registration::{check_consistency, initialize, register};
pub use repair::{UnhealthyCondition, may_repair};
pub(crate) use termination::set_disrupted;
pub use termination::{
    DrainStatus, begin_drain, is_disrupted, record_drain, set_termination_deadline,
    termination_deadline,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use crate::cluster::node::{is_ready, provider_id};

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
