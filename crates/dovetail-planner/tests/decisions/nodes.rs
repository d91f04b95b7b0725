//! Room on machines that are running, starting or leaving.

use dovetail_api::labels::ZONE;
use dovetail_api::taints;
use dovetail_planner::annotations::{CORDON_ANNOTATION, HOLD_TAINT, Nomination};
use dovetail_solver::Quantity;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use crate::world::*;

fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

#[test]
fn dovetails_own_cordon_and_hold_leave_a_node_open_and_others_close_it() {
    let ours = json!({"annotations": {CORDON_ANNOTATION: "true"}});
    let trailing = [taint("node.kubernetes.io/unschedulable")];
    for (patch, is_open) in [
        (json!({}), true),
        (json!({"spec": {"taints": [taint(HOLD_TAINT)]}}), true),
        (json!({"metadata": ours, "spec": {"unschedulable": true, "taints": trailing}}), true),
        (json!({"spec": {"taints": trailing}}), true),
        (json!({"spec": {"unschedulable": true}}), false),
        (json!({"spec": {"taints": [taint("dedicated")]}}), false),
        (json!({"spec": {"taints": [taint("node.kubernetes.io/not-ready")]}}), false),
        (json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}), false),
        (json!({"spec": {"taints": [taints::disrupted()]}}), false),
        (json!({"metadata": {"deletionTimestamp": LONG_AGO}}), false),
    ] {
        let decision = World::new()
            .add(&node("one", "2", patch.clone()))
            .scale("web", 1, "1", json!({}))
            .decide();
        assert_eq!(
            outline(&decision),
            [if is_open { "one: web-0" } else { "new small: web-0" }],
            "{patch}"
        );
    }
}

#[test]
fn bound_nominated_and_terminating_pods_take_room_and_finished_ones_do_not() {
    let bound = json!({"nodeName": "one"});
    for (patch, takes_room) in [
        (json!({"spec": bound}), true),
        (json!({"status": {"nominatedNodeName": "one"}}), true),
        (json!({"spec": bound, "metadata": {"deletionTimestamp": LONG_AGO}}), true),
        (json!({"spec": {"nodeName": "one", "tolerations": [{"operator": "Gt"}]}}), true),
        (json!({"spec": bound, "status": {"phase": "Succeeded"}}), false),
    ] {
        let mut world = World::new();
        world.add(&pod("first", "1500m", patch.clone())).add(&node("one", "2", json!({})));
        assert_eq!(
            world.scale("web", 1, "1", json!({})).decide().launches().len(),
            usize::from(takes_room),
            "{patch}"
        );
    }
}

#[test]
fn the_pods_of_a_leaving_node_that_will_come_back_get_new_room() {
    let mut world = World::new();
    world.add(&node("old", "8", json!({"spec": {"taints": [taints::disrupted()]}})));
    for (name, metadata) in [
        ("web", json!({})),
        ("pinned", json!({"annotations": {"karpenter.sh/do-not-disrupt": "true"}})),
        ("evicted", json!({"deletionTimestamp": LONG_AGO})),
        (
            "db",
            json!({"deletionTimestamp": LONG_AGO, "ownerReferences": owned_by("apps/v1", "StatefulSet", "db")}),
        ),
        ("daemon", json!({"ownerReferences": owned_by("apps/v1", "DaemonSet", "logs")})),
        ("static", json!({"ownerReferences": owned_by("v1", "Node", "old")})),
    ] {
        world.add(&pod(name, "100m", json!({"metadata": metadata, "spec": {"nodeName": "old"}})));
    }
    assert_eq!(outline(&world.decide()), ["new small: db web"]);
    world.buy();
    assert_eq!(outline(&world.decide()), ["claim-1: db web"]);
}

