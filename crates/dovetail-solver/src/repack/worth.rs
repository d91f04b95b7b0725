//! What each pod would cost in a perfect packing. A node's price beyond that of its pods is waste.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Fleet;
use crate::{
    GroupId, Pod, Pool, Problem, Resources, Solver,
    budget::Budget,
    model::{Listing, Model},
    pack::{Item, Market},
    problem::Group,
};

/// By group.
pub(super) struct Worth(Vec<f64>);

impl Worth {
    /// An estimate that only guides the search, so rules between pods are left out of it.
    pub fn of(fleet: &Fleet, listing: &Listing, solver: &Solver) -> Self {
        let mut kinds = IndexSet::with_hasher(FxBuildHasher);
        let kind_of: Vec<usize> =
            fleet.problem.groups.iter().map(|g| kinds.insert_full(unrelated(&g.pod)).0).collect();
        let mut groups: Vec<Group> =
            kinds.into_iter().map(|pod| Group { pod: pod.into(), count: 0 }).collect();
        for &(group, count) in fleet.candidates.iter().flat_map(|candidate| &candidate.pods) {
            let total = &mut groups[kind_of[group.0]].count;
            *total = total.saturating_add(count);
        }
        let unlimited = |pool: &Pool| pool.clone().with_limits(Resources::new(), Resources::new());
        let problem = Problem {
            groups,
            pools: fleet.problem.pools.iter().map(unlimited).collect(),
            nodes: Vec::new(),
            daemons: fleet.problem.daemons.clone(),
            zone_key: None,
        };
        let worth = by_group(&Model::with_listing(&problem, listing, solver, &FixedBitSet::new()));
        Self(kind_of.into_iter().map(|kind| worth[kind]).collect())
    }

    pub fn total(&self, pods: &[(GroupId, u32)]) -> f64 {
        pods.iter().map(|&(group, count)| self.0[group.0] * f64::from(count)).sum()
    }
}

fn unrelated(pod: &Pod) -> Pod {
    Pod {
        requests: pod.requests.clone(),
        node_selector: pod.node_selector.clone(),
        node_terms: pod.node_terms.clone(),
        node_preferences: pod.node_preferences.clone(),
        tolerations: pod.tolerations.clone(),
        volume_topologies: pod.volume_topologies.clone(),
        ..Pod::default()
    }
}

/// A pod that no new node can hold is worth nothing.
fn by_group(model: &Model) -> Vec<f64> {
    let mut allowed = IndexSet::with_hasher(FxBuildHasher);
    let (mut items, mut groups, mut stock) = (Vec::new(), Vec::new(), Vec::new());
    for (group, class) in model.classes.iter().enumerate() {
        let count = model.problem.groups[group].count;
        let Some((shape, tier)) = model.best_alone(group).filter(|_| count > 0) else { continue };
        let mut sizes = FixedBitSet::with_capacity(model.sizes.len());
        class.shapes[shape].cells.iter().for_each(|c| sizes.union_with(model.sizes_in(c.offers)));
        sizes.intersect_with(&model.tiers[tier]);
        stock.push((items.len(), count));
        groups.push(group);
        items.push(Item {
            demand: class.demand.clone(),
            allowed: allowed.insert_full(sizes).0,
            adds: Vec::new(),
            ceilings: Vec::new(),
        });
    }
    let mut worth = vec![0.0; model.classes.len()];
    if !items.is_empty() {
        let market = Market::new(&model.sizes, &Vec::from_iter(allowed), &items);
        let prices = market.clear(&items, &stock, &mut Budget::new(0, None));
        for (item, group) in groups.into_iter().enumerate() {
            worth[group] = market.item_worth(&prices, &items, item);
        }
    }
    worth
}
