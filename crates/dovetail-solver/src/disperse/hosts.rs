//! The nodes of a layout with their pods, which can be moved one at a time.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    amounts::Amounts,
    layout::{Layout, Step},
    model::{Class, Model, SetId, TallyId},
};

/// The pods of one step that are on one node.
#[derive(Clone, Copy)]
pub(super) struct Lot {
    pub step: usize,
    pub count: u32,
}

/// What a new node is bought as.
#[derive(Clone, Copy)]
pub(super) struct Purchase {
    pub size: usize,
    /// The offer that sets its price. Like the size's members, it must go on holding its pods.
    pub offer: usize,
}

pub(super) struct Host {
    /// In the order of their steps.
    pub lots: Vec<Lot>,
    pub load: Amounts,
    pub room: Amounts,
    pub purchase: Option<Purchase>,
}

/// Existing nodes are numbered first, then new ones.
pub(super) struct Hosts<'a> {
    pub model: &'a Model<'a>,
    start: &'a Layout,
    hosts: Vec<Host>,
    /// For each step, whether it is the first of its kind, which others of that kind must join.
    founders: Vec<bool>,
}

impl<'a> Hosts<'a> {
    /// Takes the offer that each new node launches as.
    pub fn new(model: &'a Model<'a>, start: &'a Layout, offers: &[usize]) -> Self {
        let load = Amounts::zero(model.dimensions.len());
        let empty = |room| Host { lots: Vec::new(), load: load.clone(), room, purchase: None };
        let hosts = model.free.iter().chain(offers.iter().map(|_| &load)).cloned().map(empty);
        let mut all =
            Self { model, start, hosts: hosts.collect(), founders: founders(model, start) };
        for (index, (&size, &offer)) in start.sizes.iter().zip(offers).enumerate() {
            all.buy(model.free.len() + index, Purchase { size, offer });
        }
        for (index, step) in start.steps.iter().enumerate() {
            all.add(index, step.node, step.count);
        }
        all
    }

    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    pub fn at(&self, node: usize) -> &Host {
        &self.hosts[node]
    }

    pub fn group(&self, step: usize) -> usize {
        self.start.steps[step].group
    }

