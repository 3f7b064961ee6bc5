//! `x op a` for parallel arrays of elements and operands.

use shardmill_core::memory::prefetch;

use super::elements::Elements;
use super::power::try_power;
use super::real::Real;
use super::simd::vectorized;
use super::tile::RowBounds;
use crate::op::{Op, SweepStep};

/// The number of cache lines that are processed between two groups of prefetches.
const CHUNK_CACHE_LINES: usize = 8;

/// Applies `step` to each element and the operand at the same index. It prefetches the elements
/// `prefetch_distance` further on, so that memory access overlaps with computation.
pub fn apply_step<T: Real>(
    step: SweepStep,
    elements: Elements<T>,
    operands: &[T],
    prefetch_distance: usize,
) {
    let SweepStep::Apply(op) = step else {
        return vectorized!(_ => exponentiate(elements, operands, prefetch_distance));
    };
    let zero = T::from_f64(0.0);
    let one = T::from_f64(1.0);
    let to_truth_values = |table: [u8; 4]| table.map(|bit| if bit == 1 { one } else { zero });
    macro_rules! apply_vectorized {
        (|$x:pat_param, $a:pat_param| $result:expr) => {
            vectorized!(_ => map_elements(
                elements, operands, prefetch_distance,
                #[inline(always)] move |$x: T, $a: T| $result,
            ))
        };
    }
    let apply_comparison = |elements, table| {
        let [less, equal, greater, unordered] = to_truth_values(table);
        vectorized!(_ => map_elements(
            elements, operands, prefetch_distance,
            #[inline(always)] move |x: T, a: T| {
                let result = if x < a { less } else { unordered };
                let result = if x > a { greater } else { result };
                if x == a { equal } else { result }
            },
        ));
    };
    let apply_logical = |elements, table| {
        let [neither, only_a, only_x, both] = to_truth_values(table);
        vectorized!(_ => map_elements(
            elements, operands, prefetch_distance,
            #[inline(always)] move |x: T, a: T| {
                let without_x = if a == zero { neither } else { only_a };
                let with_x = if a == zero { only_x } else { both };
                if x == zero { without_x } else { with_x }
            },
        ));
    };
    let apply_scalar =
        |elements, op: fn(T, T) -> T| map_elements(elements, operands, prefetch_distance, op);
    match op {
        Op::Add => apply_vectorized!(|x, a| x + a),
        Op::Subtract => apply_vectorized!(|x, a| x - a),
        Op::Multiply => apply_vectorized!(|x, a| x * a),
        Op::Divide => apply_vectorized!(|x, a| x / a),
        Op::OneMinusProduct => apply_vectorized!(|x, a| one - x * a),
        Op::Double => apply_vectorized!(|x, _| x + x),
        Op::Square => apply_vectorized!(|x, _| x * x),
        Op::Min => apply_vectorized!(|x, a| if (x < a) | x.into().is_nan() { x } else { a }),
        Op::Max => apply_vectorized!(|x, a| if (x > a) | x.into().is_nan() { x } else { a }),
        Op::IntegerDivide => {
            apply_vectorized!(|x, a| T::from_f64(integer_divide(x.into(), a.into())))
        }
        Op::Modulus => apply_vectorized!(|x, a| T::from_f64(modulus(x.into(), a.into()))),
        Op::Equal => apply_comparison(elements, [0, 1, 0, 0]),
        Op::NotEqual => apply_comparison(elements, [1, 0, 1, 1]),
        Op::Less => apply_comparison(elements, [1, 0, 0, 0]),
        Op::LessEqual => apply_comparison(elements, [1, 1, 0, 0]),
        Op::Greater => apply_comparison(elements, [0, 0, 1, 0]),
        Op::GreaterEqual => apply_comparison(elements, [0, 1, 1, 0]),
        Op::And => apply_logical(elements, [0, 0, 0, 1]),
        Op::Or => apply_logical(elements, [0, 1, 1, 1]),
        Op::Xor => apply_logical(elements, [0, 1, 1, 0]),
        Op::Power => vectorized!(_ => apply_power(elements, operands, prefetch_distance)),
        Op::FloorDivide => apply_scalar(elements, |x, a| floor_divide(x, a).0),
        Op::Remainder => apply_scalar(elements, |x, a| floor_divide(x, a).1),
        Op::BitAnd => apply_scalar(elements, |x, a| apply_bitwise(x, a, |x, a| (x & a).into())),
        Op::BitOr => apply_scalar(elements, |x, a| apply_bitwise(x, a, |x, a| (x | a).into())),
        Op::BitXor => apply_scalar(elements, |x, a| apply_bitwise(x, a, |x, a| (x ^ a).into())),
        Op::ShiftLeft => apply_scalar(elements, |x, a| apply_bitwise(x, a, shift_left)),
        Op::ShiftRight => {
            apply_scalar(elements, |x, a| {
                apply_bitwise(x, a, |x, a| x.wrapping_shr(a as u32).into())
            });
        }
    }
}

