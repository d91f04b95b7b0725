//! The offerings that pools allow. They depend on no pod, so many models can share them.

use std::{
    cell::{OnceCell, RefCell},
    cmp::Ordering,
    rc::Rc,
    sync::Arc,
};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::LabelColumn;
use crate::{
    Choice, Decimal, InstanceType, Labels, Offering, Pool, Problem, Requirement, Requirements,
    amounts::approximate, problem::MAX_PRICE,
};

/// For each pool, what it allows. That is worked out when a model first needs it.
pub(crate) struct PoolOfferings {
    of_pool: Vec<OnceCell<Rc<Listing>>>,
    /// Teams' pools often differ only in their names, taints and limits.
    distinct: RefCell<FxHashMap<Terms, Rc<Listing>>>,
    /// Whether any type of a catalog, or any offering, has a label.
    catalog_keys: RefCell<FxHashMap<(*const [InstanceType], String), bool>>,
}

/// All of a pool that its listing depends on.
#[derive(PartialEq, Eq, Hash)]
struct Terms {
    instance_types: *const [InstanceType],
    requirements: Requirements,
    provider_keys: Vec<String>,
    /// Those that could rule an offering out.
    labels: Labels,
}

pub(super) struct Listing {
    /// In launch order.
    pub offers: Vec<PoolOffering>,
    /// How many [sizes](PoolOffering::size) they have.
    pub sizes: u32,
    /// The positions of those that are in a stock.
    pub stocked: Vec<usize>,
    /// The pool's requirements on labels that nothing gives a value.
    pub open: Vec<Requirement>,
    /// The pool's own requirement that ruled out the offering that came furthest.
    pub narrowest: Option<Requirement>,
    /// By key, as models have asked for them.
    columns: RefCell<FxHashMap<String, Rc<LabelColumn>>>,
}

/// An offering that a pool allows.
#[derive(Clone, Copy)]
pub(super) struct PoolOffering {
    instance_type: u32,
    offering: u32,
    pub price: f64,
    exact_price: Decimal,
    last_resort: bool,
    pub interruptible: bool,
    /// Offers share this number if they have one type and one band, and are in no stock.
    pub size: u32,
    /// The position of the last offer of the same type.
    pub last_of_type: u32,
}

impl PoolOffering {
    pub fn choice(&self, pool: usize) -> Choice {
        Choice { pool: pool as u32, instance_type: self.instance_type, offering: self.offering }
    }

    /// Ordinary types before those of last resort, then the cheapest first.
    pub fn launch_order(&self, other: &Self) -> Ordering {
        // Rough prices compare quickly, and mostly settle it.
        let by_price = || match (self.price - other.price).abs() > self.price * 1e-12 {
            true => self.price.total_cmp(&other.price),
            false => self.exact_price.cmp(&other.exact_price),
        };
        self.last_resort.cmp(&other.last_resort).then_with(by_price)
    }
}

impl PoolOfferings {
    /// Serves every problem whose pools differ from these only in limits and usage.
    pub fn of(problem: &Problem) -> Self {
        let of_pool = problem.pools.iter().map(|_| OnceCell::new()).collect();
        Self { of_pool, distinct: RefCell::default(), catalog_keys: RefCell::default() }
    }

    pub(super) fn listing(&self, problem: &Problem, index: usize) -> Rc<Listing> {
        Rc::clone(self.of_pool[index].get_or_init(|| {
            let (pool, mut distinct) = (&problem.pools[index], self.distinct.borrow_mut());
            Rc::clone(distinct.entry(self.terms(pool)).or_insert_with(|| Listing::of(pool).into()))
        }))
    }

    fn terms(&self, pool: &Pool) -> Terms {
        let (instance_types, mut labels) = (Arc::as_ptr(&pool.instance_types), pool.labels.clone());
        let mut catalog_keys = self.catalog_keys.borrow_mut();
        labels.retain(|key, _| {
            let is_listed = || pool.instance_types.iter().any(|it| it.may_have(key));
            pool.requirements.get(key).is_some()
                || *catalog_keys.entry((instance_types, key.clone())).or_insert_with(is_listed)
        });
        let (requirements, provider_keys) = (pool.requirements.clone(), pool.provider_keys.clone());
        Terms { instance_types, requirements, provider_keys, labels }
    }
}

impl Listing {
    /// A label of each offer, as its offering or its type gives it.
    pub fn column(&self, types: &[InstanceType], key: &str) -> Rc<LabelColumn> {
        let value = |offer: &PoolOffering| {
            let instance_type = &types[offer.instance_type as usize];
            listed_label(instance_type, &instance_type.offerings[offer.offering as usize], key)
        };
        Rc::clone(self.columns.borrow_mut().entry(key.to_owned()).or_insert_with(|| {
            let mut column = LabelColumn::default();
            column.extend(self.offers.iter().map(value));
            column.into()
        }))
    }

