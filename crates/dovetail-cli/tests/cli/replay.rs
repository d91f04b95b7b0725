//! `dovetail replay`.

use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::harness::{Folder, POOL, Run};

const HEADER: &str = "start,end,workload,kind,cpu,memory,gpu\n";

fn run(rows: &str, flags: &str) -> Run {
    let pool =
        format!("{POOL}  disruption: {{consolidateAfter: 0s, budgets: [{{nodes: 100%}}]}}\n");
    let folder = Folder::new().with("pool.yaml", pool).with("trace.csv", [HEADER, rows].concat());
    folder.run(&format!("replay -f pool.yaml --catalog catalog.json --trace trace.csv {flags}"))
}

fn replay(rows: &str, flags: &str) -> Value {
    serde_json::from_str(run(rows, format!("-o json {flags}").trim_end()).succeeded()).unwrap()
}

fn money(text: &Value) -> Decimal {
    text.as_str().unwrap().parse().unwrap()
}

fn types(report: &Value) -> Vec<&str> {
    report["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["instanceType"].as_str().unwrap())
        .collect()
}

#[test]
fn a_node_is_billed_by_the_second_from_its_launch_to_its_end() {
    let report = replay("0,300,build,job,1500,1024,0\n900,900,idle,service,1,1,0\n", "");
    assert_eq!(types(&report), ["m5.large"]);
    let [start, end] = ["start", "end"].map(|key| report["nodes"][0][key].as_i64().unwrap());
    let wait = report["waitSeconds"]["max"].as_i64().unwrap();
    assert!((30..70).contains(&wait), "{report}");
    assert!(start < 5 && (wait + 300..wait + 360).contains(&end), "{report}");
    assert_eq!(
        money(&report["bill"]),
        (Decimal::new(96, 3) * Decimal::from(end - start) / Decimal::from(3600)).round_dp(6)
    );
    assert_eq!((&report["idealBill"], &report["evictions"]), (&json!("0.008"), &json!(0)));
}

/// One large pod that soon ends, and small ones that share its node and outlast it.
fn shrinking(kind: &str) -> String {
    format!("0,200,large,job,7000,1024,0\n{}", format!("0,900,small,{kind},400,512,0\n").repeat(2))
}

#[test]
fn services_are_moved_off_a_node_that_is_too_large_and_jobs_are_not() {
    let moved = replay(&shrinking("service"), "");
    assert_eq!((types(&moved), &moved["evictions"]), (vec!["m5.2xlarge", "m5.large"], &json!(2)));
    let kept = replay(&shrinking("job"), "");
    assert_eq!((types(&kept), &kept["evictions"]), (vec!["m5.2xlarge"], &json!(0)));
    assert!(money(&moved["bill"]) < money(&kept["bill"]));
}

#[test]
fn a_halved_workload_is_repacked_near_a_fresh_plan_with_no_more_evictions_than_pods() {
    const SIZES: [(u32, u32); 4] = [(500, 1024), (250, 3072), (1500, 2048), (100, 256)];
    let rows = |start: u32, end: u32| -> String {
        let row =
            |(app, (cpu, memory))| format!("{start},{end},app{app},service,{cpu},{memory},0\n");
        SIZES.into_iter().enumerate().map(|size| row(size).repeat(8)).collect()
    };
    let last_cost = |report: &Value| -> Decimal {
        let nodes = report["nodes"].as_array().unwrap().iter();
        nodes
            .filter(|node| node["end"] == report["seconds"])
            .map(|node| money(&node["price"]))
            .sum()
    };
    let (halved, fresh) = (replay(&(rows(0, 300) + &rows(0, 1500)), ""), replay(&rows(0, 30), ""));
    assert!(last_cost(&halved) <= last_cost(&fresh) * Decimal::new(115, 2), "{halved}");
    assert!((1..=32).contains(&halved["evictions"].as_u64().unwrap()), "{halved}");
}

#[test]
fn nodes_run_dry_under_a_slow_fall_in_demand_with_no_eviction() {
    // Six nodes' worth of each of two services, which lose a replica each every half minute.
    let row = |at: u32| format!("0,{},app{},service,1900,1024,0\n", 120 + at / 2 * 30, at % 2);
    let pool =
        format!("{POOL}  disruption: {{consolidationPolicy: WhenEmpty, consolidateAfter: 0s}}\n");
    let folder = Folder::new().with("pool.yaml", pool);
    let folder =
        folder.with("trace.csv", HEADER.to_owned() + &(0..48).map(row).collect::<String>());
    let [drained, left] = ["true", "false"].map(|is_on| {
        let flags =
            format!("--catalog catalog.json --trace trace.csv -o json --soft-drain={is_on}");
        let report: Value =
            serde_json::from_str(folder.run(&format!("replay -f pool.yaml {flags}")).succeeded())
                .unwrap();
        assert_eq!(report["evictions"], 0);
        money(&report["bill"])
    });
    assert!(drained < left * Decimal::new(97, 2), "{drained} and {left}");
}

#[test]
fn the_controllers_settings_apply() {
    assert_eq!(replay(&shrinking("job"), "--protect-work=false")["jobsEvicted"], 2);
    let capped = replay(&shrinking("job"), "--max-nodes 0");
    assert_eq!((&capped["bill"], &capped["waitSeconds"]["p50"]), (&json!("0"), &json!(900)));
    let with_fee = replay("0,100,web,service,1,1,0\n", "--node-fee 1");
    assert_eq!(with_fee["nodes"][0]["price"], "1.096");
}

#[test]
fn the_same_pods_give_the_same_result_in_any_order() {
    let row = |at: u32| {
        format!("{},{},app{},service,{},512,0\n", at * 7, 200 + at * 13, at % 3, 300 + at % 3 * 400)
    };
    let rows: Vec<_> = (0..24).map(row).collect();
    let reversed: String = rows.iter().rev().cloned().collect();
    assert_eq!(replay(&rows.concat(), ""), replay(&reversed, ""));
}

#[test]
fn pods_that_get_no_node_do_not_pass_for_a_saving() {
    for (cpu, flags) in [(999_000, "-o table"), (100, "--max-nodes 0")] {
        let run = run(&format!("0,400,web,service,{cpu},1,0\n"), flags);
        assert!(
            run.succeeded().contains("leaves out 1 pod that never got a node"),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn a_bad_trace_is_refused_by_file_line_and_column() {
    run("0,60,web,service,0.5,1,0\n", "-o json")
        .assert_refused(&["trace.csv", "line 2, column 5 (cpu)"]);
}

#[test]
fn a_workloads_name_is_text_on_the_page() {
    let run = run("0,90,\"<img src=x>/ ,\",service,100,100,0\n", "-o html");
    assert!(run.succeeded().contains("&lt;img src=x&gt;/ ,") && !run.stdout.contains("<img"));
}
