//! Each group of pods as a list of preference levels, from all its preferences down to none.

use std::{cell::LazyCell, cmp::Reverse, collections::BTreeMap, ops::Deref, ptr, rc::Rc};

use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{
    CounterId, CounterKind, Dimensions, NetAllocatables, PlaceSets, Places, PodSelector, Rules,
    SetId, TopologyCounters,
    counters::TopologyDomains,
    labels_of, partition,
    rules::{Clause, Clauses, RuleCompiler},
    split,
};
use crate::{Pod, PreferencePolicy, amounts::Amounts};

/// A group of pods, compiled.
pub(crate) struct PodClass {
    pub demand: Amounts,
    /// How many distinct priorities are above the pods' own.
    pub rank: usize,
    constraints: Rc<Constraints>,
}

impl Deref for PodClass {
    type Target = Constraints;

    fn deref(&self) -> &Constraints {
        &self.constraints
    }
}

/// What all the classes share whose pods differ only in requests and priority.
pub(crate) struct Constraints {
    /// The dimension that each shared volume takes one of, on a node where its counter is zero.
    pub shared_volumes: Vec<(usize, CounterId)>,
    /// The counters that each pod adds one to, in order.
    pub adds: Vec<CounterId>,
    /// One counter for each set of topology domains that the pods read or add to.
    pub topologies: Vec<CounterId>,
    /// A number that the classes share whose `topologies` have the same domains.
    pub layout: usize,
    /// Where labels, taints and volumes let the pods go, preferences and other pods aside.
    pub feasible: SetId,
    /// The rules that are never given up.
    pub required: Rules,
    /// To be tried in order. There are none if the pods can go nowhere.
    pub levels: Vec<PreferenceLevel>,
    /// Whether a spread or an affinity makes the order of binding matter.
    pub ordered: bool,
    pub unsupported: Option<String>,
}

/// A class with the preferences that it has not dropped taken as rules, and one term of its node
/// affinity.
pub(crate) struct PreferenceLevel {
    /// How many preferences were given up.
    pub dropped_preferences: u32,
    /// Which term of required node affinity new nodes meet.
    pub term: u32,
    pub rules: Rules,
    /// The existing nodes that the level allows.
    pub nodes: SetId,
    /// The offers that the level allows, split by topology domain, the cheapest first.
    pub cells: Rc<[TopologyCell]>,
}

/// Offers that lie in the same domain for every topology key of a class, and whose daemons mount the
/// same of its shared volumes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TopologyCell {
    pub offers: SetId,
    /// Any one of the offers, to read the domains from.
    pub place: usize,
}

/// Rules and places that go together, and are kept or given up as one.
#[derive(Clone)]
struct Condition {
    rules: Rules,
    allowed: SetId,
}

/// Some offers, and the layout and the sets that split them into cells.
type CellKey = (SetId, usize, Vec<SetId>);

