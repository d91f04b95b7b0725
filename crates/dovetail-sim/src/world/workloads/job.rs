//! Jobs. A pod that fails is replaced, however often.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Workload, count};
use crate::world::object::resource::JOBS;
use crate::world::{Hooks, Pod, World};

fn succeeded(job: &Value) -> usize {
    job["status"].get("succeeded").map_or(0, count)
}

impl World {
    pub(super) fn run_job(
        &mut self,
        workload: &Workload,
        job: &Value,
        pods: &[Rc<Pod>],
        hooks: &mut dyn Hooks,
    ) {
        let spec = &job["spec"];
        let left = count(&spec["completions"]).saturating_sub(succeeded(job));
        let active = pods.iter().filter(|pod| pod.is_active()).count();
        for _ in active..left.min(count(&spec["parallelism"])) {
            self.create_pod(workload.pod(&spec["template"], 1), hooks);
        }
        if left == 0 && spec["ttlSecondsAfterFinished"] == 0 {
            self.store.remove(JOBS, &workload.key);
        }
    }

    pub(in crate::world) fn count_success(&mut self, pod: &Pod) {
        if let Some((JOBS, key)) = pod.workload()
            && let Some(job) = self.store.get(JOBS, key)
        {
            self.store.merge(JOBS, key, &json!({"status": {"succeeded": succeeded(job) + 1}}));
        }
    }
}
