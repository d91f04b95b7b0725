//! The API server's objects, with its rules on versions and finalizers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use dovetail_resources::Resources;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::object::{Key, is_deleted, json_text, list, resource, text, time};
use super::workloads::Workload;
use super::{Node, Pod};

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// Every object of the cluster, as JSON. Pods and nodes are also kept decoded.
pub struct Store {
    clock: (Timestamp, Instant),
    version: u64,
    kinds: BTreeMap<String, Kind>,
    pods: BTreeMap<Key, Rc<Pod>>,
    nodes: BTreeMap<String, Rc<Node>>,
    /// By node name.
    hosts: BTreeMap<String, Host>,
    replicas: BTreeMap<Workload, BTreeMap<Key, Rc<Pod>>>,
    pub(super) unbound: BTreeMap<Key, Rc<Pod>>,
    /// The pods that every other must be checked against: those that wait for room that they have
    /// preempted, and those with a required anti-affinity.
    pub(super) nominees: BTreeMap<Key, Rc<Pod>>,
    pub(super) repellers: BTreeMap<Key, Rc<Pod>>,
    pub(super) queues: Queues,
}

#[derive(Default)]
pub(super) struct Kind {
    objects: BTreeMap<Key, Rc<Value>>,
    /// The changes that some watch may still need, oldest first.
    pub changes: VecDeque<Change>,
    /// The version of the last change that has been dropped.
    pub compacted: u64,
}

pub(super) struct Change {
    pub version: u64,
    /// The line that a watch sends. Thousands are kept, and text is far smaller than a tree.
    pub event: String,
}

/// The pods that are bound to one node and have not finished.
#[derive(Default)]
pub(super) struct Host {
    pub pods: BTreeMap<Key, Rc<Pod>>,
    pub requested: Resources,
}

/// What has changed since each part of Kubernetes last had its turn.
#[derive(Default)]
pub(super) struct Queues {
    pub kubelet_pods: BTreeSet<Key>,
    pub kubelet_nodes: BTreeSet<String>,
    pub workloads: BTreeSet<Workload>,
    /// The nodes whose pods the DaemonSets and the garbage collector should look at.
    pub daemon_nodes: BTreeSet<String>,
    pub gone_nodes: BTreeSet<String>,
    pub gone_claims: BTreeSet<String>,
    /// Namespaces.
    pub budgets: BTreeSet<std::sync::Arc<str>>,
    pub scheduler: bool,
}

impl Store {
    pub(super) fn new(start: Timestamp, began: Instant) -> Self {
        let (kinds, pods, nodes, hosts, replicas, unbound, nominees, repellers, queues) =
            Default::default();
        Self {
            clock: (start, began),
            version: 0,
            kinds,
            pods,
            nodes,
            hosts,
            replicas,
            unbound,
            nominees,
            repellers,
            queues,
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.clock.0 + self.clock.1.elapsed()
    }

    /// The resource version of the last change.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Every object of a resource, in order of namespace and name.
    pub fn all(&self, resource: &str) -> impl Iterator<Item = &Value> + Clone + use<'_> {
        self.kinds.get(resource).into_iter().flat_map(|kind| kind.objects.values().map(Rc::as_ref))
    }

    /// One object.
    pub fn get(&self, resource: &str, key: &Key) -> Option<&Value> {
        self.kinds.get(resource)?.objects.get(key).map(Rc::as_ref)
    }

    /// Every pod.
    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Rc<Pod>> + Clone {
        self.pods.values()
    }

    /// One pod.
    pub fn pod(&self, key: &Key) -> Option<&Rc<Pod>> {
        self.pods.get(key)
    }

