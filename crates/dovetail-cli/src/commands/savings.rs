//! `dovetail savings`: what repacking a cluster would save, move by move.

use std::io::Write;

use dovetail_manifests::Caveat;

use crate::input::SnapshotFlags;
use crate::output::OutputOrPage;
use crate::report::Savings;
use crate::report::caveats::Qualified;
use crate::report::fleet::Fleet;
use crate::solver_flags::MinSavingFlag;
use crate::terminal;
use crate::{page, progress};

pub const EXAMPLES: &str = "\
Examples:
  dovetail savings                    # the current cluster, read-only
  dovetail savings --catalog live.json -o html > savings.html
  dovetail savings --open-policy      # as if no pool held its nodes back
  kubectl get nodepools,nodeclaims,ec2nodeclasses,nodes,csinodes,ns,pods,ds,\\
deploy,sts,pdb,pvc,pv,sc,limits,runtimeclasses,pc -A -o json > dump.json
  dovetail savings -f dump.json";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: OutputOrPage,

    /// Ask what would be saved if no pool's budgets, policy or consolidateAfter held nodes back
    #[arg(long)]
    open_policy: bool,

    #[command(flatten)]
    min_saving: MinSavingFlag,

    #[command(flatten)]
    snapshot: SnapshotFlags,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut snapshot = args.snapshot.read()?;
    let mut caveats = snapshot.caveats().clone();
    if args.open_policy {
        snapshot = snapshot.with_open_policy();
        caveats.add(Caveat::assumed(
            "every pool has a budget of 100%, WhenEmptyOrUnderutilized and consolidateAfter: 0s",
        ));
    }
    for absent in snapshot.absent_kinds() {
        terminal::warn(&absent.message, absent.hint.as_deref());
        caveats.add(absent);
    }
    let assessment = progress::during("Repacking", || snapshot.assess(args.min_saving.fraction()));
    for pool in snapshot.foreign_pools() {
        terminal::warn(
            format_args!("NodePool {pool} has another provider's class, so its nodes stay"),
            None,
        );
    }
    let (mut report, fleet) =
        (Savings::new(&assessment, &snapshot), Fleet::new(&assessment, &snapshot));
    if assessment.moves().is_empty() && assessment.stays().is_empty() {
        let hint = "give the cluster's NodePools, NodeClaims, nodes and pods";
        terminal::warn("no running node belongs to a NodePool", Some(hint));
        // The other nodes are then all the fleet that there is.
        report.add_instances(fleet.unmanaged.hourly_cost);
    }
    let launched = assessment.moves().iter().flat_map(|one| &one.replacements);
    caveats.extend(snapshot.spot_caveat(launched.map(|node| &*node.pool)));
    caveats.extend(fleet.caveat());
    caveats.extend(snapshot.lost_pools().into_iter().map(|pool| {
        Caveat::assumed("the nodes of a missing or unreadable pool stay, at the catalog's prices")
            .about([format!("NodePool {pool}")])
    }));

    let result = Qualified::new(&report, fleet, &caveats);
    let page = || page::savings(&report, &snapshot, page::remarks(&result));
    let table =
        |out: &mut dyn Write| report.write_summary(out).and_then(|()| result.write_remarks(out));
    args.output.print(&result, table, page)?;
    // The process ends here, which frees a large cluster far sooner than dropping it would.
    std::mem::forget(snapshot);
    Ok(())
}
