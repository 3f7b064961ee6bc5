//! Formats rows as lines of text.

use std::ops::Range;

use shardmill_core::{
    Array, Buffer, Csr, Error, Floats, Id, Matrix, Result, with_floats, with_ids,
};
use shardmill_text::csv::{write_field, write_quoted_field};
use shardmill_text::lines::MAX_LINE_BYTES;
use shardmill_text::number::{TextFloat, write_float, write_integer};

use crate::categories::OutputColumn;
use crate::chunk::VerbatimField;
use crate::format::Format;
use crate::options::WriteOptions;
use crate::rows::Rows;

pub struct RowFormatter<'a> {
    rows: &'a Rows,
    format: Format,
    options: WriteOptions,
    /// The index in the file of the first row, for messages.
    first_row: usize,
    qids: Option<Qids>,
    /// For CSV, the vocabulary of each categorical column: the labels first, then the features.
    categories: Vec<Option<&'a [String]>>,
}

enum Qids {
    Signed(Buffer<i64>),
    Unsigned(Buffer<u64>),
}

impl<'a> RowFormatter<'a> {
    pub fn new(
        rows: &'a Rows,
        format: Format,
        options: WriteOptions,
        first_row: usize,
    ) -> Result<Self> {
        validate_rows(rows, format)?;
        let convert_qids = |qid: &Array| {
            qid.values().map(Qids::Signed).or_else(|| qid.values().map(Qids::Unsigned))
        };
        let qids = rows
            .qid
            .as_ref()
            .map(|qid| convert_qids(qid).ok_or_else(|| Error::usage("qid must be int64 or uint64")))
            .transpose()?;
        let label_count = count_label_columns(rows);
        let mut categories = Vec::new();
        for vocabulary in rows.categories.iter().filter(|_| format.is_table()) {
            let column = match vocabulary.column {
                OutputColumn::Label(index) => index,
                OutputColumn::Feature(index) => label_count + index,
            };
            categories.resize(categories.len().max(column + 1), None);
            categories[column] = Some(&vocabulary.values[..]);
        }
        Ok(Self { rows, format, options, first_row, qids, categories })
    }

    fn delimiter(&self) -> u8 {
        if self.format == Format::Tsv { b'\t' } else { b',' }
    }

    pub fn format_header(&self) -> Result<Vec<u8>> {
        let rows = self.rows;
        let mut line = Vec::new();
        let Some(names) = &rows.names else { return Ok(line) };
        if names.features.len() != rows.x.shape().1 {
            return Err(Error::usage(format!(
                "there are {} names for {} features",
                names.features.len(),
                rows.x.shape().1
            )));
        }
        let label_count = count_label_columns(rows);
        let get_label_name = |index| {
            names.labels.get(index).cloned().unwrap_or_else(|| {
                if label_count == 1 { "label".into() } else { format!("label{index}") }
            })
        };
        let weight =
            rows.weight.as_ref().map(|_| names.weight.clone().unwrap_or_else(|| "weight".into()));
        let qid = rows.qid.as_ref().map(|_| names.qid.clone().unwrap_or_else(|| "qid".into()));
        for name in (0..label_count)
            .map(get_label_name)
            .chain(weight)
            .chain(qid)
            .chain(names.features.iter().cloned())
        {
            if name.contains(['\n', '\r']) {
                return Err(Error::usage(format!(
                    "the name {name:?} contains a line end, which a field cannot"
                )));
            }
            // Quotes show a reader that a name such as 2019 is not a number.
            let write = if name.trim_ascii().parse::<f64>().is_ok() {
                write_quoted_field
            } else {
                write_field
            };
            write(&mut line, &name);
            line.push(self.delimiter());
        }
        line.last_mut().into_iter().for_each(|last| *last = b'\n');
        Ok(line)
    }