#[test]
fn a_pod_that_its_budgets_never_release_gets_no_new_room() {
    let budget = |name: &str, spec: Value| -> PodDisruptionBudget {
        let selector = json!({"matchLabels": {"app": "web"}});
        object(
            json!({"metadata": {"name": name}, "spec": {"selector": selector}}),
            json!({"spec": spec}),
        )
    };
    let lenient = json!({"maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    for (spec, ready, launches) in [
        (json!({"maxUnavailable": 1}), "True", 1),
        (json!({"maxUnavailable": 0}), "False", 0),
        (json!({"maxUnavailable": "0%"}), "True", 0),
        (json!({"minAvailable": "100%"}), "True", 0),
        (json!({"maxUnavailable": 0, "selector": null}), "True", 1),
        (lenient.clone(), "True", 0),
        (lenient, "False", 1),
    ] {
        let mut world = World::new();
        world.add(&node("old", "8", json!({"metadata": {"deletionTimestamp": LONG_AGO}})));
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        world.add(&pod("web", "1", json!({"spec": {"nodeName": "old"}, "status": status})));
        world.add(&budget("first", spec.clone()));
        assert_eq!(world.decide().launches().len(), launches, "{spec}");

        world.add(&budget("first", json!({}))).add(&budget("second", json!({})));
        assert_eq!(world.decide().launches().len(), 0);
        world.cluster.remove(&budget("second", json!({})));
        assert_eq!(world.decide().launches().len(), 1);
    }
}

#[test]
fn a_moving_pod_does_not_stand_in_its_own_replacements_way() {
    let mut world = World::new();
    world.add(&node("old", "8", json!({"metadata": {"deletionTimestamp": LONG_AGO}})));
    let affinity = pod_rule("podAntiAffinity", ZONE, "db", json!({}));
    world.scale(
        "db",
        1,
        "1",
        json!({"nodeName": "old", "nodeSelector": {ZONE: "a"}, "affinity": affinity}),
    );
    assert_eq!(zones(&world.decide()), ["a"]);

    let spec = json!({"nodeSelector": {ZONE: "a"}, "affinity": affinity});
    let evicted = json!({"name": "db-0", "deletionTimestamp": LONG_AGO});
    world.add(&pod("db", "1", json!({"metadata": evicted, "spec": object::<Value>(spec.clone(), json!({"nodeName": "old"}))})));
    world.add(&pod("db", "1", json!({"spec": spec})));
    assert_eq!(zones(&world.decide()), ["a"]);
}

#[test]
fn startup_and_transient_taints_count_only_once_a_node_has_initialized() {
    let mut world = World::new();
    world.add(&default_pool(json!({"startupTaints": [taint("cni")]}))).scale(
        "web",
        1,
        "1",
        json!({}),
    );
    let mut claim = world.launch_one();
    let mut node = world.join(&claim, &[]);
    let starting: Vec<_> =
        ["cni", "readiness.k8s.io/network"].map(|key| object(taint(key), json!({}))).into();
    node.spec.as_mut().unwrap().taints.as_mut().unwrap().extend(starting.clone());
    assert_eq!(outline(&world.add(&node).decide()), ["node-1: web-0"]);

    world.initialize(&mut claim, &mut node);
    node.spec.as_mut().unwrap().taints = Some(starting);
    assert_eq!(outline(&world.add(&node).decide()), ["new small: web-0"]);
}

#[test]
fn a_claims_taints_hold_before_its_node_has_them() {
    let mut world = World::new();
    world.add(&default_pool(json!({"taints": [taint("gpu")]})));
    let claim =
        world.scale("job", 1, "100m", json!({"tolerations": [{"key": "gpu"}]})).launch_one();
    world.scale("web", 1, "100m", json!({}));
    assert_eq!(outline(&world.decide()), ["claim-1: job-0", "unplanned: web-0"]);
    world.join(&claim, &[]);
    assert_eq!(outline(&world.decide()), ["node-1: job-0", "unplanned: web-0"]);
}

#[test]
fn a_device_that_is_not_reported_yet_is_expected_until_the_node_initializes() {
    let mut world = World::new();
    let room = world.types[0].allocatable().clone().with("gpu", Quantity::from_units(1));
    world.types[0] = world.types[0].clone().with_allocatable(room);
    let mut claim = world.scale("job", 1, "1", json!({"overhead": {"gpu": "1"}})).launch_one();
    let mut node = world.join(&claim, &[("gpu", "1")]);
    assert_eq!(outline(&world.decide()), ["node-1: job-0"]);
    world.initialize(&mut claim, &mut node);
    assert_eq!(outline(&world.decide()), ["new small: job-0"]);
}

#[test]
fn a_node_that_joins_before_its_claim_is_seen_to_launch_is_not_counted_twice() {
    let mut world = World::new();
    let [mut claim] = world.scale("web", 1, "1", json!({})).buy().try_into().unwrap();
    let stale = claim.clone();
    world.launch(&mut claim);
    let mut node = world.join(&claim, &[]);
    node.metadata.labels = claim.metadata.labels.clone();
    world.add(&node).add(&stale);
    assert_eq!(world.cluster.pool_usage("default").to_string(), "nodes=1");
    assert_eq!(outline(&world.decide()), ["claim-1: web-0"]);
}

#[test]
fn a_reused_node_name_does_not_join_the_new_machine_to_the_old_claim() {
    let mut world = World::new();
    let mut dead_claim = world.scale("web", 1, "1", json!({})).launch_one();
    let mut dead_node = world.join(&dead_claim, &[]);
    dead_node.metadata.uid = Some("dead".into());
    world.initialize(&mut dead_claim, &mut dead_node);
    world.cluster.remove(&dead_node);

    // A claim that has lost its node offers no room.
    let claim = world.launch_one();
    let node = world.join(&claim, &[]);
    world.cluster.remove(&node);
    world
        .add(&object::<Node>(json!(node), json!({"metadata": {"name": "node-1", "uid": "alive"}})));

    world.add(&object::<dovetail_api::NodeClaim>(
        json!(dead_claim),
        json!({"metadata": {"deletionTimestamp": LONG_AGO}}),
    ));
    world.cluster.remove(&dead_node);
    let decision = world.decide();
    assert_eq!(outline(&decision), ["node-1: web-0"]);
    assert_eq!(decision.existing()[0].claim.as_deref(), Some("claim-2"));
}

#[test]
fn a_claim_without_a_nomination_holds_what_it_requests() {
    let mut world = World::new();
    let [mut claim] = world.scale("web", 2, "900m", json!({})).buy().try_into().unwrap();
    claim.metadata.annotations.as_mut().unwrap().remove(Nomination::ANNOTATION);
    world.add(&claim).scale("web", 3, "900m", json!({}));
    let decision = world.decide();
    assert_eq!((decision.existing()[0].pods.len(), decision.launches().len()), (2, 1));
}
