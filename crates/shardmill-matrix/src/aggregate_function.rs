//! The aggregate functions, with their NumPy names and SystemDS opcodes.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

use crate::axis::Axis;
use crate::kernels::fold::Fold;
use crate::statistic::{ExtraStatistic, Statistic};

/// A reduction of many elements to one number. Implicit zeros count, and a NaN makes the result
/// NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Aggregate {
    /// The sum.
    Sum,
    /// The sum of squares.
    SumOfSquares,
    /// The mean.
    Mean,
    /// The variance over n, as in NumPy.
    Variance,
    /// The variance over n - 1, as in SystemDS; 0 for one value.
    SampleVariance,
    /// The standard deviation over n.
    StandardDeviation,
    /// The product.
    Product,
    /// The smallest value.
    Min,
    /// The largest value.
    Max,
    /// The 0-based index of the first minimum or NaN, as in NumPy.
    ArgMin,
    /// The 0-based index of the first maximum or NaN, as in NumPy.
    ArgMax,
    /// The 1-based index of the last minimum or NaN, as in SystemDS.
    IndexMin,
    /// The 1-based index of the last maximum or NaN, as in SystemDS.
    IndexMax,
    /// The sum of absolute values.
    L1,
    /// The square root of the sum of squares.
    L2,
    /// The largest absolute value.
    MaxAbs,
}

use Aggregate::*;

const NAMES: [(&str, Aggregate); 13] = [
    ("sum", Sum),
    ("sumsq", SumOfSquares),
    ("mean", Mean),
    ("var", Variance),
    ("std", StandardDeviation),
    ("prod", Product),
    ("min", Min),
    ("max", Max),
    ("argmin", ArgMin),
    ("argmax", ArgMax),
    ("l1", L1),
    ("l2", L2),
    ("maxabs", MaxAbs),
];

const OPCODE_SUFFIXES: [(&str, Aggregate); 10] = [
    ("k+", Sum),
    ("+", Sum),
    ("sqk+", SumOfSquares),
    ("mean", Mean),
    ("var", SampleVariance),
    ("*", Product),
    ("min", Min),
    ("max", Max),
    ("imin", IndexMin),
    ("imax", IndexMax),
];

impl Aggregate {
    /// Parses a name such as `sum`, whose axis is `axis` or else [`Axis::Row`], or a SystemDS
    /// opcode such as `uack+`, which implies its axis.
    ///
    /// # Errors
    ///
    /// If `text` is unknown, or is an opcode whose axis differs from `axis`.
    pub fn parse(text: &str, axis: Option<Axis>) -> Result<(Self, Axis)> {
        let look_up = |table: &[(&str, Self)], text: &str| {
            table.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, found)| found)
        };
        if let Some(aggregate) = look_up(&NAMES, text) {
            return Ok((aggregate, axis.unwrap_or(Axis::Row)));
        }
        let prefixes = [("uar", Axis::Row), ("uac", Axis::Column), ("ua", Axis::All)];
        let opcode = prefixes.into_iter().find_map(|(prefix, axis)| {
            let (actual_prefix, suffix) = text.split_at_checked(prefix.len())?;
            let aggregate = look_up(&OPCODE_SUFFIXES, suffix)?;
            let is_defined = axis == Axis::Row || !aggregate.is_index();
            (is_defined && actual_prefix.eq_ignore_ascii_case(prefix)).then_some((aggregate, axis))
        });
        match (opcode, axis) {
            (Some((_, implied)), Some(requested)) if implied != requested => {
                Err(Error::usage(format!(
                    "{text:?} aggregates {}, but the explicit axis selects {}",
                    implied.description(),
                    requested.description()
                )))
            }
            (Some(parsed), _) => Ok(parsed),
            (None, _) => Err(Error::usage(format!(
                "unknown aggregate {text:?}; choose from {}, or join ua, uar or uac to one of {} \
                 (the last two for rows only)",
                NAMES.map(|(name, _)| name).join(" "),
                OPCODE_SUFFIXES.map(|(suffix, _)| suffix).join(" ")
            ))),
        }
    }

    /// Whether the result is an index, and therefore an integer.
    pub fn is_index(self) -> bool {
        matches!(self, ArgMin | ArgMax | IndexMin | IndexMax)
    }

    pub(crate) fn statistic(self) -> Statistic {
        let (fold, extra) = match self {
            Sum | Mean => (Fold::Sum, ExtraStatistic::None),
            SumOfSquares | L2 => (Fold::Squares, ExtraStatistic::None),
            Variance | SampleVariance | StandardDeviation => {
                (Fold::Sum, ExtraStatistic::SquaredDeviations)
            }
            Product => (Fold::Product, ExtraStatistic::None),
            Min => (Fold::Min, ExtraStatistic::None),
            Max => (Fold::Max, ExtraStatistic::None),
            ArgMin => (Fold::Min, ExtraStatistic::FirstIndex),
            ArgMax => (Fold::Max, ExtraStatistic::FirstIndex),
            IndexMin => (Fold::Min, ExtraStatistic::LastIndex),
            IndexMax => (Fold::Max, ExtraStatistic::LastIndex),
            L1 => (Fold::Magnitudes, ExtraStatistic::None),
            MaxAbs => (Fold::MaxMagnitude, ExtraStatistic::None),
        };
        Statistic::new(fold, extra)
    }

    /// Converts this aggregate's statistic, over `count` elements each, to its values in `totals`.
    #[inline(always)]
    pub(crate) fn finish(self, count: f64, totals: &mut [f64], extras: &[f64]) {
        let pairs = totals.iter_mut().zip(extras);
        match self {
            Sum | SumOfSquares | Product | Min | Max | L1 | MaxAbs => {}
            Mean => pairs.for_each(|(total, _)| *total /= count),
            L2 => pairs.for_each(|(total, _)| *total = total.sqrt()),
            Variance => pairs.for_each(|(total, deviations)| *total = deviations / count),
            SampleVariance => {
                let degrees_of_freedom = if count > 1.0 { count - 1.0 } else { count };
                pairs.for_each(|(total, deviations)| *total = deviations / degrees_of_freedom);
            }
            StandardDeviation => {
                pairs.for_each(|(total, deviations)| *total = (deviations / count).sqrt())
            }
            ArgMin | ArgMax => pairs.for_each(|(total, index)| *total = *index),
            IndexMin | IndexMax => pairs.for_each(|(total, index)| *total = index + 1.0),
        }
    }
}
