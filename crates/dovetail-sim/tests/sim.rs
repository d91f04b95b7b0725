//! The simulated provider, on a real control plane and with only the rights that it asks for.

use std::time::Duration;

use dovetail_api::{NodeClaim, labels, taints};
use dovetail_cloud::{Catalog, CloudError, LaunchError, Provider, conformance};
use dovetail_resources::Resources;
use dovetail_sim::kubelet::{RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION};
use dovetail_sim::{Quirk, SimProvider};
use dovetail_solver::{Decimal, InstanceType, Requirements};
use dovetail_testbed::{Testbed, wait};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const DEVICE: &str = "example.com/dongle";

fn catalog() -> Outcome<Catalog> {
    let instance_type = |name: &str, cpu: &str, cents: i64| -> Outcome<InstanceType> {
        let size = [("cpu", cpu), ("memory", "8Gi"), ("pods", "20"), (DEVICE, "1")];
        let offering = |zone| Catalog::offering(zone, "on-demand", Decimal::new(cents, 2));
        Ok(InstanceType::new(name, Resources::parse(size)?)
            .with_labels([(labels::INSTANCE_TYPE, name)])
            .with_offerings(["a", "b"].map(offering)))
    };
    let types = vec![instance_type("small", "2", 10)?, instance_type("large", "8", 40)?];
    Ok(Catalog::new("here", "USD", types))
}

fn claim(uid: &str) -> Outcome<NodeClaim> {
    Ok(serde_json::from_value(json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": uid, "uid": uid, "labels": {"team": "web"}},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            "requirements": [],
            "startupTaints": [{"key": "example.com/starting", "effect": "NoSchedule"}],
        },
    }))?)
}

async fn start(bed: &Testbed) -> Outcome<SimProvider> {
    let identity = bed.service_account("sim", &SimProvider::rules()).await?;
    let quickly = Duration::ZERO..=Duration::from_millis(300);
    Ok(SimProvider::builder(catalog()?).with_join_delay(quickly).start(identity.client()).await?)
}

/// Waits for the machine's Node, as JSON, to satisfy `holds`.
async fn node(bed: &Testbed, provider_id: &str, holds: impl Fn(&Value) -> bool) -> Outcome<Value> {
    let found = wait::some(&format!("the node of {provider_id}"), async || {
        let nodes = bed.list::<Node>().await.ok()?.into_iter().map(|node| json!(node));
        nodes.into_iter().find(|node| node["spec"]["providerID"] == provider_id && holds(node))
    })
    .await;
    Ok(found?)
}

fn name(node: &Value) -> &str {
    node["metadata"]["name"].as_str().unwrap_or_default()
}

fn taint_keys(node: &Value) -> Vec<&str> {
    let taints = node["spec"]["taints"].as_array().into_iter().flatten();
    taints.filter_map(|taint| taint["key"].as_str()).collect()
}

fn readiness_is(status: &str) -> impl Fn(&Value) -> bool {
    move |node| node["status"]["conditions"][0]["status"] == status
}

