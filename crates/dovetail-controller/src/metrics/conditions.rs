//! The conditions of claims, pools and nodes.

use dovetail_api::Conditioned;
use dovetail_metrics::{Counter, Histogram, Page, Registry};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::pool;
use crate::Clock;
use crate::cache::Cache;

const COUNT_HELP: &str = "Changes of a condition, by its new status.";
const TIME_HELP: &str = "Time that a condition spent in the status that it left.";

pub(crate) static CLAIM_CONDITIONS: Transitions = Transitions::new(
    "operator_nodeclaim_status_condition_transitions_total",
    "operator_nodeclaim_status_condition_transition_seconds",
);
pub(crate) static POOL_CONDITIONS: Transitions = Transitions::new(
    "operator_nodepool_status_condition_transitions_total",
    "operator_nodepool_status_condition_transition_seconds",
);

pub(crate) struct Transitions {
    count: Counter<3>,
    time: Histogram<2>,
}

impl Transitions {
    const fn new(count: &'static str, time: &'static str) -> Self {
        Self {
            count: Counter::new(count, COUNT_HELP, ["type", "status", "reason"]),
            time: Histogram::new(time, TIME_HELP, ["type", "status"]),
        }
    }

    pub fn count<K: Conditioned>(&self, registry: &Registry, before: &K, after: &K) {
        for new in after.conditions() {
            let old = before.condition(&new.type_);
            if old.is_some_and(|old| old.status == new.status) {
                continue;
            }
            registry.inc(&self.count, [&new.type_, &new.status, &new.reason]);
            if let Some(old) = old {
                let spent = new.last_transition_time.0.duration_since(old.last_transition_time.0);
                registry.observe(&self.time, [&old.type_, &old.status], spent.as_secs_f64());
            }
        }
    }
}

/// A condition's type, status and reason, and since when it has had that status.
type Row<'a> = ([&'a str; 3], Option<Timestamp>);

pub(super) fn write_each(page: &mut Page, cache: &Cache, clock: Clock) {
    let (claims, nodes) = (cache.claims.all(), cache.nodes.all());
    let pools = cache.pools.values().flatten().map(|pool| &**pool);
    write_kind(page, clock, "nodeclaim", claims.iter().map(|claim| &**claim), rows);
    write_kind(page, clock, "nodepool", pools, rows);
    write_kind(page, clock, "node", nodes.iter().map(|node| &**node), node_rows);
}

fn rows<K: Conditioned>(object: &K) -> Vec<Row<'_>> {
    let conditions = object.conditions().iter();
    conditions
        .map(|c| ([&*c.type_, &c.status, &c.reason], Some(c.last_transition_time.0)))
        .collect()
}

fn node_rows(node: &Node) -> Vec<Row<'_>> {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let rows = conditions.map(|one| {
        let since = one.last_transition_time.as_ref().map(|time| time.0);
        ([&*one.type_, &one.status, one.reason.as_deref().unwrap_or_default()], since)
    });
    rows.collect()
}

fn write_kind<'a, K: ResourceExt + 'a>(
    page: &mut Page,
    clock: Clock,
    kind: &str,
    objects: impl Iterator<Item = &'a K> + Clone,
    rows: fn(&K) -> Vec<Row<'_>>,
) {
    let identity = |object: &'a K| {
        [("name", object.meta().name.as_deref().unwrap_or_default()), ("nodepool", pool(object))]
    };
    for (part, help, is_age) in [
        ("count", "1 for each condition.", false),
        ("current_status_seconds", "For how long a condition has had its status.", true),
    ] {
        let name = format!("operator_{kind}_status_condition_{part}");
        let mut samples = page.gauge(&name, help);
        for object in objects.clone() {
            for (row, since) in rows(object) {
                let labels = ["type", "status", "reason"].into_iter().zip(row);
                let value =
                    if is_age { since.map_or(0.0, |time| clock.seconds_since(time)) } else { 1.0 };
                samples.add(identity(object).into_iter().chain(labels), value);
            }
        }
    }
    let name = format!("operator_{kind}_termination_current_time_seconds");
    let mut samples = page.gauge(&name, "For how long an object has been being deleted.");
    for object in objects {
        if let Some(deleted) = &object.meta().deletion_timestamp {
            samples.add(identity(object), clock.seconds_since(deleted.0));
        }
    }
}
