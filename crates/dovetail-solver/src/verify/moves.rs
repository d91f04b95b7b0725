//! A check of a series of moves: each is verified as a plan on the whole fleet, and then carried out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Violation, verify};
use crate::{
    Decimal, GroupId, Node, NodeId, Plan, PlannedNode, Problem, Quantity, Resources, Taint, Target,
    problem::NODE_COUNT,
    repack::{Candidate, Fleet, Move, Repacking},
};

/// Checks that each move is valid once those before it are done, keeps its nodes' budgets, and takes
/// off the bill what it says. Whether that is enough to be worth the evictions is not judged.
pub fn verify_moves(fleet: &Fleet, repacking: &Repacking) -> Result<(), Violation> {
    let mut replay = Replay::new(fleet);
    for (index, one) in repacking.moves.iter().enumerate() {
        replay.carry_out(one).map_err(|cause| Violation::InMove { index, cause: cause.into() })?;
    }
    let staying = replay.candidates.keys().filter(|node| !replay.hosts[node.0].is_gone);
    let explained: BTreeSet<NodeId> = repacking.stays.iter().map(|&(node, _)| node).collect();
    match explained.symmetric_difference(&staying.copied().collect()).next() {
        Some(&node) => Err(Violation::WrongStay(node)),
        None => Ok(()),
    }
}

pub(crate) struct Host {
    pub node: Node,
    /// Those that are not among the node's residents.
    pub pods: Vec<(GroupId, u32)>,
    pub is_gone: bool,
    has_taken_pods: bool,
}

/// A fleet as the moves so far leave it.
pub(crate) struct Replay {
    /// It has no nodes, and no pods waiting.
    pub problem: Problem,
    /// The fleet's nodes, then those launched.
    pub hosts: Vec<Host>,
    given: usize,
    drain_taint: Option<Taint>,
    candidates: BTreeMap<NodeId, Candidate>,
}

impl Host {
    fn new(node: Node) -> Self {
        Self { node, pods: Vec::new(), is_gone: false, has_taken_pods: false }
    }
}

impl Replay {
    pub fn new(fleet: &Fleet) -> Self {
        let mut problem = fleet.problem.clone();
        problem.groups.iter_mut().for_each(|group| group.count = 0);
        let mut hosts: Vec<Host> = problem.nodes.drain(..).map(Host::new).collect();
        // Of two candidates for one node, the first counts.
        let candidates: BTreeMap<_, _> =
            fleet.candidates.iter().rev().map(|it| (it.node, it.clone())).collect();
        for (node, candidate) in &candidates {
            hosts[node.0].pods.clone_from(&candidate.pods);
            hosts[node.0].node.closed |= candidate.must_replace;
        }
        Self {
            problem,
            given: hosts.len(),
            drain_taint: fleet.drain_taint.clone(),
            hosts,
            candidates,
        }
    }

    pub fn carry_out(&mut self, one: &Move) -> Result<(), Violation> {
        let retired = self.retire(one)?;
        let (problem, mut plan) = self.as_plan(one, &retired)?;
        super::check_references(&problem, &plan)?;
        let offerings = plan.nodes.iter().map(|node| node.choice().offering(&problem));
        plan.cost = problem.commitments.cost_of_offerings(offerings);
        verify(&problem, &plan)?;

        let saving =
            problem.commitments.cost_of(retired.iter().map(Candidate::purchase)) - plan.cost;
        if saving != one.saving {
            return Err(Violation::WrongSaving { stated: one.saving, billed: saving });
        } else if saving <= Decimal::ZERO && !retired.iter().any(|it| it.must_replace) {
            return Err(Violation::NoSaving);
        }

        for candidate in retired {
            let problem = &mut self.problem;
            problem.pools[candidate.pool.0].usage -= &with_one_node(&candidate.capacity);
            problem.max_nodes = problem.max_nodes.map(|nodes| nodes.saturating_add(1));
            problem.max_price = problem.max_price.map(|it| it.saturating_add(candidate.price));
        }
        one.launches.iter().for_each(|planned| self.launch(planned));
        for placement in &one.placements {
            self.bind(self.position(placement.target), placement.group, placement.count);
        }
        Ok(())
    }

