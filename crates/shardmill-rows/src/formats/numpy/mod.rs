//! NumPy's `.npy` and SciPy's `.npz`.

mod archive;
mod array;
mod csr_stream;
mod npy;
mod npz;
mod npz_writer;

pub use csr_stream::CsrSpool;
pub use npy::{NpyReader, NpyWriter};
pub use npz::NpzReader;
pub use npz_writer::NpzWriter;
