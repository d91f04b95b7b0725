//! What moves do not do to workloads: take them down, or kill their work.

use std::time::Duration;

use dovetail_planner::disruption::{Destination, Disruptor, Reply, Safety};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use crate::executor_rig::{Rig, deployed, executor, protected};
use crate::fleet::{at, budget, condition, replica};
use crate::world::{LONG_AGO, World, node, object, owned_by, pod_rule, spread};

fn deployment(replicas: usize, patch: Value) -> Deployment {
    let spec = json!({"replicas": replicas, "selector": {}, "template": {}});
    object(json!({"metadata": {"name": "web"}, "spec": spec}), patch)
}

fn drifted(spec: Value) -> Value {
    let conditions =
        [condition("Initialized", LONG_AGO), condition("Drifted", &at(-7200).to_string())];
    json!({"spec": spec, "status": {"conditions": conditions}})
}

/// Node `old`, which runs all of a Deployment's small pods, and `x`, which has room for them.
fn fleet(replicas: usize, patch: Value) -> Rig {
    let mut world = World::disrupting(json!({}));
    world.run("old", "large", json!({}), json!({})).run("x", "large", protected(), json!({}));
    world.add(&deployment(replicas, json!({})));
    let small = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "100m"}}}]}});
    let pod =
        |index| deployed(&format!("web-{index}"), "old", object(small.clone(), patch.clone()));
    Rig::new(world, (0..replicas).map(pod))
}

fn unready(name: &str, node: &str, created: i64) -> Pod {
    deployed(
        name,
        node,
        json!({"metadata": {"creationTimestamp": at(created)}, "status": {"conditions": []}}),
    )
}

fn job(node: &str) -> Pod {
    replica(
        "job",
        "1",
        node,
        json!({"metadata": {"ownerReferences": owned_by("batch/v1", "Job", "job")}}),
    )
}

/// The most evictions within any one start-up time.
fn widest_wave(rig: &Rig) -> usize {
    let times = rig.times("evict");
    let within =
        |from: &i64| times.iter().filter(|at| (*from..from + rig.start_up).contains(at)).count();
    times.iter().map(within).max().unwrap()
}

fn verdict(rig: &Rig) -> String {
    rig.world.verdicts().remove(0)
}

#[test]
fn a_quarter_of_the_replicas_go_at_a_time_and_at_least_one() {
    for (replicas, wave) in [(2, 1), (7, 1), (8, 2), (20, 5)] {
        for is_watched in [true, false] {
            let mut rig = fleet(replicas, json!({}));
            if !is_watched {
                rig.world.cluster.remove_named::<Deployment>("default", "web");
            }
            rig.start().until("delete old");
            assert_eq!((widest_wave(&rig), rig.times("evict").len()), (wave, replicas));
        }
    }
}

#[test]
fn without_the_wait_all_go_at_once() {
    let mut rig = fleet(8, json!({}));
    rig.executor = executor(Safety { wait_for_ready: false, ..Safety::default() }, true);
    rig.start().until("delete old");
    assert_eq!(widest_wave(&rig), 8);
}

#[test]
fn a_replacement_that_never_gets_ready_stops_this_move_and_the_next() {
    let mut rig = fleet(3, json!({}));
    rig.start_up = 100_000;
    rig.start().until("keep old");
    assert_eq!(rig.times("evict").len(), 1);
    let later = Disruptor::new().assess(&rig.world.cluster, &rig.world.catalogs(), at(9000));
    assert!(later.stays()[0].message().ends_with("Deployment default/web with too few Ready pods"));
}

#[test]
fn a_new_leader_waits_for_the_replacement_of_the_last_ones_eviction() {
    let mut rig = fleet(3, json!({}));
    rig.start_up = 100;
    rig.start().until("evict");
    rig.executor = executor(Safety::default(), true);
    rig.run(1).start().until("delete old");
    assert_eq!((widest_wave(&rig), rig.times("evict").len()), (1, 3));
}

#[test]
fn drift_does_not_wait_for_a_replica_that_was_broken_before_it() {
    let verdict_with = |created| {
        let mut rig = fleet(3, json!({}));
        rig.remove("web-2");
        rig.put(unready("web-2", "x", created));
        assert_eq!(verdict(&rig), "old stays: TooFewReady");
        rig.world.run("old", "large", json!({}), drifted(json!({})));
        verdict(&rig)
    };
    assert_eq!([-9000, -3600].map(verdict_with), ["Drifted old ->", "old stays: TooFewReady"]);
}

