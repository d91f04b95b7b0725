//! Buying for the pods to come, in a pool where they trickle in.
//!
//! A node that just fits each trickle makes a fleet of small nodes. Each loses room to its kubelet,
//! to its daemons and to a remainder that no pod fits. Larger nodes lose less that way, but there is
//! always about one being filled and one being emptied. The best size makes the sum least.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dovetail_api::labels::CAPACITY_TYPE;
use dovetail_resources::{CPU, MEMORY, Quantity, Resources};
use dovetail_solver::Decimal;

use super::{Decision, Launch, Provisioner};
use crate::cluster::{Cluster, Machine, PodRecord, amounts};
use crate::fit::NodeRoom;
use crate::pricing::{InstanceTypes, PriceList};

/// The sizes to choose from, in processors. Larger nodes save next to nothing, and take more pods
/// with them when they fail.
const SIZES: [f64; 6] = [2.0, 4.0, 8.0, 16.0, 32.0, 48.0];
/// How many nodes' worth of room stands idle in those that are being filled or emptied.
const IDLE_NODES: f64 = 1.5;
/// The latest so many pods stand for those to come.
const SAMPLE: usize = 256;
/// A type is large enough with this share of the size, since some of it is never allocatable.
const NEAR_ENOUGH: f64 = 0.8;
/// The scheduler does not sort pods by their need for memory, so a pool strands processors unless it
/// has this much more for each than its pods ask for. Until then, its new nodes must make up for it.
const MEMORY_MARGIN: f64 = 1.12;
/// The cheapest such type may cost this many times its share of the pool's cost.
const ROUNDING: f64 = 2.0;
/// Room ahead is bought only while a pool's limits would hold this many more such nodes.
const SPARE_NODES: u64 = 4;

/// The least that a new node of some pool should hold.
struct MinSize {
    allocatable: Resources,
    /// The most that it is worth paying an hour for room that no pod needs yet.
    allowance: Decimal,
}

/// Whether more pods like this one would fill the rest of a node.
fn fills_nodes(pod: &PodRecord) -> bool {
    let needs_device = pod.requests().iter().any(|(name, _)| name.contains('/'));
    let repels = pod.profile.has_host_ports || pod.profile.terms.iter().any(|term| term.repels);
    pod.is_workload() && cores(pod.requests()) > 0.0 && !needs_device && !repels
}

fn machines<'a>(cluster: &'a Cluster, pool: &'a str) -> impl Iterator<Item = Machine<'a>> {
    cluster.machines.iter().filter(move |it| it.counts_against(pool) && !it.is_leaving())
}

/// The processors that nodes of one size take for each that the pods request, as first fit packs
/// them. A pod that is too large counts as a node of its own and a wasted one.
fn expansion(pods: &[f64], size: f64, overhead: f64) -> f64 {
    let mut rooms: Vec<f64> = Vec::new();
    for pod in pods {
        match rooms.iter_mut().find(|room| **room >= *pod) {
            Some(room) => *room -= pod,
            None => rooms.push(size - overhead - pod),
        }
    }
    let taken = rooms.iter().map(|room| if *room < 0.0 { 2.0 * size - room } else { size });
    (taken.sum::<f64>() - rooms.last().map_or(0.0, |last| last.max(0.0))) / pods.iter().sum::<f64>()
}

fn cores(resources: &Resources) -> f64 {
    resources.get(CPU).millis() as f64 / 1000.0
}

fn memory_per_core(resources: &Resources) -> f64 {
    resources.get(MEMORY).millis() as f64 / cores(resources)
}

