//! Amounts of several resources, by name.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{AddAssign, SubAssign};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Quantity, QuantityError};

const SHORT_LIST: usize = 16;

/// A resource list: requests, capacity or limits.
///
/// An explicit zero is kept and differs from an absent name, because a limit of zero forbids
/// what an absent limit allows. Iteration is in name order.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    /// Sorted by name. Lists are short, so a vector is smaller and quicker than a map.
    amounts: Vec<(Cow<'static, str>, Quantity)>,
}

/// A resource list with an entry that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {problem}")]
#[non_exhaustive]
pub struct ResourceError {
    /// The resource's name.
    pub name: String,
    /// What is wrong with its amount.
    pub problem: QuantityError,
}

impl Resources {
    /// An empty list.
    pub const fn new() -> Self {
        Self { amounts: Vec::new() }
    }

    /// Reads pairs of a name and a quantity.
    pub fn parse(
        entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, ResourceError> {
        entries.into_iter().try_fold(Self::new(), |resources, (name, amount)| {
            match amount.as_ref().trim().parse() {
                Ok(amount) => Ok(resources.with(name, amount)),
                Err(problem) => Err(ResourceError { name: name.as_ref().to_owned(), problem }),
            }
        })
    }

    /// This list with `name` set to `amount`.
    #[must_use]
    pub fn with(mut self, name: impl AsRef<str>, amount: Quantity) -> Self {
        self.set(name, amount);
        self
    }

    /// Sets `name` to `amount`.
    pub fn set(&mut self, name: impl AsRef<str>, amount: Quantity) {
        *self.entry(name.as_ref()) = amount;
    }

    /// Takes `name` out of the list.
    pub fn remove(&mut self, name: &str) -> Option<Quantity> {
        self.position(name).map(|index| self.amounts.remove(index).1)
    }

    /// The amount of `name`, or zero if it is absent.
    pub fn get(&self, name: &str) -> Quantity {
        self.position(name).map_or(Quantity::ZERO, |index| self.amounts[index].1)
    }

    /// Whether `name` is listed, even as zero.
    pub fn contains(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// Whether nothing is listed.
    pub fn is_empty(&self) -> bool {
        self.amounts.is_empty()
    }

    /// The entries, in name order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Quantity)> + Clone {
        self.amounts.iter().map(|(name, amount)| (name.as_ref(), *amount))
    }

    /// Every amount `count` times over.
    #[must_use]
    pub fn times(&self, count: u64) -> Self {
        let scaled = self.amounts.iter().map(|(name, amount)| (name.clone(), amount.times(count)));
        Self { amounts: scaled.collect() }
    }

    /// Raises each amount to that in `other`, where that is greater.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    /// Whether `room` covers every amount. Asking for none of a resource always fits.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(name, amount)| amount.is_zero() || amount <= room.get(name))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in other.iter() {
            let entry = self.entry(name);
            *entry = operation(*entry, amount);
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        // Most names differ in length, which makes a scan of a short list the quicker.
        match self.amounts.len() {
            ..=SHORT_LIST => self.amounts.iter().position(|(listed, _)| listed == name),
            _ => self.amounts.binary_search_by(|(listed, _)| (**listed).cmp(name)).ok(),
        }
    }

    fn entry(&mut self, name: &str) -> &mut Quantity {
        let index = self.position(name).unwrap_or_else(|| {
            let index = self.amounts.partition_point(|(listed, _)| **listed < *name);
            let common = [CPU, MEMORY, PODS, EPHEMERAL_STORAGE].into_iter().find(|n| *n == name);
            let name = common.map_or_else(|| Cow::Owned(name.to_owned()), Cow::Borrowed);
            self.amounts.insert(index, (name, Quantity::ZERO));
            index
        });
        &mut self.amounts[index].1
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Resources) {
        self.combine(other, |left, right| left + right);
    }
}

/// Amounts may go below zero, as the room on an overcommitted node does.
impl SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Resources) {
        self.combine(other, |left, right| left - right);
    }
}

/// The last amount given for a name wins.
impl<Name: Into<String>> FromIterator<(Name, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Quantity)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::new(), |list, (name, amount)| list.with(name.into(), amount))
    }
}

/// Writes `cpu=500m, memory=1Gi`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
        f.pad(&entries.join(", "))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, Quantity>::deserialize(deserializer).map(Self::from_iter)
    }
}
