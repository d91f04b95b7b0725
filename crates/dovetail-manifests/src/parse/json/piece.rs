//! One JSON value, as a tree that borrows its text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::diagnostic::Problem;
use crate::limits;
use crate::parse::builder::{gather, too_deep};
use crate::parse::tree::{Field, Node, Value};
use crate::parse::window::{Position, line_breaks};
use crate::parse::{Bulk, line_number};

pub struct Piece<'text> {
    pub node: Node<'text>,
    pub length: usize,
    pub last_line: u32,
}

pub enum Failure {
    /// The value goes on beyond the text.
    CutOff,
    Invalid(Problem),
}

/// Where a piece is, and how it is read.
#[derive(Clone, Copy)]
pub struct Context {
    pub start: Position,
    /// The levels of nesting around it.
    pub depth: usize,
    pub skips_bulk: bool,
}

/// The value that starts the text. `is_last` says that nothing follows the text.
pub fn parse(text: &str, is_last: bool, context: Context) -> Result<Piece<'_>, Failure> {
    let Context { start, depth, skips_bulk } = context;
    let mut parser = serde_json::Deserializer::from_str(text);
    let children = Vec::with_capacity(64);
    let mut reader = Reader { children, unseen: text, line: start.line, refusal: None };
    let bulk = (!skips_bulk).then_some(Bulk::NONE);
    match (NextValue { reader: &mut reader, depth, bulk }).deserialize(&mut parser) {
        Ok(node) => {
            let length = parser.into_iter::<IgnoredAny>().byte_offset();
            reader.advance_to(&text[length..length]);
            Ok(Piece { node, length, last_line: reader.line })
        }
        // A number that is cut off after its `-`, `.` or `e` may count as invalid.
        Err(error) if is_last || !(error.is_eof() || is_at_end(&error, text)) => {
            Err(Failure::Invalid(reader.refusal.unwrap_or_else(|| problem(&error, start))))
        }
        Err(_) => Err(Failure::CutOff),
    }
}

fn is_at_end(error: &serde_json::Error, text: &str) -> bool {
    let mut lines = text.split('\n').skip(error.line().saturating_sub(1));
    lines.next().is_some_and(|line| line.len() <= error.column()) && lines.next().is_none()
}

fn problem(error: &serde_json::Error, start: Position) -> Problem {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let lines = line_number(error.line().saturating_sub(1));
    let column = error.column() + if lines == 0 { start.column } else { 0 };
    super::invalid(cause, Position { line: start.line.saturating_add(lines), column })
}

struct Reader<'text> {
    /// Those of every open collection, innermost last. A list's items have empty keys.
    children: Vec<Field<'text>>,
    /// The text after the latest string, whose line breaks are yet to be counted.
    unseen: &'text str,
    line: u32,
    /// A problem that serde's error cannot carry.
    refusal: Option<Problem>,
}

impl<'text> Reader<'text> {
    /// serde_json tells no positions, but a string that it borrows lies somewhere in the text.
    fn advance_to(&mut self, string: &'text str) {
        let distance = string.as_ptr().addr().wrapping_sub(self.unseen.as_ptr().addr());
        // The string itself has no line break.
        if let Some(passed) = self.unseen.as_bytes().get(..distance) {
            self.line = self.line.saturating_add(line_breaks(passed));
            self.unseen = &self.unseen[distance + string.len()..];
        }
    }

    #[cold]
    fn refuse<E: de::Error>(&mut self, problem: Problem) -> E {
        self.refusal = Some(problem);
        E::custom("refused")
    }
}

struct NextKey<'a, 'text>(&'a mut Reader<'text>);

impl<'text> DeserializeSeed<'text> for NextKey<'_, 'text> {
    type Value = Cow<'text, str>;

    fn deserialize<D: Deserializer<'text>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl<'text> Visitor<'text> for NextKey<'_, 'text> {
    type Value = Cow<'text, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'text str) -> Result<Self::Value, E> {
        self.0.advance_to(key);
        Ok(Cow::Borrowed(key))
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key.to_owned()))
    }
}

struct NextValue<'a, 'text> {
    reader: &'a mut Reader<'text>,
    /// The levels of nesting around it.
    depth: usize,
    /// `None` for what may be an object, whose first fields will tell.
    bulk: Option<Bulk>,
}

impl<'text> NextValue<'_, 'text> {
    fn scalar<E>(self, value: Value<'text>) -> Result<Node<'text>, E> {
        Ok(Node::scalar(value, self.reader.line))
    }

    fn number<E>(self, value: impl ToString) -> Result<Node<'text>, E> {
        self.scalar(Value::Plain(value.to_string().into()))
    }

    /// Begins a collection, and gives the place of its first child.
    fn open<E: de::Error>(&mut self) -> Result<usize, E> {
        if self.depth >= limits::NESTING {
            return Err(self.reader.refuse(too_deep(self.reader.line)));
        }
        Ok(self.reader.children.len())
    }

    fn child(&mut self, bulk: Option<Bulk>) -> NextValue<'_, 'text> {
        NextValue { reader: self.reader, depth: self.depth + 1, bulk }
    }

    fn close<E: de::Error>(self, is_map: bool, line: u32, first: usize) -> Result<Node<'text>, E> {
        gather(is_map, line, &mut self.reader.children, first).map_err(|it| self.reader.refuse(it))
    }
}

impl<'text> DeserializeSeed<'text> for NextValue<'_, 'text> {
    type Value = Node<'text>;

    fn deserialize<D: Deserializer<'text>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'text> Visitor<'text> for NextValue<'_, 'text> {
    type Value = Node<'text>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        self.scalar(Value::Plain(Cow::Borrowed(if value { "true" } else { "false" })))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        self.number(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        self.number(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        self.number(value)
    }

    fn visit_borrowed_str<E>(self, text: &'text str) -> Result<Self::Value, E> {
        self.reader.advance_to(text);
        self.scalar(Value::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        self.scalar(Value::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'text>>(mut self, mut items: A) -> Result<Self::Value, A::Error> {
        let (first, line) = (self.open::<A::Error>()?, self.reader.line);
        while let Some(node) = items.next_element_seed(self.child(self.bulk))? {
            self.reader.children.push(Field { key: Cow::Borrowed(""), node });
        }
        self.close(false, line, first)
    }

    fn visit_map<A: MapAccess<'text>>(mut self, mut fields: A) -> Result<Self::Value, A::Error> {
        // The line of a key is known, but not that of the brace before it.
        let (first, mut first_line) = (self.open::<A::Error>()?, None);
        while let Some(key) = fields.next_key_seed(NextKey(self.reader))? {
            let line = self.reader.line;
            first_line.get_or_insert(line);
            let bulk = self.bulk.unwrap_or_else(|| Bulk::of_start(&self.reader.children[first..]));
            if bulk.skips(&key) {
                fields.next_value::<IgnoredAny>()?;
                continue;
            }
            let node = fields.next_value_seed(self.child(Some(bulk.below(&key))))?;
            self.reader.children.push(Field { key, node: Node { line, ..node } });
        }
        let line = first_line.unwrap_or(self.reader.line);
        self.close(true, line, first)
    }
}
