//! Kinds of machine, and the terms on which they are sold.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use dovetail_resources::CPU;

use crate::{Band, Coverage, Decimal, Labels, Quantity, Resources};

pub(super) fn collect_labels(
    labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) -> Labels {
    labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

/// A kind of machine. Clones share their parts, so a catalog is cheap to copy and adjust.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct InstanceType {
    pub(crate) name: Arc<str>,
    pub(crate) labels: Arc<Labels>,
    pub(crate) capacity: Arc<Resources>,
    pub(crate) allocatable: Arc<Resources>,
    pub(crate) offerings: Offerings,
    pub(crate) attach_limits: Arc<BTreeMap<String, u32>>,
    pub(crate) last_resort: bool,
    generation: Option<u32>,
}

impl InstanceType {
    /// A type with this much room for pods and daemons, and no offerings yet.
    pub fn new(name: impl Into<String>, allocatable: Resources) -> Self {
        let allocatable = Arc::new(allocatable);
        Self {
            name: name.into().into(),
            labels: Arc::default(),
            capacity: Arc::clone(&allocatable),
            allocatable,
            offerings: Offerings::default(),
            attach_limits: Arc::default(),
            last_resort: false,
            generation: None,
        }
    }

    /// Adds labels that every node of this type has.
    #[must_use]
    pub fn with_labels(
        mut self,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        Arc::make_mut(&mut self.labels).extend(collect_labels(labels));
        self
    }

    /// Sets what a node counts against its pool's limits. The default is its allocatable.
    #[must_use]
    pub fn with_capacity(mut self, capacity: Resources) -> Self {
        self.capacity = Arc::new(capacity);
        self
    }

    /// Replaces the room for pods and daemons, leaving the capacity as it is.
    #[must_use]
    pub fn with_allocatable(mut self, allocatable: Resources) -> Self {
        self.allocatable = Arc::new(allocatable);
        self
    }

    /// Replaces the ways to buy this type. Leave out those that are not available now.
    #[must_use]
    pub fn with_offerings(mut self, offerings: impl IntoIterator<Item = Offering>) -> Self {
        self.offerings = Arc::from_iter(offerings).into();
        self
    }

    /// Limits how many volumes of one driver a node can attach.
    #[must_use]
    pub fn with_attach_limit(mut self, driver: impl Into<String>, volumes: u32) -> Self {
        Arc::make_mut(&mut self.attach_limits).insert(driver.into(), volumes);
        self
    }

    /// Marks a type, such as a metal or accelerated one, that a node launches as only if no
    /// ordinary type holds its pods.
    #[must_use]
    pub fn with_last_resort(mut self, last_resort: bool) -> Self {
        self.last_resort = last_resort;
        self
    }

    /// Sets the hardware's generation, by which a caller can choose among types of about one price.
    #[must_use]
    pub fn with_generation(mut self, generation: Option<u32>) -> Self {
        self.generation = generation;
        self
    }

    /// The hardware's generation, where a higher one is newer.
    pub fn generation(&self) -> Option<u32> {
        self.generation
    }

    /// The type's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The labels that every node of this type has.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Whether it or any of its offerings has a label.
    pub(crate) fn may_have(&self, key: &str) -> bool {
        self.labels.contains_key(key) || self.offerings.keys.iter().any(|own| own == key)
    }

    /// What a node counts against its pool's limits.
    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    /// The room for pods and daemons.
    pub fn allocatable(&self) -> &Resources {
        &self.allocatable
    }

    /// The room on a node that is bought as `offering`: the allocatable, up to the top of its band.
    pub fn room(&self, offering: &Offering) -> Cow<'_, Resources> {
        match offering.band().filter(|band| band.to < self.allocatable.get(CPU)) {
            Some(band) => Cow::Owned(self.allocatable().clone().with(CPU, band.to)),
            None => Cow::Borrowed(&self.allocatable),
        }
    }

    /// The ways to buy this type.
    pub fn offerings(&self) -> &[Offering] {
        &self.offerings
    }

    /// How many volumes of a driver a node can attach, if that is limited.
    pub fn attach_limit(&self, driver: &str) -> Option<u32> {
        self.attach_limits.get(driver).copied()
    }

    /// Every driver whose volumes are limited, with its limit.
    pub fn attach_limits(&self) -> &BTreeMap<String, u32> {
        &self.attach_limits
    }

    /// Whether the type is launched only when no ordinary one will do.
    pub fn is_last_resort(&self) -> bool {
        self.last_resort
    }
}

/// A type's offerings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Arc<[Offering]>", into = "Arc<[Offering]>"))]
pub(crate) struct Offerings {
    all: Arc<[Offering]>,
    /// The labels that any of them has, which spares each solve a look at them all.
    pub keys: Arc<[String]>,
}

