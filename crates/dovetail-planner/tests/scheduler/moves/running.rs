//! A random running cluster that changes as its moves are carried out.

use std::collections::BTreeMap;

use dovetail_api::{
    NodeClaim,
    labels::{INITIALIZED, ZONE},
};
use dovetail_planner::{
    cluster::{Cluster, PodName},
    disruption::{Assessment, Disruptor},
};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod, PodStatus},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    Outcome,
    dice::{Dice, object},
    drop_anti_affinity,
    fixtures::ZONES,
    stage::{Machine, Stage},
    world::World,
};

const LONG_AGO: &str = "2025-01-01T00:00:00Z";

/// What the planner is not told of, so that Kubernetes has something to catch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlindSpot {
    Budgets,
    AntiAffinity,
}

/// The cluster as the planner sees it.
pub struct Running {
    pub world: World,
    pub cluster: Cluster,
    /// Those that pools own.
    pub machines: BTreeMap<String, Machine>,
    pub pods: BTreeMap<PodName, Pod>,
    pub budgets: Vec<PodDisruptionBudget>,
    pub now: Timestamp,
    blind_spot: Option<BlindSpot>,
}

pub fn status(is_ready: bool) -> Option<PodStatus> {
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    Some(object(json!({"phase": "Running", "conditions": [ready]})))
}

fn claim(machine: &Machine, has_drifted: bool) -> NodeClaim {
    let holding = ["Initialized"].into_iter().chain(has_drifted.then_some("Drifted"));
    let conditions = holding.map(|type_| {
        json!({"type": type_, "status": "True", "reason": type_, "message": "", "lastTransitionTime": Timestamp::UNIX_EPOCH})
    });
    object(json!({
        "metadata": {"name": machine.name, "labels": machine.labels},
        "spec": {
            "nodeClassRef": {"group": "example.com", "kind": "NodeClass", "name": "default"},
            "requirements": [],
        },
        "status": {"providerID": machine.name, "conditions": Vec::from_iter(conditions)},
    }))
}

impl Running {
    pub fn draw(seed: u64, blind_spot: Option<BlindSpot>) -> Outcome<Self> {
        let (mut world, dice) = (World::draw(seed), &mut Dice::new(seed.rotate_left(32)));
        // Nothing provisions volumes here, so a pod that awaited one could never have run.
        world.unbound_claims.clear();
        for pod in &mut world.pending {
            let own = json!(pod.name_any());
            let volumes = pod.spec.iter_mut().flat_map(|spec| &mut spec.volumes);
            volumes.for_each(|all| {
                all.retain(|it| json!(it.persistent_volume_claim)["claimName"] != own)
            });
        }
        let stage = Stage::new(&world, &world.decide())?;
        world.pending.clear();
        let later = &mut Dice::new(!seed);
        let dropped_zone = later.maybe(20, |dice| dice.pick(&ZONES));
        for spec in world.pools.iter_mut().flat_map(|pool| &mut pool.spec) {
            let budgets = json!([{"nodes": later.pick(&["1", "100%", "100%"])}]);
            spec.disruption = object(json!({"consolidateAfter": "0s", "budgets": budgets}));
            let rule = |zone| object(json!({"key": ZONE, "operator": "NotIn", "values": [zone]}));
            spec.template.spec.requirements.extend(dropped_zone.map(rule));
        }
        let (cluster, now) = (world.cluster(), "2026-01-05T12:00:00Z".parse()?);
        let (machines, pods, budgets) = Default::default();
        let mut fleet = Self { world, cluster, machines, pods, budgets, now, blind_spot };

        for machine in stage.machines.into_iter().skip(fleet.world.machines.len()) {
            let is_outside = machine.labels.get(ZONE).map(String::as_str) == dropped_zone;
            fleet.add_machine(machine, dice.chance(25) || is_outside);
        }
        stage.running.into_iter().for_each(|pod| fleet.put(pod));
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for (mut pod, node) in stage.placements.into_iter().filter(|_| dice.chance(70)) {
            pod.spec.get_or_insert_default().node_name = Some(node);
            pod.status = later.chance(5).then(|| object(json!({"phase": "Pending"})));
            let workload = pod.name_any().rsplit_once('-').map(|(name, _)| name.to_owned());
            workloads.entry(workload.unwrap_or_default()).or_default().push(pod);
        }
        workloads.into_iter().for_each(|(name, pods)| fleet.add_workload(dice, &name, pods));
        Ok(fleet)
    }

