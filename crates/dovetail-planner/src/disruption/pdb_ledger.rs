//! What several pods that stop at about the same time take from their PodDisruptionBudgets.

use rustc_hash::FxHashMap;

use super::BlockedReason;
use super::blockers::Blockers;
use crate::cluster::PodRecord;

/// What has been spent of each budget, and its status does not show yet.
#[derive(Default)]
pub(super) struct PdbLedger<'a>(FxHashMap<(&'a str, &'a str), usize>);

impl<'a> PdbLedger<'a> {
    /// Counts a pod as stopped. Returns a budget that cannot spare it as well as those before.
    pub(super) fn spend(
        &mut self,
        pod: &'a PodRecord,
        blockers: &mut Blockers<'a>,
    ) -> Option<BlockedReason> {
        let overdrawn = blockers.budgets_of(pod).iter().filter(|_| pod.ready).find(|budget| {
            let spent = self.0.entry((pod.name.namespace(), &budget.name)).or_default();
            *spent += 1;
            *spent > budget.allowed
        });
        overdrawn.map(|budget| BlockedReason::PodBudget(pod.name.clone(), budget.name.clone()))
    }
}
