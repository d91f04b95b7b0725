//! One move, from the taint to the deletion of its claims.

mod evictions;

use std::sync::Arc;
use std::time::Duration;

use dovetail_api::conditions::{DISRUPTION_REASON, INITIALIZED, INSTANCE_TERMINATING, REGISTERED};
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use dovetail_planner::disruption::{BLOCKED_CONDITION, Cause, Move, Retired};
use dovetail_planner::provisioning::Booking;
use dovetail_planner::{lifecycle, steering};
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use super::marks::{self, edit_claim, edit_node};
use crate::api::version;
use crate::claims::abandon;
use crate::context::Context;
use crate::error::{Failure, report};
use crate::events::about;
use crate::launches::{self, NotCreated};
use crate::market::instance_types;
use crate::{clock, metrics};

/// Time for a binding that the scheduler decided on before the taint to arrive.
const BINDING_TIME: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long an initialized replacement is left for its daemons to be bound first.
const DAEMON_WAIT: Duration = Duration::from_secs(30);
/// How long the next move waits for this one's nodes to leave the budget.
const EXIT_WAIT: Duration = Duration::from_secs(30);

const LABELS: [&str; 3] = ["decision", "reason", "consolidation_type"];
static DECISIONS: Counter<3> =
    Counter::new("karpenter_voluntary_disruption_decisions_total", "Moves started.", LABELS);
static FAILURES: Counter<3> = Counter::new(
    "karpenter_voluntary_disruption_queue_failures_total",
    "Moves called off.",
    LABELS,
);

