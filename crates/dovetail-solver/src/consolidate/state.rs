//! The fleet as the moves so far would leave it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::ideal_costs::IdealCosts;
use crate::{
    Decimal, GroupId, HOSTNAME, Node, NodeId, PlannedNode, Pod, Problem, Quantity, Resources,
    Spread, Taint, Target,
    amounts::approximate,
    model::PoolOfferings,
    problem::{Group, NODE_COUNT},
    repack::{Candidate, Fleet, Move},
    summaries::NodeSummaries,
};

/// A move looks at this many destinations, or twice the nodes that it retires if that is more.
const DESTINATIONS: usize = 64;
/// How many of a move's groups are asked whether a node is of any use to them.
const SAMPLED_GROUPS: usize = 8;

/// Whether nodes that could themselves be retired take pods, after which they stay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FillPolicy {
    Any,
    /// Only those that end up with little waste.
    Tight,
    Never,
}

/// A node of the problem or, after those, one that a move launches.
#[derive(Clone)]
pub(super) struct FleetNode<'f> {
    /// Its residents include the pods that could move, last.
    node: Node,
    summary: usize,
    is_retired: bool,
    /// Present for as long as the node could be retired.
    pub estimate: Option<Estimate<'f>>,
}

impl FleetNode<'_> {
    /// Whether it wastes enough to be worth retiring.
    pub fn is_wasteful(&self) -> bool {
        self.estimate.is_some_and(|estimate| estimate.excess() > 0.0)
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Whether it stays so far, and is open to pods.
    pub fn is_open(&self) -> bool {
        !(self.is_retired || self.node.closed)
    }
}

/// A candidate, with the estimates that rank it.
#[derive(Clone, Copy)]
pub(super) struct Estimate<'f> {
    pub candidate: &'f Candidate,
    /// What retiring it alone would take off the bill.
    pub price: f64,
    pub waste: f64,
    /// The least that retiring it must save.
    pub threshold: Decimal,
}

impl Estimate<'_> {
    /// The waste beyond the threshold: about what repacking the node would gain.
    pub fn excess(&self) -> f64 {
        self.waste - approximate(self.threshold)
    }

    pub fn waste_per_eviction(&self) -> f64 {
        let disruption = self.candidate.disruption;
        self.waste / disruption.unwrap_or(1.0 + self.candidate.pod_count() as f64).max(1e-9)
    }
}

#[derive(Clone)]
pub(super) struct FleetState<'f> {
    pub problem: &'f Problem,
    pub offerings: &'f PoolOfferings,
    pub ideal_costs: &'f IdealCosts,
    pub hosts: Vec<FleetNode<'f>>,
    /// The candidates' hosts, in the caller's order.
    pub candidates: Vec<usize>,
    /// The pools, commitments, caps and stocks, as the moves so far leave them.
    supply: Problem,
    drain_taint: Option<&'f Taint>,
    summaries: NodeSummaries<'f>,
}

/// The problem of placing the pods of some hosts, with the way back to the fleet's numbering.
pub(super) struct Subproblem {
    pub problem: Problem,
    pub groups: Vec<GroupId>,
    /// The hosts behind the problem's first nodes.
    pub destinations: Vec<usize>,
    /// Whether a spread over hosts has a pod on every host. New nodes would then only hold it back.
    pub has_full_spread: bool,
}

