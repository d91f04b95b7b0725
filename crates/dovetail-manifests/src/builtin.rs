//! Stands in for the API server and the workload controllers, for Kubernetes' built-in kinds.
//!
//! [`BuiltinObjects`] takes objects in any order, and then does what a cluster would do with them:
//! it applies defaults and admission, and makes the pods that the workloads lack.

mod admission;
mod binding;
mod caveats;
mod kinds;
mod packed_pod;
mod pod_validation;
mod replicas;
mod store;
mod unknown_fields;
mod workloads;

use std::collections::BTreeSet;

use dovetail_api::FieldPath;
use dovetail_planner::buffers::{Reference, Source};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    Container, LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec,
    PodTemplate, ReplicationController,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use self::admission::Admission;
pub use self::binding::volume_of;
pub use self::kinds::KindName;
pub use self::packed_pod::{Outline, PackedPod};
pub use self::pod_validation::pod_error;
pub use self::replicas::Replicas;
use self::store::AnyStore;
pub use self::store::ObjectStore;
pub use self::unknown_fields::harmful_field;
pub use self::workloads::needs_replica_set;
use crate::controllers::{OtherObjects, uncounted};
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::parse::{Object, closest, group_of};
use crate::{Caveat, Settings};

/// The built-in kinds that a plan depends on.
#[derive(Default)]
pub struct BuiltinObjects {
    pods: ObjectStore<Pod, PackedPod>,
    nodes: ObjectStore<Node>,
    namespaces: ObjectStore<Namespace>,
    daemon_sets: ObjectStore<DaemonSet>,
    claims: ObjectStore<PersistentVolumeClaim>,
    volumes: ObjectStore<PersistentVolume>,
    storage_classes: ObjectStore<StorageClass>,
    csi_nodes: ObjectStore<CSINode>,
    budgets: ObjectStore<PodDisruptionBudget>,
    limit_ranges: ObjectStore<LimitRange>,
    runtime_classes: ObjectStore<RuntimeClass>,
    priority_classes: ObjectStore<PriorityClass>,
    deployments: ObjectStore<Deployment>,
    stateful_sets: ObjectStore<StatefulSet>,
    replica_sets: ObjectStore<ReplicaSet>,
    replication_controllers: ObjectStore<ReplicationController>,
    jobs: ObjectStore<Job>,
    pod_templates: ObjectStore<PodTemplate>,
    others: OtherObjects,
}

/// What a cluster would hold once it had taken the input.
#[expect(clippy::vec_box, reason = "they come boxed, and some are too many to move")]
pub struct Admitted {
    pub pods: Vec<Box<PackedPod>>,
    pub replicas: Vec<Replicas>,
    pub nodes: Vec<Node>,
    pub namespaces: Vec<Namespace>,
    pub daemon_sets: Vec<DaemonSet>,
    pub deployments: Vec<Deployment>,
    pub stateful_sets: Vec<StatefulSet>,
    pub replica_sets: Vec<ReplicaSet>,
    pub claims: Vec<PersistentVolumeClaim>,
    pub volumes: Vec<PersistentVolume>,
    pub storage_classes: Vec<StorageClass>,
    pub csi_nodes: Vec<CSINode>,
    pub budgets: Vec<Box<PodDisruptionBudget>>,
}

