//! The little that is kept of each object. Fields are named to be kept, never to be dropped, so
//! that one which is added to Kubernetes stays out.

use std::collections::BTreeMap;

use dovetail_api::{annotations, labels};
use dovetail_planner::annotations::HOLD_TAINT;
use dovetail_planner::cluster::BINDING_LABELS;
use serde_json::{Map, Value, json};

/// These differ between pods that are alike, and are kept only where a pod's own rules name them.
const OWN_LABELS: [&str; 7] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
    "statefulset.kubernetes.io/pod-name",
];
const POD_ANNOTATIONS: [&str; 2] =
    [annotations::DO_NOT_DISRUPT, "cluster-autoscaler.kubernetes.io/safe-to-evict"];
const POD_FIELDS: [&str; 10] = [
    "affinity",
    "hostNetwork",
    "nodeSelector",
    "overhead",
    "preemptionPolicy",
    "priority",
    "resources",
    "restartPolicy",
    "terminationGracePeriodSeconds",
    "topologySpreadConstraints",
];
/// Those that a class must have, and those that decide how much room its nodes have.
const CLASS_FIELDS: [&str; 9] = [
    "amiFamily",
    "amiSelectorTerms",
    "blockDeviceMappings",
    "instanceProfile",
    "instanceStorePolicy",
    "kubelet",
    "role",
    "securityGroupSelectorTerms",
    "subnetSelectorTerms",
];
const MANAGED_GROUP_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";

fn only(object: &Value, keys: &[&str]) -> Value {
    let kept = keys.iter().filter_map(|key| Some(((*key).to_owned(), object.get(key)?.clone())));
    Map::from_iter(kept).into()
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// What bears on scheduling, of a pod or of a template.
pub(super) fn template(pod: &Value) -> Value {
    let (metadata, given) = (&pod["metadata"], &pod["spec"]);
    let mut labels = metadata["labels"].as_object().cloned().unwrap_or_default();
    let rules = only(given, &["affinity", "topologySpreadConstraints"]).to_string();
    labels.retain(|key, _| {
        !BINDING_LABELS.contains(&key.as_str())
            && (!OWN_LABELS.contains(&key.as_str()) || rules.contains(&format!("\"{key}\"")))
    });
    let mut spec = only(given, &POD_FIELDS);
    spec["tolerations"] =
        items(&given["tolerations"]).filter(|it| it["key"] != HOLD_TAINT).cloned().collect();
    for list in ["containers", "initContainers"] {
        spec[list] = items(&given[list]).map(container).collect();
    }
    // Any other class would have to be recorded too.
    if given["priorityClassName"].as_str().is_some_and(|name| name.starts_with("system-")) {
        spec["priorityClassName"] = given["priorityClassName"].clone();
    }
    let annotations = only(&metadata["annotations"], &POD_ANNOTATIONS);
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
}

/// A template has no priority, only a class's name. Its class is there to keep the daemon from being
/// preempted, so a built-in one stands in for it.
fn daemon(given: &Value) -> Value {
    let mut kept = template(given);
    let has_class = given["spec"]["priorityClassName"].as_str().is_some_and(|it| !it.is_empty());
    if has_class && kept["spec"]["priorityClassName"].is_null() {
        kept["spec"]["priorityClassName"] = "system-cluster-critical".into();
    }
    kept
}

fn container(given: &Value) -> Value {
    let mut container = only(given, &["name", "resources", "restartPolicy"]);
    let port = |port| only(port, &["containerPort", "hostIP", "hostPort", "protocol"]);
    container["ports"] = items(&given["ports"]).map(port).collect();
    container
}

pub(super) fn manifest(api_version: &str, kind: &str, object: &Value) -> Value {
    let mut spec = object["spec"].clone();
    match kind {
        "DaemonSet" => {
            spec = json!({"selector": spec["selector"], "template": daemon(&spec["template"])})
        }
        "EC2NodeClass" => spec = only(&spec, &CLASS_FIELDS),
        _ => {}
    }
    if let Some(metadata) = spec.pointer_mut("/template/metadata").filter(|_| kind == "NodePool") {
        *metadata = only(metadata, &["labels"]);
    }
    let metadata = only(&object["metadata"], &["name", "namespace"]);
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// The labels that decide a node's price, as Karpenter spells them.
pub(super) fn node_labels(node: &Value) -> BTreeMap<String, String> {
    let label = |key: &str| node["metadata"]["labels"][key].as_str();
    let of_group = label(MANAGED_GROUP_CAPACITY_TYPE).map(|it| it.to_lowercase().replace('_', "-"));
    let capacity_type = label(labels::CAPACITY_TYPE).map(str::to_owned).or(of_group);
    let kept = [labels::NODE_POOL, labels::INSTANCE_TYPE, labels::ZONE].into_iter();
    let kept = kept.filter_map(|key| Some((key.to_owned(), label(key)?.to_owned())));
    kept.chain([(labels::CAPACITY_TYPE.into(), capacity_type.unwrap_or("on-demand".into()))])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_that_are_alike_have_one_template_unless_their_rules_tell_them_apart() {
        let kept = |selected: &str| {
            let labels =
                json!({"app": "a", "job-name": "j", labels::REGION: "r", labels::ZONE: "z"});
            let selector = json!({"matchLabels": {selected: "a"}});
            let spread = json!([{"topologyKey": labels::ZONE, "labelSelector": selector}]);
            let spec = json!({"topologySpreadConstraints": spread});
            template(&json!({"metadata": {"labels": labels}, "spec": spec}))["metadata"]["labels"]
                .take()
        };
        assert_eq!(kept("app"), json!({"app": "a"}));
        assert_eq!(kept("job-name"), json!({"app": "a", "job-name": "j"}));
    }

    #[test]
    fn a_daemon_that_has_a_priority_class_stays_above_other_pods() {
        let class = |name: Value| {
            let set = json!({"spec": {"template": {"spec": {"priorityClassName": name}}}});
            manifest("apps/v1", "DaemonSet", &set)["spec"]["template"]["spec"]["priorityClassName"]
                .take()
        };
        assert_eq!(class(json!("infra")), "system-cluster-critical");
        assert_eq!(class(json!("system-node-critical")), "system-node-critical");
        assert_eq!(class(Value::Null), Value::Null);
    }
}
