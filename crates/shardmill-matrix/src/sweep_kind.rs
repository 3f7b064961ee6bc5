//! What a sweep computes, independent of its axis.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

use crate::aggregate_function::Aggregate;
use crate::exact::extended_float::ExtendedFloat;
use crate::kernels::fold::Fold;
use crate::kernels::real::Real;
use crate::op::{Op, SweepStep};
use crate::statistic::{ExtraStatistic, Statistic};

/// Values whose standard deviation is at most this fraction of their mean are treated as constant,
/// because the rounding error of the mean alone can cause such a deviation.
pub const CONSTANT_TOLERANCE: f64 = 2.0 * f64::EPSILON;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SweepKind {
    Binary(Op, Aggregate),
    Normalize(Norm),
    Standardize,
    Softmax,
}

/// The norm that [`Sweep::normalize`](crate::Sweep::normalize) scales to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Norm {
    /// The sum of absolute values.
    L1,
    /// The Euclidean length.
    L2,
    /// The largest absolute value.
    Max,
}

impl Norm {
    fn aggregate(self) -> Aggregate {
        match self {
            Self::L1 => Aggregate::L1,
            Self::L2 => Aggregate::L2,
            Self::Max => Aggregate::MaxAbs,
        }
    }
}

impl FromStr for Norm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "l1" => Ok(Self::L1),
            "l2" => Ok(Self::L2),
            "max" => Ok(Self::Max),
            _ => Err(Error::usage(format!("norm must be l1, l2 or max, not {text:?}"))),
        }
    }
}

impl SweepKind {
    /// The aggregate that the operands are derived from.
    #[inline(always)]
    pub fn aggregate(self) -> Aggregate {
        match self {
            Self::Binary(_, aggregate) => aggregate,
            Self::Normalize(norm) => norm.aggregate(),
            Self::Standardize => Aggregate::StandardDeviation,
            Self::Softmax => Aggregate::Max,
        }
    }

    pub fn statistic(self) -> Statistic {
        match self {
            Self::Binary(_, aggregate) => aggregate.statistic(),
            Self::Softmax => Statistic::new(Fold::Max, ExtraStatistic::Exponentials),
            _ => Statistic { skips_nan: true, ..self.aggregate().statistic() },
        }
    }

    /// The operands of a one-step sweep whose aggregate is `value`.
    #[inline(always)]
    pub fn to_operands(self, value: ExtendedFloat) -> [ExtendedFloat; 2] {
        let is_zero_norm = matches!(self, Self::Normalize(_)) && value.is_zero();
        [if is_zero_norm { 1.0.into() } else { value }, ExtendedFloat::default()]
    }

    /// Whether the result is a quotient, which does not change if values and operands are scaled.
    pub fn is_scale_invariant(self) -> bool {
        matches!(self, Self::Binary(Op::Divide, _) | Self::Normalize(_) | Self::Standardize)
    }

    /// The power of two by which to scale values of type `T` and their `operands`, so that an
    /// intermediate result overflows or underflows only if the quotient does. It is usually 0.
    #[inline]
    pub fn get_scale_exponent<T: Real>(self, [first, second]: [ExtendedFloat; 2]) -> i32 {
        let (divisor, largest) = match self {
            // `x - mean` can exceed the deviation by a factor of the square root of the count.
            Self::Standardize => (second, first.to_f64().abs().max(second.to_f64()) * 2e9),
            _ => (first, first.to_f64().abs()),
        };
        let min_exponent = (T::MIN_NORMAL.to_bits() >> 52) as i32 - 1023;
        if !self.is_scale_invariant() || divisor.is_zero() || !divisor.is_finite() {
            0
        } else if largest > T::MAX_FINITE {
            min_exponent
        } else if divisor.to_f64().abs() < T::MIN_NORMAL {
            -min_exponent
        } else {
            0
        }
    }

    /// The element-wise steps, in order.
    pub fn steps(self) -> impl Iterator<Item = SweepStep> {
        let divide = SweepStep::Apply(Op::Divide);
        let (first, second) = match self {
            Self::Binary(op, _) => (SweepStep::Apply(op), None),
            Self::Normalize(_) => (divide, None),
            Self::Standardize => (SweepStep::Apply(Op::Subtract), Some(divide)),
            Self::Softmax => (SweepStep::Exponentiate, Some(divide)),
        };
        [first].into_iter().chain(second)
    }

    pub fn skips_implicit_zeros(self) -> bool {
        self.steps().all(|step| matches!(step, SweepStep::Apply(op) if op.skips_implicit_zeros()))
    }

    /// Converts the statistic of `count` elements to the operands of the first and second step.
    #[inline(always)]
    pub fn finish(self, count: f64, totals: &mut [f64], extras: &mut [f64]) {
        match self {
            Self::Binary(_, aggregate) => aggregate.finish(count, totals, extras),
            Self::Normalize(norm) => {
                norm.aggregate().finish(count, totals, extras);
                for norm in totals {
                    *norm += f64::from(u8::from(*norm == 0.0));
                }
            }
            Self::Standardize => {
                for (total, extra) in totals.iter_mut().zip(extras) {
                    let mean = *total / count;
                    let deviation = (*extra / count).sqrt();
                    let is_constant = deviation <= CONSTANT_TOLERANCE * mean.abs();
                    *total = mean;
                    *extra = if is_constant { 1.0 } else { deviation };
                }
            }
            Self::Softmax => {}
        }
    }
}
