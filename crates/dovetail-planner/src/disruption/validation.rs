//! Waiting before a move, so that a pause between two pods does not cost a node.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Assessment, Cause, Move, MoveExecutor, Retired};
use crate::config::TIMINGS;

/// In a busy cluster the best move is never the same twice, so after this long any will do.
const TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

/// Since when successive assessments have wanted each node gone.
#[derive(Clone, Debug, Default)]
pub struct Validation {
    nodes: BTreeMap<(String, Option<String>), Timestamp>,
    repacking: Option<Timestamp>,
}

impl Validation {
    /// Every assessment for this long must have wanted a node gone.
    pub const PERIOD: SignedDuration = TIMINGS.validation;

    /// Takes in an assessment, and starts its soft drains and the move that is due, if one is.
    ///
    /// Only one starts, so that the next is planned with its nodes out of the budget.
    pub fn start_due(&mut self, assessment: &Assessment, moves: &mut MoveExecutor, now: Timestamp) {
        self.observe(assessment, now);
        moves.soft_drain(assessment.soft_drained().clone());
        if let Some(removal) = self.removal(assessment, now) {
            moves.start(removal, Vec::new(), now);
        } else if !moves.is_busy(now)
            && let Some(next) = self.next_move(assessment, now)
        {
            moves.start(next, assessment.next_claims(), now);
        }
    }

    /// Takes in an assessment. Call it with every one.
    pub fn observe(&mut self, assessment: &Assessment, now: Timestamp) {
        let retired = assessment.moves().iter().flat_map(|one| &one.retired).map(key);
        // A soft drain is a wish for the node to go too, so its wait runs beside `consolidateAfter`.
        let drained =
            assessment.stays().iter().filter(|it| assessment.soft_drained().taints(&it.node) > 0);
        let wanted = retired.chain(drained.map(|it| (it.node.clone(), it.claim.clone())));
        let mut known = std::mem::take(&mut self.nodes);
        self.nodes = wanted.map(|key| known.remove_entry(&key).unwrap_or((key, now))).collect();
        let repacks = assessment.moves().iter().any(|one| one.cause == Cause::Underutilized);
        self.repacking = repacks.then(|| self.repacking.unwrap_or(now));
    }

    /// The empty nodes that are due to be removed now, as one move.
    pub fn removal(&self, assessment: &Assessment, now: Timestamp) -> Option<Move> {
        let mut removal =
            assessment.moves().first().filter(|one| one.cause == Cause::Empty)?.clone();
        let early: Vec<_> =
            removal.retired.iter().filter(|node| !self.is_due(node, now)).cloned().collect();
        early.iter().for_each(|node| removal.exclude_node(&node.node));
        (!removal.retired.is_empty()).then_some(removal)
    }

    /// The move for [`Assessment::next_claims`], if it is due. Ask only when it could start.
    pub fn next_move(&mut self, assessment: &Assessment, now: Timestamp) -> Option<Move> {
        let next = assessment.next_move()?;
        let is_overdue = self.repacking.is_some_and(|since| since.duration_until(now) >= TIMEOUT);
        let is_due = is_overdue || next.retired.iter().all(|node| self.is_due(node, now));
        self.repacking.take_if(|_| is_due);
        is_due.then(|| next.clone())
    }

    fn is_due(&self, node: &Retired, now: Timestamp) -> bool {
        let since = self.nodes.get(&key(node));
        matches!(node.cause, Cause::Drifted | Cause::Expired)
            || since.is_some_and(|since| since.duration_until(now) >= Self::PERIOD)
    }
}

fn key(node: &Retired) -> (String, Option<String>) {
    (node.node.clone(), node.claim.clone())
}
