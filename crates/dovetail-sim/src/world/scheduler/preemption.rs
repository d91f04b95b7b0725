//! Making room on the node where the fewest and least important pods must go.

use std::cmp::Reverse;
use std::rc::Rc;

use serde_json::json;

use super::filters::Filters;
use crate::world::object::condition;
use crate::world::{Event, Hooks, Node, Pod, World};

/// A node, and the pods that must leave it.
type Victims = Option<(String, Vec<Rc<Pod>>)>;

/// Among the nodes that suit the pod and are `full`. Budgets are not weighed.
pub(super) fn victims(filters: &Filters<'_>, full: &[&Node]) -> Victims {
    let (store, pod) = (filters.store, filters.pod);
    if pod.fixed.spec.preemption_policy.as_deref() == Some("Never") {
        return None;
    }
    let lesser =
        |node: &Node| store.pods_on(&node.name).filter(|it| it.priority() < pod.priority());
    let nominated = full.iter().find(|node| pod.nominated.as_ref() == Some(&node.name));
    if let Some(node) = nominated.filter(|node| lesser(node).any(|it| it.deleted.is_some())) {
        return Some((node.name.clone(), Vec::new()));
    }
    let options = full.iter().filter_map(|node| {
        let mut victims: Vec<_> = lesser(node).collect();
        if victims.is_empty() || !filters.have_room(node, &victims) {
            return None;
        }
        victims.sort_by_key(|victim| (Reverse(victim.priority()), victim.serial));
        for spared in victims.clone() {
            let rest: Vec<_> = victims.iter().copied().filter(|it| it.key != spared.key).collect();
            if filters.have_room(node, &rest) {
                victims = rest;
            }
        }
        Some((node.name.clone(), victims.into_iter().cloned().collect::<Vec<_>>()))
    });
    options.min_by_key(|(_, victims)| (victims.first().map(|it| it.priority()), victims.len()))
}

impl World {
    /// Deletes any victims, and says on the pod that it has no node yet.
    pub(super) fn preempt(&mut self, pod: &Pod, victims: Victims, hooks: &mut dyn Hooks) {
        let (node, victims) = victims.unzip();
        for victim in victims.into_iter().flatten().filter(|victim| victim.is_active()) {
            hooks.observe(self, Event::Preempted(&victim));
            self.delete_pod(&victim, &format!("{} preempts it", pod.key), hooks);
        }
        if !pod.is_unschedulable || pod.nominated != node {
            let refused = condition("PodScheduled", "False", "Unschedulable", self.now());
            self.set_status(pod, json!({"conditions": [refused], "nominatedNodeName": node}));
        }
    }
}
