//! Choosing which nodes each move retires.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    simulation::{Accepted, Rejection, Simulation},
    state::{FillPolicy, FleetState},
};
use crate::{
    Decimal, Effort, GroupId, NodeId, PoolId,
    repack::{Move, Repacker, Repacking, Stay},
};

/// A move retires at most one in so many of the candidates, and of their pods, so that it ends soon.
/// Each move waits for its nodes to boot, so a fleet in smaller shares would take hours...
const MOVES_PER_FLEET: (usize, usize) = (10, 20);
/// ...but it may always retire this many nodes and pods, which it takes to pack them well.
const MOVE_SIZE: (usize, usize) = (16, 800);
/// After this many single nodes have been tried without success, the less promising rest are not.
const MAX_SINGLE_NODE_FAILURES: usize = 48;

pub(super) struct MoveSelection<'a, 'f> {
    repacker: &'a Repacker,
    state: FleetState<'f>,
    fill_policy: FillPolicy,
    /// Whether there is time to try several sizes of each move, and to refine the best.
    is_small_fleet: bool,
    /// The most nodes and pods in a move.
    move_size: (usize, usize),
    on_move: &'a mut dyn FnMut(&Move),
    moves: Vec<Move>,
    stays: BTreeMap<usize, Stay>,
    surplus: Decimal,
}

impl<'a, 'f> MoveSelection<'a, 'f> {
    pub fn new(
        repacker: &'a Repacker,
        state: FleetState<'f>,
        fill_policy: FillPolicy,
        is_small_fleet: bool,
        on_move: &'a mut dyn FnMut(&Move),
    ) -> Self {
        let estimates = state.estimates(&state.candidates);
        let pods: usize = estimates.map(|estimate| estimate.candidate.pod_count()).sum();
        let nodes = state.candidates.len();
        let move_size =
            (MOVE_SIZE.0.max(nodes / MOVES_PER_FLEET.0), MOVE_SIZE.1.max(pods / MOVES_PER_FLEET.1));
        let move_size = repacker.move_size.unwrap_or(move_size);
        let (moves, stays, surplus) = Default::default();
        Self {
            repacker,
            state,
            fill_policy,
            is_small_fleet,
            move_size,
            on_move,
            moves,
            stays,
            surplus,
        }
    }

