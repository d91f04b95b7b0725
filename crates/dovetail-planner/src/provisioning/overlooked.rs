//! Pending pods that fit on a running node, and that the scheduler does not bind.
//!
//! It may refuse such a pod by a rule that Dovetail does not know, and then nothing else would say
//! why no node is launched.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::Decision;
use crate::cluster::{Cluster, PodRecord};
use crate::config::after;

/// Far longer than the scheduler takes to retry a pod once there is room for it.
const BINDING_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// By UID: since when each pending pod has had room.
#[derive(Debug, Default)]
pub struct Overlooked(HashMap<String, Timestamp>);

impl Overlooked {
    /// Takes in a decision, and returns the pods that have had room for too long, and on which node.
    pub fn observe<'a>(
        &mut self,
        decision: &'a Decision,
        cluster: &'a Cluster,
        now: Timestamp,
    ) -> Vec<(&'a PodRecord, &'a str)> {
        let (earlier, mut overdue) = (std::mem::take(&mut self.0), Vec::new());
        for node in decision.existing() {
            let machine = node.claim.as_ref().and_then(|it| cluster.machines.by_claim_name(it));
            if machine.and_then(|it| it.claim).is_some_and(|claim| claim.nomination.is_some()) {
                continue;
            }
            let pods = node.pods.iter().filter_map(|name| cluster.pod(name));
            for pod in pods.filter(|pod| pod.is_provisionable()) {
                let since = earlier.get(pod.uid()).copied().unwrap_or(now);
                self.0.insert(pod.uid().into(), since);
                if now >= after(since, BINDING_TIMEOUT) {
                    overdue.push((&**pod, node.name.as_str()));
                }
            }
        }
        overdue
    }
}
