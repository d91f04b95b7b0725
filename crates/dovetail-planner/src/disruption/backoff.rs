//! What has lately failed in a move, so that it is not tried again and again.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Retired;
use crate::cluster::Workload;
use crate::config::{TIMINGS, after};

/// The machines whose moves were cancelled, and the workloads whose replacement pods could not
/// start first. A machine is left alone twice as long as the time before.
#[derive(Clone, Debug, Default)]
pub struct MoveBackoff {
    machines: BTreeMap<String, Failure>,
    /// Until when.
    surges: BTreeMap<Workload, Timestamp>,
}

#[derive(Clone, Debug)]
struct Failure {
    why: String,
    delay: SignedDuration,
    until: Timestamp,
}

impl MoveBackoff {
    /// Records that a node stays after all, for this reason.
    pub fn record(&mut self, node: &Retired, why: &str, now: Timestamp) {
        self.machines.retain(|_, failure| now < after(failure.until, TIMINGS.cooldown));
        let machine = node.claim.as_ref().unwrap_or(&node.node);
        let last = self.machines.get(machine);
        let delay = last.map_or(TIMINGS.backoff, |last| TIMINGS.cooldown.min(last.delay * 2));
        let failure = Failure { why: why.to_owned(), delay, until: after(now, delay) };
        self.machines.insert(machine.clone(), failure);
    }

    /// Why a machine is left alone now, if it is.
    pub(super) fn reason(&self, machine: &str, now: Timestamp) -> Option<&str> {
        self.machines.get(machine).filter(|it| now < it.until).map(|it| it.why.as_str())
    }

    pub(super) fn forbid_surge(&mut self, workload: Workload, now: Timestamp) {
        self.surges.retain(|_, until| now < *until);
        self.surges.insert(workload, after(now, TIMINGS.cooldown));
    }

    pub(super) fn forbids_surge(&self, workload: &Workload, now: Timestamp) -> bool {
        self.surges.get(workload).is_some_and(|until| now < *until)
    }
}
