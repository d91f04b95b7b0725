//! What people do to the cluster.

use dovetail_api::labels;
use serde_json::json;

use super::app::{App, Kind, Rule};
use super::scenario::POOL;
use super::store::{CLAIMS, NODES, POOLS, this_second};
use super::views::{Pod, second};
use super::world::World;

/// How long an operator watches a budget hold up a deleted node.
const OPERATOR_SECONDS: i64 = 120;

impl World {
    /// One second's worth of a storm.
    pub fn churn(&mut self) {
        let app = self.any_app();
        if self.dice.f32() < self.scenario.arrival_rate {
            self.scale(app, app.replicas + 1);
        }
        let app = self.any_app();
        match self.dice.u16(..400) {
            0..20 if app.is_service() => {
                let replicas = self.dice.usize(..=self.scenario.most_replicas);
                self.scale(app, replicas);
            }
            20..23 => self.halve_services(),
            23..27 if app.is_service() => {
                self.scenario.apps[app.index].revision += 1;
                self.ledger.disturb(app.index);
                self.note(format_args!("{} is rolled out", app.name()));
            }
            27..31 => self.delete_node(),
            31..34 => {
                let Some(machine) = self.dice.choice(self.machines.iter_mut()) else { return };
                machine.is_alive = false;
                let id = machine.instance.provider_id.clone();
                self.note(format_args!("{id} dies"));
                self.ledger.condemn(id);
            }
            34..36 => self.edit_template(),
            36..39 => {
                self.webhook_refuses_until = this_second() + self.dice.i64(5..90);
                self.note("a webhook starts to refuse evictions");
            }
            39 => {
                let Some(node) = self.dice.choice(self.store.nodes.keys()).cloned() else { return };
                let label = json!({labels::EXCLUDE_FROM_LOAD_BALANCERS: "true"});
                self.store.merge(NODES, &node, json!({"metadata": {"labels": label}}));
                self.note(format_args!("a user takes {node} out of load balancers"));
            }
            _ => {}
        }
    }

    /// Gives most storms a move to break into.
    pub fn provoke_moves(&mut self) {
        match self.dice.u8(..4) {
            0 | 1 => self.halve_services(),
            2 => self.edit_template(),
            _ => {}
        }
    }

    fn halve_services(&mut self) {
        let services = self.scenario.apps.clone().into_iter().filter(App::is_service);
        services.for_each(|app| self.scale(app, app.replicas.div_ceil(2)));
    }

    fn edit_template(&mut self) {
        self.ledger.editions.push(this_second());
        let edition = self.ledger.editions.len().to_string();
        let template = json!({"metadata": {"labels": {"edition": edition}}});
        self.store.merge(POOLS, POOL, json!({"spec": {"template": template}}));
        self.note("the pool's template is edited");
    }

    fn any_app(&mut self) -> App {
        self.scenario.apps[self.dice.usize(..self.scenario.apps.len())]
    }

    fn scale(&mut self, app: App, replicas: usize) {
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
        if let Some((resource, _)) = app.manifest() {
            self.store.merge(resource, &app.name(), json!({"spec": {"replicas": replicas}}));
        } else if matches!(app.kind, Kind::Bare { .. }) {
            self.create_pod(app.pod(app.revision));
        }
    }

    fn delete_node(&mut self) {
        let (resource, part) = if self.dice.bool() { (CLAIMS, "status") } else { (NODES, "spec") };
        let names = self
            .store
            .names(resource, |one| resource == CLAIMS || one[part]["providerID"].is_string());
        let Some(name) = self.dice.choice(names) else { return };
        let deleted = self.store.delete(resource, &name);
        self.ledger.condemn(deleted[part]["providerID"].as_str().unwrap_or(&name).into());
        self.note(format_args!("a user deletes {name}"));
    }

    /// A budget can hold up for ever a node that a user has deleted. That user then deletes the pod.
    pub fn unblock_drains(&mut self) {
        let is_overdue = |pod: &Pod| {
            let node = self.store.node_of(pod).filter(|node| node.is_deleted);
            node.is_some_and(|node| {
                let since = second(
                    &self.store.get(NODES, &node.name).unwrap()["metadata"]["deletionTimestamp"],
                );
                self.ledger.is_condemned(node) && this_second() >= since.unwrap() + OPERATOR_SECONDS
            })
        };
        for pod in self.store.pods_where(|pod| is_overdue(pod) && self.is_held_by_budget(pod)) {
            self.delete_pod(&pod, "its budget holds up a node that a user has deleted");
        }
    }
}
