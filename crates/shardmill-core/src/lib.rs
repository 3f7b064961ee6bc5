//! Types and mechanisms that every area of Shardmill uses: parts, arrays, errors, threads, memory
//! and communication between workers.
//!
//! Reading is a pure function of an opened source and a [`Part`]. Workers therefore need no
//! scheduler, and the number of parts or threads never changes a result or the reported error.
//!
//! ```
//! use shardmill_core::{Part, threads};
//!
//! let sums = threads::map(Part::all(3), |part| Ok(part.range(100).sum::<u64>()))?;
//! assert_eq!(sums.iter().sum::<u64>(), (0..100).sum());
//! # Ok::<(), shardmill_core::Error>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

mod array;
mod buffer;
pub mod collective;
pub mod comm;
mod convert;
mod dtype;
mod error;
pub mod hint;
pub mod job;
mod matrix;
pub mod memory;
mod part;
pub mod random;
pub mod serde_adapters;
pub mod simd;
mod system;
pub mod threads;
pub mod wire;

pub use array::Array;
pub use buffer::{Buffer, Float, Floats, Id, Ids};
pub use comm::Communicator;
pub use dtype::{DType, Element};
pub use error::{DataError, Error, Position, Result, UsageError, sanitize_for_terminal};
pub use hint::Hint;
pub use matrix::{Csr, Dense, Matrix};
pub use part::Part;
