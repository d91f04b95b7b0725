//! The cluster's pods, indexed by where they are and what they belong to.

use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_solver::Labels;
use indexmap::IndexMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::interner::Interner;
use super::object::Identity;
use super::pod::{Details, is_final, phase_of};
use super::prototype::Common;
use super::storage::VolumeSource;
use super::{Occupancy, PodName, PodRecord, Profile, Progress, Workload};

/// Mostly in order of arrival, which is quicker to read through and to sort than a hash's order.
type PodSet = IndexMap<PodName, Arc<PodRecord>, FxBuildHasher>;

/// A pod that names a claim. The one with the best right to a `ReadWriteOncePod` claim sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClaimUser {
    pub terminating: bool,
    is_waiting: bool,
    created: Option<Timestamp>,
    pub name: PodName,
}

impl PodRecord {
    fn as_claim_user(&self) -> ClaimUser {
        ClaimUser {
            terminating: self.is_terminating(),
            is_waiting: self.node().is_none(),
            created: self.created,
            name: self.name.clone(),
        }
    }

    /// The `namespace/name` of each PersistentVolumeClaim that the pod names.
    pub(super) fn claims(&self) -> impl Iterator<Item = String> {
        let names = self.volumes.iter().filter_map(VolumeSource::named_claim);
        names.map(|name| format!("{}/{name}", self.name.namespace()))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Pods {
    unfinished: PodSet,
    /// These take no room, so they are in no index and no decision reads them.
    pub(super) finished: Arc<FxHashMap<PodName, Arc<PodRecord>>>,
    waiting: PodSet,
    /// Kubernetes itself ties a pod to its node by name alone.
    by_node: FxHashMap<Arc<str>, Arc<Occupancy>>,
    by_claim: FxHashMap<Arc<str>, Arc<BTreeSet<ClaimUser>>>,
    by_workload: FxHashMap<Workload, Arc<PodSet>>,
    released: BTreeSet<PodName>,
    preempting: BTreeSet<PodName>,
    profiles: Interner<Profile>,
    labels: Interner<Labels>,
    details: Interner<Details>,
}

impl Pods {
    pub(super) fn insert(
        &mut self,
        template: &Pod,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        let namespace = Identity::of(&template.metadata).namespace;
        let names: Vec<_> =
            names.into_iter().map(|name| PodName::new(namespace, name.as_ref())).collect();
        if names.is_empty() {
            return;
        }
        let record = self.record(template, Common::of(template), names.len());
        for name in names {
            let mut replica = record.clone();
            replica.name = name;
            self.replace(replica);
        }
    }

    pub(super) fn insert_one(&mut self, pod: &Pod, common: Common) -> Arc<PodRecord> {
        let record = self.record(pod, common, 1);
        self.replace(record)
    }

    /// A record with shared copies of what this many pods have in common. They must be added next.
    fn record(&mut self, pod: &Pod, mut common: Common, count: usize) -> PodRecord {
        if !is_final(phase_of(pod)) {
            common.profile = self.profiles.acquire(common.profile, count);
            common.labels = self.labels.acquire(common.labels, count);
        }
        PodRecord::new(pod, common, self.details.acquire(Details::of(pod).into(), count))
    }

    /// Puts a record, which has its template's shape so far, in the place of any of its name.
    fn replace(&mut self, mut record: PodRecord) -> Arc<PodRecord> {
        // Replicas share the index's copy of their workload's name.
        if let Some((shared, _)) =
            record.workload.as_ref().and_then(|own| self.by_workload.get_key_value(own))
        {
            record.workload = Some(shared.clone());
        }
        let was_starting = self.remove(&record.name).is_some_and(|old| old.starting);
        record.starting |= was_starting && !record.ready;
        record.shape = record.shape.of_replica(record.name.name(), &record.volumes);
        let record = Arc::new(record);
        self.index(Arc::clone(&record));
        record
    }

    fn index(&mut self, record: Arc<PodRecord>) {
        let name = record.name.clone();
        if record.has_finished() {
            Arc::make_mut(&mut self.finished).insert(name, record);
            return;
        }
        match record.progress.node() {
            Some(node) => Arc::make_mut(self.by_node.entry(Arc::clone(node)).or_default())
                .add(Arc::clone(&record)),
            None => drop(self.waiting.insert(name.clone(), Arc::clone(&record))),
        }
        for claim in record.claims() {
            let users = self.by_claim.entry(claim.into()).or_default();
            Arc::make_mut(users).insert(record.as_claim_user());
        }
        if let Some(workload) = &record.workload {
            let replicas = self.by_workload.entry(workload.clone()).or_default();
            Arc::make_mut(replicas).insert(name.clone(), Arc::clone(&record));
        }
        if record.eviction.is_released {
            self.released.insert(name.clone());
        }
        if matches!(record.progress, Progress::Preempting(_)) {
            self.preempting.insert(name.clone());
        }
        self.unfinished.insert(name, record);
    }

    pub(super) fn remove(&mut self, name: &PodName) -> Option<Arc<PodRecord>> {
        let record = match self.finished.contains_key(name) {
            true => Arc::make_mut(&mut self.finished).remove(name)?,
            false => self.unindex(name)?,
        };
        self.details.release(&record.details);
        Some(record)
    }

    fn unindex(&mut self, name: &PodName) -> Option<Arc<PodRecord>> {
        let record = self.unfinished.swap_remove(name)?;
        match record.progress.node() {
            Some(node) => {
                let rest = self.by_node.remove(node).unwrap_or_default().without(&record);
                if !rest.pods.is_empty() {
                    self.by_node.insert(Arc::clone(node), Arc::new(rest));
                }
            }
            None => drop(self.waiting.swap_remove(name)),
        }
        for claim in record.claims() {
            let mut users = self.by_claim.remove(claim.as_str()).unwrap_or_default();
            Arc::make_mut(&mut users).remove(&record.as_claim_user());
            if !users.is_empty() {
                self.by_claim.insert(claim.into(), users);
            }
        }
        if let Some(workload) = &record.workload
            && let Some(replicas) = self.by_workload.get_mut(workload)
            && Arc::make_mut(replicas).swap_remove(name).is_some()
            && replicas.is_empty()
        {
            self.by_workload.remove(workload);
        }
        self.released.remove(name);
        self.preempting.remove(name);
        self.profiles.release(&record.profile);
        self.labels.release(&record.labels);
        Some(record)
    }

    /// A pod that has not finished.
    pub(crate) fn get(&self, name: &PodName) -> Option<&Arc<PodRecord>> {
        self.unfinished.get(name)
    }

    /// Every pod that has not finished, in no particular order.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<PodRecord>> {
        self.unfinished.values()
    }

    /// The pods with no node, in no particular order.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.waiting.values()
    }

