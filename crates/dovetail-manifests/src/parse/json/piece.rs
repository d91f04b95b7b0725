//! One JSON value, as a tree that borrows its text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::diagnostic::Problem;
use crate::parse::builder::Builder;
use crate::parse::line_number;
use crate::parse::tree::{Node, Value};
use crate::parse::window::{Position, line_breaks};

pub enum Failure {
    /// The value goes on beyond the text.
    CutOff,
    Invalid(Problem),
}

/// The value that starts the text, and its length. `is_last` says that nothing follows the text, and
/// `depth` is the levels of nesting around it.
pub fn parse(
    text: &str,
    is_last: bool,
    start: Position,
    depth: usize,
) -> Result<(Node<'_>, usize), Failure> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let builder = Builder::at_depth(depth);
    let (root, refusal) = (None, None);
    let mut events = EventSource { builder, unseen: text, line: start.line, root, refusal };
    match (&mut events).deserialize(&mut parser).map(|()| events.root.take()) {
        Ok(Some(node)) => Ok((node, parser.into_iter::<IgnoredAny>().byte_offset())),
        // A number that is cut off after its `-`, `.` or `e` may count as invalid.
        Err(error) if is_last || !(error.is_eof() || is_at_end(&error, text)) => {
            Err(Failure::Invalid(events.refusal.unwrap_or_else(|| problem(&error, start))))
        }
        _ => Err(Failure::CutOff),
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

struct EventSource<'text> {
    builder: Builder<'text>,
    /// The text after the latest string, whose line breaks are yet to be counted.
    unseen: &'text str,
    line: u32,
    /// The whole tree, once it has ended.
    root: Option<Node<'text>>,
    /// The builder's problem, which serde's error cannot carry.
    refusal: Option<Problem>,
}

impl<'text> EventSource<'text> {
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

    fn add(&mut self, node: Node<'text>) {
        self.root = self.builder.add_value(node);
    }

    fn scalar<E>(&mut self, value: Value<'text>) -> Result<(), E> {
        self.add(Node::scalar(value, self.line));
        Ok(())
    }

    fn plain<E>(&mut self, value: impl ToString) -> Result<(), E> {
        self.scalar(Value::Plain(value.to_string().into()))
    }

    fn text<E>(&mut self, text: Cow<'text, str>) -> Result<(), E> {
        if !self.builder.awaits_key() {
            return self.scalar(Value::Text(text));
        }
        self.builder.add_key(text, self.line);
        Ok(())
    }

    fn open<E: de::Error>(&mut self, is_map: bool) -> Result<(), E> {
        self.builder.open(is_map, self.line).map_err(|problem| self.refuse(problem))
    }

    fn close<E: de::Error>(&mut self) -> Result<(), E> {
        let node = self.builder.close().map_err(|problem| self.refuse::<E>(problem))?;
        node.into_iter().for_each(|node| self.add(node));
        Ok(())
    }
}

impl<'text> DeserializeSeed<'text> for &mut EventSource<'text> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'text>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'text> Visitor<'text> for &mut EventSource<'text> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.plain(value)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'text str) -> Result<(), E> {
        self.advance_to(text);
        self.text(Cow::Borrowed(text))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.text(Cow::Owned(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'text>>(self, mut items: A) -> Result<(), A::Error> {
        self.open::<A::Error>(false)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.close()
    }

    fn visit_map<A: MapAccess<'text>>(self, mut fields: A) -> Result<(), A::Error> {
        self.open::<A::Error>(true)?;
        while fields.next_key_seed(&mut *self)?.is_some() {
            if self.builder.drops_next() {
                fields.next_value::<IgnoredAny>()?;
                self.scalar::<A::Error>(Value::Null)?;
            } else {
                fields.next_value_seed(&mut *self)?;
            }
        }
        self.close()
    }
}
