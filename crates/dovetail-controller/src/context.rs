//! What all of the controller's tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dovetail_api::{NodeClaim, NodeClassRef};
use dovetail_cloud::Provider;
use dovetail_planner::disruption::{ExecutorSettings, MoveExecutor};
use futures::channel::mpsc::UnboundedReceiver;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::runtime::reflector::ObjectRef;
use tokio::sync::mpsc::Receiver;

use crate::api::Api;
use crate::clock;
use crate::events::Events;
use crate::launches::Ledger;
use crate::settings::Settings;
use crate::state::{State, Wakers};

pub(crate) struct Context<P> {
    pub api: Api,
    pub provider: Arc<P>,
    pub settings: Settings,
    pub events: Events,
    pub wakers: Arc<Wakers>,
    pub ledger: tokio::sync::Mutex<Ledger>,
    state: Mutex<State>,
}

/// The receiving ends of a context's channels.
pub(crate) struct Inboxes {
    pub events: Receiver<Event>,
    pub claims: UnboundedReceiver<ObjectRef<NodeClaim>>,
}

impl<P: Provider> Context<P> {
    pub fn new(client: kube::Client, provider: Arc<P>, settings: Settings) -> (Self, Inboxes) {
        let (events, event_inbox) = Events::channel();
        let (wakers, claim_inbox) = Wakers::new();
        let moves = MoveExecutor::new(ExecutorSettings {
            class: provider.class_kind(),
            safety: settings.safety,
            steering: settings.steering,
            replacement_timeout: settings
                .replacement_timeout
                .try_into()
                .unwrap_or(SignedDuration::MAX),
        });
        let state = Mutex::new(State::new(wakers.clone(), moves));
        let (api, ledger) = (Api::new(client), tokio::sync::Mutex::default());
        let context = Self { api, provider, settings, events, wakers, ledger, state };
        (context, Inboxes { events: event_inbox, claims: claim_inbox })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Pools and claims of any other kind of class belong to some other controller.
    pub fn serves(&self, class: &NodeClassRef) -> bool {
        self.provider.class_kind().matches(class)
    }
}

/// A panic while a lock is held ends the controller anyway, so poisoning adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time left before `time`, or zero. Capped at a day, which timers can always hold.
pub(crate) fn until(time: Timestamp) -> Duration {
    let left = Duration::try_from(clock::now().duration_until(time)).unwrap_or_default();
    left.min(Duration::from_hours(24))
}
