//! Carrying out a move: the recheck, the room kept for it, and the order of holds and evictions.

use dovetail_planner::cluster::PodName;
use dovetail_planner::disruption::{Handover, Move, Step};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::fleet::{at, budget, replica};
use crate::world::{World, outline, owned_by, pool};

/// Node `old`, tainted, whose four pods go two each to `x` and `y`.
fn moving() -> (World, Move) {
    let mut world = World::disrupting(json!({}));
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    world.run_web("old", "large", 4).run_web("x", "medium", 1).run_web("y", "medium", 1);
    world.run("x", "medium", protected.clone(), json!({})).run("y", "medium", protected, json!({}));
    let one = world.assess().moves()[0].clone();
    let taint = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
    world.run("old", "large", json!({"spec": {"taints": [taint]}}), json!({}));
    (world, one)
}

fn held(step: &Step) -> Vec<&str> {
    step.held.iter().map(String::as_str).collect()
}

/// Evicts a step's pods, and returns the names of their successors.
fn evict(world: &mut World, handover: &mut Handover, step: &Step, now: i64) -> Vec<String> {
    let evict = |pod: &PodName| {
        handover.record(pod, true, at(now));
        world.cluster.remove_named::<Pod>("default", pod.name());
        format!("{}-next", pod.name())
    };
    step.evict.iter().map(evict).collect()
}

#[test]
fn one_destination_is_open_at_a_time() {
    let (mut world, one) = moving();
    let mut handover = Handover::new(&one, &world.cluster, true, at(0));
    let mut opened = Vec::new();
    while let Some(step) = handover.step(&world.cluster, at(0)) {
        let open = if held(&step) == ["x"] { "y" } else { "x" };
        assert_eq!((step.held.len(), step.evict.len()), (1, 2));
        let successors = evict(&mut world, &mut handover, &step, 0);
        let waiting = handover.step(&world.cluster, at(0)).unwrap();
        assert_eq!((&waiting.held, waiting.evict.len()), (&step.held, 0));
        for name in successors {
            world.add(&replica(&name, "1", open, json!({})));
        }
        opened.push(open);
    }
    opened.sort_unstable();
    assert_eq!(opened, ["x", "y"]);
    assert!(handover.spared().is_empty() && handover.filled().count() == 2);
}

#[test]
fn the_next_destination_opens_once_the_successors_are_bound_elsewhere() {
    let (mut world, one) = moving();
    world.run_web("elsewhere", "large", 2);
    let mut handover = Handover::new(&one, &world.cluster, true, at(0));
    let first = handover.step(&world.cluster, at(0)).unwrap();
    let successors = evict(&mut world, &mut handover, &first, 0);

    // Neither the replicas that ran there before nor one of two successors ends the wait.
    world.add(&replica(&successors[0], "1", "elsewhere", json!({})));
    let waiting = handover.step(&world.cluster, at(1)).unwrap();
    assert_eq!((&waiting.held, waiting.evict.len()), (&first.held, 0));

    world.add(&replica(&successors[1], "1", "elsewhere", json!({})));
    let next = handover.step(&world.cluster, at(2)).unwrap();
    assert_ne!(next.held, first.held);
    assert_eq!(next.evict.len(), 2);
}

