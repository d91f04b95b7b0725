//! Buying two nodes in other sizes, where no trade between them gives an owner a second node.

use rustc_hash::FxHashSet;

use super::{
    hosts::Purchase,
    trade::{Depth, Shift, Trader},
};
use crate::{amounts::Amounts, budget::Budget, layout::is_cheaper, model::Size};

/// How many other nodes are tried for one owner, and how many pairs of sizes with each.
const PARTNERS: usize = 6;
const PAIRS: usize = 12;

/// What two nodes are bought as. An existing node is not bought.
type Pair = [Option<Purchase>; 2];

impl Trader<'_> {
    /// Breaks the huddles that other sizes can, with the new nodes costing at most `ceiling`.
    pub fn resize_for_huddles(&mut self, ceiling: f64, budget: &mut Budget) {
        let mut in_vain = FxHashSet::default();
        for (step, from) in self.huddles().into_iter().rev() {
            let (group, class) = (self.hosts.group(step), self.hosts.class(step));
            let attempt = (from, class.reach, &class.demand);
            if !self.crowding.is_huddled(group, from) || in_vain.contains(&attempt) {
                continue;
            }
            // A small change in money is likeliest on a cheap node.
            let mut partners: Vec<usize> =
                (self.hosts.model.free.len()..self.hosts.len()).filter(|&to| to != from).collect();
            partners.sort_by(|&a, &b| self.price(a).total_cmp(&self.price(b)));
            budget.spend(4 * partners.len());
            let mut shifts = partners.into_iter().take(PARTNERS).map(|to| Shift { step, from, to });
            if !shifts.any(|shift| self.resize(shift, ceiling, budget)) {
                in_vain.insert(attempt);
            }
            if budget.is_spent() {
                return;
            }
        }
    }

    fn resize(&mut self, shift: Shift, ceiling: f64, budget: &mut Budget) -> bool {
        let nodes = [shift.from, shift.to];
        let before = nodes.map(|node| self.hosts.at(node).purchase);
        for pair in self.pairs(shift, ceiling, budget) {
            self.buy(nodes, pair);
            if self.hosts.suits(shift.step, shift.to) && self.trade(shift, Depth::Deep, budget) {
                return true;
            }
        }
        self.buy(nodes, before);
        false
    }

    fn buy(&mut self, nodes: [usize; 2], pair: Pair) {
        for (node, purchase) in nodes.into_iter().zip(pair) {
            purchase.into_iter().for_each(|purchase| self.hosts.buy(node, purchase));
        }
    }

    fn price(&self, node: usize) -> f64 {
        self.price_of(self.hosts.at(node).purchase)
    }

    fn price_of(&self, purchase: Option<Purchase>) -> f64 {
        purchase.map_or(0.0, |purchase| self.hosts.model.places.offers[purchase.offer].price)
    }

    fn size_of(&self, purchase: Option<Purchase>) -> Option<&Size> {
        Some(&self.hosts.model.sizes[purchase?.size])
    }

    /// The cheapest pairs that have room for both nodes' pods, within the ceiling and the limits.
    fn pairs(&self, shift: Shift, ceiling: f64, budget: &mut Budget) -> Vec<Pair> {
        let (model, Shift { step, from, to }) = (self.hosts.model, shift);
        let (mut others, mut headroom) = (0.0, model.headroom.clone());
        for node in (model.free.len()..self.hosts.len()).filter(|&node| node != from && node != to)
        {
            others += self.price(node);
            let size = self.size_of(self.hosts.at(node).purchase);
            size.into_iter().for_each(|size| headroom.take(size.pool, &size.charge, 1));
        }
        let price = |pair: &Pair| self.price_of(pair[0]) + self.price_of(pair[1]);
        let is_affordable = |pair: &Pair| {
            let mut headroom = headroom.clone();
            pair.iter().filter_map(|&purchase| self.size_of(purchase)).all(|size| {
                let is_within = headroom.affords(size.pool, &size.charge, 1) == 1;
                headroom.take(size.pool, &size.charge, 1);
                is_within
            })
        };
        let room = |node: usize, purchase: Option<Purchase>| -> &Amounts {
            self.size_of(purchase).map_or(&self.hosts.at(node).room, |size| &size.room)
        };

        let (sources, mut pairs) = (self.purchases(from, budget), Vec::new());
        for target in self.purchases(to, budget) {
            if !self.hosts.class(step).demand.fits_in(room(to, target))
                || target.is_none_or(|target| self.hosts.cell(step, target).is_none())
            {
                continue;
            }
            let mut rest = self.hosts.at(from).load.clone();
            rest.add(&self.hosts.at(to).load, 1);
            rest.add(room(to, target), -1);
            rest.combine(&self.hosts.class(step).demand, i64::max);
            budget.spend(1 + sources.len() / 4);
            let within = (sources.iter().map(|&source| [source, target]))
                .take_while(|pair| !is_cheaper(ceiling, others + price(pair)));
            // The very cheapest may be too tight to fill.
            let roomy = within.filter(|pair| rest.fits_in(room(from, pair[0])));
            pairs.extend(roomy.filter(is_affordable).take(2));
        }
        pairs.sort_by(|a, b| price(a).total_cmp(&price(b)));
        pairs.truncate(PAIRS);
        pairs
    }

    /// The sizes of a node's own weight and market that suit its pods, room aside, cheapest first.
    fn purchases(&self, node: usize, budget: &mut Budget) -> Vec<Option<Purchase>> {
        let (model, host) = (self.hosts.model, self.hosts.at(node));
        let Some(current) = self.size_of(host.purchase) else { return vec![None] };
        let market = |size: &Size| {
            let offering = model.places.offers[size.members[0]].offering;
            (size.tier, size.last_resort, offering.interruptible, offering.stock())
        };
        budget.spend(model.sizes.len() + host.lots.len());
        let alike = model.sizes.iter().enumerate().filter(|(_, it)| market(it) == market(current));
        let purchases = alike.map(|(size, details)| Purchase { size, offer: details.members[0] });
        let suits =
            |&it: &Purchase| host.lots.iter().all(|l| self.hosts.cell(l.step, it).is_some());
        purchases.filter(suits).map(Some).collect()
    }
}
