//! Input that is wrong or ambiguous is refused with its file, line, object, field and a hint.

use crate::harness::{Folder, POOL, Run, needing, plan, pod};

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: main
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
";

fn edited(from: &str, to: &str) -> Run {
    assert!(WEB.contains(from));
    plan(WEB.replacen(from, to, 1))
}

/// Adds lines to the pod spec, from line 16 on.
fn with_lines(lines: &str) -> Run {
    plan(format!("{WEB}      {lines}\n"))
}

#[test]
fn an_error_is_one_line_and_a_hint() {
    let run = edited("1Gi", "1GB");
    let expected = "\
error: input.yaml:15: Deployment shop/web: \
spec.template.spec.containers[0].resources.requests.memory: `1GB` is not a quantity
  hint: did you mean `1Gi` or `1G`?
error: the input has 1 error
";
    assert_eq!((run.status, &*run.stdout, &*run.stderr), (2, "", expected));
}

#[test]
fn quantities() {
    edited("1Gi", "1 gi").assert_refused(&[":15:", "did you mean `1Gi`?"]);
    edited("500m", "2 cores").assert_refused(&[":14:", "did you mean `2`?"]);
    edited("500m", "0,5").assert_refused(&[":14:", "`0,5` is not a quantity"]);
    edited("500m", "-1").assert_refused(&[":14:", "must not be negative"]);
    edited("memory", "memroy").assert_refused(&[":15:", "did you mean `memory`?"]);
    edited("memory", "gpu").assert_refused(&[":15:", "nvidia.com/gpu"]);
    plan(format!("{WEB}            limits: {{cpu: 100m}}\n"))
        .assert_refused(&[":14:", "500m is above the limit of 100m"]);
}

#[test]
fn millibytes_get_a_warning() {
    let run = edited("1Gi", "512m");
    run.succeeded();
    run.assert_said(&["warning: input.yaml:15:", "thousandths of a byte"]);
}

#[test]
fn misspelt_fields_that_matter() {
    edited("resources", "resorces").assert_refused(&[":12:", "did you mean `resources`?"]);
    edited("requests", "request").assert_refused(&[":13:", "did you mean `requests`?"]);
    edited("replicas", "Replicas").assert_refused(&[":7:", "did you mean `replicas`?"]);
    edited("namespace", "namepsace").assert_refused(&[":5:", "did you mean `namespace`?"]);
    with_lines("node_selector: {a: b}").assert_refused(&[":16:", "did you mean `nodeSelector`?"]);
    with_lines("affinity: {somethingNew: {}}").assert_refused(&[":16:", "unknown field"]);
}

#[test]
fn misplaced_fields_that_matter() {
    let pod_spec = "belongs under `spec.template.spec`";
    plan(format!("{WEB}  tolerations: [{{operator: Exists}}]\n"))
        .assert_refused(&[":16:", pod_spec]);
    with_lines("    nodeSelector: {a: b}")
        .assert_refused(&["containers[0].nodeSelector", pod_spec]);
    with_lines("    limits: {cpu: 1}")
        .assert_refused(&["`limits` belongs under `spec.template.spec.containers.resources`"]);
    with_lines("podAntiAffinity: {}").assert_refused(&["under `spec.template.spec.affinity`"]);
    plan(format!("{WEB}replicas: 5\n")).assert_refused(&["`replicas` belongs under `spec`"]);
    edited("          resources", "        - resources").assert_refused(&[":12:", "a stray `- `"]);
}

#[test]
fn unknown_fields_that_cannot_matter_get_a_warning() {
    let run = with_lines("imagePullPolicy: Always\n      fieldFromTheFuture: 1\nstatus: {new: 1}");
    assert_eq!(run.plan().on_new_nodes().len(), 3);
    run.assert_said(&["warning: input.yaml:16:", "warning: input.yaml:17:"]);
    assert!(!run.stderr.contains("status"));
}

#[test]
fn values_that_the_api_server_refuses() {
    edited("replicas: 3", "replicas: -1").assert_refused(&[":7:", "must not be negative"]);
    edited("replicas: 3", "replicas: 2.5").assert_refused(&[":7:", "expected a whole number"]);
    edited("- name: main", "  name: main").assert_refused(&[":10:", "start each item with `- `"]);
    edited("  name: web\n", "").assert_refused(&[":3:", "metadata.name: is required"]);
    with_lines("tolerations: [{key: a, effect: NoSchedul}]").assert_refused(&["`NoSchedule`?"]);
    with_lines("topologySpreadConstraints: [{topologyKey: zone}]")
        .assert_refused(&["maxSkew: must be at least 1", "whenUnsatisfiable: is required"]);
}

