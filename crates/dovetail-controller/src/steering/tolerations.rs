//! Giving pods the toleration of a hold, and learning which namespaces refuse that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::steering::toleration_patch;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use tokio::time::Instant;

use crate::context::Context;
use crate::error::Failure;
use crate::events::about_pod;
use crate::state::State;

/// How long the API server's answer about patching pods is believed.
const VERDICT_LIFETIME: Duration = Duration::from_mins(5);

pub(super) static REFUSALS: Counter<0> = Counter::new(
    "dovetail_steering_refusals_total",
    "Times that RBAC or admission refused a toleration, and a namespace's steering was paused.",
    [],
);

/// The namespaces whose pods are not steered for now.
pub(super) fn refusing(state: &State) -> BTreeSet<String> {
    let recent = state.steering_refused.iter().filter(|(_, at)| at.elapsed() < VERDICT_LIFETIME);
    recent.map(|(namespace, _)| namespace.clone()).collect()
}

/// Whether a tight plan can be steered, which takes some pending pod that may be patched.
pub(crate) fn is_worthwhile<P: Provider>(context: &Context<P>) -> bool {
    let state = context.state();
    let (refusing, mut pending) = (refusing(&state), state.cluster.pending_pods());
    let can_patch =
        refusing.is_empty() || pending.any(|it| !refusing.contains(it.name().namespace()));
    context.settings.steering && can_patch
}

/// Patches the pod. If RBAC or admission refuses, its namespace is not steered for a while.
pub(super) async fn add<P: Provider>(
    context: &Context<P>,
    pod: &PodRecord,
    taint_value: &str,
    params: &PatchParams,
) -> Result<Pod, Failure> {
    let patch = Patch::<()>::Json(serde_json::from_value(toleration_patch(pod, taint_value))?);
    let (namespace, name) = (pod.name().namespace(), pod.name().name());
    let patched = context.api.call(context.api.pods(namespace).patch(name, params, &patch)).await;
    if let Err(failure) = &patched
        && let Some(refusal) = failure.refusal()
    {
        let refused = &mut context.state().steering_refused;
        refused.retain(|_, at| at.elapsed() < VERDICT_LIFETIME);
        if refused.insert(namespace.to_owned(), Instant::now()).is_none() {
            REFUSALS.inc([]);
            let message =
                format!("namespace {namespace} is not steered, and may cost more: {refusal}");
            tracing::warn!(%pod, "{message}");
            context.events.warning(about_pod(pod), "SteeringRefused", message);
        }
    }
    patched
}

/// Finds out by dry runs whether pods may be patched, before a plan relies on it.
#[derive(Default)]
pub(crate) struct Probe {
    /// By namespace, since roles and webhooks often are.
    allowed: HashMap<String, Instant>,
}

impl Probe {
    pub async fn check<P: Provider>(&mut self, context: &Context<P>) {
        if !context.settings.steering {
            return;
        }
        self.allowed.retain(|_, at| at.elapsed() < VERDICT_LIFETIME);
        let samples: Vec<_> = {
            let state = context.state();
            let pending = state.cluster.pending_pods();
            let mut samples: BTreeMap<_, _> =
                pending.map(|it| (it.name().namespace(), it)).collect();
            let refusing = refusing(&state);
            samples
                .retain(|name, _| !self.allowed.contains_key(*name) && !refusing.contains(*name));
            samples.into_values().cloned().collect()
        };
        let dry_run = PatchParams::default().dry_run();
        let attempts = samples.iter().map(|pod| add(context, pod, "probe", &dry_run));
        for pod in join_all(attempts).await.into_iter().flatten() {
            self.allowed.insert(pod.namespace().unwrap_or_default(), Instant::now());
        }
    }
}
