//! Preferences, alternatives, and giving them up.

use dovetail_solver::*;

use crate::fixtures::*;

fn of_type(name: &str) -> Requirement {
    Requirement::one_of(TYPE, [name])
}

#[test]
fn the_heaviest_preference_that_can_be_met_is_whatever_it_costs() {
    let preferring = pod("1")
        .with_node_preference(1, of_type("medium"))
        .with_node_preference(9, of_type("unheard-of"))
        .with_node_preference(5, of_type("large"));
    assert_eq!(given().pods(1, preferring).solve().types(), ["large"]);
}

#[test]
fn preferences_can_be_ignored() {
    let preferring = member("web")
        .with_node_preference(1, of_type("large"))
        .with_spread(Spread::new(ZONE, 1, app("web")).preferred())
        .with_anti_affinity(AffinityTerm::new(HOSTNAME, app("web")).preferred(1));
    let solver = Solver::new().with_preference_policy(PreferencePolicy::Ignore);
    assert_eq!(given().pods(2, preferring).solve_with(solver).types(), ["small"]);
}

#[test]
fn every_pool_is_tried_before_a_preference_is_dropped() {
    let heavy = pool("heavy").with_weight(1).with_requirements(zone("a"));
    let solved = given().pool(heavy).pods(1, pod("1").with_node_preference(1, zone("b"))).solve();
    assert_eq!(solved.labels(ZONE), ["b"]);
}

#[test]
fn a_new_node_meets_the_earliest_possible_term() {
    let terms = ["unheard-of", "large", "small"].map(of_type);
    let picky = terms.into_iter().fold(pod("1"), Pod::with_node_term);
    assert_eq!(given().pods(1, picky).solve().types(), ["large"]);
}

#[test]
fn an_existing_node_may_meet_any_term() {
    let picky = pod("1").with_node_term(zone("a")).with_node_term(zone("b"));
    assert_eq!(given().node(node("old", "b", "1")).pods(1, picky).solve().places(0), ["old"]);
}

#[test]
fn preferred_anti_affinity_is_kept_while_there_are_domains() {
    let shy = member("web").with_anti_affinity(AffinityTerm::new(ZONE, app("web")).preferred(1));
    let solved = given().pods(5, shy).solve();
    assert_eq!(solved.labels(ZONE), ["a", "b", "c"]);
    assert_eq!(solved.left_out(), 0);
}

#[test]
fn preferred_affinity_is_kept_if_it_can_be() {
    let near = |name| pod("1").with_affinity(AffinityTerm::new(ZONE, app(name)).preferred(1));
    let problem = || given().node(node("old", "c", "0").with_residents(member("db"), 1));
    assert_eq!(problem().pods(1, near("db")).solve().places(0), ["c"]);
    assert_eq!(problem().pods(1, near("absent")).solve().left_out(), 0);
}

#[test]
fn a_preferred_spread_is_kept_if_it_can_be() {
    let spread = || member("web").with_spread(Spread::new(ZONE, 1, app("web")).preferred());
    assert_eq!(given().pods(3, spread()).solve().places(0), ["a", "b", "c"]);
    let unreachable_zone = node("old", "d", "0");
    assert_eq!(given().node(unreachable_zone).pods(6, spread()).solve().left_out(), 0);
}

#[test]
fn a_prefer_no_schedule_pool_is_the_last_to_be_used() {
    let shy = || pool("shy").with_weight(1).with_taints([taint(Effect::PreferNoSchedule)]);
    assert_eq!(given().pool(shy()).pods(1, pod("1")).solve().pools(), ["default"]);
    assert_eq!(Given::default().pool(shy()).pods(1, pod("1")).solve().pools(), ["shy"]);
}
