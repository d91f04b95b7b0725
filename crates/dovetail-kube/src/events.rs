//! Kubernetes events, sent in the background and never at the cost of real work.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use dovetail_api::Conditioned;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::Instant;

use crate::api::{Api, Kind};

/// Dashboards and alerts select events by this source.
const SOURCE: &str = "karpenter";
const QUEUE_LENGTH: usize = 4096;
const REPEAT_INTERVAL: Duration = Duration::from_mins(2);
const MAX_MESSAGE_CHARS: usize = 2048;

/// A queue of events, in which each repeats at most every two minutes.
pub struct Events {
    queue: Sender<Event>,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    recent: Mutex<Recent>,
}

/// When each event was last sent, by object, reason and message.
struct Recent {
    sent: HashMap<(Option<String>, String, String), Instant>,
    swept: Instant,
}

impl Events {
    /// Also returns the other end, for [`publish`].
    pub fn channel(
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> (Self, Receiver<Event>) {
        let (queue, inbox) = mpsc::channel(QUEUE_LENGTH);
        let recent = Mutex::new(Recent { sent: HashMap::new(), swept: Instant::now() });
        (Self { queue, clock: Box::new(clock), recent }, inbox)
    }

    /// Queues an event of the type `Normal`.
    pub fn normal(&self, about: ObjectReference, reason: &str, message: impl AsRef<str>) {
        self.send("Normal", about, reason, message.as_ref());
    }

    /// Queues an event of the type `Warning`.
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
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if !recent.is_due((about.uid.clone(), reason.into(), message.clone())) {
            return;
        }
        slot.send(event(type_, about, reason, message, (self.clock)()));
    }
}

/// An event from Karpenter's source, of the type `Normal` or `Warning`.
pub fn event(
    type_: &str,
    about: ObjectReference,
    reason: &str,
    message: String,
    now: Timestamp,
) -> Event {
    Event {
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
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Event::default()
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

/// A reference to an object, for an event about it.
pub fn about(object: &impl Kind) -> ObjectReference {
    object.object_ref(&())
}

/// Writes queued events one at a time.
pub async fn publish(api: Api, mut inbox: Receiver<Event>) {
    while let Some(event) = inbox.recv().await {
        let events = api.within::<Event>(event.metadata.namespace.as_deref().unwrap_or_default());
        let created = api.call(events.create(&PostParams::default(), &event)).await;
        if let Some(error) = created.err().filter(|error| !error.is_stale()) {
            tracing::warn!(%error, "failed while recording an event");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_event_repeats_at_most_every_two_minutes() {
        let (events, inbox) = Events::channel(Timestamp::now);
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
