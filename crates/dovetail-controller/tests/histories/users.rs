//! What people do to the cluster.

use dovetail_api::labels;
use dovetail_sim::world::resource::{BUDGETS, JOBS, NODE_CLAIMS, NODE_POOLS, NODES};
use dovetail_sim::world::{Key, Pod, World};
use serde_json::json;

use super::app::{App, Kind, Rule};
use super::clock::{self, this_second};
use super::cloud::{cloud, unmanaged_node};
use super::judge::Judge;
use super::scenario::POOL;
use super::views::second;

/// How long an operator watches a budget hold up a deleted node.
const OPERATOR_SECONDS: i64 = 120;

impl Judge {
    /// The cluster as the scenario begins.
    pub fn set_up(&mut self) -> World {
        let mut world = World::new(cloud(), clock::now(), self.dice.u64(..));
        world.store.create(NODE_POOLS, self.scenario.pool());
        for app in self.scenario.apps.clone() {
            let budget = app.budget_manifest().map(|budget| (BUDGETS, budget));
            let objects = app.storage().into_iter().flatten().chain(app.manifest()).chain(budget);
            objects.for_each(|(resource, object)| drop(world.store.create(resource, object)));
            if matches!(app.kind, Kind::Bare { .. }) {
                (0..app.replicas).for_each(|_| world.create_pod(app.bare_pod(), self));
            }
        }
        for (index, cpus) in self.scenario.unmanaged.iter().enumerate() {
            world.store.create(NODES, unmanaged_node(index, *cpus));
        }
        world
    }

    /// One second's worth of a storm.
    pub fn churn(&mut self, world: &mut World) {
        let app = self.any_app();
        if self.dice.f32() < self.scenario.arrival_rate {
            self.scale(world, app, app.replicas + 1);
        }
        let app = self.any_app();
        match self.dice.u16(..400) {
            0..20 if app.is_service() => {
                let replicas = self.dice.usize(..=self.scenario.most_replicas);
                self.scale(world, app, replicas);
            }
            20..23 => self.halve_services(world),
            23..27 if app.is_service() => {
                self.scenario.apps[app.index].revision += 1;
                let (resource, edited) = self.scenario.apps[app.index].manifest().unwrap();
                world.store.merge(resource, &app.key(), &json!({"spec": edited["spec"]}));
                self.ledger.disturb(app.index);
                self.note(format_args!("{} is rolled out", app.name()));
            }
            27..31 => self.delete_node(world),
            31..34 => {
                let Some(id) = self.dice.choice(world.machines.keys()).cloned() else { return };
                world.kill(&id);
                self.note(format_args!("{id} dies"));
                self.ledger.condemn(id);
            }
            34..36 => self.edit_template(world),
            36..39 => {
                self.webhook_refuses_until = this_second() + self.dice.i64(5..90);
                self.note("a webhook starts to refuse evictions");
            }
            39 => {
                let Some(node) = self.dice.choice(world.store.nodes()) else { return };
                let node = Key::cluster(&node.name);
                let label = json!({labels::EXCLUDE_FROM_LOAD_BALANCERS: "true"});
                world.store.merge(NODES, &node, &json!({"metadata": {"labels": label}}));
                self.note(format_args!("a user takes {node} out of load balancers"));
            }
            _ => {}
        }
    }

    /// Gives most storms a move to break into.
    pub fn provoke_moves(&mut self, world: &mut World) {
        match self.dice.u8(..4) {
            0 | 1 => self.halve_services(world),
            2 => self.edit_template(world),
            _ => {}
        }
    }

    fn halve_services(&mut self, world: &mut World) {
        let services = self.scenario.apps.clone().into_iter().filter(App::is_service);
        services.for_each(|app| self.scale(world, app, app.replicas.div_ceil(2)));
    }

    fn edit_template(&mut self, world: &mut World) {
        self.ledger.editions.push(this_second());
        let edition = self.ledger.editions.len().to_string();
        let template = json!({"metadata": {"labels": {"edition": edition}}});
        world.store.merge(
            NODE_POOLS,
            &Key::cluster(POOL),
            &json!({"spec": {"template": template}}),
        );
        self.note("the pool's template is edited");
    }

    fn any_app(&mut self) -> App {
        self.scenario.apps[self.dice.usize(..self.scenario.apps.len())]
    }

    fn scale(&mut self, world: &mut World, app: App, replicas: usize) {
        let most = match (app.kind, app.rule) {
            (Kind::DaemonSet, _) => 0,
            (_, Some(Rule::Volume(_))) => 1,
            _ => self.scenario.most_replicas * 3 / 2,
        };
        if replicas == app.replicas || replicas > most {
            return;
        }
        let app = App { replicas, ..app };
        self.scenario.apps[app.index] = app;
        self.ledger.disturb(app.index);
        self.note(format_args!("{} is scaled to {replicas}", app.name()));
        let Some((resource, _)) = app.manifest() else {
            return world.create_pod(app.bare_pod(), self);
        };
        let spec = match world.store.get(JOBS, &app.key()) {
            Some(job) => json!({"completions": job["spec"]["completions"].as_u64().unwrap() + 1}),
            None => json!({"replicas": replicas}),
        };
        world.store.merge(resource, &app.key(), &json!({"spec": spec}));
    }

    fn delete_node(&mut self, world: &mut World) {
        let (resource, part) =
            if self.dice.bool() { (NODE_CLAIMS, "status") } else { (NODES, "spec") };
        let managed = world
            .store
            .all(resource)
            .filter(|one| resource == NODE_CLAIMS || one[part]["providerID"].is_string());
        let Some(key) = self.dice.choice(Vec::from_iter(managed.map(Key::of))) else { return };
        let deleted = world.store.delete(resource, &key).unwrap();
        self.ledger.condemn(deleted[part]["providerID"].as_str().unwrap_or(&key.name).into());
        self.note(format_args!("a user deletes {key}"));
    }

    /// A budget can hold up for ever a node that a user has deleted. That user then deletes the pod.
    pub fn unblock_drains(&mut self, world: &mut World) {
        let is_overdue = |pod: &Pod| {
            let node = world.store.node_of(pod).filter(|node| node.is_deleted);
            node.is_some_and(|node| {
                let since = second(
                    &world.store.get(NODES, &Key::cluster(&node.name)).unwrap()["metadata"]["deletionTimestamp"],
                );
                self.ledger.is_condemned(node) && this_second() >= since.unwrap() + OPERATOR_SECONDS
            })
        };
        let held = world.store.pods().filter(|pod| is_overdue(pod) && world.is_held_by_budget(pod));
        for pod in Vec::from_iter(held.cloned()) {
            world.delete_pod(&pod, "its budget holds up a node that a user has deleted", self);
        }
    }
}
