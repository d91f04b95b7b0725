//! Carrying out a move: its marks, the order of its evictions, and calling it off.

use dovetail_api::labels::EXCLUDE_FROM_LOAD_BALANCERS;
use dovetail_api::taints::DISRUPTED;
use dovetail_planner::annotations::AVOID_TAINT;
use dovetail_planner::disruption::{Reply, Safety};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::executor_rig::{Rig, deployed, executor, protected};
use crate::fleet::{at, budget, condition, replica};
use crate::world::{LONG_AGO, World, node, outline, pool, spread};

const NONE: [&str; 0] = [];

/// Node `old`, whose four pods of sixteen replicas go two each to `x` and `y`.
fn moving() -> Rig {
    let mut world = World::disrupting(json!({}));
    world.run("old", "large", json!({}), json!({}));
    world.run("x", "medium", protected(), json!({})).run("y", "medium", protected(), json!({}));
    world.add(&node("full", "12", json!({})));
    let nodes = [["old"; 4].as_slice(), &["x", "y"], &["full"; 12]].concat();
    let pod = |(index, node)| deployed(&format!("web-{index}"), node, json!({}));
    Rig::new(world, nodes.into_iter().enumerate().map(pod))
}

fn bindings(rig: &Rig) -> Vec<&str> {
    rig.log.iter().filter_map(|(_, line)| line.strip_prefix("bind ")).collect()
}

#[test]
fn one_destination_is_preferred_at_a_time_and_no_mark_is_left() {
    let mut rig = moving();
    rig.start().until("evict");
    assert_eq!((rig.tainted(DISRUPTED), rig.tainted(AVOID_TAINT).len()), (vec!["old"], 1));
    rig.until("delete old");
    assert!([["x", "x", "y", "y"], ["y", "y", "x", "x"]].iter().any(|it| bindings(&rig) == it));
    assert_eq!(rig.times("filled x true").len() + rig.times("filled y true").len(), 2);

    rig.run(3);
    assert_eq!(rig.tainted(AVOID_TAINT), NONE);
    assert_eq!(rig.executor.poll(&rig.world.cluster, at(rig.now)).deadline, None);
}

#[test]
fn a_node_goes_only_once_its_replacements_are_ready() {
    let mut rig = moving();
    let deleted = rig.start().until("delete old");
    assert!(deleted >= rig.times("evict").last().unwrap() + rig.start_up);
}

#[test]
fn neither_an_unmanaged_node_nor_any_node_without_steering_is_avoided() {
    let mut rig = moving();
    rig.start().world.put_node(node("z-unmanaged", "8", json!({})));
    rig.until("evict");
    assert!(!rig.tainted(AVOID_TAINT).contains(&"z-unmanaged"));

    let mut rig = moving();
    rig.executor = executor(Safety::default(), false);
    rig.start().until("evict");
    assert_eq!((rig.tainted(AVOID_TAINT), rig.times("evict").len()), (vec![], 4));
}

#[test]
fn replacements_that_land_elsewhere_hold_nothing_up() {
    let mut rig = moving();
    rig.start().world.run("z", "large", json!({}), json!({}));
    rig.binds_to = Some("z");
    rig.until("delete old");
    let evictions = rig.times("evict");
    assert!(evictions[3] - evictions[0] <= 3, "{:?}", rig.log);
    assert_eq!(rig.times("filled z false").len(), 1);
}

#[test]
fn the_last_replica_avoids_the_node_that_the_first_has_strayed_to() {
    for strayed_to in ["x", "y"] {
        let mut world = World::disrupting(json!({}));
        world.run("old", "large", json!({}), json!({}));
        for node in ["x", "y"] {
            world.run(node, "medium", protected(), json!({}));
            world.add(&replica(&format!("db-{node}"), "1", node, json!({})));
        }
        let mut rig = Rig::new(world, ["web-0", "web-1"].map(|it| deployed(it, "old", json!({}))));
        rig.binds_to = Some(strayed_to);
        rig.start().until("bind");
        rig.binds_to = None;
        rig.until("delete old");
        assert_ne!(bindings(&rig)[0], bindings(&rig)[1]);
    }
}

