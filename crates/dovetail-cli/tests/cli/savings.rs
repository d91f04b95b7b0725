//! `savings` and `explain`, on a dump of a running cluster.

use serde_json::{Value, json};

use crate::harness::{Folder, POOL, Run};

fn node(name: &str, instance_type: &str, cpu: &str) -> Value {
    let labels = json!({
        "karpenter.sh/nodepool": "default",
        "karpenter.sh/capacity-type": "on-demand",
        "node.kubernetes.io/instance-type": instance_type,
        "topology.kubernetes.io/zone": "us-east-1a",
    });
    let status = json!({"capacity": {"cpu": cpu, "memory": "6Gi", "pods": "29"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

fn pod(name: &str, cpu: &str, node: Option<&str>) -> Value {
    let container =
        json!({"name": "app", "image": "pause", "resources": {"requests": {"cpu": cpu}}});
    let spec = json!({"nodeName": node, "containers": [container]});
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-1"), "uid": name,
        "controller": true,
    });
    let labels = json!({"app": name, "pod-template-hash": "1"});
    let metadata =
        json!({"name": name, "namespace": "shop", "labels": labels, "ownerReferences": [owner]});
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let status = node.map(|_| ready);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
}

fn web(strategy: &str) -> Value {
    let (labels, spec) = (json!({"app": "web"}), pod("web", "1", None)["spec"].take());
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"selector": {"matchLabels": labels}, "strategy": {"type": strategy}, "template": template},
    })
}

fn run(args: &str) -> Run {
    run_with(POOL, "RollingUpdate", args)
}

/// An idle node with too little room to be of use, an oversized one, and a full one that a pod keeps.
fn run_with(pool: &str, strategy: &str, args: &str) -> Run {
    let mut job = pod("job", "1900m", Some("busy"));
    job["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    let items = [
        node("idle", "m5.large", "930m"),
        node("roomy", "m5.2xlarge", "7910m"),
        node("busy", "m5.large", "1930m"),
        pod("web", "1", Some("roomy")),
        pod("giant", "100", None),
        job,
        web(strategy),
    ];
    let dump = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    Folder::new()
        .with("pool.yaml", pool)
        .with("dump.json", dump)
        .run(&format!("{args} --catalog catalog.json -f pool.yaml dump.json"))
}

#[test]
fn savings_lists_each_move_and_the_total() {
    let report: Value = serde_json::from_str(run("savings -o json").succeeded()).unwrap();
    assert_eq!([&report["hourlyCost"], &report["hourlySaving"]], ["0.576", "0.384"]);
    let expected = json!({
        "cause": "Underutilized",
        "hourlySaving": "0.288",
        "retire": [{"name": "roomy", "nodePool": "default", "instanceType": "m5.2xlarge", "price": "0.384"}],
        "launch": [{"nodePool": "default", "instanceType": "m5.large", "price": "0.096"}],
        "evict": ["shop/web"],
        "workloads": [{"kind": "Deployment", "namespace": "shop", "name": "web", "pods": 1, "gap": false}],
    });
    assert_eq!((&report["moves"][0]["cause"], &report["moves"][1]), (&json!("Empty"), &expected));
    assert_eq!(report["staying"][0]["reason"], "PodProtected");

    let table = run("savings");
    assert!(
        table.succeeded().starts_with("2 moves would save $0.3840 an hour"),
        "{}",
        table.stdout
    );
    assert!(table.stdout.lines().all(|line| line.chars().count() <= 80), "{}", table.stdout);
    assert!(run("savings --min-saving-percent 80").succeeded().starts_with("1 move would"));
    run("savings --min-saving-percent 101").assert_refused(&["from 0 to 100"]);
}

#[test]
fn savings_names_the_workloads_that_would_have_a_gap_in_service() {
    let touched = "Move 2: Deployment shop/web (1 pod)\n";
    let surged = run("savings");
    assert!(
        surged.succeeded().contains(&format!("{touched}  None would have a gap")),
        "{surged:#?}"
    );

    let recreated = run_with(POOL, "Recreate", "savings");
    let gap = "Would have a gap in service\n  Deployment shop/web, in move 2\n";
    assert!(recreated.succeeded().contains(&format!("{touched}\n{gap}")), "{recreated:#?}");
    let page = run_with(POOL, "Recreate", "savings -o html");
    assert!(page.succeeded().contains("Gap in service: </strong>Deployment shop/web"));
}

#[test]
fn the_nodes_of_another_providers_pool_stay() {
    let pool = POOL.replace("karpenter.k8s.aws, kind: EC2", "eks.amazonaws.com, kind: ");
    let savings = run_with(&pool, "RollingUpdate", "savings");
    assert!(savings.succeeded().starts_with("No move can be made"), "{savings:#?}");
    savings.assert_said(&["NodePool default has another provider's class"]);
    let explained = run_with(&pool, "RollingUpdate", "explain node/idle -o json");
    assert!(explained.succeeded().contains(r#""outcome": "unmanaged""#), "{explained:#?}");
}

#[test]
fn explain_answers_for_nodes_and_pods() {
    for (object, status, expected) in [
        ("node/busy", 0, "the node stays: pod shop/job is annotated karpenter.sh/do-not-disrupt"),
        ("node/roomy", 0, "evicts 1 pod and saves $0.2880 an hour"),
        ("pod/shop/web", 0, "it is bound to node roomy"),
        ("pod/shop/giant", 1, "needs 100 of cpu"),
    ] {
        let answer = run(&format!("explain {object}"));
        assert!(answer.status == status && answer.stdout.contains(expected), "{answer:#?}");
    }
    run("explain node/absent").assert_refused(&["there is no node absent"]);
    run("explain pod/shop/absent").assert_refused(&["there is no pod shop/absent"]);
    run("explain deployment/web").assert_refused(&["pod/NAMESPACE/NAME"]);
}
