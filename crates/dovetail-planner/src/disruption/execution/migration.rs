//! The table of pods that moves take from their nodes, each with the state of its replacement pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{MoveId, Reply};
use crate::cluster::{Cluster, Owner, PodName, PodRecord, Shape, Workload};
use crate::config::{TIMINGS, after};
use crate::disruption::availability::Availability;
use crate::disruption::blockers::Blockers;
use crate::disruption::order::Order;
use crate::disruption::pdb_ledger::PdbLedger;
use crate::disruption::{MoveBackoff, Safety};

/// One pod's way off its node.
#[derive(Debug)]
pub(super) struct Migration {
    pub id: MoveId,
    /// As it was when it was first seen.
    pub pod: Arc<PodRecord>,
    pub from: String,
    /// The node on which its replacement pod has room.
    pub to: Option<String>,
    pub order: Order,
    pub origin: Origin,
    /// Whether it is taken from its ReplicaSet, so that its replacement pod starts first.
    pub is_released: bool,
    /// Whether it is left until its node goes, since its replacement pod could come back or would
    /// find no other before.
    pub ends_with_node: bool,
    pub replacement: ReplacementPod,
    /// Whether a request about it awaits its reply.
    pub is_in_flight: bool,
    pub retry: Option<Retry>,
    /// When its replacement pod was called for.
    since: Timestamp,
    /// Until when its replacement pod is expected at any moment.
    expected_until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Running,
    /// It has been asked to go, and it is not known whether it has.
    Evicting,
    Evicted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ReplacementPod {
    NotDue,
    /// It has not been made yet.
    Awaited,
    Pending(PodName),
    Bound(PodName),
    Ready,
}

/// The last reply, and how long to wait before asking again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retry {
    pub reply: Reply,
    pub at: Timestamp,
    delay: SignedDuration,
}

impl Migration {
    pub(super) fn new(id: MoveId, pod: &Arc<PodRecord>, from: &str, now: Timestamp) -> Self {
        Self {
            id,
            pod: Arc::clone(pod),
            from: from.to_owned(),
            to: None,
            order: Order::default(),
            origin: Origin::Running,
            is_released: false,
            ends_with_node: pod.eviction.follows_node,
            replacement: ReplacementPod::NotDue,
            is_in_flight: false,
            retry: None,
            since: now,
            expected_until: now,
        }
    }

    /// The pod as it is now, unless it is gone.
    pub(super) fn current<'a>(&self, cluster: &'a Cluster) -> Option<&'a Arc<PodRecord>> {
        let pod = cluster.pods.get(&self.pod.name)?;
        (pod.uid == self.pod.uid && pod.node() == Some(&self.from)).then_some(pod)
    }

    /// Whether its replacement pod has been called for, and is not bound yet.
    pub(super) fn is_unbound(&self) -> bool {
        matches!(self.replacement, ReplacementPod::Awaited | ReplacementPod::Pending(_))
    }

    /// Whether the scheduler is about to choose a node for its replacement pod.
    pub(super) fn is_in_transit(&self, now: Timestamp) -> bool {
        self.is_unbound() && now < self.expected_until
    }

    /// Whether its replacement pod still needs room on its destination.
    pub(super) fn needs_room(&self) -> bool {
        self.replacement == ReplacementPod::NotDue || self.is_unbound()
    }

    /// Whether a webhook has refused its eviction, so that another try is not worth any taint.
    pub(super) fn was_refused(&self) -> bool {
        self.retry.is_some_and(|retry| retry.reply == Reply::Refused)
    }

    /// Whether its eviction is asked for again with no turn: it was refused, or had no answer.
    pub(super) fn is_unsteered(&self) -> bool {
        let is_unanswered = self.origin == Origin::Evicting && self.retry.is_some();
        self.needs_room() && (self.was_refused() || is_unanswered)
    }

    fn back_off(&mut self, reply: Reply, now: Timestamp) {
        let delay = self.retry.map_or(TIMINGS.retry, |last| TIMINGS.turn.min(last.delay * 2));
        self.retry = Some(Retry { reply, at: after(now, delay), delay });
    }

    fn cancel_surge(&mut self, backoff: &mut MoveBackoff, now: Timestamp) {
        (self.is_released, self.replacement, self.retry) = (false, ReplacementPod::NotDue, None);
        self.pod.workload.iter().for_each(|workload| backoff.forbid_surge(workload.clone(), now));
    }

    /// Follows the pod and its replacement pod. Returns the node that the replacement pod has just
    /// come to.
    fn follow<'a>(&mut self, cluster: &'a Cluster, now: Timestamp) -> Option<&'a str> {
        let current = self.current(cluster);
        if self.replacement != ReplacementPod::NotDue
            && current.is_none_or(|pod| pod.is_terminating())
        {
            self.origin = Origin::Evicted;
        }
        // A StatefulSet makes no replacement pod until the old pod has shut down.
        let is_shutting_down = current.is_some() && self.pod.owner == Owner::StatefulSet;
        if is_shutting_down && now < after(self.since, TIMINGS.turn) {
            self.expected_until = after(now, TIMINGS.creation);
        }
        let (ReplacementPod::Pending(name) | ReplacementPod::Bound(name)) =
            self.replacement.clone()
        else {
            return None;
        };
        let Some(replacement) = cluster.pods.get(&name).filter(|pod| !pod.is_terminating()) else {
            self.replacement = ReplacementPod::Awaited;
            return None;
        };
        let arrival = replacement.node().filter(|_| self.is_unbound());
        if replacement.node().is_some() {
            self.replacement =
                if replacement.ready { ReplacementPod::Ready } else { ReplacementPod::Bound(name) };
        } else if now >= after(self.expected_until, TIMINGS.binding) {
            // The scheduler will not have the planned room, so the pod may get a new node.
            (self.to, self.order) = Default::default();
        }
        arrival
    }

    /// Whether there is nothing more to do or to wait for.
    fn is_over(&self, cluster: &Cluster, safety: Safety, now: Timestamp) -> bool {
        let is_active = self.current(cluster).is_some_and(|pod| !pod.is_terminating());
        if self.origin != Origin::Evicted {
            return !is_active;
        } else if now >= after(self.since, TIMINGS.readiness) {
            return true;
        }
        let workload = self.pod.replica_of().filter(|_| safety.wait_for_ready && self.pod.ready);
        // Until the cache shows the eviction, only this table knows that the pod is going.
        !is_active
            && match &self.replacement {
                ReplacementPod::NotDue | ReplacementPod::Ready => true,
                ReplacementPod::Bound(_) => workload.is_none(),
                _ if self.is_in_transit(now) => false,
                ReplacementPod::Pending(_) => workload.is_none(),
                ReplacementPod::Awaited => {
                    workload.is_none_or(|workload| !lacks_pods(workload, cluster))
                }
            }
    }
}

