//! Whether one set of nodes can be retired, and what that would save.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::{
    colocation::ColocatedOwner,
    state::{FillPolicy, FleetState, Subproblem},
};
use crate::{
    Choice, Decimal, GroupId, NodeId, PlannedNode, Problem, Target,
    amounts::{Amounts, approximate},
    balance::{BalanceLimits, Balanced},
    budget::WorkBudget,
    diagnose,
    launch::Launches,
    model::{Model, select},
    repack::{Move, Repacker, Stay},
    search::{self, improve},
    solution::Solution,
};

/// A candidate is filled tightly if no more than this fraction of its price is still wasted.
const TIGHT_WASTE: f64 = 0.06;

pub(super) enum Rejection {
    /// These groups have pods left over. The reason is that of the first.
    Unplaced(BTreeSet<GroupId>, Stay),
    NotWorthIt(Option<Stay>),
}

/// A move, and what it saves beyond what it must.
pub(super) struct Accepted {
    pub proposal: Move,
    pub surplus: Decimal,
    colocated: Vec<ColocatedOwner>,
}

pub(super) struct Simulation<'a, 'f> {
    pub repacker: &'a Repacker,
    pub state: &'a FleetState<'f>,
    pub retired: &'a [usize],
    pub fill_policy: FillPolicy,
    pub work: u64,
    /// Whether the pods are placed as if the retired nodes had gone already.
    pub are_gone: bool,
}

impl Simulation<'_, '_> {
    pub fn run(&self) -> Result<Accepted, Rejection> {
        let outcome = self.search();
        // The last node of a domain that can get no other would otherwise stay for ever. Of several
        // nodes, the pods of the first would have to wait until the last had gone.
        if let (Err(Rejection::Unplaced(groups, _)), [host]) = (&outcome, self.retired)
            && self.is_forced()
            && let Some(deferred) = self.state.deferred(*host, groups)
            && let Ok(mut accepted) = (Self { are_gone: true, ..*self }).search()
        {
            accepted.proposal.deferred = deferred;
            return Ok(accepted);
        }
        outcome
    }

    fn is_forced(&self) -> bool {
        self.state.estimates(self.retired).any(|estimate| estimate.candidate.must_replace)
    }

    fn search(&self) -> Result<Accepted, Rejection> {
        let first = self.attempt(self.state.destinations(self.retired, self.fill_policy))?;
        let Some(&ColocatedOwner { group, .. }) = first.colocated.first() else { return Ok(first) };

        // Every other node may now help, and at last those that the pods gathered on may not.
        let all = self.state.destinations(self.retired, FillPolicy::Any);
        let is_clear = |host: &usize| first.colocated.iter().all(|owner| owner.host != *host);
        let clear: Vec<usize> = all.iter().copied().filter(is_clear).collect();
        let narrower = (clear.len() < all.len()).then_some(clear);
        let wider = (self.fill_policy == FillPolicy::Never).then_some(all);
        let is_forced = first.proposal.is_forced;
        let is_better = |other: &Accepted| {
            let buys_more = other.proposal.launches.len() > first.proposal.launches.len();
            other.colocated.is_empty() && !(is_forced && buys_more)
        };
        let others = wider.into_iter().chain(narrower);
        let better = others.filter_map(|hosts| self.attempt(hosts).ok()).find(is_better);
        // Its nodes must go in any case.
        better
            .or(is_forced.then_some(first))
            .ok_or(Rejection::NotWorthIt(Some(Stay::Replicas(group))))
    }

    fn attempt(&self, destinations: Vec<usize>) -> Result<Accepted, Rejection> {
        let subproblem = self.state.subproblem(self.retired, destinations, self.are_gone);
        let (offerings, solver) = (self.state.offerings, &self.repacker.solver);
        let without =
            |offers| Model::with_offerings(&subproblem.problem, offerings, solver, &offers);
        let mut model = without(FixedBitSet::new());
        if subproblem.has_full_spread {
            let running = without((0..model.places.offers.len()).collect());
            if let Ok(accepted) = self.place(&running, &subproblem, search::first_fit(&running)) {
                return Ok(accepted);
            }
        }
        let first_fit = search::first_fit(&model);
        if let Some(tight) = self.room_without_loose_fills(&model, &subproblem, &first_fit) {
            let all = std::mem::replace(&mut model.free, tight);
            let placed = self.place(&model, &subproblem, search::first_fit(&model));
            if let Some(accepted) = placed.ok().filter(|one| one.colocated.is_empty()) {
                return Ok(accepted);
            }
            model.free = all;
        }
        self.place(&model, &subproblem, first_fit)
    }

    fn place(
        &self,
        model: &Model,
        subproblem: &Subproblem,
        first_fit: Solution,
    ) -> Result<Accepted, Rejection> {
        let (proposal, colocated) = self.propose(model, subproblem, first_fit)?;
        self.validate(proposal, colocated)
    }

