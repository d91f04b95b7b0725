//! What a fleet costs, planned and real.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use dovetail_api::{NodeClaim, labels};
use dovetail_cloud::Catalog;
use dovetail_planner::annotations::Nomination;
use dovetail_testbed::Testbed;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::binary;

/// The hourly cost and the number of nodes of `dovetail plan`.
pub fn offline_plan(manifests: &Path, catalog: &Path) -> Result<(Decimal, usize)> {
    let mut command = binary::command()?;
    command.args(["plan", "-o", "json", "-f"]).arg(manifests).arg("--catalog").arg(catalog);
    let output = command.output()?;
    ensure!(output.status.success(), "plan failed: {}", String::from_utf8_lossy(&output.stderr));
    let plan: Value = serde_json::from_slice(&output.stdout)?;
    let cost = plan["hourlyCost"].as_str().context("the plan has no cost")?.parse()?;
    Ok((cost, plan["nodes"].as_array().map_or(0, Vec::len)))
}

/// The hourly price of every claim, whether or not its node has pods.
pub fn hourly_cost(claims: &[NodeClaim], catalog: &Catalog) -> Result<Decimal> {
    let price = |claim: &NodeClaim| {
        let name = claim.labels().get(labels::INSTANCE_TYPE)?;
        let instance_type = catalog.instance_types().iter().find(|each| each.name() == name)?;
        let offering = instance_type.offerings().iter().find(|offering| {
            offering.labels().iter().all(|(key, value)| claim.labels().get(key) == Some(value))
        });
        Some(offering?.price())
    };
    let prices = claims.iter().map(|claim| price(claim).context("a claim has no offering"));
    prices.sum()
}

/// The pods that no DaemonSet owns.
pub fn workload(pods: &[Pod]) -> impl Iterator<Item = &Pod> {
    pods.iter().filter(|pod| pod.owner_references().iter().all(|owner| owner.kind != "DaemonSet"))
}

/// Whether it runs, and is not being deleted.
pub fn is_running(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none()
        && pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
}

/// Waits until the scheduler has given up on `count` pods.
pub async fn await_unschedulable(bed: &Testbed, count: usize) -> Result<()> {
    let is_stuck = |pod: &&Pod| {
        let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
        conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
    };
    let enough = |pods: &[Pod]| workload(pods).filter(is_stuck).count() == count;
    bed.wait_for("pods to be unschedulable", enough).await?;
    Ok(())
}

/// Waits until `count` workload pods and all daemons run, and no claim awaits pods any more.
pub async fn await_settled(bed: &Testbed, count: usize) -> Result<Vec<NodeClaim>> {
    let all_run = |pods: &[Pod]| workload(pods).count() == count && pods.iter().all(is_running);
    bed.wait_for("all pods to run", all_run).await?;
    let is_settled = |claim: &NodeClaim| Nomination::of(claim).is_none();
    Ok(bed.wait_for("claims to settle", |all: &[NodeClaim]| all.iter().all(is_settled)).await?)
}
