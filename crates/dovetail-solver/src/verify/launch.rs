//! Whether the planned nodes may be bought, as any of their choices.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Filter, Flaw, Violation, node_info::NodeInfo};
use crate::{
    Choice, Decimal, Labels, Plan, PlannedNode, Pod, Pool, PoolId, Problem, Quantity, Requirement,
    Resources, problem::NODE_COUNT,
};

const HIGHEST_PRICE: i64 = 1_000_000_000_000_000;

pub(super) fn check(problem: &Problem, plan: &Plan) -> Result<(), Violation> {
    let topology_keys = topology_keys(problem);
    for (index, node) in plan.nodes.iter().enumerate() {
        let check = NodeCheck { problem, pool: problem.pool(node.pool()), node };
        check.check(&topology_keys).map_err(|flaw| Violation::Node { node: index, flaw })?;
    }
    check_limits(problem, plan.nodes.iter().map(PlannedNode::choices))
}

/// Checks the limits, stocks and caps against nodes that each launch as the worst of their choices.
pub(crate) fn check_limits<'a>(
    problem: &Problem,
    nodes: impl Iterator<Item = &'a [Choice]> + Clone,
) -> Result<(), Violation> {
    for (index, pool) in problem.pools.iter().enumerate() {
        for (resource, limit) in pool.limits.iter() {
            let ours = nodes.clone().filter(|choices| choices[0].pool().0 == index);
            let added: Quantity = ours.map(|choices| limit_usage(problem, choices, resource)).sum();
            if added > Quantity::ZERO && pool.usage.get(resource) + added > limit {
                let (pool, resource) = (pool.name.clone(), resource.to_owned());
                return Err(Violation::OverLimit { pool, resource });
            }
        }
    }
    let mut taken = problem.stock_taken.clone();
    for choices in nodes.clone() {
        let stocks: BTreeMap<_, _> =
            choices.iter().filter_map(|choice| choice.offering(problem).stock()).collect();
        for (name, count) in stocks {
            if *taken.entry(name.to_owned()).and_modify(|nodes| *nodes += 1).or_insert(1) > count {
                return Err(Violation::OverStock(name.to_owned()));
            }
        }
    }
    if problem.max_nodes.is_some_and(|most| nodes.clone().count() > most as usize) {
        return Err(Violation::OverMaxNodes);
    }
    let prices = nodes.map(|choices| highest_price(problem, choices));
    let price = prices.fold(Decimal::ZERO, Decimal::saturating_add);
    if problem.max_price.is_some_and(|most| price > most.max(Decimal::ZERO)) {
        return Err(Violation::OverMaxPrice);
    }
    Ok(())
}

fn highest_price(problem: &Problem, choices: &[Choice]) -> Decimal {
    choices.iter().map(|choice| choice.offering(problem).price).max().unwrap_or_default()
}

/// The most that a node with these choices counts against a limit.
fn limit_usage(problem: &Problem, choices: &[Choice], resource: &str) -> Quantity {
    if resource == NODE_COUNT {
        return Quantity::from_units(1);
    }
    let amounts = choices.iter().map(|choice| choice.instance_type(problem).capacity.get(resource));
    amounts.max().unwrap_or_default()
}

/// Every offering of every type of a pool, whether or not the pool allows it.
pub(crate) fn all_choices(problem: &Problem, pool: PoolId) -> impl Iterator<Item = Choice> {
    (0..).zip(problem.pool(pool).instance_types.iter()).flat_map(
        move |(type_index, instance_type)| {
            let pool = pool.0 as u32;
            (0..instance_type.offerings.len() as u32).map(move |offering| Choice {
                pool,
                instance_type: type_index,
                offering,
            })
        },
    )
}