    /// The series, and what its moves save beyond what they must.
    pub fn run(mut self) -> (Repacking, Decimal) {
        let (mut forced, mut ranked) = (Vec::new(), Vec::new());
        for estimate in self.state.estimates(&self.state.candidates) {
            let host = estimate.candidate.node.0;
            match estimate.candidate {
                candidate if candidate.budget == 0 => drop(self.stays.insert(host, Stay::Budget)),
                candidate if candidate.must_replace => forced.push(host),
                _ => ranked.push((estimate.waste_per_eviction(), host)),
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ranked: Vec<usize> = ranked.into_iter().map(|(_, host)| host).collect();

        self.replace(forced);
        self.retire_multi_node(ranked.clone());
        self.retire_single_node(&ranked);

        for estimate in self.state.estimates(&self.state.candidates) {
            self.stays
                .entry(estimate.candidate.node.0)
                .or_insert(Stay::NoSaving(estimate.threshold));
        }
        let stays = self.stays.into_iter().map(|(host, stay)| (NodeId(host), stay)).collect();
        (Repacking { moves: self.moves, stays }, self.surplus)
    }

    fn replace(&mut self, mut queue: Vec<usize>) {
        let mut suspects = Vec::new();
        while !queue.is_empty() {
            let retired = self.largest_set(&queue);
            match self.simulate(&retired, self.effort()) {
                Ok(accepted) => self.accept(accepted),
                Err(rejection) => suspects.extend(self.blame(&retired, rejection)),
            }
            queue.retain(|&host| self.is_candidate(host) && !suspects.contains(&host));
        }
        // Pods that have no place may only have lost it to those of another node.
        for host in suspects {
            self.try_single_node(host);
        }
    }

    /// Retires the most wasteful nodes, several at a time.
    fn retire_multi_node(&mut self, mut queue: Vec<usize>) {
        loop {
            queue.retain(|&host| self.is_candidate(host));
            let is_wasteful = |&host: &usize| self.state.hosts[host].is_wasteful();
            let Some(first) = queue.iter().position(is_wasteful) else { return };
            let mut order = queue.clone();
            order[..=first].rotate_right(1);
            // Nodes that waste little can still complete a move, if there is time to find out.
            order.retain(|host| self.is_small_fleet || is_wasteful(host));

            let largest = self.largest_set(&order);
            let (best, set_aside) = self.best_prefix(&largest);
            queue.retain(|host| !set_aside.contains(host));
            if let Some(accepted) = best {
                self.accept(accepted);
            }
        }
    }

    /// The best move that retires the first few of some hosts, or else the hosts to go on without.
    fn best_prefix(&mut self, hosts: &[usize]) -> (Option<Accepted>, Vec<usize>) {
        let shrink = |&count: &usize| {
            (count > 1).then(|| if self.is_small_fleet { count * 4 / 5 } else { count.div_ceil(4) })
        };
        let counts: Vec<usize> = std::iter::successors(Some(hosts.len()), shrink).collect();
        let mut best: Option<Accepted> = None;
        for count in counts {
            let retired = &hosts[..count];
            let price: Decimal = self.state.estimates(retired).map(|o| o.candidate.price).sum();
            if best.as_ref().is_some_and(|best| !self.is_small_fleet || price <= best.surplus) {
                break;
            }
            match self.simulate(retired, Effort::Fast) {
                Ok(next) if best.as_ref().is_none_or(|best| next.surplus >= best.surplus) => {
                    best = Some(next);
                }
                Err(rejection @ Rejection::Unplaced(..)) if best.is_none() => {
                    return (None, self.blame(retired, rejection));
                }
                _ => {}
            }
        }
        let Some(best) = best else { return (None, hosts[..hosts.len().div_ceil(2)].to_vec()) };
        let retired = &hosts[..best.proposal.retired.len()];
        let is_worth_refining = self.effort() != Effort::Fast && !best.proposal.launches.is_empty();
        let refined =
            is_worth_refining.then(|| self.simulate(retired, self.effort()).ok()).flatten();
        (refined.filter(|refined| refined.surplus > best.surplus).or(Some(best)), Vec::new())
    }

    /// Tries each remaining node that wastes enough, or whose pods could use others' spare room.
    fn retire_single_node(&mut self, ranked: &[usize]) {
        let mut failures = 0;
        let mut destinations = BTreeMap::<PoolId, Vec<usize>>::new();
        for &host in ranked {
            let Some(estimate) = self.state.hosts[host].estimate else { continue };
            let nearby = (destinations.entry(estimate.candidate.pool))
                .or_insert_with(|| self.state.destinations(&[host], FillPolicy::Any));
            if estimate.excess() > 0.0
                || self.state.absorbed(estimate.candidate, nearby) > -estimate.excess()
            {
                if self.try_single_node(host) {
                    destinations.clear();
                } else {
                    failures += 1;
                }
            }
            if failures == MAX_SINGLE_NODE_FAILURES {
                return;
            }
        }
    }

    fn try_single_node(&mut self, host: usize) -> bool {
        self.stays.remove(&host);
        match self.simulate(&[host], Effort::Fast) {
            Ok(accepted) => {
                self.accept(accepted);
                return true;
            }
            Err(Rejection::Unplaced(_, stay) | Rejection::NotWorthIt(Some(stay))) => {
                self.stays.insert(host, stay);
            }
            Err(Rejection::NotWorthIt(None)) => {}
        }
        false
    }

    /// The first host, and as many of the rest as budgets and the size of a move allow.
    fn largest_set(&self, order: &[usize]) -> Vec<usize> {
        let (mut set, mut pods) = (Vec::new(), 0);
        let mut by_pool = BTreeMap::<PoolId, (usize, usize)>::new();
        let mut is_spot = None;
        for candidate in self.state.estimates(order).map(|estimate| estimate.candidate) {
            let (taken, budget) = by_pool.entry(candidate.pool).or_insert((0, usize::MAX));
            // Spot nodes have rules of their own, which would hold back the others.
            let is_alike =
                *is_spot.get_or_insert(candidate.interruptible) == candidate.interruptible;
            let fits = *taken < candidate.budget.min(*budget)
                && (set.is_empty() || pods + candidate.pod_count() <= self.move_size.1);
            if fits && (is_alike || candidate.must_replace) {
                (*taken, *budget) = (*taken + 1, candidate.budget.min(*budget));
                pods += candidate.pod_count();
                set.push(candidate.node.0);
            }
            if set.len() == self.move_size.0 {
                break;
            }
        }
        set
    }

    /// The hosts among `retired` that run the pods left over. There is at least one.
    fn blame(&mut self, retired: &[usize], rejection: Rejection) -> Vec<usize> {
        let Rejection::Unplaced(groups, stay) = rejection else { return retired.to_vec() };
        let runs = |host: usize, groups: &BTreeSet<GroupId>| {
            let estimate = self.state.hosts[host].estimate;
            estimate.is_some_and(|one| one.candidate.pods.iter().any(|(g, _)| groups.contains(g)))
        };
        if let Stay::Unplaceable(group, _) = stay {
            let named = retired.iter().filter(|&&host| runs(host, &[group].into()));
            self.stays.extend(named.map(|&host| (host, stay.clone())));
        }
        retired.iter().copied().filter(|&host| runs(host, &groups)).collect()
    }

    fn is_candidate(&self, host: usize) -> bool {
        self.state.hosts[host].estimate.is_some()
    }

    fn effort(&self) -> Effort {
        if self.is_small_fleet { self.repacker.solver.effort } else { Effort::Fast }
    }

    fn simulate(&self, retired: &[usize], effort: Effort) -> Result<Accepted, Rejection> {
        let Self { repacker, state, fill_policy, .. } = self;
        // A series has many moves, so each gets a part of the effort.
        let work = (effort.steps() / 8).max(Effort::Fast.steps());
        Simulation { repacker, state, retired, fill_policy: *fill_policy, work, are_gone: false }
            .run()
    }

    fn accept(&mut self, Accepted { proposal, surplus, .. }: Accepted) {
        (self.on_move)(&proposal);
        for host in self.state.apply(&proposal) {
            self.stays.insert(host, Stay::Destination);
        }
        for node in &proposal.retired {
            self.stays.remove(&node.0);
        }
        self.surplus += surplus;
        self.moves.push(proposal);
    }
}
