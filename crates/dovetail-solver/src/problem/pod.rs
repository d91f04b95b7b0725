//! What a pod needs from a node.

use std::{fmt, hash::Hash, net::IpAddr, sync::Arc};

use super::instance_type::collect_labels;
use crate::{AffinityTerm, Labels, Requirements, Resources, Spread, Taint, Toleration};

/// Everything about a pod that bears on where it can run. It has no name: equal pods are
/// interchangeable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Pod {
    pub(crate) requests: Resources,
    pub(crate) namespace: String,
    pub(crate) namespace_labels: Arc<Labels>,
    pub(crate) labels: Labels,
    pub(crate) owner: Option<String>,
    pub(crate) priority: i32,
    pub(crate) node_selector: Requirements,
    pub(crate) node_terms: Vec<Requirements>,
    pub(crate) node_preferences: Vec<(i32, Requirements)>,
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) host_ports: Vec<HostPort>,
    pub(crate) volumes: Vec<Volume>,
    pub(crate) volume_topologies: Vec<Vec<Requirements>>,
    pub(crate) spreads: Vec<Spread>,
    pub(crate) affinities: Vec<AffinityTerm>,
    pub(crate) anti_affinities: Vec<AffinityTerm>,
    pub(crate) firm_preferences: bool,
    pub(crate) existing_only: bool,
    pub(crate) terminating: bool,
}

impl Pod {
    /// A pod with these requests. To count against a node's pod limit, it must request `pods: 1`.
    pub fn new(requests: Resources) -> Self {
        Self { requests, ..Self::default() }
    }

    /// Replaces the requests.
    #[must_use]
    pub fn with_requests(mut self, requests: Resources) -> Self {
        self.requests = requests;
        self
    }

    /// Sets the namespace.
    #[must_use]
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Sets the labels of its namespace, by which affinity terms may select that.
    #[must_use]
    pub fn with_namespace_labels(mut self, labels: impl Into<Arc<Labels>>) -> Self {
        self.namespace_labels = labels.into();
        self
    }

    /// Adds labels, by which spreads and affinity terms select the pod.
    #[must_use]
    pub fn with_labels(
        mut self,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.labels.append(&mut collect_labels(labels));
        self
    }

    /// Names what the pod is a replica of, within its namespace. The pods of one owner, residents
    /// included, are kept apart as far as the nodes that are bought anyway allow.
    #[must_use]
    pub fn with_owner(mut self, owner: impl Into<String>) -> Self {
        self.owner = Some(owner.into());
        self
    }

    /// Sets the priority. When not all pods can be placed, higher priorities go first.
    #[must_use]
    pub fn with_priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Sets what the node's labels must meet.
    #[must_use]
    pub fn with_node_selector(mut self, selector: impl Into<Requirements>) -> Self {
        self.node_selector = selector.into();
        self
    }

    /// Adds a term of required node affinity. The node must meet one of the terms, and a new node
    /// meets the earliest one possible.
    #[must_use]
    pub fn with_node_term(mut self, term: impl Into<Requirements>) -> Self {
        self.node_terms.push(term.into());
        self
    }

    /// Adds a term of preferred node affinity. The heaviest one that can be met is.
    #[must_use]
    pub fn with_node_preference(mut self, weight: i32, term: impl Into<Requirements>) -> Self {
        self.node_preferences.push((weight, term.into()));
        self
    }

    /// Sets the tolerations.
    #[must_use]
    pub fn with_tolerations(mut self, tolerations: impl IntoIterator<Item = Toleration>) -> Self {
        self.tolerations = tolerations.into_iter().collect();
        self
    }

    /// Adds a port that the pod opens on its node.
    #[must_use]
    pub fn with_host_port(mut self, port: HostPort) -> Self {
        self.host_ports.push(port);
        self
    }

    /// Adds a volume that counts against the node's attach limit.
    #[must_use]
    pub fn with_volume(mut self, volume: Volume) -> Self {
        self.volumes.push(volume);
        self
    }

    /// Adds where one volume can be reached from: the node must meet one of these terms. Unlike
    /// node affinity, this does not narrow the domains of a spread.
    #[must_use]
    pub fn with_volume_topology(mut self, terms: impl IntoIterator<Item = Requirements>) -> Self {
        self.volume_topologies.push(terms.into_iter().collect());
        self
    }

    /// Adds a topology spread constraint.
    #[must_use]
    pub fn with_spread(mut self, spread: Spread) -> Self {
        self.spreads.push(spread);
        self
    }

    /// Adds a term of pod affinity.
    #[must_use]
    pub fn with_affinity(mut self, term: AffinityTerm) -> Self {
        self.affinities.push(term);
        self
    }

