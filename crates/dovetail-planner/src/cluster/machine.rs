//! Machines: a Node, a NodeClaim, or the two joined by provider ID.
//!
//! A name never joins them, because a new machine can reuse the name of a dead one.

mod disruption_status;
mod records;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_api::labels::{INSTANCE_TYPE, NODE_POOL};
use dovetail_api::taints::UNREGISTERED;
use dovetail_cloud::ClassKind;
use dovetail_resources::{Quantity, Resources};
use dovetail_solver::{InstanceType, Labels, Taint};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::disruption_status::{expires_at, last_pod_event_time};
use self::records::NodeRecord;
pub(crate) use self::records::{
    ClaimRecord, amounts, settled_labels, starting_since, with_standard_keys,
};
use super::object::Identity;
use super::taints::is_warning_taint;
use super::{is_transient_taint, read_taints};
use crate::config::{TIMINGS, after};

#[derive(Clone, Debug, Default)]
pub(crate) struct Machines {
    nodes: BTreeMap<Arc<str>, Arc<NodeRecord>>,
    claims: BTreeMap<Arc<str>, Arc<ClaimRecord>>,
    /// Passes look up the node of every pod, for which the ordered map is too slow.
    nodes_by_name: FxHashMap<Arc<str>, Arc<NodeRecord>>,
    nodes_by_provider_id: FxHashMap<Arc<str>, Arc<NodeRecord>>,
    claims_by_provider_id: FxHashMap<Arc<str>, Arc<ClaimRecord>>,
}

impl Machines {
    pub(super) fn upsert_node(&mut self, node: &core::Node) {
        let record = Arc::new(NodeRecord::from(node));
        let name = Arc::clone(&record.name);
        self.remove_node(Identity { namespace: "", name: &name, uid: None });
        if let Some(id) = &record.provider_id {
            self.nodes_by_provider_id.insert(Arc::clone(id), Arc::clone(&record));
        }
        self.nodes_by_name.insert(Arc::clone(&name), Arc::clone(&record));
        self.nodes.insert(name, record);
    }

    pub(super) fn upsert_claim(&mut self, claim: &NodeClaim) -> Machine<'_> {
        let record = Arc::new(ClaimRecord::from(claim));
        let name = Arc::clone(&record.name);
        self.remove_claim(Identity { namespace: "", name: &name, uid: None });
        if let Some(id) = &record.provider_id {
            self.claims_by_provider_id.insert(Arc::clone(id), Arc::clone(&record));
        }
        let node = record.provider_id.as_ref().and_then(|id| self.nodes_by_provider_id.get(id));
        self.claims.insert(Arc::clone(&name), record);
        Machine { node: node.map(Arc::as_ref), claim: Some(&self.claims[&name]) }
    }

    pub(super) fn remove_node(&mut self, identity: Identity<'_>) {
        if self.nodes.get(identity.name).is_some_and(|node| identity.covers(node.uid.as_deref()))
            && let Some(node) = self.nodes.remove(identity.name)
        {
            self.nodes_by_name.remove(identity.name);
            unindex(&mut self.nodes_by_provider_id, node.provider_id.as_deref(), &node);
        }
    }

    pub(super) fn remove_claim(&mut self, identity: Identity<'_>) {
        if self.claims.get(identity.name).is_some_and(|claim| identity.covers(claim.uid.as_deref()))
            && let Some(claim) = self.claims.remove(identity.name)
        {
            unindex(&mut self.claims_by_provider_id, claim.provider_id.as_deref(), &claim);
        }
    }

    pub(crate) fn by_node_name(&self, name: &str) -> Option<Machine<'_>> {
        self.nodes_by_name.get(name).map(|node| self.with_claim(node))
    }

    pub(crate) fn by_claim_name(&self, name: &str) -> Option<Machine<'_>> {
        let claim = self.claims.get(name)?;
        let node = claim.provider_id.as_ref().and_then(|id| self.nodes_by_provider_id.get(id));
        Some(Machine { node: node.map(Arc::as_ref), claim: Some(claim) })
    }

    fn with_claim<'a>(&'a self, node: &'a NodeRecord) -> Machine<'a> {
        let claim = node.provider_id.as_ref().and_then(|id| self.claims_by_provider_id.get(id));
        Machine { node: Some(node), claim: claim.map(Arc::as_ref) }
    }

    /// Every machine once: the nodes by name, then the claims that have none.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Machine<'_>> {
        let joined: FxHashSet<_> =
            self.nodes.values().filter_map(|n| n.provider_id.as_ref()).collect();
        let nodes = self.nodes.values().map(|node| self.with_claim(node));
        let claims = (self.claims.values())
            .filter(move |claim| claim.provider_id.as_ref().is_none_or(|id| !joined.contains(id)))
            .map(|claim| Machine { node: None, claim: Some(claim) });
        nodes.filter(|machine| !machine.awaits_its_claim()).chain(claims)
    }
}

