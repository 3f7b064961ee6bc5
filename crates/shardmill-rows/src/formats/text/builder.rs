//! Concatenates chunks into one batch of rows.

use std::ops::{Range, SubAssign};
use std::sync::Arc;

use shardmill_core::memory::PrefaultRange;
use shardmill_core::{Csr, Dense, Float, Matrix, Result, threads};

use super::category_codes::{CategoryCodes, CodeMappings};
use super::growth::{GrowthFactor, finish_buffer, finish_structure};
use super::partial_schema::PartialSchema;
use super::syntax::RowSyntax;
use crate::categories::OutputColumn;
use crate::chunk::{Chunk, IndexVec, ValueBounds, VerbatimField};
use crate::ranking::QueryBuilder;
use crate::rows::Rows;

/// How many values each row has in each dense array.
#[derive(Clone, Copy)]
struct RowShape {
    /// `None` for sparse rows.
    feature_count: Option<usize>,
    label_count: usize,
    weight_count: usize,
    margin_count: usize,
    is_multilabel: bool,
    has_fields: bool,
}

pub struct BatchBuilder<'a, F> {
    syntax: &'a RowSyntax,
    schema: &'a PartialSchema,
    shape: RowShape,
    max_bytes: usize,
    bytes_per_row: usize,
    bytes_per_entry: usize,
    array_bytes: usize,
    text_bytes: f64,
    row_count: usize,
    values: Vec<F>,
    offsets: IndexVec,
    indices: IndexVec,
    fields: Vec<i32>,
    labels: Vec<f64>,
    class_offsets: IndexVec,
    classes: Vec<i32>,
    weights: Vec<f64>,
    margins: Vec<f64>,
    queries: QueryBuilder,
    category_codes: CategoryCodes,
    verbatim_fields: Vec<VerbatimField>,
    bounds: ValueBounds,
    /// For `values` and `indices`.
    pub prefault_ranges: [PrefaultRange; 2],
}

impl<'a, F: Float> BatchBuilder<'a, F> {
    /// Starts a batch that ends once its arrays take `max_bytes`.
    pub fn new(syntax: &'a RowSyntax, schema: &'a PartialSchema, max_bytes: usize) -> Self {
        let libsvm = syntax.line.as_libsvm().unwrap_or_default();
        let shape = RowShape {
            feature_count: syntax.line.as_csv().map(|csv| csv.projection.features.len()),
            label_count: syntax.line.label_count(),
            weight_count: syntax.has_weights().into(),
            margin_count: syntax.sidecars.margin_count,
            is_multilabel: libsvm.is_multilabel,
            has_fields: libsvm.has_fields,
        };
        let index_bytes = if schema.feature_count > Some(i32::MAX as u64) { 8 } else { 4 };
        let feature_bytes = shape.feature_count.map_or(index_bytes, |count| count * size_of::<F>());
        let qid_count = usize::from(syntax.line.has_qid());
        let other_bytes =
            8 * (shape.label_count + shape.weight_count + shape.margin_count + qid_count);
        Self {
            syntax,
            schema,
            shape,
            max_bytes,
            bytes_per_row: (feature_bytes + other_bytes).max(1),
            bytes_per_entry: size_of::<F>() + index_bytes + 4 * usize::from(shape.has_fields),
            array_bytes: 0,
            text_bytes: 0.0,
            row_count: 0,
            values: Vec::new(),
            offsets: IndexVec::Narrow(vec![0]),
            indices: IndexVec::default(),
            fields: Vec::new(),
            labels: Vec::new(),
            class_offsets: IndexVec::Narrow(vec![0]),
            classes: Vec::new(),
            weights: Vec::new(),
            margins: Vec::new(),
            queries: QueryBuilder::default(),
            category_codes: CategoryCodes::new(syntax.line.list_categorical_columns()),
            verbatim_fields: Vec::new(),
            bounds: ValueBounds::default(),
            prefault_ranges: Default::default(),
        }
    }

