//! Spread, affinity and anti-affinity.

use dovetail_solver::*;

use crate::fixtures::*;

fn over_zones() -> Spread {
    Spread::new(ZONE, 1, app("web"))
}

fn web(spread: Spread) -> Pod {
    member("web").with_spread(spread)
}

#[test]
fn spread_pods_are_still_packed_for_price() {
    let solved = given().pods(12, web(over_zones())).solve();
    assert_eq!(solved.labels(ZONE), ["a", "b", "c"]);
    assert_eq!(solved.types(), ["medium"; 3]);
}

#[test]
fn a_loose_skew_is_used_to_save_money() {
    assert_eq!(given().pods(4, web(Spread::new(ZONE, 4, app("web")))).solve().types(), ["medium"]);
}

#[test]
fn a_spread_evens_out_the_running_pods() {
    let crowded = node("old", "a", "8").with_residents(member("web"), 3);
    let solved = given().node(crowded).pods(4, web(over_zones())).solve();
    assert_eq!(solved.places(0), ["b", "b", "c", "c"]);
}

#[test]
fn terminating_and_foreign_pods_are_not_counted() {
    let old = node("old", "a", "8")
        .with_residents(member("web").with_terminating(true), 3)
        .with_residents(member("web").with_namespace("other"), 3);
    assert_eq!(given().node(old).pods(3, web(over_zones())).solve().places(0), ["b", "c", "old"]);
}

#[test]
fn a_host_spread_allows_max_skew_pods_on_each_new_node() {
    let solved = given().pods(6, web(Spread::new(HOSTNAME, 2, app("web")))).solve();
    assert_eq!(solved.types(), ["small"; 3]);
}

#[test]
fn with_no_pool_a_host_spread_fills_existing_nodes_evenly() {
    let problem = Given::default().node(node("one", "a", "8")).node(node("two", "a", "8"));
    let solved = problem.pods(4, web(Spread::new(HOSTNAME, 1, app("web")))).solve();
    assert_eq!(solved.places(0), ["one", "one", "two", "two"]);
}

#[test]
fn too_few_domains_cap_each_at_max_skew() {
    assert_eq!(given().pods(5, web(over_zones().with_min_domains(3))).solve().left_out(), 0);
    assert_eq!(given().pods(5, web(over_zones().with_min_domains(4))).solve().left_out(), 2);
}

#[test]
fn node_affinity_narrows_the_domains_unless_it_is_ignored() {
    let left_out = |spread| {
        let pod = web(spread).with_node_selector(zone("a"));
        given().node(node("old", "b", "0")).pods(3, pod).solve().left_out()
    };
    assert_eq!(left_out(over_zones()), 0);
    assert_eq!(left_out(over_zones().with_honor_node_affinity(false)), 2);
}

#[test]
fn a_tainted_domain_counts_unless_taints_are_honoured() {
    let left_out = |spread| {
        let tainted = node("old", "d", "8").with_taints([taint(Effect::NoSchedule)]);
        given().node(tainted).pods(6, web(spread)).solve().left_out()
    };
    assert_eq!(left_out(over_zones()), 3);
    assert_eq!(left_out(over_zones().with_honor_taints(true)), 0);
}

#[test]
fn a_zone_where_no_pod_could_get_a_node_is_no_domain() {
    let solved = Given::default()
        .pool(pool("open").with_requirements(zone("a")))
        .pool(pool("reserved").with_taints([taint(Effect::NoSchedule)]))
        .pods(3, web(over_zones()))
        .solve();
    assert_eq!(solved.places(0), ["a"; 3]);
}

#[test]
fn a_zone_that_only_an_unrelated_pod_could_open_does_not_stall_a_spread() {
    let solved = Given::default()
        .pool(pool("open").with_requirements(Requirement::none_of(ZONE, ["c"])))
        .pool(pool("reserved").with_taints([taint(Effect::NoSchedule)]))
        .pods(6, web(over_zones()))
        .pods(1, pod("1").with_tolerations([Toleration::exists("dedicated")]))
        .solve();
    assert_eq!(solved.left_out(), 0);
}

#[test]
fn pods_follow_pending_pods_that_they_need() {
    let follower = pod("3").with_affinity(AffinityTerm::new(ZONE, app("db")));
    let solved =
        given().pods(3, follower).pods(1, member("db").with_node_selector(zone("c"))).solve();
    assert_eq!(solved.places(0), ["c"; 3]);
    assert_eq!(solved.plan.placements()[0].group.index(), 1);
}

#[test]
fn pods_that_want_each_other_share_one_domain() {
    let together = |key| member("web").with_affinity(AffinityTerm::new(key, app("web")));
    let mut places = given().pods(20, together(ZONE)).solve().places(0);
    assert_eq!(places.len(), 20);
    places.dedup();
    assert_eq!(places.len(), 1);
    assert_eq!(given().pods(7, together(HOSTNAME)).solve().types(), ["large"]);
}

