//! What `savings` says of a dump that lacks something, or whose nodes are not all Dovetail's.

use crate::harness::{Folder, POOL, Run, needing, object, pod};

fn node(name: &str, instance_type: &str, labels: &str) -> String {
    let labels = format!(
        "node.kubernetes.io/instance-type: {instance_type}, topology.kubernetes.io/zone: us-east-1a, {labels}"
    );
    let status = "status: {capacity: {cpu: 2, memory: 6Gi, pods: 29}, conditions: [{type: Ready, status: 'True'}]}";
    object("v1", "Node", &format!("name: {name}, labels: {{{labels}}}"), status)
}

fn pooled(name: &str, instance_type: &str) -> String {
    node(
        name,
        instance_type,
        "karpenter.sh/nodepool: default, karpenter.sh/capacity-type: on-demand",
    )
}

fn running(node: &str, owner: &str, spec: &str) -> String {
    let owner = format!("{{kind: {owner}, name: of-{node}, controller: true}}");
    let metadata = format!("name: on-{node}, ownerReferences: [{owner}]");
    pod(&metadata, &format!("nodeName: {node}, {}, {spec}", needing("200m")))
}

fn savings(dump: String, flags: &str) -> Run {
    Folder::new().with("dump.yaml", dump).run(&format!("savings -f dump.yaml {flags}"))
}

const JSON: &str = "--catalog catalog.json -o json";

#[test]
fn a_fleet_costs_money_whoever_owns_it() {
    let lost = savings(pooled("a", "m5.large"), JSON);
    assert_eq!(lost.json()["hourlyCost"], "0.096");
    assert_eq!(lost.named("assumed", "unreadable pool"), ["NodePool default"]);

    let group =
        node("g", "m5.xlarge", "") + &node("s", "m5.large", "eks.amazonaws.com/capacityType: SPOT");
    let unmanaged = savings(group.clone(), JSON);
    assert_eq!(unmanaged.json()["hourlyCost"], "0.192");
    assert_eq!(unmanaged.named("notCounted", "no price"), ["Node s"]);
    let mixed = savings(format!("{POOL}{group}{}", pooled("a", "m5.large")), JSON).json();
    assert_eq!([&mixed["hourlyCost"], &mixed["unmanaged"]["hourlyCost"]], ["0.096", "0.192"]);
}

#[test]
fn empty_nodes_are_told_from_the_rest_and_the_policy_can_be_opened() {
    let closed = "  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 0s}\n";
    let idle = pooled("idle", "m5.large").replace("cpu: 2", "cpu: 100m");
    let dump = format!("{POOL}{closed}{idle}")
        + &pooled("big", "m5.xlarge")
        + &running("big", "ReplicaSet", "");
    let saved = |flags: &str| {
        let mut result = savings(dump.clone(), &format!("{JSON}{flags}")).json();
        [result["emptyNodeSaving"].take(), result["otherSaving"].take()]
    };
    assert_eq!(saved(""), ["0.096", "0"]);
    assert_eq!(saved(" --open-policy"), ["0.096", "0.096"]);
    assert!(savings(dump, "--catalog catalog.json").succeeded().contains("--open-policy"));
}

#[test]
fn a_kind_is_missed_only_where_it_matters() {
    let dump = |rest: &str| savings(format!("{POOL}{}{rest}", pooled("a", "m5.large")), JSON);
    let volume = "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]";
    dump("").assert_said(&["no Pod, so every node looks empty"]);
    dump(&running("a", "DaemonSet", "")).assert_said(&["no DaemonSet", "no PodDisruptionBudget"]);
    dump(&running("a", "Job", volume)).assert_said(&["no PersistentVolumeClaim", "no CSINode"]);
    let rollout = "name: on-a, labels: {rollouts-pod-template-hash: v1}, generation: 2";
    dump(&running("a", "ReplicaSet", "").replace("name: on-a", rollout))
        .assert_said(&["no ReplicaSet"]);
    let plain = dump(&running("a", "Job", ""));
    assert!(
        !["CSINode", "DaemonSet", "ReplicaSet", "Volume"]
            .iter()
            .any(|kind| plain.stderr.contains(kind)),
        "{plain:#?}"
    );
    assert!(plain.stdout.contains("no NodeClaim"), "{plain:#?}");
}

#[test]
fn a_node_with_no_csi_node_has_the_attach_limit_of_its_type() {
    let moves = |volumes: usize| {
        let machine = |name: &str| {
            let disk = |n| format!("{{name: v{n}, awsElasticBlockStore: {{volumeID: {name}{n}}}}}");
            let disks = (0..volumes).map(disk).collect::<Vec<_>>().join(", ");
            pooled(name, "m5.large") + &running(name, "ReplicaSet", &format!("volumes: [{disks}]"))
        };
        let pool =
            POOL.replace("karpenter.k8s.aws/instance-category", "node.kubernetes.io/instance-type");
        let dump = pool.replace("[m]", "[m5.large]") + &machine("a") + &machine("b");
        savings(dump, "-o json").json()["moves"].as_array().unwrap().len()
    };
    assert_eq!((moves(5), moves(15)), (1, 0));
    let case = savings(include_str!("cases/dump-lacks-attach-limits.yaml").to_owned(), "-o json");
    assert_eq!(case.json()["moves"], serde_json::json!([]));
}
