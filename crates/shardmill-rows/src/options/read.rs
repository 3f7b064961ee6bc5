//! The one declaration of the read options.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use shardmill_core::{DType, Error, Result};
use shardmill_text::csv::{Column, CsvOptions};

use super::value::{IndexBase, OptionSpec, OptionType, OptionValue};
use crate::format::Format;
use crate::formats::text::template::Template;

/// Declares `ReadOptions` from lines of the form `name: Type`, or `name: bool = default`. The doc
/// comment is also the help text of Python and the command.
macro_rules! declare_read_options {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty $(= $default:literal)?,)+) => {
        /// How to read rows. An option that is `None` was not passed, and is inferred or has its
        /// default. Columns are selected by name, or by index from 0.
        ///
        /// It deserializes from a map of option names to [`OptionValue`]s.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(try_from = "BTreeMap<String, Option<OptionValue>>")]
        #[non_exhaustive]
        pub struct ReadOptions {
            $($(#[doc = $help])+ pub $name: Option<$type>,)+
            /// The columns, categories and dialect of a training set, which this data set adopts.
            /// See [`RowSource::to_template`](crate::RowSource::to_template).
            pub like: Option<Arc<Template>>,
        }

        impl ReadOptions {
            /// Every option but `like`.
            pub const SPECS: &[OptionSpec] = &[$(OptionSpec {
                name: stringify!($name),
                kind: <$type>::KIND,
                help: concat!($($help, "\n"),+),
                default_flag: declare_read_options!(@optional $($default)?),
            }),+];

            /// Sets the option `name`, and returns whether that changed a value that was passed.
            ///
            /// # Errors
            /// A usage error if there is no such option, or `value` is invalid for it.
            pub fn set(&mut self, name: &str, value: &OptionValue) -> Result<bool> {
                match name {
                    $(stringify!($name) => {
                        let previous = self.$name.replace(<$type>::from_value(name, value)?);
                        Ok(previous.is_some() && previous != self.$name)
                    })+
                    _ => Err(Error::usage(format!("{name:?} is not an option for reading rows"))),
                }
            }

            /// The names of the options that were passed with a value other than their default.
            pub fn list_effective(&self) -> Vec<&'static str> {
                let mut names = Vec::from_iter(self.like.as_ref().map(|_| "like"));
                $(
                    let default_flag = declare_read_options!(@optional $($default)?);
                    if self.$name.as_ref().is_some_and(|value| !value.is_default(default_flag)) {
                        names.push(stringify!($name));
                    }
                )+
                names
            }
        }
    };
    (@optional) => { None };
    (@optional $value:literal) => { Some($value) };
}

declare_read_options! {
    /// libsvm, libffm, csv or tsv, or the name of a matrix format. By default, from the suffix or
    /// the content.
    format: Format,
    /// The index of the first column in LibSVM text: 0 (the default), 1, or auto, which is 1 unless
    /// some row has index 0.
    index_base: IndexBase,
    /// The number of features. By default, what the largest index needs.
    num_features: u64,
    /// float32 or float64, to which the features are then rounded. By default, a type in which no
    /// integer is rounded.
    dtype: DType,
    /// Whether LibSVM labels are lists of classes, such as 0,3.
    multilabel: bool = false,
    /// Whether LibSVM lines start with a label. By default, inferred.
    has_label: bool,
    /// The CSV column or columns of labels. By default, there is no label.
    label_column: Vec<Column>,
    /// The CSV column of weights.
    weight_column: Column,
    /// The CSV column of query ids.
    qid_column: Column,
    /// The CSV columns that are features, in order. By default, all that have no other role.
    use_columns: Vec<Column>,
    /// CSV columns to exclude.
    drop_columns: Vec<Column>,
    /// CSV columns whose values become codes, in the sorted order of the values.
    categorical_columns: Vec<Column>,
    /// One character, or tab. A space stands for any run of spaces and tabs. By default, inferred.
    delimiter: u8,
    /// The decimal separator: a point or a comma. By default, inferred.
    decimal: u8,
    /// Whether a line of column names precedes the rows. By default, inferred.
    header: bool,
    /// The number of lines to skip at the start of each file, before any header. By default, any
    /// title is skipped.
    skip_lines: u64,
    /// Whether a CSV line of only delimiters is skipped, or is a row of missing values. By default,
    /// it is an error.
    skip_empty_rows: bool,
    /// Whether to read each file's .group, .weight and similar sidecars. By default, they are read.
    sidecars: bool = true,
}

