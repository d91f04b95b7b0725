//! One controller under a trace of pods, in real time. Run several at once to compare them.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use dovetail_e2e::binary;
use dovetail_replay::{Trace, record};
use rust_decimal::Decimal;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::Peer;
use super::arena::{Arena, Contender, adapt};

/// How often the stand-in is asked what its machines cost.
const METER_INTERVAL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Manifests of a NodePool, a class and DaemonSets
    #[arg(long)]
    platform: PathBuf,
    /// A trace in CSV, as `dovetail replay` takes it
    #[arg(long)]
    trace: PathBuf,
    /// The types on sale and their on-demand prices, as `dovetail catalog -o json` writes them
    #[arg(long)]
    catalog: PathBuf,
    /// Who runs
    #[arg(long)]
    contender: Contender,
    /// A new file for the recording, from which evictions and waits are read
    #[arg(long)]
    recording: PathBuf,
}

pub async fn run(peer: &Peer, options: &Options) -> Result<()> {
    ensure!(!options.recording.exists(), "{} exists", options.recording.display());
    let trace = Trace::from_csv(&fs::read_to_string(&options.trace)?)?;
    let arena = Arena::selling(peer, &options.catalog).await?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(&options.platform)?)?;
    arena.bed.apply_all(&Vec::from_iter(objects.into_iter().map(|it| adapt(it, false)))).await?;
    let mut controller = arena.enter(peer, options.contender).await?;

    // The recording begins first, so that it has the first pods' waits.
    let start = Instant::now() + Duration::from_secs(5);
    let end = start + Duration::from_secs(trace.seconds().into());
    let recording =
        record(arena.bed.client(), &options.recording, sleep_until(end), |it| eprintln!("{it}"));
    let users = async {
        for (second, object) in trace.edits().filter(|(second, _)| *second < trace.seconds()) {
            sleep_until(start + Duration::from_secs(second.into())).await;
            arena.bed.apply(&object).await?;
        }
        anyhow::Ok(())
    };
    let (bill, (), ()) =
        tokio::try_join!(meter(&arena, end), users, async { Ok(recording.await?) })?;
    controller.process.check_running()?;

    let mut replay = binary::command()?;
    replay.args(["replay", "-o", "json", "--trace"]).arg(&options.recording);
    let output = replay.arg("--catalog").arg(&options.catalog).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let recorded = &serde_json::from_slice::<Value>(&output.stdout)?["recorded"];
    println!(
        "{:?}: a bill of {bill:.4} for {} nodes, {} evictions ({} of Jobs), and a 95th-percentile wait of {} s",
        options.contender,
        arena.aws.instances().await?.len(),
        recorded["evictions"],
        recorded["jobsEvicted"],
        recorded["waitSeconds"]["p95"],
    );
    Ok(())
}

/// The bill from launch to termination, which a recording of nodes cannot know.
async fn meter(arena: &Arena, end: Instant) -> Result<Decimal> {
    let (mut bill, mut last) = (Decimal::ZERO, Instant::now());
    while last < end {
        sleep(METER_INTERVAL).await;
        let instances = arena.aws.instances().await?;
        let prices =
            instances.iter().filter(|it| it.is_alive()).map(|it| it.price.parse::<Decimal>());
        let now = Instant::now().min(end);
        let hours = Decimal::try_from((now - last).as_secs_f64() / 3600.0)?;
        (bill, last) = (bill + prices.sum::<Result<Decimal, _>>()? * hours, now);
    }
    Ok(bill)
}
