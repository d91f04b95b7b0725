//! Each reason for leaving a pod out, in the words that a person reads.

use dovetail_solver::*;

use crate::fixtures::*;

#[track_caller]
fn assert_reason(problem: Given, expected: &str) {
    assert_eq!(problem.solve().reason().to_string(), expected);
}

/// For a problem whose one pool is named `default`.
#[track_caller]
fn assert_obstacle(problem: Given, expected: &str) {
    assert_reason(problem, &format!("pool default: {expected}"));
}

fn given_pool(change: impl FnOnce(Pool) -> Pool) -> Given {
    Given::default().pool(change(pool("default")))
}

#[test]
fn no_pools() {
    assert_eq!(Given::default().pods(1, pod("1")).solve().reason(), &Reason::NoPools);
}

#[test]
fn existing_only() {
    let solved =
        given().node(node("old", "a", "1")).pods(2, pod("1").with_existing_only(true)).solve();
    assert_eq!((solved.reason(), solved.left_out()), (&Reason::ExistingOnly, 1));
}

#[test]
fn a_zone_spread_that_counts_daemons_is_unsupported() {
    let spread = member("web").with_spread(Spread::new(ZONE, 1, app("web")));
    let solved = given().daemon(member("web")).pods(1, spread).solve();
    assert!(matches!(solved.reason(), Reason::Unsupported(_)));
}

#[test]
fn no_offerings() {
    assert_obstacle(given_types([]).pods(1, pod("1")), "no offering is available");
    assert_obstacle(
        given_pool(|pool| pool.with_requirements(zone("d"))).pods(1, pod("1")),
        "no available offering meets the pool's own zone In [d]",
    );
}

#[test]
fn untolerated_taint() {
    assert_obstacle(
        given_pool(|pool| pool.with_taints([taint(Effect::NoSchedule)])).pods(1, pod("1")),
        "does not tolerate taint dedicated=yes:NoSchedule",
    );
}

#[test]
fn unmet_requirement() {
    let wanting = |selector: Requirements| given().pods(1, pod("1").with_node_selector(selector));
    assert_obstacle(wanting(zone("d").into()), "needs zone In [d], but its nodes offer a, b, c");
    assert_obstacle(
        wanting(Requirement::exists("team").into()),
        "needs team Exists, but its nodes lack that label",
    );
    assert_obstacle(
        wanting([zone("a"), zone("b")].into_iter().collect()),
        "has requirements on zone that contradict each other",
    );
}

#[test]
fn unreachable_volume() {
    let torn = pod("1").with_node_selector(zone("a")).with_volume_topology([zone("b").into()]);
    assert_obstacle(given().pods(1, torn), "a volume needs zone In [b], but its nodes offer a");
}

#[test]
fn too_large() {
    assert_obstacle(
        given().daemon(pod("250m")).pods(1, pod("8")),
        "needs 8 of cpu, but the nearest type, large, has 7750m after daemons",
    );
}

#[test]
fn port_held_by_a_daemon() {
    let listening = || pod("100m").with_host_port(HostPort::new("TCP", 9100));
    assert_obstacle(
        given().daemon(listening()).pods(1, listening()),
        "host port 9100/TCP is held by a daemon",
    );
}

#[test]
fn min_values() {
    let three_types = Requirement::exists(TYPE).with_min_values(3);
    assert_obstacle(
        given_pool(|pool| pool.with_requirements(three_types)).pods(1, pod("3")),
        "minValues asks for 3 values of type, but the types that hold the pod have 2",
    );
}

#[test]
fn limit() {
    let cpu = |amount| amounts(&[("cpu", amount)]);
    assert_obstacle(
        given_pool(|pool| pool.with_limits(cpu("9"), cpu("2"))).pods(2, pod("3")),
        "its cpu limit of 9 has 3 left, and the smallest node that holds the pod takes 4",
    );
}

#[test]
fn skew() {
    let spread = member("web").with_spread(Spread::new(ZONE, 1, app("web")).with_min_domains(4));
    assert_obstacle(
        given().pods(4, spread),
        "spread over zone would exceed maxSkew 1 (a has 1, b has 1, c has 1), with fewer domains \
         than minDomains 4",
    );
}

#[test]
fn unmet_affinity() {
    let follower = || pod("1").with_affinity(AffinityTerm::new(ZONE, app("db")));
    assert_obstacle(
        given().pods(1, follower()),
        "must share a zone with pods matching app In [db], but none runs or could be placed",
    );
    assert_obstacle(
        given().node(node("old", "d", "0").with_residents(member("db"), 1)).pods(1, follower()),
        "must share a zone with pods matching app In [db], and there is no room beside them",
    );
}

