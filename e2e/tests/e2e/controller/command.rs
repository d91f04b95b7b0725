//! The `dovetail controller` command itself: its settings, logs, probes and metrics.

use std::collections::HashSet;

use dovetail_e2e::binary;
use dovetail_e2e::manifests::{daemon_set, deployment, pool};
use dovetail_e2e::replica::Replica;
use dovetail_testbed::{CHART, ON_LOOPBACK, render_chart, wait};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use serde_json::{Value, json};

use super::rig::{LEASE, Rig};

/// The sum of the series whose lines start with `prefix`.
fn total(page: &str, prefix: &str) -> f64 {
    let lines = page.lines().filter(|line| line.starts_with(prefix));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[tokio::test]
async fn the_command_runs_as_the_chart_sets_it_up_and_ends_cleanly_on_sigterm() {
    let rig = Rig::start().await;
    let mut command = rig.command();
    let objects = render_chart("dovetail", &json!({})).await.unwrap();
    let deployed = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    for variable in deployed["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap()
    {
        let value = variable["value"].as_str().unwrap_or("0");
        command.env(variable["name"].as_str().unwrap(), value);
    }
    let mut replica = Replica::spawn(&rig.bed, command.envs(ON_LOOPBACK)).unwrap();
    let mut main = pool("main", 8);
    main["spec"]["limits"] = json!({"cpu": "100"});
    rig.apply(&[main, daemon_set("agent"), deployment("web", 3, "1", "1Gi")]).await;
    let claims = rig.settled(3).await;

    for line in replica.0.output().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        assert!(record["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        assert!(["logger", "message", "commit"].iter().all(|key| record[key].is_string()));
    }
    assert_eq!(replica.records("launched")[0]["level"], "INFO");
    for (port, request, status) in [
        ("probes", "GET /healthz HTTP/1.1", "200"),
        ("probes", "GET /readyz?verbose HTTP/1.0", "200"),
        ("probes", "GET /metrics HTTP/1.1", "404"),
        ("probes", "HEAD /healthz HTTP/1.1", "200"),
        ("metrics", "HEAD /metrics HTTP/1.1", "200"),
        ("metrics", "POST /metrics HTTP/1.1", "405"),
        ("metrics", "nonsense", "400"),
    ] {
        let reply = replica.send(port, format!("{request}\r\n\r\n")).await.unwrap();
        assert_eq!(reply.split(' ').nth(1), Some(status), "{request}: {reply}");
    }

    let (nodes, cost) = (claims.len() as f64, f64::try_from(rig.cost(&claims)).unwrap());
    let expected = [
        ("leader_election_master_status", 1.0),
        ("karpenter_build_info", 1.0),
        ("karpenter_cluster_state_synced", 1.0),
        ("karpenter_cluster_state_node_count", nodes),
        ("karpenter_nodeclaims_created_total{", nodes),
        ("karpenter_nodes_created_total{nodepool=\"main\"", nodes),
        ("karpenter_nodepools_limit{nodepool=\"main\",resource_type=\"cpu\"}", 100.0),
        ("karpenter_nodepools_cost_total", cost),
        ("karpenter_pods_state{name=\"web-", 3.0),
        ("karpenter_pods_startup_duration_seconds_count", 3.0 + nodes),
        ("dovetail_settled_hourly_cost", cost),
    ];
    let is_current = async || {
        let page = replica.get("metrics", "/metrics").await.unwrap();
        expected.iter().all(|(series, value)| total(&page, series) == *value).then_some(page)
    };
    let page = wait::some("the metrics to show the fleet", is_current).await.unwrap();
    assert!(
        total(&page, "dovetail_planned_lower_bound") <= total(&page, "dovetail_planned_hourly")
    );
    let mut series = HashSet::new();
    for line in page.split_once("\r\n\r\n").unwrap().1.lines().filter(|l| !l.starts_with('#')) {
        assert!(series.insert(line.rsplit_once(' ').unwrap().0), "repeated: {line}");
    }
    assert_documented(&page);

    replica.signal("TERM").unwrap();
    wait::until("the end", async || replica.0.check_running().is_err()).await.unwrap();
    assert_eq!(replica.records("stopped").len(), 1);
    let lease = Api::<Lease>::namespaced(rig.bed.client(), "kube-system").get(LEASE).await.unwrap();
    assert_eq!(lease.spec.unwrap().holder_identity.as_deref(), Some(""));
    rig.check().await;
}

/// Checks that the manual lists each metric that is served, charted or alerted on.
fn assert_documented(page: &str) {
    let read = |path| std::fs::read_to_string(format!("{CHART}/{path}")).unwrap();
    let manual = read("../../docs/metrics.md");
    let queries = read("files/alerts.yaml") + &read("files/dashboard.json");
    let served = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let words = queries.split(|c: char| !c.is_alphanumeric() && c != '_');
    let prefixes = ["karpenter_", "dovetail_", "operator_", "controller_"];
    let queried = words.filter(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)));
    for name in served.chain(queried.map(|name| name.trim_end_matches("_bucket"))) {
        let of_kind = name.strip_prefix("operator_").and_then(|rest| rest.split_once('_'));
        let name = of_kind.map_or(name.to_owned(), |(_, rest)| format!("operator_KIND_{rest}"));
        assert!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
}

#[tokio::test]
async fn a_shadow_reports_what_it_would_launch_and_writes_nothing() {
    let rig = Rig::start().await;
    let values = json!({"settings": {"shadow": true}});
    let identity = rig.bed.install_chart_as("shadow", &values).await.unwrap();
    rig.apply_pending(&[pool("main", 8), deployment("web", 3, "1", "1Gi")]).await;
    let mut command = rig.command();
    command.arg("--shadow").env("KUBECONFIG", identity.kubeconfig());
    let shadow = Replica::spawn(&rig.bed, &command).unwrap();
    let report = shadow.await_record("would launch").await.unwrap();
    assert_eq!(report["pods"], 3);

    let incumbent = rig.run().await;
    let claims = rig.settled(3).await;
    let cost: rust_decimal::Decimal = report["hourly_cost"].as_str().unwrap().parse().unwrap();
    assert_eq!(cost, rig.cost(&claims));
    let page = shadow.get("metrics", "/metrics").await.unwrap();
    assert!(page.contains("dovetail_shadow_") && !page.contains("karpenter_nodes_"), "{page}");
    let mut requests = rig.bed.requests().unwrap();
    requests.retain(|request| request.user == identity.user());
    let only_reads = |verb: &str| ["list", "watch"].contains(&verb);
    assert!(requests.iter().all(|one| only_reads(&one.verb) && one.code != 403), "{requests:#?}");
    rig.finish(incumbent).await;
}

#[test]
fn unsupported_and_malformed_settings_are_refused_by_name() {
    for (variable, value, named) in [
        ("AWS_FEATURE_GATES", "NodeClassCEL=true", "NodeClassCEL"),
        ("SCHEDULER_CONFIG", "podTopologySpread: {}", "SCHEDULER_CONFIG"),
        ("NODE_FEE", "-1", "--node-fee"),
        ("FEATURE_GATES", "NodeRepair", "NodeRepair"),
        ("IGNORE_DRA_REQUESTS", "false", "IGNORE_DRA_REQUESTS"),
        ("ENABLE_PROFILING", "true", "ENABLE_PROFILING"),
        ("BATCH_MAX_DURATION", "soon", "--batch-max-duration"),
        ("STEERING", "perhaps", "--steering"),
        ("MAX_HOURLY_COST", "-1", "--max-hourly-cost"),
        ("KUBE_CLIENT_QPS", "0", "--kube-client-qps"),
        ("LOG_OUTPUT_PATHS", "stdout,no/such/folder", "LOG_OUTPUT_PATHS"),
        ("FEATURE_GATES", "NodeRepair=false,Unknown=true", "no-such-kubeconfig"),
    ] {
        let mut command = binary::command().unwrap();
        command.args(["controller", "--provider", "sim", "--kubeconfig", "no-such-kubeconfig"]);
        let output = command.env(variable, value).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(named), "{value}: {message}");
    }
}
