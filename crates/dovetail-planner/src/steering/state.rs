//! Taking a node from cordoned to held to open.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, json};

use crate::annotations::HOLD_TAINT;
use crate::annotations::steering::{
    deadline, hold_taint, hold_toleration, hold_value, is_annotated, owns_cordon,
    remove_annotations, set_deadline, set_owns_cordon,
};
use crate::cluster::PodRecord;
use crate::cluster::node::{add_taint, is_unschedulable, remove_taint};
use crate::config::{TIMINGS, after};

/// The controller manager mirrors a cordon in this taint, a moment later.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// Who may be scheduled onto a node, as far as steering is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SteeringState<'a> {
    Open,
    Cordoned,
    /// Tainted with this value.
    Held(&'a str),
    /// Someone else has lifted the cordon or the hold, and only its marks remain.
    Overridden,
}

impl<'a> SteeringState<'a> {
    pub(super) fn of(node: &'a Node) -> Self {
        if let Some(value) = hold_value(node) {
            Self::Held(value)
        } else if owns_cordon(node) && is_unschedulable(node) {
            Self::Cordoned
        } else if is_annotated(node) {
            Self::Overridden
        } else {
            Self::Open
        }
    }
}

/// Whether the node bears any mark of steering.
pub fn is_closed(node: &Node) -> bool {
    SteeringState::of(node) != SteeringState::Open
}

/// Begins to steer a node. One that somebody else has cordoned is left alone.
pub fn cordon(node: &mut Node, now: Timestamp) {
    if !is_unschedulable(node) {
        node.spec.get_or_insert_default().unschedulable = Some(true);
        set_owns_cordon(node);
        set_deadline(node, after(now, TIMINGS.cordon));
    }
}

/// Keeps off the node every pod that has not been given the toleration, until it is [opened](open).
pub(super) fn hold(node: &mut Node, now: Timestamp) {
    let taint = hold_taint(node);
    add_taint(node, taint);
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
    if owns_cordon(node) {
        node.spec.get_or_insert_default().unschedulable = None;
        remove_taint(node, CORDON_TAINT);
    }
    remove_annotations(node);
}

/// Whether a closed node's time is up.
///
/// A deadline that is missing or unreadable has passed, so that no node stays closed for good.
pub fn is_overdue(node: &Node, now: Timestamp) -> bool {
    deadline(node).is_none_or(|due| due <= now)
}

/// The JSON patch that lets `pod`, and no later pod of the same name, through the hold of this
/// value.
pub fn toleration_patch(pod: &PodRecord, taint_value: &str) -> Value {
    let toleration = hold_toleration(taint_value);
    let addition = if pod.has_tolerations {
        json!({"op": "add", "path": "/spec/tolerations/-", "value": toleration})
    } else {
        json!({"op": "add", "path": "/spec/tolerations", "value": [toleration]})
    };
    json!([{"op": "test", "path": "/metadata/uid", "value": pod.uid()}, addition])
}
