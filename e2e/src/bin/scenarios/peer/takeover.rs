//! Karpenter launches a fleet; Dovetail takes it over, adds to it, is killed, and hands it back.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use dovetail_api::conditions::DRIFTED;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_planner::steering::is_closed;
use dovetail_testbed::aws::{CLUSTER, NODE_ROLE, StandIn};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::Peer;
use super::arena::{Arena, Running};

/// Both controllers judge every claim soon after they start to lead, and on each change of it.
const OBSERVATION: Duration = Duration::from_secs(60);

pub async fn run(peer: &Peer) -> Result<()> {
    let types = ["c5.*large", "m5.*large", "m6g.*large", "r5.*large"];
    let joining = Duration::from_secs(1)..=Duration::from_secs(20);
    let stand_in = StandIn::builder().with_instance_types(&types).with_join_delay(joining);
    let arena = Arena::start(peer, stand_in).await?;
    let karpenter = arena.spawn(arena.karpenter(peer))?;
    arena.bed.apply_all(&pool("plain", "al2023", "on-demand")).await?;
    arena.bed.apply_all(&pool("sealed", "bottlerocket", "spot")).await?;
    arena.bed.apply_all(&["plain", "sealed"].map(|pool| deployment(pool, pool, 10, 2500))).await?;
    let theirs = settle(&arena, &karpenter, 20).await?;
    println!("Karpenter launched {} nodes", theirs.len());
    ensure!(theirs.len() >= 20);

    command(&arena, "takeover-check")?;
    let dovetail = arena.spawn(arena.dovetail("controller")?)?;
    // Karpenter handles no signal, so a kill is the same to it as the end of its pod.
    let scale_down = async {
        drop(karpenter);
        Ok(())
    };
    pass_the_lease(&arena, scale_down, &dovetail).await?;
    arena.bed.apply_all(&["plain", "sealed"].map(|pool| deployment(pool, pool, 13, 2500))).await?;
    settle(&arena, &dovetail, 26).await?;
    let both = observe(&arena, &theirs).await?;
    println!("Dovetail took over and added {}; none drifted", both.len() - theirs.len());

    let karpenter = arena.spawn(arena.karpenter(peer))?;
    let sizes = [("large", 6, 2300), ("medium", 8, 1550), ("small", 10, 750)];
    arena
        .bed
        .apply_all(&sizes.map(|(name, count, cpu)| deployment(name, "plain", count, cpu)))
        .await?;
    let steering = arena.bed.wait_for("steering", |all: &[Node]| all.iter().any(is_closed)).await;
    dovetail.explain(steering)?;
    let kill = async {
        drop(dovetail);
        let closed = arena.bed.list::<Node>().await?.iter().filter(|node| is_closed(node)).count();
        println!("Dovetail was killed with {closed} nodes cordoned or held");
        ensure!(closed > 0);
        command(&arena, "hand-back")
    };
    pass_the_lease(&arena, kill, &karpenter).await?;
    settle(&arena, &karpenter, 50).await?;
    let all = observe(&arena, &both).await?;
    for node in arena.bed.list::<Node>().await? {
        let is_cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        ensure!(!is_cordoned && !is_closed(&node), "{} is still closed", node.name_any());
    }
    let alive = arena.aws.instances().await?.iter().filter(|it| it.is_alive()).count();
    ensure!(alive == all.len(), "{alive} instances run for {} claims", all.len());
    println!("Karpenter has {alive} nodes again; none drifted, and none is cordoned or held");

    // The silence above counts only if Karpenter does judge the claims that Dovetail made.
    let [mut class, _] = pool("sealed", "bottlerocket", "spot");
    class["spec"]["tags"]["edited"] = "yes".into();
    let [_, mut frozen] = pool("sealed", "bottlerocket", "spot");
    frozen["spec"]["disruption"]["budgets"] = json!([{"nodes": "0"}]);
    arena.bed.apply_all(&[frozen, class]).await?;
    let drift = arena.bed.wait_for("an edit to drift its claims", |all: &[NodeClaim]| {
        all.iter().all(|claim| claim.is_true(DRIFTED) == (claim.pool_name() == Some("sealed")))
    });
    karpenter.explain(drift.await)?;
    println!("An edit of one class then drifted just its claims, Dovetail's among them");
    Ok(())
}

