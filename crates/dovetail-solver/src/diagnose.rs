//! Finds what rules out each pool for a pod that has no node.
//!
//! A pool's offers pass through the filters one by one. The filter that removes the last of them is
//! the obstacle, and the later that happens, the nearer the miss.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    Decimal, GroupId, Obstacle, Pod, Quantity, Reason, Requirement, Requirements, Unplaced,
    construct::{Blocker, PartialSolution, TopologyFilter},
    model::{
        CounterId, CounterKind, Limit, MinValues, Model, NodeFilter, PRICE_PLACES, PlaceSets,
        PodClass, limited_amount,
    },
    solution::Solution,
};

/// The offers still in the running, or what removed the last.
type Survivors = Result<Vec<usize>, Obstacle>;

struct PoolDiagnosis<'a, 'm> {
    model: &'m Model<'m>,
    solution: &'a Solution,
    /// The plan's final state.
    partial: &'a PartialSolution<'m>,
    /// Used for its label columns only.
    labels: &'a mut PlaceSets<'m>,
    pod: &'m Pod,
    class: &'m PodClass,
    pool: usize,
}

pub(crate) fn unplaced<'m>(model: &'m Model<'m>, solution: &Solution) -> Vec<Unplaced> {
    if solution.unplaced.iter().all(|&left| left == 0) {
        return Vec::new();
    }
    let partial = PartialSolution::resume(model, solution);
    let mut labels = PlaceSets::new(&model.places);
    let mut reason = |group: usize| {
        let (pod, class) = (&*model.problem.groups[group].pod, &model.classes[group]);
        if let Some(rule) = &class.unsupported {
            return Reason::Unsupported(rule.clone());
        } else if pod.existing_only {
            return Reason::ExistingOnly;
        } else if model.problem.pools.is_empty() {
            return Reason::NoPools;
        }
        let obstacles = model.problem.pools.iter().enumerate().map(|(pool, details)| {
            let mut diagnosis = PoolDiagnosis {
                model,
                solution,
                partial: &partial,
                labels: &mut labels,
                pod,
                class,
                pool,
            };
            (details.name.clone(), diagnosis.obstacle())
        });
        let mut obstacles: Vec<(String, Obstacle)> = obstacles.collect();
        obstacles.sort_by_key(|(_, obstacle)| Reverse(nearness(obstacle)));
        Reason::Pools(obstacles)
    };
    let left_out = solution.unplaced.iter().enumerate().filter(|(_, left)| **left > 0);
    left_out
        .map(|(group, &count)| Unplaced { group: GroupId(group), count, reason: reason(group) })
        .collect()
}

fn nearness(obstacle: &Obstacle) -> (u8, i128) {
    match obstacle {
        Obstacle::NoOfferings { .. } => (0, 0),
        Obstacle::Taint(_) => (1, 0),
        Obstacle::Requirement { .. } | Obstacle::MissingTopologyKey(_) => (2, 0),
        Obstacle::Resource { needed, available, .. } => {
            (3, available.millis() * 1_000_000 / needed.millis().max(1))
        }
        Obstacle::HostPort(_) | Obstacle::MinValues { .. } => (4, 0),
        Obstacle::Spread { .. }
        | Obstacle::Affinity { .. }
        | Obstacle::AntiAffinity { .. }
        | Obstacle::OtherPods => (5, 0),
        Obstacle::Limit { .. } | Obstacle::Stock(_) => (6, 0),
        Obstacle::MaxNodes | Obstacle::MaxPrice { .. } => (7, 0),
    }
}

/// Keeps the offers that pass a test, or explains from those given why none does.
fn narrow(
    offers: Vec<usize>,
    passes: impl Fn(usize) -> bool,
    explain: impl FnOnce(&[usize]) -> Obstacle,
) -> Survivors {
    let passing: Vec<usize> = offers.iter().copied().filter(|&offer| passes(offer)).collect();
    if passing.is_empty() { Err(explain(&offers)) } else { Ok(passing) }
}

