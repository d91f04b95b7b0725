//! The flags that become the controller's [`Settings`].

use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU32, NonZeroUsize};

use dovetail_controller::Settings;

use crate::features::{Features, Switch};
use crate::policy_flags::PolicyFlags;

#[derive(Debug, clap::Args)]
#[group(id = "tuning")]
pub struct Flags {
    /// Only report what would be done, and write nothing to the cluster or the cloud
    #[arg(long, env, switch = false)]
    pub shadow: bool,

    #[command(flatten)]
    policy: PolicyFlags,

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

const PROCESS: &str = "The process";

impl Flags {
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.cpu_requests.div_ceil(1000).min(cores).max(2)
    }

    pub fn settings(&self, config: &kube::Config, features: &Features) -> Settings {
        let settings = self
            .policy
            .settings(features)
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
