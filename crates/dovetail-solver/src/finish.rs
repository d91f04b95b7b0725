//! From a layout to a plan: what each node launches as, and what else it could.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use crate::{
    Decimal, GroupId, NodeId, Placement, PlannedNode, Target,
    amounts::Amounts,
    layout::Layout,
    model::{MinValues, Model, Offer, SetId, Size},
    plan::least_of,
};

/// What a new node's pods ask of it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Needs<'m> {
    size: usize,
    load: Amounts,
    /// Each of these sets must hold the offer.
    sets: SmallVec<[SetId; 4]>,
    /// Where to launch, if that costs no more.
    zone: Option<&'m str>,
}

/// The new nodes of a layout.
pub(crate) struct Launches<'m> {
    model: &'m Model<'m>,
    /// Many nodes ask the same.
    needs: IndexSet<Needs<'m>, FxBuildHasher>,
    needs_of_node: Vec<usize>,
    /// For each node, in order of arrival.
    pods: Vec<Vec<(GroupId, u32)>>,
    /// For each pool, each node's equal share of the limits that the plan leaves unused.
    leeway: Vec<Amounts>,
}

impl<'m> Launches<'m> {
    pub fn of(model: &'m Model<'m>, layout: &Layout) -> Self {
        Self::in_zones(model, layout, &[])
    }

    pub fn in_zones(model: &'m Model<'m>, layout: &Layout, zones: &[Option<&'m str>]) -> Self {
        let zero = Amounts::zero(model.dimensions.len());
        let empty = |(node, &size): (usize, &usize)| {
            let zone = zones.get(node).copied().flatten();
            Needs { size, load: zero.clone(), sets: SmallVec::new(), zone }
        };
        let mut needs: Vec<Needs> = layout.sizes.iter().enumerate().map(empty).collect();
        let mut pods = vec![Vec::new(); needs.len()];
        let mut attached = FxHashSet::default();
        for step in &layout.steps {
            let Some(node) = step.new_node(model) else { continue };
            let (class, needs) = (&model.classes[step.group], &mut needs[node]);
            needs.load.add(&class.demand, step.count.into());
            for &(dimension, tally) in &class.shared_volumes {
                needs.load[dimension] += i64::from(attached.insert((node, tally)));
            }
            if let Err(at) = needs.sets.binary_search(&step.offers) {
                needs.sets.insert(at, step.offers);
            }
            pods[node].push((GroupId(step.group), step.count));
        }
        let mut distinct = IndexSet::default();
        let number = |mut needs: Needs<'m>| {
            model.bodies.round_up(&mut needs.load);
            distinct.insert_full(needs).0
        };
        let needs_of_node = needs.into_iter().map(number).collect();

        let mut unused = model.headroom.clone();
        let mut nodes = vec![0; model.problem.pools.len()];
        for size in layout.sizes.iter().map(|&size| &model.sizes[size]) {
            unused.take(size.pool, &size.charge, 1);
            nodes[size.pool] += 1;
        }
        let share = |(pool, &nodes): (usize, &i64)| {
            unused.left(pool).iter().map(|l| l / nodes.max(1)).collect()
        };
        let leeway = nodes.iter().enumerate().map(share).collect();
        Self { model, needs: distinct, needs_of_node, pods, leeway }
    }

    /// The exact cost.
    pub fn cost(&self) -> Decimal {
        let price = |needs| self.model.places.offers[self.first_choice(needs)].offering.price;
        let prices: Vec<Decimal> = self.needs.iter().map(price).collect();
        let each = self.needs_of_node.iter().map(|&needs| prices[needs]);
        each.fold(Decimal::ZERO, Decimal::saturating_add)
    }

    /// For each node, the offer that sets its price.
    pub fn first_choices(&self) -> Vec<usize> {
        self.for_each_node(|needs| self.first_choice(needs))
    }

    /// For each node, its first choice and then the same in other zones.
    pub fn twins(&self) -> Vec<Vec<usize>> {
        self.for_each_node(|needs| self.twins_of(needs, self.first_choice(needs)))
    }

