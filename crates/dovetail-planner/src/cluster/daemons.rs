//! What each DaemonSet will put on a node.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_resources::{Resources, pod_requests};
use dovetail_solver::{Labels, Taint};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{PodSpec, Toleration};

use super::object::Identity;
use super::taints::{NOT_READY, UNREACHABLE, UNSCHEDULABLE};
use super::{Occupancy, Owner, PodRecord, Profile, SpecError};

/// The pod that a DaemonSet would create now.
#[derive(Debug)]
pub(crate) struct Daemon {
    /// The set's `namespace/name`.
    pub name: Arc<str>,
    pub profile: Profile,
    pub labels: Labels,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Daemons {
    sets: BTreeMap<Arc<str>, Set>,
}

/// A set and its pods come from separate watches, so either may be known first.
#[derive(Clone, Debug, Default)]
struct Set {
    template: Option<Arc<Template>>,
    /// Kept after the pod has gone, so that a pool at zero nodes is still sized right.
    newest_pod: Option<Arc<PodRecord>>,
    daemon: Option<Arc<Daemon>>,
}

#[derive(Debug)]
struct Template {
    generation: Option<String>,
    namespace: String,
    spec: PodSpec,
    labels: Labels,
}

impl Daemons {
    pub(super) fn upsert(&mut self, set: &DaemonSet) {
        let identity = Identity::of(&set.metadata);
        let template = set.spec.as_ref().map(|spec| &spec.template);
        let Some(template) = template.filter(|_| set.metadata.deletion_timestamp.is_none()) else {
            return self.remove(&identity.key());
        };
        let labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.clone());
        let labels = labels.unwrap_or_default();
        let spec = with_daemon_tolerations(template.spec.clone().unwrap_or_default());
        let annotations = set.metadata.annotations.as_ref();
        let template = Template {
            generation: annotations
                .and_then(|a| a.get("deprecated.daemonset.template.generation").cloned()),
            namespace: identity.namespace.to_owned(),
            spec,
            labels,
        };
        self.update(identity.key().into(), |set| set.template = Some(Arc::new(template)));
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.sets.remove(name);
    }

    /// Takes a pod as its set's sample, if it is the newest.
    pub(super) fn observe(&mut self, pod: &Arc<PodRecord>) {
        let Owner::DaemonSet(name) = &pod.owner else { return };
        let newest = self.sets.get(name).and_then(|set| set.newest_pod.as_ref());
        let age = |pod: &PodRecord| (pod.created, pod.name.clone());
        if !pod.is_terminating() && newest.is_none_or(|newest| age(newest) <= age(pod)) {
            self.update(Arc::clone(name), |set| set.newest_pod = Some(Arc::clone(pod)));
        }
    }

    fn update(&mut self, name: Arc<str>, change: impl FnOnce(&mut Set)) {
        let set = self.sets.entry(Arc::clone(&name)).or_default();
        change(set);
        let sample = set.newest_pod.as_deref();
        set.daemon = set.template.as_ref().map(|template| Arc::new(template.daemon(name, sample)));
    }

    /// Every set, including those that cannot be planned for.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Daemon> {
        self.sets.values().filter_map(|set| set.daemon.as_deref())
    }

    /// The sets that take room on the nodes that suit them.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Daemon> {
        self.all().filter(|daemon| daemon.profile.error != Some(SpecError::ResourceClaims))
    }

    /// The sets that suit a node and have no pod among `residents`.
    pub(crate) fn awaited<'a>(
        &'a self,
        labels: &Labels,
        taints: &[Taint],
        residents: &Occupancy,
    ) -> impl Iterator<Item = &'a Daemon> {
        self.counted().filter(move |daemon| {
            !residents.daemons.contains(&daemon.name)
                && daemon.profile.base.accepts_node(labels, taints)
        })
    }
}

impl Template {
    /// The template decides where a daemon runs. A real pod knows better what it requests, having
    /// been through LimitRanges, RuntimeClasses and webhooks, unless the template has changed
    /// since.
    fn daemon(&self, name: Arc<str>, sample: Option<&PodRecord>) -> Daemon {
        let mut requests = pod_requests(&self.spec);
        if let (Some(sample), Ok(requests)) = (sample, &mut requests) {
            let generation = sample.labels.get("pod-template-generation");
            if generation.is_some() && generation == self.generation.as_ref() {
                *requests = Resources::new();
            }
            requests.raise_to(sample.profile.base.requests());
        }
        let profile = Profile::new(&self.namespace, &self.labels, &self.spec, requests);
        Daemon { name, profile, labels: self.labels.clone() }
    }
}

/// Adds the tolerations that the DaemonSet controller gives every pod.
fn with_daemon_tolerations(mut spec: PodSpec) -> PodSpec {
    let always = [
        (NOT_READY, "NoExecute"),
        (UNREACHABLE, "NoExecute"),
        (UNSCHEDULABLE, "NoSchedule"),
        ("node.kubernetes.io/disk-pressure", "NoSchedule"),
        ("node.kubernetes.io/memory-pressure", "NoSchedule"),
        ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    ];
    let on_host_network = (spec.host_network == Some(true))
        .then_some(("node.kubernetes.io/network-unavailable", "NoSchedule"));
    let tolerations = always.into_iter().chain(on_host_network).map(|(key, effect)| Toleration {
        key: Some(key.to_owned()),
        operator: Some("Exists".to_owned()),
        effect: Some(effect.to_owned()),
        ..Toleration::default()
    });
    spec.tolerations.get_or_insert_default().extend(tolerations);
    spec
}
