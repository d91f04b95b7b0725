//! The planner against the real kube-scheduler, on random clusters.
//!
//! Each seed draws a cluster, plans for it, creates its existing and planned nodes on a control
//! plane, and has the scheduler bind each pod where the plan says, in the plan's order.
//! For `moves`, the plan is first carried out and thinned.
//!
//! `DOVETAIL_SEEDS` sets how many seeds run. `DOVETAIL_SEED` picks the first, or the only one.

mod dice;
mod fixtures;
mod hold;
mod moves;
mod pods;
mod scheduler;
mod stage;
mod world;

use std::{env, time::Duration};

use k8s_openapi::api::core::v1::{Pod, PodSpec, TopologySpreadConstraint};

use crate::{
    scheduler::{AMPLE_PATIENCE, Scheduler},
    stage::Stage,
    world::World,
};

const QUICK_SEEDS: u64 = 20;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn setting(name: &str) -> Outcome<Option<u64>> {
    Ok(env::var(name).ok().map(|text| text.parse()).transpose()?)
}

/// Tries each seed, and fails if Kubernetes disagrees on any.
async fn try_seeds(mut disagreement: impl AsyncFnMut(u64) -> Outcome<Option<String>>) -> Outcome {
    let first = setting("DOVETAIL_SEED")?;
    let count = setting("DOVETAIL_SEEDS")?.unwrap_or(if first.is_some() { 1 } else { QUICK_SEEDS });
    let mut failed = Vec::new();
    for seed in (first.unwrap_or(0)..).take(count as usize) {
        if let Some(words) = disagreement(seed).await? {
            println!("DOVETAIL_SEED={seed}: {words}");
            failed.push(seed);
        }
        if (seed + 1).is_multiple_of(50) {
            println!("seed {seed} is done");
        }
    }
    assert!(failed.is_empty(), "Kubernetes disagrees on seeds {failed:?}");
    Ok(())
}

#[tokio::test]
async fn kube_scheduler_confirms_every_placement() -> Outcome {
    let scheduler = Scheduler::start(AMPLE_PATIENCE).await?;
    let (mut placed, mut left_out) = (0, 0);
    try_seeds(async |seed| {
        let world = World::draw(seed);
        let stage = Stage::new(&world, &world.decide())?;
        placed += stage.placements.len();
        left_out += stage.left_out.len();
        scheduler.replay(&stage).await
    })
    .await?;
    println!("{placed} placements and {left_out} pods left out were put to the scheduler");
    Ok(())
}

/// A way of misleading the planner about pods that the scheduler sees as they are.
struct Fault {
    name: &'static str,
    plant: fn(&mut World),
    /// Part of what the scheduler says when it catches the fault.
    complaint: &'static str,
}

const FAULTS: [Fault; 4] = [
    Fault {
        name: "maxSkew one too high",
        plant: |world| loosen_spreads(world, |spread| !hold::honors_taints(spread)),
        complaint: "topology spread constraints",
    },
    Fault {
        name: "maxSkew one too high where taints are honoured",
        plant: |world| loosen_spreads(world, hold::honors_taints),
        complaint: "another node",
    },
    Fault {
        name: "pending pods' anti-affinity dropped",
        plant: |world| specs(&mut world.pending).for_each(drop_anti_affinity),
        complaint: "pod anti-affinity rules",
    },
    Fault {
        name: "running pods' anti-affinity dropped",
        plant: |world| specs(&mut world.running).for_each(drop_anti_affinity),
        complaint: "existing pods anti-affinity rules",
    },
];

fn specs(pods: &mut [Pod]) -> impl Iterator<Item = &mut PodSpec> {
    pods.iter_mut().filter_map(|pod| pod.spec.as_mut())
}

fn loosen_spreads(world: &mut World, is_loosened: fn(&TopologySpreadConstraint) -> bool) {
    let spreads = specs(&mut world.pending).flat_map(|spec| &mut spec.topology_spread_constraints);
    spreads.flatten().filter(|spread| is_loosened(spread)).for_each(|spread| spread.max_skew += 1);
}

fn drop_anti_affinity(spec: &mut PodSpec) {
    spec.affinity.iter_mut().for_each(|affinity| affinity.pod_anti_affinity = None);
}

#[tokio::test]
async fn planted_faults_are_caught() -> Outcome {
    // Refusals are expected here, and count only if they name the fault.
    let scheduler = Scheduler::start(Duration::from_secs(2)).await?;
    for fault in &FAULTS {
        assert!(is_caught(&scheduler, fault).await?, "not caught: {}", fault.name);
    }
    for (blind_spot, complaint) in moves::FAULTS {
        assert!(moves::is_caught(&scheduler, blind_spot, complaint).await?, "{blind_spot:?}");
    }
    Ok(())
}

async fn is_caught(scheduler: &Scheduler, fault: &Fault) -> Outcome<bool> {
    for seed in 0..500 {
        let world = World::draw(seed);
        let mut misleading = world.clone();
        (fault.plant)(&mut misleading);
        let decision = misleading.decide();
        // Many seeds have no pod that the fault touches, and are not worth a replay.
        if decision.plan() != world.decide().plan() {
            let disagreement = scheduler.replay(&Stage::new(&world, &decision)?).await?;
            if let Some(words) = disagreement.filter(|words| words.contains(fault.complaint)) {
                println!("{}: caught at seed {seed}: {words}", fault.name);
                return Ok(true);
            }
        }
    }
    Ok(false)
}
