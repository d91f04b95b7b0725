//! A made-up catalog, and builders of the objects that the tests apply.

use dovetail_sim::kubelet::{RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION};
use serde_json::{Value, json};

/// The catalog's zones.
pub const ZONES: [&str; 3] = ["test-1a", "test-1b", "test-1c"];

/// Twelve families in five sizes. Each node keeps 70m of CPU for itself.
pub fn catalog() -> String {
    let mut types = Vec::new();
    for (letter, gib_per_cpu, cents_per_cpu) in [("c", 2, 425), ("m", 4, 480), ("r", 8, 630)] {
        for generation in 4..8 {
            for cpus in [2, 4, 8, 16, 32] {
                let name = format!("{letter}{generation}.{cpus}x");
                let price = rust_decimal::Decimal::new(cpus * (cents_per_cpu + generation * 7), 4);
                let offer = |zone| json!({"zone": zone, "capacityType": "on-demand", "price": price.to_string()});
                let mib = cpus * gib_per_cpu * 1024;
                types.push(json!({
                    "name": name,
                    "labels": {
                        "node.kubernetes.io/instance-type": name,
                        "kubernetes.io/arch": "amd64",
                        "kubernetes.io/os": "linux",
                        "karpenter.k8s.aws/instance-cpu": cpus.to_string(),
                    },
                    "capacity": {"cpu": cpus.to_string(), "memory": format!("{mib}Mi"), "pods": "58"},
                    "allocatable": {
                        "cpu": format!("{}m", cpus * 1000 - 70),
                        "memory": format!("{}Mi", mib - 700),
                        "pods": "58",
                    },
                    "offerings": ZONES.map(offer),
                }));
            }
        }
    }
    json!({"region": "test-1", "currency": "USD", "instanceTypes": types}).to_string()
}

/// A pool with a class of the same name, whose empty nodes stay.
pub fn pool(name: &str, max_cpus: u32) -> Value {
    let size = json!({
        "key": "karpenter.k8s.aws/instance-cpu", "operator": "Lte", "values": [max_cpus.to_string()],
    });
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {
            "template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name},
                "requirements": [size],
            }},
            "disruption": {"consolidateAfter": "Never"},
        },
    })
}

/// Lets a pool consolidate at once, within this budget of nodes.
pub fn consolidating(mut pool: Value, budget: &str) -> Value {
    pool["spec"]["disruption"] = json!({"consolidateAfter": "0s", "budgets": [{"nodes": budget}]});
    pool
}

/// Changes a pool's template, so that its nodes drift.
pub fn drifted(mut pool: Value) -> Value {
    pool["spec"]["template"]["metadata"] = json!({"labels": {"release": "2"}});
    pool
}

/// Its pods have these requests, and its name as their `app` label.
pub fn deployment(name: &str, replicas: usize, cpu: &str, memory: &str) -> Value {
    let mut deployment = workload("Deployment", name, cpu, memory);
    deployment["spec"]["replicas"] = replicas.into();
    deployment
}

/// It has no priority and no tolerations, so any pod that gets to a node first can crowd it out.
pub fn daemon_set(name: &str) -> Value {
    workload("DaemonSet", name, "100m", "128Mi")
}

/// A Job whose one pod runs for this long.
pub fn job(name: &str, cpu: &str, seconds: u32) -> Value {
    let job = with(workload("Job", name, cpu, "1Gi"), "restartPolicy", "Never".into());
    let mut job = annotated(job, RUN_SECONDS_ANNOTATION, &seconds.to_string());
    job["apiVersion"] = "batch/v1".into();
    job["spec"] = json!({"template": job["spec"]["template"]});
    job
}

/// The PriorityClass `urgent`, whose pods may preempt all others.
pub fn urgent() -> Value {
    let metadata = json!({"name": "urgent"});
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 1000})
}

fn workload(kind: &str, name: &str, cpu: &str, memory: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu, "memory": memory}});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "selector": selector(name),
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": "pause", "resources": resources}]},
            },
        },
    })
}

/// Selects the pods of one workload.
pub fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// Sets one field of a workload's pod spec.
pub fn with(mut workload: Value, field: &str, value: Value) -> Value {
    workload["spec"]["template"]["spec"][field] = value;
    workload
}

/// Annotates a workload's pods.
pub fn annotated(mut workload: Value, key: &str, value: &str) -> Value {
    workload["spec"]["template"]["metadata"]["annotations"][key] = value.into();
    workload
}

/// Its pods are not Ready until a test removes this annotation.
pub fn slow_to_start(workload: Value) -> Value {
    annotated(workload, START_SECONDS_ANNOTATION, "3600")
}

/// Keeps a workload's pods to one pool.
pub fn in_pool(workload: Value, pool: &str) -> Value {
    with(workload, "nodeSelector", json!({"karpenter.sh/nodepool": pool}))
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
pub fn with_affinity(workload: Value, kind: &str, app: &str, key: &str) -> Value {
    let term = json!({"labelSelector": selector(app), "topologyKey": key});
    with(
        workload,
        "affinity",
        json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}),
    )
}

/// 120 pods whose ratios of memory to CPU differ widely, so that only a few packings are tight.
pub fn mixed_deployments() -> Vec<Value> {
    let shapes = [
        (6, "3500m", "3Gi"),
        (8, "1700m", "11Gi"),
        (10, "1200m", "1Gi"),
        (12, "900m", "5500Mi"),
        (16, "600m", "700Mi"),
        (18, "350m", "2600Mi"),
        (22, "250m", "400Mi"),
        (28, "110m", "650Mi"),
    ];
    let named = shapes.into_iter().enumerate();
    named
        .map(|(n, (count, cpu, memory))| deployment(&format!("app{n}"), count, cpu, memory))
        .collect()
}

/// The replicas of all the objects together.
pub fn replicas(objects: &[Value]) -> usize {
    objects.iter().filter_map(|object| object["spec"]["replicas"].as_u64()).sum::<u64>() as usize
}