#[test]
fn the_first_of_a_set_starts_where_the_rest_can_follow() {
    let together = member("web").with_affinity(AffinityTerm::new(HOSTNAME, app("web")));
    assert_eq!(given().node(node("tight", "a", "1")).pods(4, together).solve().left_out(), 0);
}

#[test]
fn the_first_of_a_set_passes_over_a_zone_that_no_pool_offers() {
    let together = member("web").with_affinity(AffinityTerm::new(ZONE, app("web")));
    assert_eq!(given().node(node("lone", "d", "1")).pods(40, together).solve().left_out(), 0);
}

#[test]
fn zone_anti_affinity_uses_every_zone_in_one_pass() {
    let apart = member("web").with_anti_affinity(AffinityTerm::new(ZONE, app("web")));
    assert_eq!(given().pods(4, apart).solve().places(0), ["a", "b", "c"]);
}

#[test]
fn pods_that_avoid_their_own_kind_share_nodes_with_others() {
    let apart = |name| member(name).with_anti_affinity(AffinityTerm::new(HOSTNAME, app(name)));
    assert_eq!(given().pods(5, apart("web")).pods(5, apart("db")).solve().types(), ["small"; 5]);
}

#[test]
fn a_running_pods_anti_affinity_binds_newcomers() {
    let hermit = || pod("1").with_anti_affinity(AffinityTerm::new(ZONE, app("web")));
    let problem = given()
        .node(node("one", "a", "8").with_residents(hermit(), 1))
        .node(node("two", "b", "8").with_residents(hermit(), 1));
    assert_eq!(problem.pods(1, member("web")).solve().places(0), ["c"]);
}

#[test]
fn a_pod_can_want_or_avoid_a_daemon() {
    let agent = || member("agent").with_node_selector(Requirement::one_of(TYPE, ["medium"]));
    let term = || AffinityTerm::new(HOSTNAME, app("agent"));
    let types = |pod| given().daemon(agent()).pods(1, pod).solve().types();
    assert_eq!(types(pod("1").with_affinity(term())), ["medium"]);
    assert_eq!(types(pod("3").with_anti_affinity(term())), ["large"]);
}

#[test]
fn only_pods_that_a_rule_concerns_must_keep_their_turn() {
    let solved =
        given().pods(4, web(over_zones())).pods(1, member("web")).pods(1, pod("1")).solve();
    for placement in solved.plan.placements() {
        assert_eq!(placement.ordered, placement.group.index() < 2, "{placement:?}");
    }
}

#[test]
fn a_host_spread_takes_the_types_that_run_no_daemon_which_it_counts() {
    let agent = member("web").with_node_selector(Requirement::one_of(TYPE, ["small"]));
    let solved = given().daemon(agent).pods(2, web(Spread::new(HOSTNAME, 1, app("web")))).solve();
    assert_eq!(solved.types(), ["medium"; 2]);
}

#[test]
fn a_daemon_that_need_not_be_launched_closes_no_zone() {
    let agent = member("agent").with_node_selector(Requirement::one_of(TYPE, ["small"]));
    let shy = pod("1").with_anti_affinity(AffinityTerm::new(ZONE, app("agent")));
    assert_eq!(given().daemon(agent).pods(1, shy).solve().types(), ["medium"]);
}

#[test]
fn pods_that_a_host_spread_counts_follow_its_owners_onto_any_node() {
    let watcher = pod("1").with_spread(Spread::new(HOSTNAME, 1, app("web")));
    let loner = member("db").with_anti_affinity(AffinityTerm::new(HOSTNAME, app("db")));
    let solved = given().pods(11, member("web")).pods(2, watcher).pods(3, loner).solve();
    assert_eq!(solved.types(), ["large", "medium", "medium"]);
}

#[test]
fn an_open_label_gets_a_value_that_no_running_pod_keeps_to_itself() {
    let guard = pod("1").with_anti_affinity(AffinityTerm::new("team", app("web")));
    let blue = Labels::from([("team".into(), "blue".into())]);
    let full = Node::new("full", blue, Resources::new()).with_residents(guard, 1);
    let pool = pool("default").with_requirements(Requirement::one_of("team", ["blue", "red"]));
    let solved = Given::default().pool(pool).node(full).pods(1, member("web")).solve();
    assert_eq!(solved.labels("team"), ["red"]);
}

#[test]
fn replicas_that_keep_to_hosts_of_their_own_share_them_with_other_apps() {
    // Three replicas never meet, as each has a zone to itself. Of six, two could.
    for replicas in [3, 6] {
        let apps = (0..8).map(|number| format!("app-{number}"));
        let problem = apps.fold(given(), |problem, name| {
            let pod = member(&name).with_spread(Spread::new(ZONE, 1, app(&name)));
            problem.pods(replicas, pod.with_anti_affinity(AffinityTerm::new(HOSTNAME, app(&name))))
        });
        assert_eq!(problem.solve().types(), vec!["large"; replicas as usize]);
    }
}
