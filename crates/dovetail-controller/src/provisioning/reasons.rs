//! Telling pods that stay pending why they get no node.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_planner::annotations::Nomination;
use dovetail_planner::cluster::{PodName, Shape};
use dovetail_planner::provisioning::Decision;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::context::Context;
use crate::events::about_pod;

/// Far longer than the scheduler takes to retry a pod once there is room for it.
const BINDING_PATIENCE: Duration = Duration::from_mins(1);

/// Gives the planner's reason for each pod that it left out. `paused` is the launch back-off.
pub(super) fn explain<P: Provider>(
    context: &Context<P>,
    decision: &Decision,
    paused: &HashMap<Shape, Timestamp>,
) {
    for warning in decision.warnings() {
        tracing::warn!(warning, "while planning");
    }
    let state = context.state();
    for unplanned in decision.unplanned().iter().filter(|unplanned| !unplanned.reason.is_silent()) {
        let reason = unplanned.reason.to_string();
        for pod in unplanned.pods.iter().filter_map(|name| state.cluster.pod(name)) {
            if let Some(until) = paused.get(&pod.shape()) {
                let message = format!(
                    "nodes launched for pods like this one keep failing to take them; no more \
                     are launched until {until:.0}"
                );
                context.events.warning(about_pod(pod), "LaunchBackoff", message);
            } else {
                context.events.warning(about_pod(pod), "FailedScheduling", &reason);
            }
        }
    }
}

/// Tells pods of the node that has been bought for them.
pub(super) fn announce<P: Provider>(context: &Context<P>, pods: &[PodName], claim: &NodeClaim) {
    let (state, name) = (context.state(), claim.name_any());
    // Pods of one shape are interchangeable, so one event for each shape says all that is known.
    let shapes: BTreeMap<_, _> = pods
        .iter()
        .filter_map(|name| state.cluster.pod(name))
        .map(|pod| (pod.shape(), pod))
        .collect();
    for pod in shapes.into_values() {
        let message = format!("nodeclaim/{name} is being launched for pods like this one");
        context.events.normal(about_pod(pod), "Nominated", message);
    }
}

/// Tells pods why the node that was planned for them is not launched.
pub(super) fn refuse<P: Provider>(context: &Context<P>, pods: &[PodName], why: impl ToString) {
    let (state, message) = (context.state(), why.to_string());
    for pod in pods.iter().filter_map(|name| state.cluster.pod(name)) {
        context.events.warning(about_pod(pod), "FailedScheduling", &message);
    }
}

/// Pending pods that fit on a running node, by UID, and since when.
///
/// The scheduler may refuse such a pod by a rule that Dovetail does not know, and then nothing
/// else would say why no node is launched.
#[derive(Default)]
pub(super) struct Overlooked(HashMap<String, Instant>);

impl Overlooked {
    pub fn report<P: Provider>(&mut self, context: &Context<P>, decision: &Decision) {
        let (state, earlier) = (context.state(), std::mem::take(&mut self.0));
        for node in decision.existing() {
            let claim = node.claim.as_ref().and_then(|name| state.claims.get(name));
            if claim.is_some_and(|claim| Nomination::of(&claim).is_some()) {
                continue;
            }
            let pods = node.pods.iter().filter_map(|name| state.cluster.pod(name));
            for pod in pods.filter(|pod| pod.is_provisionable()) {
                let since = earlier.get(pod.uid()).copied().unwrap_or_else(Instant::now);
                self.0.insert(pod.uid().into(), since);
                if since.elapsed() >= BINDING_PATIENCE {
                    let message = format!(
                        "no node is launched, because it fits on {}; the scheduler has not bound it",
                        node.name
                    );
                    context.events.warning(about_pod(pod), "FailedScheduling", message);
                }
            }
        }
    }
}
