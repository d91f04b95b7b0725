//! A problem compiled for the search: labels become sets, resources become vectors, and thousands
//! of offerings become the few bin types worth buying.
//!
//! | Term | Meaning |
//! |---|---|
//! | [`Offer`] | An offering of one pool, with every label settled |
//! | Place | An offer or an existing node; see [`Places`] |
//! | Room | What is left for pending pods, after daemons |
//! | [`BinType`] | An offer that no cheaper one dominates, as the packer sees it |
//! | Tier | The bin types of all pools that have one weight |
//! | [`PodClass`] | A group of identical pods, compiled |
//! | [`PreferenceLevel`] | A class with some of its preferences dropped |
//! | [`TopologyCell`] | Offers that lie in the same topology domains |
//! | Counter | A count of pods per node or per domain; see [`counters`] |

mod allocatable;
mod bin_types;
mod classes;
mod counters;
mod dimensions;
mod diversity;
mod headroom;
mod label_column;
mod limits;
mod mismatch;
mod offerings;
mod open_labels;
mod partition;
mod places;
mod rules;
mod selector_index;
mod sets;

use fixedbitset::FixedBitSet;

pub(crate) use allocatable::NetAllocatables;
pub(crate) use bin_types::{BinType, pareto_front};
pub(crate) use classes::{PodClass, PreferenceLevel, TopologyCell};
pub(crate) use counters::{CounterId, CounterKind, Counts, TopologyCounters};
pub(crate) use dimensions::{Dimensions, quantity};
pub(crate) use diversity::MinValues;
pub(crate) use headroom::Headroom;
pub(crate) use label_column::LabelColumn;
pub(crate) use limits::{Limit, LimitUsage, Limits, PRICE_PLACES, limited_amount};
pub(crate) use mismatch::NodeFilter;
pub(crate) use offerings::PoolOfferings;
pub(crate) use partition::{partition, split};
pub(crate) use places::{Offer, Places};
pub(crate) use rules::{AffinityRule, Rules, SpreadRule};
pub(crate) use selector_index::{PodLabel, PodSelector, SelectorIndex, labels_of};
pub(crate) use sets::{PlaceSets, SetId};

use crate::{Decimal, Problem, Solver, amounts::Amounts, commitments::Ledger};

/// Everything about a problem that does not change during the search.
pub(crate) struct Model<'p> {
    pub problem: &'p Problem,
    pub dimensions: Dimensions<'p>,
    pub places: Places<'p>,
    pub allocatables: NetAllocatables,
    pub sets: PlaceSets<'p>,
    /// The offers that this model does without.
    pub withheld: SetId,
    pub counters: TopologyCounters<'p>,
    /// One for each group.
    pub classes: Vec<PodClass>,
    /// In launch order: ordinary before last resort, then cheapest first.
    pub bin_types: Vec<BinType>,
    /// For each set that a cell names, the bin types that lie wholly inside it.
    bin_types_in_set: Vec<FixedBitSet>,
    /// For each pool weight, heaviest first, the bin types on offer.
    pub tiers: Vec<FixedBitSet>,
    /// The room on each existing node.
    pub free: Vec<Amounts>,
    pub limits: Limits<'p>,
    /// Before anything is bought.
    pub headroom: Headroom,
}