/// Binds a pod directly, and waits for it to reach `phase`.
async fn run_pod(bed: &Testbed, node: &str, metadata: Value, cpu: &str, phase: &str) -> Outcome {
    let container = json!({"name": "c", "image": "c", "resources": {"requests": {"cpu": cpu}}});
    let tolerations = json!([{"operator": "Exists"}]);
    let spec = json!({"nodeName": node, "containers": [container], "tolerations": tolerations});
    bed.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await?;
    bed.wait_for(&format!("{metadata} to be {phase}"), |pods: &[Pod]| {
        (pods.iter().map(|pod| json!(pod))).any(|pod| {
            pod["metadata"]["name"] == metadata["name"] && pod["status"]["phase"] == phase
        })
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn it_conforms_and_falls_back_when_capacity_runs_out() -> Outcome {
    let bed = Testbed::start().await?;
    let sim = start(&bed).await?;
    tokio::time::timeout(wait::DEADLINE, conformance::run(&sim, claim("template")?)).await??;

    sim.exhaust(Requirements::from_labels([(labels::INSTANCE_TYPE, "small")]));
    let on_sale = async || -> Outcome<usize> {
        let catalog = sim.catalog("default").await?;
        Ok(catalog.instance_types().iter().map(|t| t.offerings().len()).sum())
    };
    assert_eq!(on_sale().await?, 4);
    assert_eq!(sim.launch(&claim("one")?).await?.labels[labels::INSTANCE_TYPE], "large");
    assert_eq!(on_sale().await?, 2);

    sim.exhaust(Requirements::new());
    assert!(matches!(sim.launch(&claim("two")?).await, Err(LaunchError::InsufficientCapacity(_))));
    sim.restock();
    let error = CloudError::new("Unauthorized", "no");
    sim.fail_launches(Some(error.clone()));
    assert_eq!(sim.launch(&claim("two")?).await, Err(error.into()));
    sim.fail_launches(None);
    assert_eq!(sim.launch(&claim("two")?).await?.labels[labels::INSTANCE_TYPE], "small");
    assert!(sim.get("aws:///us-east-1a/i-0123").await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_machine_joins_runs_what_fits_and_outlasts_a_restart() -> Outcome {
    let bed = Testbed::start().await?;
    let sim = start(&bed).await?;
    sim.set_shortfall("default", Resources::parse([("cpu", "130m")])?);
    let instance = sim.launch(&claim("one")?).await?;
    assert_eq!(instance.allocatable.get("cpu").millis(), 2000);

    let id = &instance.provider_id;
    let joined = node(&bed, id, |node| node["status"]["allocatable"][DEVICE] == "1").await?;
    assert!(readiness_is("True")(&joined));
    assert_eq!(joined["status"]["allocatable"]["cpu"], "1870m");
    assert_eq!(joined["metadata"]["labels"]["team"], "web");
    assert!(taint_keys(&joined).starts_with(&["example.com/starting", taints::UNREGISTERED]));
    let name = name(&joined);
    bed.wait_for("a lease", |all: &[Lease]| all.iter().any(|l| l.name_any() == name)).await?;

    let registered = Patch::Merge(json!({"spec": {"taints": [joined["spec"]["taints"][0]]}}));
    Api::<Node>::all(bed.client()).patch(name, &Default::default(), &registered).await?;
    node(&bed, id, |node| taint_keys(node).is_empty()).await?;
    run_pod(&bed, name, json!({"name": "first"}), "1", "Running").await?;

    drop(sim);
    let sim = start(&bed).await?;
    assert_eq!(sim.list().await?, std::slice::from_ref(&instance));
    assert_eq!(sim.launch(&claim("one")?).await?, instance);
    run_pod(&bed, name, json!({"name": "too-big"}), "871m", "Failed").await?;
    assert_eq!(sim.refused_pods(), ["default/too-big"]);
    assert_eq!(bed.overcommitted().await?.len(), 1);

    let brief = json!({"name": "brief", "annotations": {RUN_SECONDS_ANNOTATION: "1"}});
    run_pod(&bed, name, brief, "870m", "Succeeded").await?;
    let pods = Api::<Pod>::default_namespaced(bed.client());
    let slow =
        |seconds| json!({"name": "slow", "annotations": {START_SECONDS_ANNOTATION: seconds}});
    let status = async |pod| pods.get(pod).await.map(|pod| json!(pod.status)).unwrap_or_default();
    run_pod(&bed, name, slow("3600"), "0", "Running").await?;
    let starting = status("slow").await;
    assert_eq!(starting["containerStatuses"][0]["ready"], false);
    assert!(starting["podIP"].is_string());
    run_pod(&bed, name, slow("2"), "0", "Running").await?;
    let is_ready = async || status("slow").await["containerStatuses"][0]["ready"] == true;
    wait::until("the slow pod to be ready", is_ready).await?;
    assert_eq!(status("slow").await["podIP"], starting["podIP"]);

    let tracked = json!({"name": "work", "finalizers": ["example.com/tracking"]});
    run_pod(&bed, name, tracked, "0", "Running").await?;
    pods.evict("work", &Default::default()).await?;
    wait::until("the work to fail", async || status("work").await["phase"] == "Failed").await?;

    pods.delete("first", &DeleteParams::default()).await?;
    wait::until("the pod to go", async || matches!(pods.get_opt("first").await, Ok(None))).await?;
    run_pod(&bed, name, json!({"name": "whole"}), "1870m", "Running").await?;
    assert_eq!(bed.forbidden()?, []);
    Ok(())
}

#[tokio::test]
async fn a_dead_machines_name_passes_to_its_heir_and_a_dud_never_joins() -> Outcome {
    let bed = Testbed::start().await?;
    let sim = start(&bed).await?;
    sim.afflict_next(Quirk::NeverJoins);
    sim.launch(&claim("dud")?).await?;

    let dead = sim.launch(&claim("dead")?).await?.provider_id;
    let joined = node(&bed, &dead, readiness_is("True")).await?;
    sim.terminate(&dead).await?;
    node(&bed, &dead, readiness_is("Unknown")).await?;
    assert!(sim.launch(&claim("dead")?).await.is_err_and(|error| error.abandons_claim()));

    sim.afflict_next(Quirk::NodeName(name(&joined).to_owned()));
    let heir = sim.launch(&claim("heir")?).await?.provider_id;
    Api::<Node>::all(bed.client()).delete(name(&joined), &DeleteParams::default()).await?;
    assert_eq!(name(&node(&bed, &heir, readiness_is("True")).await?), name(&joined));

    assert_eq!(bed.list::<Node>().await?.len(), 1);
    assert_eq!((sim.list().await?.len(), sim.launches().len()), (2, 3));
    assert_eq!(bed.forbidden()?, []);
    Ok(())
}