    fn retire(&mut self, one: &Move) -> Result<Vec<Candidate>, Violation> {
        let mut retired = Vec::new();
        for &node in &one.retired {
            let candidate = self.candidates.get(&node).ok_or(Violation::NotRetirable(node))?;
            let host = &mut self.hosts[node.0];
            if std::mem::replace(&mut host.is_gone, true) || host.has_taken_pods {
                return Err(Violation::NotRetirable(node));
            }
            host.pods.clear();
            candidate.coverage.iter().for_each(|it| self.problem.commitments.remove_running(it));
            retired.push(candidate.clone());
        }
        let of_pool = |one: &Candidate| retired.iter().filter(|it| it.pool == one.pool).count();
        match retired.iter().find(|candidate| of_pool(candidate) > candidate.budget) {
            Some(candidate) => Err(Violation::OverBudget(candidate.node)),
            None => Ok(retired),
        }
    }

    /// The problem of placing the retired nodes' pods, and the move as a plan for it.
    fn as_plan(&self, one: &Move, retired: &[Candidate]) -> Result<(Problem, Plan), Violation> {
        let mut problem = self.problem.clone();
        for candidate in retired {
            for &(group, count) in &candidate.pods {
                let total = &mut problem.groups[group.0].count;
                *total = total.saturating_add(count);
            }
            if candidate.lends_capacity {
                problem.pools[candidate.pool.0].usage -= &with_one_node(&candidate.capacity);
            }
        }
        let mut ids = BTreeMap::new();
        for (index, host) in self.hosts.iter().enumerate() {
            // While it drains, a node is still a topology domain.
            let is_draining = one.retired.contains(&NodeId(index)) && one.deferred.is_empty();
            if !host.is_gone || is_draining {
                let mut node = host.node.clone().with_closed(host.node.closed || host.is_gone);
                node.taints.extend(self.drain_taint.clone().filter(|_| is_draining));
                for &(group, count) in &host.pods {
                    node = node.with_residents(Arc::clone(&problem.groups[group.0].pod), count);
                }
                ids.insert(index, problem.add_node(node));
            }
        }
        let mut placements = one.placements.clone();
        for placement in &mut placements {
            let at = self.position(placement.target);
            placement.target = match at.checked_sub(self.hosts.len()) {
                Some(index) => Target::New(index),
                None => Target::Existing(*ids.get(&at).ok_or(Violation::UnknownReference)?),
            };
        }
        Ok((problem, Plan { nodes: one.launches.clone(), placements, ..Plan::empty() }))
    }

    fn position(&self, target: Target) -> usize {
        match target {
            Target::Existing(node) => node.0,
            Target::New(index) => self.given.saturating_add(index),
        }
    }

    /// Adds a node as its first choice, with its daemons but without its pods.
    pub fn launch(&mut self, planned: &PlannedNode) {
        let (problem, choice) = (&mut self.problem, planned.choice());
        let (instance_type, offering) = (choice.instance_type(problem), choice.offering(problem));
        let room = instance_type.room(offering).into_owned();
        let mut node =
            Node::new(format!("(launch {})", self.hosts.len()), planned.labels(problem), room)
                .with_taints(problem.pool(planned.pool()).taints.clone());
        node.attach_limits.clone_from(instance_type.attach_limits());
        for daemon in &problem.daemons {
            if daemon.accepts_node(&node.labels, &node.taints) {
                node.free -= &daemon.requests;
                node = node.with_residents(Arc::clone(daemon), 1);
            }
        }
        self.hosts.push(Host::new(node));

        let (capacity, offering) = (with_one_node(&instance_type.capacity), offering.clone());
        problem.pools[planned.pool().0].usage += &capacity;
        problem.max_nodes = problem.max_nodes.map(|nodes| nodes.saturating_sub(1));
        problem.max_price = problem.max_price.map(|price| price.saturating_sub(offering.price));
        if let Some((stock, _)) = offering.stock() {
            *problem.stock_taken.entry(stock.to_owned()).or_default() += 1;
        }
        if let Some(coverage) = offering.coverage() {
            problem.commitments.add_running(Arc::clone(coverage), 1);
        }
    }

    pub fn bind(&mut self, host: usize, group: GroupId, count: u32) {
        let host = &mut self.hosts[host];
        host.node.free -= &self.problem.pod(group).requests.times(count.into());
        host.pods.push((group, count));
        host.has_taken_pods = true;
    }
}

fn with_one_node(capacity: &Resources) -> Resources {
    capacity.clone().with(NODE_COUNT, Quantity::from_units(1))
}
