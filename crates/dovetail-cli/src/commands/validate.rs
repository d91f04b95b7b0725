//! `dovetail validate`: what the API server would refuse, without a cluster.

use dovetail_aws::OfflineEc2;
use dovetail_manifests::{Manifests, Validated};

use crate::input::Files;
use crate::terminal::{self, count};

pub const EXAMPLES: &str = "\
Examples:
  dovetail validate -f nodepool.yaml
  helm template karpenter-config ./chart | dovetail validate -f -

Exit status: 0 if there are no errors, otherwise 2.";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let Validated { checked, skipped, .. } = terminal::with_diagnostics(|diagnostics| {
        Manifests::from_paths(OfflineEc2, &args.files.paths, diagnostics).validate(diagnostics)
    })?;
    terminal::print(|out| {
        write!(out, "No errors in {}", count(checked, "object"))?;
        match skipped {
            0 => writeln!(out, "."),
            rest => writeln!(out, "; skipped {rest} more, of other kinds or repeated."),
        }
    })
}
