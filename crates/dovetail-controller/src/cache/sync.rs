//! Whether the caches are keeping up with the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct SyncState {
    has_listed: bool,
    /// By kind: since when it has been listing.
    behind: BTreeMap<String, Instant>,
}

impl SyncState {
    /// Whether every kind has been listed once.
    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    /// For how long some kind has been out of date.
    pub fn lag(&self) -> Option<Duration> {
        self.behind.values().min().map(Instant::elapsed)
    }

    pub fn fell_behind(&mut self, kind: &str) {
        self.behind.entry(kind.to_owned()).or_insert_with(Instant::now);
    }

    pub fn caught_up(&mut self, kind: &str) {
        self.behind.remove(kind);
        self.has_listed |= self.behind.is_empty();
    }
}
