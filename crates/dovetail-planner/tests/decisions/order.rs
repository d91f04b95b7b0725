//! Moves whose end is valid, but in which a replacement pod's rules count pods that have yet to go.

use dovetail_api::labels::{ARCH, HOSTNAME, ZONE};
use dovetail_planner::disruption::Destination;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use crate::executor_rig::{Rig, deployed, protected};
use crate::fleet::{budget, condition, replica};
use crate::world::*;

fn rule(kind: &str, key: &str, app: &str) -> Value {
    json!({"spec": {"affinity": pod_rule(kind, key, app, json!({}))}})
}

fn spreading(key: &str, app: &str, patch: Value) -> Value {
    json!({"spec": {"topologySpreadConstraints": spread(key, app, patch)}})
}

fn only_in(zone: &str, patch: Value) -> Value {
    object(patch, json!({"spec": {"nodeSelector": {ZONE: zone}}}))
}

fn zone(zone: &str) -> Value {
    json!({"metadata": {"labels": {ZONE: zone}}})
}

fn drifted(spec: Value) -> Value {
    let conditions = [condition("Initialized", LONG_AGO), condition("Drifted", LONG_AGO)];
    json!({"spec": spec, "status": {"conditions": conditions}})
}

/// It lets the app's only pod be surged.
fn deployment(app: &str) -> Deployment {
    let spec = json!({"replicas": 1, "selector": {}, "template": {}});
    object(json!({"metadata": {"name": app}, "spec": spec}), json!({}))
}

/// Node `old` in zone `a`, and the empty `x` and `y`, which stay, in zones `a` and `b`.
fn world(old_claim: Value) -> World {
    let mut world = World::disrupting(json!({}));
    world.run("old", "large", json!({}), old_claim);
    for (name, at) in [("x", "a"), ("y", "b")] {
        world.run(name, "large", object(protected(), zone(at)), json!({}));
    }
    world
}

fn verdict(world: &World, pods: &[Pod]) -> String {
    let mut verdicts = pods.iter().fold(&mut world.clone(), World::add).verdicts();
    verdicts.retain(|verdict| verdict.contains("old"));
    verdicts.join(", ")
}

/// The evictions and releases until `old` is deleted. Those of one second are joined by `+`.
fn steps(rig: &mut Rig) -> Vec<String> {
    rig.start().until("delete old");
    let steps =
        rig.log.iter().filter(|(_, it)| it.starts_with("evict") || it.starts_with("release"));
    let steps: Vec<_> = steps.collect();
    let join = |alike: &[&(i64, String)]| Vec::from_iter(alike.iter().map(|it| &*it.1)).join(" + ");
    steps.chunk_by(|a, b| a.0 == b.0).map(join).collect()
}

#[test]
fn a_pod_waits_for_the_pod_that_it_has_affinity_to() {
    for (leader, follower) in [("api-0", "web-0"), ("web-0", "api-0")] {
        let affinity = rule("podAffinity", HOSTNAME, &leader[..3]);
        let pods = [deployed(leader, "old", json!({})), deployed(follower, "old", affinity)];
        let expected = [format!("evict {leader}"), format!("evict {follower}")];
        assert_eq!(steps(&mut Rig::new(world(json!({})), pods)), expected);
    }
}

#[test]
fn pods_that_make_no_difference_to_each_other_go_at_once() {
    let pods = [
        deployed("api-0", "old", only_in("a", spreading(HOSTNAME, "api", json!({})))),
        deployed("db-0", "old", only_in("a", json!({}))),
        deployed("web-0", "old", rule("podAffinity", ZONE, "db")),
    ];
    assert_eq!(steps(&mut Rig::new(world(json!({})), pods)).len(), 1);
}

#[test]
fn a_surge_does_not_hold_back_the_eviction_that_it_waits_for() {
    let mut world = world(json!({}));
    world.add(&deployment("web"));
    let pods = [
        deployed("db-0", "old", json!({})),
        deployed("log-0", "old", json!({})),
        deployed("web-0", "old", rule("podAffinity", HOSTNAME, "db")),
    ];
    let steps = steps(&mut Rig::new(world, pods));
    assert_eq!(steps, ["evict db-0", "release web-0", "evict web-0", "evict log-0"]);
}

#[test]
fn a_pod_waits_until_the_pod_that_it_must_avoid_has_left_the_zone() {
    let shuns = |app| rule("podAntiAffinity", ZONE, app);
    for (api, web) in [(shuns("web"), json!({})), (json!({}), shuns("api"))] {
        let mut world = world(drifted(json!({})));
        world.run("older", "large", zone("c"), drifted(json!({})));
        let pods = [
            deployed("api-0", "older", only_in("a", api)),
            deployed("web-0", "old", only_in("b", web)),
        ];
        let mut rig = Rig::new(world, pods);
        assert!(rig.start().until("evict web-0") < rig.until("evict api-0"));
    }
}

#[test]
fn pods_that_swap_zones_go_together_if_they_can_be_spared_together() {
    let mut world = world(drifted(json!({})));
    world.run("older", "large", zone("b"), drifted(json!({})));
    let pods = [
        deployed("api-0", "older", only_in("a", rule("podAntiAffinity", ZONE, "web"))),
        deployed("web-0", "old", only_in("b", json!({}))),
    ];
    assert_eq!(verdict(&world, &pods), "Drifted old older ->");

    let both = json!({"spec": {"selector": {"matchLabels": null}}});
    world.add(&object::<PodDisruptionBudget>(json!(budget("all", "web", 1)), both));
    assert_eq!(verdict(&world, &pods), "old stays: Unplaceable, older stays: Unplaceable");
}

