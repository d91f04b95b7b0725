//! What a change to each kind of object does to the cache, and whom it wakes.

use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use dovetail_kube::Kind;
use dovetail_planner::annotations::Nomination;
use dovetail_planner::cluster::{Cluster, Object, PodName, PodRecord};
use dovetail_planner::nodeclaim;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use kube::ResourceExt;
use kube::core::error_boundary::InvalidObject;

use super::Cache;
use crate::context::Context;
use crate::metrics;

/// An object's namespace, which is empty if it is cluster-scoped, and its name.
pub(super) type Key<'a> = (&'a str, &'a str);

/// A kind that the controller watches.
pub(super) trait Cached: Kind {
    /// The label selector of the objects that are watched, if not all are.
    const SELECTOR: Option<&str> = None;

    /// Stores the object's `new` version, or forgets it if there is none.
    fn update(context: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>);

    /// Handles an object that cannot be decoded. By default its last readable version stands.
    fn reject(_context: &Context, _cache: &mut Cache, _invalid: InvalidObject) {}
}

fn update_cluster<K: Object>(cluster: &mut Cluster, (namespace, name): Key<'_>, new: Option<&K>) {
    match new {
        Some(object) => cluster.upsert(object),
        None => cluster.remove_named::<K>(namespace, name),
    }
}

fn wake_claims_of(context: &Context, cache: &Cache, node: &Node) {
    for claim in cache.claims.of_machine(nodeclaim::provider_id(node)) {
        context.wakers.machines.send(&claim);
    }
}

impl Cached for Pod {
    fn update(context: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>) {
        let (name, cluster) = (PodName::new(key.0, key.1), &mut cache.planner.cluster);
        let old = cluster.pod(&name).cloned();
        update_cluster(cluster, key, new.as_ref());
        let new = cluster.pod(&name).cloned();
        let (old, new) = (old.as_deref(), new.as_deref());
        if old == new {
            return;
        }
        if let Some(old) = old {
            cache.planner.record_pod_change(old, new, context.now());
        }
        if let Some((old, new)) = old.zip(new).filter(|_| cache.is_leader) {
            metrics::pod_changed(context, old, new);
        }
        let is_pending = |pod: Option<&PodRecord>| pod.is_some_and(PodRecord::is_provisionable);
        if is_pending(new) && !is_pending(old) {
            context.wakers.arrival.notify_one();
        }
        context.wakers.steering.notify_one();
        context.wakers.moves.notify_one();
        let node = old.into_iter().chain(new).find_map(PodRecord::node);
        if let Some(node) = node.and_then(|name| cache.nodes.get(name)) {
            wake_claims_of(context, cache, &node);
        }
    }
}

impl Cached for Node {
    fn update(context: &Context, cache: &mut Cache, (_, name): Key<'_>, new: Option<Self>) {
        let Some(mut node) = new else {
            cache.planner.remove_node(name);
            let Some(old) = cache.nodes.remove(name) else { return };
            if cache.is_leader {
                metrics::node_gone(context, &old);
            }
            return wake_claims_of(context, cache, &old);
        };
        if let Some(status) = &mut node.status {
            status.images = None;
        }
        cache.planner.cluster.upsert(&node);
        wake_claims_of(context, cache, &node);
        if let Some(old) = cache.nodes.insert(node) {
            wake_claims_of(context, cache, &old);
        }
        context.wakers.health.notify_one();
        context.wakers.steering.notify_one();
        context.wakers.moves.notify_one();
    }
}

