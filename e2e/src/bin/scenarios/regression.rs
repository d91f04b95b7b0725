//! Runs Karpenter's regression suite, whose compiled binary is an argument, against Dovetail.
//!
//! Some specs listen on every interface, so run this where there is only loopback.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dovetail_e2e::binary;
use dovetail_sim::SimProvider;
use dovetail_testbed::aws::{CLUSTER, NODE_ROLE, StandIn};
use dovetail_testbed::{ON_LOOPBACK, Process, Testbed};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Options {
    /// The suite
    #[arg(long, value_name = "FILE")]
    suite: PathBuf,
    /// Where the controller's log goes
    #[arg(long, value_name = "FILE", default_value = "controller.log")]
    log: PathBuf,
    /// Use simulated machines, which need no AWS SDK. The specs on a class's status then fail
    #[arg(long)]
    simulated: bool,
    /// The most vCPUs of a node. The specs on buffers count on 2
    #[arg(long, default_value_t = 16)]
    most_cpus: u32,
    /// For the suite, such as --ginkgo.focus=Drift
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    pass: Vec<String>,
}

const GATES: [&str; 4] = ["CapacityBuffer", "NodeOverlay", "NodeRepair", "StaticCapacity"];

pub async fn run(options: Options) -> Result<()> {
    let bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    let gates: Value = GATES.map(|gate| (gate, true)).into_iter().collect();
    let values = json!({"settings": {"featureGates": gates}});
    let identity = bed.install_chart_as("dovetail", &values).await?;

    let mut controller = binary::command()?;
    controller.args(["controller", "--disable-leader-election"]);
    let _aws = if options.simulated {
        let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await?;
        controller.env("PROVIDER", "sim").env("SIM_KUBECONFIG", kubelets.kubeconfig());
        None
    } else {
        let types = ["c5.*", "c6g.*", "m5.*", "m6g.*", "r5.*"];
        let aws = StandIn::builder().with_instance_types(&types).start(&bed).await?;
        controller.envs(aws.env());
        Some(aws)
    };
    controller.env("KUBECONFIG", identity.kubeconfig()).env("CLUSTER_NAME", CLUSTER);
    controller.env("FEATURE_GATES", GATES.map(|gate| format!("{gate}=true")).join(","));
    let _controller = Process::spawn(&controller, &options.log)?;

    let mut suite = tokio::process::Command::new(&options.suite);
    for (flag, object) in [("nodeclass", class()), ("nodepool", pool(options.most_cpus))] {
        let path = bed.folder().join(flag);
        std::fs::write(&path, object.to_string())?;
        suite.arg(format!("--default-{flag}={}", path.display()));
    }
    suite.args(["--ginkgo.v", "--ginkgo.no-color", "--ginkgo.timeout=6h"]).args(&options.pass);
    suite.env("KUBECONFIG", bed.admin().kubeconfig()).envs(ON_LOOPBACK).kill_on_drop(true);
    let status = suite.status().await?;

    let mut refused = bed.forbidden()?;
    refused.retain(|request| request.user == identity.user());
    ensure!(refused.is_empty(), "the chart's role was refused: {refused:#?}");
    ensure!(status.success(), "some specs failed");
    Ok(())
}

fn class() -> Value {
    let network = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "suite"},
        "spec": {
            "amiSelectorTerms": [{"alias": "al2023@latest"}], "role": NODE_ROLE,
            "securityGroupSelectorTerms": network, "subnetSelectorTerms": network,
        },
    })
}

/// The suite adds the class, and takes it that nodes stay unless a spec says otherwise.
fn pool(most_cpus: u32) -> Value {
    let requirements = json!([
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gte", "values": ["2"]},
        {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lte", "values": [most_cpus.to_string()]},
    ]);
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "suite"},
        "spec": {
            "disruption": {"consolidateAfter": "Never"},
            "template": {"spec": {"requirements": requirements}},
        },
    })
}