    /// Appends the rows of `chunk`, from `first_row`, that belong to this batch, and returns the
    /// index after them. `remaining_bytes` estimates the text after the chunk.
    pub fn consume(
        &mut self,
        chunk: &Chunk<F>,
        first_row: usize,
        remaining_bytes: Option<u64>,
    ) -> Result<usize> {
        self.bounds.merge(chunk.bounds);
        let rows = first_row..self.find_batch_end(chunk, first_row);
        if rows.is_empty() {
            return Ok(rows.end);
        }
        self.array_bytes += self.count_array_bytes(chunk, rows.clone());
        let text_per_row = chunk.text_bytes as f64 / chunk.row_count as f64;
        self.text_bytes += text_per_row * rows.len() as f64;
        let growth_to_end = remaining_bytes.map_or(2.0, |bytes| {
            let unconsumed_bytes = text_per_row * (chunk.row_count - rows.end) as f64;
            1.0 + (bytes as f64 + unconsumed_bytes) / self.text_bytes
        });
        let growth = growth_to_end.min(self.max_bytes as f64 / self.array_bytes as f64);
        self.append(
            chunk,
            rows.clone(),
            GrowthFactor(if growth > 1.0 { growth * 1.02 } else { 1.0 }),
        )?;
        Ok(rows.end)
    }

    fn count_array_bytes(&self, chunk: &Chunk<F>, rows: Range<usize>) -> usize {
        let entry_count = match self.shape.feature_count {
            Some(_) => 0,
            None => chunk.offsets[rows.end] - chunk.offsets[rows.start],
        };
        rows.len() * self.bytes_per_row + entry_count as usize * self.bytes_per_entry
    }

