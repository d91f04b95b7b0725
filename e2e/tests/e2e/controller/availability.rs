//! What moves must never do to the rest of the cluster.

use std::collections::BTreeSet;

use dovetail_api::conditions::DISRUPTION_REASON;
use dovetail_api::labels::HOSTNAME;
use dovetail_api::{Conditioned, NodeClaim, annotations};
use dovetail_e2e::fleet::is_running;
use dovetail_e2e::harm::{HarmRecorder, is_ready};
use dovetail_e2e::manifests::{
    annotated, consolidating, deployment, job, pool, slow_to_start, urgent, with, with_affinity,
};
use dovetail_e2e::replica::Replica;
use dovetail_planner::nodeclaim::is_disrupted;
use dovetail_planner::steering::is_closed;
use dovetail_testbed::wait;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::rig::{Rig, node_name};

/// Pods that each need a node of their own.
fn apart(app: &str, replicas: usize, cpu: &str) -> Value {
    with_affinity(deployment(app, replicas, cpu, "100Mi"), "podAntiAffinity", app, HOSTNAME)
}

impl Rig {
    async fn await_running(&self, app: &str, count: usize) {
        let all_run =
            async || self.pods_of(app).await.iter().filter(|pod| is_running(pod)).count() == count;
        wait::until(&format!("the pods of {app} to run"), all_run).await.unwrap();
    }
}

#[tokio::test]
async fn nodes_stay_open_in_mid_move_even_if_the_controller_is_killed() {
    let rig = Rig::start().await;
    let web = slow_to_start(deployment("web", 4, "800m", "1Gi"));
    let mut single = pool("main", 8);
    single["spec"]["template"]["spec"]["requirements"][0]["operator"] = "In".into();
    rig.apply(&[urgent()]).await;
    rig.apply_pending(&[single.clone(), web]).await;
    let mut command = rig.command();
    command.args(["--sim-kubelets=false", "--disable-leader-election"]);
    let controller = Replica::spawn(&rig.bed, &command).unwrap();
    let old = rig.settled(4).await.remove(0);
    rig.start_pods_until("web", async || rig.pods_of("web").await.iter().all(is_ready)).await;

    // Two more nodes, which stay, and which have room for those pods between them.
    rig.apply(&[annotated(apart("anchor", 2, "5"), annotations::DO_NOT_DISRUPT, "true")]).await;
    rig.settled(6).await;
    let recorder = HarmRecorder::start(&rig.bed).await.unwrap();
    rig.apply(&[consolidating(single, "100%")]).await;
    // The move goes no further, as this successor is not Ready.
    let is_starting = |pod: &Pod| is_running(pod) && !is_ready(pod);
    rig.bed.wait_for("a successor", |pods: &[Pod]| pods.iter().any(is_starting)).await.unwrap();

    rig.apply(&[with(apart("alarm", 2, "200m"), "priorityClassName", "urgent".into())]).await;
    rig.await_running("alarm", 2).await;
    controller.signal("KILL").unwrap();
    drop(controller);
    rig.apply(&[apart("late", 2, "200m")]).await;
    rig.await_running("late", 2).await;

    let _controller = Replica::spawn(&rig.bed, &command).unwrap();
    let has_moved = async || {
        let claims: Vec<NodeClaim> = rig.bed.list().await.unwrap();
        claims.iter().all(|claim| claim.uid() != old.uid())
    };
    rig.start_pods_until("web", has_moved).await;
    let harm = recorder.harm();
    assert!(harm.preempted.is_empty() && harm.closed.is_empty(), "{harm:?}");
    assert_eq!(harm.fewest_ready["web"], 3);
    rig.check().await;
}

