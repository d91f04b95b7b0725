//! The nodes that a move or a part does not touch, summarised so that it stays a small problem.
//!
//! Such nodes matter only as topology domains, and for the owners whose pods they run. Those that
//! no rule can tell apart share a summary, and one closed node stands for it.

mod residents;

use std::{collections::BTreeSet, sync::Arc};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use self::residents::Residents;
use crate::{HOSTNAME, Labels, Node, Pod, Problem, Requirements, Resources, Taint, problem::Group};

#[derive(Clone)]
pub(crate) struct NodeSummaries<'p> {
    /// The labels that tell summaries apart.
    keys: BTreeSet<String>,
    residents: Arc<Residents<'p>>,
    identities: IndexSet<(Arc<Labels>, Vec<Taint>), FxBuildHasher>,
    summaries: Vec<Summary>,
}

#[derive(Clone, Default)]
struct Summary {
    nodes: usize,
    /// How many there are of each resident, by its number.
    pods: IndexMap<usize, u32, FxBuildHasher>,
}

impl<'p> NodeSummaries<'p> {
    pub fn new(problem: &'p Problem) -> Self {
        let (residents, mut keys) = (Arc::new(Residents::of(problem)), BTreeSet::new());
        for pod in residents.iter() {
            let terms = pod.affinities.iter().chain(&pod.anti_affinities).map(|term| &*term.key);
            let spreads = pod.spreads.iter().map(|spread| &*spread.key);
            keys.extend(terms.chain(spreads).filter(|key| *key != HOSTNAME));
            if !pod.spreads.is_empty() {
                let selectors = pod.node_terms.iter().chain([&pod.node_selector]);
                keys.extend(selectors.flat_map(Requirements::iter).map(|one| one.key()));
            }
        }
        let keys = keys.into_iter().chain(problem.zone_key.as_deref()).map(str::to_owned).collect();
        Self { keys, residents, identities: IndexSet::default(), summaries: Vec::new() }
    }

    pub fn summary_of(&mut self, node: &Node) -> usize {
        let label = |key: &String| Some((key.clone(), node.label(key)?.to_owned()));
        let labels = self.keys.iter().filter_map(label);
        let (summary, _) =
            self.identities.insert_full((Arc::new(labels.collect()), node.taints.clone()));
        self.summaries.resize_with(self.identities.len(), Summary::default);
        summary
    }

    /// Counts a node and its residents in its summary.
    pub fn add(&mut self, summary: usize, node: &Node) {
        let summary = &mut self.summaries[summary];
        summary.nodes += 1;
        for Group { pod, count } in &node.residents {
            let total = summary.pods.entry(self.residents.number_of(pod)).or_default();
            *total = total.saturating_add(*count);
        }
    }

    pub fn remove(&mut self, summary: usize, node: &Node) {
        self.summaries[summary].remove(node, &self.residents);
    }

    /// One closed node for each summary, leaving out the nodes in `without`. It has only the
    /// residents that could matter to these pods of the problem.
    pub fn placeholders<'a>(
        &self,
        without: impl Iterator<Item = (usize, &'a Node)>,
        pods: impl Iterator<Item = &'p Pod>,
    ) -> Vec<Node> {
        let noticed = self.residents.noticed_by(pods);
        let relevant = |summary: &Summary| {
            let pods = summary.pods.iter().map(|(&pod, &count)| (pod, count));
            Summary { nodes: summary.nodes, pods: pods.filter(|(pod, _)| noticed[*pod]).collect() }
        };
        let mut summaries: Vec<Summary> = self.summaries.iter().map(relevant).collect();
        without.for_each(|(summary, node)| summaries[summary].remove(node, &self.residents));
        let nonempty = summaries.into_iter().zip(&self.identities).filter(|(one, _)| one.nodes > 0);
        let placeholder =
            |(index, (summary, (labels, taints))): (usize, (Summary, &(_, Vec<_>)))| {
                let mut node =
                    Node::new(format!("(district {index})"), Arc::clone(labels), Resources::new());
                node.stands_for = summary.nodes;
                let pods = summary.pods.into_iter().filter(|(_, count)| *count > 0);
                let group = |(it, count)| Group { pod: Arc::clone(self.residents.pod(it)), count };
                node.residents = pods.map(group).collect();
                node.with_taints(taints.iter().cloned()).with_closed(true)
            };
        nonempty.enumerate().map(placeholder).collect()
    }
}

impl Summary {
    fn remove(&mut self, node: &Node, residents: &Residents) {
        self.nodes -= 1;
        for Group { pod, count } in &node.residents {
            if let Some(total) = self.pods.get_mut(&residents.number_of(pod)) {
                *total = total.saturating_sub(*count);
            }
        }
    }
}
