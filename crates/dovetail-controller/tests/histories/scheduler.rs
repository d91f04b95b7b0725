//! kube-scheduler, with its default filters, scores and preemption.

use std::cmp::Reverse;
use std::rc::Rc;

use serde_json::json;

use super::app::{App, Rule};
use super::cloud::{PODS_PER_NODE, ZONES};
use super::kubelet::condition;
use super::store::PODS;
use super::views::{Node, Pod};
use super::world::World;

/// A node, and the pods that are bound or nominated to it.
pub(super) struct Host {
    pub node: Rc<Node>,
    pub pods: Vec<Rc<Pod>>,
}

/// The shares of a machine's processors and memory that pods request.
fn load(pods: impl Iterator<Item = App>, cpus: i64) -> [f64; 2] {
    let sum = |(cpu, memory), app: App| (cpu + app.millicores, memory + app.mebibytes);
    let (millicores, mebibytes) = pods.fold((0, 0), sum);
    [millicores as f64 / (cpus * 1000) as f64, mebibytes as f64 / (cpus * 4096) as f64]
}

/// Whether pods fit on a machine with this many processors.
pub(super) fn fit(pods: impl Iterator<Item = App> + Clone, cpus: i64) -> bool {
    pods.clone().count() <= PODS_PER_NODE && load(pods, cpus).iter().all(|share| *share <= 1.0)
}

impl Host {
    /// The pods that count for the spread of `pod`. A ReplicaSet's own count only each other.
    fn siblings(&self, pod: &Pod, of_any_revision: bool) -> usize {
        let bound = self.pods.iter().filter(|it| it.node.is_some() && it.is_active());
        let siblings = bound.filter(|it| it.app == pod.app && it.name != pod.name);
        siblings.filter(|it| of_any_revision || it.revision == pod.revision).count()
    }
}

fn by_zone(hosts: &[Host], pod: &Pod, of_any_revision: bool) -> [Option<usize>; ZONES.len()] {
    let mut counts = [None; ZONES.len()];
    for host in hosts {
        *counts[host.node.zone].get_or_insert(0) += host.siblings(pod, of_any_revision);
    }
    counts
}

impl World {
    pub fn hosts(&self) -> Vec<Host> {
        let nodes = self.store.nodes.values();
        let mut hosts: Vec<_> =
            nodes.map(|it| Host { node: it.clone(), pods: Vec::new() }).collect();
        for pod in self.store.pods.values().filter(|pod| !pod.has_finished) {
            let Some(node) = pod.node.as_ref().or(pod.nominated.as_ref()) else { continue };
            if let Ok(index) = hosts.binary_search_by(|host| host.node.name.cmp(node)) {
                hosts[index].pods.push(pod.clone());
            }
        }
        hosts
    }

    pub fn schedule(&mut self) {
        let mut queue = self.store.pods_where(|pod| pod.node.is_none());
        if queue.is_empty() {
            return;
        }
        // Back-off leaves pods of one priority in no particular order.
        self.dice.shuffle(&mut queue);
        queue.sort_by_key(|pod| Reverse(self.app(pod).priority));
        let mut hosts = self.hosts();
        for pod in queue {
            let version = self.store.log.len();
            self.try_pod(&pod, &hosts);
            if self.store.log.len() > version {
                hosts = self.hosts();
            }
        }
    }

    fn try_pod(&mut self, pod: &Pod, hosts: &[Host]) {
        let is_open = |host: &&Host| host.node.is_open_to(pod) && self.suits(host, pod, hosts);
        let (mut feasible, full): (Vec<_>, Vec<_>) =
            hosts.iter().filter(is_open).partition(|host| self.has_room(host, pod, |_| false));
        if feasible.is_empty() {
            return self.preempt(pod, &full);
        }
        self.dice.shuffle(&mut feasible);
        let nominated =
            feasible.iter().find(|host| pod.nominated.as_ref() == Some(&host.node.name));
        let host = nominated.copied().unwrap_or_else(|| self.best(pod, &feasible, hosts, true));
        if host.node.name != self.best(pod, &feasible, hosts, false).node.name
            && nominated.is_none()
        {
            self.ledger.record_diversion(pod, &host.node, &feasible);
        }
        self.ledger.record_binding(pod, &host.node);
        self.note(format_args!("{} is bound to {}", pod.name, host.node.name));
        let status = json!({"conditions": [], "nominatedNodeName": null});
        self.store.merge(
            PODS,
            &pod.name,
            json!({"spec": {"nodeName": host.node.name}, "status": status}),
        );
    }

