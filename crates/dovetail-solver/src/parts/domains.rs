//! The one way in which parts can still meet: a node that one launches is a topology domain for the
//! spreads of another.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    HOSTNAME, Plan, Problem,
    model::{Model, NodeFilter},
    solution::Solution,
};

/// The domains in which a plan counted one required spread.
pub(crate) struct CountedDomains {
    pub group: usize,
    key: String,
    domains: Vec<String>,
}

impl CountedDomains {
    pub fn of(model: &Model, solution: &Solution) -> Vec<Self> {
        let groups = model.problem.groups.iter().zip(&solution.unplaced).enumerate();
        let placed = groups.filter(|(_, (details, left))| details.count > **left);
        let of_group = |group: usize| {
            model.classes[group].required.spreads.iter().map(move |spread| {
                let counter = &model.counters[spread.counter];
                let domains = spread
                    .domains
                    .iter()
                    .map(|&domain| counter.name_of(domain).to_owned())
                    .collect();
                Self { group, key: counter.key().to_owned(), domains }
            })
        };
        placed.flat_map(|(group, _)| of_group(group)).collect()
    }
}

/// For some topology keys, the pools from which a plan may launch a node in each domain.
pub(super) struct LaunchedDomains<'a> {
    problem: &'a Problem,
    pools: BTreeMap<&'a str, BTreeMap<&'a str, BTreeSet<usize>>>,
}

impl<'a> LaunchedDomains<'a> {
    pub fn of(
        problem: &'a Problem,
        plan: &'a Plan,
        counted: impl Iterator<Item = &'a CountedDomains>,
    ) -> Self {
        let keys: BTreeSet<&str> = counted.map(|it| it.key.as_str()).collect();
        let launched = |key: &'a str| {
            let mut pools = BTreeMap::<_, BTreeSet<_>>::new();
            for node in &plan.nodes {
                for domain in node.choices.iter().filter_map(|&it| node.label(problem, it, key)) {
                    pools.entry(domain).or_default().insert(node.pool().0);
                }
            }
            (key, pools)
        };
        Self { problem, pools: keys.into_iter().map(launched).collect() }
    }

    /// Whether other pools than a spread's own add no domain to those that it was counted in.
    pub fn add_none_to(&self, counted: &CountedDomains, own_pools: &[usize]) -> bool {
        let (pod, key) = (&self.problem.groups[counted.group].pod, counted.key.as_str());
        let filter = NodeFilter::of(pod);
        let is_ignored = |domain: &str, pool: usize| {
            let pool = &self.problem.pools[pool];
            let is_unselected = || {
                filter.first_unmet(|it| it.key() == key && !it.allows(Some(domain))).is_some()
                    || filter.unmet_requirement(pool).is_some()
            };
            pod.spreads.iter().filter(|it| it.key == key).all(|spread| {
                (spread.honors_taints && filter.forbidding_taint(&pool.taints).is_some())
                    || (spread.honors_node_affinity && is_unselected())
            })
        };
        // A spread is counted by host only if its pods can buy no node, and a part knows too
        // little of the other hosts for that.
        key != HOSTNAME
            && self.pools[key].iter().all(|(&domain, pools)| {
                counted.domains.iter().any(|known| known == domain)
                    || pools
                        .iter()
                        .all(|pool| own_pools.contains(pool) || is_ignored(domain, *pool))
            })
    }
}
