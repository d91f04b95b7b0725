//! Giving pods the toleration of a hold, and learning which namespaces refuse that.

use dovetail_kube::ApiError;
use dovetail_metrics::Counter;
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::steering::toleration_patch;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};

use crate::context::Context;
use crate::pods::about_pod;

pub(super) static REFUSALS: Counter<0> = Counter::new(
    "dovetail_steering_refusals_total",
    "Times that RBAC or admission refused a toleration, and a namespace's steering was paused.",
    [],
);

/// Patches the pod. If RBAC or admission refuses, its namespace is not steered for a while.
pub(super) async fn add(
    context: &Context,
    pod: &PodRecord,
    taint_value: &str,
    params: &PatchParams,
) -> Result<Pod, ApiError> {
    let patch = Patch::<()>::Json(serde_json::from_value(toleration_patch(pod, taint_value))?);
    let (namespace, name) = (pod.name().namespace(), pod.name().name());
    let patched = context.api.call(context.api.pods(namespace).patch(name, params, &patch)).await;
    if let Err(failure) = &patched
        && let Some(refusal) = failure.refusal()
        && context.cache().planner.permissions.refuse(namespace, context.now())
    {
        context.registry.inc(&REFUSALS, []);
        let message = format!("namespace {namespace} is not steered, and may cost more: {refusal}");
        tracing::warn!(%pod, "{message}");
        context.events.warning(about_pod(pod), "SteeringRefused", message);
    }
    patched
}

/// Finds out by dry runs whether pods may be patched, before a plan relies on it.
pub(crate) async fn probe(context: &Context) {
    if !context.settings.policy.steering {
        return;
    }
    let samples = {
        let planner = &context.cache().planner;
        planner.permissions.samples(&planner.cluster, context.now())
    };
    let dry_run = PatchParams::default().dry_run();
    let attempts = samples.iter().map(|pod| add(context, pod, "probe", &dry_run));
    for pod in join_all(attempts).await.into_iter().flatten() {
        let namespace = pod.namespace().unwrap_or_default();
        context.cache().planner.permissions.allow(&namespace, context.now());
    }
}
