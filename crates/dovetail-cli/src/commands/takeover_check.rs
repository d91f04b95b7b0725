//! `dovetail takeover-check`: would taking over from Karpenter replace any node?

use std::io::{self, Write};

use dovetail_aws::takeover::TakeoverCheck;
use dovetail_planner::config::Gate;
use dovetail_planner::disruption::Move;
use rust_decimal::Decimal;

use super::Outcome;
use super::controller::aws;
use crate::connection::Connection;
use crate::features::Features;
use crate::report::impacts;
use crate::solver_flags::{MinSavingFlag, SolverFlags};
use crate::terminal::{self, count, paragraph, printable};
use crate::{input, money, progress};

pub const EXAMPLES: &str = "\
It reads the cluster and AWS, and writes nothing. Give it Karpenter's settings.

Example:
  CLUSTER_NAME=prod AWS_REGION=eu-west-1 dovetail takeover-check

Exit status: 0 if no node would drift, 1 if something must be settled first, 2 for an error.";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    min_saving: MinSavingFlag,

    #[command(flatten)]
    solver: SolverFlags,

    #[command(flatten)]
    features: Features,

    #[command(flatten)]
    aws: aws::Flags,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    args.features.refuse_unsupported()?;
    let mut settings = args.aws.settings(&args.connection, &args.features)?;
    settings.read_only = true;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let check = runtime.block_on(async {
        let config = args.connection.config().await?;
        let provider = aws::connect(&config, settings).await?;
        let allows_static = args.features.has(Gate::StaticCapacity);
        anyhow::Ok(TakeoverCheck::run(&config.try_into()?, &provider, allows_static).await?)
    })?;

    let settings = input::settings(&args.solver, &args.features);
    let settings = settings.with_pool_catalogs(check.catalogs.clone());
    let snapshot = input::read_cluster(&args.connection, settings)?.without_zero_budgets();
    let assessment = progress::during("Repacking", || snapshot.assess(args.min_saving.fraction()));
    terminal::print(|out| write_report(out, &check, assessment.moves()))?;
    Ok(if check.findings.blockers.is_empty() { Outcome::Success } else { Outcome::Failure })
}

fn write_report(out: &mut dyn Write, check: &TakeoverCheck, moves: &[Move]) -> io::Result<()> {
    let (pools, claims) = (count(check.pools.len(), "NodePool"), count(check.claims, "NodeClaim"));
    writeln!(out, "Checked {pools}, their classes and {claims}.")?;
    let findings = &check.findings;
    for (heading, lines) in [("Settle first", &findings.blockers), ("Notes", &findings.notes)] {
        if !lines.is_empty() {
            writeln!(out, "\n{heading}:")?;
            lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        }
    }
    writeln!(out)?;
    let currency = check.catalogs.values().next().map_or("USD", |catalog| catalog.currency());
    paragraph(out, "", &repacking(moves, currency))?;
    impacts::write(out, moves.iter().map(|one| &*one.impacts))?;
    writeln!(out)?;
    match findings.blockers.len() {
        0 => writeln!(out, "Dovetail can take over, and no node will drift."),
        blockers => writeln!(out, "Do not take over yet: {}.", count(blockers, "difference")),
    }
}

fn repacking(moves: &[Move], currency: &str) -> String {
    let saving = || moves.iter().filter(|one| one.cause.is_saving());
    match saving().map(|one| one.retired.len()).sum() {
        0 => "Repacking would evict nothing.".into(),
        nodes => format!(
            "Repacking would evict {} from {}, and save {} a month.",
            count(saving().map(|one| one.transfers.len()).sum(), "pod"),
            count(nodes, "node"),
            money::amount(currency, money::monthly(saving().map(Move::saving).sum::<Decimal>()), 2),
        ),
    }
}
