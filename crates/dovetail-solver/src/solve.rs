//! The solver and its settings.

use std::{
    num::NonZeroUsize,
    sync::{Arc, atomic::AtomicBool},
};

use fixedbitset::FixedBitSet;

use crate::{
    Decimal, Plan, Problem,
    balance::{BalanceLimits, Balanced},
    bound::lower_bound,
    budget::WorkBudget,
    diagnose,
    model::{Model, PoolOfferings},
    parts::{CountedDomains, PartPlan, solve_apart},
    search::{best_solution, first_fit, outdoes, suspect_offers},
    solution::Solution,
};

/// How much work to spend on lowering the cost. Work is counted, not timed, so plans repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effort {
    /// One guided pass.
    Fast,
    /// Several passes and a search around the best.
    #[default]
    Normal,
    /// Up to twenty times the work of `Normal`.
    Thorough,
}

/// What to do with preferred affinities and `ScheduleAnyway` spreads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PreferencePolicy {
    /// Treat them as rules, and drop them one by one for a pod that cannot be placed otherwise.
    #[default]
    Respect,
    /// Drop them from the start.
    Ignore,
}

/// What to do when too few types hold a pod to keep a pool's `minValues`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MinValuesPolicy {
    /// Do not use the pool for that pod.
    #[default]
    Strict,
    /// Use the pool, and say so in [`relaxed_min_values`](crate::PlannedNode::relaxed_min_values).
    BestEffort,
}

/// How many types a spot node should have to fall back on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpotPolicy {
    /// A spot node is packed so that this many types hold it, where the pool has them. The default
    /// is 5, and 1 packs it as any other node.
    pub types: usize,
    /// Those types cost at most this multiple of the cheapest, 1.25 by default.
    pub price_span: Decimal,
    /// A move replaces a single spot node only if this many types are cheaper, 15 by default. It
    /// would otherwise be replaced until it was the type most likely to be interrupted.
    pub types_to_replace_one: usize,
}

impl Default for SpotPolicy {
    fn default() -> Self {
        Self { types: 5, price_span: Decimal::new(125, 2), types_to_replace_one: 15 }
    }
}

/// Turns problems into plans. The same problem and settings always give the same plan.
#[derive(Clone, Debug)]
pub struct Solver {
    pub(crate) effort: Effort,
    pub(crate) preferences: PreferencePolicy,
    pub(crate) min_values: MinValuesPolicy,
    pub(crate) spot: SpotPolicy,
    pub(crate) listed_types: usize,
    threads: Option<NonZeroUsize>,
    pub(crate) cancel: Option<Arc<AtomicBool>>,
}

impl Default for Solver {
    fn default() -> Self {
        Self {
            effort: Effort::default(),
            preferences: PreferencePolicy::default(),
            min_values: MinValuesPolicy::default(),
            spot: SpotPolicy::default(),
            listed_types: 60,
            threads: None,
            cancel: None,
        }
    }
}

impl Solver {
    /// A solver with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how much work to spend.
    #[must_use]
    pub fn with_effort(mut self, effort: Effort) -> Self {
        self.effort = effort;
        self
    }

    /// Sets what to do with preferences.
    #[must_use]
    pub fn with_preference_policy(mut self, policy: PreferencePolicy) -> Self {
        self.preferences = policy;
        self
    }

    /// What it does with preferences.
    pub fn preference_policy(&self) -> PreferencePolicy {
        self.preferences
    }

    /// Sets what to do with a `minValues` that cannot be kept.
    #[must_use]
    pub fn with_min_values_policy(mut self, policy: MinValuesPolicy) -> Self {
        self.min_values = policy;
        self
    }

    /// Sets how many types a spot node should have to fall back on.
    #[must_use]
    pub fn with_spot_policy(mut self, policy: SpotPolicy) -> Self {
        self.spot = policy;
        self
    }

