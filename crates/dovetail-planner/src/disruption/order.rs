//! An order in which a move's pods can leave.
//!
//! The solver places a move's pods as if all had left at once. They leave a few at a time, and
//! meanwhile kube-scheduler counts those still in place in the spreads, affinities and
//! anti-affinities of each replacement pod. So each move is rehearsed: a pod goes once its planned
//! node admits its replacement pod, until all have gone or the rest are stuck.

mod layout;
mod rule;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

pub(super) use self::layout::Layout;
use self::rule::{Rule, Stake};
use crate::cluster::PodRecord;

/// A pod on a retired node. Nodes are positions in a [`Layout`].
#[derive(Clone, Copy)]
pub(super) struct Leaver<'a> {
    pub pod: &'a PodRecord,
    pub from: usize,
    /// Work in progress has no planned place.
    pub to: Option<usize>,
    pub exit: Exit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// It goes, and then its replacement pod comes.
    Evicted,
    /// Its replacement pod comes, and some time later it goes.
    Surged,
    /// It ends with its node or its work, at a time that the move does not choose.
    Unordered,
}

/// A pod's place in its move's order. It waits for those of lower rank that share a rule with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Order {
    rank: usize,
    /// The rules that count or bind it, numbered within its move.
    rules: Vec<usize>,
    /// Whether a surge waits for it, directly or through other pods.
    pub precedes_surge: bool,
}

/// The lowest rank under each rule, among the pods of one move that have yet to go.
#[derive(Default)]
pub(super) struct Due(FxHashMap<usize, usize>);

impl Due {
    pub(super) fn add(&mut self, order: &Order) {
        for &rule in &order.rules {
            let least = self.0.entry(rule).or_insert(order.rank);
            *least = order.rank.min(*least);
        }
    }

    pub(super) fn admits(&self, order: &Order) -> bool {
        order.rules.iter().all(|rule| self.0.get(rule).is_none_or(|least| order.rank <= *least))
    }
}

/// Each leaver's order, or else the positions of those that are stuck.
///
/// Pods that each wait for another to leave, as in a swap of zones, go last and all at once, if
/// `can_spare` allows that.
pub(super) fn find<'a>(
    leavers: &[Leaver<'a>],
    layout: &mut Layout<'a>,
    can_spare: impl FnOnce(&[usize]) -> bool,
) -> Result<Vec<Order>, Vec<usize>> {
    let mut rehearsal = Rehearsal::new(rule::binding(leavers, layout), leavers.len());
    let is_ordered = |&at: &usize| !rehearsal.stakes[at].is_empty();
    let mut waiting: Vec<_> = (0..leavers.len()).filter(is_ordered).collect();
    // A node's evictions wait for its surges. Pods that change no count can then all go at once.
    waiting.sort_by_key(|&at| (leavers[at].exit != Exit::Surged, rehearsal.changes_counts(at)));

    let stuck = exhaust(waiting, |at| rehearsal.go_alone(at));
    let can_go_together = stuck.is_empty()
        || (stuck.iter().all(|&at| leavers[at].exit == Exit::Evicted)
            && can_spare(&stuck)
            && rehearsal.go_together(&stuck));
    if !can_go_together {
        return Err(stuck);
    }
    mark_surges(&mut rehearsal.orders, leavers);
    Ok(rehearsal.orders)
}

/// Offers each item again for as long as any is taken, and returns the rest.
fn exhaust(mut items: Vec<usize>, mut takes: impl FnMut(usize) -> bool) -> Vec<usize> {
    while items.extract_if(.., |item| takes(*item)).count() > 0 {}
    items
}

fn mark_surges(orders: &mut [Order], leavers: &[Leaver<'_>]) {
    let mut latest_first: Vec<_> = orders.iter_mut().zip(leavers).collect();
    latest_first.sort_by_key(|(order, _)| Reverse(order.rank));
    // Under each rule, the highest rank of a surge or of a pod that one waits for.
    let mut awaited = FxHashMap::default();
    for (order, leaver) in latest_first {
        order.precedes_surge =
            order.rules.iter().any(|rule| awaited.get(rule).is_some_and(|it| order.rank < *it));
        if order.precedes_surge || leaver.exit == Exit::Surged {
            order.rules.iter().for_each(|&rule| _ = awaited.entry(rule).or_insert(order.rank));
        }
    }
}

struct Rehearsal {
    rules: Vec<Rule>,
    /// By leaver, each with its rule.
    stakes: Vec<Vec<(usize, Stake)>>,
    orders: Vec<Order>,
    /// By rule: the first rank after all that have changed its counts, and after all that it binds.
    after: Vec<(usize, usize)>,
}

impl Rehearsal {
    fn new(binding: Vec<(Rule, Vec<Stake>)>, leavers: usize) -> Self {
        let (mut stakes, mut orders) = (vec![Vec::new(); leavers], vec![Order::default(); leavers]);
        let mut rules = Vec::new();
        for (index, (rule, own)) in binding.into_iter().enumerate() {
            rules.push(rule);
            for stake in own {
                stakes[stake.leaver].push((index, stake));
                orders[stake.leaver].rules.push(index);
            }
        }
        Self { after: vec![(0, 0); rules.len()], rules, stakes, orders }
    }

    fn changes_counts(&self, leaver: usize) -> bool {
        self.stakes[leaver].iter().any(|(_, stake)| stake.changes_counts())
    }

    fn apply(&mut self, leaver: usize, change: fn(&mut Rule, &Stake)) {
        self.stakes[leaver].iter().for_each(|(rule, stake)| change(&mut self.rules[*rule], stake));
    }

    /// Binds a leaver's replacement pod, if every rule admits it.
    fn bind(&mut self, leaver: usize) -> bool {
        let admits = self.stakes[leaver].iter().all(|(rule, it)| self.rules[*rule].admits(it));
        if admits {
            self.apply(leaver, Rule::bind);
        }
        admits
    }

    /// Moves one pod, if it can go now. It shares a rank with those that make no difference to it.
    fn go_alone(&mut self, leaver: usize) -> bool {
        self.apply(leaver, Rule::evict);
        if !self.bind(leaver) {
            self.apply(leaver, Rule::put_back);
            return false;
        }
        let earliest = self.stakes[leaver].iter().flat_map(|(rule, stake)| {
            let (changes, checks) = self.after[*rule];
            [stake.is_bound().then_some(changes), stake.changes_counts().then_some(checks)]
        });
        let rank = earliest.flatten().max().unwrap_or(0);
        for (rule, stake) in &self.stakes[leaver] {
            let (changes, checks) = &mut self.after[*rule];
            if stake.changes_counts() {
                *changes = (rank + 1).max(*changes);
            }
            if stake.is_bound() {
                *checks = (rank + 1).max(*checks);
            }
        }
        self.orders[leaver].rank = rank;
        true
    }

    /// Whether the replacement pods of the last leavers are all bound, once every other has gone.
    fn go_together(&mut self, last: &[usize]) -> bool {
        (0..self.stakes.len()).for_each(|leaver| self.apply(leaver, Rule::end_surge));
        for &leaver in last {
            self.apply(leaver, Rule::evict);
            self.orders[leaver].rank = usize::MAX;
        }
        exhaust(last.to_vec(), |leaver| self.bind(leaver)).is_empty()
    }
}
