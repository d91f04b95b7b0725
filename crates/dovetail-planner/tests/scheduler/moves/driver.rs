//! Carries a fleet's moves out on the control plane, in the order that the planner's executor asks.
//!
//! The executor runs on a virtual clock. Each eviction goes to the real eviction API, and each
//! replacement pod to the real scheduler, which must bind it to the node that the move planned.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use dovetail_api::NodeClaim;
use dovetail_cloud::{ClassKind, choices};
use dovetail_planner::{
    annotations::release,
    cluster::PodName,
    disruption::{
        Action, Assessment, BlockedReason, Correction, Destination, ExecutorSettings, Move,
        MoveExecutor, Outcome as Report, Reply, Safety,
    },
};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::running::{Running, status};
use crate::{
    Outcome,
    dice::Dice,
    scheduler::Scheduler,
    stage::{Machine, Stage},
};

const MOVES_PER_SEED: usize = 3;
/// In virtual seconds. A few pods that are Ready at once take far less.
const LONGEST_MOVE: usize = 1800;
/// Well within the node controller's grace period.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// What the control plane has accepted.
#[derive(Debug, Default)]
pub struct Tally {
    pub moves: usize,
    pub launches: usize,
    pub evictions: usize,
    pub surges: usize,
    /// Replacement pods that were bound.
    pub placements: usize,
    /// Pods that the planner and the eviction API both hold for their budgets.
    pub held: usize,
}

/// The control plane's disagreement with a move, in words.
#[derive(Debug)]
struct Disagreement(String);

impl std::fmt::Display for Disagreement {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Disagreement {}

fn disagree<T>(words: String) -> Outcome<T> {
    Err(Disagreement(words).into())
}

/// A replacement pod that is not bound yet.
struct Successor {
    pod: Pod,
    planned: String,
    refusal: String,
}

struct Driver<'a> {
    scheduler: &'a Scheduler,
    fleet: Running,
    tally: &'a mut Tally,
    dice: Dice,
    /// Where the move under way sends each pod that has no replacement pod yet.
    destinations: BTreeMap<PodName, Destination>,
    /// The names of that move's replacements.
    replacements: Vec<String>,
    released: Vec<PodName>,
    waiting: Vec<Successor>,
    last_heartbeat: Instant,
    /// Numbers the nodes and pods that moves make.
    serial: usize,
    /// The cluster as the move under way found it, and what has happened since.
    trace: Vec<String>,
}

/// Carries out a fleet's first few moves, and gives the first disagreement.
pub async fn replay(
    scheduler: &Scheduler,
    fleet: Running,
    tally: &mut Tally,
) -> Outcome<Option<String>> {
    // Budgets can only take moves away.
    if fleet.assess().moves().iter().all(|it| it.transfers.is_empty()) {
        return Ok(None);
    }
    let last_heartbeat = Instant::now();
    scheduler.begin(&fleet.stage()).await?;
    scheduler.add_budgets(&fleet.budgets).await?;
    let dice = Dice::new(fleet.world.seed);
    let (destinations, replacements, released, waiting, serial, trace) = Default::default();
    let mut driver = Driver {
        scheduler,
        fleet,
        tally,
        dice,
        destinations,
        replacements,
        released,
        waiting,
        last_heartbeat,
        serial,
        trace,
    };
    let outcome = driver.run().await;
    scheduler.clear().await?;
    match outcome {
        Ok(()) => Ok(None),
        Err(error) => Ok(Some(format!(
            "{}\n  {}",
            error.downcast::<Disagreement>()?,
            driver.trace.join("\n  ")
        ))),
    }
}

