//! Counts of pods, per node or per topology domain.
//!
//! Spreads, affinities, host ports and shared volumes all come down to the same thing: placing a
//! pod adds to some counters, and is allowed only while others are high or low enough.

use std::{ops::Index, rc::Rc};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    Dimensions, LabelColumn, PlaceSets, Places, SetId,
    selector_index::{PodSelector, SelectorIndex},
};
use crate::{HOSTNAME, HostPort, Pod};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct CounterId(u32);

impl CounterId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Which pods a counter counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CounterKind<'p> {
    /// Those that a spread selects, unless they are terminating.
    Spread(PodSelector<'p>),
    /// Those that match every one of a pod's affinity terms.
    Affinity(Vec<PodSelector<'p>>),
    /// Those that an anti-affinity term selects.
    AntiAffinity(PodSelector<'p>),
    /// Those that have this required anti-affinity term.
    InverseAntiAffinity(PodSelector<'p>),
    /// Those that open this port, on exactly this address.
    HostPort(HostPort),
    /// Those that open this port, on whatever address.
    HostPortAnyAddress(HostPort),
    /// Those that use the shared volume of this dimension and name.
    Volume(usize, &'p str),
}

/// The domains that a counter counts in: a label's values, on those places that are eligible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TopologyDomains<'p> {
    pub key: &'p str,
    pub eligible: SetId,
}

pub(crate) struct TopologyCounter<'p> {
    pub kind: CounterKind<'p>,
    /// `None` for a counter per node.
    pub topology: Option<TopologyDomains<'p>>,
    pub column: Option<Rc<LabelColumn>>,
    /// The offers on which a daemon would be counted, once for each such daemon.
    pub daemons: Vec<SetId>,
    /// Whether any pending pod looks at the counter. Others are not kept up.
    pub is_read: bool,
}

/// The value of every counter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    /// Keyed by node: existing ones first, then new ones.
    on_node: FxHashMap<(u32, CounterId), u32>,
    /// Indexed by counter, then domain.
    in_domain: Vec<Vec<u32>>,
    totals: Vec<u32>,
}

#[derive(Default)]
pub(crate) struct TopologyCounters<'p> {
    counters: IndexMap<
        (CounterKind<'p>, Option<TopologyDomains<'p>>),
        TopologyCounter<'p>,
        FxBuildHasher,
    >,
    index: SelectorIndex<CounterId>,
    /// The counts before any pending pod is placed.
    pub initial: Counts,
}

impl<'p> TopologyCounters<'p> {
    /// Growing the table would copy its large entries.
    pub(super) fn with_capacity(counters: usize) -> Self {
        let counters = IndexMap::with_capacity_and_hasher(counters, FxBuildHasher);
        Self { counters, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.counters.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = CounterId> {
        (0..self.len() as u32).map(CounterId)
    }

    pub(super) fn register(
        &mut self,
        kind: CounterKind<'p>,
        topology: Option<TopologyDomains<'p>>,
        places: &Places,
        sets: &mut PlaceSets<'p>,
    ) -> CounterId {
        let entry = self.counters.entry((kind.clone(), topology));
        let id = CounterId(entry.index() as u32);
        entry.or_insert_with(|| {
            if let Some(&selector) = kind.selectors().first() {
                self.index.insert(selector, id);
            }
            let column = topology.map(|topology| sets.column(places, topology.key));
            TopologyCounter { kind, topology, column, daemons: Vec::new(), is_read: false }
        });
        id
    }

    pub(super) fn get_mut(&mut self, id: CounterId) -> &mut TopologyCounter<'p> {
        &mut self.counters[id.index()]
    }

    fn find(
        &self,
        kind: CounterKind<'p>,
        topology: Option<TopologyDomains<'p>>,
    ) -> Option<CounterId> {
        self.counters.get_index_of(&(kind, topology)).map(|index| CounterId(index as u32))
    }

    /// The counters whose selectors all match a pod, among those that pass a quicker test.
    fn selecting(
        &self,
        pod: &'p Pod,
        passes: impl Fn(&TopologyCounter) -> bool,
    ) -> impl Iterator<Item = CounterId> {
        self.index.lookup(pod).filter(move |&id| {
            passes(&self[id]) && self[id].kind.selectors().iter().all(|s| s.matches(pod))
        })
    }

    /// The counters of other pods' anti-affinity terms that select this pod.
    pub(super) fn inverse_anti_affinities(&self, pod: &'p Pod) -> Vec<CounterId> {
        self.selecting(pod, |counter| matches!(counter.kind, CounterKind::InverseAntiAffinity(_)))
            .collect()
    }

    /// The counters that a pod adds one to.
    pub(super) fn counting(
        &self,
        pod: &'p Pod,
        dimensions: &Dimensions,
        sets: &PlaceSets,
    ) -> Vec<CounterId> {
        if self.counters.is_empty() {
            return Vec::new();
        }
        let selected = self.selecting(pod, |counter| match &counter.kind {
            CounterKind::Spread(selector) => !pod.terminating && !selector.labels.is_empty(),
            kind => !matches!(kind, CounterKind::InverseAntiAffinity(_)),
        });
        let terms = pod.anti_affinities.iter().filter(|term| term.weight.is_none()).map(|term| {
            (
                CounterKind::InverseAntiAffinity(PodSelector::of_term(pod, term)),
                topology_of(&term.key, sets),
            )
        });
        let ports = pod.host_ports.iter().flat_map(|port| {
            [
                CounterKind::HostPort(port.clone()),
                CounterKind::HostPortAnyAddress(on_every_address(port)),
            ]
        });
        let volumes =
            dimensions.shared_volumes(pod).map(|(at, name)| CounterKind::Volume(at, name));
        let named = terms.chain(ports.chain(volumes).map(|kind| (kind, None)));
        let named = named.filter_map(|(kind, topology)| self.find(kind, topology));

        let mut counting: Vec<CounterId> =
            selected.chain(named).filter(|&id| self[id].is_read).collect();
        counting.sort_unstable();
        counting.dedup();
        counting
    }

    /// A zero for every counter. None can be registered afterwards.
    pub(super) fn zeroed(&self) -> Counts {
        let domains = |counter: &TopologyCounter| match &counter.column {
            Some(column) if counter.is_read => vec![0; column.values.len()],
            _ => Vec::new(),
        };
        Counts {
            on_node: FxHashMap::default(),
            in_domain: self.counters.values().map(domains).collect(),
            totals: vec![0; self.len()],
        }
    }
}

impl<'p> Index<CounterId> for TopologyCounters<'p> {
    type Output = TopologyCounter<'p>;