impl<'p> Model<'p> {
    /// Compiles a problem as if the `withheld` offers could not be launched.
    pub fn with_offerings(
        problem: &'p Problem,
        offerings: &PoolOfferings,
        solver: &Solver,
        withheld: &FixedBitSet,
    ) -> Self {
        let (dimensions, demands) = Dimensions::of(problem);
        let places = Places::of(problem, offerings);
        let mut sets = PlaceSets::new(&places);
        let limits = Limits::of(&places);
        let mut headroom =
            Headroom { left: limits.left.clone(), ledger: Ledger::of(&problem.commitments) };
        let mut allocatables =
            NetAllocatables::of(&places, &dimensions, &limits, &mut headroom, &mut sets);
        let withheld = sets.of(withheld.ones());
        allocatables.launchable = sets.without(allocatables.launchable, withheld);
        let (classes, counters) = classes::compile(
            &places,
            &dimensions,
            demands,
            &allocatables,
            &mut sets,
            solver.preferences,
        );

        let demands = bin_types::demands_by_set(&classes);
        let bin_types = bin_types::worth_buying(&places, &allocatables, &sets, &demands, solver);
        let bin_types_in_set = bin_types::by_set(&bin_types, &places, &sets, &demands);
        let tier_count = bin_types.iter().map(|bin_type| bin_type.tier + 1).max().unwrap_or(0);
        let tiers = (0..tier_count)
            .map(|tier| select(&bin_types, |bin_type| bin_type.tier == tier))
            .collect();
        let free = problem.nodes.iter().map(|node| dimensions.free_on(node)).collect();

        Self {
            problem,
            dimensions,
            places,
            allocatables,
            sets,
            withheld,
            counters,
            classes,
            bin_types,
            bin_types_in_set,
            tiers,
            free,
            limits,
            headroom,
        }
    }

    /// Exactly what a node of each of these offers adds to the bill.
    pub fn cost_of(&self, offers: &[usize]) -> Decimal {
        let offerings = offers.iter().map(|&offer| self.places.offers[offer].offering);
        self.problem.commitments.cost_of_offerings(offerings)
    }

    /// Whether a stock or a commitment can make a bin type cheaper than its like.
    pub fn has_discounts(&self) -> bool {
        !self.limits.stocks().is_empty() || self.bin_types.iter().any(|it| it.rates.is_some())
    }

    /// The bin types that lie wholly inside a cell's offers.
    pub fn bin_types_in(&self, offers: SetId) -> &FixedBitSet {
        &self.bin_types_in_set[offers.index()]
    }

    /// The shared volumes of a class, but for those that a daemon has attached at a place.
    pub fn volumes_to_attach(
        &self,
        class: &PodClass,
        place: usize,
    ) -> impl Iterator<Item = (usize, CounterId)> {
        class.shared_volumes.iter().copied().filter(move |&(_, volume)| {
            !self.counters[volume].daemons.iter().any(|&offers| self.sets[offers].contains(place))
        })
    }

    /// Whether a set of places holds an existing node.
    pub fn has_node(&self, set: SetId, node: usize) -> bool {
        self.sets[set].contains(self.places.of_node(node))
    }

    /// The first preference level, and then tier, that has room for a pod of a group while no other
    /// is placed.
    pub fn best_alone(&self, group: usize) -> Option<(usize, usize)> {
        let class = &self.classes[group];
        class.levels.iter().enumerate().find_map(|(index, level)| {
            let holds_it = |tier: &FixedBitSet| {
                let cells = level.cells.iter().map(|cell| self.bin_types_in(cell.offers));
                let mut bin_types = cells.flat_map(|bin_types| bin_types.intersection(tier));
                bin_types.any(|bin_type| class.demand.fits_in(&self.bin_types[bin_type].room))
            };
            let tier = match self.tiers.iter().position(holds_it) {
                Some(0) => Some(0),
                _ if self.fits_existing(class, level.nodes) => Some(0),
                lighter => lighter,
            };
            Some((index, tier?))
        })
    }

    /// Whether some existing node suits a pod and had room for it before any was placed.
    pub fn fits_existing(&self, class: &PodClass, nodes: SetId) -> bool {
        let fits = |(node, free): (usize, &Amounts)| {
            self.has_node(nodes, node) && class.demand.fits_in(free)
        };
        self.free.iter().enumerate().any(fits)
    }
}

/// The indices of the entries that pass a test, as a set as long as the list.
pub(crate) fn select<T>(entries: &[T], mut passes: impl FnMut(&T) -> bool) -> FixedBitSet {
    let mut selected = FixedBitSet::with_capacity(entries.len());
    selected.extend((0..entries.len()).filter(|&index| passes(&entries[index])));
    selected
}
