//! `-o`, for the commands that print one report.

use std::io::{self, Write};

use clap::ValueEnum;
use maud::Markup;
use rust_decimal::Decimal;
use serde::{Serialize, Serializer};

use crate::terminal;

#[derive(Debug, clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Table)]
    output: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

impl Output {
    pub fn print(
        &self,
        report: &impl Serialize,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        match self.output {
            Format::Table => terminal::print_styled(table),
            Format::Yaml => terminal::print_yaml(&[report]),
            Format::Json => terminal::print(|out| {
                serde_json::to_writer_pretty(&mut *out, report)?;
                writeln!(out)
            }),
        }
    }
}

/// `-o`, for the reports that can also be drawn.
#[derive(Debug, clap::Args)]
pub struct OutputOrPage {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = FormatOrPage::Table)]
    output: FormatOrPage,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatOrPage {
    Table,
    Json,
    Yaml,
    Html,
}

impl OutputOrPage {
    pub fn print(
        &self,
        report: &impl Serialize,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        page: impl FnOnce() -> Markup,
    ) -> anyhow::Result<()> {
        let output = match self.output {
            FormatOrPage::Table => Format::Table,
            FormatOrPage::Json => Format::Json,
            FormatOrPage::Yaml => Format::Yaml,
            FormatOrPage::Html => return terminal::print(|out| writeln!(out, "{}", page().0)),
        };
        Output { output }.print(report, table)
    }
}

/// An amount of money, which scripts get as a decimal string.
#[derive(Clone, Copy)]
pub struct Price(pub Decimal);

impl Serialize for Price {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0.normalize())
    }
}
