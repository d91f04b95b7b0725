//! NodePools as the solver's pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::labels::NODE_POOL;
use dovetail_api::{LabelRules, NodeClaim, NodePool, NodePoolSpec, NodeRequirement};
use dovetail_resources::Resources;
use dovetail_solver::{InstanceType, Pool, Requirements};

use super::offers::CorrectedCatalogs;
use super::{Provisioner, SkippedPool};
use crate::cluster::{
    Cluster, Machine, charge_of, read_taints, settled_labels, with_standard_keys,
};

/// A pool that may launch nodes.
pub(super) struct UsablePool<'a> {
    pub name: &'a str,
    pub spec: &'a NodePoolSpec,
    pub catalog: &'a Arc<[InstanceType]>,
    limits: Resources,
    template: ClaimTemplate,
}

/// What all the claims of a pool start from.
#[derive(Clone, Debug)]
pub(super) struct ClaimTemplate {
    pub claim: NodeClaim,
    pub requirements: Requirements,
}

/// Sorts the cluster's pools into those that may launch nodes and those that may not.
pub(super) fn usable<'a>(
    cluster: &'a Cluster,
    instance_types: &'a BTreeMap<String, Arc<[InstanceType]>>,
    rules: &LabelRules,
) -> (Vec<UsablePool<'a>>, Vec<SkippedPool>) {
    let (mut usable, mut skipped) = (Vec::new(), Vec::new());
    for pool in cluster.pools() {
        let name = pool.metadata.name.as_deref().unwrap_or_default();
        match UsablePool::new(name, pool, instance_types.get(name), rules) {
            Ok(_) if pool.is_static() => {
                let reason = "it sets spec.replicas, and static pools launch nothing for pods";
                skipped.push(SkippedPool { name: name.to_owned(), reason: reason.to_owned() });
            }
            Ok(pool) => usable.push(pool),
            Err(reason) => skipped.push(SkippedPool { name: name.to_owned(), reason }),
        }
    }
    (usable, skipped)
}

impl Provisioner {
    /// The claim for one more node of a static pool, or why the pool cannot launch any.
    pub(crate) fn blank_claim(
        &self,
        pool: &NodePool,
        instance_types: &BTreeMap<String, Arc<[InstanceType]>>,
    ) -> Result<NodeClaim, String> {
        let name = pool.metadata.name.as_deref().unwrap_or_default();
        UsablePool::new(name, pool, instance_types.get(name), &self.label_rules)?
            .blank_claim(&self.label_rules)
    }
}

impl<'a> UsablePool<'a> {
    fn new(
        name: &'a str,
        pool: &'a NodePool,
        catalog: Option<&'a Arc<[InstanceType]>>,
        rules: &LabelRules,
    ) -> Result<Self, String> {
        if pool.metadata.deletion_timestamp.is_some() {
            return Err("it is being deleted".to_owned());
        }
        if let Some(fault) = pool.faults(rules).first() {
            return Err(fault.to_string());
        }
        let (Some(spec), Some(claim)) = (&pool.spec, NodeClaim::for_pool(pool)) else {
            return Err("it has no name".to_owned());
        };
        let requirements = NodeRequirement::combine(&spec.template.spec.requirements)
            .map_err(|error| format!("spec.template.spec.requirements: {error}"))?;
        let limits = spec.limits.as_ref().map(Resources::try_from).transpose();
        let limits = limits.map_err(|error| format!("spec.limits.{error}"))?.unwrap_or_default();
        let class = &spec.template.spec.node_class_ref;
        let catalog = catalog
            .ok_or_else(|| format!("it or its {} {} is not ready", class.kind, class.name))?;
        Ok(Self { name, spec, catalog, limits, template: ClaimTemplate { claim, requirements } })
    }

    pub(super) fn class(&self) -> &'a str {
        &self.spec.template.spec.node_class_ref.name
    }

    /// A claim that any of the pool's offerings may fill, as those of a static pool are.
    fn blank_claim(self, rules: &LabelRules) -> Result<NodeClaim, String> {
        let own_labels = (self.template.requirements.iter())
            .filter(|it| !it.allows(None) && !self.provider_keys(rules).any(|key| key == it.key()));
        let chosen: Vec<_> =
            own_labels.filter_map(|it| Some((it.key().to_owned(), it.example()?))).collect();
        let mut claim = self.template.claim;
        for (key, value) in chosen {
            claim.metadata.labels.get_or_insert_default().entry(key).or_insert(value);
        }
        match dovetail_cloud::choices(&claim, self.catalog) {
            Ok(_) => Ok(claim),
            Err(_) => Err("no available offering meets its requirements".to_owned()),
        }
    }

    /// The labels whose values the provider decides.
    fn provider_keys<'s>(&'s self, rules: &'s LabelRules) -> impl Iterator<Item = &'s str> {
        let domain = format!("{}/", self.template.claim.spec.node_class_ref.group);
        let required = self.template.requirements.iter().map(|requirement| requirement.key());
        let well_known = rules.well_known().iter().filter(|key| **key != NODE_POOL);
        required.filter(move |key| key.starts_with(&domain)).chain(well_known.map(|key| &**key))
    }

    pub(super) fn into_template(self) -> ClaimTemplate {
        self.template
    }

    pub(super) fn for_solver(
        &self,
        offers: &CorrectedCatalogs<'_>,
        machines: &[Machine<'_>],
        rules: &LabelRules,
    ) -> Pool {
        let ClaimTemplate { claim, requirements } = &self.template;
        let labels = with_standard_keys(claim.metadata.labels.clone().unwrap_or_default());
        Pool::new(self.name, offers.instance_types(self))
            .with_requirements(requirements.clone())
            .with_provider_keys(self.provider_keys(rules))
            .with_labels(labels.into_iter().chain(settled_labels()))
            .with_taints(read_taints(claim.spec.taints.iter().flatten()))
            .with_weight(self.spec.weight.unwrap_or(0))
            .with_limits(self.limits.clone(), self.usage(machines))
    }

    fn usage(&self, machines: &[Machine<'_>]) -> Resources {
        if self.limits.is_empty() {
            return Resources::new();
        }
        let own = machines.iter().copied().filter(|machine| machine.counts_against(self.name));
        charge_of(own, self.catalog)
    }
}
