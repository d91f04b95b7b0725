//! A cluster to decide on, with the steps that a controller and a cloud would take.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::labels::{INITIALIZED, REGISTERED};
use dovetail_api::{Conditioned, NodeClaim, NodePool, conditions, taints};
use dovetail_planner::cluster::{Cluster, Object, PodName};
use dovetail_planner::provisioning::{Decision, Provisioner};
use dovetail_solver::verify::verify;
use dovetail_solver::{InstanceType, Resources};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::catalog;

pub const LONG_AGO: &str = "2020-01-01T00:00:00Z";

#[derive(Clone)]
pub struct World {
    pub cluster: Cluster,
    pub provisioner: Provisioner,
    pub types: Vec<InstanceType>,
    /// Those that were given to [`World::put_node`], by name.
    pub nodes: BTreeMap<String, Node>,
    claims_made: i64,
}

/// Reads an object from `base` with `patch` merged over it.
pub fn object<T: DeserializeOwned>(mut base: Value, patch: Value) -> T {
    fn merge(base: &mut Value, patch: Value) {
        match patch {
            Value::Object(fields) if base.is_object() => {
                fields.into_iter().for_each(|(key, value)| merge(&mut base[key], value));
            }
            other => *base = other,
        }
    }
    merge(&mut base, patch);
    serde_json::from_value(base).unwrap()
}

fn template(app: &str, cpu: &str) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu}}});
    json!({"metadata": {"name": app, "labels": {"app": app}}, "spec": {"containers": [container]}})
}

/// A pod that the scheduler has found no node for, labelled with its name.
pub fn pod(name: &str, cpu: &str, patch: Value) -> Pod {
    let mut base = template(name, cpu);
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    base["status"] = json!({"conditions": [condition]});
    object(base, patch)
}

pub fn daemon_set(name: &str, cpu: &str, spec: Value) -> DaemonSet {
    let base = json!({"metadata": {"name": name}, "spec": {"selector": {}, "template": template(name, cpu)}});
    object(base, json!({"spec": {"template": {"spec": spec}}}))
}

/// An unmanaged node in zone `a`.
pub fn node(name: &str, cpu: &str, patch: Value) -> Node {
    let labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": "a"});
    let status = json!({"capacity": {"cpu": cpu, "memory": "16Gi", "pods": "110"}});
    object(json!({"metadata": {"name": name, "labels": labels}, "status": status}), patch)
}

pub fn pool(name: &str, patch: Value) -> NodePool {
    let class = json!({"group": "example.com", "kind": "Class", "name": "standard"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}});
    object(json!({"metadata": {"name": name, "uid": name}, "spec": spec}), patch)
}

/// The pool `default`, with more in its template's spec.
pub fn default_pool(spec: Value) -> NodePool {
    pool("default", json!({"spec": {"template": {"spec": spec}}}))
}

pub fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name}])
}

pub fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

/// The `affinity` that requires one of these node selector terms.
pub fn node_affinity(terms: Value) -> Value {
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}})
}

/// The `affinity` with one required term of `podAffinity` or `podAntiAffinity`.
pub fn pod_rule(kind: &str, key: &str, app: &str, patch: Value) -> Value {
    let term: Value =
        object(json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}), patch);
    json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
}

/// The `topologySpreadConstraints` that keep an app within a skew of one.
pub fn spread(key: &str, app: &str, patch: Value) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    let base = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    json!([object::<Value>(base, patch)])
}

impl World {
    /// The pool `default` and the standard types.
    pub fn new() -> Self {
        let mut cluster = Cluster::new();
        cluster.upsert(&pool("default", json!({})));
        Self {
            cluster,
            provisioner: Provisioner::new(),
            types: catalog::standard(),
            nodes: BTreeMap::new(),
            claims_made: 0,
        }
    }

    pub fn add<K: Object>(&mut self, object: &K) -> &mut Self {
        self.cluster.upsert(object);
        self
    }

    pub fn put_node(&mut self, node: Node) -> &mut Self {
        self.add(&node).nodes.insert(node.metadata.name.clone().unwrap(), node);
        self
    }

    /// Adds pending pods `app-0`, `app-1` and so on.
    pub fn scale(&mut self, app: &str, count: usize, cpu: &str, spec: Value) -> &mut Self {
        let template = pod(app, cpu, json!({"spec": spec}));
        self.cluster.add_replicas(&template, (0..count).map(|index| format!("{app}-{index}")));
        self
    }