impl TryFrom<BTreeMap<String, Option<OptionValue>>> for ReadOptions {
    type Error = Error;

    fn try_from(values: BTreeMap<String, Option<OptionValue>>) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in values {
            value.map(|value| options.set(&name, &value)).transpose()?;
        }
        Ok(options)
    }
}

impl ReadOptions {
    /// The options that describe a dialect.
    pub fn to_csv_options(&self) -> CsvOptions {
        CsvOptions {
            delimiter: self.delimiter,
            decimal: self.decimal,
            header: self.header,
            skip_lines: self.skip_lines.map(|count| count as usize),
            empty_is_zero: false,
        }
    }

    /// Every column that the options refer to.
    pub(crate) fn iter_columns(&self) -> impl Iterator<Item = &Column> {
        let lists =
            [&self.label_column, &self.drop_columns, &self.categorical_columns, &self.use_columns];
        lists.into_iter().flatten().flatten().chain(&self.weight_column).chain(&self.qid_column)
    }

    /// Rejects values and combinations that are invalid for every data set.
    pub(crate) fn validate(&self) -> Result<()> {
        let message = if !matches!(self.dtype, None | Some(DType::F32 | DType::F64)) {
            "dtype must be float32 or float64"
        } else if self.multilabel == Some(true) && self.has_label == Some(false) {
            "multilabel contradicts has_label, which says that there is no label"
        } else if self.num_features.is_some_and(|count| count > i64::MAX as u64) {
            "num_features must be below 2^63"
        } else if !matches!(self.decimal, None | Some(b'.' | b',')) {
            "decimal must be \".\" or \",\""
        } else {
            return Ok(());
        };
        Err(Error::usage(message))
    }
}

/// The defaults with which a source is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OpenMode {
    /// Text is `F32` unless that would round an integer.
    #[default]
    Training,
    /// Text is `F64`.
    Exact,
    /// Like `Exact`, and a SystemDS `.mtd` file determines the format.
    Matrix,
    /// Like `Training`, and columns of strings are categorical without being declared so.
    Summary,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_options(json: &str) -> Result<ReadOptions, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    #[test]
    fn passed_default_is_distinguishable_from_an_omitted_option() {
        let options =
            parse_options(r#"{"sidecars": true, "header": false, "dtype": null}"#).unwrap();
        assert_eq!((options.sidecars, options.multilabel), (Some(true), None));
        assert_eq!(options.list_effective(), ["header"]);
    }

    #[test]
    fn invalid_value_is_an_error_that_names_the_option() {
        let error = parse_options(r#"{"skip_lines": -1}"#).unwrap_err();
        assert!(error.starts_with("skip_lines must be an integer from 0"), "{error}");
        assert!(parse_options(r#"{"sep": ","}"#).unwrap_err().contains("not an option"));
    }

    #[test]
    fn text_converts_by_the_kind_of_its_option() {
        let mut options = ReadOptions::default();
        for (name, text) in [("drop_columns", "id,-1"), ("header", "TRUE"), ("delimiter", "tab")] {
            let spec = ReadOptions::SPECS.iter().find(|spec| spec.name == name).unwrap();
            options.set(name, &spec.parse_text(text)).unwrap();
        }
        assert_eq!(options.drop_columns.unwrap(), ["id".into(), Column::Index(-1)]);
        assert_eq!((options.header, options.delimiter), (Some(true), Some(b'\t')));
    }
}
