//! The cluster in memory, with no autoscaler.

#![cfg(test)]

use std::collections::BTreeMap;
use std::time::Duration;

use dovetail_cloud::ClassKind;
use dovetail_sim::world::resource::{DAEMON_SETS, DEPLOYMENTS, NODES};
use dovetail_sim::world::{Cloud, Hooks, Key, World};
use jiff::Timestamp;
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";

struct Quiet;

impl Hooks for Quiet {}

/// Nodes of four processors, each in the zone of its name's first letter.
fn world(nodes: &[&str]) -> World {
    let cloud = Cloud::new(ClassKind::new("example.com", "Class"), BTreeMap::new());
    let mut world = World::new(cloud, Timestamp::UNIX_EPOCH, 0);
    for name in nodes {
        let status = json!({
            "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "20"},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        let metadata = json!({"name": name, "labels": {HOST: name, ZONE: name[..1]}});
        world.store.create(NODES, json!({"metadata": metadata, "status": status}));
    }
    world
}

async fn run(world: &mut World) {
    for _ in 0..5 {
        world.tick(&mut Quiet);
        tokio::time::advance(Duration::from_secs(1)).await;
    }
}

/// Runs a workload whose pods request one processor, and have these fields besides.
async fn deploy(world: &mut World, resource: &str, name: &str, replicas: usize, mut spec: Value) {
    spec["containers"] = json!([{"name": "app", "resources": {"requests": {"cpu": "1"}}}]);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    let metadata = json!({"namespace": "default", "name": name});
    world.store.create(
        resource,
        json!({"metadata": metadata, "spec": {"replicas": replicas, "template": template}}),
    );
    run(world).await;
}

/// Where an app's pods are, in order. One that has no node is at `-`.
fn places(world: &World, app: &str) -> String {
    let pods = world.store.pods().filter(|pod| pod.labels["app"] == app);
    let mut places: Vec<_> = pods.map(|pod| pod.node.as_deref().unwrap_or("-")).collect();
    places.sort_unstable();
    places.join(" ")
}

fn near(rule: &str, app: &str, key: &str) -> Value {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {rule: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[tokio::test(start_paused = true)]
async fn replicas_are_spread_by_default_and_wait_when_nodes_are_full() {
    for (replicas, expected) in [(2, "a1 b1"), (9, "- a1 a1 a1 a1 b1 b1 b1 b1")] {
        let mut world = world(&["a1", "b1"]);
        deploy(&mut world, DEPLOYMENTS, "web", replicas, json!({})).await;
        assert_eq!(places(&world, "web"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_taint_that_is_only_preferred_gives_way_once_other_nodes_are_full() {
    let mut world = world(&["a1", "b1"]);
    let taints = json!({"spec": {"taints": [{"key": "avoid", "effect": "PreferNoSchedule"}]}});
    world.store.merge(NODES, &Key::cluster("a1"), &taints);
    deploy(&mut world, DEPLOYMENTS, "web", 5, json!({})).await;
    assert_eq!(places(&world, "web"), "a1 b1 b1 b1 b1");
}

#[tokio::test(start_paused = true)]
async fn affinity_and_anti_affinity_bind_both_sides() {
    let mut world = world(&["a1", "a2", "b1"]);
    let mut loner = near("podAntiAffinity", "web", ZONE);
    loner["nodeSelector"] = json!({HOST: "a1"});
    deploy(&mut world, DEPLOYMENTS, "loner", 1, loner).await;
    deploy(&mut world, DEPLOYMENTS, "web", 2, json!({})).await;
    deploy(&mut world, DEPLOYMENTS, "cache", 3, near("podAffinity", "web", HOST)).await;
    assert_eq!([places(&world, "web"), places(&world, "cache")], ["b1 b1", "- b1 b1"]);
}

#[tokio::test(start_paused = true)]
async fn a_spread_counts_a_zone_that_is_closed() {
    let mut world = world(&["a1", "b1"]);
    world.store.merge(NODES, &Key::cluster("b1"), &json!({"spec": {"unschedulable": true}}));
    let spread = json!({
        "maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    });
    deploy(&mut world, DEPLOYMENTS, "web", 3, json!({"topologySpreadConstraints": [spread]})).await;
    deploy(&mut world, DAEMON_SETS, "agent", 0, json!({})).await;
    assert_eq!([places(&world, "web"), places(&world, "agent")], ["- a1 a1", "a1 b1"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_preempts_as_few_as_it_needs() {
    let mut world = world(&["a1"]);
    deploy(&mut world, DEPLOYMENTS, "web", 4, json!({})).await;
    deploy(
        &mut world,
        DEPLOYMENTS,
        "urgent",
        1,
        json!({"priorityClassName": "system-cluster-critical"}),
    )
    .await;
    assert_eq!([places(&world, "web"), places(&world, "urgent")], ["- a1 a1 a1", "a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_set_scales_in_from_the_most_crowded_node_unless_deletion_costs_say_otherwise() {
    for (cost, expected) in [("0", "a1 b1"), ("-1", "a1 a1")] {
        let mut world = world(&["a1", "b1"]);
        deploy(&mut world, DEPLOYMENTS, "filler", 3, json!({"nodeSelector": {HOST: "b1"}})).await;
        deploy(&mut world, DEPLOYMENTS, "web", 3, json!({})).await;
        let lone =
            world.store.pods_on("b1").find(|pod| pod.labels["app"] == "web").unwrap().key.clone();
        let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost});
        world.store.merge("pods", &lone, &json!({"metadata": {"annotations": annotations}}));
        world.store.merge(
            DEPLOYMENTS,
            &Key::new("default", "web"),
            &json!({"spec": {"replicas": 2}}),
        );
        run(&mut world).await;
        assert_eq!(places(&world, "web"), expected);
    }
}