fn unindex<T>(index: &mut FxHashMap<Arc<str>, Arc<T>>, id: Option<&str>, record: &Arc<T>) {
    if let Some(id) = id.filter(|id| index.get(*id).is_some_and(|held| Arc::ptr_eq(held, record))) {
        index.remove(id);
    }
}

/// A machine as it will be once it has started. It has a node, a claim or both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine<'a> {
    pub node: Option<&'a NodeRecord>,
    pub claim: Option<&'a ClaimRecord>,
}

impl<'a> Machine<'a> {
    /// The node's name, or else the claim's.
    pub(crate) fn name(self) -> &'a str {
        self.node
            .map(|node| &*node.name)
            .or(self.claim.map(|claim| &*claim.name))
            .unwrap_or_default()
    }

    pub(crate) fn label(self, key: &str) -> Option<&'a str> {
        let of_claim = || self.claim?.labels.get(key);
        self.node.and_then(|node| node.labels.get(key)).or_else(of_claim).map(String::as_str)
    }

    pub(crate) fn instance_type(self) -> Option<&'a str> {
        self.label(INSTANCE_TYPE)
    }

    /// The claim, for as long as it says more than the node does.
    pub(crate) fn starting(self) -> Option<&'a ClaimRecord> {
        self.claim.filter(|_| self.node.is_none_or(|node| !node.initialized))
    }

    /// The name that stays the same from launch to termination: the claim's, or else the node's.
    pub(crate) fn lasting_name(self) -> &'a str {
        self.claim.map_or_else(|| self.name(), |claim| &claim.name)
    }

    /// The claim, if it has no machine yet.
    pub(crate) fn unlaunched(self) -> Option<&'a ClaimRecord> {
        self.claim.filter(|claim| claim.provider_id.is_none())
    }

    /// Whether the machine is being drained or deleted.
    pub(crate) fn is_leaving(self) -> bool {
        self.node.is_some_and(|node| node.leaving) || self.claim.is_some_and(|claim| claim.leaving)
    }

    /// Whether its node or its claim has been deleted, after which it cannot return to service.
    pub(crate) fn is_deleted(self) -> bool {
        self.node.is_some_and(|node| node.deleted) || self.claim.is_some_and(|claim| claim.leaving)
    }

    /// Whether it has been in service, and is not ready now.
    pub(crate) fn is_down(self) -> bool {
        self.starting().is_none() && self.node.is_some_and(NodeRecord::is_down)
    }

    /// Whether it has been starting for so long that no pod should wait for it.
    pub(crate) fn is_stalled(self, now: Timestamp) -> bool {
        let since = self.starting().and_then(|claim| claim.starting_since);
        since.is_some_and(|since| now >= after(since, TIMINGS.startup))
    }

    /// Whether its node's agents may have yet to set it up for the pods that it was bought for.
    pub(crate) fn is_new(self) -> bool {
        self.starting().is_some() || self.claim.is_some_and(|claim| claim.nomination.is_some())
    }

    /// Whether it has outlived its `expireAfter` by this time.
    pub(crate) fn has_expired(self, time: Timestamp) -> bool {
        self.claim.and_then(|claim| claim.disruption.expires).is_some_and(|end| end <= time)
    }

    /// Whether it has a node that has started, is healthy and is not on its way out.
    pub(crate) fn is_in_service(self) -> bool {
        self.node.is_some_and(|node| !node.taints.iter().any(is_warning_taint))
            && self.starting().is_none()
            && !self.is_leaving()
    }

    /// Whether a move may be planned onto it: its pods would run, and not be evicted again at once.
    pub(crate) fn is_destination(self, now: Timestamp) -> bool {
        self.is_in_service() && !self.has_expired(after(now, TIMINGS.filled))
    }

    /// The claim, if its class is of this kind.
    pub(crate) fn managed_by(self, class: ClassKind) -> Option<&'a ClaimRecord> {
        self.claim.filter(|claim| class.matches(&claim.class))
    }

    /// Whether there is a node, or one can be expected.
    pub(crate) fn is_or_becomes_node(self) -> bool {
        self.node.is_some() || self.claim.is_some_and(|claim| !claim.registered && !claim.leaving)
    }

    /// Whether the machine counts towards a pool's limits. One that is only tainted does, since its
    /// move can still be cancelled.
    pub(crate) fn counts_against(self, pool: &str) -> bool {
        self.label(NODE_POOL) == Some(pool) && !self.is_deleted()
    }

    /// A node can join before its claim's provider ID is seen, and must not count beside it.
    fn awaits_its_claim(self) -> bool {
        self.claim.is_none()
            && self.node.is_some_and(|node| node.taints.iter().any(|t| t.key == UNREGISTERED))
    }

    pub(crate) fn labels(self) -> Arc<Labels> {
        match (self.node, self.starting()) {
            (Some(node), Some(claim)) => {
                // Registration lays the claim's labels over the node's.
                let mut labels = Labels::clone(&node.labels);
                for (key, value) in claim.labels.iter() {
                    if !node.registered || !labels.contains_key(key) {
                        labels.insert(key.clone(), value.clone());
                    }
                }
                Arc::new(labels)
            }
            (Some(node), None) => Arc::clone(&node.labels),
            (None, claim) => claim.map(|claim| Arc::clone(&claim.labels)).unwrap_or_default(),
        }
    }

    pub(crate) fn taints(self) -> Vec<Taint> {
        let of_node = self.node.into_iter().flat_map(|node| &node.taints);
        let Some(claim) = self.starting() else { return read_taints(of_node) };
        let is_startup = |taint: &core::Taint| {
            claim.startup_taints.iter().any(|s| s.key == taint.key && s.effect == taint.effect)
        };
        let lasting = of_node.filter(|taint| !is_transient_taint(taint) && !is_startup(taint));
        let unsynced =
            claim.taints.iter().filter(|_| self.node.is_none_or(|node| !node.registered));
        read_taints(lasting.chain(unsynced))
    }

    pub(crate) fn capacity(self) -> Resources {
        let expected = self.starting().map(|claim| &claim.capacity);
        fill_gaps(self.node.map(|node| &node.capacity), expected)
    }

    pub(crate) fn allocatable(self) -> Resources {
        let expected = self.starting().map(|claim| &claim.allocatable);
        fill_gaps(self.node.map(|node| &node.allocatable), expected)
    }
}

