//! Replicas stay apart, and zones are used evenly.

use dovetail_api::NodeClaim;
use dovetail_api::labels::ZONE;
use dovetail_planner::annotations::Nomination;
use serde_json::{Value, json};

use crate::catalog::offering;
use crate::fleet::replica;
use crate::world::*;

fn of(kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": owned_by("apps/v1", kind, name)}})
}

/// Adds waiting pods of 1900m, of which a large node holds four.
fn scale(world: &mut World, kind: &str, name: &str, count: usize) {
    let template = pod(name, "1900m", of(kind, name));
    world.cluster.add_replicas(&template, (0..count).map(|index| format!("{name}-{index}")));
}

fn launched_zones(world: &mut World, claims: Vec<NodeClaim>) -> Vec<String> {
    let launch = |mut claim: NodeClaim| {
        world.launch(&mut claim);
        claim.metadata.labels.unwrap()[ZONE].clone()
    };
    let mut zones: Vec<_> = claims.into_iter().map(launch).collect();
    zones.sort();
    zones
}

fn nominated_counts(kind: &str) -> Vec<Vec<u32>> {
    let mut world = World::new();
    ["api", "web"].into_iter().for_each(|name| scale(&mut world, kind, name, 4));
    let counts =
        |claim| Nomination::of(claim).unwrap().entries().iter().map(|it| it.count).collect();
    world.buy().iter().map(counts).collect()
}

#[test]
fn each_claim_is_nominated_for_a_share_of_each_workloads_replicas() {
    assert_eq!(nominated_counts("ReplicaSet"), [[2, 2], [2, 2]]);
    assert_eq!(nominated_counts("StatefulSet"), [[2, 2], [2, 2]]);
}

#[test]
fn the_pods_of_a_job_are_not_spread() {
    assert_eq!(nominated_counts("Job"), [[4], [4]]);
}

#[test]
fn a_new_replica_avoids_the_node_of_a_running_one() {
    let mut world = World::new();
    world.add(&node("first", "4", json!({}))).add(&node("second", "4", json!({})));
    world.add(&replica("web-old", "1", "first", of("ReplicaSet", "web")));
    scale(&mut world, "ReplicaSet", "web", 1);
    assert_eq!(outline(&world.decide()), ["second: web-0"]);
}

#[test]
fn claims_launch_evenly_over_the_zones_whether_made_together_or_one_by_one() {
    let mut world = World::new();
    world.scale("together", 3, "7", json!({}));
    let claims = world.buy();
    assert_eq!(launched_zones(&mut world, claims), ["a", "b", "c"]);

    let mut zones = Vec::new();
    for name in ["first", "second", "third"] {
        let claims = world.scale(name, 1, "7", json!({})).buy();
        zones.extend(launched_zones(&mut world, claims));
    }
    assert_eq!(zones, ["a", "b", "c"]);
}

#[test]
fn a_claim_launches_elsewhere_if_its_zone_has_sold_out() {
    let mut world = World::new();
    let claims = world.scale("web", 3, "7", json!({})).buy();
    let large = world.types.pop().unwrap();
    world.types.push(large.with_offerings([offering("c", "on-demand", 37)]));
    assert_eq!(launched_zones(&mut world, claims), ["c", "c", "c"]);
}

/// Two replicas on two nodes, of which only `a` may go, and a third node with pods of these cores.
fn beside(cores: &str) -> World {
    let mut world = World::disrupting(json!({}));
    let kept = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    world.run("a", "small", json!({}), json!({})).run("sibling", "small", kept, json!({}));
    world.run("third", "large", json!({}), json!({}));
    world.add(&replica("web-0", "500m", "a", of("ReplicaSet", "web")));
    world.add(&replica("web-1", "500m", "sibling", of("ReplicaSet", "web")));
    world.add(&replica("db-0", cores, "third", of("StatefulSet", "db")));
    world
}

#[test]
fn a_move_takes_a_replica_to_a_node_without_its_sibling() {
    assert_eq!(
        beside("7").verdicts()[..],
        ["Underutilized a ->", "sibling stays: NodeProtected", "third stays: Destination"]
    );
}

#[test]
fn a_node_stays_rather_than_put_all_replicas_on_one() {
    let assessment = beside("7900m").assess();
    assert!(assessment.moves().is_empty(), "{assessment:?}");
    let message = "moving pod default/web-0 would put all the replicas of its workload on one node";
    assert_eq!(assessment.stays()[0].reason.to_string(), message);
}
