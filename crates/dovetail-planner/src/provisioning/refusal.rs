//! Why a pod gets no node, or a pool launches none.

use std::fmt;

use dovetail_solver::{Obstacle, Reason};

use crate::cluster::{Cluster, Restriction, SpecError, VolumeProblem};

/// Why a pod gets no node. It displays as one line for a person to act on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// No existing node takes the pod, and no pool can launch one that would.
    #[non_exhaustive]
    NoFit {
        /// What rules out each usable pool.
        reason: Reason,
        /// The pools that were not tried.
        skipped_pools: Vec<SkippedPool>,
    },
    /// The pod selects nodes by name or hostname, and none of those takes it.
    NamesNodes,
    /// The pod wants a node outside every pool, and none takes it.
    AvoidsPools,
    /// The pod's shape is one of those [skipped](super::Provisioner::with_skipped_shapes).
    BackingOff,
    /// The pod has scheduling gates.
    Gated,
    /// The pod has resource claims, which are not planned for.
    ResourceClaims,
    /// Part of the pod's spec is invalid or not supported.
    #[non_exhaustive]
    Unreadable {
        /// The part, such as `tolerations`.
        field: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// One of the pod's PersistentVolumeClaims cannot be used.
    #[non_exhaustive]
    Volume {
        /// The claim's `namespace/name`.
        claim: String,
        /// What is wrong with it.
        problem: VolumeProblem,
    },
}

impl Refusal {
    /// Whether the pod has opted out of autoscaling, so that no event should be sent about it.
    pub fn is_silent(&self) -> bool {
        *self == Self::AvoidsPools
    }

    /// Whether this pool would launch a node for the pod, were it not at its limits.
    pub(crate) fn is_limit_of(&self, pool: &str) -> bool {
        let Self::NoFit { reason: Reason::Pools(pools), .. } = self else { return false };
        pools.iter().any(|(name, why)| name == pool && matches!(why, Obstacle::Limit { .. }))
    }
}

impl From<Restriction> for Refusal {
    fn from(restriction: Restriction) -> Self {
        match restriction {
            Restriction::NamesNodes => Self::NamesNodes,
            Restriction::AvoidsPools => Self::AvoidsPools,
            Restriction::BackingOff => Self::BackingOff,
        }
    }
}

impl From<&SpecError> for Refusal {
    fn from(error: &SpecError) -> Self {
        match error.clone() {
            SpecError::ResourceClaims => Self::ResourceClaims,
            SpecError::Unreadable { field, problem } => Self::Unreadable { field, problem },
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoFit { reason, skipped_pools } => {
                write!(f, "{reason}")?;
                skipped_pools.iter().try_for_each(|pool| write!(f, "; {pool}"))
            }
            Self::NamesNodes => f.write_str(
                "selects nodes by name or by kubernetes.io/hostname, so it gets no new node, and \
                 no existing node takes it",
            ),
            Self::AvoidsPools => f.write_str(
                "requires karpenter.sh/nodepool to be absent, and no node outside the pools takes it",
            ),
            Self::BackingOff => f.write_str(
                "the nodes launched for pods like it have not run them, so the next launch waits",
            ),
            Self::Gated => f.write_str("has scheduling gates, and gets a node once they are removed"),
            Self::ResourceClaims => {
                f.write_str("has resource claims; dynamic resource allocation is not supported")
            }
            Self::Unreadable { field, problem } => write!(f, "{field}: {problem}"),
            Self::Volume { claim, problem } => write!(f, "PersistentVolumeClaim {claim} {problem}"),
        }
    }
}

/// A pool that launches nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkippedPool {
    /// The pool's name.
    pub name: String,
    /// Why, in words.
    pub reason: String,
}

impl fmt::Display for SkippedPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pool {} is skipped: {}", self.name, self.reason)
    }
}

/// One line for each DaemonSet whose overhead is left out or may be wrong.
pub(super) fn daemon_warnings(cluster: &Cluster) -> Vec<String> {
    let warnings = cluster.daemons.all().filter_map(|daemon| {
        let error = daemon.profile.error.as_ref()?;
        let outcome = match error {
            SpecError::ResourceClaims => "gets no room on new nodes",
            SpecError::Unreadable { .. } => "may get the wrong room on new nodes",
        };
        Some(format!("DaemonSet {} {outcome}: {}", daemon.name, Refusal::from(error)))
    });
    warnings.collect()
}
