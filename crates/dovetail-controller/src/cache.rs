//! What the watches have told of the cluster: the planner's state, and the objects that get edited.

mod kinds;
mod objects;
mod sync;
mod wakers;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use dovetail_planner::disruption::Findings;
use dovetail_planner::nodeclaim::{self, CloudVerdict};
use dovetail_planner::{Backoff, Planner};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::core::error_boundary::InvalidObject;

use self::objects::Objects;
use self::sync::SyncState;
pub(crate) use self::wakers::Wakers;
pub(crate) use self::watch::start_watches;

pub(crate) struct Cache {
    pub planner: Planner,
    pub nodes: Objects<Node>,
    pub claims: Objects<NodeClaim>,
    pub pools: BTreeMap<String, Result<Arc<NodePool>, InvalidObject>>,
    pub overlays: BTreeMap<String, Arc<NodeOverlay>>,
    /// By namespace and name.
    pub buffers: BTreeMap<(String, String), Arc<CapacityBuffer>>,
    /// Whether the planner has been told of their pods yet.
    pub has_read_buffers: bool,
    pub sync: SyncState,
    /// Whether this is the replica that acts, and so the one that counts what happens.
    pub is_leader: bool,
    /// What the last assessment found.
    pub findings: Findings,
    /// By UID.
    notes: HashMap<String, Notes>,
}

/// What is remembered of a claim for as long as it exists.
#[derive(Default)]
pub(crate) struct Notes {
    /// Why this controller deleted it.
    pub deletion_reason: Option<String>,
    /// By pod UID: the evictions of its drain that a webhook has refused.
    pub refused_evictions: Backoff<String>,
    pub drift: Option<CloudVerdict>,
    pub is_tagged: bool,
}

impl Cache {
    pub fn new(planner: Planner) -> Self {
        Self {
            planner,
            nodes: Objects::new(nodeclaim::provider_id),
            claims: Objects::new(NodeClaim::provider_id),
            pools: BTreeMap::new(),
            overlays: BTreeMap::new(),
            buffers: BTreeMap::new(),
            has_read_buffers: false,
            sync: SyncState::default(),
            is_leader: false,
            findings: Findings::default(),
            notes: HashMap::new(),
        }
    }

    /// The claim's node. It is found by machine, because a node's name can be reused.
    pub fn node_of(&self, claim: &NodeClaim) -> Option<Arc<Node>> {
        self.nodes.of_machine(claim.provider_id()).pop()
    }

    pub fn pool_of(&self, claim: &NodeClaim) -> Option<Arc<NodePool>> {
        self.pools.get(claim.pool_name()?)?.as_ref().ok().cloned()
    }

    pub fn wake_claims_in(&self, pool: &str, wakers: &Wakers) {
        let claims = self.claims.all().into_iter();
        claims.filter(|it| it.pool_name() == Some(pool)).for_each(|it| wakers.claims.send(&it));
    }

    /// Reads or edits a claim's notes. Those of a claim that has gone are empty, and are not kept.
    pub fn note<T>(&mut self, claim: &NodeClaim, access: impl FnOnce(&mut Notes) -> T) -> T {
        match self.claims.get(&claim.name_any()).and_then(|it| it.uid()) {
            Some(uid) if Some(&uid) == claim.metadata.uid.as_ref() => {
                access(self.notes.entry(uid).or_default())
            }
            _ => access(&mut Notes::default()),
        }
    }
}
