//! Solving the independent parts of a problem apart, each with a whole budget and on any thread.

mod domains;
mod links;

use std::{
    num::NonZeroUsize,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

pub(crate) use self::{domains::CountedDomains, links::independent};
use self::{domains::LaunchedDomains, links::Part};
use crate::{
    Choice, Decimal, GroupId, Node, NodeId, Obstacle, Plan, Problem, Reason, Target, Unplaced,
    model::PRICE_PLACES, summaries::NodeSummaries,
};

/// A plan, with what it assumes of the nodes that other parts launch.
pub(crate) type PartPlan = (Plan, Vec<CountedDomains>);

/// The plan that `solve` gives for each part, or for the whole problem if its parts turn out to meet.
pub(crate) fn solve_apart(
    problem: &Problem,
    threads: Option<NonZeroUsize>,
    solve: impl Fn(&Problem) -> PartPlan + Sync,
) -> Plan {
    let parts = problem.commitments.is_empty().then(|| independent(problem)).flatten();
    let merged = parts.and_then(|parts| {
        let mut summaries = NodeSummaries::new(problem);
        let summary_of: Vec<usize> =
            problem.nodes.iter().map(|it| summaries.summary_of(it)).collect();
        summary_of.iter().zip(&problem.nodes).for_each(|(&at, node)| summaries.add(at, node));
        let solve_part = |index: usize, max_price: Option<Decimal>| {
            let Part { groups, nodes, .. } = &parts[index];
            let pods = groups.iter().map(|&it| &*problem.groups[it].pod);
            let groups = Vec::from_iter(groups.iter().map(|&it| problem.groups[it].clone()));
            let own = || nodes.iter().map(|&node| (summary_of[node], &problem.nodes[node]));
            // Each part evens out the zones of its own nodes, and starts from another zone.
            let others = summaries.placeholders(own(), pods).into_iter();
            let others = others.map(|node| Node { stands_for: 0, ..node });
            let nodes = own().map(|(_, node)| node.clone()).chain(others).collect();
            solve(&Problem { groups, nodes, max_price, first_zone: index, ..problem.supply() })
        };
        let mut plans = on_threads(parts.len(), threads, |at| solve_part(at, problem.max_price));
        if let Some(shares) = shares_of_max_price(problem, &plans) {
            plans = on_threads(parts.len(), threads, |at| solve_part(at, Some(shares[at])));
        }
        merge(problem, &parts, plans)
    });
    merged.unwrap_or_else(|| solve(problem).0)
}

/// The results of some jobs, in order.
fn on_threads<T: Send + Sync>(
    jobs: usize,
    threads: Option<NonZeroUsize>,
    run: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
    let (results, next) = (Vec::from_iter((0..jobs).map(|_| OnceLock::new())), AtomicUsize::new(0));
    let work = || {
        loop {
            let job = next.fetch_add(1, Ordering::Relaxed);
            let Some(result) = results.get(job) else { return };
            result.get_or_init(|| run(job));
        }
    };
    thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        (1..threads.min(jobs)).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// One plan in the whole problem's numbering, if the parts' plans are valid together.
fn merge(problem: &Problem, parts: &[Part], plans: Vec<PartPlan>) -> Option<Plan> {
    let (mut whole, mut spreads) = (Plan::empty(), Vec::new());
    for (part, (mut plan, counted)) in parts.iter().zip(plans) {
        let groups = (plan.nodes.iter_mut().flat_map(|node| &mut node.pods).map(|(it, _)| it))
            .chain(plan.placements.iter_mut().map(|placement| &mut placement.group))
            .chain(plan.unplaced.iter_mut().map(|unplaced| &mut unplaced.group));
        groups.for_each(|group| *group = GroupId(part.groups[group.0]));
        for placement in &mut plan.placements {
            placement.target = match placement.target {
                Target::Existing(node) => Target::Existing(NodeId(part.nodes[node.0])),
                Target::New(index) => Target::New(whole.nodes.len() + index),
            };
        }
        spreads.extend(counted.into_iter().map(|mut spread| {
            spread.group = part.groups[spread.group];
            (spread, &part.pools)
        }));
        whole.nodes.extend(plan.nodes);
        whole.placements.extend(plan.placements);
        whole.unplaced.extend(plan.unplaced);
        whole.cost = whole.cost.saturating_add(plan.cost);
        whole.lower_bound = whole.lower_bound.saturating_add(plan.lower_bound);
    }
    whole.unplaced.sort_by_key(|unplaced| unplaced.group);

    let launched = LaunchedDomains::of(problem, &whole, spreads.iter().map(|(spread, _)| spread));
    let is_valid = spreads.iter().all(|(spread, pools)| launched.add_none_to(spread, pools))
        && problem.max_nodes.is_none_or(|most| whole.nodes.len() <= most as usize)
        && problem.max_price.is_none_or(|most| highest_price(problem, &whole) <= most)
        // No part knows how much of that cap the others have left.
        && !whole.unplaced.iter().any(is_held_by_max_price);
    is_valid.then_some(whole)
}

/// Each part spends what it leaves of the cap on price on dearer choices to fall back on. If only
/// those pass the cap, this is a cap for each part that leaves every node as much for them.
fn shares_of_max_price(problem: &Problem, plans: &[PartPlan]) -> Option<Vec<Decimal>> {
    let (most, plans) = (problem.max_price?, || plans.iter().map(|(plan, _)| plan));
    let nodes: usize = plans().map(|plan| plan.nodes.len()).sum();
    let spare = most.saturating_sub(total(plans().map(Plan::full_price)));
    let each = spare.checked_div(nodes.into())?.trunc_with_scale(PRICE_PLACES);
    let share =
        |plan: &Plan| plan.full_price().saturating_add(each * Decimal::from(plan.nodes.len()));
    (spare >= Decimal::ZERO && total(plans().map(|plan| highest_price(problem, plan))) > most)
        .then(|| plans().map(share).collect())
}

/// What a plan's nodes would cost if each launched as its dearest choice.
fn highest_price(problem: &Problem, plan: &Plan) -> Decimal {
    let price = |choice: &Choice| choice.offering(problem).price;
    total(plan.nodes.iter().filter_map(|node| node.choices.iter().map(price).max()))
}

fn total(prices: impl Iterator<Item = Decimal>) -> Decimal {
    prices.fold(Decimal::ZERO, Decimal::saturating_add)
}

fn is_held_by_max_price(unplaced: &Unplaced) -> bool {
    let Reason::Pools(pools) = &unplaced.reason else { return false };
    pools.iter().any(|(_, obstacle)| matches!(obstacle, Obstacle::MaxPrice { .. }))
}