    pub fn class(&self, step: usize) -> &'a Class {
        &self.model.classes[self.group(step)]
    }

    pub fn buy(&mut self, node: usize, purchase: Purchase) {
        let host = &mut self.hosts[node];
        host.room.clone_from(&self.model.sizes[purchase.size].room);
        host.room.combine(&self.model.bodies.at(purchase.offer).room, i64::min);
        host.purchase = Some(purchase);
    }

    /// Whether a step's pods may move to a node, room and the rules per node aside.
    pub fn suits(&self, step: usize, node: usize) -> bool {
        if self.founders[step] {
            return false;
        }
        if let Some(purchase) = self.hosts[node].purchase {
            return self.cell(step, purchase).is_some();
        }
        self.model.has_node(self.start.steps[step].shape(self.model).nodes, node)
            && self.keeps_domains(step, self.model.places.of_node(node))
    }

    /// The offers that keep a step's pods in their domains, if a purchase is among them.
    pub fn cell(&self, index: usize, purchase: Purchase) -> Option<SetId> {
        let (model, step) = (self.model, &self.start.steps[index]);
        let tier = step.new_node(model).map_or(0, |node| model.sizes[self.start.sizes[node]].tier);
        let mut cells = step.shape(model).cells.iter();
        let cell = cells.find(|cell| model.sets[cell.offers].contains(purchase.offer))?;
        let is_valid = model.sizes[purchase.size].tier <= tier
            && model.sizes_in(cell.offers).contains(purchase.size)
            && self.keeps_domains(index, cell.place);
        is_valid.then_some(cell.offers)
    }

    fn keeps_domains(&self, index: usize, place: usize) -> bool {
        let (model, step) = (self.model, &self.start.steps[index]);
        self.class(index).axes.iter().all(|&tally| {
            let origin = match step.new_node(model) {
                Some(node) => model.sizes[self.start.sizes[node]].members[0],
                None => model.places.of_node(step.node),
            };
            let domain = |place| model.tallies[tally].domain(place, &model.sets);
            domain(origin) == domain(place)
        })
    }

    /// Moves one pod, whatever that breaks.
    pub fn shift(&mut self, step: usize, from: usize, to: usize) {
        let lots = &mut self.hosts[from].lots;
        let at = lots.partition_point(|lot| lot.step < step);
        lots[at].count -= 1;
        if lots[at].count == 0 {
            lots.remove(at);
        }
        self.weigh(step, from, -1);
        self.add(step, to, 1);
    }

    fn add(&mut self, step: usize, node: usize, count: u32) {
        self.weigh(step, node, count.into());
        let lots = &mut self.hosts[node].lots;
        match lots.binary_search_by_key(&step, |lot| lot.step) {
            Ok(at) => lots[at].count += count,
            Err(at) => lots.insert(at, Lot { step, count }),
        }
    }

    /// Changes a node's load by some pods, which are not among its lots at the time.
    fn weigh(&mut self, step: usize, node: usize, pods: i64) {
        let class = self.class(step);
        self.hosts[node].load.add(&class.demand, pods);
        for volume @ &(dimension, tally) in &class.shared_volumes {
            let mounts = |lot: &Lot| self.class(lot.step).shared_volumes.contains(volume);
            let is_attached = self.model.tallies.initial.on_node(node, tally) > 0
                || self.hosts[node].lots.iter().any(mounts);
            self.hosts[node].load[dimension] += if is_attached { 0 } else { pods.signum() };
        }
    }

    /// Whether any rule could care which node a step's pods are on.
    pub fn has_rules(&self, step: usize) -> bool {
        let rules = &self.start.steps[step].shape(self.model).rules;
        !(self.class(step).adds.is_empty() && rules.caps.is_empty() && rules.needs.is_empty())
    }

    /// Whether each pod on a node passes the rules per node when its turn comes.
    pub fn keeps_rules(&self, node: usize) -> bool {
        let (model, host) = (self.model, &self.hosts[node]);
        let is_new = host.purchase.is_some();
        let mut added = FxHashMap::<TallyId, i64>::default();
        host.lots.iter().filter(|lot| self.has_rules(lot.step)).all(|&Lot { step, count }| {
            let (adds, rules) =
                (&self.class(step).adds, &self.start.steps[step].shape(model).rules);
            let before = |tally: TallyId| {
                let running = model.tallies.initial.on_node(node, tally);
                i64::from(running) + added.get(&tally).copied().unwrap_or(0)
            };
            let is_under_caps = rules.caps.iter().all(|cap| {
                let own = if adds.contains(&cap.tally) { i64::from(count) - 1 } else { 0 };
                before(cap.tally) + own <= if is_new { cap.on_new } else { cap.on_existing }
            });
            let needs = rules.needs.iter().filter(|need| !(is_new && need.met_on_new));
            let has_company = (needs.flat_map(|need| &need.tallies))
                .all(|&tally| model.tallies[tally].axis.is_some() || before(tally) > 0);
            adds.iter().for_each(|&tally| *added.entry(tally).or_default() += i64::from(count));
            is_under_caps && (has_company || self.founders[step])
        })
    }

    pub fn layout(&self) -> Layout {
        let mut steps: Vec<SmallVec<[Step; 1]>> = vec![SmallVec::new(); self.start.steps.len()];
        for (node, host) in self.hosts.iter().enumerate() {
            for &Lot { step, count } in &host.lots {
                let before = self.start.steps[step];
                let cell = |purchase| self.cell(step, purchase).unwrap_or(before.offers);
                let offers = host.purchase.map_or(SetId::NOWHERE, cell);
                steps[step].push(Step { node, count, offers, ..before });
            }
        }
        Layout {
            steps: steps.into_iter().flatten().collect(),
            sizes: self.hosts.iter().filter_map(|host| Some(host.purchase?.size)).collect(),
            left: self.start.left.clone(),
        }
    }
}

fn founders(model: &Model, layout: &Layout) -> Vec<bool> {
    let tallies = &model.tallies;
    let mut is_counted: Vec<bool> = tallies.ids().map(|id| tallies.initial.total(id) > 0).collect();
    let is_founder = |step: &Step| {
        let founds = step.shape(model).rules.needs.iter().any(|need| {
            let mut per_node = need.tallies.iter().filter(|&&id| tallies[id].axis.is_none());
            need.may_start && per_node.any(|id| !is_counted[id.index()])
        });
        model.classes[step.group].adds.iter().for_each(|id| is_counted[id.index()] = true);
        founds
    };
    layout.steps.iter().map(is_founder).collect()
}