    /// Adds a term of pod anti-affinity.
    #[must_use]
    pub fn with_anti_affinity(mut self, term: AffinityTerm) -> Self {
        self.anti_affinities.push(term);
        self
    }

    /// Marks a pod that would rather have no node than give up a preference. Its preferred spreads
    /// and pod terms all hold, and its node meets at least one of its node preferences.
    #[must_use]
    pub fn with_firm_preferences(mut self, firm: bool) -> Self {
        self.firm_preferences = firm;
        self
    }

    /// Marks a pod that may take room on an existing node, but never gets a new one.
    #[must_use]
    pub fn with_existing_only(mut self, existing_only: bool) -> Self {
        self.existing_only = existing_only;
        self
    }

    /// Marks a resident that is shutting down. Spreads no longer count it; all else still does.
    #[must_use]
    pub fn with_terminating(mut self, terminating: bool) -> Self {
        self.terminating = terminating;
        self
    }

    /// The pod's requests.
    pub fn requests(&self) -> &Resources {
        &self.requests
    }

    /// The pod's namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The pod's labels.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// What the node's labels must meet.
    pub fn node_selector(&self) -> &Requirements {
        &self.node_selector
    }

    /// The terms of required node affinity.
    pub fn node_terms(&self) -> &[Requirements] {
        &self.node_terms
    }

    /// The pod's tolerations.
    pub fn tolerations(&self) -> &[Toleration] {
        &self.tolerations
    }

    /// The pod's priority.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Whether the pod has any spread, affinity or anti-affinity, preferred ones included.
    pub fn has_topology_rules(&self) -> bool {
        !(self.spreads.is_empty() && self.affinities.is_empty() && self.anti_affinities.is_empty())
    }

    /// Whether the pod's selector, required node affinity and tolerations allow a node.
    pub fn accepts_node(&self, labels: &Labels, taints: &[Taint]) -> bool {
        self.node_selector.matches(labels)
            && (self.node_terms.is_empty() || self.node_terms.iter().any(|t| t.matches(labels)))
            && !taints.iter().any(|taint| taint.forbids(&self.tolerations))
    }

    /// The node preferences of which one must be met, if there are any.
    pub(crate) fn firm_node_terms(&self) -> impl Iterator<Item = &Requirements> {
        self.node_preferences.iter().filter(|_| self.firm_preferences).map(|(_, term)| term)
    }

    /// The namespace and name of the owner that the pod counts for.
    pub(crate) fn owner(&self) -> Option<(&str, &str)> {
        Some((&*self.namespace, self.owner.as_deref().filter(|_| !self.terminating)?))
    }

    /// All that decides where the pod may go, as opposed to whether it fits or comes first.
    pub(crate) fn constraints(&self) -> impl Hash + Eq {
        let Self {
            requests: _,
            priority: _,
            owner: _,
            namespace,
            namespace_labels,
            labels,
            node_selector,
            node_terms,
            node_preferences,
            tolerations,
            host_ports,
            volumes,
            volume_topologies,
            spreads,
            affinities,
            anti_affinities,
            firm_preferences,
            existing_only,
            terminating,
        } = self;
        (
            (namespace, namespace_labels, labels, firm_preferences, existing_only, terminating),
            (node_selector, node_terms, node_preferences, tolerations),
            (host_ports, volumes, volume_topologies, spreads, affinities, anti_affinities),
        )
    }
}

/// A port that a pod opens on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct HostPort {
    pub(crate) protocol: String,
    pub(crate) port: u16,
    /// `None` stands for every address.
    pub(crate) address: Option<IpAddr>,
}

impl HostPort {
    /// A port on every address of the node.
    pub fn new(protocol: impl Into<String>, port: u16) -> Self {
        Self { protocol: protocol.into(), port, address: None }
    }

    /// Narrows the port to one address, unless that is the unspecified one.
    #[must_use]
    pub fn with_address(mut self, address: IpAddr) -> Self {
        self.address = Some(address).filter(|address| !address.is_unspecified());
        self
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)?;
        self.address.map_or(Ok(()), |address| write!(f, " on {address}"))
    }
}

/// A volume that counts against a node's attach limit for its driver.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Volume {
    pub(crate) driver: String,
    pub(crate) shared_as: Option<String>,
}

impl Volume {
    /// A volume of which each pod has its own.
    pub fn own(driver: impl Into<String>) -> Self {
        Self { driver: driver.into(), shared_as: None }
    }

    /// A volume that counts once on a node, however many pods there name it.
    pub fn shared(driver: impl Into<String>, name: impl Into<String>) -> Self {
        Self { driver: driver.into(), shared_as: Some(name.into()) }
    }
}
