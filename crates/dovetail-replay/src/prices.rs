//! What the platform's pools can buy, and what a machine cost.

use dovetail_api::NodeClaim;
use dovetail_manifests::Platform;
use dovetail_planner::pricing::{PoolCatalogs, claim_price};
use dovetail_solver::Decimal;

use crate::driver::Machine;

/// The prices that plans are made with, overlays and the fee included.
pub(crate) struct Prices<'a>(pub &'a PoolCatalogs);

impl<'a> Prices<'a> {
    pub fn of(platform: &'a Platform) -> Self {
        Self(&platform.pool_catalogs)
    }

    /// A recorded node may have no pool, and is then priced as any pool would buy it.
    pub fn hourly(&self, machine: &Machine) -> Option<Decimal> {
        let mut claim = NodeClaim::default();
        claim.metadata.labels = Some(machine.labels.clone());
        claim.status_mut().provider_id = Some("launched".to_owned());
        let catalogs = self.0.instance_types();
        let own = claim.pool_name().and_then(|pool| catalogs.get(pool));
        own.into_iter().chain(catalogs.values()).find_map(|types| claim_price(&claim, types))
    }
}