#[test]
fn drift_does_not_take_the_last_ready_replica_because_the_others_are_broken() {
    let mut rig = fleet(2, json!({}));
    rig.world.add(&deployment(2, json!({"spec": {"strategy": {"type": "Recreate"}}})));
    rig.put(unready("web-1", "x", -9000));
    rig.world.run("old", "large", json!({}), drifted(json!({})));
    assert_eq!(verdict(&rig), "old stays: TooFewReady");
}

#[test]
fn a_replica_that_waited_long_for_a_node_is_starting_and_not_broken() {
    let mut rig = fleet(4, json!({}));
    let mut late = unready("web-3", "x", -9000);
    late.status = Some(object(json!({"startTime": at(-5)}), json!({})));
    rig.put(late);
    rig.world.run("old", "large", json!({}), drifted(json!({})));
    assert!(rig.start().run(60).times("evict").is_empty());
}

#[test]
fn a_broken_pod_beyond_the_replicas_does_not_let_drift_take_two_at_once() {
    let mut rig = fleet(3, json!({}));
    rig.put(unready("web-surplus", "x", -9000));
    rig.world.run("old", "large", json!({}), drifted(json!({})));
    rig.start().until("delete old");
    assert_eq!((widest_wave(&rig), rig.times("evict").len()), (1, 3));
}

#[test]
fn replicas_that_would_all_end_with_their_node_keep_it() {
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    let mut rig = fleet(2, tolerant.clone());
    assert_eq!(verdict(&rig), "old stays: TooFewReady");
    rig.put(deployed("web-1", "x", tolerant));
    rig.start().until("delete old");
    assert!(rig.times("evict").is_empty());
}

