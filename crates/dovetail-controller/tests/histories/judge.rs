//! What a history adds to the world: its scenario, its faults, and the record of who did what.

use std::fmt::Display;
use std::time::Duration;

use dovetail_cloud::{Choice, Instance};
use dovetail_sim::world::resource::{NODE_CLAIMS, NODES, PODS};
use dovetail_sim::world::{Event, Hooks, Key, Pod, World};
use fastrand::Rng;
use serde_json::Value;

use super::app::App;
use super::clock::{self, this_second};
use super::ledger::Ledger;
use super::planted::Planted;
use super::scenario::Scenario;
use super::views::app_index;

pub(super) struct Judge {
    pub dice: Rng,
    pub scenario: Scenario,
    pub planted: Option<Planted>,
    pub is_stormy: bool,
    /// Until this second, a webhook refuses every eviction.
    pub webhook_refuses_until: i64,
    pub ledger: Ledger,
    pub trace: Vec<String>,
}

impl Judge {
    pub fn new(seed: u64, planted: Option<Planted>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut dice);
        let (ledger, trace) = (Ledger::new(scenario.apps.len()), vec![format!("{scenario:?}")]);
        Self { dice, scenario, planted, is_stormy: false, webhook_refuses_until: 0, ledger, trace }
    }

    pub fn app(&self, pod: &Pod) -> App {
        self.scenario.apps[app_index(pod)]
    }

    pub fn note(&mut self, what: impl Display) {
        self.trace.push(format!("{} {what}", clock::now().strftime("%M:%S%.3f")));
    }

    /// Runs a check, and keeps the history's first violation.
    pub fn audit(&mut self, check: impl FnOnce(&mut Self) -> Result<(), String>) {
        if let Err(violation) = check(self) {
            self.ledger.violation.get_or_insert(violation);
        }
    }

    fn storm_strikes(&mut self, one_in: u8) -> bool {
        self.is_stormy && self.dice.u8(..one_in) == 0
    }
}

impl Hooks for Judge {
    fn observe(&mut self, world: &World, event: Event<'_>) {
        match event {
            Event::Created(pod) => self.ledger.record_birth(pod),
            Event::Bound { pod, node, diverted_from } => {
                self.note(format_args!("{} is bound to {}", pod.key, node.name));
                self.ledger.record_binding(pod, node, diverted_from);
            }
            Event::Ready(pod) => {
                self.note(format_args!("{} is Ready", pod.key));
                self.ledger.credit(app_index(pod));
            }
            Event::Unreachable(pod) => self.ledger.disturb(app_index(pod)),
            Event::Succeeded(pod) => {
                let app = &mut self.scenario.apps[app_index(pod)];
                app.replicas = app.replicas.saturating_sub(1);
                self.ledger.last_churn = this_second();
            }
            Event::Preempted(_) => self.ledger.tally.preemptions += 1,
            Event::Deleted(pod, why) => {
                self.note(format_args!("{} is deleted: {why}", pod.key));
                self.ledger.disturb(app_index(pod));
            }
            Event::Evicted(pod) => {
                self.note(format_args!("{} is taken down", pod.key));
                self.audit(|judge| judge.audit_eviction(world, pod));
            }
            Event::OverBudget(pod) => drop(self.ledger.blocked.insert(pod.serial)),
            Event::Terminated(id) => self.audit(|judge| judge.audit_termination(world, id)),
        }
    }

    fn admit_pod(&mut self, world: &World, pod: &mut Value) {
        if self.planted == Some(Planted::SeesNoSiblings) {
            Planted::disguise(pod, world.store.version());
        }
    }

    fn admit_edit(&mut self, world: &World, resource: &str, edited: &mut Value) {
        let stored = world.store.get(resource, &Key::of(edited)).unwrap();
        if let Some(planted) = self.planted {
            planted.tamper(resource, stored, edited);
        }
        match resource {
            NODES => self.audit(|judge| judge.audit_node_edit(world, edited)),
            NODE_CLAIMS => self.record_claim_edit(world, stored, edited),
            PODS => self.audit(|judge| judge.audit_pod_edit(world, edited)),
            _ => {}
        }
    }

    fn admit_eviction(&mut self, world: &World, pod: &Pod) -> Result<(), (u16, &'static str)> {
        let is_kept = self.planted == Some(Planted::KeepsReleasedPods) && pod.revision.is_none();
        if !is_kept && this_second() < self.webhook_refuses_until {
            let code = [400, 403, 429, 500][self.dice.usize(..4)];
            return Err((code, "admission webhook \"guard.example.com\" denied the request"));
        }
        if is_kept || (!world.is_held_by_budget(pod) && self.storm_strikes(8)) {
            return Err((429, "TooManyRequests"));
        }
        Ok(())
    }

    fn filter_objects(&mut self, is_metadata_only: bool, objects: &mut Vec<Value>) {
        if is_metadata_only && self.planted == Some(Planted::TrustsItsCache) {
            objects.clear();
        }
    }

    fn filter_machines(&mut self, machines: &mut Vec<Instance>) {
        machines
            .retain(|_| !self.storm_strikes(5) && self.planted != Some(Planted::ListsNoMachines));
    }

    fn filter_offerings(&mut self, offerings: &mut Vec<Choice<'_>>) {
        offerings.retain(|_| !self.storm_strikes(6));
    }

    /// That breaks the provider's contract, but another autoscaler leaves such machines.
    fn launches_twice(&mut self) -> bool {
        self.storm_strikes(4)
    }

    fn join_delay(&mut self, drawn: Duration) -> Option<Duration> {
        (!self.storm_strikes(100)).then_some(drawn)
    }
}
