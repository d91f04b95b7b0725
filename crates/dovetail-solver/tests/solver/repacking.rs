//! Moves on small fleets. Random ones are checked beside the verifier.

use dovetail_solver::{repack::*, *};

use crate::fixtures::{ZONE, amounts, app, instance_type, member, node, pod, pool};

/// Running nodes, each as its price, its cores, and how many of these pods it runs.
fn fleet_of(
    pool: Pool,
    pod: Pod,
    nodes: &[(i64, u32, u32)],
    tune: impl Fn(Candidate) -> Candidate,
) -> Fleet {
    let mut problem = Problem::new();
    let (pool, group) = (problem.add_pool(pool), problem.add_pods(pod, 0));
    let add = |(index, &(price, cores, pods)): (usize, &(i64, u32, u32))| {
        let zone = ["a", "b", "c"][index % 3];
        let id =
            problem.add_node(node(&format!("node-{index}"), zone, &(cores - pods).to_string()));
        let capacity = amounts(&[("cpu", &cores.to_string())]);
        tune(Candidate::new(id, pool, price.into()).with_pods(group, pods).with_capacity(capacity))
    };
    let candidates: Vec<_> = nodes.iter().enumerate().map(add).collect();
    let mut fleet = Fleet::new(problem);
    candidates.into_iter().for_each(|candidate| fleet.add_candidate(candidate));
    fleet
}

fn fleet(nodes: &[(i64, u32, u32)]) -> Fleet {
    fleet_of(pool("default"), pod("1"), nodes, |candidate| candidate)
}

/// Each move as the nodes retired, the nodes launched and the saving.
fn outline(repacking: &Repacking) -> Vec<(usize, usize, Decimal)> {
    repacking
        .moves()
        .iter()
        .map(|one| (one.retired().len(), one.launches().len(), one.saving()))
        .collect()
}

fn stays(repacking: &Repacking) -> Vec<&Stay> {
    repacking.stays().iter().map(|(_, stay)| stay).collect()
}

fn spot_pool(types: i64) -> Pool {
    let spot = |step| {
        let offering = Offering::new(Decimal::new(1000 + step, 2)).with_interruptible(true);
        instance_type(&format!("type-{step}"), 4, 0).with_offerings([offering])
    };
    Pool::new("spot", Vec::from_iter((0..types).map(spot)))
}

#[test]
fn half_empty_nodes_fill_each_other_rather_than_all_being_replaced() {
    let repacking = Repacker::new().repack(&fleet(&[(72, 8, 4); 4]));
    assert_eq!(outline(&repacking), [(2, 0, 144.into())]);
    assert_eq!(stays(&repacking), [&Stay::Destination; 2]);
}

#[test]
fn one_expensive_node_is_split_into_cheaper_ones() {
    assert_eq!(outline(&Repacker::new().repack(&fleet(&[(200, 16, 16)]))), [(1, 2, 56.into())]);
}

#[test]
fn many_full_nodes_become_several_cheaper_ones() {
    assert_eq!(outline(&Repacker::new().repack(&fleet(&[(20, 2, 2); 8]))), [(8, 2, 16.into())]);
}

#[test]
fn the_most_saving_per_eviction_comes_first_when_the_budget_is_one() {
    let nodes = [(200, 16, 12), (200, 16, 2), (200, 16, 6)];
    let fleet = fleet_of(
        pool("default"),
        member("web").with_affinity(AffinityTerm::new(ZONE, app("web"))),
        &nodes,
        |c| c.with_budget(1),
    );
    let repacking = Repacker::new().repack(&fleet);
    assert!(repacking.moves().iter().all(|one| one.retired().len() == 1));
    assert_eq!(repacking.moves()[0].retired()[0].index(), 1);
}

#[test]
fn a_saving_below_the_minimum_is_not_worth_a_move() {
    let fleet = fleet(&[(74, 8, 8)]);
    assert_eq!(stays(&Repacker::new().repack(&fleet)), [&Stay::NoSaving(Decimal::new(222, 2))]);
    let eager = Repacker::new().with_min_saving(Decimal::new(1, 2));
    assert_eq!(outline(&eager.repack(&fleet)), [(1, 1, 2.into())]);

    let demanding =
        fleet_of(pool("default"), pod("1"), &[(100, 8, 8)], |c| c.with_min_saving(29.into()));
    assert_eq!(stays(&eager.repack(&demanding)), [&Stay::NoSaving(29.into())]);
}

#[test]
fn a_replacement_lists_only_types_that_still_save() {
    let fleet = fleet(&[(60, 8, 2)]);
    let repacking = Repacker::new().repack(&fleet);
    let choices = repacking.moves()[0].launches()[0].choices().iter();
    let mut names: Vec<_> =
        choices.map(|choice| choice.instance_type(fleet.problem()).name()).collect();
    names.dedup();
    assert_eq!(names, ["small", "medium"]);

    let varied = pool("default").with_requirements(Requirement::exists("type").with_min_values(3));
    let fleet = fleet_of(varied, pod("1"), &[(60, 8, 2)], |candidate| candidate);
    assert_eq!(stays(&Repacker::new().repack(&fleet)), [&Stay::FewTypes]);
}

#[test]
fn replacements_may_use_the_limit_that_their_predecessors_free() {
    let full = pool("default").with_limits(amounts(&[("cpu", "8")]), amounts(&[("cpu", "8")]));
    let fleet = fleet_of(full, pod("1"), &[(72, 8, 2)], |candidate| candidate);
    assert_eq!(outline(&Repacker::new().repack(&fleet)), [(1, 1, 52.into())]);
}

