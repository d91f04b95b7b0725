//! Whether a move that was decided a while ago still holds.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_api::NodePool;
use dovetail_solver::Decimal;
use jiff::Timestamp;

use super::blockers::Blockers;
use super::eligibility::policy;
use super::{BlockedReason, Cause, Destination, Move, Retired, budget};
use crate::cluster::{Cluster, Machine, NodeRoom, PodName, Shape};

impl Destination {
    pub(super) fn machine<'a>(&self, cluster: &'a Cluster) -> Option<Machine<'a>> {
        match self {
            Self::Node(name) => cluster.machines.by_node_name(name),
            Self::Claim(name) => cluster.machines.by_claim_name(name),
            Self::Replacement(_) => None,
        }
    }
}

impl Move {
    /// Records the claims that were created for the replacements, in order.
    pub fn name_replacements(&mut self, claims: &[String]) {
        for transfer in &mut self.transfers {
            if let Destination::Replacement(index) = transfer.to
                && let Some(claim) = claims.get(index)
            {
                transfer.to = Destination::Claim(claim.clone());
            }
        }
    }

    /// The room that the move needs, for
    /// [`Provisioner::with_reservations`](crate::provisioning::Provisioner::with_reservations).
    pub fn reservations(&self, cluster: &Cluster) -> BTreeMap<String, Vec<Shape>> {
        let mut reservations = BTreeMap::<String, Vec<Shape>>::new();
        for transfer in &self.transfers {
            if let Some(machine) = transfer.to.machine(cluster) {
                reservations
                    .entry(machine.lasting_name().to_owned())
                    .or_default()
                    .push(transfer.shape);
            }
        }
        reservations
    }

    /// The nodes that may no longer go, each with the reason. Ask before the first eviction.
    pub fn recheck(&self, cluster: &Cluster, now: Timestamp) -> Vec<(String, String)> {
        let planned: BTreeSet<&PodName> = self.transfers.iter().map(|one| &one.pod).collect();
        let mut blockers = Blockers::new(cluster, now);
        let mut rooms = BTreeMap::new();
        let mut spared = Vec::new();
        for retired in &self.retired {
            // A static node's pods have no planned place, so one more makes no difference.
            let is_planned = !cluster.pool(&retired.pool).is_some_and(NodePool::is_static);
            let objection = change_of_mind(retired, cluster, &mut blockers, now)
                .or_else(|| newcomer(&retired.node, cluster, &planned).filter(|_| is_planned))
                .or_else(|| self.take_room(retired, cluster, &mut rooms).err());
            spared.extend(objection.map(|why| (retired.node.clone(), why)));
        }
        // The replacements are paid for whichever nodes go.
        let mut rest = self.clone();
        spared.iter().for_each(|(node, _)| rest.exclude_node(node));
        if self.cause == Cause::Underutilized && rest.saving() <= Decimal::ZERO {
            let why = "without the other nodes of its move, nothing would be saved";
            spared.extend(rest.retired.into_iter().map(|one| (one.node, why.to_owned())));
        }
        spared
    }

    /// Takes the room that one node's pods need from their destinations, or else none of it.
    fn take_room<'m, 'c>(
        &'m self,
        retired: &Retired,
        cluster: &'c Cluster,
        rooms: &mut BTreeMap<&'m Destination, NodeRoom<'c>>,
    ) -> Result<(), String> {
        let mut left = rooms.clone();
        for transfer in self.transfers.iter().filter(|transfer| transfer.from == retired.node) {
            let pod = cluster.pods.get(&transfer.pod).filter(|pod| pod.is_workload());
            let Some(pod) = pod.filter(|_| !matches!(transfer.to, Destination::Replacement(_)))
            else {
                continue;
            };
            let machine = transfer.to.machine(cluster).filter(|machine| !machine.is_leaving());
            let machine =
                machine.ok_or_else(|| format!("the node planned for pod {} is gone", pod.name))?;
            let room = left.entry(&transfer.to).or_insert_with(|| NodeRoom::of(machine, cluster));
            if !room.take(pod) {
                return Err(format!("node {} no longer takes pod {}", machine.name(), pod.name));
            }
        }
        *rooms = left;
        Ok(())
    }
}

/// What has changed since the decision that says the node should not go, wherever its pods are.
pub(super) fn change_of_mind<'a>(
    retired: &Retired,
    cluster: &'a Cluster,
    blockers: &mut Blockers<'a>,
    now: Timestamp,
) -> Option<String> {
    let machine = cluster.machines.by_node_name(&retired.node);
    let claim = |machine: &Machine<'a>| machine.claim.map(|claim| &*claim.name);
    let Some(machine) = machine.filter(|machine| claim(machine) == retired.claim.as_deref()) else {
        return Some("it is gone".to_owned());
    };
    let has_drifted = machine.claim.is_some_and(|claim| claim.disruption.drifted_since.is_some());
    if retired.cause == Cause::Drifted && !has_drifted {
        return Some("it is no longer drifted".to_owned());
    }
    let spec =
        policy(cluster.pool(&retired.pool).and_then(|pool| pool.spec.as_ref()), retired.cause);
    // The move's own nodes use up the budget, so only one that allows nothing at all stops it.
    let by_pool = spec.and_then(|spec| {
        budget::left(&spec.disruption.budgets, retired.cause.budget_reason(), (1, 0), now)
    });
    let by_node = machine.node.filter(|node| node.protected).map(|_| BlockedReason::NodeProtected);
    // A PodDisruptionBudget that is used up for the moment only slows the drain.
    let by_pod = blockers.of_node(&retired.node).filter(|why| {
        !matches!(why, BlockedReason::PodBudget(..)) && !retired.cause.overrides_pods(machine)
    });
    by_pool.err().or(by_node).or(by_pod).map(|reason| reason.to_string())
}

fn newcomer(node: &str, cluster: &Cluster, planned: &BTreeSet<&PodName>) -> Option<String> {
    let mut pods = cluster.pods.on_node(node).pods.iter().filter(|pod| pod.is_workload());
    let newcomer = pods.find(|pod| !planned.contains(&pod.name))?;
    Some(format!("pod {} has arrived since the move was planned", newcomer.name))
}
