//! Resting the nodes of a move that failed, so that it is not tried again and again.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Retired;
use crate::lifecycle::after;

const FIRST_REST: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_REST: SignedDuration = SignedDuration::from_hours(1);

/// The machines whose moves have lately failed. Each rests twice as long as the time before.
#[derive(Clone, Debug, Default)]
pub struct MoveBackoff(BTreeMap<String, Setback>);

#[derive(Clone, Debug)]
struct Setback {
    why: String,
    rest: SignedDuration,
    until: Timestamp,
}

impl MoveBackoff {
    /// Records that a node stays after all, for this reason.
    pub fn record(&mut self, node: &Retired, why: &str, now: Timestamp) {
        self.0.retain(|_, setback| now < after(setback.until, LONGEST_REST));
        let machine = node.claim.as_ref().unwrap_or(&node.node);
        let rest = self.0.get(machine).map_or(FIRST_REST, |last| LONGEST_REST.min(last.rest * 2));
        self.0.insert(
            machine.clone(),
            Setback { why: why.to_owned(), rest, until: after(now, rest) },
        );
    }

    /// The machines that are resting, each with the reason.
    pub(super) fn resting(&self, now: Timestamp) -> BTreeMap<String, String> {
        let resting = self.0.iter().filter(|(_, setback)| now < setback.until);
        resting.map(|(machine, setback)| (machine.clone(), setback.why.clone())).collect()
    }
}
