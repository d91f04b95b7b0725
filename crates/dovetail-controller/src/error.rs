//! What can go wrong.

use dovetail_cloud::CloudError;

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
    Api(#[from] kube::Error),
    #[error("the Kubernetes API did not answer in time")]
    Timeout,
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error("cannot encode a patch: {0}")]
    Encode(#[from] serde_json::Error),
    #[error("planning failed: {0}")]
    Planning(#[from] tokio::task::JoinError),
}

impl Failure {
    /// The HTTP status with which the API server refused.
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Api(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    /// Whether the request itself is at fault, so that trying again would change nothing.
    pub(crate) fn is_lasting(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 405 | 422))
            || matches!(self, Self::Api(kube::Error::BuildRequest(_) | kube::Error::SerdeError(_)))
    }

    /// What RBAC or admission said, if that is what refused a patch.
    ///
    /// A patch that does not apply is a 422 too, but only a refusal names the object. A webhook can
    /// answer with any code.
    pub(crate) fn refusal(&self) -> Option<&str> {
        let Self::Api(kube::Error::Api(status)) = self else { return None };
        let names_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        let is_refusal = matches!(status.code, 400 | 403)
            || (status.code == 422 && names_object)
            || status.message.contains("webhook");
        is_refusal.then_some(&status.message)
    }

    /// A refusal that asking again would not change, unlike that of a webhook which is down.
    pub(crate) fn denial(&self) -> Option<&str> {
        self.refusal().filter(|message| !message.contains("failed calling webhook"))
    }

    /// Whether the object has changed or gone since it was read, which is routine.
    pub(crate) fn is_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

/// Logs a failure that a later pass will make good.
pub(crate) fn report(doing: &str, result: Result<(), Failure>) {
    match result {
        Ok(()) => {}
        Err(error) if error.is_stale() => tracing::debug!(%error, "stale read while {doing}"),
        Err(error) => tracing::warn!(%error, "failed while {doing}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_that_could_not_be_called_has_denied_nothing() {
        let is_denial = |message: &str| {
            let status = serde_json::json!({"code": 500, "message": message});
            let error = kube::Error::Api(serde_json::from_value(status).unwrap());
            Failure::Api(error).denial().is_some()
        };
        assert!(is_denial(r#"admission webhook "guard" denied the request"#));
        assert!(!is_denial(r#"failed calling webhook "guard": context deadline exceeded"#));
    }
}
