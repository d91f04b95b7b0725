//! `validate`, `convert`, `catalog`, `crds` and the built-in catalog, on the example manifests.

use serde_json::Value;

use crate::harness::{EXAMPLES, Folder, POOL, needing, pod, workload};

const LEGACY: &str = "provisioner-v1alpha5.yaml";

fn examples() -> Folder {
    std::fs::read_dir(EXAMPLES).unwrap().map(Result::unwrap).fold(Folder::new(), |folder, entry| {
        folder.with(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap())
    })
}

fn documents(yaml: &str) -> Vec<Value> {
    yaml.split("\n---\n").map(|document| serde_saphyr::from_str(document).unwrap()).collect()
}

#[test]
fn the_examples_do_what_they_say() {
    let folder = examples();
    for (files, placed, left_out) in
        [("shop.yaml", 60, 0), ("pool.yaml database.yaml", 3, 0), ("pool.yaml training.yaml", 6, 2)]
    {
        let run = folder.run(&format!("plan -o json --effort fast -f {files}"));
        let plan = run.plan();
        assert_eq!(
            (plan.on_new_nodes().len(), plan.left_out().len()),
            (placed, left_out),
            "{files}"
        );
        assert_eq!(run.stderr, "");
        assert!(folder.run(&format!("validate -f {files}")).succeeded().starts_with("No errors"));
    }
}

#[test]
fn built_in_prices_come_with_their_date_and_credit() {
    for args in ["catalog", "plan -f pool.yaml database.yaml"] {
        let text = examples().run(args).succeeded().replace('\n', " ");
        for part in ["us-east-1 as of 20", "moto", "cloudwright"] {
            assert!(text.contains(part), "no {part} in {args}");
        }
    }
}

#[test]
fn the_catalog_can_be_written_and_planned_with() {
    let folder = examples();
    let table = folder.run("catalog");
    let m5 = table.succeeded().lines().find(|line| line.starts_with("m5.large ")).unwrap();
    let cells: Vec<_> = m5.split_whitespace().collect();
    assert_eq!(cells, ["m5.large", "amd64", "2", "1930m", "6903Mi", "29", "0.0960"]);

    let json = folder.run("catalog -o json");
    let folder = folder.with("written.json", json.succeeded());
    let args = "plan -o json -f pool.yaml database.yaml";
    assert_eq!(
        folder.run(&format!("{args} --catalog written.json")).plan(),
        folder.run(args).plan()
    );
}

#[test]
fn the_class_sizes_the_built_in_types() {
    let pool = std::fs::read_to_string(format!("{EXAMPLES}/pool.yaml")).unwrap();
    let folder = Folder::new()
        .with("small.yaml", format!("{pool}  kubelet: {{maxPods: 4}}\n"))
        .with("pods.yaml", workload("Deployment", "a", "replicas: 6", &needing("1m")));
    // Two of each node's pods are EKS's own.
    assert_eq!(folder.run("plan -o json -f small.yaml pods.yaml").plan().nodes.len(), 3);

    let classless = folder.run("plan -o json -f pool.yaml pods.yaml");
    assert_eq!(classless.plan().nodes.len(), 1);
    classless.assert_said(&["EC2NodeClass default is not in the input"]);
}

#[test]
fn crds_are_a_yaml_stream_of_the_three_kinds() {
    let printed = documents(Folder::new().run("crds").succeeded());
    assert_eq!(Value::from(printed), serde_json::to_value(dovetail_aws::crds()).unwrap());
}

#[test]
fn validate_and_plan_find_misplaced_and_misspelt_fields() {
    let outside = POOL.replace("spec:\n  template:", "spec: {}\ntemplate:");
    let folder = Folder::new()
        .with("outside.yaml", outside)
        .with("slip.yaml", POOL.replace("requirements", "requirments"));
    for command in ["validate", "plan"] {
        let run = |file| folder.run(&format!("{command} -f {file}"));
        run("outside.yaml")
            .assert_refused(&[":5: NodePool default", "`template` belongs under `spec`"]);
        run("slip.yaml").assert_refused(&["slip.yaml:8:", "did you mean `requirements`?"]);
    }
}