    fn find_batch_end(&self, chunk: &Chunk<F>, first_row: usize) -> usize {
        let mut candidates = first_row..chunk.row_count;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            if self.array_bytes + self.count_array_bytes(chunk, first_row..middle) < self.max_bytes
            {
                candidates.start = middle + 1;
            } else {
                candidates.end = middle;
            }
        }
        self.queries.find_batch_end(chunk, candidates.start)
    }

    fn append(&mut self, chunk: &Chunk<F>, rows: Range<usize>, growth: GrowthFactor) -> Result<()> {
        let shape = self.shape;
        let get_dense_range = |per_row: usize| rows.start * per_row..rows.end * per_row;
        let get_sparse_range =
            |offsets: &[u32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
        let entries =
            shape.feature_count.map_or_else(|| get_sparse_range(&chunk.offsets), get_dense_range);
        if shape.feature_count.is_none() {
            let offsets = &chunk.offsets[rows.start..=rows.end];
            growth.append_offsets(&mut self.offsets, self.values.len(), offsets)?;
            self.prefault_ranges[1] =
                growth.append_indices(&mut self.indices, &chunk.indices, entries.clone())?;
        }
        self.prefault_ranges[0] =
            growth.append_slice(&mut self.values, &chunk.values[entries.clone()])?;
        if shape.has_fields {
            growth.append_slice(&mut self.fields, &chunk.fields[entries]).map(drop)?;
        }
        if shape.is_multilabel {
            let offsets = &chunk.class_offsets[rows.start..=rows.end];
            growth.append_offsets(&mut self.class_offsets, self.classes.len(), offsets)?;
            let classes = &chunk.classes[get_sparse_range(&chunk.class_offsets)];
            growth.append_slice(&mut self.classes, classes).map(drop)?;
        }
        for (array, values, per_row) in [
            (&mut self.labels, &chunk.labels, shape.label_count),
            (&mut self.weights, &chunk.weights, shape.weight_count),
            (&mut self.margins, &chunk.margins, shape.margin_count),
        ] {
            growth.append_slice(array, &values[get_dense_range(per_row)]).map(drop)?;
        }
        self.queries.append(chunk, rows.clone());
        let first_row = self.row_count;
        let verbatim_fields =
            chunk.verbatim_fields.iter().filter(|field| rows.contains(&field.row));
        self.verbatim_fields.extend(verbatim_fields.map(|field| VerbatimField {
            row: first_row + field.row - rows.start,
            ..field.clone()
        }));
        self.row_count += rows.len();
        let mappings = self.category_codes.add(&chunk.categories)?;
        self.remap_codes(first_row, &mappings);
        Ok(())
    }

    /// Replaces the category codes in the rows from `first_row`.
    fn remap_codes(&mut self, first_row: usize, mappings: &CodeMappings) {
        fn remap<T: Float>(element: &mut T, mapping: &[f64]) {
            let code: f64 = (*element).into();
            if !code.is_nan() {
                *element = T::from_f64(mapping[code as usize]);
            }
        }
        let feature_count = self.shape.feature_count.unwrap_or(0);
        for row in (first_row..self.row_count).take_while(|_| !mappings.is_empty()) {
            for (column, mapping) in mappings {
                match *column {
                    OutputColumn::Feature(index) => {
                        remap(&mut self.values[row * feature_count + index], mapping)
                    }
                    OutputColumn::Label(index) => {
                        remap(&mut self.labels[row * self.shape.label_count + index], mapping);
                    }
                }
            }
        }
    }

    /// Resolves what the schema leaves unknown from this batch, and applies the result to it.
    fn resolve_schema(&mut self) -> Result<PartialSchema> {
        let resolved =
            self.schema.resolve(self.bounds, || self.category_codes.build_vocabularies())?;
        let mappings =
            self.category_codes.map_to(resolved.categories.as_deref().unwrap_or_default());
        self.remap_codes(0, &mappings);
        if self.schema.index_base.is_none() && resolved.index_base == Some(1) {
            match &mut self.indices {
                IndexVec::Narrow(indices) => subtract_from_all(indices, 1)?,
                IndexVec::Wide(indices) => subtract_from_all(indices, 1)?,
            }
        }
        Ok(resolved)
    }

    pub fn finish(mut self) -> Result<Rows> {
        let schema = self.resolve_schema()?;
        let Self { syntax, shape, row_count, mut values, queries, .. } = self;
        let feature_count = schema.feature_count.unwrap_or(0);
        let x = match shape.feature_count {
            Some(parsed_count) => {
                let feature_count = feature_count as usize;
                // Drops a last column that turned out to be a trailing delimiter.
                for row in (0..row_count).take_while(|_| feature_count < parsed_count) {
                    let start = row * parsed_count;
                    values.copy_within(start..start + feature_count, row * feature_count);
                }
                values.truncate(row_count * feature_count);
                Matrix::Dense(Dense::new(row_count, feature_count, F::wrap(finish_buffer(values)))?)
            }
            None => finish_sparse([self.offsets, self.indices], values, feature_count)?,
        };
        let finish_dense = |values, column_count| {
            let create = || Dense::new(row_count, column_count, f64::wrap(finish_buffer(values)));
            (column_count > 0).then(create).transpose()
        };
        let label = match schema.class_count.filter(|_| shape.is_multilabel) {
            Some(class_count) => {
                let ones = vec![1.0_f64; self.classes.len()];
                Some(finish_sparse(
                    [self.class_offsets, IndexVec::Narrow(self.classes)],
                    ones,
                    class_count,
                )?)
            }
            None => finish_dense(self.labels, shape.label_count)?.map(Matrix::Dense),
        };
        let qid = syntax.line.has_qid().then(|| queries.expand_qids(schema.has_unsigned_qids));
        Ok(Rows {
            x,
            label,
            weight: (shape.weight_count > 0).then(|| finish_buffer(self.weights)),
            qid: qid.transpose()?,
            group: syntax.has_queries().then(|| finish_buffer(queries.sizes)),
            base_margin: finish_dense(self.margins, shape.margin_count)?,
            field: shape.has_fields.then(|| finish_buffer(self.fields)),
            names: syntax.line.as_csv().and_then(|csv| csv.to_names()).map(Arc::new),
            categories: schema.categories.unwrap_or_default(),
            verbatim_fields: self.verbatim_fields,
        })
    }
}

fn subtract_from_all<I: Copy + Send + Sync + SubAssign>(
    indices: &mut [I],
    amount: I,
) -> Result<()> {
    threads::for_each(indices.chunks_mut(1 << 20), |indices| {
        indices.iter_mut().for_each(|index| *index -= amount);
        Ok(())
    })
}

fn finish_sparse<F: Float>(
    structure: [IndexVec; 2],
    values: Vec<F>,
    column_count: u64,
) -> Result<Matrix> {
    let [offsets, indices] = finish_structure(structure, column_count)?;
    let values = F::wrap(finish_buffer(values));
    // SAFETY: the offsets are running counts of the entries. Every index is below `column_count`:
    // either the parser has rejected all others, or that count was resolved from the largest.
    Ok(Matrix::Sparse(unsafe {
        Csr::new_unchecked(column_count as usize, offsets, indices, values)
    }))
}
