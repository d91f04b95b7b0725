//! Feeds the stream from YAML.

mod block;
mod chars;

use serde_saphyr::granit_parser::{
    ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, options,
};

use self::chars::{BulkKey, Chars, Progress};
use super::stream::{NO_ANCHOR, Stop, Stream};
use super::tree::{Node, Value};
use super::window::{Position, Window};
use super::{line_number, scalar};
use crate::diagnostic::Problem;

/// Reads the rest of the source.
pub fn parse(window: &mut Window<'_>, stream: &mut Stream<'_>) -> Result<(), Stop> {
    let progress = Progress::default();
    progress.unseen_lines.set(window.position().line - 1);
    let line_of = |line| line_number(line).saturating_add(progress.unseen_lines.get());
    let as_kubectl = options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let mut line = line_of(1);
    // The depth of the outermost collection in brackets, in which indentation means nothing.
    let mut flow_depth = None;
    for event in Parser::with_options(Chars::new(window, &progress), as_kubectl) {
        // The parser takes either of these for the end of the text.
        if let Some(error) = progress.failure.take() {
            return Err(error.into());
        } else if progress.is_overrun() {
            return Err(stream.oversized(line));
        }
        progress.pending.set(0);
        progress.bulk_key.set(None);
        let (event, span) =
            event.map_err(|error| syntax_problem(&error, line_of(error.marker().line())))?;
        line = line_of(span.start.line());
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_bare = anchor == NO_ANCHOR && tag.is_none();
                let is_text = style != ScalarStyle::Plain
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = if is_text {
                    Value::Text(text)
                } else if scalar::is_null(&text) {
                    Value::Null
                } else {
                    Value::Plain(text)
                };
                stream.scalar(Node::scalar(value, line), anchor)?;
                if is_bare && flow_depth.is_none() && stream.awaits_bulk() {
                    let end = Position { line, column: span.end.col() + ":".len() };
                    progress.bulk_key.set(Some(BulkKey { indent: span.start.col(), end }));
                }
            }
            Event::Alias(anchor) => stream.alias(anchor, line, span.start.index())?,
            Event::MappingStart(style, anchor, _) | Event::SequenceStart(style, anchor, _) => {
                flow_depth = flow_depth.or((style == StructureStyle::Flow).then(|| stream.depth()));
                stream.open(matches!(event, Event::MappingStart(..)), line, anchor)?;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                stream.close()?;
                flow_depth.take_if(|depth| *depth == stream.depth());
            }
            _ => {}
        }
    }
    Ok(())
}

fn syntax_problem(error: &ScanError, line: u32) -> Problem {
    let hint = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return super::builder::too_deep(line),
        ErrorKind::UnknownAnchor => "an anchor must come before its alias, in the same document",
        _ => "check the indentation, quotes and brackets of this line and the one above",
    };
    Problem::new(format!("invalid YAML: {}", error.info())).on_line(line).hint(hint)
}
