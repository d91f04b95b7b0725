//! What each new node of a solution launches as, and what it can fall back on.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use crate::{
    Decimal, GroupId, PlannedNode,
    amounts::Amounts,
    commitments::Margins,
    model::{BinType, Limit, MinValues, Model, Offer, SetId},
    plan::least_of,
    solution::Solution,
};

/// What a new node's pods ask of it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct NodeDemand<'m> {
    bin_type: usize,
    load: Amounts,
    /// Each of these sets must hold the offer.
    sets: SmallVec<[SetId; 4]>,
    /// Where to launch, if that costs no more.
    zone: Option<&'m str>,
}

/// The new nodes of a solution.
pub(crate) struct Launches<'m> {
    model: &'m Model<'m>,
    /// Many nodes ask the same.
    demand: IndexSet<NodeDemand<'m>, FxBuildHasher>,
    demand_of_node: Vec<usize>,
    /// For each node, in order of arrival.
    pods: Vec<Vec<(GroupId, u32)>>,
    /// For each limit, each node's equal share of what the plan leaves unused.
    spare_limits: Vec<i64>,
    /// Before anything is bought.
    margins: Margins,
}

impl<'m> Launches<'m> {
    pub fn of(model: &'m Model<'m>, solution: &Solution) -> Self {
        Self::in_zones(model, solution, &[])
    }

    pub fn in_zones(model: &'m Model<'m>, solution: &Solution, zones: &[Option<&'m str>]) -> Self {
        let zero = Amounts::zero(model.dimensions.len());
        let empty = |(node, &bin_type): (usize, &usize)| {
            let zone = zones.get(node).copied().flatten();
            NodeDemand { bin_type, load: zero.clone(), sets: SmallVec::new(), zone }
        };
        let mut demand: Vec<NodeDemand> =
            solution.bin_types.iter().enumerate().map(empty).collect();
        let mut pods = vec![Vec::new(); demand.len()];
        let mut attached = FxHashSet::default();
        for assignment in &solution.assignments {
            let Some(node) = assignment.new_node(model) else { continue };
            let (class, demand) = (&model.classes[assignment.group], &mut demand[node]);
            demand.load.add(&class.demand, assignment.count.into());
            for (dimension, counter) in assignment.volumes_to_attach(model) {
                demand.load[dimension] += i64::from(attached.insert((node, counter)));
            }
            if let Err(at) = demand.sets.binary_search(&assignment.offers) {
                demand.sets.insert(at, assignment.offers);
            }
            pods[node].push((GroupId(assignment.group), assignment.count));
        }
        let mut distinct = IndexSet::default();
        let number = |mut demand: NodeDemand<'m>| {
            model.allocatables.round_up(&mut demand.load);
            distinct.insert_full(demand).0
        };
        let demand_of_node = demand.into_iter().map(number).collect();

        let mut unused = model.headroom.clone();
        let mut nodes = vec![0; model.problem.pools.len()];
        for bin_type in solution.bin_types.iter().map(|&bin_type| &model.bin_types[bin_type]) {
            unused.take(bin_type, 1);
            nodes[bin_type.pool] += 1;
        }
        let share = |(limit, left): (&Limit, i64)| match limit {
            Limit::Pool { pool, .. } => left / nodes[*pool].max(1),
            _ => left / solution.bin_types.len().max(1) as i64,
        };
        let spare_limits = model.limits.all.iter().zip(unused.left).map(share).collect();
        let margins = model.headroom.margins(0.0);
        Self { model, demand: distinct, demand_of_node, pods, spare_limits, margins }
    }

    /// Exactly what the nodes add to the bill.
    pub fn cost(&self) -> Decimal {
        self.model.cost_of(&self.first_choices())
    }

    /// For each node, the offer that sets its price.
    pub fn first_choices(&self) -> Vec<usize> {
        self.for_each_node(|demand| self.first_choice(demand))
    }

    /// For each node, its first choice and then the same in other zones.
    pub fn zone_alternatives(&self) -> Vec<Vec<usize>> {
        self.for_each_node(|demand| self.in_other_zones(demand, self.first_choice(demand)))
    }

