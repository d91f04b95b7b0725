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
use super::store::ObjectStore;
use super::{BuiltinObjects, name_of, namespace_of};
use crate::diagnostic::{Diagnostics, Origin, Problem};
use crate::limits;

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
        listed: &'a ObjectStore<PersistentVolumeClaim>,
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
pub fn missing_replicas(
    objects: &mut BuiltinObjects,
    diagnostics: &mut Diagnostics,
) -> Vec<Replicas> {
    let mut expander = Expander::new(objects, diagnostics);
    // These go first, since their pods can have no other names.
    let stateful_sets = expander.expand(&objects.stateful_sets);
    let deployments = expander.expand(&objects.deployments);
    let replica_sets = expander.expand(&objects.replica_sets);
    let replication_controllers = expander.expand(&objects.replication_controllers);
    let jobs = expander.expand(&objects.jobs);
    fill(stateful_sets, &mut objects.stateful_sets)
        .chain(fill(deployments, &mut objects.deployments))
        .chain(fill(replica_sets, &mut objects.replica_sets))
        .chain(fill(replication_controllers, &mut objects.replication_controllers))
        .chain(fill(jobs, &mut objects.jobs))
        .collect()
}

/// All of a workload's missing pods but their spec.
struct MissingPods {
    metadata: ObjectMeta,
    names: Vec<String>,
    claim_templates: Vec<PersistentVolumeClaim>,
}

/// Takes one entry for each workload in the store.
fn fill<W: Workload>(
    missing: Vec<Option<MissingPods>>,
    workloads: &mut ObjectStore<W>,
) -> impl Iterator<Item = Replicas> {
    missing.into_iter().zip(workloads.iter_mut()).filter_map(
        |(missing_pods, (workload, origin))| {
            let MissingPods { metadata, names, claim_templates } = missing_pods?;
            let spec = workload.pod_spec().map(std::mem::take);
            let template = Box::new(Pod { metadata, spec, status: None });
            Some(Replicas { template, names, claim_templates, origin: origin.clone() })
        },
    )
}

/// What a workload asks for.
struct Desired<'a> {
    count: i32,
    template: &'a PodTemplateSpec,
    /// Labels that the workload's controller adds to each pod.
    added_labels: &'static [&'static str],
    /// For a StatefulSet, the first ordinal and the claim templates.
    identity: Option<(i32, &'a [PersistentVolumeClaim])>,
}

impl<'a> Desired<'a> {
    fn replicas(count: Option<i32>, template: &'a PodTemplateSpec) -> Self {
        Self { count: count.unwrap_or(1), template, added_labels: &[], identity: None }
    }
}

trait Workload: Kind {
    /// `members` are its pods in the input.
    fn desired(&self, members: &[&Pod]) -> Option<Desired<'_>>;
}

impl Workload for Deployment {
    fn desired(&self, _: &[&Pod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        let desired = Desired::replicas(spec.replicas, &spec.template);
        Some(Desired { added_labels: &[TEMPLATE_HASH], ..desired })
    }
}

impl Workload for ReplicaSet {
    fn desired(&self, _: &[&Pod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        Some(Desired::replicas(spec.replicas, spec.template.as_ref()?))
    }
}

impl Workload for ReplicationController {
    fn desired(&self, _: &[&Pod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        Some(Desired::replicas(spec.replicas, spec.template.as_ref()?))
    }
}

impl Workload for StatefulSet {
    fn desired(&self, _: &[&Pod]) -> Option<Desired<'_>> {
        let spec = self.spec.as_ref()?;
        let first = spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0);
        let identity = Some((first, spec.volume_claim_templates.as_deref().unwrap_or_default()));
        let desired = Desired::replicas(spec.replicas, &spec.template);
        Some(Desired { added_labels: &[REVISION_HASH], identity, ..desired })
    }
}

impl Workload for Job {
    fn desired(&self, members: &[&Pod]) -> Option<Desired<'_>> {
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
        Some(Desired {
            count: spec.parallelism.unwrap_or(1).min(left),
            template: &spec.template,
            added_labels: &["job-name", "batch.kubernetes.io/job-name"],
            identity: None,
        })
    }
}

struct Expander<'a> {
    objects: &'a BuiltinObjects,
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