#[test]
fn spot_replaces_spot_only_when_allowed_and_with_enough_types() {
    let spot = |types, nodes: &[_]| {
        fleet_of(spot_pool(types), pod("1"), nodes, |c| c.with_interruptible(true))
    };
    let allowed = Repacker::new().with_spot_to_spot(true);
    assert_eq!(stays(&Repacker::new().repack(&spot(15, &[(40, 16, 3)]))), [&Stay::SpotToSpot]);
    assert_eq!(stays(&allowed.repack(&spot(14, &[(40, 16, 3)]))), [&Stay::FewTypes]);
    assert_eq!(outline(&allowed.repack(&spot(15, &[(40, 16, 3)]))), [(1, 1, 30.into())]);
    let among_many = allowed.repack(&spot(20, &[(40, 16, 3)]));
    let choices = among_many.moves()[0].launches()[0].choices();
    assert_eq!(choices.len(), 15, "a more expensive type would be replaced again");
    assert_eq!(outline(&Repacker::new().repack(&spot(15, &[(10, 4, 2); 2]))), [(1, 0, 10.into())]);
}

#[test]
fn a_node_that_must_go_is_replaced_at_a_loss_unless_its_pods_have_no_place() {
    let forced = |pod| fleet_of(pool("default"), pod, &[(1, 8, 8)], |c| c.with_must_replace(true));
    assert_eq!(outline(&Repacker::new().repack(&forced(pod("1")))), [(1, 1, (-71).into())]);
    let picky = pod("1").with_node_selector(Requirement::one_of(ZONE, ["elsewhere"]));
    assert!(matches!(stays(&Repacker::new().repack(&forced(picky)))[..], [Stay::Unplaceable(..)]));
}

#[test]
fn moves_take_no_more_reserved_nodes_than_there_are() {
    let reserved = instance_type("reserved", 2, 0)
        .with_offerings([Offering::new(1.into()).with_stock("r", 1)]);
    let pool = Pool::new("default", [reserved, instance_type("small", 2, 20)]);
    let fleet = fleet_of(pool, pod("1"), &[(25, 2, 2); 3], |candidate| candidate);
    let repacking = Repacker::new().repack(&fleet);
    assert_eq!(repacking.saving(), (24 + 5 + 5).into());
}

#[test]
fn a_large_fleet_goes_in_bounded_moves() {
    let repacking = Repacker::new().repack(&fleet(&[(72, 8, 4); 400]));
    assert!(repacking.moves().iter().all(|one| one.retired().len() <= 40));
    assert_eq!(repacking.saving(), (200 * 72).into());
}

#[test]
fn the_size_of_moves_can_be_set() {
    let largest = |nodes, pods| {
        let repacking =
            Repacker::new().with_move_size(nodes, pods).repack(&fleet(&[(72, 8, 4); 40]));
        repacking.moves().iter().map(|one| one.retired().len()).max()
    };
    assert_eq!([largest(3, 1000), largest(1000, 8)], [Some(3), Some(2)]);
}

#[test]
fn so_can_the_types_that_it_takes_to_replace_a_spot_node() {
    let fleet = fleet_of(spot_pool(6), pod("1"), &[(72, 8, 4)], |it| it.with_interruptible(true));
    let moves = |types| {
        let mut policy = SpotPolicy::default();
        policy.types_to_replace_one = types;
        let repacker = Repacker::new().with_solver(Solver::new().with_spot_policy(policy));
        repacker.with_spot_to_spot(true).repack(&fleet).moves().len()
    };
    assert_eq!([moves(6), moves(7)], [1, 0]);
}

#[test]
fn every_spread_that_a_node_is_the_last_domain_of_waits_for_it_to_go() {
    let spread = |name: &str, skew| member(name).with_spread(Spread::new(ZONE, skew, app(name)));
    let (tight, loose) = (spread("tight", 1), spread("loose", 2));
    let mut problem = Problem::new();
    let pool =
        problem.add_pool(pool("default").with_requirements(Requirement::none_of(ZONE, ["c"])));
    for (zone, loose_pods) in [("a", 2), ("b", 1)] {
        let host = node(zone, zone, "4").with_residents(tight.clone(), 1);
        problem.add_node(host.with_residents(loose.clone(), loose_pods));
    }
    let last = problem.add_node(node("c", "c", "0"));
    let groups = [tight, loose, pod("1")].map(|pod| problem.add_pods(pod, 0));
    let candidate = Candidate::new(last, pool, 20.into()).with_must_replace(true);
    let mut fleet = Fleet::new(problem);
    fleet.add_candidate(groups.iter().fold(candidate, |it, &group| it.with_pods(group, 1)));
    assert_eq!(Repacker::new().repack(&fleet).moves()[0].deferred(), &groups[..2]);
}

#[test]
fn a_caller_is_shown_just_the_moves_of_the_series() {
    // Several series are compared for a small fleet, and only one is made for a large.
    for nodes in [40, 160] {
        let (fleet, mut shown) = (fleet(&vec![(200, 16, 3); nodes]), Vec::new());
        let repacking = Repacker::new().repack_with(&fleet, |one| shown.push(one.clone()));
        assert!(shown.len() > 1);
        assert_eq!(shown, repacking.moves());
    }
}
