//! Acting on the cloud's warnings that machines are about to be lost.

use std::sync::Arc;

use dovetail_api::NodeClaim;
use dovetail_cloud::{Notice, NoticeKind, Response};
use dovetail_kube::ApiError;
use dovetail_kube::events::about;
use futures::StreamExt;

use crate::context::Context;
use crate::error::report;
use crate::metrics;

pub(super) async fn run(context: Arc<Context>) {
    let handle = |notice| async { report("handling a notice", handle(&context, notice).await) };
    context.cloud.notices().for_each_concurrent(None, handle).await;
}

/// A notice that fails is dropped unacknowledged, and so comes again.
async fn handle(context: &Context, notice: Notice) -> Result<(), ApiError> {
    let claims = context.cache().claims.of_machine(Some(&notice.provider_id));
    for claim in claims.iter().filter(|claim| context.serves(&claim.spec.node_class_ref)) {
        respond(context, claim, notice.kind).await?;
    }
    notice.acknowledge();
    Ok(())
}

async fn respond(context: &Context, claim: &NodeClaim, kind: NoticeKind) -> Result<(), ApiError> {
    let node = context.cache().node_of(claim);
    let announce = |reason, message| {
        for subject in node.iter().map(|node| about(&**node)).chain([about(claim)]) {
            context.events.warning(subject, reason, message);
        }
    };
    announce(kind.reason(), "the cloud has sent a notice about the machine");
    if kind.response() == Response::Report {
        return Ok(());
    }
    if kind.response() == Response::DrainNow {
        context.skip_drain(claim).await?;
    }
    if claim.metadata.deletion_timestamp.is_none() {
        announce("TerminatingOnInterruption", "the node is being drained ahead of its loss");
        context.delete_claim(claim, kind.reason()).await?;
        metrics::disrupted(context, claim, metric_reason(kind));
    }
    Ok(())
}

fn metric_reason(kind: NoticeKind) -> &'static str {
    match kind {
        NoticeKind::SpotInterruption => "spot_interrupted",
        NoticeKind::ScheduledChange => "scheduled_change",
        NoticeKind::Stopping => "instance_stopped",
        NoticeKind::Terminating => "instance_terminated",
        NoticeKind::ReservationInterruption => "capacity_reservation_interrupted",
        _ => "instance_status",
    }
}