/// The summed capacity of some machines, with their number under `nodes`.
pub(crate) fn usage_of<'a>(machines: impl Iterator<Item = Machine<'a>>) -> Resources {
    let mut usage = Resources::new();
    let mut count = 0;
    for machine in machines {
        usage += &machine.capacity();
        count += 1;
    }
    usage.with("nodes", Quantity::from_units(count))
}

/// What some machines take of their pool's limits. Until a claim launches, it is charged the
/// largest type that it could become.
pub(crate) fn charge_of<'a>(
    machines: impl Iterator<Item = Machine<'a>> + Clone,
    catalog: &[InstanceType],
) -> Resources {
    let mut charge = usage_of(machines.clone());
    for claim in machines.filter_map(Machine::unlaunched) {
        let is_allowed = |instance_type: &&InstanceType| {
            claim.requirements.iter().all(|requirement| {
                let value = instance_type.labels().get(requirement.key());
                value.is_none_or(|value| requirement.allows(Some(value)))
            })
        };
        let mut largest = Resources::new();
        for instance_type in catalog.iter().filter(is_allowed) {
            largest.raise_to(instance_type.capacity());
        }
        charge += &largest;
    }
    charge
}

/// Devices are reported late, so what a starting node shows as zero is taken from its claim.
fn fill_gaps(reported: Option<&Resources>, expected: Option<&Resources>) -> Resources {
    let mut amounts = reported.cloned().unwrap_or_default();
    for (name, amount) in expected.into_iter().flat_map(Resources::iter) {
        if amounts.get(name).is_zero() {
            amounts.set(name, amount);
        }
    }
    amounts
}
