//! Faults put in on purpose, to show that the invariants can fail.

use dovetail_api::labels;
use serde_json::Value;

use super::app::TEMPLATE_HASH;
use super::store::{NODES, PODS, is_deleted};
use crate::Settings;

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
    /// It never gives a pod back to its ReplicaSet.
    KeepsReleasedPods,
    /// It moves Jobs like any other pod.
    IgnoresWork,
    /// It leaves nodes in load balancers.
    KeepsLoadBalancers,
}

impl Planted {
    pub fn configure(self, settings: &mut Settings) {
        match self {
            Self::HoldsNoElection => settings.election = None,
            Self::IgnoresReadiness => settings.safety.wait_for_ready = false,
            Self::NeverSurges => settings.safety.surge_lone_replicas = false,
            Self::IgnoresWork => settings.safety.protect_work = false,
            _ => {}
        }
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
            (Self::KeepsReleasedPods, PODS) if old["labels"][TEMPLATE_HASH].is_null() => {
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
    pub fn disguise(pod: &mut Value, serial: usize) {
        let owner = pod.pointer_mut("/metadata/ownerReferences/0");
        if let Some(owner) = owner.filter(|owner| owner["kind"] == "ReplicaSet") {
            let name = format!("only{serial}-{}", owner["name"].as_str().unwrap());
            (owner["name"], owner["uid"]) = (name.clone().into(), name.into());
        }
    }
}
