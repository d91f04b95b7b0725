//! What the last assessment found.

use dovetail_metrics::Page;
use dovetail_planner::disruption::{Allowance, Findings};
use jiff::Timestamp;

use super::number;

pub(super) fn write(page: &mut Page, findings: &Findings, now: Timestamp) {
    let mut samples = page.gauge("dovetail_staying_nodes", "Nodes that no move retires, and why.");
    for ((pool, cause, reason), nodes) in &findings.staying {
        samples.add(
            [("nodepool", &**pool), ("cause", cause.name()), ("reason", reason)],
            *nodes as f64,
        );
    }
    let help = "Since when a node has been blocked, for at most 100 nodes.";
    let mut samples = page.gauge("dovetail_blocked_node_since_seconds", help);
    for stay in &findings.blocked {
        let labels = [
            ("node", stay.node.as_str()),
            ("nodepool", &stay.pool),
            ("cause", stay.cause.name()),
            ("reason", stay.reason.kind()),
            ("pod", stay.reason.pod().map_or("", |pod| pod.as_str())),
        ];
        samples.add(labels, stay.since.unwrap_or(now).as_second() as f64);
    }
    let help = "Nodes that planned moves retire.";
    let mut samples = page.gauge("karpenter_voluntary_disruption_eligible_nodes", help);
    for (reason, nodes) in &findings.eligible {
        samples.add([("reason", &*format!("{reason:?}").to_lowercase())], *nodes as f64);
    }
    let help = "How many more nodes the pool's budgets let go now.";
    let mut samples = page.gauge("karpenter_nodepools_allowed_disruptions", help);
    for Allowance { pool, reason, nodes, .. } in &findings.allowances {
        samples
            .add([("nodepool", pool.as_str()), ("reason", &format!("{reason:?}"))], *nodes as f64);
    }
    let help = "What the planned moves would take off the fleet's price.";
    page.gauge("dovetail_planned_hourly_saving", help).add([], number(findings.saving));
    let help = "Nodes that are left to run dry.";
    page.gauge("dovetail_soft_drained_nodes", help).add([], findings.soft_drained as f64);
}