/// Why a move was called off.
#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("{0}")]
    Outdated(String),
    #[error("pool {0} has reached its limits since the move was planned")]
    Full(String),
    #[error("a replacement was not created: {0}")]
    NotCreated(#[from] NotCreated),
    #[error("replacement {0} was deleted before it was ready")]
    Lost(String),
    #[error("replacement {0} was not ready in time")]
    Late(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

pub(super) struct Course<P: Provider> {
    context: Arc<Context<P>>,
    id: u64,
    plan: Move,
    /// The replacements' claims, once they are created.
    replacements: Vec<String>,
    /// The values for [`LABELS`].
    labels: [&'static str; 3],
}

/// However a move ends, the next passes then lift whatever marks it has left.
impl<P: Provider> Drop for Course<P> {
    fn drop(&mut self) {
        self.context.state().moves.remove(self.id);
        self.context.wakers.steering.notify_one();
        self.context.wakers.replan.notify_one();
    }
}

impl<P: Provider> Course<P> {
    /// Taints the move's nodes.
    pub async fn begin(context: Arc<Context<P>>, plan: Move) -> Result<Self, Failure> {
        let id = context.state().moves.add(plan.clone());
        let course = Self { context, id, labels: labels(&plan), plan, replacements: Vec::new() };
        let taint = |node: &mut _| lifecycle::set_disrupted(node, true);
        let nodes = course.plan.retired.iter();
        try_join_all(nodes.map(|one| edit_node(&course.context, &one.node, taint))).await?;
        Ok(course)
    }

    pub async fn follow(mut self, claims: Vec<NodeClaim>) {
        let Err(setback) = self.carry_out(claims).await else { return };
        FAILURES.inc(self.labels);
        let nodes: Vec<_> = self.plan.retired.iter().map(|one| one.node.clone()).collect();
        tracing::warn!(nodes = nodes.join(","), %setback, "move called off");
        let nodes = nodes.into_iter().map(|node| (node, setback.to_string())).collect();
        match setback {
            Setback::Outdated(_) => self.spare(nodes).await,
            Setback::Late(_) => self.give_up(nodes).await,
            _ => self.spare_and_rest(nodes).await,
        }
    }

    async fn carry_out(&mut self, claims: Vec<NodeClaim>) -> Result<(), Setback> {
        self.catch_up().await?;
        let objections = self.objections();
        // While nothing has been bought, it is cheaper to plan again than to make do.
        if let Some((node, why)) = objections.first().filter(|_| self.plan.cause != Cause::Empty) {
            return Err(Setback::Outdated(format!("on node {node}, {why}")));
        }
        self.spare(objections).await;
        if self.plan.retired.is_empty() {
            return Ok(());
        }
        self.announce().await?;

        self.replacements = self.launch(claims).await?;
        self.await_ready(&self.replacements).await?;
        if !self.plan.transfers.is_empty() {
            let floor = self.context.state().moves.floor.clone();
            let _floor = floor.lock().await;
            self.spare_and_rest(self.objections()).await;
            self.move_pods().await?;
        } else {
            self.spare(self.objections()).await;
        }
        self.delete_claims().await?;
        self.await_exit().await;
        Ok(())
    }

    /// Waits until the cache shows every pod that was bound before the taint took effect.
    async fn catch_up(&self) -> Result<(), Failure> {
        sleep(BINDING_TIME).await;
        let api = &self.context.api;
        let newest_on = async |node: &Retired| {
            let bound = ListParams::default().fields(&format!("spec.nodeName={}", node.node));
            api.newest::<Pod>(&bound).await
        };
        let lists: Vec<_> = self.plan.retired.iter().map(&newest_on).collect();
        let newest = try_join_all(lists).await?.into_iter().max().unwrap_or(0);
        if api.await_cache::<Pod>(newest).await { Ok(()) } else { Err(Failure::Timeout) }
    }

    fn objections(&self) -> Vec<(String, String)> {
        self.plan.recheck(&self.context.state().cluster, clock::now())
    }

    /// Takes nodes out of the move, each for a reason, and returns them to service.
    async fn spare(&mut self, nodes: Vec<(String, String)>) {
        for (name, why) in nodes {
            let claim = self
                .plan
                .retired
                .iter()
                .find(|one| one.node == name)
                .and_then(|one| one.claim.clone());
            let returned = marks::lift(&self.context, &name, &claim.unwrap_or_default()).await;
            let node = self.context.state().nodes.get(&name);
            if let Some(node) = node.filter(|_| !matches!(returned, Ok(false))) {
                tracing::info!(node = name, why, "the node stays after all");
                let message = format!("the node stays after all: {why}");
                self.context.events.normal(about(&*node), "DisruptionBlocked", message);
            }
            report("returning a node to service", returned.map(drop));
            self.plan.exclude_node(&name);
            self.share_plan();
        }
    }

    /// As [`spare`](Self::spare), for a move that has cost something and must not simply repeat.
    async fn spare_and_rest(&mut self, nodes: Vec<(String, String)>) {
        for (name, why) in &nodes {
            if let Some(node) = self.plan.retired.iter().find(|one| one.node == *name) {
                self.context.state().moves.setbacks.record(node, why, clock::now());
            }
        }
        self.spare(nodes).await;
    }

    fn share_plan(&self) {
        self.context.state().moves.edit(self.id, |shared| shared.plan = self.plan.clone());
    }

    async fn announce(&self) -> Result<(), Failure> {
        let Self { context, plan, labels, .. } = self;
        // A cache that still showed an earlier move's marks would make these seem needless.
        drop(launches::turn(context).await?);
        let mark = |claim: &mut NodeClaim| {
            let reason = format!("{:?}", plan.cause.budget_reason());
            claim.clear_condition(BLOCKED_CONDITION);
            claim.set_true_because(DISRUPTION_REASON, &reason, "", clock::now());
        };
        let claims = plan.retired.iter().filter_map(|one| one.claim.as_deref());
        let marks: Vec<_> = claims.map(|claim| edit_claim(context, claim, mark)).collect();
        try_join_all(marks).await?;
        DECISIONS.inc(*labels);
        let names: Vec<_> = plan.retired.iter().map(|one| one.node.as_str()).collect();
        let types: Vec<_> =
            plan.replacements.iter().map(|one| one.instance_type.as_str()).collect();
        tracing::info!(
            cause = plan.cause.name(),
            nodes = names.join(","),
            replacements = types.join(","),
            evictions = plan.transfers.len(),
            hourly_saving = %plan.saving(),
            "moving"
        );
        Ok(())
    }

    /// Creates the replacements' claims, and returns their names.
    async fn launch(&mut self, claims: Vec<NodeClaim>) -> Result<Vec<String>, Setback> {
        if claims.is_empty() {
            return Ok(Vec::new());
        }
        let context = self.context.clone();
        let mut turn = launches::turn(&context).await?;
        let types = instance_types(&context).await;
        let overrun = self.plan.overrun(&claims, &context.state().cluster, &types);
        if let Some(pool) = overrun {
            return Err(Setback::Full(pool));
        }
        let created = turn.create_all(claims, self.labels[1]).await;
        let created: Vec<NodeClaim> = created.into_iter().collect::<Result<_, _>>()?;
        let names: Vec<String> = created.iter().map(ResourceExt::name_any).collect();
        self.plan.name_replacements(&names);
        self.share_plan();
        drop(turn);
        for claim in &created {
            let message = format!("launching to replace nodes: {}", self.plan.cause.name());
            context.events.normal(about(claim), "DisruptionLaunching", message);
            let message = "no pod is evicted until every replacement is ready";
            context.events.normal(about(claim), "DisruptionWaitingReadiness", message);
        }
        let newest = created.iter().map(version).max().unwrap_or(0);
        if context.api.await_cache::<NodeClaim>(newest).await {
            Ok(names)
        } else {
            Err(Failure::Timeout.into())
        }
    }

    async fn await_ready(&self, claims: &[String]) -> Result<(), Setback> {
        let began = Instant::now();
        self.context.state().moves.edit(self.id, |shared| shared.waiting_since = Some(began));
        let mut all_initialized = None;
        while let Some((claim, is_initialized)) = self.least_ready(claims)? {
            if is_initialized
                && all_initialized.get_or_insert_with(Instant::now).elapsed() >= DAEMON_WAIT
            {
                break;
            }
            if began.elapsed() >= self.context.settings.replacement_timeout {
                return Err(Setback::Late(claim.to_owned()));
            }
            sleep(POLL_INTERVAL).await;
        }
        self.context.state().moves.edit(self.id, |shared| shared.waiting_since = None);
        Ok(())
    }

    /// A claim that cannot take pods yet, and whether it lacks only its daemons.
    fn least_ready<'a>(&self, claims: &'a [String]) -> Result<Option<(&'a str, bool)>, Setback> {
        let state = self.context.state();
        let mut unready = Vec::new();
        for name in claims {
            let claim =
                state.claims.get(name).filter(|claim| claim.metadata.deletion_timestamp.is_none());
            let claim = claim.ok_or_else(|| Setback::Lost(name.clone()))?;
            let is_settled = claim.is_true(INITIALIZED) && Booking::of(&claim).is_none();
            match state.node_of(&claim).filter(|node| is_settled && !steering::is_closed(node)) {
                Some(node) if !state.cluster.awaits_daemons(&node.name_any()) => {}
                node => unready.push((name.as_str(), node.is_some())),
            }
        }
        Ok(unready.into_iter().min_by_key(|(_, is_initialized)| *is_initialized))
    }

    /// Ends a move whose replacements are late. Those that have joined get as long again, since
    /// their nodes show what is wrong with them.
    async fn give_up(mut self, nodes: Vec<(String, String)>) {
        let (context, claims) = (self.context.clone(), std::mem::take(&mut self.replacements));
        marks::withdraw(&context, &claims, REGISTERED).await;
        self.spare_and_rest(nodes).await;
        drop(self);
        sleep(context.settings.replacement_timeout).await;
        marks::withdraw(&context, &claims, INITIALIZED).await;
    }

    async fn delete_claims(&self) -> Result<(), Failure> {
        let context = &self.context;
        // If a reply is lost, no node may return to service before the cache shows what happened.
        let mut turn = launches::turn(context).await?;
        turn.expect_changes();
        let delete = async |retired: &Retired| {
            let claim = retired.claim.as_ref().and_then(|claim| context.state().claims.get(claim));
            let Some(claim) = claim else { return Ok(()) };
            let node = context.state().node_of(&claim);
            for object in node.map(|node| about(&*node)).into_iter().chain([about(&*claim)]) {
                let message = format!("disrupting the node: {}", retired.cause.name());
                context.events.normal(object, "DisruptionTerminating", message);
            }
            abandon(context, &claim, retired.cause.name()).await?;
            metrics::disrupted(
                &claim,
                if retired.cause == Cause::Expired { "expired" } else { self.labels[1] },
            );
            Ok(())
        };
        let deletions: Vec<_> = self.plan.retired.iter().map(&delete).collect();
        join_all(deletions).await.into_iter().collect()
    }

    async fn await_exit(&mut self) {
        let claims: Vec<String> = self.plan.retired.drain(..).filter_map(|one| one.claim).collect();
        // Whatever is still on these nodes is now an ordinary drain, for provisioning to plan for.
        self.share_plan();
        self.context.wakers.replan.notify_one();
        let lingers = |name: &String| {
            self.context
                .state()
                .claims
                .get(name)
                .is_some_and(|claim| !claim.is_true(INSTANCE_TERMINATING))
        };
        let began = Instant::now();
        while claims.iter().any(lingers) && began.elapsed() < EXIT_WAIT {
            sleep(POLL_INTERVAL).await;
        }
    }
}

fn labels(plan: &Move) -> [&'static str; 3] {
    let decision = if plan.replacements.is_empty() { "delete" } else { "replace" };
    match plan.cause {
        Cause::Empty => [decision, "empty", "empty"],
        Cause::Underutilized if plan.retired.len() == 1 => [decision, "underutilized", "single"],
        Cause::Underutilized => [decision, "underutilized", "multi"],
        _ => [decision, "drifted", ""],
    }
}
