//! What all of the controller's tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dovetail_api::{NodeClaim, NodeClassRef};
use dovetail_kube::events::Events;
use dovetail_kube::{Api, ApiError, Draft};
use dovetail_metrics::Registry;
use dovetail_planner::{Planner, nodeclaim};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use tokio::sync::mpsc::Receiver;

use crate::cache::{Cache, Wakers};
use crate::cloud::Cloud;
use crate::{Clock, Settings, launches};

pub(crate) struct Context {
    pub api: Api,
    pub cloud: Cloud,
    pub clock: Clock,
    pub registry: Registry,
    pub settings: Settings,
    pub events: Events,
    pub wakers: Wakers,
    pub launches: tokio::sync::Mutex<launches::Ledger>,
    cache: Mutex<Cache>,
}

impl Context {
    /// Also returns the events that are to be published.
    pub fn new(client: kube::Client, cloud: Cloud, settings: Settings) -> (Self, Receiver<Event>) {
        let (clock, registry) = (settings.clock, settings.registry.clone());
        let (events, inbox) = Events::channel(move || clock.now());
        let planner =
            Planner::new(settings.policy.clone(), cloud.class_kind(), cloud.label_rules());
        let (api, cache) = (Api::new(client), Mutex::new(Cache::new(planner)));
        let (wakers, launches) = Default::default();
        (Self { api, cloud, clock, registry, settings, events, wakers, launches, cache }, inbox)
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Pools and claims of any other kind of class belong to some other controller.
    pub fn serves(&self, class: &NodeClassRef) -> bool {
        self.cloud.class_kind().matches(class)
    }

    /// The claims that are this controller's, in order of name.
    pub fn claims(&self) -> Vec<Arc<NodeClaim>> {
        let mut claims = self.cache().claims.all();
        claims.retain(|claim| self.serves(&claim.spec.node_class_ref));
        claims
    }

    /// Deletes a claim. Its pods are planned again, and their events say `why`.
    pub async fn delete_claim(&self, claim: &NodeClaim, why: &str) -> Result<(), ApiError> {
        tracing::info!(claim = claim.name_any(), why, "deleting");
        self.cache().note(claim, |notes| notes.deletion_reason = Some(why.to_owned()));
        self.api.delete(claim).await
    }

    /// Lets a claim's drain wait for no pod.
    pub async fn skip_drain(&self, claim: &NodeClaim) -> Result<(), ApiError> {
        let mut claim = Draft::of(claim);
        nodeclaim::set_termination_deadline(&mut claim, self.now());
        claim.save(&self.api).await
    }
}

/// A panic while a lock is held ends the controller anyway, so poisoning adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
