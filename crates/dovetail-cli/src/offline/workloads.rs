//! The pods that workloads ask for and the input does not hold yet.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec,
    ReplicationController, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::kinds::Kind;
use super::shelf::Shelf;
use super::{Store, name_of, namespace_of};
use crate::manifest::{Diagnostics, Fault, Origin, limits};

const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION_HASH: &str = "controller-revision-hash";

/// Pods of one workload, alike but for their names and their claims.
pub struct Replicas {
    /// Has a namespace, but no name.
    pub template: Box<Pod>,
    pub names: Vec<String>,
    claim_templates: Vec<PersistentVolumeClaim>,
    pub(super) origin: Origin,
}

impl Replicas {
    /// Whether the template describes each pod in full.
    pub fn are_identical(&self) -> bool {
        self.claim_templates.is_empty()
    }

    /// The claims that the pods lack. One that is `listed` keeps its volume, and so its zone.
    pub(super) fn claims<'a>(
        &'a self,
        listed: &'a Shelf<PersistentVolumeClaim>,
    ) -> impl Iterator<Item = PersistentVolumeClaim> + 'a {
        let namespace = namespace_of(&self.template.metadata);
        self.claim_templates.iter().flat_map(move |template| {
            let names = self.names.iter().map(|pod| claim_name(template, pod));
            names.filter(move |name| listed.get(namespace, name).is_none()).map(move |name| {
                let (name, namespace) = (Some(name), Some(namespace.to_owned()));
                let metadata = ObjectMeta { name, namespace, ..template.metadata.clone() };
                PersistentVolumeClaim { metadata, spec: template.spec.clone(), status: None }
            })
        })
    }

    pub fn pod(&self, name: &str) -> Pod {
        let mut pod = Pod::clone(&self.template);
        pod.metadata.name = Some(name.to_owned());
        for template in &self.claim_templates {
            let volumes = pod.spec.get_or_insert_default().volumes.get_or_insert_default();
            let claim_name = claim_name(template, name);
            let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
            let name = name_of(&template.metadata).to_owned();
            volumes.retain(|volume| volume.name != name);
            volumes.push(Volume {
                name,
                persistent_volume_claim: Some(source),
                ..Volume::default()
            });
        }
        pod
    }
}

fn claim_name(template: &PersistentVolumeClaim, pod: &str) -> String {
    format!("{}-{pod}", name_of(&template.metadata))
}

/// Takes the pod specs out of the workloads, since they are too large to copy by the thousand.
pub fn missing_replicas(store: &mut Store, diagnostics: &mut Diagnostics) -> Vec<Replicas> {
    let mut maker = Maker::new(store, diagnostics);
    // These go first, since their pods can have no other names.
    let stateful_sets = maker.make(&store.stateful_sets);
    let deployments = maker.make(&store.deployments);
    let replica_sets = maker.make(&store.replica_sets);
    let replication_controllers = maker.make(&store.replication_controllers);
    let jobs = maker.make(&store.jobs);
    fill(stateful_sets, &mut store.stateful_sets)
        .chain(fill(deployments, &mut store.deployments))
        .chain(fill(replica_sets, &mut store.replica_sets))
        .chain(fill(replication_controllers, &mut store.replication_controllers))
        .chain(fill(jobs, &mut store.jobs))
        .collect()
}

/// All of a workload's missing pods but their spec.
struct Order {
    metadata: ObjectMeta,
    names: Vec<String>,
    claim_templates: Vec<PersistentVolumeClaim>,
}

/// Takes one entry for each workload on the shelf.
fn fill<W: Workload>(
    orders: Vec<Option<Order>>,
    workloads: &mut Shelf<W>,
) -> impl Iterator<Item = Replicas> {
    orders.into_iter().zip(workloads.iter_mut()).filter_map(|(order, (workload, origin))| {
        let Order { metadata, names, claim_templates } = order?;
        let spec = workload.pod_spec().map(std::mem::take);
        let template = Box::new(Pod { metadata, spec, status: None });
        Some(Replicas { template, names, claim_templates, origin: origin.clone() })
    })
}

/// What a workload asks for.
struct Demand<'a> {
    count: i32,

    template: &'a PodTemplateSpec,
    /// Labels that the workload's controller adds to each pod.
    added_labels: &'static [&'static str],
    /// For a StatefulSet, the first ordinal and the claim templates.
    identity: Option<(i32, &'a [PersistentVolumeClaim])>,
}

impl<'a> Demand<'a> {
    fn replicas(count: Option<i32>, template: &'a PodTemplateSpec) -> Self {
        Self { count: count.unwrap_or(1), template, added_labels: &[], identity: None }
    }
}

