//! Folds each row of a tile.
//!
//! A row is folded in four lanes, eight elements per iteration, so the order of operations depends
//! only on its length. The horizontal reductions of four rows are then done together, which makes
//! short rows fast.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::fold::{Fold, FoldState, specialized};
use super::real::Real;
use super::simd::vectorized;
use super::tile::{RowBounds, TILE_BYTES};

/// Writes each row's fold to `totals`. `centers` has one value per row, or is empty for all zeros.
pub fn reduce_rows<T: Real>(
    fold: Fold,
    values: &[T],
    rows: RowBounds,
    centers: &[f64],
    totals: &mut [f64],
) {
    specialized!(fold, FOLD => {
        vectorized!(simd => fold_tile(simd, FOLD, values, rows, centers, totals));
    });
}

type LaneState<S> = FoldState<f64x4<S>>;

#[inline(always)]
fn fold_tile<S: Simd, T: Real>(
    simd: S,
    fold: Fold,
    values: &[T],
    rows: RowBounds,
    centers: &[f64],
    totals: &mut [f64],
) {
    let get_center = |row: usize| centers.get(row).copied().unwrap_or(0.0);
    let mut next_row = 0;
    if let RowBounds::Uniform(row_length @ 16..) = rows
        && size_of_val(values) > TILE_BYTES
    {
        // A tile this large was not prefetched. One row from each quarter gives the hardware
        // prefetcher four sequential streams, as in `Strip::for_each`.
        let quarter_row_count = totals.len() / 4;
        for row in 0..quarter_row_count {
            let [a, b, c, d] = [
                row,
                row + quarter_row_count,
                row + 2 * quarter_row_count,
                row + 3 * quarter_row_count,
            ];
            let elements = [
                rows.get_row(values, a),
                rows.get_row(values, b),
                rows.get_row(values, c),
                rows.get_row(values, d),
            ];
            let lanes = fold_rows(
                simd,
                fold,
                elements,
                row_length,
                [get_center(a), get_center(b), get_center(c), get_center(d)],
            );
            [totals[a], totals[b], totals[c], totals[d]] = join_lanes::<S, T>(fold, lanes);
        }
        next_row = 4 * quarter_row_count;
    } else if let RowBounds::Uniform(row_length) = rows {
        for four_totals in totals.as_chunks_mut::<4>().0 {
            let elements = &values[next_row * row_length..][..4 * row_length];
            let (front, back) = elements.split_at(2 * row_length);
            let (a, b) = front.split_at(row_length);
            let (c, d) = back.split_at(row_length);
            let centers = [
                get_center(next_row),
                get_center(next_row + 1),
                get_center(next_row + 2),
                get_center(next_row + 3),
            ];
            *four_totals =
                join_lanes::<S, T>(fold, fold_rows(simd, fold, [a, b, c, d], row_length, centers));
            next_row += 4;
        }
    }
    for remaining_totals in totals[next_row..].chunks_mut(4) {
        let mut lanes = [FoldState::new(f64x4::splat(simd, 0.0)); 4];
        for lane in &mut lanes[..remaining_totals.len()] {
            let row = rows.get_row(values, next_row);
            [*lane] = fold_rows(simd, fold, [row], row.len(), [get_center(next_row)]);
            next_row += 1;
        }
        for (total, joined) in remaining_totals.iter_mut().zip(join_lanes::<S, T>(fold, lanes)) {
            *total = joined;
        }
    }
}

/// Folds `N` rows of `len` elements in lockstep, each into its own four lanes.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "these loops are unrolled into registers")]
fn fold_rows<S: Simd, T: Real, const N: usize>(
    simd: S,
    fold: Fold,
    rows: [&[T]; N],
    len: usize,
    centers: [f64; N],
) -> [LaneState<S>; N] {
    let identity = f64x4::splat(simd, fold.identity());
    let mut lanes = [FoldState::new(identity); N];
    let chunk_count = len / 8;
    if chunk_count > 0 {
        for r in 0..N {
            lanes[r] = fold_eight(simd, fold, &rows[r][..len].as_chunks().0[0], centers[r]);
        }
    }
    for chunk_index in 1..chunk_count {
        for r in 0..N {
            let next =
                fold_eight(simd, fold, &rows[r][..len].as_chunks().0[chunk_index], centers[r]);
            lanes[r] = fold.join(T::NEEDS_COMPENSATION, lanes[r], next);
        }
    }
    let mut offset = chunk_count * 8;
    while offset < len {
        // The last load overlaps elements that are already folded, so those lanes are masked.
        let end = len.min(offset + 4);
        let distance_from_end = f64x4::load_array(simd, [4.0, 3.0, 2.0, 1.0]);
        let is_unfolded = distance_from_end.simd_le((end - offset) as i32 as f64);
        for r in 0..N {
            let row = &rows[r][..end];
            let elements = match row.last_chunk() {
                Some(elements) => *elements,
                None => [row[0], row[0], row[end.saturating_sub(2)], row[end - 1]],
            };
            let term = fold.term(widen(simd, &elements), f64x4::splat(simd, centers[r]));
            let next = FoldState::new(is_unfolded.select(term, identity));
            lanes[r] = fold.join(T::NEEDS_COMPENSATION, lanes[r], next);
        }
        offset = end;
    }
    lanes
}

#[inline(always)]
fn fold_eight<S: Simd, T: Real>(
    simd: S,
    fold: Fold,
    elements: &[T; 8],
    center: f64,
) -> LaneState<S> {
    let halves = elements.as_chunks().0;
    fold.join_pair::<T, _>(
        widen(simd, &halves[0]),
        widen(simd, &halves[1]),
        f64x4::splat(simd, center),
    )
}

#[inline(always)]
fn widen<S: Simd, T: Real>(simd: S, &[a, b, c, d]: &[T; 4]) -> f64x4<S> {
    f64x4::load_array(simd, [a.into(), b.into(), c.into(), d.into()])
}

/// The total of each of four rows, with its lanes added in the order (0 + 1) + (2 + 3).
#[inline(always)]
fn join_lanes<S: Simd, T: Real>(fold: Fold, [a, b, c, d]: [LaneState<S>; 4]) -> [f64; 4] {
    let even = [0, 4, 2, 6];
    let odd = [1, 5, 3, 7];
    let low = [0, 1, 4, 5];
    let high = [2, 3, 6, 7];
    let ab = fold.join(T::NEEDS_COMPENSATION, shuffle(a, b, even), shuffle(a, b, odd));
    let cd = fold.join(T::NEEDS_COMPENSATION, shuffle(c, d, even), shuffle(c, d, odd));
    fold.join(T::NEEDS_COMPENSATION, shuffle(ab, cd, low), shuffle(ab, cd, high)).total().to_array()
}

#[inline(always)]
fn shuffle<S: Simd>(a: LaneState<S>, b: LaneState<S>, indices: [usize; 4]) -> LaneState<S> {
    #[inline(always)]
    fn select_lanes<S: Simd>(a: f64x4<S>, b: f64x4<S>, [i, j, k, l]: [usize; 4]) -> f64x4<S> {
        let combined = a.combine(b).to_array();
        f64x4::load_array(a.simd, [combined[i], combined[j], combined[k], combined[l]])
    }
    FoldState {
        value: select_lanes(a.value, b.value, indices),
        correction: select_lanes(a.correction, b.correction, indices),
    }
}
