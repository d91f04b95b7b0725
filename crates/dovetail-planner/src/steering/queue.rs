//! Choosing which pending pods go to which held node.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::{NominatedClaim, SteeringState};
use crate::annotations::{BindOrder, NominationEntry};
use crate::cluster::{Cluster, PodRecord, Shape};
use crate::fit::NodeRoom;

/// The pending pods, by where they may go.
pub(super) struct Queue<'a> {
    claims: &'a [NominatedClaim<'a>],
    cluster: &'a Cluster,
    /// Pods that tolerate no present hold, oldest first. Those of one shape are interchangeable.
    free: BTreeMap<Shape, VecDeque<&'a Arc<PodRecord>>>,
    /// Pods that tolerate one, by its value.
    admitted: BTreeMap<&'a str, Vec<&'a Arc<PodRecord>>>,
    /// The shapes whose pods cannot be given a toleration.
    refused: BTreeSet<Shape>,
    /// The bind orders of pods that are nominated to some node and still to be bound.
    open_orders: Vec<(Shape, BindOrder)>,
    /// The oldest free pod of each shape, before any was admitted in this pass.
    oldest: BTreeMap<Shape, &'a Arc<PodRecord>>,
    /// By node name. Each is worked out at most once.
    rooms: BTreeMap<&'a str, OnceCell<Option<NodeRoom<'a>>>>,
    outside: OnceCell<BTreeMap<Shape, &'a Arc<PodRecord>>>,
}

/// What a held node takes in now.
pub(super) struct Intake<'a> {
    pub(super) admitted: Vec<&'a Arc<PodRecord>>,
    /// Whether any pod is still expected, be it admitted or waiting for its turn.
    pub(super) outstanding: bool,
}

