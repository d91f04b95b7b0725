//! What several labels must be at once.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use crate::{Labels, Requirement};

/// A conjunction of requirements, one for each key. The empty conjunction matches everything.
///
/// It is cheap to clone and to hash, since a cluster has a selector or two for every workload.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Requirements {
    /// That of the entries. It comes first, to settle most comparisons.
    hash: u64,
    /// Sorted by key, and never an empty list.
    entries: Option<Arc<[Requirement]>>,
}

#[cfg(feature = "serde")]
impl serde::Serialize for Requirements {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Requirements {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::<Requirement>::deserialize(deserializer)?.into_iter().collect())
    }
}

impl Requirements {
    /// Requires nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires each of these labels to have exactly its value, as `nodeSelector` and
    /// `matchLabels` do.
    pub fn from_labels(
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        labels.into_iter().map(|(key, value)| Requirement::one_of(key, [value])).collect()
    }

    /// Adds a requirement, intersecting it with any other on its key. This copies those that are
    /// there, so add several with [`extend`](Extend::extend).
    pub fn insert(&mut self, requirement: Requirement) {
        self.extend([requirement]);
    }

    /// The requirement on a key.
    pub fn get(&self, key: &str) -> Option<&Requirement> {
        let entries = self.entries();
        entries.binary_search_by(|entry| entry.key().cmp(key)).ok().map(|at| &entries[at])
    }

    fn entries(&self) -> &[Requirement] {
        self.entries.as_deref().unwrap_or_default()
    }

    /// The requirements, in order of key.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Requirement> {
        self.entries().iter()
    }

    /// Whether nothing is required.
    pub fn is_empty(&self) -> bool {
        self.entries.is_none()
    }

    /// Whether some set of labels meets every requirement.
    pub fn is_satisfiable(&self) -> bool {
        self.iter().all(Requirement::is_satisfiable)
    }

    /// What meets both conjunctions.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.extend(other.iter().cloned());
        both
    }

    /// The same requirements on the node labels' standard names.
    #[must_use]
    pub fn with_canonical_keys(self) -> Self {
        self.iter().cloned().map(Requirement::with_canonical_key).collect()
    }

    /// Whether these labels meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.first_unmet(labels).is_none()
    }

    /// The first requirement that these labels fail.
    pub fn first_unmet(&self, labels: &Labels) -> Option<&Requirement> {
        self.iter().find(|entry| !entry.allows(labels.get(entry.key()).map(String::as_str)))
    }
}

impl Extend<Requirement> for Requirements {
    fn extend<I: IntoIterator<Item = Requirement>>(&mut self, requirements: I) {
        let mut added = requirements.into_iter().peekable();
        if added.peek().is_some() {
            *self = self.iter().cloned().chain(added).collect();
        }
    }
}

impl FromIterator<Requirement> for Requirements {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut entries = Vec::from_iter(requirements);
        if entries.is_empty() {
            return Self::new();
        }
        entries.sort_by(|a, b| a.key().cmp(b.key()));
        entries.dedup_by(|again, first| {
            let is_repeat = again.key() == first.key();
            if is_repeat {
                *first = first.intersection(again);
            }
            is_repeat
        });
        Self { hash: FxBuildHasher.hash_one(&entries), entries: Some(entries.into()) }
    }
}

impl From<Requirement> for Requirements {
    fn from(requirement: Requirement) -> Self {
        Self::from_iter([requirement])
    }
}

impl Hash for Requirements {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

impl fmt::Debug for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, requirement) in self.iter().enumerate() {
            write!(f, "{}{requirement}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}
