//! Which nodes to remove or replace, and why each of the others stays.
//!
//! A [`Disruptor`] reads a cluster and gives an [`Assessment`]. Once its next [`Move`] has passed
//! [`Validation`], a [`MoveExecutor`] carries it out. Then assess again, from what really happened.
//!
//! Nodes are chosen in [`Disruptor::assess`], which calls on these modules in order:
//!
//! | Module | Its step |
//! |---|---|
//! | `candidate` | Lists the pools' nodes, each with its price and whether it must be replaced |
//! | `emptiness` | Finds the nodes that run nothing worth keeping |
//! | `eligibility` | Says which may go, given policy, `budget`s and the pods that are `blockers` |
//! | `eviction_price` | Says what a move must save in a busy pool |
//! | `soft_drain` | Chooses the nodes of busy pools that are left to run dry |
//! | `static_pools` | Replaces the nodes of static pools one for one |
//! | `consolidation` | Asks the solver which of the others to remove or replace |
//! | `order` | Rehearses each move, for an order in which the scheduler admits its pods |

mod assessment;
mod availability;
mod backoff;
mod blocked_reason;
mod blockers;
mod budget;
mod candidate;
mod consolidation;
mod cooldown;
mod coverage;
mod deletion_costs;
mod destinations;
mod eligibility;
mod emptiness;
mod eviction_price;
mod execution;
mod findings;
mod impact;
mod marks;
mod moves;
mod order;
mod pace;
mod pdb_ledger;
mod recheck;
mod rollback;
mod safety;
mod soft_drain;
mod static_pools;
mod steady_prices;
mod surge;
mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_solver::{Decimal, InstanceType};
use jiff::Timestamp;

pub use self::assessment::{Allowance, Assessment, Misfit, Stay};
pub use self::backoff::MoveBackoff;
pub use self::blocked_reason::BlockedReason;
use self::blockers::Blockers;
use self::candidate::{Candidate, Verdict};
pub use self::cooldown::mark_filled;
pub use self::deletion_costs::PodEdit;
pub use self::execution::{
    Action, ExecutorSettings, MoveError, MoveExecutor, MoveId, Outcome, Poll, Reply,
};
pub use self::findings::{Findings, StayUpdates};
pub use self::impact::Impact;
pub use self::marks::{Correction, Marks};
pub use self::moves::{Cause, Destination, Move, Replacement, Retired, Transfer};
pub use self::pace::Pace;
pub use self::rollback::Rollback;
pub use self::safety::Safety;
pub use self::soft_drain::SoftDrains;
pub use self::steady_prices::SteadyPrices;
pub use self::validation::Validation;
use crate::cluster::Cluster;
use crate::pricing::InstanceTypes;
use crate::provisioning::Provisioner;

/// Decides which nodes to remove or replace.
///
/// The same cluster, types, settings and time always give the same assessment.
#[derive(Clone, Debug, Default)]
pub struct Disruptor {
    provisioner: Provisioner,
    min_saving: Option<Decimal>,
    spot_to_spot: bool,
    static_pools: bool,
    unclaimed_nodes: bool,
    foreign_pools: BTreeSet<String>,
    safety: Safety,
    backoff: MoveBackoff,
    eviction_prices: BTreeMap<String, f64>,
    soft_drained: Option<SoftDrains>,
    /// Why the nodes of busy pools stay, if a search has lately shown it.
    recent_reasons: Option<BTreeMap<String, BlockedReason>>,
}

impl Disruptor {
    /// A disruptor with the settings that a controller needs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the provisioner whose solver and rules place pods. The nodes that it counts on for
    /// pending pods, or has reservations on, are left alone.
    #[must_use]
    pub fn with_provisioner(mut self, provisioner: Provisioner) -> Self {
        self.provisioner = provisioner;
        self
    }

    /// Sets the fraction of its nodes' price that a move must save, 0.03 by default.
    #[must_use]
    pub fn with_min_saving(mut self, fraction: Decimal) -> Self {
        self.min_saving = Some(fraction);
        self
    }

    /// Lets spot nodes be replaced by cheaper spot nodes. By default they are only removed.
    #[must_use]
    pub fn with_spot_to_spot(mut self, allowed: bool) -> Self {
        self.spot_to_spot = allowed;
        self
    }

    /// Lets the drifted and expired nodes of static pools be replaced. By default they stay.
    #[must_use]
    pub fn with_static_pools(mut self, allowed: bool) -> Self {
        self.static_pools = allowed;
        self
    }

    /// Counts a node as its pool's by its label alone, as is right for a dump without NodeClaims.
    #[must_use]
    pub fn with_unclaimed_nodes(mut self, counted: bool) -> Self {
        self.unclaimed_nodes = counted;
        self
    }

