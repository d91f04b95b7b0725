//! Columns of text, in the manner of `kubectl get`.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal::{BOLD, DIM, WIDTH, printable};

const GAP: &str = "  ";
/// A name is never cut shorter than this.
const MIN_NAME_WIDTH: usize = 7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column<'a> {
    Text(&'a str),
    /// Text that gives way when the table is too wide.
    Name(&'a str),
    Number(&'a str),
}

pub struct Table<'a, const N: usize> {
    columns: [Column<'a>; N],
    rows: Vec<([String; N], Option<String>)>,
}

impl<'a, const N: usize> Table<'a, N> {
    pub fn new(columns: [Column<'a>; N]) -> Self {
        Self { columns, rows: Vec::new() }
    }

    /// Adds a row, with perhaps a note on a line of its own that starts under the second column.
    pub fn row(&mut self, cells: [String; N], note: Option<String>) {
        self.rows.push((cells.map(|cell| printable(&cell).into_owned()), note));
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings =
            self.columns.map(|(Column::Text(h) | Column::Name(h) | Column::Number(h))| {
                printable(h).into_owned()
            });
        let widths = self.widths(&headings);
        writeln!(out, "{BOLD}{}{BOLD:#}", self.line(&headings, widths))?;
        for (cells, note) in &self.rows {
            writeln!(out, "{}", self.line(cells, widths))?;
            if let Some(note) = note {
                let indent = widths[0] + GAP.len();
                let note = shortened(&printable(note), WIDTH.saturating_sub(indent));
                writeln!(out, "{:indent$}{DIM}{note}{DIM:#}", "")?;
            }
        }
        Ok(())
    }

    fn widths(&self, headings: &[String; N]) -> [usize; N] {
        let lines = || self.rows.iter().map(|(cells, _)| cells).chain([headings]);
        let mut widths: [usize; N] = std::array::from_fn(|column| {
            lines().map(|cells| cells[column].width()).max().unwrap_or(0).min(WIDTH)
        });
        while widths.iter().sum::<usize>() + GAP.len() * (N - 1) > WIDTH {
            let names = (0..N).filter(|&column| matches!(self.columns[column], Column::Name(_)));
            match names.max_by_key(|&column| widths[column]) {
                Some(widest) if widths[widest] > MIN_NAME_WIDTH => widths[widest] -= 1,
                _ => break,
            }
        }
        widths
    }

    fn line(&self, cells: &[String; N], widths: [usize; N]) -> String {
        let padding = |text: &str, width: usize| " ".repeat(width.saturating_sub(text.width()));
        let cells = cells.iter().zip(widths).zip(self.columns).map(|((cell, width), column)| {
            if let Column::Number(_) = column {
                return padding(cell, width) + cell;
            }
            let cell = shortened(cell, width);
            format!("{cell}{}", padding(&cell, width))
        });
        cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    }
}

/// Drops the middle, since names that are alike tend to differ at one end.
fn shortened(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let head = fitting(text.chars(), room - room / 2);
    let tail = fitting(text.chars().rev(), room / 2);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// The first characters that together fit in `width` columns.
fn fitting(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    characters.take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_take_two_columns() {
        let table = Table::new([Column::Name("NAME"), Column::Number("PODS")]);
        let line = |name: &str| table.line(&[name.to_owned(), "1".to_owned()], [7, 4]);
        assert_eq!(line("商店"), "商店        1");
        assert_eq!(line("商店の倉庫"), "商…庫       1");
        assert_eq!(line("warehouse"), "war…use     1");
    }
}
