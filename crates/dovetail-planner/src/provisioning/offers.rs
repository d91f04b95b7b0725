//! The providers' instance types, corrected by what real nodes have shown.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::labels::NODE_POOL;
use dovetail_resources::Resources;
use dovetail_solver::InstanceType;

use super::Provisioner;
use super::pools::UsablePool;
use super::resolver::Resolver;
use crate::cluster::{Cluster, Machine, Shortfalls};

pub(super) struct CorrectedCatalogs<'a> {
    cluster: &'a Cluster,
    /// By pool, as given.
    catalogs: BTreeMap<&'a str, &'a [InstanceType]>,
    /// By class, for the classes that fall short.
    shortfalls: BTreeMap<&'a str, Shortfalls>,
    /// The lowest limit that a managed node reports, by driver and then by type.
    attach_limits: BTreeMap<&'a str, BTreeMap<&'a str, u32>>,
    min_allocatable: BTreeMap<String, Resources>,
}

impl<'a> CorrectedCatalogs<'a> {
    pub(super) fn new(
        settings: &Provisioner,
        resolver: &Resolver<'a>,
        machines: &[Machine<'a>],
        pools: &[UsablePool<'a>],
    ) -> Self {
        let cluster = resolver.cluster;
        let learning = pools.iter().filter(|_| settings.learned_allocatable);
        let shortfalls = learning.filter_map(|pool| {
            Some((pool.class(), cluster.sizes.shortfalls(pool.class(), pool.catalog)?))
        });
        let is_wanted =
            |(driver, _): &(&str, u32)| resolver.drivers().any(|wanted| wanted == *driver);
        let mut attach_limits: BTreeMap<_, BTreeMap<_, u32>> = BTreeMap::new();
        for machine in machines.iter().filter(|m| m.label(NODE_POOL).is_some()) {
            let Some((node, instance_type)) = machine.node.zip(machine.instance_type()) else {
                continue;
            };
            for (driver, limit) in cluster.storage.attach_limits(&node.name).filter(is_wanted) {
                let lowest =
                    attach_limits.entry(driver).or_default().entry(instance_type).or_insert(limit);
                *lowest = limit.min(*lowest);
            }
        }
        Self {
            cluster,
            catalogs: pools.iter().map(|pool| (pool.name, &**pool.catalog)).collect(),
            shortfalls: shortfalls.collect(),
            attach_limits,
            min_allocatable: settings.min_allocatable.clone(),
        }
    }

    /// The types that a pool chooses from.
    pub(super) fn instance_types(&self, pool: &UsablePool<'_>) -> Arc<[InstanceType]> {
        let shortfalls = self.shortfalls.get(pool.class());
        let least = self.min_allocatable.get(pool.name);
        if shortfalls.is_none() && least.is_none() && self.attach_limits.is_empty() {
            return Arc::clone(pool.catalog);
        }
        let correct = |listed: &InstanceType| {
            let mut corrected = listed.clone();
            if let Some(shortfalls) = shortfalls {
                corrected = corrected
                    .with_allocatable(shortfalls.correct(listed.name(), listed.allocatable()));
            }
            for driver in self.attach_limits.keys() {
                if let Some(limit) = self.attach_limit(listed, driver) {
                    corrected = corrected.with_attach_limit(*driver, limit);
                }
            }
            let is_small = least.is_some_and(|least| !least.fits_in(corrected.allocatable()));
            let is_reserved = || listed.offerings().iter().any(|it| it.stock().is_some());
            corrected.with_last_resort(listed.is_last_resort() || (is_small && !is_reserved()))
        };
        pool.catalog.iter().map(correct).collect()
    }

    /// What nodes of this type report, else the catalog's figure, else the lowest of any type.
    fn attach_limit(&self, instance_type: &InstanceType, driver: &str) -> Option<u32> {
        let reported = self.attach_limits.get(driver);
        (reported.and_then(|by_type| by_type.get(instance_type.name()).copied()))
            .or_else(|| instance_type.attach_limit(driver))
            .or_else(|| reported?.values().copied().min())
    }

    /// The attach limit that a machine reports or, while it starts, can be expected to.
    pub(super) fn attach_limit_of(&self, machine: Machine<'_>, driver: &str) -> Option<u32> {
        let mut reported = machine
            .node
            .into_iter()
            .flat_map(|node| self.cluster.storage.attach_limits(&node.name));
        if let Some((_, limit)) = reported.find(|(name, _)| *name == driver) {
            return Some(limit);
        }
        let name = machine.starting().and(machine.instance_type())?;
        let catalog = self.catalogs.get(machine.label(NODE_POOL)?)?;
        self.attach_limit(catalog.iter().find(|listed| listed.name() == name)?, driver)
    }

    /// The room that a machine has, or can be expected to have once it joins.
    pub(super) fn allocatable(&self, machine: Machine<'_>) -> Resources {
        let estimate = machine.allocatable();
        let on_its_way =
            machine.claim.filter(|c| machine.node.is_none() && c.provider_id.is_some());
        let shortfalls =
            on_its_way.and_then(|claim| self.shortfalls.get(claim.class.name.as_str()));
        match shortfalls.zip(machine.instance_type()) {
            Some((shortfalls, instance_type)) => shortfalls.correct(instance_type, &estimate),
            None => estimate,
        }
    }
}
