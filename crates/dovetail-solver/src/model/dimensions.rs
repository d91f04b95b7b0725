//! Which resources matter to a problem, and their conversion to integers.

use std::collections::BTreeSet;

use dovetail_resources::{CPU, MEMORY};
use rustc_hash::FxHashMap;

use super::NodeFilter;
use crate::{
    Node, Pod, Problem, Quantity, Resources,
    amounts::{Amounts, MAX_ROOM},
};

/// An amount in kube-scheduler's units, rounded up: millicores for CPU, whole units otherwise.
pub(super) fn rounded_up(resource: &str, amount: Quantity) -> i64 {
    let scaled = if resource == CPU { amount.millis() } else { amount.units() };
    scaled.clamp(0, i128::from(MAX_ROOM) + 1) as i64
}

/// As [`rounded_up`], for room, which must never be overstated.
pub(super) fn rounded_down(resource: &str, amount: Quantity) -> i64 {
    let up = rounded_up(resource, amount);
    (up - i64::from(quantity(resource, up) > amount)).clamp(0, MAX_ROOM)
}

/// What one pod takes as kube-scheduler counts it: rounded up, and never below zero.
pub(super) fn as_counted(requests: &Resources) -> Resources {
    let counted = |(name, amount)| (name, quantity(name, rounded_up(name, amount)).max(amount));
    requests.iter().map(counted).collect()
}

pub(crate) fn quantity(resource: &str, amount: i64) -> Quantity {
    if resource == CPU { Quantity::from_millis(amount) } else { Quantity::from_units(amount) }
}

/// The resources that pending pods request, then the volume drivers that limit them.
pub(crate) struct Dimensions<'p> {
    resources: Vec<&'p str>,
    drivers: Vec<&'p str>,
    /// What all pending pods need together. Room beyond that makes no type better than another.
    ceiling: Amounts,
    /// The same for each pool, of the pods that may use it.
    pub pool_ceilings: Vec<Amounts>,
}

impl<'p> Dimensions<'p> {
    /// The dimensions, and what one pod of each group takes of them.
    pub fn of(problem: &'p Problem) -> (Self, Vec<Amounts>) {
        let pods = || problem.groups.iter().map(|group| &*group.pod);
        let mut resources = Vec::new();
        for (name, amount) in pods().flat_map(|pod| pod.requests.iter()) {
            if amount > Quantity::ZERO && !resources.contains(&name) {
                resources.push(name);
            }
        }
        // First fit sorts pods by their amounts, in this order.
        resources.sort_by_key(|&name| (name != CPU, name != MEMORY, name));

        let used: BTreeSet<&str> =
            pods().flat_map(|pod| &pod.volumes).map(|volume| volume.driver.as_str()).collect();
        let is_limited = |driver: &&str| {
            let mut types = problem.pools.iter().flat_map(|pool| pool.instance_types.iter());
            problem.nodes.iter().any(|node| node.attach_limits.contains_key(*driver))
                || types.any(|instance_type| instance_type.attach_limits.contains_key(*driver))
        };
        let drivers: Vec<&str> = used.into_iter().filter(is_limited).collect();

        let zero = Amounts::zero(resources.len() + drivers.len());
        let mut dimensions =
            Self { resources, drivers, ceiling: zero.clone(), pool_ceilings: Vec::new() };
        let demands: Vec<Amounts> = pods().map(|pod| dimensions.demand(pod)).collect();
        let mut totals = FxHashMap::default();
        for (group, demand) in problem.groups.iter().zip(&demands) {
            let mut demand = demand.clone();
            dimensions.shared_volumes(&group.pod).for_each(|(driver, _)| demand[driver] += 1);
            dimensions.ceiling.add(&demand, group.count.into());
            let total = totals.entry(NodeFilter::of(&group.pod)).or_insert_with(|| zero.clone());
            total.add(&demand, group.count.into());
        }
        for pool in &problem.pools {
            let mut ceiling = zero.clone();
            let users = totals.iter().filter(|(filter, _)| filter.may_use(pool));
            users.for_each(|(_, total)| ceiling.add(total, 1));
            dimensions.pool_ceilings.push(ceiling);
        }
        (dimensions, demands)
    }

    pub fn len(&self) -> usize {
        self.resources.len() + self.drivers.len()
    }

    /// What a pod takes wherever it goes, which leaves out its shared volumes.
    pub fn demand(&self, pod: &Pod) -> Amounts {
        let requests = self.resources.iter().map(|name| rounded_up(name, pod.requests.get(name)));
        let own_volumes = self.drivers.iter().map(|driver| {
            pod.volumes.iter().filter(|v| v.driver == *driver && v.shared_as.is_none()).count()
                as i64
        });
        requests.chain(own_volumes).collect()
    }

    /// The dimension and name of each shared volume of a pod that a limit applies to.
    pub fn shared_volumes<'a>(&self, pod: &'a Pod) -> impl Iterator<Item = (usize, &'a str)> {
        pod.volumes.iter().filter_map(|volume| {
            let driver = self.drivers.iter().position(|driver| *driver == volume.driver)?;
            Some((self.resources.len() + driver, volume.shared_as.as_deref()?))
        })
    }

    /// The room on a node that has this much free, and these pods using its attach limits.
    pub fn room<'a>(
        &self,
        free: impl Fn(&str) -> Quantity,
        attach_limit: impl Fn(&str) -> Option<u32>,
        pods: impl Iterator<Item = (&'a Pod, u32)> + Clone,
    ) -> Amounts {
        let resources = self.resources.iter().map(|name| rounded_down(name, free(name)));
        let slots = self.drivers.iter().map(|driver| {
            let Some(limit) = attach_limit(driver) else { return MAX_ROOM };
            let (mut own, mut shared) = (0, BTreeSet::new());
            for (pod, count) in pods.clone().filter(|(_, count)| *count > 0) {
                for volume in pod.volumes.iter().filter(|volume| volume.driver == *driver) {
                    match &volume.shared_as {
                        Some(name) => drop(shared.insert(name)),
                        None => own += i64::from(count),
                    }
                }
            }
            (i64::from(limit) - own - shared.len() as i64).max(0)
        });
        let mut room: Amounts = resources.chain(slots).collect();
        room.combine(&self.ceiling, i64::min);
        room
    }

    pub fn free_on(&self, node: &Node) -> Amounts {
        let residents = node.residents.iter().map(|group| (&*group.pod, group.count));
        self.room(
            |name| node.free.get(name),
            |driver| node.attach_limits.get(driver).copied(),
            residents,
        )
    }

    /// A dimension's name for people.
    pub fn name(&self, dimension: usize) -> String {
        match self.resources.get(dimension) {
            Some(resource) => (*resource).to_owned(),
            None => format!("{} attachments", self.drivers[dimension - self.resources.len()]),
        }
    }

    pub fn quantity(&self, dimension: usize, amount: i64) -> Quantity {
        quantity(self.resources.get(dimension).unwrap_or(&""), amount)
    }
}