/// Whether a workload may still make a pod, as opposed to having been scaled down or deleted.
fn lacks_pods(workload: &Workload, cluster: &Cluster) -> bool {
    let pods = cluster.pods.of_workload(workload).filter(|pod| !pod.is_terminating()).count();
    cluster.scales.get(workload).map_or(pods > 0, |scale| pods < scale.replicas)
}

#[derive(Debug, Default)]
pub(super) struct Table {
    /// In the order in which they should go.
    pub rows: Vec<Migration>,
    /// For each workload that owes a replacement pod: the pods that cannot be it, by name and UID.
    known: FxHashMap<Workload, FxHashSet<(PodName, Box<str>)>>,
    /// The nodes that have taken replacement pods, each with whether any was planned there.
    pub filled: BTreeMap<String, bool>,
    /// The moves in which something has happened since this was last emptied.
    pub progressed: Vec<MoveId>,
}

impl Table {
    /// Brings every row up to date, and drops those that are over.
    pub(super) fn observe(
        &mut self,
        cluster: &Cluster,
        safety: Safety,
        backoff: &mut MoveBackoff,
        now: Timestamp,
    ) {
        self.match_replacements(cluster, now);
        self.rows.retain_mut(|row| {
            if let Some(node) = row.follow(cluster, now) {
                *self.filled.entry(node.to_owned()).or_default() |= row.to.as_deref() == Some(node);
            }
            let scale = row.pod.workload.as_ref().and_then(|it| cluster.scales.get(it));
            let is_waiting =
                row.origin == Origin::Running && row.replacement == ReplacementPod::Awaited;
            if is_waiting && !row.is_in_flight && scale.is_some_and(|scale| scale.is_over_quota) {
                row.cancel_surge(backoff, now);
            }
            let is_over = row.is_over(cluster, safety, now);
            let has_timed_out = now >= after(row.since, TIMINGS.readiness);
            if is_over && !(row.origin == Origin::Evicted && has_timed_out) {
                self.progressed.push(row.id);
            }
            !is_over
        });
        let due = self.rows.iter().filter(|row| row.replacement != ReplacementPod::NotDue);
        let owing: FxHashSet<_> = due.filter_map(|row| row.pod.workload.as_ref()).collect();
        self.known.retain(|workload, _| owing.contains(workload));
    }

