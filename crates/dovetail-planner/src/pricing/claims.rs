//! Which instance types a claim is priced by.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_cloud::{Catalog, Choice, choices};
use dovetail_solver::{Decimal, InstanceType};

use super::{PoolCatalogs, claim_price, claim_price_ceiling};

/// The prices that plans are made with, overlays and the fee included.
#[derive(Debug)]
pub struct ClaimPrices {
    pools: Arc<PoolCatalogs>,
    classes: BTreeMap<String, Catalog>,
}

impl ClaimPrices {
    /// A claim that is in no pool, or in one that cannot launch now, goes by its class's catalog.
    pub fn new(pools: Arc<PoolCatalogs>, classes: BTreeMap<String, Catalog>) -> Self {
        Self { pools, classes }
    }

    /// The cloud's own types and prices.
    pub fn instance_types(&self) -> impl Iterator<Item = &InstanceType> {
        self.classes.values().flat_map(|catalog| catalog.instance_types().iter())
    }

    /// The hourly price of a claim's machine, or before its launch the most that it can be.
    pub fn of(&self, claim: &NodeClaim) -> Option<Decimal> {
        claim_price(claim, self.types_for(claim))
    }

    /// What a claim counts for against the cap on cost.
    pub(crate) fn ceiling(&self, claim: &NodeClaim) -> Option<Decimal> {
        claim_price_ceiling(claim, self.types_for(claim))
    }

    /// What a claim may launch as, cheapest first.
    pub(crate) fn choices(&self, claim: &NodeClaim) -> Vec<Choice<'_>> {
        choices(claim, self.types_for(claim)).unwrap_or_default()
    }

    fn types_for(&self, claim: &NodeClaim) -> &[InstanceType] {
        let of_pool = claim.pool_name().and_then(|pool| self.pools.instance_types().get(pool));
        let of_class =
            self.classes.get(&claim.spec.node_class_ref.name).map(Catalog::instance_types);
        of_pool.or(of_class).map_or(&[], |types| types)
    }
}
