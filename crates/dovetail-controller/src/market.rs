//! What each pool can launch now, and at what price.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::{NodeOverlay, NodePool};
use dovetail_cloud::{Catalog, ClassState, Provider};
use dovetail_planner::pricing::PoolCatalogs;
use dovetail_solver::InstanceType;
use kube::ResourceExt;

use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::report;
use crate::events::about;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// The market as it was last worked out, and from what.
#[derive(Default)]
pub(crate) struct Memo {
    catalogs: Vec<(Arc<NodePool>, Catalog)>,
    overlays: Vec<Arc<NodeOverlay>>,
    market: Arc<PoolCatalogs>,
}

/// A pool whose class is not ready or fails to answer is left out, and the rest go on.
pub(crate) async fn read<P: Provider>(context: &Context<P>) -> Arc<PoolCatalogs> {
    let pools: Vec<_> = context.state().pools.values().flatten().cloned().collect();
    let mut catalogs = Vec::new();
    for pool in pools {
        let class = pool.spec.as_ref().map(|spec| &spec.template.spec.node_class_ref);
        let Some(class) = class.filter(|class| context.serves(class)) else { continue };
        if context.provider.class_state(&class.name).await == ClassState::Ready {
            match context.provider.catalog(&class.name).await {
                Ok(catalog) => catalogs.push((pool, catalog)),
                Err(error) => {
                    context.events.warning(about(&*pool), error.reason(), error.to_string())
                }
            }
        }
    }
    let state = &mut *context.state();
    let overlays: Vec<_> = state.overlays.values().cloned().collect();
    if !state.market.is_of(&catalogs, &overlays) {
        let market = PoolCatalogs::new(
            catalogs.iter().map(|(pool, catalog)| (&**pool, catalog)),
            overlays.iter().map(Arc::as_ref),
            context.settings.node_fee,
            &context.provider.label_rules(),
        );
        state.market = Memo { catalogs, overlays, market: Arc::new(market) };
    }
    Arc::clone(&state.market.market)
}

pub(crate) async fn instance_types<P: Provider>(
    context: &Context<P>,
) -> BTreeMap<String, Arc<[InstanceType]>> {
    read(context).await.instance_types().clone()
}

impl Memo {
    fn is_of(&self, catalogs: &[(Arc<NodePool>, Catalog)], overlays: &[Arc<NodeOverlay>]) -> bool {
        fn pool((pool, catalog): &(Arc<NodePool>, Catalog)) -> impl PartialEq {
            (&pool.metadata.name, &pool.spec, catalog.instance_types().as_ptr())
        }
        fn overlay(overlay: &Arc<NodeOverlay>) -> impl PartialEq {
            (&overlay.metadata.name, &overlay.spec)
        }
        self.catalogs.iter().map(pool).eq(catalogs.iter().map(pool))
            && self.overlays.iter().map(overlay).eq(overlays.iter().map(overlay))
    }
}

/// Keeps each overlay's status true to what plans make of it.
pub(crate) async fn report_overlays<P: Provider>(context: Arc<Context<P>>) {
    loop {
        // Read first, so that a verdict is never written on a newer spec than it was made for.
        let overlays: Vec<_> = context.state().overlays.values().cloned().collect();
        let market = read(&context).await;
        for stored in overlays {
            let mut overlay = Draft::of(&*stored);
            market.report(&mut overlay, clock::now());
            let saved = overlay.save(&context.api).await;
            let saved = saved.map(|()| context.events.transitions(&*stored, &*overlay));
            report(&format!("updating NodeOverlay {}", stored.name_any()), saved);
        }
        tokio::time::sleep(REPORT_INTERVAL).await;
    }
}
