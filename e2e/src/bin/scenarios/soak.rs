//! Runs two replicas on a real control plane through churn, killed leaders and restarts of the API
//! server, and checks the invariants of the controller's simulation.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dovetail_api::conditions::DISRUPTION_REASON;
use dovetail_api::{Conditioned, NodeClaim};
use dovetail_cloud::{Catalog, Provider};
use dovetail_e2e::replica::{self, Replica};
use dovetail_e2e::{fleet, manifests};
use dovetail_planner::nodeclaim::provider_id;
use dovetail_sim::SimProvider;
use dovetail_testbed::{Testbed, wait};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::DeleteParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::sleep;

const CPU_LIMIT: i64 = 64;
const BUDGET: usize = 2;
const STEP: Duration = Duration::from_secs(10);
const STEPS_BETWEEN_KILLS: u64 = 6;
const API_SERVER_RESTARTS: u64 = 3;
/// How long the invariants must hold at the end.
const REST: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Options {
    /// How long the faults last
    #[arg(long, default_value_t = 20)]
    minutes: u64,
    /// Seeds the churn
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Debug, Default)]
struct Tally {
    leaders_killed: u32,
    leases_lost: u32,
    api_server_restarts: u32,
    machines_killed: u32,
    claims_deleted: u32,
}

pub async fn run(options: Options) -> Result<()> {
    let mut bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    let mut seen = Seen::default();
    let claims = Api::all(bed.client());
    let tally = tokio::select! {
        error = seen.watch(claims) => return Err(error),
        tally = soak(&mut bed, &options) => tally?,
    };
    println!("every invariant held: {tally:?}, {seen:?}");
    Ok(())
}

async fn soak(bed: &mut Testbed, options: &Options) -> Result<Tally> {
    let identity = bed.install_chart().await?;
    let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await?;
    let (catalog, path) = (manifests::catalog(), bed.folder().join("catalog.json"));
    std::fs::write(&path, &catalog)?;
    let cloud =
        SimProvider::builder(Catalog::from_json(&catalog)?).start(kubelets.client()).await?;
    let mut command = replica::command(&identity, &kubelets)?;
    command.arg("--sim-kubelets=false").arg("--catalog").arg(path);

    let mut pool = manifests::pool("main", 8);
    pool["spec"]["limits"] = json!({"cpu": CPU_LIMIT});
    let budgets = json!([{"nodes": BUDGET.to_string()}]);
    pool["spec"]["disruption"] = json!({"consolidateAfter": "5s", "budgets": budgets});
    bed.apply_all(&[pool, manifests::daemon_set("agent")]).await?;
    let mut apps = manifests::mixed_deployments();
    let (mut dice, mut tally) = (fastrand::Rng::with_seed(options.seed), Tally::default());
    let mut replicas: Vec<Replica> = Vec::new();
    let forbidden = |bed: &Testbed| {
        let all = bed.forbidden()?.into_iter();
        anyhow::Ok(Vec::from_iter(all.filter(|request| request.user == identity.user())))
    };
    let mut provoked = HashSet::new();
    let steps = options.minutes * 60 / STEP.as_secs();
    for step in 1..=steps {
        for ended in replicas.extract_if(.., |replica| replica.0.check_running().is_err()) {
            let log = ended.0.output();
            ensure!(log.contains("lost the leader's"), "{log}");
            tally.leases_lost += 1;
        }
        if step % STEPS_BETWEEN_KILLS == 0 {
            let leads = |replica: &mut Replica| !replica.records("acquired the Lease").is_empty();
            tally.leaders_killed += u32::try_from(replicas.extract_if(.., leads).count())?;
        }
        while replicas.len() < 2 {
            replicas.push(Replica::spawn(bed, &command)?);
        }
        let index = dice.usize(..apps.len());
        apps[index]["spec"]["replicas"] = dice.usize(..=8).into();
        bed.apply(&apps[index]).await?;
        let victim = dice.choice(bed.list::<NodeClaim>().await?);
        match (dice.u8(..16), victim.as_ref().and_then(|it| Some((it, it.provider_id()?)))) {
            (0, Some((_, machine))) => {
                cloud.terminate(machine).await?;
                tally.machines_killed += 1;
            }
            (1, Some((claim, _))) => {
                let claims = Api::<NodeClaim>::all(bed.client());
                claims.delete_opt(&claim.name_any(), &DeleteParams::default()).await?;
                tally.claims_deleted += 1;
            }
            _ => {}
        }
        sleep(STEP).await;
        if step < steps && step % (steps / (API_SERVER_RESTARTS + 1)).max(1) == 0 {
            // A starting API server refuses everyone until it has read its roles.
            let before = forbidden(bed)?.len();
            bed.restart_api_server().await?;
            provoked.extend(before..forbidden(bed)?.len());
            tally.api_server_restarts += 1;
        }
        eprintln!("step {step} of {steps}: {tally:?}");
    }

    // Small enough for the pool's limit, so that every pod is schedulable.
    apps.iter_mut().for_each(|app| app["spec"]["replicas"] = 2.into());
    bed.apply_all(&apps).await?;
    replicas.push(Replica::spawn(bed, &command)?);
    await_rest(bed, &cloud, &apps).await?;
    ensure!(cloud.refused_pods().is_empty(), "overcommitted: {:?}", cloud.refused_pods());
    let mut refused = forbidden(bed)?.into_iter().enumerate();
    let unprovoked = refused.find(|(index, _)| !provoked.contains(index));
    ensure!(unprovoked.is_none(), "forbidden: {unprovoked:#?}");
    Ok(tally)
}