#[test]
fn drift_does_not_end_replicas_together_past_their_budget() {
    let mut rig = fleet(3, json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    rig.world.run("old", "large", json!({}), drifted(json!({})));
    assert_eq!(verdict(&rig), "Drifted old ->");
    rig.world.add(&budget("web", "web", 1));
    assert_eq!(verdict(&rig), "old stays: TooFewReady");
}

#[test]
fn pods_that_end_with_their_nodes_all_count_against_their_budget() {
    let with_two_on = |nodes: [&str; 2]| {
        let mut rig = fleet(0, json!({}));
        rig.world.add(&deployment(12, json!({}))).add(&node("rest", "10", json!({})));
        for (index, node) in nodes.into_iter().chain(["rest"; 10]).enumerate() {
            let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
            rig.put(deployed(&format!("web-{index}"), node, tolerant));
        }
        rig.world.add(&budget("web", "web", 1));
        rig
    };
    assert_eq!(verdict(&with_two_on(["old", "old"])), "old stays: PodDisruptionBudget");

    let mut rig = with_two_on(["old", "older"]);
    rig.world.run("older", "large", json!({}), json!({}));
    rig.start().until("delete old");
    assert_eq!(rig.times("delete").len(), 1);
}

#[test]
fn an_operators_pod_is_missed_while_it_shuts_down() {
    let mut owners = owned_by("example.com/v1", "Cluster", "db");
    owners[0]["controller"] = true.into();
    let owned = json!({"metadata": {"ownerReferences": owners}});
    let mut rig = fleet(0, json!({}));
    rig.put(replica("db-0", "1", "old", owned.clone()));
    rig.put(replica("db-1", "1", "x", owned.clone()));
    assert_eq!(verdict(&rig), "Underutilized old ->");
    let ending = object(owned, json!({"metadata": {"deletionTimestamp": at(30)}}));
    rig.put(replica("db-2", "1", "x", ending));
    assert_eq!(verdict(&rig), "old stays: TooFewReady");
}

#[test]
fn a_drifted_node_that_waits_for_its_deadline_holds_up_no_other_move() {
    let mut rig = fleet(3, json!({}));
    rig.world.run("old", "large", json!({}), drifted(json!({"terminationGracePeriod": "48h"})));
    rig.start_up = 100_000;
    rig.start().run(700);
    assert_eq!((rig.times("evict").len(), rig.executor.is_busy(at(rig.now))), (1, false));
}

#[test]
fn a_released_pod_is_not_given_back_when_its_node_is_deleted() {
    let mut rig = fleet(1, json!({}));
    rig.start().until("release web-0");
    let deleted = json!({"metadata": {"deletionTimestamp": at(rig.now)}});
    rig.world.run("old", "large", deleted.clone(), deleted);
    assert!(rig.run(60).times("restore").is_empty());
}

#[test]
fn a_lone_replicas_replacement_starts_first_even_under_min_available_one() {
    let mut rig = fleet(1, json!({}));
    let healthy = |allowed| -> PodDisruptionBudget {
        let patch = json!({
            "spec": {"maxUnavailable": null, "minAvailable": 1},
            "status": {"currentHealthy": 1 + allowed, "desiredHealthy": 1},
        });
        object(json!(budget("web", "web", allowed)), patch)
    };
    rig.world.add(&healthy(0));
    assert!(!rig.world.assess().moves()[0].impacts[0].has_gap);
    let released = rig.start().until("release web-0");
    let labels = rig.world.nodes["old"].metadata.labels.clone().unwrap();
    assert!(!labels.contains_key(dovetail_api::labels::EXCLUDE_FROM_LOAD_BALANCERS));
    rig.world.add(&healthy(1));
    assert!(rig.until("evict web-0") >= released + rig.start_up);
    rig.until("delete old");
    assert_eq!((rig.times("bind x").len(), rig.times("restore")), (1, vec![]));
}

#[test]
fn a_released_pod_is_given_back_after_a_crash_or_when_its_replacement_fails() {
    for crashes in [true, false] {
        let mut rig = fleet(1, json!({}));
        let before = rig.pods.values().next().unwrap().metadata.labels.clone();
        rig.start_up = 100_000;
        rig.start().until("release web-0");
        if crashes {
            rig.executor = executor(Safety::default(), true);
        }
        rig.until("restore web-0");
        let pod = &rig.pods.values().next().unwrap().metadata;
        assert_eq!(
            (&pod.labels, pod.owner_references.as_ref().unwrap()[0].controller),
            (&before, Some(true))
        );
        assert!(rig.times("evict").is_empty());
    }
}

#[test]
fn a_surged_pod_is_planned_into_a_zone_that_its_spread_allows_while_it_still_runs() {
    let destination = |strategy: &str| {
        let spreads = spread("topology.kubernetes.io/zone", "web", json!({}));
        let mut elsewhere = protected();
        elsewhere["metadata"]["labels"] = json!({"topology.kubernetes.io/zone": "b"});
        let mut world = World::disrupting(json!({}));
        world.run("old", "large", json!({}), json!({})).run("y", "large", protected(), json!({}));
        world.run("x", "large", elsewhere, json!({}));
        world.add(&deployment(1, json!({"spec": {"strategy": {"type": strategy}}})));
        world.add(&deployed(
            "web-0",
            "old",
            json!({"spec": {"topologySpreadConstraints": spreads}}),
        ));
        world.assess().moves()[0].transfers[0].to.clone()
    };
    assert_eq!(destination("Recreate"), Destination::Node("y".into()));
    assert_eq!(destination("RollingUpdate"), Destination::Node("x".into()));
}

#[test]
fn a_surge_that_is_refused_or_over_quota_becomes_an_eviction() {
    let mut refused = fleet(1, json!({}));
    refused.release_reply = Reply::Refused;
    refused.start().until("delete old");
    assert_eq!((refused.times("release").len(), refused.times("evict").len()), (1, 1));

    let mut rig = fleet(1, json!({}));
    rig.start().until("release web-0");
    rig.remove("web-0n");
    let failure =
        json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: pods"});
    rig.world.add(&deployment(1, json!({"status": {"conditions": [failure]}})));
    assert!(rig.until("restore web-0") < rig.until("evict web-0"));
}

#[test]
fn a_lone_replica_that_cannot_be_doubled_has_a_gap() {
    let has_gap = |pod: Value, strategy: Value| {
        let mut rig = fleet(1, pod);
        rig.world.add(&deployment(1, json!({"spec": {"strategy": strategy}})));
        rig.world.assess().moves()[0].impacts[0].has_gap
    };
    let apart =
        |key| json!({"spec": {"affinity": pod_rule("podAntiAffinity", key, "web", json!({}))}});
    let disk =
        json!({"spec": {"volumes": [{"name": "a", "awsElasticBlockStore": {"volumeID": "a"}}]}});
    assert!(has_gap(json!({}), json!({"type": "Recreate"})));
    assert!(has_gap(json!({}), json!({"rollingUpdate": {"maxSurge": "0%"}})));
    assert!(has_gap(disk, json!({})) && has_gap(apart("topology.kubernetes.io/zone"), json!({})));
    assert!(!has_gap(apart("kubernetes.io/hostname"), json!({"rollingUpdate": {"maxSurge": 1}})));
}

#[test]
fn a_gap_must_save_a_quarter_of_its_nodes_price() {
    use crate::catalog::{instance_type, offering};
    let verdict_at = |cents, strategy: &str| {
        let priced = |name, cents| {
            instance_type(name, 2, 0).with_offerings([offering("a", "on-demand", cents)])
        };
        let mut world = World::disrupting(json!({}));
        world.types = vec![priced("expensive", 100), priced("cheap", cents)];
        world.run("old", "expensive", json!({}), json!({})).add(&deployed(
            "web-0",
            "old",
            json!({}),
        ));
        world
            .add(&deployment(1, json!({"spec": {"strategy": {"type": strategy}}})))
            .verdicts()
            .remove(0)
    };
    assert_eq!(verdict_at(76, "Recreate"), "old stays: NoSaving");
    assert_eq!(verdict_at(74, "Recreate"), "Underutilized old -> cheap");
    assert_eq!(verdict_at(90, "RollingUpdate"), "Underutilized old -> cheap");
}

#[test]
fn work_in_progress_keeps_its_node_unless_it_is_safe_to_evict() {
    let kinds = [
        json!(job("old")),
        json!(replica("bare", "1", "old", json!({"metadata": {"ownerReferences": null}}))),
        json!(replica("step", "1", "old", json!({"spec": {"restartPolicy": "Never"}}))),
    ];
    let safe = json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}});
    for pod in kinds {
        let mut rig = fleet(0, json!({}));
        rig.put(object(pod.clone(), json!({})));
        assert_eq!(verdict(&rig), "old stays: WorkInProgress");
        let careless =
            Disruptor::new().with_safety(Safety { protect_work: false, ..Safety::default() });
        assert_eq!(
            careless.assess(&rig.world.cluster, &rig.world.catalogs(), at(0)).moves().len(),
            1
        );
        rig.put(object(pod, safe.clone()));
        assert_eq!(verdict(&rig), "Underutilized old ->");
    }
}

