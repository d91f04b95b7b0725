//! Which of the input's objects belong to which workload.

use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Key, ROLLOUT_HASH, label};
use crate::builtin::{BuiltinObjects, PackedPod, is_admitted, name_of, namespace_of};
use crate::controllers::{Effects, Identity, ROLLOUT};

pub struct Members<'a> {
    objects: &'a BuiltinObjects,
    rollouts: FxHashSet<(&'a str, &'a str)>,
    /// The input's pods, by their workload.
    owned: FxHashMap<Key<'a>, Vec<&'a PackedPod>>,
    /// Pods without an owner that a workload has been given.
    adopted: FxHashSet<(&'a str, &'a str)>,
    /// Whatever a pod or a workload of the input names as its owner.
    owners: FxHashSet<Key<'a>>,
    /// The namespaces whose pods come from a cluster.
    dumped: FxHashSet<&'a str>,
}

impl<'a> Members<'a> {
    pub fn new(objects: &'a BuiltinObjects, others: &'a [(Identity, Effects)]) -> Self {
        let others = others.iter().map(|(identity, _)| identity);
        let rollouts = others.clone().filter(|it| it.kind == ROLLOUT);
        let rollouts = rollouts.map(|it| (&*it.namespace, &*it.name)).collect();
        let (owned, adopted, owners, dumped) = Default::default();
        let mut members = Self { objects, rollouts, owned, adopted, owners, dumped };
        for (pod, _) in objects.pods.iter() {
            if let Some(workload) = members.workload_of(pod) {
                members.owned.entry(workload).or_default().push(pod);
            }
            if is_admitted(&pod.metadata) {
                members.dumped.insert(namespace_of(&pod.metadata));
            }
        }
        let owned = (objects.pods.iter().map(|(pod, _)| &pod.metadata))
            .chain(objects.deployments.metadata())
            .chain(objects.stateful_sets.metadata())
            .chain(objects.replica_sets.metadata())
            .chain(objects.daemon_sets.metadata())
            .chain(objects.jobs.metadata());
        members.owners.extend(owned.flat_map(|object| {
            let owners = object.owner_references.iter().flatten();
            owners.map(|owner| (namespace_of(object), &*owner.kind, &*owner.name))
        }));
        members.owners.extend(others.flat_map(|object| {
            object.owners.iter().map(|(kind, name)| (&*object.namespace, &**kind, &**name))
        }));
        members
    }

    /// Whether the input holds what an operator has made of this object, which then speaks for it.
    pub fn show(&self, object: &Identity) -> bool {
        let is_whole_cluster = self.objects.nodes.iter().len() > 0 && !self.dumped.is_empty();
        self.owners.contains(&(&object.namespace, &object.kind, &object.name))
            || (object.is_admitted
                && (is_whole_cluster || self.dumped.contains(&*object.namespace)))
    }

    /// A workload's pods: those that it owns, and those that were typed by hand for it.
    pub fn take(&mut self, workload: Key<'a>, template: &PodTemplateSpec) -> Vec<&'a PackedPod> {
        let (namespace, _, name) = workload;
        let mut members = self.owned.remove(&workload).unwrap_or_default();
        let prefix = format!("{name}-");
        members.extend(self.objects.pods.starting_with(namespace, &prefix).filter(|pod| {
            let name = name_of(&pod.metadata);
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
                let is_rollout = label(&pod.metadata, ROLLOUT_HASH).is_some();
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
