//! Each pool's usage and limits.

use dovetail_metrics::{Page, Samples};
use dovetail_resources::Resources;

use super::amount;
use crate::cache::Cache;

pub(super) fn write(page: &mut Page, cache: &Cache) {
    let mut usage = page.gauge("karpenter_nodepools_usage", "The capacity of a pool's machines.");
    for name in cache.pools.keys() {
        add(&mut usage, name, &cache.planner.cluster.pool_usage(name));
    }
    let mut limit = page.gauge("karpenter_nodepools_limit", "A pool's limits.");
    for (name, pool) in &cache.pools {
        let limits = pool.iter().find_map(|pool| pool.spec.as_ref()?.limits.as_ref());
        if let Some(Ok(limits)) = limits.map(Resources::try_from) {
            add(&mut limit, name, &limits);
        }
    }
}

fn add(samples: &mut Samples, pool: &str, resources: &Resources) {
    for (resource, quantity) in resources.iter() {
        samples.add([("nodepool", pool), ("resource_type", resource)], amount(quantity));
    }
}
