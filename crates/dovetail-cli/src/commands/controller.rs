//! `dovetail controller`: runs the autoscaler against a cluster.

#[cfg(feature = "aws")]
pub(super) mod aws;
mod endpoints;
mod logging;
mod price_list;
mod tuning;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Context;
use clap::ValueEnum;
use dovetail_cloud::Provider;
use dovetail_controller::Controller;
use dovetail_sim::SimProvider;

use self::price_list::PriceList;
use crate::connection::Connection;
use crate::features::{Features, Switch};

pub const EXAMPLES: &str = "\
Examples:
  CLUSTER_NAME=prod AWS_REGION=eu-west-1 dovetail controller
  CLUSTER_NAME=prod dovetail controller --shadow    # only report, beside Karpenter
  dovetail controller --provider sim --context test # simulated machines";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where machines come from
    #[arg(long, env, value_enum, default_value_t = ProviderName::Aws)]
    provider: ProviderName,

    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    tuning: tuning::Flags,

    #[command(flatten)]
    features: Features,

    /// Karpenter's switch for Go's profiles, which is read so as to be refused.
    #[arg(long, env, switch = false, hide = true)]
    enable_profiling: bool,

    /// Instance types and prices to simulate [default: the built-in EC2 catalog]
    #[arg(long, env, value_name = "FILE", help_heading = SIM_HEADING)]
    catalog: Option<PathBuf>,

    /// The kubeconfig of the simulated kubelets [default: the controller's own]
    #[arg(long, env, value_name = "FILE", help_heading = SIM_HEADING)]
    sim_kubeconfig: Option<PathBuf>,

    /// Play the machines' kubelets. Of several replicas, only one process should
    #[arg(long, env, switch = true, help_heading = SIM_HEADING)]
    sim_kubelets: bool,

    #[command(flatten)]
    logging: logging::Flags,

    #[command(flatten)]
    endpoints: endpoints::Flags,

    #[cfg(feature = "aws")]
    #[command(flatten)]
    aws: aws::Flags,
}

const SIM_HEADING: &str = "With --provider sim";

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ProviderName {
    /// EC2 instances
    Aws,
    /// Simulated machines, for a cluster with no real nodes
    Sim,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.features.refuse_unsupported()?;
    anyhow::ensure!(
        !args.enable_profiling,
        "ENABLE_PROFILING=true: there are no profiles to serve"
    );
    args.logging.start()?;
    // By default freed pages go back at a later allocation, which a quiet controller seldom makes.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().worker_threads(args.tuning.threads());
    let runtime = builder.build().context("cannot start the runtime")?;
    let outcome = runtime.block_on(async {
        match args.provider {
            ProviderName::Aws => run_on_aws(&args).await,
            ProviderName::Sim => run_simulated(&args).await,
        }
    });
    // A plan that is still being made is of no more use.
    runtime.shutdown_background();
    match &outcome {
        Ok(()) => tracing::info!("stopped"),
        Err(error) => tracing::error!(error = format!("{error:#}"), "failed"),
    }
    outcome
}

#[cfg(feature = "aws")]
async fn run_on_aws(args: &Args) -> anyhow::Result<()> {
    anyhow::ensure!(
        args.catalog.is_none() && args.sim_kubeconfig.is_none(),
        "--catalog and --sim-kubeconfig are only for --provider sim"
    );
    let mut settings = args.aws.settings(&args.connection, &args.features)?;
    settings.read_only = args.tuning.shadow;
    let config = args.connection.config().await?;
    serve(args, &config, aws::connect(&config, settings)).await
}

#[cfg(not(feature = "aws"))]
async fn run_on_aws(_args: &Args) -> anyhow::Result<()> {
    anyhow::bail!(
        "this build has no AWS provider; build with --features aws, or try --provider sim"
    )
}

async fn run_simulated(args: &Args) -> anyhow::Result<()> {
    let catalog = crate::catalog::load(args.catalog.as_deref())?;
    let config = args.connection.config().await?;
    if args.tuning.shadow {
        return serve(args, &config, async { Ok(PriceList(catalog)) }).await;
    }
    let kubelets = match &args.sim_kubeconfig {
        Some(path) => Connection { kubeconfig: Some(path.clone()), context: None }.config().await?,
        None => config.clone(),
    };
    let builder = SimProvider::builder(catalog)
        .with_kubelets(args.sim_kubelets)
        .with_label_rules(dovetail_aws::label_rules());
    serve(args, &config, async { Ok(builder.start(kubelets.try_into()?).await?) }).await
}

async fn serve<P: Provider>(
    args: &Args,
    config: &kube::Config,
    connect: impl Future<Output = anyhow::Result<P>>,
) -> anyhow::Result<()> {
    let mut shutdown = pin!(crate::signals::shutdown().context("cannot listen for signals")?);
    let subject = args.endpoints.serve().await?;
    let provider = tokio::select! {
        () = &mut shutdown => return Ok(()),
        provider = connect => Arc::new(provider?),
    };
    let settings = args.tuning.settings(config, &args.features);
    let controller = Controller::new(config.clone(), provider, settings)?;
    subject.get_or_init(|| controller.monitor());
    Ok(controller.run(shutdown).await?)
}
