//! A problem compiled for the search: labels become sets, resources become vectors, and the
//! thousands of offerings become the few sizes worth buying.

mod bodies;
mod dimensions;
mod diversity;
mod limits;
mod listing;
mod open_labels;
mod places;
mod rules;
mod sets;
mod shapes;
mod sizes;
mod tallies;
mod watches;

use fixedbitset::FixedBitSet;

pub(crate) use bodies::Bodies;
pub(crate) use dimensions::{Dimensions, quantity};
pub(crate) use diversity::MinValues;
pub(crate) use limits::{Headroom, limited_amount};
pub(crate) use listing::Listing;
pub(crate) use places::{Offer, Places};
pub(crate) use rules::{Need, Rules, SpreadRule};
pub(crate) use sets::{SetId, Sets};
pub(crate) use shapes::{Cell, Class, Shape};
pub(crate) use sizes::{Size, frontier, sites};
pub(crate) use tallies::{Counts, Subject, Tallies, TallyId};

use crate::{Problem, Solver, amounts::Amounts};

/// Everything about a problem that does not change during the search.
pub(crate) struct Model<'p> {
    pub problem: &'p Problem,
    pub dimensions: Dimensions<'p>,
    pub places: Places<'p>,
    pub bodies: Bodies,
    pub sets: Sets<'p>,
    pub tallies: Tallies<'p>,
    /// One for each group.
    pub classes: Vec<Class>,
    /// In launch order: ordinary before last resort, then cheapest first.
    pub sizes: Vec<Size>,
    /// For each set that a cell names, the sizes that lie wholly inside it.
    sizes_in_set: Vec<FixedBitSet>,
    /// For each pool weight, heaviest first, the sizes on offer.
    pub tiers: Vec<FixedBitSet>,
    /// The room on each existing node.
    pub free: Vec<Amounts>,
    pub headroom: Headroom,
}

impl<'p> Model<'p> {
    /// Compiles a problem as if the `withheld` offers could not be launched.
    pub fn new(problem: &'p Problem, solver: &Solver, withheld: &FixedBitSet) -> Self {
        Self::with_listing(problem, &Listing::of(&problem.pools), solver, withheld)
    }

    /// As [`new`](Self::new), for one of many problems whose pools differ only in limits and usage.
    pub fn with_listing(
        problem: &'p Problem,
        listing: &Listing<'p>,
        solver: &Solver,
        withheld: &FixedBitSet,
    ) -> Self {
        let (dimensions, demands) = Dimensions::of(problem);
        let places = Places::of(problem, listing);
        let mut sets = Sets::new(&places);
        let headroom = Headroom::of(problem);
        let mut bodies = Bodies::of(&places, &dimensions, &headroom, &mut sets);
        let withheld = sets.of(withheld.ones());
        bodies.launchable = sets.without(bodies.launchable, withheld);
        let (classes, tallies) =
            shapes::compile(&places, &dimensions, demands, &bodies, &mut sets, solver.preferences);

        let demands = sizes::demands_by_set(&classes);
        let sizes = sizes::worth_buying(&places, &bodies, &sets, &demands, solver.min_values);
        let mut sizes_in_set = vec![FixedBitSet::new(); sets.len()];
        for &set in demands.keys() {
            sizes_in_set[set.index()] = select(&sizes, |size| size.lies_in(&sets[set]));
        }
        let tier_count = sizes.iter().map(|size| size.tier + 1).max().unwrap_or(0);
        let tiers = (0..tier_count).map(|tier| select(&sizes, |size| size.tier == tier)).collect();
        let free = problem.nodes.iter().map(|node| dimensions.free_on(node)).collect();

        Self {
            problem,
            dimensions,
            places,
            bodies,
            sets,
            tallies,
            classes,
            sizes,
            sizes_in_set,
            tiers,
            free,
            headroom,
        }
    }

    /// The sizes that lie wholly inside a cell's offers.
    pub fn sizes_in(&self, offers: SetId) -> &FixedBitSet {
        &self.sizes_in_set[offers.index()]
    }

    /// Whether a set of places holds an existing node.
    pub fn has_node(&self, set: SetId, node: usize) -> bool {
        self.sets[set].contains(self.places.of_node(node))
    }

    /// The first shape, and then tier, that has room for a pod of a group while no other is placed.
    pub fn best_alone(&self, group: usize) -> Option<(usize, usize)> {
        let class = &self.classes[group];
        class.shapes.iter().enumerate().find_map(|(index, shape)| {
            let holds_it = |tier: &FixedBitSet| {
                let cells = shape.cells.iter().map(|cell| self.sizes_in(cell.offers));
                let mut sizes = cells.flat_map(|sizes| sizes.intersection(tier));
                sizes.any(|size| class.demand.fits_in(&self.sizes[size].room))
            };
            let tier = match self.tiers.iter().position(holds_it) {
                Some(0) => Some(0),
                _ if self.fits_existing(class, shape.nodes) => Some(0),
                lighter => lighter,
            };
            Some((index, tier?))
        })
    }

    /// Whether some existing node suits a pod and had room for it before any was placed.
    pub fn fits_existing(&self, class: &Class, nodes: SetId) -> bool {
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
