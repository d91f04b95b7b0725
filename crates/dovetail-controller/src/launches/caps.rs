//! Cluster-wide caps on nodes, cost and the rate of launches.

use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_api::{NodeClaim, NodeRequirement, labels};
use dovetail_cloud::Choice;
use dovetail_solver::{Decimal, Requirement};

use crate::prices::Prices;

/// Bounds on all pools together. They stop launches, and never remove a node. None is set at first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caps {
    /// The most NodeClaims, counting those that are starting or being deleted.
    pub nodes: Option<usize>,
    /// The most that they may cost an hour, in the catalog's currency.
    pub hourly_cost: Option<Decimal>,
    /// The most that may be created in any minute.
    pub launches_per_minute: Option<usize>,
}

/// The cap that a claim would break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cap {
    #[error("the cluster has reached its cap of {0} nodes (MAX_NODES)")]
    Nodes(usize),
    #[error("the planned node would take the cluster over {0} an hour (MAX_HOURLY_COST)")]
    HourlyCost(Decimal),
    #[error("{0} nodes have been launched in the last minute (MAX_LAUNCHES_PER_MINUTE)")]
    LaunchRate(usize),
}

impl Cap {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Nodes(_) => "nodes",
            Self::HourlyCost(_) => "hourly_cost",
            Self::LaunchRate(_) => "launches_per_minute",
        }
    }
}

/// How much of each cap is taken.
pub(super) struct Headroom<'a> {
    caps: Caps,
    prices: &'a Prices,
    nodes: usize,
    hourly_cost: Decimal,
    launches: usize,
}

impl<'a> Headroom<'a> {
    pub fn new(caps: Caps, claims: &[Arc<NodeClaim>], launches: usize, prices: &'a Prices) -> Self {
        let priced = claims.iter().filter(|_| caps.hourly_cost.is_some());
        let known: Vec<_> = priced.map(|claim| prices.ceiling(claim)).collect();
        // A machine with no price is not free, and must not stop every launch either.
        let dearest = known.iter().flatten().max().copied().unwrap_or_default();
        let hourly_cost = known.iter().map(|price| price.unwrap_or(dearest)).sum();
        Self { caps, prices, nodes: claims.len(), hourly_cost, launches }
    }

    /// Takes room for a claim, which loses any instance types that are too dear.
    pub fn admit(&mut self, mut claim: NodeClaim) -> Result<NodeClaim, Cap> {
        if let Some(most) = self.caps.nodes.filter(|most| self.nodes >= *most) {
            return Err(Cap::Nodes(most));
        }
        if let Some(most) = self.caps.launches_per_minute.filter(|most| self.launches >= *most) {
            return Err(Cap::LaunchRate(most));
        }
        if let Some(most) = self.caps.hourly_cost {
            let choices = self.prices.choices(&claim);
            let price = narrow(&mut claim, &choices, most - self.hourly_cost);
            self.hourly_cost += price.ok_or(Cap::HourlyCost(most))?;
        }
        self.nodes += 1;
        self.launches += 1;
        Ok(claim)
    }
}

/// Confines the claim to types that never cost more than `budget`, and returns the most that it can
/// then cost. A promise of `minValues` is not traded for that.
fn narrow(claim: &mut NodeClaim, choices: &[Choice], budget: Decimal) -> Option<Decimal> {
    let too_dear = choices.iter().filter(|choice| choice.offering.price() > budget);
    let too_dear: BTreeSet<_> = too_dear.map(|choice| choice.instance_type.name()).collect();
    let kept = choices.iter().filter(|choice| !too_dear.contains(choice.instance_type.name()));
    let dearest = kept.clone().map(|choice| choice.offering.price()).max()?;
    if !too_dear.is_empty() {
        let requirements = &mut claim.spec.requirements;
        if requirements.iter().any(|requirement| requirement.min_values.is_some()) {
            return None;
        }
        let names = kept.map(|choice| choice.instance_type.name());
        let only_those = Requirement::one_of(labels::INSTANCE_TYPE, names);
        requirements.retain(|requirement| requirement.key != labels::INSTANCE_TYPE);
        requirements.extend(NodeRequirement::spell_out(&only_those));
    }
    Some(dearest)
}
