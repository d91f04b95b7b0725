//! Finds the selectors that match a pod without trying them all.

use std::{cmp, hash::BuildHasher};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::{AffinityTerm, HOSTNAME, Pod, Requirements, problem::Namespaces};

/// Some pods of some namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodSelector<'p> {
    pub labels: &'p Requirements,
    namespaces: &'p Namespaces,
    /// The owner's namespace, where that is what `namespaces` refers to.
    own_namespace: &'p str,
}

impl<'p> PodSelector<'p> {
    pub fn in_own_namespace(owner: &'p Pod, labels: &'p Requirements) -> Self {
        Self { labels, namespaces: &Namespaces::Own, own_namespace: &owner.namespace }
    }

    pub fn of_term(owner: &'p Pod, term: &'p AffinityTerm) -> Self {
        match &term.namespaces {
            Namespaces::Own => Self::in_own_namespace(owner, &term.selector),
            namespaces => Self { labels: &term.selector, namespaces, own_namespace: "" },
        }
    }

    /// The selectors by which a pod's rules can be about pods on other nodes than its own.
    pub fn across_nodes(pod: &'p Pod) -> impl Iterator<Item = Self> {
        let anti_affinities = pod.anti_affinities.iter().filter(|term| term.key != HOSTNAME);
        let terms = pod.affinities.iter().chain(anti_affinities);
        let spreads = pod.spreads.iter().map(|it| Self::in_own_namespace(pod, &it.selector));
        terms.map(|term| Self::of_term(pod, term)).chain(spreads)
    }

    /// Labels of which every pod that it matches has one, if there are such: those with the least
    /// total `frequency`.
    pub fn rarest_labels(
        self,
        frequency: impl Fn(&PodLabel) -> usize,
    ) -> Option<SmallVec<[PodLabel; 1]>> {
        let namespace = (*self.namespaces == Namespaces::Own).then_some(self.own_namespace);
        let needed = self.labels.iter().filter(|requirement| !requirement.allows(None));
        let choices = needed.filter_map(|requirement| {
            let values = requirement.listed_values()?;
            Some(values.map(|value| PodLabel::new(namespace, requirement.key(), value)).collect())
        });
        // Most selectors leave no choice, and then nothing is looked up.
        let total = |labels: &SmallVec<_>| labels.iter().map(&frequency).sum::<usize>();
        choices.reduce(|best, next| cmp::min_by_key(best, next, total))
    }

    pub fn matches(&self, pod: &Pod) -> bool {
        let in_namespace = match self.namespaces {
            Namespaces::Own => pod.namespace == self.own_namespace,
            Namespaces::Listed(names) => names.contains(&pod.namespace),
            Namespaces::Selected(selector, names) => {
                selector.matches(&pod.namespace_labels) || names.contains(&pod.namespace)
            }
            Namespaces::All => true,
        };
        in_namespace && self.labels.matches(&pod.labels)
    }
}

/// The hash of a label. Two labels may have the same, so it can only rule pods out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PodLabel(u64);

impl PodLabel {
    /// With a namespace if the selector has just one.
    fn new(namespace: Option<&str>, key: &str, value: &str) -> Self {
        Self(FxBuildHasher.hash_one((namespace, key, value)))
    }
}

/// A pod's labels within its namespace and, if asked, also within none.
pub(crate) fn labels_of(pod: &Pod, crosses_namespaces: bool) -> impl Iterator<Item = PodLabel> {
    let scopes = [Some(pod.namespace.as_str()), None];
    let scopes = scopes.into_iter().take(1 + usize::from(crosses_namespaces));
    pod.labels
        .iter()
        .flat_map(move |(key, value)| scopes.clone().map(|scope| PodLabel::new(scope, key, value)))
}

/// Entries indexed by a label that any pod they match must have.
pub(crate) struct SelectorIndex<T> {
    by_label: FxHashMap<PodLabel, SmallVec<[T; 2]>>,
    unindexed: Vec<T>,
    crosses_namespaces: bool,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { by_label: FxHashMap::default(), unindexed: Vec::new(), crosses_namespaces: false }
    }
}

impl<T: Copy> SelectorIndex<T> {
    pub fn insert(&mut self, selector: PodSelector<'_>, entry: T) {
        self.crosses_namespaces |= *selector.namespaces != Namespaces::Own;
        match selector.rarest_labels(|label| self.by_label.get(label).map_or(0, SmallVec::len)) {
            Some(keys) => {
                keys.into_iter().for_each(|at| self.by_label.entry(at).or_default().push(entry));
            }
            None => self.unindexed.push(entry),
        }
    }

    /// Every entry whose selector matches the pod, and possibly others or repeats.
    pub fn lookup(&self, pod: &Pod) -> impl Iterator<Item = T> {
        let labels = labels_of(pod, self.crosses_namespaces);
        let indexed = labels.filter_map(|label| self.by_label.get(&label)).flatten();
        indexed.chain(&self.unindexed).copied()
    }
}