trait Workload: Kind {
    /// `members` are its pods in the input.
    fn demand(&self, members: &[&Pod]) -> Option<Demand<'_>>;
}

impl Workload for Deployment {
    fn demand(&self, _: &[&Pod]) -> Option<Demand<'_>> {
        let spec = self.spec.as_ref()?;
        let demand = Demand::replicas(spec.replicas, &spec.template);
        Some(Demand { added_labels: &[TEMPLATE_HASH], ..demand })
    }
}

impl Workload for ReplicaSet {
    fn demand(&self, _: &[&Pod]) -> Option<Demand<'_>> {
        let spec = self.spec.as_ref()?;
        Some(Demand::replicas(spec.replicas, spec.template.as_ref()?))
    }
}

impl Workload for ReplicationController {
    fn demand(&self, _: &[&Pod]) -> Option<Demand<'_>> {
        let spec = self.spec.as_ref()?;
        Some(Demand::replicas(spec.replicas, spec.template.as_ref()?))
    }
}

impl Workload for StatefulSet {
    fn demand(&self, _: &[&Pod]) -> Option<Demand<'_>> {
        let spec = self.spec.as_ref()?;
        let first = spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        let identity = Some((first, spec.volume_claim_templates.as_deref().unwrap_or_default()));
        let demand = Demand::replicas(spec.replicas, &spec.template);
        Some(Demand { added_labels: &[REVISION_HASH], identity, ..demand })
    }
}

impl Workload for Job {
    fn demand(&self, members: &[&Pod]) -> Option<Demand<'_>> {
        let (spec, status) = (self.spec.as_ref()?, self.status.clone().unwrap_or_default());
        let has_ended = status.conditions.iter().flatten().any(|condition| {
            let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
            condition.status == "True" && ends.contains(&&*condition.type_)
        });
        let listed = members.iter().filter(|pod| phase(pod) == Some("Succeeded")).count();
        let succeeded = status.succeeded.unwrap_or(0).max(listed.try_into().unwrap_or(i32::MAX));
        let left = match spec.completions {
            _ if has_ended || spec.suspend == Some(true) => 0,
            Some(completions) => completions.saturating_sub(succeeded).max(0),
            // A work queue is drained once any pod succeeds.
            None if succeeded > 0 => 0,
            None => i32::MAX,
        };
        Some(Demand {
            count: spec.parallelism.unwrap_or(1).min(left),

            template: &spec.template,
            added_labels: &["job-name", "batch.kubernetes.io/job-name"],
            identity: None,
        })
    }
}

struct Maker<'a> {
    store: &'a Store,
    diagnostics: &'a mut Diagnostics,
    /// The input's pods by the namespace, kind and name of their workload.
    owned: HashMap<(&'a str, &'a str, &'a str), Vec<&'a Pod>>,
    /// Pods without an owner that a workload has been given.
    adopted: HashSet<(&'a str, &'a str)>,
    /// The next free number, by namespace and workload name: kinds may share a name.
    numbers: HashMap<(&'a str, &'a str), i64>,
    /// Pods and claims so far.
    total: usize,
}

impl<'a> Maker<'a> {
    fn new(store: &'a Store, diagnostics: &'a mut Diagnostics) -> Self {
        let mut owned = HashMap::<_, Vec<_>>::new();
        for (pod, _) in store.pods.iter() {
            if let Some((kind, name)) = workload_of(pod, store) {
                owned.entry((namespace_of(&pod.metadata), kind, name)).or_default().push(pod);
            }
        }
        let (adopted, numbers) = Default::default();
        let total = store.pods.iter().len();
        Self { store, diagnostics, owned, adopted, numbers, total }
    }

    fn make<W: Workload>(&mut self, workloads: &'a Shelf<W>) -> Vec<Option<Order>> {
        workloads.iter().map(|(workload, origin)| self.order(workload, origin)).collect()
    }

    fn order<W: Workload>(&mut self, workload: &'a W, origin: &Origin) -> Option<Order> {
        let metadata = workload.metadata();
        if metadata.deletion_timestamp.is_some() || deployment_of(metadata, self.store).is_some() {
            return None;
        }
        let members = self.members(W::KIND, metadata, workload.demand(&[])?.template);
        let demand = workload.demand(&members)?;
        let names = self.names(metadata, &demand, &members);
        let names = names.map_err(|fault| self.diagnostics.error(origin, fault)).ok()?;
        (!names.is_empty()).then(|| Order {
            metadata: metadata_for::<W>(metadata, &demand, &members),
            names,
            claim_templates: demand.identity.map_or_else(Vec::new, |(_, claims)| claims.to_vec()),
        })
    }

