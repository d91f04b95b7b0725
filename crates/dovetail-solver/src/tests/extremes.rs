//! Absurd numbers give a valid plan, never a panic or a hang.

use std::sync::Arc;

use fastrand::Rng;

use super::{
    random::{self, Scale},
    seeds::for_each_seed,
    shared::with_shared_quantities,
};
use crate::{verify::verify, *};

fn absurd_amounts(rng: &mut Rng, list: &mut Resources) {
    let nano = "1n".parse().expect("a quantity");
    let huge = Quantity::from_units(i64::MAX / 2);
    let amounts = [Quantity::ZERO, nano, huge, Quantity::MAX, Quantity::ZERO - Quantity::MAX];
    let resource = ["cpu", "memory", "pods", "nodes", "gpu"][rng.usize(..5)];
    list.set(resource, amounts[rng.usize(..amounts.len())]);
}

fn absurd_pod(rng: &mut Rng, pod: &mut Pod) {
    absurd_amounts(rng, &mut pod.requests);
    pod.priority = [i32::MIN, 0, i32::MAX][rng.usize(..3)];
    for spread in &mut pod.spreads {
        spread.max_skew = [0, 1, u32::MAX][rng.usize(..3)];
        spread.min_domains = [0, 1, u32::MAX][rng.usize(..3)];
    }
}

fn absurd_type(rng: &mut Rng, instance_type: &mut InstanceType) {
    let highest = Decimal::from(10_i64.pow(15));
    let prices = [Decimal::MIN, Decimal::ZERO, Decimal::new(1, 28), highest, Decimal::MAX];
    match rng.u8(..4) {
        0 => absurd_amounts(rng, Arc::make_mut(&mut instance_type.allocatable)),
        1 => absurd_amounts(rng, Arc::make_mut(&mut instance_type.capacity)),
        2 => {
            let limit = [0, u32::MAX][rng.usize(..2)];
            Arc::make_mut(&mut instance_type.attach_limits).insert("disk".into(), limit);
        }
        _ => {
            let mut offerings = instance_type.offerings.to_vec();
            offerings.iter_mut().for_each(|o| o.price = prices[rng.usize(..prices.len())]);
            *instance_type = instance_type.clone().with_offerings(offerings);
        }
    }
}

/// A random problem with absurd numbers in about a third of its parts.
fn absurd_problem(seed: u64) -> Problem {
    let scale = if seed.is_multiple_of(2) { Scale::TINY_WITH_PREFERENCES } else { Scale::MEDIUM };
    let mut problem = random::problem(seed, scale);
    if seed.is_multiple_of(3) {
        problem = with_shared_quantities(problem, seed);
        let amounts = [Decimal::MIN, Decimal::new(1, 28), Decimal::MAX];
        problem.commitments.add("plan", amounts[seed as usize / 3 % 3]);
        problem.max_price = problem.max_price.and(Some(amounts[seed as usize / 9 % 3]));
    }
    let (mut rng, mut coin) = (Rng::with_seed(!seed), Rng::with_seed(seed.rotate_left(32)));
    let mut is_absurd = || coin.u8(..3) == 0;
    let pods = problem.groups.iter_mut().map(|group| &mut group.pod).chain(&mut problem.daemons);
    for pod in pods.filter(|_| is_absurd()) {
        absurd_pod(&mut rng, Arc::make_mut(pod));
    }
    for node in problem.nodes.iter_mut().filter(|_| is_absurd()) {
        absurd_amounts(&mut rng, &mut node.free);
        node.residents.iter_mut().for_each(|group| group.count = [0, u32::MAX][rng.usize(..2)]);
    }
    for pool in &mut problem.pools {
        for instance_type in
            Arc::make_mut(&mut pool.instance_types).iter_mut().filter(|_| is_absurd())
        {
            absurd_type(&mut rng, instance_type);
        }
        if is_absurd() {
            pool.weight = [i32::MIN, i32::MAX][rng.usize(..2)];
            absurd_amounts(&mut rng, &mut pool.limits);
        }
    }
    problem
}

#[test]
fn absurd_numbers_give_valid_plans() {
    for_each_seed(600, |seed| {
        let problem = absurd_problem(seed);
        let effort = if seed % 8 < 2 { Effort::Normal } else { Effort::Fast };
        let plan = Solver::new().with_effort(effort).solve(&problem);
        verify(&problem, &plan).map_err(|violation| violation.to_string())
    });
}
