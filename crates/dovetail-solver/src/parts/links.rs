//! Which groups of pods have nothing to do with each other.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    HOSTNAME, Problem, Requirement,
    disjoint_sets::DisjointSets,
    model::{NodeFilter, PodSelector, SelectorIndex},
};

/// Groups that share no pool, node, stock, owner or rule with any others, and the nodes that they
/// may use. Both are in order.
#[derive(Default)]
pub(crate) struct Part {
    pub groups: Vec<usize>,
    pub nodes: Vec<usize>,
    pub pools: Vec<usize>,
}

/// The parts of a problem, if there are two or more that buy nodes.
pub(crate) fn independent(problem: &Problem) -> Option<Vec<Part>> {
    if problem.pools.len() < 2 {
        return None;
    }
    let pod = |group: usize| &*problem.groups[group].pod;
    let groups =
        Vec::from_iter((0..problem.groups.len()).filter(|&it| problem.groups[it].count > 0));
    let mut links = DisjointSets::new(problem.groups.len());
    let mut by_filter = IndexMap::with_hasher(FxBuildHasher);
    for &group in &groups {
        links.join(*by_filter.entry(NodeFilter::of(pod(group))).or_insert(group), group);
    }
    let examples = Vec::from_iter(by_filter.into_values());
    let pool_users: Vec<Option<usize>> = (problem.pools.iter())
        .map(|pool| links.join_all(&examples, |group| NodeFilter::of(pod(group)).may_use(pool)))
        .collect();
    if !links.are_apart(&pool_users) {
        return None;
    }

    let (mut by_stock, mut by_owner) = (FxHashMap::default(), FxHashMap::default());
    for (pool, user) in problem.pools.iter().zip(&pool_users) {
        let Some(user) = *user else { continue };
        let offerings = pool.instance_types.iter().flat_map(|it| it.offerings());
        for (stock, _) in offerings.filter_map(|offering| offering.stock()) {
            links.join(*by_stock.entry(stock).or_insert(user), user);
        }
    }
    let mut index = SelectorIndex::default();
    for &group in &groups {
        PodSelector::across_nodes(pod(group))
            .for_each(|selector| index.insert(selector, (selector, group)));
        if let Some(owner) = pod(group).owner() {
            links.join(*by_owner.entry(owner).or_insert(group), group);
        }
    }
    // A daemon runs on the new nodes of every part.
    for daemon in &problem.daemons {
        let is_selected = index.lookup(daemon).any(|(selector, _)| selector.matches(daemon));
        if is_selected || daemon.anti_affinities.iter().any(|term| term.key != HOSTNAME) {
            return None;
        }
    }
    for &group in &groups {
        for (selector, other) in index.lookup(pod(group)) {
            if links.root(group) != links.root(other) && selector.matches(pod(group)) {
                links.join(group, other);
            }
        }
    }
    let node_users: Vec<Option<usize>> = (problem.nodes.iter())
        .map(|node| {
            let is_unmet = |required: &Requirement| !required.allows(node.label(required.key()));
            let accepts = |filter: NodeFilter<'_>| {
                filter.forbidding_taint(&node.taints).is_none()
                    && filter.first_unmet(is_unmet).is_none()
            };
            links.join_all(&examples, |group| !node.closed && accepts(NodeFilter::of(pod(group))))
        })
        .collect();
    if !links.are_apart(&pool_users) {
        return None;
    }

    let mut parts = IndexMap::<usize, Part, _>::with_hasher(FxBuildHasher);
    for (pool, user) in pool_users.into_iter().enumerate() {
        user.into_iter().for_each(|it| parts.entry(links.root(it)).or_default().pools.push(pool));
    }
    // Pods that can buy nothing are too little work to be a part of their own.
    let mut part_of = |group| parts.get_index_of(&links.root(group)).unwrap_or(0);
    let groups = Vec::from_iter(groups.into_iter().map(|group| (part_of(group), group)));
    let nodes = node_users.into_iter().enumerate();
    let nodes = Vec::from_iter(nodes.filter_map(|(node, user)| Some((part_of(user?), node))));
    groups.into_iter().for_each(|(part, group)| parts[part].groups.push(group));
    nodes.into_iter().for_each(|(part, node)| parts[part].nodes.push(node));
    Some(parts.into_values().collect())
}