struct ClassCompiler<'a, 'p> {
    rule_compiler: RuleCompiler<'a, 'p>,
    policy: PreferencePolicy,
    layouts: IndexSet<SmallVec<[TopologyDomains<'p>; 2]>, FxBuildHasher>,
    cells: FxHashMap<CellKey, Rc<[TopologyCell]>>,
}

pub(super) fn compile<'p>(
    places: &Places<'p>,
    dimensions: &Dimensions<'p>,
    demands: Vec<Amounts>,
    allocatables: &NetAllocatables,
    sets: &mut PlaceSets<'p>,
    policy: PreferencePolicy,
) -> (Vec<PodClass>, TopologyCounters<'p>) {
    let problem = places.problem;
    let mut examples = IndexMap::with_hasher(FxBuildHasher);
    let mut index_of = Vec::with_capacity(problem.groups.len());
    for group in &problem.groups {
        let entry = examples.entry(group.pod.constraints());
        index_of.push(entry.index());
        entry.or_insert(&*group.pod);
    }
    let pods = || examples.values().copied();
    let open_nodes = (0..problem.nodes.len()).filter(|&node| !problem.nodes[node].closed);
    let open_nodes = sets.of(open_nodes.map(|node| places.of_node(node)));
    let anywhere = sets.or(open_nodes, allocatables.launchable);
    let mut distinct: Vec<Constraints> = pods()
        .map(|pod| {
            let within = if pod.existing_only { open_nodes } else { anywhere };
            Constraints::new(feasible(pod, within, places, sets))
        })
        .collect();

    let wanted = (0..demands.len()).filter(|&group| problem.groups[group].count > 0);
    let wanted = wanted.map(|group| (distinct[index_of[group]].feasible, &demands[group]));
    let possible = possible_places(wanted, places, allocatables, sets);
    let mut seen = FxHashSet::default();
    let residents = problem.nodes.iter().flat_map(|node| &node.residents).map(|group| &*group.pod);
    let residents: Vec<&Pod> = residents.filter(|&pod| seen.insert(ptr::from_ref(pod))).collect();
    let counters = pods()
        .map(|it| it.spreads.len() + it.affinities.len() + 2 * it.anti_affinities.len())
        .sum();
    let (counters, domains) = (TopologyCounters::with_capacity(counters), FxHashMap::default());
    let mut rule_compiler =
        RuleCompiler { places, dimensions, allocatables, sets, counters, possible, domains };
    let mut clauses: Vec<Clauses> = pods().map(|pod| rule_compiler.register(pod, policy)).collect();
    // Most running pods keep away only from their own kind, of which none is pending.
    let labels = LazyCell::new(|| FxHashSet::from_iter(pods().flat_map(|it| labels_of(it, true))));
    let may_select = |selector: PodSelector<'_>| {
        let needed = selector.rarest_labels(|label| labels.contains(label).into());
        needed.is_none_or(|needed| needed.iter().any(|label| labels.contains(label)))
    };
    for pod in residents.iter().copied().chain(problem.daemons.iter().map(|daemon| &**daemon)) {
        rule_compiler.register_anti_affinity(pod, may_select);
    }
    for ((pod, clauses), constraints) in pods().zip(&mut clauses).zip(&mut distinct) {
        rule_compiler.register_inverse_anti_affinity(pod, clauses);
        for (dimension, name) in dimensions.shared_volumes(pod) {
            let volume =
                (dimension, rule_compiler.read(CounterKind::Volume(dimension, name), None));
            if !constraints.shared_volumes.contains(&volume) {
                constraints.shared_volumes.push(volume);
            }
        }
    }
    rule_compiler.count_others(&residents);

    let (layouts, cells) = Default::default();
    let mut compiler = ClassCompiler { rule_compiler, policy, layouts, cells };
    for ((pod, clauses), constraints) in pods().zip(&clauses).zip(&mut distinct) {
        constraints.unsupported = compiler.complete(constraints, pod, clauses).err();
    }
    let distinct: Vec<Rc<Constraints>> = distinct.into_iter().map(Rc::new).collect();
    let mut priorities: Vec<i32> = problem.groups.iter().map(|group| group.pod.priority).collect();
    priorities.sort_unstable();
    priorities.dedup();
    let classes = demands.into_iter().zip(index_of).zip(&problem.groups).map(
        |((demand, constraints), group)| {
            let rank = priorities.len() - priorities.partition_point(|&p| p <= group.pod.priority);
            PodClass { demand, rank, constraints: Rc::clone(&distinct[constraints]) }
        },
    );
    (classes.collect(), compiler.rule_compiler.counters)
}

impl Constraints {
    pub fn adds_to(&self, counter: CounterId) -> bool {
        self.adds.binary_search(&counter).is_ok()
    }

    /// About how many steps it takes to check a pod's rules on a node, and to count it there.
    pub fn rule_steps(&self) -> usize {
        self.adds.len() + self.required.caps.len()
    }

    fn new(feasible: SetId) -> Self {
        Self {
            feasible,
            shared_volumes: Vec::new(),
            adds: Vec::new(),
            topologies: Vec::new(),
            layout: 0,
            required: Rules::default(),
            levels: Vec::new(),
            ordered: false,
            unsupported: None,
        }
    }
}

