//! Finds the selectors that match a pod without trying them all.

use rustc_hash::FxHashMap;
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
        frequency: impl Fn(&PodLabel<'p>) -> usize,
    ) -> Option<SmallVec<[PodLabel<'p>; 1]>> {
        let namespace = (*self.namespaces == Namespaces::Own).then_some(self.own_namespace);
        let needed = self.labels.iter().filter(|requirement| !requirement.allows(None));
        let choices = needed.filter_map(|requirement| {
            let values = requirement.listed_values()?;
            Some(values.map(|value| (namespace, requirement.key(), value)).collect())
        });
        choices.min_by_key(|labels: &SmallVec<_>| labels.iter().map(&frequency).sum::<usize>())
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

/// A namespace, if the selector has just one, then a label's key and value.
pub(crate) type PodLabel<'p> = (Option<&'p str>, &'p str, &'p str);

/// A pod's labels within its namespace and, if asked, also within none.
pub(crate) fn labels_of(pod: &Pod, crosses_namespaces: bool) -> impl Iterator<Item = PodLabel<'_>> {
    let scopes = [Some(pod.namespace.as_str()), None];
    let scopes = scopes.into_iter().take(1 + usize::from(crosses_namespaces));
    pod.labels.iter().flat_map(move |(key, value)| {
        scopes.clone().map(|scope| (scope, key.as_str(), value.as_str()))
    })
}

/// Entries indexed by a label that any pod they match must have.
pub(crate) struct SelectorIndex<'p, T> {
    by_label: FxHashMap<PodLabel<'p>, SmallVec<[T; 2]>>,
    unindexed: Vec<T>,
    crosses_namespaces: bool,
}

impl<T> Default for SelectorIndex<'_, T> {
    fn default() -> Self {
        Self { by_label: FxHashMap::default(), unindexed: Vec::new(), crosses_namespaces: false }
    }
}

impl<'p, T: Copy> SelectorIndex<'p, T> {
    pub fn insert(&mut self, selector: PodSelector<'p>, entry: T) {
        self.crosses_namespaces |= *selector.namespaces != Namespaces::Own;
        match selector.rarest_labels(|label| self.by_label.get(label).map_or(0, SmallVec::len)) {
            Some(keys) => {
                keys.into_iter().for_each(|at| self.by_label.entry(at).or_default().push(entry));
            }
            None => self.unindexed.push(entry),
        }
    }

    /// Every entry whose selector matches the pod, and possibly others. None comes twice.
    pub fn lookup(&self, pod: &'p Pod) -> impl Iterator<Item = T> {
        let labels = labels_of(pod, self.crosses_namespaces);
        let indexed = labels.filter_map(|label| self.by_label.get(&label)).flatten();
        indexed.chain(&self.unindexed).copied()
    }
}