#[test]
fn a_pod_that_levels_a_skewed_spread_goes_before_those_that_stay_in_their_zone() {
    let key = "topology.kubernetes.io/zone";
    let spread = json!({"spec": {"topologySpreadConstraints": spread(key, "web", json!({}))}});
    for (near, far) in [("x", "y"), ("y", "x")] {
        let mut world = World::disrupting(json!({}));
        let kept_in = |index: usize| {
            let mut patch = protected();
            patch["metadata"]["labels"][key] =
                json!(world.types[0].offerings()[index].labels()[key]);
            patch
        };
        let (here, there) = (kept_in(0), kept_in(1));
        world.run(near, "medium", here, json!({})).run(far, "medium", there, json!({}));
        world.run("old", "large", json!({}), json!({}));
        let mut rig =
            Rig::new(world, ["web-0", "web-1"].map(|it| deployed(it, "old", spread.clone())));
        rig.start().until("delete old");
        assert_eq!(bindings(&rig), [far, near]);
    }
}

#[test]
fn a_budget_paces_evictions_and_a_blocked_drain_lifts_its_marks_then_gives_up() {
    let mut rig = moving();
    rig.start().world.add(&budget("web", "web", 1));
    let first = rig.until("evict");
    rig.world.add(&budget("web", "web", 0));
    assert_eq!(rig.run(40).tainted(AVOID_TAINT), NONE);
    assert_eq!(rig.until("keep old") - first, rig.start_up + 180);
    assert!(rig.last_line().ends_with("could not be evicted in time"));
    assert_eq!((rig.times("evict").len(), rig.tainted(DISRUPTED)), (1, vec![]));
    let labels = rig.world.nodes["old"].metadata.labels.as_ref().unwrap();
    assert!(!labels.contains_key(EXCLUDE_FROM_LOAD_BALANCERS));
}

#[test]
fn a_users_own_exclusion_from_load_balancers_survives_a_move() {
    let mut rig = moving();
    let excluded = json!({"metadata": {"labels": {EXCLUDE_FROM_LOAD_BALANCERS: "true"}}});
    rig.world.run("old", "large", excluded, json!({}));
    rig.eviction_reply = Reply::Refused;
    rig.start().until("keep old");
    assert_eq!(
        rig.world.nodes["old"].metadata.labels.as_ref().unwrap()[EXCLUDE_FROM_LOAD_BALANCERS],
        "true"
    );
}

#[test]
fn an_eviction_that_a_webhook_refuses_backs_off_and_rewrites_no_taints() {
    let mut rig = moving();
    rig.eviction_reply = Reply::Refused;
    let writes = rig.start().run(60).node_writes;
    assert_eq!(rig.run(100).node_writes, writes);
    let tries = rig.times("evict web-0");
    let delays: Vec<_> = tries.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(delays, [2, 4, 8, 16, 32, 60]);
}

#[test]
fn a_pod_whose_eviction_is_retried_is_not_led_away_from_its_destination() {
    for reply in [Reply::Refused, Reply::Unknown] {
        let mut world = World::disrupting(json!({}));
        world.run("old", "large", json!({}), json!({})).run("x", "large", protected(), json!({}));
        let mut rig = Rig::new(world, ["web-0", "web-1"].map(|it| deployed(it, "old", json!({}))));
        rig.eviction_reply = reply;
        rig.start().until("evict web-0");
        assert_eq!(rig.run(20).tainted(AVOID_TAINT), [""; 0], "{reply:?}");
    }
}

#[test]
fn an_eviction_with_no_answer_counts_against_its_workload_until_it_has_one() {
    let mut world = World::disrupting(json!({}));
    world.run("old", "large", json!({}), json!({})).run("x", "large", protected(), json!({}));
    let mut rig = Rig::new(world, ["web-0", "web-1"].map(|it| deployed(it, "old", json!({}))));
    rig.eviction_reply = Reply::Unknown;
    rig.start().run(60);
    assert!(rig.times("evict web-0").len() > 1 && rig.times("evict web-1").is_empty());
    rig.eviction_reply = Reply::Granted;
    rig.until("delete old");
}

