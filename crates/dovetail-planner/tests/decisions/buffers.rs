//! Room that is kept for pods that do not exist yet.

use dovetail_api::CapacityBuffer;
use dovetail_api::conditions::{PROVISIONING, READY_FOR_PROVISIONING};
use dovetail_planner::buffers::resolve;
use dovetail_planner::cluster::BufferPods;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use crate::fleet::at;
use crate::world::{World, object, outline, pod};

/// A buffer on a Deployment of ten one-core pods.
fn resolved(spec: Value) -> (CapacityBuffer, Option<BufferPods>) {
    resolved_after(&[], spec)
}

fn resolved_after(earlier: &[BufferPods], spec: Value) -> (CapacityBuffer, Option<BufferPods>) {
    let base = json!({
        "metadata": {"name": "spare", "namespace": "default"},
        "spec": {"scalableRef": {"kind": "Deployment", "name": "web"}},
    });
    let mut buffer = object(base, json!({"spec": spec}));
    let template = json!({"spec": pod("web", "1", json!({})).spec});
    let web: Deployment =
        object(json!({"spec": {"replicas": 10, "selector": {}, "template": template}}), json!({}));
    let reserve = resolve(&mut buffer, Ok(Some(web.into())), earlier, at(0));
    (buffer, reserve)
}

fn reserve(world: &mut World, pods: u32) {
    world.cluster.set_buffers(resolved(json!({"replicas": pods})).1.into_iter().collect());
}

#[test]
fn the_size_is_the_larger_of_replicas_and_percentage_within_the_limits() {
    for (spec, expected) in [
        (json!({"replicas": 3}), 3),
        (json!({"percentage": 11}), 2),
        (json!({"replicas": 3, "percentage": 50}), 5),
        (json!({"replicas": 9, "limits": {"cpu": "4500m"}}), 4),
        (json!({"limits": {"cpu": "2", "example.com/unused": "1"}}), 2),
    ] {
        assert_eq!(resolved(spec).0.status.unwrap().replicas, Some(expected));
    }
    let (buffer, reserve) = resolved(json!({"replicas": i32::MAX}));
    let message = &buffer.condition(READY_FOR_PROVISIONING).unwrap().message;
    assert_eq!((reserve, &**message), (None, "spec: a buffer can have at most 10000 pods"));
}

#[test]
fn all_buffers_together_have_a_limit() {
    let full = vec![resolved(json!({"replicas": 10_000})).1.unwrap(); 5];
    assert!(resolved_after(&full[1..], json!({"replicas": 10_000})).1.is_some());
    let (buffer, reserve) = resolved_after(&full, json!({"replicas": 1}));
    let message = &buffer.condition(READY_FOR_PROVISIONING).unwrap().message;
    assert_eq!(message, "spec: the cluster's buffers can have at most 50000 pods");
    assert_eq!(reserve, None);
}

#[test]
fn room_is_bought_once_and_again_when_real_pods_take_it() {
    let mut world = World::new();
    let (mut buffer, spare) = resolved(json!({"replicas": 3}));
    reserve(&mut world, 3);
    let mut refill = |world: &World| {
        let refill = world.provisioner.refill(&world.cluster, &world.catalogs());
        spare.as_ref().unwrap().report(&mut buffer, &refill, at(0));
        let types = refill.launches().map(|it| it.instance_type().name().to_owned());
        (types.collect::<String>(), buffer.condition(PROVISIONING).unwrap().reason.clone())
    };
    assert_eq!(outline(&world.decide()), [""; 0], "real pods are planned apart");
    assert_eq!(refill(&world), ("medium".into(), "RequiresNewCapacity".into()));
    assert_eq!(refill(world.run_web("a", "medium", 0)), ("".into(), "FitsExistingCapacity".into()));
    assert_eq!(refill(world.run_web("a", "medium", 1)).0, "small");
}

#[test]
fn a_node_that_holds_a_buffer_is_not_empty() {
    let mut world = World::disrupting(json!({}));
    world.run_web("a", "medium", 0);
    assert_eq!(world.verdicts(), ["Empty a ->"]);
    reserve(&mut world, 3);
    assert_eq!(world.verdicts(), ["a stays: NoSaving"]);
    reserve(&mut world, 1);
    assert_eq!(world.verdicts(), ["Underutilized a -> small"]);
}
