//! Setting up and watching the repacking of a fleet.

use anyhow::{Result, ensure};
use dovetail_api::conditions::{INITIALIZED, INSTANCE_TERMINATING};
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_planner::annotations::BLOCKED_CONDITION;
use dovetail_planner::{nodeclaim, steering};
use dovetail_testbed::Testbed;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use serde_json::{Value, json};

/// Checks one pool's budget, and every PodDisruptionBudget, each time it is asked.
pub struct BudgetChecker {
    budget_percent: usize,
    /// The most nodes since none was last disrupted: the budget of a move is set as it starts.
    nodes: usize,
    /// The most nodes that were seen disrupted at once.
    pub most_disrupted: usize,
}

impl BudgetChecker {
    /// For a pool whose budget is this share of its nodes.
    pub fn new(budget_percent: usize) -> Self {
        Self { budget_percent, nodes: 0, most_disrupted: 0 }
    }

    /// The claims, if no move is under way and each node stays for want of a saving.
    pub async fn check(&mut self, bed: &Testbed) -> Result<Option<Vec<NodeClaim>>> {
        // Claims are read last, so that a tainted node whose drain has since ended is known for one.
        let (nodes, claims) = (bed.list::<Node>().await?, bed.list::<NodeClaim>().await?);
        let is_counted =
            |claim: &&NodeClaim| claim.is_true(INITIALIZED) && !claim.is_true(INSTANCE_TERMINATING);
        let counted: Vec<_> =
            claims.iter().filter(is_counted).filter_map(NodeClaim::node_name).collect();
        let tainted = nodes.iter().filter(|node| nodeclaim::is_disrupted(node));
        let disrupted = tainted.filter(|node| counted.contains(&node.name_any().as_str())).count();
        self.nodes = counted.len().max(if disrupted == 0 { 0 } else { self.nodes });
        self.most_disrupted = self.most_disrupted.max(disrupted);
        let allowed = (self.nodes * self.budget_percent).div_ceil(100);
        ensure!(disrupted <= allowed, "{disrupted} of {} nodes are disrupted", self.nodes);
        for budget in bed.list::<PodDisruptionBudget>().await? {
            let holds =
                budget.status.iter().all(|status| status.current_healthy >= status.desired_healthy);
            ensure!(
                holds,
                "PodDisruptionBudget {} is exceeded: {:?}",
                budget.name_any(),
                budget.status
            );
        }

        let is_final = |claim: &NodeClaim| {
            let reason = claim.condition(BLOCKED_CONDITION).map(|blocked| blocked.reason.as_str());
            matches!(reason, Some("NoSaving" | "JustFilled" | "ReplicasTogether"))
        };
        let is_marked = |node: &Node| nodeclaim::is_disrupted(node) || steering::is_closed(node);
        Ok((claims.iter().all(is_final) && !nodes.iter().any(is_marked)).then_some(claims))
    }
}

/// How many evictions the API server has granted in namespace `default`.
pub fn evictions(bed: &Testbed) -> Result<usize> {
    let requests = bed.requests()?.into_iter();
    let granted =
        requests.filter(|request| request.resource == "pods/eviction" && request.code == 201);
    // Terminating a node also evicts its daemons, which moves nothing.
    Ok(granted.filter(|request| request.uri.contains("/namespaces/default/")).count())
}

/// Spreads every third Deployment over zones, and returns a PodDisruptionBudget for each of them all.
pub fn guard(deployments: &mut [Value]) -> Vec<Value> {
    let guard_one = |(index, deployment): (usize, &mut Value)| {
        let selector = deployment["spec"]["selector"].clone();
        if index % 3 == 0 {
            deployment["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([{
                "topologyKey": "topology.kubernetes.io/zone",
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": selector,
            }]);
        }
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": deployment["metadata"]["name"], "namespace": "default"},
            "spec": {"maxUnavailable": "10%", "selector": selector},
        })
    };
    deployments.iter_mut().enumerate().map(guard_one).collect()
}

/// Halves each Deployment, rounding up and down in turn.
pub fn halve(deployments: &mut [Value]) {
    let mut carried = 0;
    for deployment in deployments {
        let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(1) + carried;
        (deployment["spec"]["replicas"], carried) = ((replicas / 2).into(), replicas % 2);
    }
}
