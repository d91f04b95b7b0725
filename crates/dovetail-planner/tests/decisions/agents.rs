//! Pods that belong to their node, though no DaemonSet of Kubernetes' own has made them.

use dovetail_planner::nodeclaim::Drain;
use serde_json::{Value, json};

use crate::fleet::{at, replica};
use crate::world::*;

fn pinned(node: &str, owners: Value) -> Value {
    let term = json!({"matchFields": [expression("metadata.name", "In", &[node])]});
    json!({"metadata": {"ownerReferences": owners}, "spec": {"affinity": node_affinity(json!([term]))}})
}

fn kruise() -> Value {
    owned_by("apps.kruise.io/v1alpha1", "DaemonSet", "agent")
}

#[test]
fn a_pinned_pod_ends_with_its_node_unless_its_template_names_that() {
    for (owners, expected) in [
        (kruise(), "Empty a ->"),
        (owned_by("example.com/v1", "NodeAgent", "agent"), "Empty a ->"),
        (owned_by("apps/v1", "ReplicaSet", "agent"), "a stays: Unplaceable"),
        (owned_by("batch/v1", "Job", "agent"), "a stays: WorkInProgress"),
    ] {
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "large", 0).add(&replica("agent", "100m", "a", pinned("a", owners)));
        assert_eq!(world.verdicts(), [expected]);
    }
}

/// A pinned pod with no owner, and this in its metadata.
fn marked(metadata: Value) -> Value {
    object(pinned("a", json!([])), json!({"metadata": metadata}))
}

fn mountpoint() -> Value {
    marked(json!({"labels": {"s3.csi.aws.com/mountpoint-version": "1.19.0"}}))
}

#[test]
fn a_pinned_pod_with_no_owner_keeps_its_node_unless_it_says_that_it_may_end() {
    let annotated = |key: &str, value: &str| {
        marked(json!({"annotations": {format!("cluster-autoscaler.kubernetes.io/{key}"): value}}))
    };
    let tolerant =
        json!({"spec": {"tolerations": [{"operator": "Exists"}], "restartPolicy": "OnFailure"}});
    let (ends, stays) = ("Empty a ->", "a stays: WorkInProgress");
    for (patch, expected) in [
        (marked(json!({})), stays),
        (object(marked(json!({})), tolerant), stays),
        (annotated("safe-to-evict", "false"), stays),
        (annotated("safe-to-evict", "true"), ends),
        (annotated("daemonset-pod", "true"), ends),
        (mountpoint(), ends),
        (marked(json!({"namespace": "mount-s3"})), ends),
    ] {
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "large", 0).add(&replica("pinned", "100m", "a", patch.clone()));
        assert_eq!(world.verdicts(), [expected], "{patch}");
    }
}

#[test]
fn a_pinned_pod_that_runs_only_once_is_left_to_finish() {
    let owners = owned_by("apps.kruise.io/v1alpha1", "BroadcastJob", "backup");
    let once = object(pinned("a", owners), json!({"spec": {"restartPolicy": "Never"}}));
    let mut world = World::disrupting(json!({}));
    world.run_web("a", "large", 0).add(&replica("backup", "100m", "a", once));
    assert_eq!(world.verdicts(), ["a stays: WorkInProgress"]);
}

#[test]
fn a_replacement_keeps_room_for_the_agents_and_static_pods_that_it_will_get() {
    let static_pod = json!({"metadata": {"ownerReferences": owned_by("v1", "Node", "a")}});
    for (patch, expected) in [
        (pinned("a", kruise()), "Underutilized a -> medium"),
        (static_pod, "Underutilized a -> medium"),
        (mountpoint(), "Underutilized a -> small"),
    ] {
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "large", 1).add(&replica("agent", "1", "a", patch));
        assert_eq!(world.verdicts(), [expected]);
    }
}

#[test]
fn a_pinned_pod_outlasts_the_pods_that_it_serves() {
    let mut world = World::new();
    world.run_web("a", "large", 1).add(&replica("mount", "0", "a", mountpoint()));
    let pods: Vec<_> = world.cluster.pods_on("a").cloned().collect();
    let evicted = Drain::next(&pods, None, at(0)).evict;
    assert_eq!(Vec::from_iter(evicted.iter().map(|pod| pod.name().name())), ["web-a0"]);
}
