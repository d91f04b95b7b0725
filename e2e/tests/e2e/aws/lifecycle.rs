//! Instances coming and going.

use dovetail_api::Conditioned;
use dovetail_api::NodeClaim;
use dovetail_api::conditions::LAUNCHED;
use dovetail_api::labels::{CAPACITY_TYPE, NODE_POOL, ZONE};
use dovetail_aws::Ec2NodeClass;
use dovetail_aws::annotations::{CLASS_HASH, TAGGED};
use dovetail_aws::labels::INSTANCE_TENANCY as TENANCY;
use dovetail_testbed::wait;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::rig::{Rig, deployment, pool};

/// How long an interrupted offering is left out, less the second that conditions round away.
const SHORTAGE_MEMORY: SignedDuration = SignedDuration::from_secs(179);

#[tokio::test]
async fn pods_run_on_demand_and_on_spot_and_their_instances_go_again() {
    let rig = Rig::start().await;
    let controller = rig.run();
    let kinds = ["on-demand", "spot"];
    let workloads =
        |replicas| kinds.map(|kind| deployment(kind, replicas, json!({CAPACITY_TYPE: kind})));
    rig.apply(&kinds.map(|kind| pool(kind, 1, "m5.large", kind)).concat()).await;
    rig.apply(&workloads(2)).await;
    rig.settled(4, &[]).await;

    let is_tagged = |all: &[NodeClaim]| all.iter().all(|it| it.annotations().contains_key(TAGGED));
    let claims = rig.bed.wait_for("instances to be tagged", is_tagged).await.unwrap();
    let classes: Vec<Ec2NodeClass> = rig.bed.list().await.unwrap();
    let instances = rig.aws.instances().await.unwrap();
    assert_eq!(instances.len(), 4);
    for instance in instances {
        let claim =
            claims.iter().find(|it| it.provider_id() == Some(&instance.provider_id)).unwrap();
        assert_eq!(instance.capacity_type, claim.labels()[NODE_POOL]);
        assert_eq!(instance.capacity_type, claim.labels()[CAPACITY_TYPE]);
        assert_eq!(instance.tags["Name"], instance.node_name);
        assert_eq!(instance.tags["karpenter.sh/nodeclaim"], claim.name_any());
        assert!(instance.user_data.contains("certificateAuthority\": \"LS0tLS1CRUdJTi"));
        assert_eq!(claim.annotations()[CLASS_HASH], classes[0].annotations()[CLASS_HASH]);
    }

    rig.apply(&workloads(0)).await;
    rig.settled(0, &[]).await;
    rig.bed.wait_for("the nodes to go", <[Node]>::is_empty).await.unwrap();
    rig.finish(controller).await;
}

#[tokio::test]
async fn fifty_spot_interruptions_at_once_move_every_pod() {
    let rig = Rig::start().await;
    let controller = rig.run();
    // In one zone, so that the first warning already rules out the offering of them all.
    let mut spot = pool("spot", 2, "c5.large", "spot");
    let zone = json!({"key": ZONE, "operator": "In", "values": ["us-east-1a"]});
    spot[1]["spec"]["template"]["spec"]["requirements"].as_array_mut().unwrap().push(zone);
    rig.apply(&[spot, pool("spare", 1, "m5.large", "on-demand")].concat()).await;
    rig.await_pools().await;
    rig.apply(&[deployment("web", 50, json!({}))]).await;
    rig.settled(50, &[]).await;

    let doomed = rig.alive().await;
    assert!(doomed.iter().all(|instance| instance.capacity_type == "spot"));
    let forgotten_at = Timestamp::now() + SHORTAGE_MEMORY;
    for instance in &doomed {
        let warning = json!({
            "version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning",
            "detail": {"instance-id": instance.id, "instance-action": "terminate"},
        });
        rig.aws.send_message(&warning.to_string()).await.unwrap();
    }
    let mut claims = rig.settled(50, &doomed).await;

    // A slow machine may launch its last replacements once the offering is on sale again.
    claims.retain(|claim| claim.condition(LAUNCHED).unwrap().last_transition_time.0 < forgotten_at);
    let mut replacements = rig.alive().await;
    replacements
        .retain(|it| claims.iter().any(|claim| claim.provider_id() == Some(&it.provider_id)));
    for replacement in replacements {
        let offering =
            |it: &dovetail_testbed::aws::Instance| (it.instance_type.clone(), it.zone.clone());
        assert!(
            doomed.iter().all(|old| offering(old) != offering(&replacement)),
            "{replacement:?}"
        );
    }
    let are_deleted = async || rig.aws.count("DeleteMessage").await.unwrap() >= 50;
    wait::until("the warnings to be deleted", are_deleted).await.unwrap();
    rig.finish(controller).await;
}

#[tokio::test]
async fn a_reservation_takes_only_its_slots_and_a_dedicated_pool_gets_dedicated_instances() {
    let rig = Rig::start().await;
    let wanted =
        json!({"InstanceType": "r5.large", "AvailabilityZone": "us-east-1b", "InstanceCount": 2});
    let reply = rig.aws.call("ec2", "CreateCapacityReservation", wanted).await.unwrap();
    let [mut class, mut open] = pool("open", 2, "", "");
    let id = &reply["CapacityReservation"]["CapacityReservationId"];
    class["spec"]["capacityReservationSelectorTerms"] = json!([{"id": id}]);
    let no_spot = json!({"key": CAPACITY_TYPE, "operator": "NotIn", "values": ["spot"]});
    open["spec"]["template"]["spec"]["requirements"] = json!([no_spot]);
    let mut dedicated = pool("dedicated", 1, "m5.large", "on-demand");
    dedicated[1]["spec"]["template"]["metadata"] = json!({"labels": {TENANCY: "dedicated"}});
    rig.apply(&[[class, open], dedicated].concat()).await;
    let controller = rig.run();
    rig.await_pools().await;
    let alone = deployment("alone", 1, json!({TENANCY: "dedicated"}));
    rig.apply(&[deployment("web", 4, json!({NODE_POOL: "open"})), alone]).await;
    rig.settled(5, &[]).await;

    let described = rig.aws.call("ec2", "DescribeInstances", json!({})).await.unwrap();
    let groups = described["Reservations"].as_array().unwrap();
    let bought = groups.iter().map(|group| &group["Instances"][0]).map(|it| {
        json!([it["InstanceType"], it["Placement"]["Tenancy"], it["CapacityReservationId"] == *id])
    });
    let mut bought: Vec<_> = bought.map(|it| it.to_string().replace('"', "")).collect();
    bought.sort();
    // What did not fit the reservation was planned again, for the cheapest type.
    let (cheapest, reserved) = ("[c5.large,default,false]", "[r5.large,default,true]");
    assert_eq!(bought, [cheapest, cheapest, "[m5.large,dedicated,false]", reserved, reserved]);
    rig.finish(controller).await;
}
