//! Column kernels. A tile's rows are read four at a time, with one accumulator for each lane.

use super::fold::Fold;
use super::power::decompose_factor;
use super::real::Real;
use super::simd::vectorized;

/// The maximum width of a [`Strip`] that a kernel accepts.
pub const STRIP_WIDTH: usize = 1024;
/// The maximum number of values that one lane accumulates in one tile.
const LANE_LENGTH: usize = 512;
/// Narrow rows are concatenated up to this many lanes.
const TARGET_LANE_COUNT: usize = 256;

/// One value for each lane. The padding maps consecutive arrays to different cache sets.
type LaneArray<T> = [T; STRIP_WIDTH + 16];

/// Adjacent columns of some rows.
#[derive(Clone, Copy)]
pub struct Strip<'a, T> {
    /// From the strip's first value to its last.
    pub values: &'a [T],
    pub width: usize,
    /// The offset from the start of one row to the start of the next.
    pub stride: usize,
}

impl<'a, T: Copy> Strip<'a, T> {
    /// Up to [`STRIP_WIDTH`] columns of a non-empty row-major matrix.
    pub fn new(matrix: &'a [T], column_count: usize, first_column: usize) -> Self {
        let width = STRIP_WIDTH.min(column_count - first_column);
        let end = matrix.len() - (column_count - first_column - width);
        Self { values: &matrix[first_column..end], width, stride: column_count }
    }

    pub fn row_count(self) -> usize {
        self.values.len().div_ceil(self.stride)
    }

    pub fn rows(self) -> impl Iterator<Item = &'a [T]> {
        self.values.chunks(self.stride).map(move |row| &row[..self.width.min(row.len())])
    }

    pub fn column(self, index: usize) -> impl Iterator<Item = T> {
        self.values.iter().skip(index).step_by(self.stride).copied()
    }

    /// The same values with narrow rows concatenated, so that they fill vectors. Lane `i` of the
    /// result belongs to column `i % self.width`, and its last row may be incomplete.
    pub fn to_lanes(self) -> Self {
        if self.width != self.stride {
            return self;
        }
        let row_count = self.row_count();
        // Each lane has a fixed overhead, so a tile with few rows gets few lanes.
        let rows_per_lane_row = 8_usize.div_ceil(self.width).max(row_count / (LANE_LENGTH / 2));
        let width =
            self.width * rows_per_lane_row.min(TARGET_LANE_COUNT / self.width).clamp(1, row_count);
        Self { values: self.values, width, stride: width }
    }

    /// A contiguous copy with `transform(value, parameter)` applied to each value. `parameters` has
    /// one element per column.
    pub fn map<P: Copy, U: Real>(self, parameters: &[P], transform: impl Fn(T, P) -> U) -> Vec<U> {
        let mut results = vec![U::default(); self.row_count() * self.width];
        vectorized!(_ => for (row, results) in self.rows().zip(results.chunks_mut(self.width)) {
            for ((result, &value), &parameter) in results.iter_mut().zip(row).zip(parameters) {
                *result = transform(value, parameter);
            }
        });
        results
    }

    /// Calls `visit(lane, value)` for every value, in an unspecified order of rows.
    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(usize, T)) {
        let Self { values, width, stride } = self;
        assert!(width <= STRIP_WIDTH);
        // One row from each quarter: the CPU's prefetcher follows four streams, but not four rows
        // that share a page.
        let quarter_length = (values.len() + stride - width) / stride / 4 * stride;
        for start in (0..quarter_length).step_by(stride) {
            let a = &values[start..][..width];
            let b = &values[quarter_length + start..][..width];
            let c = &values[2 * quarter_length + start..][..width];
            let d = &values[3 * quarter_length + start..][..width];
            for lane in 0..width {
                let [a, b, c, d] = [a[lane], b[lane], c[lane], d[lane]];
                visit(lane, a);
                visit(lane, b);
                visit(lane, c);
                visit(lane, d);
            }
        }
        for row in values.get(4 * quarter_length..).unwrap_or_default().chunks(stride) {
            for (lane, &value) in row[..width.min(row.len())].iter().enumerate() {
                visit(lane, value);
            }
        }
    }
}

/// The number of rows in a full tile of a matrix with `column_count` columns.
pub fn get_tile_row_count(column_count: usize) -> usize {
    LANE_LENGTH * (TARGET_LANE_COUNT / column_count).max(1)
}

/// The `Min`, `Max` or `MaxMagnitude` of each lane.
pub fn find_lane_extrema<T: Real>(fold: Fold, lanes: Strip<T>) -> Vec<f64> {
    #[inline(always)]
    fn reduce<T: Real>(fold: Fold, lanes: Strip<T>) -> Vec<f64> {
        let mut extrema: LaneArray<f64> = [fold.identity(); _];
        lanes.for_each(
            #[inline(always)]
            |lane, value| {
                extrema[lane] = fold.select_extreme(extrema[lane], fold.term(value.into(), 0.0));
            },
        );
        extrema[..lanes.width].to_vec()
    }
    match fold {
        Fold::Min => vectorized!(_ => reduce(Fold::Min, lanes)),
        Fold::Max => vectorized!(_ => reduce(Fold::Max, lanes)),
        _ => vectorized!(_ => reduce(Fold::MaxMagnitude, lanes)),
    }
}

/// [`decompose_factor`] of each lane's product. No operation rounds.
pub fn multiply_lanes<T: Real>(lanes: Strip<T>) -> Vec<[f64; 4]> {
    vectorized!(_ => {
        let mut signs: LaneArray<f64> = [1.0; _];
        let mut sums: [LaneArray<f64>; 3] = [[0.0; _]; _];
        for row in lanes.rows() {
            let [exponents, highs, lows] = &mut sums;
            let totals = signs.iter_mut().zip(exponents).zip(highs).zip(lows);
            for ((((sign, exponent), high), low), &value) in totals.zip(row) {
                let factor = decompose_factor(value.into());
                *sign *= factor[0];
                *exponent += factor[1];
                *high += factor[2];
                *low += factor[3];
            }
        }
        let get_factor = |lane: usize| [signs[lane], sums[0][lane], sums[1][lane], sums[2][lane]];
        (0..lanes.width).map(get_factor).collect()
    })
}
