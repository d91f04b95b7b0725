//! The label and field selectors of a list.

use serde_json::Value;

pub(super) fn has_labels(object: &Value, selector: &str) -> bool {
    matches(selector, |key| object["metadata"]["labels"][key].as_str())
}

/// A field that is not set counts as empty.
pub(super) fn has_fields(object: &Value, selector: &str) -> bool {
    matches(selector, |path| path.split('.').fold(object, |at, key| &at[key]).as_str().or(Some("")))
}

fn matches<'a>(selector: &str, read: impl Fn(&str) -> Option<&'a str>) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_term_of_a_selector_must_hold() {
        let pod = serde_json::json!({"metadata": {"name": "web", "labels": {"a/b": "c"}}});
        for (selector, expected) in
            [("", true), ("a/b", true), ("a/b=c,!d", true), ("a/b,d", false), ("a/b!=c", false)]
        {
            assert_eq!(has_labels(&pod, selector), expected, "{selector}");
        }
        assert!(has_fields(&pod, "metadata.name==web,spec.nodeName="));
        assert!(!has_fields(&pod, "spec.nodeName=one"));
    }
}
