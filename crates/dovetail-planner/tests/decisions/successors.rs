//! The pods that will follow those that run now, and the eviction API's view of those that do not.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::executor_rig::deployed;
use crate::fleet::{at, budget, replica};
use crate::world::*;

fn workload<K: DeserializeOwned>(name: &str, replicas: usize, cpu: &str) -> K {
    let template = json!({"spec": pod(name, cpu, json!({})).spec});
    let spec = json!({"replicas": replicas, "selector": {}, "template": template});
    object(json!({"metadata": {"name": name}, "spec": spec}), json!({}))
}

#[test]
fn a_replacement_pod_is_as_large_as_its_template_unless_a_webhook_sizes_it() {
    let container = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
    let with_sidecar = json!({"containers": [container("main", "500m"), container("proxy", "1")]});
    for (patch, expected) in [
        (json!({"metadata": {"generation": 2}}), "Underutilized a -> medium"),
        (json!({}), "Underutilized a -> medium"),
        (json!({"metadata": {"generation": 2}, "spec": with_sidecar}), "a stays: NoSaving"),
        (json!({"metadata": {"generation": 1}}), "Underutilized a -> small"),
        (json!({"metadata": {"annotations": {"vpaUpdates": "cpu"}}}), "Underutilized a -> small"),
    ] {
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "large", 0).add(&workload::<Deployment>("web", 1, "3"));
        assert_eq!(
            world.add(&deployed("web-0", "a", patch.clone())).verdicts(),
            [expected],
            "{patch}"
        );
    }
}

#[test]
fn a_rollouts_pod_that_was_resized_is_replaced_from_its_replica_set() {
    for (generation, expected) in
        [(2, "Underutilized a -> medium"), (1, "Underutilized a -> small")]
    {
        let metadata = json!({
            "generation": generation,
            "labels": {"rollouts-pod-template-hash": "v1"},
            "ownerReferences": owned_by("apps/v1", "ReplicaSet", "web-v1"),
        });
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "large", 0).add(&workload::<ReplicaSet>("web-v1", 1, "3"));
        world.add(&replica("web-0", "1", "a", json!({"metadata": metadata})));
        assert_eq!(world.verdicts(), [expected]);
    }
}

#[test]
fn a_deleted_nodes_pod_gets_a_node_for_its_template() {
    let mut world = World::new();
    world.run("a", "large", json!({}), json!({"metadata": {"deletionTimestamp": LONG_AGO}}));
    world.add(&workload::<Deployment>("web", 1, "3")).add(&deployed("web-0", "a", json!({})));
    assert_eq!(outline(&world.decide()), ["new medium: web-0"]);
}

#[test]
fn a_node_is_kept_for_a_replica_that_is_shutting_down_and_will_be_back() {
    let verdict = |replicas, ends| {
        let owners = owned_by("apps/v1", "StatefulSet", "db");
        let ending =
            json!({"metadata": {"ownerReferences": owners, "deletionTimestamp": at(ends)}});
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "small", 0).add(&workload::<StatefulSet>("db", replicas, "1"));
        world.add(&replica("db-0", "1", "a", ending)).verdicts()
    };
    assert_eq!(verdict(1, 30), ["a stays: Awaited"]);
    assert_eq!(verdict(0, 30), ["Empty a ->"], "it is scaled in");
    assert_eq!(verdict(1, -61), ["Empty a ->"], "only the node's end will remove it");
}

#[test]
fn budgets_hold_unready_and_pending_pods_as_the_eviction_api_does() {
    let with_health = |name, current: i32, desired: i32| -> PodDisruptionBudget {
        let status = json!({"currentHealthy": current, "desiredHealthy": desired});
        object(json!(budget(name, "web", 0)), json!({"status": status}))
    };
    let verdict = |phase: &str, budgets: &[PodDisruptionBudget]| {
        let status: Value = json!({"status": {"phase": phase, "conditions": []}});
        let mut world = World::disrupting(json!({}));
        world.run_web("a", "large", 0).add(&replica("web-0", "1", "a", status));
        budgets.iter().fold(&mut world, World::add).verdicts().remove(0)
    };
    let (goes, two) =
        ("Underutilized a -> small", [with_health("x", 1, 1), with_health("y", 1, 1)]);
    assert_eq!(verdict("Running", &[with_health("x", 1, 1)]), goes);
    assert_eq!(verdict("Running", &[with_health("x", 1, 2)]), "a stays: PodDisruptionBudget");
    assert_eq!(verdict("Running", &[with_health("x", 0, 0)]), "a stays: PodDisruptionBudget");
    assert_eq!(verdict("Running", &two), "a stays: SeveralPodDisruptionBudgets");
    assert_eq!(verdict("Pending", &[with_health("x", 1, 2)]), goes);
    assert_eq!(verdict("Pending", &two), goes);
}