fn command(arena: &Arena, subcommand: &str) -> Result<()> {
    let mut command = arena.dovetail(subcommand)?;
    let status = tokio::task::block_in_place(|| command.status())?;
    ensure!(status.success(), "{subcommand}: {status}");
    Ok(())
}

/// Ends the leader's term by `resign`, and waits until `heir` holds the Lease.
async fn pass_the_lease(
    arena: &Arena,
    resign: impl Future<Output = Result<()>>,
    heir: &Running,
) -> Result<()> {
    let holder = |all: &[Lease]| {
        let lease = all.iter().find(|lease| lease.name_any() == "karpenter-leader-election")?;
        lease.spec.as_ref()?.holder_identity.clone().filter(|holder| !holder.is_empty())
    };
    let before = holder(&arena.bed.list().await?);
    resign.await?;
    let passed = arena.bed.wait_for("a new leader", |all: &[Lease]| {
        holder(all).is_some_and(|now| Some(now) != before)
    });
    heir.explain(passed.await).map(drop)
}

/// Waits until `pods` pods run and every claim is ready. Returns the claims' UIDs.
async fn settle(arena: &Arena, leader: &Running, pods: usize) -> Result<BTreeSet<String>> {
    let runs = |pod: &Pod| json!(pod.status)["phase"] == "Running";
    let all_run = |all: &[Pod]| all.len() == pods && all.iter().all(runs);
    leader.explain(arena.bed.wait_for("pods to run", all_run).await)?;
    let are_ready = |all: &[NodeClaim]| all.iter().all(Conditioned::is_ready);
    let claims = leader.explain(arena.bed.wait_for("claims to be ready", are_ready).await)?;
    Ok(claims.iter().filter_map(ResourceExt::uid).collect())
}

/// Checks, after a while, that the `earlier` claims remain and that no claim has ever drifted.
async fn observe(arena: &Arena, earlier: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    tokio::time::sleep(OBSERVATION).await;
    let claims: Vec<NodeClaim> = arena.bed.list().await?;
    for claim in &claims {
        let (drifted, deleted) = (claim.condition(DRIFTED), &claim.metadata.deletion_timestamp);
        ensure!(drifted.is_none() && deleted.is_none(), "{}: {drifted:?}", claim.name_any());
    }
    let events: Vec<Event> = arena.bed.list().await?;
    let drifted = events.iter().find(|event| event.reason.as_deref() == Some(DRIFTED));
    ensure!(drifted.is_none(), "{drifted:?}");
    let uids: BTreeSet<_> = claims.iter().filter_map(ResourceExt::uid).collect();
    ensure!(earlier.is_subset(&uids), "a claim has been replaced");
    Ok(uids)
}

/// A class and a pool that never consolidates, and lets all of its nodes drift at once.
fn pool(name: &str, family: &str, capacity_type: &str) -> [Value; 2] {
    let network = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
    let class = json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name},
        "spec": {
            "amiSelectorTerms": [{"alias": format!("{family}@latest")}], "role": NODE_ROLE,
            "securityGroupSelectorTerms": network, "subnetSelectorTerms": network,
            "kubelet": {"maxPods": 40, "systemReserved": {"memory": "100Mi"}}, "tags": {"team": name},
        },
    });
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {
            "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]},
            "template": {"metadata": {"labels": {"team": name}}, "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name},
                "terminationGracePeriod": "1h",
                "taints": [{"key": "team", "value": name, "effect": "NoSchedule"}],
                "requirements": [
                    {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lt", "values": ["5"]},
                    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": [capacity_type]},
                    {"key": "example.com/rack", "operator": "Exists"},
                ],
            }},
        },
    });
    [class, pool]
}

fn deployment(name: &str, pool: &str, replicas: usize, millicores: u32) -> Value {
    let resources = json!({"requests": {"cpu": format!("{millicores}m")}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {
                "containers": [{"name": "app", "image": "pause", "resources": resources}],
                "tolerations": [{"key": "team", "value": pool}],
            }},
        },
    })
}