    fn of(pool: &Pool) -> Self {
        let mut offering_keys: Vec<&str> = Vec::new();
        for key in pool.instance_types.iter().flat_map(|it| it.offerings.keys.iter()) {
            if !offering_keys.contains(&key.as_str()) {
                offering_keys.push(key);
            }
        }
        let varies = |key: &str| offering_keys.contains(&key);
        let (open, fixed): (Vec<&Requirement>, Vec<&Requirement>) = (pool.requirements.iter())
            .partition(|required| !varies(required.key()) && is_open(pool, required.key()));
        // Most requirements and labels are about the type, and need no check for each offering.
        let (by_offering, by_type): (Vec<&Requirement>, Vec<&Requirement>) =
            fixed.iter().partition(|required| varies(required.key()));
        let (offering_labels, type_labels): (Vec<_>, Vec<_>) =
            pool.labels.iter().partition(|(key, _)| varies(key));

        let (mut offers, mut furthest) = (Vec::new(), None);
        // Thousands of offerings share a few sets of labels, which mostly decide for every type.
        let mut verdicts = FxHashMap::default();
        let mut sizes = IndexSet::with_hasher(FxBuildHasher);
        for (type_index, instance_type) in pool.instance_types.iter().enumerate() {
            let unmet = |requirements: &[&Requirement], offering: &Offering| {
                let allows =
                    |r: &&Requirement| r.allows(label(pool, instance_type, offering, r.key()));
                requirements.iter().position(|required| !allows(required))
            };
            if let Some(at) = instance_type.offerings.first().and_then(|any| unmet(&by_type, any)) {
                furthest = furthest.max(Some(at));
                continue;
            }
            let type_agrees =
                type_labels.iter().all(|&label| agrees(label, &[&instance_type.labels]));
            for (offering_index, offering) in instance_type.offerings.iter().enumerate() {
                let check = || {
                    let layers = [&*offering.labels, &instance_type.labels];
                    let is_agreed = offering_labels.iter().all(|&label| agrees(label, &layers));
                    (unmet(&by_offering, offering), is_agreed)
                };
                let shared = verdicts.entry(Arc::as_ptr(&offering.labels)).or_insert_with(|| {
                    let mut keys = (by_offering.iter().map(|required| required.key()))
                        .chain(offering_labels.iter().map(|(key, _)| key.as_str()));
                    keys.all(|key| offering.labels.contains_key(key)).then(check)
                });
                let (unmet, offering_agrees) = shared.unwrap_or_else(check);
                if let Some(at) = unmet {
                    furthest = furthest.max(Some(by_type.len() + at));
                } else if type_agrees
                    && offering_agrees
                    && let Some(price) = payable(offering.price)
                {
                    let band = offering.band().map(|band| band.to);
                    let size = (type_index, band, offering.stock().map(|_| offering_index));
                    offers.push(PoolOffering {
                        instance_type: type_index as u32,
                        offering: offering_index as u32,
                        price,
                        exact_price: offering.price,
                        last_resort: instance_type.last_resort,
                        interruptible: offering.interruptible,
                        size: sizes.insert_full(size).0 as u32,
                        last_of_type: 0,
                    });
                }
            }
        }
        let impossible = open.iter().copied().find(|required| !required.is_satisfiable());
        let narrowest = furthest.and_then(|at| by_type.into_iter().chain(by_offering).nth(at));
        offers.sort_by(PoolOffering::launch_order);
        let mut last = vec![None; pool.instance_types.len()];
        for (at, offer) in offers.iter_mut().enumerate().rev() {
            offer.last_of_type = *last[offer.instance_type as usize].get_or_insert(at as u32);
        }
        let is_stocked = |&at: &usize| sizes[offers[at].size as usize].2.is_some();
        let (stocked, sizes) = ((0..offers.len()).filter(is_stocked).collect(), sizes.len() as u32);
        let narrowest = impossible.or(narrowest).cloned();
        let open = open.into_iter().cloned().collect();
        Self { offers, sizes, stocked, open, narrowest, columns: RefCell::default() }
    }
}

pub(super) fn label<'a>(
    pool: &'a Pool,
    instance_type: &'a InstanceType,
    offering: &'a Offering,
    key: &str,
) -> Option<&'a str> {
    pool.labels.get(key).map(String::as_str).or_else(|| listed_label(instance_type, offering, key))
}

fn listed_label<'a>(
    instance_type: &'a InstanceType,
    offering: &'a Offering,
    key: &str,
) -> Option<&'a str> {
    offering.labels.get(key).or_else(|| instance_type.labels.get(key)).map(String::as_str)
}

/// Whether neither a pool nor its provider or types give this label a value.
fn is_open(pool: &Pool, key: &str) -> bool {
    !(pool.labels.contains_key(key)
        || pool.provider_keys.iter().any(|provided| provided == key)
        || pool.instance_types.iter().any(|instance_type| instance_type.labels.contains_key(key)))
}

/// Whether the first layer that has a pool's label, if any does, has the pool's value.
fn agrees((key, value): (&String, &String), layers: &[&Labels]) -> bool {
    layers.iter().find_map(|labels| labels.get(key)).is_none_or(|own| own == value)
}

/// A price for the search, unless it is never to be paid.
fn payable(price: Decimal) -> Option<f64> {
    let rough = approximate(price);
    let is_low = rough < MAX_PRICE as f64 / 2.0 || price <= Decimal::from(MAX_PRICE);
    (rough >= 0.0 && is_low).then_some(rough)
}
