//! Work that looks at the whole cluster at once.

mod buffers;
mod disruption;
mod garbage;
mod interruption;
mod overlays;
mod pool_status;
mod provisioning;
mod repair;
mod shadow;
mod static_pools;
mod steering;

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::Gate;
use crate::context::Context;

pub(crate) fn start(context: &Arc<Context>, tasks: &mut JoinSet<()>) {
    tasks.spawn(run_provider(context.clone()));
    tasks.spawn(pool_status::run(context.clone()));
    tasks.spawn(provisioning::run(context.clone()));
    tasks.spawn(steering::run(context.clone()));
    tasks.spawn(disruption::run(context.clone()));
    tasks.spawn(disruption::execute(context.clone()));
    tasks.spawn(garbage::run(context.clone()));
    tasks.spawn(interruption::run(context.clone()));
    for gate in &context.settings.policy.gates {
        match gate {
            Gate::CapacityBuffer => tasks.spawn(buffers::run(context.clone())),
            Gate::NodeOverlay => tasks.spawn(overlays::run(context.clone())),
            Gate::NodeRepair => tasks.spawn(repair::run(context.clone())),
            Gate::StaticCapacity => tasks.spawn(static_pools::run(context.clone())),
            _ => continue,
        };
    }
}

/// Starts the loops that only report.
pub(crate) fn start_shadow(context: &Arc<Context>, tasks: &mut JoinSet<()>) {
    tasks.spawn(run_provider(context.clone()));
    tasks.spawn(buffers::run(context.clone()));
    tasks.spawn(shadow::launches(context.clone()));
    tasks.spawn(shadow::moves(context.clone()));
}

async fn run_provider(context: Arc<Context>) {
    context.cloud.run(context.settings.shadow).await;
}
