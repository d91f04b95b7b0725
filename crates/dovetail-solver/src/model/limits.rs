//! What pools may still buy.

use super::dimensions::{rounded_down, rounded_up};
use crate::{InstanceType, Pool, Problem, Quantity, amounts::Amounts, problem::NODE_COUNT};

/// How much of a limited resource one node of a type takes.
pub(crate) fn limited_amount(instance_type: &InstanceType, resource: &str) -> Quantity {
    if resource == NODE_COUNT {
        Quantity::from_units(1)
    } else {
        instance_type.capacity.get(resource)
    }
}

/// What one node of a type takes from each of its pool's limits.
pub(super) fn limit_usage(pool: &Pool, instance_type: &InstanceType) -> Amounts {
    pool.limits
        .iter()
        .map(|(name, _)| rounded_up(name, limited_amount(instance_type, name)))
        .collect()
}

/// What is left of each limit of each pool.
#[derive(Clone, Debug)]
pub(crate) struct Headroom(Vec<Amounts>);

impl Headroom {
    pub fn of(problem: &Problem) -> Self {
        let left = |pool: &Pool| {
            let limits = pool.limits.iter();
            limits.map(|(name, limit)| rounded_down(name, limit - pool.usage.get(name))).collect()
        };
        Self(problem.pools.iter().map(left).collect())
    }

    pub fn left(&self, pool: usize) -> &Amounts {
        &self.0[pool]
    }

    /// How many more nodes with this charge the pool can afford, up to `most`.
    pub fn affords(&self, pool: usize, limit_usage: &Amounts, most: u32) -> u32 {
        limit_usage.copies_in(self.0[pool].iter().copied(), most)
    }

    /// Takes the charge of some nodes, or gives it back if `nodes` is negative.
    pub fn take(&mut self, pool: usize, limit_usage: &Amounts, nodes: i64) {
        self.0[pool].add(limit_usage, -nodes);
    }
}