fn feasible<'p>(pod: &'p Pod, within: SetId, places: &Places, sets: &mut PlaceSets<'p>) -> SetId {
    let accepted = sets.accepted_by(places, pod);
    let mut feasible = sets.and(accepted, within);
    let preferred = pod.firm_node_terms().map(|term| sets.meeting_all(places, term));
    if let Some(preferred) = Vec::from_iter(preferred).into_iter().reduce(|a, b| sets.or(a, b)) {
        feasible = sets.and(feasible, preferred);
    }
    pod.volume_topologies.iter().fold(feasible, |feasible, terms| {
        let attachable = sets.meeting_any(places, terms);
        sets.and(feasible, attachable)
    })
}

/// The existing nodes and every offer that suits and holds some pod: all that can be in the plan.
fn possible_places<'a>(
    pods: impl Iterator<Item = (SetId, &'a Amounts)>,
    places: &Places,
    allocatables: &NetAllocatables,
    sets: &mut PlaceSets,
) -> SetId {
    let mut smallest: BTreeMap<SetId, Vec<&Amounts>> = BTreeMap::new();
    for (feasible, demand) in pods {
        let smallest = smallest.entry(feasible).or_default();
        if !smallest.iter().any(|other| other.fits_in(demand)) {
            smallest.retain(|other| !demand.fits_in(other));
            smallest.push(demand);
        }
    }
    let mut offers = FixedBitSet::with_capacity(places.len());
    for (&feasible, demands) in &smallest {
        for offer in sets[feasible].ones().take_while(|&place| place < places.offers.len()) {
            let room = &allocatables.at(offer).room;
            if !offers.contains(offer) && demands.iter().any(|demand| demand.fits_in(room)) {
                offers.insert(offer);
            }
        }
    }
    offers.insert_range(places.offers.len()..);
    sets.intern(offers)
}

