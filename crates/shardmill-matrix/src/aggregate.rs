//! Aggregates of the rows, the columns or all elements of a matrix in memory.

use shardmill_core::{Error, Matrix, Result, with_floats};

pub use crate::aggregate_function::Aggregate;
pub use crate::axis::Axis;
use crate::layout::RowLayout;
use crate::op::Op;
use crate::sweep::Sweep;
use crate::{by_row, reshape};

/// Returns one value for each row, one for each column, or one for all elements.
///
/// # Errors
///
/// If `aggregate` needs an extremum of zero elements, memory is insufficient, or the job is
/// cancelled.
pub fn compute(matrix: &Matrix, aggregate: Aggregate, axis: Axis) -> Result<Vec<f64>> {
    compute_operand_values(matrix, Sweep::new(Op::Add, aggregate, axis))
}

/// Like [`compute`], for the matrix whose transpose is `transposed`, such as one in Fortran order.
///
/// # Errors
///
/// If `aggregate` is an index and `axis` is [`Axis::All`], or as for [`compute`].
pub fn compute_transposed(
    transposed: &Matrix,
    aggregate: Aggregate,
    axis: Axis,
) -> Result<Vec<f64>> {
    let sweep = Sweep::new(Op::Add, aggregate, axis)
        .transposed()
        .ok_or_else(|| Error::usage("an index among all elements requires row-major order"))?;
    compute_operand_values(transposed, sweep)
}

fn compute_operand_values(matrix: &Matrix, sweep: Sweep) -> Result<Vec<f64>> {
    let (row_count, column_count) = matrix.shape();
    let axis = sweep.axis;
    let is_empty =
        (axis != Axis::Row && row_count == 0) || (axis != Axis::Column && column_count == 0);
    if is_empty && sweep.kind.statistic().fold.identity().is_infinite() {
        return Err(Error::usage(format!(
            "a {row_count} x {column_count} matrix has no extremum of {}",
            axis.description()
        )));
    }
    let matrix = reshape::to_canonical(matrix)?;
    let layout = RowLayout::new(&matrix);
    with_floats!(matrix.values(), values => match sweep.compute_operands(layout, values)? {
        None => by_row::compute_aggregates(sweep.to_row_sweep(), layout, values),
        Some(operands) => Ok(operands.values().to_vec()),
    })
}
