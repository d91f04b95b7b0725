//! The state of each pod, and how long pods take to start.

use dovetail_api::labels;
use dovetail_metrics::{Page, Summary};
use dovetail_planner::cluster::PodRecord;
use dovetail_planner::nodeclaim;

use super::label;
use crate::cache::Cache;
use crate::context::Context;

static STARTUP: Summary<0> = Summary::new(
    "karpenter_pods_startup_duration_seconds",
    "Time from a pod's creation until it is first ready.",
    [],
);

/// Times a pod's start, if that has just ended.
pub(crate) fn pod_changed(context: &Context, old: &PodRecord, new: &PodRecord) {
    if let Some(created) = new.created().filter(|_| old.is_starting() && new.is_ready()) {
        context.registry.summarize(&STARTUP, [], context.clock.seconds_since(created));
    }
}

pub(super) fn write_each(page: &mut Page, cache: &Cache) {
    let text = |is_so| if is_so { "true" } else { "false" };
    let mut samples = page.gauge("karpenter_pods_state", "1 for each pod.");
    for pod in cache.planner.cluster.all_pods() {
        let node = pod.node().and_then(|name| cache.nodes.get(name));
        let node = node.as_deref();
        let of_node = |key| node.map_or("", |node| label(node, key));
        let claims = cache.claims.of_machine(node.and_then(nodeclaim::provider_id));
        let labels = [
            ("name", pod.name().name()),
            ("namespace", pod.name().namespace()),
            ("owner", pod.owner_path()),
            ("node", pod.node().unwrap_or_default()),
            ("scheduled", text(pod.node().is_some())),
            ("nodepool", of_node(labels::NODE_POOL)),
            ("zone", of_node(labels::ZONE)),
            ("arch", of_node(labels::ARCH)),
            ("capacity_type", of_node(labels::CAPACITY_TYPE)),
            ("instance_type", of_node(labels::INSTANCE_TYPE)),
            ("phase", pod.phase()),
            ("ready", text(pod.is_ready())),
            ("managed", text(!claims.is_empty())),
        ];
        samples.add(labels, 1.0);
    }
}