impl Cached for NodeClaim {
    fn update(context: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>) {
        update_cluster(&mut cache.planner.cluster, key, new.as_ref());
        let Some(claim) = new else {
            let Some(old) = cache.claims.remove(key.1) else { return };
            cache.notes.remove(&old.uid().unwrap_or_default());
            if cache.is_leader {
                metrics::claim_gone(context, &old);
            }
            context.wakers.buffers.notify_one();
            return context.wakers.replan.notify_one();
        };
        // Each of these can leave pods without the room that was counted on for them.
        let stage = |claim: &Self| {
            let is_nominated = claim.annotations().contains_key(Nomination::ANNOTATION);
            (is_nominated, claim.node_name().is_some(), claim.metadata.deletion_timestamp.is_some())
        };
        if let Some(old) = cache.claims.insert(claim.clone()) {
            if stage(&old) != stage(&claim) {
                context.wakers.replan.notify_one();
            }
            if cache.is_leader {
                metrics::claim_changed(context, &old, &claim);
            }
        }
        context.wakers.claims.send(&claim);
        context.wakers.steering.notify_one();
        context.wakers.moves.notify_one();
    }
}

impl Cached for NodePool {
    fn update(context: &Context, cache: &mut Cache, (_, name): Key<'_>, new: Option<Self>) {
        let old = cache.pools.remove(name).and_then(Result::ok);
        let Some(pool) = new.map(Arc::new) else {
            cache.planner.remove_pool(name);
            return cache.wake_claims_in(name, &context.wakers);
        };
        cache.planner.cluster.upsert(&*pool);
        cache.pools.insert(name.to_owned(), Ok(Arc::clone(&pool)));
        if let Some(old) = old.as_ref().filter(|_| cache.is_leader) {
            metrics::POOL_CONDITIONS.count(&context.registry, &**old, &*pool);
        }
        let is_edited = old.as_ref().is_none_or(|old| old.spec != pool.spec);
        if is_edited || old.is_some_and(|old| old.annotations() != pool.annotations()) {
            cache.wake_claims_in(name, &context.wakers);
        }
        if is_edited {
            context.wakers.pools.notify_one();
            context.wakers.replan.notify_one();
        }
    }

    /// Nothing is launched from a spec that the user has since changed.
    fn reject(context: &Context, cache: &mut Cache, invalid: InvalidObject) {
        let name = invalid.metadata.name.clone().unwrap_or_default();
        cache.planner.remove_pool(&name);
        cache.wake_claims_in(&name, &context.wakers);
        cache.pools.insert(name, Err(invalid));
    }
}

impl Cached for NodeOverlay {
    fn update(context: &Context, cache: &mut Cache, (_, name): Key<'_>, new: Option<Self>) {
        cache.overlays.remove(name);
        cache.overlays.extend(new.map(|overlay| (name.to_owned(), Arc::new(overlay))));
        context.wakers.replan.notify_one();
    }
}

impl Cached for CapacityBuffer {
    fn update(context: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>) {
        let key = (key.0.to_owned(), key.1.to_owned());
        cache.buffers.remove(&key);
        cache.buffers.extend(new.map(|buffer| (key, Arc::new(buffer))));
        context.wakers.buffers.notify_one();
    }
}

impl Cached for PersistentVolume {
    fn update(_: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>) {
        update_cluster(&mut cache.planner.cluster, key, new.as_ref());
        cache.planner.attachments.set_volume(key.1.to_owned(), new);
    }
}

impl Cached for VolumeAttachment {
    fn update(_: &Context, cache: &mut Cache, (_, name): Key<'_>, new: Option<Self>) {
        cache.planner.attachments.set_attachment(name.to_owned(), new);
    }
}

impl Cached for ReplicaSet {
    /// Most are Deployments' old revisions, and a Deployment has its own template.
    const SELECTOR: Option<&str> = Some("!pod-template-hash");

    fn update(_: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>) {
        update_cluster(&mut cache.planner.cluster, key, new.as_ref());
    }
}

/// Kinds that only the planner reads.
macro_rules! planner_input {
    ($($kind:ty),*) => {$(
        impl Cached for $kind {
            fn update(_: &Context, cache: &mut Cache, key: Key<'_>, new: Option<Self>) {
                update_cluster(&mut cache.planner.cluster, key, new.as_ref());
            }
        }
    )*};
}

planner_input!(DaemonSet, Deployment, StatefulSet, Namespace, PodDisruptionBudget);
planner_input!(PersistentVolumeClaim, StorageClass, CSINode);
