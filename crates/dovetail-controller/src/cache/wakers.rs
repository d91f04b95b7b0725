//! How changes reach the tasks that care about them.

use std::sync::Mutex;

use dovetail_api::NodeClaim;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use kube::runtime::reflector::ObjectRef;
use tokio::sync::Notify;

use crate::context::lock;

#[derive(Default)]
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
    /// A claim, or its pool, has changed.
    pub claims: Triggers,
    /// A claim's node, or a pod on that, has changed.
    pub machines: Triggers,
}

/// Names claims to the reconcilers that have subscribed.
#[derive(Default)]
pub(crate) struct Triggers(Mutex<Vec<UnboundedSender<ObjectRef<NodeClaim>>>>);

impl Triggers {
    pub fn subscribe(&self) -> UnboundedReceiver<ObjectRef<NodeClaim>> {
        let (sender, receiver) = mpsc::unbounded();
        lock(&self.0).push(sender);
        receiver
    }

    pub fn send(&self, claim: &NodeClaim) {
        lock(&self.0).retain(|sender| sender.unbounded_send(ObjectRef::from_obj(claim)).is_ok());
    }
}
