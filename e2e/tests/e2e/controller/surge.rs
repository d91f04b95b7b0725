//! Starting a lone replica's successor first, under the chart's admission policy.
//!
//! Successors are not Ready until a test lets them be, which keeps a move in mid-surge.

use dovetail_api::NodeClaim;
use dovetail_api::labels::HOSTNAME;
use dovetail_e2e::binary;
use dovetail_e2e::fleet::is_running;
use dovetail_e2e::harm::{HarmRecorder, RELEASED_LABEL, is_ready};
use dovetail_e2e::manifests::{
    annotated, deployment, drifted, pool, selector, slow_to_start, with,
};
use dovetail_testbed::wait;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::rig::{Rig, Running};

fn lone(app: &str) -> Value {
    slow_to_start(deployment(app, 1, "500m", "1Gi"))
}

fn object(version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn service() -> Value {
    object("v1", "Service", json!({"selector": {"app": "web"}, "ports": [{"port": 80}]}))
}

fn is_released(pod: &Pod) -> bool {
    pod.labels().contains_key(RELEASED_LABEL)
}

impl Rig {
    /// Runs one Ready pod of `web` on one node, and drifts that node.
    async fn drift_under(&self, objects: &[Value]) -> (Running, NodeClaim, HarmRecorder) {
        self.apply_pending(&[&[pool("main", 8), service()], objects].concat()).await;
        let controller = self.run().await;
        let old = self.settled(1).await.remove(0);
        self.start_pods_until("web", async || self.is_whole("web").await).await;
        let recorder = HarmRecorder::start(&self.bed).await.unwrap();
        self.apply(&[drifted(pool("main", 8))]).await;
        (controller, old, recorder)
    }

    /// Waits until the old pod is released and its successor runs, and returns the old pod.
    async fn mid_surge(&self) -> Pod {
        let both = async || {
            let pods = self.pods_of("web").await;
            let both_run = pods.len() == 2 && pods.iter().all(is_running);
            pods.into_iter().find(is_released).filter(|_| both_run)
        };
        wait::some("a successor beside a released pod", both).await.unwrap()
    }

    /// Whether the app has just one pod, which is Ready and belongs to its ReplicaSet.
    async fn is_whole(&self, app: &str) -> bool {
        let is_owned = |pod: &Pod| pod.owner_references()[0].controller == Some(true);
        matches!(&self.pods_of(app).await[..], [pod] if is_ready(pod) && is_owned(pod) && !is_released(pod))
    }

    async fn await_moved(&self, old: &NodeClaim) {
        let has_moved = async || {
            let claims: Vec<NodeClaim> = self.bed.list().await.unwrap();
            claims.iter().all(|claim| claim.uid() != old.uid()) && self.is_whole("web").await
        };
        self.start_pods_until("web", has_moved).await;
    }
}

fn assert_always_served(recorder: &HarmRecorder) {
    let harm = recorder.harm();
    assert!(harm.outages().is_empty() && harm.unreachable.is_empty(), "{harm:?}");
}

#[tokio::test]
async fn a_lone_replica_moves_with_no_gap_though_its_budget_allows_no_eviction() {
    let rig = Rig::start().await;
    let budget = json!({"minAvailable": 1, "selector": selector("web")});
    let spread = json!([{
        "maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector("web"), "matchLabelKeys": ["pod-template-hash"],
    }]);
    let web = with(lone("web"), "topologySpreadConstraints", spread);
    let objects = [web, object("policy/v1", "PodDisruptionBudget", budget)];
    let (controller, old, recorder) = rig.drift_under(&objects).await;

    let released = rig.mid_surge().await;
    assert!(is_ready(&released));
    rig.await_moved(&old).await;
    rig.event_saying("Evicted", &released.name_any(), old.node_name().unwrap()).await;
    assert_always_served(&recorder);
    assert_eq!(rig.bed.list::<Deployment>().await.unwrap()[0].metadata.generation, Some(1));
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_quota_with_no_room_for_a_successor_does_not_stop_drift() {
    let rig = Rig::start().await;
    rig.apply(&[object("v1", "ResourceQuota", json!({"hard": {"pods": "1"}}))]).await;
    let is_counted = |all: &[ResourceQuota]| all[0].status.iter().any(|it| it.used.is_some());
    rig.bed.wait_for("the quota to come into force", is_counted).await.unwrap();
    let (controller, old, _) = rig.drift_under(&[lone("web")]).await;

    rig.await_moved(&old).await;
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_rollout_and_then_a_deletion_in_mid_surge_leave_no_pod_behind() {
    let rig = Rig::start().await;
    let (controller, old, recorder) = rig.drift_under(&[lone("web")]).await;
    rig.mid_surge().await;
    rig.apply(&[annotated(lone("web"), "release", "2")]).await;
    let is_new = |pod: &Pod| pod.annotations().contains_key("release");
    rig.bed.wait_for("the rollout", |pods: &[Pod]| pods.iter().any(is_new)).await.unwrap();
    rig.await_moved(&old).await;
    assert!(rig.pods_of("web").await.iter().all(is_new));
    assert_always_served(&recorder);

    rig.apply(&[pool("main", 8)]).await;
    rig.mid_surge().await;
    // With no controller, only the owner reference can take the released pod away.
    controller.crash().await;
    let deployments = Api::<Deployment>::default_namespaced(rig.bed.client());
    deployments.delete("web", &DeleteParams::background()).await.unwrap();
    rig.bed.wait_for("both pods to go", <[Pod]>::is_empty).await.unwrap();
    rig.check().await;
}

#[tokio::test]
async fn a_crash_in_mid_surge_is_undone_by_hand_back_and_by_a_restart() {
    let rig = Rig::start().await;
    let (controller, old, recorder) = rig.drift_under(&[lone("web")]).await;
    let released = rig.mid_surge().await;
    controller.crash().await;

    let mut command = binary::command().unwrap();
    command.arg("hand-back").env("KUBECONFIG", rig.identity.kubeconfig());
    assert!(tokio::process::Command::from(command).status().await.unwrap().success());
    wait::until("the successor to go", async || rig.is_whole("web").await).await.unwrap();
    assert_eq!(rig.pods_of("web").await[0].labels().get(RELEASED_LABEL), None);
    assert_eq!(rig.pods_of("web").await[0].uid(), released.uid());

    let controller = rig.run().await;
    rig.mid_surge().await;
    controller.crash().await;
    let controller = rig.run().await;
    rig.await_moved(&old).await;
    assert_always_served(&recorder);
    rig.finish(controller).await;
}
