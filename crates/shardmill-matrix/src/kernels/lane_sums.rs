//! Exact sums of each lane of a tile, in ordinary floating-point vectors.
//!
//! A lane has a few accumulators, its *levels*. Each but the last starts at an offset so large that
//! its exponent never changes. It thus takes the bits of a term above a fixed position without
//! rounding, and passes the rest to the next level. Together they cover a window of bit positions,
//! and the sum is exact if every term lies within that window.
//!
//! The first pass predicts the window and measures the range of exponents, which shows whether the
//! prediction held. Squares, and tiles with many mispredicted lanes, take a second pass with
//! windows that fit the measured ranges.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u32x8, u64x4};
use shardmill_core::memory::prefetch;

use super::real::Real;
use super::reduce_columns::Strip;
use super::simd::vectorized;

/// The number of lanes that a kernel holds in registers.
const BLOCK_LANES: usize = 8;
/// The bits of one level, which are divided between a term's bits and the carries of the sum.
const LEVEL_BITS: i32 = 51;
/// A predicted window ends this many bits above the largest value of a lane's first rows.
const PREDICTION_HEADROOM_BITS: i32 = 10;
/// Terms within `2^±1000` cause no overflow or underflow.
const EXPONENT_LIMIT: i32 = 1000;

/// The term that a value `x` contributes to a sum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SumTerm {
    Value,
    Magnitude,
    /// `x²`, rounded to 53 bits.
    Square,
    /// `Square`, and as a second sum its rounding error.
    SquareAndError,
}

impl SumTerm {
    pub fn is_quadratic(self) -> bool {
        matches!(self, Self::Square | Self::SquareAndError)
    }
}

/// Numbers that are multiples of `2^low`, and at most `2^high` in magnitude.
#[derive(Clone, Copy)]
struct BitRange {
    low: i32,
    high: i32,
}

/// A tile after its first pass.
pub struct ScannedTile<'a, T> {
    pub lanes: Strip<'a, T>,
    term: SumTerm,
    sums: LevelSums,
    /// Bounds of each lane's nonzero magnitudes as `2^min <= |x| < 2^max`, if it has any.
    exponents: Vec<Option<(i32, i32)>>,
}

struct LevelSums {
    level_count: usize,
    /// The upper end of each lane's window.
    window_tops: Vec<i32>,
    /// The value of each level, in lane-major order.
    addends: Vec<f64>,
}

impl<'a, T: Real> ScannedTile<'a, T> {
    /// Measures each lane, and sums `term` in the same pass unless it is quadratic.
    pub fn new(lanes: Strip<'a, T>, term: SumTerm) -> Self {
        let window_tops =
            if T::NEEDS_COMPENSATION { predict_window_tops(lanes) } else { vec![0; lanes.width] };
        let mut exponents = vec![];
        macro_rules! scan {
            ($term:ident, $levels:literal, $ranges:literal) => {
                vectorized!(simd => sum_levels::<_, T, $levels, 1, $ranges>(
                    simd, SumTerm::$term, lanes, window_tops, &mut exponents,
                ))
            };
        }
        let mut sums = match term {
            SumTerm::Value if T::NEEDS_COMPENSATION => scan!(Value, 2, 2),
            SumTerm::Value => scan!(Value, 1, 1),
            SumTerm::Magnitude if T::NEEDS_COMPENSATION => scan!(Magnitude, 2, 2),
            SumTerm::Magnitude => scan!(Magnitude, 1, 1),
            _ if T::NEEDS_COMPENSATION => scan!(Value, 0, 2),
            _ => scan!(Value, 0, 1),
        };
        if !T::NEEDS_COMPENSATION {
            // A single level has no offset, so its window can be chosen after the pass.
            for (top, exponents) in sums.window_tops.iter_mut().zip(&exponents) {
                *top = exponents.map_or(0, |(_, max)| max);
            }
        }
        Self { lanes, term, sums, exponents }
    }

    /// Whether the lane has neither an infinity nor a NaN.
    #[inline]
    pub fn is_finite(&self, lane: usize) -> bool {
        self.exponents[lane].is_none_or(|(_, max)| max <= get_exponent(T::MAX_FINITE) + 1)
    }

    pub fn are_all_finite(&self) -> bool {
        (0..self.lanes.width).all(|lane| self.is_finite(lane))
    }

