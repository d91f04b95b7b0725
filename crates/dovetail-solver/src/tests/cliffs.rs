//! More freedom never makes a plan notably worse, and neither does company.

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use fastrand::Rng;

use super::{random, seeds::for_each_seed};
use crate::{verify::verify, *};

/// Some hundreds of pods, of which a random share has a volume, or is tied to the host of another.
fn workload(seed: u64) -> Problem {
    let (mut problem, mut rng) = (random::services(seed), Rng::with_seed(!seed));
    for instance_type in Arc::make_mut(&mut problem.pools[0].instance_types) {
        Arc::make_mut(&mut instance_type.attach_limits).insert("disk".into(), 12);
    }
    let (with_volume, tied) = (rng.f64(), rng.f64());
    let services = std::mem::take(&mut problem.groups);
    for (index, service) in services.iter().cycle().take(120).enumerate() {
        let mut pod =
            Pod::new(service.pod.requests.clone()).with_labels([("app", index.to_string())]);
        if rng.f64() < with_volume {
            pod = pod.with_volume(Volume::own("disk"));
        }
        problem.add_pods(pod, 1);
        if rng.f64() < tied {
            let beside =
                AffinityTerm::new(HOSTNAME, Requirement::one_of("app", [index.to_string()]));
            let small = Resources::new().with("cpu", Quantity::from_millis(100));
            problem.add_pods(Pod::new(small).with_affinity(beside), 1);
        }
    }
    problem
}

fn solve(problem: &Problem) -> Plan {
    let plan = Solver::new().with_effort(Effort::Fast).solve(problem);
    assert_eq!(verify(problem, &plan), Ok(()));
    plan
}

fn check_no_worse(plan: &Plan, than: &Plan) -> Result<(), String> {
    let outcome = |plan: &Plan| (plan.unplaced.iter().map(|it| it.count).sum::<u32>(), plan.cost());
    let (ours, theirs) = (outcome(plan), outcome(than));
    let is_close = ours <= (theirs.0, theirs.1 * Decimal::new(105, 2));
    is_close.then_some(()).ok_or(format!("left out and cost: {ours:?} against {theirs:?}"))
}

#[test]
fn more_types_never_make_a_plan_notably_worse() {
    for_each_seed(30, |seed| {
        let (problem, mut fewer) = (workload(seed), workload(seed));
        let types = &mut fewer.pools[0].instance_types;
        *types = types[..types.len().min(9)].into();
        check_no_worse(&solve(&problem), &solve(&fewer))
    });
}

#[test]
fn a_limit_that_does_not_bind_never_makes_a_plan_notably_worse() {
    for_each_seed(30, |seed| {
        let mut problem = workload(seed);
        let free = solve(&problem);
        let cores = |node: &PlannedNode| node.choice().instance_type(&problem).capacity.get("cpu");
        let used: Quantity = free.nodes.iter().map(cores).sum();
        problem.pools[0].limits.set("cpu", Quantity::from_millis(used.millis() as i64 * 11 / 10));
        check_no_worse(&solve(&problem), &free)
    });
}

/// The services of some teams, each in a tainted pool of its own.
fn teams(seeds: impl IntoIterator<Item = u64>) -> Problem {
    let mut all = Problem::new();
    all.set_zone_key(random::ZONE);
    for seed in seeds {
        let (team, name) = (random::services(seed), seed.to_string());
        let taint = Taint::new("team", &name, Effect::NoSchedule);
        all.add_pool(team.pools[0].clone().with_taints([taint]));
        for (group, pod, count) in team.groups() {
            let app = [("app", group.0.to_string())];
            let spread = Spread::new(random::ZONE, 1, Requirement::one_of("app", [&app[0].1]));
            let pod = pod.clone().with_namespace(&name).with_labels(app).with_spread(spread);
            all.add_pods(pod.with_tolerations([Toleration::equal("team", &name)]), count);
        }
    }
    all
}

#[test]
fn teams_cost_together_what_they_cost_apart_on_any_number_of_threads() {
    for_each_seed(5, |seed| {
        let seeds = 6 * seed..6 * seed + 6;
        let (problem, solver) = (teams(seeds.clone()), Solver::new().with_effort(Effort::Fast));
        let together = solve(&problem);
        let apart: Decimal = seeds.map(|seed| solve(&teams([seed])).cost()).sum();
        assert_eq!(together.cost(), apart);
        for threads in [1, 4].into_iter().filter_map(NonZeroUsize::new) {
            assert_eq!(solver.clone().with_threads(threads).solve(&problem), together);
        }
        Ok(())
    });
}

#[test]
fn teams_are_still_solved_apart_under_a_cap_on_price_that_does_not_bind() {
    for_each_seed(5, |seed| {
        let mut problem = teams(6 * seed..6 * seed + 6);
        let free = solve(&problem);
        problem.set_max_price(free.cost() * Decimal::new(11, 1));
        let solver = Solver::new().with_effort(Effort::Fast);
        let is_whole = AtomicBool::new(false);
        let plan = parts::solve_apart(&problem, None, |part| {
            is_whole.fetch_or(part.groups.len() == problem.groups.len(), Ordering::Relaxed);
            (solver.solve(part), Vec::new())
        });
        assert_eq!((verify(&problem, &plan), is_whole.into_inner()), (Ok(()), false));
        check_no_worse(&plan, &free)
    });
}

#[test]
fn a_pod_that_names_a_host_is_linked_only_to_the_nodes_that_it_may_use() {
    let mut problem = teams([1, 2]);
    for pool in problem.pools.clone() {
        let node = Node::new(pool.taints[0].value(), Labels::new(), Resources::new());
        problem.add_node(node.with_taints(pool.taints));
    }
    let pod = Arc::make_mut(&mut problem.groups[0].pod);
    pod.node_selector = Requirement::none_of(HOSTNAME, ["x"]).into();
    let parts = parts::independent(&problem).unwrap();
    assert_eq!(Vec::from_iter(parts.into_iter().map(|part| part.nodes)), [[0], [1]]);
}

#[test]
fn a_zone_that_only_another_team_can_use_still_counts_in_a_spread() {
    let mut problem = teams([1, 2]);
    problem.pools[0].requirements = Requirement::none_of(random::ZONE, ["c"]).into();
    solve(&problem);
}
