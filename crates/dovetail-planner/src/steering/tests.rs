use dovetail_api::conditions::{LAUNCHED, REGISTERED};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{at, claim, node, object, pod_object};

const INITIALIZED_CLAIM: &[&str] = &[LAUNCHED, REGISTERED, INITIALIZED];

/// A pending pod of one CPU, whose shape is the first letter of its name.
fn pending(name: &str, hold: Option<&str>) -> Pod {
    let hold = hold.map(|value| json!({"key": "dovetail/hold", "value": value}));
    pod_object(json!({
        "metadata": {"name": name, "labels": {"app": &name[..1]}},
        "spec": {
            "nodeName": null,
            "containers": [{"name": "app", "resources": {"requests": {"cpu": "1"}}}],
            "tolerations": Vec::from_iter(hold),
        },
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    }))
}

fn pods(names: &[&str]) -> Vec<Pod> {
    names.iter().map(|name| pending(name, None)).collect()
}

fn entry(app: &str, count: u32, turn: Option<(u32, u32)>) -> Value {
    let turn = turn.map(|(first, last)| json!({"group": 0, "first": first, "last": last}));
    json!({"shape": Shape::of(&pending(app, None)), "count": count, "turn": turn})
}

/// A claim, its node of four CPUs, and the pods bound there.
struct Machine {
    claim: NodeClaim,
    node: Node,
    bound: Vec<Pod>,
    awaits_daemons: bool,
    last_binding: Option<Timestamp>,
    awaits_move: bool,
}

impl Machine {
    fn open(name: &str, conditions: &[&str], entries: &[Value]) -> Self {
        let nomination = json!({"version": 1, "pods": entries}).to_string();
        let metadata = json!({"annotations": {Nomination::ANNOTATION: nomination}});
        Self {
            claim: claim(conditions, json!({"metadata": metadata})),
            node: node(json!({"metadata": {"name": name, "uid": name}})),
            bound: Vec::new(),
            awaits_daemons: false,
            last_binding: None,
            awaits_move: false,
        }
    }

    fn cordoned(name: &str, conditions: &[&str], entries: &[Value]) -> Self {
        let mut machine = Self::open(name, conditions, entries);
        cordon(&mut machine.node, at(0));
        machine
    }

    fn held(name: &str, entries: &[Value]) -> Self {
        let mut machine = Self::open(name, INITIALIZED_CLAIM, entries);
        state::hold(&mut machine.node, at(0));
        machine
    }

    fn nominated(&self) -> NominatedClaim<'_> {
        let (node, last_binding) = (Some(&self.node), self.last_binding);
        NominatedClaim {
            node,
            last_binding,
            awaits_move: self.awaits_move,
            ..NominatedClaim::of(&self.claim).unwrap()
        }
    }
}

/// The DaemonSet of one CPU suits only the machines that await it.
fn cluster(machines: &[Machine], pending: &[Pod]) -> Cluster {
    let mut cluster = Cluster::new();
    let container = json!({"name": "agent", "resources": {"requests": {"cpu": "1"}}});
    let template = json!({"spec": {"containers": [container], "nodeSelector": {"agent": "true"}}});
    let set =
        json!({"metadata": {"name": "agent"}, "spec": {"selector": {}, "template": template}});
    cluster.upsert(&object::<DaemonSet>(set, json!({})));
    pending.iter().for_each(|pod| cluster.upsert(pod));
    for machine in machines {
        let mut node = machine.node.clone();
        node.metadata.labels = Some([("agent".into(), machine.awaits_daemons.to_string())].into());
        cluster.upsert(&node);
        for mut pod in machine.bound.clone() {
            pod.spec.as_mut().unwrap().node_name = node.metadata.name.clone();
            cluster.upsert(&pod);
        }
    }
    cluster
}

/// Takes one pass, applies its changes to nodes, and describes its steps.
fn pass(machines: &mut [Machine], pending: &[Pod], now: i64) -> Vec<String> {
    pass_refused_by(&[], machines, pending, now)
}

