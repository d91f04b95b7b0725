//! The NodeClaims that a decision asks for.

use dovetail_api::labels::{CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, ZONE};
use dovetail_api::{NodeClaim, annotations};
use dovetail_planner::provisioning::Provisioner;
use dovetail_solver::{MinValuesPolicy, Solver};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::catalog::{instance_type, offering};
use crate::world::*;

fn only_claim(world: &mut World) -> NodeClaim {
    let [claim] = world.buy().try_into().unwrap();
    claim
}

fn values<'a>(claim: &'a NodeClaim, key: &str) -> &'a [String] {
    claim.spec.requirements.iter().find(|requirement| requirement.key == key).unwrap().values()
}

fn is_relaxed(claim: &NodeClaim) -> bool {
    claim.metadata.annotations.as_ref().unwrap()[annotations::MIN_VALUES_RELAXED] == "true"
}

fn pool_with_min_types(types: usize) -> dovetail_api::NodePool {
    default_pool(
        json!({"requirements": [{"key": INSTANCE_TYPE, "operator": "Exists", "minValues": types}]}),
    )
}

fn term(instance_types: &[&str], zones: &[&str]) -> Value {
    json!({"matchExpressions": [expression(INSTANCE_TYPE, "In", instance_types), expression(ZONE, "In", zones)]})
}

#[test]
fn a_claim_carries_its_pool_its_alternatives_and_its_requests() {
    let mut world = World::new();
    let requirements =
        json!([expression("tier", "Gt", &["2"]), expression("team", "In", &["a", "b"])]);
    world.add(&default_pool(json!({"requirements": requirements})));
    world.add(&daemon_set("logs", "200m", json!({})));
    let claim = only_claim(world.scale("web", 2, "1", json!({"nodeSelector": {"team": "b"}})));

    let labels = claim.metadata.labels.as_ref().unwrap();
    assert_eq!(
        [&labels[NODE_POOL], &labels["example.com/class"], &labels["team"]],
        ["default", "standard", "b"]
    );
    assert!(labels["tier"].parse::<i64>().unwrap() > 2);
    assert_eq!(claim.metadata.generate_name.as_deref(), Some("default-"));
    assert_eq!(claim.metadata.owner_references.as_ref().unwrap()[0].name, "default");
    assert_eq!(values(&claim, INSTANCE_TYPE), ["large", "medium"]);
    assert_eq!(values(&claim, ZONE), ["a", "b", "c"]);
    assert_eq!(values(&claim, CAPACITY_TYPE), ["on-demand"]);
    assert_eq!(values(&claim, "team"), ["b"]);
    assert_eq!(json!(claim.spec.requests()), json!({"cpu": "2200m", "pods": "3"}));
    assert!(!is_relaxed(&claim));
}

#[test]
fn a_type_that_holds_the_pods_in_some_zones_only_is_not_offered_in_the_others() {
    let mut world = World::new();
    world.add(&daemon_set("gateway", "1", json!({"nodeSelector": {ZONE: "b"}})));
    let claim = only_claim(world.scale("web", 1, "1500m", json!({})));
    assert_eq!(values(&claim, INSTANCE_TYPE), ["large", "medium", "small"]);
    assert_eq!(values(&claim, ZONE), ["a", "c"]);
}

