//! `dovetail convert`: manifests of Karpenter's older API versions, rewritten as v1.

use dovetail_aws::OfflineEc2;

use crate::input::Files;
use crate::terminal;

pub const EXAMPLES: &str = "\
Examples:
  dovetail convert -f provisioner.yaml -f node-template.yaml > v1.yaml
  kubectl get nodepools,ec2nodeclasses -o yaml | dovetail convert -f -

Give pools and their classes together, since some settings move between them.";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let objects = terminal::with_diagnostics(|diagnostics| {
        dovetail_manifests::convert(OfflineEc2, &args.files.paths, diagnostics)
    })?;
    terminal::print_yaml(&objects)
}
