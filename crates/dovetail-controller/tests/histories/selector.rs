//! The label and field selectors of a list.

use serde_json::Value;

/// Undoes the percent-encoding of a query's value.
pub(super) fn decode(encoded: &str) -> String {
    let mut parts = encoded.split('%');
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |decoded, part| {
        let (code, rest) = part.split_at(2);
        format!("{decoded}{}{rest}", char::from(u8::from_str_radix(code, 16).unwrap()))
    })
}

pub(super) fn has_labels(object: &Value, selector: &str) -> bool {
    matches(selector, |key| object["metadata"]["labels"][key].as_str())
}

/// A field that is not set counts as empty.
pub(super) fn has_fields(object: &Value, selector: &str) -> bool {
    matches(selector, |path| path.split('.').fold(object, |at, key| &at[key]).as_str().or(Some("")))
}

fn matches<'a>(selector: &str, read: impl Fn(&str) -> Option<&'a str>) -> bool {
    assert!(!selector.contains('('), "selectors on sets are not simulated: {selector}");
    selector.split_terminator(',').all(|term| {
        if let Some((key, value)) = term.split_once("!=") {
            read(key) != Some(value)
        } else if let Some((key, value)) = term.split_once('=') {
            read(key) == Some(value.trim_start_matches('='))
        } else if let Some(key) = term.strip_prefix('!') {
            read(key).is_none()
        } else {
            read(term).is_some()
        }
    })
}

#[test]
fn every_term_of_a_selector_must_hold() {
    let pod = serde_json::json!({"metadata": {"name": "web", "labels": {"a/b": "c"}}});
    for (selector, expected) in [
        ("", true),
        ("a%2Fb", true),
        ("a%2Fb%3Dc%2C%21d", true),
        ("a/b,d", false),
        ("a/b!=c", false),
    ] {
        assert_eq!(has_labels(&pod, &decode(selector)), expected, "{selector}");
    }
    assert!(has_fields(&pod, "metadata.name==web,spec.nodeName="));
    assert!(!has_fields(&pod, "spec.nodeName=one"));
}
