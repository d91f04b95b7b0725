//! What Dovetail stores on Kubernetes objects under names of its own. Objects outlive a release, so
//! none of these formats may change.
//!
//! | Name | On | Says |
//! |---|---|---|
//! | `dovetail/booking` | NodeClaim | Its [`Nomination`] |
//! | `dovetail/replaces` | NodeClaim | Which claims it was launched to replace |
//! | `dovetail/filled` | NodeClaim | When a move last brought pods to it |
//! | [`dovetail/preferred-zone`](dovetail_cloud::PREFERRED_ZONE) | NodeClaim | Where to launch, at equal prices |
//! | `DisruptionBlocked` (condition) | NodeClaim | Why its node is not disrupted |
//! | `dovetail/cordoned` | Node | That its cordon is Dovetail's |
//! | `dovetail/hold` (taint) | Node | That it takes only the pods nominated to it |
//! | `dovetail/steering-deadline` | Node | When its cordon or hold ends at the latest |
//! | `dovetail/avoid`, `-2`, `-3`, `-4` (taints) | Node | That new pods should go elsewhere |
//! | `dovetail/deletion-cost` | Pod | That this value of its `pod-deletion-cost` is Dovetail's |
//! | `dovetail/released` (label) | Pod | That a move has taken it from its ReplicaSet |
//! | `dovetail/expiry`, `dovetail/daemonset-misfit` | NodePool | What its user has opted in to |

mod deletion_cost;
mod filled;
mod nomination;
mod opt_ins;
mod released;
mod replaces;
pub(crate) mod shape;
pub(crate) mod steering;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub(crate) use self::deletion_cost::users_deletion_cost;
pub use self::deletion_cost::{
    has_lowered_deletion_cost, lower_deletion_cost, reset_deletion_cost,
};
pub(crate) use self::filled::Filled;
pub use self::nomination::{BindOrder, Nomination, NominationEntry};
pub(crate) use self::opt_ins::{replaces_expired_first, replaces_misfits};
pub use self::released::{RELEASED_LABEL, release, restore};
pub(crate) use self::released::{TEMPLATE_HASH_LABEL, released_labels};
pub use self::replaces::remove_replaces;
pub(crate) use self::replaces::{replaced_by, set_replaces};
pub(crate) use self::steering::AVOID_TAINTS;
pub use self::steering::{AVOID_TAINT, CORDON_ANNOTATION, HOLD_TAINT};

/// A claim's condition that is true while its node is kept from disruption, and says why.
pub const BLOCKED_CONDITION: &str = "DisruptionBlocked";

/// The value that tells a move's exclusion of a node from load balancers from a user's.
pub(crate) const EXCLUDED_BY_MOVE: &str = "dovetail";

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotate(metadata: &mut ObjectMeta, key: &str, value: impl Into<String>) {
    metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
}

pub(crate) fn label(metadata: &mut ObjectMeta, key: &str, value: &str) {
    metadata.labels.get_or_insert_default().insert(key.into(), value.into());
}

/// RFC 3339 in whole seconds, as Kubernetes writes times.
pub(crate) fn rfc3339(time: Timestamp) -> String {
    format!("{time:.0}")
}
