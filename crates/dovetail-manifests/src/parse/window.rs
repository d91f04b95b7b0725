//! The part of a source that is in memory: what is about to be parsed, and a little of what was.

use std::io::{self, ErrorKind, Read};
use std::mem;

use super::line_number;

/// The least that is read at once. Parsing on several threads comes to a stop at each read.
pub const READ_BYTES: usize = 4 << 20;

/// How much parsed text is kept, so that a syntax error can be explained by the line above it.
const LOOK_BEHIND: usize = 4 << 10;

/// A place in a source. Lines count from 1, and columns are the bytes before it on its line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: usize,
}

pub struct Window<'a> {
    source: &'a mut dyn Read,
    is_exhausted: bool,
    /// The first bytes of a character that a read has cut in two.
    undecoded: Vec<u8>,
    text: String,
    cursor: usize,
    /// An offset in `text`, at most the cursor, and its position. Lines are counted on demand.
    counted: (usize, Position),
}

impl<'a> Window<'a> {
    /// `source` yields UTF-8.
    pub fn new(source: &'a mut dyn Read) -> Self {
        let counted = (0, Position { line: 1, column: 0 });
        let (undecoded, text) = Default::default();
        Self { source, is_exhausted: false, undecoded, text, cursor: 0, counted }
    }

    /// The next `length` bytes, less any part of a character, and whether the source ends there.
    pub fn peek(&mut self, length: usize) -> io::Result<(&str, bool)> {
        while self.rest().len() < length && !self.is_exhausted {
            self.refill(length.max(READ_BYTES))?;
        }
        let rest = self.rest();
        Ok((&rest[..rest.floor_char_boundary(length)], self.is_exhausted && rest.len() <= length))
    }

    /// What has been read and not consumed.
    pub fn rest(&self) -> &str {
        &self.text[self.cursor..]
    }

    /// A byte of that.
    #[inline]
    pub fn byte(&self, offset: usize) -> Option<u8> {
        self.text.as_bytes().get(self.cursor + offset).copied()
    }

    pub fn consume(&mut self, length: usize) {
        self.cursor += length;
    }

    /// The same, giving what was consumed.
    pub fn take(&mut self, length: usize) -> &str {
        self.consume(length);
        &self.text[self.cursor - length..self.cursor]
    }

    /// The same for a caller that has counted the lines, up to the one on which the text ends.
    pub fn consume_counted(&mut self, length: usize, last_line: u32) {
        self.consume(length);
        self.count_up_to_cursor(last_line);
    }

    pub fn position(&mut self) -> Position {
        let (offset, position) = self.counted;
        let breaks = line_breaks(&self.text.as_bytes()[offset..self.cursor]);
        self.count_up_to_cursor(position.line.saturating_add(breaks))
    }

    fn count_up_to_cursor(&mut self, line: u32) -> Position {
        let (offset, position) = &mut self.counted;
        let passed = &self.text.as_bytes()[*offset..self.cursor];
        position.line = line;
        position.column = match memchr::memrchr(b'\n', passed) {
            Some(last) => passed.len() - last - 1,
            None => position.column + passed.len(),
        };
        *offset = self.cursor;
        *position
    }

    /// The text of a line, as far as it is in memory.
    pub fn line(&self, number: u32) -> Option<&str> {
        let (offset, position) = self.counted;
        let first = position.line.saturating_sub(line_breaks(&self.text.as_bytes()[..offset]));
        self.text.lines().nth(number.checked_sub(first)? as usize)
    }

    fn refill(&mut self, length: usize) -> io::Result<()> {
        self.position();
        let dropped = self.text.floor_char_boundary(self.cursor.saturating_sub(LOOK_BEHIND));
        self.text.drain(..dropped);
        // A read that fails leaves the window empty.
        let cursor = self.cursor - dropped;
        (self.cursor, self.counted.0) = (0, 0);

        let mut bytes = mem::take(&mut self.text).into_bytes();
        bytes.append(&mut self.undecoded);
        self.is_exhausted = self.source.take(length as u64).read_to_end(&mut bytes)? < length;
        let text = match String::from_utf8(bytes) {
            Err(cut) if cut.utf8_error().error_len().is_none() && !self.is_exhausted => {
                let whole = cut.utf8_error().valid_up_to();
                let mut bytes = cut.into_bytes();
                self.undecoded = bytes.split_off(whole);
                String::from_utf8(bytes)
            }
            whole => whole,
        };
        self.text = text.map_err(|_| io::Error::new(ErrorKind::InvalidData, "invalid UTF-8"))?;
        (self.cursor, self.counted.0) = (cursor, cursor);
        Ok(())
    }
}

pub fn line_breaks(bytes: &[u8]) -> u32 {
    line_number(match bytes.len() {
        // As between two strings, which is too short to pay for a call.
        ..32 => bytes.iter().filter(|&&byte| byte == b'\n').count(),
        _ => memchr::memchr_iter(b'\n', bytes).count(),
    })
}
