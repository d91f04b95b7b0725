//! Sets of places. Each is worked out once and named by an id, however many pods ask for it.

use std::{
    iter,
    ops::{Index, Range},
    rc::Rc,
};

use fixedbitset::{Block, FixedBitSet};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{LabelColumn, Places};
use crate::{Effect, Pod, Requirement, Requirements, Taint, Toleration};

const BLOCK_BITS: usize = Block::BITS as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct SetId(u32);

impl SetId {
    pub const NOWHERE: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct PlaceSets<'p> {
    pub everywhere: SetId,
    pub offers: SetId,
    pub nodes: SetId,
    place_count: usize,
    has_prefer_no_schedule: bool,
    interned: IndexSet<FixedBitSet, FxBuildHasher>,
    intersections: FxHashMap<(SetId, SetId), SetId>,
    columns: FxHashMap<&'p str, Rc<LabelColumn>>,
    meeting: FxHashMap<&'p Requirement, SetId>,
    tolerating: FxHashMap<(&'p [Toleration], bool), SetId>,
    labelled: FxHashMap<&'p str, SetId>,
}

impl<'p> PlaceSets<'p> {
    pub fn new(places: &Places) -> Self {
        let (pools, nodes) = (places.problem.pools.iter(), places.problem.nodes.iter());
        let mut taints = pools.flat_map(|it| &it.taints).chain(nodes.flat_map(|it| &it.taints));
        let mut sets = Self {
            everywhere: SetId::NOWHERE,
            offers: SetId::NOWHERE,
            nodes: SetId::NOWHERE,
            place_count: places.len(),
            has_prefer_no_schedule: taints.any(|taint| taint.effect() == Effect::PreferNoSchedule),
            interned: IndexSet::default(),
            intersections: FxHashMap::default(),
            columns: FxHashMap::default(),
            meeting: FxHashMap::default(),
            tolerating: FxHashMap::default(),
            labelled: FxHashMap::default(),
        };
        sets.of([]);
        sets.everywhere = sets.of_range(0..places.len());
        sets.offers = sets.of_range(0..places.offers.len());
        sets.nodes = sets.of_range(places.offers.len()..places.len());
        sets
    }

    pub fn len(&self) -> usize {
        self.interned.len()
    }

    pub fn of(&mut self, places: impl IntoIterator<Item = usize>) -> SetId {
        let mut set = FixedBitSet::with_capacity(self.place_count);
        places.into_iter().for_each(|place| set.insert(place));
        self.intern(set)
    }

    /// The places of a range from zero that pass a test.
    pub fn of_passing(&mut self, count: usize, passes: impl Fn(usize) -> bool) -> SetId {
        let block = |first: usize| {
            let places = (first..count.min(first + BLOCK_BITS)).rev();
            places.fold(0, |block: Block, place| block << 1 | Block::from(passes(place)))
        };
        let blocks = (0..count).step_by(BLOCK_BITS).map(block);
        self.intern(FixedBitSet::with_capacity_and_blocks(self.place_count, blocks))
    }

    fn of_range(&mut self, places: Range<usize>) -> SetId {
        let mut set = FixedBitSet::with_capacity(self.place_count);
        set.insert_range(places);
        self.intern(set)
    }

    /// The set must be as long as there are places.
    pub(super) fn intern(&mut self, set: FixedBitSet) -> SetId {
        SetId(self.interned.insert_full(set).0 as u32)
    }

    pub fn and(&mut self, a: SetId, b: SetId) -> SetId {
        if a == b || b == self.everywhere {
            return a;
        }
        if let Some(&both) = self.intersections.get(&(a, b)) {
            return both;
        }
        let mut set = self[a].clone();
        set.intersect_with(&self[b]);
        let both = self.intern(set);
        self.intersections.insert((a, b), both);
        both
    }

    /// The places of a range that all of some sets hold, in order.
    pub fn common(
        &self,
        sets: impl Iterator<Item = SetId> + Clone,
        within: Range<usize>,
    ) -> impl Iterator<Item = usize> {
        let blocks = within.start / BLOCK_BITS..within.end.div_ceil(BLOCK_BITS);
        let places = blocks.flat_map(move |at| {
            let block = sets.clone().fold(Block::MAX, |all, set| all & self[set].as_slice()[at]);
            let rests = iter::successors(Some(block), |rest| Some(rest & rest.wrapping_sub(1)));
            let rests = rests.take_while(|&rest| rest != 0);
            rests.map(move |rest| at * BLOCK_BITS + rest.trailing_zeros() as usize)
        });
        places.filter(move |place| within.contains(place))
    }

