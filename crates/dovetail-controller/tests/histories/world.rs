//! Everything outside the controller.

use std::collections::BTreeMap;
use std::fmt::Display;

use fastrand::Rng;

use super::app::App;
use super::cloud::Machine;
use super::ledger::Ledger;
use super::planted::Planted;
use super::scenario::Scenario;
use super::server::Watch;
use super::store::{BUDGETS, NODES, POOLS, Store};
use super::views::Pod;
use super::{clock, kubelet};

pub(super) struct World {
    pub dice: Rng,
    pub scenario: Scenario,
    pub planted: Option<Planted>,
    pub is_stormy: bool,
    pub store: Store,
    pub watches: Vec<Watch>,
    pub machines: Vec<Machine>,
    /// The size of each ReplicaSet, by app and revision.
    pub replica_sets: BTreeMap<(usize, u32), usize>,
    /// Until this second, a webhook refuses every eviction.
    pub webhook_refuses_until: i64,
    pub ledger: Ledger,
    pub trace: Vec<String>,
}

impl World {
    pub fn new(seed: u64, planted: Option<Planted>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut dice);
        let mut store = Store::default();
        store.create(POOLS, scenario.pool());
        for app in &scenario.apps {
            let budget = app.budget_manifest().map(|budget| (BUDGETS, budget));
            let objects = app.storage().into_iter().flatten().chain(app.manifest()).chain(budget);
            objects.for_each(|(resource, object)| drop(store.create(resource, object)));
        }
        for (index, cpus) in scenario.unmanaged.iter().enumerate() {
            store.create(NODES, kubelet::unmanaged_node(index, *cpus));
        }
        let mut world = Self {
            dice,
            planted,
            is_stormy: false,
            store,
            watches: Vec::new(),
            machines: Vec::new(),
            replica_sets: BTreeMap::new(),
            webhook_refuses_until: 0,
            ledger: Ledger::new(scenario.apps.len()),
            trace: vec![format!("{scenario:?}")],
            scenario,
        };
        world.start_bare_pods();
        world
    }

    /// Gives each part of Kubernetes one turn.
    pub fn tick(&mut self) {
        self.run_kubelets();
        self.collect_garbage();
        self.run_workloads();
        self.schedule();
        self.update_budgets();
        self.unblock_drains();
        self.audit(Self::audit_placement);
    }

    pub fn app(&self, pod: &Pod) -> App {
        self.scenario.apps[pod.app]
    }

    pub fn note(&mut self, what: impl Display) {
        self.trace.push(format!("{} {what}", clock::now().strftime("%M:%S%.3f")));
    }
}