    fn for_each_node<T: Clone>(&self, work_out: impl Fn(&Needs<'m>) -> T) -> Vec<T> {
        let distinct: Vec<T> = self.needs.iter().map(work_out).collect();
        self.needs_of_node.iter().map(|&needs| distinct[needs].clone()).collect()
    }

    pub fn nodes(self, listed_types: usize) -> Vec<PlannedNode> {
        let empty: Vec<PlannedNode> =
            self.needs.iter().map(|needs| self.empty_node(needs, listed_types)).collect();
        let node = |(needs, mut pods): (usize, Vec<(GroupId, u32)>)| {
            pods.sort_unstable();
            pods.dedup_by(|next, kept| {
                let is_same_group = next.0 == kept.0;
                kept.1 += if is_same_group { next.1 } else { 0 };
                is_same_group
            });
            PlannedNode { pods, ..empty[needs].clone() }
        };
        self.needs_of_node.into_iter().zip(self.pods).map(node).collect()
    }

    /// The offers that a node's pods allow, in launch order.
    fn allowed(&self, needs: &Needs) -> impl Iterator<Item = usize> + use<> {
        let sets = &self.model.sets;
        let mut allowed = sets[self.model.bodies.launchable].clone();
        needs.sets.iter().for_each(|&set| allowed.intersect_with(&sets[set]));
        allowed.into_ones()
    }

    /// Whether an allowed offer holds a node's pods within its pool's limits. The members of the
    /// node's size always do.
    fn holds(&self, needs: &Needs, offer: usize) -> bool {
        let Model { places, bodies, sizes, .. } = self.model;
        let Size { members, pool, charge, .. } = &sizes[needs.size];
        let body = bodies.at(offer);
        let mut limits = body.charge.iter().zip(charge.iter()).zip(self.leeway[*pool].iter());
        needs.load.fits_in(&body.room)
            && places.offers[offer].variant == places.offers[members[0]].variant
            && limits.all(|((taken, planned), leeway)| taken - planned <= *leeway)
    }

    fn first_choice(&self, needs: &Needs) -> usize {
        let first = self.allowed(needs).find(|&offer| self.holds(needs, offer));
        first.unwrap_or(self.model.sizes[needs.size].members[0])
    }

    /// An offer, then the later ones that hold a node's pods and differ from it only in zone.
    fn twins_of(&self, needs: &Needs, first: usize) -> Vec<usize> {
        let places = &self.model.places;
        let terms = |offer: usize| {
            let Offer { choice, offering, .. } = places.offers[offer];
            (choice.instance_type, offering.interruptible, offering.stock(), offering.price)
        };
        let later = self.allowed(needs).skip_while(|&offer| offer <= first);
        let twins = later.take_while(|&offer| terms(offer).3 == terms(first).3).filter(|&offer| {
            terms(offer) == terms(first)
                && self.holds(needs, offer)
                && places.zone(offer) != places.zone(first)
        });
        [first].into_iter().chain(twins).collect()
    }

    fn empty_node(&self, needs: &Needs, listed_types: usize) -> PlannedNode {
        let Model { places, bodies, problem, .. } = self.model;
        let start = self.first_choice(needs);
        let first = &places.offers[start];
        let pool = &problem.pools[first.pool()];
        let min_values = MinValues::of(pool);
        let mut variety = min_values.variety();
        let mut lacks_variety = !variety.is_met();

        let mut listed = Vec::new();
        let mut types = FixedBitSet::with_capacity(pool.instance_types.len());
        let mut type_count = 0;
        let mut overheads = FixedBitSet::with_capacity(bodies.overheads.len());
        let mut last_of_listed = start;
        for index in self.allowed(needs).skip_while(|&index| index < start) {
            let offer = &places.offers[index];
            let kind = offer.choice.instance_type as usize;
            let has_room = type_count < listed_types.max(1)
                && offer.kind.last_resort == first.kind.last_resort;
            if !(has_room || lacks_variety) && index > last_of_listed {
                break;
            }
            let is_wanted = has_room || types.contains(kind);
            if !(is_wanted || lacks_variety) || !self.holds(needs, index) {
                continue;
            }
            let adds_variety = lacks_variety && variety.add(index, places);
            lacks_variety = lacks_variety && !variety.is_met();
            if is_wanted || adds_variety {
                type_count += usize::from(!types.put(kind));
                listed.push(index);
                last_of_listed = last_of_listed.max(offer.last_of_type);
                overheads.insert(bodies.at(index).overhead);
            }
        }

        let in_zone = |&offer: &usize| places.zone(offer) == needs.zone;
        let twin = self.twins_of(needs, start).into_iter().find(in_zone);
        if let Some(at) = listed.iter().position(|&offer| Some(offer) == twin) {
            listed[..=at].rotate_right(1);
        }

        let choice = |&offer: &usize| places.offers[offer].choice;
        let requests = |overhead: usize| &bodies.overheads[overhead];
        let with_choices = |overhead: usize| {
            let offers = listed.iter().filter(|&&offer| bodies.at(offer).overhead == overhead);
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
            relaxed_min_values: variety
                .shortfalls()
                .map(|(key, _, has)| (key.to_owned(), has))
                .collect(),
        }
    }
}

/// The layout's steps, with neighbours that say the same merged.
pub(crate) fn placements(model: &Model, layout: &Layout) -> Vec<Placement> {
    let mut placements: Vec<Placement> = Vec::with_capacity(layout.steps.len());
    for step in &layout.steps {
        let group = GroupId(step.group);
        let target = step.new_node(model).map_or(Target::Existing(NodeId(step.node)), Target::New);
        match placements.last_mut() {
            Some(last) if (last.group, last.target) == (group, target) => last.count += step.count,
            _ => {
                let ordered = model.classes[step.group].ordered;
                placements.push(Placement { group, count: step.count, target, ordered });
            }
        }
    }
    placements
}
