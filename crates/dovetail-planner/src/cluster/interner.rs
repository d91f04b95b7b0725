//! One shared copy of each distinct value.

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

/// Holds each value for as long as it has users. They are counted here, because an `Arc`'s own
/// count also includes every clone of the cluster.
#[derive(Clone, Debug)]
pub(super) struct Interner<T> {
    /// This map keeps its hashes, so large values are not read again as it grows.
    users: IndexMap<Arc<T>, usize, FxBuildHasher>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { users: IndexMap::default() }
    }
}

impl<T: Eq + Hash> Interner<T> {
    /// The shared copy of `value`, for `users` more users.
    pub(super) fn acquire(&mut self, value: Arc<T>, users: usize) -> Arc<T> {
        let entry = self.users.entry(value);
        let shared = Arc::clone(entry.key());
        *entry.or_default() += users;
        shared
    }

    /// Takes one user off `value`, and forgets it after the last.
    pub(super) fn release(&mut self, value: &T) {
        match self.users.get_mut(value) {
            Some(users) if *users > 1 => *users -= 1,
            _ => drop(self.users.swap_remove(value)),
        }
    }

    /// The values in use, in no particular order.
    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.users.keys().map(Arc::as_ref)
    }
}