    fn for_each_node<T: Clone>(&self, work_out: impl Fn(&NodeDemand<'m>) -> T) -> Vec<T> {
        let distinct: Vec<T> = self.demand.iter().map(work_out).collect();
        self.demand_of_node.iter().map(|&demand| distinct[demand].clone()).collect()
    }

    pub fn nodes(self, listed_types: usize) -> Vec<PlannedNode> {
        let empty: Vec<PlannedNode> =
            self.demand.iter().map(|demand| self.empty_node(demand, listed_types)).collect();
        let node = |(demand, mut pods): (usize, Vec<(GroupId, u32)>)| {
            pods.sort_unstable();
            pods.dedup_by(|next, kept| {
                let is_same_group = next.0 == kept.0;
                kept.1 += if is_same_group { next.1 } else { 0 };
                is_same_group
            });
            PlannedNode { pods, ..empty[demand].clone() }
        };
        self.demand_of_node.into_iter().zip(self.pods).map(node).collect()
    }

    /// The offers of a node's pool that its pods allow, in launch order from `first` on.
    fn allowed(&self, demand: &NodeDemand, first: usize) -> impl Iterator<Item = usize> {
        let Model { sets, places, allocatables, bin_types, .. } = self.model;
        let pool = &places.of_pool[bin_types[demand.bin_type].pool];
        let all = demand.sets.iter().copied().chain([allocatables.launchable]);
        sets.common(all, first.max(pool.start)..pool.end)
    }

    /// Whether an allowed offer holds a node's pods within the limits. The first member of
    /// its bin type always does, and so do those that `minValues` needs.
    fn holds(&self, demand: &NodeDemand, offer: usize) -> bool {
        let Model { places, allocatables, bin_types, .. } = self.model;
        let BinType { members, limit_usage, .. } = &bin_types[demand.bin_type];
        let allocatable = allocatables.at(offer);
        let mut limits = allocatable.limit_usage.iter();
        demand.load.fits_in(&allocatable.room)
            && places.offers[offer].variant == places.offers[members[0]].variant
            && limits
                .all(|(limit, taken)| taken - limit_usage.of(limit) <= self.spare_limits[limit])
    }

    /// The cheapest offer that holds a node's pods, unless a commitment pays for the one planned.
    fn first_choice(&self, demand: &NodeDemand) -> usize {
        let members = &self.model.bin_types[demand.bin_type].members;
        let cheapest = self.allowed(demand, 0).find(|&offer| self.holds(demand, offer));
        let cheapest = cheapest.unwrap_or(members[0]);
        let is_last_resort =
            |offer: usize| self.model.places.offers[offer].instance_type.last_resort;
        let is_prepaid = self.paying(members[0]).next().is_some()
            && members.iter().all(|&offer| is_last_resort(offer) == is_last_resort(cheapest));
        if is_prepaid { members[0] } else { cheapest }
    }

    /// The commitments that lower what an offer adds to the bill.
    fn paying(&self, offer: usize) -> impl Iterator<Item = usize> {
        self.model.allocatables.at(offer).rates.iter().flat_map(|rates| self.margins.paying(rates))
    }

    /// An offer, then the later ones that hold a node's pods and differ from it only in zone.
    fn in_other_zones(&self, demand: &NodeDemand, first: usize) -> Vec<usize> {
        let places = &self.model.places;
        let terms = |offer: usize| {
            let Offer { choice, offering, .. } = places.offers[offer];
            let shared = (offering.stock(), &self.model.allocatables.at(offer).rates);
            (choice.instance_type, offering.interruptible, shared, offering.price)
        };
        let later = self.allowed(demand, first + 1);
        let zone_alternatives =
            later.take_while(|&offer| terms(offer).3 == terms(first).3).filter(|&offer| {
                terms(offer) == terms(first)
                    && self.holds(demand, offer)
                    && places.zone(offer) != places.zone(first)
            });
        [first].into_iter().chain(zone_alternatives).collect()
    }

    fn empty_node(&self, demand: &NodeDemand, listed_types: usize) -> PlannedNode {
        let Model { places, allocatables, problem, .. } = self.model;
        let start = self.first_choice(demand);
        let first = &places.offers[start];
        let pool = &problem.pools[first.pool()];
        let min_values = MinValues::of(pool);
        let mut distinct_values = min_values.distinct_values();
        let mut lacks_values = !distinct_values.is_met();

        let mut listed = Vec::new();
        let mut types = FixedBitSet::with_capacity(pool.instance_types.len());
        let mut type_count = 0;
        let mut overheads = FixedBitSet::with_capacity(allocatables.overheads.len());
        let mut last_of_listed = start;
        let paying = Vec::from_iter(self.paying(start));
        let is_paid_alike = |offer: usize| {
            let rates = allocatables.at(offer).rates.as_ref();
            paying.iter().all(|&commitment| rates.is_some_and(|it| it.of(commitment).is_some()))
        };
        for index in self.allowed(demand, start) {
            let offer = &places.offers[index];
            let instance_type = offer.choice.instance_type as usize;
            let has_room = type_count < listed_types.max(1)
                && offer.instance_type.last_resort == first.instance_type.last_resort;
            if !(has_room || lacks_values) && index > last_of_listed {
                break;
            }
            let is_wanted = (has_room || types.contains(instance_type)) && is_paid_alike(index);
            if !(is_wanted || lacks_values) || !self.holds(demand, index) {
                continue;
            }
            let adds_value = lacks_values && distinct_values.add(index, places);
            lacks_values = lacks_values && !distinct_values.is_met();
            if is_wanted || adds_value {
                type_count += usize::from(!types.put(instance_type));
                listed.push(index);
                last_of_listed = last_of_listed.max(offer.last_of_type);
                overheads.insert(allocatables.at(index).overhead);
            }
        }

        let in_zone = |&offer: &usize| places.zone(offer) == demand.zone;
        let preferred = self.in_other_zones(demand, start).into_iter().find(in_zone);
        if let Some(at) = listed.iter().position(|&offer| Some(offer) == preferred) {
            listed[..=at].rotate_right(1);
        }

        let choice = |&offer: &usize| places.offers[offer].choice;
        let requests = |overhead: usize| &allocatables.overheads[overhead];
        let with_choices = |overhead: usize| {
            let offers =
                listed.iter().filter(|&&offer| allocatables.at(offer).overhead == overhead);
            (requests(overhead).clone(), offers.map(choice).collect())
        };
        let is_mixed = overheads.count_ones(..) > 1;
        PlannedNode {
            choices: listed.iter().map(choice).collect(),
            price: first.offering.price,
            chosen_labels: places.variants[first.variant].clone(),
            pods: Vec::new(),
            daemon_requests: least_of(overheads.ones().map(requests)).unwrap_or_default(),
            overheads: overheads.ones().filter(|_| is_mixed).map(with_choices).collect(),
            relaxed_min_values: distinct_values
                .shortfalls()
                .map(|(key, _, has)| (key.to_owned(), has))
                .collect(),
        }
    }
}