impl<'a> Expander<'a> {
    fn new(objects: &'a BuiltinObjects, diagnostics: &'a mut Diagnostics) -> Self {
        let mut owned = HashMap::<_, Vec<_>>::new();
        for (pod, _) in objects.pods.iter() {
            if let Some((kind, name)) = workload_of(pod, objects) {
                owned.entry((namespace_of(&pod.metadata), kind, name)).or_default().push(pod);
            }
        }
        let (adopted, numbers) = Default::default();
        let total = objects.pods.iter().len();
        Self { objects, diagnostics, owned, adopted, numbers, total }
    }

    fn expand<W: Workload>(&mut self, workloads: &'a ObjectStore<W>) -> Vec<Option<MissingPods>> {
        workloads.iter().map(|(workload, origin)| self.missing_pods(workload, origin)).collect()
    }

    fn missing_pods<W: Workload>(
        &mut self,
        workload: &'a W,
        origin: &Origin,
    ) -> Option<MissingPods> {
        let metadata = workload.metadata();
        if metadata.deletion_timestamp.is_some() || deployment_of(metadata, self.objects).is_some()
        {
            return None;
        }
        let members = self.members(W::KIND, metadata, workload.desired(&[])?.template);
        let desired = workload.desired(&members)?;
        let names = self.names(metadata, &desired, &members);
        let names = names.map_err(|problem| self.diagnostics.error(origin, problem)).ok()?;
        (!names.is_empty()).then(|| MissingPods {
            metadata: metadata_for::<W>(metadata, &desired, &members),
            names,
            claim_templates: desired.identity.map_or_else(Vec::new, |(_, claims)| claims.to_vec()),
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
        members.extend(self.objects.pods.starting_with(namespace, &prefix).filter(|pod| {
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
        desired: &Desired<'_>,
        members: &[&Pod],
    ) -> Result<Vec<String>, Problem> {
        let wanted = usize::try_from(desired.count).unwrap_or(0);
        let missing = wanted.saturating_sub(members.iter().filter(|pod| is_active(pod)).count());
        let claims = desired.identity.map_or(0, |(_, claims)| claims.len());
        let total = self.total.saturating_add(missing.saturating_mul(claims.max(1)));
        if total > limits::PODS {
            let what = if claims > 1 { "pods and claims" } else { "pods" };
            return Err(Problem::new(format!(
                "takes the input over the limit of {} {what}",
                limits::PODS
            )));
        }
        self.total = total;

        let (namespace, name) = (namespace_of(workload), name_of(workload));
        let listed = self.objects.pods.starting_with(namespace, &format!("{name}-"));
        let listed: HashSet<_> = listed.map(|pod| name_of(&pod.metadata)).collect();
        let next = self.numbers.entry((namespace, name)).or_default();
        let (numbers, most) = match desired.identity {
            Some((first, _)) => {
                (i64::from(first)..i64::from(first) + i64::from(desired.count), wanted)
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
    desired: &Desired<'_>,
    members: &[&Pod],
) -> ObjectMeta {
    let template = desired.template.metadata.clone().unwrap_or_default();
    let mut labels = template.labels.unwrap_or_default();
    let newest = members.iter().map(|pod| &pod.metadata).max_by_key(|pod| &pod.creation_timestamp);
    for &key in desired.added_labels {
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
fn workload_of<'a>(pod: &'a Pod, objects: &'a BuiltinObjects) -> Option<(&'a str, &'a str)> {
    let owner = controller_of(&pod.metadata)?;
    let deployment = match objects.replica_sets.get(namespace_of(&pod.metadata), &owner.name) {
        _ if owner.kind != "ReplicaSet" => None,
        Some(set) => deployment_of(&set.metadata, objects),
        // A Deployment names its ReplicaSets after itself.
        None => owner.name.rsplit_once('-').map(|(deployment, _hash)| deployment),
    };
    Some(deployment.map_or((&owner.kind, &owner.name), |name| ("Deployment", name)))
}

/// The Deployment of the input that speaks for this ReplicaSet.
fn deployment_of<'a>(set: &'a ObjectMeta, objects: &BuiltinObjects) -> Option<&'a str> {
    let owner = controller_of(set).filter(|owner| owner.kind == "Deployment")?;
    objects.deployments.get(namespace_of(set), &owner.name).map(|_| &*owner.name)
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
