//! The pods that workloads ask for and the input does not hold yet.

mod desired;
mod members;

use std::collections::{BTreeMap, HashMap, HashSet};

use dovetail_planner::cluster::ROLLOUT_HASH_LABEL;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use self::desired::{Desired, Workload};
use self::members::Members;
use super::store::{AnyStore, ObjectStore};
use super::{BuiltinObjects, PackedPod, Replicas, name_of, namespace_of};
use crate::controllers::{Effects, Identity, ROLLOUT, Scaler};
use crate::diagnostic::{Diagnostics, Origin, Problem, count};
use crate::{Caveat, limits};

/// Whether a pod is a Rollout's, and may have been resized. Only its ReplicaSet then says how large
/// its replacement pod will be.
pub fn needs_replica_set(pod: &ObjectMeta) -> bool {
    label(pod, ROLLOUT_HASH_LABEL).is_some() && pod.generation != Some(1)
}

/// An object's namespace, kind and name.
type Key<'a> = (&'a str, &'a str, &'a str);

pub fn missing_replicas(objects: &BuiltinObjects, diagnostics: &mut Diagnostics) -> Vec<Replicas> {
    let others = objects.others.effects(&objects.deployments, diagnostics);
    let mut expander = Expander::new(objects, &others, diagnostics);
    // These go first, since their pods can have no other names.
    expander.expand(&objects.stateful_sets);
    expander.expand(&objects.deployments);
    expander.expand(&objects.replica_sets);
    expander.expand(&objects.replication_controllers);
    expander.expand(&objects.jobs);
    others.iter().for_each(|(identity, effects)| expander.expand_other(identity, effects));
    expander.finish()
}

/// An object that asks for pods.
struct Owner<'a> {
    api_version: &'a str,
    key: Key<'a>,
    /// What the names of these pods start with.
    prefix: &'a str,
    origin: &'a Origin,
}

struct Expander<'a> {
    objects: &'a BuiltinObjects,
    diagnostics: &'a mut Diagnostics,
    members: Members<'a>,
    /// By the workload that they scale.
    scalers: BTreeMap<Key<'a>, Vec<(&'a Scaler, &'a Identity)>>,
    /// The scalers' workloads that are in the input.
    scaled: HashSet<Key<'a>>,
    /// The next free number, by namespace and prefix: kinds may share a name.
    numbers: HashMap<(&'a str, &'a str), i64>,
    /// Pods and claims so far.
    total: usize,
    /// Those that autoscalers may add.
    peak_total: usize,
    made: Vec<Replicas>,
}

impl<'a> Expander<'a> {
    fn new(
        objects: &'a BuiltinObjects,
        others: &'a [(Identity, Effects)],
        diagnostics: &'a mut Diagnostics,
    ) -> Self {
        let mut scalers = BTreeMap::<_, Vec<_>>::new();
        for (identity, effects) in others {
            for scaler in &effects.scalers {
                let workload = (&*identity.namespace, &*scaler.kind, &*scaler.name);
                scalers.entry(workload).or_default().push((scaler, identity));
            }
        }
        let scaled = others.iter().map(|(it, _)| (&*it.namespace, &*it.kind, &*it.name)).collect();
        let (members, total) = (Members::new(objects, others), objects.pods.len());
        let (numbers, peak_total, made) = Default::default();
        Self { objects, diagnostics, members, scalers, scaled, numbers, total, peak_total, made }
    }

    fn expand<W: Workload>(&mut self, workloads: &'a ObjectStore<W>) {
        for (workload, origin) in workloads.iter() {
            let metadata = workload.metadata();
            if metadata.deletion_timestamp.is_some() || self.members.parent_of(metadata).is_some() {
                continue;
            }
            let Some(Desired { template, .. }) = workload.desired(&[]) else { continue };
            let key = (namespace_of(metadata), W::KIND, name_of(metadata));
            let members = self.members.take(key, template);
            let owner = Owner { api_version: W::API_VERSION, key, prefix: key.2, origin };
            workload.desired(&members).into_iter().for_each(|it| self.add(&owner, &it, &members));
        }
    }

    fn expand_other(&mut self, identity: &'a Identity, effects: &'a Effects) {
        let Identity { api_version, kind, namespace, name, origin, .. } = identity;
        let (key, is_rollout) = ((&**namespace, &**kind, &**name), kind == ROLLOUT);
        // A Rollout's pods can be told apart and counted. An operator's are all there, or none is.
        let counts_members = is_rollout && !effects.pods.is_empty();
        if !counts_members && self.members.show(identity) {
            return;
        }
        effects.caveats.iter().for_each(|it| self.diagnostics.note_at(origin, it.clone()));
        for pods in &effects.pods {
            let members = if is_rollout { self.members.take(key, &pods.template) } else { vec![] };
            let owner = Owner { api_version, key, prefix: &pods.name, origin };
            self.add(&owner, &Desired::of(pods, kind), &members);
        }
    }

    fn finish(self) -> Vec<Replicas> {
        let idle = self.scalers.iter().filter(|(workload, _)| !self.scaled.contains(*workload));
        for (_, identity) in idle.flat_map(|(_, scalers)| scalers) {
            let caveat = Caveat::not_counted("what an autoscaler scales is not in the input");
            let hint = "add it, or check the kind, name and namespace of `scaleTargetRef`";
            if !self.members.show(identity) {
                self.diagnostics.note_at(&identity.origin, caveat.with_hint(hint));
            }
        }
        self.made
    }