    pub fn decide(&self) -> Decision {
        let types: Arc<[InstanceType]> = self.types.clone().into();
        let pools = self.cluster.pools().map(|pool| pool.metadata.name.clone().unwrap());
        let decision = self
            .provisioner
            .decide(&self.cluster, &pools.map(|name| (name, types.clone())).collect());
        verify(decision.problem(), decision.plan()).unwrap();
        decision
    }

    /// Decides, and stores the claims as the API server would.
    pub fn buy(&mut self) -> Vec<NodeClaim> {
        let mut claims: Vec<_> =
            self.decide().launches().map(|launch| launch.node_claim()).collect();
        for claim in &mut claims {
            self.claims_made += 1;
            claim.metadata.name = Some(format!("claim-{}", self.claims_made));
            claim.metadata.uid = claim.metadata.name.clone();
            claim.metadata.creation_timestamp =
                Some(Time(Timestamp::from_second(self.claims_made).unwrap()));
            self.add(claim);
        }
        claims
    }

    /// Buys the one node that is expected, and launches it.
    pub fn launch_one(&mut self) -> NodeClaim {
        let [mut claim] = self.buy().try_into().unwrap();
        self.launch(&mut claim);
        claim
    }

    /// Launches a claim as the cheapest thing that it allows.
    pub fn launch(&mut self, claim: &mut NodeClaim) {
        let choice = dovetail_cloud::choices(claim, &self.types).unwrap()[0];
        claim.metadata.labels.get_or_insert_default().extend(choice.labels());
        let provider_id = format!("test:///{}", claim.metadata.name.as_ref().unwrap());
        let status = claim.status_mut();
        status.provider_id = Some(provider_id);
        status.capacity = choice.instance_type.capacity().into();
        status.allocatable = choice.instance_type.allocatable().into();
        self.add(claim);
    }

    /// A launched claim's node joins, unregistered and with less room than expected.
    pub fn join(&mut self, claim: &NodeClaim, shortfall: &[(&str, &str)]) -> Node {
        let status = claim.status.as_ref().unwrap();
        let mut allocatable = Resources::try_from(&status.allocatable).unwrap();
        allocatable -= &Resources::parse(shortfall.iter().copied()).unwrap();
        let not_ready = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
        let node: Node = object(
            json!({
                "metadata": {"name": claim.metadata.name.as_ref().unwrap().replace("claim", "node")},
                "spec": {"providerID": claim.provider_id(), "taints": [taints::unregistered(), not_ready]},
                "status": {"capacity": status.capacity, "allocatable": allocatable},
            }),
            json!({}),
        );
        self.add(&node);
        node
    }

    /// Registers and initializes a node that has joined.
    pub fn initialize(&mut self, claim: &mut NodeClaim, node: &mut Node) {
        let mut labels = claim.metadata.labels.clone().unwrap();
        labels.extend([REGISTERED, INITIALIZED].map(|key| (key.to_owned(), "true".to_owned())));
        node.metadata.labels = Some(labels);
        node.spec.as_mut().unwrap().taints = claim.spec.taints.clone();
        claim.status_mut().node_name = node.metadata.name.clone();
        claim.set_true(conditions::REGISTERED, Timestamp::UNIX_EPOCH);
        self.add(node).add(claim);
    }
}

/// A decision in short lines: `new small: web-0 web-1`, `node-1: web-2`, `unplanned: big`.
pub fn outline(decision: &Decision) -> Vec<String> {
    let line = |head: &str, pods: &[PodName]| {
        let mut names: Vec<_> = pods.iter().map(PodName::name).collect();
        names.sort_unstable();
        format!("{head}: {}", names.join(" "))
    };
    let new =
        decision.launches().map(|l| line(&format!("new {}", l.instance_type().name()), l.pods()));
    let existing = decision.existing().iter().map(|filled| line(&filled.name, &filled.pods));
    let unplanned = decision.unplanned().iter().map(|unplanned| line("unplanned", &unplanned.pods));
    let mut lines: Vec<_> = new.chain(existing).chain(unplanned).collect();
    lines.sort();
    lines
}

/// The zone of each pod on a new node, sorted.
pub fn zones(decision: &Decision) -> Vec<String> {
    let zone_per_pod = |launch: dovetail_planner::provisioning::Launch<'_>| {
        vec![launch.labels()[dovetail_api::labels::ZONE].clone(); launch.pods().len()]
    };
    let mut zones: Vec<_> = decision.launches().flat_map(zone_per_pod).collect();
    zones.sort();
    zones
}

/// The wording of a decision's only refusal.
pub fn refusal(decision: &Decision) -> String {
    let [unplanned] = decision.unplanned() else { panic!("{:?}", outline(decision)) };
    unplanned.reason.to_string()
}
