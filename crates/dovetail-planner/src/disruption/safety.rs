//! What a move protects beyond what Karpenter does.

use std::time::Duration;

/// The protections that need no PodDisruptionBudget or annotation. All are on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Safety {
    /// Whether a move waits for replacement pods to be Ready, with at most a quarter of a
    /// workload's replicas unready. A lone replica then has a gap only to save a quarter of its
    /// node's price.
    pub wait_for_ready: bool,
    /// Whether a Deployment's last Ready pod is evicted only once its replacement pod is Ready.
    pub surge_lone_replicas: bool,
    /// Whether pods of Jobs, pods that do not restart and pods with no controller keep their node.
    pub protect_work: bool,
    /// How long such pods get to finish on a node that must be replaced.
    pub work_grace_period: Duration,
}

impl Default for Safety {
    fn default() -> Self {
        Self {
            wait_for_ready: true,
            surge_lone_replicas: true,
            protect_work: true,
            work_grace_period: Duration::from_hours(1),
        }
    }
}
