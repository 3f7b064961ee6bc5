//! What all rows of a data set have in common.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_core::DType;

use crate::categories::Categories;

/// The resolved structure of a data set. Every part and batch conforms to it, and a row that does
/// not is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The number of columns of `x`.
    pub feature_count: usize,
    /// The type of `x`: `F32` or `F64`. If it was inferred as `F32` from a sample, a read of the
    /// full data set widens it where a later number needs `F64`.
    pub dtype: DType,
    /// Whether `x` is sparse.
    pub is_sparse: bool,
    /// The optional fields that the rows have.
    pub fields: Vec<RowField>,
    /// The column names, if the data set has a header.
    pub names: Option<Arc<Names>>,
    /// The vocabulary of each categorical column.
    pub categories: Arc<[Categories]>,
    /// For LibSVM and libffm, the index of the first column.
    pub index_base: Option<u8>,
    /// For multilabel rows, the number of classes; otherwise 0.
    pub class_count: u64,
    /// Whether query ids are `u64` instead of `i64`.
    pub has_unsigned_qids: bool,
}

impl Schema {
    /// The schema of a matrix without labels or names.
    pub(crate) fn for_matrix(feature_count: usize, dtype: DType, is_sparse: bool) -> Self {
        Self {
            feature_count,
            dtype,
            is_sparse,
            fields: Vec::new(),
            names: None,
            categories: Arc::default(),
            index_base: None,
            class_count: 0,
            has_unsigned_qids: false,
        }
    }
}

/// An optional field of [`Rows`](crate::Rows). It displays as that field's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RowField {
    /// `label`
    Label,
    /// `weight`
    Weight,
    /// `qid`
    Qid,
    /// `group`
    Group,
    /// `base_margin`
    BaseMargin,
    /// `field`
    Field,
}

impl RowField {
    /// The fields whose flag is set, given one flag for each in the order of declaration.
    pub(crate) fn select(is_present: [bool; 6]) -> Vec<Self> {
        let fields =
            [Self::Label, Self::Weight, Self::Qid, Self::Group, Self::BaseMargin, Self::Field];
        fields.into_iter().filter(|&field| is_present[field as usize]).collect()
    }
}

impl fmt::Display for RowField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["label", "weight", "qid", "group", "base_margin", "field"][*self as usize])
    }
}

/// The names of the columns that were read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    /// One for each column of `x`.
    pub features: Vec<String>,
    /// One for each column of `label`.
    pub labels: Vec<String>,
    /// The name of the weight column.
    pub weight: Option<String>,
    /// The name of the query id column.
    pub qid: Option<String>,
}
