//! Volume topology, refusals and attach limits.

use dovetail_api::labels::{HOSTNAME, ZONE};
use dovetail_api::taints;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use serde_json::{Value, json};

use crate::world::*;

const EBS: &str = "ebs.csi.aws.com";

fn class(name: &str, patch: Value) -> StorageClass {
    object(
        json!({"metadata": {"name": name}, "provisioner": EBS, "volumeBindingMode": "WaitForFirstConsumer"}),
        patch,
    )
}

fn allowed_zones(zones: &[&str]) -> Value {
    json!([{"matchLabelExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "values": zones}]}])
}

fn claim(name: &str, patch: Value) -> PersistentVolumeClaim {
    object(json!({"metadata": {"name": name}, "spec": {"storageClassName": "disk"}}), patch)
}

fn bound_to(volume: &str) -> Value {
    json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": volume}})
}

fn volume(name: &str, patch: Value) -> PersistentVolume {
    object(
        json!({"metadata": {"name": name}, "spec": {"csi": {"driver": EBS, "volumeHandle": name}}}),
        patch,
    )
}

fn reachable_from(key: &str, alternatives: &[&str]) -> Value {
    let terms = alternatives
        .iter()
        .map(|value| json!({"matchExpressions": [expression(key, "In", &[value])]}));
    json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms.collect::<Vec<_>>()}}}})
}

fn mounting(claims: &[&str]) -> Value {
    let volumes = claims
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    json!({"volumes": volumes.collect::<Vec<_>>()})
}

fn scratch() -> Value {
    json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "disk"}}}}]})
}

fn attach_limit(node: &str, count: u32) -> CSINode {
    let driver = json!({"name": EBS, "nodeID": node, "allocatable": {"count": count}});
    object(json!({"metadata": {"name": node}, "spec": {"drivers": [driver]}}), json!({}))
}

impl World {
    fn with_class() -> Self {
        World::new().add(&class("disk", json!({}))).clone()
    }

    fn add_bound(&mut self, name: &str, volume_patch: Value) -> &mut Self {
        self.add(&claim(name, bound_to(name))).add(&volume(name, volume_patch))
    }
}

#[test]
fn a_node_must_reach_every_volume() {
    let mut world = World::new();
    world.add_bound("one", reachable_from(ZONE, &["a", "c"]));
    world.add_bound(
        "two",
        json!({"metadata": {"labels": {"failure-domain.beta.kubernetes.io/zone": "b__c"}}}),
    );
    assert_eq!(zones(&world.scale("db", 1, "1", mounting(&["one", "two"])).decide()), ["c"]);
}

#[test]
fn an_unbound_claim_follows_its_class_or_the_newest_default_one() {
    let default = |created: &str, zone| {
        let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
        json!({"metadata": {"annotations": annotations, "creationTimestamp": created}, "allowedTopologies": allowed_zones(&[zone])})
    };
    let mut world = World::new();
    world
        .add(&class("disk", default(LONG_AGO, "b")))
        .add(&class("newer", default("2024-01-01T00:00:00Z", "c")));
    world.scale("db", 1, "1", mounting(&["data"]));
    assert_eq!(zones(&world.add(&claim("data", json!({}))).decide()), ["b"]);
    assert_eq!(
        zones(&world.add(&claim("data", json!({"spec": {"storageClassName": null}}))).decide()),
        ["c"]
    );
}

#[test]
fn a_claim_that_no_node_would_help_refuses_its_pod() {
    let deleting = json!({"metadata": {"deletionTimestamp": LONG_AGO}});
    let of_class = |name: Value| json!({"spec": {"storageClassName": name}});
    let mut world = World::with_class();
    world
        .add(&class("eager", json!({"volumeBindingMode": null})))
        .add(&volume("doomed", deleting.clone()));
    world.add(&volume("nowhere", reachable_from(ZONE, &[]))).scale(
        "db",
        1,
        "1",
        mounting(&["data"]),
    );
    assert_eq!(refusal(&world.decide()), "PersistentVolumeClaim default/data does not exist");
    for (patch, expected) in [
        (deleting, "is being deleted"),
        (json!({"status": {"phase": "Lost"}}), "has lost its volume"),
        (json!({"spec": {"volumeName": "pv"}}), "names volume pv, but is not bound"),
        (bound_to("pv"), "volume pv, which does not exist"),
        (bound_to("doomed"), "volume doomed, which is being deleted"),
        (bound_to("nowhere"), "nodeAffinity cannot be met"),
        (of_class(json!("")), "has no storage class"),
        (of_class(Value::Null), "has no storage class"),
        (of_class(json!("gone")), "storage class gone does not exist"),
        (of_class(json!("eager")), "storage class eager binds immediately"),
    ] {
        let reason = refusal(&world.add(&claim("data", patch)).decide());
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn a_volume_on_one_host_buys_no_other() {
    let selected =
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "one"}}});
    let mut world = World::with_class();
    world
        .add_bound("local", reachable_from(HOSTNAME, &["one"]))
        .add(&claim("provisioning", selected));
    for name in ["local", "provisioning"] {
        world.scale("db", 1, "1", mounting(&[name]));
        assert_eq!(outline(&world.add(&node("one", "1", json!({}))).decide()), ["one: db-0"]);
        assert_eq!(
            outline(&world.add(&node("one", "500m", json!({}))).decide()),
            ["unplanned: db-0"]
        );
    }
}

