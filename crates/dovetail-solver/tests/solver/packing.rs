//! Resources, price, existing nodes, daemons, ports and volumes.

use dovetail_solver::*;

use crate::fixtures::*;

#[test]
fn nothing_to_place_buys_nothing() {
    let solved = given().pods(0, pod("1")).solve();
    assert!(solved.plan.nodes().is_empty() && solved.plan.unplaced().is_empty());
    assert_eq!(solved.plan.lower_bound(), Decimal::ZERO);
}

#[test]
fn a_pod_gets_the_cheapest_type_that_holds_it() {
    assert_eq!(given().pods(1, pod("2")).solve().types(), ["small"]);
    assert_eq!(given().pods(1, pod("2001m")).solve().types(), ["medium"]);
}

#[test]
fn types_are_mixed_to_leave_no_waste() {
    let solved = given().pods(14, pod("1")).solve();
    assert_eq!(solved.types(), ["large", "medium", "small"]);
    assert!(solved.plan.lower_bound() >= Decimal::new(1259, 1), "14 cores cost at least 9 each");
}

#[test]
fn several_nodes_beat_one_expensive_one_that_first_fit_buys() {
    let problem = || {
        given_types([instance_type("cheap", 2, 10), instance_type("expensive", 8, 100)])
            .pods(8, pod("1"))
    };
    assert_eq!(problem().solve().types(), ["cheap"; 4]);
    assert_eq!(
        problem().plan_with(|problem| Solver::new().first_fit(problem)).types(),
        ["expensive"]
    );
}

#[test]
fn at_equal_cost_fewer_nodes_win() {
    let solved = given_types([instance_type("half", 4, 40), instance_type("whole", 8, 80)])
        .pods(16, pod("1"))
        .solve();
    assert_eq!(solved.types(), ["whole"; 2]);
}

#[test]
fn pods_of_opposite_shapes_share_nodes() {
    let shaped = |cpu, memory| Pod::new(amounts(&[("cpu", cpu), ("memory", memory)]));
    let problem = given_types([instance_type("only", 4, 40)]);
    let solved = problem.pods(50, shaped("3", "2Gi")).pods(50, shaped("1", "14Gi")).solve();
    assert_eq!(solved.plan.nodes().len(), 50);
}

#[test]
fn the_pod_limit_is_a_resource() {
    assert_eq!(given().pods(41, pod("1m")).solve().types(), ["small"; 3]);
}

#[test]
fn the_largest_count_of_pods_that_ask_for_nothing_fits_one_node() {
    let solved = given().pods(u32::MAX, Pod::new(Resources::new())).solve();
    assert_eq!((solved.plan.nodes().len(), solved.left_out()), (1, 0));
}

#[test]
fn existing_nodes_fill_first_and_in_order() {
    let nodes = || given().node(node("one", "a", "2")).node(node("two", "a", "2"));
    assert_eq!(nodes().pods(3, pod("1")).solve().places(0), ["one", "one", "two"]);
    assert_eq!(nodes().pods(5, pod("1")).solve().types(), ["small"]);
}

#[test]
fn closed_tainted_and_overcommitted_nodes_take_nothing() {
    let problem = given()
        .node(node("closed", "a", "8").with_closed(true))
        .node(node("tainted", "a", "8").with_taints([taint(Effect::NoExecute)]))
        .node(node("overcommitted", "a", "-1"));
    assert_eq!(problem.pods(1, pod("1")).solve().types(), ["small"]);
}

#[test]
fn daemons_are_charged_only_on_the_types_where_they_run() {
    let solved = given()
        .daemon(pod("500m"))
        .daemon(pod("2").with_node_selector(Requirement::one_of(TYPE, ["medium"])))
        .pods(1, pod("2"))
        .solve();
    assert_eq!(solved.listed_types(), ["large"]);
    assert_eq!(solved.plan.nodes()[0].daemon_requests().get("cpu"), Quantity::from_millis(500));
}

#[test]
fn a_daemon_that_does_not_tolerate_the_pool_is_not_charged() {
    let solved = Given::default()
        .pool(pool("tainted").with_taints([taint(Effect::NoSchedule)]))
        .daemon(pod("1"))
        .pods(1, pod("2").with_tolerations([Toleration::exists("dedicated")]))
        .solve();
    assert_eq!(solved.types(), ["small"]);
}

