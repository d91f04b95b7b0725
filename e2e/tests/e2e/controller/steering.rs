//! Leading the real scheduler to follow a plan.

use std::collections::BTreeMap;

use dovetail_api::labels::{HOSTNAME, ZONE};
use dovetail_controller::Settings;
use dovetail_e2e::manifests::{
    daemon_set, deployment, in_pool, mixed_deployments, pool, selector, with, with_affinity,
};
use dovetail_planner::annotations::{CORDON_ANNOTATION, HOLD_TAINT};
use dovetail_planner::steering::is_closed;
use dovetail_testbed::wait;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::rig::{Rig, node_name};

fn is_held(node: &Node) -> bool {
    json!(node.spec).to_string().contains(HOLD_TAINT)
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().unwrap().unschedulable == Some(true)
}

/// How many of an app's pods are in each domain.
async fn spread(rig: &Rig, app: &str, key: &str) -> BTreeMap<String, usize> {
    let (nodes, mut counts) = (rig.nodes().await, BTreeMap::new());
    for pod in rig.pods_of(app).await {
        let node = nodes.iter().find(|node| node.name_any() == node_name(&pod)).unwrap();
        *counts.entry(node.labels()[key].clone()).or_default() += 1;
    }
    counts
}

async fn assert_no_timeouts(rig: &Rig) {
    let events: Vec<k8s_openapi::api::core::v1::Event> = rig.bed.list().await.unwrap();
    assert!(events.iter().all(|event| event.reason.as_deref() != Some("SteeringTimedOut")));
}

#[tokio::test]
async fn spread_and_affinity_pods_settle_as_planned() {
    let rig = Rig::start().await;
    let by_zone = json!([{
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector("web"),
    }]);
    let objects = [
        pool("main", 8),
        daemon_set("agent"),
        with(deployment("web", 12, "900m", "1Gi"), "topologySpreadConstraints", by_zone),
        with_affinity(deployment("db", 4, "1", "6Gi"), "podAntiAffinity", "db", HOSTNAME),
        with_affinity(deployment("queue", 5, "1500m", "2Gi"), "podAffinity", "queue", ZONE),
        with_affinity(deployment("worker", 6, "700m", "3Gi"), "podAffinity", "queue", ZONE),
        deployment("plain", 14, "300m", "1Gi"),
    ];
    let pods = rig.apply_pending(&objects).await;
    let controller = rig.run().await;

    let claims = rig.settled(pods).await;
    rig.assert_as_cheap_as_planned(&claims, &objects);
    assert_eq!(Vec::from_iter(spread(&rig, "web", ZONE).await.into_values()), [4, 4, 4]);
    assert_eq!(spread(&rig, "db", HOSTNAME).await.len(), 4);
    assert_no_timeouts(&rig).await;
    rig.finish(controller).await;
}

/// Pods that follow an anchor, whose own node waits for a daemon that is never scheduled.
fn stalled_workload() -> Vec<Value> {
    let gates = json!([{"name": "test/never"}]);
    let follower =
        with_affinity(deployment("follower", 6, "1200m", "1Gi"), "podAffinity", "anchor", ZONE);
    vec![
        pool("anchors", 4),
        pool("main", 4),
        in_pool(with(daemon_set("gated"), "schedulingGates", gates), "anchors"),
        in_pool(deployment("anchor", 1, "1", "1Gi"), "anchors"),
        in_pool(follower, "main"),
        in_pool(deployment("plain", 6, "500m", "3Gi"), "main"),
    ]
}

async fn await_mid_steering(rig: &Rig) -> Vec<Node> {
    let is_waiting = |node: &Node| node.annotations().contains_key(CORDON_ANNOTATION);
    let both = |nodes: &[Node]| nodes.iter().any(is_held) && nodes.iter().any(is_waiting);
    rig.bed.wait_for("a held node beside a cordoned one", both).await.unwrap()
}

async fn unstall(rig: &Rig) {
    let daemon_sets = Api::<DaemonSet>::default_namespaced(rig.bed.client());
    daemon_sets.delete("gated", &DeleteParams::background()).await.unwrap();
}

#[tokio::test]
async fn a_restart_in_mid_steering_loses_nothing() {
    let rig = Rig::start().await;
    let objects = stalled_workload();
    let pods = rig.apply_pending(&objects).await;
    let first = rig.run().await;
    await_mid_steering(&rig).await;
    first.crash().await;
    assert!(rig.nodes().await.iter().any(is_held));

    let second = rig.run().await;
    unstall(&rig).await;
    let claims = rig.settled(pods).await;
    rig.assert_as_cheap_as_planned(&claims, &objects);
    assert_eq!(rig.sim.launches().len(), claims.len());
    assert!(!rig.nodes().await.iter().any(|node| is_closed(node) || is_cordoned(node)));
    assert_no_timeouts(&rig).await;
    rig.finish(second).await;
}

#[tokio::test]
async fn shutdown_opens_every_node_but_keeps_an_administrators_cordon() {
    let rig = Rig::start().await;
    rig.apply_pending(&stalled_workload()).await;
    let controller = rig.run().await;
    let held = await_mid_steering(&rig).await.into_iter().find(is_held).unwrap().name_any();
    rig.patch_node(&held, json!({"spec": {"unschedulable": true}})).await;
    rig.finish(controller).await;

    let nodes = rig.nodes().await;
    assert!(!nodes.iter().any(is_closed));
    assert_eq!(Vec::from_iter(nodes.iter().filter(|n| is_cordoned(n)).map(Node::name_any)), [held]);
}

#[tokio::test]
async fn with_steering_off_no_pod_is_patched() {
    let rig = Rig::start().await;
    let pods = rig.apply_pending(&[vec![pool("main", 32)], mixed_deployments()].concat()).await;
    let controller = rig.run_with(Settings::default().with_steering(false)).await;

    rig.settled(pods).await;
    let mut requests = rig.bed.requests().unwrap();
    requests.retain(|request| request.user == rig.identity.user() && request.verb == "patch");
    assert!(!requests.is_empty() && requests.iter().all(|request| request.resource != "pods"));
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_policy_that_refuses_the_toleration_turns_steering_off() {
    let rig = Rig::start().await;
    let pods = rig
        .apply_pending(&[
            pool("main", 4),
            deployment("a", 5, "1", "1Gi"),
            deployment("b", 5, "500m", "4Gi"),
        ])
        .await;
    let policy = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]
  validations: [{expression: "object.spec.tolerations == oldObject.spec.tolerations"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
"#;
    rig.bed.apply_yaml(policy).await.unwrap();
    let sample = rig.pods_of("a").await.remove(0).name_any();
    let addition =
        json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}]);
    let patch = Patch::<()>::Json(serde_json::from_value(addition).unwrap());
    let (api, dry_run) =
        (Api::<Pod>::default_namespaced(rig.bed.client()), PatchParams::default().dry_run());
    let is_refused = async || api.patch(&sample, &dry_run, &patch).await.is_err();
    wait::until("the policy to come into force", is_refused).await.unwrap();
    let controller = rig.run().await;

    rig.event_saying("SteeringRefused", "", "frozen").await;
    rig.settled(pods).await;
    let mut patches = rig.bed.requests().unwrap();
    patches.retain(|one| {
        one.user == rig.identity.user() && one.verb == "patch" && one.resource == "pods"
    });
    assert!(patches.iter().all(|patch| patch.uri.contains("dryRun")), "{patches:#?}");
    rig.finish(controller).await;
}
