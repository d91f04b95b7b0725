//! Quantities that are paid for whether or not they are used, and what they pay of a fleet.

mod ledger;
mod margins;

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use rust_decimal::prelude::FromPrimitive;
use rustc_hash::FxBuildHasher;

pub(crate) use self::{
    ledger::{Ledger, Rates},
    margins::Margins,
};
use crate::{Decimal, Offering};

/// Shares of a machine are not exact, so what commitments pay is rounded to this many places.
pub(crate) const PLACES: u32 = 9;

/// What commitments can pay of one machine, and how much of each that takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Coverage {
    price: Decimal,
    rates: BTreeMap<String, Decimal>,
}

impl Coverage {
    /// Commitments can pay this part of the machine's price. The rest, such as its disks, is always
    /// billed.
    pub fn new(price: Decimal) -> Self {
        Self { price, rates: BTreeMap::new() }
    }

    /// Sets how much of a commitment the whole machine takes, in that commitment's own unit. An
    /// amount that is not above zero is ignored.
    #[must_use]
    pub fn with_rate(mut self, commitment: impl Into<String>, amount: Decimal) -> Self {
        self.rates.insert(commitment.into(), amount);
        self
    }

    /// The part of the machine's price that commitments can pay.
    pub fn price(&self) -> Decimal {
        self.price
    }

    /// Each commitment's name, with how much of it the machine takes.
    pub fn rates(&self) -> impl Iterator<Item = (&str, Decimal)> {
        let rates = self.rates.iter().map(|(name, &amount)| (name.as_str(), amount));
        rates.filter(|&(_, amount)| amount > Decimal::ZERO)
    }
}

/// Prepaid quantities, and the machines that run on them now. Inside a commitment a machine costs
/// nothing more, and beyond it the full price.
///
/// ```
/// use dovetail_solver::{Commitments, Coverage};
///
/// // Twelve units are reserved, and two machines that cost 10 take eight each.
/// let mut commitments = Commitments::new();
/// commitments.add("reserved", 12.into());
/// commitments.add_running(Coverage::new(10.into()).with_rate("reserved", 8.into()), 2);
/// assert_eq!(commitments.apply().covered(), 15.into());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Commitments {
    #[cfg_attr(feature = "serde", serde(with = "indexmap::map::serde_seq"))]
    quantities: IndexMap<String, Decimal, FxBuildHasher>,
    #[cfg_attr(feature = "serde", serde(with = "indexmap::map::serde_seq"))]
    running: IndexMap<Arc<Coverage>, u32, FxBuildHasher>,
}

impl Commitments {
    /// No commitments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a commitment's whole quantity, used or not. Commitments apply in the order of adding.
    /// Quantities of one name are summed.
    pub fn add(&mut self, name: impl Into<String>, quantity: Decimal) {
        let total = self.quantities.entry(name.into()).or_default();
        *total = total.saturating_add(quantity);
    }

    /// Counts machines that run or are on their way, those that repacking may retire included.
    pub fn add_running(&mut self, coverage: impl Into<Arc<Coverage>>, count: u32) {
        let total = self.running.entry(coverage.into()).or_default();
        *total = total.saturating_add(count);
    }

    /// Whether there is no commitment.
    pub fn is_empty(&self) -> bool {
        self.quantities.is_empty()
    }

    /// Each commitment's name and quantity, in the order in which they apply.
    pub fn quantities(&self) -> impl Iterator<Item = (&str, Decimal)> {
        self.quantities.iter().map(|(name, &quantity)| (name.as_str(), quantity))
    }

    /// Applies each commitment in turn to what is still uncovered of the running machines: first
    /// where a unit of it pays the most, and among equals to the machine that takes the least. A
    /// machine can be covered in part, and by several commitments.
    pub fn apply(&self) -> Utilization {
        let applied = Ledger::of(self).apply();
        let of_one = |((coverage, &count), covered): ((&Arc<Coverage>, &u32), &f64)| {
            (Arc::clone(coverage), rounded(covered / f64::from(count.max(1))))
        };
        let used = |((name, quantity), &left): ((&str, Decimal), &f64)| {
            (name.to_owned(), (quantity.max(Decimal::ZERO) - rounded(left)).max(Decimal::ZERO))
        };
        Utilization {
            covered: rounded(applied.covered.iter().sum()),
            by_coverage: self.running.iter().zip(&applied.covered).map(of_one).collect(),
            used: self.quantities().zip(&applied.left).map(used).collect(),
        }
    }

    pub(crate) fn remove_running(&mut self, coverage: &Coverage) {
        self.running.get_mut(coverage).into_iter().for_each(|it| *it = it.saturating_sub(1));
    }

