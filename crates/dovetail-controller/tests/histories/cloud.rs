//! A cloud that sells three sizes of machine, at the same prices in three zones.

use std::sync::LazyLock;
use std::time::Duration;

use dovetail_api::{NodeClaim, labels};
use dovetail_cloud::{Catalog, ClassKind, CloudError, Instance, LaunchError, Provider, choices};
use dovetail_solver::{Decimal, InstanceType, Resources};
use jiff::Timestamp;
use kube::ResourceExt;

use super::clock;
use super::network::Link;
use super::planted::Planted;
use super::world::World;

pub(super) const CLASS: ClassKind = ClassKind::new("example.com", "Class");
/// Each has 4 GiB for each processor, and all of it is allocatable.
pub(super) const SIZES: [i64; 3] = [2, 4, 8];
pub(super) const PODS_PER_NODE: usize = 20;
pub(super) const ZONES: [&str; 3] = ["a", "b", "c"];

/// A larger machine is slightly cheaper than two of half its size.
pub(super) fn cents_an_hour(cpus: i64) -> i64 {
    cpus * 5 + 1
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let types = SIZES.map(|cpus| {
        let (name, memory) = (format!("x{cpus}"), format!("{}Gi", cpus * 4));
        let size =
            [("cpu", cpus.to_string()), ("memory", memory), ("pods", PODS_PER_NODE.to_string())];
        let price = Decimal::new(cents_an_hour(cpus), 2);
        InstanceType::new(&name, Resources::parse(size).unwrap())
            .with_labels([(labels::INSTANCE_TYPE, &name)])
            .with_offerings(ZONES.map(|zone| Catalog::offering(zone, "on-demand", price)))
    });
    Catalog::new("test", "USD", types.to_vec())
});

pub(super) struct Machine {
    pub instance: Instance,
    pub is_alive: bool,
    /// When its Node will appear, unless it has, or never will.
    pub joins_at: Option<Timestamp>,
}

impl World {
    pub fn live_machines(&self) -> impl Iterator<Item = &Instance> + Clone {
        self.machines.iter().filter(|machine| machine.is_alive).map(|machine| &machine.instance)
    }

    fn launch(&mut self, claim: &NodeClaim) -> Result<Instance, LaunchError> {
        // A second machine breaks the provider's contract, but another autoscaler leaves such ones.
        let forgets = self.is_stormy && self.dice.u8(..4) == 0;
        let own = self.live_machines().find(|instance| instance.claim_uid == claim.uid());
        if let Some(instance) = own.filter(|_| !forgets) {
            return Ok(instance.clone());
        }
        let mut choices = choices(claim, CATALOG.instance_types())?;
        choices.retain(|_| !self.is_stormy || self.dice.u8(..6) > 0);
        let sold_out = || LaunchError::InsufficientCapacity("sold out".into());
        let (id, now) = (format!("test://{}", self.machines.len()), clock::now());
        let instance = Instance::launched(id, claim, choices.first().ok_or_else(sold_out)?, now);
        let joins = !self.is_stormy || self.dice.u8(..100) > 0;
        let joins_at = joins.then(|| now + Duration::from_secs(self.dice.u64(..12)));
        self.machines.push(Machine { instance: instance.clone(), is_alive: true, joins_at });
        Ok(instance)
    }

    fn terminate(&mut self, id: &str) {
        self.audit(|world| world.audit_termination(id));
        let doomed = self.machines.iter_mut().filter(|one| one.instance.provider_id == id);
        doomed.for_each(|machine| machine.is_alive = false);
    }

    /// In a storm, a listing misses some machines.
    fn list(&mut self) -> Vec<Instance> {
        let mut all: Vec<_> = self.live_machines().cloned().collect();
        all.retain(|_| !self.is_stormy || self.dice.u8(..5) > 0);
        all.retain(|_| self.planted != Some(Planted::ListsNoMachines));
        all
    }
}

fn unanswered() -> CloudError {
    CloudError::new("InternalError", "the cloud did not answer")
}

impl Provider for Link {
    fn class_kind(&self) -> ClassKind {
        CLASS
    }

    async fn catalog(&self, _class: &str) -> Result<Catalog, CloudError> {
        Ok(CATALOG.clone())
    }

    async fn launch(&self, claim: &NodeClaim) -> Result<Instance, LaunchError> {
        let (description, claim) = (format!("launch {}", claim.name_any()), claim.clone());
        let reply = self.call(description, true, move |world| world.launch(&claim));
        reply.await.ok_or_else(unanswered)?
    }

    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        let id = provider_id.to_owned();
        let reply = self.call(format!("describe {id}"), false, move |world| {
            world.live_machines().find(|instance| instance.provider_id == id).cloned()
        });
        reply.await.ok_or_else(unanswered)
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        self.call("describe all".into(), false, World::list).await.ok_or_else(unanswered)
    }

    async fn terminate(&self, provider_id: &str) -> Result<(), CloudError> {
        let id = provider_id.to_owned();
        let reply = self.call(format!("terminate {id}"), true, move |world| world.terminate(&id));
        reply.await.ok_or_else(unanswered)
    }
}