impl<'f> FleetState<'f> {
    pub fn new(
        fleet: &'f Fleet,
        offerings: &'f PoolOfferings,
        ideal_costs: &'f IdealCosts,
        min_saving: Decimal,
    ) -> Self {
        let problem = &fleet.problem;
        let host = |node: &Node| FleetNode {
            node: node.clone(),
            summary: 0,
            is_retired: false,
            estimate: None,
        };
        let mut hosts: Vec<FleetNode> = problem.nodes.iter().map(host).collect();
        let (mut candidates, mut costs) = (Vec::new(), FxHashMap::default());
        for candidate in &fleet.candidates {
            let host = &mut hosts[candidate.node.0];
            if host.estimate.is_some() {
                continue;
            }
            host.node.residents.extend(residents(problem, &candidate.pods));
            host.node.closed |= candidate.must_replace;
            let cost = costs.entry(candidate.purchase()).or_insert_with(|| {
                let mut others = problem.commitments.clone();
                candidate.coverage.iter().for_each(|coverage| others.remove_running(coverage));
                others.cost_of([candidate.purchase()])
            });
            let price = approximate(*cost);
            let threshold = (candidate.price * min_saving).max(candidate.min_saving);
            let waste = price - ideal_costs.total(&candidate.pods);
            host.estimate = Some(Estimate { candidate, price, waste, threshold });
            candidates.push(candidate.node.0);
        }
        let mut summaries = NodeSummaries::new(problem);
        for host in &mut hosts {
            host.summary = summaries.summary_of(&host.node);
            summaries.add(host.summary, &host.node);
        }
        Self {
            problem,
            offerings,
            ideal_costs,
            hosts,
            candidates,
            supply: problem.supply(),
            drain_taint: fleet.drain_taint.as_ref(),
            summaries,
        }
    }

