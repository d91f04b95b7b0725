//! Moving a pod away from its siblings, and other pods back until both nodes hold their loads.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::{
    crowding::{Crowding, Exposure},
    hosts::{Host, Hosts},
};
use crate::budget::Budget;

/// A pod that is only crowded looks at this many nodes. One of a huddle looks at all.
const NEARBY: usize = 128;

/// How hard to try to make room for a pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// A few single pods go the other way.
    Shallow,
    /// Many pods may change sides, singly and in pairs.
    Deep,
}

/// One pod of a step going from one node to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shift {
    pub step: usize,
    pub from: usize,
    pub to: usize,
}

impl Shift {
    fn reversed(self) -> Self {
        Self { step: self.step, from: self.to, to: self.from }
    }
}

/// The shifts made so far in one trade.
#[derive(Default)]
struct Trade {
    shifts: Vec<Shift>,
    /// Groups that may not leave a node: they came to it in this trade, or a rule stopped them.
    barred: Vec<(usize, usize)>,
    change: Exposure,
}

/// One shift or two opposite ones, and what they would leave.
struct Remedy {
    shifts: SmallVec<[Shift; 2]>,
    excess: f64,
    change: Exposure,
}

pub(super) struct Trader<'a> {
    pub hosts: Hosts<'a>,
    pub crowding: Crowding<'a>,
    spared: &'a FixedBitSet,
    /// The nodes that have pods to trade, or room for one.
    open: Vec<usize>,
    /// Where in `open` the next search starts, so that all nodes get their turn.
    cursor: usize,
}

impl<'a> Trader<'a> {
    pub fn new(hosts: Hosts<'a>, crowding: Crowding<'a>, spared: &'a FixedBitSet) -> Self {
        let mut demands = hosts.model.classes.iter().map(|class| &class.demand);
        let mut least = demands.next().cloned().unwrap_or_default();
        demands.for_each(|demand| least.combine(demand, i64::min));
        let is_open = |host: &Host| !host.lots.is_empty() || least.fits_in(&host.room);
        let open = (0..hosts.len()).filter(|&node| is_open(hosts.at(node))).collect();
        Self { hosts, crowding, spared, open, cursor: 0 }
    }

    /// The step and node of each lot whose owner is all on that node, the smallest pods last.
    pub fn huddles(&self) -> Vec<(usize, usize)> {
        let mut lots = self.lots(Crowding::is_huddled);
        let share = |&(step, node): &(usize, usize)| {
            self.hosts.class(step).demand.share_of(&self.hosts.at(node).room)
        };
        lots.sort_by(|a, b| share(b).total_cmp(&share(a)));
        lots
    }

