//! The flags that become the controller's [`Settings`].

use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU32, NonZeroUsize};

use dovetail_api::GoDuration;
use dovetail_controller::{Caps, Safety, Settings};
use rust_decimal::Decimal;

use crate::features::Switch;
use crate::money;
use crate::solver_flags::{MinSavingFlag, SolverFlags};

#[derive(Debug, clap::Args)]
#[group(id = "tuning")]
pub struct Flags {
    /// Only report what would be done, and write nothing to the cluster or the cloud
    #[arg(long, env, switch = false)]
    pub shadow: bool,

    /// Plan once no pod has arrived for this long
    #[arg(long, env, value_name = "DURATION", default_value = "1s")]
    batch_idle_duration: GoDuration,

    /// Plan once the first pod has waited for this long
    #[arg(long, env, value_name = "DURATION", default_value = "10s")]
    batch_max_duration: GoDuration,

    /// Lead pods to the nodes planned for them, which needs the right to patch pods
    #[arg(long, env, switch = true)]
    steering: bool,

    #[command(flatten)]
    solver: SolverFlags,

    #[command(flatten)]
    min_saving: MinSavingFlag,

    /// Wait for replacement pods to be Ready, with at most a quarter of a workload's replicas unready
    #[arg(long, env, switch = true, help_heading = SAFETY)]
    wait_for_ready: bool,

    /// Start a lone replica's replacement pod before evicting it, where its Deployment allows a surge
    #[arg(long, env, switch = true, help_heading = SAFETY)]
    surge_lone_replicas: bool,

    /// Never evict for price the pods of Jobs, pods that do not restart, or pods with no controller
    #[arg(long, env, switch = true, help_heading = SAFETY)]
    protect_work: bool,

    /// How long such pods get to finish on a node that has drifted
    #[arg(long, env, value_name = "DURATION", default_value = "1h", help_heading = SAFETY)]
    work_grace_period: GoDuration,

    /// Launch nothing while there are this many NodeClaims
    #[arg(long, env, value_name = "COUNT", help_heading = CAPS)]
    max_nodes: Option<usize>,

    /// Launch nothing that could take the hourly price of all NodeClaims over this
    #[arg(long, env, value_name = "PRICE", value_parser = money::parse, help_heading = CAPS)]
    max_hourly_cost: Option<Decimal>,

    /// Launch no more than this many nodes in any minute
    #[arg(long, env, value_name = "COUNT", help_heading = CAPS)]
    max_launches_per_minute: Option<usize>,

    /// Act without holding the Lease. Nothing else may then manage the cluster's nodes
    #[arg(long, env, switch = false, help_heading = PROCESS)]
    disable_leader_election: bool,

    /// The Lease that replicas, and Karpenter, compete for
    #[arg(long, env, value_name = "NAME", help_heading = PROCESS)]
    #[arg(default_value = "karpenter-leader-election")]
    leader_election_name: String,

    /// The Lease's namespace [default: the pod's own, or the kubeconfig's]
    #[arg(long, env, value_name = "NAME", help_heading = PROCESS)]
    leader_election_namespace: Option<String>,

    /// Requests a second to the API server
    #[arg(long, env, value_name = "COUNT", default_value = "200", help_heading = PROCESS)]
    kube_client_qps: NonZeroU32,

    /// Requests that may go at once after a lull
    #[arg(long, env, value_name = "COUNT", default_value = "300", help_heading = PROCESS)]
    kube_client_burst: NonZeroU32,

    /// Millicores to count on: there is a thread for each 1000, and at least two
    #[arg(long, env, value_name = "COUNT", default_value_t = 1000, help_heading = PROCESS)]
    cpu_requests: usize,

    /// Publish no series for each pod, node and condition
    #[arg(long, env, switch = false, help_heading = PROCESS)]
    disable_cluster_state_observability: bool,
}

const SAFETY: &str = "What moves protect";
const CAPS: &str = "Caps on all pools together";
const PROCESS: &str = "The process";

impl Flags {
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.cpu_requests.div_ceil(1000).min(cores).max(2)
    }

    pub fn settings(&self, config: &kube::Config) -> Settings {
        let mut caps = Caps::default();
        caps.nodes = self.max_nodes;
        caps.hourly_cost = self.max_hourly_cost;
        caps.launches_per_minute = self.max_launches_per_minute;
        let settings = Settings::default()
            .with_batch_window(self.batch_idle_duration.get(), self.batch_max_duration.get())
            .with_steering(self.steering)
            .with_solver(self.solver.solver())
            .with_min_saving(self.min_saving.fraction())
            .with_safety(Safety {
                wait_for_ready: self.wait_for_ready,
                surge_lone_replicas: self.surge_lone_replicas,
                protect_work: self.protect_work,
                work_grace_period: self.work_grace_period.get(),
            })
            .with_caps(caps)
            .with_shadow(self.shadow)
            .with_object_metrics(!self.disable_cluster_state_observability)
            .with_request_rate(self.kube_client_qps.get(), self.kube_client_burst.get());
        if self.disable_leader_election {
            return settings;
        }
        let namespace = self.leader_election_namespace.as_ref().filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or(&config.default_namespace);
        settings.with_election(namespace, &self.leader_election_name, &identity())
    }
}

/// The pod's name, and a random part that tells this process from an earlier one in the same pod.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "dovetail".into());
    format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()))
}