    fn add(&mut self, owner: &Owner<'a>, desired: &Desired<'_>, members: &[&PackedPod]) {
        let (wanted, most) = self.pod_counts(owner, desired);
        let active = members.iter().filter(|pod| pod.is_active()).count();
        let claims = desired.claim_templates.len().max(1);
        let total = self.total.saturating_add(wanted.saturating_sub(active).saturating_mul(claims));
        if total > limits::PODS {
            let what = if claims > 1 { "pods and claims" } else { "pods" };
            let message = format!("takes the input over the limit of {} {what}", limits::PODS);
            return self.diagnostics.error(owner.origin, Problem::new(message));
        }
        self.total = total;
        let names = self.names(owner, desired, 0..wanted, active);
        let most = self.within_peak_limit(owner, wanted, most, claims);
        let peak_names = self.names(owner, desired, wanted..most, active.saturating_sub(wanted));
        if !(names.is_empty() && peak_names.is_empty()) {
            let (metadata, spec) = (metadata_for(owner, desired, members), &desired.template.spec);
            self.made.push(Replicas {
                template: Box::new(Pod { metadata, spec: spec.clone(), status: None }),
                names,
                peak_names,
                claim_templates: desired.claim_templates.to_vec(),
                origin: owner.origin.clone(),
            });
        }
    }

    /// How many pods a workload has once its autoscalers have seen it, and how many at most.
    fn pod_counts(&mut self, owner: &Owner<'a>, desired: &Desired<'_>) -> (usize, usize) {
        let (mut now, mut most) = (desired.replicas, desired.max_replicas.unwrap_or(0));
        if let Some(scalers) = self.scalers.get(&owner.key) {
            self.scaled.insert(owner.key);
            // Of several, the one that asks for more is heard.
            let asked = scalers.iter().map(|(scaler, _)| scaler.apply(desired.replicas));
            (now, most) = asked.fold((0, most), |ours, its| (ours.0.max(its.0), ours.1.max(its.1)));
        }
        let pods = |replicas: i32| {
            usize::try_from(replicas.saturating_mul(desired.pods_per_replica)).unwrap_or(0)
        };
        (pods(now), pods(most.max(now)))
    }

    /// A maximum that is out of all bounds is a way to say that there is none.
    fn within_peak_limit(
        &mut self,
        owner: &Owner<'_>,
        now: usize,
        most: usize,
        claims: usize,
    ) -> usize {
        let total = self.peak_total.saturating_add((most - now).saturating_mul(claims));
        if total <= limits::PEAK_PODS {
            self.peak_total = total;
            return most;
        }
        self.diagnostics.note_at(
            owner.origin,
            Caveat::assumed(format!(
                "at the maximum, a workload stays as it is if it could grow by more than {}",
                count(limits::PEAK_PODS, "pod")
            )),
        );
        now
    }

    /// Names for these of a workload's pods, less the `active` ones that the input has.
    fn names(
        &mut self,
        owner: &Owner<'a>,
        desired: &Desired<'_>,
        positions: std::ops::Range<usize>,
        active: usize,
    ) -> Vec<String> {
        if positions.is_empty() {
            return Vec::new();
        }
        let (namespace, prefix) = (owner.key.0, owner.prefix);
        let listed = self.objects.pods.starting_with(namespace, &format!("{prefix}-"));
        let listed: HashSet<_> = listed.map(|pod| &*pod.name).collect();
        let next = self.numbers.entry((namespace, prefix)).or_default();
        let (numbers, most) = match desired.first_ordinal {
            Some(first) => {
                let ordinal = |position: usize| i64::from(first) + position as i64;
                (ordinal(positions.start)..ordinal(positions.end), positions.len())
            }
            None => (*next..i64::MAX, positions.len().saturating_sub(active)),
        };
        let names = numbers.map(|number| {
            *next = number + 1;
            format!("{prefix}-{number}")
        });
        names.filter(|name| !listed.contains(&**name)).take(most).collect()
    }
}

/// The metadata of the pod that the workload's controller would create next.
fn metadata_for(owner: &Owner<'_>, desired: &Desired<'_>, members: &[&PackedPod]) -> ObjectMeta {
    let (namespace, kind, name) = owner.key;
    let template = desired.template.metadata.clone().unwrap_or_default();
    let mut labels = template.labels.unwrap_or_default();
    let newest = members.iter().max_by_key(|pod| &pod.created).map(|pod| &*pod.metadata);
    for &key in desired.added_labels {
        // A revision's hash cannot be worked out here. Any value serves that its pods share.
        let value = newest.and_then(|pod| label(pod, key)).unwrap_or(name);
        labels.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
    let is_of_job = labels.contains_key("batch.kubernetes.io/job-name");
    let (api_version, kind) =
        if is_of_job { ("batch/v1", "Job") } else { (owner.api_version, kind) };
    let reference = OwnerReference {
        api_version: api_version.to_owned(),
        kind: kind.to_owned(),
        name: owner.prefix.to_owned(),
        controller: Some(true),
        ..OwnerReference::default()
    };
    ObjectMeta {
        namespace: Some(namespace.to_owned()),
        labels: Some(labels),
        annotations: template.annotations,
        owner_references: Some(vec![reference]),
        ..ObjectMeta::default()
    }
}

fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}
