//! A fault in a trace or a recording.

use std::fmt;

/// What is wrong with a trace, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct TraceError {
    /// The line, from 1.
    pub line: u64,
    /// The column's number, from 1, and its name.
    pub column: Option<(usize, &'static str)>,
    /// What is wrong.
    pub problem: String,
}

impl fmt::Display for TraceError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}", self.line)?;
        if let Some((number, name)) = self.column {
            write!(formatter, ", column {number} ({name})")?;
        }
        write!(formatter, ": {}", self.problem)
    }
}

pub(crate) fn on_line(line: u64, problem: impl Into<String>) -> TraceError {
    TraceError { line, column: None, problem: problem.into() }
}
