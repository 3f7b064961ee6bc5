//! Reductions of many elements to one number, generic over scalars and SIMD vectors.

use std::ops::{Add, Mul, Sub};

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::real::Real;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fold {
    Sum,
    /// The sum of `|x|`.
    Magnitudes,
    /// The sum of `(x - center)²`.
    Squares,
    Product,
    /// The product of `min(|x|, 1)`, a lower bound of every partial product. For rows only.
    ProductBound,
    Min,
    Max,
    MaxMagnitude,
    /// A faster `Max` that may ignore a NaN. For rows only.
    FastMax,
}

/// Runs `body` with `fold` as a constant, so that the compiler removes its matches from the inner
/// loop.
macro_rules! specialized {
    ($fold:expr, $name:ident => $body:expr) => {
        specialized!(
            $fold, $name => $body;
            Sum Magnitudes Squares Product ProductBound Min Max MaxMagnitude FastMax
        )
    };
    ($fold:expr, $name:ident => $body:expr; $($variant:ident)*) => {
        match $fold {
            $(Fold::$variant => {
                const $name: Fold = Fold::$variant;
                $body
            })*
        }
    };
}
pub(super) use specialized;

/// The running state of a fold. For a sum, `correction` is the accumulated rounding error of
/// `value`.
#[derive(Clone, Copy, Debug)]
pub struct FoldState<V> {
    pub value: V,
    pub correction: V,
}

impl<V: Lanes> FoldState<V> {
    #[inline(always)]
    pub fn new(value: V) -> Self {
        // Adding -0 is the identity, so the compiler removes it; adding 0 would change a -0.
        Self { value, correction: value.splat_like(-0.0) }
    }

    /// The result. The correction of an infinite sum is NaN, and is ignored.
    #[inline(always)]
    pub fn total(self) -> V {
        self.value + self.correction.finite_or(-0.0)
    }
}

impl Fold {
    pub fn is_sum(self) -> bool {
        matches!(self, Self::Sum | Self::Magnitudes | Self::Squares)
    }

    #[inline(always)]
    pub fn identity(self) -> f64 {
        match self {
            Self::Product | Self::ProductBound => 1.0,
            Self::Min => f64::INFINITY,
            Self::Max | Self::FastMax => f64::NEG_INFINITY,
            _ => 0.0,
        }
    }

    /// The term that the element `x` contributes.
    #[inline(always)]
    pub fn term<V: Lanes>(self, x: V, center: V) -> V {
        match self {
            Self::Magnitudes | Self::MaxMagnitude => x.magnitude(),
            Self::Squares => (x - center) * (x - center),
            Self::ProductBound => x.magnitude().min_or_nan(x.splat_like(1.0)),
            _ => x,
        }
    }

    #[inline(always)]
    pub fn join<V: Lanes>(
        self,
        is_compensated: bool,
        a: FoldState<V>,
        b: FoldState<V>,
    ) -> FoldState<V> {
        match self {
            Self::Product | Self::ProductBound => FoldState::new(a.value * b.value),
            Self::Min => FoldState::new(a.value.min_or_nan(b.value)),
            Self::Max | Self::MaxMagnitude => FoldState::new(a.value.max_or_nan(b.value)),
            Self::FastMax => FoldState::new(a.value.fast_max(b.value)),
            _ if !is_compensated => FoldState::new(a.value + b.value),
            _ => {
                let (value, error) = two_sum(a.value, b.value);
                FoldState { value, correction: a.correction + (b.correction + error) }
            }
        }
    }

    /// The smaller of two values for `Min`, and otherwise the larger. It is commutative: -0 is
    /// less than 0, and the result is NaN if either is.
    #[inline(always)]
    pub fn select_extreme(self, a: f64, b: f64) -> f64 {
        let min = |a: f64, b: f64| {
            let first = if a < b { a } else { b };
            let second = if b < a { b } else { a };
            f64::from_bits(first.to_bits() | second.to_bits())
        };
        if self == Self::Min { min(a, b) } else { -min(-a, -b) }
    }

    /// The fold of two elements.
    #[inline(always)]
    pub(super) fn join_pair<T: Real, V: Lanes>(self, a: V, b: V, center: V) -> FoldState<V> {
        let a = self.term(a, center);
        let b = self.term(b, center);
        self.join(T::NEEDS_COMPENSATION, FoldState::new(a), FoldState::new(b))
    }
}

/// Knuth's two-sum: the rounded sum and its exact error, whichever term is larger. The error is
/// not finite if anything overflows.
#[inline(always)]
pub fn two_sum<V: Lanes>(a: V, b: V) -> (V, V) {
    let sum = a + b;
    let b_virtual = sum - a;
    (sum, (a - (sum - b_virtual)) + (b - b_virtual))
}

/// A scalar `f64` or a SIMD vector of them.
pub trait Lanes: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn splat_like(self, value: f64) -> Self;
    fn magnitude(self) -> Self;
    fn finite_or(self, other: f64) -> Self;
    /// NaN if either is.
    fn min_or_nan(self, other: Self) -> Self;
    /// NaN if either is.
    fn max_or_nan(self, other: Self) -> Self;
    /// Either operand if one is NaN.
    fn fast_max(self, other: Self) -> Self;
}

impl Lanes for f64 {
    #[inline(always)]
    fn splat_like(self, value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        self.abs()
    }

    #[inline(always)]
    fn finite_or(self, other: f64) -> Self {
        if self.is_finite() { self } else { other }
    }

    #[inline(always)]
    fn min_or_nan(self, other: Self) -> Self {
        if (self < other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn max_or_nan(self, other: Self) -> Self {
        if (self > other) | self.is_nan() { self } else { other }
    }

    #[inline(always)]
    fn fast_max(self, other: Self) -> Self {
        self.max(other)
    }
}

impl<S: Simd> Lanes for f64x4<S> {
    #[inline(always)]
    fn splat_like(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        self.abs()
    }

    #[inline(always)]
    fn finite_or(self, other: f64) -> Self {
        self.is_finite().select(self, self.splat_like(other))
    }

    #[inline(always)]
    fn min_or_nan(self, other: Self) -> Self {
        self.is_nan().select(self, self.simd_lt(other).select(self, other))
    }

    #[inline(always)]
    fn max_or_nan(self, other: Self) -> Self {
        self.is_nan().select(self, self.simd_gt(other).select(self, other))
    }

    #[inline(always)]
    fn fast_max(self, other: Self) -> Self {
        self.max(other)
    }
}
