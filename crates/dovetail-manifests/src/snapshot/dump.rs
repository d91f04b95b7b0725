//! What a dump of a cluster lacks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use dovetail_api::labels::{INSTANCE_TYPE, NODE_POOL};
use dovetail_cloud::Catalog;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver, CSINodeSpec, VolumeNodeResources};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

use super::Snapshot;
use crate::Caveat;
use crate::builtin::{Admitted, Outline, needs_replica_set, volume_of};

impl Snapshot {
    /// One caveat for each kind that the input has none of, though its other objects call for some.
    pub fn absent_kinds(&self) -> Vec<Caveat> {
        let Admitted { pods, nodes, claims, .. } = &self.builtin;
        let (all, mut absent) = (&self.builtin, Vec::new());
        let mut check = |kind: &str, given: usize, matters: &dyn Fn() -> bool, outcome: &str| {
            if !self.is_live && given == 0 && matters() {
                let hint = format!("add `{}` to the kinds that you dump", kind.to_lowercase());
                let message = format!("the input has no {kind}, so {outcome}");
                absent.push(Caveat::assumed(message).with_hint(hint));
            }
        };
        let is_owner = |kind: &str| {
            let mut owners = pods.iter().flat_map(|pod| &pod.metadata.owner_references).flatten();
            owners.any(|owner| owner.kind == kind)
        };
        let some_pod = |holds: fn(&Outline) -> bool| pods.iter().any(|pod| holds(&pod.outline));
        let is_pooled = || nodes.iter().any(|node| node.labels().contains_key(NODE_POOL));
        let is_bound = |claim| volume_of(claim).is_some();
        // A namespace that the input only implies has the label with its name, and no UID.
        let namespaces =
            all.namespaces.iter().filter(|it| it.uid().is_some() || it.labels().len() > 1);

        let runs_pods = || !self.claims().is_empty() || some_pod(|it| it.node.is_some());
        check("Node", nodes.len(), &runs_pods, "there is no fleet to price");
        check("Pod", pods.len(), &|| !nodes.is_empty(), "every node looks empty");
        check("NodePool", self.pools().len(), &is_pooled, "no node can be moved");
        check(
            "NodeClaim",
            self.claims().len(),
            &is_pooled,
            "drift, expiry and consolidateAfter are not seen",
        );
        check(
            "DaemonSet",
            all.daemon_sets.len(),
            &|| is_owner("DaemonSet"),
            "new nodes may keep no room for daemons",
        );
        check(
            "Deployment",
            all.deployments.len(),
            &|| is_owner("ReplicaSet"),
            "a single replica is taken to have a gap in service",
        );
        check(
            "ReplicaSet",
            all.replica_sets.len(),
            &|| pods.iter().any(|pod| needs_replica_set(&pod.metadata)),
            "a Rollout's resized pods are taken to restart no larger",
        );
        check(
            "StatefulSet",
            all.stateful_sets.len(),
            &|| is_owner("StatefulSet"),
            "their templates and missing replicas are not seen",
        );
        check(
            "PodDisruptionBudget",
            all.budgets.len(),
            &|| some_pod(|it| it.node.is_some()),
            "none holds a pod back",
        );
        check(
            "PersistentVolumeClaim",
            claims.len(),
            &|| some_pod(|it| it.has_claim),
            "pods with volumes cannot be moved",
        );
        check(
            "PersistentVolume",
            all.volumes.len(),
            &|| claims.iter().any(is_bound),
            "pods with volumes cannot be moved",
        );
        let provisions = || some_pod(|it| it.has_ephemeral_volume) || !claims.iter().all(is_bound);
        check(
            "StorageClass",
            all.storage_classes.len(),
            &provisions,
            "pods that need a new volume get no node",
        );
        let attaches = || !nodes.is_empty() && some_pod(|it| it.has_claim || it.has_inline_disk);
        check(
            "CSINode",
            all.csi_nodes.len(),
            &attaches,
            "nodes have the catalog's attach limits, or none",
        );
        check(
            "Namespace",
            namespaces.count(),
            &|| some_pod(|it| it.selects_namespaces),
            "affinities find none by its labels",
        );
        absent
    }

    /// The pools that nodes name, and that are not in the input or could not be read.
    pub fn lost_pools(&self) -> BTreeSet<&str> {
        let named = self.nodes().iter().filter_map(|node| node.labels().get(NODE_POOL));
        let mut lost: BTreeSet<_> = named.map(String::as_str).collect();
        for pool in self.pools().iter().filter(|pool| pool.spec.is_some()) {
            lost.remove(&*pool.name_any());
        }
        lost
    }
}

/// For each pooled node that has no CSINode, one with the attach limit of its instance type.
pub(super) fn assumed_csi_nodes(
    objects: &Admitted,
    catalogs: &BTreeMap<String, Catalog>,
    driver: &str,
) -> Vec<CSINode> {
    let reported: HashSet<_> = objects.csi_nodes.iter().map(ResourceExt::name_any).collect();
    let assume = |node: &Node| {
        let (pool, name) = (node.labels().get(NODE_POOL)?, node.labels().get(INSTANCE_TYPE)?);
        let listed = catalogs.get(pool)?.instance_types().iter().find(|it| it.name() == name)?;
        let count = listed.attach_limit(driver)?.try_into().ok();
        let allocatable = Some(VolumeNodeResources { count });
        let driver = CSINodeDriver { name: driver.to_owned(), allocatable, ..<_>::default() };
        let metadata = ObjectMeta { name: node.metadata.name.clone(), ..<_>::default() };
        Some(CSINode { metadata, spec: CSINodeSpec { drivers: vec![driver] } })
    };
    objects
        .nodes
        .iter()
        .filter(|it| !reported.contains(&it.name_any()))
        .filter_map(assume)
        .collect()
}
