//! Moving a pod away from its siblings, and other pods back until both nodes hold their loads.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::{
    node_loads::{NodeLoad, NodeLoads},
    replicas::{ReplicaCounts, RiskChange},
};
use crate::budget::WorkBudget;

/// A pod looks at this many nodes, or at all if its owner is colocated.
const NEARBY: usize = 128;

/// How hard to try to make room for a pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// A few single pods go the other way.
    Shallow,
    /// Many pods may change sides, singly and in pairs.
    Deep,
}

/// One pod of an assignment going from one node to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Transfer {
    pub assignment: usize,
    pub from: usize,
    pub to: usize,
}

impl Transfer {
    fn reversed(self) -> Self {
        Self { assignment: self.assignment, from: self.to, to: self.from }
    }
}

/// The transfers made so far in one swap.
#[derive(Default)]
struct Swap {
    transfers: Vec<Transfer>,
    /// Groups that may not leave a node: they came to it in this swap, or a rule stopped them.
    tabu: Vec<(usize, usize)>,
    change: RiskChange,
}

/// One transfer or two opposite ones, and what they would leave.
struct Repair {
    transfers: SmallVec<[Transfer; 2]>,
    excess: f64,
    change: RiskChange,
}

pub(super) struct SwapSearch<'a> {
    pub loads: NodeLoads<'a>,
    pub replicas: ReplicaCounts<'a>,
    avoided: &'a FixedBitSet,
    /// The nodes that have pods to swap, or room for one.
    open: Vec<usize>,
    /// Where in `open` the next search starts, so that all nodes get their turn.
    cursor: usize,
}

impl<'a> SwapSearch<'a> {
    pub fn new(
        loads: NodeLoads<'a>,
        replicas: ReplicaCounts<'a>,
        avoided: &'a FixedBitSet,
    ) -> Self {
        let mut demands = loads.model.classes.iter().map(|class| &class.demand);
        let mut least = demands.next().cloned().unwrap_or_default();
        demands.for_each(|demand| least.combine(demand, i64::min));
        let is_open = |state: &NodeLoad| !state.batches.is_empty() || least.fits_in(&state.room);
        let open = (0..loads.len()).filter(|&node| is_open(loads.at(node))).collect();
        Self { loads, replicas, avoided, open, cursor: 0 }
    }

    /// The assignment and node of each batch whose owner is all on that node, the smallest pods
    /// last.
    pub fn colocated(&self) -> Vec<(usize, usize)> {
        let mut batches = self.batches(ReplicaCounts::is_colocated);
        let share = |&(assignment, node): &(usize, usize)| {
            self.loads.class(assignment).demand.share_of(&self.loads.at(node).room)
        };
        batches.sort_by(|a, b| share(b).total_cmp(&share(a)));
        batches
    }

