//! Runs the controller with its defaults through scaling, rollouts, Jobs and one drift, on a real
//! control plane with pods that are slow to start. It fails if any workload comes to harm.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use dovetail_api::NodeClaim;
use dovetail_cloud::Catalog;
use dovetail_e2e::harm::{HarmRecorder, is_ready};
use dovetail_e2e::manifests::{self, annotated, deployment, job, with};
use dovetail_e2e::replica;
use dovetail_sim::SimProvider;
use dovetail_sim::kubelet::START_SECONDS_ANNOTATION;
use dovetail_testbed::{Process, Testbed};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

const STEP: Duration = Duration::from_secs(15);
/// The most replicas, and the requests, of each Deployment. The first has a high priority.
const APPS: [(usize, &str, &str); 12] = [
    (5, "500m", "512Mi"),
    (16, "900m", "1Gi"),
    (12, "600m", "3Gi"),
    (12, "1200m", "2Gi"),
    (8, "1700m", "6Gi"),
    (8, "250m", "400Mi"),
    (3, "1", "4Gi"),
    (3, "350m", "700Mi"),
    (2, "2", "2Gi"),
    (1, "1500m", "5Gi"),
    (1, "400m", "1Gi"),
    (1, "100m", "256Mi"),
];

#[derive(clap::Args)]
pub struct Options {
    /// How long the churn lasts. The pool drifts after a third of it
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    /// How long each pod takes to be Ready
    #[arg(long, default_value_t = 20)]
    start_seconds: u32,
    /// Seeds the churn
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where the controller's log goes
    #[arg(long, value_name = "FILE", default_value = "controller.log")]
    log: PathBuf,
}

pub async fn run(options: Options) -> Result<()> {
    let bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    let identity = bed.install_chart().await?;
    let kubelets = bed.service_account("kubelets", &SimProvider::rules()).await?;
    let (catalog, path) = (manifests::catalog(), bed.folder().join("catalog.json"));
    std::fs::write(&path, &catalog)?;
    let catalog = Catalog::from_json(&catalog)?;
    let _kubelets = SimProvider::builder(catalog).start(kubelets.client()).await?;
    let mut command = replica::command(&identity, &kubelets)?;
    command.arg("--sim-kubelets=false").arg("--catalog").arg(path);
    let mut controller = Process::spawn(&command, &options.log)?;

    let mut pool = manifests::pool("main", 8);
    pool["spec"]["disruption"] = json!({"consolidateAfter": "30s"});
    let mut apps = apps(options.start_seconds);
    bed.apply_all(&[pool.clone(), manifests::daemon_set("agent"), manifests::urgent()]).await?;
    bed.apply_all(&apps).await?;
    all_ready(&bed, &apps).await?;
    let recorder = HarmRecorder::start(&bed).await?;

    let mut dice = fastrand::Rng::with_seed(options.seed);
    let (steps, mut done) = (options.minutes * 60 / STEP.as_secs(), BTreeMap::<_, u32>::new());
    for step in 1..=steps {
        if step == steps / 3 {
            pool = manifests::drifted(pool);
            bed.apply(&pool).await?;
        }
        let index = dice.usize(..apps.len());
        let (kind, object) = match dice.u8(..10) {
            0 | 1 => {
                let release = &mut apps[index]["spec"]["template"]["metadata"]["annotations"];
                release["release"] = step.to_string().into();
                ("rollouts", apps[index].clone())
            }
            2 | 3 => ("Jobs", job(&format!("job{step}"), "700m", dice.u32(30..=300))),
            _ => {
                apps[index]["spec"]["replicas"] = dice.usize(1..=APPS[index].0).into();
                ("scalings", apps[index].clone())
            }
        };
        bed.apply(&object).await?;
        *done.entry(kind).or_default() += 1;
        tokio::time::sleep(STEP).await;
        controller.check_running()?;
        let (claims, harm) = (bed.list::<NodeClaim>().await?, recorder.harm());
        let (nodes, drifted, evicted) = (claims.len(), outdated(&claims), harm.evicted.len());
        eprintln!("step {step} of {steps}: {nodes} nodes, {drifted} old, {evicted} evictions");
    }
    let pods = all_ready(&bed, &apps).await?;

    let (harm, claims) = (recorder.harm(), bed.list::<NodeClaim>().await?);
    let has_failed = |job: &&Job| job.status.as_ref().is_some_and(|it| it.failed > Some(0));
    let failed_jobs = bed.list::<Job>().await?.iter().filter(has_failed).count();
    println!("Churn: {done:?}, and one drift");
    println!("Nodes left: {}, of which {} have drifted", claims.len(), outdated(&claims));
    println!("Evictions: {}, of which {} came twice", harm.evicted.len(), harm.evicted_twice);
    println!("Deployments of several replicas on one node: {:?}", on_one_node(&pods));
    println!("Pods preempted: {:?}", harm.preempted);
    println!("Jobs' pods evicted: {:?}; Jobs with a failed pod: {failed_jobs}", harm.killed_jobs);
    println!("Deployments that had no Ready pod: {:?}", harm.outages());
    println!("Nodes closed while in service: {:?}", harm.closed);
    let harmed = harm.preempted.len() + harm.killed_jobs.len() + harm.outages().len();
    ensure!(harmed + harm.closed.len() + failed_jobs == 0, "harm was done");
    let mut refused = bed.forbidden()?;
    refused.retain(|request| request.user == identity.user());
    ensure!(refused.is_empty(), "the chart's role was refused: {refused:#?}");
    Ok(())
}

fn apps(start_seconds: u32) -> Vec<Value> {
    let app = |(index, (replicas, cpu, memory))| {
        let mut app = deployment(&format!("app{index}"), replicas, cpu, memory);
        // So that any gap in service is the autoscaler's doing.
        app["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 0}});
        let app = annotated(app, START_SECONDS_ANNOTATION, &start_seconds.to_string());
        if index == 0 { with(app, "priorityClassName", "urgent".into()) } else { app }
    };
    APPS.into_iter().enumerate().map(app).collect()
}

/// Waits until the Deployments have just their replicas, all Ready, and returns those.
async fn all_ready(bed: &Testbed, apps: &[Value]) -> Result<Vec<Pod>> {
    let is_replica = |pod: &Pod| pod.owner_references().iter().any(|it| it.kind == "ReplicaSet");
    let are_ready = |pods: &[Pod]| {
        let mut replicas = pods.iter().filter(|pod| is_replica(pod));
        replicas.clone().count() == manifests::replicas(apps) && replicas.all(is_ready)
    };
    let pods = bed.wait_for("every replica to be Ready", are_ready).await?;
    Ok(pods.into_iter().filter(is_replica).collect())
}

fn outdated(claims: &[NodeClaim]) -> usize {
    claims.iter().filter(|claim| !claim.labels().contains_key("release")).count()
}

fn on_one_node(pods: &[Pod]) -> Vec<&String> {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        nodes.entry(&pod.labels()["app"]).or_default().push(node);
    }
    nodes.retain(|_, nodes| nodes.len() > 1 && BTreeSet::from_iter(nodes.iter()).len() == 1);
    nodes.into_keys().collect()
}
