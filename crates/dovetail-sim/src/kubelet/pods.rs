//! One machine's pods: admission, running and finishing.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use dovetail_resources::{Resources, pod_requests};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::node::RETRY_INTERVAL;
use super::{
    Machine, RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION, STOP_SECONDS_ANNOTATION, Shared,
    UNHEALTHY_LABEL, lock,
};

/// Serves the machine's pods, for ever.
pub(super) async fn run(shared: &Shared, machine: &Machine) {
    let mut bound = shared.bindings.subscribe(&machine.node_name);
    let mut admissions = Admissions::default();
    // The watch trails writes, so each version of a pod is acted on once.
    let mut handled = HashMap::new();
    loop {
        let pods: Vec<_> = bound.borrow_and_update().values().cloned().collect();
        admissions.update(&pods, &machine.allocatable);
        handled.retain(|uid, _| pods.iter().any(|pod| uid_of(pod) == uid));

        let now = Timestamp::now();
        let steps = pods
            .iter()
            .filter(|pod| handled.get(uid_of(pod)) != Some(&pod.metadata.resource_version))
            .filter_map(|pod| Some((pod, next_step(pod, admissions.lacking(pod), now)?)))
            .map(|(pod, step)| async move { (pod, take(shared, pod, step).await) });
        let mut needs_timer = pods.iter().any(|pod| changes_with_time(pod, now));
        for (pod, outcome) in join_all(steps).await {
            match outcome {
                Ok(()) => {
                    handled.insert(uid_of(pod).to_owned(), pod.resource_version());
                }
                Err(error) => {
                    tracing::debug!(pod = pod.name_any(), %error, "cannot update a pod");
                    needs_timer = true;
                }
            }
        }
        tokio::select! {
            _ = bound.changed() => {}
            () = tokio::time::sleep(RETRY_INTERVAL), if needs_timer => {}
        }
    }
}

/// The verdict on each unfinished pod, by UID: the room it holds, or the resource it lacked.
#[derive(Default)]
struct Admissions(HashMap<String, Result<Resources, String>>);

impl Admissions {
    fn update(&mut self, pods: &[Arc<Pod>], allocatable: &Resources) {
        let mut live: Vec<_> = pods.iter().filter(|pod| !is_finished(pod)).collect();
        self.0.retain(|uid, _| live.iter().any(|pod| uid_of(pod) == uid));
        let mut free = allocatable.clone();
        self.0.values().flatten().for_each(|held| free -= held);

        // After a restart, pods that were running keep their room.
        live.retain(|pod| !self.0.contains_key(uid_of(pod)));
        live.sort_by_key(|pod| (phase(pod) != "Running", pod.creation_timestamp()));
        for pod in live {
            let requests = pod.spec.as_ref().and_then(|spec| pod_requests(spec).ok());
            let requests = requests.unwrap_or_default();
            let lacking = requests.iter().find(|(name, amount)| *amount > free.get(name));
            let verdict = match lacking.map(|(name, _)| name.to_owned()) {
                Some(resource) => Err(resource),
                None => {
                    free -= &requests;
                    Ok(requests)
                }
            };
            self.0.insert(uid_of(pod).to_owned(), verdict);
        }
    }

    fn lacking(&self, pod: &Pod) -> Option<&str> {
        self.0.get(uid_of(pod))?.as_ref().err().map(String::as_str)
    }
}

enum Step<'a> {
    Run { is_ready: bool },
    Refuse(&'a str),
    Succeed,
    Kill,
    Remove,
}

fn next_step<'a>(pod: &Pod, lacking: Option<&'a str>, now: Timestamp) -> Option<Step<'a>> {
    let is_done = run_time(pod).is_some_and(|seconds| has_run_for(pod, seconds, now));
    if is_done && !is_finished(pod) {
        return Some(Step::Succeed);
    }
    if is_stopping(pod, now) && !is_finished(pod) {
        return None;
    }
    if pod.metadata.deletion_timestamp.is_some() {
        // A finalizer, such as a Job's, waits to see the pod end.
        if !pod.finalizers().is_empty() && !is_finished(pod) {
            return Some(Step::Kill);
        }
        return (pod.metadata.deletion_grace_period_seconds != Some(0)).then_some(Step::Remove);
    }
    if is_finished(pod) {
        return None;
    }
    if let Some(resource) = lacking {
        return Some(Step::Refuse(resource));
    }
    let start_time = seconds(pod, START_SECONDS_ANNOTATION).filter(|seconds| *seconds > 0);
    let has_warmed_up = start_time.is_none_or(|seconds| has_run_for(pod, seconds, now));
    let should_be_ready = has_warmed_up && is_healthy(pod);
    let is_behind = phase(pod) != "Running" || (should_be_ready && !is_ready(pod));
    is_behind.then_some(Step::Run { is_ready: should_be_ready })
}

