//! What every row of a text source has.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::categories::OutputColumn;
use crate::format::Format;
use crate::formats::csv::schema::CsvSchema;
use crate::formats::libsvm::LibsvmSyntax;
use crate::ranking::SidecarKinds;
use crate::schema::RowField;

/// What every line has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineSyntax {
    Libsvm(LibsvmSyntax),
    Csv(Arc<CsvSchema>),
}

impl LineSyntax {
    pub fn as_libsvm(&self) -> Option<LibsvmSyntax> {
        if let Self::Libsvm(syntax) = *self { Some(syntax) } else { None }
    }

    pub fn as_csv(&self) -> Option<&Arc<CsvSchema>> {
        if let Self::Csv(schema) = self { Some(schema) } else { None }
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Libsvm(syntax) if syntax.has_fields => Format::LibFfm,
            Self::Libsvm(_) => Format::LibSvm,
            Self::Csv(schema) if schema.metadata.dialect.delimiter == b'\t' => Format::Tsv,
            Self::Csv(_) => Format::Csv,
        }
    }

    pub fn has_qid(&self) -> bool {
        match self {
            Self::Libsvm(syntax) => syntax.has_qid,
            Self::Csv(schema) => schema.projection.qid.is_some(),
        }
    }

    pub fn has_weights(&self) -> bool {
        match self {
            Self::Libsvm(syntax) => syntax.has_weights,
            Self::Csv(schema) => schema.projection.weight.is_some(),
        }
    }

    /// The number of dense label columns. Multilabel rows have none.
    pub fn label_count(&self) -> usize {
        match self {
            Self::Libsvm(syntax) => usize::from(!syntax.is_multilabel && !syntax.is_unlabeled),
            Self::Csv(schema) => schema.projection.labels.len(),
        }
    }

    /// Where the codes of each categorical column are stored.
    pub fn list_categorical_columns(&self) -> Vec<OutputColumn> {
        let columns = self.as_csv().into_iter().flat_map(|schema| &schema.projection.categorical);
        columns.map(|&(_, output)| output).collect()
    }
}

/// What every row has, from its line and from the sidecars.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowSyntax {
    pub line: LineSyntax,
    pub sidecars: SidecarKinds,
    /// Whether this was inferred from a row, and is not only what the options imply.
    pub is_observed: bool,
}

impl RowSyntax {
    pub fn has_queries(&self) -> bool {
        self.line.has_qid() || self.sidecars.has_groups
    }

    pub fn has_weights(&self) -> bool {
        self.line.has_weights() || self.sidecars.has_weights
    }

    pub fn list_fields(&self) -> Vec<RowField> {
        let libsvm = self.line.as_libsvm().unwrap_or_default();
        RowField::select([
            libsvm.is_multilabel || self.line.label_count() > 0,
            self.has_weights(),
            self.line.has_qid(),
            self.has_queries(),
            self.sidecars.margin_count > 0,
            libsvm.has_fields,
        ])
    }

    /// Whether both give the same columns and fields, even if their dialects differ.
    pub fn is_compatible_with(&self, other: &Self) -> bool {
        self.sidecars == other.sidecars
            && match (&self.line, &other.line) {
                (LineSyntax::Csv(first), LineSyntax::Csv(second)) => {
                    first.projection == second.projection && first.to_names() == second.to_names()
                }
                (first, second) => first == second,
            }
    }
}
