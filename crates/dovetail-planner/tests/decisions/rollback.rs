//! A pool's limits while a move's old and new nodes both exist.

use dovetail_api::NodeClaim;
use dovetail_planner::annotations::remove_replaces;
use dovetail_planner::disruption::{Rollback, Safety};
use serde_json::json;

use crate::executor_rig::{Rig, executor};
use crate::fleet::{at, replica};
use crate::world::{World, pod, pool};

/// One large node, `a`, that a smaller one would replace, in a pool of at most this many nodes.
fn oversized(limit: u32) -> World {
    let spec = json!({"limits": {"nodes": limit}, "disruption": {"consolidateAfter": "0s"}});
    let mut world = World::new();
    world.add(&pool("default", json!({"spec": spec}))).run_web("a", "large", 1);
    world
}

fn replace(world: &mut World) -> NodeClaim {
    let [mut claim] = world.assess().next_claims().try_into().unwrap();
    claim.metadata.name = Some("claim-new".into());
    world.add(&claim);
    claim
}

fn rollback(world: &World) -> Rollback {
    executor(Safety::default(), true).rollback("a", &world.cluster, &world.catalogs(), at(0))
}

#[test]
fn a_full_pool_replaces_a_node_unless_it_has_launched_another_since() {
    let mut world = oversized(1);
    let assessment = world.assess();
    let overrun = |world: &World| {
        assessment.moves()[0].overrun(&assessment.next_claims(), &world.cluster, &world.catalogs())
    };
    assert_eq!(overrun(&world), None);
    assert_eq!(overrun(world.run_web("b", "small", 1)).unwrap(), "default");
}

#[test]
fn a_full_pool_buys_nothing_for_price_while_pods_wait_that_would_take_it() {
    let mut world = oversized(1);
    world.add(&pod("waiting", "7500m", json!({})));
    assert_eq!(world.assess().moves(), []);
}

#[test]
fn a_node_returns_beside_its_replacement_if_the_pool_has_room() {
    let mut world = oversized(2);
    let mut claim = replace(&mut world);
    assert_eq!(rollback(&world), Rollback::KeepBoth(vec!["claim-new".into()]));

    remove_replaces(&mut claim, "a");
    world.add(&claim).add(&pool("default", json!({"spec": {"limits": {"nodes": 1}}})));
    assert_eq!(rollback(&world), Rollback::KeepBoth(vec![]), "a lowered limit removes no node");
}

#[test]
fn in_a_full_pool_the_replacement_gives_way_until_it_is_in_use() {
    let mut world = oversized(1);
    let mut claim = replace(&mut world);
    assert_eq!(rollback(&world), Rollback::DeleteReplacements(vec!["claim-new".into()]));

    world.launch(&mut claim);
    let mut node = world.join(&claim, &[]);
    world.initialize(&mut claim, &mut node);
    assert_eq!(rollback(&world), Rollback::DeleteReplacements(vec!["claim-new".into()]));
    world.add(&replica("web-new", "100m", "node-new", json!({})));
    assert!(matches!(rollback(&world), Rollback::DeleteOriginal(it) if it.transfers.len() == 1));

    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "0"}]});
    let frozen = json!({"limits": {"nodes": 1}, "disruption": disruption});
    for world in [
        world.clone().run("a", "large", protected.clone(), json!({})),
        world.clone().add(&replica("web-a0", "1", "a", protected)),
        world.clone().add(&replica("web-new", "1500m", "node-new", json!({}))),
        world.clone().add(&pool("default", json!({"spec": frozen}))),
    ] {
        assert_eq!(rollback(world), Rollback::KeepBoth(vec!["claim-new".into()]));
    }
}

#[test]
fn a_node_that_another_move_retires_keeps_its_share_until_it_has_a_replacement() {
    let mut world = oversized(2);
    replace(&mut world);
    world.run_web("b", "small", 0);
    let mut executor = executor(Safety::default(), true);
    executor.start(world.assess().moves()[0].clone(), Vec::new(), at(0));
    assert_eq!(Vec::from_iter(executor.retiring()), ["b"]);
    let rollback = executor.rollback("a", &world.cluster, &world.catalogs(), at(0));
    assert_eq!(rollback, Rollback::DeleteReplacements(vec!["claim-new".into()]));
}

#[test]
fn a_replacement_is_closed_before_it_is_withdrawn_and_stays_if_a_pod_gets_there_first() {
    for is_reached in [false, true] {
        let mut world = oversized(2);
        world.run("b", "small", json!({}), json!({}));
        let mut rig = Rig::new(world, []);
        rig.executor.withdraw("b".into(), at(0));
        assert_eq!(rig.run(2).tainted("karpenter.sh/disrupted"), ["b"]);
        assert!(rig.log.is_empty());
        if is_reached {
            rig.put(replica("web-new", "100m", "b", json!({})));
            assert!(rig.run(60).tainted("karpenter.sh/disrupted").is_empty() && rig.log.is_empty());
        } else {
            assert_eq!(rig.run(60).times("withdraw b").len(), 1);
        }
    }
}

#[test]
fn a_rollback_waits_for_a_withdrawal_but_not_for_ever() {
    let mut world = oversized(1);
    replace(&mut world);
    let taints = json!({"spec": {"taints": [dovetail_api::taints::disrupted()]}});
    world.run("a", "large", taints, json!({}));
    let mut executor = executor(Safety::default(), true);
    executor.withdraw("claim-new".into(), at(0));
    // No deletion arrives.
    let mut corrections_at = |second| {
        executor.poll(&world.cluster, at(second));
        executor.corrections(&world.cluster).len()
    };
    assert_eq!([0, 179, 180].map(&mut corrections_at), [0, 0, 1]);
    let rollback = executor.rollback("a", &world.cluster, &world.catalogs(), at(180));
    assert_eq!(rollback, Rollback::KeepBoth(vec!["claim-new".into()]));
}

#[test]
fn a_limit_that_the_replacement_does_not_touch_does_not_stop_it() {
    let mut world = oversized(2);
    let spec = json!({"limits": {"example.com/gpu": 1}, "disruption": {"consolidateAfter": "0s"}});
    world.add(&pool("default", json!({"spec": spec})));
    let with_gpus = json!({
        "metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "status": {"capacity": {"example.com/gpu": "4"}},
    });
    world.run_web("gpu", "small", 1).run("gpu", "small", with_gpus, json!({}));
    let assessment = world.assess();
    let claims = assessment.next_claims();
    assert_eq!(claims.len(), 1);
    assert_eq!(assessment.moves()[0].overrun(&claims, &world.cluster, &world.catalogs()), None);
}
