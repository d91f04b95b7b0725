//! Scaling up and down.

use dovetail_api::conditions::NODE_REGISTRATION_HEALTHY;
use dovetail_api::{Conditioned, NodeClaim, NodePool, annotations, labels};
use dovetail_cloud::{CloudError, Provider};
use dovetail_e2e::manifests::{ZONES, daemon_set, deployment, mixed_deployments, pool, with};
use dovetail_planner::steering::is_closed;
use dovetail_requirements::Requirement;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::rig::Rig;

/// The scheduler does not try a pod until its claims exist.
const DEVICE_CLAIM: &str = "
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
";

#[tokio::test]
async fn pending_pods_settle_at_the_planned_cost_and_empty_nodes_then_go() {
    let rig = Rig::start().await;
    let mut main = pool("main", 8);
    main["spec"]["template"]["spec"]["startupTaints"] =
        json!([{"key": "cni", "effect": "NoSchedule"}]);
    let objects = [vec![main.clone(), daemon_set("agent")], mixed_deployments()].concat();
    let pods = rig.apply_pending(&objects).await;
    let controller = rig.run().await;

    let claims = rig.settled(pods).await;
    rig.assert_as_cheap_as_planned(&claims, &objects);
    assert!(claims.len() >= 10 && claims.iter().all(Conditioned::is_ready));
    assert_eq!(rig.sim.launches().len(), claims.len());
    assert_eq!(rig.pods_of("agent").await.len(), claims.len());
    assert!(!rig.nodes().await.iter().any(is_closed));
    let counts_all = |pools: &[NodePool]| {
        pools[0].status.as_ref().is_some_and(|status| status.nodes == claims.len() as i64)
            && pools[0].is_ready()
            && pools[0].is_true(NODE_REGISTRATION_HEALTHY)
    };
    let pools = rig.bed.wait_for("the pool's status", counts_all).await.unwrap();
    let hash = annotations::NODE_POOL_HASH;
    assert_eq!(pools[0].annotations()[hash], claims[0].annotations()[hash]);

    // One node is protected, and at first the budget keeps all the others.
    let kept = claims[0].node_name().unwrap();
    let protection = json!({annotations::DO_NOT_DISRUPT: "true"});
    rig.patch_node(kept, json!({"metadata": {"annotations": protection}})).await;
    let closed = json!({"nodes": "0", "schedule": "@hourly", "duration": "1h"});
    main["spec"]["disruption"] = json!({"consolidateAfter": "0s", "budgets": [closed]});
    let mut emptied = mixed_deployments();
    emptied.iter_mut().for_each(|deployment| deployment["spec"]["replicas"] = 0.into());
    rig.apply(&[emptied, vec![main.clone()]].concat()).await;
    rig.event_saying("DisruptionBlocked", kept, "do-not-disrupt").await;
    rig.event_saying("DisruptionBlocked", claims[1].node_name().unwrap(), "budgets").await;

    main["spec"]["disruption"]["budgets"] = json!([{"nodes": "100%"}]);
    rig.apply(&[main]).await;
    rig.bed.wait_for("one claim", |claims: &[NodeClaim]| claims.len() == 1).await.unwrap();
    assert_eq!(rig.nodes().await.iter().map(Node::name_any).collect::<Vec<_>>(), [kept]);
    assert_eq!(rig.sim.list().await.unwrap().len(), 1);
    rig.finish(controller).await;
}

#[tokio::test]
async fn launches_survive_cloud_errors_and_pods_without_a_node_are_told_why() {
    let rig = Rig::start().await;
    rig.sim.fail_launches(Some(CloudError::new("Unauthorized", "the role may not launch")));
    let controller = rig.run().await;
    rig.bed.apply_yaml(DEVICE_CLAIM).await.unwrap();
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    let dynamic = with(deployment("dynamic", 1, "100m", "1Gi"), "resourceClaims", claims);
    let (web, huge) = (deployment("web", 2, "1", "1Gi"), deployment("huge", 1, "100", "1Gi"));
    rig.apply(&[pool("main", 8), web, huge.clone(), dynamic.clone()]).await;
    rig.event_saying("Unauthorized", "main-", "the role may not launch").await;
    rig.event_saying("FailedScheduling", "dynamic-", "resource claim").await;
    rig.event_saying("FailedScheduling", "huge-", "cpu").await;

    rig.sim.exhaust(Requirement::one_of(labels::ZONE, [ZONES[0], ZONES[1]]).into());
    rig.sim.fail_launches(None);
    let mut hopeless = [huge, dynamic];
    hopeless.iter_mut().for_each(|deployment| deployment["spec"]["replicas"] = 0.into());
    rig.apply(&hopeless).await;
    let claims = rig.settled(2).await;
    assert_eq!(rig.sim.launches().len(), claims.len());
    assert!(claims.iter().all(|claim| claim.labels()[labels::ZONE] == ZONES[2]));
    rig.finish(controller).await;
}
