//! A row source as bytes. Users store these with a model, as the `like` of later data, so every
//! released format version stays readable.

use std::sync::Arc;

use serde::Deserialize;
use shardmill_core::{DType, Error, Result, wire};
use shardmill_text::TextFile;
use shardmill_text::csv::{Column, CsvMetadata, CsvOptions, Dialect};

use crate::categories::{Categories, OutputColumn};
use crate::formats::csv::schema::{ColumnProjection, CsvSchema};
use crate::formats::libsvm::LibsvmSyntax;
use crate::formats::text::{LineSyntax, PartialSchema, RowSyntax, TextSettings, TextSource};
use crate::ranking::{Checkpoint, FileIndex, Ranking, SidecarKinds, Sidecars};
use crate::source::RowSource;

/// Version 1 has no header. It starts with the number of files, which is never 0.
const HEADER_MARKER: u8 = 0;
const FORMAT_VERSION: u8 = 2;

impl RowSource {
    /// Serializes the source.
    ///
    /// # Errors
    /// If it reads a pipe.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        wire::encode(&(HEADER_MARKER, FORMAT_VERSION, self))
    }

    /// Restores a source that this or any earlier release serialized.
    ///
    /// # Errors
    /// If `bytes` is malformed, or comes from a later release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [HEADER_MARKER, FORMAT_VERSION, body @ ..] => wire::decode(body),
            [HEADER_MARKER, version, ..] => Err(Error::data(format!(
                "the stored row source has format version {version}, but this release reads versions up to {FORMAT_VERSION}"
            ))),
            _ => wire::decode::<SourceV1>(bytes)?.migrate(),
        }
    }
}

// The encoding is positional, and these types fix the fields of version 1. They contain current
// types whose fields have not changed; a change to one of those needs a copy here first.

#[derive(Deserialize)]
struct SourceV1 {
    files: Arc<[TextFile]>,
    file_indices: Vec<FileIndexV1>,
    options: OptionsV1,
    line_syntax: LineSyntaxV1,
    sidecar_kinds: SidecarKinds,
    is_observed: bool,
    schema: SchemaV1,
    is_scanned: bool,
}

#[derive(Deserialize)]
struct FileIndexV1 {
    sidecars: Sidecars,
    has_query_weights: bool,
    continues_query: bool,
    checkpoints: Vec<Checkpoint>,
}

#[derive(Deserialize)]
struct OptionsV1 {
    /// The index of an enum variant, as is the next field.
    _format: Option<u32>,
    _index_base: u32,
    num_features: Option<u64>,
    dtype: DType,
    multilabel: bool,
    label_columns: Vec<Column>,
    weight_column: Option<Column>,
    qid_column: Option<Column>,
    use_columns: Option<Vec<Column>>,
    drop_columns: Vec<Column>,
    categorical_columns: Vec<Column>,
    csv: CsvOptions,
    sidecars: bool,
}

#[derive(Deserialize)]
enum LineSyntaxV1 {
    Libsvm { has_fields: bool, is_multilabel: bool, has_weights: bool, has_qid: bool },
    Csv(Box<CsvSchemaV1>),
}

#[derive(Deserialize)]
struct CsvSchemaV1 {
    dialect: Dialect,
    names: Option<Vec<String>>,
    column_count: usize,
    _is_header_ambiguous: bool,
    _string_columns: Vec<(usize, String, u64)>,
    may_have_trailing_delimiter: bool,
    has_padded_fields: bool,
    features: Vec<usize>,
    labels: Vec<usize>,
    weight: Option<usize>,
    qid: Option<usize>,
    categorical: Vec<(usize, OutputColumn)>,
}

#[derive(Deserialize)]
struct SchemaV1 {
    index_base: Option<u8>,
    feature_count: Option<u64>,
    class_count: Option<u64>,
    categories: Option<Arc<[Categories]>>,
    has_unsigned_qids: bool,
}

impl SourceV1 {
    fn migrate(self) -> Result<RowSource> {
        let SchemaV1 { index_base, feature_count, class_count, categories, has_unsigned_qids } =
            self.schema;
        let dtype = Some(self.options.dtype);
        let schema = PartialSchema {
            index_base,
            feature_count,
            class_count,
            categories,
            has_unsigned_qids,
            dtype,
        };
        let Some(first_file) = self.files.first().filter(|_| schema.is_complete()) else {
            return Err(Error::data("the stored row source has no files or no resolved schema"));
        };
        let syntax = RowSyntax {
            line: self.line_syntax.migrate(),
            sidecars: self.sidecar_kinds,
            is_observed: self.is_observed,
        };
        let (sidecars, file_indices): (Vec<_>, Vec<_>) =
            self.file_indices.into_iter().map(FileIndexV1::migrate).unzip();
        let mut ranking = Ranking::new(syntax.line.has_qid(), syntax.sidecars, sidecars);
        if let Some(ranking) = ranking.as_mut().filter(|_| self.is_scanned) {
            ranking.index = Some(file_indices.into());
        }
        let schema = schema.to_provisional(&syntax);
        let location = first_file.location().clone();
        let settings = self.options.migrate();
        let source = TextSource { location, files: self.files, settings, syntax, ranking };
        Ok(RowSource::from_text(source, schema))
    }
}

impl FileIndexV1 {
    fn migrate(self) -> (Sidecars, FileIndex) {
        let Self { sidecars, has_query_weights, continues_query, checkpoints } = self;
        (sidecars, FileIndex { has_query_weights, continues_query, checkpoints })
    }
}

impl OptionsV1 {
    fn migrate(self) -> TextSettings {
        let use_columns = self.use_columns.unwrap_or_default();
        let lists = [self.label_columns, self.drop_columns, self.categorical_columns, use_columns];
        let columns = lists.into_iter().flatten().chain(self.weight_column).chain(self.qid_column);
        TextSettings {
            csv: self.csv,
            columns: columns.collect(),
            // Any model that belongs to this source was trained on this type.
            dtype: Some(self.dtype),
            num_features: self.num_features,
            multilabel: Some(self.multilabel),
            sidecars: Some(self.sidecars),
            is_index_base_passed: true,
            ..TextSettings::default()
        }
    }
}

impl LineSyntaxV1 {
    fn migrate(self) -> LineSyntax {
        match self {
            Self::Libsvm { has_fields, is_multilabel, has_weights, has_qid } => {
                let is_unlabeled = false;
                LineSyntax::Libsvm(LibsvmSyntax {
                    has_fields,
                    is_multilabel,
                    has_weights,
                    has_qid,
                    is_unlabeled,
                })
            }
            Self::Csv(stored) => {
                let metadata = CsvMetadata {
                    dialect: stored.dialect,
                    names: stored.names,
                    column_count: stored.column_count,
                    may_have_trailing_delimiter: stored.may_have_trailing_delimiter,
                    has_padded_fields: stored.has_padded_fields,
                };
                let projection = ColumnProjection {
                    features: stored.features,
                    labels: stored.labels,
                    weight: stored.weight,
                    qid: stored.qid,
                    categorical: stored.categorical,
                    timestamps: Vec::new(),
                };
                LineSyntax::Csv(Arc::new(CsvSchema { metadata, projection }))
            }
        }
    }
}
