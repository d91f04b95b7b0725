//! Taking a handover's steps.

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use dovetail_planner::cluster::PodName;
use dovetail_planner::disruption::{Handover, Step, mark_filled};
use dovetail_planner::{lifecycle, steering};
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::time::sleep;

use super::Course;
use crate::disruption::marks::{edit_claim, edit_node};
use crate::error::{Failure, report};
use crate::{claims, clock};

const STEP_INTERVAL: Duration = Duration::from_millis(100);

static EVICTIONS: Counter<1> =
    Counter::new("dovetail_move_evictions_total", "Pods evicted in moves.", ["reason"]);

impl<P: Provider> Course<P> {
    /// Evicts the pods, and leads their successors to the planned nodes.
    pub(super) async fn move_pods(&mut self) -> Result<(), Failure> {
        let steers = self.context.settings.steering;
        let mut handover =
            Handover::new(&self.plan, &self.context.state().cluster, steers, clock::now());
        let mut held = BTreeSet::new();
        let outcome = self.take_steps(&mut handover, &mut held).await;
        report("opening nodes", self.hold_only(&mut held, BTreeSet::new()).await);
        // Nothing below waits for a successor, so one that is still pending may have a new node.
        self.context
            .state()
            .moves
            .edit(self.id, |shared| shared.outstanding = Some(Default::default()));
        let marks: Vec<_> = handover.filled().map(|node| self.mark_filled(node)).collect();
        for outcome in join_all(marks).await {
            report("marking a node as filled", outcome);
        }
        outcome?;
        self.spare_and_rest(handover.spared()).await;
        Ok(())
    }

    async fn take_steps(
        &self,
        handover: &mut Handover,
        held: &mut BTreeSet<String>,
    ) -> Result<(), Failure> {
        while let Some(step) = self.next_step(handover) {
            if step.held != *held {
                // Holding takes a moment, after which the step may be another.
                self.hold_only(held, step.held).await?;
                continue;
            }
            let evictions: Vec<_> = step.evict.iter().map(|pod| self.evict(pod)).collect();
            for (pod, is_evicted) in step.evict.iter().zip(join_all(evictions).await) {
                handover.record(pod, is_evicted, clock::now());
                EVICTIONS.add([self.labels[1]], is_evicted.into());
            }
            sleep(STEP_INTERVAL).await;
        }
        Ok(())
    }

    fn next_step(&self, handover: &mut Handover) -> Option<Step> {
        let mut state = self.context.state();
        let step = handover.step(&state.cluster, clock::now());
        state.moves.edit(self.id, |shared| shared.outstanding = Some(handover.reservations()));
        step
    }

    /// Holds before it opens, so that at no moment are two destinations open.
    async fn hold_only(
        &self,
        held: &mut BTreeSet<String>,
        wanted: BTreeSet<String>,
    ) -> Result<(), Failure> {
        let context = &*self.context;
        let before = std::mem::take(held);
        *held = &before | &wanted;
        context.state().moves.edit(self.id, |shared| shared.held = held.clone());
        let hold = |node: &mut Node| steering::hold(node, clock::now());
        let holds: Vec<_> =
            wanted.difference(&before).map(|node| edit_node(context, node, hold)).collect();
        try_join_all(holds).await?;
        let openings =
            before.difference(&wanted).map(|node| edit_node(context, node, steering::open));
        try_join_all(Vec::from_iter(openings)).await?;
        *held = wanted;
        context.state().moves.edit(self.id, |shared| shared.held = held.clone());
        Ok(())
    }

    async fn evict(&self, name: &PodName) -> bool {
        let found = {
            let state = self.context.state();
            let pod = state.cluster.pod(name).cloned();
            pod.and_then(|pod| Some((state.nodes.get(pod.node()?)?, pod)))
        };
        match found.filter(|(node, _)| lifecycle::is_disrupted(node)) {
            Some((node, pod)) => claims::evict(&self.context, &node, &pod).await,
            None => false,
        }
    }

    async fn mark_filled(&self, node: &str) -> Result<(), Failure> {
        let context = &*self.context;
        let claim = {
            let state = context.state();
            let node = state.nodes.get(node);
            node.and_then(|node| state.claims.of_machine(lifecycle::provider_id(&node)).pop())
        };
        let Some(claim) = claim.filter(|claim| context.serves(&claim.spec.node_class_ref)) else {
            return Ok(());
        };
        let mark =
            |claim: &mut NodeClaim| mark_filled(claim, &context.state().cluster, clock::now());
        edit_claim(context, &claim.name_any(), mark).await
    }
}
