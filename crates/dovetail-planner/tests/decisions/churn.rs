//! What changes in a pool whose pods come and go.

use std::collections::BTreeSet;

use dovetail_api::LabelRules;
use dovetail_cloud::ClassKind;
use dovetail_planner::annotations::lower_deletion_cost;
use dovetail_planner::cluster::PodName;
use dovetail_planner::disruption::{
    Assessment, Destination, Disruptor, Marks, Pace, SoftDrains, Validation,
};
use dovetail_planner::provisioning::Provisioner;
use dovetail_planner::{Planner, Policy};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use crate::catalog::{instance_type, offering};
use crate::executor_rig::protected;
use crate::fleet::{at, condition, replica};
use crate::world::{LONG_AGO, World, daemon_set, outline, owned_by, pod, pod_rule, pool};

/// Eight full nodes of eight cores, each of which loses a core to its kubelet and its daemon.
fn full_fleet(spec: &Value) -> World {
    let mut world = World::disrupting(json!({}));
    world.types.push(instance_type("huge", 16, 73));
    world.add(&daemon_set("agent", "930m", json!({})));
    for node in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        let daemon =
            json!({"metadata": {"ownerReferences": owned_by("apps/v1", "DaemonSet", "agent")}});
        world.run_web(node, "large", 0).add(&replica(
            &format!("agent-{node}"),
            "930m",
            node,
            daemon,
        ));
        world.add(&replica(&format!("web-{node}"), "7", node, json!({"spec": spec})));
    }
    world.provisioner = Provisioner::new().with_busy_pools(["default".to_owned()]);
    world
}

fn purchase(world: &mut World) -> Vec<String> {
    outline(&world.add(&pod("new", "1", json!({}))).decide())
}

#[test]
fn a_busy_pool_buys_room_for_the_pods_to_come() {
    let mut world = full_fleet(&json!({}));
    assert_eq!(purchase(&mut world), ["new large: new"]);
    world.provisioner = Provisioner::new();
    assert_eq!(purchase(&mut world), ["new small: new"]);
}

#[test]
fn no_room_is_bought_ahead_that_would_stay_empty_or_use_up_a_limit() {
    let port = json!({"name": "main", "resources": {"requests": {"cpu": "7"}}, "ports": [{"containerPort": 80, "hostPort": 80}]});
    assert_eq!(purchase(&mut full_fleet(&json!({"containers": [port]}))), ["new small: new"]);

    let mut world = full_fleet(&json!({}));
    let alone = pod_rule("podAntiAffinity", "kubernetes.io/hostname", "new", json!({}));
    world.add(&pod("new", "1", json!({"spec": {"affinity": alone}})));
    assert_eq!(outline(&world.decide()), ["new small: new"]);

    let mut world = full_fleet(&json!({}));
    world.add(&pool("default", json!({"spec": {"limits": {"cpu": "80"}}})));
    assert_eq!(purchase(&mut world), ["new small: new"]);

    let mut world = full_fleet(&json!({}));
    let elsewhere = json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "b"}}});
    world.run_web("spare", "large", 0).add(&pod("new", "1", elsewhere));
    assert_eq!(outline(&world.decide()), ["new small: new"]);
}

#[test]
fn a_pool_that_is_short_of_memory_buys_types_that_have_more() {
    let purchase_beside = |memory: &str| {
        let main =
            json!({"name": "main", "resources": {"requests": {"cpu": "7", "memory": memory}}});
        let mut world = full_fleet(&json!({"containers": [main]}));
        let rich = world.types[2].allocatable().clone().with("memory", "64Gi".parse().unwrap());
        world.types.push(instance_type("rich", 8, 50).with_allocatable(rich));
        purchase(&mut world)
    };
    assert_eq!(purchase_beside("24Gi"), ["new large: new"]);
    assert_eq!(purchase_beside("31Gi"), ["new rich: new"]);
}

fn disruptor(world: &World, eviction_price: f64) -> Disruptor {
    Disruptor::new()
        .with_provisioner(world.provisioner.clone())
        .with_busy_pools([("default".to_owned(), eviction_price)])
        .with_soft_drain(SoftDrains::default())
}

fn assess(world: &World, eviction_price: f64) -> Assessment {
    disruptor(world, eviction_price).assess(&world.cluster, &world.catalogs(), at(0))
}

