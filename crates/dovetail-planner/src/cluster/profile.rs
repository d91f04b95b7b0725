//! A pod's spec, translated for the solver as far as is possible without other objects.

use std::mem;

use dovetail_api::labels::{HOSTNAME, NODE_POOL};
use dovetail_requirements::canonical_key;
use dovetail_resources::{RequestsError, Resources};
use dovetail_solver::{HostPort, Labels, Pod, Requirement, Requirements, Spread};
use k8s_openapi::api::core::v1 as core;

use super::selectors::{self, NODE_NAME, different, label_selector, merge_label_keys, same};
use super::{Cluster, read_toleration};
use crate::annotations::steering::is_hold_toleration;

/// What the replicas of a workload have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Profile {
    /// The pod without its labels, volumes, affinity terms and preferences, which are resolved at
    /// each decision.
    pub base: Pod,
    pub terms: Vec<Term>,
    /// Each with its weight.
    pub node_preferences: Vec<(i32, Requirements)>,
    pub preferred_spreads: Vec<PreferredSpread>,
    pub spread_selectors: Vec<Requirements>,
    pub required_spreads: Vec<RequiredSpread>,
    pub has_host_ports: bool,
    pub restriction: Option<Restriction>,
    /// The first thing that could not be translated. The rest still was, as a bound pod needs it.
    pub error: Option<SpecError>,
}

/// A term of pod affinity or anti-affinity whose namespaces are still open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub repels: bool,
    pub key: String,
    pub selector: Requirements,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Requirements>,
    /// `None` for a required term.
    pub weight: Option<i32>,
}

/// A `ScheduleAnyway` spread, with the parts that the solver does not give back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PreferredSpread {
    pub rule: Spread,
    pub key: String,
    pub selector: Requirements,
    pub max_skew: u32,
}

/// What a `DoNotSchedule` spread asks for. The solver's own rule is in the profile's `base`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequiredSpread {
    pub key: String,
    pub selector: Requirements,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
}

/// Why a pod may take room on an existing node, but gets no new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Restriction {
    NamesNodes,
    AvoidsPools,
    BackingOff,
}

/// What keeps a pod from being planned for at all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SpecError {
    ResourceClaims,
    Unreadable { field: &'static str, problem: String },
}

impl Term {
    pub(crate) fn is_in_own_namespace(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }

    /// Whether the term of a pod in namespace `own` is about a pod of this namespace and labels.
    pub(crate) fn selects(
        &self,
        own: &str,
        namespace: &str,
        labels: &Labels,
        cluster: &Cluster,
    ) -> bool {
        let is_selected = |selector: &Requirements| {
            selector.matches(cluster.namespaces.get(namespace).map_or(&Labels::new(), |it| it))
        };
        let looks_in = (self.is_in_own_namespace() && namespace == own)
            || self.namespaces.iter().any(|listed| listed == namespace)
            || self.namespace_selector.as_ref().is_some_and(is_selected);
        looks_in && self.selector.matches(labels)
    }
}

impl RequiredSpread {
    /// As in kube-scheduler, an empty selector counts no pods.
    pub(crate) fn selects(&self, labels: &Labels) -> bool {
        !self.selector.is_empty() && self.selector.matches(labels)
    }

    fn rule(&self) -> Spread {
        Spread::new(&self.key, self.max_skew, self.selector.clone())
            .with_min_domains(self.min_domains)
            .with_honor_node_affinity(self.honors_node_affinity)
            .with_honor_taints(self.honors_taints)
    }
}

