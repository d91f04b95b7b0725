//! `dovetail savings`: what repacking a cluster would save, move by move.

use crate::input::SnapshotFlags;
use crate::output::OutputOrPage;
use crate::report::Savings;
use crate::solver_flags::MinSavingFlag;
use crate::terminal;
use crate::{page, progress};

pub const EXAMPLES: &str = "\
Examples:
  dovetail savings                    # the current cluster, read-only
  dovetail savings --catalog live.json -o html > savings.html
  kubectl get nodepools,nodeclaims,ec2nodeclasses,nodes,pods,ds,deploy,sts,pdb,pvc,pv,sc \\
    -A -o json | dovetail savings -f -";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: OutputOrPage,

    #[command(flatten)]
    min_saving: MinSavingFlag,

    #[command(flatten)]
    snapshot: SnapshotFlags,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let snapshot = args.snapshot.read()?;
    let assessment = progress::during("Repacking", || snapshot.assess(args.min_saving.fraction()));
    for pool in snapshot.foreign_pools() {
        terminal::warn(
            format_args!("NodePool {pool} has another provider's class, so its nodes stay"),
            None,
        );
    }
    if assessment.moves().is_empty() && assessment.stays().is_empty() {
        let hint = "give the cluster's NodePools, NodeClaims, nodes and pods";
        terminal::warn("no running node belongs to a NodePool", Some(hint));
    }
    let report = Savings::new(&assessment, snapshot.catalog());
    let page = || page::savings(&report, &snapshot);
    args.output.print(&report, |out| report.write_summary(out), page)
}