impl Driver<'_> {
    async fn run(&mut self) -> Outcome {
        self.read_budgets().await?;
        for _ in 0..MOVES_PER_SEED {
            let assessment = self.fleet.assess();
            self.try_held_pods(&assessment).await?;
            let Some(plan) = assessment.moves().first() else { break };
            let claims =
                if plan.replacements.is_empty() { Vec::new() } else { assessment.next_claims() };
            self.carry_out(plan, claims).await?;
            self.tally.moves += 1;
        }
        Ok(())
    }

    async fn try_held_pods(&mut self, assessment: &Assessment) -> Outcome {
        for reason in assessment.stays().iter().map(|stay| &stay.reason) {
            if let BlockedReason::PodBudget(pod, _) | BlockedReason::SeveralPodBudgets(pod, _) =
                reason
            {
                if self.scheduler.evict(&self.fleet.pods[pod]).await?.is_none() {
                    self.trace = self.fleet.describe();
                    return disagree(format!("{pod} can be evicted, yet: {reason}"));
                }
                self.tally.held += 1;
            }
        }
        Ok(())
    }

    async fn evict(&mut self, name: &PodName) -> Outcome {
        let pod = self.fleet.take(name).ok_or("an unknown pod is evicted")?;
        if let Some(refusal) = self.scheduler.evict(&pod).await? {
            return disagree(format!("the eviction of {name} is refused: {refusal}"));
        }
        if !self.released.contains(name) {
            self.succeed(&pod)?;
        }
        self.tally.evictions += 1;
        self.trace.push(format!("evict {name}"));
        Ok(())
    }

    async fn carry_out(&mut self, plan: &Move, claims: Vec<NodeClaim>) -> Outcome {
        let mut executor = MoveExecutor::new(ExecutorSettings {
            class: ClassKind::new("example.com", "NodeClass"),
            safety: Safety::default(),
            steering: true,
            replacement_timeout: SignedDuration::from_mins(10),
        });
        executor.start(plan.clone(), claims, self.fleet.now);
        self.trace = self.fleet.describe();
        self.trace
            .extend(plan.transfers.iter().map(|it| format!("plan {} to {:?}", it.pod, it.to)));
        self.destinations =
            plan.transfers.iter().map(|it| (it.pod.clone(), it.to.clone())).collect();
        for retired in &plan.retired {
            self.scheduler.retire(&self.fleet.machines[&retired.node]).await?;
        }
        for _ in 0..LONGEST_MOVE {
            let poll = executor.poll(&self.fleet.cluster, self.fleet.now);
            let has_acted = !poll.actions.is_empty();
            for action in poll.actions {
                if let Some(report) = self.take(action).await? {
                    executor.record(report, self.fleet.now);
                }
            }
            if has_acted {
                self.start_successors().await?;
                self.read_budgets().await?;
            }
            self.mark_nodes(&executor);
            self.fleet.now += SignedDuration::from_secs(1);
            if poll.deadline.is_none() && self.waiting.is_empty() {
                return Ok(());
            }
        }
        disagree(format!("the move never ends{}", self.refusals()))
    }

    async fn take(&mut self, action: Action) -> Outcome<Option<Report>> {
        Ok(Some(match action {
            Action::SyncPods(id, _) => Report::Synced(id, Ok(())),
            Action::Launch(id, _, claims) => {
                self.replacements.clear();
                for claim in &claims {
                    self.launch(claim).await?;
                }
                Report::Launched(id, Ok(self.replacements.clone()))
            }
            Action::Release(record) => {
                let mut pod = self.fleet.pods[record.name()].clone();
                self.succeed(&pod)?;
                release(&mut pod);
                self.fleet.put(pod);
                self.released.push(record.name().clone());
                self.tally.surges += 1;
                self.trace.push(format!("release {record}"));
                Report::Released(record.name().clone(), Reply::Granted)
            }
            Action::Evict { pod: record, .. } => {
                self.evict(record.name()).await?;
                Report::Evicted(record.name().clone(), Reply::Granted)
            }
            Action::DeleteClaim(id, retired, _) => {
                // The node's own drain evicts the pods that were left to stop with it.
                let left = self.fleet.cluster.pods_on(&retired.node).filter(|it| it.is_workload());
                for name in Vec::from_iter(left.map(|pod| pod.name().clone())) {
                    self.evict(&name).await?;
                }
                let pods = self.fleet.remove_machine(&retired.node);
                self.scheduler.remove(&retired.node, &pods).await?;
                Report::Deleted(id, retired.node, Ok(()))
            }
            Action::ReportKept(node, why) => {
                return disagree(format!("{node} stays after all: {why}{}", self.refusals()));
            }
            _ => return Ok(None),
        }))
    }

    /// As for plans, odd seeds launch anything that the claim allows.
    async fn launch(&mut self, claim: &NodeClaim) -> Outcome {
        let (name, world) = (self.new_name("replacement"), &self.fleet.world);
        let choices = choices(claim, &world.instance_types)?;
        let choice = if world.seed % 2 == 1 { self.dice.pick(&choices) } else { choices[0] };
        let machine = Machine::launched(name.clone(), claim, choice);
        let running = machine.daemon_pods(&world.daemon_sets);
        let stage = Stage { machines: vec![machine.clone()], running, ..Stage::default() };
        self.scheduler.add(&stage).await?;
        self.trace.push(format!("launch {name} {:?}", machine.labels));
        self.fleet.add_machine(machine, false);
        stage.running.into_iter().for_each(|pod| self.fleet.put(pod));
        self.replacements.push(name);
        self.tally.launches += 1;
        Ok(())
    }

    fn new_name(&mut self, stem: &str) -> String {
        self.serial += 1;
        format!("{stem}-{}", self.serial)
    }

    /// Makes a pod's replacement pod, as its ReplicaSet would.
    fn succeed(&mut self, old: &Pod) -> Outcome {
        let planned = match self.destinations.remove(&PodName::of(old)) {
            Some(Destination::Replacement(index)) => self.replacements[index].clone(),
            Some(Destination::Node(name)) => name,
            other => return Err(format!("{} is planned for {other:?}", old.name_any()).into()),
        };
        let mut pod = old.clone();
        pod.metadata.name = Some(self.new_name(&old.name_any()));
        pod.metadata.creation_timestamp = Some(self.fleet.now.into());
        pod.spec.get_or_insert_default().node_name = None;
        pod.status = None;
        self.fleet.put(pod.clone());
        self.waiting.push(Successor { pod, planned, refusal: String::new() });
        Ok(())
    }

    /// A pod that its node refuses waits, since the move's next step may make room for it.
    async fn start_successors(&mut self) -> Outcome {
        let before = self.waiting.len();
        for mut successor in mem::take(&mut self.waiting) {
            let Successor { pod, planned, refusal } = &mut successor;
            let mut started = Pod { status: status(true), ..pod.clone() };
            if let Err(why) = self.scheduler.start_pod(&started, planned).await? {
                *refusal = format!("{} on {planned}: {why}", pod.name_any());
                self.waiting.push(successor);
                continue;
            }
            self.tally.placements += 1;
            self.trace.push(format!("bind {} to {planned}", pod.name_any()));
            started.spec.get_or_insert_default().node_name = Some(planned.clone());
            self.fleet.put(started);
        }
        if (1..before).contains(&self.waiting.len()) {
            Box::pin(self.start_successors()).await?;
        }
        Ok(())
    }

    fn refusals(&self) -> String {
        self.waiting.iter().map(|successor| format!("; {}", successor.refusal)).collect()
    }

    async fn read_budgets(&mut self) -> Outcome {
        if !self.fleet.budgets.is_empty() && self.last_heartbeat.elapsed() >= HEARTBEAT {
            self.last_heartbeat = Instant::now();
            self.scheduler.heartbeat(self.fleet.stage().machines.iter()).await?;
        }
        for budget in self.fleet.budgets.clone() {
            let settled = self.scheduler.settled(&budget, self.fleet.census(&budget)).await?;
            self.fleet.put_budget(&settled);
        }
        Ok(())
    }

    fn mark_nodes(&mut self, executor: &MoveExecutor) {
        for correction in executor.corrections(&self.fleet.cluster) {
            if let Correction::Node(name) | Correction::Rollback(name) = correction {
                let mut node = self.fleet.machines[&name].node();
                executor.marks().apply(&mut node);
                self.fleet.cluster.upsert(&node);
            }
        }
    }
}
