//! Errors at a byte offset, which the reader converts to a file and a line number.

use shardmill_core::{Error, Hint};

/// A data error at a byte offset in a [`Block`](crate::Block) or in a file's prefix.
#[derive(Debug)]
pub struct ParseError {
    /// Any offset within the malformed line.
    pub offset: usize,
    /// Boxed, so that the parsers' results stay small.
    error: Box<Error>,
}

impl ParseError {
    /// An error in the line that contains `offset`.
    #[cold]
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self::from_error(offset, Error::data(message))
    }

    /// Sets the position of a data error to the line that contains `offset`.
    #[cold]
    pub fn from_error(offset: usize, error: Error) -> Self {
        Self { offset, error: Box::new(error) }
    }

    /// An error with the message `expected {expected}, found "{found}"`.
    #[cold]
    pub fn expected(offset: usize, expected: &str, found: &[u8]) -> Self {
        Self::new(offset, format!("expected {expected}, found {}", quote_excerpt(found)))
    }

    /// Adds alternatives to the error's advice.
    #[must_use]
    pub fn with_hints(self, hints: impl IntoIterator<Item = Hint>) -> Self {
        Self::from_error(self.offset, self.error.with_hints(hints))
    }

    /// The error, without a position.
    pub fn into_error(self) -> Error {
        *self.error
    }
}

/// Quotes text from a file for a message, truncated to 60 bytes.
pub fn quote_excerpt(text: &[u8]) -> String {
    const MAX_BYTES: usize = 60;
    let ellipsis = if text.len() > MAX_BYTES { "..." } else { "" };
    format!("{:?}{ellipsis}", String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]))
}
