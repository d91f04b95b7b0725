//! Leading the successors of evicted pods to their planned nodes.
//!
//! A successor binds at once to any open node, so one destination is opened at a time, with the
//! others held, and only the pods planned for it are evicted. No pod is patched.

mod courtesy;
mod lane;
mod stragglers;
mod strays;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_api::labels::ZONE;
use jiff::{SignedDuration, Timestamp};

use self::courtesy::{Courtesy, Way, waiting_for};
use self::lane::{Lane, Traveller};
use self::stragglers::{PATIENCE, Stragglers};
use self::strays::Strays;
use self::turns::{Turn, Turns};
use super::blockers::Blockers;
use super::recheck::change_of_mind;
use super::{BlockedReason, Move, Retired};
use crate::cluster::{Cluster, PodName, Shape};

/// While no pod can be evicted for this long, no destination is held.
const BLOCKED_REOPENING: SignedDuration = SignedDuration::from_secs(3);
/// The handover gives up once no pod has been evicted for this long...
const BLOCKED_LIMIT: SignedDuration = SignedDuration::from_mins(3);
/// ...or once it has taken this long in all.
const TOTAL_LIMIT: SignedDuration = SignedDuration::from_mins(30);

/// The evictions of one move, in progress.
#[derive(Clone, Debug)]
pub struct Handover {
    retired: Vec<Retired>,
    /// The nodes that stay after all, each with the reason.
    spared: BTreeMap<String, String>,
    lanes: Vec<Lane>,
    /// The lane whose node is open.
    current: usize,
    /// Every node that is held in its turn. There are none without steering.
    holdable: BTreeSet<String>,
    /// Those among them that are no destination, but may go in a later move.
    rivals: BTreeSet<String>,
    courtesy: Courtesy,
    stragglers: Stragglers,
    strays: Strays,
    started: Timestamp,
    last_eviction: Timestamp,
}

/// What to do now: first make these the only nodes held, then evict these pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The nodes to hold.
    pub held: BTreeSet<String>,
    /// The pods to evict. Report each outcome to [`Handover::record`].
    pub evict: Vec<PodName>,
}

impl Handover {
    /// Starts on a move whose replacements are named and initialized. Unless it `steers`, no node
    /// is ever held.
    pub fn new(one: &Move, cluster: &Cluster, steers: bool, now: Timestamp) -> Self {
        let mut lanes: Vec<Lane> = Vec::new();
        let mut blockers = Blockers::new(cluster, now);
        for (position, transfer) in one.transfers.iter().enumerate() {
            let Some(pod) = cluster.pods.get(&transfer.pod) else { continue };
            // These are left to the drain. One that tolerates the taint could bind to the same node.
            let is_stuck = blockers
                .of_pod(pod)
                .is_some_and(|why| !matches!(why, BlockedReason::PodBudget(..)));
            if is_stuck || pod.eviction.follows_node {
                continue;
            }
            let Some(machine) = transfer.to.machine(cluster) else { continue };
            let index = lanes.iter().position(|lane| lane.node == machine.name());
            let index = index.unwrap_or_else(|| {
                lanes.push(Lane::new(machine, cluster, now));
                lanes.len() - 1
            });
            let turn =
                Turn::of(pod, position, cluster.machines.by_node_name(&transfer.from), machine);
            let (pod, from) = (Arc::clone(pod), transfer.from.clone());
            lanes[index].queue.push(Traveller { pod, from, turn, refused: None });
        }
        let destinations = BTreeSet::from_iter(lanes.iter().map(|lane| &lane.node));
        let nodes = destinations.iter().copied().chain(&one.rivals);
        let holdable: BTreeSet<String> = nodes.filter(|_| steers).cloned().collect();
        let rivals = holdable.iter().filter(|node| !destinations.contains(node)).cloned().collect();
        Self {
            retired: one.retired.clone(),
            spared: BTreeMap::new(),
            strays: Strays::new(&lanes, cluster, now),
            lanes,
            current: 0,
            holdable,
            rivals,
            courtesy: Courtesy::new(now),
            stragglers: Stragglers::default(),
            started: now,
            last_eviction: now,
        }
    }

    /// The next step, or `None` once every pod has moved or the rest cannot. Ask again whenever
    /// pods change, and at least every second.
    pub fn step(&mut self, cluster: &Cluster, now: Timestamp) -> Option<Step> {
        self.lanes.iter_mut().for_each(|lane| lane.observe(cluster, now));
        self.strays.write_off(&mut self.lanes, cluster, now);
        let mut blockers = Blockers::new(cluster, now);
        self.reconsider(cluster, &mut blockers, now);
        let idle = self.last_eviction.duration_until(now);
        let is_late = idle >= BLOCKED_LIMIT || self.started.duration_until(now) >= TOTAL_LIMIT;
        if is_late {
            self.give_up(cluster);
        }
        let waiting = waiting_for(&self.holdable, cluster);
        let expected = self.lanes.iter().flat_map(Lane::expected);
        let stragglers = self.stragglers.observe(cluster, expected, now);
        // A successor is often bound the moment it is made, so the holds must be there before it.
        let expects_more =
            idle < PATIENCE && self.lanes.iter().flat_map(Lane::outstanding).next().is_some();
        let keeps_rivals_held = !self.rivals.is_empty()
            && (expects_more || !stragglers.is_empty())
            && waiting.is_subset(&stragglers);
        if is_late || (self.lanes.iter().all(Lane::is_done) && !keeps_rivals_held) {
            return None;
        }

        let way = self.courtesy.way(waiting, now);
        let mut evict = Vec::new();
        if way == Way::Ours {
            let turns = Turns::among(self.lanes.iter().flat_map(Lane::travellers));
            let tries =
                if self.lanes[self.current].awaits_successors() { 1 } else { self.lanes.len() };
            for index in (self.current..).take(tries).map(|index| index % self.lanes.len()) {
                evict = self.lanes[index].evictable(cluster, &mut blockers, &turns, now);
                if !evict.is_empty() {
                    self.current = index;
                    break;
                }
            }
        }
        let lane = &self.lanes[self.current];
        let is_blocked = evict.is_empty() && !lane.awaits_successors() && idle >= BLOCKED_REOPENING;
        let held = if way != Way::Theirs && !is_blocked {
            self.holdable.iter().filter(|node| **node != lane.node).cloned().collect()
        } else if keeps_rivals_held {
            self.rivals.clone()
        } else {
            BTreeSet::new()
        };
        Some(Step { held, evict })
    }

