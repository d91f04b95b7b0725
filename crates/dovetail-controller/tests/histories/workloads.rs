//! The controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs.

use std::cmp::Reverse;
use std::rc::Rc;

use serde_json::{Value, json};

use super::app::{App, GRACE_SECONDS, Kind, Strategy};
use super::planted::Planted;
use super::store::PODS;
use super::views::Pod;
use super::world::World;

impl World {
    pub fn run_workloads(&mut self) {
        let mut pods = vec![Vec::new(); self.scenario.apps.len()];
        self.store.pods.values().for_each(|pod| pods[pod.app].push(pod.clone()));
        for (app, pods) in self.scenario.apps.clone().iter().zip(&pods) {
            match app.kind {
                Kind::Deployment(strategy) => self.run_deployment(app, strategy, pods),
                Kind::StatefulSet { is_ordered } => self.run_stateful_set(app, is_ordered, pods),
                Kind::DaemonSet => self.run_daemon_set(app, pods),
                Kind::Job { .. } => {
                    let active = pods.iter().filter(|pod| pod.is_active()).count();
                    (active..app.replicas).for_each(|_| self.create_pod(app.pod(app.revision)));
                }
                Kind::Bare { .. } => {}
            }
        }
    }

    pub fn start_bare_pods(&mut self) {
        for app in self.scenario.apps.clone() {
            if matches!(app.kind, Kind::Bare { .. }) {
                (0..app.replicas).for_each(|_| self.create_pod(app.pod(app.revision)));
            }
        }
    }

    pub fn create_pod(&mut self, mut pod: Value) {
        if self.planted == Some(Planted::SeesNoSiblings) {
            Planted::disguise(&mut pod, self.store.log.len());
        }
        let pod = Pod::read(&self.store.create(PODS, pod));
        self.ledger.record_birth(&pod);
    }

    /// Deletes a pod for a reason that is none of the autoscaler's.
    pub fn delete_pod(&mut self, pod: &Pod, why: &str) {
        self.note(format_args!("{} is deleted: {why}", pod.name));
        self.ledger.disturb(pod.app);
        self.store.delete_pod(&pod.name, GRACE_SECONDS);
    }

    fn run_deployment(&mut self, app: &App, strategy: Strategy, pods: &[Rc<Pod>]) {
        self.claim_pods(app, pods);
        let size = |revision| self.replica_sets.get(&(app.index, revision)).copied().unwrap_or(0);
        let mut sizes: Vec<usize> = (0..=app.revision).map(size).collect();
        let mut ready = vec![0; sizes.len()];
        let serving = pods.iter().filter(|pod| pod.is_serving());
        serving.filter_map(|pod| pod.revision).for_each(|revision| ready[revision as usize] += 1);
        match strategy {
            Strategy::Surge => {
                roll(&mut sizes, &ready, app.replicas, app.replicas.div_ceil(4), app.replicas / 4);
            }
            Strategy::NoSurge => roll(&mut sizes, &ready, app.replicas, 0, 1),
            Strategy::Recreate => {
                let has_old =
                    pods.iter().any(|pod| pod.revision.is_some_and(|it| it != app.revision));
                sizes.fill(0);
                sizes[app.revision as usize] = if has_old { 0 } else { app.replicas };
            }
        }
        for (revision, size) in (0..).zip(sizes) {
            self.replica_sets.insert((app.index, revision), size);
            self.run_replica_set(app, revision, size, pods);
        }
    }

    /// A ReplicaSet adopts the pods that its selector matches, and releases those that it does not.
    fn claim_pods(&mut self, app: &App, pods: &[Rc<Pod>]) {
        for pod in
            pods.iter().filter(|it| it.is_active() && it.has_controller != it.revision.is_some())
        {
            let owners = pod.revision.map(|revision| [app.owner(revision)]);
            self.store.merge(PODS, &pod.name, json!({"metadata": {"ownerReferences": owners}}));
        }
    }

    fn run_replica_set(&mut self, app: &App, revision: u32, size: usize, pods: &[Rc<Pod>]) {
        let related = pods.iter().filter(|pod| pod.is_active() && pod.revision.is_some());
        let mut own: Vec<_> =
            related.clone().filter(|pod| pod.revision == Some(revision)).collect();
        (own.len()..size).for_each(|_| self.create_pod(app.pod(revision)));
        let Some(surplus @ 1..) = own.len().checked_sub(size) else { return };
        // The least advanced go first, then those that share a node, then the youngest.
        own.sort_by_cached_key(|pod| {
            let sharing = related.clone().filter(|other| other.node == pod.node).count();
            let progress = (pod.node.is_some(), pod.started.is_some(), pod.is_ready);
            (progress, Reverse((sharing, pod.started, pod.serial)))
        });
        own[..surplus].iter().for_each(|pod| self.delete_pod(pod, "its ReplicaSet scales in"));
    }

