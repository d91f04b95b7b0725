//! Repacking and replacing nodes that run pods.

use std::time::Duration;

use dovetail_api::{NodeClaim, annotations};
use dovetail_cloud::{CloudError, Provider};
use dovetail_controller::Settings;
use dovetail_e2e::binary;
use dovetail_e2e::fleet::is_running;
use dovetail_e2e::manifests::{
    self, consolidating, daemon_set, deployment, drifted, in_pool, mixed_deployments, pool,
    with_affinity,
};
use dovetail_e2e::repacking::{BudgetChecker, evictions, guard, halve};
use dovetail_planner::nodeclaim::is_disrupted;
use dovetail_planner::steering::is_closed;
use dovetail_sim::Quirk;
use dovetail_sim::kubelet::STOP_SECONDS_ANNOTATION;
use dovetail_testbed::wait;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::rig::{Rig, node_name, write};

/// A small pod of no owner, with one more field in its spec.
fn lone_pod(name: &str, annotations: Value, field: &str, value: Value) -> Value {
    let mut pod = deployment(name, 1, "10m", "10Mi")["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"], pod["spec"][field]) = ("v1".into(), "Pod".into(), value);
    (pod["metadata"]["name"], pod["metadata"]["annotations"]) = (name.into(), annotations);
    pod
}

fn protected_pod(name: &str, node: &str) -> Value {
    lone_pod(name, json!({annotations::DO_NOT_DISRUPT: "true"}), "nodeName", node.into())
}