#[test]
fn evictions_stop_when_the_room_is_lost_or_the_operator_says_so() {
    let frozen =
        json!({"spec": {"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "0"}]}}});
    let deleted = json!({"metadata": {"deletionTimestamp": at(0)}});
    let stopped_by = |change: &dyn Fn(&mut World) -> &mut World| {
        let mut rig = moving();
        rig.start().until("launch");
        change(&mut rig.world);
        rig.until("keep old");
        assert_eq!((rig.times("evict"), rig.tainted(DISRUPTED)), (vec![], vec![]));
        rig.last_line().to_owned()
    };
    assert!(
        stopped_by(&|it| it.run("x", "medium", json!({}), deleted.clone())).contains("no room")
    );
    assert!(
        stopped_by(&|it| it.run("old", "large", protected(), json!({}))).contains("do-not-disrupt")
    );
    assert!(stopped_by(&|it| it.add(&pool("default", frozen.clone()))).ends_with("(nodes: 0)"));
}

#[test]
fn a_pod_whose_room_is_taken_goes_to_another_node_and_not_beside_its_own_kind() {
    let mut rig = moving();
    rig.start().until("launch");
    rig.world.add(&replica("thief", "1", "x", json!({})));
    rig.remove("web-5");
    rig.world.run("z", "small", json!({}), json!({}));
    rig.until("delete old");
    let mut bindings = bindings(&rig);
    bindings.sort_unstable();
    assert_eq!(bindings, ["x", "y", "y", "z"]);
}

#[test]
fn a_move_is_dropped_before_it_buys_when_a_pod_slips_in_or_its_room_is_taken() {
    let objection = |pod: Pod| {
        let mut rig = moving();
        rig.start().put(pod);
        rig.until("keep old");
        assert!(rig.times("launch").is_empty());
        rig.last_line().to_owned()
    };
    let bare: Value = json!({"metadata": {"ownerReferences": null}});
    assert!(objection(replica("db", "1", "old", protected())).contains("default/db is annotated"));
    assert!(
        objection(replica("job", "1", "old", bare)).contains("default/job is work in progress")
    );
    assert!(objection(replica("late", "1", "old", json!({}))).contains("default/late has arrived"));
    assert!(objection(replica("thief", "2", "x", json!({}))).contains("node x no longer takes"));
}

#[test]
fn the_pods_of_a_move_buy_no_node_and_others_do_not_count_on_their_room() {
    for seconds in [2, 6] {
        let mut rig = moving();
        rig.start().run(seconds);
        let mut world = rig.world.clone();
        world.provisioner = (world.provisioner.clone())
            .with_reservations(rig.executor.reservations(&world.cluster))
            .with_retiring_nodes(rig.executor.retiring().map(str::to_owned));
        let bought = |world: &World| {
            Vec::from_iter(outline(&world.decide()).into_iter().filter(|it| it.starts_with("new")))
        };
        assert_eq!(bought(&world), NONE);
        assert_eq!(
            bought(world.add(&replica("other", "1500m", "", json!({})))),
            ["new small: other"]
        );
    }
}

fn replacing() -> Rig {
    let mut world = World::disrupting(json!({}));
    world.run("old", "large", json!({}), json!({}));
    let mut rig = Rig::new(world, [deployed("web-0", "old", json!({}))]);
    rig.start().until("launch");
    rig
}

#[test]
fn a_replacement_stays_closed_until_its_turn() {
    let mut rig = replacing();
    assert!(rig.run(100).executor.keeps_closed("new0") && rig.times("evict").is_empty());
    rig.world.run("new0", "small", json!({}), json!({}));
    rig.until("delete old");
    assert_eq!((bindings(&rig), rig.executor.keeps_closed("new0")), (vec!["new0"], false));
}

#[test]
fn a_late_replacement_stops_blocking_other_moves_and_is_withdrawn() {
    let mut rig = replacing();
    let is_busy_after = |rig: &mut Rig, seconds| {
        rig.run(seconds);
        rig.executor.is_busy(at(rig.now))
    };
    assert_eq!([is_busy_after(&mut rig, 170), is_busy_after(&mut rig, 10)], [true, false]);
    assert!(rig.until("withdraw new0") >= 600);
    assert_eq!((rig.times("keep old").len(), rig.tainted(DISRUPTED)), (1, vec![]));
}

#[test]
fn a_late_replacement_that_has_joined_gets_as_long_again() {
    let mut rig = replacing();
    let node = json!({"metadata": {"labels": {"karpenter.sh/initialized": "false"}}});
    let claim = json!({"status": {"conditions": [condition("Registered", LONG_AGO)]}});
    rig.world.run("new0", "small", node, claim);
    let cancelled = rig.until("keep old");
    assert_eq!(rig.run(5).tainted(DISRUPTED), NONE);
    assert!(rig.until("withdraw new0") >= cancelled + 600);
    assert!(rig.times("evict").is_empty());
}

#[test]
fn a_new_executor_lifts_every_mark_of_the_last() {
    let mut rig = moving();
    let before = rig.world.nodes.clone();
    rig.start().until("evict");
    rig.executor = executor(Safety::default(), true);
    for (name, node) in &rig.run(1).world.nodes {
        let taints = node.spec.as_ref().unwrap().taints.iter().flatten();
        assert_eq!((taints.count(), &node.metadata), (0, &before[name].metadata));
    }
}
