//! Static pools.

use dovetail_planner::disruption::Disruptor;
use dovetail_planner::nodepool::Resize;
use serde_json::{Value, json};

use crate::fleet::{at, condition, replica};
use crate::world::{LONG_AGO, World, outline, pool};

fn keeping(spec: Value) -> World {
    let mut world = World::new();
    world.add(&pool("default", json!({"spec": spec})));
    world
}

fn resize(world: &World) -> String {
    match world.provisioner.resize(&world.cluster, &world.catalogs(), at(0)).remove("default") {
        Some(Resize::Grow(_, count)) => format!("+{count}"),
        Some(Resize::Shrink(claims)) => format!("-{}", claims.join(" -")),
        Some(Resize::Stuck(why)) => why,
        _ => String::new(),
    }
}

#[test]
fn a_pool_grows_to_its_replicas_within_its_limit_and_never_for_a_pod() {
    let mut world = keeping(json!({"replicas": 5, "limits": {"nodes": 2}}));
    assert_eq!(outline(&world.scale("web", 1, "1", json!({})).decide()), ["unplanned: web-0"]);
    assert_eq!(resize(&world), "+2");
    assert_eq!(resize(world.run_web("a", "small", 0)), "+1");
    assert_eq!(resize(world.run_web("b", "small", 0)), "it has reached limits.nodes");
    assert_eq!(resize(keeping(json!({"replicas": 1})).run_web("a", "small", 0)), "");
}

#[test]
fn a_pool_sheds_empty_nodes_first_and_protected_ones_last() {
    let mut world = keeping(json!({"replicas": 1}));
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    world.run_web("a", "large", 0).add(&replica("job", "1", "a", protected));
    world.run_web("b", "large", 3).run_web("c", "large", 2).run_web("d", "large", 0);
    let lasting = json!({"spec": {"expireAfter": "Never"}});
    world.run("b", "large", json!({}), lasting.clone());
    assert_eq!(resize(world.run("c", "large", json!({}), lasting)), "-d -c -b");
    let expired = json!({"spec": {"expireAfter": "1h"}});
    assert_eq!(resize(world.run("b", "large", json!({}), expired)), "-d -b -c");
}

/// How many nodes each move retires and launches, in a pool of two drifted nodes and an empty one.
fn drift_moves(limit: u32, is_on: bool) -> Vec<(usize, usize)> {
    let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]});
    let mut world =
        keeping(json!({"replicas": 3, "limits": {"nodes": limit}, "disruption": disruption}));
    let conditions = ["Initialized", "Drifted"].map(|kind| condition(kind, LONG_AGO));
    for name in ["a", "b"] {
        world.run(name, "large", json!({}), json!({"status": {"conditions": conditions}}));
    }
    world.run_web("c", "large", 0);
    let disruptor = Disruptor::new().with_static_pools(is_on);
    let assessment = disruptor.assess(&world.cluster, &world.catalogs(), at(0));
    assessment.moves().iter().map(|one| (one.retired.len(), one.replacements.len())).collect()
}

#[test]
fn only_drifted_nodes_are_replaced_one_for_one_as_far_as_the_limit_allows() {
    assert_eq!(drift_moves(9, true), [(2, 2)]);
    assert_eq!(drift_moves(4, true), [(1, 1), (1, 1)]);
    assert_eq!(drift_moves(3, true), []);
    assert_eq!(drift_moves(9, false), []);
}