#[test]
fn a_pod_that_levels_a_skewed_spread_goes_before_those_that_stay_in_their_zone() {
    let key = "topology.kubernetes.io/zone";
    let spread = json!({"spec": {"topologySpreadConstraints": [{
        "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]}});
    for (near, far) in [("x", "y"), ("y", "x")] {
        let mut world = World::disrupting(json!({}));
        let zone = |index: usize| world.types[0].offerings()[index].labels()[key].clone();
        let kept_in = |zone| {
            let annotations = json!({"karpenter.sh/do-not-disrupt": "true"});
            json!({"metadata": {"annotations": annotations, "labels": {key: zone}}})
        };
        let (here, there) = (kept_in(zone(0)), kept_in(zone(1)));
        world.run(near, "medium", here, json!({})).run(far, "medium", there, json!({}));
        world.run("old", "large", json!({}), json!({}));
        for name in ["web-0", "web-1"] {
            world.add(&replica(name, "1", "old", spread.clone()));
        }
        let mut handover = Handover::new(&world.assess().moves()[0], &world.cluster, true, at(0));
        for (open, closed) in [(far, near), (near, far)] {
            let step = handover.step(&world.cluster, at(0)).unwrap();
            assert_eq!(held(&step), [closed]);
            let [successor] = evict(&mut world, &mut handover, &step, 0).try_into().unwrap();
            world.add(&replica(&successor, "1", open, spread.clone()));
        }
        assert_eq!(handover.step(&world.cluster, at(0)), None);
    }
}

#[test]
fn without_steering_nothing_is_held() {
    let (world, one) = moving();
    let step =
        Handover::new(&one, &world.cluster, false, at(0)).step(&world.cluster, at(0)).unwrap();
    assert_eq!((step.held.len(), step.evict.len()), (0, 2));
}

#[test]
fn a_budget_paces_evictions_and_a_blocked_drain_reopens_every_node_then_gives_up() {
    let (mut world, one) = moving();
    let mut handover = Handover::new(&one, &world.cluster, true, at(0));
    let step = handover.step(&world.add(&budget("web", "web", 1)).cluster, at(0)).unwrap();
    assert_eq!(evict(&mut world, &mut handover, &step, 0).len(), 1);

    world.add(&budget("web", "web", 0));
    assert_eq!(handover.step(&world.cluster, at(5)), Some(Step::default()));
    assert_eq!(handover.step(&world.cluster, at(180)), None);
    assert!(handover.spared()[0].1.ends_with("could not be evicted in time"));
}

#[test]
fn no_pod_waits_ten_seconds_for_a_held_node_even_while_a_stateful_set_shuts_down() {
    let (mut world, one) = moving();
    let mut handover = Handover::new(&one, &world.cluster, true, at(0));
    let ending = json!({"metadata": {"ownerReferences": owned_by("apps/v1", "StatefulSet", "web"), "deletionTimestamp": at(60)}});
    for pod in handover.step(&world.cluster, at(0)).unwrap().evict {
        handover.record(&pod, true, at(0));
        world.add(&replica(pod.name(), "1", "old", ending.clone()));
    }
    let mut holds_at =
        |world: &World, second| !handover.step(&world.cluster, at(second)).unwrap().held.is_empty();

    world.add(&replica("huge", "64", "", json!({})));
    assert!((0..20).all(|second| holds_at(&world, second)));
    world.add(&replica("small", "100m", "", json!({})));
    let holds: Vec<bool> = (20..55).map(|second| holds_at(&world, second)).collect();
    assert_eq!(holds[..3], [true, true, false]);
    assert!(holds.windows(7).all(|seconds| seconds.contains(&false)) && holds[9..].contains(&true));
}

#[test]
fn a_late_successor_gets_every_destination_before_a_node_that_goes_next() {
    let straggling = || {
        let (mut world, _) = moving();
        world.run("old", "large", json!({}), json!({})).run_web("next", "large", 0);
        let one = world.assess().moves().last().unwrap().clone();
        let mut handover = Handover::new(&one, &world.cluster, true, at(0));
        let step = handover.step(&world.cluster, at(0)).unwrap();
        for name in evict(&mut world, &mut handover, &step, 0) {
            world.add(&replica(&name, "1", "", json!({})));
        }
        (world, handover)
    };
    let holds = |(world, handover): &mut (World, Handover), seconds: std::ops::Range<i64>| {
        let at_second =
            |second| held(&handover.step(&world.cluster, at(second)).unwrap()).join(" ");
        seconds.map(at_second).collect::<Vec<_>>()
    };

    let mut alone = straggling();
    let at_first = holds(&mut alone, 0..15);
    assert!(at_first.iter().all(|held| held.contains("next")), "{at_first:?}");
    assert!(at_first.contains(&"next".to_owned()), "{at_first:?}");
    assert!(holds(&mut alone, 15..22).contains(&String::new()));

    let mut with_a_guest = straggling();
    with_a_guest.0.add(&replica("guest", "100m", "", json!({})));
    assert!(holds(&mut with_a_guest, 0..6).contains(&String::new()));
}

#[test]
fn a_node_that_goes_next_stays_held_for_a_successor_that_is_not_made_yet() {
    let (mut world, _) = moving();
    world.run("old", "large", json!({}), json!({})).run_web("next", "large", 0);
    let one = world.assess().moves().last().unwrap().clone();
    let mut handover = Handover::new(&one, &world.cluster, true, at(0));
    let (mut second, mut last_eviction) = (0, 0);
    while let Some(step) = handover.step(&world.cluster, at(second)) {
        assert!(step.held.contains("next"), "open after {second} s");
        if !evict(&mut world, &mut handover, &step, second).is_empty() {
            last_eviction = second;
        }
        second += 1;
    }
    assert_eq!(second, last_eviction + 15);
}

#[test]
fn a_node_that_a_pod_budget_keeps_for_now_is_held_too() {
    let (mut world, _) = moving();
    world.run("old", "large", json!({}), json!({})).run_web("next", "large", 0);
    world.add(&replica("db-0", "100m", "next", json!({}))).add(&budget("db", "db", 0));
    let one = world.assess().moves()[0].clone();
    let step = Handover::new(&one, &world.cluster, true, at(0)).step(&world.cluster, at(0));
    assert!(step.unwrap().held.contains("next"));
}

#[test]
fn evictions_stop_when_the_room_is_lost_or_the_operator_says_so() {
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    let frozen =
        json!({"spec": {"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "0"}]}}});
    let deleted = json!({"metadata": {"deletionTimestamp": at(0)}});
    let stopped_by = |change: &dyn Fn(&mut World) -> &mut World| {
        let (mut world, one) = moving();
        let mut handover = Handover::new(&one, &world.cluster, true, at(0));
        assert_eq!(handover.step(&change(&mut world).cluster, at(0)), None);
        handover.spared().remove(0).1
    };
    assert!(
        stopped_by(&|world| world.run("x", "medium", json!({}), deleted.clone()))
            .starts_with("node x no longer")
    );
    assert!(
        stopped_by(&|world| world.run("old", "large", protected.clone(), json!({})))
            .contains("do-not-disrupt")
    );
    assert!(
        stopped_by(&|world| world.add(&pool("default", frozen.clone()))).ends_with("(nodes: 0)")
    );
}

#[test]
fn a_pod_whose_room_is_taken_goes_where_another_has_left_some() {
    let (mut world, one) = moving();
    let mut handover = Handover::new(&one, &world.cluster, true, at(0));
    world.cluster.remove_named::<Pod>("default", "web-y0");
    world.add(&replica("thief", "1", "x", json!({})));
    handover.step(&world.cluster, at(0)).unwrap();
    let room: Vec<usize> = handover.reservations().values().map(Vec::len).collect();
    assert_eq!((room, handover.spared()), (vec![1, 3], vec![]));
}

#[test]
fn a_node_is_spared_when_a_pod_slips_in_or_its_room_is_taken() {
    let objection = |pod: Pod| {
        let (mut world, one) = moving();
        assert_eq!(one.recheck(&world.cluster, at(0)), []);
        one.recheck(&world.add(&pod).cluster, at(0)).remove(0).1
    };
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    assert!(
        objection(replica("job", "1", "old", protected))
            .starts_with("pod default/job is annotated")
    );
    assert!(
        objection(replica("late", "1", "old", json!({})))
            .starts_with("pod default/late has arrived")
    );
    assert!(objection(replica("thief", "2", "x", json!({}))).starts_with("node x no longer takes"));
}

#[test]
fn the_pods_of_a_move_buy_no_node_and_others_do_not_count_on_their_room() {
    let (mut world, one) = moving();
    world.provisioner = (world.provisioner.clone())
        .with_reservations(one.reservations(&world.cluster))
        .with_retiring_nodes(["old".to_owned()]);
    let bought = |world: &World| {
        outline(&world.decide())
            .into_iter()
            .filter(|line| line.starts_with("new"))
            .collect::<Vec<_>>()
    };
    assert_eq!(bought(&world), [""; 0]);
    assert_eq!(bought(world.add(&replica("other", "1500m", "", json!({})))), ["new small: other"]);
}
