//! What a real cluster ran, written down as it happens and read back as a trace.
//!
//! A recording is JSON, one [`Line`] to a line. Lines are only ever added, and each says the whole
//! state of its object, so a recorder that was cut off needs to know nothing of what it wrote.

mod read;
mod recorder;
mod redact;
mod timeline;
mod watch;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::read::{Recording, is_recording};
pub use self::watch::{RecordError, record};

const VERSION: u32 = 1;
/// How every recording begins.
const OPENING: &str = r#"{"type":"start""#;
/// Each kind's group, version, name and plural.
const KINDS: [[&str; 4]; 7] = [
    ["karpenter.sh", "v1", "NodePool", "nodepools"],
    ["karpenter.sh", "v1alpha1", "NodeOverlay", "nodeoverlays"],
    ["karpenter.k8s.aws", "v1", "EC2NodeClass", "ec2nodeclasses"],
    ["apps", "v1", "DaemonSet", "daemonsets"],
    ["policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"],
    ["", "v1", "Node", "nodes"],
    ["", "v1", "Pod", "pods"],
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    entry: Entry,
    /// Like every time here, in seconds since 1970.
    at: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Entry {
    /// A recorder has begun. The line before may have been cut short.
    Start {
        version: u32,
    },
    /// The recorder is still there, and so is the cluster.
    Tick,
    /// Every object of a kind follows. Those that are not among them by `Listed` have gone.
    Listing {
        kind: String,
    },
    Listed {
        kind: String,
    },
    /// What some of the pods that follow have in common.
    Template {
        id: String,
        template: Value,
    },
    Pod {
        uid: String,
        pod: RecordedPod,
    },
    Node {
        uid: String,
        node: RecordedNode,
    },
    /// A pool, a class, an overlay, a DaemonSet or a budget.
    Manifest {
        uid: String,
        manifest: Value,
    },
    Gone {
        uid: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordedPod {
    namespace: String,
    workload: String,
    /// The kind of its controller, if it has one.
    owner: Option<String>,
    template: String,
    created: i64,
    /// Its node's name, and when it was bound there.
    binding: Option<(String, i64)>,
    has_volumes: bool,
    /// Whether it has finished, or is being deleted.
    has_ended: bool,
    is_evicted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RecordedNode {
    name: String,
    created: i64,
    /// Those that decide its price.
    labels: BTreeMap<String, String>,
}