    fn add_workload(&mut self, dice: &mut Dice, name: &str, pods: Vec<Pod>) {
        let metadata = json!({"name": name, "namespace": pods[0].namespace()});
        let selector = json!({"matchLabels": pods[0].labels()});
        let strategy = dice.pick(&["RollingUpdate", "RollingUpdate", "Recreate"]);
        let spec = json!({
            "replicas": pods.len(), "selector": selector, "strategy": {"type": strategy}, "template": {},
        });
        self.cluster.upsert(&object::<Deployment>(json!({"metadata": metadata, "spec": spec})));
        if dice.chance(40) {
            // Other kinds of limit need an owner to count from, and the control plane has none.
            let spec = json!({
                "selector": selector,
                "minAvailable": pods.len() - dice.pick(&[0, 1, 1, 1]),
                "unhealthyPodEvictionPolicy": dice.pick(&[None, Some("AlwaysAllow")]),
            });
            self.budgets.push(object(json!({"metadata": metadata, "spec": spec})));
        }
        let set = format!("{name}-v1");
        let owner = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true,
        });
        for mut pod in pods {
            pod.labels_mut().insert("pod-template-hash".into(), "v1".into());
            pod.metadata.owner_references = Some(vec![object(owner.clone())]);
            pod.metadata.creation_timestamp = Some(object(json!(LONG_AGO)));
            pod.status = pod.status.or(status(dice.chance(92)));
            self.put(pod);
        }
    }

    /// Adds an initialized node and its claim, both under the machine's name.
    pub fn add_machine(&mut self, mut machine: Machine, has_drifted: bool) {
        machine.labels.insert(INITIALIZED.into(), "true".into());
        self.cluster.upsert(&claim(&machine, has_drifted));
        self.cluster.upsert(&machine.node());
        machine.csi_node().iter().for_each(|it| self.cluster.upsert(it));
        self.machines.insert(machine.name.clone(), machine);
    }

    /// Removes a machine, and returns the pods that end with it.
    pub fn remove_machine(&mut self, name: &str) -> Vec<Pod> {
        self.machines.remove(name);
        self.cluster.remove_named::<NodeClaim>("", name);
        self.cluster.remove_named::<Node>("", name);
        let pods: Vec<_> = self.cluster.pods_on(name).map(|pod| pod.name().clone()).collect();
        pods.iter().filter_map(|pod| self.take(pod)).collect()
    }

    pub fn put(&mut self, pod: Pod) {
        let mut seen = pod.clone();
        if self.blind_spot == Some(BlindSpot::AntiAffinity) {
            seen.spec.iter_mut().for_each(drop_anti_affinity);
        }
        self.cluster.upsert(&seen);
        self.pods.insert(PodName::of(&pod), pod);
    }

    pub fn put_budget(&mut self, budget: &PodDisruptionBudget) {
        if self.blind_spot != Some(BlindSpot::Budgets) {
            self.cluster.upsert(budget);
        }
    }

    pub fn take(&mut self, name: &PodName) -> Option<Pod> {
        self.pods.remove(name).inspect(|pod| self.cluster.remove(pod))
    }

    /// How many bound pods a budget selects, and how many of those are Ready.
    pub fn census(&self, budget: &PodDisruptionBudget) -> (usize, usize) {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        let wanted = selector.into_iter().flat_map(|it| it.match_labels.iter().flatten());
        let selected = self.pods.values().filter(|pod| {
            pod.namespace() == budget.namespace()
                && pod.spec.iter().any(|spec| spec.node_name.is_some())
                && wanted.clone().all(|(key, value)| pod.labels().get(key) == Some(value))
        });
        (selected.clone().count(), selected.filter(|pod| pod.status == status(true)).count())
    }

    pub fn stage(&self) -> Stage {
        let machines = self.world.machines.iter().chain(self.machines.values()).cloned().collect();
        Stage { machines, running: self.pods.values().cloned().collect(), ..Stage::default() }
    }

    /// A line for each node and pod, and for the rules of each workload.
    pub fn describe(&self) -> Vec<String> {
        let (mut lines, mut rules) = (Vec::new(), BTreeMap::new());
        for Machine { name, labels, taints, .. } in self.stage().machines {
            lines.push(format!("node {name} {labels:?} {}", json!(taints)));
            for record in self.cluster.pods_on(&name) {
                let pod = &self.pods[record.name()];
                lines.push(format!(
                    "  pod {record} {:?} ready={}",
                    pod.labels(),
                    record.is_ready()
                ));
                let owner = pod.owner_references().first().map(|it| it.name.clone());
                rules.insert(owner.unwrap_or_else(|| pod.name_any()), json!(pod.spec));
            }
        }
        lines.extend(rules.iter().map(|(owner, spec)| format!("spec of {owner} {spec}")));
        lines
    }

    pub fn assess(&self) -> Assessment {
        let disruptor = Disruptor::new().with_spot_to_spot(true);
        disruptor.assess(&self.cluster, &self.world.catalogs(), self.now)
    }
}
