//! Failures that have cost Karpenter's users dearly, and must be impossible.

use dovetail_api::conditions::VALIDATION_SUCCEEDED;
use dovetail_api::{Conditioned, NodeClaim, NodePool, labels};
use dovetail_cloud::{Notice, NoticeKind, Provider};
use dovetail_e2e::manifests::{daemon_set, deployment, in_pool, pool, with};
use dovetail_resources::Resources;
use dovetail_sim::Quirk;
use dovetail_testbed::wait;
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject};
use serde_json::{Value, json};

use super::rig::{Rig, node_name};

fn short_of_cpu() -> Resources {
    Resources::parse([("cpu", "130m")]).unwrap()
}

#[tokio::test]
async fn launch_loop() {
    let rig = Rig::start().await;
    // All twelve types of two CPUs promise 1930m, and register with 1800m.
    rig.sim.set_shortfall("main", short_of_cpu());
    rig.apply_pending(&[pool("main", 32), deployment("web", 1, "1900m", "1Gi")]).await;
    let controller = rig.run().await;

    rig.settled(1).await;
    let launches = rig.sim.launches();
    let cpus: Vec<_> = launches.iter().map(|one| one.capacity.get("cpu").units()).collect();
    assert_eq!(cpus, [2, 4]);
    rig.finish(controller).await;
}

#[tokio::test]
async fn launch_loop_from_a_daemon_with_only_limits() {
    let rig = Rig::start().await;
    let mut agent = daemon_set("agent");
    let limits = json!({"limits": {"cpu": "500m"}});
    agent["spec"]["template"]["spec"]["containers"][0]["resources"] = limits;
    rig.apply_pending(&[pool("main", 32), agent, deployment("web", 1, "1500m", "1Gi")]).await;
    let controller = rig.run().await;

    rig.settled(1).await;
    assert_eq!(rig.sim.launches().len(), 1);
    rig.finish(controller).await;
}

#[tokio::test]
async fn launch_loop_that_nothing_can_be_learned_from() {
    let rig = Rig::start().await;
    // What one class teaches says nothing about the next.
    let classes: Vec<String> = (0..8).map(|n| format!("class{n}")).collect();
    classes.iter().for_each(|class| rig.sim.set_shortfall(class, short_of_cpu()));
    let mut objects: Vec<Value> = classes.iter().map(|class| pool(class, 2)).collect();
    objects.push(deployment("web", 1, "1900m", "1Gi"));
    rig.apply_pending(&objects).await;
    let controller = rig.run().await;

    rig.event_saying("LaunchBackoff", "web-", "keep failing").await;
    assert!(rig.sim.launches().len() <= 3, "{:#?}", rig.sim.launches());
    rig.finish(controller).await;
}

#[tokio::test]
async fn orphaned_instance() {
    let rig = Rig::start().await;
    rig.apply_pending(&[pool("main", 8), deployment("web", 1, "1", "1Gi")]).await;
    let controller = rig.run().await;
    let dead = rig.settled(1).await.remove(0);
    let name = dead.node_name().unwrap();

    // A machine whose claim was lost, which has no Node to give it away.
    let mut lost = dead.clone();
    lost.metadata.uid = Some("lost".into());
    rig.sim.afflict_next(Quirk::NeverJoins);
    let orphan = rig.sim.launch(&lost).await.unwrap();

    rig.sim.afflict_next(Quirk::NodeName(name.into()));
    rig.sim.terminate(dead.provider_id().unwrap()).await.unwrap();
    rig.apply(&[deployment("next", 1, "1500m", "1Gi")]).await;
    rig.gone(&dead).await;
    let orphan_is_gone = async || rig.sim.get(&orphan.provider_id).await.unwrap().is_none();
    wait::until("the orphan to be terminated", orphan_is_gone).await.unwrap();

    let claims = rig.settled(2).await;
    let heir = claims.iter().find(|claim| claim.node_name() == Some(name)).unwrap();
    assert!(heir.is_ready() && heir.metadata.deletion_timestamp.is_none());
    assert_eq!(heir.provider_id(), Some(&*rig.sim.launches()[2].provider_id));
    let pods = [rig.pods_of("web").await, rig.pods_of("next").await].concat();
    assert!(pods.iter().any(|pod| node_name(pod) == name));
    for machine in rig.sim.list().await.unwrap() {
        let owns = |claim: &NodeClaim| claim.provider_id() == Some(&machine.provider_id);
        assert!(claims.iter().any(owns), "{machine:?} has no claim");
    }
    rig.finish(controller).await;
}

