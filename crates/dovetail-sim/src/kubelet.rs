//! Plays the kubelet for any number of machines, over one watch of pods.
//!
//! A machine registers its Node, turns Ready, and a little later reports its devices and loses its
//! startup taints. It renews its Lease, gives its pods addresses, marks them Running and then Ready,
//! and completes their deletion. Like a real kubelet, it fails a pod that does not fit, with a
//! reason such as `OutOfcpu`, and a Job's pod that is deleted before its work is done.

mod bindings;
mod machine;
mod node;
mod pods;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Client;
use tokio::task::AbortHandle;

use self::bindings::Bindings;
pub use self::machine::Machine;
use self::node::NodeAgent;

/// On a pod, the whole seconds for which it runs before it is Ready. Other pods are Ready at once.
pub const START_SECONDS_ANNOTATION: &str = "dovetail/sim-start-seconds";
/// On a pod, the whole seconds after which it succeeds. Other pods run until they are deleted.
pub const RUN_SECONDS_ANNOTATION: &str = "dovetail/sim-run-seconds";
/// On a pod, the whole seconds that it takes to shut down. Without it, a pod with a `preStop`
/// hook takes its whole grace period, and others go at once.
pub const STOP_SECONDS_ANNOTATION: &str = "dovetail/sim-stop-seconds";
/// A pod with this label and value runs without ever being ready, as it does under KWOK.
const UNHEALTHY_LABEL: (&str, &str) = ("kwok.x-k8s.io/stage", "unhealthy");

/// The kubelets of a set of machines. Dropping it stops them all and leaves their Nodes alone.
#[derive(Debug)]
pub struct Kubelets {
    shared: Arc<Shared>,
    running: Mutex<HashMap<String, (Arc<NodeAgent>, Task)>>,
    _watch: Task,
}

struct Shared {
    client: Client,
    bindings: Bindings,
    refused: Mutex<Vec<String>>,
}

impl Kubelets {
    /// Starts to watch pods, on the current Tokio runtime. The client needs [`Self::rules`].
    pub fn start(client: Client) -> Self {
        let shared =
            Arc::new(Shared { client, bindings: Bindings::default(), refused: Mutex::default() });
        let watching = Arc::clone(&shared);
        let watch = Task::spawn(async move { watching.bindings.follow(&watching.client).await });
        Self { shared, running: Mutex::default(), _watch: watch }
    }

    /// The RBAC rules that the kubelets need.
    pub fn rules() -> Vec<PolicyRule> {
        vec![
            rule("", "nodes", &["get", "create", "patch"]),
            rule("", "nodes/status", &["patch"]),
            rule("", "pods", &["list", "watch", "delete"]),
            rule("", "pods/status", &["patch"]),
            rule("coordination.k8s.io", "leases", &["create", "patch"]),
        ]
    }

    /// Starts a machine's kubelet, unless it is running. It resumes a Node with its provider ID. If
    /// another machine's Node has its name, it waits for that Node to go.
    pub fn boot(&self, machine: Machine) {
        lock(&self.running).entry(machine.provider_id.clone()).or_insert_with(|| {
            let agent = Arc::new(NodeAgent::new(Arc::clone(&self.shared), machine));
            (Arc::clone(&agent), Task::spawn(async move { agent.run().await }))
        });
    }

    /// Cuts a machine's power. Its Node stays, and its readiness turns Unknown without the minute
    /// that the control plane would take to notice.
    pub async fn halt(&self, provider_id: &str) {
        let Some((agent, task)) = lock(&self.running).remove(provider_id) else { return };
        drop(task);
        if let Err(error) = agent.report_lost().await {
            tracing::debug!(provider_id, %error, "cannot mark a halted node");
        }
    }

    /// The provider IDs of the machines that have been booted and not halted.
    pub fn running(&self) -> Vec<String> {
        lock(&self.running).keys().cloned().collect()
    }

    /// The pods failed so far for want of room, as `namespace/name`.
    pub fn refused_pods(&self) -> Vec<String> {
        lock(&self.shared.refused).clone()
    }
}

impl std::fmt::Debug for Shared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}

/// A background task that ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Task(AbortHandle);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// No update here spans more than one statement, so a poisoned lock still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}