    /// Names the pools that another controller serves. Their nodes may take pods, but never go.
    #[must_use]
    pub fn with_foreign_pools(mut self, pools: impl IntoIterator<Item = String>) -> Self {
        self.foreign_pools = pools.into_iter().collect();
        self
    }

    /// Sets what moves protect, which by default is everything.
    #[must_use]
    pub fn with_safety(mut self, safety: Safety) -> Self {
        self.safety = safety;
        self
    }

    /// Sets what has lately failed in a move, and is not tried again yet.
    #[must_use]
    pub fn with_backoff(mut self, backoff: MoveBackoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Names the pools whose pods come and go, each with what an eviction must save there, in
    /// hourly costs of the pool's average pod.
    #[must_use]
    pub fn with_busy_pools(mut self, prices: impl IntoIterator<Item = (String, f64)>) -> Self {
        self.eviction_prices = prices.into_iter().collect();
        self
    }

    /// Lets the wasteful nodes of busy pools be soft-drained, given those that are now.
    #[must_use]
    pub fn with_soft_drain(mut self, drained: SoftDrains) -> Self {
        self.soft_drained = Some(drained);
        self
    }

    /// Decides for every node of every pool, given the types that each pool's class offers.
    pub fn assess(
        &self,
        cluster: &Cluster,
        instance_types: &BTreeMap<String, Arc<[InstanceType]>>,
        now: Timestamp,
    ) -> Assessment {
        let seated = self.provisioner.seat_buffers(cluster, instance_types);
        let cluster = seated.as_ref().unwrap_or(cluster);
        let mut eligible = Candidate::all(self, cluster, instance_types, now);
        emptiness::mark_empty(cluster, &mut eligible, now);
        let mut blockers = Blockers::new(cluster, self.safety, &self.backoff, now);
        let allowances = eligibility::decide(self, instance_types, &mut eligible, &mut blockers);
        eviction_price::charge(self, &mut eligible);
        let soft_drained = soft_drain::choose(self, cluster, &eligible, now);
        soft_drained.close(&mut eligible);
        let mut assessment = self.choose_moves(instance_types, eligible, &allowances, blockers);
        assessment.pod_edits = deletion_costs::edits(cluster, &soft_drained, now);
        assessment.soft_drained = soft_drained;
        assessment.eviction_price = self.eviction_prices.values().copied().reduce(f64::min);
        assessment
    }

    fn choose_moves<'a>(
        &self,
        instance_types: &'a InstanceTypes,
        mut eligible: Vec<Candidate<'a>>,
        allowances: &[Allowance],
        mut blockers: Blockers<'a>,
    ) -> Assessment {
        let (cluster, now) = (blockers.cluster, blockers.now);
        let swaps = static_pools::replace(self, cluster, instance_types, &mut eligible);
        let mut keeping = |empty: &[usize]| {
            // What an earlier plan has conceded does not bind this one.
            blockers.unsurged.clear();
            let mut candidates = eligible.clone();
            for &at in empty {
                (candidates[at].verdict, candidates[at].takes_pods) =
                    (Verdict::Stays(BlockedReason::Destination), true);
            }
            let mut moves = emptiness::removals(&candidates);
            moves.extend(swaps.iter().map(|(swap, _)| swap.clone()));
            moves.iter_mut().for_each(|it| it.impacts = impact::of(&it.retired, &mut blockers));
            let repacked = consolidation::repack(
                self,
                instance_types,
                &mut candidates,
                &mut moves,
                &mut blockers,
            );
            let next_claims = match swaps.first() {
                Some((swap, claim)) => vec![claim.clone(); swap.replacements.len()],
                None => repacked,
            };
            coverage::attribute(&self.provisioner, cluster, instance_types, &mut moves);
            // A buffer's pods have kept their room in the plan, but there is nothing to evict.
            moves.iter_mut().for_each(|it| it.transfers.retain(|it| it.pod.buffer().is_none()));
            Assessment::new(&candidates, moves, allowances.to_vec(), next_claims)
        };
        let assessment = keeping(&[]);

        // An empty node is not removed if the next move can use it in place of buying its like.
        let reusable =
            assessment.next_move().map(|it| emptiness::reusable_nodes(&eligible, it, now));
        let Some(reusable) = reusable.filter(|nodes| !nodes.is_empty()) else { return assessment };
        let thriftier = keeping(&reusable);
        let is_filled = |&at: &usize| {
            let node = Destination::Node(eligible[at].machine.name().to_owned());
            thriftier
                .next_move()
                .is_some_and(|next| next.transfers.iter().any(|one| one.to == node))
        };
        if reusable.iter().all(is_filled) { thriftier } else { assessment }
    }
}
