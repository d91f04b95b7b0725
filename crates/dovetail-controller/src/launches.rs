//! The one way in which NodeClaims are created: in turns, on a full view, and within the caps.

mod caps;

use std::time::Duration;

use dovetail_api::NodeClaim;
use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use futures::future::join_all;
use jiff::Timestamp;
use kube::api::{ListParams, PostParams};
use tokio::sync::MutexGuard;

pub use self::caps::Caps;
use self::caps::{Cap, Headroom};
use crate::context::Context;
use crate::error::Failure;
use crate::events::about;
use crate::prices::Prices;
use crate::{clock, metrics};

const RATE_WINDOW: Duration = Duration::from_mins(1);

static CAPPED: Counter<1> = Counter::new(
    "dovetail_capped_launches_total",
    "Planned nodes that a cluster-wide cap held back.",
    ["cap"],
);

/// What those who create claims must know of each other.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Whether the cache is known to show every claim, those of an earlier leader included.
    is_cached: bool,
    /// When claims were lately asked for. Until the first turn, only the claims themselves know.
    recent: Option<Vec<Timestamp>>,
}

/// The sole right to create claims. Hold it from reading the state until they are created.
pub(crate) struct Turn<'a, P> {
    context: &'a Context<P>,
    ledger: MutexGuard<'a, Ledger>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotCreated {
    #[error(transparent)]
    Capped(#[from] Cap),
    #[error(transparent)]
    Failed(#[from] Failure),
}

/// Waits for the turn, and until the cache shows every claim, so that nothing is bought twice.
///
/// It asks the server what exists, which also covers a creation whose reply was lost.
pub(crate) async fn turn<P>(context: &Context<P>) -> Result<Turn<'_, P>, Failure> {
    let (api, mut ledger) = (&context.api, context.ledger.lock().await);
    while !ledger.is_cached {
        let newest = api.newest::<NodeClaim>(&ListParams::default()).await?;
        ledger.is_cached = api.await_cache::<NodeClaim>(newest).await;
    }
    Ok(Turn { context, ledger })
}

impl Ledger {
    /// Says that claims have been edited in a way that the next turn must see.
    pub fn expect_changes(&mut self) {
        self.is_cached = false;
    }
}

impl<P: Provider> Turn<'_, P> {
    /// Says that claims are being edited in a way that the next turn must see.
    pub fn expect_changes(&mut self) {
        self.ledger.expect_changes();
    }

    /// Creates as many of the claims as the caps allow. `reason` is for metrics.
    pub async fn create(
        &mut self,
        claims: Vec<NodeClaim>,
        reason: &str,
    ) -> Vec<Result<NodeClaim, NotCreated>> {
        let admitted = self.admit(claims).await;
        self.send(admitted, reason).await
    }

    /// Creates all of the claims, or none if a cap refuses one.
    pub async fn create_all(
        &mut self,
        claims: Vec<NodeClaim>,
        reason: &str,
    ) -> Vec<Result<NodeClaim, NotCreated>> {
        let mut admitted = self.admit(claims).await;
        if admitted.iter().any(Result::is_err) {
            admitted.retain(Result::is_err);
        }
        self.send(admitted, reason).await
    }

    async fn admit(&mut self, claims: Vec<NodeClaim>) -> Vec<Result<NodeClaim, Cap>> {
        let context = self.context;
        if context.settings.caps == Caps::default() || claims.is_empty() {
            return claims.into_iter().map(Ok).collect();
        }
        let prices = Prices::read(context).await;
        let mut existing = context.state().claims.all();
        existing.retain(|claim| context.serves(&claim.spec.node_class_ref));
        let recent = self.ledger.recent.get_or_insert_with(|| {
            let created = existing.iter().filter_map(|c| c.metadata.creation_timestamp.as_ref());
            created.map(|time| time.0).collect()
        });
        recent.retain(|time| clock::seconds_since(*time) < RATE_WINDOW.as_secs_f64());

        let mut headroom = Headroom::new(context.settings.caps, &existing, recent.len(), &prices);
        let admit = |claim: NodeClaim| {
            let pool = context.state().pool_of(&claim);
            headroom.admit(claim).inspect_err(|cap| {
                CAPPED.inc([cap.label()]);
                if let Some(pool) = pool {
                    context.events.warning(about(&*pool), "CapReached", cap.to_string());
                }
            })
        };
        claims.into_iter().map(admit).collect()
    }

    async fn send(
        &mut self,
        claims: Vec<Result<NodeClaim, Cap>>,
        reason: &str,
    ) -> Vec<Result<NodeClaim, NotCreated>> {
        let (context, count) = (self.context, claims.iter().flatten().count());
        self.ledger.is_cached &= count == 0;
        let create = |claim: Result<_, Cap>| async { Ok(post(context, &claim?, reason).await?) };
        let outcomes = join_all(claims.into_iter().map(create)).await;
        if let Some(recent) = &mut self.ledger.recent {
            recent.extend(std::iter::repeat_n(clock::now(), count));
        }
        outcomes
    }
}

async fn post<P: Provider>(
    context: &Context<P>,
    claim: &NodeClaim,
    reason: &str,
) -> Result<NodeClaim, Failure> {
    let claims = context.api.all::<NodeClaim>();
    let created = context.api.call(claims.create(&PostParams::default(), claim)).await;
    let pool = context.state().pool_of(claim);
    match (&created, pool) {
        (Ok(claim), _) => metrics::created(claim, reason),
        (Err(error), Some(pool)) => {
            context.events.warning(about(&*pool), "FailedCreate", format!("no NodeClaim: {error}"));
        }
        (Err(_), None) => {}
    }
    created
}