impl Profile {
    pub(super) fn new(
        namespace: &str,
        labels: &Labels,
        spec: &core::PodSpec,
        requests: Result<Resources, RequestsError>,
    ) -> Self {
        let mut profile = Self::default();
        let requests = requests.map_err(|error| error.to_string());
        let requests = profile.check("resources", requests).unwrap_or_default();
        profile.base =
            Pod::new(requests).with_namespace(namespace).with_priority(spec.priority.unwrap_or(0));
        profile.read_node_rules(spec);
        profile.read_tolerations(spec);
        profile.read_host_ports(spec);
        profile.read_spreads(spec, labels);
        profile.read_terms(spec, labels);
        if spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()) {
            profile.error.get_or_insert(SpecError::ResourceClaims);
        }
        profile
    }

    /// Every selector by which the pod looks at other pods.
    pub(crate) fn selectors(&self) -> impl Iterator<Item = &Requirements> {
        self.spread_selectors.iter().chain(self.terms.iter().map(|term| &term.selector))
    }

    /// Its required terms of pod affinity.
    pub(crate) fn affinities(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| !term.repels && term.weight.is_none())
    }

    /// Its required terms of pod anti-affinity.
    pub(crate) fn anti_affinities(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| term.repels && term.weight.is_none())
    }

    /// The keys of its required rules over domains that are larger than a node.
    pub(crate) fn domain_keys(&self) -> impl Iterator<Item = &str> {
        let terms = self.terms.iter().filter(|term| term.weight.is_none()).map(|term| &*term.key);
        terms.chain(self.required_spreads.iter().map(|it| &*it.key)).filter(|key| *key != HOSTNAME)
    }

    /// Whether the pod, once bound, keeps others out of its domain.
    pub(crate) fn repels_newcomers(&self) -> bool {
        self.anti_affinities().next().is_some()
    }

    /// Whether it has required pod affinity.
    pub(crate) fn has_affinity(&self) -> bool {
        self.affinities().next().is_some()
    }

    /// Whether other pods can rule a node out for it.
    pub(crate) fn depends_on_others(&self) -> bool {
        self.has_host_ports
            || !self.required_spreads.is_empty()
            || self.terms.iter().any(|term| term.weight.is_none())
    }

    pub(crate) fn edit(&mut self, change: impl FnOnce(Pod) -> Pod) {
        self.base = change(mem::take(&mut self.base));
    }

    /// The value, or `None` once the problem is on record.
    fn check<T>(&mut self, field: &'static str, result: Result<T, String>) -> Option<T> {
        result
            .map_err(|problem| self.error.get_or_insert(SpecError::Unreadable { field, problem }))
            .ok()
    }

    fn read_node_rules(&mut self, spec: &core::PodSpec) {
        const FIELD: &str = "affinity.nodeAffinity";
        let selector =
            Requirements::from_labels(spec.node_selector.iter().flatten()).with_canonical_keys();
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required =
            affinity.and_then(|a| a.required_during_scheduling_ignored_during_execution.as_ref());
        let terms = required.and_then(|required| {
            let terms = selectors::node_terms(required).and_then(|terms| match terms.is_empty() {
                true => Err("it has no term with an expression, so it matches no node".to_owned()),
                false => Ok(terms),
            });
            self.check(FIELD, terms)
        });
        let terms = terms.unwrap_or_default();

        self.restriction = restriction(&selector, &terms);
        self.edit(|pod| {
            terms.into_iter().fold(pod.with_node_selector(selector), Pod::with_node_term)
        });

        let preferred =
            affinity.and_then(|a| a.preferred_during_scheduling_ignored_during_execution.as_ref());
        for preference in preferred.into_iter().flatten() {
            let term = self.check(FIELD, selectors::node_term(&preference.preference));
            if let Some(term) = term.filter(|term| !term.is_empty()) {
                self.node_preferences.push((preference.weight, term));
            }
        }
    }

    fn read_tolerations(&mut self, spec: &core::PodSpec) {
        let tolerations: Vec<_> = (spec.tolerations.iter().flatten())
            .filter(|toleration| !is_hold_toleration(toleration))
            .filter_map(|toleration| self.check("tolerations", read_toleration(toleration)))
            .collect();
        self.edit(|pod| pod.with_tolerations(tolerations));
    }

    /// Sidecars hold their ports for as long as the pod runs; other init containers do not.
    fn read_host_ports(&mut self, spec: &core::PodSpec) {
        let sidecars = (spec.init_containers.iter().flatten())
            .filter(|container| container.restart_policy.as_deref() == Some("Always"));
        let containers = spec.containers.iter().chain(sidecars);
        for port in containers.flat_map(|container| container.ports.iter().flatten()) {
            let on_host_network = (spec.host_network == Some(true)).then_some(port.container_port);
            let number = port.host_port.filter(|&number| number != 0).or(on_host_network);
            if let Some(port) =
                number.and_then(|number| self.check("ports", host_port(port, number)))
            {
                self.has_host_ports = true;
                self.edit(|pod| pod.with_host_port(port));
            }
        }
    }

    fn read_spreads(&mut self, spec: &core::PodSpec, labels: &Labels) {
        for constraint in spec.topology_spread_constraints.iter().flatten() {
            let read = spread(constraint, labels);
            let Some(spread) = self.check("topologySpreadConstraints", read) else { continue };
            self.spread_selectors.push(spread.selector.clone());
            if constraint.when_unsatisfiable == "DoNotSchedule" {
                self.edit(|pod| pod.with_spread(spread.rule()));
                self.required_spreads.push(spread);
            } else {
                let rule = spread.rule().preferred();
                let RequiredSpread { key, selector, max_skew, .. } = spread;
                self.preferred_spreads.push(PreferredSpread { rule, key, selector, max_skew });
            }
        }
    }

    fn read_terms(&mut self, spec: &core::PodSpec, labels: &Labels) {
        let Some(affinity) = &spec.affinity else { return };
        let attracting = affinity.pod_affinity.iter().map(|terms| {
            let required = &terms.required_during_scheduling_ignored_during_execution;
            let preferred = &terms.preferred_during_scheduling_ignored_during_execution;
            ("affinity.podAffinity", false, required, preferred)
        });
        let repelling = affinity.pod_anti_affinity.iter().map(|terms| {
            let required = &terms.required_during_scheduling_ignored_during_execution;
            let preferred = &terms.preferred_during_scheduling_ignored_during_execution;
            ("affinity.podAntiAffinity", true, required, preferred)
        });
        for (field, repels, required, preferred) in attracting.chain(repelling) {
            let required = required.iter().flatten().map(|written| (written, None));
            let preferred =
                preferred.iter().flatten().map(|w| (&w.pod_affinity_term, Some(w.weight)));
            for (written, weight) in required.chain(preferred) {
                let term = self.check(field, term(written, labels, repels, weight));
                self.terms.extend(term);
            }
        }
    }
}