    /// Calls `emit(lane, addends)` for each lane. The addends' exact sum is that of the lane's
    /// terms; for `SquareAndError` of `f64`, the second half has the errors. They are `None` where
    /// the lane's range is too wide or a value is not finite.
    #[inline(always)]
    pub fn sum(&self, term: SumTerm, mut emit: impl FnMut(usize, Option<&[f64]>)) {
        let width = self.lanes.width;
        let count_bits = get_count_bits(self.lanes);
        let get_capacity = |level_count: usize| level_count as i32 * (LEVEL_BITS - count_bits) + 2;
        let is_exact = |sums: &LevelSums, lane: usize| {
            let top = sums.window_tops[lane];
            let capacity = get_capacity(sums.level_count);
            self.exponents[lane].is_none()
                || self
                    .get_bit_range(term, lane)
                    .is_some_and(|range| (range.high <= top) & (range.low >= top - capacity))
        };
        // Summing one lane in scalar code costs about as much as another pass over 32 lanes.
        let max_scalar_count = width / 32;
        let second_pass;
        let mut sums = &self.sums;
        let is_mispredicted = |&lane: &usize| !is_exact(&self.sums, lane) && self.is_finite(lane);
        if term != self.term
            || term.is_quadratic()
            || (0..width).filter(is_mispredicted).count() > max_scalar_count
        {
            let ranges = Vec::from_iter((0..width).map(|lane| self.get_bit_range(term, lane)));
            let is_sufficient = |&level_count: &usize| {
                let is_too_wide =
                    |range: &&BitRange| range.high - range.low > get_capacity(level_count);
                ranges.iter().flatten().filter(is_too_wide).count() <= max_scalar_count
            };
            let window_tops =
                ranges.iter().map(|range| range.map_or(0, |range| range.high)).collect();
            second_pass = match [2, 3].into_iter().find(is_sufficient) {
                Some(2) => sum_terms::<T, 2>(term, self.lanes, window_tops),
                Some(_) => sum_terms::<T, 3>(term, self.lanes, window_tops),
                None => sum_terms::<T, 6>(term, self.lanes, window_tops),
            };
            sums = &second_pass;
        }
        for (lane, addends) in sums.addends.chunks_exact(sums.addends.len() / width).enumerate() {
            emit(lane, is_exact(sums, lane).then_some(addends));
        }
    }

    /// The range of a lane's terms, unless all are zero or one could overflow or underflow. The
    /// errors of squares lie within the same range shifted down by 53 bits.
    #[inline(always)]
    fn get_bit_range(&self, term: SumTerm, lane: usize) -> Option<BitRange> {
        let (min, max) = self.exponents[lane].filter(|_| self.is_finite(lane))?;
        let fraction_bits = if T::NEEDS_COMPENSATION { 52 } else { 23 };
        let (low, high, limit) = match term {
            SumTerm::Value | SumTerm::Magnitude => (min - fraction_bits, max, EXPONENT_LIMIT),
            _ => (2 * min - (2 * fraction_bits).min(52), 2 * max, EXPONENT_LIMIT / 2 - 20),
        };
        (-limit <= min && max <= limit).then_some(BitRange { low, high })
    }
}

fn get_count_bits<T: Real>(lanes: Strip<T>) -> i32 {
    lanes.row_count().next_power_of_two().ilog2() as i32
}

#[inline(always)]
fn get_exponent(magnitude: f64) -> i32 {
    (magnitude.to_bits() >> 52) as i32 - 1023
}

/// Predicts the upper end of each lane's window from its first four values.
fn predict_window_tops<T: Real>(lanes: Strip<T>) -> Vec<i32> {
    let mut window_tops = vec![0; lanes.width];
    vectorized!(_ => {
        for row in lanes.rows().take(4) {
            for (top, &value) in window_tops.iter_mut().zip(row) {
                *top = (*top).max((value.into().to_bits() >> 52) as i32 & 0x7ff);
            }
        }
        // A lane that starts with zeros takes the maximum of the other lanes.
        let fallback = window_tops.iter().copied().max().filter(|&top| top > 0).unwrap_or(1023);
        for top in &mut window_tops {
            let biased_exponent = if *top == 0 { fallback } else { *top };
            *top = (biased_exponent - 1023 + PREDICTION_HEADROOM_BITS).min(EXPONENT_LIMIT);
        }
    });
    window_tops
}