/// The node that a choice launches as, with its daemons, if its pool allows it and they fit.
pub(crate) fn launch<'a>(
    problem: &'a Problem,
    choice: Choice,
    chosen_labels: &'a Labels,
) -> Result<NodeInfo<'a>, Flaw> {
    let pool = problem.pool(choice.pool());
    let (instance_type, offering) = (choice.instance_type(problem), choice.offering(problem));
    if offering.price < Decimal::ZERO || offering.price > Decimal::from(HIGHEST_PRICE) {
        return Err(Flaw::WrongPrice);
    }
    let supplied = |key: &String| offering.labels.get(key).or(instance_type.labels.get(key));
    let is_open = |key: &String| {
        pool.requirements.get(key).is_some()
            && !pool.provider_keys.contains(key)
            && !pool.labels.contains_key(key)
            && supplied(key).is_none()
    };
    if let Some(key) = chosen_labels.keys().find(|key| !is_open(key)) {
        return Err(Flaw::LabelNotOpen(key.clone()));
    }
    let host = NodeInfo::launched(problem, choice, chosen_labels);
    let agrees = pool.labels.iter().all(|(key, ours)| supplied(key).is_none_or(|it| it == ours));
    if !agrees || !host.meets(&pool.requirements) {
        return Err(Flaw::OutsidePool(instance_type.name().to_owned()));
    }
    match host.overcommitted_resource() {
        Some(resource) => {
            Err(Flaw::Unfit(instance_type.name().to_owned(), Filter::Resource(resource.into())))
        }
        None => Ok(host),
    }
}

/// The node labels that can bear on any spread or affinity.
pub(crate) fn topology_keys(problem: &Problem) -> BTreeSet<&str> {
    let residents = problem.nodes.iter().flat_map(|node| &node.residents);
    let pods = problem.groups.iter().chain(residents).map(|group| &group.pod);
    let mut keys = BTreeSet::new();
    for pod in pods.chain(&problem.daemons) {
        keys.extend(pod.spreads.iter().map(|spread| spread.key.as_str()));
        keys.extend(pod.affinities.iter().chain(&pod.anti_affinities).map(|t| t.key.as_str()));
        if !pod.spreads.is_empty() {
            keys.extend(selected_keys(pod));
        }
    }
    if !keys.is_empty() {
        keys.extend(problem.daemons.iter().flat_map(|daemon| selected_keys(daemon)));
    }
    keys
}

fn selected_keys(pod: &Pod) -> impl Iterator<Item = &str> {
    let terms = pod.node_terms.iter().chain([&pod.node_selector]);
    terms.flat_map(|term| term.iter().map(Requirement::key))
}

/// One planned node.
struct NodeCheck<'a> {
    problem: &'a Problem,
    pool: &'a Pool,
    node: &'a PlannedNode,
}

impl<'a> NodeCheck<'a> {
    fn check(&self, topology_keys: &BTreeSet<&str>) -> Result<(), Flaw> {
        if self.node.pods.iter().all(|&(_, count)| count == 0) {
            return Err(Flaw::Empty);
        }
        self.check_prices()?;
        let mut hosts = Vec::new();
        for &choice in self.node.choices() {
            let host = launch(self.problem, choice, &self.node.chosen_labels)?;
            let unfit = |filter| Flaw::Unfit(self.type_name(choice), filter);
            self.check_holds_pods(host.clone()).map_err(unfit)?;
            hosts.push(host);
        }
        self.check_daemon_requests(&hosts)?;
        self.check_min_values(&hosts)?;
        self.check_last_resort(&hosts, topology_keys)
    }

    fn check_prices(&self) -> Result<(), Flaw> {
        let choices = &self.node.choices;
        let price = |choice: &Choice| choice.offering(self.problem).price;
        if self.node.price != price(&choices[0]) {
            return Err(Flaw::WrongPrice);
        }
        let is_tidy = choices
            .is_sorted_by_key(|choice| (self.is_last_resort(choice), price(choice)))
            && choices.iter().all(|choice| choice.pool == choices[0].pool)
            && choices.iter().collect::<HashSet<_>>().len() == choices.len();
        if is_tidy { Ok(()) } else { Err(Flaw::DisorderedChoices) }
    }

    fn check_holds_pods(&self, mut host: NodeInfo<'a>) -> Result<(), Filter> {
        self.node.pods.iter().try_for_each(|&(group, count)| {
            let pod = self.problem.pod(group);
            host.bind(pod, count.saturating_sub(1));
            host.admits(pod).map(|()| host.bind(pod, 1))
        })
    }