#[test]
fn an_ephemeral_volume_binds_its_own_pod_but_not_a_replacement() {
    let mut world = World::new();
    world.add(&class("disk", json!({"allowedTopologies": allowed_zones(&["b"])}))).scale(
        "job",
        1,
        "1",
        scratch(),
    );
    assert_eq!(zones(&world.decide()), ["b"]);
    assert_eq!(
        zones(&world.add_bound("job-0-scratch", reachable_from(ZONE, &["c"])).decide()),
        ["c"]
    );

    world.add(&node("old", "2", json!({"spec": {"taints": [taints::disrupted()]}})));
    world.scale("job", 1, "1", object(scratch(), json!({"nodeName": "old"})));
    assert_eq!(zones(&world.decide()), ["b"]);
}

#[test]
fn attach_limits_count_distinct_claims_on_existing_nodes() {
    let mut world = World::with_class();
    world.add(&node("one", "8", json!({}))).add(&attach_limit("one", 2));
    world.add_bound("shared", json!({})).add(&claim("own", json!({})));
    let in_tree = json!({"nodeName": "one", "volumes": [{"name": "d", "awsElasticBlockStore": {"volumeID": "vol-1"}}]});
    world.scale("legacy", 1, "1", in_tree).scale(
        "first",
        1,
        "1",
        object(mounting(&["shared"]), json!({"nodeName": "one"})),
    );
    assert_eq!(
        outline(&world.clone().scale("db", 1, "1", mounting(&["shared"])).decide()),
        ["one: db-0"]
    );
    assert_eq!(
        outline(&world.scale("db", 1, "1", mounting(&["own"])).decide()),
        ["new small: db-0"]
    );
}

#[test]
fn attach_limits_hold_on_planned_and_starting_nodes() {
    let mut world = World::with_class();
    world.types = vec![world.types[0].clone().with_attach_limit(EBS, 2)];
    world.scale("job", 2, "100m", scratch()).launch_one();
    let decision = world.scale("job", 5, "100m", scratch()).decide();
    assert_eq!((decision.existing()[0].pods.len(), decision.launches().len()), (2, 2));
    assert!(decision.plan().placements().iter().all(|placement| placement.group.index() == 0));
}

#[test]
fn a_reported_attach_limit_replaces_the_catalogs_and_frees_the_pods_that_exceed_it() {
    let mut world = World::with_class();
    world.types = vec![world.types[0].clone().with_attach_limit(EBS, 6)];
    let claim = world.scale("job", 6, "100m", scratch()).launch_one();
    world.join(&claim, &[]);
    let decision = world.add(&attach_limit("node-1", 2)).decide();
    assert_eq!((decision.existing()[0].pods.len(), decision.launches().len()), (2, 2));
}

#[test]
fn only_one_pod_gets_a_read_write_once_pod_claim() {
    let mut world = World::with_class();
    world.add(&claim("data", json!({"spec": {"accessModes": ["ReadWriteOncePod"]}}))).scale(
        "db",
        2,
        "1",
        mounting(&["data"]),
    );
    assert_eq!(outline(&world.decide()), ["new small: db-0", "unplanned: db-1"]);
    assert!(refusal(&world.decide()).ends_with("taken by default/db-0"));
}

#[test]
fn pods_that_share_an_unbound_claim_stay_in_one_zone() {
    let in_zone = |zone| object(mounting(&["data"]), json!({"nodeSelector": {ZONE: zone}}));
    let mut world = World::with_class();
    world.scale("east", 1, "1", in_zone("a")).scale("west", 1, "1", in_zone("b"));
    assert_eq!(zones(&world.add(&claim("data", json!({}))).decide()).len(), 1);
    let many = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
    assert_eq!(zones(&world.add(&claim("data", many)).decide()), ["a", "b"]);
}
