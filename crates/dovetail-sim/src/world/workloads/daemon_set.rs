//! DaemonSets. They make pods, and never remove or update one.

use serde_json::{Value, json};

use super::Workload;
use crate::world::node::UNSCHEDULABLE;
use crate::world::object::resource::DAEMON_SETS;
use crate::world::object::{Key, list};
use crate::world::scheduler::selects_node;
use crate::world::{Hooks, Pod, World};

impl World {
    pub(super) fn run_daemon_sets(&mut self, name: &str, hooks: &mut dyn Hooks) {
        let Some(node) = self.store.node(name).cloned() else { return };
        let pods = self.store.pods_on(name).chain(self.store.unbound.values());
        let own = pods.filter(|pod| pod.fixed.home.as_deref() == Some(name));
        let present: Vec<_> = own.filter_map(|pod| pod.fixed.workload.clone()).collect();
        let missing = self.store.all(DAEMON_SETS).filter_map(|set| {
            let workload = Workload { resource: DAEMON_SETS, key: Key::of(set) };
            (!present.contains(&workload)).then(|| workload.pod(&set["spec"]["template"], 1))
        });
        for mut pod in Vec::from_iter(missing) {
            let cordon =
                json!({"key": UNSCHEDULABLE, "operator": "Exists", "effect": "NoSchedule"});
            let tolerations = [list(&pod["spec"]["tolerations"]), &[cordon]].concat();
            json_patch::merge(&mut pod, &json!({"spec": {"tolerations": tolerations}}));
            let template = Pod::read(&pod);
            if node.is_tolerated_by(&template) && selects_node(&template, &node) {
                json_patch::merge(&mut pod, &pinned_to(name));
                self.create_pod(pod, hooks);
            }
        }
    }
}

fn pinned_to(node: &str) -> Value {
    let field = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let terms = json!({"nodeSelectorTerms": [{"matchFields": [field]}]});
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
    json!({"spec": {"affinity": {"nodeAffinity": affinity}}})
}
