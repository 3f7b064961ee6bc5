//! What the caller specifies about a delimited file.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

/// The specified parts of a dialect. What is `None` is inferred.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvOptions {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// `.` or `,`.
    pub decimal: Option<u8>,
    /// Whether a line of column names precedes the rows.
    pub header: Option<bool>,
    /// The number of lines to skip at the start of each file, before any header.
    pub skip_lines: Option<usize>,
    /// Whether an empty field is 0 instead of missing, as in SystemDS's sparse CSV.
    pub empty_is_zero: bool,
}

/// Parses a delimiter or a decimal separator. `\t` and `tab` mean a tab.
///
/// # Errors
/// If `text` is not one ASCII punctuation or whitespace character.
pub fn parse_separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Error::usage(format!(
            "a delimiter or decimal separator must be one ASCII punctuation or whitespace character, not {text:?}"
        ))),
    }
}
