//! What becomes of a pod's preferences when it is moved to save money.
//!
//! It is left no worse off than it is now, and need be no better off. A preference that holds
//! becomes a rule. One that is broken no longer asks for more nodes than the pod's kind has today.

use dovetail_solver::{HOSTNAME, Labels, Requirements, Spread};
use rustc_hash::FxHashMap;

use crate::cluster::{Cluster, LabelIndex, Machine, PodRecord, PreferredSpread, Profile};

/// How well a running pod's preferences are met.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Standing {
    /// The weight of the heaviest node preference that its node meets.
    node_weight: Option<i32>,
    /// For each preferred term and then each preferred spread: how many other pods it selects in
    /// the pod's domain, if its node is in one.
    neighbours: Vec<Option<u32>>,
}

/// Counts the pods that preferences select, once for each distinct preference.
pub(super) struct Census<'a> {
    cluster: &'a Cluster,
    index: LabelIndex<'a>,
    /// By the address of a selector in an interned profile, and then by domain.
    counts: FxHashMap<*const Requirements, FxHashMap<&'a str, u32>>,
}

fn domain<'a>(machine: Machine<'a>, key: &str) -> Option<&'a str> {
    if key == HOSTNAME { Some(machine.name()) } else { machine.label(key) }
}

impl<'a> Census<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, index: LabelIndex::new(cluster), counts: FxHashMap::default() }
    }

    /// `None` for a pod with no preference.
    pub(super) fn standing(&mut self, pod: &'a PodRecord, node: Machine<'a>) -> Option<Standing> {
        let (profile, own) = (&*pod.profile, pod.name.namespace());
        let (cluster, mut neighbours) = (self.cluster, Vec::new());
        for term in profile.terms.iter().filter(|term| term.weight.is_some()) {
            let selects =
                |it: &PodRecord| term.selects(own, it.name.namespace(), &it.labels, cluster);
            neighbours.push(self.neighbours(pod, node, &term.key, &term.selector, selects));
        }
        for PreferredSpread { key, selector, .. } in &profile.preferred_spreads {
            let selects =
                |it: &PodRecord| it.name.namespace() == own && selector.matches(&it.labels);
            neighbours.push(self.neighbours(pod, node, key, selector, selects));
        }
        let met = profile.node_preferences.iter().filter(|(_, term)| term.matches(&node.labels()));
        let node_weight = met.map(|(weight, _)| *weight).max();
        (!neighbours.is_empty() || !profile.node_preferences.is_empty())
            .then_some(Standing { node_weight, neighbours })
    }

    fn neighbours(
        &mut self,
        pod: &PodRecord,
        node: Machine<'a>,
        key: &str,
        selector: &'a Requirements,
        selects: impl Fn(&PodRecord) -> bool,
    ) -> Option<u32> {
        let selects = |it: &PodRecord| !it.is_terminating() && selects(it);
        let address = std::ptr::from_ref(selector);
        if !self.counts.contains_key(&address) {
            let (machines, mut counts) = (&self.cluster.machines, FxHashMap::default());
            let selected = self.index.suspects(selector).into_iter().filter(|it| selects(it));
            for domain in selected.filter_map(|it| domain(machines.by_node_name(it.node()?)?, key))
            {
                *counts.entry(domain).or_default() += 1;
            }
            self.counts.insert(address, counts);
        }
        let count = self.counts[&address].get(domain(node, key)?).copied().unwrap_or(0);
        Some(count.saturating_sub(selects(pod).into()))
    }
}

impl Standing {
    /// Rewrites the preferences of a pod with these labels, so that they ask for what it has now.
    pub(super) fn preserve(&self, profile: &mut Profile, labels: &Labels) {
        profile.edit(|pod| pod.with_firm_preferences(true));
        profile
            .node_preferences
            .retain(|(weight, _)| self.node_weight.is_some_and(|it| *weight >= it));

        let (mut neighbours, mut caps) = (self.neighbours.iter().copied(), Vec::new());
        let mut cap = |key: &str, selector: &Requirements, others: u32, least: u32| {
            let max_skew = (others + u32::from(selector.matches(labels))).max(least);
            // With too few domains, the skew is counted from zero.
            let rule = Spread::new(key, max_skew, selector.clone()).with_min_domains(u32::MAX);
            let rule = rule.with_honor_node_affinity(false).preferred();
            caps.push(PreferredSpread {
                rule,
                key: key.into(),
                selector: selector.clone(),
                max_skew,
            });
        };
        profile.terms.retain(|term| {
            let Some(others) = term.weight.map(|_| neighbours.next().flatten().unwrap_or(0)) else {
                return true;
            };
            if term.repels && others > 0 && term.is_in_own_namespace() {
                cap(&term.key, &term.selector, others, 1);
            }
            term.repels == (others == 0)
        });
        for (spread, others) in profile.preferred_spreads.iter().zip(neighbours) {
            if let Some(others) = others {
                cap(&spread.key, &spread.selector, others, spread.max_skew);
            }
        }
        profile.preferred_spreads = caps;
    }
}
