//! Measures the controller's memory and idle processor time, on Linux.

mod objects;
mod replay;

use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_api::{Conditioned, NodeClaim, NodePool};
use dovetail_aws::{BuiltinCatalog, Ec2NodeClass};
use dovetail_e2e::binary;
use dovetail_e2e::replica::Replica;
use dovetail_sim::SimProvider;
use dovetail_testbed::{Scratch, Testbed, wait};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::sleep;

const IDLE_TIME: Duration = Duration::from_mins(2);

#[derive(clap::Args)]
pub struct Options {
    /// Feed a standby from generated lists, with no control plane
    #[arg(long)]
    replayed: bool,
    #[arg(long, default_value_t = 500)]
    nodes: usize,
    #[arg(long, default_value_t = 10_000)]
    pods: usize,
    /// How many times to replace a fifth of the pods, and add and remove a fiftieth of the nodes
    #[arg(long, default_value_t = 5)]
    rounds: usize,
}

pub async fn run(options: Options) -> Result<()> {
    let mut command = binary::command()?;
    command.args(["controller", "--provider=sim", "--sim-kubelets=false"]);
    println!("| When | Resident MiB | Peak MiB |\n|---|---|---|");
    if options.replayed { replayed(&options, command).await } else { live(&options, command).await }
}

async fn replayed(options: &Options, mut command: Command) -> Result<()> {
    let scratch = Scratch::new()?;
    let url = replay::serve(options.nodes, options.pods).await?;
    let kubeconfig = json!({
        "current-context": "replay",
        "clusters": [{"name": "replay", "cluster": {"server": url}}],
        "contexts": [{"name": "replay", "context": {"cluster": "replay"}}],
    });
    command.env("KUBECONFIG", scratch.write("kubeconfig", kubeconfig.to_string())?);
    let standby = Replica(dovetail_testbed::Process::spawn(&command, scratch.path().join("log"))?);
    standby.await_record("watching the cluster").await.with_context(|| standby.0.output())?;
    report(&standby, "Everything read")
}

async fn live(options: &Options, mut command: Command) -> Result<()> {
    let bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    let identity = bed.install_chart().await?;
    let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await?;
    let catalog = BuiltinCatalog::new().for_class(&Ec2NodeClass::default())?;
    let _machines = SimProvider::builder(catalog).start(kubelets.client()).await?;
    command.env("KUBECONFIG", identity.kubeconfig()).env("SIM_KUBECONFIG", kubelets.kubeconfig());
    // Consolidation waits, since nodes stand empty until the pods are put on them.
    bed.apply(&objects::pool("Never")).await?;
    let controller = Replica::spawn(&bed, command.arg("--disable-leader-election"))?;
    controller.await_record("watching the cluster").await?;
    report(&controller, "Empty cluster")?;

    let mut load = Load::launch(&bed, options).await?;
    load.add_pods(0..options.pods).await?;
    bed.apply(&objects::pool("0s")).await?;
    // Each claim now gets a new reason for staying, a hundred to a pass.
    sleep(IDLE_TIME).await;
    report(&controller, "Full")?;
    let before = controller.0.usage()?.processor_time;
    sleep(IDLE_TIME).await;
    let busy = (controller.0.usage()?.processor_time - before).div_duration_f64(IDLE_TIME);
    eprintln!("at rest: {:.1}% of a core", busy * 100.0);
    let page = controller.get("metrics", "/metrics").await?;
    report(&controller, &format!("After a scrape of {} lines", page.lines().count()))?;

    bed.apply(&objects::pool("Never")).await?;
    for round in 0..options.rounds {
        load.churn().await?;
        controller.get("metrics", "/metrics").await?;
        report(&controller, &format!("After churn and a scrape, round {}", round + 1))?;
    }
    Ok(())
}

/// Claims and pods made by hand, since scheduling them would cost more than all that is measured.
struct Load<'a> {
    bed: &'a Testbed,
    options: &'a Options,
    nodes: Vec<NodeClaim>,
    /// The number of the oldest pod. Pod `n` runs on node `n % nodes`.
    serial: usize,
}

impl<'a> Load<'a> {
    async fn launch(bed: &'a Testbed, options: &'a Options) -> Result<Self> {
        let claim = objects::claim(&bed.list::<NodePool>().await?[0])?;
        for _ in 0..options.nodes {
            Api::all(bed.client()).create(&PostParams::default(), &claim).await?;
        }
        let are_ready = |all: &[NodeClaim]| all.iter().all(Conditioned::is_ready);
        Ok(Self { bed, options, nodes: bed.wait_for("the nodes", are_ready).await?, serial: 0 })
    }

    async fn add_pods(&self, serials: Range<usize>) -> Result<()> {
        let pods = Api::<Pod>::default_namespaced(self.bed.client());
        let create = async |serial: usize| {
            let node = self.nodes[serial % self.nodes.len()].node_name().unwrap_or_default();
            let pod = serde_json::from_str(&objects::pod(serial, node))?;
            pods.create(&PostParams::default(), &pod).await?;
            anyhow::Ok(())
        };
        stream::iter(serials).map(create).buffer_unordered(8).try_collect().await
    }

    async fn churn(&mut self) -> Result<()> {
        let (count, at_once) = (self.options.pods / 5, DeleteParams::default().grace_period(0));
        let pods = Api::<Pod>::default_namespaced(self.bed.client());
        for serial in self.serial..self.serial + count {
            pods.delete_opt(&objects::pod_name(serial), &at_once).await?;
        }
        let next = self.serial + self.options.pods;
        self.add_pods(next..next + count).await?;
        self.serial += count;

        // These come and go empty, so that the pods stay as many as they were.
        let claims = Api::<NodeClaim>::all(self.bed.client());
        let claim = objects::claim(&self.bed.list::<NodePool>().await?[0])?;
        let mut names = Vec::new();
        for _ in 0..self.options.nodes / 50 {
            names.push(claims.create(&PostParams::default(), &claim).await?.name_any());
        }
        for name in &names {
            let is_ready = async || claims.get(name).await.is_ok_and(|claim| claim.is_ready());
            wait::until("a node", is_ready).await?;
            claims.delete(name, &DeleteParams::default()).await?;
        }
        for name in &names {
            wait::until("its end", async || matches!(claims.get_opt(name).await, Ok(None))).await?;
        }
        Ok(())
    }
}

fn report(controller: &Replica, when: &str) -> Result<()> {
    let usage = controller.0.usage()?;
    println!("| {when} | {} | {} |", usage.mebibytes, usage.peak_mebibytes);
    Ok(())
}
