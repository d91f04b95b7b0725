//! A compact model of the cluster, fed one object at a time.
//!
//! Objects may arrive in any order, and none is ever refused: what is wrong with one becomes the
//! reason for a later decision.

mod buffer;
mod daemons;
mod eviction;
mod interner;
mod label_index;
mod machine;
pub(crate) mod node;
mod object;
mod occupancy;
mod owner;
mod pdbs;
mod pod;
mod pod_name;
mod pods;
mod preemption;
mod profile;
mod prototype;
mod selectors;
mod shape;
mod sizes;
mod storage;
mod taints;
mod templates;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::NodePool;
use dovetail_resources::Resources;
use dovetail_solver::Labels;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use rustc_hash::FxHashMap;

pub use buffer::BufferPods;
pub(crate) use daemons::Daemon;
pub(crate) use label_index::LabelIndex;
pub(crate) use machine::{
    ClaimRecord, Machine, amounts, charge_of, expires_at, last_pod_event_time, settled_labels,
    starting_since, with_standard_keys,
};
pub use object::Object;
pub(crate) use occupancy::Occupancy;
pub(crate) use owner::Owner;
pub(crate) use pdbs::Pdb;
pub use pod::PodRecord;
pub(crate) use pod::Progress;
pub use pod_name::PodName;
pub use prototype::{Prototype, Replica};
pub use shape::BINDING_LABELS;
pub(crate) use workloads::Scale;
pub use workloads::{ROLLOUT_HASH_LABEL, Workload};

pub(crate) use profile::{PreferredSpread, Profile, RequiredSpread, Restriction, SpecError, Term};
pub(crate) use sizes::Shortfalls;
pub use storage::VolumeProblem;
pub(crate) use storage::{LocalVolumes, Mounts};
pub(crate) use taints::{drain_taint, is_transient_taint, read_taints, read_toleration};

pub use crate::annotations::shape::Shape;

/// What planning needs to know of a cluster.
///
/// Records are shared between clones, so a copy to decide on is cheap. The model also remembers
/// the real size of nodes that have since gone, so keep one for as long as the process runs.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub(crate) pods: pods::Pods,
    pub(crate) machines: machine::Machines,
    pub(crate) daemons: daemons::Daemons,
    pub(crate) pdbs: pdbs::Pdbs,
    pub(crate) storage: storage::Storage,
    pub(crate) sizes: sizes::Sizes,
    pub(crate) namespaces: BTreeMap<String, Arc<Labels>>,
    pub(crate) scales: Arc<FxHashMap<Workload, Scale>>,
    templates: templates::Templates,
    pools: BTreeMap<String, Arc<NodePool>>,
    pub(crate) buffers: Arc<[BufferPods]>,
    revision: u64,
}

/// How a machine's room is taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeUsage {
    /// Its whole size.
    pub capacity: Resources,
    /// The part that is left for pods.
    pub allocatable: Resources,
    /// What its DaemonSet and static pods request, including those that are still to come.
    pub daemons: Resources,
    /// Its other pods, by name.
    pub pods: Vec<PodName>,
}

impl Cluster {
    /// A cluster with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an object, or replaces the one of its kind and name.
    pub fn upsert<K: Object>(&mut self, object: &K) {
        self.revision += 1;
        object.store(self);
    }

    /// Forgets an object. A node or claim whose name has since passed to another UID stays.
    pub fn remove<K: Object>(&mut self, object: &K) {
        self.revision += 1;
        K::forget(self, object::Identity::of(object.metadata()));
    }

    /// Forgets whichever object has this name. The namespace is ignored for a kind that has none.
    pub fn remove_named<K: Object>(&mut self, namespace: &str, name: &str) {
        self.revision += 1;
        K::forget(self, object::Identity { namespace, name, uid: None });
    }

    /// Adds a copy of `template` under each name, reading the template only once.
    pub fn add_replicas(
        &mut self,
        template: &Pod,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        self.imply_namespace(template);
        self.revision += 1;
        self.pods.insert(template, names);
    }

    /// As [`upsert`](Self::upsert), for a pod whose spec and status have been read already.
    pub fn upsert_replica(&mut self, prototype: &mut Prototype, replica: Replica<'_>) {
        self.revision += 1;
        replica.apply_to(&mut prototype.pod);
        self.store_pod(&prototype.pod, prototype.common.clone());
    }

    fn store_pod(&mut self, pod: &Pod, common: prototype::Common) {
        self.imply_namespace(pod);
        let record = self.pods.insert_one(pod, common);
        if record.has_finished() {
            return;
        }
        self.daemons.observe(&record);
        if let Some(node) = record.node().filter(|_| record.owner == Owner::Node) {
            self.learn_from(node);
        }
    }