    /// Takes each new pod of a workload for the replacement pod of the likeliest row that awaits
    /// one.
    fn match_replacements(&mut self, cluster: &Cluster, now: Timestamp) {
        for (workload, known) in &mut self.known {
            for pod in cluster.pods.of_workload(workload) {
                if !known.insert((pod.name.clone(), pod.uid.clone())) {
                    continue;
                }
                // A pod that is seen before its predecessor's end comes of a scale-up.
                let awaiting = self.rows.iter_mut().filter(|row| {
                    row.replacement == ReplacementPod::Awaited
                        && row.pod.workload == pod.workload
                        && (row.is_released
                            || row.current(cluster).is_none_or(|it| it.is_terminating()))
                });
                let unlike = |row: &&mut Migration| {
                    (
                        row.pod.name != pod.name,
                        row.to.as_deref() != pod.node(),
                        !row.is_in_transit(now),
                    )
                };
                if let Some(row) = awaiting.min_by_key(unlike) {
                    row.replacement = ReplacementPod::Pending(pod.name.clone());
                    row.expected_until = after(now, TIMINGS.creation);
                }
            }
        }
    }

    /// Notes that a row's replacement pod is being called for, unless it has been already.
    pub(super) fn expect_replacement(&mut self, row: usize, cluster: &Cluster, now: Timestamp) {
        let row = &mut self.rows[row];
        if row.replacement != ReplacementPod::NotDue {
            return;
        }
        (row.replacement, row.since, row.expected_until) = (ReplacementPod::Awaited, now, now);
        if let Some(workload) = &row.pod.workload {
            row.expected_until = after(now, TIMINGS.creation);
            let pods = cluster.pods.of_workload(workload);
            let present = || pods.map(|pod| (pod.name.clone(), pod.uid.clone())).collect();
            self.known.entry(workload.clone()).or_insert_with(present);
        }
    }

    fn in_flight(rows: &mut [Migration], pod: &PodName) -> Option<usize> {
        let at = rows.iter().position(|row| row.is_in_flight && row.pod.name == *pod)?;
        rows[at].is_in_flight = false;
        Some(at)
    }

    pub(super) fn released(
        &mut self,
        pod: &PodName,
        reply: Reply,
        backoff: &mut MoveBackoff,
        now: Timestamp,
    ) {
        let Some(at) = Self::in_flight(&mut self.rows, pod) else { return };
        let row = &mut self.rows[at];
        match reply {
            Reply::Refused => row.cancel_surge(backoff, now),
            // It is asked for again, unless the cache shows it by then.
            _ => row.back_off(reply, now),
        }
        self.progressed.extend((reply == Reply::Granted).then_some(row.id));
    }

    pub(super) fn evicted(&mut self, pod: &PodName, reply: Reply, now: Timestamp) {
        let Some(at) = Self::in_flight(&mut self.rows, pod) else { return };
        let row = &mut self.rows[at];
        if reply == Reply::Granted || row.origin == Origin::Evicted {
            row.origin = Origin::Evicted;
            return self.progressed.push(row.id);
        }
        row.back_off(reply, now);
        if reply != Reply::Unknown {
            row.origin = Origin::Running;
            if !row.is_released {
                row.replacement = ReplacementPod::NotDue;
            }
        }
    }

    /// How a workload stands, counting what the cache may not show yet.
    pub(super) fn availability(
        &self,
        workload: &Workload,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Availability {
        let going = self.rows.iter().filter(|row| {
            row.replacement != ReplacementPod::NotDue && row.pod.workload.as_ref() == Some(workload)
        });
        let awaited =
            going.clone().filter(|row| row.replacement == ReplacementPod::Awaited).count();
        let going: FxHashSet<_> =
            going.filter_map(|row| Some(&row.current(cluster)?.name)).collect();
        Availability::of(workload, cluster, |pod| going.contains(&pod.name), awaited, now)
    }

    /// What the pods that end with deleted nodes, and still run, are about to take from budgets.
    pub(super) fn ledger<'a>(&self, blockers: &mut Blockers<'a>) -> PdbLedger<'a> {
        let (cluster, mut ledger) = (blockers.cluster, PdbLedger::default());
        let ending =
            self.rows.iter().filter(|it| it.ends_with_node && it.origin == Origin::Evicted);
        for pod in ending.filter_map(|row| row.current(cluster)).filter(|it| !it.is_terminating()) {
            ledger.spend(pod, blockers);
        }
        ledger
    }

    pub(super) fn released_pods(&self) -> impl Iterator<Item = &PodName> {
        self.rows.iter().filter(|row| row.is_released).map(|row| &row.pod.name)
    }

    /// A shape for each replacement pod that is still to be bound, by its destination's lasting
    /// name.
    pub(super) fn reservations(&self, cluster: &Cluster) -> BTreeMap<String, Vec<Shape>> {
        let mut reservations = BTreeMap::<String, Vec<Shape>>::new();
        for row in self.rows.iter().filter(|row| row.needs_room()) {
            if let Some(machine) = row.to.as_ref().and_then(|to| cluster.machines.by_node_name(to))
            {
                reservations
                    .entry(machine.lasting_name().to_owned())
                    .or_default()
                    .push(row.pod.shape);
            }
        }
        reservations
    }
}
