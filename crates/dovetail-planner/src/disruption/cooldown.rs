//! Leaving alone a node that has taken pods in a move, so that the next move does not undo it.

use dovetail_api::NodeClaim;
use jiff::Timestamp;

use crate::annotations::Filled;
use crate::cluster::Cluster;
use crate::config::{TIMINGS, after};

impl Filled {
    /// Whether the node, which now runs this many workload pods, is left alone. It is for a while
    /// in any case, so that no pod is evicted twice running, and longer if it is as the plan left
    /// it.
    pub(super) fn is_cooling_down(&self, pods: usize, now: Timestamp) -> bool {
        let is_as_planned = self.pods.is_some_and(|planned| pods >= planned);
        self.is_fresh(now) || (is_as_planned && now < after(self.at, TIMINGS.cooldown))
    }

    /// Whether the node is left alone even if pods leave it.
    pub(super) fn is_fresh(&self, now: Timestamp) -> bool {
        now < after(self.at, TIMINGS.filled)
    }
}

/// Records that a move has just brought pods to the claim's node, by its plan or not.
pub fn mark_filled(claim: &mut NodeClaim, is_planned: bool, cluster: &Cluster, now: Timestamp) {
    let on_node = cluster.pods.on_node(claim.node_name().unwrap_or_default()).pods.iter();
    let pods = is_planned.then(|| on_node.filter(|pod| pod.is_workload()).count());
    Filled::write(claim, pods, now);
}
