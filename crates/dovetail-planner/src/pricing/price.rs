//! What running nodes cost.

use dovetail_api::labels::{CAPACITY_TYPE, ZONE};
use dovetail_solver::{Decimal, InstanceType, Offering};
use rustc_hash::FxHashMap;

use super::InstanceTypes;
use crate::cluster::Machine;

/// Instance types by pool and name.
pub(crate) struct PriceList<'a>(FxHashMap<(&'a str, &'a str), &'a InstanceType>);

impl<'a> PriceList<'a> {
    pub(crate) fn new(instance_types: &'a InstanceTypes) -> Self {
        let each = instance_types.iter().flat_map(|(pool, types)| {
            types.iter().map(move |listed| ((pool.as_str(), listed.name()), listed))
        });
        Self(each.collect())
    }

    /// The price of a machine's offering. While that is sold out, the same capacity type's lowest
    /// price in another zone stands in, which never overstates a saving by much.
    pub(crate) fn of(&self, pool: &'a str, machine: Machine<'a>) -> Option<Decimal> {
        let offerings = self.0.get(&(pool, machine.instance_type()?))?.offerings();
        let lowest = |keys: &[&str]| {
            let agrees = |offering: &Offering, key: &str| {
                let (listed, own) = (offering.labels().get(key), machine.label(key));
                listed.zip(own).is_none_or(|(listed, own)| listed == own)
            };
            let agreeing = offerings.iter().filter(|one| keys.iter().all(|key| agrees(one, key)));
            agreeing.map(Offering::price).min()
        };
        lowest(&[CAPACITY_TYPE, ZONE]).or_else(|| lowest(&[CAPACITY_TYPE]))
    }
}