fn sum_terms<T: Real, const LEVELS: usize>(
    term: SumTerm,
    lanes: Strip<T>,
    window_tops: Vec<i32>,
) -> LevelSums {
    macro_rules! sum {
        ($term:ident, $sums:literal) => {
            vectorized!(simd => sum_levels::<_, T, LEVELS, $sums, 0>(
                simd, SumTerm::$term, lanes, window_tops, &mut vec![],
            ))
        };
    }
    match term {
        SumTerm::Value => sum!(Value, 1),
        SumTerm::Magnitude => sum!(Magnitude, 1),
        SumTerm::SquareAndError if T::NEEDS_COMPENSATION => sum!(SquareAndError, 2),
        // The square of an `f32` has no rounding error.
        SumTerm::Square | SumTerm::SquareAndError => sum!(Square, 1),
    }
}

/// The state of [`BLOCK_LANES`] lanes. `SUMS` is the number of sums that a term has.
/// `RANGE_VECTORS` is the number of 256-bit vectors that the lanes' values fill, or 0 if their
/// exponent range is not measured.
#[derive(Clone, Copy)]
struct LaneBlock<S: Simd, const LEVELS: usize, const SUMS: usize, const RANGE_VECTORS: usize> {
    sums: [[f64x8<S>; LEVELS]; SUMS],
    /// The bits of the largest magnitude. Of an `f64`, only the upper half is meaningful.
    maxima: [u32x8<S>; RANGE_VECTORS],
    /// The bits of the smallest magnitude minus 1, so that a zero wraps around and is ignored.
    minima: [u32x8<S>; RANGE_VECTORS],
}

#[allow(clippy::needless_range_loop, reason = "these loops are unrolled into registers")]
impl<S: Simd, const LEVELS: usize, const SUMS: usize, const RANGE_VECTORS: usize>
    LaneBlock<S, LEVELS, SUMS, RANGE_VECTORS>
{
    #[inline(always)]
    fn add<T: Real>(&mut self, simd: S, term: SumTerm, values: &[T; BLOCK_LANES]) {
        let &[a, b, c, d, e, f, g, h] = values;
        let x = f64x8::load_array(
            simd,
            [a.into(), b.into(), c.into(), d.into(), e.into(), f.into(), g.into(), h.into()],
        );
        for sum_index in 0..SUMS {
            let mut remainder = match term {
                SumTerm::Value => x,
                SumTerm::Magnitude => x.abs(),
                _ if sum_index == 0 => x * x,
                _ => x.mul_sub_precise(x, x * x),
            };
            for level in 0..LEVELS {
                let sum = self.sums[sum_index][level] + remainder;
                remainder -= sum - self.sums[sum_index][level];
                self.sums[sum_index][level] = sum;
            }
        }
        for index in 0..RANGE_VECTORS {
            let bits = u32x8::from_slice(simd, &bytemuck::cast_slice(values)[8 * index..][..8]);
            let (magnitude, predecessor): (u32x8<S>, u32x8<S>) = if T::NEEDS_COMPENSATION {
                let magnitude = bits.bitcast::<u64x4<S>>() & (u64::MAX >> 1);
                (magnitude.bitcast(), (magnitude - 1).bitcast())
            } else {
                (bits & (u32::MAX >> 1), (bits & (u32::MAX >> 1)) - 1)
            };
            self.maxima[index] = self.maxima[index].max(magnitude);
            self.minima[index] = self.minima[index].min(predecessor);
        }
    }

    #[inline(always)]
    fn get_exponents<T: Real>(&self, lane: usize) -> Option<(i32, i32)> {
        let [min, max] = [&self.minima, &self.maxima].map(|vectors| match T::NEEDS_COMPENSATION {
            true => vectors[lane / 4].as_array()
                [lane % 4 * 2 + usize::from(cfg!(target_endian = "little"))],
            false => vectors[0].as_array()[lane],
        });
        let (fraction_bits, bias) = if T::NEEDS_COMPENSATION { (20, 1023) } else { (23, 127) };
        let to_exponent = |bits: u32| (bits >> fraction_bits) as i32 - bias;
        (min != u32::MAX).then(|| (to_exponent(min), to_exponent(max) + 1))
    }
}

/// Sums each lane in the window that ends at its element of `window_tops`, and fills `exponents` if
/// `RANGE_VECTORS` is not 0.
#[inline(always)]
fn sum_levels<
    S: Simd,
    T: Real,
    const LEVELS: usize,
    const SUMS: usize,
    const RANGE_VECTORS: usize,
