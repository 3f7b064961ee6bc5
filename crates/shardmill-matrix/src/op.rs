//! The binary operations, with their NumPy and SystemDS names.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

macro_rules! define_ops {
    ($($(#[$doc:meta])* $variant:ident: $($name:literal)|+,)*) => {
        /// The operation on each element `x` and its aggregate `a`. True is 1 and false is 0.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* $variant),*
        }

        const NAMES: &[(Op, &[&str])] = &[$((Op::$variant, &[$($name),+])),*];
    };
}

define_ops! {
    /// `x + a`.
    Add: "+" | "add",
    /// `x - a`.
    Subtract: "-" | "subtract",
    /// `x * a`.
    Multiply: "*" | "multiply",
    /// `x / a`.
    Divide: "/" | "divide",
    /// `x` to the power `a`, as IEEE 754 defines it.
    Power: "**" | "^" | "power",
    /// NumPy's quotient, rounded down.
    FloorDivide: "//" | "floor_divide",
    /// NumPy's remainder, with the sign of `a`.
    Remainder: "%" | "remainder" | "mod",
    /// SystemDS's quotient, truncated toward zero.
    IntegerDivide: "%/%",
    /// SystemDS's remainder, with the sign of `x`.
    Modulus: "%%",
    /// `x == a`.
    Equal: "==" | "equal",
    /// `x != a`.
    NotEqual: "!=" | "not_equal",
    /// `x < a`.
    Less: "<" | "less",
    /// `x <= a`.
    LessEqual: "<=" | "less_equal",
    /// `x > a`.
    Greater: ">" | "greater",
    /// `x >= a`.
    GreaterEqual: ">=" | "greater_equal",
    /// Neither is zero.
    And: "&&" | "logical_and",
    /// At least one is not zero.
    Or: "||" | "logical_or",
    /// Exactly one is not zero.
    Xor: "xor" | "logical_xor",
    /// The smaller, or NaN if either is.
    Min: "min" | "minimum",
    /// The larger, or NaN if either is.
    Max: "max" | "maximum",
    /// `x & a`, like the other bit operations on saturated 32-bit integers.
    BitAnd: "bitwAnd",
    /// `x | a`.
    BitOr: "bitwOr",
    /// `x ^ a`.
    BitXor: "bitwXor",
    /// `x << a`; NaN if the result is `i32::MIN`.
    ShiftLeft: "bitwShiftL",
    /// `x >> a`, with sign extension.
    ShiftRight: "bitwShiftR",
    /// `1 - x * a`.
    OneMinusProduct: "1-*",
    /// `2 * x`.
    Double: "*2",
    /// `x * x`.
    Square: "^2",
}

/// One element-wise step of a sweep.
#[derive(Clone, Copy)]
pub enum SweepStep {
    Apply(Op),
    /// `exp(x - a)`, where `a` is the maximum.
    Exponentiate,
}

impl Op {
    /// The shortest name that parses to this operation.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1[0]
    }

    /// Whether the implicit zeros of a sparse matrix stay zero for any aggregate.
    pub(crate) fn skips_implicit_zeros(self) -> bool {
        use Op::*;
        matches!(self, Multiply | Divide | And | BitAnd | ShiftLeft | ShiftRight | Double | Square)
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let matches = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(text));
        NAMES.iter().find(|(_, names)| matches(names)).map(|&(op, _)| op).ok_or_else(|| {
            let known: Vec<_> = NAMES.iter().map(|(_, names)| names[0]).collect();
            Error::usage(format!("unknown operation {text:?}; choose from {}", known.join(" ")))
        })
    }
}