#[test]
fn pods_with_clashing_ports_get_a_node_each() {
    let listening = |protocol| pod("100m").with_host_port(HostPort::new(protocol, 53));
    let solved = given().pods(3, listening("TCP")).pods(3, listening("UDP")).solve();
    assert_eq!(solved.types(), ["small"; 3]);
}

#[test]
fn a_volume_pins_its_pod_to_a_zone() {
    let stored = pod("1")
        .with_volume_topology([zone("a").into(), zone("c").into()])
        .with_volume_topology([zone("b").into(), zone("c").into()]);
    assert_eq!(given().node(node("idle", "a", "8")).pods(1, stored).solve().places(0), ["c"]);
}

#[test]
fn attach_limits_count_a_shared_volume_once() {
    let nodes_for = |volume| {
        let problem = given_types([instance_type("only", 8, 80).with_attach_limit("disk", 2)]);
        problem.pods(5, pod("1").with_volume(volume)).solve().plan.nodes().len()
    };
    assert_eq!(nodes_for(Volume::own("disk")), 3);
    assert_eq!(nodes_for(Volume::shared("disk", "data")), 1);
    assert_eq!(nodes_for(Volume::own("other")), 1);
}

#[test]
fn a_volume_that_a_daemon_has_attached_takes_no_second_slot() {
    let mounting = |cpu| pod(cpu).with_volume(Volume::shared("disk", "logs"));
    let solved = given_types([instance_type("only", 8, 80).with_attach_limit("disk", 2)])
        .daemon(mounting("100m").with_node_selector(zone("b")))
        .pods(1, mounting("1").with_volume(Volume::own("disk")).with_node_selector(zone("b")))
        .solve();
    assert_eq!(solved.places(0), ["b"]);
}

#[test]
fn the_nodes_of_pods_that_keep_apart_are_all_filled_with_other_pods() {
    let types =
        (1..=64).map(|cores| instance_type(&format!("c{cores}"), cores, 10 * i64::from(cores)));
    let listening = pod("400m").with_host_port(HostPort::new("TCP", 80));
    let given = given_types(types).daemon(pod("100m")).pods(200, listening).pods(600, pod("500m"));
    let solved = given.plan_with(|problem| Solver::new().with_effort(Effort::Fast).solve(problem));
    assert_eq!(solved.plan.cost(), Decimal::from(4000), "400 cores hold them with none to spare");
}

#[test]
fn residents_use_up_ports_and_attachments() {
    let stateful = || pod("1").with_volume(Volume::own("disk"));
    let listening = || pod("1").with_host_port(HostPort::new("TCP", 80));
    let busy = node("old", "a", "8").with_attach_limit("disk", 3).with_residents(stateful(), 2);
    let problem = Given::default().node(busy.with_residents(listening(), 1));
    let solved = problem.pods(2, stateful()).pods(1, listening()).solve();
    assert_eq!(solved.places(0), ["old"]);
    assert_eq!(solved.left_out(), 2);
}

#[test]
fn among_hundreds_of_similar_types_a_load_gets_the_exact_one() {
    let types =
        (1..=200).map(|cores| instance_type(&format!("c{cores}"), cores, i64::from(cores) + 1));
    assert_eq!(given_types(types).pods(3, pod("61")).pods(1, pod("10")).solve().types(), ["c193"]);
}

#[test]
fn a_limit_can_be_filled_with_a_type_that_a_larger_one_usually_stands_in_for() {
    let types =
        (1..=200).map(|cores| instance_type(&format!("c{cores}"), cores, i64::from(cores) + 1));
    let pool = Pool::new("default", Vec::from_iter(types))
        .with_limits(amounts(&[("cpu", "191")]), Resources::new());
    assert_eq!(Given::default().pool(pool).pods(1, pod("191")).solve().types(), ["c191"]);
}

#[test]
fn pods_that_fit_three_to_a_node_in_few_ways_are_packed_nearly_perfectly() {
    let mut rng = fastrand::Rng::with_seed(0);
    let needs = |[a, b]: [i64; 2]| amounts(&[("a", &a.to_string()), ("b", &b.to_string())]);
    let only = InstanceType::new("only", needs([100; 2])).with_offerings([Offering::new(1.into())]);
    let mut given = given_types([only]);
    for _ in 0..40 {
        let [one, two] = [(); 2].map(|()| [rng.i64(25..38), rng.i64(25..38)]);
        for amounts in [one, two, [0, 1].map(|at| 100 - one[at] - two[at])] {
            given = given.pods(1, Pod::new(needs(amounts)));
        }
    }
    assert!(given.solve().plan.nodes().len() <= 41);
}
