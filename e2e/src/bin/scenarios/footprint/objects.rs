//! Objects of the size that production clusters have.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use dovetail_api::{NodeClaim, NodePool};
use serde_json::{Value, json};

const REPLICAS: usize = 10;
const LISTED_TYPES: usize = 60;

pub fn pool(consolidate_after: &str) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "main"});
    let requirements = json!([
        {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]},
        {"key": "karpenter.k8s.aws/instance-cpu", "operator": "In", "values": ["4"]},
        {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["4"]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    ]);
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "main"},
        "spec": {
            "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
            "disruption": {"consolidateAfter": consolidate_after},
        },
    })
}

/// It lists as many types as a planned claim does, and holds twenty pods with little to spare.
pub fn claim(pool: &NodePool) -> Result<NodeClaim> {
    let mut claim = json!(NodeClaim::for_pool(pool).context("the pool has no spec")?);
    let unknown = (1..LISTED_TYPES).map(|serial| format!("m{serial}z.xlarge"));
    let types: Vec<_> = unknown.chain(["c6g.xlarge".into()]).collect();
    let listed =
        json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": types});
    claim["spec"]["requirements"].as_array_mut().context("no requirements")?.push(listed);
    claim["spec"]["resources"] =
        json!({"requests": {"cpu": "3800m", "memory": "5Gi", "pods": "20"}});
    Ok(serde_json::from_value(claim)?)
}

pub fn pod_name(serial: usize) -> String {
    format!("service-{}-7d9c6b5f48-{serial:06}", serial / REPLICAS)
}

/// A running pod with a sidecar, as JSON. Each ten make up one workload.
pub fn pod(serial: usize, node: &str) -> String {
    static TEMPLATE: LazyLock<String> = LazyLock::new(|| pod_template().to_string());
    let app = format!("service-{}", serial / REPLICAS);
    let text = TEMPLATE.replace("$NAME", &pod_name(serial)).replace("$APP", &app);
    text.replace("$NODE", node)
}

fn pod_template() -> Value {
    let variables = (0..20)
        .map(|n| json!({"name": format!("SETTING_NUMBER_{n}"), "value": "$APP.default.svc:8080"}));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let container = |name, cpu, memory, port| {
        json!({
            "name": name, "image": "registry.example.com/platform/$APP:2026.10.1-abcdef012345",
            "env": variables.clone().collect::<Vec<_>>(), "ports": [{"containerPort": port}],
            "livenessProbe": probe, "readinessProbe": probe,
            "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
        })
    };
    let spread = json!({
        "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "$APP"}},
    });
    // A kind that no controller serves, so that nothing adopts or collects the pod.
    let owner = json!({
        "apiVersion": "example.com/v1", "kind": "Workload", "name": "$APP-7d9c6b5f48",
        "uid": "00000000-0000-0000-$APP", "controller": true,
    });
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "$NAME", "namespace": "default", "ownerReferences": [owner],
            "labels": {
                "app": "$APP", "app.kubernetes.io/name": "$APP", "app.kubernetes.io/version": "1.2",
                "app.kubernetes.io/managed-by": "Helm", "pod-template-hash": "7d9c6b5f48",
                "team": "platform",
            },
            "annotations": {"checksum/config": "0123456789abcdef".repeat(4), "prometheus.io/scrape": "true"},
        },
        "spec": {
            "nodeName": "$NODE",
            "containers": [container("app", "150m", "200Mi", 8080), container("proxy", "40m", "56Mi", 9090)],
            "volumes": [{"name": "config", "configMap": {"name": "$APP"}}],
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"key": "dedicated", "value": "services", "effect": "NoSchedule"}],
            "topologySpreadConstraints": [spread],
        },
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A node and its claim in service, as JSON in which `$N` stands for their number.
pub fn machine_templates() -> Result<(String, String)> {
    let mut claim = json!(claim(&serde_json::from_value(pool("0s"))?)?);
    let mut labels = claim["metadata"]["labels"].take();
    for serial in 0..30 {
        labels[format!("karpenter.k8s.aws/instance-property-{serial}")] = "some-value".into();
    }
    labels["kubernetes.io/hostname"] = "node-$N".into();
    let conditions = |types: &[&str]| -> Vec<Value> {
        let time = "2026-01-01T00:00:00Z";
        let condition = |type_| json!({"type": type_, "status": "True", "reason": type_, "message": "all is well", "lastTransitionTime": time});
        types.iter().map(condition).collect()
    };
    let size = json!({"cpu": "8", "memory": "16Gi", "pods": "58", "ephemeral-storage": "20Gi"});
    let machine = "aws:///us-east-1a/i-000000000000$N";
    claim["metadata"]["name"] = "main-$N".into();
    claim["metadata"]["uid"] = "00000000-0000-0000-0000-claim-$N".into();
    claim["metadata"]["labels"] = labels.clone();
    claim["status"] = json!({
        "providerID": machine, "nodeName": "node-$N", "capacity": size, "allocatable": size,
        "conditions": conditions(&["Launched", "Registered", "Initialized", "Consolidatable", "Ready"]),
    });
    let images = (0..40).map(|n| json!({"names": [format!("registry.example.com/{n:0100}")]}));
    let node = json!({
        "metadata": {
            "name": "node-$N", "uid": "00000000-0000-0000-0000-node-$N", "labels": labels,
            "annotations": claim["metadata"]["annotations"],
        },
        "spec": {"providerID": machine},
        "status": {
            "capacity": size, "allocatable": size, "images": images.collect::<Vec<_>>(),
            "conditions": conditions(&["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"]),
        },
    });
    Ok((node.to_string(), claim.to_string()))
}
