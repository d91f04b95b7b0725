//! Watching a cluster, and adding what happens there to a file.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::recorder::Recorder;
use super::{Entry, KINDS, Line, OPENING, VERSION};

/// A recording that is cut off loses at most this much of its length.
const TICK: Duration = Duration::from_secs(10);

/// Why recording could not begin or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The file cannot be opened or written.
    #[error("cannot be written")]
    Write(#[from] io::Error),
    /// The file holds something else.
    #[error("exists, and is not a recording")]
    OtherFile,
    /// The cluster has refused to list or to watch a kind.
    #[error("cannot {0}")]
    Read(String, #[source] Box<kube::Error>),
}

/// Adds what happens in a cluster to the file at `path` until `stop` completes. It only lists and
/// watches. `warn` is told when a watch is interrupted, after which that resumes.
pub async fn record(
    client: Client,
    path: &Path,
    stop: impl Future<Output = ()>,
    mut warn: impl FnMut(String),
) -> Result<(), RecordError> {
    let mut watches = Vec::new();
    for (resource, api) in served(client.clone()).await? {
        let events = watcher(api, watcher::Config::default()).default_backoff();
        watches.push(events.map(move |event| (resource.clone(), event)).boxed());
    }
    let (mut file, mut recorder) = (open(path)?, Recorder::default());
    let (mut events, mut stop) = (stream::select_all(watches), pin!(stop));
    // A tick says that nothing has been missed, so it takes a cluster that still answers.
    let mut ticks = pin!(stream::repeat(Api::<Node>::all(client)).then(|nodes| async move {
        sleep(TICK).await;
        timeout(TICK, nodes.list_metadata(&ListParams::default().limit(1))).await
    }));
    let mut listing = HashSet::new();
    append(&mut file, vec![Entry::Start { version: VERSION }])?;
    loop {
        let entries = tokio::select! {
            () = &mut stop => return Ok(append(&mut file, vec![Entry::Tick])?),
            Some(reply) = ticks.next() => Vec::from_iter(matches!(reply, Ok(Ok(_))).then_some(Entry::Tick)),
            Some((ApiResource { api_version, kind, plural, .. }, event)) = events.next() => match event {
                // This precedes each attempt at a list, even one that fails.
                Ok(Event::Init) => {
                    listing.insert(kind);
                    continue;
                }
                Ok(event) if listing.remove(&kind) => [Event::Init, as_json(event)]
                    .map(|event| recorder.observe(&api_version, &kind, event))
                    .concat(),
                Ok(event) => recorder.observe(&api_version, &kind, as_json(event)),
                Err(watcher::Error::WatchStartFailed(error)) if is_forbidden(&error) => {
                    return Err(RecordError::Read(format!("watch {plural}"), error.into()));
                }
                Err(error) => {
                    warn(format!("the watch of {plural} was interrupted: {error}"));
                    continue;
                }
            },
        };
        append(&mut file, entries)?;
    }
}

/// The kinds that the cluster has. One without Karpenter's CRDs is recorded all the same.
async fn served(client: Client) -> Result<Vec<(ApiResource, Api<DynamicObject>)>, RecordError> {
    let mut served = Vec::new();
    for [group, version, kind, plural] in KINDS {
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let resource = ApiResource::from_gvk_with_plural(&gvk, plural);
        let api = Api::all_with(client.clone(), &resource);
        match api.list_metadata(&ListParams::default().limit(1)).await {
            Ok(_) => served.push((resource, api)),
            Err(kube::Error::Api(status)) if status.code == 404 && group.contains('.') => {}
            Err(error) => return Err(RecordError::Read(format!("list {plural}"), error.into())),
        }
    }
    Ok(served)
}

fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_forbidden())
}

fn open(path: &Path) -> Result<File, RecordError> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let mut opening = Vec::new();
    Read::take(&file, OPENING.len() as u64).read_to_end(&mut opening)?;
    if opening == OPENING.as_bytes() {
        // The last line may have been cut short.
        file.write_all(b"\n")?;
    } else if !opening.is_empty() {
        return Err(RecordError::OtherFile);
    }
    Ok(file)
}

fn append(file: &mut File, entries: Vec<Entry>) -> io::Result<()> {
    let (at, mut lines) = (Timestamp::now().as_second(), Vec::new());
    for entry in entries {
        serde_json::to_writer(&mut lines, &Line { entry, at })?;
        lines.push(b'\n');
    }
    file.write_all(&lines)
}

fn as_json(event: Event<DynamicObject>) -> Event<Value> {
    match event {
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
        Event::InitApply(object) | Event::Apply(object) => Event::Apply(json!(object)),
        Event::Delete(object) => Event::Delete(json!(object)),
    }
}
