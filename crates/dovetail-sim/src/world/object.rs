//! Reading objects that are kept as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

/// The plural names by which the API knows kinds.
#[expect(missing_docs, reason = "each is its own name")]
pub mod resource {
    pub const BUDGETS: &str = "poddisruptionbudgets";
    pub const DAEMON_SETS: &str = "daemonsets";
    pub const DEPLOYMENTS: &str = "deployments";
    pub const JOBS: &str = "jobs";
    pub const NAMESPACES: &str = "namespaces";
    pub const NODE_CLAIMS: &str = "nodeclaims";
    pub const NODE_POOLS: &str = "nodepools";
    pub const NODES: &str = "nodes";
    pub const PODS: &str = "pods";
    pub const PRIORITY_CLASSES: &str = "priorityclasses";
    pub const STATEFUL_SETS: &str = "statefulsets";
    pub const VOLUME_CLAIMS: &str = "persistentvolumeclaims";
    pub const VOLUMES: &str = "persistentvolumes";
}

/// Names an object among those of its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// It is empty for a cluster-scoped object.
    pub namespace: Arc<str>,
    /// The object's name.
    pub name: Arc<str>,
}

impl Key {
    /// Of an object in a namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Of a cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    /// Of this object.
    pub fn of(object: &Value) -> Self {
        Self::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// Whether an object's deletion has begun.
pub fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether an object's condition of this type is `True`.
pub fn has_condition(object: &Value, type_: &str) -> bool {
    let conditions = list(&object["status"]["conditions"]);
    conditions.iter().any(|one| one["type"] == type_ && one["status"] == "True")
}

/// Quicker than `Display`, which goes through a formatter piece by piece.
pub(super) fn json_text(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn strings(value: &Value) -> BTreeMap<String, String> {
    let entries = value.as_object().into_iter().flatten();
    entries.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
}

/// A time, in seconds since 1970.
pub(super) fn second(value: &Value) -> Option<i64> {
    Some(value.as_str()?.parse::<Timestamp>().ok()?.as_second())
}

/// The API keeps times to the second.
pub(super) fn time(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}

pub(super) fn condition(type_: &str, status: &str, reason: &str, now: Timestamp) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "lastTransitionTime": time(now)})
}

/// A number of pods, or a percentage of `total`.
pub(super) fn scaled(value: &Value, total: usize, rounds_up: bool) -> Option<usize> {
    let Some(percent) = value.as_str() else { return value.as_u64()?.try_into().ok() };
    let share = percent.strip_suffix('%')?.parse::<usize>().ok()?.saturating_mul(total);
    Some(if rounds_up { share.div_ceil(100) } else { share / 100 })
}
