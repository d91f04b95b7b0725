//! Kubernetes events, sent in the background and never at the cost of real work.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use dovetail_api::Conditioned;
use dovetail_planner::cluster::PodRecord;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::Instant;

use crate::api::{Api, Kind};
use crate::clock;
use crate::context::lock;
use crate::error::report;

/// Dashboards and alerts select events by this source.
const SOURCE: &str = "karpenter";
const QUEUE_LENGTH: usize = 4096;
const REPEAT_INTERVAL: Duration = Duration::from_mins(2);
const MAX_MESSAGE_CHARS: usize = 2048;

pub(crate) struct Events {
    queue: Sender<Event>,
    recent: Mutex<Recent>,
}

/// When each event was last sent, by object, reason and message.
struct Recent {
    sent: HashMap<(Option<String>, String, String), Instant>,
    swept: Instant,
}

impl Events {
    pub fn channel() -> (Self, Receiver<Event>) {
        let (queue, inbox) = mpsc::channel(QUEUE_LENGTH);
        let recent = Mutex::new(Recent { sent: HashMap::new(), swept: Instant::now() });
        (Self { queue, recent }, inbox)
    }

    pub fn normal(&self, about: ObjectReference, reason: &str, message: impl AsRef<str>) {
        self.send("Normal", about, reason, message.as_ref());
    }

    pub fn warning(&self, about: ObjectReference, reason: &str, message: impl AsRef<str>) {
        self.send("Warning", about, reason, message.as_ref());
    }

    /// Sends an event for each condition that has become true or false.
    pub fn transitions<K: Kind + Conditioned>(&self, before: &K, after: &K) {
        for condition in after.conditions() {
            let type_ = &condition.type_;
            let message = format!("{type_} is {} {}", condition.status, condition.message);
            if after.is_true(type_) && !before.is_true(type_) {
                self.normal(about(after), type_, message.trim_end());
            } else if after.is_false(type_) && !before.is_false(type_) {
                self.warning(about(after), type_, message.replacen("False ", "False: ", 1));
            }
        }
    }

    fn send(&self, type_: &str, about: ObjectReference, reason: &str, message: &str) {
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        // An event that finds the queue full is not remembered, so it gets its turn later.
        let Ok(slot) = self.queue.try_reserve() else { return };
        if !lock(&self.recent).is_due((about.uid.clone(), reason.into(), message.clone())) {
            return;
        }
        let now = Some(Time(clock::now()));
        slot.send(Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", about.name.as_deref().unwrap_or(SOURCE))),
                namespace: Some(about.namespace.clone().unwrap_or_else(|| "default".into())),
                ..ObjectMeta::default()
            },
            involved_object: about,
            type_: Some(type_.into()),
            reason: Some(reason.into()),
            message: Some(message),
            source: Some(EventSource { component: Some(SOURCE.into()), host: None }),
            reporting_component: Some(SOURCE.into()),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        });
    }
}

impl Recent {
    fn is_due(&mut self, key: (Option<String>, String, String)) -> bool {
        if self.swept.elapsed() >= REPEAT_INTERVAL {
            self.sent.retain(|_, sent| sent.elapsed() < REPEAT_INTERVAL);
            self.swept = Instant::now();
        }
        let due = self.sent.get(&key).is_none_or(|sent| sent.elapsed() >= REPEAT_INTERVAL);
        if due {
            self.sent.insert(key, Instant::now());
        }
        due
    }
}

pub(crate) fn about(object: &impl Kind) -> ObjectReference {
    object.object_ref(&())
}

pub(crate) fn about_pod(pod: &PodRecord) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.name().namespace().into()),
        name: Some(pod.name().name().into()),
        uid: Some(pod.uid().into()),
        ..ObjectReference::default()
    }
}

/// Writes queued events one at a time.
pub(crate) async fn publish(api: Api, mut inbox: Receiver<Event>) {
    while let Some(event) = inbox.recv().await {
        let events = api.within::<Event>(event.metadata.namespace.as_deref().unwrap_or_default());
        let created = api.call(events.create(&PostParams::default(), &event)).await;
        report("recording an event", created.map(drop));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_event_repeats_at_most_every_two_minutes() {
        let (events, inbox) = Events::channel();
        let warn = |message| events.warning(ObjectReference::default(), "Reason", message);
        warn("one");
        warn("one");
        warn("two");
        assert_eq!(inbox.len(), 2);
        tokio::time::advance(REPEAT_INTERVAL).await;
        warn("one");
        assert_eq!(inbox.len(), 3);
    }
}
