//! The nodes of a solution with their pods, which can be moved one at a time.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    amounts::Amounts,
    model::{CounterId, Model, PodClass, SetId},
    solution::{Assignment, Solution},
};

/// The pods of one assignment that are on one node.
#[derive(Clone, Copy)]
pub(super) struct PodBatch {
    pub assignment: usize,
    pub count: u32,
}

/// What a new node is bought as.
#[derive(Clone, Copy)]
pub(super) struct BinChoice {
    pub bin_type: usize,
    /// The offer that sets its price. Like the bin type's members, it must go on holding its pods.
    pub offer: usize,
}

pub(super) struct NodeLoad {
    /// In the order of their assignments.
    pub batches: Vec<PodBatch>,
    pub load: Amounts,
    pub room: Amounts,
    pub choice: Option<BinChoice>,
}

/// Existing nodes are numbered first, then new ones.
pub(super) struct NodeLoads<'a> {
    pub model: &'a Model<'a>,
    start: &'a Solution,
    nodes: Vec<NodeLoad>,
    /// For each assignment, whether it is the first of its kind, which others of that kind must
    /// join.
    starts_affinity: Vec<bool>,
}

impl<'a> NodeLoads<'a> {
    /// Takes the offer that each new node launches as.
    pub fn new(model: &'a Model<'a>, start: &'a Solution, offers: &[usize]) -> Self {
        let load = Amounts::zero(model.dimensions.len());
        let empty = |room| NodeLoad { batches: Vec::new(), load: load.clone(), room, choice: None };
        let nodes = model.free.iter().chain(offers.iter().map(|_| &load)).cloned().map(empty);
        let mut all = Self {
            model,
            start,
            nodes: nodes.collect(),
            starts_affinity: starts_affinity(model, start),
        };
        for (index, (&bin_type, &offer)) in start.bin_types.iter().zip(offers).enumerate() {
            all.buy(model.free.len() + index, BinChoice { bin_type, offer });
        }
        for (index, assignment) in start.assignments.iter().enumerate() {
            all.add(index, assignment.node, assignment.count);
        }
        all
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn at(&self, node: usize) -> &NodeLoad {
        &self.nodes[node]
    }

    pub fn group(&self, assignment: usize) -> usize {
        self.start.assignments[assignment].group
    }

    pub fn class(&self, assignment: usize) -> &'a PodClass {
        &self.model.classes[self.group(assignment)]
    }

    pub fn buy(&mut self, node: usize, choice: BinChoice) {
        let state = &mut self.nodes[node];
        state.room.clone_from(&self.model.bin_types[choice.bin_type].room);
        state.room.combine(&self.model.allocatables.at(choice.offer).room, i64::min);
        state.choice = Some(choice);
    }

    /// Whether an assignment's pods may move to a node, room and the rules per node aside.
    pub fn suits(&self, assignment: usize, node: usize) -> bool {
        if self.starts_affinity[assignment] {
            return false;
        }
        if let Some(choice) = self.nodes[node].choice {
            return self.cell(assignment, choice).is_some();
        }
        self.model.has_node(self.start.assignments[assignment].level(self.model).nodes, node)
            && self.keeps_domains(assignment, self.model.places.of_node(node))
    }

    /// The offers that keep an assignment's pods in their domains, if a choice is among them.
    pub fn cell(&self, index: usize, choice: BinChoice) -> Option<SetId> {
        let (model, assignment) = (self.model, &self.start.assignments[index]);
        let tier = assignment
            .new_node(model)
            .map_or(0, |node| model.bin_types[self.start.bin_types[node]].tier);
        let mut cells = assignment.level(model).cells.iter();
        let cell = cells.find(|cell| model.sets[cell.offers].contains(choice.offer))?;
        let is_valid = model.bin_types[choice.bin_type].tier <= tier
            && model.bin_types_in(cell.offers).contains(choice.bin_type)
            && self.keeps_domains(index, cell.place);
        is_valid.then_some(cell.offers)
    }

    /// Whether an assignment's pods are in the same domains at a place, and attach the same volumes.
    fn keeps_domains(&self, index: usize, place: usize) -> bool {
        let (model, assignment, class) =
            (self.model, &self.start.assignments[index], self.class(index));
        let is_in_same_domains = class.topologies.iter().all(|&counter| {
            let origin = match assignment.new_node(model) {
                Some(node) => model.bin_types[self.start.bin_types[node]].members[0],
                None => model.places.of_node(assignment.node),
            };
            let domain = |place| model.counters[counter].domain(place, &model.sets);
            domain(origin) == domain(place)
        });
        is_in_same_domains
            && assignment.volumes_to_attach(model).eq(model.volumes_to_attach(class, place))
    }

    /// Moves one pod, whatever that breaks.
    pub fn transfer(&mut self, assignment: usize, from: usize, to: usize) {
        let batches = &mut self.nodes[from].batches;
        let at = batches.partition_point(|batch| batch.assignment < assignment);
        batches[at].count -= 1;
        if batches[at].count == 0 {
            batches.remove(at);
        }
        self.add_load(assignment, from, -1);
        self.add(assignment, to, 1);
    }