impl BuiltinObjects {
    /// Keeps an object if it is of one of these kinds, and says whether it was.
    pub fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) -> bool {
        let store = self.stores().into_iter().find(|store| store.kind().is_of(&object));
        let Some(store) = store else { return false };
        match uncounted::idle_hook(&object) {
            Some(caveat) => self.others.leave_out(&object, caveat),
            None => store.add(object, diagnostics),
        }
        true
    }

    /// Takes an object that is of no kind that is kept, unless by a typo.
    pub fn add_other(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) {
        let known = self.stores().map(|store| store.kind());
        if let Some(caveat) = uncounted::idle_hook(&object) {
            self.others.leave_out(&object, caveat);
        } else if (object.api_version, object.kind) == ("policy/v1beta1", "PodDisruptionBudget") {
            // Many charts fall back on this version when rendered with no cluster to ask.
            let caveat = Caveat::not_counted(
                "policy/v1beta1 is no longer served, so this budget is skipped",
            );
            diagnostics.note_at(&object.origin(), caveat.with_hint("use `policy/v1`"));
        } else if let Some(problem) = mistaken_type(&object, &known) {
            diagnostics.error(&object.origin(), object.node.locate(problem));
        } else if object.group() == "kustomize.config.k8s.io" {
            let hint = "give its folder, or pipe `kubectl kustomize FOLDER` to `-f -`";
            diagnostics.error(&object.origin(), Problem::new("must be rendered").hint(hint));
        } else {
            self.others.add(object, diagnostics);
        }
    }

    /// Finds what is wrong with the objects that can only be read together.
    pub fn check(&self, diagnostics: &mut Diagnostics) {
        self.others.effects(&self.deployments, diagnostics);
    }

    pub fn len(&mut self) -> usize {
        self.stores().iter().map(|store| store.len()).sum::<usize>() + self.others.len()
    }

    /// The kinds to read from a live cluster. Mere templates matter only to buffers.
    pub fn live_kinds(&mut self, for_buffers: bool) -> Vec<KindName> {
        let stores = self.stores().into_iter().filter(|it| for_buffers || !it.is_template());
        stores.map(|store| store.kind()).collect()
    }

    /// The kinds to read next, if the pods turn out to need them. ReplicaSets are many.
    pub fn kinds_for_pods(&self) -> Vec<KindName> {
        let is_needed = self.replica_sets.is_empty()
            && self.pods.iter().any(|(pod, _)| needs_replica_set(&pod.metadata));
        Vec::from_iter(is_needed.then(KindName::of::<ReplicaSet>))
    }

    /// The object that a CapacityBuffer refers to.
    pub fn source(&self, namespace: &str, reference: Reference<'_>) -> Option<Source> {
        Some(match reference {
            Reference::PodTemplate(name) => self.pod_templates.get(namespace, name)?.clone().into(),
            Reference::Deployment(name) => self.deployments.get(namespace, name)?.clone().into(),
            Reference::StatefulSet(name) => self.stateful_sets.get(namespace, name)?.clone().into(),
            Reference::ReplicaSet(name) => self.replica_sets.get(namespace, name)?.clone().into(),
        })
    }

    /// The workloads of a live cluster have made their pods already.
    pub fn admit(
        mut self,
        is_live: bool,
        settings: &Settings,
        diagnostics: &mut Diagnostics,
    ) -> Admitted {
        let mut replicas =
            if is_live { Vec::new() } else { workloads::missing_replicas(&self, diagnostics) };
        if !is_live && self.nodes.is_empty() {
            self.assume_daemon_sets(&settings.assumed_daemon_sets, diagnostics);
        }
        let admission =
            Admission::new(&self.limit_ranges, &self.runtime_classes, &self.priority_classes);
        for (pod, origin) in self.pods.iter_mut() {
            admission.admit_pod(pod, origin, diagnostics);
        }
        for (set, origin) in self.daemon_sets.iter_mut() {
            admission.admit_daemon_set(set, origin, diagnostics);
        }
        for replicas in &mut replicas {
            admission.admit_replicas(replicas, diagnostics);
        }
        caveats::note_odd_pods(&self, &replicas, diagnostics);
        let made: Vec<_> = replicas.iter().flat_map(|it| it.claims(&self.claims)).collect();
        let mut claims = self.claims.take();
        claims.extend(made);
        self.nodes.iter_mut().for_each(|(node, _)| default_allocatable(node));
        let mut admitted = Admitted {
            namespaces: self.every_namespace(&replicas),
            pods: self.pods.take_boxed().collect(),
            replicas,
            nodes: self.nodes.take(),
            daemon_sets: self.daemon_sets.take(),
            deployments: self.deployments.take(),
            stateful_sets: self.stateful_sets.take(),
            replica_sets: self.replica_sets.take(),
            claims,
            volumes: self.volumes.take(),
            storage_classes: self.storage_classes.take(),
            csi_nodes: self.csi_nodes.take(),
            budgets: self.budgets.take_boxed().collect(),
        };
        binding::bind(&mut admitted, &settings.volume_driver, diagnostics);
        admitted
    }

    /// Adds the sets that the input has none of the name of, in any namespace.
    fn assume_daemon_sets(&mut self, sets: &[DaemonSet], diagnostics: &mut Diagnostics) {
        for set in sets {
            let (namespace, name) = (namespace_of(&set.metadata), name_of(&set.metadata));
            let object = Some(format!("DaemonSet {namespace}/{name}"));
            let origin = Origin { source: "<assumed>".into(), line: None, object };
            let is_given = self.daemon_sets.metadata().any(|given| name_of(given) == name);
            if !is_given && self.daemon_sets.insert(set.clone(), origin.clone()).is_ok() {
                let caveat = Caveat::assumed("the cluster's own DaemonSets take room on each node");
                diagnostics.note_at(&origin, caveat.with_hint("add yours, or --no-eks-daemonsets"));
            }
        }
    }

    /// A namespace selector may pick any namespace by the label that holds its name.
    fn every_namespace(&mut self, replicas: &[Replicas]) -> Vec<Namespace> {
        let listed = self.pods.namespaces().chain(self.daemon_sets.namespaces());
        let made = replicas.iter().map(|it| namespace_of(&it.template.metadata));
        let used: BTreeSet<_> = listed.chain(made).collect();
        let implied = used.into_iter().filter(|name| self.namespaces.get("", name).is_none());
        let implied: Vec<_> = implied.map(str::to_owned).collect();

        let mut namespaces = self.namespaces.take();
        namespaces.extend(implied.into_iter().map(|name| {
            let metadata = ObjectMeta { name: Some(name), ..ObjectMeta::default() };
            Namespace { metadata, ..Namespace::default() }
        }));
        for namespace in &mut namespaces {
            let name = name_of(&namespace.metadata).to_owned();
            let labels = namespace.metadata.labels.get_or_insert_default();
            labels.insert("kubernetes.io/metadata.name".to_owned(), name);
        }
        namespaces
    }

    fn stores(&mut self) -> [&mut dyn AnyStore; 18] {
        [
            &mut self.pods,
            &mut self.nodes,
            &mut self.namespaces,
            &mut self.daemon_sets,
            &mut self.claims,
            &mut self.volumes,
            &mut self.storage_classes,
            &mut self.csi_nodes,
            &mut self.budgets,
            &mut self.limit_ranges,
            &mut self.runtime_classes,
            &mut self.priority_classes,
            &mut self.deployments,
            &mut self.stateful_sets,
            &mut self.replica_sets,
            &mut self.replication_controllers,
            &mut self.jobs,
            &mut self.pod_templates,
        ]
    }
}

