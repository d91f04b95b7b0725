//! Marking claims that no longer match their pool, and deleting those that have expired.

use dovetail_api::conditions::DRIFTED;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_e2e::manifests::{deployment, drifted, in_pool, pool};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::rig::Rig;

/// A pool whose budget lets no node go voluntarily.
fn frozen(name: &str) -> Value {
    let mut pool = pool(name, 8);
    pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "0"}]);
    pool
}

#[tokio::test]
async fn drift_follows_the_pool_and_expiry_ignores_budgets() {
    let rig = Rig::start().await;
    let web = in_pool(deployment("web", 1, "1", "1Gi"), "main");
    rig.apply_pending(&[frozen("main"), web]).await;
    let controller = rig.run().await;
    let claim = rig.settled(1).await.remove(0);

    let elsewhere = json!([{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}]);
    for (field, value, expected) in [
        ("expireAfter", json!("1s"), Some("NodePoolDrifted")),
        ("requirements", elsewhere, Some("RequirementsDrifted")),
        ("requirements", json!([]), None),
    ] {
        let mut edited = frozen("main");
        edited["spec"]["template"]["spec"][field] = value;
        rig.apply(&[edited]).await;
        let is_marked = |all: &[NodeClaim]| {
            all[0].condition(DRIFTED).map(|drifted| drifted.reason.as_str()) == expected
        };
        let claims = rig.bed.wait_for(field, is_marked).await.unwrap();
        assert_eq!((claims[0].uid(), &claims[0].metadata.deletion_timestamp), (claim.uid(), &None));
    }
    rig.event_saying(DRIFTED, &claim.name_any(), "the pool's template has changed").await;

    let mut brief = NodeClaim::new("brief", claim.spec.clone());
    brief.labels_mut().insert("karpenter.sh/nodepool".into(), "main".into());
    let mut brief = json!(brief);
    brief["spec"]["expireAfter"] = "1s".into();
    rig.apply(&[brief]).await;
    rig.event_saying("Expired", "brief", "1s").await;
    let only_the_first = |all: &[NodeClaim]| all.len() == 1 && all[0].uid() == claim.uid();
    rig.bed.wait_for("the expired claim to go", only_the_first).await.unwrap();
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_replacement_is_sized_for_the_template_of_a_replica_set_with_no_deployment() {
    let set = |cpu| {
        let mut set = deployment("web", 1, cpu, "1Gi");
        set["kind"] = "ReplicaSet".into();
        set
    };
    let rig = Rig::start().await;
    rig.apply_pending(&[pool("main", 8), set("500m")]).await;
    // The pod that exists keeps its size.
    rig.apply(&[set("6")]).await;
    let controller = rig.run().await;
    let old = rig.settled(1).await.remove(0);
    rig.apply(&[drifted(pool("main", 8))]).await;
    rig.gone(&old).await;
    rig.settled(1).await;
    assert_eq!(rig.sim.launches().len(), 2);
    rig.finish(controller).await;
}
