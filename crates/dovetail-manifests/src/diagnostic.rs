//! What is wrong with the input, and where.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use dovetail_api::FieldPath;

use crate::{Caveat, CaveatKind, Caveats, Error};

/// Something to say about the input, before its file and object are known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub field: FieldPath,
    /// Without one, the line is that of the field.
    pub line: Option<u32>,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn in_field(self, field: FieldPath) -> Self {
        Self { field, ..self }
    }

    pub fn on_line(self, line: u32) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<&dovetail_api::Fault> for Problem {
    fn from(fault: &dovetail_api::Fault) -> Self {
        let hint = fault.hint().map(str::to_owned);
        Self { hint, ..Self::new(fault.message()).in_field(fault.path().clone()) }
    }
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

/// A file, or an object in one.
#[derive(Clone, Debug)]
pub struct Origin {
    pub source: Arc<str>,
    pub line: Option<u32>,
    /// Such as `Deployment shop/web`.
    pub object: Option<String>,
}

impl Origin {
    pub fn file(source: &Arc<str>) -> Self {
        Self { source: source.clone(), line: None, object: None }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Whether a [`Diagnostic`] stops the input from being used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// It does not.
    Warning,
    /// It does.
    Error,
}

/// One error or warning. It displays as `file:line: object: field: message`, less what is unknown.
///
/// Its texts quote the input, so escape them before they reach a terminal or a page.
#[derive(Debug)]
pub struct Diagnostic {
    severity: Severity,
    /// `None` if it is about the input as a whole.
    origin: Option<Origin>,
    problem: Problem,
    /// How many more times the same was found.
    repeats: usize,
}

impl Diagnostic {
    /// Whether it is an error or a warning.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// The name of the file.
    pub fn file(&self) -> Option<&str> {
        Some(&self.origin.as_ref()?.source)
    }

    /// The line of that file, from 1.
    pub fn line(&self) -> Option<u32> {
        self.origin.as_ref()?.line
    }

    /// The object, such as `Deployment shop/web`.
    pub fn object(&self) -> Option<&str> {
        self.origin.as_ref()?.object.as_deref()
    }

    /// The field of that object.
    pub fn field(&self) -> Option<&FieldPath> {
        Some(&self.problem.field).filter(|field| !field.segments().is_empty())
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.problem.message
    }

    /// How to put it right.
    pub fn hint(&self) -> Option<&str> {
        self.problem.hint.as_deref()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.iter().try_for_each(|origin| write!(f, "{origin}: "))?;
        self.object().iter().try_for_each(|object| write!(f, "{object}: "))?;
        self.field().iter().try_for_each(|field| write!(f, "{field}: "))?;
        f.write_str(self.message())?;
        match self.repeats {
            0 => Ok(()),
            repeats => write!(f, " (and {repeats} more)"),
        }
    }
}

/// The errors and warnings of one run.
///
/// A dump can hold one problem 150,000 times, so repeats are counted, and at most 50 errors and 50
/// warnings about files and objects are listed.
#[derive(Debug, Default)]
pub struct Diagnostics {
    listed: Vec<Diagnostic>,
    positions: HashMap<(Severity, FieldPath, String), usize>,
    /// Warnings about the input as a whole, which no number of others may crowd out.
    general: Vec<Diagnostic>,
    errors: usize,
    warnings: usize,
    /// These go on to the snapshot, to be part of its results.
    caveats: Caveats,
}

impl Diagnostics {
    /// Of each severity.
    const MAX_LISTED: usize = 50;

    /// The warnings and then the errors, each by file and line.
    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        let mut all: Vec<_> = self.listed.iter().chain(&self.general).collect();
        all.sort_by_key(|it| (it.severity, it.origin.is_none(), it.file(), it.line()));
        all.into_iter()
    }

    /// How many errors were found, listed or not.
    pub fn errors(&self) -> usize {
        self.errors
    }

    /// How many errors and warnings found no room in the list.
    pub fn unlisted(&self) -> usize {
        self.total() - self.listed.iter().map(|d| 1 + d.repeats).sum::<usize>()
    }

    /// How many errors and warnings about files and objects there are.
    pub(crate) fn total(&self) -> usize {
        self.errors + self.warnings
    }

    pub(crate) fn error(&mut self, origin: &Origin, problem: Problem) {
        self.add(Severity::Error, origin, problem);
    }

    pub(crate) fn warn(&mut self, origin: &Origin, problem: Problem) {
        self.add(Severity::Warning, origin, problem);
    }

    /// Warns of something that has no one place in the input.
    pub(crate) fn warn_of(&mut self, problem: impl Into<Problem>) {
        let (severity, problem) = (Severity::Warning, problem.into());
        self.general.push(Diagnostic { severity, origin: None, problem, repeats: 0 });
    }

    pub(crate) fn note(&mut self, caveat: Caveat) {
        self.caveats.add(caveat);
    }

    /// Notes a caveat about one object. If that is left out, a warning says where it is.
    pub(crate) fn note_at(&mut self, origin: &Origin, caveat: Caveat) {
        if caveat.kind == CaveatKind::NotCounted {
            self.warn(
                origin,
                Problem { hint: caveat.hint.clone(), ..Problem::new(&caveat.message) },
            );
        }
        self.note(caveat.about(origin.object.clone()));
    }

    /// Notes a caveat about the input as a whole, and warns of it.
    pub(crate) fn note_and_warn(&mut self, caveat: Caveat) {
        self.warn_of(Problem { hint: caveat.hint.clone(), ..Problem::new(&caveat.message) });
        self.note(caveat);
    }

    pub(crate) fn take_caveats(&mut self) -> Caveats {
        std::mem::take(&mut self.caveats)
    }

    pub(crate) fn add(&mut self, severity: Severity, origin: &Origin, problem: Problem) {
        let count = match severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        };
        *count += 1;
        // Each error needs an edit of its own, so errors are listed one by one while there is room.
        let is_listed_apart = severity == Severity::Error && *count <= Self::MAX_LISTED;
        let key = (severity, problem.field.clone(), problem.message.clone());
        if !is_listed_apart && let Some(&position) = self.positions.get(&key) {
            self.listed[position].repeats += 1;
        } else if self.listed.iter().filter(|d| d.severity == severity).count() < Self::MAX_LISTED {
            self.positions.insert(key, self.listed.len());
            let origin = Some(Origin { line: problem.line.or(origin.line), ..origin.clone() });
            self.listed.push(Diagnostic { severity, origin, problem, repeats: 0 });
        }
    }

    /// For objects that the user cannot edit, of which one must not stop the rest.
    pub(crate) fn demote_errors(&mut self) {
        self.warnings += std::mem::take(&mut self.errors);
        for error in self.listed.iter_mut().filter(|it| it.severity == Severity::Error) {
            error.severity = Severity::Warning;
            let caveat = Caveat::not_counted("an invalid object may be left out");
            self.caveats.add(caveat.about(error.object().map(str::to_owned)));
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.errors == 0 { Ok(()) } else { Err(Error::InvalidInput(self.errors)) }
    }
}

/// Such as `1 node` or `1,200 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

fn thousands(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}
