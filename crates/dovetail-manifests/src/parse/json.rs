//! Feeds the stream from JSON. The YAML parser could read most JSON, but several times slower,
//! and not a sequence of objects such as `jq` writes.
//!
//! serde_json is quick only on text that is in memory. So each value that fits a [`piece`] is parsed
//! whole, and a collection that does not is entered, and its children are taken one by one. A
//! [`run`] of objects is parsed on several threads.

mod piece;
pub mod run;

use self::piece::{Context, Failure, Piece};
use super::stream::{NO_ANCHOR, Stop, Stream};
use super::window::{Position, Window};
use crate::diagnostic::Problem;
use crate::limits;

/// Enough for nearly every object. What was parsed of a longer one is parsed again.
pub const PIECE_BYTES: usize = 256 << 10;

const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];

/// Reads a source that has nothing but JSON.
pub fn parse(window: &mut Window<'_>, stream: &mut Stream<'_>) -> Result<(), Stop> {
    let mut parser = Parser { window, stream };
    while parser.next_token()?.is_some() {
        parser.value()?;
        parser.further_objects("")?;
    }
    Ok(())
}

/// Reads documents for as long as they start as JSON. YAML's flow style starts with a brace too.
pub fn parse_leading(window: &mut Window<'_>, stream: &mut Stream<'_>) -> Result<(), Stop> {
    let mut parser = Parser { window, stream };
    while parser.window.peek(PIECE_BYTES)?.0.trim_start_matches(BLANKS).starts_with(['{', '[']) {
        match parser.piece(PIECE_BYTES)? {
            Ok(()) => parser.further_objects("")?,
            Err(Failure::CutOff) => parser.collection()?,
            Err(Failure::Invalid(_)) => break,
        }
    }
    Ok(())
}

struct Parser<'a, 'source, 'sink> {
    window: &'a mut Window<'source>,
    stream: &'a mut Stream<'sink>,
}

impl Parser<'_, '_, '_> {
    fn value(&mut self) -> Result<(), Stop> {
        let is_collection = matches!(self.next_token()?, Some('{' | '['));
        let mut outcome = self.piece(PIECE_BYTES)?;
        if !is_collection && matches!(outcome, Err(Failure::CutOff)) {
            outcome = self.piece(limits::OBJECT_BYTES as usize)?;
        }
        match outcome {
            Ok(()) => Ok(()),
            Err(Failure::Invalid(problem)) => Err(problem.into()),
            Err(Failure::CutOff) if is_collection => self.collection(),
            Err(Failure::CutOff) => Err(self.stream.oversized(self.window.position().line)),
        }
    }

    /// Takes the next value if it ends within `length` bytes, and otherwise takes nothing.
    fn piece(&mut self, length: usize) -> Result<Result<(), Failure>, Stop> {
        let context = self.context();
        let (text, is_last) = self.window.peek(length)?;
        let taken = match piece::parse(text, is_last, context) {
            Ok(Piece { node, length, .. }) => self.stream.value(&node).map(|()| length)?,
            Err(failure) => return Ok(Err(failure)),
        };
        self.window.consume(taken);
        Ok(Ok(()))
    }

    /// Takes the objects that follow, each after a separator, as far as they have been read. It stops
    /// before anything else, so that a mistake is met and reported in the usual way.
    fn further_objects(&mut self, separator: &str) -> Result<(), Stop> {
        let context = self.context();
        let (length, line) = run::take(self.window.rest(), separator, context, self.stream)?;
        self.window.consume_counted(length, line);
        Ok(())
    }

    fn context(&mut self) -> Context {
        let (start, depth) = (self.window.position(), self.stream.depth());
        Context { start, depth, skips_bulk: self.stream.skips_bulk }
    }

    fn collection(&mut self) -> Result<(), Stop> {
        let is_map = self.expect(&['{', '['])? == '{';
        self.stream.open(is_map, self.window.position().line, NO_ANCHOR)?;
        let end = if is_map { '}' } else { ']' };
        if self.next_token()? == Some(end) {
            self.window.consume(1);
            return self.stream.close();
        }
        loop {
            if is_map {
                self.await_one_of(&['"'])?;
                self.value()?;
                self.expect(&[':'])?;
            }
            self.value()?;
            if !is_map {
                self.further_objects(",")?;
            }
            if self.expect(&[',', end])? == end {
                return self.stream.close();
            }
        }
    }

    fn expect(&mut self, marks: &[char]) -> Result<char, Stop> {
        self.await_one_of(marks).inspect(|_| self.window.consume(1))
    }

    fn await_one_of(&mut self, marks: &[char]) -> Result<char, Stop> {
        let cause = match self.next_token()? {
            Some(mark) if marks.contains(&mark) => return Ok(mark),
            Some(_) => {
                let marks: Vec<_> = marks.iter().map(|mark| format!("`{mark}`")).collect();
                format!("expected {}", marks.join(" or "))
            }
            None => "the text ends too soon".to_owned(),
        };
        let at = self.window.position();
        Err(invalid(&cause, Position { column: at.column + 1, ..at }).into())
    }

    /// Passes over blanks, and gives the character after them.
    fn next_token(&mut self) -> Result<Option<char>, Stop> {
        loop {
            let (text, is_last) = self.window.peek(PIECE_BYTES)?;
            let rest = text.trim_start_matches(BLANKS);
            let (blanks, token) = (text.len() - rest.len(), rest.chars().next());
            self.window.consume(blanks);
            if token.is_some() || is_last {
                return Ok(token);
            }
        }
    }
}

fn invalid(cause: &str, at: Position) -> Problem {
    Problem::new(format!("invalid JSON: {cause} at column {}", at.column)).on_line(at.line)
}