    /// Splits the rows into chunks of about `number_count` numbers.
    pub fn split_rows(&self, number_count: usize) -> Vec<Range<usize>> {
        let (count, column_count) = self.rows.x.shape();
        let count_numbers_before = |row: usize| match &self.rows.x {
            Matrix::Sparse(csr) if !self.format.is_table() => row + csr.indptr().at(row) as usize,
            _ => row * (column_count + 1),
        };
        let mut chunks = Vec::new();
        let mut first = 0;
        for end in (1..=count).filter(|&end| end % 8 == 0 || end == count || column_count > 256) {
            if end == count
                || count_numbers_before(end) - count_numbers_before(first) >= number_count
            {
                chunks.push(std::mem::replace(&mut first, end)..end);
            }
        }
        chunks
    }

    pub fn format_rows(&self, rows: Range<usize>, text: &mut Vec<u8>) -> Result<()> {
        with_floats!(self.rows.x.values(), values => match &self.rows.x {
            Matrix::Dense(_) => self.format_dense(values, rows, text),
            Matrix::Sparse(csr) => with_ids!(csr.indices(), indices => self.format_sparse(csr, indices, values, rows, text)),
        })
    }

    fn format_dense<F: TextFloat>(
        &self,
        values: &[F],
        rows: Range<usize>,
        text: &mut Vec<u8>,
    ) -> Result<()> {
        let column_count = self.rows.x.shape().1;
        let label_count = count_label_columns(self.rows);
        for row in rows {
            let start = text.len();
            let elements =
                values[row * column_count..(row + 1) * column_count].iter().copied().enumerate();
            self.format_label_and_qid(row, text)?;
            let verbatim = self.get_verbatim_fields(row);
            for (column, value) in elements {
                match (find_text(verbatim, OutputColumn::Feature(column)), self.format.is_table()) {
                    (None, true) => self.format_field(label_count + column, value, text),
                    (None, false) => self.format_entry(None, column, value, text),
                    (Some(field), true) => self.format_text_field(field, text),
                    (Some(field), false) => {
                        self.format_index(None, column, text);
                        text.extend_from_slice(field.as_bytes());
                    }
                }
            }
            self.end_line(row, start, text)?;
        }
        Ok(())
    }

    fn format_sparse<I: Id, F: TextFloat>(
        &self,
        csr: &Csr,
        indices: &[I],
        values: &[F],
        rows: Range<usize>,
        text: &mut Vec<u8>,
    ) -> Result<()> {
        let mut order = Vec::new();
        let fields = self.rows.field.as_deref().filter(|_| self.format == Format::LibFfm);
        for row in rows {
            let start = text.len();
            let entries = csr.indptr().at(row) as usize..csr.indptr().at(row + 1) as usize;
            order.clear();
            order.extend(entries.clone());
            if !indices[entries].is_sorted() {
                order.sort_by_key(|&entry| indices[entry]);
            }
            self.format_label_and_qid(row, text)?;
            if self.format.is_table() {
                let mut column = 0;
                for &entry in &order {
                    let absent_count =
                        indices[entry].index().checked_sub(column).ok_or_else(|| {
                            Error::data(format!(
                                "row {} has index {} twice, which one field cannot hold",
                                self.first_row + row,
                                indices[entry]
                            ))
                        })?;
                    self.format_zeros(absent_count, text);
                    write_float(text, values[entry]);
                    text.push(self.delimiter());
                    column += absent_count + 1;
                }
                self.format_zeros(csr.shape().1 - column, text);
            } else {
                order.iter().for_each(|&entry| {
                    self.format_entry(
                        fields.map(|fields| fields[entry]),
                        indices[entry].index(),
                        values[entry],
                        text,
                    )
                });
            }
            self.end_line(row, start, text)?;
        }
        Ok(())
    }

    #[inline]
    fn format_entry<F: TextFloat>(
        &self,
        field: Option<i32>,
        column: usize,
        value: F,
        text: &mut Vec<u8>,
    ) {
        self.format_index(field, column, text);
        write_float(text, value);
    }

    #[inline]
    fn format_index(&self, field: Option<i32>, column: usize, text: &mut Vec<u8>) {
        text.push(b' ');
        if let Some(field) = field {
            write_integer(text, field);
            text.push(b':');
        }
        write_integer(text, column + usize::from(self.options.is_one_based));
        text.push(b':');
    }

