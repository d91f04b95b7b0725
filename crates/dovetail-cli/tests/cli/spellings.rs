//! However a manifest is written or saved, it gives the plan of the clean file.

use serde_json::{Value, json};

use crate::harness::{Folder, POOL, Plan, plan};

const CLEAN: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  template:
    metadata:
      labels:
        version: "1.10"
    spec:
      containers:
        - name: main
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
        - name: proxy
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
"#;

fn as_json() -> Value {
    serde_saphyr::from_str(CLEAN).unwrap()
}

#[track_caller]
fn assert_clean(plan: &Plan) {
    assert_eq!(plan.on_new_nodes(), ["web-0", "web-1", "web-2"]);
    assert_eq!(plan.types("web-"), ["m5.xlarge"; 3]);
    assert_eq!(plan.hourly_cost, "0.192");
}

#[track_caller]
fn assert_same(variant: impl AsRef<[u8]>) {
    let run = plan(variant);
    assert_eq!(run.stderr, "");
    assert_clean(&run.plan());
}

#[test]
fn line_endings() {
    for ending in ["\n", "\r\n", "\r", "  \n", " # note\n", "\n\n"] {
        assert_same(CLEAN.replace('\n', ending));
    }
    assert_same(CLEAN.trim_end());
}

#[test]
fn encodings() {
    let plain = format!("# caf\u{e9} \u{1f600}\r\n{}", CLEAN.replace('\n', "\r\n"));
    assert_same(&plain);
    for text in [format!("\u{feff}{plain}"), format!("\u{feff}{:#}", as_json())] {
        assert_same(&text);
        assert_same(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        assert_same(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    }
}

#[test]
fn a_catalog_with_a_byte_order_mark() {
    let folder = Folder::new().with("web.yaml", CLEAN);
    let catalog = std::fs::read_to_string(folder.path().join("catalog.json")).unwrap();
    let folder = folder.with("catalog.json", format!("\u{feff}{catalog}"));
    assert_clean(&folder.plan("-f pool.yaml -f web.yaml").plan());
}

#[test]
fn helm_output_with_empty_documents_and_other_kinds() {
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: a, name: b}\nspec: {odd: 1}\n";
    let foreign = "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nmetadata: {name: j}\n";
    let empty = "---\n# Source: empty.yaml\n---\n{}\n---\nnull\n";
    assert_same(format!("{empty}---\n{service}---\n{foreign}---\n{CLEAN}...\n---\n"));
}

#[test]
fn lists() {
    let mut bare = as_json();
    bare.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    let list = |items| json!({"apiVersion": "v1", "items": items, "kind": "List"});
    for list in [
        list(json!([as_json()])),
        list(json!([list(json!([as_json()])), list(json!([])), list(json!(null))])),
        json!({"apiVersion": "apps/v1", "items": [bare], "kind": "DeploymentList"}),
        json!([as_json()]),
    ] {
        assert_same(list.to_string());
        assert_same(serde_saphyr::to_string(&list).unwrap());
    }
}

#[test]
fn json_with_tabs_in_a_stream_or_between_markers() {
    let pool: Value = serde_saphyr::from_str(POOL).unwrap();
    assert_same(format!("{:#}", as_json()).replace("  ", "\t"));
    assert_same(format!("{pool}\n{}\n", as_json()));
    assert_same(format!("{pool}\n---\n{}\n", as_json()));
}

#[test]
fn anchors_and_merge_keys() {
    let (head, _) = CLEAN.split_once("        - name: main").unwrap();
    let containers = "        - &main
          name: main
          resources: {requests: &small {cpu: 500m, memory: 1Gi}}
        - name: proxy
          <<: *main
          resources:
            limits: {cpu: 2, <<: [*small, {memory: 1Mi}]}
            requests: *small
";
    assert_same(format!("{head}{containers}"));
}

#[test]
fn numbers_for_quantities_and_text() {
    for cpu in ["0.5", ".5", "5e-1", "'0.5'", "\" 500m \""] {
        assert_same(CLEAN.replace("500m", cpu));
    }
    for memory in ["1073741824", "1.073741824e+09", "1_073_741_824"] {
        assert_same(CLEAN.replace("1Gi", memory));
    }
    assert_same(CLEAN.replace("\"1.10\"", "1.10").replace("replicas: 3", "replicas: '3'"));
}

#[test]
fn numbers_in_a_pool() {
    let pool = POOL
        .replace("spec:\n  template:", "spec:\n  limits: {cpu: 4.5}\n  template:")
        .replace(
            "instance-category, operator: In, values: [m]",
            "instance-cpu, operator: In, values: [4]",
        )
        .replace("}]", "}, {key: karpenter.k8s.aws/instance-category, operator: In, values: [m]}]");
    let folder = Folder::new().with("pool.yaml", pool).with("web.yaml", CLEAN);
    assert_clean(&folder.plan("-f pool.yaml -f web.yaml").plan());
}

#[test]
fn repeats_that_agree() {
    assert_same(CLEAN.replace("  replicas: 3\n", "  replicas: 3\n  replicas: 3\n"));
    assert_same(format!("{CLEAN}metadata: {{name: 'web'}}\n"));
    assert_same(format!("{CLEAN}---\n{CLEAN}"));
}

#[test]
fn fields_left_empty() {
    let empty = "    spec:\n      nodeSelector:\n      affinity: {}\n      tolerations: []\n";
    assert_same(CLEAN.replace("    spec:\n", empty) + "status: null\n");
}

#[test]
fn standard_input() {
    let folder = Folder::new().with("web.yaml", CLEAN);
    let args = "plan --catalog catalog.json -o json -f pool.yaml -f -";
    assert_clean(&folder.run_with_stdin(args, "web.yaml").plan());
}

#[test]
fn folders_with_other_files_in_them() {
    let folder = Folder::new()
        .with("app/pool.yml", POOL)
        .with("app/deep/WEB.JSON", as_json().to_string())
        .with("app/README.md", "not: [yaml")
        .with("app/.git/broken.yaml", "not: [yaml")
        .with("app/values.yaml", "replicas: 7");
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", folder.path().join("app/deep/loop")).unwrap();
    let run = folder.plan("-f app -f app/deep");
    assert_clean(&run.plan());
    run.assert_said(&["warning: app/values.yaml:1: this is not a Kubernetes object"]);
}
