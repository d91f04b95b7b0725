//! What a node or a claim costs an hour. Moves, savings, caps and cost metrics all ask here.

use dovetail_api::NodeClaim;
use dovetail_api::labels::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use dovetail_cloud::choices;
use dovetail_solver::{Decimal, InstanceType, Offering};
use rustc_hash::FxHashMap;

use super::InstanceTypes;
use crate::cluster::Machine;

/// The price of a running machine of this type, given its labels.
///
/// An offering that is sold out is not in the catalog. The lowest price of the same capacity type
/// in another zone then stands in, which never overstates a saving by much. Another capacity type
/// never does, since it can cost several times as much.
fn machine_price<'a>(
    instance_type: &InstanceType,
    label: impl Fn(&str) -> Option<&'a str>,
) -> Option<Decimal> {
    let agrees = |offering: &Offering, key: &str| {
        offering.labels().get(key).zip(label(key)).is_none_or(|(listed, own)| listed == own)
    };
    let lowest = |keys: &[&str]| {
        let offerings = instance_type.offerings().iter();
        let agreeing = offerings.filter(|one| keys.iter().all(|key| agrees(one, key)));
        agreeing.map(Offering::price).min()
    };
    lowest(&[CAPACITY_TYPE, ZONE]).or_else(|| lowest(&[CAPACITY_TYPE]))
}

/// The price of a claim's machine, if `types` tell it, or before its launch the most that it can
/// be.
pub fn claim_price(claim: &NodeClaim, types: &[InstanceType]) -> Option<Decimal> {
    if claim.provider_id().is_none() {
        return choices(claim, types).ok()?.last().map(|choice| choice.offering.price());
    }
    machine_price(type_of(claim, types)?, |key| label(claim, key))
}

/// What a claim counts for against a cap on cost, which must not take a machine to be free: its
/// [price](claim_price) or, where that is unknown, the highest of its instance type.
pub fn claim_price_ceiling(claim: &NodeClaim, types: &[InstanceType]) -> Option<Decimal> {
    let highest = || type_of(claim, types)?.offerings().iter().map(Offering::price).max();
    claim_price(claim, types).or_else(highest)
}

fn type_of<'a>(claim: &NodeClaim, types: &'a [InstanceType]) -> Option<&'a InstanceType> {
    let name = label(claim, INSTANCE_TYPE)?;
    types.iter().find(|listed| listed.name() == name)
}

fn label<'a>(claim: &'a NodeClaim, key: &str) -> Option<&'a str> {
    claim.metadata.labels.as_ref()?.get(key).map(String::as_str)
}

/// Instance types by pool and name, for pricing many nodes.
pub(crate) struct PriceList<'a>(FxHashMap<(&'a str, &'a str), &'a InstanceType>);

impl<'a> PriceList<'a> {
    pub(crate) fn new(instance_types: &'a InstanceTypes) -> Self {
        let each = instance_types.iter().flat_map(|(pool, types)| {
            types.iter().map(move |listed| ((pool.as_str(), listed.name()), listed))
        });
        Self(each.collect())
    }

    pub(crate) fn of(&self, pool: &'a str, machine: Machine<'a>) -> Option<Decimal> {
        machine_price(self.0.get(&(pool, machine.instance_type()?))?, |key| machine.label(key))
    }
}
