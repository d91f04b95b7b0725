//! What has lately failed in a move, so that it is not tried again and again.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Retired;
use crate::backoff::{Backoff, Schedule};
use crate::cluster::Workload;
use crate::config::{TIMINGS, after};

/// The machines whose moves were cancelled, and the workloads whose replacement pods could not
/// start first. A machine is left alone twice as long as the time before.
#[derive(Clone, Debug)]
pub struct MoveBackoff {
    /// Each with why it stayed.
    machines: Backoff<String, String>,
    /// Until when.
    surges: BTreeMap<Workload, Timestamp>,
}

impl Default for MoveBackoff {
    fn default() -> Self {
        let (first, longest) = (TIMINGS.backoff, TIMINGS.cooldown);
        let machines = Backoff::new(Schedule { free: 0, first, longest, memory: longest });
        Self { machines, surges: BTreeMap::new() }
    }
}

impl MoveBackoff {
    /// Records that a node stays after all, for this reason.
    pub fn record(&mut self, node: &Retired, why: &str, now: Timestamp) {
        self.record_machine(node.claim.as_ref().unwrap_or(&node.node), why, now);
    }

    pub(super) fn record_machine(&mut self, lasting_name: &str, why: &str, now: Timestamp) {
        self.machines.failed(lasting_name.to_owned(), why.to_owned(), now);
    }

    /// Why a machine is left alone now, if it is.
    pub(super) fn reason(&self, machine: &str, now: Timestamp) -> Option<&str> {
        self.machines.waits_until(machine, now)?;
        self.machines.note(machine).map(String::as_str)
    }

    pub(super) fn forbid_surge(&mut self, workload: Workload, now: Timestamp) {
        self.surges.retain(|_, until| now < *until);
        self.surges.insert(workload, after(now, TIMINGS.cooldown));
    }

    pub(super) fn forbids_surge(&self, workload: &Workload, now: Timestamp) -> bool {
        self.surges.get(workload).is_some_and(|until| now < *until)
    }
}
