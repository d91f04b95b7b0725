//! The eviction API, and the PodDisruptionBudgets that it keeps to.

use serde_json::{Value, json};

use super::app::{App, Budget, GRACE_SECONDS};
use super::planted::Planted;
use super::server::status;
use super::store::{BUDGETS, this_second};
use super::views::Pod;
use super::world::World;

impl World {
    pub fn update_budgets(&mut self) {
        for app in &self.scenario.apps {
            let Some(budget) = app.budget else { continue };
            let pods = self.store.pods_where(|pod| pod.app == app.index);
            let healthy = pods.iter().filter(|pod| pod.is_serving()).count();
            let (expected, desired) = match budget {
                Budget::MinAvailable(least) => (pods.len(), least),
                // The scale is found through the pods' controllers.
                Budget::MaxUnavailable(_) if pods.iter().all(|pod| !pod.has_controller) => (0, 0),
                Budget::MaxUnavailable(most) => (app.replicas, app.replicas.saturating_sub(most)),
            };
            let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired) };
            let counts = [
                ("currentHealthy", healthy),
                ("desiredHealthy", desired),
                ("disruptionsAllowed", allowed),
                ("expectedPods", expected),
                ("observedGeneration", 1),
            ];
            let stored = self.budget_status(app).unwrap();
            if counts.iter().any(|(key, count)| stored[key] != *count) {
                self.store.merge(BUDGETS, &app.name(), json!({"status": Value::from_iter(counts)}));
            }
        }
    }

    fn budget_status(&self, app: &App) -> Option<&Value> {
        Some(&self.store.get(BUDGETS, &app.name())?["status"])
    }

    /// How many of its budget's disruptions the pod's eviction would take, and how many are left.
    fn charge(&self, pod: &Pod) -> Option<(u64, u64)> {
        let status = self.budget_status(&self.app(pod))?;
        let count = |key| status[key].as_u64().unwrap_or(0);
        // A pod that is not Ready may go while its budget is met without it.
        let is_met = (1..=count("currentHealthy")).contains(&count("desiredHealthy"));
        let is_free = pod.started.is_none() || !pod.is_active() || (!pod.is_ready && is_met);
        Some(((!is_free).into(), count("disruptionsAllowed")))
    }

    pub fn is_held_by_budget(&self, pod: &Pod) -> bool {
        self.charge(pod).is_some_and(|(charge, allowed)| charge > allowed)
    }

    pub fn evict(&mut self, name: &str) -> (u16, Value) {
        let pod = self.store.pods[name].clone();
        if self.planted == Some(Planted::KeepsReleasedPods) && pod.revision.is_none() {
            return status(429, "TooManyRequests");
        }
        if this_second() < self.webhook_refuses_until {
            let code = [400, 403, 429, 500][self.dice.usize(..4)];
            return status(code, "admission webhook \"guard.example.com\" denied the request");
        }
        if self.is_held_by_budget(&pod) {
            self.ledger.blocked.insert(pod.serial);
        }
        if self.is_held_by_budget(&pod) || (self.is_stormy && self.dice.u8(..8) == 0) {
            return status(429, "TooManyRequests");
        }
        if let Some((charge, allowed)) = self.charge(&pod) {
            let patch = json!({"status": {"disruptionsAllowed": allowed - charge}});
            self.store.merge(BUDGETS, &self.app(&pod).name(), patch);
        }
        self.take_down(name, GRACE_SECONDS);
        status(201, "Evicted")
    }

    /// Deletes a pod at the controller's request.
    pub fn take_down(&mut self, name: &str, grace: i64) -> Value {
        let pod = self.store.pods[name].clone();
        self.note(format_args!("{name} is taken down"));
        self.audit(|world| world.audit_eviction(&pod));
        self.store.delete_pod(name, grace)
    }
}
