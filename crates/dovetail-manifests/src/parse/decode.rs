//! From a parsed document to a Kubernetes type.
//!
//! The generated types skip fields that they do not know and take any text for a quantity. This
//! deserializer notes the former and checks the latter.

use std::cell::RefCell;
use std::fmt;

use dovetail_api::FieldPath;
use jiff::Timestamp;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::lazy_path::{LazyPath, keys_of};
use super::tree::{Field, Node, Value};
use super::{Bulk, quantity, scalar};
use crate::diagnostic::Problem;

/// RFC 3339 has no earlier time, so one could be read but not written again.
const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// Returns the value, and the fields that its type does not have.
pub fn decode<T: DeserializeOwned>(
    node: &Node<'_>,
    bulk: Bulk,
) -> Result<(T, Vec<FieldPath>), Problem> {
    decode_at(node, LazyPath::Root, bulk)
}

/// The same for a part of an object, given its key.
pub fn decode_field<T: DeserializeOwned>(
    node: &Node<'_>,
    key: &str,
) -> Result<(T, Vec<FieldPath>), Problem> {
    decode_at(node, LazyPath::Root.key(key), Bulk::NONE.below(key))
}

fn decode_at<T: DeserializeOwned>(
    node: &Node<'_>,
    at: LazyPath<'_>,
    bulk: Bulk,
) -> Result<(T, Vec<FieldPath>), Problem> {
    let unknown = RefCell::new(Vec::new());
    let decoder = Decoder { node, at, bulk, unknown: &unknown };
    let value = decoder.run(T::deserialize).map_err(|error| *error.0)?;
    Ok((value, unknown.into_inner()))
}

/// The problem of a key that was given twice with different values.
pub fn conflict(first_line: u32, field: FieldPath) -> Problem {
    let hint = match keys_of(&field)[..] {
        ["apiVersion" | "kind" | "metadata"] => "put a line of `---` between objects",
        _ => "keep one of them",
    };
    Problem::new(format!("already has a different value on line {first_line}"))
        .in_field(field)
        .hint(hint)
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
struct Error(Box<Problem>);

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(Box::new(problem))
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Problem::new(message.to_string()).into()
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a, 'text> {
    node: &'a Node<'text>,
    at: LazyPath<'a>,
    bulk: Bulk,
    unknown: &'a RefCell<Vec<FieldPath>>,
}

impl<'text> Decoder<'_, 'text> {
    fn child<'a>(
        &'a self,
        node: &'a Node<'text>,
        at: LazyPath<'a>,
        bulk: Bulk,
    ) -> Decoder<'a, 'text> {
        Decoder { node, at, bulk, unknown: self.unknown }
    }

    /// Decodes this node, and gives its place to any problem that has none yet.
    fn run<T>(self, decode: impl FnOnce(Self) -> Result<T, Error>) -> Result<T, Error> {
        match self.node.value {
            Value::Conflict { first_line } => Err(conflict(first_line, self.at.path()).into()),
            _ => decode(self),
        }
        .map_err(|error| self.locate(error))
    }

    fn locate(&self, mut error: Error) -> Error {
        if error.0.line.is_none() {
            error.0.line = Some(self.node.line);
            error.0.field = self.at.path();
        }
        error
    }

    fn expected(&self, what: &str) -> Error {
        let problem = Problem::new(format!("expected {what}, found {}", self.node.describe()));
        match (what, &self.node.value) {
            ("a list", _) => problem.hint("start each item with `- `"),
            ("a map", Value::List(_)) => problem.hint("write `key: value` lines, without `- `"),
            ("a map", _) => problem.hint("write `key: value`, with a space after the colon"),
            (_, Value::Map(_)) => problem.hint("check the indentation of the lines below"),
            _ => problem,
        }
        .into()
    }

    fn scalar<T>(&self, what: &str, read: fn(&str) -> Option<T>) -> Result<T, Error> {
        self.node.text().and_then(read).ok_or_else(|| self.expected(what))
    }

    /// `known` gives a struct's fields. Without it, any key is taken.
    fn fields(&self, known: Option<&'static [&'static str]>) -> Result<Fields<'_, 'text>, Error> {
        match self.node.value {
            Value::Map(_) | Value::Null => {
                Ok(Fields { parent: self, known, rest: self.node.fields().iter(), current: None })
            }
            _ => Err(self.expected("a map")),
        }
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Null | Value::Conflict { .. } => visitor.visit_unit(),
            Value::Plain(text) => match scalar::integer(text) {
                Some(number) => visitor.visit_i64(number),
                None => visitor.visit_str(text),
            },
            Value::Text(text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.scalar("true or false", scalar::boolean)?)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.scalar("a whole number", scalar::integer)?;
        visitor
            .visit_i32(number.try_into().map_err(|_| self.expected("a number that fits 32 bits"))?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.scalar("a whole number", scalar::integer)?)
    }

    /// Takes `1.10` or `true` as typed, which is what their author meant.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.node.text().or(self.node.is_null().then_some(""));
        visitor.visit_str(text.ok_or_else(|| self.expected("text"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let time = || self.node.text()?.parse::<Timestamp>().ok();
        match name {
            "Quantity" => visitor.visit_string(quantity::read(self.node)?),
            "Time" if time().is_some_and(|time| time < YEAR_ZERO) => {
                Err(self.expected("a time in the years 0000 to 9999"))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &self.node.value {
            Value::List(items) => &items[..],
            Value::Null => &[],
            _ => return Err(self.expected("a list")),
        };
        visitor.visit_seq(Items { parent: &self, rest: items.iter().enumerate() })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.fields(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(self.fields(Some(fields))?)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier
    }
}

struct Items<'a, 'text> {
    parent: &'a Decoder<'a, 'text>,
    rest: std::iter::Enumerate<std::slice::Iter<'a, Node<'text>>>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((index, node)) = self.rest.next() else { return Ok(None) };
        let item = self.parent.child(node, self.parent.at.index(index), self.parent.bulk);
        item.run(|item| seed.deserialize(item)).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Fields<'a, 'text> {
    parent: &'a Decoder<'a, 'text>,
    known: Option<&'static [&'static str]>,
    rest: std::slice::Iter<'a, Field<'text>>,
    current: Option<&'a Field<'text>>,
}

impl<'a, 'text> Fields<'a, 'text> {
    fn advance(&mut self) -> Option<&'a Field<'text>> {
        let Self { parent, known, .. } = *self;
        self.current = self.rest.find(|Field { key, node }| {
            let Some(known) = known else { return true };
            // The caller has read an object's type, and a list's items may go without one.
            let is_type =
                matches!(parent.at, LazyPath::Root) && matches!(&**key, "apiVersion" | "kind");
            let is_known = known.contains(&&**key);
            if !is_known && !is_type {
                parent.unknown.borrow_mut().push(parent.at.key(key).path());
            }
            is_known && !is_type && !node.is_null() && !parent.bulk.skips(key)
        });
        self.current
    }
}

impl<'de> de::MapAccess<'de> for Fields<'_, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.advance().map(|field| seed.deserialize((*field.key).into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Field { key, node } = self.current.ok_or_else(|| self.parent.expected("a key"))?;
        let (at, bulk) = (self.parent.at.key(key), self.parent.bulk.below(key));
        self.parent.child(node, at, bulk).run(|value| seed.deserialize(value))
    }
}