    /// Stops draining the nodes that should no longer go, or whose pods have lost their room.
    fn reconsider<'a>(
        &mut self,
        cluster: &'a Cluster,
        blockers: &mut Blockers<'a>,
        now: Timestamp,
    ) {
        for retired in &self.retired {
            if let Some(why) = change_of_mind(retired, cluster, blockers, now) {
                self.spared.entry(retired.node.clone()).or_insert(why);
            }
        }
        // While successors are under way, it is not known whose room they will take.
        if !self.lanes.iter().any(Lane::awaits_successors) {
            self.reroute(cluster);
        }
        for lane in &mut self.lanes {
            lane.queue.retain(|traveller| !self.spared.contains_key(&traveller.from));
        }
    }

    /// Sends the pods that their destination no longer holds to another that has room to spare.
    fn reroute(&mut self, cluster: &Cluster) {
        let mut rooms: Vec<_> = self.lanes.iter().map(|lane| lane.room(cluster)).collect();
        let mut takes = |lane: usize, traveller: &Traveller| {
            let Some((machine, free)) = &mut rooms[lane] else { return false };
            let fits = traveller.pod.fits(*machine, free);
            if fits {
                *free -= traveller.pod.profile.base.requests();
            }
            fits
        };
        let mut displaced = Vec::new();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            displaced.extend(
                lane.queue.extract_if(.., |one| !takes(index, one)).map(|one| (index, one)),
            );
        }
        let zone = |lane: &Lane| cluster.machines.by_node_name(&lane.node)?.label(ZONE);
        for (planned, traveller) in displaced {
            let Traveller { pod, from, .. } = &traveller;
            // Volumes and rules between pods were checked only for the planned zone.
            let goes_anywhere = pod.volumes.is_empty() && pod.profile.selectors().next().is_none();
            let suits = |lane: usize| {
                goes_anywhere || zone(&self.lanes[lane]) == zone(&self.lanes[planned])
            };
            match (0..self.lanes.len()).find(|&lane| suits(lane) && takes(lane, &traveller)) {
                Some(lane) => self.lanes[lane].queue.push(traveller),
                None => {
                    let why = format!(
                        "node {} no longer takes pod {}",
                        self.lanes[planned].node, pod.name
                    );
                    self.spared.entry(from.clone()).or_insert(why);
                }
            }
        }
    }

    /// Spares the nodes that still have pods, but for those whose drain has a deadline to end it.
    fn give_up(&mut self, cluster: &Cluster) {
        for Traveller { pod, from, .. } in self.lanes.iter().flat_map(|lane| &lane.queue) {
            let cause = self.retired.iter().find(|one| one.node == *from).map(|one| one.cause);
            let machine = cluster.machines.by_node_name(from);
            if !cause.zip(machine).is_some_and(|(cause, machine)| cause.overrides_pods(machine)) {
                let why = format!("pod {} could not be evicted in time", pod.name);
                self.spared.entry(from.clone()).or_insert(why);
            }
        }
    }

    /// Takes in whether the eviction of a pod from the last step was granted.
    pub fn record(&mut self, pod: &PodName, is_evicted: bool, now: Timestamp) {
        if let Some(lane) = self.lanes.get_mut(self.current) {
            lane.record(pod, is_evicted, now);
        }
        if is_evicted {
            self.last_eviction = now;
        }
    }

    /// The room that is still needed, as for [`Move::reservations`].
    pub fn reservations(&self) -> BTreeMap<String, Vec<Shape>> {
        self.lanes.iter().map(|lane| (lane.machine.clone(), lane.outstanding().collect())).collect()
    }

    /// The nodes that have taken pods.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.lanes.iter().filter(|lane| lane.has_taken_pods).map(|lane| lane.node.as_str())
    }

    /// The nodes that must not be deleted after all, each with the reason.
    pub fn spared(&self) -> Vec<(String, String)> {
        self.spared.clone().into_iter().collect()
    }
}

impl crate::cluster::PodRecord {
    pub(super) fn fits(
        &self,
        machine: crate::cluster::Machine<'_>,
        free: &dovetail_resources::Resources,
    ) -> bool {
        let pod = &self.profile.base;
        pod.requests().fits_in(free) && pod.accepts_node(&machine.labels(), &machine.taints())
    }
}

impl Cluster {
    pub(super) fn free_on(
        &self,
        machine: crate::cluster::Machine<'_>,
    ) -> dovetail_resources::Resources {
        crate::cluster::NodeRoom::of(machine, self).free
    }
}
