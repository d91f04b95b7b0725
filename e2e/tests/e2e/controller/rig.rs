//! A control plane, a simulated cloud, and a controller that can be stopped or crashed.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Catalog;
use dovetail_controller::{Controller, Monitor, Settings};
use dovetail_e2e::{binary, fleet, manifests, replica};
use dovetail_sim::SimProvider;
use dovetail_sim::kubelet::START_SECONDS_ANNOTATION;
use dovetail_testbed::{Identity, Testbed, wait};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub const LEASE: &str = "karpenter-leader-election";

pub struct Rig {
    pub bed: Testbed,
    pub sim: SimProvider,
    pub identity: Identity,
    kubelets: Identity,
    catalog: Catalog,
}

pub struct Running {
    pub monitor: Monitor,
    shutdown: CancellationToken,
    task: JoinHandle<Result<(), dovetail_controller::Error>>,
}

/// A control plane that serves Karpenter's resources, and the controller's identity on it.
pub async fn control_plane(chart_values: &Value) -> (Testbed, Identity) {
    let bed = Testbed::start().await.unwrap();
    bed.apply_all(&dovetail_api::crds(&dovetail_aws::label_rules())).await.unwrap();
    let identity = bed.install_chart_as("dovetail", chart_values).await.unwrap();
    (bed, identity)
}

pub fn write(bed: &Testbed, name: &str, text: &str) -> PathBuf {
    let path = bed.folder().join(name);
    std::fs::write(&path, text).unwrap();
    path
}

impl Rig {
    pub async fn start() -> Self {
        Self::start_with(&json!({})).await
    }

    /// Nodes join in random order, each within four seconds of its launch.
    pub async fn start_with(chart_values: &Value) -> Self {
        let logs = tracing_subscriber::fmt()
            .with_test_writer()
            .with_ansi(false)
            .with_env_filter("dovetail=debug");
        let _ = logs.try_init();
        binary::path().unwrap();
        let (bed, identity) = control_plane(chart_values).await;
        let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await.unwrap();
        let catalog = Catalog::from_json(&manifests::catalog()).unwrap();
        let sim = SimProvider::builder(catalog.clone())
            .with_join_delay(Duration::from_millis(500)..=Duration::from_secs(4))
            .with_label_rules(dovetail_aws::label_rules())
            .with_seed(7);
        let sim = sim.start(kubelets.client()).await.unwrap();
        Self { sim, bed, identity, kubelets, catalog }
    }

    /// The command that runs the controller in a process of its own.
    pub fn command(&self) -> Command {
        let mut command = replica::command(&self.identity, &self.kubelets).unwrap();
        command.arg("--catalog").arg(write(&self.bed, "catalog.json", &manifests::catalog()));
        command
    }

    pub async fn run(&self) -> Running {
        self.run_with(Settings::default()).await
    }

    pub async fn run_with(&self, settings: Settings) -> Running {
        let config = self.identity.config();
        let controller = Controller::new(config, Arc::new(self.sim.clone()), settings).unwrap();
        let shutdown = CancellationToken::new();
        let monitor = controller.monitor();
        let task = tokio::spawn(controller.run(shutdown.clone().cancelled_owned()));
        Running { monitor, shutdown, task }
    }

    /// Starts again whenever it loses its Lease, as a pod would. A starved leader does lose it.
    pub fn run_restarting(&self, settings: Settings) -> Running {
        let (config, sim) = (self.identity.config(), Arc::new(self.sim.clone()));
        let create =
            move || Controller::new(config.clone(), sim.clone(), settings.clone()).unwrap();
        let (mut controller, shutdown) = (create(), CancellationToken::new());
        let (monitor, stop) = (controller.monitor(), shutdown.clone());
        let task = tokio::spawn(async move {
            loop {
                match controller.run(stop.clone().cancelled_owned()).await {
                    Err(dovetail_controller::Error::LostLease) => controller = create(),
                    outcome => return outcome,
                }
            }
        });
        Running { monitor, shutdown, task }
    }

    /// Applies objects, and waits until all of their pods are unschedulable.
    pub async fn apply_pending(&self, objects: &[Value]) -> usize {
        self.apply(objects).await;
        let count = manifests::replicas(objects);
        fleet::await_unschedulable(&self.bed, count).await.unwrap();
        count
    }

    pub async fn apply(&self, objects: &[Value]) {
        self.bed.apply_all(objects).await.unwrap();
    }

    pub async fn settled(&self, pods: usize) -> Vec<NodeClaim> {
        fleet::await_settled(&self.bed, pods).await.unwrap()
    }

