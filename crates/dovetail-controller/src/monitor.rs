//! A running controller, as probes and Prometheus see it.

use std::sync::Arc;

use crate::context::Context;
use crate::metrics;

/// Answers questions about a [`Controller`](crate::Controller) while it runs.
#[derive(Clone)]
pub struct Monitor(pub(crate) Arc<Context>);

impl Monitor {
    /// Whether it has read the whole cluster, and so could lead. A standby is ready too.
    pub fn is_ready(&self) -> bool {
        self.0.cache().sync.has_listed()
    }

    /// Every metric of its registry, in Prometheus's text format.
    pub async fn metrics(&self) -> String {
        metrics::scrape(self.0.clone()).await
    }
}
