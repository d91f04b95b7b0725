//! Requirements, labels, taints, weights and limits of pools.

use dovetail_solver::*;

use crate::fixtures::*;

fn expensive_pool() -> Pool {
    Pool::new("expensive", [instance_type("gold", 4, 400)])
}

fn limited(pool: Pool, resource: &str, limit: &str, usage: &str) -> Pool {
    pool.with_limits(amounts(&[(resource, limit)]), amounts(&[(resource, usage)]))
}

#[test]
fn pool_and_pod_requirements_intersect() {
    let solved = Given::default()
        .pool(pool("default").with_requirements(Requirement::none_of(ZONE, ["a"])))
        .pods(1, pod("1").with_node_selector(Requirement::none_of(ZONE, ["b"])))
        .solve();
    assert_eq!(solved.labels(ZONE), ["c"]);
}

#[test]
fn an_open_label_gets_the_value_that_its_pods_want() {
    let wanting = |team| pod("100m").with_node_selector(Requirement::one_of("team", [team]));
    let solved = Given::default()
        .pool(pool("default").with_requirements(Requirement::exists("team")))
        .pods(1, wanting("red"))
        .pods(1, wanting("blue"))
        .pods(1, pod("100m"))
        .solve();
    assert_eq!(solved.labels("team"), ["blue", "red"]);
}

#[test]
fn a_provider_label_is_never_invented() {
    let pool = pool("default").with_requirements(Requirement::exists("gpu-model"));
    let problem = Given::default().pool(pool.with_provider_keys(["gpu-model"]));
    assert_eq!(problem.pods(1, pod("1")).solve().left_out(), 1);
}

#[test]
fn a_pool_label_rules_out_offerings_that_disagree() {
    let problem = Given::default().pool(pool("default").with_labels([(ZONE, "b")]));
    assert_eq!(problem.pods(1, pod("2")).solve().plan.nodes()[0].choices().len(), 3);
}

#[test]
fn pools_of_equal_weight_compete_on_price() {
    let problem = Given::default().pool(expensive_pool()).pool(pool("cheap"));
    assert_eq!(problem.pods(1, pod("1")).solve().pools(), ["cheap"]);
}

#[test]
fn the_heaviest_pool_that_can_take_a_pod_does() {
    let solved =
        given().pool(expensive_pool().with_weight(1)).pods(1, pod("3")).pods(1, pod("8")).solve();
    assert_eq!(solved.types(), ["gold", "large"]);
}

#[test]
fn an_existing_node_comes_before_the_heaviest_pool() {
    let problem = given().pool(expensive_pool().with_weight(100)).node(node("old", "a", "1"));
    assert_eq!(problem.pods(1, pod("1")).solve().places(0), ["old"]);
}

#[test]
fn a_full_pool_spills_into_a_lighter_one() {
    let heavy = limited(expensive_pool().with_weight(1), "cpu", "10", "4");
    assert_eq!(given().pool(heavy).pods(6, pod("1")).solve().types(), ["gold", "small"]);
}

#[test]
fn limits_count_capacity_and_not_allocatable() {
    let roomy = instance_type("only", 4, 40).with_capacity(amounts(&[("cpu", "5")]));
    let problem = Given::default().pool(limited(Pool::new("default", [roomy]), "cpu", "9", "0"));
    assert_eq!(problem.pods(2, pod("4")).solve().left_out(), 1);
}

#[test]
fn a_node_limit_calls_for_larger_nodes() {
    let pool =
        Pool::new("default", [instance_type("cheap", 2, 10), instance_type("expensive", 8, 100)]);
    let problem = Given::default().pool(limited(pool, "nodes", "3", "1"));
    let solved = problem.pods(10, pod("1")).solve();
    assert_eq!(solved.types(), ["cheap", "expensive"]);
    assert_eq!(solved.left_out(), 0);
}

#[test]
fn under_a_limit_priority_comes_before_number() {
    let solved = Given::default()
        .pool(limited(pool("default"), "cpu", "8", "0"))
        .pods(8, pod("1"))
        .pods(1, pod("6").with_priority(1))
        .solve();
    assert_eq!((solved.places(0).len(), solved.places(1).len()), (2, 1));
}

#[test]
fn under_a_limit_as_many_pods_as_possible_are_placed() {
    let problem = Given::default().pool(limited(pool("default"), "cpu", "8", "0"));
    let solved = problem.pods(1, pod("6")).pods(8, pod("1")).solve();
    assert_eq!(solved.left_out(), 1);
}

#[test]
fn pools_of_one_catalog_keep_their_own_labels() {
    let shared = pool("").instance_types().to_vec();
    let shared = std::sync::Arc::<[InstanceType]>::from(shared);
    let labelled = |name, key, value| Pool::new(name, shared.clone()).with_labels([(key, value)]);
    let pools = || {
        let all = [("red", "team", "red"), ("blue", "team", "blue"), ("far", ZONE, "c")];
        let all = all.map(|(name, key, value)| labelled(name, key, value));
        // The first pod may use any pool, so that all are solved together.
        all.into_iter().fold(Given::default(), Given::pool).pods(1, pod("1"))
    };
    let blue = pod("1").with_node_selector(Requirement::one_of("team", ["blue"]));
    assert_eq!(pools().pods(1, blue).solve().pools(), ["blue"]);

    let teamless = pod("1").with_node_selector(Requirement::absent("team"));
    let solved = pools().pods(1, teamless).solve();
    assert_eq!(solved.pools(), ["far"]);
    let choices = solved.plan.nodes()[0].choices().iter();
    assert!(choices.map(|it| &it.offering(&solved.problem).labels()[ZONE]).all(|zone| zone == "c"));
}
