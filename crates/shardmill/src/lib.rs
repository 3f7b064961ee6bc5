//! Big ML and simulation data files as training-ready arrays, split over any number of workers.
//!
//! Open a source once, then read any [`Part`] of it. The split never changes the answer, and invalid
//! data is an [`Error`] with its position.
//!
//! ```
//! use shardmill::Part;
//! use shardmill::matrix::{Aggregate, Axis, Op, Sweep};
//! use shardmill::rows::{ReadOptions, open_rows};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! # let path = directory.path().join("counts.libsvm");
//! std::fs::write(&path, "1 0:1 4:3\n0 2:2 3:2\n").unwrap();
//! let rows = open_rows(&path, &ReadOptions::default())?.read(Part::new(0, 2)?)?;
//! let fractions = Sweep::new(Op::Divide, Aggregate::Sum, Axis::Row).apply(&rows.x)?;
//! assert_eq!(fractions.values(), &vec![0.25_f32, 0.75].into());
//! # Ok::<(), shardmill::Error>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

pub mod matrix;
#[cfg(feature = "mpi")]
pub mod mpi;
pub mod particles;

pub use shardmill_core::threads::{num_threads, set_num_threads};
pub use shardmill_core::{
    Array, Buffer, Communicator, Csr, DType, DataError, Dense, Element, Error, Float, Floats, Hint,
    Id, Ids, Matrix, Part, Position, Result, UsageError, comm, hint, job,
};
pub use shardmill_graph as graph;
pub use shardmill_io as io;
pub use shardmill_rows as rows;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
