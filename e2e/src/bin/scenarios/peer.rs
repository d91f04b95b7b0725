//! Checks and measurements against a real Karpenter, whose binary and CRDs are arguments.
//!
//! Each starts a control plane and the AWS stand-in. Karpenter listens on every interface, so run
//! this on a machine or in a network namespace that has only loopback.

mod admission;
mod arena;
mod generate;
mod hashes;
mod living;
mod race;
mod takeover;

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    peer: Peer,
    #[command(subcommand)]
    check: Check,
}

#[derive(clap::Args)]
struct Peer {
    /// Karpenter's controller for AWS
    #[arg(long, value_name = "FILE")]
    karpenter: PathBuf,
    /// The folder of its CRDs
    #[arg(long, value_name = "FOLDER")]
    crds: PathBuf,
}

#[derive(clap::Subcommand)]
enum Check {
    /// Compare the hashes that Karpenter writes on generated pools and classes with Dovetail's
    Hashes(generate::Options),
    /// Compare how the two sets of CRDs accept, refuse and default generated objects
    Admission(generate::Options),
    /// Take a fleet over from Karpenter, add to it, and hand it back
    Takeover,
    /// Measure each controller on the same workload and prices
    Race(race::Options),
    /// Measure one controller on a trace of pods that come and go
    Living(living::Options),
}

pub async fn run(Options { peer, check }: Options) -> anyhow::Result<()> {
    match check {
        Check::Hashes(options) => hashes::run(&peer, &options).await,
        Check::Admission(options) => admission::run(&peer, &options).await,
        Check::Takeover => takeover::run(&peer).await,
        Check::Living(options) => living::run(&peer, &options).await,
        Check::Race(options) => race::run(&peer, &options).await,
    }
}