    /// Sets how many types a node's [`choices`](crate::PlannedNode::choices) cover, 60 by default.
    /// More are listed where `minValues` needs them.
    #[must_use]
    pub fn with_listed_types(mut self, types: usize) -> Self {
        self.listed_types = types;
        self
    }

    /// Sets how many threads may solve the independent parts of a problem, such as a pool for each
    /// team. The default is one for each processor. The plan is the same on any number.
    #[must_use]
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Ends the search early, with the best plan so far, once this flag is set.
    #[must_use]
    pub fn with_cancel_flag(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancel = Some(flag);
        self
    }

    /// The best plan found.
    pub fn solve(&self, problem: &Problem) -> Plan {
        solve_apart(problem, self.threads, |part| self.solve_part(part))
    }

    /// The baseline that [`solve`](Self::solve) improves on: the largest pods first, each on the
    /// first node that holds it or can grow to, with no regard for owners, or for price until launch.
    pub fn first_fit(&self, problem: &Problem) -> Plan {
        solve_apart(problem, self.threads, |part| self.first_fit_part(part))
    }

    fn solve_part(&self, problem: &Problem) -> PartPlan {
        let offerings = PoolOfferings::of(problem);
        let budget = WorkBudget::new(self.effort.steps(), self.cancel.as_deref());
        let mut model = Model::with_offerings(problem, &offerings, self, &FixedBitSet::new());
        let solution = best_solution(&mut model, &budget);

        let mut best: Option<(Model, Solution)> = None;
        let suspects = suspect_offers(&model, &solution);
        for (tried, withheld) in suspects.iter().take_while(|_| !budget.is_cancelled()).enumerate()
        {
            let mut narrower = Model::with_offerings(problem, &offerings, self, withheld);
            let other = best_solution(&mut narrower, &budget.fraction(1.0 / (1 + tried) as f64));
            let so_far = best.as_ref().map_or((&model, &solution), |(model, it)| (model, it));
            if outdoes((&narrower, &other), so_far) {
                best = Some((narrower, other));
            }
        }
        let (narrower, solution) = best.map_or((None, solution), |(model, it)| (Some(model), it));
        let solved = narrower.as_ref().unwrap_or(&model);
        // Another plan could buy the offers that were withheld from this one.
        let bound = lower_bound(&model, &solution.unplaced, solution.cost(solved), &budget);
        self.balanced_plan(solved, solution, bound, &budget)
    }

    fn first_fit_part(&self, problem: &Problem) -> PartPlan {
        let model =
            Model::with_offerings(problem, &PoolOfferings::of(problem), self, &FixedBitSet::new());
        let solution = first_fit(&model);
        let bound = lower_bound(
            &model,
            &solution.unplaced,
            solution.cost(&model),
            &WorkBudget::new(0, None),
        );
        self.plan(&model, &Balanced::over_zones(&model, solution), bound)
    }

    fn balanced_plan(
        &self,
        model: &Model,
        solution: Solution,
        bound: Decimal,
        budget: &WorkBudget,
    ) -> PartPlan {
        let limits = BalanceLimits::of_solution(model, &solution);
        self.plan(model, &Balanced::of(model, solution, &limits, budget), bound)
    }

    fn plan(&self, model: &Model, balanced: &Balanced, lower_bound: Decimal) -> PartPlan {
        let solution = &balanced.solution;
        let (nodes, problem) = (balanced.nodes(self.listed_types), model.problem);
        let offerings = nodes.iter().map(|node| node.choice().offering(problem));
        let plan = Plan {
            cost: problem.commitments.cost_of_offerings(offerings),
            nodes,
            placements: solution.placements(model),
            unplaced: diagnose::unplaced(model, solution),
            lower_bound,
        };
        (plan, CountedDomains::of(model, solution))
    }
}

impl Effort {
    pub(crate) fn steps(self) -> u64 {
        match self {
            Self::Fast => 500_000,
            Self::Normal => 20_000_000,
            Self::Thorough => 400_000_000,
        }
    }
}
