//! Which pods leave their nodes now, and which nodes are done.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::drain::{Drain, End, Obstacle, Step};
use super::migration::{Migration, Origin, ReplacementPod, Table};
use super::turns::Turns;
use super::{Action, ExecutorSettings, MoveId};
use crate::cluster::{Cluster, Workload};
use crate::disruption::availability::Availability;
use crate::disruption::blockers::Blockers;
use crate::disruption::destinations::Destinations;
use crate::disruption::order::{Due, Order};
use crate::disruption::recheck::cancellation_reason;
use crate::disruption::{Destination, Move, MoveBackoff};

/// No more replacement pods are awaited at once than kube-scheduler binds in a second.
const MOST_IN_TRANSIT: usize = 40;

/// For each row of the table: its next step or what it waits for, unless it has been evicted.
type Steps = Vec<Option<Result<Step, Obstacle>>>;
type Ends = Vec<(MoveId, String, End)>;

#[derive(Debug, Default)]
pub(super) struct Evictor {
    /// By node.
    drains: BTreeMap<String, Drain>,
    pub table: Table,
    pub turns: Turns,
    /// The retiring nodes that should be out of load balancers.
    pub excluded: BTreeSet<String>,
}

impl Evictor {
    /// Begins to drain a move's nodes.
    pub(super) fn add(&mut self, id: MoveId, plan: &Move, blockers: &Blockers<'_>) {
        let (cluster, now) = (blockers.cluster, blockers.now);
        for retired in &plan.retired {
            if let Some(machine) = cluster.machines.by_node_name(&retired.node) {
                let drain = Drain::new(id, retired, plan.saving(), machine, blockers);
                self.drains.insert(retired.node.clone(), drain);
            }
        }
        // Replacements are filled first, since they cannot stay closed for long.
        let mut transfers: Vec<_> = plan.transfers.iter().collect();
        transfers.sort_by_key(|transfer| matches!(transfer.to, Destination::Node(_)));
        for transfer in transfers {
            let pod =
                cluster.pods.get(&transfer.pod).filter(|it| it.node() == Some(&transfer.from));
            let Some(pod) = pod.filter(|pod| !pod.eviction.follows_node) else { continue };
            let mut row = Migration::new(id, pod, &transfer.from, now);
            row.ends_with_node = transfer.is_deferred;
            if let Some(to) = transfer.to.machine(cluster).filter(|_| !transfer.is_deferred) {
                (row.to, row.order) = (Some(to.name().to_owned()), transfer.order.clone());
            }
            self.table.rows.push(row);
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.table.rows.is_empty() && self.turns.is_idle()
    }

    pub(super) fn is_parked(&self, id: MoveId) -> bool {
        let mut own = self.drains.values().filter(|drain| drain.id == id).peekable();
        own.peek().is_some() && own.all(|drain| drain.is_parked)
    }

    pub(super) fn observe(
        &mut self,
        cluster: &Cluster,
        settings: &ExecutorSettings,
        backoff: &mut MoveBackoff,
        now: Timestamp,
    ) {
        self.table.observe(cluster, settings.safety, backoff, now);
        let progressed: BTreeSet<_> = self.table.progressed.drain(..).collect();
        for drain in self.drains.values_mut().filter(|drain| progressed.contains(&drain.id)) {
            drain.last_progress = now;
        }
    }

    /// Asks for what may be done now, and returns the drains that have ended.
    pub(super) fn poll(
        &mut self,
        blockers: &mut Blockers<'_>,
        settings: &ExecutorSettings,
        actions: &mut Vec<Action>,
    ) -> Ends {
        let (cluster, now) = (blockers.cluster, blockers.now);
        let mut ends = self.reconsider(blockers);
        self.add_unplanned_pods(cluster, now);
        let mut availability = FxHashMap::default();
        let mut steps = self.steps(&mut availability, blockers);
        self.route(&mut steps, blockers);
        self.put_in_order(&mut steps, cluster, now);
        self.request(&steps, availability, blockers, settings, actions);
        ends.extend(self.conclude(&steps, blockers));

        if !ends.is_empty() || self.turns.is_idle() {
            for (node, is_planned) in mem::take(&mut self.table.filled) {
                let machine = cluster.machines.by_node_name(&node);
                let claim = machine.and_then(|machine| machine.managed_by(settings.class));
                actions.extend(
                    claim.map(|it| Action::MarkFilled { claim: it.name.to_string(), is_planned }),
                );
            }
        }
        ends
    }

    /// Ends the drains of nodes that should no longer go, or that are going anyway.
    fn reconsider(&mut self, blockers: &mut Blockers<'_>) -> Ends {
        let cluster = blockers.cluster;
        let ends = self.drains.iter().filter_map(|(node, drain)| {
            let end = match cluster.machines.by_node_name(node) {
                Some(it) if !it.is_deleted() => {
                    End::Kept(cancellation_reason(&drain.retired, blockers)?)
                }
                _ => End::Deleted,
            };
            Some((drain.id, node.clone(), end))
        });
        let ends: Ends = ends.collect();
        ends.iter().for_each(|(_, node, _)| self.end(node));
        ends
    }

    /// Rows of pods that may have been evicted stay, since their workloads are still short of them.
    fn end(&mut self, node: &str) {
        self.drains.remove(node);
        self.table.rows.retain(|row| row.from != node || row.origin != Origin::Running);
        for row in self.table.rows.iter_mut().filter(|row| row.from == node) {
            (row.origin, row.is_released) = (Origin::Evicted, false);
        }
    }

    /// The plan has no place for work in progress, nor for the pods of a static pool.
    fn add_unplanned_pods(&mut self, cluster: &Cluster, now: Timestamp) {
        let rows = self.table.rows.iter().filter(|row| self.drains.contains_key(&row.from));
        let known: FxHashSet<_> =
            rows.filter_map(|row| Some(&row.current(cluster)?.name)).collect();
        for (node, drain) in &self.drains {
            let pods =
                cluster.pods_on(node).filter(|it| it.is_workload() && !known.contains(&it.name));
            self.table.rows.extend(pods.map(|pod| Migration::new(drain.id, pod, node, now)));
        }
    }

    fn steps<'a>(
        &self,
        availability: &mut FxHashMap<&'a Workload, Availability>,
        blockers: &mut Blockers<'a>,
    ) -> Steps {
        let (cluster, now) = (blockers.cluster, blockers.now);
        let step = |row: &Migration| {
            let pod = row.current(cluster).filter(|_| row.origin != Origin::Evicted)?;
            let own = pod.replica_of().map(|workload| {
                let count = || self.table.availability(workload, cluster, now);
                &*availability.entry(workload).or_insert_with(count)
            });
            Some(self.drains.get(&row.from)?.step(row, pod, own, blockers))
        };
        self.table.rows.iter().map(step).collect()
    }