#[test]
fn a_move_does_not_give_back_the_room_that_was_bought_ahead() {
    let mut world = full_fleet(&json!({}));
    world.types.pop();
    world.run_web("new", "large", 1);
    assert_eq!(assess(&world, 0.0).moves(), []);
    let mut reserved = world.clone();
    let stock = offering("a", "reserved", 0).with_stock("paid", 100);
    reserved.types.push(instance_type("paid", 2, 0).with_offerings([stock]));
    assert!(
        assess(&reserved, 0.0).moves()[0].replacements.iter().any(|it| it.instance_type == "paid")
    );
    world.provisioner = Provisioner::new();
    assert_eq!(assess(&world, 0.0).moves()[0].replacements[0].instance_type, "small");
}

#[test]
fn a_move_in_a_busy_pool_must_save_the_price_of_its_evictions() {
    let mut world = World::disrupting(json!({}));
    world.run_web("a", "large", 3);
    // A medium node would save 18 cents, and the three pods use 10.5 cents' worth of this one.
    assert_eq!(assess(&world, 1.7).moves().len(), 1);
    for price in [1.8, 4.0] {
        assert_eq!(assess(&world, price).stays()[0].reason.kind(), "EvictionPrice");
    }
}

#[test]
fn a_node_that_is_not_worth_its_evictions_keeps_that_reason_when_its_pods_change() {
    let mut world = fleet(&[3], json!({"consolidateAfter": "1m"}));
    change(&mut world, &["a"], -10);
    let reasons = [0.8, 4.0].map(|price| assess(&world, price).stays()[0].reason.kind());
    assert_eq!(reasons, ["ConsolidateAfter", "EvictionPrice"]);
}

#[test]
fn a_busy_pool_that_was_searched_in_vain_is_searched_again_after_a_rest() {
    let mut world = fleet(&[7], json!({}));
    let (moves, mut pace) = (planner(&world).moves, Pace::default());
    let mut moves_at = |world: &World, second| {
        assert!(pace.begin(&world.cluster, &moves, at(second)));
        let disruptor = pace.spare(disruptor(world, 1.5));
        let assessment = disruptor.assess(&world.cluster, &world.catalogs(), at(second));
        pace.finish(&assessment, true, &moves, at(second));
        assessment.moves().len()
    };
    assert_eq!(moves_at(&world, 0), 0);
    let later = [15, 30, 45].map(|second| moves_at(world.run_web("b", "large", 1), second));
    assert_eq!(later, [0, 1, 1]);
}

/// Large nodes `a`, `b` and so on, with so many pods each.
fn fleet(pods: &[usize], disruption: Value) -> World {
    let mut world = World::disrupting(disruption);
    for (name, pods) in ('a'..).zip(pods) {
        world.run_web(&name.to_string(), "large", *pods);
    }
    world
}

fn drained(world: &World) -> String {
    assess(world, 4.0).soft_drained().tainted().map(|(node, _)| node).collect()
}

#[test]
fn the_emptiest_nodes_are_soft_drained_unless_new_replicas_would_all_go_to_one_node() {
    assert_eq!(drained(&fleet(&[5, 2, 6, 3, 7], json!({}))), "abd");
    assert_eq!(drained(&fleet(&[4, 2, 5, 3, 7], json!({}))), "bd");
    assert_eq!(drained(&fleet(&[1, 1], json!({}))), "");
    let mut with_large_replicas = fleet(&[1, 1, 6, 6, 5], json!({}));
    assert_eq!(drained(&with_large_replicas), "abce");
    with_large_replicas.run_web("f", "large", 0).add(&replica("db-0", "2500m", "f", json!({})));
    assert_eq!(drained(with_large_replicas.run("f", "large", protected(), json!({}))), "abc");
}

/// How many taints each node has once the marks are applied.
fn taints(world: &World) -> Vec<usize> {
    let mut moves = planner(world).moves;
    moves.soft_drain(assess(world, 4.0).soft_drained().clone());
    let count = |node: &Node| node.spec.iter().flat_map(|it| &it.taints).flatten().count();
    let taints = world.nodes.values().cloned().map(|mut node| {
        moves.marks().apply(&mut node);
        let taints = count(&node);
        Marks::default().apply(&mut node);
        assert_eq!(count(&node), 0);
        taints
    });
    taints.collect()
}