    pub fn or(&mut self, a: SetId, b: SetId) -> SetId {
        if a == b || a == SetId::NOWHERE {
            return b;
        }
        let mut set = self[a].clone();
        set.union_with(&self[b]);
        self.intern(set)
    }

    pub fn without(&mut self, a: SetId, b: SetId) -> SetId {
        let mut set = self[a].clone();
        set.difference_with(&self[b]);
        self.intern(set)
    }

    pub fn column(&mut self, places: &Places, key: &'p str) -> Rc<LabelColumn> {
        let build = || Rc::new(places.column(key));
        Rc::clone(self.columns.entry(key).or_insert_with(build))
    }

    /// The places that have a label, with any value.
    pub fn labelled(&mut self, places: &Places, key: &'p str) -> SetId {
        if let Some(&known) = self.labelled.get(key) {
            return known;
        }
        let column = self.column(places, key);
        let set = self.of_passing(places.len(), |place| column.at[place].is_some());
        self.labelled.insert(key, set);
        set
    }

    pub fn meeting(&mut self, places: &Places, requirement: &'p Requirement) -> SetId {
        if let Some(&known) = self.meeting.get(requirement) {
            return known;
        }
        let column = self.column(places, requirement.key());
        let allowed: Vec<bool> =
            column.values.iter().map(|v| requirement.allows(Some(v))).collect();
        let if_absent = requirement.allows(None);
        let meets = |place: usize| column.at[place].map_or(if_absent, |v| allowed[v as usize]);
        let set = self.of_passing(places.len(), meets);
        self.meeting.insert(requirement, set);
        set
    }

    pub fn meeting_all(&mut self, places: &Places, requirements: &'p Requirements) -> SetId {
        requirements.iter().fold(self.everywhere, |set, requirement| {
            let meeting = self.meeting(places, requirement);
            self.and(meeting, set)
        })
    }

    pub fn meeting_any(&mut self, places: &Places, terms: &'p [Requirements]) -> SetId {
        terms.iter().fold(SetId::NOWHERE, |set, term| {
            let meeting = self.meeting_all(places, term);
            self.or(set, meeting)
        })
    }

    /// The places that a pod's node selector and required node affinity allow.
    pub fn selected_by(&mut self, places: &Places, pod: &'p Pod) -> SetId {
        let selected = self.meeting_all(places, &pod.node_selector);
        if pod.node_terms.is_empty() {
            return selected;
        }
        let terms = self.meeting_any(places, &pod.node_terms);
        self.and(selected, terms)
    }

    /// The places whose taints a pod tolerates, with or without those of effect `PreferNoSchedule`.
    pub fn tolerated_by(
        &mut self,
        places: &Places,
        pod: &'p Pod,
        heeds_prefer_no_schedule: bool,
    ) -> SetId {
        let tolerations = pod.tolerations.as_slice();
        let heeds_prefer_no_schedule = heeds_prefer_no_schedule && self.has_prefer_no_schedule;
        if let Some(&known) = self.tolerating.get(&(tolerations, heeds_prefer_no_schedule)) {
            return known;
        }
        let repels = |taint: &Taint| match heeds_prefer_no_schedule {
            true => !taint.is_tolerated_by(tolerations),
            false => taint.forbids(tolerations),
        };
        let mut set = FixedBitSet::with_capacity(self.place_count);
        for (pool, offers) in places.problem.pools.iter().zip(&places.of_pool) {
            if !pool.taints.iter().any(repels) {
                set.insert_range(offers.clone());
            }
        }
        for (node, details) in places.problem.nodes.iter().enumerate() {
            set.set(places.of_node(node), !details.taints.iter().any(repels));
        }
        let set = self.intern(set);
        self.tolerating.insert((tolerations, heeds_prefer_no_schedule), set);
        set
    }

    /// The places that a pod's selector, required node affinity and tolerations allow.
    pub fn accepted_by(&mut self, places: &Places, pod: &'p Pod) -> SetId {
        let selected = self.selected_by(places, pod);
        let tolerated = self.tolerated_by(places, pod, false);
        self.and(selected, tolerated)
    }
}

impl Index<SetId> for PlaceSets<'_> {
    type Output = FixedBitSet;

    fn index(&self, id: SetId) -> &FixedBitSet {
        &self.interned[id.index()]
    }
}
