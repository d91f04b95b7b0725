//! Nodes that are already paid for.

use std::{collections::BTreeMap, sync::Arc};

use super::Group;
use crate::{HOSTNAME, Labels, Pod, Resources, Taint};

/// A node that is running or on its way.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Node {
    pub(crate) name: String,
    pub(crate) labels: Arc<Labels>,
    pub(crate) free: Resources,
    pub(crate) taints: Vec<Taint>,
    pub(crate) residents: Vec<Group>,
    pub(crate) attach_limits: BTreeMap<String, u32>,
    pub(crate) closed: bool,
    /// How many nodes it counts as when zones are compared.
    #[cfg_attr(feature = "serde", serde(skip, default = "one"))]
    pub(crate) stands_for: usize,
}

#[cfg(feature = "serde")]
fn one() -> usize {
    1
}

impl Node {
    /// A node with this much room left, after all its pods and daemons.
    pub fn new(name: impl Into<String>, labels: impl Into<Arc<Labels>>, free: Resources) -> Self {
        Self {
            name: name.into(),
            labels: labels.into(),
            free,
            taints: Vec::new(),
            residents: Vec::new(),
            attach_limits: BTreeMap::new(),
            closed: false,
            stands_for: 1,
        }
    }

    /// Sets the node's taints.
    #[must_use]
    pub fn with_taints(mut self, taints: impl IntoIterator<Item = Taint>) -> Self {
        self.taints = taints.into_iter().collect();
        self
    }

    /// Records pods that are on the node, for their labels, anti-affinity, ports and volumes. Their
    /// requests are not taken from the room again. Share one `Arc` among identical pods.
    #[must_use]
    pub fn with_residents(mut self, pod: impl Into<Arc<Pod>>, count: u32) -> Self {
        self.residents.push(Group { pod: pod.into(), count });
        self
    }

    /// Limits how many volumes of one driver the node can attach, its residents' included.
    #[must_use]
    pub fn with_attach_limit(mut self, driver: impl Into<String>, volumes: u32) -> Self {
        self.attach_limits.insert(driver.into(), volumes);
        self
    }

    /// Marks a node that takes no more pods. It still counts as a topology domain.
    #[must_use]
    pub fn with_closed(mut self, closed: bool) -> Self {
        self.closed = closed;
        self
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The node's labels.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Its name stands for a missing hostname label.
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).or((key == HOSTNAME).then_some(&self.name)).map(String::as_str)
    }

    /// The room that is left.
    pub fn free(&self) -> &Resources {
        &self.free
    }

    /// The node's taints.
    pub fn taints(&self) -> &[Taint] {
        &self.taints
    }

    /// The pods on the node, with how many there are of each.
    pub fn residents(&self) -> impl ExactSizeIterator<Item = (&Pod, u32)> {
        self.residents.iter().map(|group| (&*group.pod, group.count))
    }

    /// Whether the node takes no more pods.
    pub fn is_closed(&self) -> bool {
        self.closed
    }
}
