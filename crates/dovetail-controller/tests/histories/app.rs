//! A workload, and the manifests that stand for it.

use dovetail_api::labels;
use dovetail_sim::kubelet::{
    RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION, STOP_SECONDS_ANNOTATION,
};
use dovetail_sim::world::{Key, resource};
use serde_json::{Value, json};

use super::cloud::ZONES;

#[derive(Clone, Copy, Debug)]
pub(super) struct App {
    /// Its place in the scenario, which is also its pods' `app` label.
    pub index: usize,
    pub kind: Kind,
    /// For Jobs and bare pods, how many have still to finish.
    pub replicas: usize,
    pub revision: u32,
    pub millicores: i64,
    pub mebibytes: i64,
    pub priority: i32,
    pub rule: Option<Rule>,
    pub budget: Option<Budget>,
    /// Seconds from a pod's start until it is Ready.
    pub startup: i64,
    /// Seconds from a pod's deletion until it has stopped.
    pub shutdown: i64,
    pub is_safe_to_evict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Deployment(Strategy),
    StatefulSet {
        is_ordered: bool,
    },
    DaemonSet,
    Job {
        seconds: i64,
    },
    /// Pods with no controller, which nothing replaces.
    Bare {
        seconds: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strategy {
    /// `RollingUpdate` with its defaults: a quarter more, and a quarter unavailable.
    Surge,
    /// `RollingUpdate` with no surge, and one pod unavailable.
    NoSurge,
    Recreate,
}

/// What limits where a pod may go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rule {
    /// A required spread over zones, with a skew of one.
    ZoneSpread,
    /// Required anti-affinity to its own kind, by host.
    OnePerHost,
    HostPort,
    /// A `ReadWriteOnce` volume in this zone.
    Volume(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Budget {
    MinAvailable(usize),
    MaxUnavailable(usize),
}

impl App {
    pub fn name(&self) -> String {
        format!("app{}", self.index)
    }

    pub fn key(&self) -> Key {
        Key::new("default", &self.name())
    }

    /// Whether it keeps a number of pods serving.
    pub fn is_service(&self) -> bool {
        matches!(self.kind, Kind::Deployment(_) | Kind::StatefulSet { .. })
    }

    /// Whether evicting one of its pods loses work.
    pub fn is_work(&self) -> bool {
        matches!(self.kind, Kind::Job { .. } | Kind::Bare { .. })
    }

    /// Whether one more pod than it asks for may run for a while.
    pub fn can_double(&self) -> bool {
        self.kind == Kind::Deployment(Strategy::Surge)
            && !matches!(self.rule, Some(Rule::Volume(_)))
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.index.to_string()}})
    }

    fn metadata(&self) -> Value {
        json!({"name": self.name(), "namespace": "default"})
    }

