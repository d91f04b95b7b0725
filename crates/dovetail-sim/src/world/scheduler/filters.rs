//! Which nodes a pod may go to.

use std::rc::Rc;

use k8s_openapi::api::core::v1::{
    ContainerPort, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm,
};
use serde::Deserialize;

use super::topology::Topology;
use crate::world::object::resource::{VOLUME_CLAIMS, VOLUMES};
use crate::world::object::text;
use crate::world::{Key, Node, Pod, Store};

/// The filters for one pod, with what they need of the rest of the cluster.
pub(super) struct Filters<'a> {
    pub store: &'a Store,
    pub pod: &'a Pod,
    topology: Topology<'a>,
    /// Where its volumes can be mounted.
    volumes: Vec<NodeSelector>,
    /// The pods that wait for room that they have preempted, and that this one may not take.
    nominees: Vec<&'a Pod>,
}

impl<'a> Filters<'a> {
    pub fn new(store: &'a Store, pod: &'a Pod) -> Self {
        let claims = pod.fixed.spec.volumes.iter().flatten();
        let volumes = claims.filter_map(|volume| {
            let name = &volume.persistent_volume_claim.as_ref()?.claim_name;
            let claim = store.get(VOLUME_CLAIMS, &Key::new(&pod.key.namespace, name))?;
            let volume = store.get(VOLUMES, &Key::cluster(text(&claim["spec"]["volumeName"])))?;
            NodeSelector::deserialize(&volume["spec"]["nodeAffinity"]["required"]).ok()
        });
        let nominees = store
            .nominees
            .values()
            .map(Rc::as_ref)
            .filter(|other| other.key != pod.key && other.priority() >= pod.priority());
        let topology = Topology::required(store, pod);
        Self { store, pod, topology, volumes: volumes.collect(), nominees: nominees.collect() }
    }

    /// All but taints and room.
    pub fn suit(&self, node: &Node) -> bool {
        let is_taken = |port: &ContainerPort| {
            let mut used = self.store.pods_on(&node.name).flat_map(|other| host_ports(other));
            used.any(|used| used.host_port == port.host_port && protocol(used) == protocol(port))
        };
        selects_node(self.pod, node)
            && self.volumes.iter().all(|selector| selects(selector, node))
            && !host_ports(self.pod).any(is_taken)
            && self.topology.allows(node)
    }

    /// Whether the pod fits once some pods are `gone`.
    pub fn have_room(&self, node: &Node, gone: &[&Rc<Pod>]) -> bool {
        let requested = self.store.requested(&node.name);
        let nominees = self.nominees.iter().filter(|it| it.nominated.as_ref() == Some(&node.name));
        self.pod.requests().iter().filter(|(_, amount)| !amount.is_zero()).all(|(name, amount)| {
            let taken =
                nominees.clone().fold(requested.get(name), |sum, it| sum + it.requests().get(name));
            let taken = gone.iter().fold(taken, |sum, it| sum - it.requests().get(name));
            taken + amount <= node.allocatable.get(name)
        })
    }
}

fn host_ports(pod: &Pod) -> impl Iterator<Item = &ContainerPort> {
    let ports = pod.fixed.spec.containers.iter().flat_map(|it| it.ports.iter().flatten());
    ports.filter(|port| port.host_port.is_some_and(|port| port > 0))
}

fn protocol(port: &ContainerPort) -> &str {
    port.protocol.as_deref().unwrap_or("TCP")
}

/// Whether a pod's node selector and required node affinity allow a node.
pub(in crate::world) fn selects_node(pod: &Pod, node: &Node) -> bool {
    let spec = &pod.fixed.spec;
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required =
        affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    required.is_none_or(|selector| selects(selector, node))
        && spec.node_selector.iter().flatten().all(|(key, value)| node.label(key) == Some(value))
}

fn selects(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(|term| matches(term, node))
}

/// A term with nothing in it matches no node.
pub(super) fn matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let labels = term.match_expressions.iter().flatten().map(|it| holds(it, node.label(&it.key)));
    let fields = term.match_fields.iter().flatten().map(|it| holds(it, Some(&node.name)));
    let mut outcomes = fields.chain(labels).peekable();
    outcomes.peek().is_some() && outcomes.all(|holds| holds)
}

fn holds(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let is_listed = || values.iter().any(|listed| Some(listed.as_str()) == value);
    let order = || Some(value?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
    match requirement.operator.as_str() {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}