fn changes_with_time(pod: &Pod, now: Timestamp) -> bool {
    let is_starting = is_healthy(pod) && !is_ready(pod);
    !is_finished(pod) && (is_starting || is_stopping(pod, now) || run_time(pod).is_some())
}

async fn take(shared: &Shared, pod: &Pod, step: Step<'_>) -> kube::Result<()> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let api = Api::<Pod>::namespaced(shared.client.clone(), &namespace);
    let status = match step {
        Step::Run { is_ready } => running(pod, is_ready),
        Step::Kill => json!({"phase": "Failed", "conditions": [condition("Ready", "False")]}),
        Step::Succeed => json!({"phase": "Succeeded", "conditions": [condition("Ready", "False")]}),
        Step::Refuse(resource) => json!({
            "phase": "Failed",
            "reason": format!("OutOf{resource}"),
            "message": format!("the node has too little {resource} left for this pod"),
        }),
        Step::Remove => {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
            return api.delete_opt(&name, &at_once).await.map(drop);
        }
    };
    if let Step::Refuse(_) = step {
        let (mut refused, pod) = (lock(&shared.refused), format!("{namespace}/{name}"));
        if !refused.contains(&pod) {
            refused.push(pod);
        }
    }
    // The version keeps a stale view from reviving a pod that has finished.
    let same_version = json!({"resourceVersion": pod.metadata.resource_version});
    let patch = Patch::Strategic(json!({"metadata": same_version, "status": status}));
    api.patch_status(&name, &PatchParams::default(), &patch).await.map(drop)
}

fn running(pod: &Pod, is_ready: bool) -> Value {
    let earlier = pod.status.as_ref().and_then(|status| status.start_time.clone());
    let start_time = earlier.unwrap_or_else(|| Time(Timestamp::now()));
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "ready": is_ready,
            "started": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": start_time}},
        })
    });
    let ready = if is_ready { "True" } else { "False" };
    let conditions = [("Initialized", "True"), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(kind, status)| condition(kind, status));
    json!({
        "phase": "Running",
        "startTime": start_time,
        "podIP": address(pod),
        "podIPs": [{"ip": address(pod)}],
        "conditions": conditions,
        "containerStatuses": containers.collect::<Vec<_>>(),
    })
}

/// Taken from the random digits of the UID, so that it outlasts a restart with no record. Nothing
/// is ever sent to it, so the rare duplicate does no harm.
fn address(pod: &Pod) -> Ipv4Addr {
    let digits = uid_of(pod).get(..6).and_then(|hex| u32::from_str_radix(hex, 16).ok());
    Ipv4Addr::from_bits(10 << 24 | digits.unwrap_or(1))
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "lastTransitionTime": Time(Timestamp::now())})
}

fn uid_of(pod: &Pod) -> &str {
    pod.metadata.uid.as_deref().unwrap_or_default()
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn is_finished(pod: &Pod) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

fn is_healthy(pod: &Pod) -> bool {
    let (key, value) = UNHEALTHY_LABEL;
    pod.labels().get(key).is_none_or(|stage| stage != value)
}

fn has_run_for(pod: &Pod, seconds: i64, now: Timestamp) -> bool {
    let start = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    start.is_some_and(|start| now.duration_since(start.0).as_secs() >= seconds)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Whether a deleted pod is still shutting down, within its grace period.
fn is_stopping(pod: &Pod, now: Timestamp) -> bool {
    let wanted = seconds(pod, STOP_SECONDS_ANNOTATION);
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let has_hook = containers.any(|it| it.lifecycle.as_ref().is_some_and(|l| l.pre_stop.is_some()));
    let wanted = wanted.or(has_hook.then_some(i64::MAX));
    let (Some(deadline), Some(wanted)) = (&pod.metadata.deletion_timestamp, wanted) else {
        return false;
    };
    let spare =
        pod.metadata.deletion_grace_period_seconds.unwrap_or(0).saturating_sub(wanted).max(0);
    now.as_second() < deadline.0.as_second().saturating_sub(spare)
}

fn run_time(pod: &Pod) -> Option<i64> {
    seconds(pod, RUN_SECONDS_ANNOTATION)
}

fn seconds(pod: &Pod, annotation: &str) -> Option<i64> {
    pod.annotations().get(annotation)?.parse().ok()
}
