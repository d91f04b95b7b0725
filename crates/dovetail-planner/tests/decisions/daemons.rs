//! The room that DaemonSets take.

use dovetail_api::labels::{INITIALIZED, ZONE};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::world::*;

fn daemon_pod(cpu: &str, metadata: Value) -> Pod {
    let owned = json!({"ownerReferences": owned_by("apps/v1", "DaemonSet", "logs")});
    let pinned =
        node_affinity(json!([{"matchFields": [expression("metadata.name", "In", &["one"])]}]));
    let spec = json!({"nodeName": "one", "affinity": pinned});
    pod("logs-x", cpu, json!({"metadata": object::<Value>(owned, metadata), "spec": spec}))
}

/// The CPU that a claim asks for, for a pod of 100m and its daemons.
fn claimed_cpu(world: &World) -> String {
    let claims = world.clone().scale("web", 1, "100m", json!({})).buy();
    claims[0].spec.requests().unwrap()["cpu"].0.clone()
}

#[test]
fn a_daemon_counts_on_the_new_nodes_that_suit_it() {
    for (spec, cpu) in [
        (json!({}), "600m"),
        (json!({"containers": [{"name": "c", "resources": {"limits": {"cpu": "700m"}}}]}), "800m"),
        (json!({"nodeSelector": {INITIALIZED: "true"}}), "600m"),
        (json!({"nodeSelector": {"team": "other"}}), "100m"),
    ] {
        assert_eq!(
            claimed_cpu(World::new().add(&daemon_set("logs", "500m", spec.clone()))),
            cpu,
            "{spec}"
        );
    }
}

#[test]
fn a_daemon_that_cannot_be_planned_for_is_warned_of() {
    let mut world = World::new();
    world.add(&daemon_set("dra", "500m", json!({"resourceClaims": [{"name": "nic"}]})));
    world.add(&daemon_set("odd", "200m", json!({"tolerations": [{"operator": "Gt"}]})));
    assert_eq!(claimed_cpu(&world), "300m");
    let decision = world.decide();
    assert!(decision.warnings()[0].starts_with("DaemonSet default/dra gets no room"));
    assert!(decision.warnings()[1].starts_with("DaemonSet default/odd may get the wrong room"));
}

#[test]
fn a_real_pod_corrects_the_template_until_the_template_changes() {
    let set = |cpu, generation: &str| {
        let annotations = json!({"deprecated.daemonset.template.generation": generation});
        object::<DaemonSet>(
            json!(daemon_set("logs", cpu, json!({}))),
            json!({"metadata": {"annotations": annotations}}),
        )
    };
    let first_generation =
        json!({"labels": {"pod-template-generation": "1"}, "creationTimestamp": LONG_AGO});
    let sample = daemon_pod("300m", first_generation);
    let mut world = World::new();
    world.add(&sample).add(&daemon_pod("1", json!({"name": "older"})));
    assert_eq!(claimed_cpu(&world), "100m");
    assert_eq!(claimed_cpu(world.add(&set("500m", "1"))), "400m");

    world.cluster.remove(&sample);
    assert_eq!(claimed_cpu(&world), "400m");
    assert_eq!(claimed_cpu(world.add(&set("500m", "2"))), "600m");
    assert_eq!(claimed_cpu(world.add(&set("0", "3"))), "400m");
    world.cluster.remove(&set("0", "3"));
    assert_eq!(claimed_cpu(&world), "100m");
}

#[test]
fn a_node_keeps_room_for_a_daemon_once_whether_or_not_it_is_bound() {
    let mut world = World::new();
    world.add(&node("one", "2", json!({}))).add(&daemon_set("logs", "1", json!({})));
    world.add(&daemon_set("elsewhere", "1", json!({"nodeSelector": {ZONE: "z"}})));
    world.scale("web", 2, "600m", json!({}));
    let on_node = |world: &World| world.decide().existing()[0].pods.len();
    assert_eq!((world.cluster.awaits_daemons("one"), on_node(&world)), (true, 1));
    world.add(&daemon_pod("1", json!({})));
    assert_eq!((world.cluster.awaits_daemons("one"), on_node(&world)), (false, 1));
}

#[test]
fn daemons_tolerate_a_cordon_but_not_other_taints() {
    let mut world = World::new();
    world.add(&daemon_set("logs", "1", json!({})));
    world.add(&node("cordoned", "2", json!({"spec": {"unschedulable": true}})));
    world.add(&node(
        "tainted",
        "2",
        json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}),
    ));
    assert!(world.cluster.awaits_daemons("cordoned"));
    assert!(!world.cluster.awaits_daemons("tainted"));
}

#[test]
fn an_unbound_daemon_already_holds_its_port() {
    let spec =
        json!({"containers": [{"name": "c", "ports": [{"containerPort": 1, "hostPort": 9100}]}]});
    let mut world = World::new();
    world.add(&node("one", "2", json!({}))).add(&daemon_set("exporter", "0", spec.clone()));
    assert!(refusal(&world.scale("web", 1, "1", spec).decide()).contains("9100/TCP"));
}