    fn check_daemon_requests(&self, hosts: &[NodeInfo]) -> Result<(), Flaw> {
        let stated = &self.node.daemon_requests;
        let lists = self.problem.daemons.iter().map(|daemon| &daemon.requests).chain([stated]);
        let resources: BTreeSet<&str> =
            lists.flat_map(Resources::iter).map(|(resource, _)| resource).collect();
        let is_least = |resource: &str| {
            let taken =
                |host: &NodeInfo| host.pods.iter().map(|(d, _)| d.requests.get(resource)).sum();
            hosts.iter().map(taken).min() == Some(stated.get(resource))
        };
        if resources.into_iter().all(is_least) { Ok(()) } else { Err(Flaw::WrongDaemonRequests) }
    }

    fn check_min_values(&self, hosts: &[NodeInfo]) -> Result<(), Flaw> {
        let stated = self.node.relaxed_min_values.iter();
        let stated: BTreeSet<_> = stated.map(|(key, reached)| (key.as_str(), *reached)).collect();
        match self.min_values_shortfalls(hosts).symmetric_difference(&stated).next() {
            Some(&(key, _)) => Err(Flaw::MinValues(key.to_owned())),
            None => Ok(()),
        }
    }

    /// Each key with fewer values among these hosts than the pool asks for, and how many it has.
    fn min_values_shortfalls(&self, hosts: &[NodeInfo]) -> BTreeSet<(&'a str, usize)> {
        let shortfall = |requirement: &'a Requirement| {
            let (key, needed) = (requirement.key(), requirement.min_values()?);
            let values: BTreeSet<_> = hosts.iter().filter_map(|host| host.label(key)).collect();
            (values.len() < needed).then_some((key, values.len()))
        };
        self.pool.requirements.iter().filter_map(shortfall).collect()
    }

    /// An ordinary type counts against the plan only if it could take the node's place with no
    /// harm to topology, preferences, limits or `minValues`.
    fn check_last_resort(
        &self,
        hosts: &[NodeInfo],
        topology_keys: &BTreeSet<&str>,
    ) -> Result<(), Flaw> {
        if !self.node.choices.iter().any(|choice| self.is_last_resort(choice)) {
            return Ok(());
        }
        let pods = self.node.pods.iter().map(|&(group, _)| self.problem.pod(group));
        let terms = pods.flat_map(|pod| {
            pod.node_preferences.iter().map(|(_, term)| term).chain(&pod.node_terms)
        });
        let met_terms: Vec<_> = terms.filter(|term| hosts[0].meets(term)).collect();
        let substitute = |choice: Choice| {
            let host = launch(self.problem, choice, &self.node.chosen_labels).ok()?;
            let usage = |choices: &[Choice], resource| limit_usage(self.problem, choices, resource);
            let price = |choices: &[Choice]| highest_price(self.problem, choices);
            let is_as_good = topology_keys.iter().all(|key| host.label(key) == hosts[0].label(key))
                && met_terms.iter().all(|term| host.meets(term))
                && (self.pool.limits.iter())
                    .all(|(name, _)| usage(&[choice], name) <= usage(&self.node.choices, name))
                && choice.offering(self.problem).stock().is_none()
                && (self.problem.max_price.is_none()
                    || price(&[choice]) <= price(&self.node.choices))
                && self.check_holds_pods(host.clone()).is_ok();
            is_as_good.then_some((choice, host))
        };
        let ordinary =
            all_choices(self.problem, self.node.pool()).filter(|c| !self.is_last_resort(c));
        let (choices, substitutes): (Vec<_>, Vec<_>) = ordinary.filter_map(substitute).unzip();
        match choices.first() {
            Some(&choice) if self.min_values_shortfalls(&substitutes).is_empty() => {
                Err(Flaw::NeedlessLastResort(self.type_name(choice)))
            }
            _ => Ok(()),
        }
    }

    fn is_last_resort(&self, choice: &Choice) -> bool {
        choice.instance_type(self.problem).last_resort
    }

    fn type_name(&self, choice: Choice) -> String {
        choice.instance_type(self.problem).name().to_owned()
    }
}
