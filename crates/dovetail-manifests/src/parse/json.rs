//! Feeds the builder from JSON. The YAML parser could read most JSON, but several times slower,
//! and not a stream of objects such as `jq` writes.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::builder::{Builder, NO_ANCHOR};
use super::line_number;
use super::tree::Value;
use crate::diagnostic::Problem;

/// How many JSON values the text holds, if it holds nothing else.
pub fn count_values(text: &str) -> Result<usize, Problem> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.try_fold(0, |count, value| value.map(|_| count + 1)).map_err(|error| problem(&error))
}

pub fn parse<'text>(
    text: &'text str,
    values: usize,
    builder: &mut Builder<'text, '_>,
) -> Result<(), Problem> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let mut events = EventSource { builder, unseen: text, line: 1, refusal: None };
    for _ in 0..values {
        if let Err(error) = (&mut events).deserialize(&mut parser) {
            return Err(events.refusal.unwrap_or_else(|| problem(&error)));
        }
    }
    Ok(())
}

fn problem(error: &serde_json::Error) -> Problem {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Problem::new(format!("invalid JSON: {cause} at column {}", error.column()))
        .on_line(line_number(error.line()))
}

struct EventSource<'a, 'text, 'sink> {
    builder: &'a mut Builder<'text, 'sink>,
    /// The text from the latest string on, whose line breaks are yet to be counted.
    unseen: &'text str,
    line: u32,
    /// The builder's problem, which serde's error cannot carry.
    refusal: Option<Problem>,
}

impl<'text> EventSource<'_, 'text, '_> {
    /// serde_json tells no positions, but a string that it borrows lies somewhere in the text.
    fn advance_to(&mut self, string: &'text str) {
        let distance = string.as_ptr().addr().wrapping_sub(self.unseen.as_ptr().addr());
        if let Some((passed, unseen)) = self.unseen.split_at_checked(distance) {
            let line_breaks = passed.bytes().filter(|&byte| byte == b'\n').count();
            self.line = self.line.saturating_add(line_number(line_breaks));
            self.unseen = unseen;
        }
    }

    fn step<E: de::Error>(
        &mut self,
        step: impl FnOnce(&mut Builder<'text, '_>, u32) -> Result<(), Problem>,
    ) -> Result<(), E> {
        step(self.builder, self.line).map_err(|problem| {
            self.refusal = Some(problem);
            E::custom("refused")
        })
    }

    fn scalar<E: de::Error>(&mut self, value: Value<'text>) -> Result<(), E> {
        self.step(|builder, line| builder.scalar(value, line, NO_ANCHOR))
    }

    fn plain<E: de::Error>(&mut self, value: impl ToString) -> Result<(), E> {
        self.scalar(Value::Plain(value.to_string().into()))
    }
}

impl<'text> DeserializeSeed<'text> for &mut EventSource<'_, 'text, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'text>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'text> Visitor<'text> for &mut EventSource<'_, 'text, '_> {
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
        self.scalar(Value::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(Value::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'text>>(self, mut items: A) -> Result<(), A::Error> {
        self.step(|builder, line| builder.open_list(line, NO_ANCHOR))?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.step(|builder, _| builder.close())
    }

    fn visit_map<A: MapAccess<'text>>(self, mut fields: A) -> Result<(), A::Error> {
        self.step(|builder, line| builder.open_map(line, NO_ANCHOR))?;
        while fields.next_key_seed(&mut *self)?.is_some() {
            fields.next_value_seed(&mut *self)?;
        }
        self.step(|builder, _| builder.close())
    }
}