    fn batches(&self, passes: fn(&ReplicaCounts<'a>, usize, usize) -> bool) -> Vec<(usize, usize)> {
        let on = |&node: &usize| {
            self.loads.at(node).batches.iter().map(move |batch| (batch.assignment, node))
        };
        let batches = self.open.iter().flat_map(on);
        batches
            .filter(|&(assignment, node)| {
                passes(&self.replicas, self.loads.group(assignment), node)
            })
            .collect()
    }

    /// Gives a second node to each owner that is all on one.
    pub fn separate_colocated(&mut self, depth: Depth, budget: &mut WorkBudget) {
        for (assignment, node) in self.colocated() {
            if self.replicas.is_colocated(self.loads.group(assignment), node) {
                self.relocate(assignment, node, depth, budget);
            }
        }
    }

    /// Trades for as long as that spreads some owner further than it gathers others.
    pub fn even_out(&mut self, budget: &mut WorkBudget) {
        for depth in [Depth::Shallow, Depth::Deep] {
            // Each batch gives up one pod in a round, so that the budget is shared among them.
            let mut crowded = self.batches(ReplicaCounts::is_crowded);
            let mut has_gained = false;
            while !(crowded.is_empty() || budget.is_spent()) {
                crowded
                    .retain(|&(assignment, node)| self.relocate(assignment, node, depth, budget));
                has_gained |= !crowded.is_empty();
                if crowded.is_empty() && std::mem::take(&mut has_gained) {
                    crowded = self.batches(ReplicaCounts::is_crowded);
                    budget.spend(self.open.len() + crowded.len());
                }
            }
        }
    }

    /// Finds one pod of a batch a better node.
    fn relocate(
        &mut self,
        assignment: usize,
        from: usize,
        depth: Depth,
        budget: &mut WorkBudget,
    ) -> bool {
        let group = self.loads.group(assignment);
        let is_there =
            self.loads.at(from).batches.iter().any(|batch| batch.assignment == assignment);
        if budget.is_spent() || !is_there || !self.replicas.is_crowded(group, from) {
            return false;
        }
        let is_colocated = self.replicas.is_colocated(group, from);
        let candidates = if is_colocated { self.open.len() } else { self.open.len().min(NEARBY) };
        let mut swaps = if is_colocated { 32 } else { 8 };
        // Avoided nodes come last, and only for a colocated owner.
        for is_avoided in [false, true].into_iter().take(1 + usize::from(is_colocated)) {
            for _ in 0..candidates {
                budget.spend(1);
                self.cursor = (self.cursor + 1) % self.open.len();
                let to = self.open[self.cursor];
                if to == from || self.avoided.contains(to) != is_avoided {
                    continue;
                }
                let (NodeLoad { batches, load, room, .. }, demand) =
                    (self.loads.at(to), &self.loads.class(assignment).demand);
                let spare = room.iter().zip(load.iter()).map(|(room, load)| room - load);
                let fits = demand.copies_in(spare, 1) == 1;
                let could_fit = fits || (swaps > 0 && !batches.is_empty() && demand.fits_in(room));
                if could_fit
                    && self.replicas.change(group, from, to).is_gain()
                    && self.loads.suits(assignment, to)
                {
                    swaps -= i32::from(!fits);
                    if self.swap(Transfer { assignment, from, to }, depth, budget) {
                        return true;
                    }
                }
            }
        }
        false
    }

    /// Makes a transfer and whatever others it takes, if all together are a gain, or else none.
    pub fn swap(&mut self, first: Transfer, depth: Depth, budget: &mut WorkBudget) -> bool {
        let nodes = [first.from, first.to];
        let pods =
            nodes.iter().flat_map(|&node| &self.loads.at(node).batches).map(|batch| batch.count);
        let most = match depth {
            Depth::Shallow => 6,
            Depth::Deep => pods.sum::<u32>() as usize,
        };
        let mut swap = Swap::default();
        if self.make(&[first], &mut swap, budget) {
            while !budget.is_spent() {
                let loads = nodes.map(|node| self.loads.at(node));
                if loads.iter().all(|state| state.load.fits_in(&state.room)) {
                    let is_idle =
                        |state: &&NodeLoad| state.choice.is_some() && state.batches.is_empty();
                    if swap.change.is_gain() && !loads.iter().any(is_idle) {
                        return true;
                    }
                    break;
                }
                if swap.transfers.len() > most {
                    break;
                }
                let Some(repair) = self.best_repair(nodes, &swap, depth, budget) else { break };
                self.make(&repair.transfers, &mut swap, budget);
            }
        }
        swap.transfers.iter().rev().for_each(|transfer| self.transfer(transfer.reversed()));
        false
    }

    /// Adds transfers to a swap, unless they break a rule.
    fn make(&mut self, transfers: &[Transfer], swap: &mut Swap, budget: &mut WorkBudget) -> bool {
        let mut change = swap.change;
        for &transfer in transfers {
            change = change + self.change(transfer);
            self.transfer(transfer);
        }
        let nodes = [transfers[0].from, transfers[0].to];
        let has_rules = transfers.iter().any(|transfer| self.loads.has_rules(transfer.assignment));
        let checked = nodes.iter().filter(|_| has_rules);
        budget.spend(10 + checked.map(|&node| self.loads.rule_steps(node)).sum::<usize>());
        let is_valid = !has_rules || nodes.iter().all(|&node| self.loads.keeps_rules(node));
        for transfer in transfers.iter().rev() {
            let group = self.loads.group(transfer.assignment);
            if is_valid {
                swap.tabu.push((group, transfer.to));
            } else {
                swap.tabu.extend(
                    self.loads.has_rules(transfer.assignment).then_some((group, transfer.from)),
                );
                self.transfer(transfer.reversed());
            }
        }
        if is_valid {
            swap.transfers.extend(transfers);
            swap.change = change;
        }
        is_valid
    }

    fn change(&self, Transfer { assignment, from, to }: Transfer) -> RiskChange {
        self.replicas.change(self.loads.group(assignment), from, to)
    }

    fn transfer(&mut self, Transfer { assignment, from, to }: Transfer) {
        self.replicas.transfer(self.loads.group(assignment), from, to);
        self.loads.transfer(assignment, from, to);
    }

    /// What comes closest to making both loads fit, and leaves the swap a gain. It may make the
    /// excess greater, as when a large pod goes and small ones are yet to come back for it.
    fn best_repair(
        &self,
        [one, other]: [usize; 2],
        swap: &Swap,
        depth: Depth,
        budget: &mut WorkBudget,
    ) -> Option<Repair> {
        let is_over = |node: usize| !self.loads.at(node).load.fits_in(&self.loads.at(node).room);
        let transfers = |from: usize, to: usize| {
            let batches = self.loads.at(from).batches.iter();
            batches.map(move |batch| Transfer { assignment: batch.assignment, from, to })
        };
        let is_free = |transfer: &Transfer| {
            !swap.tabu.contains(&(self.loads.group(transfer.assignment), transfer.from))
                && self.loads.suits(transfer.assignment, transfer.to)
        };
        let demand = |transfer: Transfer| &*self.loads.class(transfer.assignment).demand;
        let overload = Overload::of(self.loads.at(one), self.loads.at(other));
        let mut best = None;
        for (from, to) in [(one, other), (other, one)].into_iter().filter(|way| is_over(way.0)) {
            budget.spend(self.loads.at(from).batches.len());
            let sign = if from == one { 1 } else { -1 };
            for transfer in transfers(from, to) {
                let excess = overload.after(demand(transfer).iter().map(|amount| sign * amount));
                // Few are better, so the costlier check comes second.
                let better = self.better_repair(&[transfer], excess, swap, &best);
                if better.is_some() && is_free(&transfer) {
                    best = better;
                }
            }
        }
        let now = overload.after(std::iter::repeat(0));
        if depth == Depth::Deep && best.as_ref().is_none_or(|best: &Repair| best.excess >= now) {
            let describe = |transfer: Transfer| {
                (
                    transfer,
                    self.replicas.owner(self.loads.group(transfer.assignment)),
                    demand(transfer),
                )
            };
            let back = Vec::from_iter(transfers(other, one).filter(is_free).map(describe));
            for (out, owner, leaving) in transfers(one, other).filter(is_free).map(describe) {
                budget.spend(back.len());
                // The changes of two transfers add up only if their owners differ.
                for &(back, _, coming) in back.iter().filter(|it| owner.is_none() || it.1 != owner)
                {
                    let excess = overload.after(leaving.iter().zip(coming).map(|(a, b)| a - b));
                    if excess < now
                        && let Some(better) = self.better_repair(&[out, back], excess, swap, &best)
                    {
                        best = Some(better);
                    }
                }
            }
        }
        best
    }

    /// The repair that some transfers make, if it beats the best so far.
    fn better_repair(
        &self,
        transfers: &[Transfer],
        excess: f64,
        swap: &Swap,
        best: &Option<Repair>,
    ) -> Option<Repair> {
        if best.as_ref().is_some_and(|best| best.excess < excess) {
            return None;
        }
        let change =
            transfers.iter().fold(swap.change, |sum, &transfer| sum + self.change(transfer));
        let is_better =
            best.as_ref().is_none_or(|best| excess < best.excess || change < best.change);
        (is_better && change.is_gain()).then(|| Repair {
            transfers: transfers.into(),
            excess,
            change,
        })
    }
}

/// For each dimension: by how much the loads of two nodes exceed their room, and their joint room.
struct Overload(SmallVec<[(i64, i64, f64); 4]>);

impl Overload {
    fn of(one: &NodeLoad, other: &NodeLoad) -> Self {
        let in_dimension = |at: usize| {
            let room = (one.room[at] + other.room[at]).max(1) as f64;
            (one.load[at] - one.room[at], other.load[at] - other.room[at], room)
        };
        Self((0..one.room.len()).map(in_dimension).collect())
    }

    /// What would be left of it if some amounts went from the first node to the second, in shares of
    /// their joint room.
    fn after(&self, leaving: impl Iterator<Item = i64>) -> f64 {
        let shares = self.0.iter().zip(leaving).map(|(&(one, other, room), leaving)| {
            ((one - leaving).max(0) + (other + leaving).max(0)) as f64 / room
        });
        shares.sum()
    }
}