#[test]
fn an_offering_label_is_named_when_zone_and_capacity_type_cannot_tell_offerings_apart() {
    let mut world = World::new();
    let rack = |name| offering("a", "on-demand", 10).with_labels([("rack", name)]);
    world.types = vec![instance_type("small", 2, 10).with_offerings([
        rack("1"),
        rack("2"),
        offering("a", "on-demand", 10),
    ])];
    let racks = |spec| {
        let claim = only_claim(world.clone().scale("web", 1, "1", spec));
        let on_rack =
            claim.spec.requirements.iter().filter(|requirement| requirement.key == "rack");
        on_rack.map(|r| format!("{} {:?}", r.operator, r.values())).collect::<Vec<_>>()
    };
    assert!(racks(json!({})).is_empty());
    assert_eq!(racks(json!({"nodeSelector": {"rack": "2"}})), [r#"In ["2"]"#]);
    let not_first =
        node_affinity(json!([{"matchExpressions": [expression("rack", "NotIn", &["1"])]}]));
    assert_eq!(racks(json!({"affinity": not_first})), [r#"NotIn ["1"]"#]);
}

#[test]
fn min_values_are_kept_by_giving_up_zones() {
    let mut world = World::new();
    world.add(&pool_with_min_types(3));
    for (name, zone) in [("b", "b"), ("c", "c")] {
        world.add(&daemon_set(
            name,
            "4",
            json!({"nodeSelector": {ZONE: zone, INSTANCE_TYPE: "medium"}}),
        ));
    }
    let claim = only_claim(world.scale("web", 1, "1", json!({})));
    assert_eq!(values(&claim, INSTANCE_TYPE), ["large", "medium", "small"]);
    assert_eq!(values(&claim, ZONE), ["a"]);
    assert!(!is_relaxed(&claim));
}

#[test]
fn min_values_out_of_reach_refuse_the_pod_or_are_lowered_and_marked() {
    let mut world = World::new();
    world.add(&pool_with_min_types(3)).scale("web", 1, "3", json!({}));
    assert!(refusal(&world.decide()).contains("minValues"));

    world.provisioner = Provisioner::new()
        .with_solver(Solver::new().with_min_values_policy(MinValuesPolicy::BestEffort));
    let claim = only_claim(&mut world);
    assert!(is_relaxed(&claim));
    let types = claim
        .spec
        .requirements
        .iter()
        .find(|requirement| requirement.key == INSTANCE_TYPE)
        .unwrap();
    assert_eq!((types.values().len(), types.min_values), (2, Some(2)));
}

#[test]
fn whatever_a_claim_can_launch_as_is_one_of_the_solvers_choices() {
    const NAMES: [&str; 5] = ["t0", "t1", "t2", "t3", "t4"];
    let mut narrowed = 0;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new();
        let sites =
            ["a", "b", "c"].into_iter().flat_map(|zone| [(zone, "spot"), (zone, "on-demand")]);
        world.types = Vec::from(NAMES.map(|name| {
            let offered = rng.choose_multiple(sites.clone(), 4);
            let offerings: Vec<_> =
                offered.iter().map(|(zone, kind)| offering(zone, kind, rng.i64(5..30))).collect();
            instance_type(name, rng.i64(2..5), 0).with_offerings(offerings)
        }));
        for name in ["one", "two", "three"] {
            let affinity = node_affinity(json!([term(
                &rng.choose_multiple(NAMES, 2),
                &rng.choose_multiple(["a", "b", "c"], 1)
            )]));
            world.add(&daemon_set(name, "1500m", json!({"affinity": affinity})));
        }
        world.add(&daemon_set("spot", "500m", json!({"nodeSelector": {CAPACITY_TYPE: "spot"}})));
        let decision =
            world.scale("web", 4, &format!("{}m", rng.u32(300..1800)), json!({})).decide();

        for launch in decision.launches() {
            let valid: Vec<_> = (launch.node().choices().iter())
                .map(|choice| {
                    (
                        choice.instance_type(decision.problem()).name(),
                        choice.offering(decision.problem()),
                    )
                })
                .collect();
            let allowed = dovetail_cloud::choices(&launch.node_claim(), &world.types).unwrap();
            assert_eq!(allowed[0].offering.price(), launch.price(), "seed {seed}");
            assert!(
                allowed.iter().all(|c| valid.contains(&(c.instance_type.name(), c.offering))),
                "seed {seed}"
            );
            narrowed += usize::from(allowed.len() < valid.len());
        }
    }
    assert!(narrowed > 20, "only {narrowed} sets of choices were not products already");
}
