//! Draining and terminating nodes.

use dovetail_api::conditions::{DRAINED, VOLUMES_DETACHED};
use dovetail_api::{Conditioned, NodeClaim, annotations, labels};
use dovetail_cloud::{Notice, NoticeKind, Provider};
use dovetail_e2e::fleet::is_running;
use dovetail_e2e::manifests::{daemon_set, deployment, in_pool, pool, selector};
use dovetail_planner::nodeclaim::is_disrupted;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::rig::{Rig, node_name};

fn protected(name: &str) -> Value {
    let mut deployment = deployment(name, 1, "1", "1Gi");
    let protection = json!({annotations::DO_NOT_DISRUPT: "true"});
    deployment["spec"]["template"]["metadata"]["annotations"] = protection;
    deployment
}

fn budget(name: &str, min_available: u32) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"minAvailable": min_available, "selector": selector("web")},
    })
}

/// No attacher runs, so it stays until it is deleted.
fn attachment(node: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": "data"},
        "spec": {"attacher": "test", "nodeName": node, "source": {"persistentVolumeName": "data"}},
    })
}

#[tokio::test]
async fn a_drain_waits_for_budgets_and_volumes_and_says_so() {
    let rig = Rig::start().await;
    let budget = budget("keep-web", 1);
    let web = deployment("web", 1, "1", "1Gi");
    rig.apply_pending(&[pool("main", 8), daemon_set("agent"), budget, web]).await;
    let controller = rig.run().await;
    let claim = rig.settled(1).await.remove(0);
    let (name, machine) = (claim.node_name().unwrap(), claim.provider_id().unwrap());
    rig.apply(&[attachment(name)]).await;

    let (client, delete) = (|| rig.bed.client(), DeleteParams::default());
    let nodes = Api::<Node>::all(client());
    nodes.delete(name, &delete).await.unwrap();
    rig.event_saying("FailedDraining", name, "keep-web").await;
    let node = nodes.get(name).await.unwrap();
    assert!(is_disrupted(&node) && node.labels().contains_key(labels::EXCLUDE_FROM_LOAD_BALANCERS));
    for app in ["web", "agent"] {
        assert!(rig.pods_of(app).await.iter().any(|pod| node_name(pod) == name && is_running(pod)));
    }

    let budgets = Api::<PodDisruptionBudget>::default_namespaced(client());
    budgets.delete("keep-web", &delete).await.unwrap();
    let awaits_volume = |claim: &NodeClaim| {
        claim.is_true(DRAINED)
            && claim.condition(VOLUMES_DETACHED).is_some_and(|one| one.status == "Unknown")
    };
    rig.bed.wait_for("the drain", |all: &[NodeClaim]| all.iter().any(awaits_volume)).await.unwrap();
    assert!(rig.sim.get(machine).await.unwrap().is_some_and(|machine| !machine.terminating));

    Api::<VolumeAttachment>::all(client()).delete("data", &delete).await.unwrap();
    rig.gone(&claim).await;
    assert!(rig.sim.get(machine).await.unwrap().is_none());
    assert!(nodes.get_opt(name).await.unwrap().is_none());
    assert_eq!(rig.settled(1).await.len(), 1);
    rig.finish(controller).await;
}

#[tokio::test]
async fn notices_and_grace_periods_end_nodes_whatever_protects_them() {
    let rig = Rig::start().await;
    let mut graceful = pool("graceful", 8);
    graceful["spec"]["template"]["spec"]["terminationGracePeriod"] = "10s".into();
    let objects = [
        graceful,
        pool("patient", 8),
        in_pool(protected("batch"), "graceful"),
        in_pool(protected("render"), "patient"),
    ];
    rig.apply_pending(&objects).await;
    let controller = rig.run().await;
    let [graceful, patient] = &rig.settled(2).await[..] else { panic!("two claims were expected") };
    let send = async |claim: &NodeClaim, kind| {
        let (notice, receipt) = Notice::new(claim.provider_id().unwrap(), kind).with_receipt();
        rig.sim.send_notice(notice);
        assert!(receipt.await);
    };

    send(patient, NoticeKind::RebalanceRecommendation).await;
    rig.event("SpotRebalanceRecommendation", &patient.name_any()).await;
    let claims: Vec<NodeClaim> = rig.bed.list().await.unwrap();
    assert!(claims.iter().all(|claim| claim.metadata.deletion_timestamp.is_none()));

    send(graceful, NoticeKind::SpotInterruption).await;
    send(patient, NoticeKind::ScheduledChange).await;
    rig.gone(graceful).await;
    rig.event("Disrupted", "batch-").await;
    rig.event_saying("FailedDraining", patient.node_name().unwrap(), "default/render-").await;
    assert!(is_running(&rig.pods_of("render").await[0]));

    send(patient, NoticeKind::Unhealthy).await;
    rig.gone(patient).await;
    assert_eq!(rig.settled(2).await.len(), 2);
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_grace_period_outlasts_a_pod_under_two_budgets_and_a_leaked_attachment() {
    let rig = Rig::start().await;
    let mut main = pool("main", 8);
    main["spec"]["template"]["spec"]["terminationGracePeriod"] = "1h".into();
    let web = deployment("web", 1, "1", "1Gi");
    rig.apply_pending(&[main, budget("one", 0), budget("two", 0), web]).await;
    let controller = rig.run().await;
    let claim = rig.settled(1).await.remove(0);
    let name = claim.node_name().unwrap();
    rig.apply(&[attachment(name)]).await;

    let claims = Api::<NodeClaim>::all(rig.bed.client());
    claims.delete(&claim.name_any(), &DeleteParams::default()).await.unwrap();
    let refusal = rig.event_saying("FailedDraining", name, "default/web-").await;
    assert!(refusal.contains("more than one PodDisruptionBudget"), "{refusal}");
    assert!(is_running(&rig.pods_of("web").await[0]));

    // The deadline is stored on the claim, so the hour need not be waited out.
    let deadline = json!({annotations::TERMINATION_TIMESTAMP: jiff::Timestamp::now().to_string()});
    let patch = Patch::Merge(json!({"metadata": {"annotations": deadline}}));
    claims.patch(&claim.name_any(), &PatchParams::default(), &patch).await.unwrap();
    rig.gone(&claim).await;
    rig.event("Disrupted", "web-").await;
    rig.event_saying(VOLUMES_DETACHED, &claim.name_any(), "still attached: data").await;
    assert!(rig.sim.get(claim.provider_id().unwrap()).await.unwrap().is_none());
    rig.finish(controller).await;
}
