//! A whole cluster in memory: the API server, the scheduler, the workloads' controllers, kubelets
//! and a cloud.
//!
//! A controller reaches it through a [`Link`], which is both its Kubernetes client and its
//! provider. Whoever drives the world [gathers](Network::gather) those calls, [serves](World::serve)
//! them, and lets it [tick](World::tick) once a second. Time is Tokio's, so on a paused runtime a
//! seed decides all that happens. None of the planner's code is used, so the world can judge it.

mod api;
mod budgets;
mod cloud;
mod hooks;
mod kubelet;
mod network;
mod node;
mod object;
mod pod;
mod scheduler;
mod store;
mod workloads;

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

pub use self::api::Watch;
pub use self::cloud::{Cloud, Machine};
pub use self::hooks::{Event, Hooks};
pub use self::network::{Call, Link, Network};
pub use self::node::Node;
pub use self::object::{Key, has_condition, is_deleted, resource};
pub use self::pod::Pod;
pub use self::store::Store;

/// Everything outside the autoscaler.
pub struct World {
    /// The API server's objects. Users create and edit theirs here.
    pub store: Store,
    /// The open watches.
    pub watches: Vec<Watch>,
    /// Every machine that has been launched, by provider ID.
    pub machines: BTreeMap<String, Machine>,
    cloud: Cloud,
    rng: Rng,
    kubelets: kubelet::Timers,
    workloads: workloads::Revisions,
    /// Where the scheduler's next search for nodes begins.
    next_host: usize,
}

impl World {
    /// An empty cluster, whose clock reads `start` now.
    pub fn new(cloud: Cloud, start: Timestamp, seed: u64) -> Self {
        Self {
            store: Store::new(start, Instant::now()),
            watches: Vec::new(),
            machines: BTreeMap::new(),
            cloud,
            rng: Rng::with_seed(seed),
            kubelets: kubelet::Timers::default(),
            workloads: workloads::Revisions::default(),
            next_host: 0,
        }
    }

    /// The time of day.
    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// Gives each part of Kubernetes one turn. Its cost is that of what has changed since the last.
    pub fn tick(&mut self, hooks: &mut dyn Hooks) {
        self.run_kubelets(hooks);
        self.collect_garbage();
        self.run_workloads(hooks);
        self.schedule(hooks);
        self.update_budgets();
    }

    /// Creates a pod, with the priority of its class.
    pub fn create_pod(&mut self, mut pod: Value, hooks: &mut dyn Hooks) {
        let class = object::text(&pod["spec"]["priorityClassName"]);
        let stored = self.store.get(resource::PRIORITY_CLASSES, &Key::cluster(class));
        let priority = match class {
            "system-node-critical" => Some(2_000_001_000),
            "system-cluster-critical" => Some(2_000_000_000),
            _ => stored.and_then(|class| class["value"].as_i64()),
        };
        let priority = priority.or(pod["spec"]["priority"].as_i64()).unwrap_or(0);
        let head = serde_json::json!({
            "apiVersion": "v1", "kind": "Pod",
            "spec": {"priority": priority}, "status": {"phase": "Pending"},
        });
        json_patch::merge(&mut pod, &head);
        hooks.admit_pod(self, &mut pod);
        let key = Key::of(&self.store.create(resource::PODS, pod));
        if let Some(pod) = self.store.pod(&key) {
            hooks.observe(self, Event::Created(pod));
        }
    }

    /// Deletes a pod for a reason that is none of the autoscaler's.
    pub fn delete_pod(&mut self, pod: &Pod, why: &str, hooks: &mut dyn Hooks) {
        hooks.observe(self, Event::Deleted(pod, why));
        self.store.delete_pod(&pod.key, None);
    }
}