    pub fn template(&self) -> Value {
        let (cpu, memory) = (format!("{}m", self.millicores), format!("{}Mi", self.mebibytes));
        let container =
            json!({"name": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
        let annotations = json!({
            "revision": self.revision.to_string(),
            START_SECONDS_ANNOTATION: self.startup.to_string(),
            STOP_SECONDS_ANNOTATION: self.shutdown.to_string(),
        });
        let mut metadata =
            json!({"labels": {"app": self.index.to_string()}, "annotations": annotations});
        let mut spec = json!({"containers": [container], "priority": self.priority});
        if self.is_safe_to_evict {
            metadata["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] =
                "true".into();
        }
        if let Kind::Job { seconds } | Kind::Bare { seconds } = self.kind {
            metadata["annotations"][RUN_SECONDS_ANNOTATION] = seconds.to_string().into();
        }
        if matches!(self.kind, Kind::Job { .. }) {
            spec["restartPolicy"] = "Never".into();
        }
        match self.rule {
            Some(Rule::ZoneSpread) => {
                spec["topologySpreadConstraints"] = json!([{
                    "maxSkew": 1, "topologyKey": labels::ZONE,
                    "whenUnsatisfiable": "DoNotSchedule", "labelSelector": self.selector(),
                }]);
            }
            Some(Rule::OnePerHost) => {
                let term =
                    json!({"topologyKey": labels::HOSTNAME, "labelSelector": self.selector()});
                spec["affinity"]["podAntiAffinity"] =
                    json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
            }
            Some(Rule::HostPort) => {
                spec["containers"][0]["ports"] =
                    json!([{"containerPort": 80, "hostPort": 8000 + self.index}]);
            }
            Some(Rule::Volume(_)) => {
                spec["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": self.name()}}]);
            }
            None => {}
        }
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn bare_pod(&self) -> Value {
        let mut pod = self.template();
        pod["metadata"]["generateName"] = format!("{}-", self.name()).into();
        pod["metadata"]["namespace"] = "default".into();
        pod
    }

    /// The resource and the object that make its pods, if it has one.
    pub fn manifest(&self) -> Option<(&'static str, Value)> {
        let mut spec = json!({"selector": self.selector(), "template": self.template()});
        let (resource, kind) = match self.kind {
            Kind::Deployment(strategy) => {
                let rolling = |surge: Value, unavailable: Value| {
                    let bounds = json!({"maxSurge": surge, "maxUnavailable": unavailable});
                    json!({"type": "RollingUpdate", "rollingUpdate": bounds})
                };
                spec["strategy"] = match strategy {
                    Strategy::Surge => rolling("25%".into(), "25%".into()),
                    Strategy::NoSurge => rolling(0.into(), 1.into()),
                    Strategy::Recreate => json!({"type": "Recreate"}),
                };
                (resource::DEPLOYMENTS, "Deployment")
            }
            Kind::StatefulSet { is_ordered } => {
                spec["podManagementPolicy"] =
                    json!(if is_ordered { "OrderedReady" } else { "Parallel" });
                (resource::STATEFUL_SETS, "StatefulSet")
            }
            Kind::DaemonSet => (resource::DAEMON_SETS, "DaemonSet"),
            Kind::Job { .. } => {
                (spec["completions"], spec["parallelism"]) =
                    (self.replicas.into(), i32::MAX.into());
                (resource::JOBS, "Job")
            }
            Kind::Bare { .. } => return None,
        };
        if self.is_service() {
            spec["replicas"] = self.replicas.into();
        }
        let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let metadata = self.metadata();
        Some((
            resource,
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}),
        ))
    }

    pub fn budget_manifest(&self) -> Option<Value> {
        let mut spec = json!({"selector": self.selector()});
        match self.budget? {
            Budget::MinAvailable(pods) => spec["minAvailable"] = pods.into(),
            Budget::MaxUnavailable(pods) => spec["maxUnavailable"] = pods.into(),
        }
        let (kind, metadata) = ("PodDisruptionBudget", self.metadata());
        Some(json!({"apiVersion": "policy/v1", "kind": kind, "metadata": metadata, "spec": spec}))
    }

    /// Its volume and the claim that is bound to it, each with its resource.
    pub fn storage(&self) -> Option<[(&'static str, Value); 2]> {
        let Rule::Volume(zone) = self.rule? else { return None };
        let (name, modes) = (self.name(), ["ReadWriteOnce"]);
        let in_zone = json!({"key": labels::ZONE, "operator": "In", "values": [ZONES[zone]]});
        let affinity =
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}});
        let volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"accessModes": modes, "nodeAffinity": affinity},
        });
        let mut metadata = self.metadata();
        metadata["annotations"]["pv.kubernetes.io/bind-completed"] = "yes".into();
        let claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata,
            "spec": {"accessModes": modes, "volumeName": name}, "status": {"phase": "Bound"},
        });
        Some([(resource::VOLUMES, volume), (resource::VOLUME_CLAIMS, claim)])
    }
}
