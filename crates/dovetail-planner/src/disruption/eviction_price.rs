//! What a move must save in a busy pool, to be worth its evictions.

use dovetail_solver::Decimal;

use super::candidate::{Candidate, Verdict};
use super::{BlockedReason, Cause, Disruptor};
use crate::pricing::weight;

/// Raises what retiring each node must save, and keeps those that do not even cost that much, or
/// that have lately been searched in vain.
pub(super) fn charge(settings: &Disruptor, candidates: &mut [Candidate<'_>]) {
    for (pool, &multiple) in &settings.eviction_prices {
        let own = || candidates.iter().filter(|it| it.pool == pool && !it.machine.is_leaving());
        let cost: f64 = own().filter_map(used_price).sum();
        let each = multiple * cost / own().map(|node| node.pods.len()).sum::<usize>().max(1) as f64;
        let is_charged =
            |it: &&mut Candidate<'_>| it.pool == pool && it.cause == Cause::Underutilized;
        for node in candidates.iter_mut().filter(is_charged) {
            let evictions: f64 = node.pods.iter().map(|it| f64::from(it.eviction.cost)).sum();
            let least = Decimal::try_from(each * evictions).unwrap_or_default().round_dp(6);
            (node.min_saving, node.is_busy) = (node.min_saving.max(least), true);
            let is_too_cheap = node.price.is_some_and(|price| price < least);
            match (&node.verdict, &settings.recent_reasons) {
                // The price outlasts these waits, and each change of reason is a write.
                (
                    Verdict::MayGo(_)
                    | Verdict::Stays(BlockedReason::TooSoon(_) | BlockedReason::JustFilled),
                    _,
                ) if is_too_cheap => node.keep(BlockedReason::EvictionPrice),
                (Verdict::MayGo(_), Some(reasons)) => {
                    let recent = reasons.get(node.machine.name()).cloned();
                    node.keep(recent.unwrap_or(BlockedReason::EvictionPrice));
                }
                _ => {}
            }
        }
    }
}

/// The part of a node's price that its pods use. Waste must not make it dearer to remove waste.
fn used_price(node: &Candidate<'_>) -> Option<f64> {
    let used: f64 = node.pods.iter().map(|pod| weight(pod.requests())).sum();
    Some(f64::try_from(node.price?).ok()? * (used / weight(&node.machine.allocatable())).min(1.0))
}
