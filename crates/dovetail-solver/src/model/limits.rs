//! The quantities that new nodes must stay within: pools' limits, stocks and the problem's caps.

use std::ops::Range;

use indexmap::IndexMap;
use rust_decimal::prelude::ToPrimitive;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{
    Offer, Places,
    dimensions::{rounded_down, rounded_up},
};
use crate::{Decimal, InstanceType, Quantity, amounts::MAX_ROOM, problem::NODE_COUNT};

/// The cap on prices counts in steps of this many decimal places.
pub(crate) const PRICE_PLACES: u32 = 9;

#[derive(Clone, Copy)]
pub(crate) enum Limit<'p> {
    Pool { pool: usize, resource: &'p str, limit: Quantity },
    Stock(&'p str),
    MaxNodes,
    MaxPrice,
}

/// Every limit of a problem, in one numbering.
pub(crate) struct Limits<'p> {
    /// Those of the pools, then the stocks, then the caps.
    pub all: Vec<Limit<'p>>,
    /// What is left of each before anything is bought.
    pub left: Vec<i64>,
    of_pool: Vec<Range<usize>>,
    stocks: IndexMap<&'p str, u32, FxBuildHasher>,
    first_stock: usize,
}

impl<'p> Limits<'p> {
    pub fn of(places: &Places<'p>) -> Self {
        let problem = places.problem;
        let (mut limits, mut of_pool) = (Vec::new(), Vec::new());
        for (pool, details) in problem.pools.iter().enumerate() {
            let first = limits.len();
            limits.extend(details.limits.iter().map(|(resource, limit)| {
                let left = rounded_down(resource, limit - details.usage.get(resource));
                (Limit::Pool { pool, resource, limit }, left)
            }));
            of_pool.push(first..limits.len());
        }
        let (mut stocks, first_stock) = (IndexMap::default(), limits.len());
        let stocked = places.stocked.iter().map(|&offer| places.offers[offer].offering);
        for (name, count) in stocked.filter_map(|offering| offering.stock()) {
            stocks.entry(name).and_modify(|least| *least = count.min(*least)).or_insert(count);
        }
        limits.extend(stocks.iter().map(|(&name, &count): (&&str, &u32)| {
            let taken = problem.stock_taken.get(name).copied().unwrap_or(0);
            (Limit::Stock(name), count.saturating_sub(taken).into())
        }));
        limits.extend(problem.max_nodes.map(|nodes| (Limit::MaxNodes, nodes.into())));
        let steps = |price| price_steps(price, Decimal::floor).min(MAX_ROOM);
        limits.extend(problem.max_price.map(|price| (Limit::MaxPrice, steps(price))));
        let (all, left) = limits.into_iter().unzip();
        Self { all, left, of_pool, stocks, first_stock }
    }

    /// The numbers of the stocks.
    pub fn stocks(&self) -> Range<usize> {
        self.first_stock..self.first_stock + self.stocks.len()
    }

    /// What one node takes.
    pub fn usage(&self, offer: &Offer) -> LimitUsage {
        if self.all.is_empty() {
            return LimitUsage::default();
        }
        let stock = offer.offering.stock().and_then(|(name, _)| self.stocks.get_index_of(name));
        let limits = (self.of_pool[offer.pool()].clone())
            .chain(stock.map(|stock| self.first_stock + stock))
            .chain(self.stocks().end..self.all.len());
        let amount = |limit: usize| match self.all[limit] {
            Limit::Pool { resource, .. } => {
                rounded_up(resource, limited_amount(offer.instance_type, resource))
            }
            Limit::Stock(_) | Limit::MaxNodes => 1,
            Limit::MaxPrice => price_steps(offer.offering.price, Decimal::ceil),
        };
        limits.map(|limit| (limit, amount(limit))).collect()
    }
}

/// How much of a limited resource one node of a type takes.
pub(crate) fn limited_amount(instance_type: &InstanceType, resource: &str) -> Quantity {
    if resource == NODE_COUNT {
        Quantity::from_units(1)
    } else {
        instance_type.capacity.get(resource)
    }
}

fn price_steps(price: Decimal, round: fn(&Decimal) -> Decimal) -> i64 {
    let steps = price.max(Decimal::ZERO).saturating_mul(10_i64.pow(PRICE_PLACES).into());
    round(&steps).to_i64().unwrap_or(i64::MAX).min(MAX_ROOM + 1)
}

/// What one node takes of each limit that it takes any of, in the order of the limits.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LimitUsage(SmallVec<[(usize, i64); 2]>);

impl LimitUsage {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, i64)> {
        self.0.iter().copied()
    }

    pub fn of(&self, limit: usize) -> i64 {
        self.iter().find(|&(at, _)| at == limit).map_or(0, |(_, amount)| amount)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.iter().all(|(limit, amount)| amount <= other.of(limit))
    }

    /// Raises each amount to at least that of another node.
    pub fn raise_to(&mut self, other: &Self) {
        for (limit, amount) in other.iter() {
            match self.0.binary_search_by_key(&limit, |&(at, _)| at) {
                Ok(at) => self.0[at].1 = self.0[at].1.max(amount),
                Err(at) => self.0.insert(at, (limit, amount)),
            }
        }
    }
}

impl FromIterator<(usize, i64)> for LimitUsage {
    fn from_iter<I: IntoIterator<Item = (usize, i64)>>(amounts: I) -> Self {
        Self(amounts.into_iter().filter(|&(_, amount)| amount > 0).collect())
    }
}
