//! The pods planned for one destination.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_resources::Resources;
use jiff::{SignedDuration, Timestamp};

use super::turns::{Turn, Turns};
use crate::cluster::{Cluster, Machine, Owner, PodName, PodRecord, Progress, Shape};
use crate::disruption::BlockedReason;
use crate::disruption::blockers::Blockers;

/// No more successors are awaited at once than kube-scheduler binds in a second.
const IN_TRANSIT: usize = 40;
/// A successor that has not come by then has gone elsewhere, or will never be made.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_secs(5);
/// A StatefulSet makes no successor until the old pod has shut down.
const SHUTDOWN_WAIT: SignedDuration = SignedDuration::from_mins(1);
const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// A pod that is to move, as it was when the handover began.
#[derive(Clone, Debug)]
pub(super) struct Traveller {
    pub pod: Arc<PodRecord>,
    pub from: String,
    pub turn: Option<Turn>,
    /// When its eviction was last refused.
    pub refused: Option<Timestamp>,
}

impl Traveller {
    /// The pod as it is now, while it is on the node that it leaves.
    fn at_origin<'a>(&self, cluster: &'a Cluster) -> Option<&'a PodRecord> {
        let pod = cluster.pods.get(&self.pod.name)?;
        matches!(&pod.progress, Progress::Bound(node) if **node == self.from).then_some(pod)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Lane {
    pub node: String,
    /// The name under which its room is reserved.
    pub machine: String,
    pub has_taken_pods: bool,
    /// Yet to be evicted.
    pub queue: Vec<Traveller>,
    /// Evicted, with no successor on the node yet.
    in_transit: Vec<Traveller>,
    /// Evicted, with a successor that is no longer waited for but may still need the room.
    overdue: Vec<Shape>,
    /// The pods seen on the node.
    known: BTreeSet<PodName>,
    last_eviction: Timestamp,
    last_news: Timestamp,
}

impl Lane {
    pub fn new(machine: Machine<'_>, cluster: &Cluster, now: Timestamp) -> Self {
        let pods = cluster.pods.on_node(machine.name()).pods.iter();
        Self {
            node: machine.name().to_owned(),
            machine: machine.lasting_name().to_owned(),
            has_taken_pods: false,
            queue: Vec::new(),
            in_transit: Vec::new(),
            overdue: Vec::new(),
            known: pods.map(|pod| pod.name.clone()).collect(),
            last_eviction: now,
            last_news: now,
        }
    }

    pub fn observe(&mut self, cluster: &Cluster, now: Timestamp) {
        for pod in &cluster.pods.on_node(&self.node).pods {
            if !self.known.insert(pod.name.clone()) {
                continue;
            }
            if let Some(at) = self.in_transit.iter().position(|one| one.pod.shape == pod.shape) {
                self.in_transit.remove(at);
                self.last_news = now;
            } else if let Some(at) = self.overdue.iter().position(|shape| *shape == pod.shape) {
                self.overdue.remove(at);
            }
        }
        self.queue.retain(|one| one.at_origin(cluster).is_some_and(PodRecord::is_workload));
        let mut ending = self.in_transit.iter().filter_map(|one| one.at_origin(cluster));
        if ending.any(|pod| pod.owner == Owner::StatefulSet)
            && self.last_eviction.duration_until(now) < SHUTDOWN_WAIT
        {
            self.last_news = now;
        }
        if self.silence(now) >= SUCCESSOR_WAIT {
            self.overdue.extend(self.in_transit.drain(..).map(|one| one.pod.shape));
        }
    }

    /// The destination, if it is still in service, and its room once those in transit have come.
    pub fn room<'a>(&self, cluster: &'a Cluster) -> Option<(Machine<'a>, Resources)> {
        let machine = cluster.machines.by_node_name(&self.node).filter(|one| !one.is_leaving())?;
        let mut free = cluster.free_on(machine);
        self.in_transit.iter().for_each(|one| free -= one.pod.profile.base.requests());
        Some((machine, free))
    }

    /// The next pods to evict, within the destination's room and their PodDisruptionBudgets.
    pub fn evictable<'a>(
        &self,
        cluster: &'a Cluster,
        blockers: &mut Blockers<'a>,
        turns: &Turns,
        now: Timestamp,
    ) -> Vec<PodName> {
        let Some((machine, mut free)) = self.room(cluster) else { return Vec::new() };
        let mut spent = BTreeMap::<(&str, &str), usize>::new();
        let may_go = |traveller: &&Traveller| {
            let Some(pod) = traveller.at_origin(cluster) else { return false };
            let is_resting =
                traveller.refused.is_some_and(|at| at.duration_until(now) < RETRY_DELAY);
            // Whether an unready pod may go is for the API server to say.
            let is_barred =
                |why: BlockedReason| pod.ready || !matches!(why, BlockedReason::PodBudget(..));
            if is_resting
                || !turns.admit(traveller)
                || blockers.of_pod(pod).is_some_and(is_barred)
                || !pod.fits(machine, &free)
            {
                return false;
            }
            free -= pod.profile.base.requests();
            blockers.budgets_of(pod).iter().filter(|_| pod.ready).all(|budget| {
                let spent = spent.entry((pod.name.namespace(), &budget.name)).or_default();
                *spent += 1;
                *spent <= budget.allowed
            })
        };
        let most = IN_TRANSIT.saturating_sub(self.in_transit.len());
        self.queue.iter().filter(may_go).take(most).map(|one| one.pod.name.clone()).collect()
    }

    pub fn record(&mut self, pod: &PodName, is_evicted: bool, now: Timestamp) {
        let Some(at) = self.queue.iter().position(|one| one.pod.name == *pod) else { return };
        if is_evicted {
            self.in_transit.push(self.queue.remove(at));
            (self.has_taken_pods, self.last_eviction, self.last_news) = (true, now, now);
        } else {
            self.queue[at].refused = Some(now);
        }
    }

    pub fn awaits_successors(&self) -> bool {
        !self.in_transit.is_empty()
    }

    /// How long it is since a pod was evicted or arrived.
    pub fn silence(&self, now: Timestamp) -> SignedDuration {
        self.last_news.duration_until(now)
    }

    /// The shape of each successor that the next destination must wait for.
    pub fn awaited(&self) -> impl Iterator<Item = Shape> {
        self.in_transit.iter().map(|one| one.pod.shape)
    }

    pub fn awaits(&self, shape: Shape) -> bool {
        self.awaited().any(|awaited| awaited == shape)
    }

    /// The room stays reserved, since a pod that looks like the successor may not be it.
    pub fn stop_awaiting(&mut self, shape: Shape) {
        if let Some(at) = self.in_transit.iter().position(|one| one.pod.shape == shape) {
            self.overdue.push(self.in_transit.remove(at).pod.shape);
        }
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty() && self.in_transit.is_empty()
    }

    pub fn travellers(&self) -> impl Iterator<Item = &Traveller> {
        self.queue.iter().chain(&self.in_transit)
    }

    /// The shape of each evicted pod whose successor has not arrived.
    pub fn expected(&self) -> impl Iterator<Item = Shape> {
        self.awaited().chain(self.overdue.iter().copied())
    }

    /// The shape of each pod that has yet to arrive.
    pub fn outstanding(&self) -> impl Iterator<Item = Shape> {
        self.queue.iter().map(|one| one.pod.shape).chain(self.expected())
    }
}
