//! What a seed decides before its history begins: the pool, the workloads and the weather.

use fastrand::Rng;
use serde_json::{Value, json};

use super::app::{App, Budget, Kind, Rule, Strategy};
use super::cloud::{CLASS, ZONES};

pub(super) const POOL: &str = "main";
/// How long drift waits for work. The default of an hour would only make histories longer.
pub(super) const WORK_GRACE_SECONDS: i64 = 150;

#[derive(Debug)]
pub(super) struct Scenario {
    pub apps: Vec<App>,
    /// The most replicas that a user asks for.
    pub most_replicas: usize,
    /// The processors of each node that no autoscaler manages.
    pub unmanaged: Vec<i64>,
    pub cpu_limit: Option<i64>,
    pub node_limit: Option<usize>,
    pub node_cap: Option<usize>,
    pub budget: usize,
    pub policy: &'static str,
    /// The pool's `terminationGracePeriod`, in seconds.
    pub termination_grace: Option<i64>,
    pub steering: bool,
    pub replicas: usize,
    /// Whether the first pods get their nodes before the storm.
    pub starts_calm: bool,
    /// The chance that any one call goes wrong.
    pub fault_rate: f32,
    /// The chance in each second that one more pod arrives.
    pub arrival_rate: f32,
    /// Whether the storm lasts long enough for the pool to count as busy.
    pub is_long: bool,
}

fn pick<T: Copy, const N: usize>(dice: &mut Rng, choices: [T; N]) -> T {
    choices[dice.usize(..N)]
}

fn one_in(dice: &mut Rng, times: u8) -> bool {
    dice.u8(..times) == 0
}

impl Scenario {
    pub fn draw(dice: &mut Rng) -> Self {
        // Most faults show in a small fleet, which is far cheaper to play.
        let (apps, most_replicas, scale) = match dice.u8(..100) {
            0 => (dice.usize(20..=40), 24, 8),
            1..10 => (dice.usize(5..=10), 10, 3),
            _ => (dice.usize(1..=4), 5, 1),
        };
        let mut apps: Vec<_> =
            (0..apps).map(|index| draw_app(dice, index, most_replicas)).collect();
        for _ in 0..pick(dice, [0, 0, 1, 2]) {
            apps.push(draw_daemon(dice, apps.len()));
        }
        Self {
            apps,
            most_replicas,
            unmanaged: (0..pick(dice, [0, 0, 0, 1, 2])).map(|_| pick(dice, [2, 4])).collect(),
            cpu_limit: one_in(dice, 4).then(|| dice.i64(4..=24) * scale as i64),
            node_limit: one_in(dice, 6).then(|| dice.usize(1..=4) * scale),
            node_cap: one_in(dice, 6).then(|| dice.usize(1..=4) * scale),
            budget: dice.usize(1..=2 * scale + 1),
            policy: if one_in(dice, 6) { "WhenEmpty" } else { "WhenEmptyOrUnderutilized" },
            termination_grace: one_in(dice, 5).then(|| pick(dice, [90, 300])),
            steering: !one_in(dice, 8),
            replicas: if one_in(dice, 4) { 2 } else { 1 },
            starts_calm: !one_in(dice, 3),
            fault_rate: pick(dice, [0.02, 0.05, 0.15]),
            arrival_rate: pick(dice, [0.0, 0.0, 0.03, 0.1]) * scale as f32,
            is_long: one_in(dice, if scale == 3 { 5 } else { 40 }),
        }
    }

    pub fn has_limits(&self) -> bool {
        self.cpu_limit.is_some() || self.node_limit.is_some() || self.node_cap.is_some()
    }

    pub fn daemons(&self) -> impl Iterator<Item = &App> {
        self.apps.iter().filter(|app| app.kind == Kind::DaemonSet)
    }

    pub fn pool(&self) -> Value {
        let cpu = self.cpu_limit.map(|most| ("cpu", most.to_string()));
        let nodes = self.node_limit.map(|most| ("nodes", most.to_string()));
        let class = json!({"group": CLASS.group, "kind": CLASS.kind, "name": POOL});
        let mut spec = json!({"nodeClassRef": class, "requirements": []});
        if let Some(seconds) = self.termination_grace {
            spec["terminationGracePeriod"] = format!("{seconds}s").into();
        }
        json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": POOL},
            "spec": {
                "limits": Value::from_iter(cpu.into_iter().chain(nodes)),
                "disruption": {
                    "consolidationPolicy": self.policy,
                    "consolidateAfter": "0s",
                    "budgets": [{"nodes": self.budget.to_string()}],
                },
                "template": {"spec": spec},
            },
        })
    }
}

fn draw_app(dice: &mut Rng, index: usize, most_replicas: usize) -> App {
    let kind = match dice.u8(..20) {
        0..10 => Kind::Deployment(Strategy::Surge),
        10 => Kind::Deployment(Strategy::NoSurge),
        11..13 => Kind::Deployment(Strategy::Recreate),
        13..16 => Kind::StatefulSet { is_ordered: dice.bool() },
        16..19 => Kind::Job { seconds: pick(dice, [20, 100, 3600]) },
        _ => Kind::Bare { seconds: pick(dice, [60, 3600]) },
    };
    // Larger fleets have smaller pods.
    let largest = if most_replicas > 10 { 6 } else { pick(dice, [4, 8, 16]) };
    let mut app = App {
        index,
        kind,
        replicas: if one_in(dice, 4) { 1 } else { dice.usize(..=most_replicas) },
        revision: 1,
        millicores: dice.i64(1..=largest) * 250,
        mebibytes: dice.i64(1..=largest + 4) * 512,
        priority: pick(dice, [0, 0, 0, 0, 100, 1000]),
        rule: None,
        budget: None,
        startup: pick(dice, [0, 3, 20, 45]),
        shutdown: pick(dice, [0, 0, 5, 25]),
        is_safe_to_evict: false,
    };
    if app.is_work() {
        app.is_safe_to_evict = one_in(dice, 4);
        app.replicas = app.replicas.div_ceil(2);
        return app;
    }
    app.rule = match dice.u8(..16) {
        0..3 => Some(Rule::ZoneSpread),
        3 => Some(Rule::OnePerHost),
        4 => Some(Rule::HostPort),
        5 if app.replicas == 1 => Some(Rule::Volume(dice.usize(..ZONES.len()))),
        _ => None,
    };
    app.budget = match dice.u8(..10) {
        0..2 => Some(Budget::MinAvailable(1)),
        2 => Some(Budget::MinAvailable(app.replicas.saturating_sub(1))),
        3..5 => Some(Budget::MaxUnavailable(dice.usize(1..=2))),
        _ => None,
    };
    app
}

fn draw_daemon(dice: &mut Rng, index: usize) -> App {
    App {
        index,
        kind: Kind::DaemonSet,
        replicas: 0,
        revision: 1,
        millicores: dice.i64(1..=4) * 50,
        mebibytes: dice.i64(1..=4) * 64,
        priority: pick(dice, [0, 2_000_001_000]),
        rule: None,
        budget: None,
        startup: pick(dice, [0, 3]),
        shutdown: 0,
        is_safe_to_evict: false,
    }
}
