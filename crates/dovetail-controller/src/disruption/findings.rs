//! Saying why each node stays: on its claim, in an event, and in metrics.

use std::collections::BTreeMap;

use dovetail_api::Conditioned;
use dovetail_cloud::Provider;
use dovetail_metrics::Page;
use dovetail_planner::annotations::BLOCKED_CONDITION;
use dovetail_planner::disruption::{Allowance, Assessment, BlockedReason, Cause, Move, Stay};
use dovetail_solver::Decimal;
use futures::future::join_all;
use kube::ResourceExt;

use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::report;
use crate::events::about;
use crate::metrics::number;

/// Reasons are never urgent, so they take only so many writes from a pass.
const MOST_WRITES: usize = 100;
/// This many of the nodes that have been stuck for longest get a series that names the blocker.
const MOST_NAMED: usize = 100;

/// What metrics show of an assessment.
#[derive(Default)]
pub(crate) struct Findings {
    staying: BTreeMap<(String, Cause, &'static str), usize>,
    eligible: BTreeMap<String, usize>,
    stuck: Vec<Stay>,
    allowances: Vec<Allowance>,
    saving: Decimal,
}

/// Returns whether every reason is now on record. While a move `is_under_way`, reasons that concern
/// only price change with each of its steps, and are left for when it ends.
pub(super) async fn publish<P: Provider>(
    context: &Context<P>,
    assessment: &Assessment,
    is_under_way: bool,
) -> bool {
    context.state().findings = Findings::of(assessment);
    for misfit in assessment.misfits() {
        let node = context.state().nodes.get(&misfit.node);
        if let Some(node) = node {
            let message = format!("DaemonSet {} has no room on the node", misfit.daemon_set);
            context.events.warning(about(&*node), "DaemonSetDoesNotFit", message);
        }
    }

    // A claim that is starting says so already, and is being written by its own reconciler.
    let stays = assessment.stays().iter().filter(|stay| stay.reason != BlockedReason::Starting);
    let stays: BTreeMap<&str, &Stay> =
        stays.filter_map(|stay| Some((stay.claim.as_deref()?, stay))).collect();
    let mut claims = context.state().claims.all();
    claims.retain(|claim| context.serves(&claim.spec.node_class_ref));
    let (mut drafts, mut is_complete) = (Vec::new(), true);
    for claim in claims {
        let stay = stays.get(claim.name_any().as_str()).copied();
        let recorded = claim.condition(BLOCKED_CONDITION).map(|condition| &condition.message);
        let has_changed = recorded != stay.map(Stay::message).as_ref();
        let is_deferred = is_under_way && stay.is_some_and(|stay| stay.cause.is_saving());
        if has_changed && (is_deferred || drafts.len() == MOST_WRITES) {
            is_complete = false;
            continue;
        }
        if let Some(stay) = stay.filter(|stay| has_changed || is_stuck(stay)) {
            announce(context, stay);
        }
        if has_changed {
            let mut draft = Draft::sharing(claim);
            match stay {
                Some(stay) => stay.record(&mut draft, clock::now()),
                None => _ = draft.clear_condition(BLOCKED_CONDITION),
            }
            drafts.push(draft);
        }
    }
    for outcome in join_all(drafts.iter_mut().map(|draft| draft.save(&context.api))).await {
        is_complete &= outcome.is_ok();
        report("recording why a node stays", outcome);
    }
    is_complete
}

/// Whether the node ought to go, rather than merely might.
fn is_stuck(stay: &Stay) -> bool {
    !stay.cause.is_saving()
}

fn announce<P: Provider>(context: &Context<P>, stay: &Stay) {
    let Some(node) = context.state().nodes.get(&stay.node) else { return };
    let is_blocked = matches!(stay.reason, BlockedReason::NodeProtected | BlockedReason::Budget(_))
        || stay.reason.pod().is_some()
        || stay.cause != Cause::Underutilized;
    let reason = if is_blocked { "DisruptionBlocked" } else { "Unconsolidatable" };
    context.events.normal(about(&*node), reason, stay.message());
}

impl Findings {
    fn of(assessment: &Assessment) -> Self {
        let mut findings = Self { allowances: assessment.allowances().to_vec(), ..Self::default() };
        for stay in assessment.stays() {
            *findings
                .staying
                .entry((stay.pool.clone(), stay.cause, stay.reason.kind()))
                .or_default() += 1;
        }
        let moves = assessment.moves().iter();
        findings
            .eligible
            .extend(["empty", "underutilized", "drifted"].map(|reason| (reason.into(), 0)));
        for one in moves.clone() {
            let reason = format!("{:?}", one.cause.budget_reason()).to_lowercase();
            *findings.eligible.entry(reason).or_default() += one.retired.len();
        }
        findings.saving = moves.filter(|one| one.cause.is_saving()).map(Move::saving).sum();

        let mut stuck: Vec<&Stay> = assessment.stays().iter().collect();
        stuck.retain(|stay| is_stuck(stay) || stay.reason.pod().is_some());
        stuck.sort_by_key(|stay| (!is_stuck(stay), stay.since.is_none(), stay.since));
        findings.stuck = stuck.into_iter().take(MOST_NAMED).cloned().collect();
        findings
    }

    pub fn write(&self, page: &mut Page) {
        let mut samples =
            page.gauge("dovetail_staying_nodes", "Nodes that no move retires, and why.");
        for ((pool, cause, reason), nodes) in &self.staying {
            samples.add(
                [("nodepool", &**pool), ("cause", cause.name()), ("reason", reason)],
                *nodes as f64,
            );
        }
        let help = "Since when a node has been blocked, for at most 100 nodes.";
        let mut samples = page.gauge("dovetail_blocked_node_since_seconds", help);
        for stay in &self.stuck {
            let labels = [
                ("node", stay.node.as_str()),
                ("nodepool", &stay.pool),
                ("cause", stay.cause.name()),
                ("reason", stay.reason.kind()),
                ("pod", stay.reason.pod().map_or("", |pod| pod.as_str())),
            ];
            samples.add(labels, stay.since.unwrap_or_else(clock::now).as_second() as f64);
        }
        let help = "Nodes that planned moves retire.";
        let mut samples = page.gauge("karpenter_voluntary_disruption_eligible_nodes", help);
        for (reason, nodes) in &self.eligible {
            samples.add([("reason", reason.as_str())], *nodes as f64);
        }
        let help = "How many more nodes the pool's budgets let go now.";
        let mut samples = page.gauge("karpenter_nodepools_allowed_disruptions", help);
        for Allowance { pool, reason, nodes, .. } in &self.allowances {
            samples.add(
                [("nodepool", pool.as_str()), ("reason", &format!("{reason:?}"))],
                *nodes as f64,
            );
        }
        let help = "What the planned moves would take off the fleet's price.";
        page.gauge("dovetail_planned_hourly_saving", help).add([], number(self.saving));
    }
}
