//! A plan as the search holds it, and the objective by which two of them compare.

use crate::{
    GroupId, NodeId, Placement, Target,
    model::{CounterId, Model, PreferenceLevel, SetId},
};

/// Costs closer than this fraction are equal: the difference is rounding in their sums.
const COST_TOLERANCE: f64 = 1e-10;

/// Whether one summed price is really below another.
pub(crate) fn is_cheaper(cost: f64, than: f64) -> bool {
    cost < than * (1.0 - COST_TOLERANCE)
}

/// Some pods of one group going to one node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Assignment {
    pub group: usize,
    pub level: usize,
    /// On a new node, the offers that keep these pods in their topology domains.
    pub offers: SetId,
    /// Existing nodes are numbered first, then new ones.
    pub node: usize,
    pub count: u32,
}

impl Assignment {
    pub fn level<'m>(&self, model: &'m Model) -> &'m PreferenceLevel {
        &model.classes[self.group].levels[self.level]
    }

    /// The assignment's node among the new ones, if it is one.
    pub fn new_node(&self, model: &Model) -> Option<usize> {
        self.node.checked_sub(model.free.len())
    }

    /// Its pods' shared volumes, but for those that a daemon of a new node has attached.
    pub fn volumes_to_attach(self, model: &Model) -> impl Iterator<Item = (usize, CounterId)> {
        let class = &model.classes[self.group];
        let place = (!class.shared_volumes.is_empty())
            .then(|| model.sets[self.offers].minimum().unwrap_or(model.places.of_node(self.node)));
        place.into_iter().flat_map(|place| model.volumes_to_attach(class, place))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Solution {
    /// In an order that passes every rule.
    pub assignments: Vec<Assignment>,
    /// The bin type of each new node.
    pub bin_types: Vec<usize>,
    /// How many pods of each group have no node.
    pub unplaced: Vec<u32>,
}

/// Everything that matters more than price, most important first. Less is better.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Penalties {
    /// Pods left out for each priority, highest first.
    pub unplaced: Vec<u64>,
    dropped_preferences: u64,
    later_terms: u64,
    lighter_pools: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Score {
    pub penalties: Penalties,
    pub cost: f64,
    pub nodes: usize,
}

impl Score {
    pub fn beats(&self, other: &Self) -> bool {
        if self.penalties != other.penalties {
            return self.penalties < other.penalties;
        }
        is_cheaper(self.cost, other.cost)
            || (!is_cheaper(other.cost, self.cost) && self.nodes < other.nodes)
    }
}

impl Solution {
    pub fn empty(model: &Model) -> Self {
        let unplaced = model.problem.groups.iter().map(|group| group.count).collect();
        Self { assignments: Vec::new(), bin_types: Vec::new(), unplaced }
    }

    pub fn score(&self, model: &Model) -> Score {
        self.score_leaving_out(model, |group| self.unplaced[group])
    }

    /// The score, had only this many pods of each group been left out.
    pub fn score_leaving_out(&self, model: &Model, left: impl Fn(usize) -> u32) -> Score {
        let mut penalties = Penalties::default();
        for (group, class) in model.classes.iter().enumerate() {
            if penalties.unplaced.len() <= class.rank {
                penalties.unplaced.resize(class.rank + 1, 0);
            }
            penalties.unplaced[class.rank] += u64::from(left(group));
        }
        for assignment in &self.assignments {
            let (level, count) = (assignment.level(model), u64::from(assignment.count));
            penalties.dropped_preferences += u64::from(level.dropped_preferences) * count;
            penalties.later_terms += u64::from(level.term) * count;
            penalties.lighter_pools += self.tier_of(assignment, model) as u64 * count;
        }
        Score { penalties, cost: self.cost(model), nodes: self.bin_types.len() }
    }

    /// What the new nodes add to the bill.
    pub fn cost(&self, model: &Model) -> f64 {
        model.headroom.cost_of(self.bin_types.iter().map(|&it| (&model.bin_types[it], 1)))
    }

    /// The assignments, with neighbours that say the same merged.
    pub fn placements(&self, model: &Model) -> Vec<Placement> {
        let mut placements: Vec<Placement> = Vec::with_capacity(self.assignments.len());
        for assignment in &self.assignments {
            let group = GroupId(assignment.group);
            let target = assignment
                .new_node(model)
                .map_or(Target::Existing(NodeId(assignment.node)), Target::New);
            match placements.last_mut() {
                Some(last) if (last.group, last.target) == (group, target) => {
                    last.count += assignment.count
                }
                _ => {
                    let ordered = model.classes[assignment.group].ordered;
                    placements.push(Placement { group, count: assignment.count, target, ordered });
                }
            }
        }
        placements
    }

    fn tier_of(&self, assignment: &Assignment, model: &Model) -> usize {
        assignment.new_node(model).map_or(0, |node| model.bin_types[self.bin_types[node]].tier)
    }

    /// For each group, whether a pod of it fared worse than it would have alone.
    pub fn crowded_out(&self, model: &Model) -> Vec<bool> {
        // The worst (level, tier) that a pod got. Being left out comes after every level.
        let mut worst: Vec<(usize, usize)> = self
            .unplaced
            .iter()
            .map(|&left| if left > 0 { (usize::MAX, 0) } else { (0, 0) })
            .collect();
        for assignment in &self.assignments {
            worst[assignment.group] =
                worst[assignment.group].max((assignment.level, self.tier_of(assignment, model)));
        }
        let fared_worse = |(group, worst): (usize, (usize, usize))| {
            worst > (0, 0) && model.best_alone(group).is_some_and(|best| best < worst)
        };
        worst.into_iter().enumerate().map(fared_worse).collect()
    }
}