    fn format_zeros(&self, count: usize, text: &mut Vec<u8>) {
        text.extend(std::iter::repeat_n([b'0', self.delimiter()], count).flatten());
    }

    fn format_text_field(&self, field: &str, text: &mut Vec<u8>) {
        write_field(text, field);
        text.push(self.delimiter());
    }

    fn get_verbatim_fields(&self, row: usize) -> &'a [VerbatimField] {
        let fields = &self.rows.verbatim_fields;
        let count_before = |row| fields.partition_point(|field| field.row < row);
        &fields[count_before(row)..count_before(row + 1)]
    }

    /// Formats a CSV field and the delimiter after it.
    #[inline]
    fn format_field<F: TextFloat>(&self, column: usize, value: F, text: &mut Vec<u8>) {
        let wide: f64 = value.into();
        match self
            .categories
            .get(column)
            .copied()
            .flatten()
            .and_then(|categories| categories.get(wide as usize))
        {
            Some(_) if wide.is_nan() => {}
            None if wide.is_nan() && self.options.omits_nan => {}
            Some(category) => write_field(text, category),
            None => write_float(text, value),
        }
        text.push(self.delimiter());
    }

    fn format_label_and_qid(&self, row: usize, text: &mut Vec<u8>) -> Result<()> {
        let write_qid = |text: &mut Vec<u8>| match &self.qids {
            Some(Qids::Signed(qids)) => write_integer(text, qids[row]),
            Some(Qids::Unsigned(qids)) => write_integer(text, qids[row]),
            None => {}
        };
        let weight = self.rows.weight.as_ref().map(|weights| weights[row]);
        let find_label =
            |column| find_text(self.get_verbatim_fields(row), OutputColumn::Label(column));
        if self.format.is_table() {
            match &self.rows.label {
                Some(Matrix::Dense(label)) => {
                    iter_dense_labels(label.values(), label.shape().1, row).for_each(
                        |(column, value)| match find_label(column) {
                            Some(field) => self.format_text_field(field, text),
                            None => self.format_field(column, value, text),
                        },
                    )
                }
                Some(label) => {
                    let mut labels = vec![0.0; label.shape().1];
                    list_labels(label, row)
                        .into_iter()
                        .for_each(|(column, value)| labels[column] += value);
                    labels
                        .into_iter()
                        .enumerate()
                        .for_each(|(column, value)| self.format_field(column, value, text));
                }
                None => {}
            }
            weight.into_iter().for_each(|weight| self.format_field(usize::MAX, weight, text));
            write_qid(text);
            text.extend(self.qids.as_ref().map(|_| self.delimiter()));
            return Ok(());
        }
        match &self.rows.label {
            None => text.push(b'0'),
            Some(Matrix::Dense(label)) if label.shape().1 == 1 => match find_label(0) {
                Some(field) => text.extend_from_slice(field.as_bytes()),
                None => write_float(text, label.values().at(row)),
            },
            Some(label) => self.format_classes(label, row, text)?,
        }
        if let Some(weight) = weight {
            text.push(b':');
            write_float(text, weight);
        }
        text.extend_from_slice(if self.qids.is_some() { b" qid:" } else { b"" });
        write_qid(text);
        Ok(())
    }

    fn format_classes(&self, label: &Matrix, row: usize, text: &mut Vec<u8>) -> Result<()> {
        let classes = list_labels(label, row).into_iter().filter(|&(_, value)| value != 0.0);
        for (position, (class, value)) in classes.enumerate() {
            if value != 1.0 {
                let row = self.first_row + row;
                return Err(Error::data(format!(
                    "row {row} has the label {value}, but LibSVM holds several labels only as 0 or 1; write CSV"
                )));
            }
            text.extend((position > 0).then_some(b','));
            write_integer(text, class);
        }
        Ok(())
    }

    /// Ends the line that starts at `start`, and ensures that no reader skips it as blank.
    fn end_line(&self, row: usize, start: usize, text: &mut Vec<u8>) -> Result<()> {
        if text.len() == start {
            let row = self.first_row + row;
            let format = self.format;
            return Err(Error::data(format!(
                "row {row} has no label and no feature, which {format} cannot hold"
            )));
        }
        if text.len() - start >= MAX_LINE_BYTES {
            let row = self.first_row + row;
            return Err(Error::TooLarge(format!(
                "row {row} exceeds the limit of 256 MiB for a line; write .npy or .npz"
            )));
        }
        if self.format.is_table() {
            if text[start..].iter().all(|&byte| byte == self.delimiter()) {
                let missing = if self.categories.first().is_some_and(Option::is_some) {
                    "\"\""
                } else {
                    "NaN"
                };
                text.splice(start..start, missing.bytes());
            }
            text.pop();
        }
        text.push(b'\n');
        Ok(())
    }
}