    pub fn cost(&self, claims: &[NodeClaim]) -> Decimal {
        fleet::hourly_cost(claims, &self.catalog).unwrap()
    }

    /// Checks that the claims cost at most 2% more than `dovetail plan` does for the same objects.
    pub fn assert_as_cheap_as_planned(&self, claims: &[NodeClaim], objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let workload = write(&self.bed, "workload.json", &list.to_string());
        let catalog = write(&self.bed, "catalog.json", &manifests::catalog());
        let (planned, _) = fleet::offline_plan(&workload, &catalog).unwrap();
        let settled = self.cost(claims);
        assert!(settled <= planned * Decimal::new(102, 2), "{settled} against a plan of {planned}");
    }

    /// Waits for an event about an object whose name starts with `name`, and returns its message.
    pub async fn event(&self, reason: &str, name: &str) -> String {
        self.event_saying(reason, name, "").await
    }

    pub async fn event_saying(&self, reason: &str, name: &str, text: &str) -> String {
        let is_wanted = |event: &Event| {
            event.reason.as_deref() == Some(reason)
                && event.reporting_component.as_deref() == Some("karpenter")
                && event.involved_object.name.as_ref().is_some_and(|about| about.starts_with(name))
                && event.message.as_ref().is_some_and(|message| message.contains(text))
        };
        let what = format!("event {reason} about {name} saying {text:?}");
        let events = self.bed.wait_for(&what, |all: &[Event]| all.iter().any(is_wanted)).await;
        events.unwrap().into_iter().find(is_wanted).unwrap().message.unwrap()
    }

    pub async fn pods_of(&self, app: &str) -> Vec<Pod> {
        let mut pods: Vec<Pod> = self.bed.list().await.unwrap();
        pods.retain(|pod| pod.labels().get("app").is_some_and(|label| label == app));
        pods
    }

    /// Lets each slow pod of an app be Ready as it appears, until `is_done`.
    pub async fn start_pods_until(&self, app: &str, is_done: impl AsyncFn() -> bool) {
        let api = Api::<Pod>::default_namespaced(self.bed.client());
        let patch = json!({"metadata": {"annotations": {START_SECONDS_ANNOTATION: null}}});
        let start = async || {
            for pod in self.pods_of(app).await {
                if pod.annotations().contains_key(START_SECONDS_ANNOTATION) {
                    // The pod may have gone, and any other failure is tried again.
                    let _ = api
                        .patch(&pod.name_any(), &PatchParams::default(), &Patch::Merge(&patch))
                        .await;
                }
            }
            is_done().await
        };
        wait::until(&format!("the pods of {app} to start"), start).await.unwrap();
    }

    pub async fn nodes(&self) -> Vec<Node> {
        self.bed.list().await.unwrap()
    }

    pub async fn patch_node(&self, name: &str, patch: Value) {
        let nodes = Api::<Node>::all(self.bed.client());
        nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Waits until no claim of this name is left.
    pub async fn gone(&self, claim: &NodeClaim) {
        let is_gone = |all: &[NodeClaim]| all.iter().all(|other| other.uid() != claim.uid());
        self.bed.wait_for("a claim to go", is_gone).await.unwrap();
    }

    /// Waits until the audit log shows that the controller has used every right in `rules`.
    pub async fn await_use_of(&self, rules: &[PolicyRule]) {
        let unused = || self.bed.unused_rights(&self.identity, rules).unwrap();
        let outcome = wait::until("every right to be used", async || unused().is_empty()).await;
        assert!(outcome.is_ok(), "not used: {:?}", unused());
    }

    /// Stops the controller, and checks what must hold after every test.
    pub async fn finish(&self, controller: Running) {
        controller.stop().await;
        self.check().await;
    }

    pub async fn check(&self) {
        assert_eq!(format!("{:?}", self.bed.overcommitted().await.unwrap()), "[]");
        assert_eq!(self.sim.refused_pods(), [""; 0]);
        let mut forbidden = self.bed.forbidden().unwrap();
        forbidden.retain(|request| request.user == self.identity.user());
        assert!(forbidden.is_empty(), "{forbidden:#?}");
    }
}

impl Running {
    pub async fn stop(self) {
        self.shutdown.cancel();
        self.task.await.unwrap().unwrap();
    }

    /// Waits for the controller to stop by itself.
    pub async fn ended(self) -> dovetail_controller::Error {
        let ended = tokio::time::timeout(wait::DEADLINE, self.task).await;
        ended.unwrap().unwrap().unwrap_err()
    }

    /// Stops the controller with no chance to tidy up.
    pub async fn crash(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}

pub fn node_name(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}
