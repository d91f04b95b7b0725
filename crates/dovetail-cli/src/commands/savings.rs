//! `dovetail savings`: what repacking a cluster would save, move by move.

use crate::output::OutputOrPage;
use crate::page;
use crate::report::Savings;
use crate::situation::SituationFlags;
use crate::solver_flags::MinSavingFlag;
use crate::terminal;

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
    situation: SituationFlags,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let situation = args.situation.read()?;
    let assessment = situation.assess(&args.min_saving);
    if assessment.moves().is_empty() && assessment.stays().is_empty() {
        let hint = "give the cluster's NodePools, NodeClaims, nodes and pods";
        terminal::warn("no running node belongs to a NodePool", Some(hint));
    }
    let report = Savings::new(&assessment, &situation.catalog);
    let page = || page::savings(&report, &situation);
    args.output.print(&report, |out| report.write_summary(out), page)
}