impl From<Arc<[Offering]>> for Offerings {
    fn from(all: Arc<[Offering]>) -> Self {
        let keys: BTreeSet<&String> = all.iter().flat_map(|it| it.labels.keys()).collect();
        Self { keys: keys.into_iter().cloned().collect(), all }
    }
}

impl From<Offerings> for Arc<[Offering]> {
    fn from(offerings: Offerings) -> Self {
        offerings.all
    }
}

impl Deref for Offerings {
    type Target = [Offering];

    fn deref(&self) -> &[Offering] {
        &self.all
    }
}

/// One way to buy an instance type, such as on demand in one zone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Offering {
    pub(crate) price: Decimal,
    pub(crate) labels: Arc<Labels>,
    pub(crate) interruptible: bool,
    band: Option<Box<Band>>,
    guess_margin: Option<Decimal>,
    stock: Option<Box<(String, u32)>>,
    coverage: Option<Arc<Coverage>>,
}

impl Offering {
    /// An offering at this price. All prices of a problem share a currency and a period. One that
    /// is negative or above 10¹⁵ is never bought.
    pub fn new(price: Decimal) -> Self {
        Self {
            price,
            labels: Arc::default(),
            interruptible: false,
            band: None,
            guess_margin: None,
            stock: None,
            coverage: None,
        }
    }

    /// Adds labels that come with this offering, such as its zone. They override the type's.
    #[must_use]
    pub fn with_labels(
        mut self,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        Arc::make_mut(&mut self.labels).extend(collect_labels(labels));
        self
    }

    /// Replaces the price. Clones share their labels, so a large catalog is smallest if each
    /// offering is a clone of another at a new price.
    #[must_use]
    pub fn with_price(mut self, price: Decimal) -> Self {
        self.price = price;
        self
    }

    /// Confines the offering to a band of load. Its price is that of the band's top.
    #[must_use]
    pub fn with_band(mut self, band: Band) -> Self {
        self.band = Some(Box::new(band));
        self
    }

    /// Marks the price as a guess, or with `None` as known. The margin is a part of the price that
    /// will never be paid, and is only there to rank the offering behind others.
    #[must_use]
    pub fn with_guess(mut self, margin: Option<Decimal>) -> Self {
        self.guess_margin = margin;
        self
    }

    /// Marks spot capacity. Where the pool allows, such a node is packed so that
    /// [several types](crate::SpotPolicy) of about its price could hold it.
    #[must_use]
    pub fn with_interruptible(mut self, interruptible: bool) -> Self {
        self.interruptible = interruptible;
        self
    }

    /// Lets only `count` nodes be bought from all offerings whose stock has this name.
    #[must_use]
    pub fn with_stock(mut self, name: impl Into<String>, count: u32) -> Self {
        self.stock = Some(Box::new((name.into(), count)));
        self
    }

    /// Sets what [commitments](crate::Commitments) can pay of the price. Offerings that differ
    /// only in zone can share one.
    #[must_use]
    pub fn with_coverage(mut self, coverage: impl Into<Arc<Coverage>>) -> Self {
        self.coverage = Some(coverage.into());
        self
    }

    /// What commitments can pay of the price.
    pub fn coverage(&self) -> Option<&Arc<Coverage>> {
        self.coverage.as_ref()
    }

    /// The name and size of the stock that this offering draws on, if it is limited.
    pub fn stock(&self) -> Option<(&str, u32)> {
        self.stock.as_deref().map(|(name, count)| (name.as_str(), *count))
    }

    /// The full price, before any commitment.
    pub fn price(&self) -> Decimal {
        self.price
    }

    /// What a node costs whose pods and daemons request this much CPU. It is the price, unless
    /// there is a band or a guess.
    pub fn price_at(&self, cpu: Quantity) -> Decimal {
        let rebates = self.band().map(|band| band.rebate(cpu)).into_iter().chain(self.guess_margin);
        rebates.fold(self.price, |price, rebate| price.saturating_sub(rebate).max(Decimal::ZERO))
    }

    /// What a node costs at least, whatever its load.
    pub fn least_price(&self) -> Decimal {
        self.price_at(Quantity::ZERO)
    }

    /// The band of load that the offering is for, if the price depends on that.
    pub fn band(&self) -> Option<&Band> {
        self.band.as_deref()
    }

    /// Whether the price is a guess.
    pub fn is_guess(&self) -> bool {
        self.guess_margin.is_some()
    }

    /// The labels that come with this offering.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Whether this is spot capacity.
    pub fn is_interruptible(&self) -> bool {
        self.interruptible
    }
}
