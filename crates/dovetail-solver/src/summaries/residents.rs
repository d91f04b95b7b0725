//! Which of a problem's pods others could notice from another node, found without trying them all.

use std::{hash::BuildHasher, sync::Arc};

use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{
    HOSTNAME, Pod, Problem,
    model::{PodLabel, PodSelector, SelectorIndex, labels_of},
};

/// The distinct pods that run on a problem's nodes or could come to, each with a number.
pub(super) struct Residents<'p> {
    by_address: IndexMap<usize, &'p Arc<Pod>, FxBuildHasher>,
    /// By the owner's hash.
    by_owner: FxHashMap<u64, SmallVec<[usize; 2]>>,
    by_label: FxHashMap<PodLabel, SmallVec<[usize; 2]>>,
    /// By their required anti-affinity terms that reach beyond a node.
    repelling: SelectorIndex<usize>,
}

impl<'p> Residents<'p> {
    pub fn of(problem: &'p Problem) -> Self {
        let running = problem.nodes.iter().flat_map(|node| &node.residents);
        let pods = problem.groups.iter().chain(running).map(|it| &it.pod).chain(&problem.daemons);
        let by_address = pods.map(|pod| (Arc::as_ptr(pod).addr(), pod)).collect();
        let (by_owner, by_label, repelling) = Default::default();
        let mut all = Self { by_address, by_owner, by_label, repelling };
        let has_selectors = all.iter().any(|pod| PodSelector::across_nodes(pod).next().is_some());
        for (number, &pod) in all.by_address.values().enumerate() {
            if let Some(owner) = owner_hash(pod) {
                all.by_owner.entry(owner).or_default().push(number);
            }
            for label in labels_of(pod, true).take_while(|_| has_selectors) {
                all.by_label.entry(label).or_default().push(number);
            }
            for term in &pod.anti_affinities {
                if term.key != HOSTNAME && term.weight.is_none() {
                    all.repelling.insert(PodSelector::of_term(pod, term), number);
                }
            }
        }
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &'p Pod> {
        self.by_address.values().map(|&pod| &**pod)
    }

    pub fn number_of(&self, pod: &Arc<Pod>) -> usize {
        self.by_address.get_index_of(&Arc::as_ptr(pod).addr()).expect("a pod of the problem")
    }

    pub fn pod(&self, number: usize) -> &'p Arc<Pod> {
        self.by_address[number]
    }

    /// Those that share an owner with one of these pods, that its rules select or whose rules
    /// select it, and possibly others.
    pub fn noticed_by(&self, pods: impl Iterator<Item = &'p Pod>) -> FixedBitSet {
        let mut noticed = FixedBitSet::with_capacity(self.by_address.len());
        let (mut owners, mut labels) = (FxHashSet::default(), FxHashSet::default());
        let having = |label: &PodLabel| self.by_label.get(label).map_or(&[][..], |it| it);
        for pod in pods {
            owners.extend(owner_hash(pod));
            noticed.extend(self.repelling.lookup(pod));
            for selector in PodSelector::across_nodes(pod) {
                let Some(rarest) = selector.rarest_labels(|label| having(label).len()) else {
                    noticed.insert_range(..);
                    return noticed;
                };
                labels.extend(rarest);
            }
        }
        noticed.extend(labels.iter().flat_map(having).copied());
        noticed.extend(owners.iter().filter_map(|it| self.by_owner.get(it)).flatten().copied());
        noticed
    }
}

fn owner_hash(pod: &Pod) -> Option<u64> {
    pod.owner().map(|owner| FxBuildHasher.hash_one(owner))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AffinityTerm, Requirement, Requirements, Spread};

    #[test]
    fn a_pod_notices_its_siblings_and_those_that_rules_across_nodes_tie_it_to() {
        let app = |name| Pod::default().with_namespace("a").with_labels([("app", name)]);
        let of = |name| Requirements::from_labels([("app", name)]);
        let term = |key, name| AffinityTerm::new(key, of(name));
        let residents = [
            app("db"),
            app("db").with_namespace("b"),
            app("old").with_owner("web"),
            app("far").with_anti_affinity(term("zone", "web")),
            app("near").with_anti_affinity(term(HOSTNAME, "web")),
        ];
        let any_app = Spread::new("zone", 1, Requirement::exists("app"));
        for (pod, expected) in [
            (app("api"), vec![]),
            (app("api").with_owner("web"), vec![2]),
            (app("web"), vec![3]),
            (app("api").with_spread(Spread::new("zone", 1, of("db"))), vec![0]),
            (app("api").with_affinity(term(HOSTNAME, "db").in_all_namespaces()), vec![0, 1]),
            (app("api").with_anti_affinity(term("zone", "db").preferred(1)), vec![0]),
            (app("api").with_anti_affinity(term(HOSTNAME, "db")), vec![]),
            (app("api").with_spread(any_app), vec![0, 1, 2, 3, 4]),
        ] {
            let mut problem = Problem::new();
            for resident in &residents {
                problem.add_pods(resident.clone(), 0);
            }
            let group = problem.add_pods(pod, 1);
            let mut noticed = Residents::of(&problem).noticed_by([problem.pod(group)].into_iter());
            noticed.remove(group.index());
            assert_eq!(Vec::from_iter(noticed.ones()), expected, "{:?}", problem.pod(group));
        }
    }
}