/// The problem of an object whose type is a typo of one of `known`, and so must not be skipped.
pub fn mistaken_type(object: &Object<'_, '_>, known: &[KindName]) -> Option<Problem> {
    let kind = closest(object.kind, known.iter().map(|known| known.kind))?;
    let mut versions = known.iter().filter(|known| known.kind == kind).map(|k| k.api_version);
    let newest = versions.clone().next()?;
    let group = object.group();
    let is_their_group = closest(group, versions.clone().map(group_of)).is_some();
    if kind != object.kind {
        let problem = Problem::new(format!("there is no kind `{}`", object.kind));
        let is_typo = is_their_group || versions.any(|version| version == object.api_version);
        let problem =
            problem.in_field(FieldPath::of(&["kind"])).hint(format!("did you mean `{kind}`?"));
        return is_typo.then_some(problem);
    }
    // Other projects have a `Job` or a `NodePool` too, each in a domain of its own.
    let problem = Problem::new(format!("a {kind} is not served as `{}`", object.api_version));
    let problem = problem.in_field(FieldPath::of(&["apiVersion"])).hint(format!("use `{newest}`"));
    (is_their_group || !group.contains('.')).then_some(problem)
}

fn default_allocatable(node: &mut Node) {
    if let Some(status) = &mut node.status {
        status.allocatable = status.allocatable.take().or_else(|| status.capacity.clone());
    }
}

fn name_of(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

/// Empty for an object of the whole cluster.
fn namespace_of(metadata: &ObjectMeta) -> &str {
    metadata.namespace.as_deref().unwrap_or_default()
}

/// Whether an API server has taken the object already, as it has those of a dump.
fn is_admitted(metadata: &ObjectMeta) -> bool {
    metadata.uid.is_some()
}

fn containers_mut(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten())
}

pub fn defined_twice(first: &Origin) -> Problem {
    Problem::new(format!("is already defined differently at {first}"))
        .hint("keep one of them, or give them different names")
}
