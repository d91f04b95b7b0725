//! Faults put in on purpose, to show that the invariants can fail.

use dovetail_api::labels;
use dovetail_controller::Safety;
use dovetail_sim::world::is_deleted;
use dovetail_sim::world::resource::{NODES, PODS};
use serde_json::Value;

use super::app::{App, Kind};
use super::scenario::Scenario;

/// Each takes one of the controller's safeguards away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Planted {
    /// It plans without making sure that its cache shows every claim.
    TrustsItsCache,
    /// Garbage collection sees no machines.
    ListsNoMachines,
    /// It never takes its finalizer off a Node.
    KeepsNodeFinalizers,
    /// Every replica acts.
    HoldsNoElection,
    /// It steers with `NoSchedule` where it should only state a preference.
    ClosesNodesInService,
    /// Every pod seems to have an owner of its own.
    SeesNoSiblings,
    /// It does not wait for successors to be Ready.
    IgnoresReadiness,
    /// It evicts a lone replica before its successor has started.
    NeverSurges,
    /// It neither evicts a released pod, nor gives it back to its ReplicaSet.
    KeepsReleasedPods,
    /// It moves Jobs like any other pod.
    IgnoresWork,
    /// It leaves nodes in load balancers.
    KeepsLoadBalancers,
}

impl Planted {
    pub fn configure(self, safety: &mut Safety) {
        match self {
            Self::IgnoresReadiness => safety.wait_for_ready = false,
            Self::NeverSurges => safety.surge_lone_replicas = false,
            Self::IgnoresWork => safety.protect_work = false,
            _ => {}
        }
    }

    /// Whether a scenario is quick to play, and likely to show the fault.
    pub fn shows_in(self, scenario: &Scenario) -> bool {
        let has = |holds: fn(&App) -> bool| {
            scenario.starts_calm && !scenario.has_limits() && scenario.apps.iter().any(holds)
        };
        let is_likely = match self {
            Self::SeesNoSiblings => {
                has(|app| app.can_double() && app.replicas == 2 && app.rule.is_none())
            }
            Self::IgnoresReadiness => has(|app| app.is_service() && app.replicas > 2),
            Self::NeverSurges | Self::KeepsReleasedPods => {
                has(|app| app.can_double() && app.replicas <= 2)
            }
            Self::IgnoresWork => {
                has(|app| app.kind == Kind::Job { seconds: 3600 } && app.replicas > 0)
            }
            _ => true,
        };
        is_likely && scenario.apps.len() <= 4
    }

    /// Changes one of the controller's edits on its way to the store.
    pub fn tamper(self, resource: &str, stored: &Value, edited: &mut Value) {
        let [old, new] = [stored, edited].map(|object| &object["metadata"]);
        match (self, resource) {
            (Self::KeepsNodeFinalizers, NODES)
                if is_deleted(stored) && old["finalizers"] != new["finalizers"] =>
            {
                *edited = stored.clone();
            }
            (Self::KeepsReleasedPods, PODS) if old["labels"]["pod-template-hash"].is_null() => {
                edited["metadata"] = old.clone();
            }
            (Self::ClosesNodesInService, NODES) => {
                let taints = edited.pointer_mut("/spec/taints").and_then(Value::as_array_mut);
                taints
                    .into_iter()
                    .flatten()
                    .for_each(|taint| taint["effect"] = "NoSchedule".into());
            }
            (Self::KeepsLoadBalancers, NODES) => {
                let key = labels::EXCLUDE_FROM_LOAD_BALANCERS;
                if old["labels"][key].is_null() {
                    edited["metadata"]["labels"].as_object_mut().unwrap().remove(key);
                }
            }
            _ => {}
        }
    }

    /// Gives a new pod an owner that no other pod has.
    pub fn disguise(pod: &mut Value, serial: u64) {
        let owner = pod.pointer_mut("/metadata/ownerReferences/0");
        if let Some(owner) = owner.filter(|owner| owner["kind"] == "ReplicaSet") {
            let name = format!("only{serial}-{}", owner["name"].as_str().unwrap());
            (owner["name"], owner["uid"]) = (name.clone().into(), name.into());
        }
    }
}
