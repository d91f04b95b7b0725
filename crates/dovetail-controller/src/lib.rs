#![doc = include_str!("../README.md")]

mod api;
mod buffers;
mod claims;
mod clock;
mod cloud;
mod context;
mod decoding;
mod disruption;
mod draft;
mod drift;
mod election;
mod error;
mod events;
mod expiry;
mod fence;
mod garbage;
mod hand_back;
mod interruption;
mod launches;
mod market;
mod metrics;
mod monitor;
mod permissions;
mod pools;
mod prices;
mod provisioning;
mod repair;
mod replicas;
mod retry;
mod settings;
mod shadow;
#[cfg(test)]
mod simulation;
mod state;
mod steering;
mod tagging;
mod throttle;
mod transport;
mod watch;

use std::pin::pin;
use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeOverlay, NodePool};
use dovetail_cloud::Provider;
use futures::StreamExt;
use kube::api::ListParams;
use tokio::task::JoinSet;

use crate::api::{Api, Kind};
use crate::cloud::Guarded;
use crate::context::{Context, Inboxes};
use crate::election::Elector;
pub use crate::error::Error;
use crate::fence::Fence;
pub use crate::hand_back::hand_back;
pub use crate::launches::Caps;
pub use crate::monitor::Monitor;
pub use crate::permissions::permissions;
pub use crate::settings::Settings;
pub use dovetail_planner::config::Gate;
pub use dovetail_planner::disruption::Safety;

/// Launches nodes for pending pods, and looks after them until they are gone.
pub struct Controller<P> {
    context: Arc<Context<Guarded<P>>>,
    inboxes: Inboxes,
    elector: Option<Elector>,
}

impl<P: Provider> Controller<P> {
    /// A controller for the cluster at `config`, whose user needs [`permissions`].
    ///
    /// Call it inside a Tokio runtime.
    pub fn new(
        mut config: kube::Config,
        provider: Arc<P>,
        settings: Settings,
    ) -> Result<Self, Error> {
        // The client would otherwise sit on a 429, which is how a disruption budget says no.
        config.default_retry = false;
        let client = kube::Client::try_from(config).map_err(Error::Connect)?;
        Ok(Self::with_client(client, provider, settings))
    }

    fn with_client(client: kube::Client, provider: Arc<P>, settings: Settings) -> Self {
        let fence = Fence::default();
        let mut elector = None;
        match settings.election.clone() {
            _ if settings.shadow => {}
            Some(election) => elector = Some(Elector::new(client.clone(), election, fence.clone())),
            None => fence.open(),
        }
        let client = transport::guard(client, fence.clone(), &settings);
        let provider = Arc::new(Guarded::new(provider, fence, settings.shadow));
        let (context, inboxes) = Context::new(client, provider, settings);
        Self { context: Arc::new(context), inboxes, elector }
    }

    /// A handle for probes and metrics.
    pub fn monitor(&self) -> Monitor<P> {
        Monitor(self.context.clone())
    }

    /// Runs until `shutdown` completes, then lifts the marks of steering and of moves, and gives up
    /// the Lease.
    ///
    /// Dropping the future stops all writes at once, and the next controller carries on from there.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { context, mut inboxes, mut elector } = self;
        let mut shutdown = pin!(shutdown);
        let mut tasks = JoinSet::new();
        tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            // A standby has no use for these, and a new leader looks at every claim.
            _ = inboxes.claims.by_ref().count() => {}
            outcome = stand_by(&context, elector.as_mut(), &mut tasks) => outcome?,
        }
        let leading = lead(&context, inboxes, tasks, shutdown);
        let Some(mut elector) = elector else { return leading.await };
        let outcome = tokio::select! {
            biased;
            () = elector.keep() => return Err(Error::LostLease),
            outcome = leading => outcome,
        };
        elector.release().await;
        outcome
    }
}

/// Fills the caches, and returns when it is this controller's turn to act.
async fn stand_by<P: Provider>(
    context: &Arc<Context<P>>,
    elector: Option<&mut Elector>,
    tasks: &mut JoinSet<()>,
) -> Result<(), Error> {
    expect_crd::<NodePool>(&context.api).await?;
    if context.settings.has(Gate::NodeOverlay) {
        expect_crd::<NodeOverlay>(&context.api).await?;
    }
    if context.settings.has(Gate::CapacityBuffer) {
        expect_crd::<CapacityBuffer>(&context.api).await?;
    }
    watch::start_all(context, tasks).await;
    tracing::info!("watching the cluster");
    if let Some(elector) = elector {
        tokio::select! {
            biased;
            error = first_to_end(tasks) => return Err(error),
            () = elector.acquire() => {}
        }
    }
    if context.settings.shadow {
        let provider = context.provider.clone();
        tasks.spawn(async move { provider.run().await });
        tasks.spawn(buffers::run(context.clone()));
        tasks.spawn(shadow::launches(context.clone()));
        tasks.spawn(shadow::moves(context.clone()));
        return Err(first_to_end(tasks).await);
    }
    Ok(())
}

async fn expect_crd<K: Kind>(api: &Api) -> Result<(), Error> {
    match api.all::<K>().list_metadata(&ListParams::default().limit(1)).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if status.code == 404 => {
            Err(Error::MissingCrd(K::kind(&()).into()))
        }
        Err(error) => Err(Error::Connect(error)),
    }
}

/// Starts every task that writes, and ends them all at shutdown.
async fn lead<P: Provider>(
    context: &Arc<Context<P>>,
    inboxes: Inboxes,
    mut tasks: JoinSet<()>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    context.state().leads = true;
    let provider = context.provider.clone();
    tasks.spawn(async move { provider.run().await });
    tasks.spawn(events::publish(context.api.clone(), inboxes.events));
    tasks.spawn(pools::run(context.clone()));
    tasks.spawn(claims::run(context.clone(), inboxes.claims));
    tasks.spawn(provisioning::run(context.clone()));
    tasks.spawn(steering::run(context.clone()));
    tasks.spawn(drift::run(context.clone()));
    tasks.spawn(expiry::run(context.clone()));
    tasks.spawn(disruption::run(context.clone()));
    tasks.spawn(disruption::execute(context.clone()));
    tasks.spawn(garbage::run(context.clone()));
    tasks.spawn(interruption::run(context.clone()));
    tasks.spawn(tagging::run(context.clone()));
    if context.settings.has(Gate::CapacityBuffer) {
        tasks.spawn(buffers::run(context.clone()));
    }
    if context.settings.has(Gate::NodeOverlay) {
        tasks.spawn(market::report_overlays(context.clone()));
    }
    if context.settings.has(Gate::NodeRepair) {
        tasks.spawn(repair::run(context.clone()));
    }
    if context.settings.has(Gate::StaticCapacity) {
        tasks.spawn(replicas::run(context.clone()));
    }
    let outcome = tokio::select! {
        biased;
        () = shutdown => Ok(()),
        error = first_to_end(&mut tasks) => Err(error),
    };
    tasks.shutdown().await;
    hand_back::before_shutdown(context).await;
    outcome
}

async fn first_to_end(tasks: &mut JoinSet<()>) -> Error {
    let ended = tasks.join_next().await.and_then(Result::err);
    Error::TaskEnded(ended.map_or_else(|| "it returned".into(), |error| error.to_string()))
}
