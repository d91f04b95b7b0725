//! What holds for every problem, checked on random ones that mix all constraints.

use std::sync::{Arc, atomic::AtomicBool};

use fixedbitset::FixedBitSet;

use super::{
    brute_force::Quality,
    random::{self, Scale},
    seeds::for_each_seed,
    shared::with_shared_quantities,
};
use crate::{
    model::{Model, PoolOfferings},
    verify::verify,
    *,
};

/// A solver with random settings.
fn solver(seed: u64) -> Solver {
    let mut rng = fastrand::Rng::with_seed(!seed);
    // Normal effort runs the same code as thorough, and even that is slow on crowded problems.
    let effort = if rng.u8(..8) == 0 { Effort::Normal } else { Effort::Fast };
    let mut solver = Solver::new().with_effort(effort);
    if rng.u8(..4) == 0 {
        solver = solver.with_preference_policy(PreferencePolicy::Ignore);
    }
    if rng.u8(..3) == 0 {
        solver = solver.with_min_values_policy(MinValuesPolicy::BestEffort);
    }
    if rng.u8(..4) == 0 {
        solver = solver.with_listed_types(rng.usize(..3));
    }
    solver
}

fn check_validity(solver: &Solver, problem: &Problem, plan: &Plan) -> Result<(), String> {
    verify(problem, plan).map_err(|violation| violation.to_string())?;
    let is_relaxed = plan.nodes.iter().any(|node| !node.relaxed_min_values.is_empty());
    if is_relaxed && solver.min_values == MinValuesPolicy::Strict {
        return Err("minValues is relaxed under the strict policy".to_owned());
    }
    let is_explained = |unplaced: &Unplaced| match &unplaced.reason {
        Reason::Pools(pools) => {
            let pod = problem.pod(unplaced.group);
            let is_true = |(pool, why): &(String, Obstacle)| match why {
                Obstacle::NoOfferings { .. } => has_no_offerings(problem, pool),
                _ => holds(why, pod),
            };
            pools.len() == problem.pools.len() && pools.iter().all(is_true)
        }
        _ => true,
    };
    match plan.unplaced.iter().find(|unplaced| unplaced.count == 0 || !is_explained(unplaced)) {
        Some(unplaced) => Err(format!("not truly explained for each pool: {unplaced:?}")),
        None => Ok(()),
    }
}

fn has_no_offerings(problem: &Problem, pool: &str) -> bool {
    let offerings = PoolOfferings::of(problem);
    let model = Model::with_offerings(problem, &offerings, &Solver::new(), &FixedBitSet::new());
    let mut offers = problem.pools.iter().zip(&model.places.of_pool);
    offers.any(|(it, offers)| it.name == pool && offers.is_empty())
}

/// Whether what an obstacle states would really keep a pod out.
fn holds(obstacle: &Obstacle, pod: &Pod) -> bool {
    match obstacle {
        Obstacle::Taint(taint) => taint.forbids(&pod.tolerations),
        Obstacle::Requirement { requirement, offered, .. } => {
            !offered.iter().any(|value| requirement.allows(Some(value)))
        }
        Obstacle::Resource { needed, available, .. } => needed > available,
        Obstacle::MinValues { needed, available, .. } => needed > available,
        Obstacle::Limit { needed, remaining, .. } => needed > remaining,
        Obstacle::MaxPrice { needed, remaining } => needed > remaining,
        _ => true,
    }
}

fn check_plans(seeds: u64, scale: Scale, plan: fn(&Solver, &Problem) -> Plan) {
    for_each_seed(seeds, |seed| {
        let (solver, problem) = (solver(seed), random::problem(seed, scale));
        check_validity(&solver, &problem, &plan(&solver, &problem))
    });
}

#[test]
fn tiny_plans_are_valid() {
    check_plans(3000, Scale::TINY_WITH_PREFERENCES, Solver::solve);
}

#[test]
fn larger_plans_are_valid() {
    check_plans(400, Scale::MEDIUM, Solver::solve);
}

