//! Plays one history: a storm of churn and faults, and then calm.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_controller::{Caps, Controller, Error, Safety, Settings};
use dovetail_metrics::Registry;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::clock;
use super::ledger::Tally;
use super::network::{Call, Link};
use super::planted::Planted;
use super::scenario::WORK_GRACE_SECONDS;
use super::server::Watch;
use super::store::{BUDGETS, CLAIMS, NODES, PODS, POOLS, this_second};
use super::world::World;

const TICK: Duration = Duration::from_secs(1);
const LATENCY: Duration = Duration::from_millis(20);
/// The longest calm before the storm. It ends sooner if the first pods have their nodes.
const PRELUDE: Duration = Duration::from_mins(1);
const STORM: Duration = Duration::from_mins(2);
/// The world is at rest once the invariants have held for this long.
const REST: Duration = Duration::from_secs(40);
/// Longer than a registration's timeout and the drain that follows it.
const PATIENCE: Duration = Duration::from_mins(25);
/// Moves take a few pods at a time, so a large fleet that has drifted takes longer.
const PATIENCE_PER_POD: Duration = Duration::from_secs(15);
const LEASE: &str = "leader";
/// The watches that tell the controller how a workload is doing.
const WORKLOAD_WATCHES: [&str; 3] = [PODS, "deployments", "statefulsets"];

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
    replicas: BTreeMap<usize, Replica>,
    started: usize,
    calls: mpsc::UnboundedSender<Call>,
    /// Calls on their way: when each arrives, and until when its sender was informed.
    in_flight: Vec<(Instant, i64, Call)>,
}

pub(super) async fn play(seed: u64, planted: Option<Planted>) -> Outcome {
    let (calls, inbox) = mpsc::unbounded_channel();
    let (world, (replicas, in_flight)) = (World::new(seed, planted), Default::default());
    let mut history = History { world, replicas, started: 0, calls, in_flight };
    let violation = history.run(inbox).await.err();
    Outcome { violation, tally: history.world.ledger.tally, trace: history.world.trace }
}

impl History {
    async fn run(&mut self, mut inbox: mpsc::UnboundedReceiver<Call>) -> Result<(), String> {
        let began = Instant::now();
        let (mut next_tick, mut last_unrest) = (began, began);
        let mut storm = (!self.world.scenario.starts_calm).then_some(began);
        loop {
            // The clock moves only when every task waits. So the calls gathered here do not depend
            // on the order in which tasks ran, and sorting them leaves nothing to chance.
            let mut calls = Vec::new();
            let _ = timeout_at(next_tick, inbox.recv_many(&mut calls, usize::MAX)).await;
            sleep(LATENCY).await;
            calls.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            calls.sort_by(|a, b| (a.replica, &a.description).cmp(&(b.replica, &b.description)));
            calls.into_iter().try_for_each(|call| self.dispatch(call))?;

            let now = Instant::now();
            let due: Vec<_> = self.in_flight.extract_if(.., |(at, ..)| *at <= now).collect();
            due.into_iter().try_for_each(|(_, informed_until, call)| {
                self.world.ledger.informed_until = informed_until;
                self.arrive(call)
            })?;
            if next_tick <= now {
                next_tick += TICK;
                self.world.is_stormy = storm.is_some_and(|began| now < began + STORM);
                if self.world.is_stormy {
                    self.world.churn();
                    self.stir();
                }
                self.keep_replicas().await?;
                self.world.tick();
                self.world.ledger.violation.clone().map_or(Ok(()), Err)?;
                match storm {
                    None if self.has_placed_all() => {
                        self.world.audit_first_plan()?;
                        self.world.provoke_moves();
                        storm = Some(now);
                    }
                    None => storm = (now >= began + PRELUDE).then_some(now),
                    Some(_) if self.world.is_stormy => last_unrest = now,
                    Some(storm) => match self.world.check_rest() {
                        Ok(()) if now >= last_unrest + REST => return Ok(()),
                        Ok(()) => {}
                        Err(unrest) if now >= storm + STORM + self.patience() => {
                            return Err(unrest);
                        }
                        Err(_) => last_unrest = now,
                    },
                }
            }
            self.deliver(now);
        }
    }

    fn patience(&self) -> Duration {
        PATIENCE + PATIENCE_PER_POD * self.world.ledger.tally.most_pods as u32
    }

    fn has_placed_all(&self) -> bool {
        let store = &self.world.store;
        store.pods.values().all(|pod| pod.node.is_some())
            && store.nodes.values().all(|node| node.taints.is_empty())
    }