#[inline(always)]
fn map_elements<T: Real>(
    mut elements: Elements<T>,
    operands: &[T],
    prefetch_distance: usize,
    op: impl Fn(T, T) -> T,
) {
    for operands in operands[..elements.len()].chunks(CHUNK_CACHE_LINES * 64 / size_of::<T>()) {
        let chunk = take_and_prefetch(&mut elements, operands.len(), prefetch_distance);
        if let Some(source) = chunk.source {
            for ((result, &x), &a) in chunk.target.iter_mut().zip(source).zip(operands) {
                *result = op(x, a);
            }
        } else {
            for (x, &a) in chunk.target.iter_mut().zip(operands) {
                *x = op(*x, a);
            }
        }
    }
}

/// Computes `exp(x - maximum)` in two loops, because a single loop would be one dependency chain
/// that is too long for the CPU to overlap iterations.
#[inline(always)]
fn exponentiate<T: Real>(mut elements: Elements<T>, maxima: &[T], prefetch_distance: usize) {
    let mut reduced_arguments = [T::default(); CHUNK_CACHE_LINES * 16];
    let mut scales = [T::default(); CHUNK_CACHE_LINES * 16];
    for maxima in maxima[..elements.len()].chunks(CHUNK_CACHE_LINES * 64 / size_of::<T>()) {
        let chunk = take_and_prefetch(&mut elements, maxima.len(), prefetch_distance);
        let outputs = reduced_arguments.iter_mut().zip(&mut scales);
        for (((reduced, scale), &x), &a) in outputs.zip(chunk.values()).zip(maxima) {
            (*reduced, *scale) = (x - a).reduce_exp_argument();
        }
        for ((result, &reduced), &scale) in
            chunk.target.iter_mut().zip(&reduced_arguments).zip(&scales)
        {
            *result = reduced.evaluate_exp_series() * scale;
        }
    }
}

#[inline(always)]
fn apply_power<T: Real>(mut elements: Elements<T>, exponents: &[T], prefetch_distance: usize) {
    let mut powers = [T::default(); CHUNK_CACHE_LINES * 16];
    for exponents in exponents[..elements.len()].chunks(CHUNK_CACHE_LINES * 64 / size_of::<T>()) {
        let chunk = take_and_prefetch(&mut elements, exponents.len(), prefetch_distance);
        let powers = &mut powers[..exponents.len()];
        let mut needs_fallback = false;
        for ((power, &x), &a) in powers.iter_mut().zip(chunk.values()).zip(exponents) {
            *power = T::from_f64(try_power(x.into(), a.into()));
            needs_fallback |= (*power).into().is_nan();
        }
        if needs_fallback {
            let triples = powers.iter_mut().zip(chunk.values()).zip(exponents);
            triples
                .filter(|((power, _), _)| (**power).into().is_nan())
                .for_each(|((power, x), &a)| *power = x.power(a));
        }
        chunk.target.copy_from_slice(powers);
    }
}

