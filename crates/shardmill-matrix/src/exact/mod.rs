//! Accumulators whose result is a function of the multiset of their values.
//!
//! No accumulator rounds when it adds or merges, so neither the order of the values nor their
//! division among tiles, threads, batches and workers can change a bit of the result.

mod accumulator;
pub(crate) mod columns;
pub(crate) mod extended_float;
mod extremum;
mod long_accumulator;
mod moments;
mod product;
mod softmax;
mod sum;
