//! The part of a cluster that is there before any workload.

use std::collections::BTreeMap;

use dovetail_api::{LabelRules, NodeOverlay, NodePool};
use dovetail_cloud::{Catalog, ClassKind};
use dovetail_planner::pricing::PoolCatalogs;
use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;

use super::Snapshot;

/// A cluster's pools, DaemonSets and budgets, and what its cloud sells.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Platform {
    /// The provider's kind of node class.
    pub class_kind: ClassKind,
    /// The labels that its nodes carry.
    pub label_rules: LabelRules,
    /// What it sells for each class, by the class's name.
    pub class_catalogs: BTreeMap<String, Catalog>,
    /// The same by pool, after the overlays and the node fee.
    pub pool_catalogs: PoolCatalogs,
    /// The NodePools whose class is of its kind.
    pub pools: Vec<NodePool>,
    /// The NodeOverlays.
    pub overlays: Vec<NodeOverlay>,
    /// The DaemonSets.
    pub daemon_sets: Vec<DaemonSet>,
    /// The PodDisruptionBudgets.
    pub budgets: Vec<PodDisruptionBudget>,
}

impl Snapshot {
    /// The snapshot without its nodes and its workloads.
    pub fn platform(&self) -> Platform {
        let mut pools = self.karpenter.pools.clone();
        pools.retain(|pool| !self.foreign_pools.contains(&pool.name_any()));
        let class_catalogs = pools.iter().filter_map(|pool| {
            let class = &pool.spec.as_ref()?.template.spec.node_class_ref;
            Some((class.name.clone(), self.listed.get(&pool.name_any())?.clone()))
        });
        Platform {
            class_kind: self.class_kind,
            label_rules: self.label_rules.clone(),
            class_catalogs: class_catalogs.collect(),
            pool_catalogs: self.pool_catalogs.clone(),
            overlays: self.karpenter.overlays.clone(),
            daemon_sets: self.builtin.daemon_sets.clone(),
            budgets: self.builtin.budgets.iter().map(|budget| (**budget).clone()).collect(),
            pools,
        }
    }
}

impl Platform {
    /// Its objects as they would be created, with no status, each with its kind's plural name.
    pub fn objects(&self) -> Vec<(&'static str, Value)> {
        fn of<K: Resource + Serialize>(
            objects: &[K],
        ) -> impl Iterator<Item = (&'static str, Value)> {
            objects.iter().filter_map(|object| {
                let mut object = serde_json::to_value(object).ok()?;
                object.as_object_mut()?.remove("status");
                Some((K::URL_PATH_SEGMENT, object))
            })
        }
        let karpenters = of(&self.pools).chain(of(&self.overlays));
        karpenters.chain(of(&self.daemon_sets)).chain(of(&self.budgets)).collect()
    }
}