impl MinSize {
    fn of<'a>(pool: &'a str, cluster: &'a Cluster, prices: &PriceList<'a>) -> Option<Self> {
        let (mut pods, mut overhead, mut nodes, mut cost) = (Vec::new(), 0.0, 0.0, Decimal::ZERO);
        let mut room = Resources::new();
        for machine in machines(cluster, pool) {
            let allocatable = machine.allocatable();
            room += &allocatable;
            if machine.starting().is_some() {
                continue;
            }
            let bound = cluster.pods_on(machine.name());
            pods.extend(bound.clone().filter(|pod| fills_nodes(pod)));
            overhead += cores(&machine.capacity()) - cores(&allocatable);
            overhead +=
                bound.filter(|it| !it.owner.can_move()).map(|it| cores(it.requests())).sum::<f64>();
            cost = cost.saturating_add(prices.of(machine).unwrap_or_default());
            nodes += 1.0;
        }
        let mut requested = Resources::new();
        pods.iter().for_each(|pod| requested += pod.requests());
        let total = Some(cores(&requested)).filter(|total| *total >= SIZES[0])?;
        pods.sort_unstable_by_key(|pod| (Reverse(pod.created), &pod.name));
        let sample: Vec<_> = pods.iter().take(SAMPLE).map(|pod| cores(pod.requests())).collect();
        let wastes = SIZES.map(|size| {
            (expansion(&sample, size, overhead / nodes) + IDLE_NODES * size / total, size)
        });
        let (_, size) = wastes.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let share = size / total;
        let part = |name, near_enough: f64| {
            Quantity::from_millis(
                (requested.get(name).millis() as f64 * share * near_enough) as i64,
            )
        };
        let is_short = memory_per_core(&room) < memory_per_core(&requested) * MEMORY_MARGIN;
        let memory = part(MEMORY, if is_short { 1.0 } else { NEAR_ENOUGH });
        let allocatable = Resources::new().with(CPU, part(CPU, NEAR_ENOUGH)).with(MEMORY, memory);

        let mut needed = allocatable.times(SPARE_NODES);
        needed += &cluster.pool_usage(pool);
        let limits = amounts(cluster.pool(pool)?.spec.as_ref()?.limits.as_ref());
        let is_affordable = |name| !limits.contains(name) || needed.get(name) <= limits.get(name);
        let allowance = cost.saturating_mul(Decimal::try_from(share * ROUNDING).ok()?);
        [CPU, MEMORY].into_iter().all(is_affordable).then_some(Self { allocatable, allowance })
    }
}

impl Provisioner {
    fn min_sizes<'a>(
        &'a self,
        cluster: &'a Cluster,
        instance_types: &'a InstanceTypes,
    ) -> BTreeMap<&'a str, MinSize> {
        let prices = PriceList::new(cluster, instance_types);
        let pools = self.busy_pools.iter().map(String::as_str);
        pools.filter_map(|pool| Some((pool, MinSize::of(pool, cluster, &prices)?))).collect()
    }

    fn with_min_sizes(&self, sizes: &BTreeMap<&str, MinSize>) -> Self {
        let each = sizes.iter().map(|(pool, size)| ((*pool).to_owned(), size.allocatable.clone()));
        Self { min_allocatable: each.collect(), ..self.clone() }
    }

    /// The same provisioner, for which the small types of some busy pools are a last resort.
    pub(crate) fn buying_ahead(
        &self,
        cluster: &Cluster,
        instance_types: &InstanceTypes,
        in_pool: impl Fn(&str) -> bool,
    ) -> Self {
        let mut sizes = self.min_sizes(cluster, instance_types);
        sizes.retain(|pool, _| in_pool(pool));
        self.with_min_sizes(&sizes)
    }

    /// A decision with larger nodes than the `tight` one, if that is likely to pay.
    pub(super) fn roomier_than(
        &self,
        tight: &Decision,
        cluster: &Cluster,
        instance_types: &InstanceTypes,
    ) -> Option<Decision> {
        tight.launches().find(|launch| self.busy_pools.contains(launch.pool()))?;
        let mut sizes = self.min_sizes(cluster, instance_types);
        sizes.retain(|pool, size| {
            let mut own = tight.launches().filter(|launch| launch.pool() == *pool);
            own.any(|launch| !size.allocatable.fits_in(launch.instance_type().allocatable()))
                && lacks_only_room(pool, tight, cluster)
        });
        let allowance =
            sizes.values().map(|size| size.allowance).reduce(Decimal::saturating_add)?;
        let roomy = self.with_min_sizes(&sizes).decide_for(cluster, instance_types, |_| true);
        let is_alike = sources(&roomy) == sources(tight)
            && roomy.assignments().len() == tight.assignments().len()
            && roomy.launches().all(|launch| !launch.instance_type().is_last_resort());
        (is_alike && roomy.plan().cost() - tight.plan().cost() <= allowance).then_some(roomy)
    }
}

/// Whether the pods that a pool buys for would have used spare room, and so the next will.
fn lacks_only_room(pool: &str, decision: &Decision, cluster: &Cluster) -> bool {
    let own = decision.launches().filter(|launch| launch.pool() == pool);
    let pods = own.flat_map(Launch::pods).filter_map(|name| cluster.pods.get(name));
    let pods: BTreeMap<_, _> = pods.map(|pod| (pod.shape, pod)).collect();
    let is_given = |it: &Machine<'_>| decision.existing().iter().any(|one| one.name == it.name());
    let has_space = |machine| {
        let room = NodeRoom::of(machine, cluster);
        pods.values().any(|pod| room.has_space_for(&pod.profile.base))
    };
    pods.values().any(|pod| fills_nodes(pod))
        && !machines(cluster, pool).filter(|machine| !is_given(machine)).any(has_space)
}

/// The pools and the capacity types that a decision buys from.
fn sources(decision: &Decision) -> BTreeSet<(&str, Option<&String>)> {
    decision.launches().map(|it| (it.pool(), it.offering().labels().get(CAPACITY_TYPE))).collect()
}
