//! Finding the pods that a selector matches, without asking about every pod.

use dovetail_solver::Requirements;
use rustc_hash::FxHashMap;

use super::{Cluster, PodRecord};

/// A cluster's pods by their labels. Each key is indexed when it is first asked for.
pub(crate) struct LabelIndex<'a> {
    cluster: &'a Cluster,
    /// By a label's key, and then by its value.
    labelled: FxHashMap<&'a str, FxHashMap<&'a str, Vec<&'a PodRecord>>>,
}

impl<'a> LabelIndex<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, labelled: FxHashMap::default() }
    }

    /// Some pods, among which are all that the selector matches.
    pub(crate) fn suspects(&mut self, selector: &'a Requirements) -> Vec<&'a PodRecord> {
        let pods = || self.cluster.pods.iter().map(|pod| &**pod);
        let listing = || {
            let present = selector.iter().filter(|requirement| !requirement.allows(None));
            present.filter_map(|it| Some((it.key(), it.listed_values()?)))
        };
        for (key, _) in listing() {
            self.labelled.entry(key).or_insert_with(|| {
                let mut by_value = FxHashMap::<_, Vec<_>>::default();
                for (value, pod) in pods().filter_map(|pod| Some((pod.labels.get(key)?, pod))) {
                    by_value.entry(value.as_str()).or_default().push(pod);
                }
                by_value
            });
        }
        let lists = listing().map(|(key, values)| {
            values.filter_map(|value| self.labelled[key].get(value)).collect::<Vec<_>>()
        });
        match lists.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(fewest) => fewest.into_iter().flatten().copied().collect(),
            None => pods().collect(),
        }
    }
}
