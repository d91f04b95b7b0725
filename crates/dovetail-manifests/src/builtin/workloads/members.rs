//! Which of the input's objects belong to which workload.

use std::cell::OnceCell;

use dovetail_planner::cluster::ROLLOUT_HASH_LABEL;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Key, label};
use crate::builtin::{BuiltinObjects, PackedPod, namespace_of};
use crate::controllers::{Effects, Identity, ROLLOUT};

/// Its indexes are built when first needed, since each takes a look at every pod.
pub struct Members<'a> {
    objects: &'a BuiltinObjects,
    others: &'a [(Identity, Effects)],
    rollouts: FxHashSet<(&'a str, &'a str)>,
    /// The input's pods, by their workload.
    owned: OnceCell<FxHashMap<Key<'a>, Vec<&'a PackedPod>>>,
    /// Pods without an owner that a workload has been given.
    adopted: FxHashSet<(&'a str, &'a str)>,
    owners: OnceCell<FxHashSet<Key<'a>>>,
    /// The namespaces whose pods come from a cluster.
    dumped: OnceCell<FxHashSet<&'a str>>,
}

impl<'a> Members<'a> {
    pub fn new(objects: &'a BuiltinObjects, others: &'a [(Identity, Effects)]) -> Self {
        let rollouts = others.iter().map(|(it, _)| it).filter(|it| it.kind == ROLLOUT);
        let rollouts = rollouts.map(|it| (&*it.namespace, &*it.name)).collect();
        let (owned, adopted, owners, dumped) = Default::default();
        Self { objects, others, rollouts, owned, adopted, owners, dumped }
    }

    fn pods_by_workload(&self) -> FxHashMap<Key<'a>, Vec<&'a PackedPod>> {
        let mut owned = FxHashMap::<_, Vec<_>>::default();
        for (pod, _) in self.objects.pods.iter() {
            self.workload_of(pod).into_iter().for_each(|it| owned.entry(it).or_default().push(pod));
        }
        owned
    }

    /// Whatever a pod or a workload of the input names as its owner.
    fn named_owners(&self) -> FxHashSet<Key<'a>> {
        let objects = self.objects;
        let owned = (objects.pods.iter().map(|(pod, _)| &*pod.metadata))
            .chain(objects.deployments.metadata())
            .chain(objects.stateful_sets.metadata())
            .chain(objects.replica_sets.metadata())
            .chain(objects.daemon_sets.metadata())
            .chain(objects.jobs.metadata());
        let of_builtin = owned.flat_map(|object| {
            let owners = object.owner_references.iter().flatten();
            owners.map(|owner| (namespace_of(object), &*owner.kind, &*owner.name))
        });
        let of_others = self.others.iter().flat_map(|(object, _)| {
            object.owners.iter().map(|(kind, name)| (&*object.namespace, &**kind, &**name))
        });
        of_builtin.chain(of_others).collect()
    }

    /// Whether the input holds what an operator has made of this object, which then speaks for it.
    pub fn show(&self, object: &Identity) -> bool {
        let dumped = self.dumped.get_or_init(|| {
            let pods = self.objects.pods.iter().filter(|(pod, _)| pod.is_admitted());
            pods.map(|(pod, _)| namespace_of(&pod.metadata)).collect()
        });
        let is_whole_cluster = !self.objects.nodes.is_empty() && !dumped.is_empty();
        let owners = self.owners.get_or_init(|| self.named_owners());
        owners.contains(&(&object.namespace, &object.kind, &object.name))
            || (object.is_admitted && (is_whole_cluster || dumped.contains(&*object.namespace)))
    }

    /// A workload's pods: those that it owns, and those that were typed by hand for it.
    pub fn take(&mut self, workload: Key<'a>, template: &PodTemplateSpec) -> Vec<&'a PackedPod> {
        let (namespace, _, name) = workload;
        self.owned.get_or_init(|| self.pods_by_workload());
        let mut members =
            self.owned.get_mut().and_then(|it| it.remove(&workload)).unwrap_or_default();
        let prefix = format!("{name}-");
        members.extend(self.objects.pods.starting_with(namespace, &prefix).filter(|pod| {
            let name = &*pod.name;
            controller_of(&pod.metadata).is_none()
                && stands_for_replica(pod, &name[prefix.len()..], template)
                && self.adopted.insert((namespace, name))
        }));
        members
    }

    /// The Deployment or Rollout of the input that speaks for this ReplicaSet.
    pub fn parent_of(&self, set: &'a ObjectMeta) -> Option<Key<'a>> {
        let (owner, namespace) = (controller_of(set)?, namespace_of(set));
        let is_given = match &*owner.kind {
            "Deployment" => self.objects.deployments.get(namespace, &owner.name).is_some(),
            kind => kind == ROLLOUT && self.rollouts.contains(&(namespace, &owner.name)),
        };
        is_given.then_some((namespace, &owner.kind, &owner.name))
    }

    /// The workload that counts this pod as one of its replicas.
    fn workload_of(&self, pod: &'a PackedPod) -> Option<Key<'a>> {
        let (owner, namespace) = (controller_of(&pod.metadata)?, namespace_of(&pod.metadata));
        let parent = match self.objects.replica_sets.get(namespace, &owner.name) {
            _ if owner.kind != "ReplicaSet" => None,
            Some(set) => self.parent_of(&set.metadata),
            // Both kinds name their ReplicaSets after themselves.
            None => owner.name.rsplit_once('-').map(|(parent, _hash)| {
                let is_rollout = label(&pod.metadata, ROLLOUT_HASH_LABEL).is_some();
                (namespace, if is_rollout { ROLLOUT } else { "Deployment" }, parent)
            }),
        };
        parent.or(Some((namespace, &owner.kind, &owner.name)))
    }
}

/// Whether a pod with no owner, named after a workload and then `suffix`, is meant as a replica.
///
/// A chart's tests and migrations also have such names and labels, but have no node yet.
fn stands_for_replica(pod: &PackedPod, suffix: &str, template: &PodTemplateSpec) -> bool {
    fn containers(spec: &Option<PodSpec>) -> impl Iterator<Item = &str> {
        spec.iter().flat_map(|spec| &spec.containers).map(|container| &*container.name)
    }
    let is_bound = pod.outline.node.is_some();
    let is_alike = containers(&pod.unpack().spec).eq(containers(&template.spec));
    if suffix.parse::<u32>().is_ok() {
        return is_bound || is_alike;
    }
    let labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let has_labels = labels.is_some_and(|labels| {
        !labels.is_empty() && labels.iter().all(|(k, v)| label(&pod.metadata, k) == Some(v))
    });
    has_labels && is_alike && (is_bound || pod.phase.is_some())
}

/// Files typed by hand tend to leave `controller: true` out.
fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().min_by_key(|owner| owner.controller != Some(true))
}
