//! Why a call failed, and what that says about trying again.

/// A call to the API server that failed.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The server refused it, or could not be reached.
    #[error(transparent)]
    Kube(#[from] kube::Error),
    /// It may or may not have been carried out.
    #[error("the Kubernetes API did not answer in time")]
    Timeout,
    /// It was never sent.
    #[error("cannot encode a patch: {0}")]
    Encode(#[from] serde_json::Error),
}

impl ApiError {
    /// The HTTP status with which the API server refused.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Kube(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    /// Whether the request itself is at fault, so that trying again would change nothing.
    pub fn is_lasting(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 405 | 422))
            || matches!(self, Self::Kube(kube::Error::BuildRequest(_) | kube::Error::SerdeError(_)))
    }

    /// What RBAC or admission said, if that is what refused a patch.
    ///
    /// A patch that does not apply is a 422 too, but only a refusal names the object. A webhook can
    /// answer with any code.
    pub fn refusal(&self) -> Option<&str> {
        let Self::Kube(kube::Error::Api(status)) = self else { return None };
        let names_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        let is_refusal = matches!(status.code, 400 | 403)
            || (status.code == 422 && names_object)
            || status.message.contains("webhook");
        is_refusal.then_some(&status.message)
    }

    /// A refusal that asking again would not change, unlike that of a webhook which is down.
    pub fn denial(&self) -> Option<&str> {
        self.refusal().filter(|message| !message.contains("failed calling webhook"))
    }

    /// Whether the object has changed or gone since it was read, which is routine.
    pub fn is_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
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
            ApiError::Kube(error).denial().is_some()
        };
        assert!(is_denial(r#"admission webhook "guard" denied the request"#));
        assert!(!is_denial(r#"failed calling webhook "guard": context deadline exceeded"#));
    }
}
