//! The pods on one node, with the sums that spare most decisions a walk over them.

use std::sync::Arc;

use dovetail_resources::Resources;

use super::{Owner, PodRecord, Progress};

/// The pods bound to a node, or preempting their way onto it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Occupancy {
    pub pods: Vec<Arc<PodRecord>>,
    pub requested: Resources,
    /// The DaemonSets that have a pod bound here.
    pub daemons: Vec<Arc<str>>,
    /// Whether any of the pods has required anti-affinity.
    pub repels_newcomers: bool,
}

impl Occupancy {
    pub(crate) const EMPTY: &Self = &Self {
        pods: Vec::new(),
        requested: Resources::new(),
        daemons: Vec::new(),
        repels_newcomers: false,
    };

    pub(super) fn add(&mut self, pod: Arc<PodRecord>) {
        self.requested += pod.profile.base.requests();
        self.repels_newcomers |= pod.profile.repels_newcomers();
        if let (Owner::DaemonSet(name), Progress::Bound(_)) = (&pod.owner, &pod.progress) {
            self.daemons.push(Arc::clone(name));
        }
        self.pods.push(pod);
    }

    /// The same without one pod. The sums are made afresh, as a saturated one cannot be undone.
    pub(super) fn without(&self, pod: &Arc<PodRecord>) -> Self {
        let mut rest = Self::default();
        for other in self.pods.iter().filter(|other| !Arc::ptr_eq(other, pod)) {
            rest.add(Arc::clone(other));
        }
        rest
    }
}
