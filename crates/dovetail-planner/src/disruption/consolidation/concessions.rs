//! What the next search does differently for a node whose pods were stuck in the last.
//!
//! Each concession is made only once those before it have failed:
//!
//! 1. The node goes in a move with no other of its pool.
//! 2. The solver counts the stuck pods where they are, as the scheduler will.
//! 3. A surged pod is evicted first.
//! 4. If the node must be replaced, the pods stop with it. Otherwise it stays.

use crate::cluster::PodRecord;
use crate::disruption::BlockedReason;
use crate::disruption::availability::Clearance;
use crate::disruption::blockers::Blockers;
use crate::disruption::candidate::{Candidate, Verdict};

const STUCK: &str =
    "its rules do not admit a replacement pod while the pods that move are in place";

impl<'a> Candidate<'a> {
    /// Makes the next concession, given whether other nodes of its move had stuck pods too.
    pub(super) fn concede(
        &mut self,
        stuck: &[&'a PodRecord],
        has_company: bool,
        blockers: &mut Blockers<'a>,
    ) {
        let fresh: Vec<_> = stuck.iter().filter(|pod| !self.lingers(pod)).collect();
        if has_company && self.budget() > Some(1) {
            self.verdict = Verdict::MayGo(1);
        } else if !fresh.is_empty() {
            self.lingering.extend(fresh);
        } else {
            self.give_way(stuck, blockers);
        }
    }

    /// For pods that cannot be replaced while they are there. The node may have to stay.
    pub(super) fn give_way(&mut self, held: &[&'a PodRecord], blockers: &mut Blockers<'a>) {
        if self.evict_first(held, blockers) {
            return;
        }
        if let Some(pod) = held.first().filter(|_| self.cause.is_saving()) {
            return self.keep(BlockedReason::Unplaceable(pod.name.clone(), STUCK.to_owned()));
        }
        self.deferred.extend(held);
        self.lingering.retain(|pod| !held.iter().any(|it| it.name == pod.name));
        if let Some(reason) = self.of_deferred(&self.deferred, blockers) {
            self.keep(reason);
        }
    }

    /// Reviews the pods that a move leaves to stop with the node. Returns whether it may.
    pub(super) fn may_defer(
        &mut self,
        pods: &[&'a PodRecord],
        blockers: &mut Blockers<'a>,
    ) -> bool {
        !self.evict_first(pods, blockers)
            && self.of_deferred(pods, blockers).map(|reason| self.keep(reason)).is_none()
    }

    fn of_deferred(
        &self,
        pods: &[&'a PodRecord],
        blockers: &mut Blockers<'a>,
    ) -> Option<BlockedReason> {
        let reason = blockers.of_stopping(pods.iter().copied(), self.cause);
        reason.filter(|_| !self.cause.overrides_pods(self.machine))
    }

    /// Gives up the surges of these pods, and returns whether there were any.
    fn evict_first(&mut self, pods: &[&'a PodRecord], blockers: &mut Blockers<'a>) -> bool {
        let surged =
            pods.iter().filter(|pod| blockers.forecast(pod, self.cause) == Clearance::Surge);
        let surged: Vec<_> = surged.map(|pod| pod.name.clone()).collect();
        if surged.is_empty() {
            return false;
        }
        self.lingering.retain(|pod| !surged.contains(&pod.name));
        blockers.unsurged.extend(surged);
        match blockers.of_move(self.machine, self.cause) {
            Some(reason) => self.keep(reason),
            None => self.price_gaps(blockers),
        }
        true
    }

    pub(super) fn lingers(&self, pod: &PodRecord) -> bool {
        self.lingering.iter().any(|it| it.name == pod.name)
    }

    pub(super) fn defers(&self, pod: &PodRecord) -> bool {
        self.deferred.iter().any(|it| it.name == pod.name)
    }
}
