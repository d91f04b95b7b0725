//! Random commitments, stocks and caps.

use std::sync::Arc;

use fastrand::Rng;

use crate::*;

/// What some nodes add to the bill, by the public interface alone.
pub fn added_to_bill<'a>(
    commitments: &Commitments,
    offerings: impl Iterator<Item = &'a Offering>,
) -> Decimal {
    let (mut after, mut price) = (commitments.clone(), Decimal::ZERO);
    for offering in offerings {
        price += offering.price();
        offering.coverage().into_iter().for_each(|it| after.add_running(Arc::clone(it), 1));
    }
    if after == *commitments {
        return price;
    }
    price - (after.apply().covered() - commitments.apply().covered())
}

/// Reserves cores of every other type, and adds a plan in money for all of them. Some types get a
/// stock, and some problems caps.
pub fn with_shared_quantities(mut problem: Problem, seed: u64) -> Problem {
    let mut rng = Rng::with_seed(seed.rotate_left(16));
    let pods: i64 = problem.groups.iter().map(|group| i64::from(group.count)).sum();
    let mut commitments = Commitments::new();
    if rng.u8(..4) > 0 {
        commitments.add("family", rng.i64(0..=2 * pods + 4).into());
    }
    if rng.u8(..4) > 0 {
        commitments.add("plan", Decimal::new(rng.i64(0..=40 * pods + 100), 3));
    }
    for pool in &mut problem.pools {
        for (index, kind) in Arc::make_mut(&mut pool.instance_types).iter_mut().enumerate() {
            let mut offerings = kind.offerings.to_vec();
            let (disk, rate) = (Decimal::new(rng.i64(0..2), 3), Decimal::new(rng.i64(50..90), 2));
            let cores = kind.capacity.get("cpu").units() as i64;
            for offering in offerings.iter_mut().filter(|offering| !offering.interruptible) {
                let price = offering.price - disk;
                let coverage = Coverage::new(price)
                    .with_rate("plan", price * rate)
                    .with_rate("family", if index % 2 == 0 { cores.into() } else { 0.into() });
                if rng.u8(..10) == 0 {
                    commitments.add_running(coverage.clone(), 1);
                }
                *offering = offering.clone().with_coverage(coverage);
            }
            if let Some(like) = offerings.first().filter(|_| rng.u8(..5) == 0) {
                let (name, count) = [("few", 1), ("more", 3)][rng.usize(..2)];
                let reserved =
                    Offering::new(Decimal::new(rng.i64(0..2), 4)).with_stock(name, count);
                offerings.push(reserved.with_labels(like.labels()));
            }
            *kind = kind.clone().with_offerings(offerings);
        }
    }
    problem.set_commitments(commitments);
    if rng.u8(..5) == 0 {
        problem.set_max_nodes(rng.u32(..=pods as u32 / 3 + 1));
    }
    if rng.u8(..5) == 0 {
        problem.set_max_price(Decimal::new(rng.i64(0..=100 * pods + 200), 3));
    }
    problem
}