#[inline(always)]
fn take_and_prefetch<'a, T>(
    elements: &mut Elements<'a, T>,
    len: usize,
    prefetch_distance: usize,
) -> Elements<'a, T> {
    let chunk = elements.take(len);
    for offset in (0..CHUNK_CACHE_LINES).map(|line| prefetch_distance + line * 64 / size_of::<T>())
    {
        prefetch(chunk.values(), offset);
        prefetch(chunk.target, offset);
    }
    chunk
}

/// Writes each row's value at the index of each of its elements. `operands` needs 32 elements of
/// padding at the end.
pub fn broadcast<T: Real>(values: &[f64], rows: RowBounds, operands: &mut [T]) {
    // A full-vector store may extend into the following rows, which later overwrite it.
    #[inline(always)]
    fn fill<T: Real>(operands: &mut [T], mut offset: usize, end: usize, value: f64) {
        while offset < end {
            operands[offset..][..32].copy_from_slice(&[T::from_f64(value); 32]);
            offset += 32;
        }
    }
    vectorized!(_ => match rows {
        RowBounds::Uniform(row_length @ ..=8) => {
            let mut remaining = operands;
            for &value in values {
                remaining[..8].copy_from_slice(&[T::from_f64(value); 8]);
                remaining = &mut remaining[row_length..];
            }
        }
        RowBounds::Uniform(row_length) => {
            for (row, &value) in values.iter().enumerate() {
                fill(operands, row * row_length, (row + 1) * row_length, value);
            }
        }
        RowBounds::Ragged(offsets) => {
            for (row, &value) in offsets.windows(2).zip(values) {
                fill(operands, row[0], row[1], value);
            }
        }
    });
}

/// SystemDS adds half an epsilon to the quotient's magnitude, then truncates it with a saturating
/// cast to a 64-bit integer.
#[inline(always)]
fn integer_divide(x: f64, a: f64) -> f64 {
    let quotient = x / a;
    let limit = i64::MAX as f64;
    let integer = (quotient.abs() + f64::EPSILON / 2.0).trunc().min(limit).copysign(quotient) + 0.0;
    if quotient.is_finite() { integer } else { quotient }
}

#[inline(always)]
fn modulus(x: f64, a: f64) -> f64 {
    if a == 0.0 { f64::NAN } else { x - integer_divide(x, a) * a }
}

/// Python's `divmod`, except that a zero divisor gives what IEEE division and remainder give.
#[inline(always)]
fn floor_divide<T: Real>(x: T, a: T) -> (T, T) {
    let zero = T::from_f64(0.0);
    let mut remainder = x % a;
    if a == zero {
        return (x / a, remainder);
    }
    let mut quotient = (x - remainder) / a;
    if remainder == zero {
        remainder = T::from_f64(0_f64.copysign(a.into()));
    } else if (remainder < zero) != (a < zero) {
        (quotient, remainder) = (quotient - T::from_f64(1.0), remainder + a);
    }
    // The exact quotient is an integer, so rounding to the nearest one removes the division's
    // error.
    let unrounded: f64 = quotient.into();
    let floor = unrounded.floor();
    let integer = if unrounded - floor > 0.5 { floor + 1.0 } else { floor };
    (
        T::from_f64(if unrounded == 0.0 { 0_f64.copysign((x / a).into()) } else { integer }),
        remainder,
    )
}

#[inline(always)]
fn apply_bitwise<T: Real>(x: T, a: T, op: impl Fn(i32, i32) -> f64) -> T {
    T::from_f64(op(x.into() as i32, a.into() as i32))
}

fn shift_left(x: i32, count: i32) -> f64 {
    match x.wrapping_shl(count as u32) {
        i32::MIN => f64::NAN,
        shifted => shifted.into(),
    }
}
