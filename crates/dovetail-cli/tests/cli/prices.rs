//! What nodes are priced at, and how reports show that.

use serde_json::{Value, json};

use crate::harness::{Folder, Run, catalog, needing, workload};

const BURSTABLE: &str = include_str!("cases/burstable-credits.yaml");
const DISK: &str = include_str!("cases/disk-is-part-of-the-price.yaml");
const NEWER: &str = include_str!("cases/newer-for-the-same-money.yaml");

fn read(run: &Run) -> Value {
    serde_json::from_str(run.succeeded()).unwrap()
}

/// Plans with the built-in catalog.
fn built_in(case: &str, flags: &str) -> Value {
    let args = format!("plan -f case.yaml -o json {flags}");
    read(&Folder::new().with("case.yaml", case).run(args.trim_end()))
}

#[test]
fn a_busy_pod_does_not_go_on_a_burstable_type_unless_it_is_said_to_idle() {
    assert_eq!(built_in(BURSTABLE, "")["nodes"][0]["instanceType"], "m6a.xlarge");
    let idle = built_in(BURSTABLE, "--cpu-usage-percent 40");
    assert_eq!(idle["nodes"][0]["instanceType"], "t3a.xlarge");
    assert_eq!(idle["breakdown"]["cpuCredits"], "0");
    Folder::new().plan("-f pool.yaml --cpu-usage-percent 101").assert_refused(&["0 to 100"]);
}

#[test]
fn the_disk_is_part_of_the_price() {
    let plan = built_in(DISK, "");
    assert_eq!(plan["hourlyCost"], "0.117918");
    assert_eq!(
        [&plan["breakdown"]["instances"], &plan["breakdown"]["disks"]],
        ["0.096", "0.021918"]
    );
    for format in ["table", "html"] {
        let run =
            Folder::new().with("case.yaml", DISK).run(&format!("plan -f case.yaml -o {format}"));
        assert!(run.succeeded().contains("Made of: instances $0.0960, disks $0.0219."), "{run:#?}");
    }
}

#[test]
fn the_newer_generation_wins_for_the_same_money() {
    let node = &built_in(NEWER, "")["nodes"][0];
    assert_eq!(node["instanceType"], "r6a.large");
    assert_eq!(node["labels"]["node.kubernetes.io/instance-type"], "r6a.large");
}

#[test]
fn a_catalog_is_charged_for_just_what_it_states() {
    let case = DISK.replace("m5.large", "t3a.large");
    let plan = |catalog: &Value| {
        let folder = Folder::new().with("catalog.json", catalog.to_string());
        read(&folder.with("case.yaml", &case).plan("-f case.yaml"))
    };
    let mut catalog = catalog();
    assert_eq!(plan(&catalog)["hourlyCost"], "0.0752");

    catalog["monthlyRates"] = json!({"gp3": "0.073"});
    catalog["instanceTypes"][6]["cpuCredits"] = json!({"baseline": "600m", "price": "0.05"});
    let plan = plan(&catalog);
    assert_eq!([&plan["breakdown"]["disks"], &plan["breakdown"]["cpuCredits"]], ["0.02", "0.02"]);
    assert_eq!([&plan["hourlyCost"], &plan["nodes"][0]["price"]], ["0.1152"; 2]);
}

#[test]
fn a_replay_bills_credits_and_disks() {
    let trace = "start,end,workload,kind,cpu,memory,gpu\n0,900,web,service,3500,1024,0\n";
    let folder = Folder::new().with("trace.csv", trace);
    let folder = folder.with("case.yaml", BURSTABLE.replace(", m6a.xlarge", ""));
    let replay = read(&folder.run("replay -f case.yaml --trace trace.csv -o json"));
    let part = |name: &str| replay["breakdown"][name].as_str().unwrap().parse::<f64>().unwrap();
    // With 1.9 cores over the baseline from the moment that the node is ready.
    let credits = part("cpuCredits") / part("instances") * 0.1504;
    assert!((0.075..0.105).contains(&credits), "{credits}");
    assert!(part("disks") > 0.0);
}

const RESERVED: &str =
    "reservedInstances: [{instanceType: m5.xlarge, count: 2, hourlyPrice: 0.12}]";

fn committed(commitments: &str, replicas: u32) -> Folder {
    let any_type = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: default}\nspec:\n  \
        template: {spec: {requirements: [{key: karpenter.k8s.aws/instance-category, operator: NotIn, values: [t]}], \
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}}\n";
    let web = workload("Deployment", "web", &format!("replicas: {replicas}"), &needing("1800m"));
    Folder::new().with("input.yaml", format!("{any_type}{web}")).with("paid.yaml", commitments)
}

#[test]
fn a_plan_fills_commitments_and_buys_the_cheapest_beyond_them() {
    let folder = committed(RESERVED, 6);
    let plan = read(&folder.plan("-f input.yaml --commitments paid.yaml"));
    // Four pods go on the reserved family, and two on a c5.large each.
    assert_eq!([&plan["hourlyCost"], &plan["billedHourlyCost"]], ["0.17", "0.41"]);
    assert_eq!(plan["breakdown"]["covered"], "-0.384");
    assert_eq!(plan["commitments"], json!([{"name": "Reserved m5.xlarge", "usedPercent": "100"}]));

    let args = "plan -f input.yaml --catalog catalog.json";
    let run = Run::of(folder.command(args).env("COMMITMENTS", "paid.yaml"));
    assert!(run.succeeded().contains("the whole bill is then $0.4100 an hour"), "{run:#?}");
}

#[test]
fn a_prepaid_node_is_not_traded_for_one_that_pays_credits() {
    let case = BURSTABLE.replace("3500m", "1850m");
    let folder = Folder::new().with("case.yaml", case);
    let folder =
        folder.with("paid.yaml", "savingsPlans: [{hourlyCommitment: 5, discountPercent: 28}]");
    let plan = read(&folder.run("plan -f case.yaml --commitments paid.yaml -o json"));
    assert_eq!(
        [&plan["nodes"][0]["instanceType"], &plan["hourlyCost"]],
        ["m6a.xlarge", "0.002192"]
    );
}

#[test]
fn a_commitment_that_has_ended_is_named_and_not_counted() {
    let ended = RESERVED.replace("count", "end: 2020-01-01T00:00:00Z, count");
    let run = committed(&ended, 1).plan("-f input.yaml --commitments paid.yaml");
    run.assert_said(&["Reserved m5.xlarge has ended"]);
    assert_eq!(run.plan().hourly_cost, "0.085");
}

#[test]
fn a_bad_file_of_commitments_is_refused_by_name_and_field() {
    let run =
        committed(&RESERVED.replace('2', "-2"), 1).plan("-f input.yaml --commitments paid.yaml");
    run.assert_refused(&["paid.yaml", "reservedInstances[0].count"]);
    let run = committed("\n", 1).plan("-f input.yaml --commitments paid.yaml");
    run.assert_refused(&["paid.yaml", "is empty"]);
}

#[test]
fn a_replay_bills_a_commitment_in_full_and_fills_it() {
    let trace = "start,end,workload,kind,cpu,memory,gpu\n0,900,web,service,1000,1024,0\n";
    let folder = committed(RESERVED, 0).with("trace.csv", trace);
    let args = "replay -f input.yaml --trace trace.csv --catalog catalog.json --commitments paid.yaml -o json";
    let replay = read(&folder.run(args));
    assert!(replay["nodes"][0]["instanceType"].as_str().unwrap().starts_with("m5."));
    assert_eq!([&replay["bill"], &replay["idealBill"]], ["0.06"; 2]);
}
