//! Watches, and the changes that are kept for them.

use futures::channel::mpsc::UnboundedSender;
use serde_json::json;
use tokio::time::Instant;

use super::status;
use crate::world::World;

/// This many changes of each kind are kept beyond those that open watches need, for a client that
/// has listed and not yet begun to watch.
const HISTORY: usize = 1024;

/// An open watch. Like a real one it keeps its kind's order, but may trail other kinds' by far.
pub struct Watch {
    /// The number of the [link](crate::world::Link) that opened it.
    pub client: usize,
    /// What it watches.
    pub resource: String,
    /// It delivers nothing before this time.
    pub stalled_until: Instant,
    sent: u64,
    events: UnboundedSender<String>,
}

impl Watch {
    pub(super) fn new(
        client: usize,
        resource: String,
        sent: u64,
        events: UnboundedSender<String>,
    ) -> Self {
        Self { client, resource, stalled_until: Instant::now(), sent, events }
    }

    /// Whether it has delivered every change.
    pub fn is_current(&self, world: &World) -> bool {
        self.sent == world.store.version()
    }

    /// Ends it so that the client must list again, and never sees what it missed.
    pub fn expire(&self) {
        let event = json!({"type": "ERROR", "object": status(410, "Expired").1});
        let _ = self.events.unbounded_send(format!("{event}\n"));
        self.events.close_channel();
    }
}

impl World {
    /// Sends each watch the changes that are due.
    pub fn deliver(&mut self) {
        let (now, version) = (Instant::now(), self.store.version());
        let due = self.watches.iter_mut().filter(|it| it.stalled_until <= now && it.sent < version);
        for watch in due {
            let kind = self.store.kind(&watch.resource);
            if watch.sent < kind.compacted {
                watch.expire();
            }
            let first = kind.changes.partition_point(|change| change.version <= watch.sent);
            for change in kind.changes.range(first..) {
                let _ = watch.events.unbounded_send(change.event.clone());
            }
            watch.sent = version;
        }
        self.watches.retain(|watch| !watch.events.is_closed());

        let needed = self.watches.iter().map(|watch| watch.sent).min().unwrap_or(version);
        for (_, kind) in self.store.kinds() {
            while kind.changes.len() > HISTORY
                && let Some(change) = kind.changes.pop_front_if(|change| change.version <= needed)
            {
                kind.compacted = change.version;
            }
        }
    }
}
