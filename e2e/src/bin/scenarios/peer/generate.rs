//! Random pools and classes, which between them set every field that is hashed.

use dovetail_testbed::aws::NODE_ROLE;
use fastrand::Rng;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Options {
    /// How many pools to generate, and how many classes
    #[arg(long, default_value_t = 200)]
    pub count: usize,
    /// The generator's seed
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

/// `count` valid pools, then as many valid classes.
pub fn objects(options: &Options) -> Vec<Value> {
    let rng = &mut Rng::with_seed(options.seed);
    let mut objects = Vec::new();
    for (group, kind, template) in
        [("karpenter.sh", "NodePool", pool()), ("karpenter.k8s.aws", "EC2NodeClass", class())]
    {
        objects.extend((0..options.count).map(|number| {
            json!({
                "apiVersion": format!("{group}/v1"), "kind": kind,
                "metadata": {"name": format!("generated-{number}")},
                "spec": draw(&template, rng),
            })
        }));
    }
    objects
}

/// Draws a value from a template. There, `{"|": [a, b]}` is a choice, a key that ends in `?` is
/// optional, and the fields under a key that starts with `+` join their parent's.
fn draw(template: &Value, rng: &mut Rng) -> Value {
    match template {
        Value::Object(fields) => match fields.get("|").and_then(Value::as_array) {
            Some(choices) => draw(&choices[rng.usize(..choices.len())], rng),
            None => {
                let mut drawn = serde_json::Map::new();
                for (key, value) in fields {
                    match (key.strip_suffix('?'), draw(value, rng)) {
                        (Some(_), _) if rng.bool() => {}
                        (_, Value::Object(more)) if key.starts_with('+') => drawn.extend(more),
                        (name, value) => drawn.extend([(name.unwrap_or(key).to_owned(), value)]),
                    }
                }
                drawn.into()
            }
        },
        Value::Array(items) => items.iter().map(|item| draw(item, rng)).collect(),
        scalar => scalar.clone(),
    }
}

macro_rules! any {
    ($($choices:tt)*) => { json!({"|": [$($choices)*]}) };
}

fn pool() -> Value {
    let text = any!("", "a", "blue-7", "0");
    let map = json!({"team?": text, "example.com/tier?": text, "x?": text});
    let taint = |key: &str| {
        json!({
            "key": key, "value?": text,
            "effect": any!("NoSchedule", "PreferNoSchedule", "NoExecute"),
            "timeAdded?": any!("2030-01-02T03:04:05Z", "1999-12-31T23:59:59Z"),
        })
    };
    let taints = |one, two| any!([], [taint(one)], [taint(two), taint(one)]);
    let requirement = json!({
        "key": any!("karpenter.k8s.aws/instance-cpu", "example.com/rack"),
        "operator": any!("In", "NotIn", "Gt", "Lte"), "values": ["4"],
    });
    json!({
        "weight?": any!(1, 50, 100),
        "limits?": {"cpu?": any!("100", 8), "memory?": "1Ti"},
        "disruption?": {
            "consolidateAfter": any!("0s", "5m", "Never"),
            "consolidationPolicy?": any!("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"),
            "budgets?": [{
                "nodes?": any!("0", "5", "20%"), "reasons?": [any!("Drifted", "Empty")],
                "+window?": {"schedule": any!("@daily", "0 9 * * 1-5"), "duration": "8h"},
            }],
        },
        "template": {
            "metadata?": {"labels?": map, "annotations?": map},
            "spec": {
                "nodeClassRef": {
                    "group": "karpenter.k8s.aws", "kind": "EC2NodeClass",
                    "name": any!("default", "gpu", "a"),
                },
                "requirements": any!([], [requirement]),
                "taints?": taints("dedicated", "example.com/gpu"),
                "startupTaints?": taints("booting", "node.cilium.io/agent-not-ready"),
                "expireAfter?": any!("Never", "0s", "720h", "1h30m", "90s", "2160h0m0s"),
                "terminationGracePeriod?": any!("0s", "30s", "48h", "1h1m1s"),
            },
        },
    })
}

fn class() -> Value {
    let (flag, switch) = (any!(true, false), any!("enabled", "disabled"));
    let alias =
        any!("al2023@latest", "al2@v20250101", "bottlerocket@v1.40.0", "windows2022@latest");
    let family = any!("AL2", "AL2023", "Bottlerocket", "Windows2019", "Custom");
    let primary = json!({"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"});
    let efa =
        json!({"networkCardIndex": any!(0, 1), "deviceIndex": 1, "interfaceType": "efa-only"});
    let disk = json!({
        "deviceName?": any!("/dev/xvda", "/dev/xvdb"),
        "ebs?": {
            "volumeSize": any!("20Gi", "100G", "1000G", "1024Gi", "2Ti", "10T", "1500Gi"),
            "volumeType?": any!("gp3", "io2", "standard"),
            "deleteOnTermination?": flag, "encrypted?": flag, "kmsKeyID?": any!("", "key"),
            "iops?": any!(0, 3000), "throughput?": any!(0, 125),
            "+snapshot?": {"snapshotID": "snap-1", "volumeInitializationRate?": any!(100, 300)},
        },
    });
    json!({
        "+images": any!(
            {"amiSelectorTerms": [{"alias": alias}], "amiFamily?": "Custom"},
            {"amiSelectorTerms": [any!({"id": "ami-1"}, {"name": "mine-*"})], "amiFamily": family},
        ),
        "+identity": any!({"role": NODE_ROLE}, {"instanceProfile": any!("nodes", "other")}),
        "subnetSelectorTerms": [any!({"id": "subnet-1"}, {"tags": {"none": "*"}})],
        "securityGroupSelectorTerms": [any!({"id": "sg-1"}, {"name": "none"})],
        "placementGroupSelector?": any!({"name": "racks"}, {"id": "pg-1"}),
        "associatePublicIPAddress?": flag, "detailedMonitoring?": flag,
        "ipPrefixCount?": any!(0, 2), "instanceStorePolicy?": "RAID0",
        "userData?": any!("", "#!/bin/sh\necho héllo\n"), "context?": any!("", "ctx"),
        "tags?": {"team?": any!("", "web"), "Name?": "node"},
        "cpuOptions?": {"nestedVirtualization?": switch},
        "networkInterfaces?": any!([primary], [efa, primary]),
        "connectionTracking?": {
            "udpTimeout": any!(30, 60), "udpStreamTimeout?": 120, "tcpEstablishedTimeout?": 600,
        },
        "metadataOptions?": {
            "httpEndpoint?": switch, "httpProtocolIPv6?": switch,
            "httpPutResponseHopLimit?": any!(1, 2, 64), "httpTokens?": any!("required", "optional"),
        },
        "blockDeviceMappings?": any!([], [{"+disk": disk, "rootVolume?": flag}], [disk, disk]),
        "kubelet?": kubelet(),
    })
}

fn kubelet() -> Value {
    let reserved = json!({
        "cpu?": any!("1", "1000m", "0"), "memory?": any!("1Gi", "1024Mi"),
        "ephemeral-storage?": "3Gi", "pid?": "100",
    });
    json!({
        "clusterDNS?": any!([], ["10.0.0.10"], ["10.0.0.11", "10.0.0.10"]),
        "maxPods?": any!(0, 58, 110), "podsPerCore?": any!(0, 4), "cpuCFSQuota?": any!(true, false),
        "systemReserved?": reserved, "kubeReserved?": reserved,
        "evictionHard?": {"memory.available?": any!("5%", "500Mi"), "nodefs.available?": "10%"},
        "+soft?": {
            "evictionSoft": {"memory.available": any!("1Gi", "7%")},
            "evictionSoftGracePeriod": {"memory.available": any!("0s", "1m30s", "2h")},
        },
        "evictionMaxPodGracePeriod?": any!(0, 60),
        "imageGCHighThresholdPercent?": any!(85, 100), "imageGCLowThresholdPercent?": any!(0, 80),
    })
}
