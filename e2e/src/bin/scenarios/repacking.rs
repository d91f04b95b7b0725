//! Measures where repacking leaves a fleet, on a real control plane with simulated machines.
//!
//! It prints one row of a Markdown table for each workload.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dovetail_api::NodeClaim;
use dovetail_cloud::Catalog;
use dovetail_controller::{Controller, Settings};
use dovetail_e2e::fleet;
use dovetail_e2e::harm::HarmRecorder;
use dovetail_e2e::repacking::{self, BudgetChecker};
use dovetail_sim::SimProvider;
use dovetail_sim::kubelet::STOP_SECONDS_ANNOTATION;
use dovetail_testbed::{Testbed, wait};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use tokio::time::sleep;

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_RUN: Duration = Duration::from_mins(45);

#[derive(clap::Args)]
pub struct Options {
    /// Manifests of one NodePool, DaemonSets and Deployments; one file for each run
    #[arg(long, required = true, num_args = 1..)]
    workload: Vec<PathBuf>,
    /// Instance types and prices, as `dovetail catalog -o json` writes them
    #[arg(long)]
    catalog: PathBuf,
    /// Start from a fleet bought by first fit, in place of halving the workload
    #[arg(long)]
    first_fit: bool,
    /// Use a 10% node budget, a PodDisruptionBudget on each Deployment, and zone spread on a third
    #[arg(long)]
    guarded: bool,
    /// Send unrelated pods to the nodes that a move steers pods away from, and report the longest wait
    #[arg(long)]
    guests: bool,
    /// How long each pod takes to shut down
    #[arg(long, default_value_t = 0)]
    stop_seconds: u32,
    /// How long to watch for more evictions once repacking has ended
    #[arg(long, default_value_t = 10)]
    quiet_minutes: u64,
    /// Show the controller's log
    #[arg(long)]
    verbose: bool,
}

pub async fn run(options: Options) -> Result<()> {
    if options.verbose {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .with_env_filter("dovetail=info")
            .init();
    }
    println!(
        "| Workload | Before | After | Fresh plan | Difference | Pods | Evictions | Twice | Seconds | Evicted later |"
    );
    println!("|---|---|---|---|---|---|---|---|---|---|");
    for workload in &options.workload {
        measure(workload, &options).await?;
    }
    Ok(())
}

struct Workload {
    pool: Value,
    deployments: Vec<Value>,
    others: Vec<Value>,
}

impl Workload {
    fn read(path: &Path) -> Result<Self> {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(path)?)?;
        let (deployments, mut others): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|one| one["kind"] == "Deployment");
        let pools: Vec<Value> = others.extract_if(.., |one| one["kind"] == "NodePool").collect();
        let Ok([pool]) = <[Value; 1]>::try_from(pools) else {
            anyhow::bail!("give exactly one NodePool")
        };
        Ok(Self { pool, deployments, others })
    }

    fn pods(&self) -> usize {
        self.deployments
            .iter()
            .map(|one| one["spec"]["replicas"].as_u64().unwrap_or(1) as usize)
            .sum()
    }

    fn objects(&self) -> Vec<Value> {
        [std::slice::from_ref(&self.pool), &self.others[..], &self.deployments].concat()
    }
}

