//! A plan must survive being planned again while its nodes are on their way.

use std::collections::BTreeMap;

use dovetail_api::NodeClaim;
use dovetail_api::labels::{HOSTNAME, ZONE};
use dovetail_planner::annotations::{BindOrder, Nomination};
use dovetail_planner::cluster::Shape;
use fastrand::Rng;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use crate::world::*;

fn shape(app: &str, cpu: &str, spec: Value) -> Shape {
    Shape::of(&pod(app, cpu, json!({"spec": spec})))
}

fn counts(nomination: &Nomination) -> Vec<(Shape, u32)> {
    nomination.entries().iter().map(|entry| (entry.shape, entry.count)).collect()
}

fn annotate(claim: &mut NodeClaim, value: &str) {
    claim
        .metadata
        .annotations
        .as_mut()
        .unwrap()
        .insert(Nomination::ANNOTATION.into(), value.into());
}

#[test]
fn the_annotation_is_versioned_json() {
    let mut claim = World::new().scale("web", 3, "500m", json!({})).launch_one();
    let web = shape("web", "500m", json!({}));
    let expected = format!(r#"{{"version":1,"pods":[{{"shape":"{web}","count":3}}]}}"#);
    assert_eq!(claim.metadata.annotations.as_ref().unwrap()[Nomination::ANNOTATION], expected);
    for damaged in ["", "[]", &expected.replace(":1,", ":2,"), &expected.replace(":3", ":-3")] {
        annotate(&mut claim, damaged);
        assert_eq!(Nomination::of(&claim), None, "{damaged}");
    }
}

#[test]
fn an_inflated_count_reserves_no_more_than_fits() {
    let mut world = World::new();
    let mut claim = world.scale("web", 1, "1500m", json!({})).launch_one();
    let inflated =
        Nomination::of(&claim).unwrap().to_string().replace("\"count\":1", "\"count\":4294967295");
    annotate(&mut claim, &inflated);
    world.add(&claim).scale("web", 2, "1500m", json!({}));
    assert_eq!(outline(&world.decide()), ["claim-1: web-0", "new small: web-1"]);
}

#[test]
fn nominated_room_is_kept_from_a_pod_of_higher_priority() {
    let mut world = World::new();
    world.scale("web", 3, "600m", json!({})).launch_one();
    let decision = world.scale("urgent", 1, "1800m", json!({"priority": 1000})).decide();
    assert_eq!(outline(&decision), ["claim-1: web-0 web-1 web-2", "new small: urgent-0"]);
    assert!(decision.updated_nominations().is_empty());
}

#[test]
fn spare_room_and_room_whose_pods_are_gone_is_nominated_again() {
    let mut world = World::new();
    world.scale("web", 3, "500m", json!({})).launch_one();
    world.cluster.remove_named::<Pod>("default", "web-0");
    let decision = world.scale("api", 1, "900m", json!({})).decide();
    assert_eq!(outline(&decision), ["claim-1: api-0 web-1 web-2"]);
    let [(claim, nomination)] = decision.updated_nominations().try_into().unwrap();
    assert_eq!(claim, "claim-1");
    assert_eq!(
        counts(&nomination),
        [(shape("web", "500m", json!({})), 2), (shape("api", "900m", json!({})), 1)]
    );
}

#[test]
fn pods_that_do_not_fit_the_real_node_are_planned_again_and_struck_from_its_nomination() {
    let mut world = World::new();
    let claim = world.scale("web", 4, "480m", json!({})).launch_one();
    world.join(&claim, &[("cpu", "130m")]);
    world.scale("web", 1, "480m", json!({"nodeName": "node-1"}));
    let decision = world.decide();
    assert_eq!(outline(&decision), ["new small: web-3", "node-1: web-1 web-2"]);
    assert_eq!(
        counts(&decision.updated_nominations()[0].1),
        [(shape("web", "480m", json!({})), 3)]
    );
}

#[test]
fn a_released_node_is_not_nominated_again() {
    let mut world = World::new();
    let mut claim = world.scale("web", 1, "500m", json!({})).launch_one();
    let mut node = world.join(&claim, &[]);
    claim.metadata.annotations = None;
    world.initialize(&mut claim, &mut node);
    assert_eq!(outline(&world.decide()), ["node-1: web-0"]);
    assert!(world.decide().updated_nominations().is_empty());
}

#[test]
fn a_lost_claim_is_replaced_in_the_zone_that_its_spread_needs() {
    let mut world = World::new();
    let spec = json!({"topologySpreadConstraints": spread(ZONE, "web", json!({}))});
    let claims = world.scale("web", 6, "900m", spec).buy();
    let in_b = |claim: &&NodeClaim| {
        claim.spec.requirements.iter().any(|r| r.key == ZONE && r.values() == ["b"])
    };
    world.cluster.remove(claims.iter().find(in_b).unwrap());
    assert_eq!(zones(&world.decide()), ["b", "b"]);
}

#[test]
fn turns_join_the_pods_that_depend_on_each_other_and_no_others() {
    let follower = json!({"affinity": pod_rule("podAffinity", ZONE, "cache", json!({}))});
    let loner = |app| json!({"affinity": pod_rule("podAntiAffinity", HOSTNAME, app, json!({}))});
    let mut world = World::new();
    world.scale("cache", 1, "1", json!({})).scale("web", 1, "1", follower.clone());
    let mut claims = world.scale("db", 1, "1", loner("db")).scale("plain", 1, "1", json!({})).buy();
    claims.extend(world.scale("late", 1, "7", loner("late")).buy());

    let nominations: Vec<_> = claims.iter().filter_map(Nomination::of).collect();
    let turns: BTreeMap<Shape, Option<BindOrder>> =
        nominations.iter().flat_map(Nomination::entries).map(|e| (e.shape, e.order)).collect();
    let order = |app, cpu, spec| turns[&shape(app, cpu, spec)];
    let (cache, web) =
        (order("cache", "1", json!({})).unwrap(), order("web", "1", follower).unwrap());
    assert!(cache.group == web.group && cache.last < web.first);
    assert_eq!(order("plain", "1", json!({})), None);
    let others = [order("db", "1", loner("db")), order("late", "7", loner("late"))];
    let groups: Vec<_> = others.into_iter().flatten().map(|order| order.group).collect();
    assert!(!groups.contains(&web.group) && groups.windows(2).all(|pair| pair[0] != pair[1]));
}

/// A claim on its way, with the last thing that happened to it.
enum Stage {
    Created,
    Launched,
    Joined(Box<Node>),
    Initialized(String),
}

#[test]
fn a_tight_plan_buys_nothing_more_while_its_nodes_arrive_in_any_order() {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new();
        world.add(&daemon_set("logs", "150m", json!({})));
        let mut pending: BTreeMap<Shape, Vec<Pod>> = BTreeMap::new();
        for app in ["a", "b", "c", "d", "e", "f", "g", "h"] {
            let spec = match rng.u8(0..5) {
                0 => json!({"topologySpreadConstraints": spread(ZONE, app, json!({}))}),
                1 => json!({"affinity": pod_rule("podAntiAffinity", HOSTNAME, app, json!({}))}),
                _ => json!({}),
            };
            let cpu = format!("{}m", rng.u32(200..3000));
            for index in 0..rng.u8(2..9) {
                let pod = pod(
                    app,
                    &cpu,
                    json!({"metadata": {"name": format!("{app}-{index}")}, "spec": spec}),
                );
                world.add(&pod);
                pending.entry(Shape::of(&pod)).or_default().push(pod);
            }
        }

        let mut arriving: Vec<_> =
            world.buy().into_iter().map(|claim| (claim, Stage::Created)).collect();
        while !arriving.is_empty() {
            let decision = world.decide();
            assert!(
                decision.assignments().len() == 0 && decision.unplanned().is_empty(),
                "seed {seed}: {:?}",
                outline(&decision)
            );
            assert!(decision.updated_nominations().is_empty(), "seed {seed}");

            let (mut claim, stage) = arriving.swap_remove(rng.usize(..arriving.len()));
            let next = advance(&mut world, &mut claim, stage, &mut pending);
            arriving.extend(next.map(|stage| (claim, stage)));
        }
        assert!(pending.values().all(Vec::is_empty), "seed {seed}");
    }
}

fn advance(
    world: &mut World,
    claim: &mut NodeClaim,
    stage: Stage,
    pending: &mut BTreeMap<Shape, Vec<Pod>>,
) -> Option<Stage> {
    match stage {
        Stage::Created => {
            world.launch(claim);
            Some(Stage::Launched)
        }
        Stage::Launched => Some(Stage::Joined(Box::new(world.join(claim, &[])))),
        Stage::Joined(mut node) => {
            world.initialize(claim, &mut node);
            node.metadata.name.map(Stage::Initialized)
        }
        Stage::Initialized(node) => {
            for (shape, count) in counts(&Nomination::of(claim).unwrap()) {
                for _ in 0..count {
                    let mut pod = pending.get_mut(&shape).unwrap().pop().unwrap();
                    pod.spec.as_mut().unwrap().node_name = Some(node.clone());
                    world.add(&pod);
                }
            }
            None
        }
    }
}