fn pass_refused_by(
    namespaces: &[&str],
    machines: &mut [Machine],
    pending: &[Pod],
    now: i64,
) -> Vec<String> {
    let claims: Vec<_> = machines.iter().map(Machine::nominated).collect();
    let mut changed = Vec::new();
    let describe = |step| match step {
        SteeringAction::Admit { pod, taint_value } => {
            format!("{} to {taint_value}", pod.name.name())
        }
        SteeringAction::Settle { placed, stranded, .. } => {
            format!("settle: {} placed, {} stranded", placed.len(), stranded.len())
        }
        SteeringAction::Update { updated, timed_out, .. } => {
            let late = if timed_out { " late" } else { "" };
            let text = format!("{:?}{late}", SteeringState::of(&updated));
            changed.push(*updated);
            text
        }
    };
    let refusing = namespaces.iter().map(ToString::to_string).collect();
    let steps = steer(&claims, &cluster(machines, pending), &refusing, at(now));
    let described = steps.into_iter().map(describe).collect();
    for node in changed {
        let same = |machine: &&mut Machine| machine.node.metadata.name == node.metadata.name;
        let machine = machines.iter_mut().find(same).unwrap();
        machine.node = node;
    }
    described
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_node_is_steered_only_when_it_could_be_filled_wrongly() {
    let mut machine = Machine::open("x", &[], &[entry("a", 2, None)]);
    let needs = |machine: &Machine, names| {
        machine.nominated().needs_cordon(&cluster(std::slice::from_ref(machine), &pods(names)))
    };
    assert!(!needs(&machine, &["a1", "a2"]));
    assert!(!needs(&machine, &["a1", "a2", "a3"]));
    assert!(needs(&machine, &["a1", "a2", "b1"]));
    machine.awaits_daemons = true;
    assert!(needs(&machine, &["a1", "a2"]));
    assert!(needs(&Machine::open("x", &[], &[entry("a", 1, Some((0, 0)))]), &["a1", "a2"]));
}

#[test]
fn a_node_goes_from_cordoned_to_held_to_open_and_settled() {
    let mut machines = [Machine::cordoned("x", &[REGISTERED], &[entry("a", 2, None)])];
    let waiting = pods(&["a1", "a2", "a3", "b1"]);
    assert_eq!(pass(&mut machines, &waiting, 1), NOTHING);

    machines[0].claim.set_true(INITIALIZED, at(2));
    machines[0].awaits_daemons = true;
    assert_eq!(pass(&mut machines, &waiting, 2), NOTHING);
    machines[0].awaits_daemons = false;
    assert_eq!(pass(&mut machines, &waiting, 3), [r#"Held("x")"#]);
    assert_eq!(pass(&mut machines, &waiting, 4), ["a1 to x", "a2 to x"]);

    machines[0].bound = pods(&["a1"]);
    let waiting = [pending("a3", None), pending("a2", Some("x"))];
    assert_eq!(pass(&mut machines, &waiting, 5), NOTHING);
    machines[0].bound = pods(&["a1", "a2"]);
    assert_eq!(pass(&mut machines, &waiting[..1], 6), ["Open"]);
    assert_eq!(pass(&mut machines, &waiting[..1], 7), ["settle: 1 placed, 0 stranded"]);
}

#[test]
fn a_pod_is_admitted_to_one_live_node_at_a_time() {
    let nominated = [entry("a", 1, None)];
    let mut machines = ["x", "y", "z"].map(|name| Machine::held(name, &nominated));
    let waiting = [pending("a1", Some("dead")), pending("a2", Some("y"))];
    assert_eq!(pass(&mut machines, &waiting, 1), ["a1 to x", "Open"]);
}

#[test]
fn a_node_that_is_too_small_takes_what_fits_and_reports_the_rest() {
    let mut machines = [Machine::held("x", &[entry("a", 4, None), entry("b", 1, None)])];
    machines[0].bound = pods(&["a1", "a2", "a3"]);
    assert_eq!(pass(&mut machines, &pods(&["a4", "b1"]), 1), ["a4 to x"]);
    machines[0].bound.extend(pods(&["a4"]));
    assert_eq!(pass(&mut machines, &pods(&["b1"]), 2), ["Open"]);
    assert_eq!(pass(&mut machines, &pods(&["b1"]), 3), ["settle: 1 placed, 1 stranded"]);
}

#[test]
fn no_node_stays_closed_past_its_deadline() {
    let nominated = [entry("a", 1, None)];
    let mut machines = [Machine::held("x", &nominated), Machine::cordoned("y", &[], &nominated)];
    let waiting = [pending("a1", Some("x")), pending("b1", None)];
    assert_eq!(pass(&mut machines, &waiting, 119), NOTHING);
    assert_eq!(pass(&mut machines, &waiting, 120), ["Open late"]);
    assert_eq!(pass(&mut machines[1..], &waiting, 299), NOTHING);
    assert_eq!(pass(&mut machines[1..], &waiting, 300), ["Open late"]);
}

#[test]
fn a_hold_lasts_while_a_slow_scheduler_still_binds_pods() {
    let mut machines = [Machine::held("x", &[entry("a", 1, None)])];
    let waiting = [pending("a1", Some("x")), pending("b1", None)];
    machines[0].last_binding = Some(at(90));
    assert_eq!(pass(&mut machines, &waiting, 100), [r#"Held("x")"#]);
    assert_eq!(pass(&mut machines, &waiting, 219), NOTHING);
    assert_eq!(pass(&mut machines, &waiting, 220), ["Open late"]);
}

#[test]
fn a_node_stays_cordoned_for_a_late_daemon_while_the_scheduler_has_a_backlog() {
    let mut machines = [Machine::cordoned("x", INITIALIZED_CLAIM, &[entry("a", 1, None)])];
    (machines[0].awaits_daemons, machines[0].last_binding) = (true, Some(at(100)));
    assert_eq!(pass(&mut machines, &pods(&["a1", "b1"]), 129), NOTHING);
    assert_eq!(pass(&mut machines, &pods(&["a1", "b1"]), 130), [r#"Held("x")"#]);
}

#[test]
fn a_daemon_that_never_binds_delays_the_hold_by_a_minute_and_keeps_its_room() {
    let mut machines = [Machine::cordoned("x", INITIALIZED_CLAIM, &[entry("a", 4, None)])];
    machines[0].awaits_daemons = true;
    let waiting = pods(&["a1", "a2", "a3", "a4", "b1"]);
    assert_eq!(pass(&mut machines, &waiting, 59), NOTHING);
    assert_eq!(pass(&mut machines, &waiting, 60), [r#"Held("x")"#]);
    assert_eq!(pass(&mut machines, &waiting, 61), ["a1 to x", "a2 to x", "a3 to x"]);
}

#[test]
fn a_node_cordoned_only_for_its_daemons_opens_when_they_are_bound() {
    let mut machines = [Machine::cordoned("x", &[REGISTERED], &[entry("a", 1, None)])];
    assert_eq!(pass(&mut machines, &pods(&["a1"]), 1), ["Open"]);
}

#[test]
fn a_node_stays_held_for_a_while_against_a_pod_that_would_preempt_or_join_its_only_sibling() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a"});
    let replica = |name| {
        let mut pod = pending(name, None);
        pod.metadata.owner_references = Some(vec![object(owner.clone(), json!({}))]);
        pod
    };
    let mut urgent = pending("b1", None);
    urgent.spec.as_mut().unwrap().priority = Some(1000);
    for (other, holds) in [(pending("b1", None), false), (urgent, true), (replica("a2"), true)] {
        let nominated = |pod| [json!({"shape": Shape::of(pod), "count": 1})];
        let own = replica("a1");
        let mut machines =
            [Machine::held("x", &nominated(&own)), Machine::cordoned("y", &[], &nominated(&other))];
        (machines[0].bound, machines[1].awaits_daemons) = (vec![own.clone()], true);
        let opens_at = if holds { 90 } else { 1 };
        let waiting = [other.clone()];
        if holds {
            assert_eq!(pass(&mut machines, &waiting, opens_at - 1), NOTHING);
        }
        assert_eq!(pass(&mut machines, &waiting, opens_at), ["Open"]);
    }
}

#[test]
fn a_replacement_takes_its_nominated_pods_and_stays_closed_for_its_move() {
    let mut machines = [Machine::cordoned("x", INITIALIZED_CLAIM, &[entry("a", 1, None)])];
    machines[0].awaits_move = true;
    assert_eq!(pass(&mut machines, &pods(&["a1"]), 1), [r#"Held("x")"#]);
    assert_eq!(pass(&mut machines, &pods(&["a1"]), 2), ["a1 to x"]);
    machines[0].bound = pods(&["a1"]);
    assert_eq!(pass(&mut machines, &[], 3), ["settle: 1 placed, 0 stranded"]);
}

#[test]
fn a_cordon_outlasts_its_deadline_while_a_busy_scheduler_owes_it_a_daemon() {
    let mut machines = [Machine::cordoned("x", INITIALIZED_CLAIM, &[entry("a", 1, None)])];
    machines[0].awaits_daemons = true;
    for now in [280, 350] {
        machines[0].last_binding = Some(at(now));
        assert_eq!(pass(&mut machines, &pods(&["a1"]), now), ["Cordoned"]);
    }
}

#[test]
fn the_oldest_pod_is_admitted_first() {
    let mut waiting = pods(&["a1", "a2", "a3"]);
    for (pod, created) in waiting.iter_mut().zip([-5, -90, -1]) {
        pod.metadata.creation_timestamp = Some(Time(at(created)));
    }
    assert_eq!(pass(&mut [Machine::held("x", &[entry("a", 1, None)])], &waiting, 1), ["a2 to x"]);
}

#[test]
fn a_namespace_that_refuses_tolerations_stops_steering_for_its_own_pods_only() {
    let mut waiting = pods(&["a1", "b1"]);
    waiting[1].metadata.namespace = Some("strict".into());
    let refused = json!({"shape": Shape::of(&waiting[1]), "count": 1});
    let mut machines = [Machine::held("x", &[refused, entry("a", 1, None)])];
    assert_eq!(pass_refused_by(&["strict"], &mut machines, &waiting, 1), ["a1 to x"]);
    machines[0].bound = pods(&["a1"]);
    assert_eq!(pass_refused_by(&["strict"], &mut machines, &waiting[1..], 2), ["Open"]);
}

#[test]
fn pods_wait_for_those_that_the_plan_puts_before_them() {
    let mut machines = [
        Machine::held("x", &[entry("b", 1, Some((1, 1))), entry("c", 1, None)]),
        Machine::held("y", &[entry("a", 1, Some((0, 0)))]),
    ];
    assert_eq!(pass(&mut machines, &pods(&["a1", "b1", "c1"]), 1), ["c1 to x", "a1 to y"]);
    (machines[0].bound, machines[1].bound) = (pods(&["c1"]), pods(&["a1"]));
    assert_eq!(pass(&mut machines, &pods(&["b1"]), 2), ["b1 to x", "Open"]);
}

#[test]
fn pods_that_the_plan_interleaves_never_wait_for_each_other() {
    let mut machines = [
        Machine::held("x", &[entry("a", 2, Some((0, 2)))]),
        Machine::held("y", &[entry("b", 2, Some((1, 3)))]),
    ];
    assert_eq!(pass(&mut machines, &pods(&["a1", "a2", "b1", "b2"]), 1).len(), 4);
}

#[test]
fn a_hold_waits_for_another_zones_node_but_not_for_ever() {
    let mut machines = [
        Machine::held("x", &[entry("a", 1, Some((1, 1)))]),
        Machine::open("y", &[LAUNCHED], &[entry("a", 1, Some((0, 0)))]),
    ];
    let waiting = [pending("a1", Some("x")), pending("a2", None)];
    let opened = (1..).find(|now| pass(&mut machines, &waiting, *now) == ["Open late"]);
    assert_eq!(opened, Some(600));
}

#[test]
fn an_administrators_cordon_is_never_lifted() {
    let is_cordoned = |node: &Node| node.spec.as_ref().unwrap().unschedulable == Some(true);
    let mut before = node(json!({"spec": {"unschedulable": true}}));
    cordon(&mut before, at(0));
    open(&mut before);
    assert!(is_cordoned(&before));

    let mut during = Machine::held("x", &[]).node;
    during.spec.as_mut().unwrap().unschedulable = Some(true);
    open(&mut during);
    assert!(is_cordoned(&during) && !is_closed(&during));
}

#[test]
fn an_administrator_who_uncordons_ends_the_steering() {
    let mut machines = [Machine::cordoned("x", &[], &[entry("a", 1, None)])];
    machines[0].node.spec.as_mut().unwrap().unschedulable = None;
    assert_eq!(pass(&mut machines, &pods(&["a1", "b1"]), 1), ["Open"]);
}
