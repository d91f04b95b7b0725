//! Runs that are too long for the test suite, or need files from outside the repository.

mod churn;
mod footprint;
mod peer;
mod regression;
mod repacking;
mod settled_cost;
mod soak;

use anyhow::Result;
use clap::Parser;
use dovetail_e2e::binary;

/// Measures and checks Dovetail on a real control plane.
///
/// It builds the `dovetail` binary first, unless DOVETAIL_BIN names one.
#[derive(Parser)]
enum Scenario {
    /// Count the harm done to workloads during scaling, rollouts and drift
    Churn(churn::Options),
    /// Measure the controller's memory and idle processor time
    Footprint(footprint::Options),
    /// Compare Dovetail with a real Karpenter
    Peer(peer::Options),
    /// Run Karpenter's regression suite against Dovetail
    Regression(regression::Options),
    /// Measure what a fleet costs after repacking
    Repacking(repacking::Options),
    /// Compare what a workload really costs with its plan
    SettledCost(settled_cost::Options),
    /// Check the invariants while leaders are killed and the API server restarts
    Soak(soak::Options),
}

#[tokio::main]
async fn main() -> Result<()> {
    let scenario = Scenario::parse();
    binary::path()?;
    match scenario {
        Scenario::Churn(options) => churn::run(options).await,
        Scenario::Footprint(options) => footprint::run(options).await,
        Scenario::Peer(options) => peer::run(options).await,
        Scenario::Regression(options) => regression::run(options).await,
        Scenario::Repacking(options) => repacking::run(options).await,
        Scenario::SettledCost(options) => settled_cost::run(options).await,
        Scenario::Soak(options) => soak::run(options).await,
    }
}
