//! What the author of an unknown field probably meant, going by the kind's JSON schema.

use dovetail_api::FieldPath;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{LazyPath, keys_of};
use crate::diagnostic::Problem;

/// More steps away than this, an equal name is a coincidence.
const MAX_DISTANCE: usize = 5;

/// Every field of a kind, each as the keys that lead to it.
#[derive(Debug)]
pub struct KnownFields(Vec<Vec<String>>);

/// A known field that an unknown one stands for.
#[derive(Debug)]
pub struct Suggestion<'a> {
    pub keys: &'a [String],
    pub hint: String,
}

impl KnownFields {
    /// Reads a schema that has no references.
    pub fn new(schema: &Value) -> Self {
        let mut fields = Vec::new();
        collect(schema, &[], &mut fields);
        Self(fields)
    }

    pub fn suggest(&self, unknown: &FieldPath) -> Option<Suggestion<'_>> {
        let written = keys_of(unknown);
        let (name, parent) = written.split_last()?;
        self.misspelt(name, parent).or_else(|| self.misplaced(name, parent))
    }

    fn misspelt(&self, name: &str, parent: &[&str]) -> Option<Suggestion<'_>> {
        let mut siblings = self.0.iter().filter(|keys| parent_of(keys) == parent);
        let meant = closest(name, siblings.clone().map(|keys| name_of(keys)))?;
        let keys = siblings.find(|keys| name_of(keys) == meant)?;
        Some(Suggestion { keys, hint: format!("did you mean `{meant}`?") })
    }

    /// Of two places equally near, the shallower is the more common.
    fn misplaced(&self, name: &str, parent: &[&str]) -> Option<Suggestion<'_>> {
        let same_name = self.0.iter().filter(|keys| name_of(keys) == name);
        let ranked =
            same_name.map(|keys| (steps_between(parent, parent_of(keys)), keys.len(), keys));
        let (_, _, keys) = ranked.min().filter(|(steps, ..)| *steps <= MAX_DISTANCE)?;
        let hint = match parent_of(keys) {
            [] => format!("`{name}` belongs at the top level"),
            place => format!("`{name}` belongs under `{}`", place.join(".")),
        };
        Some(Suggestion { keys, hint })
    }
}

/// The schema of a type, with no references.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// The fields of `value` that a CRD's schema does not have.
pub fn fields_outside(schema: &Value, value: &Value) -> Vec<FieldPath> {
    fn walk(schema: &Value, value: &Value, at: LazyPath<'_>, found: &mut Vec<FieldPath>) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            walk(&schema["items"], item, at.index(index), found);
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            match schema.get("properties").map(|known| known.get(key)) {
                Some(Some(schema)) => walk(schema, field, at.key(key), found),
                Some(None) => found.push(at.key(key).path()),
                None => walk(&schema["additionalProperties"], field, at.key(key), found),
            }
        }
    }
    let mut found = Vec::new();
    walk(schema, value, LazyPath::Root, &mut found);
    found
}

pub fn unknown_field(field: FieldPath, suggestion: Option<Suggestion<'_>>) -> Problem {
    Problem { hint: suggestion.map(|s| s.hint), ..Problem::new("unknown field").in_field(field) }
}

/// The candidate that `written` is a typo of, if any. Case and punctuation count for nothing.
pub fn closest<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        let letters = text.chars().filter(char::is_ascii_alphanumeric).take(100);
        letters.map(|letter| letter.to_ascii_lowercase())
    }
    let written = String::from_iter(letters(written));
    let edits = candidates.into_iter().filter_map(|candidate| {
        let most = (candidate.len() / 3).min(2) + candidate.len() / 20;
        // The kind of every object in a dump is asked about, and its length nearly always answers.
        if letters(candidate).count().abs_diff(written.len()) > most {
            return None;
        }
        let edits = strsim::osa_distance(&written, &String::from_iter(letters(candidate)));
        (edits <= most).then_some((edits, candidate))
    });
    edits.min().map(|(_, candidate)| candidate)
}

fn collect(schema: &Value, keys: &[String], fields: &mut Vec<Vec<String>>) {
    if let Some(items) = schema.get("items") {
        collect(items, keys, fields);
    }
    for part in schema["allOf"].as_array().into_iter().flatten() {
        collect(part, keys, fields);
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let keys = [keys, std::slice::from_ref(name)].concat();
        collect(property, &keys, fields);
        fields.push(keys);
    }
}

fn name_of(keys: &[String]) -> &str {
    keys.last().map_or("", String::as_str)
}

fn parent_of(keys: &[String]) -> &[String] {
    keys.split_last().map_or(keys, |(_, parent)| parent)
}

fn steps_between(from: &[&str], to: &[String]) -> usize {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    from.len() + to.len() - 2 * shared
}
