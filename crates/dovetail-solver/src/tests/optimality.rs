//! The solver against the best possible plan, on tiny problems.

use std::cmp::Reverse;

use super::{
    brute_force::{BruteForce, Quality, SpreadDomains, classes, placed_pods},
    random::{self, Scale},
    seeds::for_each_seed,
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
            let plan = Solver::new().solve(&problem);
            let (bound, pods) = (plan.lower_bound(), placed_pods(&plan));
            let floor =
                Quality { cost: Reverse(bound), nodes: Reverse(0), ..Quality::of(&problem, &plan) };
            match BruteForce::beat(&problem, SpreadDomains::Present, &pods, floor) {
                Some((best, how)) => Err(format!("{name}: bound {bound}, but {best:?} by {how}")),
                None => Ok(()),
            }
        })
    });
}

#[test]
fn no_pod_is_left_out_that_could_have_been_placed() {
    for_each_seed(SEEDS, |seed| {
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
    });
}

/// Run with `--nocapture` for the figures.
#[test]
fn most_plans_are_optimal() {
    let (mut problems, mut optimal, mut worst) = (0_u32, 0_u32, Decimal::ONE);
    for_each_seed(SEEDS, |seed| {
        let problem = searchable(seed, Scale::TINY);
        let plan = Solver::new().solve(&problem);
        let (ours, pods) = (Quality::of(&problem, &plan), supported_pods(&problem, &plan));
        if plan.nodes.is_empty() && plan.unplaced.is_empty() {
            return Ok(());
        }
        problems += 1;
        match BruteForce::beat(&problem, SpreadDomains::Possible, &pods, ours.clone()) {
            Some((best, how)) => {
                println!("DOVETAIL_SEED={seed}: {ours:?}, but {best:?} by {how}");
                let ratio = ours.cost.0.checked_div(best.cost.0);
                worst = worst.max(ratio.filter(|_| best.placed == ours.placed).unwrap_or(worst));
            }
            None => optimal += 1,
        }
        Ok(())
    });
    println!(
        "{optimal} of {problems} plans are optimal; the worst costs {worst:.3} times the best"
    );
    assert!(optimal * 100 >= problems * 90, "only {optimal} of {problems} plans are optimal");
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