    fn lots(&self, passes: fn(&Crowding<'a>, usize, usize) -> bool) -> Vec<(usize, usize)> {
        let on = |&node: &usize| self.hosts.at(node).lots.iter().map(move |lot| (lot.step, node));
        let lots = self.open.iter().flat_map(on);
        lots.filter(|&(step, node)| passes(&self.crowding, self.hosts.group(step), node)).collect()
    }

    /// Gives a second node to each owner that is all on one.
    pub fn break_huddles(&mut self, depth: Depth, budget: &mut Budget) {
        for (step, node) in self.huddles() {
            if self.crowding.is_huddled(self.hosts.group(step), node) {
                self.relieve(step, node, depth, budget);
            }
        }
    }

    /// Trades for as long as that spreads some owner further than it gathers others.
    pub fn even_out(&mut self, budget: &mut Budget) {
        for depth in [Depth::Shallow, Depth::Deep] {
            // Each lot gives up one pod in a round, so that the budget is shared among them.
            let mut crowded = self.lots(Crowding::is_crowded);
            let mut has_gained = false;
            while !(crowded.is_empty() || budget.is_spent()) {
                crowded.retain(|&(step, node)| self.relieve(step, node, depth, budget));
                has_gained |= !crowded.is_empty();
                if crowded.is_empty() && std::mem::take(&mut has_gained) {
                    crowded = self.lots(Crowding::is_crowded);
                    budget.spend(self.open.len() + crowded.len());
                }
            }
        }
    }

    /// Finds one pod of a lot a better node.
    fn relieve(&mut self, step: usize, from: usize, depth: Depth, budget: &mut Budget) -> bool {
        let group = self.hosts.group(step);
        let is_there = self.hosts.at(from).lots.iter().any(|lot| lot.step == step);
        if budget.is_spent() || !is_there || !self.crowding.is_crowded(group, from) {
            return false;
        }
        let is_huddled = self.crowding.is_huddled(group, from);
        let reach = if is_huddled { self.open.len() } else { self.open.len().min(NEARBY) };
        let mut trades = if is_huddled { 32 } else { 8 };
        // Spared nodes come last, and only for a huddle.
        for is_spared in [false, true].into_iter().take(1 + usize::from(is_huddled)) {
            for _ in 0..reach {
                budget.spend(1);
                self.cursor = (self.cursor + 1) % self.open.len();
                let to = self.open[self.cursor];
                if to == from || self.spared.contains(to) != is_spared {
                    continue;
                }
                let (Host { lots, load, room, .. }, demand) =
                    (self.hosts.at(to), &self.hosts.class(step).demand);
                let spare = room.iter().zip(load.iter()).map(|(room, load)| room - load);
                let fits = demand.copies_in(spare, 1) == 1;
                let could_fit = fits || (trades > 0 && !lots.is_empty() && demand.fits_in(room));
                if could_fit
                    && self.crowding.change(group, from, to).is_gain()
                    && self.hosts.suits(step, to)
                {
                    trades -= i32::from(!fits);
                    if self.trade(Shift { step, from, to }, depth, budget) {
                        return true;
                    }
                }
            }
        }
        false
    }

    /// Makes a shift and whatever others it takes, if all together are a gain, or else none.
    pub fn trade(&mut self, first: Shift, depth: Depth, budget: &mut Budget) -> bool {
        let nodes = [first.from, first.to];
        let pods = nodes.iter().flat_map(|&node| &self.hosts.at(node).lots).map(|lot| lot.count);
        let most = match depth {
            Depth::Shallow => 6,
            Depth::Deep => pods.sum::<u32>() as usize,
        };
        let mut trade = Trade::default();
        if self.make(&[first], &mut trade, budget) {
            while !budget.is_spent() {
                let hosts = nodes.map(|node| self.hosts.at(node));
                if hosts.iter().all(|host| host.load.fits_in(&host.room)) {
                    let is_idle = |host: &&Host| host.purchase.is_some() && host.lots.is_empty();
                    if trade.change.is_gain() && !hosts.iter().any(is_idle) {
                        return true;
                    }
                    break;
                }
                if trade.shifts.len() > most {
                    break;
                }
                let Some(remedy) = self.best_remedy(nodes, &trade, depth, budget) else { break };
                self.make(&remedy.shifts, &mut trade, budget);
            }
        }
        trade.shifts.iter().rev().for_each(|shift| self.shift(shift.reversed()));
        false
    }

    /// Adds shifts to a trade, unless they break a rule.
    fn make(&mut self, shifts: &[Shift], trade: &mut Trade, budget: &mut Budget) -> bool {
        let mut change = trade.change;
        for &shift in shifts {
            change = change + self.change(shift);
            self.shift(shift);
        }
        let nodes = [shifts[0].from, shifts[0].to];
        let has_rules = shifts.iter().any(|shift| self.hosts.has_rules(shift.step));
        let lots: usize = nodes.iter().map(|&node| self.hosts.at(node).lots.len()).sum();
        budget.spend(10 + if has_rules { 2 * lots } else { 0 });
        let is_valid = !has_rules || nodes.iter().all(|&node| self.hosts.keeps_rules(node));
        for shift in shifts.iter().rev() {
            let group = self.hosts.group(shift.step);
            if is_valid {
                trade.barred.push((group, shift.to));
            } else {
                trade
                    .barred
                    .extend(self.hosts.has_rules(shift.step).then_some((group, shift.from)));
                self.shift(shift.reversed());
            }
        }
        if is_valid {
            trade.shifts.extend(shifts);
            trade.change = change;
        }
        is_valid
    }

    fn change(&self, Shift { step, from, to }: Shift) -> Exposure {
        self.crowding.change(self.hosts.group(step), from, to)
    }

    fn shift(&mut self, Shift { step, from, to }: Shift) {
        self.crowding.shift(self.hosts.group(step), from, to);
        self.hosts.shift(step, from, to);
    }

    /// What comes closest to making both loads fit, and leaves the trade a gain. It may make the
    /// excess greater, as when a large pod goes and small ones are yet to come back for it.
    fn best_remedy(
        &self,
        [one, other]: [usize; 2],
        trade: &Trade,
        depth: Depth,
        budget: &mut Budget,
    ) -> Option<Remedy> {
        let is_over = |node: usize| !self.hosts.at(node).load.fits_in(&self.hosts.at(node).room);
        let shifts = |from: usize, to: usize| {
            let lots = self.hosts.at(from).lots.iter();
            lots.map(move |lot| Shift { step: lot.step, from, to })
        };
        let is_free = |shift: &Shift| {
            !trade.barred.contains(&(self.hosts.group(shift.step), shift.from))
                && self.hosts.suits(shift.step, shift.to)
        };
        let mut best = None;
        for (from, to) in [(one, other), (other, one)].into_iter().filter(|way| is_over(way.0)) {
            budget.spend(self.hosts.at(from).lots.len());
            shifts(from, to).filter(is_free).for_each(|it| self.weigh(&[it], trade, &mut best));
        }
        let now = self.excess(one, other, &[]);
        if depth == Depth::Deep && best.as_ref().is_none_or(|best: &Remedy| best.excess >= now) {
            let owner = |shift: Shift| self.crowding.owner(self.hosts.group(shift.step));
            let back: Vec<Shift> = shifts(other, one).filter(is_free).collect();
            for out in shifts(one, other).filter(is_free) {
                budget.spend(back.len());
                // The changes of two shifts add up only if their owners differ.
                for &back in back.iter().filter(|&&b| owner(b).is_none() || owner(b) != owner(out))
                {
                    if self.excess(one, other, &[out, back]) < now {
                        self.weigh(&[out, back], trade, &mut best);
                    }
                }
            }
        }
        best
    }

    fn weigh(&self, shifts: &[Shift], trade: &Trade, best: &mut Option<Remedy>) {
        let excess = self.excess(shifts[0].from, shifts[0].to, shifts);
        if best.as_ref().is_some_and(|best| best.excess < excess) {
            return;
        }
        let change = shifts.iter().fold(trade.change, |sum, &shift| sum + self.change(shift));
        let is_better =
            best.as_ref().is_none_or(|best| excess < best.excess || change < best.change);
        if is_better && change.is_gain() {
            *best = Some(Remedy { shifts: shifts.into(), excess, change });
        }
    }

    /// By how much two nodes would be overloaded after some shifts between them, in shares of
    /// their joint room.
    fn excess(&self, one: usize, other: usize, shifts: &[Shift]) -> f64 {
        let (ours, theirs) = (self.hosts.at(one), self.hosts.at(other));
        let in_dimension = |at: usize| {
            let leaving = |shift: &Shift| {
                self.hosts.class(shift.step).demand[at] * if shift.from == one { 1 } else { -1 }
            };
            let leaving: i64 = shifts.iter().map(leaving).sum();
            let over = (ours.load[at] - leaving - ours.room[at]).max(0)
                + (theirs.load[at] + leaving - theirs.room[at]).max(0);
            over as f64 / (ours.room[at] + theirs.room[at]).max(1) as f64
        };
        (0..ours.room.len()).map(in_dimension).sum()
    }
}
