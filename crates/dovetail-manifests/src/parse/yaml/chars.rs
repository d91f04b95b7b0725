//! The characters of a source, as the YAML parser takes them.

use std::cell::Cell;
use std::{io, mem};

use serde_saphyr::granit_parser::{BorrowedInput, Input};

use crate::limits;
use crate::parse::builder::MANAGED_FIELDS;
use crate::parse::window::Window;

/// A longer line is taken in parts.
const PART_BYTES: usize = 64 << 10;

/// How far the parser may look ahead.
const LOOKAHEAD_CHARS: usize = 16;

/// What the characters and the reader of the parser's events tell each other.
#[derive(Default)]
pub struct Progress {
    /// The bytes taken since the last event. The parser may keep them all until the next.
    pub pending: Cell<usize>,
    pub failure: Cell<Option<io::Error>>,
}

impl Progress {
    pub fn is_overrun(&self) -> bool {
        self.pending.get() > limits::OBJECT_BYTES as usize
    }
}

/// They end early if the source fails, or if one value grows too large.
pub struct Chars<'a, 'source> {
    window: &'a mut Window<'source>,
    progress: &'a Progress,
    /// Taken from the window, less the lines that are dropped. The parser is at the cursor.
    taken: String,
    cursor: usize,
    has_ended: bool,
    /// Whether the line is dropped, while there is more of it than the current part.
    verdict: Option<bool>,
    filter: Filter,
}

impl<'a, 'source> Chars<'a, 'source> {
    pub fn new(window: &'a mut Window<'source>, progress: &'a Progress) -> Self {
        let (taken, cursor, has_ended, verdict, filter) = Default::default();
        let mut chars = Self { window, progress, taken, cursor, has_ended, verdict, filter };
        chars.refill();
        chars
    }

    fn is_short(&self) -> bool {
        self.taken.len() - self.cursor < LOOKAHEAD_CHARS * char::MAX_LEN_UTF8 && !self.has_ended
    }

    fn refill(&mut self) {
        self.taken.drain(..mem::take(&mut self.cursor));
        while self.is_short() {
            let is_taken = self.take_part().map_err(|error| self.progress.failure.set(Some(error)));
            self.has_ended = is_taken != Ok(true);
        }
    }

    /// Takes a line or a part of one, and says whether there was any.
    fn take_part(&mut self) -> io::Result<bool> {
        let (text, _) = self.window.peek(PART_BYTES)?;
        if text.is_empty() || self.progress.is_overrun() {
            return Ok(false);
        }
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
        let (line, length) = end.map_or((text, text.len()), |end| (&text[..end], end + 1));
        let is_dropped = self.verdict.unwrap_or_else(|| self.filter.drops(line));
        self.verdict = end.is_none().then_some(is_dropped);
        // A line that is dropped leaves its line break, so that later lines keep their numbers.
        self.taken.push_str(&text[if is_dropped { line.len() } else { 0 }..length]);
        self.window.consume(length);
        self.progress.pending.update(|pending| pending + length);
        Ok(true)
    }
}

/// The parser's own buffer for an iterator of characters takes a tenth of its time.
impl Input for Chars<'_, '_> {
    fn lookahead(&mut self, _: usize) {}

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
        self.cursor = self.taken.len().min(self.cursor + self.peek().len_utf8());
        if self.is_short() {
            self.refill();
        }
    }

    fn skip_n(&mut self, count: usize) {
        (0..count).for_each(|_| self.skip());
    }

    #[inline]
    fn peek(&self) -> char {
        match self.taken.as_bytes().get(self.cursor) {
            Some(&byte) if byte.is_ascii() => byte.into(),
            _ => self.peek_nth(0),
        }
    }

    fn peek_nth(&self, n: usize) -> char {
        self.taken[self.cursor..].chars().nth(n).unwrap_or('\0')
    }

    /// A zero byte would otherwise pass for the end of the text.
    fn next_is_z(&self) -> bool {
        self.cursor == self.taken.len()
    }
}

impl BorrowedInput<'static> for Chars<'_, '_> {
    fn slice_borrowed(&self, _: usize, _: usize) -> Option<&'static str> {
        None
    }
}

/// Finds the lines under `metadata.managedFields` where kubectl writes it: in a document, or in an
/// item of a `List`. The builder would drop them, but only after the parser had taken its time.
#[derive(Default)]
struct Filter {
    /// The indentation of the `metadata:` that the line is under.
    metadata: Option<usize>,
    is_dropping: bool,
}

impl Filter {
    fn drops(&mut self, line: &str) -> bool {
        let content = line.trim_start_matches(' ');
        let (indent, content) = (line.len() - content.len(), content.trim_ascii_end());
        let key = content.strip_suffix(':');
        match self.metadata.and_then(|outer| indent.checked_sub(outer)) {
            _ if content.is_empty() || content.starts_with('#') => {}
            Some(2) if !content.starts_with("- ") && content != "-" => {
                self.is_dropping = key == Some(MANAGED_FIELDS)
            }
            Some(2..) => return self.is_dropping,
            _ => {
                let metadata =
                    (key == Some("metadata") && matches!(indent, 0 | 2)).then_some(indent);
                *self = Self { metadata, is_dropping: false };
            }
        }
        false
    }
}
