//! What must be so, judged from the world alone and with none of the planner's code.

use dovetail_sim::world::resource::{NODE_CLAIMS, NODES};
use dovetail_sim::world::{Node, Pod, World, has_condition, is_deleted};
use serde_json::Value;

use super::app::{App, Budget};
use super::cloud::{SIZES, fit};
use super::judge::Judge;
use super::scenario::Scenario;
use super::views::{cpus, exclusion, is_managed, name, text};

macro_rules! require {
    ($holds:expr, $($violation:tt)*) => {
        if !$holds {
            return Err(format!($($violation)*));
        }
    };
}
pub(super) use require;

/// The claims that count against the pool's limits. As in Karpenter, a node that is deleted or
/// being replaced does not, or a full pool could never replace one.
fn counted(world: &World) -> impl Iterator<Item = &Value> + Clone {
    world.store.all(NODE_CLAIMS).filter(|claim| {
        let is_own = |node: &&Value| node["spec"]["providerID"] == claim["status"]["providerID"];
        let mut objects = world.store.all(NODES).filter(is_own).chain([*claim]);
        !objects.any(is_deleted) && !has_condition(claim, "DisruptionReason")
    })
}

impl Judge {
    fn check_limits<'a>(&self, claims: impl Iterator<Item = &'a Value>) -> Result<(), String> {
        let (nodes, cpus) = claims.fold((0, 0), |(nodes, sum), it| (nodes + 1, sum + cpus(it)));
        let Scenario { cpu_limit, node_limit, .. } = self.scenario;
        require!(cpu_limit.is_none_or(|most| cpus <= most), "the CPU limit is exceeded");
        require!(node_limit.is_none_or(|most| nodes <= most), "the node limit is exceeded");
        Ok(())
    }

    /// What must hold at every step.
    pub fn check_safety(&mut self, world: &World) -> Result<(), String> {
        self.ledger.violation.clone().map_or(Ok(()), Err)?;
        if self.check_limits(counted(world)).is_err() {
            // Removing either a kept node or its replacement would take pods down for good.
            self.check_limits(counted(world).filter(|it| !self.ledger.kept.contains(name(it))))?;
            self.ledger.tally.overruns = 1;
        }
        let (scenario, claims) = (&self.scenario, world.store.all(NODE_CLAIMS));
        let all = claims.clone().count();
        require!(scenario.node_cap.is_none_or(|most| all <= most), "the node cap is exceeded");
        // As in Karpenter, a drained node leaves the budget once its machine is terminating, or
        // its Node has gone.
        let disrupted = claims.filter(|claim| {
            has_condition(claim, "DisruptionReason")
                && !has_condition(claim, "InstanceTerminating")
                && world.store.nodes().any(|node| claim["status"]["providerID"] == node.provider_id)
        });
        require!(disrupted.count() <= scenario.budget, "the disruption budget is exceeded");
        Ok(())
    }

    /// What must come to hold once the faults have stopped.
    pub fn check_rest(&self, world: &World) -> Result<(), String> {
        let (claims, nodes) = (world.store.all(NODE_CLAIMS), world.store.all(NODES));
        for instance in world.live_machines() {
            // A claim's second machine is one that it does not name.
            let id = instance.provider_id.as_str();
            let owners = claims.clone().filter(|claim| claim["status"]["providerID"] == id);
            require!(owners.count() == 1, "machine {id} is orphaned");
        }
        for object in claims.clone().chain(nodes.clone()) {
            require!(!is_deleted(object), "{} is stuck on its finalizer", name(object));
        }
        for claim in claims {
            let is_sound = has_condition(claim, "Ready")
                && world.is_alive(text(&claim["status"]["providerID"]));
            require!(is_sound, "claim {} has no working machine", name(claim));
        }
        for node in world.store.nodes().filter(|node| is_managed(node)) {
            let name = &node.name;
            require!(world.is_alive(&node.provider_id), "{name} has outlived its machine");
            require!(node.taints.is_empty(), "{name} is left cordoned, held or tainted");
            let is_balanced = exclusion(node).is_none_or(|value| value == "true");
            require!(is_balanced, "{name} is left out of load balancers");
            require!(!self.could_replace(world, node), "{name} has drifted, and is not replaced");
        }
        for pod in world.store.pods().filter(|pod| pod.is_active() && !pod.is_daemon()) {
            let name = &pod.key;
            let is_owned = pod.has_controller
                && pod.revision.is_some()
                && !pod.labels.contains_key("dovetail/released");
            require!(
                is_owned || !self.app(pod).is_service(),
                "pod {name} is left over from a surge"
            );
            require!(pod.deletion_cost == 0, "pod {name} is left with a deletion cost");
            require!(pod.is_ready || pod.node.is_none(), "pod {name} is not Ready");
            require!(
                pod.is_ready || !self.could_launch_for(world, pod),
                "pod {name} is schedulable and unplaced"
            );
        }
        Ok(())
    }

    fn could_launch_for(&self, world: &World, pod: &Pod) -> bool {
        let scenario = &self.scenario;
        let (nodes, used) = (counted(world).count(), counted(world).map(cpus).sum::<i64>());
        let is_allowed = |size: i64| scenario.cpu_limit.is_none_or(|most| used + size <= most);
        let pods: Vec<App> = scenario.daemons().copied().chain([self.app(pod)]).collect();
        scenario.node_limit.iter().chain(&scenario.node_cap).all(|most| nodes < *most)
            && SIZES.iter().any(|size| is_allowed(*size) && fit(&pods, *size))
    }

    /// Whether a node has drifted, and neither a limit nor a budget need keep it. A budget of one
    /// available pod does not keep a lone replica that can be doubled.
    fn could_replace(&self, world: &World, node: &Node) -> bool {
        let is_kept = |pod: &Pod| {
            let app = self.app(pod);
            let is_lone = app.replicas == 1 && app.budget == Some(Budget::MinAvailable(1));
            pod.is_on(&node.name) && world.is_held_by_budget(pod) && !(is_lone && app.can_double())
        };
        !self.scenario.has_limits()
            && self.drifted_at(world, node).is_some()
            && !world.store.pods().any(|pod| is_kept(pod))
    }
}
