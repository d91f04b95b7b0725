//! kube-scheduler, with its default filters, scores and preemption.
//!
//! It has no back-off, and leaves out attach limits, volumes that are not bound yet, and the score
//! for images.

mod filters;
mod preemption;
mod scores;
mod topology;

use std::cmp::Reverse;
use std::mem::take;
use std::rc::Rc;

use serde_json::json;

use self::filters::Filters;
pub(super) use self::filters::selects_node;
use super::object::resource::PODS;
use super::{Event, Hooks, Node, Pod, World};

/// In a larger cluster the scheduler stops looking once it has found enough nodes.
const LEAST_FEASIBLE: usize = 100;

impl World {
    pub(super) fn schedule(&mut self, hooks: &mut dyn Hooks) {
        if !take(&mut self.store.queues.scheduler) || self.store.unbound.is_empty() {
            return;
        }
        let mut queue: Vec<_> = self.store.unbound.values().cloned().collect();
        // Back-off leaves pods of one priority in no particular order.
        self.rng.shuffle(&mut queue);
        queue.sort_by_key(|pod| Reverse(pod.priority()));
        let nodes: Vec<_> = self.store.nodes().filter(|node| node.is_ready).cloned().collect();
        for pod in queue {
            self.try_pod(&pod, &nodes, hooks);
        }
    }

    /// Whether a pod, or one more like it, would pass the filters for a node that had no taints.
    pub fn would_fit(&self, pod: &Pod, node: &Node) -> bool {
        let filters = Filters::new(&self.store, pod);
        filters.suit(node) && filters.have_room(node, &[])
    }

    fn try_pod(&mut self, pod: &Pod, nodes: &[Rc<Node>], hooks: &mut dyn Hooks) {
        let filters = Filters::new(&self.store, pod);
        let percent = 50_usize.saturating_sub(nodes.len() / 125).max(5);
        let enough = (nodes.len() * percent / 100).max(LEAST_FEASIBLE);
        let (head, tail) = nodes.split_at(self.next_host % nodes.len().max(1));
        let (mut feasible, mut full) = (Vec::new(), Vec::new());
        for node in tail.iter().chain(head).map(Rc::as_ref) {
            self.next_host += 1;
            if node.is_tolerated_by(pod) && filters.suit(node) {
                if filters.have_room(node, &[]) { &mut feasible } else { &mut full }.push(node);
            }
            if feasible.len() == enough {
                break;
            }
        }
        self.rng.shuffle(&mut feasible);
        let nominated = feasible.iter().find(|node| pod.nominated.as_ref() == Some(&node.name));
        let Some((best, best_untainted)) = scores::best(&self.store, pod, &feasible) else {
            let victims = preemption::victims(&filters, &full);
            return self.preempt(pod, victims, hooks);
        };
        let node = nominated.copied().unwrap_or(best);
        let is_diverted = nominated.is_none() && best.name != best_untainted.name;
        hooks.observe(
            self,
            Event::Bound { pod, node, diverted_from: is_diverted.then_some(&feasible) },
        );
        let status = json!({"conditions": [], "nominatedNodeName": null});
        self.store.merge(
            PODS,
            &pod.key,
            &json!({"spec": {"nodeName": node.name}, "status": status}),
        );
    }
}
