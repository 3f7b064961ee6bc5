//! Points, bounding boxes, and open or periodic space.

use serde::{Deserialize, Serialize};
use shardmill_core::{Array, DType, Error, Result};

/// A position.
pub type Point = [f64; 3];

/// Borrowed positions, in their original precision.
#[derive(Clone, Copy, Debug)]
pub enum Points<'a> {
    /// Single precision.
    F32(&'a [[f32; 3]]),
    /// Double precision.
    F64(&'a [[f64; 3]]),
}

/// Runs one generic expression on the slice inside a [`Points`].
macro_rules! with_points {
    ($points:expr, $slice:ident => $body:expr) => {
        match $points {
            $crate::Points::F32($slice) => $body,
            $crate::Points::F64($slice) => $body,
        }
    };
}
pub(crate) use with_points;

impl<'a> Points<'a> {
    /// Borrows the rows of an *n* × 3 array.
    ///
    /// # Errors
    ///
    /// Fails if `array` has another shape, or is not `float32` or `float64`.
    pub fn from_array(array: &'a Array) -> Result<Self> {
        match (array.dtype(), array.shape()) {
            (dtype @ (DType::F32 | DType::F64), [_, 3]) => {
                Ok(Self::from_bytes(dtype, array.bytes()))
            }
            _ => Err(Error::usage(format!(
                "expected positions of shape (n, 3) and type float32 or float64, found {array:?}"
            ))),
        }
    }

    /// `aligned` must hold whole points of `dtype`, and be aligned for it unless it is empty.
    pub(crate) fn from_bytes(dtype: DType, aligned: &'a [u8]) -> Self {
        match dtype {
            _ if aligned.is_empty() && dtype == DType::F32 => Self::F32(&[]),
            _ if aligned.is_empty() => Self::F64(&[]),
            DType::F32 => Self::F32(bytemuck::cast_slice(aligned)),
            _ => Self::F64(bytemuck::cast_slice(aligned)),
        }
    }

    /// The number of points.
    pub fn len(self) -> usize {
        with_points!(self, points => points.len())
    }

    /// Whether there are no points.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The point at `index`, converted to `f64`.
    ///
    /// # Panics
    ///
    /// Panics if `index` is out of bounds.
    #[inline(always)]
    pub fn point(self, index: usize) -> Point {
        match self {
            Self::F32(points) => widen_point(points[index]),
            Self::F64(points) => points[index],
        }
    }

    /// The points in `range`.
    ///
    /// # Panics
    ///
    /// Panics if `range` is out of bounds.
    #[must_use]
    pub fn slice(self, range: std::ops::Range<usize>) -> Self {
        match self {
            Self::F32(points) => Self::F32(&points[range]),
            Self::F64(points) => Self::F64(&points[range]),
        }
    }

    /// Returns the bounding box, or the index of the first non-finite point.
    pub(crate) fn compute_bounds(self) -> Result<Bounds, usize> {
        fearless_simd::dispatch!(shardmill_core::simd::get_level(), _ => {
            with_points!(self, points => compute_slice_bounds(points))
        })
    }
}

#[inline(always)]
pub(crate) fn widen_point<T: Into<f64>>([x, y, z]: [T; 3]) -> Point {
    [x.into(), y.into(), z.into()]
}

/// Calls `value` for each axis. Unlike `array::map`, this is always inlined into SIMD code.
#[inline(always)]
pub(crate) fn map_axes<T>(value: impl Fn(usize) -> T) -> [T; 3] {
    [value(0), value(1), value(2)]
}

/// Compiles to one instruction. `f64::min` needs three, because it handles NaN.
#[inline(always)]
pub(crate) fn fast_min<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[inline(always)]
pub(crate) fn fast_max<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
fn compute_slice_bounds<T>(points: &[[T; 3]]) -> Result<Bounds, usize>
where
    T: Copy + Default + PartialOrd + Into<f64> + From<f32>,
    T: std::ops::Add<Output = T> + std::ops::Mul<Output = T>,
{
    // Eight points are 24 values, which fill whole vectors with each lane on a fixed axis.
    let (blocks, _) = points.as_flattened().as_chunks::<24>();
    let mut low = [T::from(f32::INFINITY); 24];
    let mut high = [T::from(f32::NEG_INFINITY); 24];
    // `x * 0` is NaN unless `x` is finite, so these stay 0 only if all values are finite.
    let mut finite_checks = [T::default(); 24];
    for values in blocks {
        for lane in 0..24 {
            low[lane] = fast_min(low[lane], values[lane]);
            high[lane] = fast_max(high[lane], values[lane]);
            finite_checks[lane] = finite_checks[lane] + values[lane] * T::default();
        }
    }
    let checked_count = if finite_checks == [T::default(); 24] { 8 * blocks.len() } else { 0 };
    let mut bounds = Bounds::EMPTY;
    for (index, &point) in points.iter().enumerate().skip(checked_count) {
        if !widen_point(point).iter().all(|value| value.is_finite()) {
            return Err(index);
        }
        bounds.include(widen_point(point));
    }
    for (&low, &high) in low.as_chunks().0.iter().zip(high.as_chunks().0) {
        bounds = bounds.union(&Bounds { low: widen_point(low), high: widen_point(high) });
    }
    Ok(bounds)
}

pub(crate) fn non_finite_error(index: usize, point: Point) -> Error {
    Error::data(format!("position {index} is {point:?}, but coordinates must be finite"))
}

/// An axis-aligned bounding box.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    /// The corner with the minimum coordinates.
    pub low: Point,
    /// The corner with the maximum coordinates.
    pub high: Point,
}