pub fn count_label_columns(rows: &Rows) -> usize {
    rows.label.as_ref().map_or(0, |label| label.shape().1)
}

#[inline]
fn find_text(fields: &[VerbatimField], column: OutputColumn) -> Option<&str> {
    fields.iter().find(|field| field.column == column).map(|field| &*field.text)
}

fn iter_dense_labels(
    values: &Floats,
    column_count: usize,
    row: usize,
) -> impl Iterator<Item = (usize, f64)> {
    (0..column_count).map(move |column| (column, values.at(row * column_count + column)))
}

fn list_labels(label: &Matrix, row: usize) -> Vec<(usize, f64)> {
    match label {
        Matrix::Dense(dense) => iter_dense_labels(dense.values(), dense.shape().1, row).collect(),
        Matrix::Sparse(csr) => {
            let entries = csr.indptr().at(row) as usize..csr.indptr().at(row + 1) as usize;
            entries
                .map(|entry| (csr.indices().at(entry) as usize, csr.values().at(entry)))
                .collect()
        }
    }
}

/// Rejects rows that are inconsistent, or that would lose information in `format`.
fn validate_rows(rows: &Rows, format: Format) -> Result<()> {
    let (count, column_count) = rows.x.shape();
    let lengths = [
        ("label", rows.label.as_ref().map(|label| label.shape().0)),
        ("weight", rows.weight.as_ref().map(|weights| weights.len())),
        ("qid", rows.qid.as_ref().map(|qids| qids.shape().iter().product())),
        (
            "group",
            rows.group.as_ref().map(|sizes| {
                sizes.iter().fold(0, |sum: usize, &size| sum.saturating_add(size as usize))
            }),
        ),
        ("base_margin", rows.base_margin.as_ref().map(|margins| margins.shape().0)),
    ];
    if let Some((name, Some(found))) =
        lengths.into_iter().find(|&(_, length)| length.is_some_and(|length| length != count))
    {
        return Err(Error::usage(format!("{name} is for {found} rows, but X has {count}")));
    }
    let is_sparse = matches!(rows.x, Matrix::Sparse(_));
    let has_fields = rows.field.as_ref().is_some_and(|fields| {
        is_sparse && fields.len() == rows.x.values().len() && fields.iter().all(|&field| field >= 0)
    });
    if format == Format::LibFfm && !has_fields {
        return Err(Error::usage("libffm needs sparse rows with a field, from 0, for each entry"));
    }
    let is_multilabel =
        matches!(&rows.label, Some(Matrix::Sparse(_))) || count_label_columns(rows) > 1;
    if !format.is_table() && is_multilabel && rows.weight.is_some() {
        return Err(Error::usage(
            "LibSVM cannot hold weights together with several labels; write CSV",
        ));
    }
    if format.is_table()
        && column_count.saturating_add(count_label_columns(rows)) >= MAX_LINE_BYTES / 2
    {
        return Err(Error::TooLarge(format!(
            "a CSV line of {column_count} fields could exceed the limit of 256 MiB; write LibSVM"
        )));
    }
    Ok(())
}
