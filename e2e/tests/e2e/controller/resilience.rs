//! Fail-over, lost leadership, claims that vanish, and caps.

use std::time::{Duration, Instant};

use dovetail_api::labels::INITIALIZED;
use dovetail_api::{NodeClaim, NodePool};
use dovetail_cloud::Provider;
use dovetail_controller::{Caps, Settings};
use dovetail_e2e::manifests::{daemon_set, deployment, mixed_deployments, pool};
use dovetail_e2e::replica::Replica;
use dovetail_planner::nodeclaim::has_finalizer;
use dovetail_planner::steering::is_closed;
use dovetail_testbed::{rule, wait};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use rust_decimal::Decimal;
use serde_json::json;

use super::rig::{LEASE, Rig};

fn candidate(name: &str) -> Settings {
    Settings::default().with_election("kube-system", LEASE, name)
}

fn leases(rig: &Rig) -> Api<Lease> {
    Api::namespaced(rig.bed.client(), "kube-system")
}

async fn await_holder(rig: &Rig, name: &str) {
    let holds = async || {
        let lease = leases(rig).get_opt(LEASE).await.unwrap();
        lease.and_then(|lease| lease.spec?.holder_identity).as_deref() == Some(name)
    };
    wait::until("a leader", holds).await.unwrap();
}

/// A Lease must be renewed in time, so the workload is small and the leaders get threads.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_fail_over_in_mid_scale_up_buys_nothing_twice() {
    let rig = Rig::start().await;
    let objects = [&[pool("main", 8), daemon_set("agent")], &mixed_deployments()[..3]].concat();
    let pods = rig.apply_pending(&objects).await;
    let leader = rig.run_restarting(candidate("first"));
    await_holder(&rig, "first").await;
    let standby = rig.run_restarting(candidate("second"));
    // A slow poll can miss the time for which a node is closed.
    let has_closed = |node: &Node| is_closed(node) || node.labels().contains_key(INITIALIZED);
    rig.bed.wait_for("a closed node", |all: &[Node]| all.iter().any(has_closed)).await.unwrap();
    leader.crash().await;

    await_holder(&rig, "second").await;
    let claims = rig.settled(pods).await;
    rig.assert_as_cheap_as_planned(&claims, &objects);
    assert_eq!(rig.sim.launches().len(), claims.len());
    assert!(!rig.nodes().await.iter().any(is_closed));
    let on_leases = [rule("coordination.k8s.io", &["leases"], &["get", "create", "update"])];
    rig.await_use_of(&on_leases).await;
    rig.finish(standby).await;
}

#[tokio::test]
async fn a_leader_that_wakes_to_find_its_lease_gone_writes_nothing() {
    let rig = Rig::start().await;
    let mut leader = Replica::spawn(&rig.bed, &rig.command()).unwrap();
    leader.await_record("acquired the Lease").await.unwrap();
    leader.signal("STOP").unwrap();

    // By the time that a standby may take over, there is work for the sleeper too.
    let other = rig.bed.install_chart_as("other", &json!({})).await.unwrap();
    let mut command = rig.command();
    let standby = Replica::spawn(&rig.bed, command.env("KUBECONFIG", other.kubeconfig())).unwrap();
    standby.await_record("watching the cluster").await.unwrap();
    assert!(standby.get("probes", "/readyz").await.unwrap().starts_with("HTTP/1.1 200"));
    standby.await_record("acquired the Lease").await.unwrap();
    drop(standby);
    rig.apply_pending(&[pool("main", 8), deployment("web", 1, "1", "1Gi")]).await;

    let before = rig.bed.requests().unwrap().len();
    leader.signal("CONT").unwrap();
    wait::until("it to end", async || leader.0.check_running().is_err()).await.unwrap();
    assert!(leader.0.output().contains("lost the leader's Lease"));
    let mut writes = rig.bed.requests().unwrap().split_off(before);
    writes.retain(|request| {
        request.user == rig.identity.user()
            && request.resource != "leases"
            && !["get", "list", "watch"].contains(&&*request.verb)
    });
    assert_eq!(writes, []);
    rig.check().await;
}

#[tokio::test]
async fn a_claim_created_and_deleted_within_a_second_leaves_nothing_behind() {
    let rig = Rig::start().await;
    rig.apply(&[pool("main", 8)]).await;
    let controller = rig.run().await;
    let pools = rig.bed.wait_for("the pool", |all: &[NodePool]| all[0].status.is_some()).await;
    let template = NodeClaim::for_pool(&pools.unwrap()[0]).unwrap();
    let claims = Api::<NodeClaim>::all(rig.bed.client());
    let create =
        async || claims.create(&PostParams::default(), &template).await.unwrap().name_any();

    // The deletions fall before, between and after the finalizer, the launch and its record.
    for pause in [0, 2, 5, 10, 20, 40, 80, 160, 320, 640] {
        let name = create().await;
        tokio::time::sleep(Duration::from_millis(pause)).await;
        claims.delete(&name, &DeleteParams::default()).await.unwrap();
    }
    // However slow the machine, one is deleted only after the controller has begun on it.
    let name = create().await;
    let is_begun = async || has_finalizer(&claims.get(&name).await.unwrap().metadata);
    wait::until("a finalizer", is_begun).await.unwrap();
    claims.delete(&name, &DeleteParams::default()).await.unwrap();

    rig.bed.wait_for("no claim", |all: &[NodeClaim]| all.is_empty()).await.unwrap();
    wait::until("no machine", async || rig.sim.list().await.unwrap().is_empty()).await.unwrap();
    rig.bed.wait_for("no node", |all: &[Node]| all.is_empty()).await.unwrap();
    controller.stop().await;

    // An administrator hands the Lease to another, and the controller gives way.
    let controller = rig.run_with(candidate("only")).await;
    await_holder(&rig, "only").await;
    let theirs = Patch::Merge(json!({"spec": {"holderIdentity": "karpenter"}}));
    leases(&rig).patch(LEASE, &PatchParams::default(), &theirs).await.unwrap();
    assert!(matches!(controller.ended().await, dovetail_controller::Error::LostLease));
    rig.check().await;
}

#[tokio::test]
async fn caps_hold_launches_back_and_say_so() {
    let rig = Rig::start().await;
    // Each pod needs a node of its own, at 0.0906 an hour or more.
    rig.apply_pending(&[pool("main", 2), deployment("web", 6, "1500m", "1Gi")]).await;
    let capped = async |caps, name| {
        let controller = rig.run_with(Settings::default().with_caps(caps)).await;
        rig.event_saying("CapReached", "main", name).await;
        rig.event_saying("FailedScheduling", "web-", name).await;
        let are_launched = |all: &[NodeClaim]| all.iter().all(|one| one.provider_id().is_some());
        let claims = rig.bed.wait_for("launches", are_launched).await.unwrap();
        rig.finish(controller).await;
        claims
    };
    let [mut nodes, mut cost, mut rate] = [Caps::default(); 3];

    nodes.nodes = Some(1);
    assert_eq!(capped(nodes, "MAX_NODES").await.len(), 1);

    cost.hourly_cost = Some(Decimal::new(19, 2));
    let claims = capped(cost, "MAX_HOURLY_COST").await;
    assert!(claims.len() == 2 && rig.cost(&claims) <= Decimal::new(19, 2), "{claims:#?}");

    rate.launches_per_minute = Some(1);
    let began = Instant::now();
    let launches = capped(rate, "MAX_LAUNCHES_PER_MINUTE").await.len() - claims.len();
    assert!(launches as u64 <= 1 + began.elapsed().as_secs() / 60, "{launches}");
}
