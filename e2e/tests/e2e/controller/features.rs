//! The features behind gates, under the role that the chart gives them.

use dovetail_api::conditions::{PROVISIONING, VALIDATION_SUCCEEDED};
use dovetail_api::labels::INSTANCE_TYPE;
use dovetail_api::{CapacityBuffer, Conditioned, NodeClaim, NodeOverlay};
use dovetail_controller::{Gate, Settings};
use dovetail_e2e::manifests::{deployment, pool};
use dovetail_resources::Resources;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::rig::{Rig, Running};

/// A rig whose role has the gate's rights, and the settings that turn it on.
async fn behind(gate: Gate) -> (Rig, Settings) {
    let values = json!({"settings": {"featureGates": {gate.name(): true}}});
    (Rig::start_with(&values).await, Settings::default().with_gate(gate))
}

/// Also checks that the test has used every right that the gate adds.
async fn finish(rig: &Rig, gate: Gate, controller: Running) {
    let always = dovetail_controller::permissions(&[]);
    let mut added = dovetail_controller::permissions(&[gate]);
    added.retain(|rule| !always.contains(rule));
    rig.await_use_of(&added).await;
    rig.finish(controller).await;
}

/// Waits for this many claims, all of them ready and wanted.
async fn claims(rig: &Rig, count: usize, is_wanted: impl Fn(&NodeClaim) -> bool) -> Vec<NodeClaim> {
    let is_ready = |claim: &NodeClaim| {
        claim.is_true("Initialized") && claim.metadata.deletion_timestamp.is_none()
    };
    let are_ready = |all: &[NodeClaim]| {
        all.len() == count && all.iter().all(|claim| is_ready(claim) && is_wanted(claim))
    };
    rig.bed.wait_for(&format!("{count} claims"), are_ready).await.unwrap()
}

#[tokio::test]
async fn an_overlay_decides_what_launches_and_a_clash_shows_in_its_status() {
    let (rig, settings) = behind(Gate::NodeOverlay).await;
    let overlay = |name: &str| {
        let only = json!({"key": INSTANCE_TYPE, "operator": "In", "values": ["r7.8x"]});
        json!({
            "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name},
            "spec": {"requirements": [only], "priceAdjustment": "-99%"},
        })
    };
    let web = deployment("web", 1, "1", "1Gi");
    rig.apply_pending(&[pool("main", 8), overlay("a"), overlay("b"), web]).await;
    let controller = rig.run_with(settings).await;

    let [claim] = rig.settled(1).await.try_into().unwrap();
    assert_eq!(claim.labels()[INSTANCE_TYPE], "r7.8x");
    assert_eq!(claim.annotations()["karpenter.sh/price-overlay-applied"], "true");
    let are_judged = |all: &[NodeOverlay]| {
        let verdicts = all.iter().map(|it| Some(&*it.condition(VALIDATION_SUCCEEDED)?.reason));
        verdicts.eq([Some("Conflict"), Some(VALIDATION_SUCCEEDED)])
    };
    rig.bed.wait_for("the overlays' conditions", are_judged).await.unwrap();
    finish(&rig, Gate::NodeOverlay, controller).await;
}

#[tokio::test]
async fn a_static_pool_follows_its_replicas_and_replaces_drifted_nodes() {
    let (rig, settings) = behind(Gate::StaticCapacity).await;
    let sized = |replicas: u32, version: &str| {
        let mut pool = pool("fixed", 8);
        pool["spec"]["replicas"] = replicas.into();
        pool["spec"]["template"]["metadata"] = json!({"labels": {"version": version}});
        [pool]
    };
    rig.apply(&sized(3, "old")).await;
    let controller = rig.run_with(settings).await;
    claims(&rig, 3, |_| true).await;
    rig.apply(&sized(2, "old")).await;
    claims(&rig, 2, |_| true).await;
    rig.apply(&sized(2, "new")).await;
    claims(&rig, 2, |claim| claim.labels()["version"] == "new").await;
    assert_eq!(rig.sim.launches().len(), 5);
    finish(&rig, Gate::StaticCapacity, controller).await;
}

