//! An order of evictions in which a pod's spread admits its replacement pod where it was planned.
//!
//! Scaling down leaves a spread skewed, and the scheduler then takes each replacement pod to the
//! emptiest domain, whatever node is preferred. So the pods that change domain go first, one at a
//! time and in the plan's order, which fills the emptiest first. The rest then find the spread
//! level.

use std::collections::BTreeMap;

use super::migration::Migration;
use crate::cluster::{Machine, PodRecord, Shape};

/// A pod's place among those of its shape. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// It changes domain, at this position in the plan.
    Crossing(usize),
    Within,
}

impl Rank {
    /// `None` for a pod that can go at any time.
    pub(super) fn of(
        pod: &PodRecord,
        position: usize,
        from: Machine<'_>,
        to: Machine<'_>,
    ) -> Option<Self> {
        let keys = &pod.profile.spread_domains;
        let crosses = keys.iter().any(|key| from.label(key) != to.label(key));
        (!keys.is_empty()).then_some(if crosses { Self::Crossing(position) } else { Self::Within })
    }
}

/// The rank that goes next, for each shape.
pub(super) struct SpreadOrder(BTreeMap<Shape, Rank>);

impl SpreadOrder {
    /// Given every pod whose replacement pod is still to be bound.
    pub(super) fn among<'a>(migrations: impl Iterator<Item = &'a Migration>) -> Self {
        let mut due = BTreeMap::new();
        for (shape, rank) in migrations.filter_map(|one| Some((one.pod.shape, one.rank?))) {
            due.entry(shape).and_modify(|least| *least = rank.min(*least)).or_insert(rank);
        }
        Self(due)
    }

    pub(super) fn admits(&self, migration: &Migration) -> bool {
        let due = self.0.get(&migration.pod.shape);
        migration.rank.zip(due).is_none_or(|(own, due)| own <= *due)
    }
}
