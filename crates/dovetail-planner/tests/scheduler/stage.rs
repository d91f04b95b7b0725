//! A world as it is once its planned nodes have joined, with the pods still to bind.

use std::collections::BTreeMap;

use dovetail_api::{
    NodeClaim,
    labels::{HOSTNAME, ZONE},
};
use dovetail_cloud::{Choice, choices};
use dovetail_planner::{
    cluster::PodName,
    provisioning::{Decision, Launch},
};
use dovetail_solver::{Labels, Resources, Target, verify::verify};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, PersistentVolumeClaim, Pod, Taint, TopologySpreadConstraint},
    storage::v1::CSINode,
};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    Outcome,
    dice::{Dice, object},
    fixtures::{DRIVER, DRIVER_ZONE},
    world::World,
};

/// An existing or a planned node.
#[derive(Clone, Default)]
pub struct Machine {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub attach_limit: Option<u32>,
    pub is_cordoned: bool,
}

impl Machine {
    pub fn launched(name: String, claim: &NodeClaim, choice: Choice) -> Self {
        Self {
            name,
            labels: choice.labels().into_iter().chain(claim.labels().clone()).collect(),
            taints: claim.spec.taints.clone().unwrap_or_default(),
            allocatable: choice.instance_type.allocatable().clone(),
            attach_limit: choice.instance_type.attach_limit(DRIVER),
            is_cordoned: false,
        }
    }

    pub fn node(&self) -> Node {
        let mut labels = self.labels.clone();
        labels.insert(HOSTNAME.into(), self.name.clone());
        labels.extend(self.labels.get(ZONE).map(|zone| (DRIVER_ZONE.into(), zone.clone())));
        let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        let taints = self.taints.iter().cloned().chain(self.is_cordoned.then(|| object(cordon)));
        object(json!({
            "metadata": {"name": self.name, "labels": labels},
            "spec": {
                "providerID": self.name,
                "taints": Vec::from_iter(taints),
                "unschedulable": self.is_cordoned,
            },
            "status": {
                "capacity": self.allocatable,
                "allocatable": self.allocatable,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }))
    }

    pub fn csi_node(&self) -> Option<CSINode> {
        let allocatable = json!({"count": self.attach_limit?});
        Some(object(json!({
            "metadata": {"name": self.name},
            "spec": {"drivers": [{"name": DRIVER, "nodeID": self.name, "allocatable": allocatable}]},
        })))
    }

    /// The pods that these sets run here. Generated sets tolerate every taint or none.
    pub fn daemon_pods(&self, sets: &[DaemonSet]) -> Vec<Pod> {
        let is_tainted = self.taints.iter().any(|taint| taint.effect != "PreferNoSchedule");
        let pod = |set: &DaemonSet| {
            let template = &set.spec.as_ref()?.template;
            let mut spec = template.spec.clone()?;
            let mut wanted = spec.node_selector.iter().flatten();
            let runs_here = wanted.all(|(key, value)| self.labels.get(key) == Some(value))
                && (!is_tainted || spec.tolerations.is_some());
            spec.node_name = Some(self.name.clone());
            let name = set.name_any();
            let pod = json!({
                "metadata": {
                    "name": format!("{}-{name}", self.name),
                    "namespace": set.namespace(),
                    "labels": template.metadata.as_ref()?.labels,
                    "ownerReferences": [{
                        "apiVersion": "apps/v1", "kind": "DaemonSet",
                        "name": name, "uid": name, "controller": true,
                    }],
                },
                "spec": spec,
            });
            runs_here.then(|| object(pod))
        };
        sets.iter().filter_map(pod).collect()
    }
}

#[derive(Default)]
pub struct Stage {
    pub machines: Vec<Machine>,
    pub unbound_claims: Vec<PersistentVolumeClaim>,
    pub running: Vec<Pod>,
    /// Each planned pod with its node's name, in the plan's order.
    pub placements: Vec<(Pod, String)>,
    /// Pods that no node should take once the others are bound, each with the planner's reason.
    pub left_out: Vec<(Pod, String)>,
}

impl Stage {
    /// Even seeds launch what the plan chose. Odd ones launch anything that each NodeClaim allows,
    /// as a provider may when capacity is short.
    pub fn new(world: &World, decision: &Decision) -> Outcome<Self> {
        verify(decision.problem(), decision.plan())
            .map_err(|violation| format!("seed {}: {violation}", world.seed))?;
        let mut fallback = (world.seed % 2 == 1).then(|| Dice::new(!world.seed));
        let (mut machines, mut running) = (world.machines.clone(), world.running.clone());
        for (index, launch) in decision.launches().enumerate() {
            let machine = launched(world, &launch, new_node_name(index), fallback.as_mut())?;
            running.extend(machine.daemon_pods(&world.daemon_sets));
            machines.push(machine);
        }
        let pods: BTreeMap<_, _> =
            world.pending.iter().map(|pod| (PodName::of(pod), pod)).collect();
        let placements = decision.assignments().map(|assignment| {
            let node = match assignment.target {
                Target::Existing(node) => decision.problem().node(node).name().to_owned(),
                Target::New(index) => new_node_name(index),
            };
            (pods[&assignment.pod].clone(), node)
        });
        // A larger node than planned has room to spare, and the solver is stricter on spread than
        // the scheduler is. Either may rightly find a place for a pod that was left out.
        let left_out = (decision.unplanned().iter().filter(|_| fallback.is_none()))
            .filter_map(|group| Some((pods[group.pods.first()?].clone(), group.reason.to_string())))
            .filter(|(pod, _)| spreads(pod).next().is_none() && !shares_a_claim(pod, world));
        Ok(Self {
            machines,
            unbound_claims: world.unbound_claims.clone(),
            running,
            placements: placements.collect(),
            left_out: left_out.collect(),
        })
    }
}

/// A pod's required spreads.
pub fn spreads(pod: &Pod) -> impl Iterator<Item = &TopologySpreadConstraint> {
    let all = pod.spec.iter().flat_map(|spec| &spec.topology_spread_constraints).flatten();
    all.filter(|spread| spread.when_unsatisfiable == "DoNotSchedule")
}

/// The scheduler binds such a pod to any node, even one to which its volume cannot be attached.
fn shares_a_claim(pod: &Pod, world: &World) -> bool {
    let claims = |pod: &Pod| -> Vec<_> {
        let volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
        let sources = volumes.filter_map(|volume| volume.persistent_volume_claim.as_ref());
        sources.map(|source| (pod.namespace(), source.claim_name.clone())).collect()
    };
    let others = world.running.iter().chain(&world.pending).filter(|other| *other != pod);
    others.flat_map(claims).any(|claim| claims(pod).contains(&claim))
}

fn new_node_name(index: usize) -> String {
    format!("new-{index}")
}

fn launched(
    world: &World,
    launch: &Launch,
    name: String,
    fallback: Option<&mut Dice>,
) -> Outcome<Machine> {
    let claim = launch.node_claim();
    let choice = match fallback {
        Some(dice) => dice.pick(&choices(&claim, &world.instance_types)?),
        None => Choice::new(launch.instance_type(), launch.offering()),
    };
    Ok(Machine::launched(name, &claim, choice))
}
