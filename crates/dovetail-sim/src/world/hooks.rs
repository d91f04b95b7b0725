//! How a world's driver watches it, and interferes.

use std::time::Duration;

use dovetail_cloud::{Choice, Instance};
use serde_json::Value;

use super::{Node, Pod, World};

/// Something that happens to a pod or a machine. Unless it says otherwise, the store does not show
/// it yet.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The pod has been created.
    Created(&'a Pod),
    /// The scheduler binds the pod.
    Bound {
        /// The pod.
        pod: &'a Pod,
        /// Its node.
        node: &'a Node,
        /// The nodes that passed the filters, if only `PreferNoSchedule` taints made it this one.
        diverted_from: Option<&'a [&'a Node]>,
    },
    /// The pod becomes Ready.
    Ready(&'a Pod),
    /// The pod stops being Ready, because its machine has died.
    Unreachable(&'a Pod),
    /// The pod has run for its time.
    Succeeded(&'a Pod),
    /// The scheduler preempts the pod. [`Deleted`](Self::Deleted) follows.
    Preempted(&'a Pod),
    /// Kubernetes or a user deletes the pod, for this reason.
    Deleted(&'a Pod, &'a str),
    /// The autoscaler evicts or deletes the pod.
    Evicted(&'a Pod),
    /// The pod's budget refuses its eviction.
    OverBudget(&'a Pod),
    /// The autoscaler terminates the machine with this provider ID.
    Terminated(&'a str),
}

/// By default they change nothing.
#[expect(unused_variables, reason = "the names document the methods")]
pub trait Hooks {
    /// Is told of each event.
    fn observe(&mut self, world: &World, event: Event<'_>) {}

    /// May change a pod that is about to be created.
    fn admit_pod(&mut self, world: &World, pod: &mut Value) {}

    /// May change the autoscaler's edit of an object, before it is stored.
    fn admit_edit(&mut self, world: &World, resource: &str, edited: &mut Value) {}

    /// May refuse an eviction, with an HTTP status and a message.
    fn admit_eviction(&mut self, world: &World, pod: &Pod) -> Result<(), (u16, &'static str)> {
        Ok(())
    }

    /// May drop some of the objects that a list returns.
    fn filter_objects(&mut self, is_metadata_only: bool, objects: &mut Vec<Value>) {}

    /// May drop some of the machines that the cloud lists.
    fn filter_machines(&mut self, machines: &mut Vec<Instance>) {}

    /// May drop the offerings that are sold out, for one launch.
    fn filter_offerings(&mut self, offerings: &mut Vec<Choice<'_>>) {}

    /// Whether a launch overlooks the machine that its claim has already, and buys another.
    fn launches_twice(&mut self) -> bool {
        false
    }

    /// How long a new machine takes to join, if it ever does, given the world's own choice.
    fn join_delay(&mut self, drawn: Duration) -> Option<Duration> {
        Some(drawn)
    }
}
