//! A pod's constraints, as conditions on counters.

use std::{cmp::Reverse, ptr, rc::Rc, sync::Arc};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{
    CounterId, CounterKind, Dimensions, NetAllocatables, PlaceSets, Places, SetId,
    TopologyCounters,
    counters::{TopologyDomains, on_every_address, topology_of},
    selector_index::PodSelector,
};
use crate::{AffinityTerm, HOSTNAME, Pod, PreferencePolicy, Spread, problem::Group};

/// The most that a counter per node may be before the pod joins the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeCap {
    pub counter: CounterId,
    pub on_existing: i64,
    /// Leaves room for the daemons that a new node's count omits.
    pub on_new: i64,
}

/// A topology spread constraint that is counted per domain.
#[derive(Clone, Debug)]
pub(crate) struct SpreadRule {
    pub counter: CounterId,
    pub max_skew: u32,
    pub min_domains: u32,
    /// The domains that have an eligible node, or could get one in this plan.
    pub domains: Rc<[usize]>,
    pub counts_itself: bool,
}

/// Affinity: each of these counters must be above zero where the pod goes.
#[derive(Clone, Debug)]
pub(crate) struct AffinityRule {
    pub counters: Vec<CounterId>,
    /// Whether the pod may go anywhere while the counters count nobody, as the first of its kind.
    pub may_start: bool,
    /// The offers on which a daemon meets the affinity, if the pod has been confined to them.
    pub met_by_daemon: Option<SetId>,
}

impl AffinityRule {
    /// Whether it holds on every new node that the pod may have.
    pub fn is_met_on_new(&self) -> bool {
        self.met_by_daemon.is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub caps: Vec<NodeCap>,
    /// Anti-affinity: counters per domain that must be zero.
    pub exclusions: Vec<CounterId>,
    pub spreads: Vec<SpreadRule>,
    pub affinities: Vec<AffinityRule>,
    /// The places lost to daemons, by the counter that they count towards. Kept only to explain.
    pub daemon_conflicts: Vec<(CounterId, SetId)>,
}

impl Rules {
    pub fn extend(&mut self, other: &Self) {
        self.caps.extend(&other.caps);
        self.exclusions.extend(&other.exclusions);
        self.spreads.extend(other.spreads.iter().cloned());
        self.affinities.extend(other.affinities.iter().cloned());
    }

    pub fn counters(&self) -> impl Iterator<Item = CounterId> {
        let capped = self.caps.iter().map(|cap| cap.counter);
        let spread = self.spreads.iter().map(|spread| spread.counter);
        capped.chain(spread).chain(self.exclusions.iter().copied()).chain(self.needed())
    }

    pub fn needed(&self) -> impl Iterator<Item = CounterId> {
        self.affinities.iter().flat_map(|affinity_rule| affinity_rule.counters.iter().copied())
    }
}

/// One constraint of a pod, with the counters that it reads.
pub(super) enum Clause<'p> {
    Exclude(CounterId),
    Affinity(Vec<CounterId>),
    Spread(&'p Spread, CounterId, SetId),
}

/// A pod's constraints. Preferences are in the order in which they are given up.
#[derive(Default)]
pub(super) struct Clauses<'p> {
    pub required: Vec<Clause<'p>>,
    pub preferred_terms: Vec<Clause<'p>>,
    pub preferred_spreads: Vec<Clause<'p>>,
}

/// Turns pods' constraints into rules, in two rounds: [`register`](Self::register) every pod, then
/// [`count_others`](Self::count_others), then [`apply`](Self::apply) each clause.
pub(super) struct RuleCompiler<'a, 'p> {
    pub places: &'a Places<'p>,
    pub dimensions: &'a Dimensions<'p>,
    pub allocatables: &'a NetAllocatables,
    pub sets: &'a mut PlaceSets<'p>,
    pub counters: TopologyCounters<'p>,
    /// The existing nodes, and the offers that some pending pod could be given.
    pub possible: SetId,
    pub domains: FxHashMap<TopologyDomains<'p>, Rc<[usize]>>,
}

