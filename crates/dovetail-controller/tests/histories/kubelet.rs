//! Kubelets, and the garbage collector that clears up after them.

use dovetail_api::{ResourceList, labels, taints};
use dovetail_cloud::Instance;
use serde_json::{Value, json};

use super::app::Kind;
use super::clock;
use super::cloud::{PODS_PER_NODE, ZONES};
use super::scenario::POOL;
use super::store::{CLAIMS, NODES, PODS, list, now, text, this_second};
use super::views::{Node, Pod};
use super::world::World;

/// How long a pod that has finished is kept.
const FINISHED_SECONDS: i64 = 30;

pub(super) fn condition(type_: &str, status: &str, reason: &str) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "lastTransitionTime": now()})
}

fn readiness(is_ready: bool) -> Value {
    json!([condition("Ready", if is_ready { "True" } else { "False" }, "")])
}

fn node_of(instance: &Instance) -> Value {
    let name = instance.provider_id.replace("test://", "node-");
    let mut node_labels = instance.labels.clone();
    node_labels.insert(labels::HOSTNAME.into(), name.clone());
    node_labels.insert("example.com/class".into(), POOL.into());
    let size = ResourceList::from(&instance.capacity);
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": node_labels},
        "spec": {"providerID": instance.provider_id, "taints": [taints::unregistered()]},
        "status": {"capacity": size, "allocatable": size},
    })
}

pub(super) fn unmanaged_node(index: usize, cpus: i64) -> Value {
    let (name, memory) = (format!("unmanaged-{index}"), format!("{}Gi", cpus * 4));
    let size =
        json!({"cpu": cpus.to_string(), "memory": memory, "pods": PODS_PER_NODE.to_string()});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {labels::HOSTNAME: name, labels::ZONE: ZONES[index]}},
        "spec": {},
        "status": {"capacity": size, "allocatable": size, "conditions": readiness(true)},
    })
}

impl World {
    pub fn is_alive(&self, provider_id: &str) -> bool {
        self.live_machines().any(|instance| instance.provider_id == provider_id)
    }

    pub fn run_kubelets(&mut self) {
        let is_misreported =
            |node: &Node| node.is_managed() && self.is_alive(&node.provider_id) != node.is_ready;
        let nodes = self.store.nodes.values().filter(|node| is_misreported(node));
        for node in Vec::from_iter(nodes.cloned()) {
            let ready =
                condition("Ready", if node.is_ready { "Unknown" } else { "True" }, "Kubelet");
            self.store.merge(NODES, &node.name, json!({"status": {"conditions": [ready]}}));
        }
        for machine in self.machines.iter_mut().filter(|machine| machine.is_alive) {
            if machine.joins_at.take_if(|time| *time <= clock::now()).is_some() {
                self.store.create(NODES, node_of(&machine.instance));
            }
        }
        let now = this_second();
        for pod in self.store.pods_where(|pod| pod.node.is_some()) {
            if self.store.node_of(&pod).is_some_and(|node| node.is_ready) {
                self.run_pod(&pod, now);
            } else if pod.is_ready {
                self.ledger.disturb(pod.app);
                self.set_status(&pod, json!({"conditions": readiness(false)}));
            }
        }
    }

    fn run_pod(&mut self, pod: &Pod, now: i64) {
        let app = self.app(pod);
        let age = now - pod.started.unwrap_or(now);
        let lifetime = match app.kind {
            Kind::Job { seconds } | Kind::Bare { seconds } => seconds,
            _ => i64::MAX,
        };
        if let Some((since, deadline)) = pod.deleted {
            if pod.started.is_none() || now >= deadline.min(since + app.shutdown) {
                if app.is_work() {
                    self.set_status(
                        pod,
                        json!({"phase": "Failed", "conditions": readiness(false)}),
                    );
                }
                self.store.remove(PODS, &pod.name);
            }
        } else if pod.has_finished {
            if age >= lifetime + FINISHED_SECONDS {
                self.store.remove(PODS, &pod.name);
            }
        } else if age >= lifetime {
            let app = &mut self.scenario.apps[pod.app];
            app.replicas = app.replicas.saturating_sub(1);
            self.ledger.last_churn = now;
            self.set_status(pod, json!({"phase": "Succeeded", "conditions": readiness(false)}));
        } else if pod.started.is_none() || (!pod.is_ready && age >= app.startup) {
            let mut status =
                json!({"phase": "Running", "conditions": readiness(age >= app.startup)});
            if pod.started.is_none() {
                status["startTime"] = super::store::now();
            }
            if age >= app.startup {
                self.ledger.credit(pod.app);
                self.note(format_args!("{} is Ready", pod.name));
            }
            self.set_status(pod, status);
        }
    }

    pub fn set_status(&mut self, pod: &Pod, status: Value) {
        self.store.merge(PODS, &pod.name, json!({"status": status}));
    }

    pub fn collect_garbage(&mut self) {
        let is_homeless = |pod: &Pod| {
            let node = pod.node.as_ref().or(pod.home.as_ref());
            node.is_some_and(|node| !self.store.nodes.contains_key(node))
        };
        for pod in self.store.pods_where(is_homeless) {
            self.store.remove(PODS, &pod.name);
        }
        let is_ownerless = |node: &Value| {
            let owners = list(&node["metadata"]["ownerReferences"]);
            owners.iter().any(|owner| self.store.get(CLAIMS, text(&owner["name"])).is_none())
        };
        for node in self.store.names(NODES, is_ownerless) {
            self.store.delete(NODES, &node);
        }
    }
}
