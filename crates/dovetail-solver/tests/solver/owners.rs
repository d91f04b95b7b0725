//! Keeping replicas apart, and using zones evenly.

use dovetail_solver::{repack::*, *};

use crate::fixtures::*;

fn replica(owner: &str) -> Pod {
    pod("1").with_owner(owner)
}

/// How many pods of a group each node has that has any, sorted.
fn shares(solved: &Solved, group: usize) -> Vec<u32> {
    let pods = solved.plan.nodes().iter().flat_map(PlannedNode::pods);
    let mut shares: Vec<_> = pods.filter(|(id, _)| id.index() == group).map(|it| it.1).collect();
    shares.sort_unstable();
    shares
}

#[test]
fn full_nodes_swap_pods_until_each_owner_is_even() {
    let solved = given().pods(8, replica("web")).pods(8, replica("db")).solve();
    assert_eq!(solved.plan.cost(), 144.into());
    assert_eq!([shares(&solved, 0), shares(&solved, 1)], [[4, 4], [4, 4]]);
}

#[test]
fn a_large_replica_changes_places_with_several_small_pods() {
    let solved = given().pods(2, pod("4").with_owner("db")).pods(16, pod("500m")).solve();
    assert_eq!((solved.plan.cost(), shares(&solved, 0)), (144.into(), vec![1, 1]));
}

#[test]
fn no_node_is_bought_only_to_part_replicas() {
    let types = [instance_type("small", 2, 20), instance_type("medium", 4, 40)];
    assert_eq!(given_types(types).pods(4, replica("web")).solve().types(), ["medium"]);
}

#[test]
fn two_nodes_change_size_to_part_replicas_only_if_that_is_nearly_free() {
    let types_with_medium_at = |price| {
        let types = [
            instance_type("tiny", 1, 100),
            instance_type("medium", 4, price),
            instance_type("large", 6, 600),
        ];
        given_types(types).pods(2, pod("3").with_owner("db")).pods(1, pod("1")).solve().types()
    };
    assert_eq!(types_with_medium_at(355), ["medium", "medium"]);
    assert_eq!(types_with_medium_at(360), ["large", "tiny"]);
}

#[test]
fn owners_of_one_name_in_two_namespaces_are_strangers() {
    let resident = |namespace| replica("web").with_namespace(namespace);
    let place = |namespace| {
        let first = node("first", "a", "4").with_residents(resident(namespace), 1);
        let given = given().node(first).node(node("second", "a", "4"));
        given.pods(1, resident("shop")).solve().places(0)
    };
    assert_eq!([place("shop"), place("blog")], [["second"], ["first"]]);
}

#[test]
fn a_terminating_replica_is_not_avoided() {
    let first = node("first", "a", "4").with_residents(replica("web").with_terminating(true), 1);
    let given = given().node(first).node(node("second", "a", "4"));
    assert_eq!(given.pods(1, replica("web")).solve().places(0), ["first"]);
}

#[test]
fn replicas_that_ask_to_be_together_stay_together() {
    let together = member("web").with_affinity(AffinityTerm::new(HOSTNAME, app("web")));
    let solved = given().pods(4, together.with_owner("web")).pods(12, pod("1")).solve();
    assert_eq!(shares(&solved, 0), [4]);
}

#[test]
fn replicas_take_a_zone_each_where_there_are_more_nodes_than_zones() {
    let apps = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let add = |given: Given, name| given.pods(3, pod("2").with_owner(name));
    let solved = apps.into_iter().fold(given().zoned(), add).solve();
    assert_eq!(solved.labels(ZONE), ["a", "a", "b", "b", "c", "c"]);
    (0..apps.len()).for_each(|group| assert_eq!(solved.places(group), ["a", "b", "c"]));
}

#[test]
fn a_more_expensive_zone_is_not_used_for_evenness() {
    let offering =
        |(zone, price): (_, i64)| Offering::new(price.into()).with_labels([(ZONE, zone)]);
    let only =
        instance_type("only", 1, 0).with_offerings([("a", 11), ("b", 10), ("c", 10)].map(offering));
    let solved = given_types([only]).zoned().pods(4, replica("web")).solve();
    assert_eq!(solved.labels(ZONE), ["b", "b", "c", "c"]);
}

#[test]
fn a_new_node_goes_where_its_owner_has_least_and_else_where_the_fleet_has() {
    let zone_for = |pod: Pod| {
        let nodes = [("a", "db"), ("a", "db"), ("b", "db"), ("b", "web"), ("c", "web")];
        let add = |given: Given, (index, (zone, owner))| {
            given.node(node(&format!("node-{index}"), zone, "0").with_residents(replica(owner), 1))
        };
        nodes.into_iter().enumerate().fold(given().zoned(), add).pods(1, pod).solve().labels(ZONE)
    };
    assert_eq!([zone_for(replica("web")), zone_for(pod("1"))], [["a"], ["c"]]);
}

/// One replica on a node that may go and one on a node that stays, beside a third node with this
/// much room. That one is full of pods that could move, if it is a candidate.
fn repack_beside(room: &str, is_candidate: bool, tune: fn(Candidate) -> Candidate) -> Repacking {
    let mut problem = Problem::new();
    let pool = problem.add_pool(pool("default"));
    let (web, other) = (problem.add_pods(replica("web"), 0), problem.add_pods(pod("8"), 0));
    let third = problem.add_node(node("third", "a", room));
    let leaving = problem.add_node(node("leaving", "a", "1"));
    problem.add_node(node("sibling", "a", "1").with_residents(replica("web"), 1));
    let mut fleet = Fleet::new(problem);
    fleet.add_candidate(tune(Candidate::new(leaving, pool, 20.into()).with_pods(web, 1)));
    if is_candidate {
        fleet.add_candidate(Candidate::new(third, pool, 72.into()).with_pods(other, 1));
    }
    Repacker::new().repack(&fleet)
}

fn destinations(repacking: &Repacking) -> Vec<usize> {
    let index = |placement: &Placement| match placement.target {
        Target::Existing(node) => node.index(),
        Target::New(_) => panic!("no node should be launched"),
    };
    repacking.moves().iter().flat_map(Move::placements).map(index).collect()
}

#[test]
fn a_move_takes_a_replica_to_a_node_without_its_sibling() {
    assert_eq!(destinations(&repack_beside("1", false, |it| it)), [0]);
}

#[test]
fn a_move_joins_replicas_if_no_other_node_could_serve() {
    assert_eq!(destinations(&repack_beside("0", false, |it| it)), [2]);
}

#[test]
fn a_saving_does_not_join_replicas_while_room_could_be_made_elsewhere() {
    let repacking = repack_beside("0", true, |it| it);
    assert_eq!(repacking.moves(), []);
    assert!(matches!(repacking.stays()[1].1, Stay::Replicas(_)), "{repacking:?}");
}

#[test]
fn a_node_that_must_be_replaced_goes_even_if_that_joins_replicas() {
    assert_eq!(destinations(&repack_beside("0", true, |it| it.with_must_replace(true))), [2]);
}
