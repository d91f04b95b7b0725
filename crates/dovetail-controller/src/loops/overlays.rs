//! Keeping each NodeOverlay's status true to what plans make of it.

use std::sync::Arc;
use std::time::Duration;

use dovetail_kube::Draft;
use kube::ResourceExt;

use crate::catalogs;
use crate::context::Context;
use crate::error::report;

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) async fn run(context: Arc<Context>) {
    loop {
        // Read first, so that a verdict is never written on a newer spec than it was made for.
        let overlays: Vec<_> = context.cache().overlays.values().cloned().collect();
        let catalogs = catalogs::read(&context).await;
        for stored in overlays {
            let mut overlay = Draft::of(&*stored);
            catalogs.report(&mut overlay, context.now());
            let saved = overlay.save(&context.api).await;
            let saved = saved.map(|()| context.events.transitions(&*stored, &*overlay));
            report(&format!("updating NodeOverlay {}", stored.name_any()), saved);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
