//! Kubernetes events about classes and their pools.

use dovetail_api::Conditioned;
use dovetail_kube::events::event;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::PostParams;
use kube::{Api, Resource};

use super::Shared;
use crate::Ec2NodeClass;

pub(super) const NORMAL: &str = "Normal";
pub(super) const WARNING: &str = "Warning";

impl Shared {
    /// Records an event for each condition that has turned false, or is no longer so.
    pub(super) async fn announce_changes(&self, old: &Ec2NodeClass, new: &Ec2NodeClass) {
        for condition in new.status.iter().flat_map(|status| &status.conditions) {
            let (name, is_false) = (&condition.type_, new.is_false(&condition.type_));
            if is_false != old.is_false(name) {
                let message = format!("{name} is {}: {}", condition.status, condition.message);
                let type_ = if is_false { WARNING } else { NORMAL };
                let message = message.trim_end_matches(": ");
                self.announce(new.object_ref(&()), type_, name, message).await;
            }
        }
    }

    /// Records an event, unless the provider is read-only. A failure is only logged.
    pub(super) async fn announce(
        &self,
        about: ObjectReference,
        type_: &str,
        reason: &str,
        message: &str,
    ) {
        if self.settings.read_only {
            return;
        }
        let event = event(type_, about, reason, message.into(), Timestamp::now());
        let events = Api::namespaced(self.kube.clone(), "default");
        if let Err(error) = events.create(&PostParams::default(), &event).await {
            tracing::warn!(%error, reason, "could not record an event");
        }
    }
}