/// An object of this kind with no replicas, and a buffer of one of its pods.
fn buffered(kind: &str) -> [Value; 2] {
    let name = kind.to_lowercase();
    let mut source = deployment(&name, 0, "1500m", "1Gi");
    source["kind"] = kind.into();
    let mut spec = json!({"scalableRef": {"kind": kind, "name": name}, "replicas": 1});
    if kind == "PodTemplate" {
        let template = source["spec"]["template"].take();
        source = json!({"apiVersion": "v1", "kind": kind, "metadata": source["metadata"], "template": template});
        spec = json!({"podTemplateRef": {"name": name}, "replicas": 1});
    }
    let buffer = json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": source["metadata"], "spec": spec,
    });
    [source, buffer]
}

#[tokio::test]
async fn buffers_keep_room_refill_it_and_give_it_up() {
    let (rig, settings) = behind(Gate::CapacityBuffer).await;
    let mut main = pool("main", 2);
    main["spec"]["disruption"] = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]});
    rig.apply(&[main]).await;
    rig.apply(&["PodTemplate", "Deployment", "StatefulSet", "ReplicaSet"].map(buffered).concat())
        .await;
    let controller = rig.run_with(settings).await;
    claims(&rig, 4, |_| true).await;
    let have_room = |all: &[CapacityBuffer]| {
        all.iter().all(|it| it.condition(PROVISIONING).is_some_and(|it| it.status == "True"))
    };
    let buffers = rig.bed.wait_for("room for every buffer", have_room).await.unwrap();

    rig.apply(&[deployment("web", 1, "1500m", "1Gi")]).await;
    claims(&rig, 5, |_| true).await;
    let stored = Api::<CapacityBuffer>::namespaced(rig.bed.client(), "default");
    for buffer in buffers {
        stored.delete(&buffer.name_any(), &DeleteParams::default()).await.unwrap();
    }
    claims(&rig, 1, |_| true).await;
    assert_eq!(rig.sim.launches().len(), 5);
    finish(&rig, Gate::CapacityBuffer, controller).await;
}

#[tokio::test]
async fn a_buffer_whose_nodes_keep_coming_up_short_stops_buying() {
    let (rig, settings) = behind(Gate::CapacityBuffer).await;
    // What one class teaches says nothing about the next.
    for class in (0..8).map(|n| format!("class{n}")) {
        rig.sim.set_shortfall(&class, Resources::parse([("cpu", "500m")]).unwrap());
        rig.apply(&[pool(&class, 2)]).await;
    }
    rig.apply(&buffered("PodTemplate")).await;
    let controller = rig.run_with(settings).await;
    let is_paused = |all: &[CapacityBuffer]| {
        all[0].condition(PROVISIONING).is_some_and(|it| it.message.contains("launch waits"))
    };
    rig.bed.wait_for("the pause", is_paused).await.unwrap();
    assert!(rig.sim.launches().len() <= 3, "{:#?}", rig.sim.launches());
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_node_that_stays_unhealthy_is_replaced_whatever_protects_it() {
    let (rig, settings) = behind(Gate::NodeRepair).await;
    let mut job = deployment("job", 1, "1", "1Gi");
    job["spec"]["template"]["metadata"]["annotations"] =
        json!({"karpenter.sh/do-not-disrupt": "true"});
    rig.apply_pending(&[pool("main", 8), job]).await;
    let controller = rig.run_with(settings).await;
    let [claim] = rig.settled(1).await.try_into().unwrap();

    let node = rig.nodes().await.remove(0).name_any();
    let ailing =
        json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let patch = Patch::Strategic(json!({"status": {"conditions": [ailing]}}));
    let nodes = Api::<Node>::all(rig.bed.client());
    nodes.patch_status(&node, &PatchParams::default(), &patch).await.unwrap();
    rig.event_saying("Unhealthy", &node, "Ready is False").await;
    claims(&rig, 1, |new| new.uid() != claim.uid()).await;
    rig.settled(1).await;
    finish(&rig, Gate::NodeRepair, controller).await;
}