    /// A move, and the owners that it gathers on one node without need.
    fn propose(
        &self,
        model: &Model,
        subproblem: &Subproblem,
        first_fit: Solution,
    ) -> Result<(Move, Vec<ColocatedOwner>), Rejection> {
        let Self { repacker, state, retired, .. } = *self;
        let Subproblem { groups, destinations, .. } = subproblem;
        let budget = WorkBudget::new(self.work, repacker.solver.cancel.as_deref());
        let solution =
            if repacker.first_fit { first_fit } else { improve(model, first_fit, &budget) };
        let unplaced = diagnose::unplaced(model, &solution);
        if let Some(first) = unplaced.first() {
            let stay = Stay::Unplaceable(groups[first.group.0], first.reason.clone());
            return Err(Rejection::Unplaced(
                unplaced.iter().map(|u| groups[u.group.0]).collect(),
                stay,
            ));
        }

        let is_forced = self.is_forced();
        let commitments = &subproblem.problem.commitments;
        let freed = commitments.cost_of(state.estimates(retired).map(|it| it.candidate.purchase()));
        let saving = freed - Launches::of(model, &solution).cost();
        let surplus = saving.saturating_sub(self.required_saving());
        if !is_forced && surplus < Decimal::ZERO {
            return Err(Rejection::NotWorthIt(None));
        }
        let mut limits = self.limits(model, subproblem, &solution);
        if let Some(allowance) = limits.allowance.as_mut().filter(|_| !is_forced) {
            // A move that gathers an owner's pods is refused, and then saves nothing at all.
            *allowance = approximate(surplus);
        }
        let balanced = Balanced::of(model, solution, &limits, &budget);

        let mut launches = balanced.nodes(repacker.solver.listed_types);
        for (group, _) in launches.iter_mut().flat_map(|launch| &mut launch.pods) {
            *group = groups[group.0];
        }
        let host = |node: usize| match node.checked_sub(model.free.len()) {
            Some(index) => state.hosts.len() + index,
            None => destinations[node],
        };
        let mut placements = balanced.solution.placements(model);
        for placement in &mut placements {
            placement.group = groups[placement.group.0];
            placement.target = state.target(host(match placement.target {
                Target::Existing(node) => node.0,
                Target::New(index) => model.free.len() + index,
            }));
        }
        let colocated = (balanced.colocated.iter())
            .map(|&(group, node)| ColocatedOwner { group: groups[group], host: host(node) })
            .filter(|owner| owner.is_avoidable(state, retired, &launches))
            .collect();
        let offerings = launches.iter().map(|launch| launch.choice().offering(state.problem));
        let saving = freed - commitments.cost_of_offerings(offerings);
        let retired = retired.iter().map(|&host| NodeId(host)).collect();
        Ok((
            Move { retired, launches, placements, deferred: Vec::new(), saving, is_forced },
            colocated,
        ))
    }

    /// A node that takes a pod stays, so those worth retiring are avoided unless they have one
    /// already.
    fn limits(&self, model: &Model, subproblem: &Subproblem, solution: &Solution) -> BalanceLimits {
        let mut avoided =
            select(&subproblem.destinations, |&it| self.state.hosts[it].is_wasteful());
        avoided.difference_with(
            &solution.assignments.iter().map(|assignment| assignment.node).collect(),
        );
        let allowance = BalanceLimits::of_solution(model, solution).allowance;
        BalanceLimits { allowance: allowance.filter(|_| !self.repacker.first_fit), avoided }
    }

    /// The nodes' room with none left on those that would stay wasteful, if pods would go to one.
    fn room_without_loose_fills(
        &self,
        model: &Model,
        subproblem: &Subproblem,
        first_fit: &Solution,
    ) -> Option<Vec<Amounts>> {
        let can_be_loose = |&host: &usize| {
            self.state.hosts[host].estimate.filter(|estimate| estimate.excess() > 0.0)
        };
        let estimates: Vec<_> = subproblem.destinations.iter().map(can_be_loose).collect();
        if self.fill_policy != FillPolicy::Tight || estimates.iter().all(Option::is_none) {
            return None;
        }
        // First fit decides which pods go to running nodes, so the rest of the search can be
        // skipped.
        let mut added = vec![None; estimates.len()];
        for assignment in
            first_fit.assignments.iter().filter(|assignment| assignment.node < estimates.len())
        {
            *added[assignment.node].get_or_insert(0.0) += self
                .state
                .ideal_costs
                .total(&[(subproblem.groups[assignment.group], assignment.count)]);
        }
        let is_loose = |&node: &usize| {
            estimates[node]
                .is_some_and(|one| one.waste - added[node].unwrap_or(0.0) > TIGHT_WASTE * one.price)
        };
        let loose = || (0..estimates.len()).filter(is_loose);
        loose().any(|node| added[node].is_some()).then(|| {
            let mut room = model.free.clone();
            loose().for_each(|node| room[node].fill(0));
            room
        })
    }