    fn add(&mut self, assignment: usize, node: usize, count: u32) {
        self.add_load(assignment, node, count.into());
        let batches = &mut self.nodes[node].batches;
        match batches.binary_search_by_key(&assignment, |batch| batch.assignment) {
            Ok(at) => batches[at].count += count,
            Err(at) => batches.insert(at, PodBatch { assignment, count }),
        }
    }

    /// Changes a node's load by some pods, which are not among its batches at the time.
    fn add_load(&mut self, assignment: usize, node: usize, pods: i64) {
        let class = self.class(assignment);
        self.nodes[node].load.add(&class.demand, pods);
        for volume @ (dimension, counter) in
            self.start.assignments[assignment].volumes_to_attach(self.model)
        {
            let mounts =
                |batch: &PodBatch| self.class(batch.assignment).shared_volumes.contains(&volume);
            let is_attached = self.model.counters.initial.on_node(node, counter) > 0
                || self.nodes[node].batches.iter().any(mounts);
            self.nodes[node].load[dimension] += if is_attached { 0 } else { pods.signum() };
        }
    }

    /// Whether any rule could care which node an assignment's pods are on.
    pub fn has_rules(&self, assignment: usize) -> bool {
        let rules = &self.start.assignments[assignment].level(self.model).rules;
        !(self.class(assignment).adds.is_empty()
            && rules.caps.is_empty()
            && rules.affinities.is_empty())
    }

    /// About how many steps [`keeps_rules`](Self::keeps_rules) takes.
    pub fn rule_steps(&self, node: usize) -> usize {
        let batches = self.nodes[node].batches.iter();
        batches.map(|batch| self.class(batch.assignment).rule_steps().max(2)).sum()
    }

    /// Whether each pod on a node passes the rules per node, in the order of binding.
    pub fn keeps_rules(&self, node: usize) -> bool {
        let (model, state) = (self.model, &self.nodes[node]);
        let is_new = state.choice.is_some();
        let mut added = FxHashMap::<CounterId, i64>::default();
        state.batches.iter().filter(|batch| self.has_rules(batch.assignment)).all(
            |&PodBatch { assignment, count }| {
                let (adds, rules) = (
                    &self.class(assignment).adds,
                    &self.start.assignments[assignment].level(model).rules,
                );
                let before = |counter: CounterId| {
                    let running = model.counters.initial.on_node(node, counter);
                    i64::from(running) + added.get(&counter).copied().unwrap_or(0)
                };
                let is_under_caps = rules.caps.iter().all(|cap| {
                    let own = if self.class(assignment).adds_to(cap.counter) {
                        i64::from(count) - 1
                    } else {
                        0
                    };
                    before(cap.counter) + own <= if is_new { cap.on_new } else { cap.on_existing }
                });
                let affinities = rules
                    .affinities
                    .iter()
                    .filter(|affinity_rule| !(is_new && affinity_rule.is_met_on_new()));
                let meets_affinity = (affinities.flat_map(|affinity_rule| &affinity_rule.counters))
                    .all(|&counter| {
                        model.counters[counter].topology.is_some() || before(counter) > 0
                    });
                adds.iter()
                    .for_each(|&counter| *added.entry(counter).or_default() += i64::from(count));
                is_under_caps && (meets_affinity || self.starts_affinity[assignment])
            },
        )
    }

    pub fn solution(&self) -> Solution {
        let mut assignments: Vec<SmallVec<[Assignment; 1]>> =
            vec![SmallVec::new(); self.start.assignments.len()];
        for (node, state) in self.nodes.iter().enumerate() {
            for &PodBatch { assignment, count } in &state.batches {
                let before = self.start.assignments[assignment];
                let cell = |choice: BinChoice| {
                    let has_left = !self.model.sets[before.offers].contains(choice.offer);
                    has_left
                        .then(|| self.cell(assignment, choice))
                        .flatten()
                        .unwrap_or(before.offers)
                };
                let offers = state.choice.map_or(SetId::NOWHERE, cell);
                assignments[assignment].push(Assignment { node, count, offers, ..before });
            }
        }
        Solution {
            assignments: assignments.into_iter().flatten().collect(),
            bin_types: self.nodes.iter().filter_map(|state| Some(state.choice?.bin_type)).collect(),
            unplaced: self.start.unplaced.clone(),
        }
    }
}

fn starts_affinity(model: &Model, solution: &Solution) -> Vec<bool> {
    let counters = &model.counters;
    let mut is_counted: Vec<bool> =
        counters.ids().map(|id| counters.initial.total(id) > 0).collect();
    let starts = |assignment: &Assignment| {
        let is_first = assignment.level(model).rules.affinities.iter().any(|affinity_rule| {
            let mut per_node =
                affinity_rule.counters.iter().filter(|&&id| counters[id].topology.is_none());
            affinity_rule.may_start && per_node.any(|id| !is_counted[id.index()])
        });
        model.classes[assignment.group].adds.iter().for_each(|id| is_counted[id.index()] = true);
        is_first
    };
    solution.assignments.iter().map(starts).collect()
}
