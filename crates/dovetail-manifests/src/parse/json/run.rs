//! A run of objects, such as the items of a list, parsed on several threads.
//!
//! Where an object ends is known only once it is parsed, so the text is cut at a guess: where it
//! looks as it does before another object. A guess was right if the text before it parses whole.

use std::iter;

use super::piece::{self, Context, Piece};
use super::{BLANKS, PIECE_BYTES};
use crate::parse::stream::{Stop, Stream};
use crate::parse::window::line_breaks;
use crate::pipeline;

/// This much is parsed before any thread is started, since most runs are short.
const LEAD_BYTES: usize = 16 << 10;

/// Enough to make taking turns cheap, and little enough to stay in a processor's cache.
pub const CHUNK_BYTES: usize = 128 << 10;

/// Gives the stream the objects that start a text, each after a separator. It stops before anything
/// else, and perhaps sooner. Returns their length, and the line on which they end.
pub fn take(
    text: &str,
    separator: &str,
    mut at: Context,
    stream: &mut Stream<'_>,
) -> Result<(usize, u32), Stop> {
    let mut taken = 0;
    for Piece { node, length, last_line } in objects(text, separator, at) {
        stream.value(&node)?;
        (taken, at.start.line) = (taken + length, last_line);
        if taken >= LEAD_BYTES {
            break;
        }
    }
    let mut line = at.start.line;
    let rest = if taken < LEAD_BYTES { "" } else { &text[taken..] };
    let parse = |(chunk, at)| (Vec::from_iter(objects(chunk, separator, at)), str::len(chunk));
    let outcome = pipeline::try_for_each(chunks(rest, at), parse, |(pieces, bytes)| {
        let end = taken + *bytes;
        for Piece { node, length, last_line } in pieces {
            stream.value(node).map_err(Some)?;
            (taken, line) = (taken + *length, *last_line);
        }
        if taken == end { Ok(()) } else { Err(None) }
    });
    outcome.err().flatten().map_or(Ok((taken, line)), Err)
}

/// Cuts a text where its start recurs: the gap before an object, and that up to the end of its second
/// key. Its first field alone would be that of many a nested object.
fn chunks(mut text: &str, mut at: Context) -> impl Iterator<Item = (&str, Context)> {
    let start = text.match_indices(':').nth(1).map_or(text, |(end, _)| &text[..end]);
    iter::from_fn(move || {
        let least = text.floor_char_boundary(CHUNK_BYTES);
        let end = text[least..].find(start).map_or(text.len(), |found| least + found);
        let chunk = (&text[..end], at);
        at.start.line = at.start.line.saturating_add(line_breaks(chunk.0.as_bytes()));
        text = &text[end..];
        (end > 0).then_some(chunk)
    })
}

/// The whole and valid objects that start a text, each with its length from the end of the last.
fn objects<'text>(
    mut text: &'text str,
    separator: &str,
    mut at: Context,
) -> impl Iterator<Item = Piece<'text>> {
    iter::from_fn(move || {
        let rest = text.trim_start_matches(BLANKS).strip_prefix(separator)?;
        let gap = text.len() - rest.trim_start_matches(BLANKS).len();
        let piece = &text[gap..text.floor_char_boundary(gap + PIECE_BYTES)];
        if !piece.starts_with('{') {
            return None;
        }
        at.start.line = at.start.line.saturating_add(line_breaks(&text.as_bytes()[..gap]));
        let Piece { node, length, last_line } = piece::parse(piece, false, at).ok()?;
        at.start.line = last_line;
        text = &text[gap + length..];
        Some(Piece { node, length: gap + length, last_line })
    })
}
