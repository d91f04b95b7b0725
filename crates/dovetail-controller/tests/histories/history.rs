//! Plays one history: a storm of churn and faults, and then calm.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_controller::{Caps, Controller, Error, Safety, Settings};
use dovetail_metrics::Registry;
use dovetail_sim::world::resource::{
    BUDGETS, DEPLOYMENTS, NODE_CLAIMS, NODE_POOLS, NODES, PODS, STATEFUL_SETS,
};
use dovetail_sim::world::{Call, Key, Network, World};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::clock;
use super::clock::this_second;
use super::judge::Judge;
use super::ledger::Tally;
use super::planted::Planted;
use super::scenario::WORK_GRACE_SECONDS;

const TICK: Duration = Duration::from_secs(1);
/// The longest calm before the storm. It ends sooner if the first pods have their nodes.
const PRELUDE: Duration = Duration::from_mins(1);
const STORM: Duration = Duration::from_mins(2);
const LONG_STORM: Duration = Duration::from_mins(10);
/// The world is at rest once the invariants have held for this long.
const REST: Duration = Duration::from_secs(40);
/// Longer than a registration's timeout and the drain that follows it.
const PATIENCE: Duration = Duration::from_mins(25);
/// Moves take a few pods at a time, so a large fleet that has drifted takes longer.
const PATIENCE_PER_POD: Duration = Duration::from_secs(15);
/// How long a pool may still count as busy, and have soft drains.
const BUSY: Duration = Duration::from_mins(30);
const LEASE: &str = "leader";
/// The watches that tell the controller how a workload is doing.
const WORKLOAD_WATCHES: [&str; 3] = [PODS, DEPLOYMENTS, STATEFUL_SETS];

pub(super) struct Outcome {
    pub violation: Option<String>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

struct Replica {
    task: JoinHandle<Result<(), Error>>,
    shutdown: Option<oneshot::Sender<()>>,
    cut_off_until: Instant,
    /// The last second in which each of [`WORKLOAD_WATCHES`] was up to date.
    informed_until: [i64; 3],
}

struct History {
    world: World,
    judge: Judge,
    replicas: BTreeMap<usize, Replica>,
    started: usize,
    network: Network,
    /// Calls on their way: when each arrives, and until when its sender was informed.
    in_flight: Vec<(Instant, i64, Call)>,
}

pub(super) async fn play(seed: u64, planted: Option<Planted>) -> Outcome {
    let mut judge = Judge::new(seed, planted);
    let (world, (replicas, in_flight)) = (judge.set_up(), Default::default());
    let network = Network::to(&world);
    let mut history = History { world, judge, replicas, started: 0, network, in_flight };
    let violation = history.run().await.err();
    Outcome { violation, tally: history.judge.ledger.tally, trace: history.judge.trace }
}

impl History {
    async fn run(&mut self) -> Result<(), String> {
        let began = Instant::now();
        let (mut next_tick, mut last_unrest) = (began, began);
        let length = if self.judge.scenario.is_long { LONG_STORM } else { STORM };
        let mut storm = (!self.judge.scenario.starts_calm).then_some(began);
        loop {
            let calls = self.network.gather(next_tick).await;
            calls.into_iter().try_for_each(|call| self.dispatch(call))?;

            let now = Instant::now();
            let due: Vec<_> = self.in_flight.extract_if(.., |(at, ..)| *at <= now).collect();
            due.into_iter().try_for_each(|(_, informed_until, call)| {
                self.judge.ledger.informed_until = informed_until;
                self.arrive(call)
            })?;
            if next_tick <= now {
                next_tick += TICK;
                self.judge.is_stormy = storm.is_some_and(|began| now < began + length);
                if self.judge.is_stormy {
                    self.judge.churn(&mut self.world);
                    self.stir();
                }
                self.keep_replicas().await?;
                self.world.tick(&mut self.judge);
                self.judge.unblock_drains(&mut self.world);
                self.judge.audit(|judge| judge.audit_placement(&self.world));
                self.judge.ledger.violation.clone().map_or(Ok(()), Err)?;
                match storm {
                    None if self.has_placed_all() => {
                        self.judge.audit_first_plan(&self.world)?;
                        self.judge.provoke_moves(&mut self.world);
                        storm = Some(now);
                    }
                    None => storm = (now >= began + PRELUDE).then_some(now),
                    Some(_) if self.judge.is_stormy => last_unrest = now,
                    Some(storm) => match self.judge.check_rest(&self.world) {
                        Ok(()) if now >= last_unrest + REST => return Ok(()),
                        Ok(()) => {}
                        Err(unrest) if now >= storm + length + self.patience() => {
                            return Err(unrest);
                        }
                        Err(_) => last_unrest = now,
                    },
                }
            }
            self.deliver();
        }
    }

    fn patience(&self) -> Duration {
        // A budget may hold up each drifted node in turn, for its whole grace period.
        let grace = self.judge.scenario.termination_grace.unwrap_or(0).unsigned_abs();
        PATIENCE
            + BUSY
            + (PATIENCE_PER_POD + Duration::from_secs(grace))
                * self.judge.ledger.tally.most_pods as u32
    }

    fn has_placed_all(&self) -> bool {
        let store = &self.world.store;
        store.pods().all(|pod| pod.node.is_some())
            && store.nodes().all(|node| node.taints.is_empty())
    }

