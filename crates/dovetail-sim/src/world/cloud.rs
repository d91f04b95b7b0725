//! A cloud that sells what its catalogs list, and knows how long each machine ran.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::{LabelRules, NodeClaim};
use dovetail_cloud::{
    Catalog, ClassKind, ClassState, CloudError, Instance, LaunchError, Provider, choices,
};
use dovetail_solver::{InstanceType, Labels};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{Event, Hooks, Link, World};

/// What a world's cloud sells.
#[derive(Clone, Debug)]
pub struct Cloud {
    class: ClassKind,
    catalogs: Arc<BTreeMap<String, Catalog>>,
    label_rules: LabelRules,
    join_seconds: Range<u64>,
}

impl Cloud {
    /// With a catalog for each class of this kind, by name. Machines join in 30 to 60 seconds.
    pub fn new(class: ClassKind, catalogs: BTreeMap<String, Catalog>) -> Self {
        let (catalogs, label_rules) = (Arc::new(catalogs), LabelRules::default());
        Self { class, catalogs, label_rules, join_seconds: 30..61 }
    }

    /// The labels that its nodes carry.
    pub fn with_label_rules(mut self, rules: LabelRules) -> Self {
        self.label_rules = rules;
        self
    }

    /// From how many seconds each machine's time to join is drawn.
    pub fn with_join_seconds(mut self, seconds: Range<u64>) -> Self {
        self.join_seconds = seconds.start..seconds.end.max(seconds.start.saturating_add(1));
        self
    }

    fn catalog(&self, class: &str) -> Result<&Catalog, CloudError> {
        let missing = || CloudError::new("NodeClassNotFound", format!("there is no class {class}"));
        self.catalogs.get(class).ok_or_else(missing)
    }
}

/// A machine that has been launched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// As the cloud describes it.
    pub instance: Instance,
    /// Its own labels and those of its claim.
    pub labels: Labels,
    /// When it was terminated, or died.
    pub ended_at: Option<Timestamp>,
    /// The name of its node.
    pub node: String,
}

impl World {
    /// The machines that are running.
    pub fn live_machines(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.machines.values().filter(|it| it.ended_at.is_none()).map(|machine| &machine.instance)
    }

    /// Whether the machine with this provider ID is running.
    pub fn is_alive(&self, provider_id: &str) -> bool {
        self.machines.get(provider_id).is_some_and(|machine| machine.ended_at.is_none())
    }

    /// Ends a machine. Its node stays behind, and stops being Ready.
    pub fn kill(&mut self, provider_id: &str) {
        if let Some(machine) = self.machines.get_mut(provider_id) {
            machine.ended_at.get_or_insert(self.store.now());
            self.store.queues.kubelet_nodes.insert(machine.node.clone());
        }
    }

    fn launch(
        &mut self,
        claim: &NodeClaim,
        types: &[InstanceType],
        hooks: &mut dyn Hooks,
    ) -> Result<Instance, LaunchError> {
        let own = self.live_machines().find(|it| it.claim_uid == claim.metadata.uid);
        if let Some(instance) = own.filter(|_| !hooks.launches_twice()) {
            return Ok(instance.clone());
        }
        let mut offerings = choices(claim, types)?;
        hooks.filter_offerings(&mut offerings);
        let sold_out = || LaunchError::InsufficientCapacity("sold out".into());
        let (choice, serial) = (offerings.first().ok_or_else(sold_out)?, self.machines.len());
        let instance = Instance::launched(format!("sim://{serial}"), claim, choice, self.now());
        let mut labels = instance.labels.clone();
        labels.extend(claim.labels().clone());
        let machine = Machine {
            instance: instance.clone(),
            labels,
            ended_at: None,
            node: format!("node-{serial}"),
        };
        let delay = Duration::from_secs(self.rng.u64(self.cloud.join_seconds.clone()));
        if let Some(delay) = hooks.join_delay(delay) {
            self.kubelets.boot(&machine, claim, self.store.now() + delay);
        }
        self.machines.insert(instance.provider_id.clone(), machine);
        Ok(instance)
    }
}

fn unanswered() -> CloudError {
    CloudError::new("InternalError", "the cloud did not answer")
}

impl Link {
    async fn launch_from(
        &self,
        claim: &NodeClaim,
        types: Arc<[InstanceType]>,
    ) -> Result<Instance, LaunchError> {
        let (description, claim) = (format!("launch {}", claim.name_any()), claim.clone());
        let reply =
            self.call(description, true, move |world, hooks| world.launch(&claim, &types, hooks));
        reply.await.ok_or_else(unanswered)?
    }
}

impl Provider for Link {
    fn class_kind(&self) -> ClassKind {
        self.cloud.class
    }

    fn label_rules(&self) -> LabelRules {
        self.cloud.label_rules.clone()
    }

    async fn class_state(&self, class: &str) -> ClassState {
        if self.cloud.catalogs.contains_key(class) {
            ClassState::Ready
        } else {
            ClassState::Missing
        }
    }

    async fn catalog(&self, class: &str) -> Result<Catalog, CloudError> {
        self.cloud.catalog(class).cloned()
    }

    async fn launch(&self, claim: &NodeClaim) -> Result<Instance, LaunchError> {
        let catalog = self.cloud.catalog(&claim.spec.node_class_ref.name)?;
        self.launch_from(claim, Arc::clone(catalog.instance_types())).await
    }

    async fn launch_among(
        &self,
        claim: &NodeClaim,
        instance_types: &[InstanceType],
    ) -> Result<Instance, LaunchError> {
        self.launch_from(claim, instance_types.into()).await
    }

    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        let id = provider_id.to_owned();
        let reply = self.call(format!("describe {id}"), false, move |world, _| {
            world.machines.get(&id).filter(|_| world.is_alive(&id)).map(|it| it.instance.clone())
        });
        reply.await.ok_or_else(unanswered)
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        let reply = self.call("describe all".into(), false, |world, hooks| {
            let mut machines = world.live_machines().cloned().collect();
            hooks.filter_machines(&mut machines);
            machines
        });
        reply.await.ok_or_else(unanswered)
    }

    async fn terminate(&self, provider_id: &str) -> Result<(), CloudError> {
        let id = provider_id.to_owned();
        let reply = self.call(format!("terminate {id}"), true, move |world, hooks| {
            if world.is_alive(&id) {
                hooks.observe(world, Event::Terminated(&id));
                world.kill(&id);
            }
        });
        reply.await.ok_or_else(unanswered)
    }
}
