//! What a change to each kind of object does to the state, and whom it wakes.

use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use dovetail_planner::annotations::Nomination;
use dovetail_planner::cluster::{PodName, PodRecord};
use dovetail_planner::nodeclaim;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use kube::ResourceExt;
use kube::core::error_boundary::InvalidObject;

use super::State;
use crate::api::Kind;
use crate::{clock, metrics};

/// A kind that the controller watches. The namespace of a cluster-scoped object is empty.
pub(crate) trait Cached: Kind {
    fn store(self, state: &mut State);

    fn forget(state: &mut State, namespace: &str, name: &str);

    /// Handles an object that cannot be decoded. By default its last readable version stands.
    fn reject(_state: &mut State, _invalid: InvalidObject) {}
}

impl Cached for Pod {
    fn store(self, state: &mut State) {
        let name = PodName::of(&self);
        let old = state.cluster.pod(&name).cloned();
        state.cluster.upsert(&self);
        let new = state.cluster.pod(&name).cloned();
        if let Some((old, new)) = old.as_ref().zip(new.as_ref()).filter(|_| state.leads) {
            metrics::pod_changed(old, new);
        }
        state.note_pod_change(old.as_deref(), new.as_deref());
    }

    fn forget(state: &mut State, namespace: &str, name: &str) {
        let old = state.cluster.pod(&PodName::new(namespace, name)).cloned();
        state.cluster.remove_named::<Self>(namespace, name);
        state.note_pod_change(old.as_deref(), None);
    }
}

impl Cached for Node {
    fn store(mut self, state: &mut State) {
        if let Some(status) = &mut self.status {
            status.images = None;
        }
        state.cluster.upsert(&self);
        state.wake_claim_of(&self);
        if let Some(old) = state.nodes.insert(self) {
            state.wake_claim_of(&old);
        }
        state.wakers.health.notify_one();
        state.wakers.steering.notify_one();
        state.wakers.moves.notify_one();
    }

    fn forget(state: &mut State, _: &str, name: &str) {
        state.cluster.remove_named::<Self>("", name);
        state.pod_events.remove(name);
        if let Some(old) = state.nodes.remove(name) {
            state.wake_claim_of(&old);
            if state.leads {
                metrics::node_gone(&old);
            }
        }
    }
}

impl Cached for NodeClaim {
    fn store(self, state: &mut State) {
        state.cluster.upsert(&self);
        // Each of these can leave pods without the room that was counted on for them.
        let stage = |claim: &Self| {
            let booked = claim.annotations().contains_key(Nomination::ANNOTATION);
            (booked, claim.node_name().is_some(), claim.metadata.deletion_timestamp.is_some())
        };
        if let Some(old) = state.claims.insert(self.clone()) {
            if stage(&old) != stage(&self) {
                state.wakers.replan.notify_one();
            }
            if state.leads {
                metrics::claim_changed(&old, &self);
            }
        }
        state.wakers.reconcile(&self);
        state.wakers.steering.notify_one();
        state.wakers.moves.notify_one();
    }

    fn forget(state: &mut State, _: &str, name: &str) {
        state.cluster.remove_named::<Self>("", name);
        state.deletion_reasons.remove(name);
        if let Some(old) = state.claims.remove(name).filter(|_| state.leads) {
            metrics::claim_gone(&old);
        }
        state.wakers.buffers.notify_one();
        state.wakers.replan.notify_one();
    }
}

impl Cached for NodePool {
    fn store(self, state: &mut State) {
        state.cluster.upsert(&self);
        let name = self.name_any();
        let pool = Arc::new(self);
        let old = state.pools.insert(name.clone(), Ok(pool.clone())).and_then(Result::ok);
        if let Some(old) = old.as_ref().filter(|_| state.leads) {
            metrics::POOL_CONDITIONS.count(&**old, &*pool);
        }
        if old.is_none_or(|old| old.spec != pool.spec) {
            let claims = state.claims.all();
            let own = claims.iter().filter(|claim| claim.pool_name() == Some(&name));
            own.for_each(|claim| state.wakers.reconcile(claim));
            state.wakers.pools.notify_one();
            state.wakers.replan.notify_one();
        }
    }

