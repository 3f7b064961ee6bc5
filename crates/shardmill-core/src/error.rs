//! Errors with their position and advice as fields, which a program can read and another rank can
//! receive.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::hint::{Hint, HintSyntax, RustSyntax, render_hints};
use crate::serde_adapters;

/// The result of any fallible call in Shardmill.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason that a call failed.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The data is corrupt, ambiguous or inconsistent with the options.
    #[error(transparent)]
    Data(Box<DataError>),
    /// A file could not be read or written.
    #[error("{}", self.render(&RustSyntax))]
    #[non_exhaustive]
    Io {
        /// The file.
        #[serde(with = "serde_adapters::path")]
        path: PathBuf,
        /// The underlying error.
        #[serde(with = "serde_adapters::io_error")]
        source: io::Error,
        /// Options that would resolve the error.
        hints: Box<[Hint]>,
    },
    /// An argument is invalid, whatever the data.
    #[error(transparent)]
    Usage(Box<UsageError>),
    /// The request cannot fit in memory, or exceeds a stated limit.
    #[error("{0}")]
    TooLarge(String),
    /// The workers could not exchange messages.
    #[error("communication between workers failed: {0}")]
    Communication(String),
    /// The job's [monitor](crate::job::Monitor) cancelled it.
    #[error("interrupted")]
    Cancelled,
}

/// A position in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Position {
    /// A line number in a text file, from 1.
    Line(u64),
    /// A byte offset in a binary file, from 0.
    Offset(u64),
}

/// The details of [`Error::Data`].
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DataError {
    /// The file, unless the data came from memory.
    #[serde(with = "serde_adapters::optional_path")]
    pub path: Option<PathBuf>,
    /// The position in that file, if the error has one.
    pub position: Option<Position>,
    /// What was expected and what was found.
    pub message: String,
    /// Options that would resolve the error.
    pub hints: Vec<Hint>,
}

impl DataError {
    fn render(&self, syntax: &dyn HintSyntax) -> String {
        let prefix = match (self.path.as_deref().map(format_path), self.position) {
            (Some(path), Some(Position::Line(line))) => format!("{path}:{line}: "),
            (Some(path), Some(Position::Offset(offset))) => format!("{path}: at byte {offset}: "),
            (Some(path), None) => format!("{path}: "),
            (None, Some(Position::Line(line))) => format!("line {line}: "),
            (None, Some(Position::Offset(offset))) => format!("at byte {offset}: "),
            (None, None) => String::new(),
        };
        prefix + &self.message + &render_hints(&self.hints, syntax)
    }
}

impl fmt::Display for DataError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&RustSyntax))
    }
}

/// The details of [`Error::Usage`].
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}{}", render_hints(hints, &RustSyntax))]
#[non_exhaustive]
pub struct UsageError {
    /// Which argument is invalid, and why.
    pub message: String,
    /// Options that would resolve the error.
    pub hints: Vec<Hint>,
}

/// Replaces control characters other than tab and line feed, so that a name from an untrusted file
/// cannot send escape sequences to a terminal.
pub fn sanitize_for_terminal(text: &str) -> String {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\t' | '\n');
    text.replace(is_unsafe, "\u{fffd}")
}

fn format_path(path: &Path) -> String {
    sanitize_for_terminal(&path.to_string_lossy())
}

impl Error {
    /// Invalid data. Add its position with [`in_file`](Self::in_file) and
    /// [`at_line`](Self::at_line) or [`at_offset`](Self::at_offset). Quote text from the file with
    /// `{:?}`.
    pub fn data(message: impl Into<String>) -> Self {
        let message = message.into();
        Self::Data(Box::new(DataError { path: None, position: None, message, hints: Vec::new() }))
    }

    /// An invalid argument or option.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(Box::new(UsageError { message: message.into(), hints: Vec::new() }))
    }

    /// A failed operation on `path`. If `source` wraps an [`Error`], that error is returned.
    pub fn io(path: impl AsRef<Path>, source: io::Error) -> Self {
        source.downcast().unwrap_or_else(|source| Self::Io {
            path: path.as_ref().into(),
            source,
            hints: Box::default(),
        })
    }

    /// Sets the file of a data error, unless it has one.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        if let Self::Data(error) = &mut self {
            error.path.get_or_insert_with(|| path.as_ref().into());
        }
        self
    }

    /// Sets the line number, from 1, of a data error, unless it has a position.
    #[must_use]
    pub fn at_line(self, line: u64) -> Self {
        self.at_position(Position::Line(line))
    }

    /// Sets the byte offset of a data error, unless it has a position.
    #[must_use]
    pub fn at_offset(self, offset: u64) -> Self {
        self.at_position(Position::Offset(offset))
    }

    fn at_position(mut self, position: Position) -> Self {
        if let Self::Data(error) = &mut self {
            error.position.get_or_insert(position);
        }
        self
    }

    /// Adds an alternative to the advice of a data, usage or I/O error.
    #[must_use]
    pub fn with_hint(mut self, hint: Hint) -> Self {
        match &mut self {
            Self::Data(error) => error.hints.push(hint),
            Self::Usage(error) => error.hints.push(hint),
            Self::Io { hints, .. } => *hints = hints.iter().cloned().chain([hint]).collect(),
            _ => {}
        }
        self
    }

    /// [`with_hint`](Self::with_hint) for each of `hints`.
    #[must_use]
    pub fn with_hints(self, hints: impl IntoIterator<Item = Hint>) -> Self {
        hints.into_iter().fold(self, Self::with_hint)
    }

    /// The options that would resolve the error.
    pub fn hints(&self) -> &[Hint] {
        match self {
            Self::Data(error) => &error.hints,
            Self::Usage(error) => &error.hints,
            Self::Io { hints, .. } => hints,
            _ => &[],
        }
    }

    /// The full message, with its hints in `syntax`.
    pub fn render(&self, syntax: &dyn HintSyntax) -> String {
        match self {
            Self::Data(error) => error.render(syntax),
            Self::Usage(error) => error.message.clone() + &render_hints(&error.hints, syntax),
            Self::Io { path, source, hints } => {
                let cause = sanitize_for_terminal(&source.to_string());
                format!("{}: {cause}{}", format_path(path), render_hints(hints, syntax))
            }
            _ => self.to_string(),
        }
    }

    /// The details, if this is a data error.
    pub fn as_data(&self) -> Option<&DataError> {
        match self {
            Self::Data(error) => Some(error),
            _ => None,
        }
    }
}

/// Lets an error pass through `Read` and `Write`; [`Error::io`] unwraps it again.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_path_and_position_are_kept() {
        let error = Error::data("bad").at_line(3).in_file("a.txt").at_offset(9).in_file("b.txt");
        assert_eq!(error.to_string(), "a.txt:3: bad");
    }

    #[test]
    fn terminal_escape_in_path_is_replaced() {
        assert!(!Error::data("bad").in_file("\x1b[2J").to_string().contains('\x1b'));
    }

    #[test]
    fn error_round_trips_through_io_error() {
        assert!(matches!(Error::io("a", Error::Cancelled.into()), Error::Cancelled));
    }
}