async fn measure(path: &Path, options: &Options) -> Result<()> {
    let catalog = Catalog::from_json(&std::fs::read_to_string(&options.catalog)?)?;
    let mut workload = Workload::read(path)?;
    workload.pool["spec"]["disruption"] = json!({"consolidateAfter": "Never"});
    let budgets =
        if options.guarded { repacking::guard(&mut workload.deployments) } else { Vec::new() };
    for deployment in &mut workload.deployments {
        let slow = json!({STOP_SECONDS_ANNOTATION: options.stop_seconds.to_string()});
        deployment["spec"]["template"]["metadata"]["annotations"] = slow;
    }

    let bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    let identity = bed.install_chart().await?;
    let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await?;
    let sim = SimProvider::builder(catalog.clone()).with_label_rules(dovetail_aws::label_rules());
    let sim = Arc::new(sim.start(kubelets.client()).await?);
    let run = |settings| -> Result<_> {
        let controller = Controller::new(identity.config(), sim.clone(), settings)?;
        Ok(tokio::spawn(controller.run(std::future::pending())))
    };

    bed.apply_all(&workload.objects()).await?;
    fleet::await_unschedulable(&bed, workload.pods()).await?;
    let buyer = run(Settings::default().with_steering(!options.first_fit))?;
    let mut claims = settled(&bed, workload.pods()).await?;
    if !options.first_fit {
        repacking::halve(&mut workload.deployments);
        bed.apply_all(&workload.deployments).await?;
        claims = settled(&bed, workload.pods()).await?;
    }
    buyer.abort();
    let before = fleet::hourly_cost(&claims, &catalog)?;
    let percent = if options.guarded { 10 } else { 100 };
    let mut checker = BudgetChecker::new(percent);
    bed.apply_all(&budgets).await?;
    wait::until("budgets to hold", async || checker.check(&bed).await.is_ok()).await?;

    let disruption =
        json!({"consolidateAfter": "0s", "budgets": [{"nodes": format!("{percent}%")}]});
    workload.pool["spec"]["disruption"] = disruption;
    bed.apply(&workload.pool).await?;
    let recorder = HarmRecorder::start(&bed).await?;
    let (controller, began, mut waits) = (run(Settings::default())?, Instant::now(), Vec::new());
    while checker.check(&bed).await?.is_none() {
        ensure!(began.elapsed() < LONGEST_RUN, "repacking did not end");
        if options.guests {
            waits.extend(send_guest(&bed, waits.len()).await?);
        }
        sleep(LOOK_INTERVAL).await;
    }
    let (seconds, evictions) = (began.elapsed().as_secs(), repacking::evictions(&bed)?);
    sleep(Duration::from_mins(options.quiet_minutes)).await;
    let later = repacking::evictions(&bed)? - evictions;
    let after = fleet::hourly_cost(&settled(&bed, workload.pods()).await?, &catalog)?;
    ensure!(bed.overcommitted().await?.is_empty(), "a node is overcommitted");
    controller.abort();

    let remaining = bed.folder().join("remaining.json");
    std::fs::write(
        &remaining,
        json!({"apiVersion": "v1", "kind": "List", "items": workload.objects()}).to_string(),
    )?;
    let (fresh, _) = fleet::offline_plan(&remaining, &options.catalog)?;
    let ratio = after.checked_div(fresh).unwrap_or(Decimal::ONE);
    let difference = ((ratio - Decimal::ONE) * Decimal::ONE_HUNDRED).round_dp(1);
    let (name, pods) = (path.file_stem().unwrap_or_default().display(), workload.pods());
    let harm = recorder.harm();
    let twice = harm.evicted_twice;
    println!(
        "| {name} | {before} | {after} | {fresh} | {difference:+}% | {pods} | {evictions} | {twice} | {seconds} | {later} |"
    );
    eprintln!("{name}: at most {} nodes were disrupted at once", checker.most_disrupted);
    eprintln!("{name}: {} Deployments had no Ready pod for a time", harm.outages().len());
    if let Some(longest) = waits.iter().max() {
        eprintln!("{name}: {} guests waited at most {longest:.1?}", waits.len());
    }
    Ok(())
}

/// Waits for longer than a test would, as these workloads are larger.
async fn settled(bed: &Testbed, pods: usize) -> Result<Vec<NodeClaim>> {
    let began = Instant::now();
    loop {
        let outcome = fleet::await_settled(bed, pods).await;
        if outcome.is_ok() || began.elapsed() >= LONGEST_RUN {
            return outcome;
        }
    }
}

/// Creates a pod that only some marked node can take, and returns how long it waits to be bound.
async fn send_guest(bed: &Testbed, number: usize) -> Result<Option<Duration>> {
    let is_avoided = |node: &Node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        taints.any(|taint| taint.key == "dovetail/avoid")
    };
    let Some(avoided) = bed.list::<Node>().await?.into_iter().find(is_avoided) else {
        return Ok(None);
    };
    let name = format!("guest-{number}");
    let selector = json!({"kubernetes.io/hostname": avoided.name_any()});
    let spec =
        json!({"nodeSelector": selector, "containers": [{"name": "guest", "image": "pause"}]});
    let free_slots =
        avoided.status.and_then(|status| status.allocatable?.get("pods")?.0.parse::<usize>().ok());
    let pods = bed.list::<Pod>().await?;
    let on_it = pods
        .iter()
        .filter(|pod| pod.spec.iter().any(|spec| spec.node_name == avoided.metadata.name));
    if free_slots.is_none_or(|slots| on_it.count() >= slots) {
        return Ok(None);
    }
    let began = Instant::now();
    bed.apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
    )
    .await?;
    let pods = Api::<Pod>::default_namespaced(bed.client());
    let is_bound = async || {
        pods.get(&name).await.is_ok_and(|pod| pod.spec.is_some_and(|spec| spec.node_name.is_some()))
    };
    wait::until("a guest to be bound", is_bound).await?;
    let waited = began.elapsed();
    pods.delete(&name, &DeleteParams::default().grace_period(0)).await?;
    Ok(Some(waited))
}