    pub fn estimates<'a>(&'a self, hosts: &'a [usize]) -> impl Iterator<Item = Estimate<'f>> + 'a {
        hosts.iter().filter_map(|&host| self.hosts[host].estimate)
    }

    /// The hosts that could take pods from `retired`: those that stay anyway, the newest first,
    /// then those that waste the least.
    pub fn destinations(&self, retired: &[usize], fill_policy: FillPolicy) -> Vec<usize> {
        let leaving = FixedBitSet::from_iter(retired.iter().copied());
        let mut open: Vec<(f64, usize)> = Vec::new();
        for (index, host) in self.hosts.iter().enumerate().rev() {
            let is_open = host.is_open() && !leaving.contains(index);
            if is_open && !(fill_policy == FillPolicy::Never && host.is_wasteful()) {
                let waste = host.estimate.map_or(f64::MIN, |one| one.waste / one.price.max(1e-12));
                open.push((waste, index));
            }
        }
        open.sort_by(|a, b| a.0.total_cmp(&b.0));

        let most = DESTINATIONS.max(2 * retired.len());
        let moving = self.moving(retired);
        let sample = moving.keys().step_by(moving.len().div_ceil(SAMPLED_GROUPS).max(1));
        let sample: Vec<_> = sample.map(|&group| self.problem.pod(group)).collect();
        let takes_all = open.len() <= most;
        let is_of_use = |&host: &usize| {
            let Node { free, labels, taints, .. } = &self.hosts[host].node;
            takes_all
                || sample.iter().any(|p| p.requests.fits_in(free) && p.accepts_node(labels, taints))
        };
        open.into_iter().map(|(_, host)| host).filter(is_of_use).take(most).collect()
    }

    fn moving(&self, retired: &[usize]) -> BTreeMap<GroupId, u32> {
        let mut moving = BTreeMap::<GroupId, u32>::new();
        for &(group, count) in self.estimates(retired).flat_map(|estimate| &estimate.candidate.pods)
        {
            let total = moving.entry(group).or_default();
            *total = total.saturating_add(count);
        }
        moving
    }

    /// About how much of a candidate's pods, by ideal cost, the room on some hosts could take.
    pub fn absorbed(&self, candidate: &Candidate, destinations: &[usize]) -> f64 {
        let others = destinations.iter().filter(|&&host| host != candidate.node.0);
        let mut rooms: Vec<(&Node, Option<Resources>)> =
            others.map(|&host| (&self.hosts[host].node, None)).collect();
        let mut absorbed = Vec::new();
        for &(group, count) in &candidate.pods {
            let (pod, mut left) = (self.problem.pod(group), count);
            for (node, free) in &mut rooms {
                let fits =
                    |free: &Option<_>| pod.requests.fits_in(free.as_ref().unwrap_or(&node.free));
                while left > 0 && fits(free) && pod.accepts_node(&node.labels, &node.taints) {
                    *free.get_or_insert_with(|| node.free.clone()) -= &pod.requests;
                    left -= 1;
                }
            }
            absorbed.push((group, count - left));
        }
        self.ideal_costs.total(&absorbed)
    }

    /// The groups whose spreads wait for a host to go, if any of those that are `unplaced` has one.
    pub fn deferred(&self, host: usize, unplaced: &BTreeSet<GroupId>) -> Option<Vec<GroupId>> {
        let spreads = |group: GroupId| {
            let pod = self.problem.pod(group);
            pod.spreads.iter().filter(|spread| !spread.preferred || pod.firm_preferences)
        };
        let ends_domain = |Spread { key, .. }: &Spread| {
            let label = |host: usize| self.hosts[host].node.labels.get(key);
            key != HOSTNAME && self.staying(&[host]).all(|other| label(other) != label(host))
        };
        let is_held = |group: GroupId| unplaced.contains(&group) && spreads(group).next().is_some();
        // The others are placed again too, and then perhaps where only the domain's end admits them.
        let waits = |&group: &GroupId| is_held(group) || spreads(group).any(ends_domain);
        let deferred = Vec::from_iter(self.moving(&[host]).into_keys().filter(waits));
        deferred.iter().copied().any(is_held).then_some(deferred)
    }

    /// Whether a pod has a spread over hosts for which no host is empty while `retired` drain.
    fn has_full_spread(&self, pod: &Pod, retired: &[usize]) -> bool {
        let is_full = |spread: &Spread| {
            let counts = |it: &Group| it.count > 0 && spread.selector.matches(&it.pod.labels);
            self.staying(retired).map(|host| &self.hosts[host].node).all(|node| {
                node.residents.iter().any(counts) || !pod.accepts_node(&node.labels, &node.taints)
            })
        };
        let mut spreads = pod.spreads.iter().filter(|it| it.key == HOSTNAME && !it.preferred);
        self.drain_taint.is_some_and(|taint| taint.forbids(&pod.tolerations))
            && spreads.any(|spread| spread.honors_taints && is_full(spread))
    }

    fn staying(&self, retired: &[usize]) -> impl Iterator<Item = usize> {
        (0..self.hosts.len())
            .filter(|host| !self.hosts[*host].is_retired && !retired.contains(host))
    }

    /// As the pods find it while their nodes drain or, if these `are_gone`, afterwards.
    pub fn subproblem(
        &self,
        retired: &[usize],
        destinations: Vec<usize>,
        are_gone: bool,
    ) -> Subproblem {
        let moving = self.moving(retired);
        let mut nodes: Vec<Node> =
            destinations.iter().map(|&h| self.hosts[h].node.clone()).collect();
        let mut supply = self.supply.clone();
        for Estimate { candidate, .. } in self.estimates(retired) {
            // While it drains, a node is still a topology domain.
            if !are_gone {
                let mut draining = self.problem.node(candidate.node).clone().with_closed(true);
                draining.taints.extend(self.drain_taint.cloned());
                nodes.push(Node { stands_for: 0, ..draining });
            }
            if candidate.lends_capacity {
                supply.pools[candidate.pool.0].usage -= &as_one_node(&candidate.capacity);
            }
            candidate.coverage.iter().for_each(|it| supply.commitments.remove_running(it));
        }
        let pods = moving.keys().map(|&group| self.problem.pod(group));
        let has_full_spread = pods.clone().any(|pod| self.has_full_spread(pod, retired));
        if has_full_spread {
            // A summary does not say how many pods its emptiest host has.
            let others = self.staying(retired).filter(|host| !destinations.contains(host));
            nodes.extend(others.map(|host| self.hosts[host].node.clone().with_closed(true)));
        } else {
            let shown = destinations.iter().chain(retired).map(|&host| &self.hosts[host]);
            nodes.extend(
                self.summaries.placeholders(shown.map(|host| (host.summary, &host.node)), pods),
            );
        }

        let pods = Vec::from_iter(moving);
        let groups = residents(self.problem, &pods).collect();
        let problem = Problem { groups, nodes, ..supply };
        Subproblem {
            problem,
            groups: pods.into_iter().map(|(group, _)| group).collect(),
            destinations,
            has_full_spread,
        }
    }

    pub fn target(&self, host: usize) -> Target {
        host.checked_sub(self.problem.nodes.len())
            .map_or(Target::Existing(NodeId(host)), Target::New)
    }

    pub fn host(&self, target: Target) -> usize {
        match target {
            Target::Existing(node) => node.0,
            Target::New(index) => self.problem.nodes.len() + index,
        }
    }

    /// Carries out a move. Returns the candidates that took pods, and so are candidates no more.
    pub fn apply(&mut self, one: &Move) -> Vec<usize> {
        for node in &one.retired {
            let host = &mut self.hosts[node.0];
            host.is_retired = true;
            self.summaries.remove(host.summary, &host.node);
            if let Some(Estimate { candidate, .. }) = host.estimate.take() {
                let supply = &mut self.supply;
                supply.pools[candidate.pool.0].usage -= &as_one_node(&candidate.capacity);
                candidate.coverage.iter().for_each(|it| supply.commitments.remove_running(it));
                supply.max_nodes = supply.max_nodes.map(|nodes| nodes.saturating_add(1));
                supply.max_price = supply.max_price.map(|it| it.saturating_add(candidate.price));
            }
        }
        one.launches.iter().for_each(|launch| self.launch(launch));

        let mut arrivals = BTreeMap::<usize, Vec<_>>::new();
        for placement in &one.placements {
            let pods = arrivals.entry(self.host(placement.target)).or_default();
            pods.push((placement.group, placement.count));
        }
        let mut filled = Vec::new();
        for (index, pods) in arrivals {
            let host = &mut self.hosts[index];
            self.summaries.remove(host.summary, &host.node);
            for group in residents(self.problem, &pods) {
                host.node.free -= &group.pod.requests.times(group.count.into());
                host.node.residents.push(group);
            }
            self.summaries.add(host.summary, &host.node);
            filled.extend(host.estimate.take().map(|_| index));
        }
        filled
    }

    fn launch(&mut self, launch: &PlannedNode) {
        let (instance_type, labels) =
            (launch.choice().instance_type(self.problem), launch.labels(self.problem));
        let (supply, offering) = (&mut self.supply, launch.choice().offering(self.problem));
        if let Some((name, _)) = offering.stock() {
            *supply.stock_taken.entry(name.to_owned()).or_default() += 1;
        }
        if let Some(coverage) = offering.coverage() {
            supply.commitments.add_running(Arc::clone(coverage), 1);
        }
        supply.max_nodes = supply.max_nodes.map(|nodes| nodes.saturating_sub(1));
        supply.max_price = supply.max_price.map(|price| price.saturating_sub(offering.price));
        let pool = &mut supply.pools[launch.pool().0];
        pool.usage += &as_one_node(&instance_type.capacity);
        let name = format!("(new node {})", self.hosts.len());
        let room = instance_type.room(offering);
        let mut node = Node::new(name, labels, room.into_owned()).with_taints(pool.taints.clone());
        node.attach_limits = instance_type.attach_limits().clone();
        for daemon in &self.problem.daemons {
            if daemon.accepts_node(&node.labels, &node.taints) {
                node.free -= &daemon.requests;
                node = node.with_residents(Arc::clone(daemon), 1);
            }
        }
        let summary = self.summaries.summary_of(&node);
        self.summaries.add(summary, &node);
        self.hosts.push(FleetNode { node, summary, is_retired: false, estimate: None });
    }
}

fn residents<'a>(
    problem: &'a Problem,
    pods: &'a [(GroupId, u32)],
) -> impl Iterator<Item = Group> + 'a {
    pods.iter()
        .map(|&(group, count)| Group { pod: Arc::clone(&problem.groups[group.0].pod), count })
}

fn as_one_node(capacity: &Resources) -> Resources {
    capacity.clone().with(NODE_COUNT, Quantity::from_units(1))
}
