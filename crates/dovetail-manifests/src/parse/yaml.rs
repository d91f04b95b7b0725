//! Feeds the builder from YAML.

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, options};

use super::builder::Builder;
use super::line_number;
use super::scalar;
use super::tree::Value;
use crate::diagnostic::Problem;

pub fn parse<'text>(text: &'text str, builder: &mut Builder<'text, '_>) -> Result<(), Problem> {
    let as_kubectl = options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    for event in Parser::new_from_str_with_options(text, as_kubectl) {
        let (event, span) = event.map_err(|error| syntax_problem(&error))?;
        let line = line_number(span.start.line());
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = if is_text {
                    Value::Text(text)
                } else if scalar::is_null(&text) {
                    Value::Null
                } else {
                    Value::Plain(text)
                };
                builder.scalar(value, line, anchor)?;
            }
            Event::Alias(anchor) => builder.alias(anchor, line)?,
            Event::MappingStart(_, anchor, _) => builder.open_map(line, anchor)?,
            Event::SequenceStart(_, anchor, _) => builder.open_list(line, anchor)?,
            Event::MappingEnd | Event::SequenceEnd => builder.close()?,
            _ => {}
        }
    }
    Ok(())
}

fn syntax_problem(error: &ScanError) -> Problem {
    let line = line_number(error.marker().line());
    let hint = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return super::builder::too_deep(line),
        ErrorKind::UnknownAnchor => "an anchor must come before its alias, in the same document",
        _ => "check the indentation, quotes and brackets of this line and the one above",
    };
    Problem::new(format!("invalid YAML: {}", error.info())).on_line(line).hint(hint)
}