    /// A pod's successor has its name, and so is made only once it is gone.
    fn run_stateful_set(&mut self, app: &App, is_ordered: bool, pods: &[Rc<Pod>]) {
        let ordinal = |pod: &Pod| pod.name.rsplit('-').next().unwrap().parse::<usize>().unwrap();
        let mut is_whole = true;
        for wanted in 0..app.replicas {
            let pod = pods.iter().find(|pod| ordinal(pod) == wanted);
            if pod.is_none() && (is_whole || !is_ordered) {
                let mut pod = app.pod(app.revision);
                pod["metadata"]["name"] = format!("{}-{wanted}", app.name()).into();
                self.create_pod(pod);
            }
            is_whole &= pod.is_some_and(|pod| pod.is_serving());
        }
        let mut surplus: Vec<_> = pods.iter().filter(|pod| ordinal(pod) >= app.replicas).collect();
        surplus.sort_by_key(|pod| Reverse(ordinal(pod)));
        let at_once = if is_ordered { is_whole.into() } else { surplus.len() };
        for pod in surplus.iter().take(at_once).filter(|pod| pod.is_active()) {
            self.delete_pod(pod, "its StatefulSet scales in");
        }
        if is_whole && surplus.is_empty() {
            let outdated = pods.iter().filter(|pod| pod.revision != Some(app.revision));
            if let Some(pod) = outdated.max_by_key(|pod| ordinal(pod)) {
                self.delete_pod(pod, "its StatefulSet is updated");
            }
        }
    }

    fn run_daemon_set(&mut self, app: &App, pods: &[Rc<Pod>]) {
        let nodes = self.store.nodes.values().filter(|node| {
            let mut closing = node.taints.iter().filter(|taint| taint.closes);
            closing.all(|taint| taint.key == "node.kubernetes.io/unschedulable")
                && pods.iter().all(|pod| pod.home.as_ref() != Some(&node.name))
        });
        for node in Vec::from_iter(nodes.cloned()) {
            let field = json!({"key": "metadata.name", "operator": "In", "values": [node.name]});
            let terms = json!({"nodeSelectorTerms": [{"matchFields": [field]}]});
            let mut pod = app.pod(app.revision);
            pod["spec"]["affinity"]["nodeAffinity"] =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
            self.create_pod(pod);
        }
    }
}

/// One step of a rolling update. The last of `sizes` is the new ReplicaSet's.
fn roll(sizes: &mut [usize], ready: &[usize], replicas: usize, surge: usize, unavailable: usize) {
    let (new, old) = sizes.split_last_mut().unwrap();
    let old_total: usize = old.iter().sum();
    *new = replicas.min((*new).max((replicas + surge).saturating_sub(old_total)));
    let available = ready[old.len()].min(*new);
    let mut spare = (old_total + available).saturating_sub(replicas.saturating_sub(unavailable));
    // Old pods that are not Ready go before those that are.
    for keeps_ready in [true, false] {
        for (size, ready) in old.iter_mut().zip(ready) {
            let cut = spare.min(size.saturating_sub(if keeps_ready { *ready } else { 0 }));
            (*size, spare) = (*size - cut, spare - cut);
        }
    }
}

#[test]
fn a_rolling_update_keeps_within_its_surge_and_its_unavailability() {
    let step = |mut sizes: [usize; 2], ready: [usize; 2], replicas, surge, unavailable| {
        roll(&mut sizes, &ready, replicas, surge, unavailable);
        sizes
    };
    assert_eq!(step([1, 0], [1, 0], 1, 1, 0), [1, 1]);
    assert_eq!(step([1, 1], [1, 1], 1, 1, 0), [0, 1]);
    assert_eq!(step([8, 0], [8, 0], 8, 2, 2), [6, 2]);
    assert_eq!(step([6, 2], [6, 0], 8, 2, 2), [6, 4]);
    assert_eq!(step([3, 0], [3, 0], 3, 0, 1), [2, 0]);
}