fn check_with_shared_quantities(seed: u64) -> Result<(), String> {
    let scale = if seed.is_multiple_of(3) { Scale::MEDIUM } else { Scale::TINY_WITH_PREFERENCES };
    let problem = with_shared_quantities(random::problem(seed, scale), seed);
    let (solver, problem) = (solver(seed), random::with_owners(problem, seed));
    check_validity(&solver, &problem, &solver.first_fit(&problem))?;
    check_validity(&solver, &problem, &solver.solve(&problem))
}

#[test]
fn plans_with_commitments_stocks_and_caps_are_valid() {
    for_each_seed(600, check_with_shared_quantities);
}

#[test]
fn first_fit_uses_the_limits_that_prepaid_types_leave() {
    assert_eq!([3210, 5280].map(check_with_shared_quantities), [Ok(()), Ok(())]);
}

#[test]
fn first_fit_plans_are_valid() {
    check_plans(400, Scale::MEDIUM, Solver::first_fit);
}

#[test]
fn a_cancelled_search_still_gives_a_valid_plan() {
    check_plans(100, Scale::MEDIUM, |solver, problem| {
        solver.clone().with_cancel_flag(Arc::new(AtomicBool::new(true))).solve(problem)
    });
}

#[test]
fn the_same_problem_gives_the_same_plan() {
    for_each_seed(50, |seed| {
        let plan = || solver(seed).solve(&random::problem(seed, Scale::MEDIUM));
        if plan() == plan() { Ok(()) } else { Err("two plans differ".to_owned()) }
    });
}

fn compare_with_first_fit(scale: Scale, is_as_good: fn(&Quality, &Quality) -> bool) {
    for_each_seed(150, |seed| {
        let (solver, problem) = (solver(seed), random::problem(seed, scale));
        let ours = Quality::of(&problem, &solver.solve(&problem));
        let baseline = Quality::of(&problem, &solver.first_fit(&problem));
        is_as_good(&ours, &baseline).then_some(()).ok_or(format!("{ours:?} loses to {baseline:?}"))
    });
}

#[test]
fn first_fit_never_places_more() {
    compare_with_first_fit(Scale::MEDIUM, |ours, baseline| ours.placed >= baseline.placed);
}

#[test]
fn first_fit_is_never_cheaper_where_only_price_counts() {
    compare_with_first_fit(Scale::MEDIUM_BY_PRICE, |ours, baseline| ours >= baseline);
}

#[cfg(feature = "serde")]
#[test]
fn a_saved_problem_is_refused_if_a_range_has_been_turned_round() {
    let saved =
        serde_json::to_string(&Requirement::new("cores", Operator::Gt, ["4"]).unwrap()).unwrap();
    assert!(serde_json::from_str::<Requirement>(&saved).is_ok());
    let edited = saved.replace(&i64::MAX.to_string(), "1");
    let error = serde_json::from_str::<Requirement>(&edited).unwrap_err().to_string();
    assert!(error.starts_with("a range must not end before it starts"), "{error}");
}

#[cfg(feature = "serde")]
#[test]
fn a_saved_problem_may_list_values_in_any_order() {
    let requirement = crate::Requirement::one_of("zone", ["a", "b"]);
    let saved = serde_json::to_string(&requirement).unwrap();
    let edited = saved.replace(r#"["a","b"]"#, r#"["b","a","b"]"#);
    assert_ne!(edited, saved);
    assert_eq!(serde_json::from_str::<crate::Requirement>(&edited).unwrap(), requirement);
}

#[cfg(feature = "serde")]
#[test]
fn a_saved_problem_gives_the_same_plan() {
    for_each_seed(40, |seed| {
        let problem = random::with_owners(random::problem(seed, Scale::MEDIUM), seed);
        let problem = with_shared_quantities(problem, seed);
        let read: Problem =
            serde_json::from_str(&serde_json::to_string(&problem).unwrap()).unwrap();
        assert_eq!(format!("{read:?}"), format!("{problem:?}"));
        assert_eq!(solver(seed).solve(&read), solver(seed).solve(&problem));
        Ok(())
    });
}
