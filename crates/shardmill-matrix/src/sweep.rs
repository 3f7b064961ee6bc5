//! Sweeps: `X op aggregate(X)`, and scalings such as `normalize`, `standardize` and `softmax`.
//!
//! [`Sweep::apply`] sweeps a matrix in memory. For a matrix that arrives in batches, see
//! [`crate::streaming`].

use std::fmt;

use serde::{Deserialize, Serialize};
use shardmill_core::{Csr, Error, Matrix, Result, with_floats};

use crate::aggregate_function::Aggregate;
use crate::axis::Axis;
use crate::by_row::RowSweep;
pub use crate::kernels::elements::Elements;
pub use crate::kernels::real::Real;
use crate::layout::RowLayout;
pub use crate::op::Op;
use crate::operands::Operands;
use crate::partial::PartialAggregate;
use crate::pass::OutputPass;
use crate::reshape;
pub use crate::sweep_kind::Norm;
use crate::sweep_kind::SweepKind;

/// `X op aggregate(X)`, or a common scaling that consists of such steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub(crate) kind: SweepKind,
    pub(crate) axis: Axis,
    /// Whether the stored rows are the columns of the caller's matrix.
    pub(crate) is_transposed: bool,
}

impl Sweep {
    /// `X op aggregate(X)`.
    pub fn new(op: Op, aggregate: Aggregate, axis: Axis) -> Self {
        Self { kind: SweepKind::Binary(op, aggregate), axis, is_transposed: false }
    }

    /// Parses names such as `/` and `sum`. See [`Aggregate::parse`] for the axis.
    ///
    /// # Errors
    ///
    /// If a name is unknown, or `aggregate` is an opcode whose axis differs from `axis`.
    pub fn parse(op: &str, aggregate: &str, axis: Option<Axis>) -> Result<Self> {
        let op = op.parse()?;
        let (aggregate, axis) = Aggregate::parse(aggregate, axis)?;
        Ok(Self::new(op, aggregate, axis))
    }

    /// Parses the arguments of Python's `sweep` or of the command: an operation and an aggregate;
    /// `normalize` and an optional norm; `standardize`; `softmax`; or a SystemDS instruction.
    ///
    /// # Errors
    ///
    /// If the arguments have none of these forms, or as for [`Sweep::parse`].
    pub fn from_arguments(op: &str, aggregate: Option<&str>, axis: Option<Axis>) -> Result<Self> {
        let axis_or_row = axis.unwrap_or(Axis::Row);
        match (op, aggregate) {
            ("normalize", norm) => Ok(Self::normalize(norm.unwrap_or("l2").parse()?, axis_or_row)),
            ("standardize", None) => Ok(Self::standardize(axis.unwrap_or(Axis::Column))),
            ("softmax", None) => Ok(Self::softmax(axis_or_row)),
            (op, Some(aggregate)) => Self::parse(op, aggregate, axis),
            (instruction, None) => Self::from_instruction(instruction, axis),
        }
    }

    /// Parses SystemDS's `binuaggchain` instruction, in its internal or its `-explain` form.
    ///
    /// ```
    /// # use shardmill_matrix::Sweep;
    /// let line = "------SPARK binuaggchain / uark+ A.MATRIX.FP64 _mVar4.MATRIX.FP64";
    /// assert_eq!(Sweep::from_instruction(line, None)?, Sweep::parse("/", "sum", None)?);
    /// # Ok::<(), shardmill_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `text` is not such an instruction, or as for [`Sweep::parse`].
    pub fn from_instruction(text: &str, axis: Option<Axis>) -> Result<Self> {
        let trimmed = text.trim().trim_start_matches('-').trim_end_matches(['‡', ',']);
        let fields: Vec<_> = match trimmed.contains('°') {
            true => trimmed.split('°').collect(),
            false => trimmed.split_whitespace().collect(),
        };
        match fields[..] {
            [_, name, op, opcode, _, _]
                if name.eq_ignore_ascii_case("binuaggchain")
                    && opcode.get(..2).is_some_and(|prefix| prefix.eq_ignore_ascii_case("ua")) =>
            {
                Self::parse(op, opcode, axis)
            }
            _ => Err(Error::usage(format!(
                "{text:?} needs an aggregate, such as sum, unless it is a complete instruction \
                 such as \"SPARK binuaggchain / uark+ A.MATRIX.FP64 B.MATRIX.FP64\""
            ))),
        }
    }

    /// Divides by a norm, unless it is zero. A NaN is a missing value: it stays NaN and does not
    /// count toward the norm.
    pub fn normalize(norm: Norm, axis: Axis) -> Self {
        Self { kind: SweepKind::Normalize(norm), axis, is_transposed: false }
    }

    /// Subtracts the mean and divides by the standard deviation over n. Constants are only
    /// centered. A NaN is a missing value: it stays NaN and counts toward neither statistic.
    pub fn standardize(axis: Axis) -> Self {
        Self { kind: SweepKind::Standardize, axis, is_transposed: false }
    }

    /// `exp(x - max) / sum(exp(x - max))`.
    pub fn softmax(axis: Axis) -> Self {
        Self { kind: SweepKind::Softmax, axis, is_transposed: false }
    }

    /// Which elements are aggregated together.
    pub fn axis(&self) -> Axis {
        self.axis
    }

    /// Whether a sparse matrix stays sparse for any values.
    pub fn keeps_sparse(&self) -> bool {
        self.kind.skips_implicit_zeros()
    }

