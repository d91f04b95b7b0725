//! Measures what a workload really costs once the controller and kube-scheduler are done with it.
//!
//! It starts a control plane, runs `dovetail controller --provider sim`, and prints one row of a
//! Markdown table for each workload.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dovetail_cloud::Catalog;
use dovetail_e2e::fleet;
use dovetail_e2e::replica::{self, Replica};
use dovetail_sim::SimProvider;
use dovetail_testbed::Testbed;
use rust_decimal::Decimal;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_mins(20);

#[derive(clap::Args)]
pub struct Options {
    /// Manifests of NodePools, DaemonSets and Deployments; one file for each run
    #[arg(long, required = true, num_args = 1..)]
    workload: Vec<PathBuf>,
    /// Instance types and prices, as `dovetail catalog -o json` writes them
    #[arg(long)]
    catalog: PathBuf,
    /// Create the pods while the controller runs, rather than before it starts
    #[arg(long)]
    arriving: bool,
    /// Run the controller with STEERING=false
    #[arg(long)]
    unsteered: bool,
    /// Show the controller's log
    #[arg(long)]
    verbose: bool,
}

pub async fn run(options: Options) -> Result<()> {
    println!("| Workload | Planned | Nodes | Settled | Nodes | Difference | Batches | Seconds |");
    println!("|---|---|---|---|---|---|---|---|");
    for workload in &options.workload {
        measure(workload, &options).await?;
    }
    Ok(())
}

async fn measure(workload: &Path, options: &Options) -> Result<()> {
    let catalog = Catalog::from_json(&std::fs::read_to_string(&options.catalog)?)?;
    let (planned, planned_nodes) = fleet::offline_plan(workload, &options.catalog)?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(workload)?)?;
    let (deployments, others): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| object["kind"] == "Deployment");
    let replicas = deployments.iter().map(|one| one["spec"]["replicas"].as_u64().unwrap_or(1));
    let pods = usize::try_from(replicas.sum::<u64>())?;

    let bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    bed.apply_all(&others).await?;
    let identity = bed.install_chart().await?;
    let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await?;
    let mut command = replica::command(&identity, &kubelets)?;
    command.args(["--disable-leader-election", "--catalog"]).arg(&options.catalog);
    command.env("STEERING", (!options.unsteered).to_string());

    if !options.arriving {
        bed.apply_all(&deployments).await?;
        fleet::await_unschedulable(&bed, pods).await?;
    }
    let controller = Replica::spawn(&bed, &command)?;
    controller.await_record("watching the cluster").await?;
    let began = Instant::now();
    if options.arriving {
        bed.apply_all(&deployments).await?;
    }
    let mut claims = fleet::await_settled(&bed, pods).await;
    // A large workload on a small machine outlasts the wait that suits a test.
    while claims.is_err() && began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_secs(1)).await;
        claims = fleet::await_settled(&bed, pods).await;
    }
    let (seconds, log) = (began.elapsed().as_secs(), controller.0.output());
    if options.verbose || claims.is_err() {
        eprintln!("{log}");
    }
    let claims = claims?;
    let overcommitted = bed.overcommitted().await?;
    ensure!(overcommitted.is_empty(), "overcommitted: {overcommitted:?}");
    let forbidden = bed.forbidden()?.into_iter().find(|request| request.user == identity.user());
    ensure!(forbidden.is_none(), "forbidden: {forbidden:?}");
    let (launched, nodes) = (controller.records("launched").len(), claims.len());

    let settled = fleet::hourly_cost(&claims, &catalog)?;
    let ratio = settled.checked_div(planned).unwrap_or(Decimal::ONE);
    let difference = ((ratio - Decimal::ONE) * Decimal::ONE_HUNDRED).round_dp(1);
    let name = workload.file_stem().unwrap_or_default().display();
    let batches = controller.records("planned").len();
    println!(
        "| {name} | {planned} | {planned_nodes} | {settled} | {nodes} | {difference:+}% | {batches} | {seconds} |"
    );
    if launched > nodes {
        eprintln!("{name}: {} more nodes were launched, and removed as empty", launched - nodes);
    }
    Ok(())
}
