//! The pods on the nodes that a move does not touch, summed so that each move stays a small problem.
//!
//! Such nodes matter only as topology domains, and for the owners whose pods they run.
//! Those that no rule can tell apart form a district,
//! and one closed node stands for it.

use std::{collections::BTreeSet, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::{HOSTNAME, Labels, Node, Pod, Problem, Requirements, Resources, Taint, problem::Group};

#[derive(Clone)]
pub(super) struct Census {
    /// The labels that tell districts apart.
    keys: BTreeSet<String>,
    /// Whether any rule looks beyond a pod's own node.
    looks_afar: bool,
    sites: IndexSet<(Arc<Labels>, Vec<Taint>), FxBuildHasher>,
    districts: Vec<District>,
}

#[derive(Clone, Default)]
struct District {
    nodes: usize,
    pods: IndexMap<*const Pod, Group, FxBuildHasher>,
}

impl Census {
    pub fn new(problem: &Problem) -> Self {
        let residents = problem.nodes.iter().flat_map(|node| &node.residents);
        let pods = problem.groups.iter().chain(residents).map(|group| &group.pod);
        let (mut seen, mut keys) = (FxHashSet::default(), BTreeSet::new());
        let mut looks_afar = false;
        for pod in pods.chain(&problem.daemons).filter(|pod| seen.insert(Arc::as_ptr(pod))) {
            let terms = pod.affinities.iter().chain(&pod.anti_affinities).map(|term| &term.key);
            let spreads = pod.spreads.iter().map(|spread| &spread.key);
            let axes: Vec<&String> = terms.chain(spreads).filter(|key| *key != HOSTNAME).collect();
            // A pod with affinity to its own kind may start anywhere only if none runs elsewhere.
            looks_afar |= !(axes.is_empty() && pod.affinities.is_empty() && pod.spreads.is_empty());
            keys.extend(axes.into_iter().map(String::as_str));
            if !pod.spreads.is_empty() {
                let selectors = pod.node_terms.iter().chain([&pod.node_selector]);
                keys.extend(selectors.flat_map(Requirements::iter).map(|one| one.key()));
            }
        }
        let keys = keys.into_iter().chain(problem.zone_key.as_deref()).map(str::to_owned).collect();
        Self { keys, looks_afar, sites: IndexSet::default(), districts: Vec::new() }
    }

    pub fn district_of(&mut self, node: &Node) -> usize {
        let value = |key: &String| node.labels.get(key).or((key == HOSTNAME).then_some(&node.name));
        let labels = self.keys.iter().filter_map(|key| Some((key.clone(), value(key)?.clone())));
        let (district, _) =
            self.sites.insert_full((Arc::new(labels.collect()), node.taints.clone()));
        self.districts.resize_with(self.sites.len(), District::default);
        district
    }

    /// Counts a node and its residents in its district.
    pub fn add(&mut self, district: usize, node: &Node) {
        let district = &mut self.districts[district];
        district.nodes += 1;
        for Group { pod, count } in &node.residents {
            let none = || Group { pod: Arc::clone(pod), count: 0 };
            let group = district.pods.entry(Arc::as_ptr(pod)).or_insert_with(none);
            group.count = group.count.saturating_add(*count);
        }
    }

    pub fn remove(&mut self, district: usize, node: &Node) {
        self.districts[district].remove(node);
    }

    /// One closed node for each district, leaving out some of the districts' nodes. Unless a rule
    /// looks afar, it has only the pods of these owners.
    pub fn stand_ins<'a>(
        &self,
        without: impl Iterator<Item = (usize, &'a Node)>,
        owners: &FxHashSet<(&str, &str)>,
    ) -> Vec<Node> {
        let matters =
            |pod: &Pod| self.looks_afar || pod.owner().is_some_and(|o| owners.contains(&o));
        let excerpt = |district: &District| {
            let pods = district.pods.iter().filter(|(_, group)| matters(&group.pod));
            let pods = pods.map(|(&pod, group)| (pod, group.clone())).collect();
            District { nodes: district.nodes, pods }
        };
        let mut districts: Vec<District> = self.districts.iter().map(excerpt).collect();
        without.for_each(|(district, node)| districts[district].remove(node));
        let inhabited = districts.into_iter().zip(&self.sites).filter(|(one, _)| one.nodes > 0);
        let stand_in =
            |(index, (district, (labels, taints))): (usize, (District, &(_, Vec<_>)))| {
                let mut node =
                    Node::new(format!("(district {index})"), Arc::clone(labels), Resources::new());
                node.stands_for = district.nodes;
                node.residents =
                    district.pods.into_values().filter(|group| group.count > 0).collect();
                node.with_taints(taints.iter().cloned()).with_closed(true)
            };
        inhabited.enumerate().map(stand_in).collect()
    }
}

impl District {
    fn remove(&mut self, node: &Node) {
        self.nodes -= 1;
        for Group { pod, count } in &node.residents {
            if let Some(group) = self.pods.get_mut(&Arc::as_ptr(pod)) {
                group.count = group.count.saturating_sub(*count);
            }
        }
    }
}
