//! Sources that are larger than what is held of them.

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value as Json, json};

use super::json::PIECE_BYTES;
use super::json::run::CHUNK_BYTES;
use super::window::READ_BYTES;
use super::*;
use crate::limits;

/// Counts what is read from it.
struct Metered<'a, R>(R, &'a AtomicUsize);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|read| _ = self.1.fetch_add(*read, Ordering::Relaxed))
    }
}

/// Repeats its text for ever.
struct Endless<'a>(std::iter::Cycle<std::str::Bytes<'a>>);

impl Read for Endless<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        buffer.iter_mut().zip(&mut self.0).for_each(|(place, byte)| *place = byte);
        Ok(buffer.len())
    }
}

struct Found {
    object: String,
    line: u32,
    value: Json,
    /// How much of the source had been read by then.
    read: usize,
}

fn read_all(name: &str, text: impl Read, is_from_folder: bool) -> (Vec<Found>, Vec<String>) {
    read_source(name, text, is_from_folder, false)
}

fn read_source(
    name: &str,
    text: impl Read,
    is_from_folder: bool,
    skips_bulk: bool,
) -> (Vec<Found>, Vec<String>) {
    let (meter, mut found, mut diagnostics) =
        (AtomicUsize::new(0), Vec::new(), Diagnostics::default());
    let source =
        Source { name: name.into(), text: &mut Metered(text, &meter), is_from_folder, skips_bulk };
    let mut visit = |object: Object<'_, '_>, _: &mut Diagnostics| {
        found.push(Found {
            object: object.origin().object.unwrap(),
            line: object.node.line,
            value: to_json(object.node, Scalars::AsQuoted).unwrap(),
            read: meter.load(Ordering::Relaxed),
        });
    };
    read(source, &mut diagnostics, &mut visit).unwrap();
    (found, diagnostics.iter().map(|it| format!("{:?} {it}", it.severity())).collect())
}

fn pod(number: usize, padding: usize) -> Json {
    let metadata =
        json!({"name": format!("p{number}"), "annotations": {"a": "é".repeat(padding / 2)}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"priority": -number.cast_signed()}})
}

fn block_item(pod: &Json) -> String {
    let fields = pod.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n"));
    format!("- {}", fields.collect::<Vec<_>>().join("  "))
}

