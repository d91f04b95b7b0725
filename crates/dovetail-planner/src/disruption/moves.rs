//! A move, with names.

use std::sync::Arc;

use dovetail_api::DisruptionReason;
use dovetail_solver::{Coverage, Decimal};

use super::Impact;
use super::order::Order;
use crate::cluster::{Machine, PodName, PodRecord, Shape};

/// Why a node should go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Cause {
    /// It runs no workload.
    Empty,
    /// Its pods might run more cheaply.
    Underutilized,
    /// Its claim has the `Drifted` condition.
    Drifted,
    /// It has outlived `expireAfter`.
    Expired,
    /// A DaemonSet does not fit on it, and its pool has opted in to replacing such nodes.
    DaemonSetDoesNotFit,
    /// It has been deleted for some other reason, and is draining.
    Deleted,
}

impl Cause {
    /// The cause in one word.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Drifted => "Drifted",
            Self::Expired => "Expired",
            Self::DaemonSetDoesNotFit => "DaemonSetDoesNotFit",
            Self::Deleted => "Deleted",
        }
    }

    /// Whether the node should go only to save money.
    pub fn is_saving(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

    /// Whether the machine goes whatever its pods say, since its drain has a deadline.
    pub(super) fn overrides_pods(self, machine: Machine<'_>) -> bool {
        !self.is_saving()
            && machine.claim.is_some_and(|claim| claim.disruption.grace_period.is_some())
    }

    /// The reason by which budgets know it.
    pub fn budget_reason(self) -> DisruptionReason {
        match self {
            Self::Empty => DisruptionReason::Empty,
            Self::Underutilized => DisruptionReason::Underutilized,
            _ => DisruptionReason::Drifted,
        }
    }
}

/// What a move must save for a node of this price, if it leaves a workload with no Ready pod.
pub(super) fn price_of_a_gap(node_price: Decimal) -> Decimal {
    node_price / Decimal::from(4)
}

/// Some nodes to retire, the nodes to launch first, and where the pods go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// Why the first of the nodes goes. The others have the same [`Cause::budget_reason`].
    pub cause: Cause,
    /// The nodes that go. There is at least one.
    pub retired: Vec<Retired>,
    /// The nodes to launch.
    pub replacements: Vec<Replacement>,
    /// One for each pod that is evicted and needs room, in the plan's order.
    pub transfers: Vec<Transfer>,
    /// The workloads that it touches.
    pub impacts: Vec<Impact>,
}

impl Move {
    /// What it takes off the hourly bill, as far as the retired nodes' prices are known.
    pub fn saving(&self) -> Decimal {
        let retired: Decimal =
            self.retired.iter().filter_map(|node| Some(node.price? - node.covered)).sum();
        retired - self.replacements.iter().map(|node| node.price - node.covered).sum::<Decimal>()
    }

    /// Takes a node and its pods out of the move.
    pub(super) fn exclude_node(&mut self, node: &str) {
        self.retired.retain(|retired| retired.node != node);
        self.transfers.retain(|transfer| transfer.from != node);
    }
}

/// A node that goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retired {
    /// The node's name.
    pub node: String,
    /// Its claim's name, if it has one.
    pub claim: Option<String>,
    /// Its pool's name.
    pub pool: String,
    /// Its instance type, or nothing if it has no such label.
    pub instance_type: String,
    /// Its hourly price, if the catalog has it.
    pub price: Option<Decimal>,
    /// How much less commitments pay once it has gone.
    pub covered: Decimal,
    /// Why it goes.
    pub cause: Cause,
}

impl Retired {
    /// Why it goes, and what its move does to the bill.
    pub fn explanation(&self, saving: Decimal) -> String {
        let effect = if saving < Decimal::ZERO { "costs" } else { "saves" };
        let amount = saving.abs().round_dp(6).normalize();
        format!("{}, in a move that {effect} {amount} an hour", self.cause.name())
    }
}

/// A node to launch, as planned. Its claim also allows other types.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacement {
    /// Its pool's name.
    pub pool: String,
    /// Its instance type.
    pub instance_type: String,
    /// Its hourly price.
    pub price: Decimal,
    /// How much more commitments pay once it runs.
    pub covered: Decimal,
    pub(super) coverage: Option<Arc<Coverage>>,
}

/// One pod's way from a retired node to another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The pod to evict.
    pub pod: PodName,
    /// Its shape, which its replacement pod shares.
    pub shape: Shape,
    /// The node that it is on.
    pub from: String,
    /// Where its replacement pod goes.
    pub to: Destination,
    /// Whether its rules admit the replacement pod only once the node has gone. The pod is then
    /// not evicted ahead of its node.
    pub is_deferred: bool,
    /// Whether it is evicted and not surged, since its replacement pod could not start beside it.
    pub(super) is_unsurged: bool,
    pub(super) order: Order,
}

impl Transfer {
    pub(super) fn new(pod: &PodRecord, from: &str, to: Destination) -> Self {
        let (shape, from) = (pod.shape, from.to_owned());
        Self {
            pod: pod.name.clone(),
            shape,
            from,
            to,
            is_deferred: false,
            is_unsurged: false,
            order: Order::default(),
        }
    }
}

/// Where a pod goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Destination {
    /// A running node, by name.
    Node(String),
    /// A replacement, counted from the first of the assessment's first move.
    Replacement(usize),
    /// A replacement that has been created, by the name of its claim.
    Claim(String),
}
