//! Kubelets, and the garbage collector that clears up after them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::rc::Rc;

use dovetail_api::{NodeClaim, ResourceList, labels, taints};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::object::resource::{NODES, PODS};
use super::object::{Key, condition, list, time};
use super::{Event, Hooks, Machine, Pod, World};

/// How long a pod that has finished is kept.
const FINISHED_SECONDS: i64 = 30;

/// What the kubelets will do later.
#[derive(Default)]
pub(super) struct Timers {
    /// When each machine that is booting will join, its provider ID, and its Node.
    booting: Vec<(Timestamp, String, Value)>,
    /// By node: the keys of the taints that its agents have yet to lift.
    startup_taints: BTreeMap<String, Vec<String>>,
    pods: BTreeSet<(i64, Key)>,
}

impl Timers {
    pub fn boot(&mut self, machine: &Machine, claim: &NodeClaim, joins_at: Timestamp) {
        let (instance, class) = (&machine.instance, &claim.spec.node_class_ref);
        let mut node_labels = machine.labels.clone();
        node_labels.insert(labels::HOSTNAME.into(), machine.node.clone());
        node_labels.insert(class.label_key(), class.name.clone());
        let startup = claim.spec.startup_taints.iter().flatten();
        let own = claim.spec.taints.iter().flatten().chain(startup.clone()).cloned();
        let node_taints: Vec<_> = own.chain([taints::unregistered()]).collect();
        let [capacity, allocatable] =
            [&instance.capacity, &instance.allocatable].map(ResourceList::from);
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": machine.node, "labels": node_labels},
            "spec": {"providerID": instance.provider_id, "taints": node_taints},
            "status": {"capacity": capacity, "allocatable": allocatable},
        });
        self.booting.push((joins_at, instance.provider_id.clone(), node));
        let keys: Vec<_> = startup.map(|taint| taint.key.clone()).collect();
        self.startup_taints.extend((!keys.is_empty()).then(|| (machine.node.clone(), keys)));
    }
}

impl World {
    pub(super) fn run_kubelets(&mut self, hooks: &mut dyn Hooks) {
        for name in take(&mut self.store.queues.kubelet_nodes) {
            self.report_node(&name);
        }
        let now = self.now();
        for (_, id, node) in Vec::from_iter(self.kubelets.booting.extract_if(.., |it| it.0 <= now))
        {
            if self.is_alive(&id) {
                self.store.create(NODES, node);
            }
        }
        let mut due = take(&mut self.store.queues.kubelet_pods);
        while self.kubelets.pods.first().is_some_and(|(at, _)| *at <= now.as_second()) {
            due.extend(self.kubelets.pods.pop_first().map(|(_, key)| key));
        }
        for key in due {
            let Some(pod) = self.store.pod(&key).cloned() else { continue };
            if pod.has_finished || self.store.node_of(&pod).is_some_and(|node| node.is_ready) {
                let next = self.run_pod(&pod, hooks);
                self.kubelets.pods.extend(next.map(|at| (at, key)));
            } else if pod.is_ready {
                hooks.observe(self, Event::Unreachable(&pod));
                self.set_status(&pod, json!({"conditions": self.readiness(false)}));
            }
        }
    }

    fn report_node(&mut self, name: &str) {
        let node =
            self.store.node(name).filter(|node| self.machines.contains_key(&node.provider_id));
        let (Some(node), key) = (node.cloned(), Key::cluster(name)) else { return };
        if self.is_alive(&node.provider_id) != node.is_ready {
            let status = if node.is_ready { "Unknown" } else { "True" };
            let ready = condition("Ready", status, "Kubelet", self.now());
            self.store.merge(NODES, &key, &json!({"status": {"conditions": [ready]}}));
            let pods: Vec<_> = self.store.pods_on(name).map(|pod| pod.key.clone()).collect();
            self.store.queues.kubelet_pods.extend(pods);
        } else if node.label(labels::REGISTERED).is_some()
            && let Some(lifted) = self.kubelets.startup_taints.remove(name)
            && let Some(stored) = self.store.get(NODES, &key)
        {
            let mut taints = list(&stored["spec"]["taints"]).to_vec();
            taints.retain(|taint| lifted.iter().all(|key| taint["key"] != *key));
            self.store.merge(NODES, &key, &json!({"spec": {"taints": taints}}));
        }
    }

    /// Takes a pod's next step if that is due, or else returns when it will be.
    fn run_pod(&mut self, pod: &Pod, hooks: &mut dyn Hooks) -> Option<i64> {
        let (now, fixed) = (self.now().as_second(), &pod.fixed);
        let started = pod.started.unwrap_or(now);
        let (ready_at, end) =
            (started + fixed.start_seconds, fixed.run_seconds.map(|it| started + it));
        if let Some((since, deadline)) = pod.deleted {
            let stops_at = deadline.min(since + fixed.stop_seconds);
            if pod.started.is_some() && now < stops_at {
                return Some(stops_at);
            }
            if end.is_some() {
                self.set_status(
                    pod,
                    json!({"phase": "Failed", "conditions": self.readiness(false)}),
                );
            }
            self.store.remove(PODS, &pod.key);
        } else if pod.has_finished {
            let removed_at = end.unwrap_or(now) + FINISHED_SECONDS;
            if now < removed_at && end.is_some() {
                return Some(removed_at);
            }
            self.store.remove(PODS, &pod.key);
        } else if pod.started.is_some() && end.is_some_and(|end| now >= end) {
            hooks.observe(self, Event::Succeeded(pod));
            self.set_status(
                pod,
                json!({"phase": "Succeeded", "conditions": self.readiness(false)}),
            );
            self.count_success(pod);
        } else if pod.started.is_none() || (!pod.is_ready && now >= ready_at) {
            let mut status =
                json!({"phase": "Running", "conditions": self.readiness(now >= ready_at)});
            if pod.started.is_none() {
                status["startTime"] = time(self.now());
            }
            if now >= ready_at {
                hooks.observe(self, Event::Ready(pod));
            }
            self.set_status(pod, status);
        } else {
            return end.into_iter().chain((!pod.is_ready).then_some(ready_at)).min();
        }
        None
    }

    fn readiness(&self, is_ready: bool) -> Value {
        json!([condition("Ready", if is_ready { "True" } else { "False" }, "", self.now())])
    }

    pub(super) fn set_status(&mut self, pod: &Pod, status: Value) {
        self.store.merge(PODS, &pod.key, &Value::from_iter([("status", status)]));
    }

    pub(super) fn collect_garbage(&mut self) {
        let gone = take(&mut self.store.queues.gone_nodes);
        if !gone.is_empty() {
            let is_homeless = |pod: &&Rc<Pod>| {
                pod.node.as_ref().or(pod.fixed.home.as_ref()).is_some_and(|it| gone.contains(it))
            };
            for pod in Vec::from_iter(self.store.pods().filter(is_homeless).cloned()) {
                self.store.remove(PODS, &pod.key);
            }
        }
        for claim in take(&mut self.store.queues.gone_claims) {
            let owned = self.store.all(NODES).filter(|node| {
                list(&node["metadata"]["ownerReferences"]).iter().any(|it| it["name"] == claim)
            });
            for node in Vec::from_iter(owned.map(Key::of)) {
                self.store.delete(NODES, &node);
            }
        }
    }
}