    /// The pods that the scheduler has nominated to a node.
    pub(super) fn preempting(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.preempting.iter().filter_map(|name| self.get(name))
    }

    pub(crate) fn on_node(&self, name: &str) -> &Occupancy {
        self.by_node.get(name).map_or(Occupancy::EMPTY, Arc::as_ref)
    }

    /// A workload's pods, those that are terminating included.
    pub(crate) fn of_workload<'a>(
        &'a self,
        workload: &Workload,
    ) -> impl Iterator<Item = &'a Arc<PodRecord>> + Clone + use<'a> {
        self.by_workload.get(workload).into_iter().flat_map(|replicas| replicas.values())
    }

    /// The node that runs every other bound replica of the pod's workload, if there is just one.
    pub(crate) fn only_host_of_siblings(&self, pod: &PodRecord) -> Option<&str> {
        let siblings = self.of_workload(pod.replica_of()?);
        let siblings = siblings.filter(|it| it.name != pod.name && !it.is_terminating());
        let mut hosts = siblings.filter_map(|it| it.node());
        hosts.next().filter(|first| hosts.all(|host| host == *first))
    }

    /// The pods that a move has taken from their ReplicaSets.
    pub(crate) fn released(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.released.iter().filter_map(|name| self.get(name))
    }

    /// The pods that name a PersistentVolumeClaim, given as `namespace/name`.
    pub(super) fn using_claim(&self, claim: &str) -> &BTreeSet<ClaimUser> {
        static NOBODY: BTreeSet<ClaimUser> = BTreeSet::new();
        self.by_claim.get(claim).map_or(&NOBODY, Arc::as_ref)
    }

    /// Each distinct profile, in no particular order.
    pub(crate) fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.profiles.values()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::cluster::{Cluster, Prototype, Replica};
    use crate::fixtures::{object, time};

    fn replica(node: &str, phase: &str) -> Pod {
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        let spec = json!({"containers": [], "nodeName": node, "volumes": [volume]});
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a"});
        let metadata = json!({"labels": {"app": "web"}, "ownerReferences": [owner]});
        from_value(json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}})).unwrap()
    }

    #[test]
    fn replicas_of_a_prototype_are_read_as_if_each_came_alone() {
        let containers = json!([{"name": "app", "resources": {"requests": {"cpu": "1"}}}]);
        let spec = json!({"containers": containers});
        let plain = |name: &str| json!({"metadata": {"name": name}, "spec": spec, "status": {}});
        let protected = json!({"karpenter.sh/do-not-disrupt": "1m"});
        for change in [
            json!({"metadata": {"namespace": "other"}}),
            json!({"metadata": {"labels": {"app": "other"}}}),
            json!({"metadata": {"annotations": protected}, "status": {"startTime": time(0)}}),
            json!({"spec": {"nodeName": "other"}}),
        ] {
            // The last takes the place of the first.
            let pods: [Pod; 4] =
                [("a", &json!({})), ("b", &change), ("c", &json!({})), ("a", &change)]
                    .map(|(name, change)| object(plain(name), change.clone()));
            let (mut together, mut alone) = (Cluster::new(), Cluster::new());
            let mut prototype = Prototype::new(pods[0].clone());
            for pod in &pods {
                let node = pod.spec.as_ref().unwrap().node_name.as_deref();
                let started = pod.status.as_ref().unwrap().start_time.as_ref();
                let name = pod.metadata.name.as_deref().unwrap();
                let replica = Replica { name, uid: None, created: None, node, started };
                prototype.set_metadata(&pod.metadata);
                together.upsert_replica(&mut prototype, replica);
                alone.upsert(pod);
            }
            for name in pods.iter().map(PodName::of) {
                assert_eq!(together.pod(&name), alone.pod(&name), "{change}");
            }
            pods.iter().for_each(|pod| together.remove(pod));
            assert_eq!(format!("{:?}", together.pods), format!("{:?}", Pods::default()));
        }
    }

    #[test]
    fn replicas_share_one_profile_and_leave_nothing_behind() {
        let mut pods = Pods::default();
        pods.insert(&replica("", "Pending"), ["a", "b", "b"]);
        pods.insert(&replica("node", "Running"), ["b", "c", "d"]);
        pods.insert(&replica("node", "Failed"), ["d"]);
        assert_eq!((pods.profiles().count(), pods.labels.values().count()), (1, 1));
        assert_eq!((pods.waiting().count(), pods.on_node("node").pods.len()), (1, 2));
        assert_eq!(pods.using_claim("default/data").len(), 3);
        assert_eq!(pods.of_workload(&Workload::new("default", "ReplicaSet", "a")).count(), 3);

        for name in ["d", "a", "b", "c"] {
            assert_eq!(pods.profiles().count(), 1);
            pods.remove(&PodName::new("default", name));
        }
        assert_eq!(format!("{pods:?}"), format!("{:?}", Pods::default()));
    }
}