    /// The pods that are bound to a node and have not finished.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Rc<Pod>> + Clone + use<'_> {
        self.hosts.get(node).into_iter().flat_map(|host| host.pods.values())
    }

    /// Every node, in order of name.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Rc<Node>> + Clone {
        self.nodes.values()
    }

    /// One node.
    pub fn node(&self, name: &str) -> Option<&Rc<Node>> {
        self.nodes.get(name)
    }

    /// The node that a pod is bound to.
    pub fn node_of(&self, pod: &Pod) -> Option<&Rc<Node>> {
        self.node(pod.node.as_ref()?)
    }

    pub(super) fn requested(&self, node: &str) -> &Resources {
        static NOTHING: Resources = Resources::new();
        self.hosts.get(node).map_or(&NOTHING, |host| &host.requested)
    }

    pub(super) fn replicas(&self, workload: &Workload) -> impl Iterator<Item = &Rc<Pod>> + use<'_> {
        self.replicas.get(workload).into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn kind(&mut self, resource: &str) -> &mut Kind {
        self.kinds.entry(resource.to_owned()).or_default()
    }

    pub(super) fn kinds(&mut self) -> impl Iterator<Item = (&String, &mut Kind)> {
        self.kinds.iter_mut()
    }

    /// Creates an object, in place of any of its name, and returns it.
    pub fn create(&mut self, resource: &str, mut object: Value) -> Rc<Value> {
        let (serial, given) = (self.version, &object["metadata"]);
        let generated = || format!("{}{serial}", text(&given["generateName"]));
        let metadata = json!({
            "name": given["name"].as_str().map_or_else(generated, str::to_owned),
            "uid": format!("uid-{serial}"),
            "creationTimestamp": time(self.now()),
            "generation": 1,
        });
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        self.remove(resource, &Key::of(&object));
        self.record(resource, "ADDED", object)
    }

    /// Replaces an object, if it exists, and returns the result.
    pub(super) fn replace(&mut self, resource: &str, mut new: Value) -> Option<Rc<Value>> {
        let key = Key::of(&new);
        let old = self.kinds.get(resource)?.objects.get(&key)?;
        if new == **old {
            return Some(Rc::clone(old));
        }
        if new["spec"] != old["spec"] {
            let generation = old["metadata"]["generation"].as_u64().unwrap_or(0) + 1;
            json_patch::merge(&mut new, &json!({"metadata": {"generation": generation}}));
        }
        // A pod that is bound stays until its kubelet has stopped it.
        let pod = self.pods.get(&key).filter(|_| resource == resource::PODS);
        let is_held = !list(&new["metadata"]["finalizers"]).is_empty()
            || pod.is_some_and(|pod| pod.node.is_some() && !pod.has_finished);
        let type_ = if is_deleted(&new) && !is_held { "DELETED" } else { "MODIFIED" };
        Some(self.record(resource, type_, new))
    }

    /// Applies a merge patch to an object, if it exists, and returns the result.
    pub fn merge(&mut self, resource: &str, key: &Key, patch: &Value) -> Option<Rc<Value>> {
        let mut object = self.get(resource, key)?.clone();
        json_patch::merge(&mut object, patch);
        self.replace(resource, object)
    }

    /// Begins a deletion, which finalizers may hold up.
    pub fn delete(&mut self, resource: &str, key: &Key) -> Option<Rc<Value>> {
        let since = &self.get(resource, key)?["metadata"]["deletionTimestamp"];
        let since = if since.is_null() { time(self.now()) } else { since.clone() };
        self.merge(resource, key, &json!({"metadata": {"deletionTimestamp": since}}))
    }

    /// Begins a pod's deletion, or shortens its grace period.
    pub(super) fn delete_pod(&mut self, key: &Key, grace: Option<i64>) -> Option<Rc<Value>> {
        let pod = self.pods.get(key)?;
        let grace = grace.or(pod.fixed.spec.termination_grace_period_seconds);
        let grace = grace.unwrap_or(DEFAULT_GRACE_SECONDS).clamp(0, u32::MAX.into());
        let end = self.now() + Duration::from_secs(grace.unsigned_abs());
        let metadata = match pod.deleted {
            Some((_, earlier)) if earlier <= end.as_second() => json!({}),
            _ => json!({"deletionTimestamp": time(end), "deletionGracePeriodSeconds": grace}),
        };
        self.merge(resource::PODS, key, &json!({"metadata": metadata}))
    }

    /// Removes an object at once.
    pub fn remove(&mut self, resource: &str, key: &Key) {
        if let Some(object) = self.get(resource, key).cloned() {
            self.record(resource, "DELETED", object);
        }
    }

    fn record(&mut self, resource: &str, type_: &str, mut object: Value) -> Rc<Value> {
        self.version += 1;
        let version = self.version;
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"resourceVersion": version.to_string()}}),
        );
        let (key, object) = (Key::of(&object), Rc::new(object));
        let current = (type_ != "DELETED").then_some(&*object);
        match resource {
            resource::PODS => self.index_pod(&key, current),
            resource::NODES => self.index_node(&key.name, current),
            resource::NODE_CLAIMS if current.is_none() => {
                self.queues.gone_claims.insert(key.name.to_string());
            }
            resource::BUDGETS => drop(self.queues.budgets.insert(key.namespace.clone())),
            _ => self.queues.workloads.extend(Workload::new(resource, &key)),
        }
        let kind = self.kind(resource);
        match current {
            Some(_) => kind.objects.insert(key, Rc::clone(&object)),
            None => kind.objects.remove(&key),
        };
        let event = format!("{{\"type\":\"{type_}\",\"object\":{}}}\n", json_text(&object));
        kind.changes.push_back(Change { version, event });
        object
    }

    fn index_node(&mut self, name: &str, node: Option<&Value>) {
        self.queues.scheduler = true;
        match node {
            Some(node) => {
                self.nodes.insert(name.to_owned(), Rc::new(Node::read(node)));
                self.queues.kubelet_nodes.insert(name.to_owned());
                self.queues.daemon_nodes.insert(name.to_owned());
            }
            None => {
                self.nodes.remove(name);
                self.queues.gone_nodes.insert(name.to_owned());
            }
        }
    }

    fn index_pod(&mut self, key: &Key, pod: Option<&Value>) {
        let old = self.pods.remove(key);
        let new = pod.map(|pod| Rc::new(Pod::reread(pod, old.as_deref())));
        self.queues.scheduler = true;
        self.queues.budgets.insert(key.namespace.clone());
        if let Some(old) = old {
            self.unbound.remove(key);
            self.nominees.remove(key);
            self.repellers.remove(key);
            if let Some(name) = &old.node
                && let Some(host) = self.hosts.get_mut(name)
                && host.pods.remove(key).is_some()
            {
                host.requested -= old.requests();
                if host.pods.is_empty() {
                    self.hosts.remove(name);
                }
            }
            if let Some(workload) = &old.fixed.workload
                && let Some(replicas) = self.replicas.get_mut(workload)
                && replicas.remove(key).is_some()
                && replicas.is_empty()
            {
                self.replicas.remove(workload);
            }
            match &old.fixed.home {
                Some(home) => self.queues.daemon_nodes.extend(new.is_none().then(|| home.clone())),
                None => self.queues.workloads.extend(old.fixed.workload.clone()),
            }
        }
        let Some(new) = new else { return };
        match &new.node {
            None => drop(self.unbound.insert(key.clone(), Rc::clone(&new))),
            Some(_) if new.has_finished => {}
            Some(name) => {
                let host = self.hosts.entry(name.clone()).or_default();
                host.requested += new.requests();
                host.pods.insert(key.clone(), Rc::clone(&new));
            }
        }
        if new.node.is_none() && new.nominated.is_some() {
            self.nominees.insert(key.clone(), Rc::clone(&new));
        }
        if !new.has_finished && !new.anti_affinity().is_empty() {
            self.repellers.insert(key.clone(), Rc::clone(&new));
        }
        if let Some(workload) = &new.fixed.workload {
            self.replicas.entry(workload.clone()).or_default().insert(key.clone(), Rc::clone(&new));
        }
        self.queues.kubelet_pods.extend(new.node.is_some().then(|| key.clone()));
        self.pods.insert(key.clone(), new);
    }
}