impl<'p> ClassCompiler<'_, 'p> {
    fn complete(
        &mut self,
        constraints: &mut Constraints,
        pod: &'p Pod,
        clauses: &Clauses<'p>,
    ) -> Result<(), String> {
        let required = self.condition(&clauses.required, pod, constraints.feasible)?;
        let preferences = self.preferences(pod, clauses, required.allowed);

        let counters = &self.rule_compiler.counters;
        constraints.adds =
            counters.counting(pod, self.rule_compiler.dimensions, self.rule_compiler.sets);
        let conditions = [&required].into_iter().chain(preferences.iter().map(|(c, _)| c));
        let read = conditions.flat_map(|condition| condition.rules.counters());
        constraints.topologies = read.chain(constraints.adds.iter().copied()).collect();
        constraints.ordered = constraints.topologies.iter().any(|&counter| {
            matches!(counters[counter].kind, CounterKind::Spread(_) | CounterKind::Affinity(_))
        });
        constraints.topologies.retain(|&counter| counters[counter].topology.is_some());
        constraints.topologies.sort_by_key(|&counter| counters[counter].topology);
        constraints.topologies.dedup_by_key(|counter| counters[*counter].topology);
        let domains = constraints.topologies.iter().filter_map(|&it| counters[it].topology);
        constraints.layout = self.layouts.insert_full(domains.collect()).0;

        // PreferNoSchedule taints are avoided for as long as giving up anything else helps.
        let preferred = self.rule_compiler.sets.tolerated_by(self.rule_compiler.places, pod, true);
        let preferred = self.rule_compiler.sets.and(required.allowed, preferred);
        let mut rounds = vec![preferred, required.allowed];
        rounds.dedup();
        let mut dropped_preferences = 0;
        for allowed in rounds {
            for given_up in 0..=preferences.len() {
                let mut condition = Condition { rules: required.rules.clone(), allowed };
                let mut prefers_a_node = false;
                for (preference, is_about_nodes) in &preferences[given_up..] {
                    // Node preferences are alternatives, so only the heaviest left applies.
                    if !(*is_about_nodes && prefers_a_node) {
                        condition.rules.extend(&preference.rules);
                        condition.allowed =
                            self.rule_compiler.sets.and(condition.allowed, preference.allowed);
                    }
                    prefers_a_node |= is_about_nodes;
                }
                self.add_levels(constraints, pod, &condition, dropped_preferences);
                dropped_preferences += 1;
            }
        }
        constraints.required = required.rules;
        Ok(())
    }

    fn condition(
        &mut self,
        clauses: &[Clause<'p>],
        pod: &'p Pod,
        mut allowed: SetId,
    ) -> Result<Condition, String> {
        let mut rules = Rules::default();
        for clause in clauses {
            self.rule_compiler.apply(clause, pod, &mut rules, &mut allowed)?;
        }
        Ok(Condition { rules, allowed })
    }

    /// The preferences that stand a chance, in the order in which they are given up, each with
    /// whether it is a node preference.
    fn preferences(
        &mut self,
        pod: &'p Pod,
        clauses: &Clauses<'p>,
        within: SetId,
    ) -> Vec<(Condition, bool)> {
        let mut of_clauses = |clauses: &[Clause<'p>]| -> Vec<(Condition, bool)> {
            let each = clauses.chunks(1).filter_map(|one| self.condition(one, pod, within).ok());
            each.map(|condition| (condition, false)).collect()
        };
        let mut preferences = of_clauses(&clauses.preferred_terms);
        let spreads = of_clauses(&clauses.preferred_spreads);

        let mut node_terms: Vec<_> = pod.node_preferences.iter().collect();
        node_terms.retain(|_| self.policy == PreferencePolicy::Respect && !pod.firm_preferences);
        node_terms.sort_by_key(|(weight, _)| Reverse(*weight));
        for (_, term) in node_terms {
            let meeting = self.rule_compiler.sets.meeting_all(self.rule_compiler.places, term);
            let allowed = self.rule_compiler.sets.and(within, meeting);
            preferences.push((Condition { rules: Rules::default(), allowed }, true));
        }
        preferences.extend(spreads);
        preferences.retain(|(condition, _)| condition.allowed != SetId::NOWHERE);
        preferences
    }

    /// Adds a level for each term of required node affinity. Existing nodes may meet any term.
    fn add_levels(
        &mut self,
        constraints: &mut Constraints,
        pod: &'p Pod,
        condition: &Condition,
        dropped_preferences: u32,
    ) {
        let sets = &mut *self.rule_compiler.sets;
        let mut nodes = sets.and(condition.allowed, sets.nodes);
        let offers = sets.and(condition.allowed, sets.offers);
        for term in 0..pod.node_terms.len().max(1) {
            let sets = &mut *self.rule_compiler.sets;
            let offers = pod.node_terms.get(term).map_or(offers, |term| {
                let meeting = sets.meeting_all(self.rule_compiler.places, term);
                sets.and(offers, meeting)
            });
            if (nodes, offers) != (SetId::NOWHERE, SetId::NOWHERE) {
                let (rules, cells) = (condition.rules.clone(), self.cells(offers, constraints));
                constraints.levels.push(PreferenceLevel {
                    dropped_preferences,
                    term: term as u32,
                    rules,
                    nodes,
                    cells,
                });
            }
            nodes = SetId::NOWHERE;
        }
    }

    fn cells(&mut self, offers: SetId, constraints: &Constraints) -> Rc<[TopologyCell]> {
        let (counters, sets) = (&self.rule_compiler.counters, &mut *self.rule_compiler.sets);
        let Constraints { topologies, layout, shared_volumes, .. } = constraints;
        let mounting = shared_volumes.iter().flat_map(|&(_, volume)| &counters[volume].daemons);
        let key = (offers, *layout, mounting.copied().collect());
        Rc::clone(self.cells.entry(key).or_insert_with_key(|(_, _, mounting)| {
            let mut cells = partition(sets, offers, mounting.iter().copied());
            for counter in topologies.iter().map(|&counter| &counters[counter]) {
                cells = split(cells, |offer| counter.domain(offer, sets).map_or(0, |it| it + 1));
            }
            let places = self.rule_compiler.places;
            cells.sort_by_cached_key(|cell| {
                places.first_of_each_pool(cell).map(|offer| offer.launch_order()).min()
            });
            cells
                .into_iter()
                .map(|cell| TopologyCell { place: cell[0], offers: sets.of(cell) })
                .collect()
        }))
    }
}
