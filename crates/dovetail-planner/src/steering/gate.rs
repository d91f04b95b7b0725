//! The cordon, the hold and their deadline, as they are written on a Node.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use serde_json::{Value, json};

use crate::cluster::{CORDON_ANNOTATION, HOLD_TAINT, PodRecord};
use crate::lifecycle::node::{add_taint, remove_taint, taints};
use crate::lifecycle::{after, annotate, annotation, rfc3339};
use crate::timings::TIMINGS;

const DEADLINE_ANNOTATION: &str = "dovetail/steering-deadline";
/// The controller manager mirrors a cordon in this taint, a moment later.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const EFFECT: &str = "NoSchedule";

/// Who may be scheduled onto a node, as far as steering is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gate<'a> {
    Open,
    Cordoned,
    /// Tainted with this value.
    Held(&'a str),
    /// Someone else has lifted the cordon or the hold, and only its marks remain.
    Overridden,
}

impl<'a> Gate<'a> {
    pub(super) fn of(node: &'a Node) -> Self {
        let marked = |key| annotation(&node.metadata, key).is_some();
        if let Some(hold) = taints(node).iter().find(|taint| taint.key == HOLD_TAINT) {
            Self::Held(hold.value.as_deref().unwrap_or_default())
        } else if marked(CORDON_ANNOTATION) && is_unschedulable(node) {
            Self::Cordoned
        } else if marked(CORDON_ANNOTATION) || marked(DEADLINE_ANNOTATION) {
            Self::Overridden
        } else {
            Self::Open
        }
    }
}

fn is_unschedulable(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// Whether the node bears any mark of steering.
pub fn is_closed(node: &Node) -> bool {
    Gate::of(node) != Gate::Open
}

/// Begins to steer a node. One that somebody else has cordoned is left alone.
pub fn cordon(node: &mut Node, now: Timestamp) {
    if !is_unschedulable(node) {
        node.spec.get_or_insert_default().unschedulable = Some(true);
        annotate(&mut node.metadata, CORDON_ANNOTATION, "true");
        set_deadline(node, after(now, TIMINGS.cordon));
    }
}

/// Keeps off the node every pod that has not been given the toleration, until it is [opened](open).
pub(super) fn hold(node: &mut Node, now: Timestamp) {
    // A pod keeps its tolerations for life, so the value must never come round again.
    let value = node.metadata.uid.clone();
    add_taint(
        node,
        Taint { key: HOLD_TAINT.into(), value, effect: EFFECT.into(), time_added: None },
    );
    set_deadline(node, after(now, TIMINGS.hold));
}

/// Keeps at least half of a hold's time in hand, while its pods wait for something that is coming.
pub(super) fn prolong(node: &mut Node, now: Timestamp) {
    let joined = node.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0);
    let later = after(now, TIMINGS.hold).min(after(joined, TIMINGS.cordon * 2));
    if deadline(node).is_some_and(|due| due < after(now, TIMINGS.hold / 2) && due < later) {
        set_deadline(node, later);
    }
}

/// Removes every mark of steering. A cordon that is not Dovetail's stays.
pub fn open(node: &mut Node) {
    remove_taint(node, HOLD_TAINT);
    let Some(annotations) = &mut node.metadata.annotations else { return };
    annotations.remove(DEADLINE_ANNOTATION);
    if annotations.remove(CORDON_ANNOTATION).is_some() {
        node.spec.get_or_insert_default().unschedulable = None;
        remove_taint(node, CORDON_TAINT);
    }
}

/// Whether a closed node's time is up.
///
/// A deadline that is missing or unreadable has passed, so that no node stays closed for good.
pub fn is_overdue(node: &Node, now: Timestamp) -> bool {
    deadline(node).is_none_or(|due| due <= now)
}

fn deadline(node: &Node) -> Option<Timestamp> {
    annotation(&node.metadata, DEADLINE_ANNOTATION)?.parse().ok()
}

fn set_deadline(node: &mut Node, deadline: Timestamp) {
    annotate(&mut node.metadata, DEADLINE_ANNOTATION, rfc3339(deadline));
}

/// The JSON patch that lets `pod`, and no successor of the same name, through the hold of this value.
pub fn toleration_patch(pod: &PodRecord, taint_value: &str) -> Value {
    let toleration =
        json!({"key": HOLD_TAINT, "operator": "Equal", "value": taint_value, "effect": EFFECT});
    let addition = if pod.has_tolerations {
        json!({"op": "add", "path": "/spec/tolerations/-", "value": toleration})
    } else {
        json!({"op": "add", "path": "/spec/tolerations", "value": [toleration]})
    };
    json!([{"op": "test", "path": "/metadata/uid", "value": pod.uid()}, addition])
}
