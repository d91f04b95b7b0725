//! The room that CapacityBuffers keep.

use dovetail_api::CapacityBuffer;
use dovetail_api::conditions::READY_FOR_PROVISIONING;
use dovetail_planner::buffers::{self, Reference};
use dovetail_planner::cluster::BufferPods;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::Diagnostics;
use crate::builtin::BuiltinObjects;

/// The pods that each buffer stands for. One that comes to none gets a warning.
pub fn resolve_buffers<'a>(
    buffers: impl Iterator<Item = &'a CapacityBuffer>,
    objects: &BuiltinObjects,
    diagnostics: &mut Diagnostics,
) -> Vec<BufferPods> {
    let mut resolved = Vec::new();
    for buffer in buffers {
        let namespace = buffer.namespace().unwrap_or_else(|| "default".to_owned());
        let source = Reference::of(buffer).map(|reference| objects.source(&namespace, reference));
        let mut buffer = buffer.clone();
        let pods = buffers::resolve(&mut buffer, source, &resolved, Timestamp::now());
        let why = match (&pods, buffer.status.as_ref().and_then(|status| status.replicas)) {
            (None, _) => buffer.condition(READY_FOR_PROVISIONING).map(|failed| &*failed.message),
            (_, Some(0)) => Some("its replicas, percentage and limits come to no pods"),
            _ => None,
        };
        if let Some(why) = why {
            let name = buffer.name_any();
            diagnostics.warn_of(format!("CapacityBuffer {namespace}/{name} keeps no room: {why}"));
        }
        resolved.extend(pods);
    }
    resolved
}
