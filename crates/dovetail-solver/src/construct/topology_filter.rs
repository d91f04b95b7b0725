//! kube-scheduler's filters for spread, affinity and ports, applied to the next pod.

use smallvec::SmallVec;

use super::PartialSolution;
use crate::model::{AffinityRule, CounterId, Counts, Model, PodClass, Rules, SpreadRule};

/// The rule that keeps a pod out.
#[derive(Clone, Copy)]
pub(crate) enum Blocker<'m> {
    /// An anti-affinity, a host port or a spread over hosts: the counter is too high.
    Conflict(CounterId),
    /// The counter is zero.
    UnmetAffinity(CounterId),
    MaxSkew(&'m SpreadRule),
}

/// Where the next pod of a class may go. It is good until a pod is placed.
pub(crate) struct TopologyFilter<'d, 'm> {
    pub class: &'m PodClass,
    rules: &'m Rules,
    model: &'m Model<'m>,
    counts: &'d Counts,
    /// For each spread, the most that a domain may hold before the pod joins it.
    ceilings: SmallVec<[i64; 2]>,
}

impl<'d, 'm> TopologyFilter<'d, 'm> {
    pub fn new(partial: &'d PartialSolution<'m>, class: &'m PodClass, rules: &'m Rules) -> Self {
        let ceiling = |spread: &SpreadRule| {
            let counts = partial.counts.in_domains(spread.counter);
            let fewest = spread.domains.iter().map(|&domain| counts[domain]).min();
            let fewest = fewest.filter(|_| spread.domains.len() >= spread.min_domains as usize);
            i64::from(fewest.unwrap_or(0)) + i64::from(spread.max_skew)
                - i64::from(spread.counts_itself)
        };
        let ceilings = rules.spreads.iter().map(ceiling).collect();
        Self { class, rules, model: partial.model, counts: &partial.counts, ceilings }
    }

    /// How many of `wanted` pods can be placed before the domains must be looked at again.
    pub fn batch_size(&self, wanted: u32) -> u32 {
        let is_static = self.rules.spreads.is_empty() && self.rules.exclusions.is_empty();
        if is_static { wanted } else { wanted.min(1) }
    }

    /// The rule, if any, that closes a place's topology domains to the pod.
    pub fn domain_blocker(&self, place: usize) -> Option<Blocker<'m>> {
        let count = |counter: CounterId| {
            let domain = self.model.counters[counter].domain(place, &self.model.sets);
            domain.map_or(0, |domain| self.counts.in_domains(counter)[domain])
        };
        let mut spreads = self.rules.spreads.iter().zip(&self.ceilings);
        let skewed = spreads.find(|(spread, ceiling)| i64::from(count(spread.counter)) > **ceiling);
        let is_new = place < self.model.places.offers.len();
        skewed
            .map(|(spread, _)| Blocker::MaxSkew(spread))
            .or_else(|| {
                self.rules.exclusions.iter().copied().find(|&t| count(t) > 0).map(Blocker::Conflict)
            })
            .or_else(|| self.unmet_affinity(is_new, true, count))
    }

    /// The rule, if any, that closes a node to the pod.
    pub fn node_blocker(&self, node: usize) -> Option<Blocker<'m>> {
        let full = self.slack_on(node).find(|&(_, slack)| slack < 0);
        full.map(|(counter, _)| Blocker::Conflict(counter)).or_else(|| self.unmet_affinity_on(node))
    }

    /// How many pods, up to `most`, the rules per node let onto a node.
    pub fn admitted_to(&self, node: usize, most: u32) -> u32 {
        let mut admitted = i64::from(most);
        for (counter, slack) in self.slack_on(node) {
            if slack < 0 {
                return 0;
            }
            if self.class.adds_to(counter) {
                admitted = admitted.min(slack + 1);
            }
        }
        if self.unmet_affinity_on(node).is_some() { 0 } else { admitted as u32 }
    }

    /// How far below its cap each capped counter is.
    fn slack_on(&self, node: usize) -> impl Iterator<Item = (CounterId, i64)> {
        self.rules.caps.iter().map(move |cap| {
            let most = if node < self.model.free.len() { cap.on_existing } else { cap.on_new };
            (cap.counter, most - i64::from(self.counts.on_node(node, cap.counter)))
        })
    }

    fn unmet_affinity_on(&self, node: usize) -> Option<Blocker<'m>> {
        let is_new = node >= self.model.free.len();
        self.unmet_affinity(is_new, false, |counter| self.counts.on_node(node, counter))
    }

    fn unmet_affinity(
        &self,
        is_new: bool,
        per_domain: bool,
        count: impl Fn(CounterId) -> u32,
    ) -> Option<Blocker<'m>> {
        let binding = self
            .rules
            .affinities
            .iter()
            .filter(|affinity_rule| !(is_new && affinity_rule.is_met_on_new()));
        let binding = binding.filter(|affinity_rule| !self.is_first_of_its_kind(affinity_rule));
        let mut counters = binding.flat_map(|affinity_rule| affinity_rule.counters.iter().copied());
        let is_unmet = |&t: &CounterId| {
            self.model.counters[t].topology.is_some() == per_domain && count(t) == 0
        };
        counters.find(is_unmet).map(Blocker::UnmetAffinity)
    }

    fn is_first_of_its_kind(&self, affinity_rule: &AffinityRule) -> bool {
        affinity_rule.may_start
            && affinity_rule.counters.iter().all(|&counter| self.counts.total(counter) == 0)
    }
}