    fn deliver(&mut self) {
        self.world.deliver();
        let second = this_second();
        for watch in self.world.watches.iter().filter(|watch| watch.is_current(&self.world)) {
            let index = WORKLOAD_WATCHES.iter().position(|resource| *resource == watch.resource);
            if let Some((index, replica)) = index.zip(self.replicas.get_mut(&watch.client)) {
                replica.informed_until[index] = second;
            }
        }
    }

    fn is_unlucky(&mut self) -> bool {
        self.judge.is_stormy && self.judge.dice.f32() < self.judge.scenario.fault_rate
    }

    /// Puts a call on its way. A slow one is overtaken, and arrives even if its sender has died.
    fn dispatch(&mut self, call: Call) -> Result<(), String> {
        let now = Instant::now();
        let sender = self.replicas.get(&call.client).filter(|it| now >= it.cut_off_until);
        let Some(sender) = sender else { return Ok(()) };
        // A call is decided on a moment before it is sent.
        let informed_until = sender.informed_until.into_iter().min().unwrap() - 1;
        let lease = self.world.store.get("leases", &Key::new("default", LEASE));
        let identity = call.client.to_string();
        let leads = lease.is_some_and(|it| it["spec"]["holderIdentity"] == identity);
        if call.is_write && !leads && !call.description.contains("/leases") {
            return Err(format!("replica {} wrote without the Lease", call.client));
        }
        let delay = if self.is_unlucky() { self.judge.dice.u64(..3000) } else { 0 };
        self.in_flight.push((now + Duration::from_millis(delay), informed_until, call));
        Ok(())
    }

    fn arrive(&mut self, call: Call) -> Result<(), String> {
        let fate = if self.is_unlucky() { self.judge.dice.u8(..10) } else { u8::MAX };
        let (arrives, replies, crashes, remark) = match fate {
            0..4 => (false, false, false, "lost: "),
            8 if call.is_write => (false, false, true, "crash before: "),
            9 if call.is_write => (true, false, true, "crash after: "),
            4..10 => (true, false, false, "reply lost: "),
            _ => (true, true, false, ""),
        };
        if call.is_write && !(replies && call.description.contains("/leases")) {
            self.judge.note(format_args!("[{}] {remark}{}", call.client, call.description));
        }
        if crashes && let Some(replica) = self.replicas.remove(&call.client) {
            replica.task.abort();
        }
        let is_write = call.is_write;
        if arrives {
            self.world.serve(call, replies, &mut self.judge);
        }
        if is_write { self.judge.check_safety(&self.world) } else { Ok(()) }
    }

    /// One second's worth of what befalls the controller and its watches.
    fn stir(&mut self) {
        let (dice, watches) = (&mut self.judge.dice, &mut self.world.watches);
        let later = Instant::now() + Duration::from_secs(dice.u64(1..25));
        let watched = [NODE_CLAIMS, NODE_CLAIMS, NODES, PODS, NODE_POOLS, BUDGETS, DEPLOYMENTS]
            [dice.usize(..7)];
        let replica = dice.choice(self.replicas.iter_mut());
        let what = match (dice.u8(..200), replica) {
            (0, Some((id, replica))) => {
                replica.shutdown = None;
                format!("replica {id} is told to stop")
            }
            (1, Some((id, replica))) => {
                replica.cut_off_until = later;
                format!("replica {id} is cut off")
            }
            (2..22, _) => {
                let stalled = watches.iter_mut().filter(|watch| watch.resource == watched);
                stalled.for_each(|watch| watch.stalled_until = later);
                format!("watches of {watched} stall")
            }
            (22..34, _) => {
                let broken = watches.extract_if(.., |watch| watch.resource == watched);
                broken.filter(|_| dice.bool()).for_each(|watch| watch.expire());
                format!("watches of {watched} break")
            }
            _ => return,
        };
        self.judge.note(what);
    }

    /// Starts a new replica for each that has ended, as a Deployment would.
    async fn keep_replicas(&mut self) -> Result<(), String> {
        let ended: Vec<_> = self.replicas.extract_if(.., |_, one| one.task.is_finished()).collect();
        for (id, replica) in ended {
            match replica.task.await.unwrap() {
                Err(error @ Error::TaskEnded(_)) => return Err(error.to_string()),
                outcome => self.judge.note(format_args!("replica {id} has ended: {outcome:?}")),
            }
        }
        while self.replicas.len() < self.judge.scenario.replicas {
            self.start_replica();
        }
        Ok(())
    }

    fn start_replica(&mut self) {
        let (id, scenario) = (self.started, &self.judge.scenario);
        self.started += 1;
        let (mut caps, mut safety) = (Caps::default(), Safety::default());
        caps.nodes = scenario.node_cap;
        safety.work_grace_period = Duration::from_secs(WORK_GRACE_SECONDS.unsigned_abs());
        if let Some(planted) = self.judge.planted {
            planted.configure(&mut safety);
        }
        let mut settings = Settings::default()
            .with_clock(clock::current())
            .with_registry(Registry::new())
            .with_steering(scenario.steering)
            .with_caps(caps)
            .with_safety(safety);
        if self.judge.planted != Some(Planted::HoldsNoElection) {
            settings = settings.with_election("default", LEASE, &id.to_string());
        }
        let link = self.network.link(id);
        let controller = Controller::with_client(link.client(), Arc::new(link), settings);
        let (shutdown, signal) = oneshot::channel();
        let task = tokio::spawn(controller.run(async { drop(signal.await) }));
        let replica = Replica {
            task,
            shutdown: Some(shutdown),
            cut_off_until: Instant::now(),
            informed_until: [0; 3],
        };
        self.replicas.insert(id, replica);
    }
}
