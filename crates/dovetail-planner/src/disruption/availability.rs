//! Whether a workload can spare a pod.
//!
//! It is read from the cluster each time, so it holds across moves and restarts.

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Cluster, Machine, PodRecord, Workload};
use crate::config::TIMINGS;

/// A move has at most one in this many of a workload's replicas unready, but may always have one.
const UNREADY_ONE_IN: usize = 4;

/// What it takes to move a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clearance {
    Evict,
    /// It is the last Ready pod, and its replacement pod can start first.
    Surge,
    /// It is the last Ready pod, so evicting it leaves a gap in service.
    Interrupt,
    /// Other pods must become Ready first.
    Wait,
}

#[derive(Clone, Debug)]
pub(super) struct Availability {
    /// How many pods the workload should have.
    pub replicas: usize,
    /// How many are Ready, and not on their way out.
    pub ready: usize,
    /// How many are still young, and not Ready yet.
    starting: usize,
    /// How many are still to be made, for pods that moves have taken.
    awaited: usize,
    /// When each of the pods that are too old to be starting began to.
    broken: Vec<Option<Timestamp>>,
    /// Pods younger than this count as Ready.
    presumed_ready: Option<SignedDuration>,
    now: Timestamp,
}

impl Availability {
    /// As it is now, while moves are taking the pods that are `going` and await this many more.
    pub(super) fn of(
        workload: &Workload,
        cluster: &Cluster,
        is_going: impl Fn(&PodRecord) -> bool,
        awaited: usize,
        now: Timestamp,
    ) -> Self {
        let pods = cluster.pods.of_workload(workload).map(|pod| &**pod);
        Self::count(workload, pods.filter(|pod| !is_going(pod)), awaited, None, cluster, now)
    }

    /// As a move that starts soon will find it, if the pods that have just started become Ready.
    pub(super) fn forecast(workload: &Workload, cluster: &Cluster, now: Timestamp) -> Self {
        let pods = cluster.pods.of_workload(workload).map(|pod| &**pod);
        Self::count(workload, pods, 0, Some(TIMINGS.stall), cluster, now)
    }

    fn count<'a>(
        workload: &Workload,
        pods: impl Iterator<Item = &'a PodRecord>,
        awaited: usize,
        presumed_ready: Option<SignedDuration>,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Self {
        let (ready, starting, broken) = Default::default();
        let mut counts =
            Self { replicas: awaited, ready, starting, awaited, broken, presumed_ready, now };
        for pod in pods.filter(|pod| !pod.eviction.is_released) {
            counts.replicas += usize::from(!(pod.is_terminating() && workload.replaces_at_once()));
            let machine = pod.node().and_then(|node| cluster.machines.by_node_name(node));
            if pod.is_terminating() || machine.is_some_and(Machine::is_deleted) {
                continue;
            } else if counts.is_ready(pod) {
                counts.ready += 1;
            } else if counts.is_younger(pod, TIMINGS.readiness) {
                counts.starting += 1;
            } else {
                counts.broken.push(pod.starting_since());
            }
        }
        // Only the spec tells of pods that could not be created.
        if let Some(scale) = cluster.scales.get(workload) {
            counts.replicas = scale.replicas;
        }
        counts
    }

    fn is_ready(&self, pod: &PodRecord) -> bool {
        pod.ready || self.presumed_ready.is_some_and(|age| self.is_younger(pod, age))
    }

    fn is_younger(&self, pod: &PodRecord, age: SignedDuration) -> bool {
        pod.starting_since().is_some_and(|since| since.duration_until(self.now) < age)
    }

    /// What it takes to move one of the workload's pods. It is never [`Clearance::Surge`].
    ///
    /// Broken pods that began before `excused_before` are on no move's account, and are not waited for.
    pub(super) fn clearance(
        &self,
        pod: &PodRecord,
        excused_before: Option<Timestamp>,
    ) -> Clearance {
        if !self.is_ready(pod) {
            let is_starting = self.is_younger(pod, TIMINGS.readiness);
            return if is_starting { Clearance::Wait } else { Clearance::Evict };
        }
        let is_excused = |created: &&_| excused_before.is_some() && **created < excused_before;
        // One that a stuck rollout has made beyond the replicas excuses no other's absence.
        let shortfall = self.replicas.saturating_sub(self.ready + self.starting + self.awaited);
        let excused = self.broken.iter().filter(is_excused).count().min(shortfall);
        let unready = self.replicas.saturating_sub(self.ready + excused);
        if self.ready > self.replicas {
            Clearance::Evict
        } else if unready >= (self.replicas / UNREADY_ONE_IN).max(1) {
            Clearance::Wait
        } else if self.ready > 1 {
            Clearance::Evict
        } else if unready + self.starting > 0 {
            Clearance::Wait
        } else {
            Clearance::Interrupt
        }
    }

    /// Counts a pod as gone.
    pub(super) fn lose(&mut self, pod: &PodRecord) {
        if self.is_ready(pod) && !pod.eviction.is_released {
            self.ready = self.ready.saturating_sub(1);
            self.awaited += 1;
        }
    }
}
