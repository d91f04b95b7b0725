//! What the world remembers, so that it can tell whose doing something was.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::AddAssign;

use dovetail_sim::world::{Node, Pod};

use super::clock::this_second;
use super::views::app_index;

const REPEAT_SECONDS: i64 = 600;

#[derive(Default)]
pub(super) struct Ledger {
    pub violation: Option<String>,
    pub accounts: Vec<Account>,
    /// The caller of the write at hand had been told of everything before this second.
    pub informed_until: i64,
    /// When anything but the controller last changed the workloads or the fleet.
    pub last_churn: i64,
    /// When each edit of the pool's template was made.
    pub editions: Vec<i64>,
    /// The nodes that have had a workload's pod.
    pub served: BTreeSet<String>,
    /// The claims whose move was called off when their replacement already ran a workload.
    pub kept: BTreeSet<String>,
    /// What each claim costs, or cost, in cents an hour.
    pub prices: BTreeMap<String, i64>,
    /// When each node last began to retire.
    pub retiring_since: BTreeMap<String, i64>,
    /// The pods whose budget has refused an eviction.
    pub blocked: BTreeSet<u64>,
    /// The machines that died or that a user deleted. Their pods go on nobody's account.
    condemned: BTreeSet<String>,
    /// For each pod whose predecessor was evicted in a move, when that was.
    moved_at: BTreeMap<u64, i64>,
    /// The pods that have been evicted or released in a move.
    replaced: BTreeSet<u64>,
    pub tally: Tally,
}

#[derive(Clone, Default)]
pub(super) struct Account {
    /// How many Ready pods the app is short of because of moves.
    pub unready: usize,
    /// When anything but a move last changed it.
    pub disturbed_at: i64,
    /// When each pod was moved whose successor does not exist yet.
    vacancies: VecDeque<i64>,
    /// Whether it was on several nodes when a move last took one of its pods.
    pub was_apart: bool,
    /// The node that taints led its last pod to, and the other nodes that could have had it.
    pub diversion: Option<(String, Vec<String>)>,
}

/// What happened in some histories.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub most_pods: usize,
    pub preemptions: usize,
    pub surges: usize,
    pub lowered_costs: usize,
    /// Histories in which a node was kept beside its replacement, over the pool's limits.
    pub overruns: usize,
    pub evictions: usize,
    /// Evictions of a pod whose predecessor was evicted less than ten minutes before.
    pub repeats: usize,
    /// Those of them with no change to the workloads, the pool or the machines in between.
    pub unprovoked_repeats: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.most_pods = self.most_pods.max(other.most_pods);
        self.preemptions += other.preemptions;
        self.surges += other.surges;
        self.lowered_costs += other.lowered_costs;
        self.overruns += other.overruns;
        self.evictions += other.evictions;
        self.repeats += other.repeats;
        self.unprovoked_repeats += other.unprovoked_repeats;
    }
}

impl Ledger {
    pub fn new(apps: usize) -> Self {
        Self { accounts: vec![Account::default(); apps], ..Self::default() }
    }

    pub fn disturb(&mut self, app: usize) {
        self.last_churn = this_second();
        let account = &mut self.accounts[app];
        (account.disturbed_at, account.was_apart) = (self.last_churn, false);
    }

    /// One of the app's pods has become Ready.
    pub fn credit(&mut self, app: usize) {
        self.accounts[app].unready = self.accounts[app].unready.saturating_sub(1);
    }

    pub fn condemn(&mut self, provider_id: String) {
        self.last_churn = this_second();
        self.condemned.insert(provider_id);
    }

    pub fn is_condemned(&self, node: &Node) -> bool {
        self.condemned.contains(&node.provider_id)
    }

    pub fn record_birth(&mut self, pod: &Pod) {
        let vacancy = self.accounts[app_index(pod)].vacancies.pop_front();
        self.moved_at.extend(vacancy.map(|time| (pod.serial, time)));
    }

    /// A pod is `diverted_from` some nodes if only taints that it may override made it go here.
    pub fn record_binding(&mut self, pod: &Pod, node: &Node, diverted_from: Option<&[&Node]>) {
        if !pod.is_daemon() {
            self.served.insert(node.name.clone());
        }
        if let Some(feasible) = diverted_from {
            let others = feasible.iter().map(|it| it.name.clone()).filter(|it| *it != node.name);
            self.accounts[app_index(pod)].diversion = Some((node.name.clone(), others.collect()));
        }
    }

    /// The next pod of its app will be this one's successor.
    pub fn record_vacancy(&mut self, pod: &Pod) {
        if self.replaced.insert(pod.serial) {
            self.accounts[app_index(pod)].vacancies.push_back(this_second());
        }
    }

    pub fn record_eviction(&mut self, pod: &Pod) {
        self.tally.evictions += 1;
        let moved_at = self.moved_at.get(&pod.serial);
        if let Some(&time) = moved_at.filter(|time| this_second() - **time < REPEAT_SECONDS) {
            let last_change = self.last_churn.max(self.editions.last().copied().unwrap_or(0));
            self.tally.repeats += 1;
            self.tally.unprovoked_repeats += usize::from(last_change < time);
        }
    }
}