impl Rig {
    /// What a read-only command prints about the live cluster.
    async fn ask(&self, args: &str) -> String {
        let mut command = binary::command().unwrap();
        command.args(args.split(' ')).env("KUBECONFIG", self.bed.admin().kubeconfig());
        command.arg("--catalog").arg(write(&self.bed, "catalog.json", &manifests::catalog()));
        let output = tokio::process::Command::from(command).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    async fn tainted(&self, name: &str, is_wanted: bool) {
        let holds = |nodes: &[Node]| {
            nodes.iter().any(|node| node.name_any() == name && is_disrupted(node) == is_wanted)
        };
        self.bed.wait_for("a node's taint to change", holds).await.unwrap();
    }

    /// Ends a claim's lifetime now. Its spec is immutable, so this first takes that rule off the CRD.
    async fn expire(&self, claim: &NodeClaim) {
        let crds = dovetail_api::crds(&dovetail_aws::label_rules());
        let mut crd = json!(crds.iter().find(|crd| crd.spec.names.kind == "NodeClaim"));
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["x-kubernetes-validations"] = json!([]);
        self.apply(&[crd]).await;

        let (claims, name) = (Api::<NodeClaim>::all(self.bed.client()), claim.name_any());
        let patch = Patch::Merge(json!({"spec": {"expireAfter": "1s"}}));
        let is_edited = async || claims.patch(&name, &PatchParams::default(), &patch).await.is_ok();
        wait::until("the lax CRD", is_edited).await.unwrap();
    }

    /// One node with one pod, whose replacement for drift cannot launch yet.
    async fn stalled_move(&self) -> NodeClaim {
        let claim = self.settled(1).await.remove(0);
        self.sim.fail_launches(Some(CloudError::new("Throttled", "not yet")));
        self.apply(&[drifted(pool("main", 8))]).await;
        self.event("DisruptionWaitingReadiness", "main").await;
        self.tainted(claim.node_name().unwrap(), true).await;
        claim
    }
}

#[tokio::test]
async fn a_halved_workload_is_repacked_within_its_budgets() {
    let rig = Rig::start().await;
    let mut deployments = mixed_deployments();
    let budgets = guard(&mut deployments);
    let mut agent = daemon_set("agent");
    agent["metadata"]["namespace"] = "kube-system".into();
    let pods =
        rig.apply_pending(&[vec![pool("main", 16), agent], deployments.clone()].concat()).await;
    let controller = rig.run().await;
    rig.settled(pods).await;
    halve(&mut deployments);
    rig.apply(&[deployments, budgets].concat()).await;
    let before = rig.cost(&rig.settled(pods / 2).await);
    wait::until("budgets to hold", async || BudgetChecker::new(100).check(&rig.bed).await.is_ok())
        .await
        .unwrap();

    // So that no move is made before `savings` has seen it.
    controller.stop().await;
    rig.apply(&[consolidating(pool("main", 16), "50%")]).await;
    assert!(rig.ask("savings").await.contains(" would save $"));

    let controller = rig.run().await;
    let mut checker = BudgetChecker::new(50);
    let has_ended = async || {
        let claims = checker.check(&rig.bed).await.unwrap()?;
        // Between two moves, the claims' conditions can be out of date.
        rig.ask("savings").await.starts_with("No move can be made now").then_some(claims)
    };
    let claims = wait::some_within(3 * wait::DEADLINE, "repacking to end", has_ended).await;
    let after = rig.cost(&claims.unwrap());
    assert!(after < before * Decimal::new(8, 1), "{before} to {after}");
    assert!(evictions(&rig.bed).unwrap() > 0);
    rig.settled(pods / 2).await;
    rig.finish(controller).await;
}

#[tokio::test]
async fn silently_stuck_node() {
    let rig = Rig::start().await;
    let pools = ["drifting", "expiring"];
    let web = |name| in_pool(deployment(name, 1, "1", "1Gi"), name);
    rig.apply_pending(&[pools.map(|name| pool(name, 8)), pools.map(web)].concat()).await;
    let controller = rig.run().await;
    let mut claims = rig.settled(2).await;
    claims.sort_by_key(ResourceExt::name_any);
    for (claim, pool) in claims.iter().zip(pools) {
        rig.apply(&[protected_pod(&format!("job-{pool}"), claim.node_name().unwrap())]).await;
    }
    rig.settled(4).await;

    rig.apply(&[drifted(pool("drifting", 8))]).await;
    rig.expire(&claims[1]).await;

    for (claim, pod, state) in
        [(&claims[0], "job-drifting", "drifted"), (&claims[1], "job-expiring", "expired")]
    {
        let node = claim.node_name().unwrap();
        let message = format!(
            "the node has {state}, but pod default/{pod} is annotated karpenter.sh/do-not-disrupt"
        );
        rig.event_saying("DisruptionBlocked", node, &message).await;
        let names_both = |line: &str| {
            line.starts_with("dovetail_blocked_node_since_seconds")
                && line.contains(node)
                && line.contains(pod)
        };
        wait::until("the metric", async || {
            controller.monitor.metrics().await.lines().any(names_both)
        })
        .await
        .unwrap();
        let explanation = rig.ask(&format!("explain node/{node}")).await;
        assert!(
            explanation.contains(&message) && explanation.contains("Since 20"),
            "{explanation}"
        );

        let pods = Api::<Pod>::default_namespaced(rig.bed.client());
        pods.delete(pod, &DeleteParams::default()).await.unwrap();
        rig.gone(claim).await;
        assert!(rig.sim.get(claim.provider_id().unwrap()).await.unwrap().is_none());
    }
    rig.settled(2).await;
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_protected_pod_that_binds_after_the_decision_keeps_its_node() {
    let rig = Rig::start().await;
    rig.apply_pending(&[pool("main", 8), deployment("web", 1, "1", "1Gi")]).await;
    let controller = rig.run().await;
    let claim = rig.stalled_move().await;
    let node = claim.node_name().unwrap();

    // This is how a binding looks that the scheduler decided on before it saw the taint.
    rig.apply(&[protected_pod("job", node)]).await;
    let is_seen = async || controller.monitor.metrics().await.contains(r#"name="job""#);
    wait::until("the controller to see the pod", is_seen).await.unwrap();
    rig.sim.fail_launches(None);
    rig.event_saying("DisruptionBlocked", node, "stays after all: pod default/job").await;
    rig.tainted(node, false).await;
    rig.settled(2).await;
    assert_eq!(evictions(&rig.bed).unwrap(), 0);
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_replacement_that_never_joins_leaves_the_old_node_in_service() {
    let rig = Rig::start().await;
    rig.apply_pending(&[pool("main", 8), deployment("web", 1, "1", "1Gi")]).await;
    let controller =
        rig.run_with(Settings::default().with_replacement_timeout(Duration::from_secs(5))).await;
    let claim = rig.settled(1).await.remove(0);
    // The move is tried again after a while, and must fail again.
    (0..10).for_each(|_| rig.sim.afflict_next(Quirk::NeverJoins));
    rig.apply(&[drifted(pool("main", 8))]).await;

    let node = claim.node_name().unwrap();
    rig.event_saying("DisruptionBlocked", node, "was not ready in time").await;
    rig.tainted(node, false).await;
    rig.event_saying("DisruptionBlocked", node, "has drifted, but its last move was cancelled")
        .await;
    let only_the_old = |all: &[NodeClaim]| all.len() == 1 && all[0].uid() == claim.uid();
    rig.bed.wait_for("the replacement to go", only_the_old).await.unwrap();
    assert_eq!(evictions(&rig.bed).unwrap(), 0);
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_replacement_that_joins_but_never_starts_is_removed() {
    let rig = Rig::start().await;
    rig.apply_pending(&[pool("main", 8), deployment("web", 1, "1", "1Gi")]).await;
    let controller =
        rig.run_with(Settings::default().with_replacement_timeout(Duration::from_secs(10))).await;
    let old = rig.settled(1).await.remove(0);
    let mut broken = pool("main", 8);
    broken["spec"]["template"]["spec"]["taints"] =
        json!([{"key": "readiness.k8s.io/network", "effect": "PreferNoSchedule"}]);
    rig.apply(&[broken]).await;

    let node = old.node_name().unwrap();
    rig.event_saying("DisruptionBlocked", node, "was not ready in time").await;
    rig.tainted(node, false).await;
    let only_the_old = |all: &[NodeClaim]| all.len() == 1 && all[0].uid() == old.uid();
    rig.bed.wait_for("the replacement to go", only_the_old).await.unwrap();
    assert_eq!(evictions(&rig.bed).unwrap(), 0);
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_restart_in_the_middle_of_a_slow_drain_loses_nothing() {
    let rig = Rig::start().await;
    let mut database = deployment("db", 2, "2", "1Gi");
    (database["kind"], database["spec"]["podManagementPolicy"]) =
        ("StatefulSet".into(), "Parallel".into());
    database["spec"]["template"]["metadata"]["annotations"] =
        json!({STOP_SECONDS_ANNOTATION: "3600"});
    database["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 3600.into();
    rig.apply_pending(&[pool("main", 8), database]).await;
    let controller = rig.run().await;
    let old = rig.settled(2).await.remove(0);

    // Two more nodes, which stay, and which each have room for one of the database's pods.
    let host = "kubernetes.io/hostname";
    let mut anchors =
        with_affinity(deployment("anchor", 2, "5", "1Gi"), "podAntiAffinity", "anchor", host);
    anchors["spec"]["template"]["metadata"]["annotations"] =
        json!({annotations::DO_NOT_DISRUPT: "true"});
    rig.apply(&[anchors]).await;
    rig.settled(4).await;
    rig.apply(&[consolidating(pool("main", 8), "100%")]).await;
    let is_ending = |pod: &Pod| pod.metadata.deletion_timestamp.is_some();
    rig.bed.wait_for("an eviction", |pods: &[Pod]| pods.iter().any(is_ending)).await.unwrap();
    controller.crash().await;

    let controller = rig.run().await;
    let pods = Api::<Pod>::default_namespaced(rig.bed.client());
    let has_moved = async || {
        let database = rig.pods_of("db").await;
        for pod in database.iter().filter(|pod| is_ending(pod)) {
            pods.delete_opt(&pod.name_any(), &DeleteParams::default().grace_period(0))
                .await
                .unwrap();
        }
        database
            .iter()
            .filter(|pod| is_running(pod) && Some(node_name(pod)) != old.node_name())
            .count()
            == 2
    };
    wait::until("the database to move", has_moved).await.unwrap();
    rig.gone(&old).await;
    assert_eq!(rig.sim.launches().len(), 3);
    assert!(!rig.nodes().await.iter().any(|node| is_closed(node) || is_disrupted(node)));
    rig.finish(controller).await;
}
