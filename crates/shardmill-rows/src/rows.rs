//! Rows in memory: the result of reading and the input to writing.

use std::ops::Range;
use std::sync::Arc;

use shardmill_core::{Array, Buffer, Dense, Matrix, Result};
use shardmill_matrix::layout::RowLayout;
use shardmill_matrix::reshape::{slice_rows, to_dense};

use crate::categories::Categories;
use crate::chunk::VerbatimField;
use crate::schema::{Names, RowField};

/// Consecutive rows of a data set. All parts and batches have the same columns and fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rows {
    /// The features. Sparse rows from text are sorted by index.
    pub x: Matrix,
    /// `f64`: a dense column for each label, or for `multilabel` a sparse 1 for each class.
    pub label: Option<Matrix>,
    /// One weight per row.
    pub weight: Option<Buffer<f64>>,
    /// One query id per row: `int64`, or `uint64` if some id needs it.
    pub qid: Option<Array>,
    /// The number of rows in each query.
    pub group: Option<Buffer<i64>>,
    /// `f64` initial scores, with a column for each output.
    pub base_margin: Option<Dense>,
    /// libffm's field of each entry.
    pub field: Option<Buffer<i32>>,
    /// The columns' names, if the file has a header.
    pub names: Option<Arc<Names>>,
    /// The vocabulary of each categorical column.
    pub categories: Arc<[Categories]>,
    /// Only a conversion from text to text has these.
    pub(crate) verbatim_fields: Vec<VerbatimField>,
}

impl Rows {
    /// Rows that have only features.
    pub fn new(x: Matrix) -> Self {
        Self {
            x,
            label: None,
            weight: None,
            qid: None,
            group: None,
            base_margin: None,
            field: None,
            names: None,
            categories: Arc::default(),
            verbatim_fields: Vec::new(),
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.x.shape().0
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The optional fields that are present.
    pub fn fields(&self) -> Vec<RowField> {
        RowField::select([
            self.label.is_some(),
            self.weight.is_some(),
            self.qid.is_some(),
            self.group.is_some(),
            self.base_margin.is_some(),
            self.field.is_some(),
        ])
    }

    /// Splits the rows between queries, into batches of about `max_elements` elements when dense.
    pub(crate) fn split_for_dense(
        self,
        max_elements: usize,
    ) -> impl Iterator<Item = Result<Self>> + Send {
        let rows_per_batch = (max_elements / self.x.shape().1.max(1)).max(1);
        let mut rows = 0..0;
        let mut queries = 0..0;
        std::iter::from_fn(move || {
            let min_end = self.len().min(rows.end + rows_per_batch);
            rows.start = rows.end;
            queries.start = queries.end;
            match &self.group {
                None => rows.end = min_end,
                Some(query_sizes) => {
                    while rows.end < min_end {
                        rows.end += query_sizes[queries.end] as usize;
                        queries.end += 1;
                    }
                }
            }
            (!rows.is_empty()).then(|| self.slice(rows.clone(), queries.clone()))
        })
    }

    fn slice(&self, rows: Range<usize>, queries: Range<usize>) -> Result<Self> {
        let slice_matrix = |matrix: &Matrix| slice_rows(matrix, rows.clone());
        let slice_dense = |dense: Dense| to_dense(&slice_matrix(&Matrix::Dense(dense))?);
        let entries = RowLayout::new(&self.x).value_range(&rows);
        Ok(Self {
            x: slice_matrix(&self.x)?,
            label: self.label.as_ref().map(slice_matrix).transpose()?,
            weight: self.weight.as_ref().map(|weights| weights.slice(rows.clone())),
            qid: self.qid.as_ref().map(|qids| qids.slice_rows(rows.clone())),
            group: self.group.as_ref().map(|sizes| sizes.slice(queries)),
            base_margin: self.base_margin.clone().map(slice_dense).transpose()?,
            field: self.field.as_ref().map(|fields| fields.slice(entries)),
            ..self.clone()
        })
    }
}
