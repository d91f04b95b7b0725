//! Choosing which pending pods go to which held node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::{BookedClaim, Gate};
use crate::annotations::{BookingEntry, Turn};
use crate::cluster::{Cluster, PodRecord, Shape};
use crate::fit::NodeRoom;

/// The pending pods, by where they may go.
pub(super) struct Queue<'a> {
    cluster: &'a Cluster,
    /// Pods that tolerate no present hold, oldest first. Those of one shape are interchangeable.
    free: BTreeMap<Shape, VecDeque<&'a Arc<PodRecord>>>,
    /// Pods that tolerate one, by its value.
    admitted: BTreeMap<&'a str, Vec<&'a Arc<PodRecord>>>,
    /// The shapes whose pods cannot be given a toleration.
    refused: BTreeSet<Shape>,
    /// The turns of pods that are booked on some node and still to be bound.
    open_turns: Vec<(Shape, Turn)>,
    /// One pod of each shape that is booked on some node, and is not bound there yet.
    outside: BTreeMap<Shape, &'a Arc<PodRecord>>,
}

/// What a held node takes in now.
pub(super) struct Intake<'a> {
    pub(super) admitted: Vec<&'a Arc<PodRecord>>,
    /// Whether any pod is still expected, be it admitted or waiting for its turn.
    pub(super) outstanding: bool,
}

impl<'a> Queue<'a> {
    pub(super) fn new(
        claims: &[BookedClaim<'a>],
        cluster: &'a Cluster,
        refusing: &BTreeSet<String>,
    ) -> Self {
        let holds = claims.iter().filter_map(|booked| match booked.gate() {
            Some(Gate::Held(value)) => Some((value, Vec::new())),
            _ => None,
        });
        let mut admitted: BTreeMap<_, _> = holds.collect();
        let mut free = BTreeMap::<_, VecDeque<_>>::new();
        let (mut steerable, mut refused) = (BTreeSet::new(), BTreeSet::new());
        let mut pending: Vec<_> = cluster.pending_pods().collect();
        pending.sort_by_key(|&pod| (pod.created, &pod.name));
        for pod in pending {
            match pod.tolerated_holds.iter().find(|value| admitted.contains_key(value.as_str())) {
                Some(value) => admitted.entry(value).or_default().push(pod),
                None => free.entry(pod.shape).or_default().push_back(pod),
            }
            let is_refused = refusing.contains(pod.name.namespace());
            if is_refused { &mut refused } else { &mut steerable }.insert(pod.shape);
        }
        let open_turns = (claims.iter().flat_map(|booked| shortfall(booked, cluster, &[])))
            .filter(|(entry, _)| steerable.contains(&entry.shape))
            .filter_map(|(entry, _)| Some((entry.shape, entry.turn?)))
            .collect();
        let mut queue =
            Self { cluster, free, admitted, refused, open_turns, outside: BTreeMap::new() };
        let is_coming = |booked: &&BookedClaim| match booked.gate() {
            Some(Gate::Held(_)) => queue.could_fill(booked),
            _ => booked.is_on_its_way(),
        };
        let entries = claims.iter().filter(is_coming).flat_map(|it| shortfall(it, cluster, &[]));
        let shapes: BTreeSet<_> = entries.map(|(entry, _)| entry.shape).collect();
        let first = |shape| queue.free.get(shape)?.front().copied();
        let waiting = shapes.difference(&queue.refused).filter_map(first);
        let unbound = waiting.chain(queue.admitted.values().flatten().copied());
        queue.outside = unbound.map(|pod| (pod.shape, pod)).collect();
        queue
    }

    /// Whether opening the node would let a pod that is planned elsewhere preempt one of its own,
    /// or join all the other replicas of its workload.
    pub(super) fn would_intrude(&self, booked: &BookedClaim) -> bool {
        let Some(room) = booked.room(self.cluster) else { return false };
        let lowest = booked.bound(self.cluster).map(|pod| pod.profile.base.priority()).min();
        let present: BTreeSet<_> =
            booked.bound(self.cluster).filter_map(|it| it.replica_of()).collect();
        self.outside.values().any(|pod| {
            let outranks = lowest.is_some_and(|lowest| pod.profile.base.priority() > lowest);
            let gathers = || {
                pod.replica_of().is_some_and(|workload| present.contains(workload))
                    && room.fits(pod)
                    && self.cluster.pods.only_host_of_siblings(pod) == booked.node_name()
            };
            (outranks && room.suits(&pod.profile.base, &[])) || gathers()
        })
    }

    pub(super) fn has_free(&self, shape: Shape) -> bool {
        self.free.get(&shape).is_some_and(|pods| !pods.is_empty())
    }

    /// Whether some free pod is booked on the node and fits there.
    pub(super) fn could_fill(&self, booked: &BookedClaim) -> bool {
        booked.room(self.cluster).is_some_and(|room| {
            shortfall(booked, self.cluster, &[]).any(|(it, _)| self.next_fits(it.shape, &room))
        })
    }

    /// Takes the pods that a held node lacks, as far as they fit and their turn has come.
    pub(super) fn admit(&mut self, booked: &BookedClaim, taint_value: &str) -> Intake<'a> {
        let expected = self.admitted.remove(taint_value).unwrap_or_default();
        let mut intake = Intake { admitted: Vec::new(), outstanding: !expected.is_empty() };
        let Some(mut room) = booked.room(self.cluster) else { return intake };
        expected.iter().for_each(|pod| room.free -= pod.requests());
        for (entry, missing) in shortfall(booked, self.cluster, &expected) {
            let must_wait = self.must_wait(entry);
            for _ in 0..missing {
                if self.refused.contains(&entry.shape) || !self.next_fits(entry.shape, &room) {
                    break;
                }
                intake.outstanding = true;
                if must_wait {
                    break;
                }
                if let Some(pod) = self.free.get_mut(&entry.shape).and_then(VecDeque::pop_front) {
                    room.free -= pod.requests();
                    intake.admitted.push(pod);
                }
            }
        }
        intake
    }

