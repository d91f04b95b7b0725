//! Karpenter's feature gates.

use strum::{IntoStaticStr, VariantArray};

/// A feature that is off unless it is turned on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[non_exhaustive]
pub enum Gate {
    /// Keep room for the pods that CapacityBuffers describe.
    CapacityBuffer,
    /// Let NodeOverlays change prices and extended resources.
    NodeOverlay,
    /// Replace nodes that stay unhealthy.
    NodeRepair,
    /// Replace spot nodes by cheaper spot nodes. Without it they are only removed.
    SpotToSpotConsolidation,
    /// Serve pools that set `replicas`.
    StaticCapacity,
}

impl Gate {
    /// Every gate.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Its name in `FEATURE_GATES`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
