//! The solver against the best possible plan, on tiny problems.

use std::cmp::Reverse;

use super::{
    brute_force::{BruteForce, Quality, SpreadDomains, classes, placed_pods},
    random::{self, Scale},
    seeds::for_each_seed,
    shared::with_shared_quantities,
};
use crate::*;

const SEEDS: u64 = 1000;

/// A tiny problem, with fewer pods the more classes of node each could go to.
fn searchable(seed: u64, scale: Scale) -> Problem {
    const MOST_BRANCHES: usize = 3000;
    let mut problem = random::problem(seed, scale);
    let mut left = MOST_BRANCHES.ilog(classes(&problem).len().max(2));
    for group in &mut problem.groups {
        group.count = group.count.min(left);
        left -= group.count;
    }
    problem
}

/// All pods but those that the solver refuses to plan for.
fn supported_pods(problem: &Problem, plan: &Plan) -> Vec<GroupId> {
    let left_out = plan.unplaced.iter().filter(|u| !matches!(u.reason, Reason::Unsupported(_)));
    let mut pods = placed_pods(plan);
    pods.extend(left_out.flat_map(|u| std::iter::repeat_n(u.group, u.count as usize)));
    pods.sort_by_key(|&group| (Reverse(problem.pod(group).priority), group));
    pods
}

fn has_min_values(problem: &Problem) -> bool {
    let mut requirements = problem.pools.iter().flat_map(|pool| pool.requirements.iter());
    requirements.any(|requirement| requirement.min_values().is_some())
}

/// Tiny problems with and without preferences. The search knows nothing of `minValues`.
fn tiny_problems(seed: u64) -> impl Iterator<Item = (&'static str, Problem)> {
    [("by price", Scale::TINY), ("with wishes", Scale::TINY_WITH_PREFERENCES)]
        .into_iter()
        .map(move |(name, scale)| (name, searchable(seed, scale)))
        .filter(|(_, problem)| !has_min_values(problem))
}

#[test]
fn the_lower_bound_is_never_above_the_optimum() {
    for_each_seed(SEEDS, |seed| {
        tiny_problems(seed).try_for_each(|(name, problem)| {
            check_bound(&problem).map_err(|fault| format!("{name}: {fault}"))
        })
    });
}

fn check_bound(problem: &Problem) -> Result<(), String> {
    let plan = Solver::new().solve(problem);
    let (bound, pods) = (plan.lower_bound(), placed_pods(&plan));
    let floor = Quality { cost: Reverse(bound), nodes: Reverse(0), ..Quality::of(problem, &plan) };
    BruteForce::beat(problem, SpreadDomains::Present, &pods, floor)
        .map_or(Ok(()), |(best, how)| Err(format!("bound {bound}, but {best:?} by {how}")))
}

fn check_none_left_out(seed: u64) -> Result<(), String> {
    tiny_problems(seed).try_for_each(|(name, problem)| {
        let plan = Solver::new().solve(&problem);
        let (ours, pods) = (Quality::of(&problem, &plan), supported_pods(&problem, &plan));
        let floor = Quality { cost: Reverse(Decimal::MIN), ..ours.clone() };
        BruteForce::beat(&problem, SpreadDomains::Possible, &pods, floor).map_or(
            Ok(()),
            |(best, how)| {
                Err(format!("{name}: placed {:?}, but {:?} by {how}", ours.placed, best.placed))
            },
        )
    })
}

#[test]
fn no_pod_is_left_out_that_could_have_been_placed() {
    for_each_seed(SEEDS, check_none_left_out);
}

#[test]
fn nor_is_one_whose_volume_a_daemon_has_attached() {
    assert_eq!([4930, 5732].map(check_none_left_out), [Ok(()), Ok(())]);
}

#[test]
fn nor_is_one_that_avoids_the_daemon_of_a_less_urgent_pods_node() {
    assert_eq!(check_none_left_out(4960), Ok(()));
}

/// Fails if any plan is better than the solver's by more than `rounding` in cost.
fn check_optimal(problem: &Problem, rounding: Decimal) -> Result<(), String> {
    let plan = Solver::new().solve(problem);
    let (ours, pods) = (Quality::of(problem, &plan), supported_pods(problem, &plan));
    let floor = Quality { cost: Reverse(plan.cost() - rounding), ..ours.clone() };
    BruteForce::beat(problem, SpreadDomains::Possible, &pods, floor)
        .map_or(Ok(()), |(best, how)| Err(format!("{ours:?}, but {best:?} by {how}")))
}

#[test]
fn every_plan_is_optimal() {
    for_each_seed(SEEDS, |seed| check_optimal(&searchable(seed, Scale::TINY), Decimal::ZERO));
}

#[test]
fn so_is_every_plan_with_commitments_stocks_and_caps_and_its_bound_holds() {
    for_each_seed(SEEDS / 2, |seed| {
        let problem = with_shared_quantities(searchable(seed, Scale::TINY), seed);
        // Among plans of about one bill, the solver takes the one of the lowest full price.
        check_optimal(&problem, Decimal::new(1, 6))?;
        check_bound(&problem)
    });
}

/// Were the search to miss valid plans, the tests above would pass for nothing.
#[test]
fn the_search_finds_a_plan_as_good_as_the_solvers() {
    for_each_seed(SEEDS / 4, |seed| {
        let problem = searchable(seed, Scale::TINY);
        let plan = Solver::new().solve(&problem);
        let floor = Quality { nodes: Reverse(usize::MAX), ..Quality::of(&problem, &plan) };
        BruteForce::beat(&problem, SpreadDomains::Present, &placed_pods(&plan), floor)
            .map(drop)
            .ok_or_else(|| "the search finds none".to_owned())
    });
}