    /// Checks that each pod still has its room, and finds other room for those that do not.
    fn route(&mut self, steps: &mut Steps, blockers: &Blockers<'_>) {
        let rows = &mut self.table.rows;
        let mut destinations = Destinations::new(blockers.cluster);
        let mut has_room =
            |row: &Migration| row.to.iter().any(|to| destinations.take(to, &row.pod));
        rows.iter().filter(|row| row.is_unbound()).for_each(|row| _ = has_room(row));
        let displaced = (0..rows.len()).filter(|&at| {
            let stays =
                matches!(steps[at], None | Some(Err(Obstacle::Work | Obstacle::Protection)));
            let row = &rows[at];
            !stays
                && !row.ends_with_node
                && row.replacement == ReplacementPod::NotDue
                && !has_room(row)
        });
        let displaced: Vec<_> = displaced.collect();
        // While replacement pods are under way, it is not known whose room they will take.
        let is_settled = !rows.iter().any(|row| row.is_in_transit(blockers.now));
        for at in displaced {
            let row = &mut rows[at];
            let may_strand = blockers.is_work(&row.pod) || self.drains[&row.from].may_strand;
            let obstacle = match is_settled.then(|| destinations.find(&row.pod, row.to.as_deref()))
            {
                None => Obstacle::Turn,
                Some(None) if !may_strand => Obstacle::Room,
                Some(found) => {
                    row.to = found.map(str::to_owned);
                    continue;
                }
            };
            steps[at] =
                steps[at].map(|step| Err(step.err().map_or(obstacle, |it| it.max(obstacle))));
        }
        // Replacement pods that have strayed can make the last one's planned node the only one they
        // use.
        for (row, step) in rows.iter_mut().zip(&*steps) {
            let is_next = (row.replacement == ReplacementPod::NotDue || row.is_unsteered())
                && matches!(step, Some(Ok(_)));
            let shared = is_next.then(|| blockers.cluster.pods.only_host_of_siblings(&row.pod));
            if let Some(node) = shared.flatten().filter(|node| row.to.as_deref() == Some(node))
                && let Some(apart) = destinations.find_apart(&row.pod, node)
            {
                row.to = Some(apart.to_owned());
            }
        }
    }