    fn forget(state: &mut State, _: &str, name: &str) {
        state.cluster.remove_named::<Self>("", name);
        state.pools.remove(name);
        state.launches.remove(name);
    }

    /// Nothing is launched from a spec that the user has since changed.
    fn reject(state: &mut State, invalid: InvalidObject) {
        let name = invalid.metadata.name.clone().unwrap_or_default();
        Self::forget(state, "", &name);
        state.pools.insert(name, Err(invalid));
    }
}

impl Cached for NodeOverlay {
    fn store(self, state: &mut State) {
        state.overlays.insert(self.name_any(), Arc::new(self));
        state.wakers.replan.notify_one();
    }

    fn forget(state: &mut State, _: &str, name: &str) {
        state.overlays.remove(name);
    }
}

impl Cached for CapacityBuffer {
    fn store(self, state: &mut State) {
        let key = (self.namespace().unwrap_or_default(), self.name_any());
        state.buffers.insert(key, Arc::new(self));
        state.wakers.buffers.notify_one();
    }

    fn forget(state: &mut State, namespace: &str, name: &str) {
        state.buffers.remove(&(namespace.to_owned(), name.to_owned()));
        state.wakers.buffers.notify_one();
    }
}

impl Cached for PersistentVolume {
    fn store(self, state: &mut State) {
        state.cluster.upsert(&self);
        let name = self.name_any();
        let claim = self.spec.and_then(|spec| spec.claim_ref);
        match claim.and_then(|claim| claim.namespace.zip(claim.name)) {
            Some(claim) => state.volume_claims.insert(name, claim),
            None => state.volume_claims.remove(&name),
        };
    }

    fn forget(state: &mut State, _: &str, name: &str) {
        state.cluster.remove_named::<Self>("", name);
        state.volume_claims.remove(name);
    }
}

impl Cached for VolumeAttachment {
    fn store(self, state: &mut State) {
        let name = self.name_any();
        if let Some(volume) = self.spec.source.persistent_volume_name {
            state.attachments.insert(name, (self.spec.node_name, volume));
        }
    }

    fn forget(state: &mut State, _: &str, name: &str) {
        state.attachments.remove(name);
    }
}

/// Kinds that only the planner reads.
macro_rules! planner_input {
    ($($kind:ty),*) => {$(
        impl Cached for $kind {
            fn store(self, state: &mut State) {
                state.cluster.upsert(&self);
            }

            fn forget(state: &mut State, namespace: &str, name: &str) {
                state.cluster.remove_named::<Self>(namespace, name);
            }
        }
    )*};
}

planner_input!(
    DaemonSet,
    Deployment,
    StatefulSet,
    Namespace,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    StorageClass,
    CSINode
);

impl State {
    fn note_pod_change(&mut self, old: Option<&PodRecord>, new: Option<&PodRecord>) {
        if old == new {
            return;
        }
        let is_pending = |pod: Option<&PodRecord>| pod.is_some_and(PodRecord::is_provisionable);
        if is_pending(new) && !is_pending(old) {
            self.wakers.arrival.notify_one();
        }
        self.wakers.steering.notify_one();
        self.wakers.moves.notify_one();

        // A pod that is first seen already bound was listed at start-up, and is no news.
        let came_or_went = old.is_some_and(|old| workload_node(old) != new.and_then(workload_node));
        let node = old.into_iter().chain(new).find_map(PodRecord::node);
        if let Some(node) = node.and_then(|name| self.nodes.get(name)) {
            if came_or_went {
                self.pod_events.insert(node.name_any(), clock::now());
            }
            self.wake_claim_of(&node);
        }
    }

    fn wake_claim_of(&self, node: &Node) {
        for claim in self.claims.of_machine(nodeclaim::provider_id(node)) {
            self.wakers.reconcile(&claim);
        }
    }
}

fn workload_node(pod: &PodRecord) -> Option<&str> {
    pod.node().filter(|_| pod.is_workload())
}
