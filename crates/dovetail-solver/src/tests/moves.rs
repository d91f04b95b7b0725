//! Series of moves on random fleets, each move verified against the whole fleet.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    random::{self, Scale},
    seeds::for_each_seed,
    shared::{added_to_bill, with_shared_quantities},
};
use crate::{
    repack::{Candidate, Fleet, Move, Repacker, Repacking},
    verify::{
        Violation,
        moves::{Host, Replay},
        verify_moves,
    },
    *,
};

/// The nodes of a plan, from which about half of the pods have since gone, and what each was bought as.
fn thinned_fleet(problem: Problem, plan: &Plan, seed: u64) -> (Fleet, BTreeMap<NodeId, Offering>) {
    let (mut rng, mut replay) = (fastrand::Rng::with_seed(seed), Replay::new(&Fleet::new(problem)));
    let (mut candidates, mut offerings) = (Vec::new(), BTreeMap::new());
    for planned in &plan.nodes {
        let (node, choice) = (NodeId(replay.hosts.len()), planned.choice());
        let mut candidate = Candidate::new(node, planned.pool(), planned.price)
            .with_capacity(choice.instance_type(&replay.problem).capacity().clone())
            .with_budget([1, 2, usize::MAX][seed as usize % 3])
            .with_must_replace((seed as usize + node.0).is_multiple_of(7));
        candidate.coverage = choice.offering(&replay.problem).coverage().cloned();
        offerings.insert(node, choice.offering(&replay.problem).clone());
        replay.launch(planned);
        for &(group, count) in &planned.pods {
            let count = rng.u32(..=count);
            replay.bind(node.0, group, count);
            candidate = candidate.with_pods(group, count);
        }
        candidates.push(candidate);
    }
    let nodes = replay.hosts.into_iter().map(|host| host.node).collect();
    let mut fleet = Fleet::new(Problem { nodes, ..replay.problem });
    candidates.into_iter().for_each(|candidate| fleet.add_candidate(candidate));
    (fleet, offerings)
}

fn repack(fleet: &Fleet) -> Repacking {
    Repacker::new().with_solver(Solver::new().with_effort(Effort::Fast)).repack(fleet)
}

#[test]
fn the_verifier_catches_faults_planted_in_moves() {
    let (problem, plan) = first_fit(random::services(2));
    let (mut fleet, _) = thinned_fleet(problem, &plan, 2);
    fleet.candidates.iter_mut().for_each(|candidate| candidate.must_replace = false);
    let sound = repack(&fleet);
    let fault = |fleet: &Fleet, plant: fn(&mut Vec<Move>)| {
        let mut repacking = sound.clone();
        plant(&mut repacking.moves);
        match verify_moves(fleet, &repacking).unwrap_err() {
            Violation::InMove { cause, .. } => *cause,
            other => other,
        }
    };
    assert_eq!(verify_moves(&fleet, &sound), Ok(()));
    assert!(matches!(
        fault(&fleet, |it| it[0].saving += Decimal::ONE),
        Violation::WrongSaving { .. }
    ));
    assert!(matches!(fault(&fleet, |it| it.push(it[0].clone())), Violation::NotRetirable(_)));
    assert!(matches!(fault(&fleet, |it| it[0].placements.clear()), Violation::Miscounted { .. }));
    assert!(matches!(fault(&fleet, Vec::clear), Violation::WrongStay(_)));
    fleet.candidates.iter_mut().for_each(|candidate| candidate.budget = 0);
    assert!(matches!(fault(&fleet, |_| {}), Violation::OverBudget(_)));
}

#[test]
fn every_move_is_valid_within_budget_and_pays_for_itself() {
    check_moves(|seed| first_fit(random::problem(seed, Scale::MEDIUM)), |_, _, _, _| {});
}

#[test]
fn no_move_raises_the_bill_or_passes_a_stock_or_a_cap() {
    let shared = |seed| with_shared_quantities(random::problem(seed, Scale::MEDIUM), seed);
    check_moves(|seed| first_fit(shared(seed)), |_, _, _, _| {});
}

#[test]
fn every_move_that_keeps_owners_apart_is_valid() {
    let owned = |seed| random::with_owners(random::problem(seed, Scale::MEDIUM), seed);
    check_moves(|seed| first_fit(owned(seed)), |_, _, _, _| {});
}

#[test]
fn no_saving_gathers_a_service_on_one_node_while_another_could_hold_its_pod() {
    let planned = |seed| {
        let problem = random::services(seed);
        let plan = Solver::new().with_effort(Effort::Fast).solve(&problem);
        (problem, plan)
    };
    check_moves(planned, |problem, one, before, nodes| {
        for (group, hosts) in hosts_of_groups(nodes) {
            let could_hold = |running: &&Host| {
                let mut room = running.node.free.clone();
                running
                    .pods
                    .iter()
                    .for_each(|&(g, n)| room += &problem.pod(g).requests.times(n.into()));
                !running.is_gone && problem.pod(group).requests.fits_in(&room)
            };
            let is_gathered = hosts.len() == 1 && before[&group].len() > 1 && !one.is_forced();
            assert!(!is_gathered || nodes.iter().filter(could_hold).count() == 1, "{group:?}");
        }
    });
}

type HostsOfGroups = BTreeMap<GroupId, BTreeSet<usize>>;

fn hosts_of_groups(nodes: &[Host]) -> HostsOfGroups {
    let mut hosts = HostsOfGroups::new();
    for (index, running) in nodes.iter().enumerate() {
        for &(group, _) in running.pods.iter().filter(|(_, count)| *count > 0) {
            hosts.entry(group).or_default().insert(index);
        }
    }
    hosts
}

fn first_fit(problem: Problem) -> (Problem, Plan) {
    let plan = Solver::new().first_fit(&problem);
    (problem, plan)
}

/// Also shows `check` each move, with where the pods were before it and the nodes after it.
fn check_moves(
    planned: impl Fn(u64) -> (Problem, Plan),
    check: impl Fn(&Problem, &Move, &HostsOfGroups, &[Host]),
) {
    let mut moves = 0;
    for_each_seed(150, |seed| {
        let (problem, plan) = planned(seed);
        let (fleet, offerings) = thinned_fleet(problem, &plan, seed);
        let repacking = repack(&fleet);
        verify_moves(&fleet, &repacking).map_err(|violation| violation.to_string())?;

        let mut replay = Replay::new(&fleet);
        for one in repacking.moves() {
            let retired = || one.retired().iter().map(|node| &offerings[node]);
            let mut others = replay.problem.commitments.clone();
            retired().filter_map(Offering::coverage).for_each(|it| others.remove_running(it));
            let least = retired().map(Offering::price).sum::<Decimal>() * Decimal::new(3, 2);
            for pick in [<[Choice]>::first, <[Choice]>::last] {
                let choices = one.launches().iter().filter_map(|node| pick(node.choices()));
                let launched = choices.map(|choice| choice.offering(&fleet.problem));
                let saving = added_to_bill(&others, retired()) - added_to_bill(&others, launched);
                assert!(one.is_forced() || saving > least - Decimal::new(1, 8));
            }
            let hosts = hosts_of_groups(&replay.hosts);
            replay.carry_out(one).map_err(|violation| violation.to_string())?;
            check(&fleet.problem, one, &hosts, &replay.hosts);
            moves += 1;
        }
        Ok(())
    });
    assert!(moves > 0);
}