#[test]
fn anti_affinity_of_either_side() {
    let hermit = || pod("1").with_anti_affinity(AffinityTerm::new(ZONE, app("web")));
    let beside = |resident| {
        let one_zone = given_pool(|pool| pool.with_requirements(zone("a")));
        one_zone.node(node("old", "a", "8").with_residents(resident, 1))
    };
    assert_obstacle(
        beside(member("web")).pods(1, hermit()),
        "must avoid pods matching app In [web], which are in every zone on offer",
    );
    assert_obstacle(
        beside(hermit()).pods(1, member("web")),
        "pods that avoid app In [web] are in every zone on offer",
    );
}

#[test]
fn missing_topology_key() {
    assert_obstacle(
        given().pods(1, member("web").with_spread(Spread::new("rack", 1, app("web")))),
        "its nodes lack the topology label rack",
    );
}

#[test]
fn the_nearest_miss_comes_first() {
    let problem = Given::default()
        .pool(pool("tainted").with_taints([taint(Effect::NoSchedule)]))
        .pool(Pool::new("tiny", [instance_type("small", 2, 20)]))
        .pool(pool("default"));
    assert_reason(
        problem.pods(1, pod("9")),
        "pool default (nearest): needs 9 of cpu, but the nearest type, large, has 8 after daemons; \
         pool tiny: needs 9 of cpu, but the nearest type, small, has 2 after daemons; \
         pool tainted: does not tolerate taint dedicated=yes:NoSchedule",
    );
}

#[test]
fn pools_with_the_same_obstacle_are_named_together() {
    assert_reason(
        given().pool(pool("spare")).pods(1, pod("1").with_node_selector(zone("d"))),
        "pools default, spare: needs zone In [d], but its nodes offer a, b, c",
    );
}

#[test]
fn a_node_whose_daemon_would_keep_out_a_more_urgent_pod_is_not_bought() {
    let in_a = |pod: Pod| pod.with_node_selector(zone("a"));
    let avoiding = pod("1").with_anti_affinity(AffinityTerm::new(ZONE, app("logs")));
    let problem = given().node(node("old", "a", "1")).daemon(member("logs"));
    assert_obstacle(
        problem.pods(1, in_a(pod("2"))).pods(1, in_a(avoiding).with_priority(9)),
        "a node for it would break the spread or anti-affinity of other pods in the plan",
    );
}

#[test]
fn a_pool_lacks_the_daemon_that_a_pod_must_be_beside() {
    let limited = pool("a").with_labels([("team", "a")]);
    let limited = limited.with_limits(amounts(&[("nodes", "1")]), Resources::new());
    let daemon = pod("0").with_labels([("app", "cache")]);
    let daemon = daemon.with_node_selector(Requirement::one_of("team", ["a"]));
    let beside = pod("5").with_affinity(AffinityTerm::new(HOSTNAME, app("cache")));
    let solved =
        Given::default().pool(limited).pool(pool("b")).daemon(daemon).pods(2, beside).solve();
    let Reason::Pools(pools) = solved.reason() else { panic!("{:?}", solved.reason()) };
    assert!(matches!(pools[1].1, Obstacle::Affinity { matching: 1, .. }), "{pools:?}");
}

#[test]
fn a_firm_preference_needs_its_topology_key() {
    let spread = Spread::new("rack", 1, app("web")).preferred();
    let firm = member("web").with_spread(spread).with_firm_preferences(true);
    assert_obstacle(given().pods(1, firm), "its nodes lack the topology label rack");
}

#[test]
fn what_is_left_of_the_cap_on_price_counts_every_team() {
    let team = |name: &str| Requirement::one_of("team", [name]);
    let solved = Given::default()
        .pool(pool("a").with_labels([("team", "a")]))
        .pool(pool("b").with_labels([("team", "b")]))
        .with(|problem| problem.set_max_price(50.into()))
        .pods(1, pod("8").with_node_selector(team("a")))
        .pods(1, pod("2").with_node_selector(team("b")))
        .solve();
    let Reason::Pools(pools) = solved.reason() else { panic!("{:?}", solved.reason()) };
    let Obstacle::MaxPrice { needed, remaining, .. } = pools[0].1 else { panic!("{pools:?}") };
    assert_eq!([needed, remaining], [72.into(), 30.into()]);
}