    /// What more machines add to the bill, given the full price and the coverage of each.
    pub(crate) fn cost_of<'a>(
        &self,
        machines: impl IntoIterator<Item = (Decimal, Option<&'a Arc<Coverage>>)>,
    ) -> Decimal {
        let (mut total, mut counts) = (Decimal::ZERO, IndexMap::with_hasher(FxBuildHasher));
        for (price, coverage) in machines {
            total = total.saturating_add(price);
            if let Some(coverage) = coverage.filter(|_| !self.is_empty()) {
                *counts.entry((coverage, price)).or_insert(0.0) += 1.0;
            }
        }
        if counts.is_empty() {
            return total;
        }
        let mut ledger = Ledger::of(self);
        let before = ledger.covered();
        for ((coverage, price), count) in counts {
            let rates = ledger.compile(self, coverage, price);
            ledger.add(&rates, count);
        }
        total.saturating_sub(rounded((ledger.covered() - before).max(0.0))).max(Decimal::ZERO)
    }

    /// What nodes of these offerings add to the bill.
    pub(crate) fn cost_of_offerings<'a>(
        &self,
        offerings: impl IntoIterator<Item = &'a Offering>,
    ) -> Decimal {
        self.cost_of(offerings.into_iter().map(|offering| (offering.price, offering.coverage())))
    }

    /// The most that the bill rises if a node launches as another offering than was planned, however
    /// much of each commitment is left by then.
    pub(crate) fn most_extra(&self, planned: &Offering, other: &Offering) -> Decimal {
        let covered =
            |it: &Offering| it.coverage().map_or(Decimal::ZERO, |c| c.price.min(it.price));
        let rates = planned.coverage().into_iter().flat_map(|coverage| coverage.rates());
        let rates = Vec::from_iter(rates.filter(|(name, _)| self.quantities.contains_key(*name)));
        if rates.is_empty() || covered(planned) <= Decimal::ZERO {
            return other.price - planned.price;
        }
        // What can be covered costs no more than this multiple of what it did.
        let growth = covered(other).checked_div(covered(planned)).and_then(|by_price| {
            rates.iter().try_fold(by_price.max(Decimal::ONE), |most, &(name, ours)| {
                let (_, theirs) = other.coverage()?.rates().find(|(it, _)| *it == name)?;
                let by_rate = theirs.checked_div(ours)?;
                // A machine that ranks otherwise for one commitment changes which are left for the next.
                (rates.len() == 1 || by_rate == by_price).then_some(most.max(by_rate))
            })
        });
        let at_worst = other.price - (planned.price - covered(planned));
        growth.map_or(at_worst, |growth| {
            let more = covered(planned).saturating_mul(growth - Decimal::ONE);
            at_worst.saturating_add(more).saturating_sub(covered(other)).min(at_worst)
        })
    }
}

/// What [commitments](Commitments::apply) pay of the running machines, to nine decimal places.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Utilization {
    covered: Decimal,
    by_coverage: IndexMap<Arc<Coverage>, Decimal, FxBuildHasher>,
    used: BTreeMap<String, Decimal>,
}

impl Utilization {
    /// How much of the machines' full price is not billed.
    pub fn covered(&self) -> Decimal {
        self.covered
    }

    /// The same for one running machine. Those of equal coverage share equally.
    pub fn covered_of(&self, coverage: &Coverage) -> Decimal {
        self.by_coverage.get(coverage).copied().unwrap_or_default()
    }

    /// How much of a commitment is used, in its own unit.
    pub fn used(&self, commitment: &str) -> Decimal {
        self.used.get(commitment).copied().unwrap_or_default()
    }
}

fn rounded(amount: f64) -> Decimal {
    Decimal::from_f64(amount).unwrap_or(Decimal::MAX).round_dp(PLACES).normalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_takes_a_reservation_from_another_machine_adds_no_more_than_is_allowed_for() {
        let offering = |price: i64, rate: i64| {
            let coverage = Coverage::new(price.into()).with_rate("reserved", 1.into());
            Offering::new(price.into()).with_coverage(coverage.with_rate("plan", rate.into()))
        };
        let (running, planned, other) = (offering(100, 90), offering(99, 50), offering(101, 51));
        let mut commitments = Commitments::new();
        commitments.add("reserved", 1.into());
        commitments.add("plan", 50.into());
        commitments.add_running(Arc::clone(running.coverage().unwrap()), 1);
        let [ours, theirs] = [&planned, &other].map(|it| commitments.cost_of_offerings([it]));
        assert_eq!((ours, theirs.round()), (0.into(), 44.into()));
        assert!(commitments.most_extra(&planned, &other) >= theirs - ours);
    }
}
