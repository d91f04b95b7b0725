//! The mark on a claim whose node has taken pods in a move, which keeps the next from undoing it.

use dovetail_api::NodeClaim;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::lifecycle::{after, annotate, annotation};
use crate::timings::TIMINGS;

const ANNOTATION: &str = "dovetail/filled";
const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Filled {
    version: u32,
    at: Timestamp,
    /// How many it ran then, if it was filled as planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pods: Option<usize>,
}

impl Filled {
    /// A mark that is damaged or of another version counts as none.
    pub(crate) fn of(claim: &NodeClaim) -> Option<Self> {
        let filled: Self = serde_json::from_str(annotation(&claim.metadata, ANNOTATION)?).ok()?;
        (filled.version == VERSION).then_some(filled)
    }

    /// Whether the node, which now runs this many workload pods, is left alone. It is for a while
    /// in any case, so that no pod is evicted twice running, and longer if it is as the plan left it.
    pub(super) fn holds(&self, pods: usize, now: Timestamp) -> bool {
        let is_as_planned = self.pods.is_some_and(|planned| pods >= planned);
        now < after(self.at, if is_as_planned { TIMINGS.rest } else { TIMINGS.filled })
    }
}

/// Records that a move has just brought pods to the claim's node, by its plan or not.
pub fn mark_filled(claim: &mut NodeClaim, is_planned: bool, cluster: &Cluster, now: Timestamp) {
    let on_node = cluster.pods.on_node(claim.node_name().unwrap_or_default()).pods.iter();
    let pods = is_planned.then(|| on_node.filter(|pod| pod.is_workload()).count());
    let at = Timestamp::from_second(now.as_second()).unwrap_or(now);
    if let Ok(mark) = serde_json::to_string(&Filled { version: VERSION, at, pods }) {
        annotate(&mut claim.metadata, ANNOTATION, mark);
    }
}
