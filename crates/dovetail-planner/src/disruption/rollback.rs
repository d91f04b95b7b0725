//! Keeping pools within their limits through a move, while both its old and its new nodes exist.
//!
//! Replacements are bought with the share of the limits that the retired nodes hold, or a full pool
//! could never replace a node. So if the move is called off, there may be no room for both.

use std::collections::BTreeSet;

use dovetail_api::NodeClaim;
use dovetail_api::labels::NODE_POOL;
use dovetail_resources::Resources;
use jiff::Timestamp;

use super::blockers::Blockers;
use super::{Cause, InstanceTypes, Move, budget};
use crate::cluster::{ClaimRecord, Cluster, Machine, charge_of};
use crate::lifecycle::{annotate, annotation};
use crate::replicas::Census;

/// On a replacement: the names of the claims that its move retires, with commas between.
const REPLACES: &str = "dovetail/replaces";

pub(crate) fn replaced_by(claim: &NodeClaim) -> Vec<String> {
    let names = annotation(&claim.metadata, REPLACES).into_iter().flat_map(|list| list.split(','));
    names.map(str::to_owned).collect()
}

impl Move {
    pub(super) fn set_replaces(&self, replacement: &mut NodeClaim) {
        let claims: Vec<_> = self.retired.iter().filter_map(|one| one.claim.as_deref()).collect();
        annotate(&mut replacement.metadata, REPLACES, claims.join(","));
    }

    /// A pool that creating the move's `claims` would take over its limits, because it has launched
    /// other nodes since the move was planned.
    pub fn overrun(
        &self,
        claims: &[NodeClaim],
        cluster: &Cluster,
        instance_types: &InstanceTypes,
    ) -> Option<String> {
        let records: Vec<_> = claims.iter().map(ClaimRecord::from).collect();
        let new: Vec<_> =
            records.iter().map(|claim| Machine { node: None, claim: Some(claim) }).collect();
        let stays = |machine: &Machine<'_>| self.retired.iter().all(|it| it.node != machine.name());
        let old: Vec<_> = cluster.machines.iter().filter(stays).collect();
        let pools: BTreeSet<_> = claims.iter().filter_map(NodeClaim::pool_name).collect();
        let is_overrun = |name: &&str| {
            match cluster.pool(name).and_then(|pool| Census::of(pool, cluster)) {
                // A static pool's limit has room for the old nodes and the new at once.
                Some(census) => claims.len() > census.headroom,
                None => overruns(name, &new, &old, cluster, instance_types),
            }
        };
        pools.into_iter().find(is_overrun).map(str::to_owned)
    }
}

/// How a node can return to service once its move is called off.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rollback {
    /// As it is. These claims, if any, were to replace it, and stay too: [`remove_replaces`] them.
    KeepBoth(Vec<String>),
    /// These claims must be deleted first. They were to replace it, and run no workload yet.
    DeleteReplacements(Vec<String>),
    /// Its replacements have taken its room and are in use, so it must drain as a deleted node does.
    DeleteOriginal,
}

impl Rollback {
    /// For the node of the named claim, given the nodes that moves are still `retiring`.
    pub fn of<'a>(
        claim: &str,
        retiring: impl IntoIterator<Item = &'a str>,
        cluster: &Cluster,
        instance_types: &InstanceTypes,
        now: Timestamp,
    ) -> Self {
        let own = cluster.machines.by_claim_name(claim);
        let Some((own, pool)) = own.and_then(|own| Some((own, own.label(NODE_POOL)?))) else {
            return Self::KeepBoth(Vec::new());
        };
        let retiring: BTreeSet<_> = retiring.into_iter().collect();
        let stays = |it: &Machine<'_>| it.lasting_name() != claim && !retiring.contains(it.name());
        let others: Vec<_> = cluster.machines.iter().filter(stays).collect();

        let is_replacement = |it: &&Machine<'_>| {
            let replaces =
                |own: &ClaimRecord| own.disruption.replaces.iter().any(|name| name == claim);
            it.counts_against(pool) && it.claim.is_some_and(replaces)
        };
        let replacements = others.iter().filter(is_replacement);
        let names: Vec<_> = replacements.clone().map(|it| it.lasting_name().to_owned()).collect();
        let mut their_pods = replacements.flat_map(|it| &cluster.pods.on_node(it.name()).pods);
        // Limits that a user has lowered remove no node.
        if names.is_empty() || !overruns(pool, &[own], &others, cluster, instance_types) {
            Self::KeepBoth(names)
        } else if !their_pods.any(|pod| pod.is_workload()) {
            Self::DeleteReplacements(names)
        } else if is_protected(own, pool, cluster, now) {
            Self::KeepBoth(names)
        } else {
            Self::DeleteOriginal
        }
    }
}

/// Records that a replacement no longer stands for the named claim.
pub fn remove_replaces(replacement: &mut NodeClaim, claim: &str) {
    let mut rest = replaced_by(replacement);
    rest.retain(|name| name != claim);
    if !rest.is_empty() {
        annotate(&mut replacement.metadata, REPLACES, rest.join(","));
    } else if let Some(annotations) = &mut replacement.metadata.annotations {
        annotations.remove(REPLACES);
    }
}

/// Whether a user forbids draining the machine now, which outranks any limit.
fn is_protected(machine: Machine<'_>, pool: &str, cluster: &Cluster, now: Timestamp) -> bool {
    let has_drifted = machine.claim.is_some_and(|claim| claim.disruption.drifted_since.is_some());
    let reason = if has_drifted { Cause::Drifted } else { Cause::Underutilized }.budget_reason();
    let spec = cluster.pool(pool).and_then(|pool| pool.spec.as_ref());
    machine.node.is_some_and(|node| node.protected)
        || Blockers::new(cluster, now).of_node(machine.name()).is_some()
        || spec.is_some_and(|it| budget::left(&it.disruption.budgets, reason, (1, 0), now).is_err())
}

/// Whether the pool's machines among `added` take something for which `others` leave no room.
fn overruns(
    pool: &str,
    added: &[Machine<'_>],
    others: &[Machine<'_>],
    cluster: &Cluster,
    instance_types: &InstanceTypes,
) -> bool {
    let limits = cluster.pool(pool).and_then(|pool| pool.spec.as_ref()?.limits.as_ref());
    let Some(limits) = limits.and_then(|limits| Resources::try_from(limits).ok()) else {
        return false;
    };
    let [added, taken] = [added, others].map(|machines| {
        let own = machines.iter().copied().filter(|machine| machine.counts_against(pool));
        charge_of(own, instance_types.get(pool).map_or(&[], |catalog| catalog))
    });
    limits.iter().any(|(resource, limit)| {
        !added.get(resource).is_zero() && taken.get(resource) + added.get(resource) > limit
    })
}
