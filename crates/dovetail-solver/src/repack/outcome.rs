//! The result of repacking: moves, and a reason for each node that stays.

use crate::{Decimal, GroupId, NodeId, Placement, PlannedNode, Reason};

/// A series of moves. Each is valid once those before it are done, and it is safe to stop after any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repacking {
    pub(crate) moves: Vec<Move>,
    pub(crate) stays: Vec<(NodeId, Stay)>,
}

impl Repacking {
    /// The moves. No pod is moved twice, and no node that takes pods is retired.
    pub fn moves(&self) -> &[Move] {
        &self.moves
    }

    /// Each candidate that no move retires, with the reason.
    pub fn stays(&self) -> &[(NodeId, Stay)] {
        &self.stays
    }

    /// What all the moves save together.
    pub fn saving(&self) -> Decimal {
        self.moves.iter().map(Move::saving).sum()
    }
}

/// Some nodes to retire, the nodes to launch first, and where the pods go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub(crate) retired: Vec<NodeId>,
    pub(crate) launches: Vec<PlannedNode>,
    pub(crate) placements: Vec<Placement>,
    pub(crate) deferred: Vec<GroupId>,
    pub(crate) saving: Decimal,
    pub(crate) is_forced: bool,
}

impl Move {
    /// The nodes that go.
    pub fn retired(&self) -> &[NodeId] {
        &self.retired
    }

    /// The nodes to launch. Unless the move is [forced](Self::is_forced), it saves its minimum even
    /// if each launches as the most expensive of its choices.
    pub fn launches(&self) -> &[PlannedNode] {
        &self.launches
    }

    /// Where the pods go. [`Target::New`](crate::Target::New) counts launches from the start of the
    /// series, and a node of an earlier move is taken to have launched as its first choice.
    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// The groups whose placements may hold only once the retired node has gone, because until then it
    /// is an empty domain of a spread. Only a [forced](Self::is_forced) move of one node has any.
    pub fn deferred(&self) -> &[GroupId] {
        &self.deferred
    }

    /// What the move takes off the bill. Only a forced move can make it negative.
    pub fn saving(&self) -> Decimal {
        self.saving
    }

    /// Whether the nodes go because they [must be replaced](super::Candidate::with_must_replace).
    pub fn is_forced(&self) -> bool {
        self.is_forced
    }
}

/// Why a candidate is not retired.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stay {
    /// No move was found that saves this amount, the least that retiring the node must.
    NoSaving(Decimal),
    /// It takes pods in a move.
    Destination,
    /// Its budget is zero.
    Budget,
    /// A pod of this group would have no node.
    Unplaceable(GroupId, Reason),
    /// It is a spot node, and so would its replacement be.
    SpotToSpot,
    /// Too few types are cheap enough to keep `minValues`, or to keep a spot launch diverse.
    FewTypes,
    /// The owner of this group would be left with all its pods on one node.
    Replicas(GroupId),
}
