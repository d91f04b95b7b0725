//! A workload, and the manifests that stand for it.

use dovetail_api::labels;
use serde_json::{Value, json};

use super::cloud::ZONES;

pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(super) const REVISION_HASH: &str = "controller-revision-hash";
pub(super) const GRACE_SECONDS: i64 = 30;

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

    fn template(&self) -> Value {
        let (cpu, memory) = (format!("{}m", self.millicores), format!("{}Mi", self.mebibytes));
        let container =
            json!({"name": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
        let mut metadata = json!({"labels": {"app": self.index.to_string()}});
        let mut spec = json!({"containers": [container], "priority": self.priority});
        if self.is_safe_to_evict {
            metadata["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] =
                "true".into();
        }
        match self.kind {
            Kind::Job { .. } => spec["restartPolicy"] = "Never".into(),
            Kind::DaemonSet => {
                spec["tolerations"] =
                    json!([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]);
            }
            _ => {}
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

    /// The reference that its pods of one revision have to their controller.
    pub fn owner(&self, revision: u32) -> Option<Value> {
        let (version, kind, name) = match self.kind {
            Kind::Deployment(_) => ("apps/v1", "ReplicaSet", format!("{}-{revision}", self.name())),
            Kind::StatefulSet { .. } => ("apps/v1", "StatefulSet", self.name()),
            Kind::DaemonSet => ("apps/v1", "DaemonSet", self.name()),
            Kind::Job { .. } => ("batch/v1", "Job", self.name()),
            Kind::Bare { .. } => return None,
        };
        Some(
            json!({"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true}),
        )
    }

    pub fn pod(&self, revision: u32) -> Value {
        let mut pod = self.template();
        let head = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "generateName": format!("{}-", self.name()),
                "namespace": "default",
                "ownerReferences": self.owner(revision).map(|owner| [owner]),
            },
            "status": {"phase": "Pending"},
        });
        json_patch::merge(&mut pod, &head);
        let labels = &mut pod["metadata"]["labels"];
        match self.kind {
            Kind::Deployment(_) => labels[TEMPLATE_HASH] = revision.to_string().into(),
            Kind::StatefulSet { .. } => labels[REVISION_HASH] = revision.to_string().into(),
            _ => {}
        }
        pod
    }

    /// The resource and the object under `apps/v1`, if it has one.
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
                ("deployments", "Deployment")
            }
            Kind::StatefulSet { is_ordered } => {
                spec["podManagementPolicy"] =
                    json!(if is_ordered { "OrderedReady" } else { "Parallel" });
                ("statefulsets", "StatefulSet")
            }
            Kind::DaemonSet => ("daemonsets", "DaemonSet"),
            Kind::Job { .. } | Kind::Bare { .. } => return None,
        };
        if self.is_service() {
            spec["replicas"] = self.replicas.into();
        }
        let metadata = self.metadata();
        Some((
            resource,
            json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}),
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
        Some([("persistentvolumes", volume), ("persistentvolumeclaims", claim)])
    }
}
