//! A parsed document that remembers its lines and borrows its text from the source.

use std::borrow::Cow;
use std::sync::Arc;

use dovetail_api::{FieldPath, Segment};

use crate::diagnostic::Problem;

/// What a value counts for besides its text, so that many small values are not free.
pub const VALUE_BYTES: u32 = 32;

const FEW_FIELDS: usize = 16;

/// A value and where it was written.
#[derive(Clone, Debug)]
pub struct Node<'text> {
    /// For a field, the line of its key.
    pub line: u32,
    /// Roughly the bytes that the value takes with its aliases written out.
    pub size: u32,
    pub value: Value<'text>,
}

#[derive(Clone, Debug)]
pub enum Value<'text> {
    Null,
    /// An unquoted scalar: the field that holds it decides whether it is text or a number.
    Plain(Cow<'text, str>),
    Text(Cow<'text, str>),
    List(Arc<[Node<'text>]>),
    /// Sorted by key, each key once.
    Map(Arc<[Field<'text>]>),
    /// A key given twice with different values. It is a problem only in objects that are read.
    Conflict {
        first_line: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Field<'text> {
    pub key: Cow<'text, str>,
    pub node: Node<'text>,
}

impl<'text> Node<'text> {
    pub fn scalar(value: Value<'text>, line: u32) -> Self {
        let mut node = Self { line, size: VALUE_BYTES, value };
        node.size = node.size.saturating_add(node.text().map_or(0, bytes));
        node
    }

    /// The fields of a map. Other values have none.
    pub fn fields(&self) -> &[Field<'text>] {
        match &self.value {
            Value::Map(fields) => fields,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let fields = self.fields();
        // Most keys differ in length, which makes a scan of a few fields the quicker.
        let index = match fields.len() {
            ..=FEW_FIELDS => fields.iter().position(|field| field.key == key)?,
            _ => fields.binary_search_by(|field| (*field.key).cmp(key)).ok()?,
        };
        Some(&fields[index].node)
    }

    /// Follows a chain of keys.
    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// A scalar as it was written.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The line of the field at `path`, or of its nearest ancestor that exists.
    fn line_of(&self, path: &FieldPath) -> u32 {
        let mut node = self;
        for step in path.segments() {
            let child = match (step, &node.value) {
                (Segment::Field(key), _) => node.get(key),
                (Segment::Index(index), Value::List(items)) => items.get(*index),
                (Segment::Index(_), _) => None,
            };
            let Some(child) = child else { break };
            node = child;
        }
        node.line
    }

    /// A copy that outlives the source text.
    pub fn to_static(&self) -> Node<'static> {
        let own = |text: &str| Cow::Owned(text.to_owned());
        let value = match &self.value {
            Value::Null => Value::Null,
            Value::Plain(text) => Value::Plain(own(text)),
            Value::Text(text) => Value::Text(own(text)),
            Value::List(items) => Value::List(items.iter().map(Self::to_static).collect()),
            Value::Map(fields) => {
                let detach = |f: &Field<'_>| Field { key: own(&f.key), node: f.node.to_static() };
                Value::Map(fields.iter().map(detach).collect())
            }
            &Value::Conflict { first_line } => Value::Conflict { first_line },
        };
        Node { line: self.line, size: self.size, value }
    }

    /// Gives a problem in this object the line of its field.
    pub fn locate(&self, problem: Problem) -> Problem {
        Problem { line: problem.line.or_else(|| Some(self.line_of(&problem.field))), ..problem }
    }

    /// The value as a message would name it.
    pub fn describe(&self) -> String {
        match &self.value {
            Value::Null => "nothing".to_owned(),
            Value::Plain(text) | Value::Text(text) => quoted(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
            Value::Conflict { .. } => "two values".to_owned(),
        }
    }

    /// Whether both say the same, wherever and however they are written.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Null, Value::Null) => true,
            (Value::List(ours), Value::List(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(&**theirs).all(|(a, b)| a.is_equivalent_to(b))
            }
            (Value::Map(ours), Value::Map(theirs)) => {
                let same = |(a, b): (&Field<'text>, &Field<'text>)| {
                    a.key == b.key && a.node.is_equivalent_to(&b.node)
                };
                ours.len() == theirs.len() && ours.iter().zip(&**theirs).all(same)
            }
            _ => self.text().is_some() && self.text() == other.text(),
        }
    }
}

pub fn bytes(text: &str) -> u32 {
    u32::try_from(text.len()).unwrap_or(u32::MAX)
}

/// Users' text in backticks, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}