fn drawn_together(key: &str) -> [Pod; 2] {
    ["web-0", "web-1"].map(|name| deployed(name, "old", rule("podAffinity", key, "web")))
}

#[test]
fn replicas_with_affinity_to_their_own_zone_move_within_it() {
    for other in ["b", "c"] {
        let mut world = World::disrupting(json!({}));
        world.run("old", "large", zone(other), json!({}));
        for (name, at) in [("w", "b"), ("x", "b"), ("y", "c"), ("z", "c")] {
            world.run(name, "large", object(protected(), zone(at)), json!({}));
        }
        let assessment = drawn_together(ZONE).iter().fold(&mut world, World::add).assess();
        let transfers = &assessment.moves()[0].transfers;
        let is_near = |to: &Destination| {
            let near = if other == "b" { ["w", "x"] } else { ["y", "z"] };
            near.map(|name| Destination::Node(name.into())).contains(to)
        };
        assert!(transfers.iter().all(|it| is_near(&it.to)), "{transfers:?}");
    }
}

#[test]
fn replicas_with_affinity_to_their_own_host_go_only_at_a_deadline() {
    let pods = drawn_together(HOSTNAME);
    assert_eq!(verdict(&world(json!({})), &pods), "old stays: Unplaceable");
    assert_eq!(verdict(&world(drifted(json!({}))), &pods), "old stays: TooFewReady");

    let mut rig = Rig::new(world(drifted(json!({"terminationGracePeriod": "20m"}))), pods);
    assert!(rig.start().until("delete old") >= 1200);
    assert!(rig.times("evict").is_empty());
}

#[test]
fn single_replicas_with_affinity_to_each_others_host_do_not_outlast_a_deadline() {
    let mut world = world(drifted(json!({"terminationGracePeriod": "20m"})));
    let term = json!({"labelSelector": {"matchLabels": {"team": "x"}}, "topologyKey": HOSTNAME});
    let patch = json!({
        "metadata": {"labels": {"team": "x"}},
        "spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    });
    // Pods that differ in nothing that the solver sees would be one group.
    let other = object(patch.clone(), json!({"spec": {"priority": 1}}));
    let pods = [deployed("api-0", "old", patch), deployed("web-0", "old", other)];
    assert_eq!(verdict(&world, &pods), "Drifted old ->");
    world.add(&deployment("api")).add(&deployment("web"));
    assert_eq!(verdict(&world, &pods), "Drifted old ->");
}

#[test]
fn a_pod_whose_replacement_pod_cannot_start_beside_it_is_not_surged() {
    let one_at_most = spreading(ARCH, "web", json!({"minDomains": 2}));
    for patch in [one_at_most, rule("podAffinity", HOSTNAME, "web")] {
        let mut world = world(json!({}));
        world.add(&deployment("web"));
        let mut rig = Rig::new(world, [deployed("web-0", "old", patch)]);
        assert!(rig.world.assess().moves()[0].impacts[0].has_gap);
        let guarded = rig.world.clone().add(&budget("web", "web", 0)).clone();
        assert_eq!(verdict(&guarded, &[]), "old stays: PodDisruptionBudget");
        assert_eq!(steps(&mut rig), ["evict web-0"]);
    }
}

#[test]
fn a_spread_that_tells_revisions_apart_does_not_count_a_surged_pod() {
    let by_revision = json!({"minDomains": 2, "matchLabelKeys": ["pod-template-hash"]});
    let mut world = world(json!({}));
    world.add(&deployment("web"));
    let mut rig = Rig::new(world, [deployed("web-0", "old", spreading(ARCH, "web", by_revision))]);
    assert_eq!(steps(&mut rig), ["release web-0", "evict web-0"]);
}

#[test]
fn a_pod_that_follows_one_that_ends_with_the_node_does_so_too_or_keeps_the_node() {
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    let pods = [
        deployed("db-0", "old", tolerant),
        deployed("web-0", "old", rule("podAffinity", HOSTNAME, "db")),
    ];
    assert_eq!(verdict(&world(json!({})), &pods), "old stays: Unplaceable");
    assert_eq!(steps(&mut Rig::new(world(drifted(json!({}))), pods)), [""; 0]);
}

#[test]
fn every_move_of_a_large_fleet_names_its_pods_and_their_workloads() {
    let mut world = World::disrupting(json!({}));
    for number in 0..150 {
        let name = format!("n{number}");
        let pod = replica(&format!("web-{name}"), "1", &name, spreading(ZONE, "web", json!({})));
        world.add(&pod).run(&name, "large", json!({}), json!({}));
    }
    let assessment = world.assess();
    assert!(assessment.moves().len() > 1);
    for one in assessment.moves() {
        let mut retired = Vec::from_iter(one.retired.iter().map(|it| format!("web-{}", it.node)));
        let mut moved = Vec::from_iter(one.transfers.iter().map(|it| it.pod.name()));
        retired.sort();
        moved.sort();
        assert_eq!(moved, retired);
        assert_eq!(Vec::from_iter(one.impacts.iter().map(|it| it.pods)), [moved.len()]);
    }
}