    fn index(&self, id: CounterId) -> &TopologyCounter<'p> {
        &self.counters[id.index()]
    }
}

impl<'p> CounterKind<'p> {
    pub fn selectors(&self) -> &[PodSelector<'p>] {
        match self {
            Self::Spread(one) | Self::AntiAffinity(one) | Self::InverseAntiAffinity(one) => {
                std::slice::from_ref(one)
            }
            Self::Affinity(all) => all,
            Self::HostPort(_) | Self::HostPortAnyAddress(_) | Self::Volume(..) => &[],
        }
    }
}

impl TopologyCounter<'_> {
    pub fn key(&self) -> &str {
        self.topology.map_or(HOSTNAME, |topology| topology.key)
    }

    pub fn name_of(&self, domain: usize) -> &str {
        self.column.as_ref().map_or("", |column| &column.values[domain])
    }

    /// The domain that a place counts in. A counter per node has none.
    pub fn domain(&self, place: usize, sets: &PlaceSets) -> Option<usize> {
        let domain = self.column.as_ref()?.at[place]?;
        sets[self.topology?.eligible].contains(place).then_some(domain as usize)
    }
}

impl Counts {
    pub fn on_node(&self, node: usize, counter: CounterId) -> u32 {
        self.on_node.get(&(node as u32, counter)).copied().unwrap_or(0)
    }

    pub fn in_domains(&self, counter: CounterId) -> &[u32] {
        &self.in_domain[counter.index()]
    }

    pub fn total(&self, counter: CounterId) -> u32 {
        self.totals[counter.index()]
    }

    /// Counts pods on a node, whose labels are those of `place`.
    pub fn add(
        &mut self,
        id: CounterId,
        counter: &TopologyCounter,
        sets: &PlaceSets,
        node: usize,
        place: usize,
        pods: u32,
    ) {
        let count = match (counter.topology, counter.domain(place, sets)) {
            (None, _) => self.on_node.entry((node as u32, id)).or_default(),
            (Some(_), Some(domain)) => &mut self.in_domain[id.index()][domain],
            (Some(_), None) => return,
        };
        *count = count.saturating_add(pods);
        self.totals[id.index()] = self.totals[id.index()].saturating_add(pods);
    }

    /// Roughly how many steps a copy takes.
    pub fn copy_cost(&self) -> usize {
        self.on_node.len() + 8 * self.totals.len()
    }
}

/// The domains of an affinity term's key. The hostname has none, because it is counted per node.
pub(super) fn topology_of<'p>(key: &'p str, sets: &PlaceSets) -> Option<TopologyDomains<'p>> {
    (key != HOSTNAME).then_some(TopologyDomains { key, eligible: sets.everywhere })
}

pub(super) fn on_every_address(port: &HostPort) -> HostPort {
    HostPort { address: None, ..port.clone() }
}
