//! The kinds of object that the model takes in, and where each one goes.

use std::sync::Arc;

use dovetail_api::{NodeClaim, NodePool};
use k8s_openapi::Metadata;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::prototype::Common;
use super::{Cluster, PodName, Workload};

/// A kind that a [`Cluster`] takes in: Pod, Node, NodeClaim, NodePool, DaemonSet, Deployment,
/// ReplicaSet, StatefulSet, Namespace, PersistentVolumeClaim, PersistentVolume, StorageClass,
/// CSINode or PodDisruptionBudget. No other can implement this.
pub trait Object: Stored {}

impl<K: Stored> Object for K {}

pub trait Stored: Metadata<Ty = ObjectMeta> {
    fn store(&self, cluster: &mut Cluster);
    fn forget(cluster: &mut Cluster, identity: Identity<'_>);
}

/// Which object is meant.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    pub(super) uid: Option<&'a str>,
}

impl<'a> Identity<'a> {
    pub(super) fn of(metadata: &'a ObjectMeta) -> Self {
        let namespace = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        Self {
            namespace: namespace.unwrap_or("default"),
            name: metadata.name.as_deref().unwrap_or_default(),
            uid: metadata.uid.as_deref(),
        }
    }

    /// The `namespace/name` of a namespaced object.
    pub(super) fn key(self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether this could be the object that was stored with `uid`.
    pub(super) fn covers(self, uid: Option<&str>) -> bool {
        self.uid.zip(uid).is_none_or(|(own, stored)| own == stored)
    }
}

fn name_of(object: &impl Metadata<Ty = ObjectMeta>) -> &str {
    Identity::of(object.metadata()).name
}

impl Stored for Pod {
    fn store(&self, cluster: &mut Cluster) {
        cluster.store_pod(self, Common::of(self));
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.pods.remove(&PodName::new(identity.namespace, identity.name));
    }
}

impl Stored for Node {
    fn store(&self, cluster: &mut Cluster) {
        cluster.machines.upsert_node(self);
        cluster.learn_from(name_of(self));
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.machines.remove_node(identity);
    }
}

impl Stored for NodeClaim {
    fn store(&self, cluster: &mut Cluster) {
        if let Some(node) = cluster.machines.upsert_claim(self).node {
            let name = Arc::clone(&node.name);
            cluster.learn_from(&name);
        }
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.machines.remove_claim(identity);
    }
}

impl Stored for NodePool {
    fn store(&self, cluster: &mut Cluster) {
        cluster.pools.insert(name_of(self).to_owned(), Arc::new(self.clone()));
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.pools.remove(identity.name);
    }
}

impl Stored for DaemonSet {
    fn store(&self, cluster: &mut Cluster) {
        cluster.daemons.upsert(self);
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.daemons.remove(&identity.key());
    }
}

macro_rules! scaled_workload {
    ($($kind:ident),*) => {$(
        impl Stored for $kind {
            fn store(&self, cluster: &mut Cluster) {
                let Identity { namespace, name, .. } = Identity::of(&self.metadata);
                let workload = Workload::new(namespace, stringify!($kind), name);
                cluster.templates.set(workload.clone(), self.spec.as_ref().map(|it| &it.template));
                Arc::make_mut(&mut cluster.scales).insert(workload, self.into());
            }

            fn forget(cluster: &mut Cluster, Identity { namespace, name, .. }: Identity<'_>) {
                let workload = Workload::new(namespace, stringify!($kind), name);
                Arc::make_mut(&mut cluster.scales).remove(&workload);
                cluster.templates.set(workload, None);
            }
        }
    )*};
}

scaled_workload!(Deployment, StatefulSet);

impl Stored for ReplicaSet {
    fn store(&self, cluster: &mut Cluster) {
        let Identity { namespace, name, .. } = Identity::of(&self.metadata);
        let template = self.spec.as_ref().and_then(|spec| spec.template.as_ref());
        cluster.templates.set(Workload::new(namespace, "ReplicaSet", name), template);
    }

    fn forget(cluster: &mut Cluster, Identity { namespace, name, .. }: Identity<'_>) {
        cluster.templates.set(Workload::new(namespace, "ReplicaSet", name), None);
    }
}

impl Stored for PodDisruptionBudget {
    fn store(&self, cluster: &mut Cluster) {
        cluster.pdbs.upsert(self);
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.pdbs.remove(identity);
    }
}

impl Stored for Namespace {
    fn store(&self, cluster: &mut Cluster) {
        cluster.set_namespace(name_of(self), self.metadata.labels.clone().unwrap_or_default());
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.namespaces.remove(identity.name);
    }
}

impl Stored for PersistentVolumeClaim {
    fn store(&self, cluster: &mut Cluster) {
        let key = Identity::of(&self.metadata).key();
        Arc::make_mut(&mut cluster.storage.claims).insert(key, self.into());
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        Arc::make_mut(&mut cluster.storage.claims).remove(&identity.key());
    }
}

impl Stored for PersistentVolume {
    fn store(&self, cluster: &mut Cluster) {
        Arc::make_mut(&mut cluster.storage.volumes).insert(name_of(self).to_owned(), self.into());
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        Arc::make_mut(&mut cluster.storage.volumes).remove(identity.name);
    }
}

impl Stored for StorageClass {
    fn store(&self, cluster: &mut Cluster) {
        cluster.storage.classes.insert(name_of(self).to_owned(), self.into());
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        cluster.storage.classes.remove(identity.name);
    }
}

impl Stored for CSINode {
    fn store(&self, cluster: &mut Cluster) {
        let limits = self.spec.drivers.iter().filter_map(|driver| {
            let count = driver.allocatable.as_ref()?.count?;
            Some((driver.name.clone(), u32::try_from(count).unwrap_or(0)))
        });
        cluster.storage.attaching.extend(limits.clone().map(|(driver, _)| driver));
        Arc::make_mut(&mut cluster.storage.attach_limits)
            .insert(name_of(self).to_owned(), limits.collect());
        cluster.storage.drivers.add_keys(self);
        cluster.learn_from(name_of(self));
    }

    fn forget(cluster: &mut Cluster, identity: Identity<'_>) {
        Arc::make_mut(&mut cluster.storage.attach_limits).remove(identity.name);
    }
}
