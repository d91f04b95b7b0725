//! What the executor asks its driver to do, and what the driver reports back.

use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_solver::Decimal;
use jiff::Timestamp;

use crate::cluster::{PodName, PodRecord};
use crate::disruption::{Move, Retired};

/// Names one move of an executor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MoveId(pub(super) u64);

/// What to do now.
#[derive(Debug)]
#[non_exhaustive]
pub struct Poll {
    /// They may be taken in any order, or at once.
    pub actions: Vec<Action>,
    /// When to poll again if nothing changes before. It is `None` when no move is under way.
    pub deadline: Option<Timestamp>,
}

/// One thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Wait until the cluster shows every pod that is bound to these nodes now. Report
    /// [`Outcome::Synced`].
    SyncPods(MoveId, Vec<String>),
    /// Mark the move's claims as disrupted, create these, and wait until the cluster shows them.
    /// Report [`Outcome::Launched`].
    Launch(MoveId, Move, Vec<NodeClaim>),
    /// [Release](crate::annotations::release) the pod. Report [`Outcome::Released`].
    Release(Arc<PodRecord>),
    /// Evict the pod. Report [`Outcome::Evicted`].
    Evict {
        /// The pod.
        pod: Arc<PodRecord>,
        /// Its node.
        node: Retired,
        /// What its move saves an hour.
        saving: Decimal,
    },
    /// [Record](crate::disruption::mark_filled) that this claim's node has taken pods.
    MarkFilled {
        /// The claim's name.
        claim: String,
        /// Whether the plan put any of them there.
        is_planned: bool,
    },
    /// Delete the claim of a node whose pods have moved, in a move that saves this much an hour.
    /// Report [`Outcome::Deleted`].
    DeleteClaim(MoveId, Retired, Decimal),
    /// Delete a replacement that is not needed, and that no pod has reached.
    DeleteReplacement(String),
    /// Say that this node stays after all, and why.
    ReportKept(String, String),
    /// Say that the whole move was cancelled.
    ReportFailure(Move, MoveError),
}

/// What came of an action.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Of [`Action::SyncPods`].
    Synced(MoveId, Result<(), MoveError>),
    /// Of [`Action::Launch`], with the names of the claims in order.
    Launched(MoveId, Result<Vec<String>, MoveError>),
    /// Of [`Action::Release`].
    Released(PodName, Reply),
    /// Of [`Action::Evict`].
    Evicted(PodName, Reply),
    /// Of [`Action::DeleteClaim`], for the node of this name.
    Deleted(MoveId, String, Result<(), MoveError>),
}

/// The API server's answer to a request about a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// It was done, or the pod is gone.
    Granted,
    /// A PodDisruptionBudget allows no eviction now.
    OverBudget,
    /// RBAC, a webhook or a policy said no.
    Refused,
    /// It may or may not have been done.
    Unknown,
}

/// Why a move was cancelled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MoveError {
    /// This has changed since the move was planned. Nothing had been bought or evicted.
    #[error("{0}")]
    Outdated(String),
    /// This pool has no room for the replacements any more.
    #[error("pool {0} has reached its limits since the move was planned")]
    PoolFull(String),
    /// This replacement was deleted.
    #[error("replacement {0} was deleted before it was ready")]
    ReplacementLost(String),
    /// This replacement was not ready within the timeout.
    #[error("replacement {0} was not ready in time")]
    ReplacementLate(String),
    /// A request failed, in these words.
    #[error("{0}")]
    Failed(String),
}
