//! StatefulSets. A pod's replacement has its name, and so is made only once it is gone.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::{Workload, count};
use crate::world::{Hooks, Pod, World};

impl World {
    pub(super) fn run_stateful_set(
        &mut self,
        workload: &Workload,
        spec: &Value,
        pods: &[Rc<Pod>],
        hooks: &mut dyn Hooks,
    ) {
        let (replicas, is_ordered) =
            (count(&spec["replicas"]), spec["podManagementPolicy"] != "Parallel");
        let revision = self.workloads.of(workload, &spec["template"]).len();
        let ordinal = |pod: &Pod| pod.key.name.rsplit('-').next()?.parse::<usize>().ok();
        let pods: BTreeMap<_, _> =
            pods.iter().filter_map(|pod| Some((ordinal(pod)?, pod))).collect();
        let mut is_whole = true;
        for wanted in 0..replicas {
            let pod = pods.get(&wanted);
            if pod.is_none() && (is_whole || !is_ordered) {
                let mut pod = workload.pod(&spec["template"], revision);
                let name = format!("{}-{wanted}", workload.key.name);
                json_patch::merge(&mut pod, &json!({"metadata": {"name": name}}));
                self.create_pod(pod, hooks);
            }
            is_whole &= pod.is_some_and(|pod| pod.is_serving());
        }
        let surplus: Vec<_> = pods.range(replicas..).rev().map(|(_, pod)| pod).collect();
        let at_once = if is_ordered { is_whole.into() } else { surplus.len() };
        for pod in surplus.iter().take(at_once).filter(|pod| pod.is_active()) {
            self.delete_pod(pod, "its StatefulSet scales in", hooks);
        }
        if is_whole
            && surplus.is_empty()
            && let Some(outdated) = pods.values().rfind(|pod| pod.revision != Some(revision))
        {
            self.delete_pod(outdated, "its StatefulSet is updated", hooks);
        }
    }
}