async fn await_rest(bed: &Testbed, cloud: &SimProvider, apps: &[Value]) -> Result<()> {
    let (began, mut last_unrest) = (Instant::now(), Instant::now());
    while last_unrest.elapsed() < REST {
        if let Err(unrest) = check_rest(bed, cloud, manifests::replicas(apps)).await {
            ensure!(began.elapsed() < wait::DEADLINE * 3, unrest);
            last_unrest = Instant::now();
        }
        sleep(Duration::from_secs(2)).await;
    }
    eprintln!("at rest {} s after the last fault", (last_unrest - began).as_secs());
    Ok(())
}

async fn check_rest(bed: &Testbed, cloud: &SimProvider, pods: usize) -> Result<()> {
    let (claims, nodes) = (bed.list::<NodeClaim>().await?, bed.list::<Node>().await?);
    let machines = cloud.list().await?;
    let running = sorted(machines.iter().map(|machine| Some(&*machine.provider_id)));
    ensure!(
        running == sorted(claims.iter().map(NodeClaim::provider_id)),
        "machines and claims differ"
    );
    ensure!(running == sorted(nodes.iter().map(provider_id)), "machines and nodes differ");
    for metadata in claims.iter().map(|one| &one.metadata).chain(nodes.iter().map(|n| &n.metadata))
    {
        ensure!(metadata.deletion_timestamp.is_none(), "{:?} is stuck", metadata.name);
    }
    for node in &nodes {
        let spec = node.spec.as_ref().context("a node has no spec")?;
        let is_open = spec.unschedulable != Some(true) && spec.taints.iter().flatten().count() == 0;
        ensure!(is_open, "{} is left cordoned, held or tainted", node.name_any());
    }
    let all = bed.list::<Pod>().await?;
    ensure!(
        fleet::workload(&all).count() == pods && all.iter().all(fleet::is_running),
        "pods wait"
    );
    Ok(())
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort();
    items
}

#[derive(Debug, Default)]
struct Seen {
    claims_ended: u32,
    most_cpus: i64,
    most_disrupted: usize,
}

impl Seen {
    /// Checks the limit and the budget after every change of a claim, and returns the first breach.
    async fn watch(&mut self, claims: Api<NodeClaim>) -> anyhow::Error {
        let mut events = pin!(watcher(claims, watcher::Config::default()).default_backoff());
        let mut claims = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => claims.clear(),
                Ok(Event::InitApply(claim) | Event::Apply(claim)) => {
                    claims.insert(claim.name_any(), claim);
                }
                Ok(Event::Delete(claim)) => {
                    claims.remove(&claim.name_any());
                    self.claims_ended += 1;
                }
                Ok(Event::InitDone) | Err(_) => {}
            }
            if let Err(breach) = self.check(&claims) {
                return breach;
            }
        }
        anyhow::anyhow!("the watch has ended")
    }

    fn check(&mut self, claims: &HashMap<String, NodeClaim>) -> Result<()> {
        let staying = claims.values().filter(|claim| {
            claim.metadata.deletion_timestamp.is_none() && !claim.is_true(DISRUPTION_REASON)
        });
        let sizes = staying.filter_map(|claim| claim.status.as_ref()?.capacity.get("cpu"));
        let cpus = sizes.map(|size| json!(size).to_string().trim_matches('"').parse::<i64>());
        self.most_cpus = self.most_cpus.max(cpus.sum::<Result<_, _>>()?);
        let disrupted = claims.values().filter(|claim| claim.is_true(DISRUPTION_REASON));
        self.most_disrupted = self.most_disrupted.max(disrupted.count());
        if self.most_cpus > CPU_LIMIT || self.most_disrupted > BUDGET {
            bail!("the limit or the budget is exceeded: {self:?}");
        }
        Ok(())
    }
}
