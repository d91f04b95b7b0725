//! The volumes that must detach before a machine ends.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;
use k8s_openapi::api::storage::v1::VolumeAttachment;

use super::drain::awaits_volume;
use crate::cluster::PodRecord;

/// Which persistent volumes are attached to which nodes.
#[derive(Debug, Default)]
pub struct Attachments {
    /// The node and the volume of each VolumeAttachment.
    attached: HashMap<String, (String, String)>,
    /// The namespace and name of the claim bound to each volume.
    claims: HashMap<String, (String, String)>,
}

impl Attachments {
    /// Records the VolumeAttachment of this name, or that there is none.
    pub fn set_attachment(&mut self, name: String, attachment: Option<VolumeAttachment>) {
        let attached = attachment
            .and_then(|it| Some((it.spec.node_name, it.spec.source.persistent_volume_name?)));
        set(&mut self.attached, name, attached);
    }

    /// Records the PersistentVolume of this name, or that there is none.
    pub fn set_volume(&mut self, name: String, volume: Option<PersistentVolume>) {
        let claim = volume.and_then(|volume| volume.spec?.claim_ref);
        set(&mut self.claims, name, claim.and_then(|claim| claim.namespace.zip(claim.name)));
    }

    /// The volumes that the end of a node with these pods waits for, in order of name.
    pub fn awaited(&self, node: &str, pods: &[Arc<PodRecord>], now: Timestamp) -> Vec<&str> {
        let here = self.attached.values().filter(|(at, _)| at == node);
        let mut volumes: Vec<_> = here.map(|(_, volume)| volume.as_str()).collect();
        volumes.retain(|volume| {
            let claim = self.claims.get(*volume);
            claim.is_none_or(|(namespace, claim)| awaits_volume(pods, namespace, claim, now))
        });
        volumes.sort_unstable();
        volumes
    }
}

fn set<V>(map: &mut HashMap<String, V>, key: String, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
