//! Everywhere a pod could go, in one numbering: first the offers, then the existing nodes.

use std::{iter, ops::Range, rc::Rc};

use super::{
    LabelColumn, NodeFilter, PoolOfferings,
    offerings::{Listing, label},
    open_labels,
};
use crate::{Choice, HOSTNAME, InstanceType, Labels, Offering, Problem, Requirement};

/// A new node's hostname is not known yet. This one equals no valid label value.
const UNKNOWN_HOSTNAME: &str = "(new node)";

/// A node that a pool could launch, with every label settled.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'p> {
    pub choice: Choice,
    pub instance_type: &'p InstanceType,
    pub offering: &'p Offering,
    /// An index into [`Places::variants`]. No two pools share one.
    pub variant: usize,
    pub price: f64,
    /// The last of the pool's offers of the same type.
    pub last_of_type: usize,
}

impl Offer<'_> {
    pub fn pool(&self) -> usize {
        self.choice.pool as usize
    }

    /// Orders the offers of several pools as those of one are numbered.
    pub fn launch_order(&self) -> impl Ord + use<> {
        (self.instance_type.last_resort, self.price.to_bits())
    }
}

pub(crate) struct Places<'p> {
    pub problem: &'p Problem,
    /// Pool by pool, in launch order: ordinary before last resort, then cheapest first.
    pub offers: Vec<Offer<'p>>,
    /// For each offer, a number that those of its pool share which have the same room and count
    /// alike against limits on resources. Passes over all offers read such tables, and not `offers`.
    pub(super) sizes: Vec<u32>,
    pub(super) size_count: u32,
    /// For each offer, a number for its variant and for whether it is interruptible.
    pub(super) markets: Vec<u32>,
    /// The offers that are in a stock, in one of their variants.
    pub(super) stocked: Vec<usize>,
    /// The offers of each pool.
    pub of_pool: Vec<Range<usize>>,
    /// Values for the labels that a pool leaves open.
    pub variants: Vec<Labels>,
    /// For each pool that some pod may use.
    listings: Vec<Option<Rc<Listing>>>,
}

impl<'p> Places<'p> {
    /// Pools that no pod may use are left without offers.
    pub fn of(problem: &'p Problem, offerings: &PoolOfferings) -> Self {
        let filters = NodeFilter::distinct(problem.groups.iter().map(|group| &*group.pod));
        let listing = |(index, pool)| {
            let is_used = filters.iter().any(|filter| filter.may_use(pool));
            is_used.then(|| offerings.listing(problem, index))
        };
        let listings = Vec::from_iter(problem.pools.iter().enumerate().map(listing));
        let count = listings.iter().flatten().map(|it| it.offers.len()).sum();
        let mut places = Self {
            problem,
            offers: Vec::with_capacity(count),
            sizes: Vec::with_capacity(count),
            size_count: 0,
            markets: Vec::with_capacity(count),
            stocked: Vec::new(),
            of_pool: Vec::new(),
            variants: Vec::new(),
            listings: Vec::new(),
        };
        for (pool, listing) in listings.iter().enumerate() {
            let first = places.offers.len();
            if let Some(listing) = listing {
                places.add(listing, pool);
            }
            places.of_pool.push(first..places.offers.len());
        }
        Self { listings, ..places }
    }

    fn add(&mut self, listing: &Listing, pool: usize) {
        let Self { problem, offers, sizes, size_count, markets, stocked, variants, .. } = self;
        let (first, first_variant) = (offers.len(), variants.len());
        variants.extend(open_labels::variants(&listing.open, problem));
        let each = variants.len() - first_variant;
        for offer in &listing.offers {
            let (choice, price) = (offer.choice(pool), offer.price);
            let (instance_type, offering) =
                (choice.instance_type(problem), choice.offering(problem));
            for variant in first_variant..variants.len() {
                let last_of_type = first + (offer.last_of_type as usize + 1) * each - 1;
                offers.push(Offer {
                    choice,
                    instance_type,
                    offering,
                    variant,
                    price,
                    last_of_type,
                });
                sizes.push(*size_count + offer.size);
                markets.push(2 * variant as u32 + u32::from(offer.interruptible));
            }
        }
        *size_count += listing.sizes;
        stocked.extend(listing.stocked.iter().filter(|_| each > 0).map(|at| first + at * each));
    }

    /// Among some offers, which are in order.
    pub(super) fn first_of_each_pool(
        &self,
        mut offers: &[usize],
    ) -> impl Iterator<Item = &Offer<'p>> {
        iter::from_fn(move || {
            let first = &self.offers[*offers.first()?];
            offers = &offers[offers.partition_point(|&it| it < self.of_pool[first.pool()].end)..];
            Some(first)
        })
    }

    pub fn len(&self) -> usize {
        self.offers.len() + self.problem.nodes.len()
    }

    pub fn of_node(&self, node: usize) -> usize {
        self.offers.len() + node
    }

    pub fn label(&self, place: usize, key: &str) -> Option<&str> {
        match self.offers.get(place) {
            Some(_) if key == HOSTNAME => Some(UNKNOWN_HOSTNAME),
            Some(offer) => {
                self.variants[offer.variant].get(key).map(String::as_str).or_else(|| {
                    label(
                        &self.problem.pools[offer.pool()],
                        offer.instance_type,
                        offer.offering,
                        key,
                    )
                })
            }
            None => self.problem.nodes[place - self.offers.len()].label(key),
        }
    }

    /// A label at every place.
    pub(super) fn column(&self, key: &str) -> LabelColumn {
        let mut column = LabelColumn::default();
        column.at.reserve(self.len());
        let pools = self.problem.pools.iter().zip(&self.of_pool);
        for ((pool, offers), listing) in pools.zip(&self.listings) {
            let Some(listing) = listing.as_ref().filter(|_| !offers.is_empty()) else { continue };
            let is_open = listing.open.iter().any(|open| open.key() == key);
            if key == HOSTNAME || is_open || pool.labels.contains_key(key) {
                column.extend(offers.clone().map(|offer| self.label(offer, key)));
            } else {
                let variants = offers.len() / listing.offers.len();
                column.append(&listing.column(&pool.instance_types, key), variants);
            }
        }
        column.extend(self.problem.nodes.iter().map(|node| node.label(key)));
        column
    }

    /// What to blame if a pool has no offer.
    pub fn narrowest(&self, pool: usize) -> Option<Requirement> {
        self.listings[pool].as_ref()?.narrowest.clone()
    }

    pub fn zone(&self, place: usize) -> Option<&str> {
        self.label(place, self.problem.zone_key.as_deref()?)
    }
}
