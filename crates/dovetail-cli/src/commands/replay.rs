//! `dovetail replay`: the controller's bill for a trace of pods, with no cluster.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use dovetail_aws::OfflineEc2;
use dovetail_manifests::Manifests;
use dovetail_replay::Trace;

use crate::features::Features;
use crate::input::{self, Files};
use crate::output::OutputOrPage;
use crate::policy_flags::PolicyFlags;
use crate::report::Replay;
use crate::terminal::{self, count};
use crate::{catalog, page, progress};

pub const EXAMPLES: &str = "\
Examples:
  dovetail replay -f examples/manifests/pool.yaml --trace examples/traces/shop.csv
  dovetail replay -f cluster/ --trace pods.csv --min-saving-percent 10 -o html > replay.html";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,

    /// CSV with one row for each pod: start,end,workload,kind,cpu,memory,gpu
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,

    /// Instance types and prices to use in place of the built-in ones
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,

    #[command(flatten)]
    output: OutputOrPage,

    #[command(flatten)]
    features: Features,

    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    args.features.refuse_unsupported()?;
    let text = dovetail_manifests::read_text(&args.trace).context("cannot be read");
    let trace = text.and_then(|text| Ok(Trace::from_csv(&text)?));
    let trace = trace.with_context(|| args.trace.display().to_string())?;

    let mut settings = input::settings(&args.policy.solver, &args.features);
    if let Some(path) = &args.catalog {
        settings = settings.with_catalog(catalog::load(Some(path))?);
    }
    let snapshot = terminal::with_diagnostics(|diagnostics| {
        Manifests::from_paths(OfflineEc2, &args.files.paths, diagnostics)
            .into_snapshot(settings, diagnostics)
    })?;
    let platform = snapshot.platform();
    ensure!(!platform.pools.is_empty(), "the manifests have no NodePool with an EC2NodeClass");
    let (pods, nodes) = (snapshot.cluster().pod_count(), snapshot.nodes().len());
    if pods + nodes > 0 {
        let message = format!(
            "the manifests' {} and {} are left out",
            count(pods, "pod"),
            count(nodes, "node")
        );
        terminal::warn(
            message,
            Some("a replay starts with no node, and runs only the trace's pods"),
        );
    }

    let settings = args.policy.settings(&args.features);
    let outcome = progress::up_to("Replaying", trace.seconds().into(), |reach| {
        dovetail_replay::replay(&platform, &trace, settings, |second| reach(second.into()))
    })?;
    let report = Replay::new(&outcome, &trace, snapshot.catalog());
    args.output.print(&report, |out| report.write_summary(out), || page::replay(&report))
}
