//! Writing to standard output and standard error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use dovetail_manifests::{Diagnostics, Severity};
use unicode_width::UnicodeWidthStr;

/// Tables and paragraphs keep within this many columns.
pub const WIDTH: usize = 80;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// Prints a command's result. A reader that stops early, as `head` does, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    finish(BufWriter::new(io::stdout().lock()), write)
}

/// As [`print()`], for text with styles, which are dropped unless it goes to a terminal.
pub fn print_styled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    finish(BufWriter::new(anstream::stdout().lock()), write)
}

fn finish(
    mut out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}

/// Prints objects as a stream of YAML documents.
pub fn print_yaml(objects: &[impl serde::Serialize]) -> anyhow::Result<()> {
    let documents: Result<Vec<_>, _> = objects.iter().map(serde_saphyr::to_string).collect();
    let stream = documents.context("cannot write YAML")?.join("---\n");
    print(|out| out.write_all(stream.as_bytes()))
}

/// Prints an error with its causes. Some errors quote their cause, which is then not repeated.
pub fn error(error: &anyhow::Error) {
    let mut message = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    print_diagnostic(Severity::Error, &message, None);
}

pub fn warn(message: impl Display, hint: Option<&str>) {
    print_diagnostic(Severity::Warning, &message.to_string(), hint);
}

/// Does the work, and then prints the diagnostics that it has gathered.
pub fn with_diagnostics<T>(work: impl FnOnce(&mut Diagnostics) -> T) -> T {
    let mut diagnostics = Diagnostics::default();
    let result = work(&mut diagnostics);
    diagnostics.iter().for_each(|it| print_diagnostic(it.severity(), &it.to_string(), it.hint()));
    if diagnostics.unlisted() > 0 {
        warn(format_args!("{} not shown", count(diagnostics.unlisted(), "more problem")), None);
    }
    result
}

fn print_diagnostic(severity: Severity, message: &str, hint: Option<&str>) {
    let (style, label) = match severity {
        Severity::Error => (ERROR, "error"),
        Severity::Warning => (WARNING, "warning"),
    };
    let hint = hint.map(|hint| format!("  {BOLD}hint:{BOLD:#} {}\n", printable(hint)));
    let text =
        format!("{style}{label}:{style:#} {}\n{}", printable(message), hint.unwrap_or_default());
    // With standard error gone, there is nobody left to tell.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Spells out the characters that a terminal would obey or hide.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| matches!(c, ' '..='~') || c.escape_debug().len() == 1;
    if text.chars().all(is_plain) {
        return text.into();
    }
    let spell = |c: char| if is_plain(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(spell).collect()
}

/// Such as `1 node` or `1,200 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// Puts commas in the whole part of a number that is not negative.
pub fn thousands(number: impl Display) -> String {
    let mut text = number.to_string();
    let point = text.find('.').unwrap_or(text.len());
    (1..point).rev().skip(2).step_by(3).for_each(|position| text.insert(position, ','));
    text
}

/// Fills lines up to [`WIDTH`], each after `indent`.
pub fn paragraph(out: &mut dyn Write, indent: &str, text: &str) -> io::Result<()> {
    let mut line = String::new();
    for word in printable(text).split(' ') {
        if !line.is_empty() && indent.len() + line.width() + word.width() > WIDTH {
            writeln!(out, "{indent}{}", line.trim_end())?;
            line.clear();
        }
        line.extend([word, " "]);
    }
    writeln!(out, "{indent}{}", line.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_get_their_commas() {
        let written = ["0", "999", "1000", "123456.789", "1234567"].map(thousands);
        assert_eq!(written, ["0", "999", "1,000", "123,456.789", "1,234,567"]);
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}\"é\""), r#"a\u{1b}[2J\n\u{202e}"é""#);
    }
}
