//! What must be so, judged from the world alone and with none of the planner's code.

use serde_json::Value;

use super::app::{App, Budget};
use super::cloud::SIZES;
use super::scenario::Scenario;
use super::scheduler::fit;
use super::store::{CLAIMS, NODES, PODS, is_deleted, is_true, name, text};
use super::views::{Node, Pod, cpus};
use super::world::World;

macro_rules! require {
    ($holds:expr, $($violation:tt)*) => {
        if !$holds {
            return Err(format!($($violation)*));
        }
    };
}
pub(super) use require;

impl World {
    /// The claims that count against the pool's limits. As in Karpenter, a node that is deleted or
    /// being replaced does not, or a full pool could never replace one.
    fn counted(&self) -> impl Iterator<Item = &Value> + Clone {
        self.store.all(CLAIMS).filter(|claim| {
            let is_own =
                |node: &&Value| node["spec"]["providerID"] == claim["status"]["providerID"];
            let mut objects = self.store.all(NODES).filter(is_own).chain([*claim]);
            !objects.any(is_deleted) && !is_true(claim, "DisruptionReason")
        })
    }

    fn check_limits<'a>(&self, claims: impl Iterator<Item = &'a Value>) -> Result<(), String> {
        let (nodes, cpus) = claims.fold((0, 0), |(nodes, sum), it| (nodes + 1, sum + cpus(it)));
        let Scenario { cpu_limit, node_limit, .. } = self.scenario;
        require!(cpu_limit.is_none_or(|most| cpus <= most), "the CPU limit is exceeded");
        require!(node_limit.is_none_or(|most| nodes <= most), "the node limit is exceeded");
        Ok(())
    }

    /// What must hold at every step.
    pub fn check_safety(&mut self) -> Result<(), String> {
        self.ledger.violation.clone().map_or(Ok(()), Err)?;
        if self.check_limits(self.counted()).is_err() {
            // Removing either a kept node or its replacement would take pods down for good.
            self.check_limits(self.counted().filter(|it| !self.ledger.kept.contains(name(it))))?;
            self.ledger.tally.overruns = 1;
        }
        let (scenario, claims) = (&self.scenario, self.store.all(CLAIMS));
        let all = claims.clone().count();
        require!(scenario.node_cap.is_none_or(|most| all <= most), "the node cap is exceeded");
        // As in Karpenter, a drained node leaves the budget once its machine is terminating.
        let disrupted = claims.filter(|claim| {
            is_true(claim, "DisruptionReason") && !is_true(claim, "InstanceTerminating")
        });
        require!(disrupted.count() <= scenario.budget, "the disruption budget is exceeded");
        Ok(())
    }

    /// What must come to hold once the faults have stopped.
    pub fn check_rest(&self) -> Result<(), String> {
        let (claims, nodes) = (self.store.all(CLAIMS), self.store.all(NODES));
        for instance in self.live_machines() {
            // A claim's second machine is one that it does not name.
            let id = instance.provider_id.as_str();
            let owners = claims.clone().filter(|claim| claim["status"]["providerID"] == id);
            require!(owners.count() == 1, "machine {id} is orphaned");
        }
        for object in claims.clone().chain(nodes.clone()) {
            require!(!is_deleted(object), "{} is stuck on its finalizer", name(object));
        }
        for claim in claims {
            let is_sound =
                is_true(claim, "Ready") && self.is_alive(text(&claim["status"]["providerID"]));
            require!(is_sound, "claim {} has no working machine", name(claim));
        }
        for node in self.store.nodes.values().filter(|node| node.is_managed()) {
            let name = &node.name;
            require!(self.is_alive(&node.provider_id), "{name} has outlived its machine");
            require!(node.taints.is_empty(), "{name} is left cordoned, held or tainted");
            let is_balanced = node.exclusion.as_deref().is_none_or(|value| value == "true");
            require!(is_balanced, "{name} is left out of load balancers");
            require!(!self.could_replace(node), "{name} has drifted, and is not replaced");
        }
        for pod in self.store.pods.values().filter(|pod| pod.is_active() && pod.home.is_none()) {
            let (name, labels) =
                (&pod.name, &self.store.get(PODS, &pod.name).unwrap()["metadata"]["labels"]);
            let is_owned = pod.has_controller
                && pod.revision.is_some()
                && labels["dovetail/released"].is_null();
            require!(
                is_owned || !self.app(pod).is_service(),
                "pod {name} is left over from a surge"
            );
            require!(pod.is_ready || pod.node.is_none(), "pod {name} is not Ready");
            require!(
                pod.is_ready || !self.could_launch_for(pod),
                "pod {name} is schedulable and unplaced"
            );
        }
        Ok(())
    }

    fn could_launch_for(&self, pod: &Pod) -> bool {
        let scenario = &self.scenario;
        let (nodes, used) = (self.counted().count(), self.counted().map(cpus).sum::<i64>());
        let is_allowed = |size: i64| scenario.cpu_limit.is_none_or(|most| used + size <= most);
        let pods: Vec<App> = scenario.daemons().copied().chain([self.app(pod)]).collect();
        scenario.node_limit.iter().chain(&scenario.node_cap).all(|most| nodes < *most)
            && SIZES.iter().any(|size| is_allowed(*size) && fit(pods.iter().copied(), *size))
    }

    /// Whether a node has drifted, and neither a limit nor a budget need keep it. A budget of one
    /// available pod does not keep a lone replica that can be doubled.
    fn could_replace(&self, node: &Node) -> bool {
        let is_kept = |pod: &Pod| {
            let app = self.app(pod);
            let is_lone = app.replicas == 1 && app.budget == Some(Budget::MinAvailable(1));
            pod.is_on(&node.name) && self.is_held_by_budget(pod) && !(is_lone && app.can_double())
        };
        !self.scenario.has_limits()
            && self.drifted_at(node).is_some()
            && self.store.pods_where(is_kept).is_empty()
    }
}