    /// A pod typed by hand has no owner. It belongs to the workload that it is named after, if the
    /// rest of its name is a number or if it has the template's labels.
    fn members(
        &mut self,
        kind: &'a str,
        workload: &'a ObjectMeta,
        template: &PodTemplateSpec,
    ) -> Vec<&'a Pod> {
        let (namespace, name) = (namespace_of(workload), name_of(workload));
        let mut members = self.owned.remove(&(namespace, kind, name)).unwrap_or_default();
        let prefix = format!("{name}-");
        let wanted = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
        members.extend(self.store.pods.starting_with(namespace, &prefix).filter(|pod| {
            let pod = &pod.metadata;
            let has_labels = |labels: &BTreeMap<String, String>| {
                !labels.is_empty() && labels.iter().all(|(k, v)| label(pod, k) == Some(v))
            };
            controller_of(pod).is_none()
                && (name_of(pod)[prefix.len()..].parse::<u32>().is_ok()
                    || wanted.is_some_and(has_labels))
                && self.adopted.insert((namespace, name_of(pod)))
        }));
        members
    }

    fn names(
        &mut self,
        workload: &'a ObjectMeta,
        demand: &Demand<'_>,
        members: &[&Pod],
    ) -> Result<Vec<String>, Fault> {
        let wanted = usize::try_from(demand.count).unwrap_or(0);
        let missing = wanted.saturating_sub(members.iter().filter(|pod| is_active(pod)).count());
        let claims = demand.identity.map_or(0, |(_, claims)| claims.len());
        let total = self.total.saturating_add(missing.saturating_mul(claims.max(1)));
        if total > limits::PODS {
            let what = if claims > 1 { "pods and claims" } else { "pods" };
            return Err(Fault::new(format!(
                "takes the input over the limit of {} {what}",
                limits::PODS
            )));
        }
        self.total = total;

        let (namespace, name) = (namespace_of(workload), name_of(workload));
        let listed = self.store.pods.starting_with(namespace, &format!("{name}-"));
        let listed: HashSet<_> = listed.map(|pod| name_of(&pod.metadata)).collect();
        let next = self.numbers.entry((namespace, name)).or_default();
        let (numbers, most) = match demand.identity {
            Some((first, _)) => {
                (i64::from(first)..i64::from(first) + i64::from(demand.count), wanted)
            }
            None => (*next..i64::MAX, missing),
        };
        let names = numbers.map(|number| {
            *next = number + 1;
            format!("{name}-{number}")
        });
        Ok(names.filter(|name| !listed.contains(&**name)).take(most).collect())
    }
}

/// The metadata of the pod that the workload's controller would create next.
fn metadata_for<W: Kind>(
    workload: &ObjectMeta,
    demand: &Demand<'_>,
    members: &[&Pod],
) -> ObjectMeta {
    let template = demand.template.metadata.clone().unwrap_or_default();
    let mut labels = template.labels.unwrap_or_default();
    let newest = members.iter().map(|pod| &pod.metadata).max_by_key(|pod| &pod.creation_timestamp);
    for &key in demand.added_labels {
        // A revision's hash cannot be worked out here. Any value serves that its pods share.
        let value = newest.and_then(|pod| label(pod, key)).unwrap_or(name_of(workload));
        labels.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
    let owner = OwnerReference {
        api_version: W::API_VERSION.to_owned(),
        kind: W::KIND.to_owned(),
        name: name_of(workload).to_owned(),
        controller: Some(true),
        ..OwnerReference::default()
    };
    ObjectMeta {
        namespace: workload.namespace.clone(),
        labels: Some(labels),
        annotations: template.annotations,
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}

/// The kind and name of the workload that counts this pod as one of its replicas.
fn workload_of<'a>(pod: &'a Pod, store: &'a Store) -> Option<(&'a str, &'a str)> {
    let owner = controller_of(&pod.metadata)?;
    let deployment = match store.replica_sets.get(namespace_of(&pod.metadata), &owner.name) {
        _ if owner.kind != "ReplicaSet" => None,
        Some(set) => deployment_of(&set.metadata, store),
        // A Deployment names its ReplicaSets after itself.
        None => owner.name.rsplit_once('-').map(|(deployment, _hash)| deployment),
    };
    Some(deployment.map_or((&owner.kind, &owner.name), |name| ("Deployment", name)))
}

/// The Deployment of the input that speaks for this ReplicaSet.
fn deployment_of<'a>(set: &'a ObjectMeta, store: &Store) -> Option<&'a str> {
    let owner = controller_of(set).filter(|owner| owner.kind == "Deployment")?;
    store.deployments.get(namespace_of(set), &owner.name).map(|_| &*owner.name)
}

/// Files typed by hand tend to leave `controller: true` out.
fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().min_by_key(|owner| owner.controller != Some(true))
}

fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

fn is_active(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase(pod), Some("Succeeded" | "Failed"))
}
