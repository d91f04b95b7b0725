//! Keeping the pods of each owner apart, on the nodes that a layout buys anyway.
//!
//! As in [`refit`](crate::refit), each pod keeps its turn, its preferences and the topology domains
//! that any rule counts it in, so only the rules per node can break.

mod crowding;
mod hosts;
mod resize;
mod trade;
mod zones;

use fixedbitset::FixedBitSet;

use self::{
    crowding::{Crowding, Owners},
    hosts::Hosts,
    trade::{Depth, Trader},
    zones::Zones,
};
use crate::{
    PlannedNode,
    budget::Budget,
    finish::Launches,
    layout::{Layout, is_cheaper},
    model::Model,
};

/// The share of a layout's price that may go on other sizes, for owners that would otherwise have
/// all their pods on one node. It is below what a move must save by default, so none undoes it.
const NEARLY_FREE: f64 = 0.02;
/// The work allowed for each stage, and for each pod on top. It does not follow the effort, which
/// trades time for money only.
const STEPS: (u64, u64) = (1_000_000, 150);

/// How far a layout may be changed.
#[derive(Default)]
pub(crate) struct Latitude {
    /// How much dearer the new nodes may get. With `None`, each keeps its size.
    pub allowance: Option<f64>,
    /// Existing nodes that take a pod only if its owner would otherwise be all on one node.
    pub spared: FixedBitSet,
}

/// A layout with its owners' pods apart, and a zone for each new node.
pub(crate) struct Dispersed<'m> {
    model: &'m Model<'m>,
    pub layout: Layout,
    /// Empty if the problem has no zones.
    zones: Vec<Option<&'m str>>,
    /// A group and the node of each owner that still has all its pods, two or more, on one.
    pub huddles: Vec<(usize, usize)>,
}

impl Latitude {
    pub fn nearly_free(model: &Model, layout: &Layout) -> Self {
        Self { allowance: Some(NEARLY_FREE * layout.cost(model)), ..Self::default() }
    }
}

impl<'m> Dispersed<'m> {
    /// The layout as it is, with only its zones chosen.
    pub fn over_zones(model: &'m Model<'m>, layout: Layout) -> Self {
        let owners = Owners::of(model, &layout);
        let zones = Zones::choose(model, &layout, &owners).names(model);
        Self { model, layout, zones, huddles: Vec::new() }
    }

    pub fn of(model: &'m Model<'m>, layout: Layout, latitude: &Latitude, budget: &Budget) -> Self {
        let owners = Owners::of(model, &layout);
        if owners.is_empty() {
            return Self::over_zones(model, layout);
        }
        let pods: u64 = layout.steps.iter().map(|step| u64::from(step.count)).sum();
        let stage = || budget.another(STEPS.0 + STEPS.1 * pods);
        let first_choices = Launches::of(model, &layout).first_choices();
        let ceiling = price_of(model, &first_choices) + latitude.allowance.unwrap_or(0.0);

        // Hosts come first, while a node can still follow a pod into its zone.
        let hosts = Hosts::new(model, &layout, &first_choices);
        let crowding = Crowding::new(&owners, &layout, vec![0; hosts.len()]);
        let mut trader = Trader::new(hosts, crowding, &latitude.spared);
        trader.break_huddles(Depth::Shallow, &mut stage());
        trader.break_huddles(Depth::Deep, &mut stage());
        if latitude.allowance.is_some() {
            trader.resize_for_huddles(ceiling, &mut stage());
        }
        let parted = trader.hosts.layout();

        let zones = Zones::choose(model, &parted, &owners);
        let hosts = Hosts::new(model, &parted, &zones.offers);
        let crowding = Crowding::new(&owners, &parted, zones.of_nodes.clone());
        let mut trader = Trader::new(hosts, crowding, &latitude.spared);
        trader.even_out(&mut stage());
        trader.break_huddles(Depth::Shallow, &mut stage());
        let even = trader.hosts.layout();

        // A node of last resort that loses the pod which needed it must launch as an ordinary
        // type, and that can be dearer.
        if is_cheaper(ceiling, price_of(model, &Launches::of(model, &even).first_choices())) {
            let huddles = owners.huddles(&layout);
            return Self { huddles, ..Self::over_zones(model, layout) };
        }
        Self { model, huddles: owners.huddles(&even), layout: even, zones: zones.names(model) }
    }

    pub fn nodes(&self, listed_types: usize) -> Vec<PlannedNode> {
        Launches::in_zones(self.model, &self.layout, &self.zones).nodes(listed_types)
    }
}

fn price_of(model: &Model, offers: &[usize]) -> f64 {
    offers.iter().map(|&offer| model.places.offers[offer].price).sum()
}
