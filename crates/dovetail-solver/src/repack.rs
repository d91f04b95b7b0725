//! Consolidation: making a running fleet cheaper, one move at a time.
//!
//! ```
//! use dovetail_solver::repack::{Candidate, Fleet, Repacker};
//! use dovetail_solver::{InstanceType, Labels, Node, Offering, Pod, Pool, Problem, Resources};
//!
//! let cpu = |amount| Resources::parse([("cpu", amount)]);
//! let small = InstanceType::new("small", cpu("2")?).with_offerings([Offering::new(1.into())]);
//!
//! // A node that costs 8 runs four pods of one CPU.
//! let mut problem = Problem::new();
//! let pool = problem.add_pool(Pool::new("default", [small]));
//! let web = problem.add_pods(Pod::new(cpu("1")?), 0);
//! let node = problem.add_node(Node::new("large", Labels::new(), cpu("12")?));
//! let mut fleet = Fleet::new(problem);
//! fleet.add_candidate(Candidate::new(node, pool, 8.into()).with_pods(web, 4));
//!
//! let repacking = Repacker::new().repack(&fleet);
//! assert_eq!(repacking.moves()[0].launches().len(), 2);
//! assert_eq!(repacking.saving(), 6.into());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod fleet;
mod outcome;

pub use fleet::{Candidate, Fleet};
pub use outcome::{Move, Repacking, Stay};

use crate::{Decimal, Solver, consolidate::consolidate};

/// Turns fleets into series of moves. The same fleet and settings always give the same series.
#[derive(Clone, Debug)]
pub struct Repacker {
    pub(crate) solver: Solver,
    pub(crate) min_saving: Decimal,
    pub(crate) spot_to_spot: bool,
    pub(crate) first_fit: bool,
    pub(crate) move_size: Option<(usize, usize)>,
}

impl Default for Repacker {
    fn default() -> Self {
        Self {
            solver: Solver::default(),
            min_saving: Decimal::new(3, 2),
            spot_to_spot: false,
            first_fit: false,
            move_size: None,
        }
    }
}

impl Repacker {
    /// A repacker with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the solver that places each move's pods.
    #[must_use]
    pub fn with_solver(mut self, solver: Solver) -> Self {
        self.solver = solver;
        self
    }

    /// Sets the fraction of its nodes' price that a move must save, 0.03 by default.
    #[must_use]
    pub fn with_min_saving(mut self, fraction: Decimal) -> Self {
        self.min_saving = fraction.clamp(Decimal::ZERO, Decimal::ONE);
        self
    }

    /// Lets spot nodes be replaced by spot nodes to save money. By default they are only removed.
    #[must_use]
    pub fn with_spot_to_spot(mut self, allowed: bool) -> Self {
        self.spot_to_spot = allowed;
        self
    }

    /// Places each move's pods by [first fit](Solver::first_fit), for callers that cannot lead pods
    /// to the nodes of a tighter plan.
    #[must_use]
    pub fn with_first_fit(mut self, first_fit: bool) -> Self {
        self.first_fit = first_fit;
        self
    }

    /// Sets the most nodes that a move retires, and the most pods that it evicts unless they are all
    /// on one node. By default that is 16 nodes and 800 pods, or a tenth of the candidates and a
    /// twentieth of their pods if that is more.
    #[must_use]
    pub fn with_move_size(mut self, nodes: usize, pods: usize) -> Self {
        self.move_size = Some((nodes.max(1), pods));
        self
    }

    /// The moves that replace the nodes that must go, then those that lower the fleet's price.
    pub fn repack(&self, fleet: &Fleet) -> Repacking {
        self.repack_with(fleet, |_| {})
    }

    /// As [`repack`](Self::repack), but also shows each move of the series, in order. In a
    /// [large](Fleet::is_large) fleet, each is shown as soon as it is found, so that a caller can
    /// start on it.
    pub fn repack_with(&self, fleet: &Fleet, mut on_move: impl FnMut(&Move)) -> Repacking {
        consolidate(self, fleet, &mut on_move)
    }
}
