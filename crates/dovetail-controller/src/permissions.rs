//! The controller's role.

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::Gate;

/// All that the controller asks of the Kubernetes API with these gates on, as the rules of a ClusterRole.
///
/// A provider needs its own rules besides, for its node classes. `patch` on pods serves only to
/// add the tolerations of steering, to lower deletion costs, and to surge lone replicas.
pub fn permissions(gates: &[Gate]) -> Vec<PolicyRule> {
    const KARPENTER: &str = dovetail_api::GROUP;
    const WATCH: &[&str] = &["list", "watch"];
    let mut rules: Vec<(&str, &[&str], &[&str])> = vec![
        ("", &["namespaces", "persistentvolumeclaims", "persistentvolumes"], WATCH),
        ("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"], WATCH),
        ("policy", &["poddisruptionbudgets"], WATCH),
        ("storage.k8s.io", &["csinodes", "storageclasses", "volumeattachments"], WATCH),
        ("", &["nodes", "pods"], &["list", "watch", "patch", "delete"]),
        ("", &["pods/eviction", "events"], &["create"]),
        (KARPENTER, &["nodepools"], &["list", "watch", "patch"]),
        (KARPENTER, &["nodeclaims"], &["list", "watch", "create", "patch", "delete"]),
        (KARPENTER, &["nodepools/status", "nodeclaims/status"], &["patch"]),
    ];
    if gates.contains(&Gate::NodeOverlay) {
        rules.push((KARPENTER, &["nodeoverlays"], WATCH));
        rules.push((KARPENTER, &["nodeoverlays/status"], &["patch"]));
    }
    if gates.contains(&Gate::CapacityBuffer) {
        rules.push(("autoscaling.x-k8s.io", &["capacitybuffers"], WATCH));
        rules.push(("autoscaling.x-k8s.io", &["capacitybuffers/status"], &["patch"]));
        rules.push(("", &["podtemplates"], &["get"]));
        rules.push(("apps", &["deployments", "replicasets", "statefulsets"], &["get"]));
    }
    let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    let rules = rules.iter().map(|(group, resources, verbs)| PolicyRule {
        api_groups: Some(owned(&[group])),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    });
    rules.collect()
}