impl<'p> RuleCompiler<'_, 'p> {
    pub fn register(&mut self, pod: &'p Pod, policy: PreferencePolicy) -> Clauses<'p> {
        let mut clauses = Clauses::default();
        let required =
            |terms: &'p [AffinityTerm]| terms.iter().filter(|term| term.weight.is_none());

        self.register_anti_affinity(pod, |_| true);
        clauses
            .required
            .extend(required(&pod.anti_affinities).map(|term| self.anti_affinity(pod, term)));
        let affinity_terms: Vec<&AffinityTerm> = required(&pod.affinities).collect();
        clauses
            .required
            .extend((!affinity_terms.is_empty()).then(|| self.affinity(pod, &affinity_terms)));
        for spread in pod.spreads.iter().filter(|spread| !spread.preferred) {
            clauses.required.push(self.spread(pod, spread));
        }
        for port in &pod.host_ports {
            let clashes = match port.address {
                None => vec![CounterKind::HostPortAnyAddress(port.clone())],
                Some(_) => vec![
                    CounterKind::HostPort(port.clone()),
                    CounterKind::HostPort(on_every_address(port)),
                ],
            };
            clauses
                .required
                .extend(clashes.into_iter().map(|s| Clause::Exclude(self.read(s, None))));
        }

        if policy == PreferencePolicy::Respect {
            let preferred = |terms: &'p [AffinityTerm]| {
                let mut terms: Vec<_> = terms.iter().filter(|term| term.weight.is_some()).collect();
                terms.sort_by_key(|term| Reverse(term.weight));
                terms.into_iter()
            };
            let terms = &mut clauses.preferred_terms;
            terms.extend(preferred(&pod.affinities).map(|term| self.affinity(pod, &[term])));
            terms.extend(preferred(&pod.anti_affinities).map(|term| self.anti_affinity(pod, term)));
            let spreads = pod.spreads.iter().filter(|spread| spread.preferred);
            clauses.preferred_spreads.extend(spreads.map(|spread| self.spread(pod, spread)));
        }
        if pod.firm_preferences {
            clauses.required.append(&mut clauses.preferred_terms);
            clauses.required.append(&mut clauses.preferred_spreads);
        }
        clauses
    }

    /// Registers a pod's required anti-affinity terms, which bind the pods that they select too.
    pub fn register_anti_affinity(&mut self, pod: &'p Pod, matters: impl Fn(PodSelector) -> bool) {
        for term in pod.anti_affinities.iter().filter(|term| term.weight.is_none()) {
            let selector = PodSelector::of_term(pod, term);
            if matters(selector) {
                let kind = CounterKind::InverseAntiAffinity(selector);
                let topology = topology_of(&term.key, self.sets);
                self.counters.register(kind, topology, self.places, self.sets);
            }
        }
    }

    /// Adds a clause for each registered anti-affinity term that selects the pod.
    pub fn register_inverse_anti_affinity(&mut self, pod: &'p Pod, clauses: &mut Clauses<'p>) {
        for counter in self.counters.inverse_anti_affinities(pod) {
            self.counters.get_mut(counter).is_read = true;
            clauses.required.push(Clause::Exclude(counter));
        }
    }

    pub fn read(
        &mut self,
        kind: CounterKind<'p>,
        topology: Option<TopologyDomains<'p>>,
    ) -> CounterId {
        let counter = self.counters.register(kind, topology, self.places, self.sets);
        self.counters.get_mut(counter).is_read = true;
        counter
    }

    fn anti_affinity(&mut self, pod: &'p Pod, term: &'p AffinityTerm) -> Clause<'p> {
        let kind = CounterKind::AntiAffinity(PodSelector::of_term(pod, term));
        Clause::Exclude(self.read(kind, topology_of(&term.key, self.sets)))
    }

    /// kube-scheduler counts a pod towards any of the terms only if it matches them all.
    fn affinity(&mut self, pod: &'p Pod, terms: &[&'p AffinityTerm]) -> Clause<'p> {
        let kind =
            CounterKind::Affinity(terms.iter().map(|t| PodSelector::of_term(pod, t)).collect());
        let counter =
            |term: &&'p AffinityTerm| self.read(kind.clone(), topology_of(&term.key, self.sets));
        Clause::Affinity(terms.iter().map(counter).collect())
    }

    fn spread(&mut self, pod: &'p Pod, spread: &'p Spread) -> Clause<'p> {
        let (places, sets) = (self.places, &mut *self.sets);
        let mut eligible = sets.labelled(places, &spread.key);
        // A node counts for a required spread only if it has the keys of all of them.
        for other in pod.spreads.iter().filter(|other| !other.preferred && !spread.preferred) {
            let labelled = sets.labelled(places, &other.key);
            eligible = sets.and(eligible, labelled);
        }
        if spread.honors_node_affinity {
            let selected = sets.selected_by(places, pod);
            eligible = sets.and(eligible, selected);
        }
        if spread.honors_taints {
            let tolerated = sets.tolerated_by(places, pod, false);
            eligible = sets.and(eligible, tolerated);
        }
        let possible = sets.and(eligible, self.possible);
        // While another host can be launched, the emptiest host holds no pending pod.
        let per_node = spread.key == HOSTNAME && sets.and(possible, sets.offers) != SetId::NOWHERE;
        let topology = (!per_node).then_some(TopologyDomains { key: &spread.key, eligible });
        let counter = self.read(
            CounterKind::Spread(PodSelector::in_own_namespace(pod, &spread.selector)),
            topology,
        );
        Clause::Spread(spread, counter, eligible)
    }

    /// Counts the pods on existing nodes, given the distinct ones, and notes where daemons would
    /// be counted.
    pub fn count_others(&mut self, residents: &[&'p Pod]) {
        let problem = self.places.problem;
        let mut counts = self.counters.zeroed();
        let counted: FxHashMap<*const Pod, Vec<CounterId>> = (residents.iter())
            .map(|&pod| {
                (ptr::from_ref(pod), self.counters.counting(pod, self.dimensions, self.sets))
            })
            .filter(|(_, counters)| !counters.is_empty())
            .collect();
        for (node, details) in problem.nodes.iter().enumerate().filter(|_| !counted.is_empty()) {
            let place = self.places.of_node(node);
            for Group { pod, count } in &details.residents {
                for &id in counted.get(&Arc::as_ptr(pod)).into_iter().flatten() {
                    counts.add(id, &self.counters[id], self.sets, node, place, *count);
                }
            }
        }
        for (daemon, &offers) in problem.daemons.iter().zip(&self.allocatables.daemon_offers) {
            for id in self.counters.counting(daemon, self.dimensions, self.sets) {
                let counter = self.counters.get_mut(id);
                let counted = counter
                    .topology
                    .map_or(offers, |topology| self.sets.and(offers, topology.eligible));
                if self.sets.and(counted, self.possible) != SetId::NOWHERE {
                    counter.daemons.push(counted);
                }
            }
        }
        self.counters.initial = counts;
    }

    /// Adds a clause to a pod's rules, and narrows the places that it may go to. A clause that
    /// cannot be planned for is described in the error.
    pub fn apply(
        &mut self,
        clause: &Clause<'p>,
        pod: &'p Pod,
        rules: &mut Rules,
        allowed: &mut SetId,
    ) -> Result<(), String> {
        match *clause {
            Clause::Exclude(counter) => {
                let with_daemons = self.beside_daemons(counter);
                self.exclude(counter, with_daemons, rules, allowed);
                match self.counters[counter].topology {
                    Some(_) => rules.exclusions.push(counter),
                    None => rules.caps.push(NodeCap { counter, on_existing: 0, on_new: 0 }),
                }
            }
            Clause::Affinity(ref counters) => self.require(counters, pod, rules, allowed),
            Clause::Spread(spread, counter, eligible) => {
                *allowed = self.sets.and(*allowed, eligible);
                let counts_itself = spread.selector.matches(&pod.labels);
                match self.counters[counter].topology {
                    None => {
                        let (cap, exceeding) =
                            self.host_cap(spread, counter, eligible, counts_itself);
                        rules.caps.push(cap);
                        self.exclude(counter, exceeding, rules, allowed);
                    }
                    Some(_) if !self.counters[counter].daemons.is_empty() => {
                        return Err(format!(
                            "its spread over {} also counts DaemonSet pods; narrow its selector ({})",
                            spread.key, spread.selector
                        ));
                    }
                    Some(topology) => rules.spreads.push(SpreadRule {
                        counter,
                        max_skew: spread.max_skew,
                        min_domains: spread.min_domains,
                        domains: self.domains_of(topology, counter),
                        counts_itself,
                    }),
                }
            }
        }
        Ok(())
    }

    /// Rules out the places where daemons alone would make a counter too high.
    fn exclude(
        &mut self,
        counter: CounterId,
        places: SetId,
        rules: &mut Rules,
        allowed: &mut SetId,
    ) {
        if places != SetId::NOWHERE {
            *allowed = self.sets.without(*allowed, places);
            rules.daemon_conflicts.push((counter, places));
        }
    }

    /// The offers on which a daemon counts towards a counter.
    fn with_daemons(&mut self, counter: CounterId) -> SetId {
        self.counters[counter].daemons.iter().fold(SetId::NOWHERE, |all, &on| self.sets.or(all, on))
    }

    /// The places that would share a node or domain with such a daemon, were its node launched.
    fn beside_daemons(&mut self, id: CounterId) -> SetId {
        let offers = self.with_daemons(id);
        if offers == SetId::NOWHERE || self.counters[id].topology.is_none() {
            return offers;
        }
        let (counter, sets) = (&self.counters[id], &*self.sets);
        let launched = sets[offers].intersection(&sets[self.possible]);
        let domains: rustc_hash::FxHashSet<usize> =
            launched.filter_map(|offer| counter.domain(offer, sets)).collect();
        let shares =
            |&place: &usize| counter.domain(place, sets).is_some_and(|d| domains.contains(&d));
        let nearby: Vec<usize> = (0..self.places.len()).filter(shares).collect();
        self.sets.of(nearby)
    }

    /// Adds an affinity.
    fn require(
        &mut self,
        counters: &[CounterId],
        pod: &Pod,
        rules: &mut Rules,
        allowed: &mut SetId,
    ) {
        for topology in counters.iter().filter_map(|&counter| self.counters[counter].topology) {
            let labelled = self.sets.labelled(self.places, topology.key);
            *allowed = self.sets.and(*allowed, labelled);
        }
        let with_daemons = self.with_daemons(counters[0]);
        let met_on_new = self.sets.and(with_daemons, *allowed) != SetId::NOWHERE;
        if met_on_new {
            let served = self.sets.or(with_daemons, self.sets.nodes);
            *allowed = self.sets.and(*allowed, served);
        }
        let matches_itself =
            self.counters[counters[0]].kind.selectors().iter().all(|s| s.matches(pod));
        let may_start = matches_itself && with_daemons == SetId::NOWHERE;
        let met_by_daemon = met_on_new.then_some(with_daemons);
        rules.affinities.push(AffinityRule {
            counters: counters.to_vec(),
            may_start,
            met_by_daemon,
        });
    }

    /// The cap of a spread over hosts, and the offers whose daemons exceed it by themselves.
    fn host_cap(
        &mut self,
        spread: &Spread,
        counter: CounterId,
        eligible: SetId,
        counts_itself: bool,
    ) -> (NodeCap, SetId) {
        let skew = i64::from(spread.max_skew) - i64::from(counts_itself);
        let daemons = &self.counters[counter].daemons;
        if daemons.is_empty() {
            return (NodeCap { counter, on_existing: skew, on_new: skew }, SetId::NOWHERE);
        }
        let first_node = self.places.offers.len();
        let count = |place: usize| match place.checked_sub(first_node) {
            Some(node) => i64::from(self.counters.initial.on_node(node, counter)),
            None => daemons.iter().filter(|&&on| self.sets[on].contains(place)).count() as i64,
        };
        let places = || self.sets[eligible].intersection(&self.sets[self.possible]);
        let fewest = places().map(count).min().filter(|_| spread.min_domains <= 1);
        let on_existing = skew + fewest.unwrap_or(0);
        let offers = places().filter(|&place| place < first_node);
        let (exceeding, open): (Vec<usize>, Vec<usize>) =
            offers.partition(|&offer| count(offer) > on_existing);
        let on_new = on_existing - open.into_iter().map(count).max().unwrap_or(0);
        (NodeCap { counter, on_existing, on_new }, self.sets.of(exceeding))
    }

    fn domains_of(&mut self, topology: TopologyDomains<'p>, counter: CounterId) -> Rc<[usize]> {
        let (counter, sets) = (&self.counters[counter], &*self.sets);
        Rc::clone(self.domains.entry(topology).or_insert_with(|| {
            let count = counter.column.as_ref().map_or(0, |column| column.values.len());
            let mut seen = FixedBitSet::with_capacity(count);
            let all = sets[self.possible].ones().filter_map(|place| counter.domain(place, sets));
            // The first few places mostly have every domain.
            let mut domains = Vec::from_iter(all.filter(|&domain| !seen.put(domain)).take(count));
            domains.sort_unstable();
            domains.into()
        }))
    }
}