>(
    simd: S,
    term: SumTerm,
    lanes: Strip<T>,
    window_tops: Vec<i32>,
    exponents: &mut Vec<Option<(i32, i32)>>,
) -> LevelSums {
    let count_bits = get_count_bits(lanes);
    let get_offset = |top: i32, sum_index: usize, level: usize| {
        let window_top = top - 53 * sum_index as i32 - level as i32 * (LEVEL_BITS - count_bits);
        let biased_exponent = (window_top + count_bits + 2 + 1023).max(1) as u64;
        if level + 1 == LEVELS { 0.0 } else { f64::from_bits(biased_exponent << 52 | 1 << 51) }
    };
    let empty = LaneBlock::<S, LEVELS, SUMS, RANGE_VECTORS> {
        sums: [[f64x8::splat(simd, 0.0); _]; _],
        maxima: [u32x8::splat(simd, 0); _],
        minima: [u32x8::splat(simd, u32::MAX); _],
    };
    let mut blocks = vec![empty; lanes.width.div_ceil(BLOCK_LANES)];
    let get_level_indices = || (0..SUMS * LEVELS).map(|index| (index / LEVELS, index % LEVELS));
    for (lane, &top) in window_tops.iter().enumerate() {
        for (sum_index, level) in get_level_indices() {
            let sums = blocks[lane / BLOCK_LANES].sums[sum_index][level].as_mut_array();
            sums[lane % BLOCK_LANES] = get_offset(top, sum_index, level);
        }
    }
    for_each_block(
        lanes,
        &mut blocks,
        #[inline(always)]
        |block, values| block.add(simd, term, values),
    );
    let mut addends = vec![0.0; window_tops.len() * SUMS * LEVELS];
    for (lane, &top) in window_tops.iter().enumerate() {
        for (index, (sum_index, level)) in get_level_indices().enumerate() {
            let sum =
                blocks[lane / BLOCK_LANES].sums[sum_index][level].as_array()[lane % BLOCK_LANES];
            addends[lane * SUMS * LEVELS + index] = sum - get_offset(top, sum_index, level);
        }
    }
    if RANGE_VECTORS > 0 {
        let get_exponents =
            |lane| LaneBlock::get_exponents::<T>(&blocks[lane / BLOCK_LANES], lane % BLOCK_LANES);
        exponents.extend((0..window_tops.len()).map(get_exponents));
    }
    LevelSums { level_count: LEVELS, window_tops, addends }
}

/// Calls `add` for each block of each row. Lanes beyond the strip's width get arbitrary values, and
/// those beyond the end of an incomplete row get zeros.
#[inline(always)]
fn for_each_block<T: Real, B: Copy>(
    lanes: Strip<T>,
    blocks: &mut [B],
    add: impl Fn(&mut B, &[T; BLOCK_LANES]),
) {
    const PREFETCH_BYTES: usize = 2048;
    let Strip { values, width, stride } = lanes;
    let block_count = blocks.len();
    let prefetch_distance = if width == stride { PREFETCH_BYTES / size_of::<T>() } else { stride };
    // One row from each quarter, as in `Strip::for_each`.
    let quarter_length =
        (values.len() + stride).saturating_sub(block_count * BLOCK_LANES) / stride / 4 * stride;
    for start in (0..quarter_length).step_by(stride) {
        let get_row =
            |index: usize| &values[index * quarter_length + start..].as_chunks().0[..block_count];
        let rows = [get_row(0), get_row(1), get_row(2), get_row(3)];
        for (index, stored) in blocks.iter_mut().enumerate() {
            let mut block = *stored;
            rows.iter().for_each(|row| prefetch(&row[index], prefetch_distance));
            add(&mut block, &rows[0][index]);
            add(&mut block, &rows[1][index]);
            add(&mut block, &rows[2][index]);
            add(&mut block, &rows[3][index]);
            *stored = block;
        }
    }
    for row in values.get(4 * quarter_length..).unwrap_or_default().chunks(stride) {
        for (block, chunk) in blocks.iter_mut().zip(row.chunks(BLOCK_LANES)) {
            let mut padded = [T::default(); BLOCK_LANES];
            let values = chunk.as_array().unwrap_or_else(|| {
                padded[..chunk.len()].copy_from_slice(chunk);
                &padded
            });
            add(block, values);
        }
    }
}