#[test]
fn emptier_nodes_get_more_taints_unless_new_replicas_would_all_go_to_one_node() {
    assert_eq!(taints(&fleet(&[5, 2, 6, 3, 7], json!({}))), [1, 3, 0, 2, 0]);
    // With `c` and `e` full, replicas overflow to `a`, and so `d` must draw them as much.
    assert_eq!(taints(&fleet(&[5, 2, 7, 3, 7], json!({}))), [1, 3, 0, 1, 0]);
}

#[test]
fn of_two_nodes_that_are_as_full_the_one_with_jobs_is_kept() {
    let job = json!({"metadata": {"ownerReferences": owned_by("batch/v1", "Job", "job")}});
    for (node, other) in [("a", "b"), ("b", "a")] {
        let mut world = fleet(&[0, 0], json!({}));
        world.add(&replica("job-0", "4", node, job.clone()));
        world.add(&replica("web-0", "4", other, json!({})));
        assert_eq!(drained(&world), other);
    }
}

#[test]
fn a_node_that_a_move_has_just_filled_is_not_the_first_to_run_dry() {
    let drained_after = |seconds: i64| {
        let mark = json!({"version": 1, "at": at(-seconds)}).to_string();
        let claim = json!({"metadata": {"annotations": {"dovetail/filled": mark}}});
        drained(fleet(&[6, 6], json!({})).run("a", "large", json!({}), claim))
    };
    assert_eq!([599, 600].map(drained_after), ["b", "a"]);
}

#[test]
fn a_node_that_would_stay_when_empty_is_not_soft_drained() {
    let fleet = |disruption| fleet(&[4, 2, 5], disruption);
    assert_eq!(drained(&fleet(json!({"consolidationPolicy": "WhenEmpty"}))), "b");
    assert_eq!(drained(&fleet(json!({"consolidateAfter": "Never"}))), "");
    assert_eq!(drained(&fleet(json!({"budgets": [{"nodes": "0"}]}))), "");
    assert_eq!(drained(fleet(json!({})).run("b", "large", protected(), json!({}))), "a");
}

/// The nodes that the first move gives pods to.
fn destinations(assessment: &Assessment) -> BTreeSet<&str> {
    let transfers = assessment.moves().iter().take(1).flat_map(|one| &one.transfers);
    let names = transfers.map(|it| match &it.to {
        Destination::Node(name) => name.as_str(),
        _ => "new",
    });
    names.collect()
}

fn change(world: &mut World, nodes: &[&str], second: i64) {
    for node in nodes {
        world.run(node, "large", json!({}), json!({"status": {"lastPodEventTime": at(second)}}));
    }
}

#[test]
fn only_in_a_busy_pool_does_a_node_take_pods_within_consolidate_after() {
    let mut world = fleet(&[1, 5], json!({"consolidateAfter": "1m"}));
    change(&mut world, &["b"], -10);
    assert_eq!(destinations(&assess(&world, 0.8)), ["b"].into());
    let still = Disruptor::new().assess(&world.cluster, &world.catalogs(), at(0));
    assert_eq!(destinations(&still), ["new"].into());

    change(&mut world, &["a"], -10);
    assert_eq!(assess(&world, 0.8).moves(), []);
}

#[test]
fn only_a_node_that_must_be_replaced_fills_one_that_is_soft_drained() {
    let mut world = fleet(&[0, 1, 6, 6, 6], json!({"consolidateAfter": "1m"}));
    change(world.add(&replica("db-0", "3", "a", json!({}))), &["b", "c", "d", "e"], -10);
    assert_eq!(destinations(&assess(&world, 0.0)), ["new"].into());
    let conditions = [condition("Initialized", LONG_AGO), condition("Drifted", LONG_AGO)];
    world.run("a", "large", json!({}), json!({"status": {"conditions": conditions}}));
    assert_eq!(destinations(&assess(&world, 0.0)), ["b"].into());
}

#[test]
fn a_soft_drained_node_goes_as_soon_as_consolidate_after_allows() {
    let mut world = fleet(&[0, 5, 5], json!({"consolidateAfter": "1m"}));
    change(&mut world, &["a"], -30);
    let is_removed_at_once = |disruptor: Disruptor| {
        let mut validation = Validation::default();
        [0, 30].map(|second| {
            let assessment = disruptor.assess(&world.cluster, &world.catalogs(), at(second));
            validation.observe(&assessment, at(second));
            validation.removal(&assessment, at(second)).is_some()
        })
    };
    assert_eq!(is_removed_at_once(disruptor(&world, 4.0)), [false, true]);
    assert_eq!(is_removed_at_once(Disruptor::new()), [false, false]);
}

