//! Leaving a cluster with none of Dovetail's marks.

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_kube::{Api, ApiError, Draft};
use dovetail_planner::annotations::{self, RELEASED_LABEL, restore};
use dovetail_planner::disruption::Marks;
use dovetail_planner::{nodeclaim, steering};
use futures::future::{join, join_all};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use tokio::time::{sleep, timeout};

use crate::context::Context;
use crate::error::{Error, report};
use crate::pods::patch_pod;

/// Kubelets write to their nodes all the time, so a write can lose a race.
const ROUNDS: usize = 10;
const SHUTDOWN_TIME: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Lifts every mark that steering or a move has left on nodes and pods, and returns the names of
/// those nodes.
///
/// A controller recovers them at start-up, so this is needed only when none will follow.
/// An administrator's cordon is never lifted.
pub async fn hand_back(client: Client) -> Result<Vec<String>, Error> {
    let (api, mut opened) = (Api::new(client), BTreeSet::new());
    for _ in 0..ROUNDS {
        let (nodes, pods) = join(lift_marks(&api, |_| true, &mut opened), reset_costs(&api)).await;
        match nodes.and_then(|nodes| Ok(nodes + pods?)) {
            Ok(0) => return Ok(opened.into_iter().collect()),
            Err(failure) if !failure.is_stale() => {
                return Err(Error::HandBack(failure.to_string()));
            }
            _ => {}
        }
    }
    Err(Error::HandBack("they keep being closed; is a controller still running?".into()))
}

/// Does the same as the controller stops. Deletion costs stay, as they take long to find.
pub(crate) async fn before_shutdown(context: &Context) {
    // Another controller's moves use the same taint, and a deleted claim's node is about to drain.
    let may_return = |node: &Node| {
        let claims = context.cache().claims.of_machine(nodeclaim::provider_id(node));
        claims.iter().any(|it| {
            context.serves(&it.spec.node_class_ref) && it.metadata.deletion_timestamp.is_none()
        })
    };
    let until_none_is_left = async {
        while let Err(error) = lift_marks(&context.api, may_return, &mut BTreeSet::new()).await {
            report("lifting marks", Err(error));
            sleep(RETRY_DELAY).await;
        }
    };
    if timeout(SHUTDOWN_TIME, until_none_is_left).await.is_err() {
        tracing::error!(
            "some marks may stay until the controller starts again, or hand-back is run"
        );
    }
}

/// Reads from the server, and returns how many objects had a mark.
async fn lift_marks(
    api: &Api,
    may_return: impl Fn(&Node) -> bool,
    opened: &mut BTreeSet<String>,
) -> Result<usize, ApiError> {
    let nodes = api.list::<Node>(&ListParams::default()).await?;
    let marked = nodes.into_iter().filter_map(|it| it.0.ok()).filter_map(|node| {
        let mut draft = Draft::of(&node);
        steering::open(&mut draft);
        if may_return(&node) {
            Marks::default().apply(&mut draft);
        }
        (*draft != node).then_some(draft)
    });
    let mut nodes: Vec<_> = marked.collect();
    opened.extend(nodes.iter().map(|node| node.name_any()));
    let writes = join_all(nodes.iter_mut().map(|node| node.write(api)));
    let (writes, pods) = join(writes, restore_pods(api)).await;
    writes.into_iter().collect::<Result<(), _>>()?;
    Ok(nodes.len() + pods?)
}

async fn restore_pods(api: &Api) -> Result<usize, ApiError> {
    let pods = api.list::<Pod>(&ListParams::default().labels(RELEASED_LABEL)).await?;
    patch_pods(api, pods.into_iter().filter_map(|it| it.0.ok()), restore).await
}

async fn reset_costs(api: &Api) -> Result<usize, ApiError> {
    let pods = api.find(annotations::has_lowered_deletion_cost).await?;
    patch_pods(api, pods.into_iter(), annotations::reset_deletion_cost).await
}

async fn patch_pods(
    api: &Api,
    pods: impl Iterator<Item = Pod>,
    change: fn(&mut Pod),
) -> Result<usize, ApiError> {
    let pods: Vec<_> = pods.filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect();
    let writes = join_all(pods.iter().map(|pod| patch_pod(api, pod, change))).await;
    writes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
    Ok(pods.len())
}
