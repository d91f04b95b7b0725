//! One controller after another on the same workload, prices, request rates and boot times.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use dovetail_api::conditions::DISRUPTION_REASON;
use dovetail_api::{Conditioned, NodeClaim};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use rust_decimal::Decimal;
use serde_json::Value;

use super::Peer;
use super::arena::{Arena, Contender, adapt};

const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// Polling a large fleet rests this many times as long as it works, to leave the race its processor.
const REST_RATIO: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Options {
    /// Manifests of a NodePool, a class, DaemonSets and Deployments; one file for each race
    #[arg(long, required = true, num_args = 1..)]
    workload: Vec<PathBuf>,
    /// The types on sale and their on-demand prices, as `dovetail catalog -o json` writes them
    #[arg(long)]
    catalog: PathBuf,
    /// Who runs
    #[arg(long, value_delimiter = ',', default_value = "karpenter,dovetail,unsteered")]
    contenders: Vec<Contender>,
    /// Buy spot capacity, at made-up discounts
    #[arg(long)]
    spot: bool,
    /// How many seconds without a change count as quiet
    #[arg(long, default_value_t = 90)]
    quiet: u64,
    /// How many seconds each stage may take. A figure read before its stage ended is marked `*`
    #[arg(long, default_value_t = 900)]
    patience: u64,
}

pub async fn run(peer: &Peer, options: &Options) -> Result<()> {
    println!(
        "| Workload | Controller | Seconds to run | Scaled up | Consolidated | Halved | Evictions \
         | Peak MiB | CPU s | API calls | AWS calls |\n{}|",
        "|---".repeat(11)
    );
    for workload in &options.workload {
        for &contender in &options.contenders {
            let row = race(peer, options, workload, contender).await?;
            let name = workload.file_stem().unwrap_or_default().display();
            println!("| {name} | {contender:?} | {} |", row.join(" | "));
        }
    }
    Ok(())
}

async fn race(
    peer: &Peer,
    options: &Options,
    workload: &Path,
    contender: Contender,
) -> Result<Vec<String>> {
    let arena = Arena::selling(peer, &options.catalog).await?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(workload)?)?;
    let adapted = objects.into_iter().map(|object| adapt(object, options.spot));
    let (mut deployments, others): (Vec<_>, Vec<_>) =
        adapted.partition(|it| it["kind"] == "Deployment");
    arena.bed.apply_all(&others).await?;
    let mut controller = arena.enter(peer, contender).await?;

    let began = Instant::now();
    arena.bed.apply_all(&deployments).await?;
    let (seconds, mark) = loop {
        controller.process.check_running()?;
        let has_run = unless_failed(all_run(&arena, &deployments).await) == Some(true);
        match began.elapsed().as_secs() {
            seconds if has_run => break (seconds, ""),
            seconds if seconds >= options.patience => break (seconds, "*"),
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    };
    let mut row = vec![format!("{seconds}{mark}"), cost(&arena).await? + mark];
    eprintln!("so far: {}", row.join(" | "));
    row.push(quiet_cost(&arena, &deployments, options).await?);
    eprintln!("so far: {}", row.join(" | "));
    for deployment in &mut deployments {
        deployment["spec"]["replicas"] = replicas(deployment).div_ceil(2).into();
    }
    arena.bed.apply_all(&deployments).await?;
    row.push(quiet_cost(&arena, &deployments, options).await?);

    controller.process.check_running()?;
    let mut requests = arena.bed.requests()?;
    requests.retain(|request| request.user == arena.identity.user());
    let evictions = requests.iter().filter(|it| it.resource == "pods/eviction" && it.code == 201);
    let usage = controller.process.usage()?;
    let (mebibytes, seconds) = (usage.peak_mebibytes, usage.processor_time.as_secs_f64());
    row.extend([evictions.count().to_string(), mebibytes.to_string(), format!("{seconds:.1}")]);
    row.extend([requests.len().to_string(), arena.aws.calls().await?.len().to_string()]);
    Ok(row)
}

fn replicas(deployment: &Value) -> u64 {
    deployment["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// Counts by metadata alone, since decoding every pod would take the processor from the race.
async fn all_run(arena: &Arena, deployments: &[Value]) -> Result<bool> {
    let pods = Api::<Pod>::default_namespaced(arena.bed.client());
    let waiting = ListParams::default().fields("status.phase!=Running").limit(1);
    if !pods.list_metadata(&waiting).await?.items.is_empty() {
        return Ok(false);
    }
    let page = pods.list_metadata(&ListParams::default().limit(1)).await?;
    let count = page.items.len() as u64 + page.metadata.remaining_item_count.unwrap_or(0) as u64;
    Ok(count == deployments.iter().map(replicas).sum::<u64>())
}

/// The hourly price of the live instances, and their number.
async fn cost(arena: &Arena) -> Result<String> {
    let mut instances = arena.aws.instances().await?;
    instances.retain(|instance| instance.is_alive());
    let prices = instances.iter().map(|instance| instance.price.parse::<Decimal>());
    Ok(format!("{:.3} ({})", prices.sum::<Result<Decimal, _>>()?, instances.len()))
}

/// The cost once every pod runs and the claims have stayed the same for a while.
async fn quiet_cost(arena: &Arena, deployments: &[Value], options: &Options) -> Result<String> {
    let (began, mut changed, mut last) = (Instant::now(), Instant::now(), None);
    let mut pause = POLL_INTERVAL;
    while changed.elapsed().as_secs() < options.quiet {
        if began.elapsed().as_secs() >= options.patience {
            return Ok(format!("{}*", cost(arena).await?));
        }
        tokio::time::sleep(pause).await;
        let asked = Instant::now();
        let claims = unless_failed(settled_claims(arena, deployments).await).flatten();
        pause = (asked.elapsed() * REST_RATIO).clamp(POLL_INTERVAL, LONGEST_PAUSE);
        if claims.is_none() || claims != last {
            (changed, last) = (Instant::now(), claims);
        }
    }
    cost(arena).await
}

/// The claims' names, if all of them are ready to stay and every pod runs.
async fn settled_claims(arena: &Arena, deployments: &[Value]) -> Result<Option<BTreeSet<String>>> {
    let claims: Vec<NodeClaim> = arena.bed.list().await?;
    // Both controllers mark the claims that they are about to delete, which can take minutes.
    let is_leaving =
        |it: &NodeClaim| it.is_true(DISRUPTION_REASON) || it.metadata.deletion_timestamp.is_some();
    let is_still = |it: &NodeClaim| it.is_ready() && !is_leaving(it);
    let is_settled = claims.iter().all(is_still) && all_run(arena, deployments).await?;
    Ok(is_settled.then(|| claims.iter().map(ResourceExt::name_any).collect()))
}

/// An overloaded API server drops a reply now and then, which must not end a long race.
fn unless_failed<T>(poll: Result<T>) -> Option<T> {
    poll.inspect_err(|error| eprintln!("a poll failed: {error:#}")).ok()
}