#[test]
fn drift_takes_other_nodes_first_and_buys_no_room_for_work() {
    let mut world =
        World::disrupting(json!({"consolidateAfter": "Never", "budgets": [{"nodes": "1"}]}));
    world.add(&job("a")).run_web("b", "small", 1);
    for node in ["a", "b"] {
        world.run(node, "small", json!({}), drifted(json!({})));
    }
    assert_eq!(world.verdicts(), ["Drifted b -> small", "Drifted a ->"]);
}

#[test]
fn drift_gives_work_its_grace_period_within_the_nodes_own() {
    let evicted_at = |spec: Value, hours| {
        let mut rig = fleet(2, json!({}));
        let work_grace_period = Duration::from_hours(hours);
        rig.executor = executor(Safety { work_grace_period, ..Safety::default() }, true);
        rig.world.run("old", "large", json!({}), drifted(spec));
        rig.put(job("old"));
        rig.start().run(120);
        assert_eq!((rig.times("evict web").len(), rig.executor.is_busy(at(rig.now))), (2, false));
        rig.until("evict job") / 60
    };
    assert_eq!(evicted_at(json!({}), 1), 60);
    assert_eq!(evicted_at(json!({}), 2), 120);
    assert_eq!(evicted_at(json!({"terminationGracePeriod": "10m"}), 1), 10);
}

#[test]
fn a_drifted_node_goes_as_soon_as_its_work_has_finished() {
    let mut rig = fleet(0, json!({}));
    rig.world.run("old", "large", json!({}), drifted(json!({})));
    rig.put(job("old"));
    rig.start().run(900).remove("job");
    assert_eq!((rig.until("delete old"), rig.times("evict")), (900, vec![]));
}

#[test]
fn a_node_with_a_deadline_is_left_to_its_drain_when_only_protected_pods_remain() {
    let mut rig = fleet(2, json!({}));
    rig.world.run("old", "large", json!({}), drifted(json!({"terminationGracePeriod": "1h"})));
    rig.put(replica("db", "1", "old", protected()));
    assert!(rig.start().until("delete old") < 120);
    assert_eq!((rig.times("evict").len(), widest_wave(&rig)), (2, 1));
}
