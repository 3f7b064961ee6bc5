//! `X op aggregate(X)` in one fused pass, on dense and sparse matrices in memory.
//!
//! Column and full aggregates are accumulated without rounding, and a row's sum is compensated and
//! follows a fixed order. So a result does not depend on threads, batches, workers or the CPU.
//!
//! Start with [`Sweep`]. [`aggregate`] computes an aggregate alone, and [`streaming`] handles a
//! matrix that is divided into batches or among workers.
//!
//! ```
//! use shardmill_core::{Dense, Matrix};
//! use shardmill_matrix::{Aggregate, Axis, Op, Sweep};
//!
//! let counts = Matrix::Dense(Dense::new(2, 2, vec![1.0, 3.0, 2.0, 2.0])?);
//! let fractions = Sweep::new(Op::Divide, Aggregate::Sum, Axis::Row).apply(&counts)?;
//! assert_eq!(fractions.values(), &vec![0.25, 0.75, 0.5, 0.5].into());
//! # Ok::<(), shardmill_core::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

pub mod aggregate;
pub mod coordinates;
pub mod layout;
pub mod reshape;
pub mod streaming;
pub mod sweep;

mod aggregate_function;
mod axis;
mod by_row;
mod exact;
mod kernels;
mod op;
mod operands;
mod partial;
mod pass;
mod statistic;
mod sweep_kind;

pub use aggregate::{Aggregate, Axis};
pub use sweep::{Norm, Op, Sweep};
