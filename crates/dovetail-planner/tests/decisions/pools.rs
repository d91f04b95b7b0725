//! Which pools launch, and how far.

use std::collections::BTreeMap;

use dovetail_api::NodePool;
use dovetail_api::labels::{INSTANCE_TYPE, REGION};
use dovetail_planner::provisioning::Provisioner;
use dovetail_solver::Solver;
use serde_json::json;

use crate::catalog::instance_type;
use crate::world::*;

#[test]
fn a_broken_pool_is_skipped_with_a_reason_while_others_carry_on() {
    let restricted = json!({"requirements": [expression("kubernetes.io/hostname", "Exists", &[])]});
    for (patch, expected) in [
        (json!({"spec": null}), "spec"),
        (json!({"spec": {"template": {"spec": restricted}}}), "kubernetes.io/hostname"),
        (json!({"spec": {"limits": {"cpu": "plenty"}}}), "spec.limits.cpu"),
        (json!({"spec": {"replicas": 3}}), "static pools"),
        (json!({"metadata": {"deletionTimestamp": LONG_AGO}}), "being deleted"),
    ] {
        let mut world = World::new();
        world.add(&pool("broken", patch)).scale("web", 1, "1", json!({})).scale(
            "huge",
            1,
            "64",
            json!({}),
        );
        let decision = world.decide();
        assert_eq!(
            decision.launches().map(|launch| launch.pool()).collect::<Vec<_>>(),
            ["default"]
        );
        let [skipped] = decision.skipped_pools() else { panic!("{expected}") };
        assert!(skipped.name == "broken" && skipped.reason.contains(expected), "{skipped}");
        assert!(refusal(&decision).ends_with(&skipped.to_string()));
    }
}

#[test]
fn a_pool_that_is_given_no_types_is_skipped() {
    let mut world = World::new();
    world.scale("web", 1, "1", json!({}));
    let decision = world.provisioner.decide(&world.cluster, &BTreeMap::new());
    assert!(
        refusal(&decision)
            .ends_with("pool default is skipped: it or its Class standard is not ready")
    );
    world.cluster.remove_named::<NodePool>("", "default");
    assert!(world.decide().skipped_pools().is_empty());
}

#[test]
fn the_heavier_pool_wins_though_it_costs_more() {
    let large = json!({"requirements": [expression(INSTANCE_TYPE, "In", &["large"])]});
    let mut world = World::new();
    world.add(&pool("heavy", json!({"spec": {"weight": 10, "template": {"spec": large}}})));
    assert_eq!(outline(&world.scale("web", 1, "1", json!({})).decide()), ["new large: web-0"]);
}

#[test]
fn a_label_that_only_the_provider_can_set_is_never_made_up() {
    for (key, launches) in [(REGION, 0), ("example.com/gpu-name", 0), ("team", 1)] {
        let mut world = World::new();
        world.add(&default_pool(json!({"requirements": [expression(key, "In", &["x"])]})));
        assert_eq!(
            world.scale("web", 1, "1", json!({})).decide().launches().len(),
            launches,
            "{key}"
        );
    }
}

#[test]
fn limits_count_machines_at_every_stage_until_they_leave() {
    for limits in [json!({"cpu": "3"}), json!({"nodes": "1"})] {
        let mut world = World::new();
        world.types.truncate(1);
        world.add(&pool("default", json!({"spec": {"limits": limits}}))).scale(
            "web",
            2,
            "1500m",
            json!({}),
        );
        let is_at_limit = |world: &World| {
            refusal(&world.decide()).contains("limit") && world.decide().launches().len() == 0
        };

        let [mut claim] = world.buy().try_into().unwrap();
        assert!(is_at_limit(&world));
        world.launch(&mut claim);
        assert!(is_at_limit(&world));
        let mut node = world.join(&claim, &[]);
        assert!(is_at_limit(&world));
        world.initialize(&mut claim, &mut node);
        assert!(is_at_limit(&world));
        assert_eq!(
            world.cluster.pool_usage("default").to_string(),
            "cpu=2, memory=8Gi, nodes=1, pods=110"
        );

        node.spec.as_mut().unwrap().taints = Some(vec![dovetail_api::taints::disrupted()]);
        assert!(is_at_limit(world.add(&node)), "its move may yet be cancelled");
        assert_eq!(world.cluster.pool_usage("default").to_string(), "nodes=0");
        claim.metadata.deletion_timestamp = claim.metadata.creation_timestamp.clone();
        assert_eq!(world.add(&claim).decide().launches().len(), 1);
    }
}

#[test]
fn an_unlaunched_claim_is_charged_the_largest_type_it_could_become() {
    let mut world = World::new();
    world.add(&pool("default", json!({"spec": {"limits": {"cpu": "8"}}}))).scale(
        "web",
        1,
        "1500m",
        json!({}),
    );
    let [mut claim] = world.buy().try_into().unwrap();
    assert_eq!(
        dovetail_cloud::choices(&claim, &world.types).unwrap().last().unwrap().instance_type.name(),
        "large"
    );
    assert!(refusal(&world.scale("more", 1, "1500m", json!({})).decide()).contains("limit"));
    world.launch(&mut claim);
    assert_eq!(outline(&world.decide()), ["claim-1: web-0", "new small: more-0"]);
}

#[test]
fn without_steering_the_plan_is_first_fit() {
    let mut world = World::new();
    world.types = vec![instance_type("small", 2, 10), instance_type("expensive", 8, 100)];
    world.scale("web", 3, "1500m", json!({}));
    assert_eq!(world.decide().launches().len(), 3);
    world.provisioner = Provisioner::new().with_steering(false);
    let decision = world.decide();
    assert_eq!(outline(&decision), ["new expensive: web-0 web-1 web-2"]);
    assert_eq!(*decision.plan(), Solver::new().first_fit(decision.problem()));
}
