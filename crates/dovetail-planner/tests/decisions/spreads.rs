//! Spreads in which the node that is being drained is a domain.

use dovetail_api::labels::{HOSTNAME, ZONE};
use serde_json::{Value, json};

use crate::executor_rig::Rig;
use crate::fleet::{budget, condition, replica};
use crate::world::*;

fn over_hosts(nodes: usize, patch: Value) -> World {
    let mut world = World::disrupting(json!({"budgets": [{"nodes": "1"}]}));
    let spec = json!({"spec": {"topologySpreadConstraints": spread(HOSTNAME, "web", patch)}});
    for node in (0..nodes).map(|index| format!("n{index}")) {
        world.run_web(&node, "small", 0);
        world.add(&replica(&format!("web-{node}"), "100m", &node, spec.clone()));
    }
    world
}

#[test]
fn hosts_are_merged_only_if_the_spread_does_not_count_the_one_that_drains() {
    let moves = |patch| over_hosts(4, patch).assess().moves().len();
    assert_eq!(moves(json!({})), 0);
    assert_eq!(moves(json!({"nodeTaintsPolicy": "Honor", "minDomains": 3})), 1);
    assert_eq!(moves(json!({"nodeTaintsPolicy": "Honor", "minDomains": 4})), 0);
}

#[test]
fn a_host_with_no_replica_holds_the_spread_back_even_if_it_takes_none() {
    let mut world = over_hosts(4, json!({"nodeTaintsPolicy": "Honor"}));
    assert_ne!(world.assess().moves(), []);
    assert_eq!(world.add(&node("full", "0", json!({}))).assess().moves(), []);
}

/// A replica in each of three zones, of which the pool no longer allows the last.
fn with_zone_removed(claim_patch: Value, spread_patch: Value) -> Rig {
    let mut world = World::new();
    world.add(&default_pool(json!({"requirements": [expression(ZONE, "In", &["a", "b"])]})));
    let spec = json!({"spec": {"topologySpreadConstraints": spread(ZONE, "web", spread_patch)}});
    let pods = ["a", "b", "c"].map(|zone| {
        let claim_patch = if zone == "c" { claim_patch.clone() } else { json!({}) };
        world.run(zone, "small", json!({"metadata": {"labels": {ZONE: zone}}}), claim_patch);
        replica(&format!("web-{zone}"), "500m", zone, spec.clone())
    });
    Rig::new(world, pods)
}

fn drifted() -> Value {
    let conditions = [condition("Initialized", LONG_AGO), condition("Drifted", LONG_AGO)];
    json!({"status": {"conditions": conditions}})
}

#[test]
fn the_last_node_of_a_zone_goes_without_waiting_for_a_pod_that_cannot_start_before() {
    assert_eq!(with_zone_removed(json!({}), json!({})).world.assess().moves(), []);

    let mut rig = with_zone_removed(drifted(), json!({}));
    assert!(rig.start().until("delete c") < 30);
    assert!(rig.times("evict").is_empty());

    let mut rig = with_zone_removed(drifted(), json!({"nodeTaintsPolicy": "Honor"}));
    assert!(rig.start().until("evict web-c") < rig.until("delete c"));
}

#[test]
fn the_pods_of_a_deleted_node_are_planned_for_the_zones_that_will_be_left() {
    let deleted = json!({"metadata": {"deletionTimestamp": LONG_AGO}});
    assert_eq!(outline(&with_zone_removed(deleted, json!({})).world.decide()), ["a: web-c"]);
}

#[test]
fn only_the_pods_that_the_zone_holds_back_stop_with_its_node_and_only_if_they_can_be_spared() {
    let spreading =
        |key, app| json!({"spec": {"topologySpreadConstraints": spread(key, app, json!({}))}});
    let mut world = with_zone_removed(drifted(), json!({})).world;
    world.add(&replica("api-c", "100m", "c", spreading(HOSTNAME, "api")));
    let assessment = world.assess();
    let deferred = assessment.moves()[0].transfers.iter().filter(|it| it.is_deferred);
    assert_eq!(Vec::from_iter(deferred.map(|it| it.pod.name())), ["web-c"]);

    let mut add = |names: &[&str]| {
        for name in names {
            world.add(&replica(name, "100m", &name[4..5], spreading(ZONE, "web")));
        }
        world.clone()
    };
    let is_held = |world: &World, why: &str| world.verdicts().contains(&format!("c stays: {why}"));
    assert!(is_held(&add(&["web-a2", "web-b2", "web-c2"]), "TooFewReady"));
    let mut larger = add(&["web-a3", "web-b3"]);
    assert!(!is_held(&larger, "TooFewReady"));
    assert!(is_held(larger.add(&budget("web", "web", 1)), "PodDisruptionBudget"));
}

#[test]
fn the_last_node_of_a_zone_stays_if_its_budget_stops_sparing_all_its_pods_during_the_move() {
    let spec = json!({"spec": {"topologySpreadConstraints": spread(ZONE, "web", json!({}))}});
    for (allowed, end) in [(2, "delete c"), (1, "keep c")] {
        let mut rig = with_zone_removed(drifted(), json!({}));
        for name in ["web-a2", "web-b2", "web-c2", "web-a3", "web-b3"] {
            rig.put(replica(name, "100m", &name[4..5], spec.clone()));
        }
        rig.world.add(&budget("web", "web", 2));
        rig.start().world.add(&budget("web", "web", allowed));
        rig.until(end);
        assert!(rig.times("evict").is_empty());
    }
}