impl Bounds {
    pub(crate) const EMPTY: Self = Self { low: [f64::INFINITY; 3], high: [f64::NEG_INFINITY; 3] };

    #[inline(always)]
    pub(crate) fn include(&mut self, point: Point) {
        *self = self.union(&Self { low: point, high: point });
    }

    #[inline(always)]
    pub(crate) fn union(&self, other: &Self) -> Self {
        Self {
            low: map_axes(|axis| fast_min(self.low[axis], other.low[axis])),
            high: map_axes(|axis| fast_max(self.high[axis], other.high[axis])),
        }
    }

    /// The length along each axis.
    #[inline(always)]
    pub fn extent(&self) -> Point {
        map_axes(|axis| self.high[axis] - self.low[axis])
    }
}

/// Open space, or a periodic box with a corner at the origin. Each axis can be either.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    /// Infinite for an open axis, so that one distance formula handles open and periodic axes.
    pub(crate) period: Point,
}

impl Space {
    /// Space that does not wrap.
    pub const OPEN: Self = Self { period: [f64::INFINITY; 3] };

    /// Creates a periodic box. As in a snapshot's `BoxSize`, an axis with side 0 does not wrap.
    ///
    /// # Errors
    ///
    /// Fails if a side is negative or not finite.
    pub fn periodic(sides: Point) -> Result<Self> {
        if !sides.iter().all(|side| side.is_finite() && *side >= 0.0) {
            return Err(Error::usage(format!(
                "each side of a periodic box must be finite and >= 0, found {sides:?}"
            )));
        }
        Ok(Self { period: sides.map(|side| if side == 0.0 { f64::INFINITY } else { side }) })
    }

    /// The sides, with 0 for an axis that does not wrap.
    pub fn sides(&self) -> Point {
        self.period.map(|period| if period.is_finite() { period } else { 0.0 })
    }

    /// The image of `point` inside the box, which includes its lower faces and not its upper ones.
    #[inline(always)]
    pub fn wrap(&self, point: Point) -> Point {
        map_axes(|axis| {
            let value = point[axis];
            let period = self.period[axis];
            let is_outside = (value >= period) | ((value < 0.0) & (period < f64::INFINITY));
            if is_outside { wrap_outside(value, period) } else { value }
        })
    }

    /// Whether no point within `bounds` needs wrapping.
    pub(crate) fn contains(&self, bounds: &Bounds) -> bool {
        (0..3).all(|axis| {
            let period = self.period[axis];
            period.is_infinite() || (bounds.low[axis] >= 0.0 && bounds.high[axis] < period)
        })
    }
}

#[cold]
fn wrap_outside(value: f64, period: f64) -> f64 {
    // For a tiny negative value, `rem_euclid` rounds up to `period`, which is outside the box.
    Some(value.rem_euclid(period)).filter(|&wrapped| wrapped < period).unwrap_or(0.0)
}

/// Fails if `length` is negative or its square is not finite.
pub(crate) fn validate_length(name: &str, length: f64) -> Result<()> {
    if length >= 0.0 && (length * length).is_finite() {
        return Ok(());
    }
    Err(Error::usage(format!("{name} must be finite and >= 0, found {length}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_wrap_maps_upper_face_to_lower_face() {
        let space = Space::periodic([10.0, 10.0, 0.0]).unwrap();
        assert_eq!(space.wrap([10.0, -1e-300, -3.0]), [0.0, 0.0, -3.0]);
        assert_eq!(space.wrap([-1.0, 31.0, 31.0]), [9.0, 1.0, 31.0]);
    }

    #[test]
    fn test_compute_bounds_reports_non_finite_point_in_any_lane() {
        let points: Vec<_> = (0..29).map(|index| [index as f32, -index as f32, 1.0]).collect();
        let expected = Bounds { low: [0.0, -28.0, 1.0], high: [28.0, 0.0, 1.0] };
        assert_eq!(Points::F32(&points).compute_bounds(), Ok(expected));
        for invalid_index in 0..29 {
            let mut points = points.clone();
            points[invalid_index][invalid_index % 3] =
                if invalid_index % 2 == 0 { f32::NAN } else { f32::INFINITY };
            assert_eq!(Points::F32(&points).compute_bounds(), Err(invalid_index));
        }
    }
}
