//! The role and the type of each column of a table.

use serde::{Deserialize, Serialize};
use shardmill_core::hint::HintValue;
use shardmill_core::{Error, Hint};
use shardmill_text::csv::CsvMetadata;
use shardmill_text::quote_excerpt;

use crate::categories::OutputColumn;
use crate::schema::Names;

/// The indices of the file's columns that are read, in the order of the output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnProjection {
    pub features: Vec<usize>,
    pub labels: Vec<usize>,
    pub weight: Option<usize>,
    pub qid: Option<usize>,
    pub categorical: Vec<(usize, OutputColumn)>,
    pub timestamps: Vec<(usize, OutputColumn)>,
}

impl ColumnProjection {
    pub fn has_timestamp_feature(&self) -> bool {
        self.timestamps.iter().any(|(_, output)| matches!(output, OutputColumn::Feature(_)))
    }

    /// Pairs each of `columns` that is a feature or a label with its output column.
    pub fn find_outputs(&self, columns: &[usize]) -> Vec<(usize, OutputColumn)> {
        let features = self.features.iter().copied().zip((0..).map(OutputColumn::Feature));
        let labels = self.labels.iter().copied().zip((0..).map(OutputColumn::Label));
        features.chain(labels).filter(|(column, _)| columns.contains(column)).collect()
    }
}

/// A table's dialect and the use of its columns. The parser applies it strictly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvSchema {
    pub metadata: CsvMetadata,
    pub projection: ColumnProjection,
}

impl CsvSchema {
    /// For each column, whether its fields are parsed as numbers. There is at least one.
    pub fn find_numeric_columns(&self) -> Vec<bool> {
        let ColumnProjection { features, labels, weight, qid, categorical, timestamps } =
            &self.projection;
        let mut is_numeric = vec![false; self.metadata.column_count.max(1)];
        for &column in features.iter().chain(labels).chain(weight).chain(qid) {
            is_numeric[column] = true;
        }
        for &(column, _) in categorical.iter().chain(timestamps) {
            is_numeric[column] = false;
        }
        is_numeric
    }

    /// Whether every column is read.
    pub fn uses_all_columns(&self) -> bool {
        let mut is_used = self.find_numeric_columns();
        for &(column, _) in self.projection.categorical.iter().chain(&self.projection.timestamps) {
            is_used[column] = true;
        }
        !is_used[..self.metadata.column_count].contains(&false)
    }

    /// `None` without a header.
    pub fn to_names(&self) -> Option<Names> {
        let names = self.metadata.names.as_ref()?;
        let get_name = |&column: &usize| names.get(column).cloned();
        Some(Names {
            features: self.projection.features.iter().filter_map(get_name).collect(),
            labels: self.projection.labels.iter().filter_map(get_name).collect(),
            weight: self.projection.weight.as_ref().and_then(get_name),
            qid: self.projection.qid.as_ref().and_then(get_name),
        })
    }

    /// The error for a string in the first of the numeric `columns`. Its advice covers all of them.
    pub fn create_non_numeric_error(&self, columns: &[usize], string: &[u8]) -> Error {
        const UNITS: [char; 5] = ['$', '€', '£', '¥', '%'];
        let message = format!(
            "expected a number in column {}, found {}",
            self.metadata.describe_column(columns[0]),
            quote_excerpt(string)
        );
        // Categories would be the wrong advice: their codes put $12.50 below $3.00.
        let string = String::from_utf8_lossy(string);
        let amount =
            string.trim_matches(|character| character == ' ' || UNITS.contains(&character));
        if string.contains(UNITS) && amount.replace(',', "").parse::<f64>().is_ok() {
            return Error::data(message + "; save the column without its currency or percent sign");
        }
        let describe = |&column: &usize| HintValue::from(self.metadata.describe_column(column));
        let columns = Vec::from_iter(columns.iter().map(describe));
        Error::data(message).with_hints([
            Hint::set("categorical_columns", columns.clone())
                .explain("to convert strings to codes"),
            Hint::set("drop_columns", columns).explain("to exclude them"),
        ])
    }
}
