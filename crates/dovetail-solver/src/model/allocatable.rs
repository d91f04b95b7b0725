//! Each offer's allocatable, less what its daemons request.

use std::{ptr, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    Dimensions, Headroom, LimitUsage, Limits, PlaceSets, Places, SetId, dimensions::as_counted,
    partition,
};
use crate::{Resources, amounts::Amounts, commitments::Rates};

/// An instance type of one pool, with one set of daemons on it. Its offerings share one, unless they
/// take different amounts of what nodes share.
pub(crate) struct NetAllocatable {
    /// What is left for pending pods.
    pub room: Amounts,
    pub limit_usage: LimitUsage,
    /// Present if a commitment can cover it.
    pub rates: Option<Rc<Rates>>,
    /// An index into [`NetAllocatables::overheads`].
    pub overhead: usize,
    holds_daemons: bool,
}

pub(crate) struct NetAllocatables {
    allocatables: Vec<NetAllocatable>,
    of_offer: Vec<u32>,
    /// The summed requests of each set of daemons that occurs.
    pub overheads: Vec<Resources>,
    /// For each daemon, the offers that it would run on.
    pub daemon_offers: Vec<SetId>,
    /// The offers that hold their own daemons.
    pub roomy: SetId,
    /// Those among them that the limits allow once.
    pub launchable: SetId,
    /// For each dimension, every amount of room that occurs, in order.
    distinct_amounts: Vec<Vec<i64>>,
}

impl NetAllocatables {
    pub fn of<'p>(
        places: &Places<'p>,
        dimensions: &Dimensions,
        limits: &Limits,
        headroom: &mut Headroom,
        sets: &mut PlaceSets<'p>,
    ) -> Self {
        let daemons = &places.problem.daemons;
        let offers_of = |daemon| {
            let accepted = sets.accepted_by(places, daemon);
            sets.and(accepted, sets.offers)
        };
        let daemon_offers: Vec<SetId> = daemons.iter().map(|d| &**d).map(offers_of).collect();

        let mut allocatables = Vec::<NetAllocatable>::with_capacity(places.size_count as usize);
        // For each size, the allocatable of its latest offer.
        let mut latest = vec![None; places.size_count as usize];
        // Pools mostly share their types, so the room of each is worked out once for all.
        let mut rooms = FxHashMap::default();
        let mut of_offer = vec![0; places.offers.len()];
        let mut overheads = Vec::new();
        let (commitments, mut compiled) = (&places.problem.commitments, FxHashMap::default());
        for subset in partition(sets, sets.offers, daemon_offers.iter().copied()) {
            let running = daemons.iter().zip(&daemon_offers);
            let running =
                running.filter(|(_, on)| sets[**on].contains(subset[0])).map(|(d, _)| &**d);
            let (mut requests, mut taken) = (Resources::new(), Resources::new());
            for daemon in running.clone() {
                requests += &daemon.requests;
                taken += &as_counted(&daemon.requests);
            }

            // Under a cap on price, each offer takes an amount of its own.
            let shared_from = places.problem.max_price.is_none().then_some(allocatables.len());
            for &index in &subset {
                let offer = &places.offers[index];
                let coverage = (!commitments.is_empty()).then(|| offer.offering.coverage());
                let rates = coverage.flatten().map(|coverage| {
                    let price = offer.offering.price;
                    let compile = || headroom.ledger.compile(commitments, coverage, price);
                    &*compiled.entry((coverage, price)).or_insert_with(compile)
                });
                let rates = rates.filter(|rates| !rates.amounts.is_empty());
                let is_alike = |&known: &u32| {
                    let own = || allocatables[known as usize].rates.as_ref().map(Rc::as_ptr);
                    shared_from.is_some_and(|first| known as usize >= first)
                        && (commitments.is_empty() || own() == rates.map(Rc::as_ptr))
                };
                let latest = &mut latest[places.sizes[index] as usize];
                if let Some(known) = latest.filter(is_alike) {
                    of_offer[index] = known;
                    continue;
                }
                of_offer[index] = *latest.insert(allocatables.len() as u32);

                let band = offer.offering.band().map(|band| band.to);
                let key = (ptr::from_ref(offer.instance_type), band, overheads.len());
                let (room, holds_daemons) = rooms.entry(key).or_insert_with(|| {
                    let room = offer.instance_type.room(offer.offering);
                    let free = |name: &str| room.get(name) - taken.get(name);
                    let attach_limit = |driver: &str| offer.instance_type.attach_limit(driver);
                    let pods = running.clone().map(|daemon| (daemon, 1));
                    (dimensions.room(free, attach_limit, pods), taken.fits_in(&room))
                });
                let mut room = room.clone();
                room.combine(&dimensions.pool_ceilings[offer.pool()], i64::min);
                allocatables.push(NetAllocatable {
                    room,
                    limit_usage: limits.usage(offer),
                    rates: rates.cloned(),
                    overhead: overheads.len(),
                    holds_daemons: *holds_daemons,
                });
            }
            overheads.push(requests);
        }

        let mut offers_of = |verdicts: &[bool]| {
            sets.of_passing(of_offer.len(), |offer| verdicts[of_offer[offer] as usize])
        };
        let is_roomy = Vec::from_iter(allocatables.iter().map(|it| it.holds_daemons));
        let is_allowed = |it: &NetAllocatable| it.holds_daemons && headroom.allows(&it.limit_usage);
        let is_launchable = Vec::from_iter(allocatables.iter().map(is_allowed));
        let launchable = offers_of(&is_launchable);
        let roomy = if is_roomy == is_launchable { launchable } else { offers_of(&is_roomy) };
        let amounts = |dimension: usize| {
            let all = rooms.values().map(|(room, _)| room).chain(&dimensions.pool_ceilings);
            let mut amounts: Vec<i64> = all.map(|room| room[dimension]).collect();
            amounts.sort_unstable();
            amounts.dedup();
            amounts
        };
        let distinct_amounts = (0..dimensions.len()).map(amounts).collect();
        Self {
            allocatables,
            of_offer,
            overheads,
            daemon_offers,
            roomy,
            launchable,
            distinct_amounts,
        }
    }

    /// Raises a load as far as it can go with the very same offers still holding it.
    pub fn round_up(&self, load: &mut Amounts) {
        for (amount, amounts) in load.iter_mut().zip(&self.distinct_amounts) {
            let next = amounts.partition_point(|known| known < amount);
            *amount = amounts.get(next).copied().unwrap_or(*amount);
        }
    }

    pub fn at(&self, offer: usize) -> &NetAllocatable {
        &self.allocatables[self.of_offer[offer] as usize]
    }
}