    /// Holds back the pods that must wait for others, or for their node to leave load balancers.
    fn put_in_order(&mut self, steps: &mut Steps, cluster: &Cluster, now: Timestamp) {
        let rows = &self.table.rows;
        let is_coming = |(row, step): &(&Migration, &Option<_>)| {
            row.needs_room() && !matches!(step, Some(Err(Obstacle::Protection)))
        };
        let mut due = BTreeMap::<MoveId, Due>::new();
        for (row, _) in rows.iter().zip(&*steps).filter(is_coming) {
            due.entry(row.id).or_default().add(&row.order);
        }
        // A node stays in load balancers while it runs a workload's only Ready pod, unless that
        // waits for an eviction. Nothing is evicted from a node that may have to stay.
        let (mut surging, mut doubtful) = (BTreeSet::new(), BTreeSet::new());
        for (row, step) in rows.iter().zip(&*steps) {
            match step {
                Some(Ok(Step::Release) | Err(Obstacle::Surge)) => surging.insert(&row.from),
                Some(Err(Obstacle::Room | Obstacle::Gap)) => doubtful.insert(&row.from),
                _ => false,
            };
        }
        for (row, step) in rows.iter().zip(steps) {
            let Some(Ok(next)) = *step else { continue };
            let mut may_go = !doubtful.contains(&row.from)
                && (!row.needs_room() || due.get(&row.id).is_none_or(|it| it.admits(&row.order)))
                && (next != Step::Evict
                    || row.order.precedes_surge
                    || !surging.contains(&row.from));
            if may_go && next == Step::Evict {
                self.excluded.insert(row.from.clone());
                let drain =
                    self.drains.get_mut(&row.from).zip(cluster.machines.by_node_name(&row.from));
                may_go =
                    drain.is_some_and(|(it, machine)| it.has_left_load_balancers(machine, now));
            }
            if !may_go {
                *step = Some(Err(Obstacle::Turn));
            }
        }
    }

