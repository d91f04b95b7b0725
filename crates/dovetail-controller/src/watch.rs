//! List-then-watch, feeding the shared state.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use dovetail_cloud::Provider;
use dovetail_metrics::Counter;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use kube::ResourceExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::Gate;
use crate::api::version;
use crate::context::Context;
use crate::decoding::Decoded;
use crate::events::about;
use crate::state::Cached;

/// A page is decoded whole, and takes many times the memory of the records that are kept.
const PAGE_SIZE: u32 = 100;

static WATCH_ERRORS: Counter<1> =
    Counter::new("dovetail_watch_errors_total", "Lists and watches that failed.", ["kind"]);
static UNDECODABLE: Counter<1> =
    Counter::new("dovetail_undecodable_objects_total", "Objects that were unreadable.", ["kind"]);

/// Starts every watch, and returns once each has delivered its first list.
pub(crate) async fn start_all<P: Provider>(context: &Arc<Context<P>>, tasks: &mut JoinSet<()>) {
    let mut listed = vec![
        start::<NodePool, P>(context, tasks),
        start::<NodeClaim, P>(context, tasks),
        start::<Node, P>(context, tasks),
        start::<Pod, P>(context, tasks),
        start::<DaemonSet, P>(context, tasks),
        start::<Deployment, P>(context, tasks),
        start::<StatefulSet, P>(context, tasks),
        start::<Namespace, P>(context, tasks),
        start::<PodDisruptionBudget, P>(context, tasks),
        start::<PersistentVolume, P>(context, tasks),
        start::<PersistentVolumeClaim, P>(context, tasks),
        start::<StorageClass, P>(context, tasks),
        start::<CSINode, P>(context, tasks),
        start::<VolumeAttachment, P>(context, tasks),
    ];
    if context.settings.has(Gate::NodeOverlay) {
        listed.push(start::<NodeOverlay, P>(context, tasks));
    }
    if context.settings.has(Gate::CapacityBuffer) {
        listed.push(start::<CapacityBuffer, P>(context, tasks));
    }
    futures::future::join_all(listed).await;
}

fn start<K: Cached, P: Provider>(
    context: &Arc<Context<P>>,
    tasks: &mut JoinSet<()>,
) -> oneshot::Receiver<()> {
    let (listed, receiver) = oneshot::channel();
    context.state().sync.fell_behind(&K::kind(&()));
    tasks.spawn(follow::<K, P>(context.clone(), listed));
    receiver
}

async fn follow<K: Cached, P: Provider>(context: Arc<Context<P>>, listed: oneshot::Sender<()>) {
    let objects = context.api.all::<Decoded<K>>();
    let mut events =
        pin!(watcher(objects, watcher::Config::default().page_size(PAGE_SIZE)).default_backoff());
    let (kind, mut listed) = (K::kind(&()), Some(listed));
    let key = |object: &Decoded<K>| -> Box<str> {
        [object.namespace().unwrap_or_default(), object.name_any()].join("/").into()
    };
    let forget = |key: &str| {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        K::forget(&mut context.state(), namespace, name);
    };
    let mut known = HashSet::new();
    // During a list: the objects that were known before it and have not appeared in it yet.
    let mut missing = HashSet::<Box<str>>::new();
    let mut listing = true;
    let mut newest = 0;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                listing = true;
                context.state().sync.fell_behind(&kind);
                missing.extend(std::mem::take(&mut known));
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                newest = newest.max(version(&object));
                missing.remove(&key(&object));
                known.insert(key(&object));
                store(&context, object);
            }
            Ok(Event::Delete(object)) => {
                newest = newest.max(version(&object));
                forget(&key(&object));
                known.remove(&key(&object));
            }
            Ok(Event::InitDone) => {
                listing = false;
                context.state().sync.caught_up(&kind);
                std::mem::take(&mut missing).iter().for_each(|key| forget(key));
                if let Some(listed) = listed.take() {
                    let _ = listed.send(());
                }
            }
            Err(error) => {
                WATCH_ERRORS.inc([&kind]);
                tracing::warn!(%kind, %error, "watch interrupted");
            }
        }
        if !listing {
            context.api.record_cached::<K>(newest);
        }
    }
}

fn store<K: Cached, P: Provider>(context: &Context<P>, object: Decoded<K>) {
    let subject = about(&object);
    match object.0 {
        Ok(object) => object.store(&mut context.state()),
        Err(invalid) => {
            let (kind, error) = (K::kind(&()), &invalid.error);
            UNDECODABLE.inc([&kind]);
            tracing::warn!(%kind, name = invalid.metadata.name, error, "cannot read an object");
            context.events.warning(subject, "Undecodable", format!("cannot be read: {error}"));
            K::reject(&mut context.state(), invalid);
        }
    }
}