    /// Replaces the room that CapacityBuffers ask for.
    pub fn set_buffers(&mut self, buffers: Vec<BufferPods>) {
        if *self.buffers != *buffers {
            self.revision += 1;
            self.buffers = buffers.into();
        }
    }

    /// A pod, whether or not it has finished.
    pub fn pod(&self, name: &PodName) -> Option<&Arc<PodRecord>> {
        self.pods.get(name).or_else(|| self.pods.finished.get(name))
    }

    /// Every pod, finished or not, in no particular order.
    pub fn all_pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.pods.iter().chain(self.pods.finished.values())
    }

    /// How many pods have not finished.
    pub fn pod_count(&self) -> usize {
        self.pods.iter().len()
    }

    /// The pods that are bound to a node and have not finished.
    pub fn pods_on<'a>(
        &'a self,
        node: &str,
    ) -> impl Iterator<Item = &'a Arc<PodRecord>> + Clone + use<'a> {
        self.pods.on_node(node).pods.iter().filter(|pod| pod.node().is_some())
    }

    /// The pods for which the scheduler has found no node, and that a new one could help.
    pub fn pending_pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.pods.waiting().filter(|pod| pod.is_provisionable()).chain(self.stranded_nominees())
    }

    /// Whether draining a pod's node calls for room for a replacement pod that does not exist yet.
    /// It does not while the drain cannot evict the pod.
    pub(crate) fn needs_replacement(&self, pod: &PodRecord, now: Timestamp) -> bool {
        let is_evictable = || !pod.is_protected(now) && !self.pdbs.never_release(pod);
        pod.will_be_replaced()
            && (pod.is_terminating() || (!pod.eviction.is_released && is_evictable()))
    }

    /// What a pod requests.
    pub fn requests(&self, pod: &PodName) -> Option<&Resources> {
        self.pods.get(pod).map(|pod| pod.profile.base.requests())
    }

    /// The usage of the node of this name, or else of the claim.
    pub fn load(&self, name: &str) -> Option<NodeUsage> {
        let machine = self.machines.by_node_name(name).or(self.machines.by_claim_name(name))?;
        let (bound, labels, taints) = (self.pods.on_node(name), machine.labels(), machine.taints());
        let (movable, fixed): (Vec<_>, Vec<_>) =
            bound.pods.iter().partition(|it| it.owner.can_move());
        let awaited = self.daemons.awaited(&labels, &taints, bound).map(|daemon| &daemon.profile);
        let mut daemons = Resources::new();
        for profile in awaited.chain(fixed.iter().map(|pod| &*pod.profile)) {
            daemons += profile.base.requests();
        }
        let mut pods: Vec<_> = movable.iter().map(|pod| pod.name.clone()).collect();
        pods.sort();
        Some(NodeUsage {
            capacity: machine.capacity(),
            allocatable: machine.allocatable(),
            daemons,
            pods,
        })
    }

    /// A number that grows whenever an object is added, replaced or forgotten.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn pool(&self, name: &str) -> Option<&NodePool> {
        self.pools.get(name).map(Arc::as_ref)
    }

    /// The pools, valid or not, in name order.
    pub fn pools(&self) -> impl Iterator<Item = &NodePool> {
        self.pools.values().map(Arc::as_ref)
    }

    /// The summed capacity of a pool's machines that are not on their way out, with their number
    /// under `nodes`. A claim that has not launched has no capacity yet, but is counted.
    pub fn pool_usage(&self, pool: &str) -> Resources {
        let own = self.machines.iter().filter(|machine| machine.counts_against(pool));
        machine::usage_of(own.filter(|machine| !machine.is_leaving()))
    }

    /// Learns what a node has to teach about the nodes to come.
    fn learn_from(&mut self, node: &str) {
        if let Some(machine) = self.machines.by_node_name(node) {
            self.sizes.observe(machine, self.pods.on_node(node));
            self.storage.drivers.observe(&machine.labels());
        }
    }

    fn imply_namespace(&mut self, pod: &Pod) {
        let namespace = object::Identity::of(&pod.metadata).namespace;
        if !self.namespaces.contains_key(namespace) {
            self.set_namespace(namespace, Labels::new());
        }
    }

    fn set_namespace(&mut self, name: &str, mut labels: Labels) {
        // The API server gives every namespace this label.
        labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
        self.namespaces.insert(name.to_owned(), Arc::new(labels));
    }
}
