//! A pod's namespace and name.

use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;

use super::object::Identity;

/// No real pod has a colon in its name.
const BUFFER_PREFIX: &str = "buffer:";

/// A pod's namespace and name, cheap to clone. It displays as `namespace/name`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodName(Arc<str>);

impl PodName {
    /// The name of a pod in a namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    /// The name of this pod, which is in `default` unless it says otherwise.
    pub fn of(pod: &Pod) -> Self {
        let identity = Identity::of(&pod.metadata);
        Self::new(identity.namespace, identity.name)
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    /// The name within the namespace.
    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// Both, as `namespace/name`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of a pod that exists only in plans, to keep room for a CapacityBuffer.
    pub(crate) fn of_buffer(buffer: &str, number: usize) -> String {
        format!("{BUFFER_PREFIX}{buffer}-{number}")
    }

    /// The CapacityBuffer that the pod stands for, unless it is a real pod.
    pub(crate) fn buffer(&self) -> Option<&str> {
        Some(self.name().strip_prefix(BUFFER_PREFIX)?.rsplit_once('-')?.0)
    }

    fn parts(&self) -> (&str, &str) {
        // For so short a text, this is quicker than `split_once`.
        let slash = self.0.bytes().position(|byte| byte == b'/');
        slash.map_or(("", ""), |at| (&self.0[..at], &self.0[at + 1..]))
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
