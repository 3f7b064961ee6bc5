//! The values of options in a form that every interface can produce.

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Result};
use shardmill_text::csv::{Column, parse_separator};

use crate::format::Format;

/// The index of the first column in LibSVM text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexBase {
    /// Indices are column numbers, as in XGBoost and LightGBM.
    Zero,
    /// As in LIBSVM and Spark.
    One,
    /// 1, unless some row of the data set has index 0.
    Auto,
}

/// The value of an option, before it is validated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OptionValue {
    /// A flag.
    Bool(bool),
    /// A count or a column index.
    Integer(i64),
    /// A keyword or a column name.
    Text(String),
    /// Columns.
    List(Vec<OptionValue>),
}

/// What an option accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OptionKind {
    /// True or false.
    Flag,
    /// A non-negative integer.
    Count,
    /// A keyword or a character.
    Text,
    /// The name of a floating-point type.
    Dtype,
    /// A column name or index.
    Column,
    /// A list of those.
    Columns,
}

/// The declaration of one option.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct OptionSpec {
    /// The name in Rust and Python.
    pub name: &'static str,
    /// What it accepts.
    pub kind: OptionKind,
    /// Its description, in lines that start with a space.
    pub help: &'static str,
    /// The value of a flag that has the same effect as omitting it, if there is one.
    pub default_flag: Option<bool>,
}

impl OptionSpec {
    /// Converts the text of a command-line flag or a Spark option. Lists are comma-separated. Text
    /// that does not suit the option remains text, which setting the option rejects.
    pub fn parse_text(&self, text: &str) -> OptionValue {
        let as_text = |text: &str| OptionValue::Text(text.into());
        let as_integer = |text: &str| text.parse().map_or(as_text(text), OptionValue::Integer);
        match self.kind {
            OptionKind::Flag => {
                text.to_lowercase().parse().map_or(as_text(text), OptionValue::Bool)
            }
            OptionKind::Count | OptionKind::Column => as_integer(text),
            OptionKind::Columns => OptionValue::List(text.split(',').map(as_integer).collect()),
            OptionKind::Text | OptionKind::Dtype => as_text(text),
        }
    }
}

/// A type that an option can have.
pub trait OptionType: Sized {
    const KIND: OptionKind;
    /// Completes "must be" in an error.
    const EXPECTED: &str;

    /// `None` for a value of the wrong kind.
    fn convert(value: &OptionValue) -> Option<Result<Self>>;

    /// Whether passing this value has the same effect as omitting the option.
    fn is_default(&self, _default_flag: Option<bool>) -> bool {
        false
    }

    fn from_value(name: &str, value: &OptionValue) -> Result<Self> {
        Self::convert(value).unwrap_or_else(|| {
            let found = serde_json::to_string(value).unwrap_or_default();
            Err(Error::usage(format!("{name} must be {}, not {found}", Self::EXPECTED)))
        })
    }
}

impl OptionType for bool {
    const KIND: OptionKind = OptionKind::Flag;
    const EXPECTED: &str = "true or false";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let &OptionValue::Bool(flag) = value else { return None };
        Some(Ok(flag))
    }

    fn is_default(&self, default_flag: Option<bool>) -> bool {
        Some(*self) == default_flag
    }
}

impl OptionType for u64 {
    const KIND: OptionKind = OptionKind::Count;
    const EXPECTED: &str = "an integer from 0 to 2^63 - 1";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let &OptionValue::Integer(count) = value else { return None };
        count.try_into().ok().map(Ok)
    }
}

/// A delimiter or a decimal separator.
impl OptionType for u8 {
    const KIND: OptionKind = OptionKind::Text;
    const EXPECTED: &str = "one character";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let OptionValue::Text(text) = value else { return None };
        Some(parse_separator(text))
    }
}

impl OptionType for Format {
    const KIND: OptionKind = OptionKind::Text;
    const EXPECTED: &str = "the name of a format";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let OptionValue::Text(name) = value else { return None };
        Some(name.parse())
    }
}

impl OptionType for IndexBase {
    const KIND: OptionKind = OptionKind::Text;
    const EXPECTED: &str = "0, 1 or \"auto\"";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let OptionValue::Text(text) = value else { return None };
        let choices = [("0", Self::Zero), ("1", Self::One), ("auto", Self::Auto)];
        choices.into_iter().find(|(name, _)| name == text).map(|(_, base)| Ok(base))
    }
}

impl OptionType for DType {
    const KIND: OptionKind = OptionKind::Dtype;
    const EXPECTED: &str = "float32 or float64";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let OptionValue::Text(name) = value else { return None };
        [Self::F32, Self::F64].into_iter().find(|dtype| dtype.name() == name).map(Ok)
    }
}

impl OptionType for Column {
    const KIND: OptionKind = OptionKind::Column;
    const EXPECTED: &str = "a column name or index";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        match value {
            &OptionValue::Integer(index) => Some(Ok(Self::Index(index))),
            OptionValue::Text(name) => Some(Ok(Self::Name(name.clone()))),
            _ => None,
        }
    }
}

impl OptionType for Vec<Column> {
    const KIND: OptionKind = OptionKind::Columns;
    const EXPECTED: &str = "a list of column names or indices";

    fn convert(value: &OptionValue) -> Option<Result<Self>> {
        let OptionValue::List(columns) = value else { return None };
        columns.iter().map(Column::convert).collect()
    }

    fn is_default(&self, _: Option<bool>) -> bool {
        self.is_empty()
    }
}
