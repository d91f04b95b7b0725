//! The input of repacking: a problem, and which of its nodes may go.

use std::sync::Arc;

use crate::{
    Coverage, Decimal, GroupId, NodeId, PoolId, Problem, ProblemError, Resources, Taint,
    problem::MAX_PRICE,
};

/// Up to this many candidates, there is time to compare several moves and several series.
const SMALL_FLEET: usize = 100;

/// Running nodes, some of which may be retired.
#[derive(Clone, Debug)]
pub struct Fleet {
    pub(crate) problem: Problem,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) drain_taint: Option<Taint>,
}

impl Fleet {
    /// A fleet of the problem's nodes, none of which may go yet. The problem's groups only name
    /// the kinds of pod that candidates run: their counts are not read.
    pub fn new(problem: Problem) -> Self {
        Self { problem, candidates: Vec::new(), drain_taint: None }
    }

    /// Names the taint that a node has while it drains. For a spread that honours taints, such a
    /// node is no domain.
    #[must_use]
    pub fn with_drain_taint(mut self, taint: Taint) -> Self {
        self.drain_taint = Some(taint);
        self
    }

    /// Lets a node go. Panics if the problem has nothing by one of its ids.
    pub fn add_candidate(&mut self, candidate: Candidate) {
        if let Err(error) = self.try_add_candidate(candidate) {
            panic!("a candidate is from another fleet: {error}");
        }
    }

    /// Lets a node go, unless the problem has nothing by one of its ids.
    pub fn try_add_candidate(&mut self, candidate: Candidate) -> Result<(), ProblemError> {
        let Problem { groups, pools, nodes, .. } = &self.problem;
        let own =
            [("node", candidate.node.0, nodes.len()), ("pool", candidate.pool.0, pools.len())];
        let pods = candidate.pods.iter().map(|(group, _)| ("group", group.0, groups.len()));
        if let Some((kind, index, _)) =
            own.into_iter().chain(pods).find(|(_, at, known)| at >= known)
        {
            return Err(ProblemError::ForeignId { kind, index });
        }
        self.candidates.push(candidate);
        Ok(())
    }

    /// The nodes that may go.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// Whether it has over 100 candidates. Only one series of moves is then tried.
    pub fn is_large(&self) -> bool {
        self.candidates.len() > SMALL_FLEET
    }

    /// The problem that all ids and choices refer to.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }
}

/// A node that may be retired, with the pods that would then need another.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub(crate) node: NodeId,
    pub(crate) pool: PoolId,
    pub(crate) price: Decimal,
    pub(crate) coverage: Option<Arc<Coverage>>,
    pub(crate) pods: Vec<(GroupId, u32)>,
    pub(crate) capacity: Resources,
    pub(crate) lends_capacity: bool,
    pub(crate) interruptible: bool,
    pub(crate) min_saving: Decimal,
    pub(crate) disruption: Option<f64>,
    pub(crate) budget: usize,
    pub(crate) must_replace: bool,
}

impl Candidate {
    /// A node of this pool and full price, with no pods yet. A negative price counts as zero.
    pub fn new(node: NodeId, pool: PoolId, price: Decimal) -> Self {
        Self {
            node,
            pool,
            price: price.clamp(Decimal::ZERO, MAX_PRICE.into()),
            coverage: None,
            pods: Vec::new(),
            capacity: Resources::new(),
            lends_capacity: true,
            interruptible: false,
            min_saving: Decimal::ZERO,
            disruption: None,
            budget: usize::MAX,
            must_replace: false,
        }
    }

    /// Adds pods that would have to move. Do not also list them as the node's residents. Their
    /// requests are not taken from the node's room again.
    #[must_use]
    pub fn with_pods(mut self, group: GroupId, count: u32) -> Self {
        self.pods.extend((count > 0).then_some((group, count)));
        self
    }

    /// Sets what commitments can pay of the price. The node must also be among their
    /// [running machines](crate::Commitments::add_running).
    #[must_use]
    pub fn with_coverage(mut self, coverage: impl Into<Arc<Coverage>>) -> Self {
        self.coverage = Some(coverage.into());
        self
    }

    /// Sets what the node counts against its pool's limits, which its replacements may use.
    #[must_use]
    pub fn with_capacity(mut self, capacity: Resources) -> Self {
        self.capacity = capacity;
        self
    }

    /// Sets whether its replacements may use its share of the limits, as they may by default.
    #[must_use]
    pub fn with_lends_capacity(mut self, lends_capacity: bool) -> Self {
        self.lends_capacity = lends_capacity;
        self
    }

    /// Marks a spot node.
    #[must_use]
    pub fn with_interruptible(mut self, interruptible: bool) -> Self {
        self.interruptible = interruptible;
        self
    }

    /// Sets an amount that retiring the node must save, if that is above the repacker's minimum.
    #[must_use]
    pub fn with_min_saving(mut self, amount: Decimal) -> Self {
        self.min_saving = amount;
        self
    }

    /// Sets how much it hurts to retire the node. The default is one, and one more for each pod.
    #[must_use]
    pub fn with_disruption(mut self, disruption: f64) -> Self {
        self.disruption = Some(disruption);
        self
    }

    /// Sets how many nodes of its pool, itself included, a move that retires it may retire.
    #[must_use]
    pub fn with_budget(mut self, nodes: usize) -> Self {
        self.budget = nodes;
        self
    }

    /// Marks a node to be replaced whatever that costs. Such nodes go in the order of adding.
    #[must_use]
    pub fn with_must_replace(mut self, must_replace: bool) -> Self {
        self.must_replace = must_replace;
        self
    }

    /// The node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The node's pool.
    pub fn pool(&self) -> PoolId {
        self.pool
    }

    /// The node's full price.
    pub fn price(&self) -> Decimal {
        self.price
    }

    /// The pods that would have to move.
    pub fn pods(&self) -> &[(GroupId, u32)] {
        &self.pods
    }

    pub(crate) fn purchase(&self) -> (Decimal, Option<&Arc<Coverage>>) {
        (self.price, self.coverage.as_ref())
    }

    pub(crate) fn pod_count(&self) -> usize {
        self.pods.iter().map(|&(_, count)| count as usize).sum()
    }
}
