//! Static pools, which keep a fixed number of nodes whatever pods are pending.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::labels::NODE_POOL;
use dovetail_api::{NodeClaim, NodePool};
use dovetail_solver::InstanceType;
use jiff::Timestamp;

use crate::cluster::{Cluster, Machine, amounts};
use crate::provisioning::Provisioner;

/// What brings a static pool to its `replicas`.
#[derive(Clone, Debug, PartialEq)]
pub enum Resize {
    /// Create this claim this many times.
    Grow(Box<NodeClaim>, usize),
    /// Delete these claims, whatever the budgets say.
    Shrink(Vec<String>),
    /// The pool lacks nodes and cannot launch them, for this reason.
    Stuck(String),
}

/// So that a mistyped `replicas` cannot fill the memory before anyone sees it.
const MOST_AT_ONCE: usize = 5000;

impl Provisioner {
    /// The static pools that have too many or too few nodes, by name.
    pub fn resize(
        &self,
        cluster: &Cluster,
        instance_types: &BTreeMap<String, Arc<[InstanceType]>>,
        now: Timestamp,
    ) -> BTreeMap<String, Resize> {
        let resize = |pool: &NodePool| {
            let count = ReplicaCount::of(pool, cluster)?;
            if count.staying.len() > count.replicas {
                return Some(Resize::Shrink(count.surplus(cluster, now)));
            }
            let lacking = count.replicas.saturating_sub(count.staying.len() + count.retiring);
            let claim = (lacking > 0).then(|| self.blank_claim(pool, instance_types))?;
            Some(match (claim, lacking.min(count.headroom).min(MOST_AT_ONCE)) {
                (Err(why), _) => Resize::Stuck(why),
                (_, 0) => Resize::Stuck("it has reached limits.nodes".to_owned()),
                (Ok(claim), count) => Resize::Grow(Box::new(claim), count),
            })
        };
        let pools = cluster.pools().filter(|pool| pool.metadata.deletion_timestamp.is_none());
        pools.filter_map(|pool| Some((pool.metadata.name.clone()?, resize(pool)?))).collect()
    }
}

/// A static pool's machines, counted.
pub(crate) struct ReplicaCount<'a> {
    replicas: usize,
    staying: Vec<Machine<'a>>,
    /// Those that are tainted for a move, whose replacements it launches itself.
    retiring: usize,
    /// How many more claims `limits.nodes` allows. One that is being deleted still counts.
    pub headroom: usize,
}

impl<'a> ReplicaCount<'a> {
    /// `None` unless the pool is static.
    pub(crate) fn of(pool: &NodePool, cluster: &'a Cluster) -> Option<Self> {
        let (name, spec) = (pool.metadata.name.as_deref()?, pool.spec.as_ref()?);
        let replicas = usize::try_from(spec.replicas?).ok()?;
        let is_own = |machine: &Machine<'_>| machine.label(NODE_POOL) == Some(name);
        let own: Vec<_> = cluster.machines.iter().filter(is_own).collect();
        let limits = amounts(spec.limits.as_ref());
        let limit = limits.contains("nodes").then(|| limits.get("nodes").units());
        let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        let (retiring, staying): (Vec<_>, _) = (own.iter().copied())
            .filter(|machine| machine.counts_against(name))
            .partition(|machine| machine.is_leaving());
        let headroom = limit.saturating_sub(own.len());
        Some(Self { replicas, staying, retiring: retiring.len(), headroom })
    }

    /// Whether replacing a node now could meet with scaling the pool down.
    pub(crate) fn is_in_flux(&self) -> bool {
        self.staying.len() + self.retiring > self.replicas
    }

    /// The claims that are missed least: unlaunched, then empty, then those whose pods cost least
    /// to evict for the life that they have left, and protected ones last.
    fn surplus(&self, cluster: &Cluster, now: Timestamp) -> Vec<String> {
        let rank = |machine: &Machine<'a>| {
            let claim = machine.claim?;
            let pods = &cluster.pods.on_node(machine.name()).pods;
            let is_protected = machine.node.is_some_and(|node| node.protected)
                || pods.iter().any(|pod| !pod.is_terminating() && pod.is_protected(now));
            let workload = pods.iter().filter(|pod| pod.is_workload());
            let cost: f64 = workload.clone().map(|pod| f64::from(pod.eviction.cost)).sum();
            let life_left =
                claim.created.zip(claim.disruption.expires).map_or(1.0, |(from, to)| {
                    now.duration_until(to).div_duration_f64(from.duration_until(to)).clamp(0.0, 1.0)
                });
            let class = (claim.provider_id.is_some(), is_protected, workload.count() > 0);
            let is_sound = machine.starting().is_none() && claim.disruption.drifted_since.is_none();
            Some((class, cost * life_left, (is_sound, &claim.name)))
        };
        let mut ranked: Vec<_> = self.staying.iter().filter_map(rank).collect();
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2)));
        ranked.truncate(self.staying.len() - self.replicas);
        ranked.into_iter().map(|(_, _, (_, name))| name.to_string()).collect()
    }
}
