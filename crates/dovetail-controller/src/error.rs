//! What can go wrong.

use dovetail_cloud::CloudError;
use dovetail_kube::ApiError;

/// Why the controller stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server could not be used at start-up.
    #[error("cannot use the Kubernetes API")]
    Connect(#[source] kube::Error),
    /// The cluster does not serve this kind.
    #[error("the cluster has no {0} resource: run `dovetail crds | kubectl create -f -`")]
    MissingCrd(String),
    /// The Lease was taken, or could not be renewed in time. Restarting is safe.
    #[error("lost the leader's Lease")]
    LostLease,
    /// Some marks could not be lifted.
    #[error("{0}")]
    HandBack(String),
    /// A task that should run for ever has ended, which is a bug. Restarting is safe.
    #[error("one of the controller's tasks ended: {0}")]
    TaskEnded(String),
}

/// A step that failed, and will be tried again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error("planning failed: {0}")]
    Planning(#[from] tokio::task::JoinError),
}

impl Failure {
    pub(crate) fn is_stale(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_stale())
    }
}

/// Logs a failure that a later pass will make good.
pub(crate) fn report(doing: &str, result: Result<(), impl Into<Failure>>) {
    match result.map_err(Into::into) {
        Ok(()) => {}
        Err(error) if error.is_stale() => tracing::debug!(%error, "stale read while {doing}"),
        Err(error) => tracing::warn!(%error, "failed while {doing}"),
    }
}
