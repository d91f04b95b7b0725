//! The characters of a source, as the YAML parser takes them.

use std::cell::Cell;
use std::io;

use serde_saphyr::granit_parser::{BorrowedInput, Input};

use super::block::{self, Block};
use crate::limits;
use crate::parse::window::{Position, Window};

/// How much the parser is given at once.
const PART_BYTES: usize = 256 << 10;

/// How far the parser may look ahead.
const LOOKAHEAD_CHARS: usize = 16;

/// What the characters and the reader of the parser's events tell each other.
#[derive(Default)]
pub struct Progress {
    /// The bytes given since the last event. The parser may keep them all until the next.
    pub pending: Cell<usize>,
    pub failure: Cell<Option<io::Error>>,
    /// The latest event, if it is a key whose value would be dropped.
    pub bulk_key: Cell<Option<BulkKey>>,
    /// The lines so far that the parser was not given, and so has not counted.
    pub unseen_lines: Cell<u32>,
}

impl Progress {
    pub fn is_overrun(&self) -> bool {
        self.pending.get() > limits::OBJECT_BYTES as usize + PART_BYTES
    }
}

/// A key of a map in block style.
#[derive(Clone, Copy)]
pub struct BulkKey {
    pub indent: usize,
    /// Just after its colon.
    pub end: Position,
}

/// They end early if the source fails, or if one value grows too large.
pub struct Chars<'a, 'source> {
    window: &'a mut Window<'source>,
    progress: &'a Progress,
    /// How many of the window's bytes the parser may read.
    given: usize,
    has_ended: bool,
}

impl<'a, 'source> Chars<'a, 'source> {
    pub fn new(window: &'a mut Window<'source>, progress: &'a Progress) -> Self {
        let mut chars = Self { window, progress, given: 0, has_ended: false };
        chars.refill();
        chars
    }

    fn rest(&self) -> &str {
        &self.window.rest()[..self.given]
    }

    #[inline]
    fn refill_if_short(&mut self) {
        if self.given < LOOKAHEAD_CHARS * char::MAX_LEN_UTF8 && !self.has_ended {
            self.refill();
        }
    }

    #[cold]
    fn refill(&mut self) {
        let part = self.window.peek(PART_BYTES).map_err(|it| self.progress.failure.set(Some(it)));
        let part = part.ok().filter(|_| !self.progress.is_overrun());
        let (text, is_last) = part.unwrap_or(("", true));
        self.progress.pending.update(|pending| pending + text.len().saturating_sub(self.given));
        (self.given, self.has_ended) = (text.len(), is_last);
    }

    /// Spares the parser the lines below a key, if it has read no further than the key's colon.
    #[cold]
    fn skip_value(&mut self, key: BulkKey) {
        if self.window.position() != key.end {
            return;
        }
        if let Some(Block { bytes, lines }) = block::measure(self.rest().as_bytes(), key.indent) {
            self.window.consume_counted(bytes, key.end.line.saturating_add(lines));
            self.progress.unseen_lines.update(|unseen| unseen.saturating_add(lines));
            self.given -= bytes;
        }
    }
}

/// The parser's own buffer for an iterator of characters takes a tenth of its time.
impl Input for Chars<'_, '_> {
    #[inline]
    fn lookahead(&mut self, _: usize) {
        if let Some(key) = self.progress.bulk_key.get() {
            self.progress.bulk_key.set(None);
            self.skip_value(key);
        }
        self.refill_if_short();
    }

    fn buflen(&self) -> usize {
        LOOKAHEAD_CHARS
    }

    fn bufmaxlen(&self) -> usize {
        LOOKAHEAD_CHARS
    }

    fn raw_read_ch(&mut self) -> char {
        let next = self.peek();
        self.skip();
        next
    }

    fn raw_read_non_breakz_ch(&mut self) -> Option<char> {
        (!self.next_is_breakz()).then(|| self.raw_read_ch())
    }

    #[inline]
    fn skip(&mut self) {
        let length = self.peek().len_utf8().min(self.given);
        self.window.consume(length);
        self.given -= length;
        self.refill_if_short();
    }

    fn skip_n(&mut self, count: usize) {
        (0..count).for_each(|_| self.skip());
    }

    #[inline]
    fn peek(&self) -> char {
        self.peek_nth(0)
    }

    #[inline]
    fn peek_nth(&self, n: usize) -> char {
        let ascii = |offset| self.window.byte(offset).filter(u8::is_ascii);
        match ascii(n) {
            Some(byte) if n < self.given && (0..n).all(|at| ascii(at).is_some()) => byte.into(),
            _ => self.rest().chars().nth(n).unwrap_or('\0'),
        }
    }

    fn take_quoted_scalar_ascii_chunk(&mut self, is_single: bool) -> &str {
        let special = if is_single { *b"''" } else { *b"\"\\" };
        let is_ordinary =
            |byte: &u8| byte.is_ascii_graphic() && special.iter().all(|it| it != byte);
        let length = self.rest().bytes().take_while(is_ordinary).count();
        self.given -= length;
        self.window.take(length)
    }

    /// A zero byte would otherwise pass for the end of the text.
    fn next_is_z(&self) -> bool {
        self.given == 0
    }
}

impl BorrowedInput<'static> for Chars<'_, '_> {
    fn slice_borrowed(&self, _: usize, _: usize) -> Option<&'static str> {
        None
    }
}
