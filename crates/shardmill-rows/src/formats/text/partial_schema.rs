//! A schema of which the first lines and the options determine only a part.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Hint, Result};

use super::syntax::RowSyntax;
use crate::categories::Categories;
use crate::chunk::ValueBounds;
use crate::schema::Schema;

/// The parts of a [`Schema`] that may depend on every row. A parser enforces what is known, and
/// what is `None` is resolved from the rows that it has parsed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartialSchema {
    pub index_base: Option<u8>,
    pub feature_count: Option<u64>,
    pub class_count: Option<u64>,
    pub categories: Option<Arc<[Categories]>>,
    pub has_unsigned_qids: bool,
    pub dtype: Option<DType>,
}

impl PartialSchema {
    pub fn is_complete(&self) -> bool {
        self.index_base.is_some()
            && self.feature_count.is_some()
            && self.class_count.is_some()
            && self.categories.is_some()
            && self.dtype.is_some()
    }

    /// Resolves what is unknown from rows that were parsed with this schema.
    pub fn resolve(
        &self,
        bounds: ValueBounds,
        get_categories: impl FnOnce() -> Vec<Categories>,
    ) -> Result<Self> {
        let is_one_based = !bounds.has_index_zero && bounds.feature_count > 0;
        let index_base = self.index_base.unwrap_or(is_one_based.into());
        // A parser that does not know the base counts from 0.
        let needed_count =
            bounds.feature_count - u64::from(index_base - self.index_base.unwrap_or(0));
        if let Some(count) = self.feature_count.filter(|&count| needed_count > count) {
            let message =
                format!("the indices run from 0 to {count}, which is beyond {count} features");
            return Err(
                Error::data(message).with_hint(Hint::set("num_features", needed_count as i64))
            );
        }
        if bounds.has_negative_qid && bounds.has_qid_above_i64 {
            return Err(Error::data(
                "some qids are negative and some are 2^63 or more, which no 64-bit type can hold",
            ));
        }
        Ok(Self {
            index_base: Some(index_base),
            feature_count: self.feature_count.or(Some(needed_count)),
            class_count: self.class_count.or(Some(bounds.class_count)),
            categories: Some(self.categories.clone().unwrap_or_else(|| get_categories().into())),
            has_unsigned_qids: self.has_unsigned_qids || bounds.has_qid_above_i64,
            dtype: self.dtype,
        })
    }

    /// The schema, with 0 or empty for what is unknown.
    pub fn to_provisional(&self, syntax: &RowSyntax) -> Schema {
        let csv = syntax.line.as_csv();
        Schema {
            feature_count: self.feature_count.unwrap_or(0) as usize,
            dtype: self.dtype.unwrap_or(DType::F32),
            is_sparse: csv.is_none(),
            fields: syntax.list_fields(),
            names: csv.and_then(|csv| csv.to_names()).map(Arc::new),
            categories: self.categories.clone().unwrap_or_default(),
            index_base: self.index_base.filter(|_| csv.is_none()),
            class_count: self.class_count.unwrap_or(0),
            has_unsigned_qids: self.has_unsigned_qids,
        }
    }
}

impl From<&Schema> for PartialSchema {
    fn from(schema: &Schema) -> Self {
        Self {
            index_base: Some(schema.index_base.unwrap_or(0)),
            feature_count: Some(schema.feature_count as u64),
            class_count: Some(schema.class_count),
            categories: Some(schema.categories.clone()),
            has_unsigned_qids: schema.has_unsigned_qids,
            dtype: Some(schema.dtype),
        }
    }
}
