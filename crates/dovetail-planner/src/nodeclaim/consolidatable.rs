//! How long a node's pods have stayed the same.

use dovetail_api::conditions::CONSOLIDATABLE;
use dovetail_api::{Conditioned, NodeClaim, NodePool, NodePoolSpec};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::cluster::last_pod_event_time;
use crate::config::after;

/// Busy nodes see many pod events, and each one recorded is a write.
const POD_EVENT_RESOLUTION: SignedDuration = SignedDuration::from_secs(10);

/// Records the node's last pod event, and whether `consolidateAfter` has passed since.
///
/// Returns when that will next change if no more pods come or go.
pub fn mark_consolidatable(
    claim: &mut NodeClaim,
    pool: Option<&NodePool>,
    last_pod_event: Option<Timestamp>,
    now: Timestamp,
) -> Option<Timestamp> {
    let stored = stored_pod_event(claim);
    if let Some(event) = last_pod_event
        && stored.is_none_or(|stored| event >= after(stored, POD_EVENT_RESOLUTION))
    {
        claim.status_mut().last_pod_event_time = Some(Time(event));
    }
    let spec = pool.filter(|pool| !pool.is_static()).and_then(|pool| pool.spec.as_ref());
    let latest = last_pod_event_time(claim)
        .map(|stored| last_pod_event.map_or(stored, |event| event.max(stored)));
    let due = spec.zip(latest).and_then(|(spec, latest)| consolidatable_at(spec, latest));
    if due.is_some_and(|due| due <= now) {
        claim.set_true(CONSOLIDATABLE, now);
        return None;
    }
    claim.clear_condition(CONSOLIDATABLE);
    due
}

fn stored_pod_event(claim: &NodeClaim) -> Option<Timestamp> {
    Some(claim.status.as_ref()?.last_pod_event_time.as_ref()?.0)
}

/// When `consolidateAfter` will have passed since a node's last pod event. `None` means never.
pub(crate) fn consolidatable_at(
    pool: &NodePoolSpec,
    last_pod_event: Timestamp,
) -> Option<Timestamp> {
    Some(after(last_pod_event, pool.disruption.consolidate_after.duration()?.signed()))
}

#[cfg(test)]
mod tests {
    use dovetail_api::conditions::INITIALIZED;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, claim, pool};

    #[test]
    fn pod_events_are_stored_sparingly_but_always_delay_consolidation() {
        let (pool, mut claim) = (
            pool(json!({"spec": {"disruption": {"consolidateAfter": "1m"}}})),
            claim(&[INITIALIZED], json!({})),
        );
        let mut mark = |event, now| {
            let due = mark_consolidatable(&mut claim, Some(&pool), Some(at(event)), at(now));
            (due, stored_pod_event(&claim), claim.is_true(CONSOLIDATABLE))
        };
        assert_eq!(mark(5, 5), (Some(at(65)), Some(at(5)), false));
        assert_eq!(mark(9, 9), (Some(at(69)), Some(at(5)), false));
        assert_eq!(mark(9, 69), (None, Some(at(5)), true));
        assert_eq!(mark(70, 70), (Some(at(130)), Some(at(70)), false));
    }
}
