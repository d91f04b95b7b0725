//! What the platform's pools can buy, and what a machine cost.

use dovetail_api::NodeClaim;
use dovetail_manifests::Platform;
use dovetail_planner::pricing::{PoolCatalogs, claim_price};
use dovetail_sim::world::Machine;
use dovetail_solver::Decimal;

/// The prices that plans are made with, overlays and the fee included.
pub(crate) struct Prices<'a>(pub &'a PoolCatalogs);

impl<'a> Prices<'a> {
    pub fn of(platform: &'a Platform) -> Self {
        Self(&platform.pool_catalogs)
    }

    pub fn hourly(&self, machine: &Machine) -> Option<Decimal> {
        let mut claim = NodeClaim::default();
        claim.metadata.labels = Some(machine.labels.clone());
        claim.status_mut().provider_id = Some(machine.instance.provider_id.clone());
        claim_price(&claim, self.0.instance_types().get(claim.pool_name()?)?)
    }
}