    /// Takes the steps of the pods whose destination has its turn, as far as their workloads and
    /// budgets can spare them all.
    fn request<'a>(
        &mut self,
        steps: &Steps,
        mut availability: FxHashMap<&'a Workload, Availability>,
        blockers: &mut Blockers<'a>,
        settings: &ExecutorSettings,
        actions: &mut Vec<Action>,
    ) {
        let (cluster, now) = (blockers.cluster, blockers.now);
        let steered_to = |row: &Migration| {
            let is_steered = settings.steering
                && row.replacement == ReplacementPod::NotDue
                && !row.was_refused();
            row.to.clone().filter(|_| is_steered)
        };
        let ready = (0..steps.len())
            .filter(|&at| matches!(steps[at], Some(Ok(Step::Release | Step::Evict))));
        let ready: Vec<_> = ready.map(|at| (at, steered_to(&self.table.rows[at]))).collect();
        let wanted: Vec<_> = ready.iter().filter_map(|(_, to)| to.as_deref()).collect();
        let open = self.turns.advance(&wanted, &self.table.rows, cluster, settings.class, now);

        let mut in_transit = self.table.rows.iter().filter(|row| row.is_in_transit(now)).count();
        let mut ledger = self.table.ledger(blockers);
        for (at, _) in ready.iter().filter(|(_, to)| to.is_none() || to.as_deref() == open) {
            let row = &self.table.rows[*at];
            let (drain, Some(pod)) = (&self.drains[&row.from], row.current(cluster)) else {
                continue;
            };
            let mut own = pod.replica_of().and_then(|workload| availability.get_mut(workload));
            let Ok(step) = drain.step(row, pod, own.as_deref(), blockers) else { continue };
            let is_new = row.replacement == ReplacementPod::NotDue;
            let is_within_budget = step != Step::Evict || ledger.spend(pod, blockers).is_none();
            if !is_within_budget || (is_new && in_transit >= MOST_IN_TRANSIT) {
                continue;
            }
            if is_new {
                in_transit += 1;
                own.iter_mut().for_each(|availability| availability.lose(pod));
            }
            self.table.expect_replacement(*at, cluster, now);
            let (row, pod) = (&mut self.table.rows[*at], Arc::clone(pod));
            row.is_in_flight = true;
            actions.push(if step == Step::Release {
                row.is_released = true;
                Action::Release(pod)
            } else {
                row.origin = Origin::Evicting;
                Action::Evict { pod, node: drain.retired.clone(), saving: drain.saving }
            });
        }
    }

    /// Ends the drains whose pods have all moved, and those that have waited too long.
    fn conclude(&mut self, steps: &Steps, blockers: &mut Blockers<'_>) -> Ends {
        let (cluster, now) = (blockers.cluster, blockers.now);
        let mut by_node = BTreeMap::<String, Vec<usize>>::new();
        let mut awaiting = BTreeSet::new();
        for (at, row) in self.table.rows.iter().enumerate() {
            by_node.entry(row.from.clone()).or_default().push(at);
            awaiting.extend((row.origin == Origin::Evicted).then_some(row.id));
        }
        let mut ends = Ends::new();
        for node in Vec::from_iter(self.drains.keys().cloned()) {
            let own = by_node.remove(&node).unwrap_or_default();
            let mut obstacles: Vec<_> = (own.iter().copied())
                .filter(|&at| steps[at] != Some(Ok(Step::EndWithNode)))
                .filter_map(|at| Some((steps[at]?.err().unwrap_or(Obstacle::Turn), at)))
                .collect();
            let is_moving = own.iter().any(|&at| steps[at].is_none());
            if obstacles.is_empty() && !is_moving {
                obstacles.extend(self.unspared(&node, &own, blockers));
            }
            let machine = cluster.machines.by_node_name(&node);
            let Some((drain, machine)) = self.drains.get_mut(&node).zip(machine) else { continue };
            let has_work = obstacles.iter().any(|(obstacle, _)| *obstacle == Obstacle::Work);
            let end = match obstacles.into_iter().max_by_key(|(obstacle, _)| *obstacle) {
                Some((worst, at)) => {
                    let worst = (worst, &self.table.rows[at].pod.name);
                    let end =
                        drain.give_up(worst, has_work, awaiting.contains(&drain.id), machine, now);
                    drain.is_parked &= !is_moving;
                    end
                }
                None => (!is_moving).then_some(End::Vacated),
            };
            let id = drain.id;
            if matches!(end, Some(End::Vacated)) {
                // What is left goes with the node, and its workloads are short of it from now on.
                for &at in &own {
                    self.table.expect_replacement(at, cluster, now);
                    let row = &mut self.table.rows[at];
                    (row.origin, row.to, row.order) = (Origin::Evicted, None, Order::default());
                }
            }
            ends.extend(end.map(|end| (id, node, end)));
        }
        ends.iter().for_each(|(_, node, _)| self.end(node));
        ends
    }

    /// Of the rows that would all end with their node, one that its workload or its budget cannot
    /// spare.
    fn unspared(
        &self,
        node: &str,
        rows: &[usize],
        blockers: &mut Blockers<'_>,
    ) -> Option<(Obstacle, usize)> {
        let (cluster, drain) = (blockers.cluster, &self.drains[node]);
        let mut left = FxHashMap::<&Workload, Availability>::default();
        let mut ledger = self.table.ledger(blockers);
        rows.iter().find_map(|&at| {
            let row = &self.table.rows[at];
            let pod = row.current(cluster)?;
            if let Some(workload) = row.pod.replica_of() {
                let count = || self.table.availability(workload, cluster, blockers.now);
                let left = left.entry(workload).or_insert_with(count);
                if drain.step(row, pod, Some(left), blockers).is_err() {
                    return Some((Obstacle::Readiness, at));
                }
                let is_deferred = !pod.eviction.follows_node;
                if is_deferred || blockers.ends_with_others(pod, drain.retired.cause) {
                    left.lose(pod);
                }
            }
            ledger.spend(pod, blockers).map(|_| (Obstacle::Refusal, at))
        })
    }
}
