//! From a parsed document to the JSON that kubectl would send.

use serde_json::Value as Json;

use super::decode::conflict;
use super::lazy_path::LazyPath;
use super::scalar;
use super::tree::{Node, Value};
use crate::diagnostic::Problem;

/// What decides whether a scalar is text, a number or a boolean.
#[derive(Clone, Copy)]
pub enum Scalars<'a> {
    /// Its quotes alone, as for kubectl.
    AsQuoted,
    /// Its field's type in this schema, so that `cpu: 1.5` and `values: [2]` say what was meant.
    AsTyped(&'a Json),
}

/// Leaves out fields with no value, as the API server does.
pub fn to_json(node: &Node<'_>, scalars: Scalars<'_>) -> Result<Json, Problem> {
    convert(node, scalars, LazyPath::Root)
}

fn convert(node: &Node<'_>, scalars: Scalars<'_>, at: LazyPath<'_>) -> Result<Json, Problem> {
    match &node.value {
        Value::Null => Ok(Json::Null),
        Value::Plain(text) => Ok(scalars.typed(text).unwrap_or_else(|| untyped(text))),
        Value::Text(text) => Ok(scalars.typed(text).unwrap_or_else(|| Json::from(&**text))),
        Value::List(items) => {
            let scalars = scalars.below(|schema| &schema["items"]);
            items.iter().enumerate().map(|(i, item)| convert(item, scalars, at.index(i))).collect()
        }
        Value::Map(fields) => fields
            .iter()
            .filter(|field| !field.node.is_null())
            .map(|field| {
                let key = &*field.key;
                let scalars = scalars.below(|schema| {
                    schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
                });
                Ok((key, convert(&field.node, scalars, at.key(key))?))
            })
            .collect(),
        &Value::Conflict { first_line } => Err(conflict(first_line, at.path())),
    }
}

impl<'a> Scalars<'a> {
    fn below(self, step: impl FnOnce(&'a Json) -> &'a Json) -> Self {
        match self {
            Self::AsQuoted => self,
            Self::AsTyped(schema) => Self::AsTyped(step(schema)),
        }
    }

    fn typed(self, text: &str) -> Option<Json> {
        let Self::AsTyped(schema) = self else { return None };
        match schema["type"].as_str() {
            Some("string") => Some(text.into()),
            Some("integer") => scalar::integer(text).map(Json::from),
            Some("boolean") => scalar::boolean(text).map(Json::from),
            // No field takes a fraction, but a quantity takes one as text.
            _ => untyped(text).is_f64().then(|| text.into()),
        }
    }
}

fn untyped(text: &str) -> Json {
    let number = || scalar::integer(text).map(Json::from).or(scalar::float(text).map(Json::from));
    scalar::boolean(text).map(Json::from).or_else(number).unwrap_or_else(|| text.into())
}