    fn deliver(&mut self, now: Instant) {
        let (World { watches, store, .. }, second) = (&mut self.world, this_second());
        watches.retain_mut(|watch| watch.deliver(store, now));
        for watch in watches.iter().filter(|watch| watch.is_current(store)) {
            let index = WORKLOAD_WATCHES.iter().position(|resource| *resource == watch.resource);
            if let Some((index, replica)) = index.zip(self.replicas.get_mut(&watch.replica)) {
                replica.informed_until[index] = second;
            }
        }
    }

    fn is_unlucky(&mut self) -> bool {
        self.world.is_stormy && self.world.dice.f32() < self.world.scenario.fault_rate
    }

    /// Puts a call on its way. A slow one is overtaken, and arrives even if its sender has died.
    fn dispatch(&mut self, call: Call) -> Result<(), String> {
        let now = Instant::now();
        let sender = self.replicas.get(&call.replica).filter(|it| now >= it.cut_off_until);
        let Some(sender) = sender else { return Ok(()) };
        // A call is decided on a moment before it is sent.
        let informed_until = sender.informed_until.into_iter().min().unwrap() - 1;
        let lease = self.world.store.get("leases", LEASE);
        let identity = call.replica.to_string();
        let leads = lease.is_some_and(|it| it["spec"]["holderIdentity"] == identity);
        if call.is_write && !leads && !call.description.contains("/leases") {
            return Err(format!("replica {} wrote without the Lease", call.replica));
        }
        let delay = if self.is_unlucky() { self.world.dice.u64(..3000) } else { 0 };
        self.in_flight.push((now + Duration::from_millis(delay), informed_until, call));
        Ok(())
    }

    fn arrive(&mut self, call: Call) -> Result<(), String> {
        let fate = if self.is_unlucky() { self.world.dice.u8(..10) } else { u8::MAX };
        let (arrives, replies, crashes, remark) = match fate {
            0..4 => (false, false, false, "lost: "),
            8 if call.is_write => (false, false, true, "crash before: "),
            9 if call.is_write => (true, false, true, "crash after: "),
            4..10 => (true, false, false, "reply lost: "),
            _ => (true, true, false, ""),
        };
        if call.is_write && !(replies && call.description.contains("/leases")) {
            self.world.note(format_args!("[{}] {remark}{}", call.replica, call.description));
        }
        if crashes && let Some(replica) = self.replicas.remove(&call.replica) {
            replica.task.abort();
        }
        if arrives {
            (call.run)(&mut self.world, replies);
        }
        if call.is_write { self.world.check_safety() } else { Ok(()) }
    }

    /// One second's worth of what befalls the controller and its watches.
    fn stir(&mut self) {
        let World { dice, watches, .. } = &mut self.world;
        let later = Instant::now() + Duration::from_secs(dice.u64(1..25));
        let watched = [CLAIMS, CLAIMS, NODES, PODS, POOLS, BUDGETS, "deployments"][dice.usize(..7)];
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
                broken.filter(|_| dice.bool()).for_each(Watch::expire);
                format!("watches of {watched} break")
            }
            _ => return,
        };
        self.world.note(what);
    }

    /// Starts a new replica for each that has ended, as a Deployment would.
    async fn keep_replicas(&mut self) -> Result<(), String> {
        let ended: Vec<_> = self.replicas.extract_if(.., |_, one| one.task.is_finished()).collect();
        for (id, replica) in ended {
            match replica.task.await.unwrap() {
                Err(error @ Error::TaskEnded(_)) => return Err(error.to_string()),
                outcome => self.world.note(format_args!("replica {id} has ended: {outcome:?}")),
            }
        }
        while self.replicas.len() < self.world.scenario.replicas {
            self.start_replica();
        }
        Ok(())
    }

    fn start_replica(&mut self) {
        let (id, scenario) = (self.started, &self.world.scenario);
        self.started += 1;
        let (mut caps, mut safety) = (Caps::default(), Safety::default());
        caps.nodes = scenario.node_cap;
        safety.work_grace_period = Duration::from_secs(WORK_GRACE_SECONDS.unsigned_abs());
        if let Some(planted) = self.world.planted {
            planted.configure(&mut safety);
        }
        let mut settings = Settings::default()
            .with_clock(clock::current())
            .with_registry(Registry::new())
            .with_steering(scenario.steering)
            .with_caps(caps)
            .with_safety(safety);
        if self.world.planted != Some(Planted::HoldsNoElection) {
            settings = settings.with_election("default", LEASE, &id.to_string());
        }
        let link = Link { replica: id, calls: self.calls.clone() };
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
