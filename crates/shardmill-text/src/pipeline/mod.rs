//! Parses blocks on all threads and delivers the chunks in order, until the sink is full.
//!
//! Results beyond that point, errors included, wait for the next call. The sink therefore sees the
//! same chunks and the same first error for any number of threads.
//!
//! A task moves through these states; any of them can also become `Failed`:
//!
//! ```text
//! uncompressed:  Range ------------------------------> Parsed --> sink
//! compressed:    Unopened --> Stream --> Decoded ----> Parsed --> sink
//!                Unopened --(one worker, many files)-> Parsed, Parsed, ..., Stream
//! ```
//!
//! The queue splits its front into tasks, workers run them, and the delivery passes the results to
//! the sink or returns them to the queue.

mod delivery;
mod queue;
mod runner;
mod stages;
mod worker;

pub use runner::{Pipeline, for_each_block};
pub use stages::{BlockParser, ChunkSink};