#[test]
fn each_item_of_a_long_list_is_visited_before_the_rest_is_read() {
    // One is longer than a piece, and has a string that is too.
    let padding = |number| if number == 7 { 2 * PIECE_BYTES } else { READ_BYTES / 70 + 1 };
    let pods: Vec<_> = (0..160).map(|number| pod(number, padding(number))).collect();
    let lines = |pods: &[Json]| pods.iter().map(Json::to_string).collect::<Vec<_>>().join(",\n");
    let mut untyped = pods.clone();
    for pod in &mut untyped {
        pod.as_object_mut().unwrap().retain(|key, _| key != "apiVersion" && key != "kind");
    }
    let (items, blocks) = (lines(&pods), pods.iter().map(block_item).collect::<String>());
    let served = format!(r#"{{"kind": "PodList", "apiVersion": "v1", "items": [{}"#, "\n");
    for (name, text, lines_each) in [
        ("a.json", format!("{{\"items\": [\n{items}], \"kind\": \"List\"}}"), 1),
        ("a", format!("[{{\"items\": [\n{items}]}}]\n---\n"), 1),
        ("a", format!("\n{}", items.replace(",\n", "\n")), 1),
        ("a", format!("{served}{}]}}", lines(&untyped)), 1),
        ("a", format!("items:\n{blocks}kind: List\n"), 4),
    ] {
        let (found, problems) = read_all(name, text.as_bytes(), false);
        assert_eq!((found.len(), problems), (pods.len(), vec![]), "{}", &text[..20]);
        assert!(found[0].read < text.len() / 2);
        for (number, (found, pod)) in found.iter().zip(&pods).enumerate() {
            assert_eq!(found.object, format!("Pod p{number}"));
            assert_eq!(found.line as usize, 2 + number * lines_each);
            assert!(["metadata", "spec"].iter().all(|&key| found.value[key] == pod[key]));
        }
    }
}

#[test]
fn indented_items_keep_their_lines_in_a_long_list() {
    let pods = Vec::from_iter((0..2000).map(|number| pod(number, 1000)));
    let text = format!("{:#}", json!({"items": pods}));
    let starts = (1..).zip(text.lines()).filter(|(_, line)| line.contains("apiVersion"));
    let (found, problems) = read_all("a.json", text.as_bytes(), false);
    assert_eq!((found.len(), problems), (pods.len(), vec![]));
    assert!(found.iter().map(|it| it.line).eq(starts.map(|(number, _)| number)));
}

#[test]
fn an_object_that_holds_what_looks_like_the_next_item_is_read_whole() {
    let holder = |number| {
        let mut holder = pod(number, 100);
        holder["spec"]["held"] = Json::from_iter((0..number % 40).map(|held| pod(held, 100)));
        holder
    };
    let pods = Vec::from_iter((0..400).map(holder));
    let compact = json!({"items": pods}).to_string();
    assert!(compact.len() > 8 * CHUNK_BYTES);
    for text in [compact.replace(",{", ",\n{"), compact] {
        let (found, problems) = read_all("a.json", text.as_bytes(), false);
        assert_eq!(problems, [""; 0]);
        assert!(found.iter().map(|it| &it.value).eq(&pods));
        let last = text.rfind("p399").unwrap();
        assert_eq!(found[399].line as usize, text[..last].lines().count());
    }
}

#[test]
fn a_value_may_be_cut_at_any_byte_by_the_end_of_a_piece() {
    let tail = r#"","b":[-1.5e+3,true,null,"\u00e9\ud83d\ude00\né",{}],"metadata":{"managedFields":[-1.5e+3]}}"#;
    let head = r#"{"apiVersion":"v1","kind":"Pod","a":""#;
    for cut in 0..tail.len() {
        let text = format!("{head}{}{tail}", "x".repeat(PIECE_BYTES - head.len() - cut));
        let (found, problems) = read_all("a.json", text.as_bytes(), false);
        assert_eq!(problems, [""; 0], "{cut}");
        assert_eq!(found[0].value["b"], json!([-1500, true, null, "é😀\né", {}]));
    }
}

#[test]
fn mistakes_far_into_a_source_are_located_and_explained() {
    let pods = || (0..60).map(|number| pod(number, 20_000));
    let json: String = pods().map(|pod| format!("{pod},\n")).collect();
    let yaml: String = pods().map(|pod| block_item(&pod)).collect();
    for (text, expected) in [
        (format!("[{json}  {{\"a\": b}}]"), "a:61: invalid JSON: expected value at column 9"),
        (
            format!("[{json}{{}},\n{{\"a\":\n b}}]"),
            "a:63: invalid JSON: expected value at column 2",
        ),
        (format!("[{json}{{}} {{}}]"), "a:61: invalid JSON: expected `,` or `]` at column 4"),
        (format!("[{json}{{}}"), "a:61: invalid JSON: the text ends too soon"),
        (format!("{yaml}- a: *b\n"), "a:241: invalid YAML"),
        ("{}\n{}\n---\na: *b".to_owned(), "a:4: invalid YAML"),
    ] {
        let (_, problems) = read_all("a", text.as_bytes(), false);
        assert!(matches!(&problems[..], [only] if only.contains(expected)), "{problems:?}");
    }
    let mut diagnostics = Diagnostics::default();
    let text = format!("[{json}]");
    let source = Source {
        name: "a".into(),
        text: &mut text.as_bytes(),
        is_from_folder: false,
        skips_bulk: false,
    };
    read(source, &mut diagnostics, &mut |_, _| {}).unwrap();
    assert!(diagnostics.iter().next().unwrap().hint().unwrap().contains("remove the comma"));
}

#[test]
fn a_zero_byte_anywhere_in_yaml_is_refused_and_not_taken_for_its_end() {
    let text = "apiVersion: v1\nkind: ConfigMap\ndata:\n  a: 'b'\n  c: [d]\n  e: |\n    f\n";
    for at in 0..=text.len() {
        let (before, after) = text.split_at(at);
        let (_, problems) = read_all("a", format!("{before}\0{after}").as_bytes(), false);
        assert!(problems.iter().any(|it| it.contains("invalid YAML")), "{before}: {problems:?}");
    }
}

#[test]
fn an_endless_object_is_refused_by_name() {
    let json = r#"{"items": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": {"a": "#;
    let yaml = "apiVersion: v1\nkind: Pod\nmetadata: {name: big}\nspec:\n  a: ";
    let long = "x".repeat(1000);
    for (start, filler) in [
        (format!("{json}\""), "x".to_owned()),
        (format!("{json}["), "[],".to_owned()),
        (format!("{json}{{"), format!("\"{long}\": 1,")),
        (yaml.to_owned(), "x".to_owned()),
        (yaml.to_owned(), format!("\n  - {long}")),
    ] {
        let endless = start.as_bytes().chain(Endless(filler.bytes().cycle()));
        let mut source = endless.take(3 * u64::from(limits::OBJECT_BYTES));
        let (found, problems) = read_all("a", &mut source, true);
        assert!(found.is_empty() && source.limit() > 0);
        let [problem] = &problems[..] else { panic!("{problems:?}") };
        for part in ["Error a:", " Pod big: spec.a", "the limit of 8 MiB"] {
            assert!(problem.contains(part), "{problem}");
        }
    }
}

#[test]
fn other_data_of_any_size_is_skipped_only_in_a_folder() {
    for (is_from_folder, severity) in [(true, "Warning"), (false, "Error")] {
        let text = r#"{"packages": ""#.as_bytes().chain(io::repeat(b'x'));
        let (_, problems) = read_all("lock.json", text, is_from_folder);
        assert!(matches!(&problems[..], [only] if only.starts_with(severity)), "{problems:?}");
    }
}

#[test]
fn managed_fields_are_dropped_and_nothing_else_is() {
    let block = "apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    a: |
      metadata:
        managedFields:
        - kept
  managedFields:
  - fieldsV1:
      f:data: {}

# note
    manager: kubectl
  -
    manager: helm
  name: a
data:
  managedFields:
    kept
";
    let expected = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"managedFields": "kept"},
        "metadata": {"name": "a", "annotations": {"a": "metadata:\n  managedFields:\n  - kept\n"}},
    });
    let mut json = expected.clone();
    json["metadata"]["managedFields"] = json!([{"manager": "kubectl"}]);
    let listed = format!("items:\n- {}", block.replace('\n', "\n  "));
    let flow = format!("--- {json}");
    for text in [block.to_owned(), block.replace('\n', "\r\n"), listed, json.to_string(), flow] {
        let next = format!("{text}\n---\n{}", pod(1, 0));
        let (found, problems) = read_all("a", next.as_bytes(), false);
        assert_eq!((&found[0].value, problems), (&expected, vec![]), "{text}");
        assert_eq!(found[1].line as usize, next.lines().count());
    }
}

