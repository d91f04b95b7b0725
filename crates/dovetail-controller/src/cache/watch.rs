//! List-then-watch, feeding the cache.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use dovetail_api::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use dovetail_kube::events::about;
use dovetail_kube::{Decoded, version, watch_config};
use dovetail_metrics::Counter;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use kube::ResourceExt;
use kube::core::error_boundary::InvalidObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::kinds::Cached;
use crate::Gate;
use crate::context::Context;

/// A page is decoded whole, and takes many times the memory of the records that are kept.
const PAGE_SIZE: u32 = 100;

static WATCH_ERRORS: Counter<1> =
    Counter::new("dovetail_watch_errors_total", "Lists and watches that failed.", ["kind"]);
static UNDECODABLE: Counter<1> =
    Counter::new("dovetail_undecodable_objects_total", "Objects that were unreadable.", ["kind"]);

/// Starts every watch, and returns once each has delivered its first list.
pub(crate) async fn start_watches(context: &Arc<Context>, tasks: &mut JoinSet<()>) {
    let mut listed = vec![
        start::<NodePool>(context, tasks),
        start::<NodeClaim>(context, tasks),
        start::<Node>(context, tasks),
        start::<Pod>(context, tasks),
        start::<DaemonSet>(context, tasks),
        start::<Deployment>(context, tasks),
        start::<ReplicaSet>(context, tasks),
        start::<StatefulSet>(context, tasks),
        start::<Namespace>(context, tasks),
        start::<PodDisruptionBudget>(context, tasks),
        start::<PersistentVolume>(context, tasks),
        start::<PersistentVolumeClaim>(context, tasks),
        start::<StorageClass>(context, tasks),
        start::<CSINode>(context, tasks),
        start::<VolumeAttachment>(context, tasks),
    ];
    if context.settings.policy.has(Gate::NodeOverlay) {
        listed.push(start::<NodeOverlay>(context, tasks));
    }
    if context.settings.policy.has(Gate::CapacityBuffer) {
        listed.push(start::<CapacityBuffer>(context, tasks));
    }
    futures::future::join_all(listed).await;
}

fn start<K: Cached>(context: &Arc<Context>, tasks: &mut JoinSet<()>) -> oneshot::Receiver<()> {
    let (listed, receiver) = oneshot::channel();
    context.cache().sync.fell_behind(&K::kind(&()));
    tasks.spawn(follow::<K>(context.clone(), listed));
    receiver
}

async fn follow<K: Cached>(context: Arc<Context>, listed: oneshot::Sender<()>) {
    let objects = context.api.all::<Decoded<K>>();
    let config = K::SELECTOR.into_iter().fold(watch_config().page_size(PAGE_SIZE), Config::labels);
    let mut events = pin!(watcher(objects, config).default_backoff());
    let (kind, mut listed) = (K::kind(&()), Some(listed));
    let key = |object: &Decoded<K>| -> Box<str> {
        [object.namespace().unwrap_or_default(), object.name_any()].join("/").into()
    };
    let update = |key: &str, new: Option<K>| {
        K::update(&context, &mut context.cache(), key.split_once('/').unwrap_or_default(), new);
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
                context.cache().sync.fell_behind(&kind);
                missing.extend(std::mem::take(&mut known));
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                newest = newest.max(version(&object));
                let key = key(&object);
                if let Some(object) = readable(&context, object) {
                    update(&key, Some(object));
                }
                missing.remove(&key);
                known.insert(key);
            }
            Ok(Event::Delete(object)) => {
                newest = newest.max(version(&object));
                update(&key(&object), None);
                known.remove(&key(&object));
            }
            Ok(Event::InitDone) => {
                listing = false;
                context.cache().sync.caught_up(&kind);
                std::mem::take(&mut missing).iter().for_each(|key| update(key, None));
                if let Some(listed) = listed.take() {
                    let _ = listed.send(());
                }
            }
            Err(error) => {
                context.registry.inc(&WATCH_ERRORS, [&kind]);
                tracing::warn!(%kind, %error, "watch interrupted");
            }
        }
        if !listing {
            context.api.record_cached::<K>(newest);
        }
    }
}

fn readable<K: Cached>(context: &Context, object: Decoded<K>) -> Option<K> {
    let subject = about(&object);
    let reject = |invalid: InvalidObject| {
        let (kind, error) = (K::kind(&()), &invalid.error);
        context.registry.inc(&UNDECODABLE, [&kind]);
        tracing::warn!(%kind, name = invalid.metadata.name, error, "cannot read an object");
        context.events.warning(subject, "Undecodable", format!("cannot be read: {error}"));
        K::reject(context, &mut context.cache(), invalid);
    };
    object.0.map_err(reject).ok()
}