    /// The equivalent sweep of the transposed matrix, such as one in Fortran order. `None` for an
    /// index among all elements, which is counted in row-major order.
    pub fn transposed(&self) -> Option<Self> {
        let is_full_index = self.axis == Axis::All && self.kind.statistic().extra.is_index();
        let axis = self.axis.transposed();
        let is_transposed = !self.is_transposed;
        (!is_full_index).then_some(Self { kind: self.kind, axis, is_transposed })
    }

    /// Starts a column or full aggregate over batches of rows with `column_count` columns.
    ///
    /// # Errors
    ///
    /// If the sweep is by rows, or the accumulators do not fit in memory.
    pub fn partial(&self, column_count: usize) -> Result<PartialAggregate> {
        PartialAggregate::new(self.kind, self.axis, column_count, None)
    }

    /// Like [`partial`](Self::partial), for consecutive rows that start at `first_row` of the
    /// matrix. Such aggregates give the correct `argmin` or `argmax` in any merge order.
    ///
    /// # Errors
    ///
    /// As for [`partial`](Self::partial).
    pub fn partial_at(&self, column_count: usize, first_row: u64) -> Result<PartialAggregate> {
        PartialAggregate::new(self.kind, self.axis, column_count, Some(first_row))
    }

    /// Whether an additional column without entries would change the other columns' results, or
    /// would gain entries.
    pub fn depends_on_empty_column(&self) -> bool {
        use Aggregate::{L1, L2, MaxAbs, Sum, SumOfSquares};
        let ignores_zeros = matches!(
            self.kind,
            SweepKind::Normalize(_) | SweepKind::Binary(_, Sum | SumOfSquares | L1 | L2 | MaxAbs)
        );
        !self.kind.skips_implicit_zeros() || (self.axis != Axis::Column && !ignores_zeros)
    }

    /// Returns the swept matrix, with the same dtype. A sparse result shares `matrix`'s indices.
    ///
    /// A sparse matrix stays sparse if no implicit zero changes, and otherwise becomes dense.
    ///
    /// # Errors
    ///
    /// If the result does not fit in memory, or the job is cancelled.
    pub fn apply(&self, matrix: &Matrix) -> Result<Matrix> {
        let matrix = reshape::to_canonical(matrix)?;
        let layout = RowLayout::new(&matrix);
        let operands =
            with_floats!(matrix.values(), values => self.compute_operands(layout, values))?;
        self.get_pass(operands.as_ref()).apply(&matrix)
    }

    /// Sweeps a dense row-major matrix in place, or into the caller's buffer.
    ///
    /// # Errors
    ///
    /// If the element count is not a multiple of `column_count`, memory is insufficient, or the job
    /// is cancelled. A cancelled sweep leaves the target partly written.
    pub fn apply_to_cells<T: Real>(
        &self,
        column_count: usize,
        elements: Elements<T>,
    ) -> Result<()> {
        let row_count = elements.len().checked_div(column_count).unwrap_or(0);
        if row_count * column_count != elements.len() {
            return Err(Error::usage(format!(
                "expected a multiple of column_count={column_count} elements, found {}",
                elements.len()
            )));
        }
        let layout = RowLayout::Dense(row_count, column_count);
        let operands = self.compute_operands(layout, elements.values())?;
        self.get_pass(operands.as_ref()).apply_to_elements(layout, elements)
    }

    /// Sweeps the stored values of a sparse matrix. `structure` gives their indices, and its own
    /// values are not read.
    ///
    /// # Errors
    ///
    /// Before anything is written, if `entries` and `structure` differ in length, a row's indices
    /// are not strictly ascending, or the sweep would change an implicit zero. Otherwise as for
    /// [`apply_to_cells`](Self::apply_to_cells).
    pub fn apply_to_entries<T: Real>(&self, structure: &Csr, entries: Elements<T>) -> Result<()> {
        let index_count = structure.indices().len();
        if entries.len() != index_count {
            return Err(Error::usage(format!(
                "expected {index_count} entries, one for each index, found {}",
                entries.len()
            )));
        }
        if !structure.is_canonical()? {
            return Err(Error::usage("the indices of each row must be strictly ascending"));
        }
        let layout = RowLayout::Sparse(structure);
        let operands = self.compute_operands(layout, entries.values())?;
        let pass = self.get_pass(operands.as_ref());
        if pass.densifies(layout, entries.values())? {
            return Err(Error::usage(format!(
                "{self} changes implicit zeros, so its result is dense and needs a dense output"
            )));
        }
        pass.apply_to_elements(layout, entries)
    }

    /// The column or full aggregate, or `None` for a sweep by rows.
    pub(crate) fn compute_operands<T: Real>(
        &self,
        layout: RowLayout,
        values: &[T],
    ) -> Result<Option<Operands>> {
        if self.axis == Axis::Row {
            return Ok(None);
        }
        let mut partial = self.partial(layout.shape().1)?;
        partial.add_values(layout, values)?;
        partial.finish().map(Some)
    }

    pub(crate) fn to_row_sweep(self) -> RowSweep {
        RowSweep { kind: self.kind, is_transposed: self.is_transposed }
    }

    fn get_pass<'a>(&self, operands: Option<&'a Operands>) -> OutputPass<'a> {
        OutputPass::new(self.to_row_sweep(), operands)
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = self.axis.description();
        match self.kind {
            SweepKind::Binary(op, aggregate) => {
                write!(f, "X {} {aggregate:?} of {scope}", op.name())
            }
            SweepKind::Normalize(norm) => write!(f, "normalize {scope} by {norm:?}"),
            SweepKind::Standardize => write!(f, "standardize {scope}"),
            SweepKind::Softmax => write!(f, "softmax of {scope}"),
        }
    }
}
