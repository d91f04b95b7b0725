//! The rules that weigh a pod against other pods: spread, affinity and anti-affinity.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{PodAffinityTerm, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::selects_node;
use crate::world::object::resource::NAMESPACES;
use crate::world::object::strings;
use crate::world::{Key, Node, Pod, Store};

/// How many pods each value of one node label has.
pub(super) struct Counts<'a> {
    pub key: &'a str,
    pub by_domain: BTreeMap<&'a str, usize>,
}

impl<'a> Counts<'a> {
    pub fn of(key: &'a str, nodes: impl Iterator<Item = (&'a Node, usize)>) -> Self {
        let mut by_domain = BTreeMap::new();
        for (domain, pods) in nodes.filter_map(|(node, pods)| Some((node.label(key)?, pods))) {
            *by_domain.entry(domain).or_default() += pods;
        }
        Self { key, by_domain }
    }

    /// The count in a node's domain, if it has the label.
    pub fn at(&self, node: &Node) -> Option<usize> {
        Some(self.by_domain.get(node.label(self.key)?).copied().unwrap_or(0))
    }

    /// The pods that count for one of `pod`'s spread constraints.
    pub fn of_spread(store: &'a Store, pod: &Pod, spread: &'a TopologySpreadConstraint) -> Self {
        let selects =
            selector(pod, spread.label_selector.as_ref(), spread.match_label_keys.as_deref());
        let nodes = store.nodes().filter(|node| {
            (spread.node_affinity_policy.as_deref() == Some("Ignore") || selects_node(pod, node))
                && (spread.node_taints_policy.as_deref() != Some("Honor")
                    || node.is_tolerated_by(pod))
        });
        let counted = |other: &Pod| {
            other.key != pod.key
                && other.key.namespace == pod.key.namespace
                && other.is_active()
                && selects(other)
        };
        let count = |node: &Node| store.pods_on(&node.name).filter(|other| counted(other)).count();
        Self::of(&spread.topology_key, nodes.map(|node| (&**node, count(node))))
    }

    /// The pods that one of `pod`'s affinity or anti-affinity terms selects.
    pub fn of_term(store: &'a Store, pod: &Pod, term: &'a PodAffinityTerm) -> Self {
        let selects = term_selector(store, pod, term);
        let count = |node: &Node| store.pods_on(&node.name).filter(|other| selects(other)).count();
        Self::of(&term.topology_key, store.nodes().map(|node| (&**node, count(node))))
    }
}

/// What a pod's required rules, and those of others, make of each domain.
pub(super) struct Topology<'a> {
    /// Each with the most pods that the pod's domain may have already.
    spreads: Vec<(Counts<'a>, usize)>,
    affinities: Vec<Counts<'a>>,
    /// Whether it is the first of a group that is drawn to itself.
    is_first: bool,
    /// Labels, and their values.
    forbidden: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Topology<'a> {
    pub fn required(store: &'a Store, pod: &'a Pod) -> Self {
        let spreads = pod.fixed.spec.topology_spread_constraints.iter().flatten();
        let spreads = spreads.filter(|it| it.when_unsatisfiable == "DoNotSchedule").map(|spread| {
            let counts = Counts::of_spread(store, pod, spread);
            let has_domains =
                counts.by_domain.len() >= spread.min_domains.unwrap_or(1).unsigned_abs() as usize;
            let least = counts.by_domain.values().min().filter(|_| has_domains).unwrap_or(&0);
            let counts_itself = selector(pod, spread.label_selector.as_ref(), None)(pod);
            let most = (least + spread.max_skew.unsigned_abs() as usize)
                .saturating_sub(counts_itself.into());
            (counts, most)
        });

        let affinity = pod.fixed.spec.affinity.as_ref().and_then(|it| it.pod_affinity.as_ref());
        let terms =
            affinity.iter().flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
        let terms: Vec<_> = terms.flatten().collect();
        let affinities: Vec<_> =
            terms.iter().map(|term| Counts::of_term(store, pod, term)).collect();
        let is_first = affinities.iter().all(|counts| counts.by_domain.values().all(|it| *it == 0))
            && terms.iter().all(|term| term_selector(store, pod, term)(pod));

        let mut forbidden = BTreeSet::new();
        for term in pod.anti_affinity() {
            let Counts { key, by_domain } = Counts::of_term(store, pod, term);
            forbidden.extend(by_domain.into_iter().filter(|it| it.1 > 0).map(|it| (key, it.0)));
        }
        for other in store.repellers.values() {
            for term in
                other.anti_affinity().iter().filter(|it| term_selector(store, other, it)(pod))
            {
                let domain = store.node_of(other).and_then(|node| node.label(&term.topology_key));
                forbidden.extend(domain.map(|domain| (term.topology_key.as_str(), domain)));
            }
        }
        Self { spreads: spreads.collect(), affinities, is_first, forbidden }
    }

    pub fn allows(&self, node: &Node) -> bool {
        self.spreads.iter().all(|(counts, most)| counts.at(node).is_some_and(|it| it <= *most))
            && self
                .affinities
                .iter()
                .all(|it| it.at(node).is_some_and(|it| it > 0 || self.is_first))
            && self.forbidden.iter().all(|(key, value)| node.label(key) != Some(value))
    }
}

/// Selects by labels, among the pods that agree with `owner` on some `keys`.
fn selector<'a>(
    owner: &'a Pod,
    labels: Option<&LabelSelector>,
    keys: Option<&'a [String]>,
) -> impl Fn(&Pod) -> bool + use<'a> {
    let labels = labels.and_then(|labels| Selector::try_from(labels.clone()).ok());
    move |pod| {
        let agrees = |key| owner.labels.get(key).is_none_or(|own| pod.labels.get(key) == Some(own));
        labels.as_ref().is_some_and(|it| it.matches(&pod.labels))
            && keys.into_iter().flatten().all(agrees)
    }
}

fn term_selector<'a>(
    store: &'a Store,
    owner: &'a Pod,
    term: &'a PodAffinityTerm,
) -> impl Fn(&Pod) -> bool {
    let by_labels = selector(owner, term.label_selector.as_ref(), term.match_label_keys.as_deref());
    let namespaces = term.namespace_selector.clone().and_then(|it| Selector::try_from(it).ok());
    let listed = term.namespaces.as_deref().unwrap_or_default();
    move |pod| {
        let name = &*pod.key.namespace;
        let is_selected = |selector: &Selector| {
            let stored = store.get(NAMESPACES, &Key::cluster(name));
            let mut labels =
                stored.map(|it| strings(&it["metadata"]["labels"])).unwrap_or_default();
            labels.insert("kubernetes.io/metadata.name".into(), name.into());
            selector.matches(&labels)
        };
        let differs =
            |key| owner.labels.get(key).is_none_or(|own| pod.labels.get(key) != Some(own));
        by_labels(pod)
            && term.mismatch_label_keys.iter().flatten().all(differs)
            && match &namespaces {
                None if listed.is_empty() => pod.key.namespace == owner.key.namespace,
                selector => listed.iter().any(|it| it == name) || selector.iter().any(is_selected),
            }
    }
}