#[tokio::test]
async fn one_bad_object_stops_everything() {
    let rig = Rig::start().await;
    // Older CRDs let such pools be stored.
    let mut crd = json!(dovetail_api::crds(&dovetail_aws::label_rules()).remove(0));
    assert_eq!(crd["spec"]["names"]["kind"], "NodePool");
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = anything;
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    rig.apply(&[crd]).await;

    let mut no_spec = pool("no-spec", 8);
    no_spec["template"] =
        no_spec.as_object_mut().unwrap().remove("spec").unwrap()["template"].take();
    let mut unreadable = pool("unreadable", 8);
    unreadable["spec"]["weight"] = "heavy".into();
    let mut fixed = pool("static", 8);
    fixed["spec"]["replicas"] = 2.into();
    let bad = [no_spec, unreadable, fixed];
    wait::until("the lax CRD", async || rig.bed.apply_all(&bad).await.is_ok()).await.unwrap();
    let stray = in_pool(deployment("stray", 1, "1", "1Gi"), "no-spec");
    rig.apply(&[pool("good", 8), deployment("web", 3, "1", "1Gi")]).await;
    let controller = rig.run().await;

    let claims = rig.settled(3).await;
    assert!(claims.iter().all(|claim| claim.labels()[labels::NODE_POOL] == "good"));
    rig.event_saying(VALIDATION_SUCCEEDED, "no-spec", "spec").await;
    rig.event_saying(VALIDATION_SUCCEEDED, "static", "need the StaticCapacity feature gate").await;
    rig.event_saying("Undecodable", "unreadable", "heavy").await;
    let pools =
        Api::<DynamicObject>::all_with(rig.bed.client(), &ApiResource::erase::<NodePool>(&()));
    for name in ["no-spec", "unreadable", "static"] {
        let is_condemned = async || {
            let status = pools.get(name).await.unwrap().data["status"].take();
            let pool: NodePool =
                serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();
            pool.is_false(VALIDATION_SUCCEEDED) && pool.is_false("Ready")
        };
        wait::until(name, is_condemned).await.unwrap();
    }

    // The watch of pools has outlived the unreadable one.
    rig.apply(&[stray]).await;
    rig.event("FailedScheduling", "stray-").await;
    rig.apply(&[pool("no-spec", 8)]).await;
    rig.settled(4).await;
    rig.finish(controller).await;
}

/// Every test fails on a 403. This one also shows that the role holds no right to spare.
#[tokio::test]
async fn missing_permission() {
    let rig = Rig::start().await;
    let mut main = pool("main", 8);
    main["spec"]["template"]["spec"]["terminationGracePeriod"] = "1h".into();
    // One pod is evicted. The other could outlast its node's grace period, so it is deleted.
    let slow = deployment("slow", 1, "500m", "1Gi");
    let slow = with(slow, "terminationGracePeriodSeconds", 7200.into());
    rig.apply_pending(&[main, deployment("brief", 1, "1", "1Gi"), slow]).await;
    let controller = rig.run().await;
    let claims = rig.settled(2).await;
    for claim in &claims {
        let machine = claim.provider_id().unwrap();
        rig.sim.send_notice(Notice::new(machine, NoticeKind::SpotInterruption));
    }
    for claim in &claims {
        rig.gone(claim).await;
    }

    let rules = dovetail_controller::permissions(&[]);
    rig.await_use_of(&rules).await;
    rig.finish(controller).await;
}
