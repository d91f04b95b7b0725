//! Without `-f`, `plan` reads a real API server, and only reads it.

use std::collections::BTreeSet;

use dovetail_testbed::{Testbed, rule};
use serde_json::json;

use crate::harness::{Folder, POOL};

#[tokio::test]
async fn plan_reads_the_current_context() {
    let bed = Testbed::start().await.unwrap();
    let reader = bed.service_account("reader", &[rule("*", &["*"], &["list"])]).await.unwrap();
    let stranger =
        bed.service_account("stranger", &[rule("", &["nodes"], &["list"])]).await.unwrap();
    let folder = Folder::new()
        .with("kubeconfig", std::fs::read(reader.kubeconfig()).unwrap())
        .with("stranger", std::fs::read(stranger.kubeconfig()).unwrap());

    // More pods than one page of a list holds.
    let pods = (0..520).map(|n| {
        let container =
            json!({"name": "c", "image": "pause", "resources": {"requests": {"cpu": "10m"}}});
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("p{n}"), "namespace": "default"},
            "spec": {"containers": [container], "schedulerName": "idle"},
        })
    });
    bed.apply_all(&pods.collect::<Vec<_>>()).await.unwrap();
    assert_eq!(folder.plan("").plan().left_out().len(), 520, "there are no CRDs yet");

    bed.apply_yaml(folder.run("crds").succeeded()).await.unwrap();
    bed.apply_yaml(POOL).await.unwrap();
    let run = folder.plan("--effort fast");
    assert_eq!((run.plan().on_new_nodes().len(), &*run.stderr), (520, ""));

    folder.plan("--kubeconfig stranger").assert_refused(&["cannot list pods", "forbidden"]);
    folder.plan("--context absent").assert_refused(&["absent"]);
    let requests = bed.requests().unwrap();
    let verbs: Vec<_> =
        requests.iter().filter(|r| r.user == reader.user()).map(|r| &r.verb).collect();
    assert!(!verbs.is_empty() && verbs.iter().all(|verb| *verb == "list"), "{verbs:?}");

    let listed = requests.iter().filter(|r| r.user == reader.user()).map(|r| &*r.resource);
    let listed = BTreeSet::from_iter(listed);
    assert_eq!(dumped(include_str!("../../../../docs/cli.md")), listed);
    assert_eq!(dumped(&folder.run("savings --help").stdout.replace("\\\n", "")), listed);

    // Editing its spec takes a pod to its second generation.
    for image in ["pause", "other"] {
        let labels = json!({"rollouts-pod-template-hash": "v1"});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": "canary", "namespace": "default", "labels": labels},
            "spec": {"containers": [{"name": "c", "image": image}], "schedulerName": "idle"},
        });
        bed.apply_all(&[pod]).await.unwrap();
    }
    folder.plan("--effort fast").succeeded();
    let requests = bed.requests().unwrap();
    assert!(requests.iter().any(|r| r.user == reader.user() && r.resource == "replicasets"));
}

/// The resources that the command for a dump in this text collects.
fn dumped(text: &str) -> BTreeSet<&str> {
    let kinds = text.split_whitespace().find(|word| word.starts_with("nodepools,nodeclaims"));
    let plural = |name| match name {
        "deploy" => "deployments",
        "ds" => "daemonsets",
        "limits" => "limitranges",
        "ns" => "namespaces",
        "pc" => "priorityclasses",
        "pdb" => "poddisruptionbudgets",
        "pv" => "persistentvolumes",
        "pvc" => "persistentvolumeclaims",
        "sc" => "storageclasses",
        "sts" => "statefulsets",
        plural => plural,
    };
    kinds.unwrap().split(',').map(plural).collect()
}
