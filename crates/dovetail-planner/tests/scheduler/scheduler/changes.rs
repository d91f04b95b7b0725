//! What a move does to the control plane, one step at a time.

use std::time::Duration;

use dovetail_api::taints;
use dovetail_testbed::wait;
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams, Patch, PatchParams},
};
use serde_json::json;

use super::Scheduler;
use crate::{
    Outcome,
    hold::{admit, hold},
    stage::{Machine, Stage},
};

/// No kubelet would finish a graceful deletion.
fn at_once() -> DeleteParams {
    DeleteParams::default().grace_period(0)
}

impl Scheduler {
    /// Begins a replay whose steps the caller takes.
    pub async fn begin(&self, stage: &Stage) -> Outcome {
        self.round.set(self.round.get() + 1);
        self.add(stage).await
    }

    /// Creates a stage's nodes and the pods that run there, and waits for the scheduler to see them.
    pub async fn add(&self, stage: &Stage) -> Outcome {
        self.set_up(stage).await?;
        let reported = stage.running.iter().filter(|pod| pod.status.is_some());
        try_join_all(reported.map(|pod| self.report(pod))).await?;
        self.catch_up(stage).await
    }

    /// Writes a pod's status, as its kubelet would.
    async fn report(&self, pod: &Pod) -> Outcome {
        let (name, patch) =
            (self.unique(&pod.name_any()), Patch::Merge(json!({"status": pod.status})));
        self.api_for(pod).patch_status(&name, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    /// Keeps the node controller from taking these nodes for dead, and their pods for unready.
    pub async fn heartbeat(&self, machines: impl Iterator<Item = &Machine>) -> Outcome {
        let ready =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now()});
        let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
        let (nodes, params) = (Api::<Node>::all(self.bed.client()), PatchParams::default());
        let names: Vec<_> = machines.map(|machine| self.unique(&machine.name)).collect();
        try_join_all(names.iter().map(|name| nodes.patch_status(name, &params, &patch))).await?;
        Ok(())
    }

    pub async fn retire(&self, machine: &Machine) -> Outcome {
        let mut machine = Machine { name: self.unique(&machine.name), ..machine.clone() };
        machine.taints.push(taints::disrupted());
        let patch = Patch::Merge(json!({"spec": hold(machine.node()).spec}));
        let nodes = Api::<Node>::all(self.bed.client());
        nodes.patch(&machine.name, &PatchParams::default(), &patch).await?;
        self.catch_up(&Stage::default()).await
    }

    pub async fn remove(&self, node: &str, pods: &[Pod]) -> Outcome {
        try_join_all(pods.iter().map(|pod| self.delete(pod))).await?;
        Api::<Node>::all(self.bed.client()).delete(&self.unique(node), &at_once()).await?;
        self.catch_up(&Stage::default()).await
    }

    async fn delete(&self, pod: &Pod) -> Outcome {
        self.api_for(pod).delete(&self.unique(&pod.name_any()), &at_once()).await?;
        Ok(())
    }

    /// The eviction API's refusal, if it gives one.
    pub async fn evict(&self, pod: &Pod) -> Outcome<Option<String>> {
        let params = EvictParams { delete_options: Some(at_once()), ..EvictParams::default() };
        // The usual client would wait for a budget to open.
        let mut config = self.bed.admin().config();
        config.default_retry = false;
        let pods = Api::<Pod>::namespaced(config.try_into()?, &pod.namespace().unwrap_or_default());
        match pods.evict(&self.unique(&pod.name_any()), &params).await {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) => Ok(Some(status.message)),
            Err(error) => Err(error.into()),
        }
    }

    /// Offers a pod to one node. One that is bound gets its status, and any other goes.
    ///
    /// The first refusal stands: nodes have been caught up with, and news of pods comes in order.
    pub async fn start_pod(&self, pod: &Pod, node: &str) -> Outcome<Result<(), String>> {
        let node = self.unique(node);
        let mut offered = admit(pod.clone(), Some(&node));
        offered.metadata.owner_references = None;
        let refusal = match self.offer(&Stage::default(), offered, Duration::ZERO).await? {
            Ok(chosen) if chosen == node => return self.report(pod).await.map(Ok),
            Ok(other) => format!("another node, {other}"),
            Err(refusal) => refusal,
        };
        self.delete(pod).await?;
        Ok(Err(refusal))
    }

    pub async fn add_budgets(&self, budgets: &[PodDisruptionBudget]) -> Outcome {
        try_join_all(budgets.iter().map(|budget| self.create(budget.clone()))).await.map(drop)
    }

    /// A budget as the disruption controller leaves it once it has counted these pods, and these
    /// Ready ones among them.
    pub async fn settled(
        &self,
        budget: &PodDisruptionBudget,
        (pods, ready): (usize, usize),
    ) -> Outcome<PodDisruptionBudget> {
        let (api, name) = (self.api_for(budget), self.unique(&budget.name_any()));
        let has_counted = |stored: &PodDisruptionBudget| {
            stored.status.as_ref().is_some_and(|status| {
                status.observed_generation.is_some()
                    && status.disrupted_pods.iter().flatten().next().is_none()
                    && (status.expected_pods, status.current_healthy) == (pods as i32, ready as i32)
            })
        };
        let probe = async || api.get(&name).await.ok().filter(has_counted);
        let status = wait::some("a budget to count its pods", probe).await?.status;
        Ok(PodDisruptionBudget { status, ..budget.clone() })
    }
}
