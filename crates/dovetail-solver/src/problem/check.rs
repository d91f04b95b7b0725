//! Mistakes in a problem. The solver gives a valid plan despite them, but seldom the one meant.

use std::collections::{BTreeMap, BTreeSet};

use super::{InstanceType, MAX_PRICE, Offering, Problem};
use crate::{Decimal, GroupId, Quantity};

/// The first mistake found in a problem or a fleet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProblemError {
    /// An offering would never be bought.
    #[error("{instance_type} has a price of {price}, which is not from 0 to 10¹⁵")]
    #[non_exhaustive]
    Price {
        /// The type's name.
        instance_type: String,
        /// The offering's price.
        price: Decimal,
    },
    /// An offering of this type has a negative guess margin, or a band with a negative price.
    #[error("an offering of {0} would cost more than its price")]
    Rebate(String),
    /// Commitments would pay more than an offering of this type costs, or less than nothing.
    #[error("the coverage of {0} is not from 0 to its price")]
    Coverage(String),
    /// This commitment has a negative quantity.
    #[error("commitment {0} has a negative quantity")]
    Commitment(String),
    /// Offerings disagree on the size of this stock.
    #[error("offerings disagree on the size of stock {0}")]
    Stock(String),
    /// A pod requests less than nothing.
    #[error("group {} requests a negative amount of {resource}", group.index())]
    #[non_exhaustive]
    Request {
        /// Which pods.
        group: GroupId,
        /// The resource.
        resource: String,
    },
    /// A daemon requests less than nothing of this resource.
    #[error("a daemon requests a negative amount of {0}")]
    DaemonRequest(String),
    /// A pod has a spread that no placement meets.
    #[error("group {} has a spread with a maxSkew of 0", .0.index())]
    MaxSkew(GroupId),
    /// Two nodes have this name.
    #[error("two nodes are named {0}")]
    NodeName(String),
    /// An id is out of range, and so from another problem.
    #[error("the problem has no {kind} {index}")]
    #[non_exhaustive]
    ForeignId {
        /// `group`, `pool` or `node`.
        kind: &'static str,
        /// The id's index.
        index: usize,
    },
}

impl Problem {
    /// Names what is probably a mistake. Solving does not call this, and never fails.
    pub fn check(&self) -> Result<(), ProblemError> {
        let mut stocks = BTreeMap::new();
        for instance_type in self.pools.iter().flat_map(|pool| pool.instance_types.iter()) {
            for offering in instance_type.offerings() {
                check_prices(instance_type, offering)?;
                if let Some((name, count)) = offering.stock()
                    && *stocks.entry(name).or_insert(count) != count
                {
                    return Err(ProblemError::Stock(name.to_owned()));
                }
            }
        }
        if let Some((name, _)) = self.commitments.quantities().find(|it| it.1 < Decimal::ZERO) {
            return Err(ProblemError::Commitment(name.to_owned()));
        }
        for (group, pod, _) in self.groups() {
            if let Some((name, _)) = pod.requests.iter().find(|it| it.1 < Quantity::ZERO) {
                return Err(ProblemError::Request { group, resource: name.to_owned() });
            } else if pod.spreads.iter().any(|spread| spread.max_skew == 0) {
                return Err(ProblemError::MaxSkew(group));
            }
        }
        let mut requests = self.daemons.iter().flat_map(|daemon| daemon.requests.iter());
        if let Some((name, _)) = requests.find(|it| it.1 < Quantity::ZERO) {
            return Err(ProblemError::DaemonRequest(name.to_owned()));
        }
        let mut names = BTreeSet::new();
        match self.nodes.iter().find(|node| !names.insert(&node.name)) {
            Some(node) => Err(ProblemError::NodeName(node.name.clone())),
            None => Ok(()),
        }
    }
}

fn check_prices(instance_type: &InstanceType, offering: &Offering) -> Result<(), ProblemError> {
    let (name, price) = (|| instance_type.name().to_owned(), offering.price);
    if !(Decimal::ZERO..=MAX_PRICE.into()).contains(&price) {
        Err(ProblemError::Price { instance_type: name(), price })
    } else if offering.least_price() > price {
        Err(ProblemError::Rebate(name()))
    } else if offering.coverage().is_some_and(|it| !(Decimal::ZERO..=price).contains(&it.price())) {
        Err(ProblemError::Coverage(name()))
    } else {
        Ok(())
    }
}
