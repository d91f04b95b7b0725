//! Each node of a pool, and why it might go.

use dovetail_api::labels::NODE_POOL;
use dovetail_api::{NodePool, NodePoolSpec};
use dovetail_solver::Decimal;
use jiff::Timestamp;

use super::availability::Clearance;
use super::blockers::Blockers;
use super::moves::price_of_a_gap;
use super::{BlockedReason, Cause, Disruptor, InstanceTypes, Retired};
use crate::annotations::{replaces_expired_first, replaces_misfits};
use crate::cluster::{Cluster, Daemon, Machine, PodRecord};
use crate::fit::NodeRoom;
use crate::nodeclaim::consolidatable_at;
use crate::pricing::{PriceList, Quote};

#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub machine: Machine<'a>,
    pub pool: &'a str,
    pub spec: Option<&'a NodePoolSpec>,
    pub price: Option<Decimal>,
    pub quote: Option<Quote>,
    /// The pods that would need another node.
    pub pods: Vec<&'a PodRecord>,
    /// Those of them that the solver counts where they are, as well as where it puts them.
    pub lingering: Vec<&'a PodRecord>,
    /// Those of them that are not evicted, and stop with the node.
    pub deferred: Vec<&'a PodRecord>,
    /// A DaemonSet that has no room on the node.
    pub misfit: Option<&'a Daemon>,
    /// Why it ought to go whatever that costs, and since when.
    pub must_replace: Option<(Cause, Option<Timestamp>)>,
    /// If it is empty: where its pods, which cost nothing to evict, would go.
    pub destinations: Option<Vec<&'a str>>,

    pub cause: Cause,
    pub verdict: Verdict,
    /// What keeps it from being replaced, while it is considered for price instead.
    pub deferral: Option<BlockedReason>,
    /// Whether pods may be moved onto it.
    pub takes_pods: bool,
    /// If it must be replaced: the work in progress to wait for. That is not in `pods`.
    pub work: Vec<&'a PodRecord>,
    /// Whether its replacements may use its share of its pool's limits.
    pub lends_capacity: bool,
    /// What retiring it must save, for the harm that it would do.
    pub min_saving: Decimal,
    /// Whether that includes a busy pool's price of evictions.
    pub is_busy: bool,
}

#[derive(Clone)]
pub(super) enum Verdict {
    /// It may go, with at most this many of its pool's nodes at once.
    MayGo(usize),
    Leaving,
    Stays(BlockedReason),
}

