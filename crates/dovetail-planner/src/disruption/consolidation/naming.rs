//! The solver's moves with names: which pod takes each place, and in what order.

use std::collections::VecDeque;
use std::hash::Hash;

use dovetail_api::labels::ZONE;
use dovetail_solver::{Decimal, GroupId, NodeId, PlannedNode, Problem, Target, repack};
use rustc_hash::FxHashMap;

use super::Pods;
use crate::cluster::PodRecord;
use crate::disruption::availability::Clearance;
use crate::disruption::blockers::Blockers;
use crate::disruption::candidate::Candidate;
use crate::disruption::order::{self, Exit, Layout, Leaver};
use crate::disruption::{Cause, Destination, Move, Replacement, Transfer, impact};
use crate::pricing::Purchase;
use crate::provisioning::FleetNode;

/// Names the moves of one series, in their order. A host is a position among the fleet's nodes,
/// which begin with the candidates, or after those among the series' replacements.
pub(super) struct Namer<'s, 'a> {
    problem: &'s Problem,
    nodes: &'s [FleetNode<'a>],
    pods: &'s FxHashMap<NodeId, Pods<'a>>,
    layout: Layout<'a>,
}

impl<'s, 'a> Namer<'s, 'a> {
    pub(super) fn new(
        problem: &'s Problem,
        nodes: &'s [FleetNode<'a>],
        pods: &'s FxHashMap<NodeId, Pods<'a>>,
        blockers: &Blockers<'a>,
    ) -> Self {
        let layout = Layout::new(blockers.cluster, nodes.iter().map(|it| it.machine));
        Self { problem, nodes, pods, layout }
    }

    /// The next move, and those of its pods that no order lets go.
    pub(super) fn name(
        &mut self,
        one: &repack::Move,
        candidates: &[Candidate<'a>],
        blockers: &mut Blockers<'a>,
    ) -> (Move, Vec<Leaver<'a>>) {
        let hosts: Vec<_> = one.retired().iter().map(|node| node.index()).collect();
        let retired: Vec<_> = hosts.iter().map(|&host| candidates[host].retired()).collect();
        let cause = retired.first().map_or(Cause::Underutilized, |first| first.cause);

        for launch in one.launches() {
            let taints = self.problem.pool(launch.pool()).taints().to_vec();
            self.layout.launch(launch.labels(self.problem), taints);
        }
        let (mut leavers, mut transfers) = (Vec::new(), Vec::new());
        for Place { group, pod, from, to } in self.places(one) {
            let candidate = &candidates[from];
            let is_deferred = one.deferred().contains(&group) || candidate.defers(pod);
            let exit = match blockers.forecast(pod, candidate.cause) {
                _ if is_deferred || pod.eviction.follows_node => Exit::Unordered,
                Clearance::Surge => Exit::Surged,
                _ => Exit::Evicted,
            };
            leavers.push(Leaver { pod, from, to: Some(to), exit });
            let transfer = Transfer::new(pod, candidate.machine.name(), self.destination(to));
            let is_unsurged = blockers.unsurged.contains(&pod.name);
            transfers.push(Transfer { is_deferred, is_unsurged, ..transfer });
        }
        for &from in &hosts {
            let work = candidates[from].work.iter();
            leavers.extend(work.map(|&pod| Leaver { pod, from, to: None, exit: Exit::Unordered }));
        }

        self.layout.begin(&hosts);
        let orders = order::find(&leavers, &mut self.layout, |together| {
            blockers.of_stopping(together.iter().map(|&at| leavers[at].pod), cause).is_none()
        });
        self.layout.finish(&hosts, &leavers);
        let mut stuck = Vec::new();
        match orders {
            Ok(orders) => transfers.iter_mut().zip(orders).for_each(|(it, order)| it.order = order),
            Err(positions) => stuck.extend(positions.into_iter().map(|at| leavers[at])),
        }
        let replacements = one.launches().iter().map(|it| self.replacement(it)).collect();
        let impacts = impact::of(&retired, blockers);
        (Move { cause, retired, replacements, transfers, impacts }, stuck)
    }

    fn replacement(&self, launch: &PlannedNode) -> Replacement {
        let Purchase { choice, quote } = Purchase::of(launch, self.problem);
        Replacement {
            pool: self.problem.pool(launch.pool()).name().to_owned(),
            instance_type: choice.instance_type(self.problem).name().to_owned(),
            price: quote.price,
            covered: Decimal::ZERO,
            coverage: quote.coverage,
        }
    }

    fn destination(&self, host: usize) -> Destination {
        match host.checked_sub(self.nodes.len()) {
            Some(index) => Destination::Replacement(index),
            None => Destination::Node(self.nodes[host].machine.name().to_owned()),
        }
    }

    /// In the plan's order.
    fn places(&mut self, one: &repack::Move) -> Vec<Place<'a>> {
        let mut waiting = FxHashMap::<GroupId, VecDeque<_>>::default();
        for node in one.retired() {
            for &(group, pod) in &self.pods[node] {
                waiting.entry(group).or_default().push_back((pod, node.index()));
            }
        }
        let mut places = Vec::new();
        for placement in one.placements() {
            let to = match placement.target {
                Target::Existing(node) => node.index(),
                Target::New(index) => self.nodes.len() + index,
            };
            let (group, own) = (placement.group, waiting.entry(placement.group).or_default());
            let pods = (0..placement.count).map_while(|_| own.pop_front());
            places.extend(pods.map(|(pod, from)| Place { group, pod, from, to }));
        }
        self.keep_domains(&mut places, |place| Some(place.group));
        // Replicas are in several groups if their preferences are not equally well met.
        let cluster = self.layout.cluster;
        self.keep_domains(&mut places, |Place { pod, .. }| {
            let kind = || (pod.shape, cluster.grown_requests(pod));
            pod.profile.domain_keys().next().map(|_| kind())
        });
        places
    }

    /// Lets pods of one kind trade places, so that as many as possible keep their zone and the
    /// other domains of their rules. Those rules then hold while the other pods have yet to move.
    fn keep_domains<K: Eq + Hash>(
        &mut self,
        places: &mut [Place<'a>],
        kind: impl Fn(&Place<'a>) -> Option<K>,
    ) {
        let mut kinds = FxHashMap::<K, Vec<usize>>::default();
        for (at, kind) in places.iter().enumerate().filter_map(|(at, it)| Some((at, kind(it)?))) {
            kinds.entry(kind).or_default().push(at);
        }
        for mut open in kinds.into_values().filter(|alike| alike.len() > 1) {
            let mut pods: Vec<_> = open.iter().map(|&at| places[at]).collect();
            let keys = pods[0].pod.profile.domain_keys().chain([ZONE]);
            let keys: Vec<_> = keys.map(|key| self.layout.topology(key)).collect();
            let is_kept =
                |it: &Place<'a>| keys.iter().all(|key| key.domains[it.from] == key.domains[it.to]);
            if pods.iter().all(is_kept) {
                continue;
            }
            for shared in (0..=keys.len()).rev() {
                let site =
                    |host: usize| Vec::from_iter(keys[..shared].iter().map(|it| it.domains[host]));
                let mut by_site = FxHashMap::<_, VecDeque<_>>::default();
                pods.iter().for_each(|it| by_site.entry(site(it.from)).or_default().push_back(*it));
                open.retain(|&at| {
                    let to = places[at].to;
                    let neighbour = by_site.get_mut(&site(to)).and_then(VecDeque::pop_front);
                    neighbour.map(|it| places[at] = Place { to, ..it }).is_none()
                });
                pods = by_site.into_values().flatten().collect();
            }
        }
    }
}

/// Room on a host for one pod, and the pod that takes it.
#[derive(Clone, Copy)]
struct Place<'a> {
    group: GroupId,
    pod: &'a PodRecord,
    from: usize,
    to: usize,
}