#[test]
fn mistaken_types() {
    edited("Deployment", "Deploymnet").assert_refused(&[":2:", "did you mean `Deployment`?"]);
    edited("Deployment", "deployment").assert_refused(&[":2:", "did you mean `Deployment`?"]);
    edited("apps/v1", "extensions/v1beta1").assert_refused(&[":1:", "use `apps/v1`"]);
    edited("kind:", "Kind:").assert_refused(&[":2:", "`Kind` should be `kind`"]);
    edited("apiVersion: apps/v1\n", "").assert_refused(&["has no `apiVersion`"]);
    plan(POOL.replace("NodePool", "Nodepool")).assert_refused(&["did you mean `NodePool`?"]);
    plan(POOL.replace("sh/v1", "sh/v2")).assert_refused(&["use `karpenter.sh/v1`"]);
    edited("Deployment", "Ｄeployment").assert_refused(&[":2:", "not the name of a kind"]);
    plan("{apiVersion: karpenter.sh/v1alpha5, kind: provisioner}")
        .assert_refused(&["no such kind"]);
    plan("replicaCount: 2").assert_refused(&["input.yaml:1: this is not a Kubernetes object"]);
}

#[test]
fn repeats_that_disagree() {
    plan(format!("{WEB}  replicas: 4\n"))
        .assert_refused(&[":16:", "spec.replicas: already has a different value on line 7"]);
    plan(format!("{WEB}{POOL}")).assert_refused(&[":17:", "put a line of `---` between objects"]);
    plan(format!("{WEB}---\n{}", WEB.replace("500m", "1")))
        .assert_refused(&[":17:", "already defined differently at input.yaml:1"]);
    plan(POOL.replace("[m]", "[c]")).assert_refused(&["defined differently at pool.yaml:1"]);
}

#[test]
fn broken_syntax() {
    edited("  replicas", "\treplicas").assert_refused(&[":7: invalid YAML", "not with tabs"]);
    edited("name: web", "name: {{ .Release.Name }}").assert_refused(&[":4:", "helm template"]);
    edited("replicas: 3", "replicas: *count").assert_refused(&[":7:", "an anchor must come"]);
    edited("name: web", "name:\u{a0}web").assert_refused(&["non-breaking spaces"]);
    plan(format!("```yaml\n{WEB}```")).assert_refused(&[":1:", "Markdown fences"]);
    edited("replicas: 3", "<<: 3").assert_refused(&[":7:", "`<<` merges maps"]);
    edited("spec:", "\0spec:").assert_refused(&[":6: invalid YAML"]);
}

#[test]
fn other_encodings() {
    let hint = "save it as UTF-8";
    plan([WEB.as_bytes(), b"# caf\xe9\n"].concat()).assert_refused(&["input.yaml: cannot", hint]);
    let unmarked: Vec<_> = WEB.encode_utf16().flat_map(u16::to_le_bytes).collect();
    plan(unmarked).assert_refused(&["input.yaml:1: invalid YAML", hint]);
    plan(format!("{POOL}---\n\u{feff}{WEB}")).assert_refused(&[":10:", "byte-order mark"]);
}

#[test]
fn json_has_lines_too() {
    let json = format!("{:#}", serde_saphyr::from_str::<serde_json::Value>(WEB).unwrap());
    let line = 1 + json.lines().position(|line| line.contains("500m")).unwrap();
    let folder = Folder::new()
        .with("wrong.json", json.replace("500m", "half"))
        .with("broken.json", json.replace("\"500m\"", "500m"));
    let folder = folder
        .with("comma.json", json.replace("1Gi\"", "1Gi\","))
        .with("note.json", format!("// note\n{json}"));
    folder.plan("-f comma.json").assert_refused(&["remove the comma"]);
    folder.plan("-f note.json").assert_refused(&["note.json:1:", "JSON has no comments"]);
    folder.plan("-f wrong.json").assert_refused(&[&format!("wrong.json:{line}: Deployment")]);
    folder.plan("-f broken.json").assert_refused(&[&format!("broken.json:{line}: invalid JSON")]);
}

#[test]
fn every_faulty_object_is_reported_up_to_a_cap() {
    let pods: String =
        (0..60).map(|n| pod(&format!("name: p{n}"), &needing(&format!("x{n}")))).collect();
    plan(pods).assert_refused(&[":1: Pod p0", ":50: Pod p49", "10 more problems", "60 errors"]);
}

#[test]
fn files_that_are_missing_or_empty() {
    let folder = Folder::new().with("empty.yaml", "# nothing\n").with("bad.json", "{}");
    folder.plan("-f gone.yaml").assert_refused(&["gone.yaml: cannot be read"]);
    folder.plan("-f empty.yaml").assert_refused(&["empty.yaml: no Kubernetes objects"]);
    folder.run("plan -f pool.yaml --catalog bad.json").assert_refused(&["bad.json"]);
    folder.plan("").assert_refused(&["no -f was given, and there is no cluster"]);
}
