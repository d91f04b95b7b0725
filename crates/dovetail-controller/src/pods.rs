//! Edits of pods, and events about them.

use dovetail_kube::{Api, ApiError, merge_patch, version};
use dovetail_planner::cluster::PodRecord;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::ResourceExt;
use kube::api::{ListParams, PatchParams};

pub(crate) fn about_pod(pod: &PodRecord) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.name().namespace().into()),
        name: Some(pod.name().name().into()),
        uid: Some(pod.uid().into()),
        ..ObjectReference::default()
    }
}

/// Edits this very pod, if it still exists, and waits for the cache to show that.
pub(crate) async fn edit_pod(
    api: &Api,
    pod: &PodRecord,
    change: fn(&mut Pod),
) -> Result<(), ApiError> {
    let (namespace, name) = (pod.name().namespace(), pod.name().name());
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let listed = api.call(api.pods(namespace).list(&named)).await?;
    if let Some(stored) = listed.iter().find(|it| it.uid().as_deref() == Some(pod.uid())) {
        api.await_cache::<Pod>(patch_pod(api, stored, change).await?).await;
    }
    Ok(())
}

/// Returns the pod's version afterwards.
pub(crate) async fn patch_pod(
    api: &Api,
    stored: &Pod,
    change: fn(&mut Pod),
) -> Result<u64, ApiError> {
    let mut edited = stored.clone();
    change(&mut edited);
    if edited == *stored {
        return Ok(version(stored));
    }
    let (pods, patch) =
        (api.pods(&stored.namespace().unwrap_or_default()), merge_patch(stored, &edited)?);
    Ok(version(&api.call(pods.patch(&stored.name_any(), &PatchParams::default(), &patch)).await?))
}