#[tokio::test]
async fn replicas_are_not_all_on_one_node() {
    let rig = Rig::start().await;
    let apps: Vec<_> = (0..20).map(|n| format!("app{n}")).collect();
    let sized = |(n, app): (usize, &String)| {
        deployment(app, 3, &format!("{}m", 200 + 70 * n), &format!("{}Mi", 300 + 900 * (n % 5)))
    };
    let objects: Vec<_> = apps.iter().enumerate().map(sized).chain([pool("main", 16)]).collect();
    let pods = rig.apply_pending(&objects).await;
    let controller = rig.run().await;

    rig.settled(pods).await;
    for app in &apps {
        let pods = rig.pods_of(app).await;
        assert!(BTreeSet::from_iter(pods.iter().map(node_name)).len() > 1, "{app}");
    }
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_job_keeps_its_node_until_it_is_safe_to_evict() {
    let rig = Rig::start().await;
    let bulk = |replicas| deployment("bulk", replicas, "6", "1Gi");
    rig.apply(&[pool("main", 8), bulk(1)]).await;
    let controller = rig.run().await;
    let old = rig.settled(1).await.remove(0);
    rig.apply(&[job("report", "500m", 3600)]).await;
    rig.settled(2).await;
    let recorder = HarmRecorder::start(&rig.bed).await.unwrap();
    rig.apply(&[bulk(0), consolidating(pool("main", 8), "100%")]).await;

    let name = rig.pods_of("report").await[0].name_any();
    let names_the_pod = |claims: &[NodeClaim]| {
        let blocked = claims[0].condition(dovetail_planner::annotations::BLOCKED_CONDITION);
        blocked.is_some_and(|blocked| blocked.message.contains(&name))
    };
    rig.bed.wait_for("the Job to block its node", names_the_pod).await.unwrap();
    assert_eq!(recorder.harm().evicted, []);

    let safe = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
    let patch = Patch::Merge(json!({"metadata": {"annotations": safe}}));
    let pods = Api::<Pod>::default_namespaced(rig.bed.client());
    pods.patch(&name, &PatchParams::default(), &patch).await.unwrap();
    rig.gone(&old).await;
    rig.finish(controller).await;
}

/// Version 0.1.0 held every node but one destination, whether or not it managed them.
#[tokio::test]
async fn the_marks_of_an_older_controller_that_died_in_mid_move_are_lifted() {
    let rig = Rig::start().await;
    rig.apply_pending(&[pool("main", 4), apart("web", 2, "1")]).await;
    let controller = rig.run().await;
    let claims = rig.settled(2).await;
    controller.stop().await;

    let hold = json!({"key": "dovetail/hold", "value": "move", "effect": "NoSchedule"});
    let retiring = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
    let metadata = json!({"name": "foreign"});
    rig.apply(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})]).await;
    let [source, survivor] = [0, 1].map(|index| claims[index].node_name().unwrap());
    rig.patch_node(source, json!({"spec": {"taints": [retiring]}})).await;
    // The marks must go at once, and not when they run out.
    let deadline = json!({"annotations": {"dovetail/steering-deadline": "2999-01-01T00:00:00Z"}});
    for node in [survivor, "foreign"] {
        rig.patch_node(node, json!({"metadata": deadline, "spec": {"taints": [hold]}})).await;
    }
    let mut conditions = json!(claims[0].status)["conditions"].take();
    conditions.as_array_mut().unwrap().push(json!({
        "type": DISRUPTION_REASON, "status": "True", "reason": "Underutilized",
        "message": "Underutilized", "lastTransitionTime": jiff::Timestamp::now(),
    }));
    let patch = Patch::Merge(json!({"status": {"conditions": conditions}}));
    let api = Api::<NodeClaim>::all(rig.bed.client());
    api.patch_status(&claims[0].name_any(), &PatchParams::default(), &patch).await.unwrap();

    let controller = rig.run().await;
    let are_open = |nodes: &[Node]| !nodes.iter().any(|node| is_closed(node) || is_disrupted(node));
    assert_eq!(rig.bed.wait_for("the marks to go", are_open).await.unwrap().len(), 3);
    let are_clear = |all: &[NodeClaim]| !all.iter().any(|claim| claim.is_true(DISRUPTION_REASON));
    rig.bed.wait_for("the condition to go", are_clear).await.unwrap();
    rig.finish(controller).await;
}