fn restriction(selector: &Requirements, terms: &[Requirements]) -> Option<Restriction> {
    // A rule that only excludes some names is met by any new node.
    let names_nodes = |rules: &Requirements| {
        let mut named = [HOSTNAME, NODE_NAME].into_iter().filter_map(|key| rules.get(key));
        named.any(|requirement| requirement.listed_values().is_some())
    };
    let avoids_pools =
        |term: &Requirements| term.get(NODE_POOL) == Some(&Requirement::absent(NODE_POOL));
    if !terms.is_empty() && terms.iter().all(avoids_pools) {
        Some(Restriction::AvoidsPools)
    } else if names_nodes(selector) || (!terms.is_empty() && terms.iter().all(names_nodes)) {
        Some(Restriction::NamesNodes)
    } else {
        None
    }
}

fn host_port(port: &core::ContainerPort, number: i32) -> Result<HostPort, String> {
    let number = u16::try_from(number).map_err(|_| format!("{number} is not a port number"))?;
    let protocol = port.protocol.as_deref().filter(|protocol| !protocol.is_empty());
    let on_every_address = HostPort::new(protocol.unwrap_or("TCP"), number);
    match port.host_ip.as_deref().unwrap_or_default() {
        "" => Ok(on_every_address),
        address => (address.parse().map(|address| on_every_address.with_address(address)))
            .map_err(|_| format!("hostIP {address:?} is not an IP address")),
    }
}

/// The constraint as it would be if it were required.
fn spread(
    constraint: &core::TopologySpreadConstraint,
    labels: &Labels,
) -> Result<RequiredSpread, String> {
    let positive = |field: &str, number: i32| match u32::try_from(number) {
        Ok(number @ 1..) => Ok(number),
        _ => Err(format!("{field} must be at least 1, not {number}")),
    };
    let honors = |field: &str, policy: Option<&str>, default: bool| match policy {
        None => Ok(default),
        Some("Honor") => Ok(true),
        Some("Ignore") => Ok(false),
        Some(other) => Err(format!("{field} must be Honor or Ignore, not {other:?}")),
    };
    let mut selector = label_selector(constraint.label_selector.as_ref())?;
    merge_label_keys(&mut selector, labels, constraint.match_label_keys.as_deref(), same);

    let (affinity, taints) = (&constraint.node_affinity_policy, &constraint.node_taints_policy);
    let spread = RequiredSpread {
        key: topology_key(&constraint.topology_key)?.to_owned(),
        selector,
        max_skew: positive("maxSkew", constraint.max_skew)?,
        min_domains: positive("minDomains", constraint.min_domains.unwrap_or(1))?,
        honors_node_affinity: honors("nodeAffinityPolicy", affinity.as_deref(), true)?,
        honors_taints: honors("nodeTaintsPolicy", taints.as_deref(), false)?,
    };
    match constraint.when_unsatisfiable.as_str() {
        "DoNotSchedule" | "ScheduleAnyway" => Ok(spread),
        other => {
            Err(format!("whenUnsatisfiable must be DoNotSchedule or ScheduleAnyway, not {other:?}"))
        }
    }
}

fn term(
    written: &core::PodAffinityTerm,
    labels: &Labels,
    repels: bool,
    weight: Option<i32>,
) -> Result<Term, String> {
    let mut selector = label_selector(written.label_selector.as_ref())?;
    merge_label_keys(&mut selector, labels, written.match_label_keys.as_deref(), same);
    merge_label_keys(&mut selector, labels, written.mismatch_label_keys.as_deref(), different);
    let namespace_selector = written.namespace_selector.as_ref().map(|s| label_selector(Some(s)));
    Ok(Term {
        repels,
        key: topology_key(&written.topology_key)?.to_owned(),
        selector,
        namespaces: written.namespaces.clone().unwrap_or_default(),
        namespace_selector: namespace_selector.transpose()?,
        weight,
    })
}

fn topology_key(written: &str) -> Result<&str, String> {
    match written {
        "" => Err("topologyKey is empty".to_owned()),
        key => Ok(canonical_key(key)),
    }
}
