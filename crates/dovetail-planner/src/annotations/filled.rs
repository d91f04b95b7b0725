//! The mark on a claim whose node has taken pods in a move, which keeps the next from undoing it.

use dovetail_api::NodeClaim;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{annotate, annotation};

const ANNOTATION: &str = "dovetail/filled";
const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Filled {
    version: u32,
    pub at: Timestamp,
    /// How many it ran then, if it was filled as planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<usize>,
}

impl Filled {
    /// A mark that is damaged or of another version counts as none.
    pub(crate) fn of(claim: &NodeClaim) -> Option<Self> {
        let filled: Self = serde_json::from_str(annotation(&claim.metadata, ANNOTATION)?).ok()?;
        (filled.version == VERSION).then_some(filled)
    }

    /// Writes the mark, in whole seconds.
    pub(crate) fn write(claim: &mut NodeClaim, pods: Option<usize>, now: Timestamp) {
        let at = Timestamp::from_second(now.as_second()).unwrap_or(now);
        if let Ok(mark) = serde_json::to_string(&Self { version: VERSION, at, pods }) {
            annotate(&mut claim.metadata, ANNOTATION, mark);
        }
    }
}
