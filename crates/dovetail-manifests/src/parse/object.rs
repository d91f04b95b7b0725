//! Finds the Kubernetes objects in a document.

use std::sync::Arc;

use dovetail_api::FieldPath;

use super::decode::conflict;
use super::schema::closest;
use super::tree::{Node, Value, quoted};
use crate::diagnostic::{Origin, Problem};
use crate::limits;

/// A document, or an item of a list, that says what kind it is.
#[derive(Clone, Copy)]
pub struct Object<'a, 'text> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub node: &'a Node<'text>,
    source: &'a Arc<str>,
}

/// Why a document yields no object.
pub enum NotAnObject {
    /// It was meant to be one.
    Malformed(Problem),
    /// It is some other YAML or JSON, such as a chart's values.
    Unrelated(Problem),
}

impl<'a, 'text> Object<'a, 'text> {
    /// Visits the document's one object, or each object of a list.
    pub fn visit_all(
        node: &'a Node<'text>,
        source: &'a Arc<str>,
        visit: &mut dyn FnMut(Result<Object<'_, 'text>, NotAnObject>),
    ) {
        Self::visit(node, source, None, visit);
    }

    /// The items of a `PodList` straight from the API server take their type from the list.
    fn visit(
        node: &'a Node<'text>,
        source: &'a Arc<str>,
        implied: Option<(&'a str, &'a str)>,
        visit: &mut dyn FnMut(Result<Object<'_, 'text>, NotAnObject>),
    ) {
        let (items, implied) = match (&node.value, node.get("items")) {
            (Value::Null, _) => return,
            (Value::Map(fields), _) if fields.is_empty() => return,
            (Value::List(items), _) => (items, None),
            (_, Some(Node { value: Value::List(items), .. })) if is_list(node) => {
                let kind = text(node, "kind").and_then(|kind| kind.strip_suffix("List"));
                (items, text(node, "apiVersion").zip(kind.filter(|kind| !kind.is_empty())))
            }
            (_, Some(items)) if !items.is_null() && is_list(node) => {
                let problem = Problem::new(format!("expected a list, found {}", items.describe()));
                let problem = problem.in_field(FieldPath::of(&["items"])).on_line(items.line);
                return visit(Err(NotAnObject::Malformed(problem)));
            }
            _ => return visit(Self::new(node, source, implied)),
        };
        items.iter().for_each(|item| Self::visit(item, source, implied, visit));
    }

    fn new(
        node: &'a Node<'text>,
        source: &'a Arc<str>,
        implied: Option<(&'a str, &'a str)>,
    ) -> Result<Self, NotAnObject> {
        let kind = text(node, "kind").or(implied.map(|(_, kind)| kind));
        let api_version = text(node, "apiVersion").or(implied.map(|(version, _)| version));
        match (api_version, kind) {
            (Some(_), Some(kind)) if !kind.is_ascii() => {
                let problem = Problem::new(format!("{} is not the name of a kind", quoted(kind)));
                let problem = problem.in_field(FieldPath::of(&["kind"])).hint("use ASCII letters");
                Err(NotAnObject::Malformed(node.locate(problem)))
            }
            (Some(api_version), Some(kind)) => Ok(Self { api_version, kind, node, source }),
            (_, None) => Err(untyped(node, "kind")),
            (None, _) => Err(untyped(node, "apiVersion")),
        }
    }

    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &'a str {
        group_of(self.api_version)
    }

    pub fn origin(&self) -> Origin {
        let metadata = |key| self.node.at(&["metadata", key]).and_then(Node::text);
        let object = match (metadata("namespace"), metadata("name")) {
            (Some(namespace), Some(name)) => [self.kind, " ", namespace, "/", name].concat(),
            (None, Some(name)) => [self.kind, " ", name].concat(),
            (_, None) => self.kind.to_owned(),
        };
        Origin { source: self.source.clone(), line: Some(self.node.line), object: Some(object) }
    }

    pub fn check_size(&self) -> Result<(), Problem> {
        if self.node.size <= limits::OBJECT_BYTES { Ok(()) } else { Err(too_large()) }
    }
}

pub fn too_large() -> Problem {
    let limit = limits::OBJECT_BYTES >> 20;
    Problem::new(format!("this object is larger than the limit of {limit} MiB"))
}

/// Where a value is, with its kind and name if it has them.
pub fn origin_of(node: &Node<'_>, source: &Arc<str>) -> Origin {
    let object = Object::new(node, source, None);
    object.map_or_else(|_| Origin::file(source), |object| object.origin())
}

/// Whether the start of a value has any sign of being an object.
pub fn may_be_object(node: &Node<'_>) -> bool {
    ["apiVersion", "kind", "metadata", "spec"].iter().any(|key| node.get(key).is_some())
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn text<'a>(node: &'a Node<'_>, key: &str) -> Option<&'a str> {
    node.get(key)?.text().map(str::trim).filter(|text| !text.is_empty())
}

fn is_list(node: &Node<'_>) -> bool {
    text(node, "kind").is_none_or(|kind| kind.ends_with("List"))
}

fn untyped(node: &Node<'_>, key: &str) -> NotAnObject {
    if let Some(&Node { value: Value::Conflict { first_line }, line, .. }) = node.get(key) {
        return NotAnObject::Malformed(conflict(first_line, FieldPath::of(&[key])).on_line(line));
    }
    if node.get("spec").is_none() && node.get("metadata").is_none() {
        let problem = Problem::new("this is not a Kubernetes object").on_line(node.line);
        return NotAnObject::Unrelated(
            problem.hint("an object has `apiVersion`, `kind` and `metadata`"),
        );
    }
    let problem = Problem::new(format!("this object has no `{key}`"));
    let typo = node.fields().iter().find(|f| f.key != key && closest(&f.key, [key]).is_some());
    NotAnObject::Malformed(match typo {
        Some(typo) => {
            problem.on_line(typo.node.line).hint(format!("`{}` should be `{key}`", typo.key))
        }
        None => problem.on_line(node.line).hint("add it, or remove a stray `---` above"),
    })
}
