//! When a node counts as broken.

use std::time::Duration;

/// A node condition that calls for a new machine once it has lasted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairPolicy {
    /// The condition's type.
    pub condition: &'static str,
    /// The status that is unhealthy.
    pub status: &'static str,
    /// How long it is tolerated.
    pub toleration_duration: Duration,
}

impl RepairPolicy {
    /// Half an hour in which the kubelet is not ready, or silent.
    pub const KUBELET: [Self; 2] = [
        Self::new("Ready", "False", Duration::from_mins(30)),
        Self::new("Ready", "Unknown", Duration::from_mins(30)),
    ];

    /// Replaces a node whose `condition` has had this `status` for this long.
    pub const fn new(
        condition: &'static str,
        status: &'static str,
        toleration_duration: Duration,
    ) -> Self {
        Self { condition, status, toleration_duration }
    }
}