    /// The filters that removing other pods would not change.
    pub fn suits(&self, host: &Host, pod: &Pod, hosts: &[Host]) -> bool {
        match self.app(pod).rule {
            Some(Rule::ZoneSpread) => {
                let counts = by_zone(hosts, pod, true);
                counts[host.node.zone] == counts.into_iter().flatten().min()
            }
            Some(Rule::OnePerHost | Rule::HostPort) => {
                host.pods.iter().all(|other| other.app != pod.app || other.node.is_none())
            }
            Some(Rule::Volume(zone)) => host.node.zone == zone,
            None => pod.home.iter().all(|home| *home == host.node.name),
        }
    }

    /// Whether the pod fits once some pods are gone. It may take the room that is kept for a pod
    /// of lower priority.
    pub fn has_room(&self, host: &Host, pod: &Pod, is_gone: impl Fn(&Pod) -> bool) -> bool {
        let app = self.app(pod);
        let others = host.pods.iter().filter(|it| it.name != pod.name && !is_gone(it));
        let others = others.filter(|it| it.node.is_some() || self.app(it).priority >= app.priority);
        fit(others.map(|other| self.app(other)).chain([app]), host.node.cpus)
    }

    /// Scores taints, spread, free room and balance, with the default weights.
    fn best<'a>(
        &self,
        pod: &Pod,
        feasible: &[&'a Host],
        hosts: &[Host],
        sees_taints: bool,
    ) -> &'a Host {
        let app = self.app(pod);
        let is_spread = app.is_service() && app.rule != Some(Rule::ZoneSpread);
        let in_zone = by_zone(hosts, pod, false);
        let zones = (0..ZONES.len()).filter(|zone| feasible.iter().any(|it| it.node.zone == *zone));
        let [host_weight, zone_weight] =
            [feasible.len(), zones.count()].map(|n| (n as f64 + 2.0).ln());
        // The default constraints have skews of 3 by host and 5 by zone, and each adds one less.
        let crowding = |host: &Host| {
            let by_host = host.siblings(pod, false) as f64 * host_weight;
            (by_host + in_zone[host.node.zone].unwrap_or(0) as f64 * zone_weight + 6.0).round()
        };
        let taints = |host: &Host| host.node.taints.iter().filter(|it| !pod.tolerates(it)).count();
        let most_taints = feasible.iter().map(|host| taints(host)).max().unwrap_or(0).max(1);
        let crowdings = feasible.iter().map(|host| crowding(host));
        let (least, most) =
            (crowdings.clone().fold(f64::MAX, f64::min), crowdings.fold(0.0, f64::max));
        let score = |host: &Host| {
            let bound = host.pods.iter().filter(|other| other.node.is_some());
            let [cpu, memory] = load(bound.map(|it| self.app(it)).chain([app]), host.node.cpus);
            let tainted = if sees_taints { taints(host) as f64 / most_taints as f64 } else { 0.0 };
            let spread = if is_spread { (most + least - crowding(host)) / most } else { 0.0 };
            let (free, balance) = (1.0 - (cpu + memory) / 2.0, 1.0 - (cpu - memory).abs() / 2.0);
            (100.0 * (3.0 * (1.0 - tainted) + 2.0 * spread + free + balance)) as i64
        };
        feasible.iter().max_by_key(|host| score(host)).unwrap()
    }

    /// Makes room on the node where the fewest and least important pods must go, if there is one.
    fn preempt(&mut self, pod: &Pod, full: &[&Host]) {
        let priority = |pod: &Pod| self.app(pod).priority;
        let is_lesser = |other: &Pod| other.node.is_some() && priority(other) < priority(pod);
        let mut nominated =
            full.iter().filter(|host| pod.nominated.as_ref() == Some(&host.node.name));
        if nominated.any(|host| host.pods.iter().any(|it| is_lesser(it) && it.deleted.is_some())) {
            return;
        }
        let options = full.iter().filter(|host| self.has_room(host, pod, is_lesser)).map(|host| {
            let mut victims: Vec<_> =
                host.pods.iter().filter(|it| is_lesser(it)).cloned().collect();
            victims.sort_by_key(|victim| (Reverse(priority(victim)), victim.serial));
            for spared in victims.clone() {
                let is_gone =
                    |it: &Pod| it.name != spared.name && victims.iter().any(|v| v.name == it.name);
                if self.has_room(host, pod, is_gone) {
                    victims.retain(|victim| victim.name != spared.name);
                }
            }
            (host.node.name.clone(), victims)
        });
        let choice = options
            .min_by_key(|(_, victims)| (victims.first().map(|it| priority(it)), victims.len()));
        let (node, victims) = choice.unzip();
        for victim in victims.into_iter().flatten().filter(|victim| victim.is_active()) {
            self.ledger.tally.preemptions += 1;
            self.delete_pod(&victim, &format!("{} preempts it", pod.name));
        }
        if !pod.is_unschedulable || pod.nominated != node {
            let refused = condition("PodScheduled", "False", "Unschedulable");
            self.set_status(pod, json!({"conditions": [refused], "nominatedNodeName": node}));
        }
    }
}