impl<'a> Queue<'a> {
    pub(super) fn new(
        claims: &'a [NominatedClaim<'a>],
        cluster: &'a Cluster,
        refusing: &BTreeSet<String>,
    ) -> Self {
        let holds = claims.iter().filter_map(|nominated| match nominated.state() {
            Some(SteeringState::Held(value)) => Some((value, Vec::new())),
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
        let open_orders = (claims.iter().flat_map(|nominated| shortfall(nominated, cluster, &[])))
            .filter(|(entry, _)| steerable.contains(&entry.shape))
            .filter_map(|(entry, _)| Some((entry.shape, entry.order?)))
            .collect();
        let oldest =
            free.iter().filter_map(|(shape, pods)| Some((*shape, *pods.front()?))).collect();
        let names = claims.iter().filter_map(NominatedClaim::node_name);
        let rooms = names.map(|name| (name, OnceCell::new())).collect();
        let outside = OnceCell::new();
        Self { claims, cluster, free, admitted, refused, open_orders, oldest, rooms, outside }
    }

    fn room(&self, nominated: &NominatedClaim) -> Option<&NodeRoom<'a>> {
        let room = self.rooms.get(nominated.node_name()?)?;
        room.get_or_init(|| nominated.room(self.cluster)).as_ref()
    }

    /// One pod of each shape that is nominated to some node, and is not bound there yet.
    fn outside(&self) -> &BTreeMap<Shape, &'a Arc<PodRecord>> {
        self.outside.get_or_init(|| {
            let oldest = |shape: Shape| self.oldest.get(&shape).copied();
            let is_coming = |nominated: &&NominatedClaim| match nominated.state() {
                Some(SteeringState::Held(_)) => self.has_room_for(nominated, oldest),
                _ => nominated.is_on_its_way(),
            };
            let coming = self.claims.iter().filter(is_coming);
            let entries = coming.flat_map(|it| shortfall(it, self.cluster, &[]));
            let shapes: BTreeSet<_> = entries.map(|(entry, _)| entry.shape).collect();
            let waiting = shapes.difference(&self.refused).copied().filter_map(oldest);
            let unbound = waiting.chain(self.admitted.values().flatten().copied());
            unbound.map(|pod| (pod.shape, pod)).collect()
        })
    }

    /// Whether opening the node would let a pod that is planned elsewhere preempt one of its own,
    /// or join all the other replicas of its workload.
    pub(super) fn would_intrude(&self, nominated: &NominatedClaim) -> bool {
        let Some(room) = self.room(nominated) else { return false };
        let lowest = nominated.bound(self.cluster).map(|pod| pod.profile.base.priority()).min();
        let present: BTreeSet<_> =
            nominated.bound(self.cluster).filter_map(|it| it.replica_of()).collect();
        self.outside().values().any(|pod| {
            let outranks = lowest.is_some_and(|lowest| pod.profile.base.priority() > lowest);
            let gathers = || {
                pod.replica_of().is_some_and(|workload| present.contains(workload))
                    && room.fits(pod)
                    && self.cluster.pods.only_host_of_siblings(pod) == nominated.node_name()
            };
            (outranks && room.suits(&pod.profile.base, &[])) || gathers()
        })
    }

    pub(super) fn has_free(&self, shape: Shape) -> bool {
        self.next(shape).is_some()
    }

    /// Whether some free pod is nominated to the node and fits there.
    pub(super) fn could_fill(&self, nominated: &NominatedClaim) -> bool {
        self.has_room_for(nominated, |shape| self.next(shape))
    }

    /// Whether the node has room for the `next` pod of some shape that it lacks.
    fn has_room_for(
        &self,
        nominated: &NominatedClaim,
        next: impl Fn(Shape) -> Option<&'a Arc<PodRecord>>,
    ) -> bool {
        self.room(nominated).is_some_and(|room| {
            let lacking = shortfall(nominated, self.cluster, &[]);
            lacking.filter_map(|(entry, _)| next(entry.shape)).any(|pod| room.fits(pod))
        })
    }

    /// Takes the pods that a held node lacks, as far as they fit and their turn has come.
    pub(super) fn admit(&mut self, nominated: &NominatedClaim, taint_value: &str) -> Intake<'a> {
        let expected = self.admitted.get(taint_value).cloned().unwrap_or_default();
        let mut intake = Intake { admitted: Vec::new(), outstanding: !expected.is_empty() };
        let Some(mut room) = self.room(nominated).cloned() else { return intake };
        expected.iter().for_each(|pod| room.free -= pod.requests());
        for (entry, missing) in shortfall(nominated, self.cluster, &expected) {
            let must_wait = self.must_wait(entry);
            for _ in 0..missing {
                let fits = self.next(entry.shape).is_some_and(|pod| room.fits(pod));
                if !fits || self.refused.contains(&entry.shape) {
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

    fn next(&self, shape: Shape) -> Option<&'a Arc<PodRecord>> {
        self.free.get(&shape)?.front().copied()
    }

    /// Pods wait only for related pods that the plan puts wholly before them, so waits never form
    /// a cycle. Pods that the plan interleaves, or that are alike, are admitted together, and the
    /// scheduler retries each until the others have made way.
    fn must_wait(&self, entry: &NominationEntry) -> bool {
        entry.order.is_some_and(|order| {
            self.open_orders.iter().any(|(shape, other)| {
                other.group == order.group && other.last < order.first && *shape != entry.shape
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

/// The nomination's entries that bound and `expected` pods do not cover, with how many each lacks.
fn shortfall<'a>(
    nominated: &'a NominatedClaim,
    cluster: &Cluster,
    expected: &[&Arc<PodRecord>],
) -> impl Iterator<Item = (&'a NominationEntry, usize)> + use<'a> {
    let mut present = count_shapes(nominated.bound(cluster).chain(expected.iter().copied()));
    nominated.nomination.entries().iter().filter_map(move |entry| {
        let (nominated, present) = (entry.count as usize, present.entry(entry.shape).or_default());
        let covered = nominated.min(*present);
        *present -= covered;
        (covered < nominated).then_some((entry, nominated - covered))
    })
}
