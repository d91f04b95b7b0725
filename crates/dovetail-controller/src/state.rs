//! What the controller knows of the cluster, and the little that it remembers besides.

mod cached;
mod objects;
mod sync;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use dovetail_planner::cluster::{Cluster, Shape};
use dovetail_planner::disruption::MoveExecutor;
use dovetail_planner::nodeclaim;
use dovetail_planner::nodepool::LaunchHistory;
use dovetail_planner::provisioning::LaunchBackoff;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::core::error_boundary::InvalidObject;
use kube::runtime::reflector::ObjectRef;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use self::cached::Cached;
use self::objects::Machines;
use self::sync::SyncState;
use crate::disruption::Findings;
use crate::market;
use crate::retry::Retries;

pub(crate) struct State {
    pub sync: SyncState,
    /// Whether this is the replica that acts, and so the one that counts what happens.
    pub leads: bool,

    pub cluster: Cluster,
    pub nodes: Machines<Node>,
    pub claims: Machines<NodeClaim>,
    pub pools: BTreeMap<String, Result<Arc<NodePool>, InvalidObject>>,
    pub overlays: BTreeMap<String, Arc<NodeOverlay>>,
    /// By namespace and name.
    pub buffers: BTreeMap<(String, String), Arc<CapacityBuffer>>,
    /// Whether `cluster` has been told of their pods yet.
    pub has_read_buffers: bool,
    /// The node and the persistent volume of each VolumeAttachment.
    pub attachments: HashMap<String, (String, String)>,
    /// The namespace and name of the claim bound to each persistent volume.
    pub volume_claims: HashMap<String, (String, String)>,

    /// By node: when a pod last came or went.
    pub pod_events: HashMap<String, Timestamp>,
    pub market: market::Memo,
    pub moves: MoveExecutor,
    /// By claim: why this controller deleted it, for the events of the pods that it drains.
    pub deletion_reasons: HashMap<String, String>,
    /// By pod UID: the evictions of drains that a webhook has refused.
    pub refused_evictions: Retries,
    /// What the last assessment found.
    pub findings: Findings,
    /// By pool.
    pub launches: HashMap<String, LaunchHistory>,
    pub backoff: LaunchBackoff<Shape>,
    /// By namespace: when the API server last refused to let a toleration be added there.
    pub steering_refused: HashMap<String, Instant>,

    wakers: Arc<Wakers>,
}

/// How changes reach the tasks that care about them.
pub(crate) struct Wakers {
    /// A pod has begun to wait for a node.
    pub arrival: Notify,
    /// Something else may change the plan.
    pub replan: Notify,
    pub steering: Notify,
    pub moves: Notify,
    pub pools: Notify,
    pub buffers: Notify,
    /// A node has changed.
    pub health: Notify,
    claims: UnboundedSender<ObjectRef<NodeClaim>>,
}

impl Wakers {
    pub fn new() -> (Arc<Self>, UnboundedReceiver<ObjectRef<NodeClaim>>) {
        let (claims, inbox) = mpsc::unbounded();
        let [arrival, replan, steering, moves, pools, buffers, health] =
            std::array::from_fn(|_| Notify::new());
        (Arc::new(Self { arrival, replan, steering, moves, pools, buffers, health, claims }), inbox)
    }

    fn reconcile(&self, claim: &NodeClaim) {
        // The receiver goes only at shutdown.
        let _ = self.claims.unbounded_send(ObjectRef::new(&claim.name_any()));
    }
}

impl State {
    pub fn new(wakers: Arc<Wakers>, moves: MoveExecutor) -> Self {
        Self {
            sync: SyncState::default(),
            leads: false,
            cluster: Cluster::new(),
            nodes: Machines::new(nodeclaim::provider_id),
            claims: Machines::new(NodeClaim::provider_id),
            pools: BTreeMap::new(),
            overlays: BTreeMap::new(),
            buffers: BTreeMap::new(),
            has_read_buffers: false,
            attachments: HashMap::new(),
            volume_claims: HashMap::new(),
            pod_events: HashMap::new(),
            market: market::Memo::default(),
            moves,
            deletion_reasons: HashMap::new(),
            refused_evictions: Retries::default(),
            findings: Findings::default(),
            launches: HashMap::new(),
            backoff: LaunchBackoff::default(),
            steering_refused: HashMap::new(),
            wakers,
        }
    }

    /// The claim's node. It is found by machine, because a node's name can be reused.
    pub fn node_of(&self, claim: &NodeClaim) -> Option<Arc<Node>> {
        self.nodes.of_machine(claim.provider_id()).pop()
    }

    pub fn pool_of(&self, claim: &NodeClaim) -> Option<Arc<NodePool>> {
        self.pools.get(claim.pool_name()?)?.as_ref().ok().cloned()
    }

    pub fn launches_of(&mut self, claim: &NodeClaim) -> Option<&mut LaunchHistory> {
        let pool = self.pool_of(claim)?;
        Some(self.launches.entry(pool.name_any()).or_default())
    }
}
