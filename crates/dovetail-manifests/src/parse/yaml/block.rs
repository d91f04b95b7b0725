//! The lines below a key, measured without parsing them. Most of a dump is in values that are dropped.

/// kubectl's.
const INDENT: usize = 2;

/// Some lines, each with the line break before it.
#[derive(Default)]
pub struct Block {
    pub bytes: usize,
    pub lines: u32,
}

/// The value that starts a text, given the indentation of its key.
///
/// There is none unless the text has all of it, laid out as kubectl writes it. Anything else could
/// hold an anchor that is used later, or a field that has slipped into it by mistake.
pub fn measure(text: &[u8], key_indent: usize) -> Option<Block> {
    let mut block = Block::default();
    // Levels count from the key's. These are that of the latest key or plain item, whether a value
    // may start below it, and a bit for each level at which a list is open.
    let (mut above, mut is_open, mut lists) = (0, true, 0_u64);
    loop {
        let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..]) = &text[block.bytes..] else {
            return None;
        };
        let Line { length, indent, is_item, content } = Line::first_of(rest)?;
        let is_key = has_key(content);
        if indent < key_indent || (indent == key_indent && !is_item) {
            return (is_item || is_key || content == b"---").then_some(block);
        }
        let level = (indent - key_indent) / INDENT;
        let bit = 1_u64.checked_shl(level.try_into().ok()?)?;
        let is_in_place = match is_item {
            true => lists & bit != 0 || (is_open && level == above),
            false => is_key && level <= above + usize::from(is_open),
        };
        if !is_in_place || indent != key_indent + level * INDENT {
            return None;
        }
        lists = lists & (bit - 1) | if is_item { bit } else { 0 };
        (above, is_open) = (level + usize::from(is_item && is_key), content.ends_with(b":"));
        block = Block { bytes: text.len() - rest.len() + length, lines: block.lines + 1 };
    }
}

struct Line<'a> {
    length: usize,
    indent: usize,
    is_item: bool,
    /// After the dash of an item.
    content: &'a [u8],
}

impl<'a> Line<'a> {
    /// Unless it is blank, a comment or oddly spaced, or has a bracket that runs on. A line with what
    /// may be an anchor ends there, and so has no line break.
    fn first_of(text: &'a [u8]) -> Option<Self> {
        let line = &text[..memchr::memchr3(b'\n', b'\r', b'&', text)?];
        let indent = line.iter().position(|&byte| byte != b' ')?;
        let item = line[indent..].strip_prefix(b"- ");
        let content = item.unwrap_or(&line[indent..]);
        let is_odd = matches!(
            content,
            [b'#' | b'\t' | b' ', ..] | [b'-', b' ', ..] | [.., b',' | b'[' | b'{']
        );
        (!is_odd).then_some(Self { length: line.len(), indent, is_item: item.is_some(), content })
    }
}

fn has_key(content: &[u8]) -> bool {
    !matches!(content, [b'"' | b'\'' | b'[' | b'{', ..])
        && (content.ends_with(b":") || content.windows(2).any(|pair| matches!(pair, b": ")))
}
