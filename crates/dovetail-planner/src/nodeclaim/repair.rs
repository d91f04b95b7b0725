//! Replacing nodes that stay unhealthy.

use dovetail_cloud::RepairPolicy;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use crate::config::after;

/// When more nodes than this are unhealthy, the cause is unlikely to be the machines.
const MOST_UNHEALTHY_PERCENT: usize = 20;

/// What is wrong with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnhealthyCondition {
    /// The policy that the node has fallen foul of.
    pub policy: RepairPolicy,
    /// When the node is to be replaced, unless it recovers.
    pub due: Timestamp,
}

impl UnhealthyCondition {
    /// The unhealthy condition that is due first.
    pub fn of(node: &Node, policies: &[RepairPolicy]) -> Option<Self> {
        let conditions = node.status.as_ref()?.conditions.as_ref()?;
        let met = policies.iter().filter_map(|&policy| {
            let met = conditions.iter().find(|condition| {
                condition.type_ == policy.condition && condition.status == policy.status
            })?;
            let toleration = SignedDuration::try_from(policy.toleration_duration).ok()?;
            Some(Self { policy, due: after(met.last_transition_time.as_ref()?.0, toleration) })
        });
        met.min_by_key(|unhealthy| unhealthy.due)
    }
}

impl std::fmt::Display for UnhealthyCondition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "its condition {} is {}", self.policy.condition, self.policy.status)
    }
}

/// Whether a node of `pool`, or of none, may be repaired among these nodes, or else why not.
pub fn may_repair<'a>(
    pool: Option<&str>,
    nodes: impl IntoIterator<Item = &'a Node>,
    policies: &[RepairPolicy],
) -> Result<(), String> {
    let (mut peers, mut unhealthy) = (0_usize, 0);
    for node in nodes {
        let own =
            node.metadata.labels.iter().find_map(|it| it.get(dovetail_api::labels::NODE_POOL));
        if pool.is_none_or(|pool| own.is_some_and(|own| own == pool)) {
            peers += 1;
            unhealthy += usize::from(UnhealthyCondition::of(node, policies).is_some());
        }
    }
    if unhealthy <= (peers * MOST_UNHEALTHY_PERCENT).div_ceil(100) {
        return Ok(());
    }
    let whose = if pool.is_some() { "pool" } else { "cluster" };
    Err(format!("more than {MOST_UNHEALTHY_PERCENT}% of the {whose}'s nodes are unhealthy"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{at, node, time};

    fn member(pool: &str, ready: &str) -> Node {
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": time(60)});
        let labels = json!({"karpenter.sh/nodepool": pool});
        node(json!({"metadata": {"labels": labels}, "status": {"conditions": [condition]}}))
    }

    #[test]
    fn a_node_is_due_once_a_condition_has_outlasted_its_policy() {
        let due = |ready| {
            UnhealthyCondition::of(&member("a", ready), &RepairPolicy::KUBELET).map(|it| it.due)
        };
        assert_eq!(
            [due("True"), due("False"), due("Unknown")],
            [None, Some(at(1860)), Some(at(1860))]
        );
    }

    #[test]
    fn a_fifth_of_the_pool_or_else_of_the_cluster_may_be_unhealthy_rounded_up() {
        let groups = [("a", "False", 2), ("a", "True", 4), ("b", "False", 2), ("b", "True", 3)];
        let nodes: Vec<_> = groups
            .iter()
            .flat_map(|(pool, ready, count)| vec![member(pool, ready); *count])
            .collect();
        let allowed = |pool| may_repair(pool, &nodes, &RepairPolicy::KUBELET).is_ok();
        assert_eq!([Some("a"), Some("b"), None].map(allowed), [true, false, false]);
    }
}