    fn price(&self) -> Decimal {
        self.state.estimates(self.retired).map(|estimate| estimate.candidate.price).sum()
    }

    /// Savings are shared among pools by price, and each pool's share must clear its thresholds.
    fn required_saving(&self) -> Decimal {
        let mut pools = BTreeMap::<_, (Decimal, Decimal)>::new();
        for estimate in self.state.estimates(self.retired) {
            let (price, threshold) = pools.entry(estimate.candidate.pool).or_default();
            *price += estimate.candidate.price;
            *threshold = threshold.saturating_add(estimate.threshold);
        }
        let required = |(price, threshold): (Decimal, Decimal)| {
            self.price()
                .checked_div(price)
                .map_or(threshold, |scale| threshold.saturating_mul(scale))
        };
        pools.into_values().map(required).max().unwrap_or_default()
    }

    fn validate(
        &self,
        mut proposal: Move,
        colocated: Vec<ColocatedOwner>,
    ) -> Result<Accepted, Rejection> {
        if proposal.is_forced {
            return Ok(Accepted { proposal, surplus: Decimal::ZERO, colocated });
        }
        let surplus = proposal.saving.saturating_sub(self.required_saving());
        if proposal.saving <= Decimal::ZERO || surplus < Decimal::ZERO {
            return Err(Rejection::NotWorthIt(None));
        }
        let (problem, spot) = (self.state.problem, self.repacker.solver.spot);
        let retires_spot =
            self.state.estimates(self.retired).all(|one| one.candidate.interruptible);
        let cost: Decimal = proposal.launches.iter().map(PlannedNode::price).sum();
        for launch in &mut proposal.launches {
            let is_spot = launch.choice().offering(problem).interruptible;
            if is_spot && retires_spot && !self.repacker.spot_to_spot {
                return Err(Rejection::NotWorthIt(Some(Stay::SpotToSpot)));
            }
            let replaces_one = is_spot && retires_spot && self.retired.len() == 1;
            let fewest_types = match is_spot {
                true if replaces_one => spot.types_to_replace_one,
                true => spot.types.min(types_of_like_price(launch, spot.price_span, problem)),
                false => 1,
            };
            // Each launch may overspend by its share of the surplus.
            let share = launch.price.checked_div(cost).unwrap_or_default();
            let allowance = (surplus * share).trunc_with_scale(12);
            let planned = launch.choice().offering(problem);
            launch.retain_choices(|choice| {
                let offering = choice.offering(problem);
                let extra = problem.commitments.most_extra(planned, offering);
                offering.interruptible == is_spot && (extra < allowance || extra.is_zero())
            });
            if type_count(launch.choices()) < fewest_types || !keeps_min_values(launch, problem) {
                return Err(Rejection::NotWorthIt(Some(Stay::FewTypes)));
            }
            if replaces_one {
                keep_cheapest_types(launch, fewest_types, problem);
            }
        }
        Ok(Accepted { proposal, surplus, colocated })
    }
}

/// A node that launched as any more expensive type would have enough cheaper ones to be replaced
/// again.
fn keep_cheapest_types(launch: &mut PlannedNode, types: usize, problem: &Problem) {
    let mut by_price = launch.choices.to_vec();
    by_price.sort_by_key(|choice| choice.offering(problem).price);
    let mut kept = BTreeSet::new();
    for choice in by_price {
        if kept.insert(choice.instance_type) && kept.len() >= types {
            let mut narrowed = launch.clone();
            narrowed.retain_choices(|choice| kept.contains(&choice.instance_type));
            if keeps_min_values(&narrowed, problem) {
                *launch = narrowed;
                return;
            }
        }
    }
}

fn type_count<'a>(choices: impl IntoIterator<Item = &'a Choice>) -> usize {
    choices.into_iter().map(|choice| choice.instance_type).collect::<BTreeSet<_>>().len()
}

/// How many spot types hold the node's pods at up to a multiple of its price.
fn types_of_like_price(launch: &PlannedNode, span: Decimal, problem: &Problem) -> usize {
    let ceiling = launch.price.saturating_mul(span);
    type_count(launch.choices.iter().filter(|choice| {
        let offering = choice.offering(problem);
        offering.interruptible && offering.price <= ceiling
    }))
}

fn keeps_min_values(launch: &PlannedNode, problem: &Problem) -> bool {
    problem.pool(launch.pool()).requirements.iter().all(|requirement| {
        let key = requirement.key();
        let Some(asked) = requirement.min_values().filter(|&asked| asked > 1) else { return true };
        let relaxed = launch.relaxed_min_values.iter().find(|(relaxed, _)| relaxed == key);
        let values = launch.choices.iter().map(|&choice| launch.label(problem, choice, key));
        values.collect::<BTreeSet<_>>().len() >= relaxed.map_or(asked, |(_, reached)| *reached)
    })
}