#[test]
fn validate_applies_the_rules_of_the_crds() {
    let validate = |text: String| Folder::new().with("in.yaml", text).run("validate -f in.yaml");
    validate(format!("{POOL}  weight: 101\n")).assert_refused(&[":9:", "spec.weight"]);
    validate(format!("{POOL}      expireAfter: 30d\n")).assert_refused(&[":9:", "expireAfter"]);
    validate(POOL.replace("In,", "Gt,")).assert_refused(&[":8:", "requirements"]);
    validate(POOL.replace("[m]", "[5]")).assert_refused(&[":8:", "values[0]"]);
    validate(pod("name: p", &needing("lots"))).assert_refused(&["`lots` is not a quantity"]);
}

#[test]
fn convert_writes_valid_v1_that_plans_alike() {
    let folder =
        examples().with("pods.yaml", workload("Deployment", "a", "replicas: 30", &needing("1m")));
    folder.run(&format!("validate -f {LEGACY}")).assert_said(&["`dovetail convert` rewrites it"]);

    let run = folder.run(&format!("convert -f {LEGACY} pods.yaml"));
    run.assert_said(&[&format!("warning: {LEGACY}:")]);
    let converted = documents(run.succeeded());
    let kinds: Vec<_> = converted.iter().map(|object| object["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["NodePool", "EC2NodeClass", "Deployment"]);
    assert_eq!(converted[1]["spec"]["kubelet"]["maxPods"], 20);

    let folder = folder.with("v1.yaml", &run.stdout);
    assert_eq!(folder.run("validate -f v1.yaml").succeeded(), "No errors in 3 objects.\n");
    assert_eq!(folder.run("convert -f v1.yaml").stdout, run.stdout);
    let old = folder.run(&format!("plan -o json -f {LEGACY} pods.yaml")).plan();
    assert_eq!(old.nodes.len(), 2);
    assert_eq!(old, folder.run("plan -o json -f v1.yaml").plan());
}

#[test]
fn a_dumped_pod_passes_through_convert_whole_though_its_environment_is_not_checked() {
    let yaml = |uid: &str| {
        let spec = "spec: {containers: [{name: app, env: [{name: A, valeu: b}]}]}";
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a, uid: {uid}}}, {spec}}}")
    };
    let json = |uid: &str| documents(&yaml(uid))[0].to_string();
    for (dumped, typed) in [(yaml("u"), yaml("null")), (json("u"), json("null"))] {
        let folder = Folder::new().with("dumped", dumped).with("typed", typed);
        let converted = documents(folder.run("convert -f dumped").succeeded());
        assert_eq!(converted[0]["spec"]["containers"][0]["env"][0]["valeu"], "b");
        let is_noticed = |file| folder.run(&format!("validate -f {file}")).stderr.contains("valeu");
        assert_eq!(["dumped", "typed"].map(is_noticed), [false, true]);
    }
}

#[test]
fn convert_keeps_text_as_text() {
    let data = serde_json::json!({
        "a": "yes", "b": "010", "c": "1e3", "d": "null", "e": "x: y # z", "on": " padded ",
        "f": "#!/bin/sh\n  echo 'hi'  \n\n---\n", "g": "word ".repeat(40), "h": "", "i": "\t\r\n",
    });
    let map = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data});
    let folder = Folder::new().with("map.json", map.to_string());
    let once = folder.run("convert -f map.json");
    assert_eq!(serde_saphyr::from_str::<Value>(once.succeeded()).unwrap(), map);
    assert_eq!(
        folder.with("map.yaml", &once.stdout).run("convert -f map.yaml").stdout,
        once.stdout
    );
}

#[test]
fn help_has_examples() {
    for command in ["", "plan ", "validate ", "convert ", "catalog ", "crds "] {
        let run = Folder::new().run(&format!("{command}--help"));
        assert!(run.succeeded().contains(&format!("\n  dovetail {command}")), "{command}");
    }
    Folder::new().run("validate").assert_refused(&["--filename"]);
}