impl<'m> PoolDiagnosis<'_, 'm> {
    fn obstacle(&mut self) -> Obstacle {
        let survivors = self
            .tolerated()
            .and_then(|offers| self.selected(offers))
            .and_then(|offers| self.labelled(offers))
            .and_then(|offers| self.holding(offers))
            .and_then(|offers| self.clear_of_other_pods(offers))
            .and_then(|offers| self.not_withheld(offers))
            .and_then(|offers| self.meeting_min_values(offers));
        survivors.map_or_else(|obstacle| obstacle, |offers| self.limit(&offers))
    }

    fn tolerated(&self) -> Survivors {
        let offers = Vec::from_iter(self.model.places.of_pool[self.pool].clone());
        let (pool, filter) = (&self.model.problem.pools[self.pool], NodeFilter::of(self.pod));
        if let Some(taint) = filter.forbidding_taint(&pool.taints) {
            return Err(Obstacle::Taint(taint.clone()));
        } else if !offers.is_empty() {
            return Ok(offers);
        }
        // A pool that no pod may use was given no offers.
        Err(match filter.unmet_requirement(pool) {
            Some(requirement) => Obstacle::Requirement {
                requirement: requirement.clone(),
                from_volume: false,
                offered: Vec::from_iter(pool.labels.get(requirement.key()).cloned()),
            },
            None => Obstacle::NoOfferings { requirement: self.model.places.narrowest(self.pool) },
        })
    }

    fn selected(&mut self, offers: Vec<usize>) -> Survivors {
        let pod = self.pod;
        let mut offers = self.meeting(offers, &pod.node_selector, false)?;
        if !pod.node_terms.is_empty() {
            offers = self.meeting_any(offers, &pod.node_terms, false)?;
        }
        if pod.firm_node_terms().next().is_some() {
            offers = self.meeting_any(offers, pod.firm_node_terms(), false)?;
        }
        pod.volume_topologies
            .iter()
            .try_fold(offers, |offers, terms| self.meeting_any(offers, terms, true))
    }

    fn meeting_any(
        &mut self,
        offers: Vec<usize>,
        terms: impl IntoIterator<Item = &'m Requirements>,
        from_volume: bool,
    ) -> Survivors {
        let outcomes: Vec<Survivors> =
            terms.into_iter().map(|term| self.meeting(offers.clone(), term, from_volume)).collect();
        let met: BTreeSet<usize> = outcomes.iter().flatten().flatten().copied().collect();
        match outcomes.into_iter().next() {
            _ if !met.is_empty() => Ok(met.into_iter().collect()),
            Some(first) => first,
            None => {
                let requirement = Requirement::one_of(crate::HOSTNAME, [""; 0]);
                Err(Obstacle::Requirement { requirement, from_volume, offered: Vec::new() })
            }
        }
    }

    fn meeting(
        &mut self,
        offers: Vec<usize>,
        requirements: &'m Requirements,
        from_volume: bool,
    ) -> Survivors {
        let places = &self.model.places;
        requirements.iter().try_fold(offers, |offers, requirement| {
            let meeting = self.labels.meeting(places, requirement);
            let explain = |offers: &[usize]| {
                let values =
                    offers.iter().filter_map(|&offer| places.label(offer, requirement.key()));
                let mut offered = Vec::from_iter(values.collect::<BTreeSet<&str>>());
                offered.sort_by_key(|value| value.parse::<i64>().ok());
                let offered = offered.into_iter().map(str::to_owned).collect();
                Obstacle::Requirement { requirement: requirement.clone(), from_volume, offered }
            };
            narrow(offers, |offer| self.labels[meeting].contains(offer), explain)
        })
    }

    fn labelled(&self, offers: Vec<usize>) -> Survivors {
        let rules = &self.class.required;
        let counters = rules.spreads.iter().map(|spread| spread.counter).chain(rules.needed());
        counters.map(|it| self.model.counters[it].key()).try_fold(offers, |offers, key| {
            let has_key = |offer| self.model.places.label(offer, key).is_some();
            narrow(offers, has_key, |_| Obstacle::MissingTopologyKey(key.to_owned()))
        })
    }

    fn holding(&self, offers: Vec<usize>) -> Survivors {
        let Model { allocatables, sets, places, dimensions, .. } = self.model;
        let daemons_too_large = |offers: &[usize]| {
            let instance_type = places.offers[offers[offers.len() - 1]].instance_type;
            let daemons =
                &allocatables.overheads[allocatables.at(offers[offers.len() - 1]).overhead];
            let lacking =
                daemons.iter().find(|&(name, amount)| amount > instance_type.allocatable.get(name));
            let (resource, taken) = lacking.unwrap_or_default();
            Obstacle::Resource {
                resource: resource.to_owned(),
                needed: self.pod.requests.get(resource),
                instance_type: instance_type.name().to_owned(),
                available: instance_type.allocatable.get(resource) - taken,
            }
        };
        let offers =
            narrow(offers, |offer| sets[allocatables.roomy].contains(offer), daemons_too_large)?;

        let demand_on = |offer: usize| {
            let mut demand = self.class.demand.clone();
            let volumes = self.model.volumes_to_attach(self.class, offer);
            volumes.for_each(|(dimension, _)| demand[dimension] += 1);
            demand
        };
        // The dimension that an offer lacks most of, and the fraction of the demand that it has.
        let scarcest = |offer: usize| {
            let demand = demand_on(offer);
            let met = |d: usize| (allocatables.at(offer).room[d] as f64 / demand[d] as f64, d);
            let met = (0..demand.len()).filter(|&d| demand[d] > 0).map(met);
            met.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
        };
        let nearest_miss = |offers: &[usize]| {
            let misses = offers.iter().map(|&offer| (scarcest(offer), offer));
            let ((_, dimension), offer) =
                misses.min_by(|a, b| b.0.0.total_cmp(&a.0.0)).unwrap_or_default();
            Obstacle::Resource {
                resource: dimensions.name(dimension),
                needed: dimensions.quantity(dimension, demand_on(offer)[dimension]),
                instance_type: places.offers[offer].instance_type.name().to_owned(),
                available: dimensions.quantity(dimension, allocatables.at(offer).room[dimension]),
            }
        };
        narrow(offers, |offer| demand_on(offer).fits_in(&allocatables.at(offer).room), nearest_miss)
    }

    fn clear_of_other_pods(&self, offers: Vec<usize>) -> Survivors {
        let rules = &self.class.required;
        let offers =
            rules.daemon_conflicts.iter().try_fold(offers, |offers, &(counter, beside)| {
                narrow(
                    offers,
                    |offer| !self.model.sets[beside].contains(offer),
                    |_| self.conflict(counter),
                )
            })?;
        let mut daemon_affinities =
            rules.affinities.iter().filter_map(|it| Some((it.counters[0], it.met_by_daemon?)));
        let offers = daemon_affinities.try_fold(offers, |offers, (counter, with)| {
            let runs_daemon = |offer: usize| self.model.sets[with].contains(offer);
            let launched = self.solution.bin_types.iter();
            let planned = launched.filter(|&&it| runs_daemon(self.model.bin_types[it].members[0]));
            narrow(offers, runs_daemon, |_| self.unmet_affinity(counter, planned.count() as u32))
        })?;
        let filter = TopologyFilter::new(self.partial, self.class, rules);
        let on_any_node = filter.node_blocker(self.partial.next_node());
        let blocker = |offer: usize| filter.domain_blocker(offer).or(on_any_node);
        match blocker(offers[0]) {
            Some(first) => {
                narrow(offers, |offer| blocker(offer).is_none(), |_| self.blocked(first))
            }
            None => Ok(offers.into_iter().filter(|&offer| blocker(offer).is_none()).collect()),
        }
    }

    fn blocked(&self, blocker: Blocker) -> Obstacle {
        match blocker {
            Blocker::Conflict(counter) => self.conflict(counter),
            Blocker::UnmetAffinity(counter) => self.unmet_affinity(counter, 0),
            Blocker::MaxSkew(spread) => {
                let counter = &self.model.counters[spread.counter];
                let held = self.partial.counts().in_domains(spread.counter);
                let mut counts: Vec<_> = spread
                    .domains
                    .iter()
                    .map(|&d| (counter.name_of(d).to_owned(), held[d]))
                    .collect();
                counts.sort();
                let (max_skew, min_domains) = (spread.max_skew, spread.min_domains);
                Obstacle::Spread { key: counter.key().to_owned(), max_skew, min_domains, counts }
            }
        }
    }

    fn unmet_affinity(&self, counter: CounterId, new_daemons: u32) -> Obstacle {
        Obstacle::Affinity {
            key: self.model.counters[counter].key().to_owned(),
            selector: self.selector(counter),
            matching: self.partial.counts().total(counter).saturating_add(new_daemons),
        }
    }

    fn conflict(&self, id: CounterId) -> Obstacle {
        let counter = &self.model.counters[id];
        let key = counter.key().to_owned();
        match &counter.kind {
            CounterKind::HostPort(port) | CounterKind::HostPortAnyAddress(port) => {
                Obstacle::HostPort(port.clone())
            }
            CounterKind::Spread(_) => {
                let spreads = self.pod.spreads.iter().filter(|spread| spread.key == key);
                let spread = spreads.min_by_key(|spread| spread.preferred);
                let max_skew = spread.map_or(0, |spread| spread.max_skew);
                Obstacle::Spread { key, max_skew, min_domains: 1, counts: Vec::new() }
            }
            kind => {
                let own = !matches!(kind, CounterKind::InverseAntiAffinity(_));
                Obstacle::AntiAffinity { key, selector: self.selector(id), own }
            }
        }
    }

    fn selector(&self, counter: CounterId) -> String {
        let selectors = self.model.counters[counter].kind.selectors().iter();
        let all: Requirements =
            selectors.flat_map(|selector| selector.labels.iter().cloned()).collect();
        if all.is_empty() { "any labels".to_owned() } else { all.to_string() }
    }

    fn not_withheld(&self, offers: Vec<usize>) -> Survivors {
        let withheld = &self.model.sets[self.model.withheld];
        narrow(offers, |offer| !withheld.contains(offer), |_| Obstacle::OtherPods)
    }

    fn meeting_min_values(&self, offers: Vec<usize>) -> Survivors {
        self.min_values_shortfall(&offers).map_or(Ok(offers), Err)
    }

    /// What the cheapest offer's cell and variant lack, unless another lacks nothing.
    fn min_values_shortfall(&self, offers: &[usize]) -> Option<Obstacle> {
        let Model { places, sets, problem, .. } = self.model;
        let wanted = MinValues::of(&problem.pools[self.pool]);
        let cells = self.class.levels.iter().flat_map(|level| level.cells.iter());
        let mut shortfalls = cells.filter(|_| !wanted.is_empty()).filter_map(|cell| {
            let mut inside =
                offers.iter().filter(|&&offer| sets[cell.offers].contains(offer)).peekable();
            let variant = places.offers[**inside.peek()?].variant;
            let mut distinct_values = wanted.distinct_values();
            for &offer in inside.filter(|&&offer| places.offers[offer].variant == variant) {
                distinct_values.add(offer, places);
            }
            let first = distinct_values.shortfalls().next();
            Some(first.map(|(key, needed, available)| Obstacle::MinValues {
                key: key.to_owned(),
                needed,
                available,
            }))
        });
        let first = shortfalls.next()??;
        shortfalls.all(|shortfall| shortfall.is_some()).then_some(first)
    }

    /// With every other filter passed, a limit is what is left.
    fn limit(&self, offers: &[usize]) -> Obstacle {
        let Model { allocatables, places, limits, .. } = self.model;
        let headroom = self.partial.headroom();
        // With `minValues`, a node counts as the largest of the types that it must list.
        let listing = self.model.bin_types.iter().filter(|bin_type| {
            bin_type.members.iter().all(|offer| offers.binary_search(offer).is_ok())
        });
        let mut usages = Vec::from_iter(listing.map(|it| (&it.limit_usage, &it.members[..])));
        if usages.is_empty() {
            usages.extend(offers.chunks(1).map(|it| (&allocatables.at(it[0]).limit_usage, it)));
        }
        let smallest =
            usages.into_iter().min_by(|a, b| headroom.share(a.0).total_cmp(&headroom.share(b.0)));
        let tightest = smallest.and_then(|(usage, members)| {
            let (at, _) = usage.iter().max_by_key(|&(at, amount)| amount - headroom.left[at])?;
            Some((at, *members.iter().max_by_key(|&&it| allocatables.at(it).limit_usage.of(at))?))
        });
        let Some((at, offer)) = tightest else {
            return Obstacle::NoOfferings { requirement: None };
        };
        let (offer, left) = (&places.offers[offer], headroom.left[at]);
        match limits.all[at] {
            Limit::Pool { resource, limit, .. } => Obstacle::Limit {
                resource: resource.to_owned(),
                limit,
                remaining: crate::model::quantity(resource, left).max(Quantity::ZERO),
                needed: limited_amount(offer.instance_type, resource),
            },
            Limit::Stock(name) => Obstacle::Stock(name.to_owned()),
            Limit::MaxNodes => Obstacle::MaxNodes,
            Limit::MaxPrice => Obstacle::MaxPrice {
                remaining: Decimal::new(left, PRICE_PLACES).normalize(),
                needed: offer.offering.price.normalize(),
            },
        }
    }
}