    fn next_fits(&self, shape: Shape, room: &NodeRoom<'_>) -> bool {
        self.free.get(&shape).and_then(VecDeque::front).is_some_and(|pod| room.fits(pod))
    }

    /// Pods wait only for related pods that the plan puts wholly before them, so waits never form
    /// a cycle. Pods that the plan interleaves, or that are alike, are admitted together, and the
    /// scheduler retries each until the others have made way.
    fn must_wait(&self, entry: &BookingEntry) -> bool {
        entry.turn.is_some_and(|turn| {
            self.open_turns.iter().any(|(shape, other)| {
                other.group == turn.group && other.last < turn.first && *shape != entry.shape
            })
        })
    }
}

pub(super) fn count_shapes<'a>(
    pods: impl Iterator<Item = &'a Arc<PodRecord>>,
) -> BTreeMap<Shape, usize> {
    let mut counts = BTreeMap::new();
    for pod in pods {
        *counts.entry(pod.shape).or_default() += 1;
    }
    counts
}

/// The booking's entries that bound and `expected` pods do not cover, with how many each lacks.
fn shortfall<'a>(
    booked: &'a BookedClaim,
    cluster: &Cluster,
    expected: &[&Arc<PodRecord>],
) -> impl Iterator<Item = (&'a BookingEntry, usize)> + use<'a> {
    let mut present = count_shapes(booked.bound(cluster).chain(expected.iter().copied()));
    booked.booking.entries().iter().filter_map(move |entry| {
        let (booked, present) = (entry.count as usize, present.entry(entry.shape).or_default());
        let covered = booked.min(*present);
        *present -= covered;
        (covered < booked).then_some((entry, booked - covered))
    })
}