/// A dumped pod whose container has these lines after its name, and then requests.
fn dumped_pod(lines: &str) -> String {
    let start = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  uid: a\nspec:\n  containers:";
    format!("{start}\n  - name: app\n{lines}\n    resources:\n      requests: {{cpu: 1}}\n")
}

#[test]
fn bulk_is_dropped_from_yaml_however_it_is_laid_out() {
    let expected = json!([{"name": "app", "resources": {"requests": {"cpu": 1}}}]);
    for lines in [
        "    env:\n    - name: a\n      valueFrom:\n        fieldRef: {}\n    - name: b",
        "    env:\n      - name: a\n        value: b",
        "    env:\n    - name: a\n# note: b\n      value: b\n\n    - name: c",
        "    env:\n    -\n      name: a\n    -   name: b\n        value: c",
        "    env: # note:\n    - name: a",
        "    env: []",
        "    env:",
        "    args:\n    - |\n      resources:\n        a: b\n    - - a\n      - b",
        "    args:\n      [a,\n      b]",
        "    args:\n    - 'é:\n      a'\n    command:\n    - a && b",
        "    \"livenessProbe\":\n      exec:\n        command:\n        - a",
        "    livenessProbe:\n      httpGet: {path: /,\n    port: 80}",
        "    ? env\n    : - name: a",
    ] {
        for ending in ["\n", "\r\n"] {
            let text = format!("{}---\n{}", dumped_pod(lines), pod(1, 0)).replace('\n', ending);
            let (found, problems) = read_source("a", text.as_bytes(), false, true);
            assert_eq!(problems, [""; 0], "{text}");
            assert_eq!(found[0].value["spec"]["containers"], expected, "{text}");
            assert_eq!(found[1].line as usize, text.lines().count(), "{text}");
        }
    }
}

#[test]
fn dropping_bulk_hides_no_anchor_and_no_misplaced_field() {
    let anchored = dumped_pod("    env:\n    - name: &b c\n    image: *b");
    let (found, _) = read_source("a", anchored.as_bytes(), false, true);
    assert_eq!(found[0].value["spec"]["containers"][0]["image"], "c");

    let shared = dumped_pod("    args:\n    - b").replace("spec:", "spec: &c") + "copy: *c\n";
    let (found, _) = read_source("a", shared.as_bytes(), false, true);
    assert_eq!(found[0].value["copy"]["containers"][0]["args"], json!(["b"]));

    let flow = "--- {apiVersion: v1, kind: Pod, metadata: {\n  managedFields:\n    [],\n    name: b,\n  uid: c}}";
    assert_eq!(read_source("a", flow.as_bytes(), false, true).0[0].object, "Pod b");

    let slipped = [5, 7, 8].map(|by| format!("    env:\n    - name: a\n{}ports:", " ".repeat(by)));
    for slipped in slipped.iter().map(String::as_str).chain([
        "    args:\n    - a\n      ports:",
        "    args:\n    - 'a: b'\n      ports:",
        "    securityContext:\n      runAsUser: 1\n    - name: sidecar",
    ]) {
        let (_, problems) = read_source("a", dumped_pod(slipped).as_bytes(), false, true);
        assert!(matches!(&problems[..], [it] if it.contains("a:11: invalid YAML")), "{problems:?}");
    }
}

#[test]
fn the_yaml_parser_is_spared_bulk_that_is_laid_out_as_kubectl_writes_it() {
    // It would refuse this escape.
    let text = dumped_pod("    env:\n    - name: a\n      value: \"\\q\"");
    for (skips_bulk, problems) in [(true, 0), (false, 1)] {
        assert_eq!(read_source("a", text.as_bytes(), false, skips_bulk).1.len(), problems);
    }
}
