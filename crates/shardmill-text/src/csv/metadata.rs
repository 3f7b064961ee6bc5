//! The columns of a delimited file, and how callers refer to them.

use std::fmt;

use serde::{Deserialize, Serialize};
use shardmill_core::hint::HintValue;
use shardmill_core::{Error, Result};
use unicode_normalization::UnicodeNormalization;

use super::fields::Dialect;

/// A reference to a column of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Column {
    /// Counted from 0, or from the end if negative.
    Index(i64),
    /// A name in the header. Letter case matters only if two names differ in nothing else.
    Name(String),
}

impl From<i64> for Column {
    fn from(index: i64) -> Self {
        Self::Index(index)
    }
}

impl From<&str> for Column {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<Column> for HintValue {
    fn from(column: Column) -> Self {
        match column {
            Column::Index(index) => Self::Integer(index),
            Column::Name(name) => Self::Text(name),
        }
    }
}

/// The index, or the quoted name.
impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HintValue::from(self.clone()).fmt(f)
    }
}

/// The form in which column names are compared if no name matches exactly: NFC and lowercase.
pub fn normalize_name(name: &str) -> String {
    name.nfc().flat_map(char::to_lowercase).collect()
}

/// What a tokenizer needs to know about a delimited file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvMetadata {
    /// The delimiter and the decimal separator.
    pub dialect: Dialect,
    /// One name for each column, if there is a header.
    pub names: Option<Vec<String>>,
    /// The number of fields in a row. A row may have further empty ones.
    pub column_count: usize,
    /// Whether the last column has no name and no value in the first lines, and so may be only a
    /// delimiter at the end of each line.
    pub may_have_trailing_delimiter: bool,
    /// Whether delimiters are followed by spaces.
    pub has_padded_fields: bool,
}

impl CsvMetadata {
    /// The index of `column`.
    ///
    /// # Errors
    /// A usage error if no column matches, or several do.
    pub fn find_column(&self, column: &Column) -> Result<usize> {
        const MAX_LISTED_NAMES: usize = 20;
        let column_count = self.column_count as i64;
        let name = match column {
            &Column::Index(index) if (-column_count..column_count).contains(&index) => {
                return Ok(index.rem_euclid(column_count) as usize);
            }
            Column::Index(index) => {
                return Err(Error::usage(format!(
                    "there is no column {index}: the file has {column_count}, counted from 0"
                )));
            }
            Column::Name(name) => name,
        };
        let names = self.names.as_deref().unwrap_or_default();
        let find_matches = |is_match: &dyn Fn(&str) -> bool| {
            Vec::from_iter((0..names.len()).filter(|&index| is_match(&names[index])))
        };
        let mut indices = find_matches(&|other| other == name);
        if indices.is_empty() {
            let normalized = normalize_name(name);
            indices = find_matches(&|other| normalize_name(other) == normalized);
        }
        let message = match indices[..] {
            [index] => return Ok(index),
            [] if self.names.is_none() => {
                format!("the file has no header, so choose column {name:?} by its index")
            }
            [] => {
                let listed = &names[..names.len().min(MAX_LISTED_NAMES)];
                let suffix = if names.len() > MAX_LISTED_NAMES { " and more" } else { "" };
                format!("there is no column {name:?}; the header has {listed:?}{suffix}")
            }
            _ => format!("columns {indices:?} are all named {name:?}; choose one by its index"),
        };
        Err(Error::usage(message))
    }

    /// How messages and hints refer to the column at `index`: by its name, if it has one.
    pub fn describe_column(&self, index: usize) -> Column {
        match self.names.as_ref().map(|names| &names[index]) {
            Some(name) if !name.is_empty() => Column::Name(name.clone()),
            _ => Column::Index(index as i64),
        }
    }
}
