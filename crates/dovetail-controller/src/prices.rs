//! What claims cost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_cloud::{Catalog, Choice, Provider, choices};
use dovetail_planner::pricing::{PoolCatalogs, claim_price, claim_price_ceiling};
use dovetail_solver::{Decimal, InstanceType};

use crate::context::Context;
use crate::market;

/// The prices that plans are made with, overlays and the fee included.
pub(crate) struct Prices {
    market: Arc<PoolCatalogs>,
    /// By class, for the claims that are in no pool, or in one that cannot launch now.
    catalogs: BTreeMap<String, Catalog>,
}

impl Prices {
    pub async fn read<P: Provider>(context: &Context<P>) -> Self {
        let classes: BTreeSet<String> = {
            let state = context.state();
            let claims = state.claims.all();
            let pools = state.pools.values().flatten().filter_map(|pool| pool.spec.as_ref());
            let of_pools = pools.map(|spec| &spec.template.spec.node_class_ref);
            let all = of_pools.chain(claims.iter().map(|claim| &claim.spec.node_class_ref));
            all.filter(|class| context.serves(class)).map(|class| class.name.clone()).collect()
        };
        let mut catalogs = BTreeMap::new();
        for class in classes {
            if let Ok(catalog) = context.provider.catalog(&class).await {
                catalogs.insert(class, catalog);
            }
        }
        Self { market: market::read(context).await, catalogs }
    }

    /// The cloud's own types and prices.
    pub fn instance_types(&self) -> impl Iterator<Item = &InstanceType> {
        self.catalogs.values().flat_map(|catalog| catalog.instance_types().iter())
    }

    /// What a claim may launch as, cheapest first.
    pub fn choices(&self, claim: &NodeClaim) -> Vec<Choice<'_>> {
        choices(claim, self.types_for(claim)).unwrap_or_default()
    }

    /// The hourly price of a claim's machine, or before its launch the most that it can be.
    pub fn of(&self, claim: &NodeClaim) -> Option<Decimal> {
        claim_price(claim, self.types_for(claim))
    }

    /// What a claim counts for against the cap on cost.
    pub fn ceiling(&self, claim: &NodeClaim) -> Option<Decimal> {
        claim_price_ceiling(claim, self.types_for(claim))
    }

    fn types_for(&self, claim: &NodeClaim) -> &[InstanceType] {
        let of_pool = claim.pool_name().and_then(|pool| self.market.instance_types().get(pool));
        let of_class =
            self.catalogs.get(&claim.spec.node_class_ref.name).map(Catalog::instance_types);
        of_pool.or(of_class).map_or(&[], |types| types)
    }
}