impl<'a> Candidate<'a> {
    /// The nodes of the pools that are served, by name, with no verdict yet.
    pub(super) fn all(
        settings: &Disruptor,
        cluster: &'a Cluster,
        instance_types: &'a InstanceTypes,
        now: Timestamp,
    ) -> Vec<Self> {
        let prices = PriceList::new(cluster, instance_types);
        let candidate = |machine: Machine<'a>| {
            let pool =
                machine.label(NODE_POOL).filter(|pool| !settings.foreign_pools.contains(*pool))?;
            let is_managed =
                machine.node.is_some() && (machine.claim.is_some() || settings.unclaimed_nodes);
            is_managed.then(|| Self::new(machine, pool, prices.quote(machine), cluster, now))
        };
        cluster.machines.iter().filter_map(candidate).collect()
    }

    fn new(
        machine: Machine<'a>,
        pool: &'a str,
        quote: Option<Quote>,
        cluster: &'a Cluster,
        now: Timestamp,
    ) -> Self {
        let bound = cluster.pods.on_node(machine.name());
        let mut pods: Vec<&PodRecord> = bound.pods.iter().map(|pod| &**pod).collect();
        pods.retain(|pod| pod.is_workload());
        pods.sort_unstable_by_key(|pod| &pod.name);

        let room = NodeRoom::of(machine, cluster);
        let misfit = room.daemons().find(|(_, has_room)| !has_room).map(|(daemon, _)| daemon);
        let misfit = misfit.filter(|_| machine.starting().is_none());
        Self {
            machine,
            pool,
            spec: cluster.pool(pool).and_then(|pool| pool.spec.as_ref()),
            price: quote.as_ref().map(|quote| quote.price),
            quote,
            pods,
            lingering: Vec::new(),
            deferred: Vec::new(),
            misfit,
            must_replace: must_replace(machine, cluster.pool(pool), misfit, now),
            destinations: None,
            cause: Cause::Underutilized,
            verdict: Verdict::Leaving,
            deferral: None,
            takes_pods: false,
            work: Vec::new(),
            lends_capacity: true,
            min_saving: Decimal::ZERO,
            is_busy: false,
        }
    }

    pub(super) fn is_static(&self) -> bool {
        self.spec.is_some_and(|spec| spec.replicas.is_some())
    }

    pub(super) fn due_since(&self) -> Option<Timestamp> {
        self.must_replace?.1
    }

    /// The least is replaced first: an empty node, and last one with work in progress.
    pub(super) fn urgency(&self) -> impl Ord + use<> {
        (!self.work.is_empty(), !self.pods.is_empty(), self.due_since())
    }

    /// Raises what retiring it for price must save, if that leaves a workload with no Ready pod.
    pub(super) fn price_gaps(&mut self, blockers: &mut Blockers<'a>) {
        if self.cause.is_saving()
            && blockers.safety.wait_for_ready
            && self.pods.iter().any(|it| blockers.forecast(it, self.cause) == Clearance::Interrupt)
        {
            self.min_saving = self.min_saving.max(price_of_a_gap(self.price.unwrap_or_default()));
        }
    }

    /// Records that the node stays, for want of a move.
    pub(super) fn keep(&mut self, reason: BlockedReason) {
        let deferred =
            self.must_replace.zip(self.deferral.take()).map(|((cause, _), why)| (cause, why));
        let (cause, reason) = deferred.unwrap_or((self.cause, reason));
        (self.cause, self.verdict) = (cause, Verdict::Stays(reason));
    }

    /// The pool's `consolidateAfter`, if the node's pods have changed within it.
    ///
    /// The claim's `Consolidatable` condition is not read, as in a dump it is out of date.
    pub(super) fn changed_within(&self, now: Timestamp) -> Option<String> {
        let (spec, since) = (self.spec?, self.machine.claim?.disruption.last_pod_event_time?);
        let wait = spec.disruption.consolidate_after.duration()?;
        (now < consolidatable_at(spec, since)?).then(|| wait.to_string())
    }

    /// How much retiring the node hurts: one, and the cost of evicting each pod.
    pub(super) fn disruption(&self) -> f64 {
        1.0 + self.pods.iter().map(|pod| f64::from(pod.eviction.cost)).sum::<f64>()
    }

    pub(super) fn retired(&self) -> Retired {
        Retired {
            node: self.machine.name().to_owned(),
            claim: self.machine.claim.map(|claim| claim.name.to_string()),
            pool: self.pool.to_owned(),
            instance_type: self.machine.instance_type().unwrap_or_default().to_owned(),
            price: self.price,
            covered: Decimal::ZERO,
            cause: self.cause,
        }
    }
}

fn must_replace(
    machine: Machine<'_>,
    pool: Option<&NodePool>,
    misfit: Option<&Daemon>,
    now: Timestamp,
) -> Option<(Cause, Option<Timestamp>)> {
    let status = machine.claim.map(|claim| &claim.disruption);
    let expired = status.and_then(|status| status.expires).filter(|&end| end <= now);
    let drifted = status.and_then(|status| status.drifted_since);
    let deleted = status.and_then(|status| status.deleted);
    let metadata = pool.map(|pool| &pool.metadata);
    // A set that selects a label added after launch would have no room on the replacement either.
    let is_foreseeable = |daemon: &Daemon| {
        let labels = machine.claim.map_or_else(|| machine.labels(), |claim| claim.labels.clone());
        daemon.profile.base.accepts_node(&labels, &machine.taints())
    };

    if expired.is_some() && (deleted.is_some() || metadata.is_some_and(replaces_expired_first)) {
        Some((Cause::Expired, expired))
    } else if drifted.is_some() {
        Some((Cause::Drifted, drifted))
    } else if machine.is_leaving() {
        Some((Cause::Deleted, deleted))
    } else {
        (metadata.is_some_and(replaces_misfits) && misfit.is_some_and(is_foreseeable))
            .then_some((Cause::DaemonSetDoesNotFit, None))
    }
}