fn planner(world: &World) -> Planner {
    let class = ClassKind::new("example.com", "Class");
    let mut planner = Planner::new(Policy::default(), class, LabelRules::default());
    planner.cluster = world.cluster.clone();
    planner
}

/// The pods whose deletion cost is lowered, with `-`, and reset, with `+`.
fn edits(world: &World) -> Vec<String> {
    let edits =
        planner(world).pod_edits(&assess(world, 4.0), at(0)).into_iter().map(|(pod, change)| {
            let mut blank = Pod::default();
            change(&mut blank);
            format!("{}{}", if blank == Pod::default() { '+' } else { '-' }, pod.name().name())
        });
    edits.collect()
}

#[test]
fn a_tenth_of_a_replica_set_goes_first_from_the_emptiest_nodes_as_far_as_the_rest_stay_apart() {
    let edits_of = |pods| edits(&fleet(pods, json!({})));
    assert_eq!(edits_of(&[7, 7, 5, 2]), ["-web-c0", "-web-d0", "-web-d1"]);
    assert_eq!(edits_of(&[2, 1, 1]), ["-web-b0"]);
    assert_eq!(edits_of(&[1, 1]), [""; 0]);
    assert_eq!(edits_of(&[3, 2, 1]), ["-web-b0"], "without c, a would keep the last two");

    let mut world = fleet(&[1, 1, 2], json!({}));
    assert_eq!(edits(&world), ["-web-a0"]);
    let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "b"}}});
    assert_eq!(edits(world.run("a", "large", zone, json!({}))), ["-web-c0"]);
}

#[test]
fn a_deletion_cost_is_reset_when_its_node_fills_or_the_user_sets_one_in_its_workload() {
    let mut world = fleet(&[2, 3, 4], json!({}));
    let mut lowered = replica("web-a1", "1", "a", json!({}));
    lower_deletion_cost(&mut lowered);
    assert_eq!(edits(world.add(&lowered)), [""; 0]);
    let filler = replica("db-0", "4", "a", json!({}));
    assert_eq!(edits(world.clone().add(&filler)), ["+web-a1", "-web-b0"]);
    assert_eq!(edits(world.clone().add(&replica("web-a1", "1", "a", protected()))), ["-web-a0"]);
    let users =
        json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}});
    assert_eq!(edits(world.add(&replica("web-b0", "1", "b", users))), ["+web-a1"]);
}

#[test]
fn pods_that_a_move_evicts_do_not_make_a_pool_busy() {
    let is_busy_after_departures_from = |node_patch: Value| {
        let mut world = fleet(&[5, 2, 6, 5], json!({}));
        let mut planner = planner(world.run("d", "large", node_patch, json!({})));
        for minute in 0..5 {
            let pod = world.cluster.pod(&PodName::new("default", &format!("web-d{minute}")));
            planner.record_pod_change(pod.unwrap(), None, at(minute * 60));
        }
        let assessment =
            planner.disruptor(at(300)).assess(&world.cluster, &world.catalogs(), at(300));
        assessment.soft_drained().tainted().next().is_some()
    };
    assert!(is_busy_after_departures_from(json!({})));
    let taint = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
    assert!(!is_busy_after_departures_from(json!({"spec": {"taints": [taint]}})));
}

#[test]
fn a_pool_that_keeps_buying_nodes_buys_ahead_and_one_burst_does_not() {
    let purchase_after = |ages: [i64; 3]| {
        let mut world = full_fleet(&json!({}));
        for (node, age) in ["a", "b", "c"].into_iter().zip(ages) {
            world.run(
                node,
                "large",
                json!({}),
                json!({"metadata": {"creationTimestamp": at(-age)}}),
            );
        }
        world.provisioner = planner(&world).provisioner(at(0));
        purchase(&mut world)
    };
    assert_eq!(purchase_after([20, 40, 60]), ["new large: new"]);
    assert_eq!(purchase_after([20, 30, 40]), ["new small: new"]);
    assert_eq!(purchase_after([20, 40, 300]), ["new small: new"]);
}
