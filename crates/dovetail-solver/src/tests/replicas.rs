//! What holds for owners and zones, on random problems.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    brute_force::placed_pods,
    random::{self, Scale, ZONE},
    seeds::for_each_seed,
};
use crate::{verify::verify, *};

fn solver() -> Solver {
    Solver::new().with_effort(Effort::Fast)
}

fn check_against_no_owners(seeds: u64, scale: Scale) {
    let mut changed = 0;
    for_each_seed(seeds, |seed| {
        let plain = random::problem(seed, scale);
        let owned = random::with_owners(plain.clone(), seed);
        let (before, after) = (solver().solve(&plain), solver().solve(&owned));
        verify(&owned, &after).map_err(|violation| violation.to_string())?;
        assert_eq!(placed_pods(&after), placed_pods(&before));
        assert_eq!(after.nodes.len(), before.nodes.len());
        assert!(after.cost() <= before.cost() * Decimal::new(102, 2));
        assert!(colocated(&owned, &after).len() <= colocated(&owned, &before).len());
        assert_eq!(after, solver().solve(&owned));
        changed += u64::from(after.placements != before.placements);
        Ok(())
    });
    assert!(changed > 0);
}

/// The owners with two pods or more that are all on one node, each with that node.
fn colocated<'p>(problem: &'p Problem, plan: &Plan) -> BTreeMap<(&'p str, &'p str), Target> {
    let placed = plan.placements.iter().map(|it| (problem.pod(it.group), it.target, it.count));
    let running = problem.nodes.iter().enumerate().flat_map(|(index, node)| {
        node.residents.iter().map(move |it| (&*it.pod, Target::Existing(NodeId(index)), it.count))
    });
    let mut owners = BTreeMap::<_, (u32, BTreeSet<Target>)>::new();
    for (pod, target, count) in placed.chain(running) {
        if let Some((pods, nodes)) = pod.owner().map(|owner| owners.entry(owner).or_default()) {
            *pods += count;
            nodes.insert(target);
        }
    }
    let colocated = owners.into_iter().filter(|(_, (pods, nodes))| *pods > 1 && nodes.len() == 1);
    colocated.map(|(owner, (_, nodes))| (owner, nodes.into_iter().next().unwrap())).collect()
}

#[test]
fn owners_break_no_rule_buy_no_node_and_cost_next_to_nothing_in_tiny_plans() {
    check_against_no_owners(1500, Scale::TINY_WITH_PREFERENCES);
}

#[test]
fn owners_break_no_rule_buy_no_node_and_cost_next_to_nothing_in_larger_plans() {
    check_against_no_owners(300, Scale::MEDIUM);
}

#[test]
fn no_owner_is_left_on_one_node_where_one_move_or_swap_would_part_it() {
    for_each_seed(200, |seed| {
        let problem = random::services(seed);
        let plan = solver().solve(&problem);
        verify(&problem, &plan).map_err(|violation| violation.to_string())?;
        let free = |node: &PlannedNode| {
            let mut free = node.choice().instance_type(&problem).allocatable().clone();
            node.pods.iter().for_each(|&(g, n)| free -= &problem.pod(g).requests.times(n.into()));
            free
        };
        let colocated = colocated(&problem, &plan);
        for placement in &plan.placements {
            let (pod, Target::New(from)) = (problem.pod(placement.group), placement.target) else {
                unreachable!("there are no existing nodes");
            };
            if !colocated.contains_key(&pod.owner().unwrap()) {
                continue;
            }
            let here = &plan.nodes[from];
            for (to, there) in plan.nodes.iter().enumerate().filter(|(to, _)| *to != from) {
                let swaps = |&(other, _): &(GroupId, u32)| {
                    let (mut ours, mut theirs) = (free(here), free(there));
                    ours += &pod.requests;
                    theirs += &problem.pod(other).requests;
                    let joins = here.pods.contains(&(other, problem.groups[other.0].count - 1));
                    problem.pod(other).requests.fits_in(&ours)
                        && pod.requests.fits_in(&theirs)
                        && !joins
                };
                if pod.requests.fits_in(&free(there)) || there.pods.iter().any(swaps) {
                    return Err(format!("{:?} could go from {from} to {to}", pod.owner()));
                }
            }
        }
        Ok(())
    });
}

#[test]
fn zones_of_equal_price_differ_by_one_node_at_most_and_all_stay_open() {
    for_each_seed(100, |seed| {
        let problem = random::services(seed);
        for plan in [solver().solve(&problem), solver().first_fit(&problem)] {
            let zone = |choice: &Choice| &choice.offering(&problem).labels[ZONE];
            let in_zone = |name| plan.nodes.iter().filter(|it| zone(&it.choice()) == name).count();
            let counts = random::ZONES.map(in_zone);
            assert!(
                counts.iter().all(|a| counts.iter().all(|b| a.abs_diff(*b) <= 1)),
                "{counts:?}"
            );
            for node in &plan.nodes {
                assert_eq!(node.choices.iter().map(zone).collect::<BTreeSet<_>>().len(), 3);
            }
        }
        Ok(())
    });
}
