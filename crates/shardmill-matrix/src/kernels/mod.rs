//! Loops over a tile that fits the L1 cache.
//!
//! An operation and an aggregate never share a loop: a fold writes its results to a small buffer,
//! which the operation reads as its second operand. The code size is therefore the sum of their
//! counts, not the product. No result depends on the SIMD width or on hardware support for FMA.

pub(crate) mod apply;
pub(crate) mod elements;
pub(crate) mod find;
pub(crate) mod fold;
pub(crate) mod lane_sums;
pub(crate) mod power;
pub(crate) mod real;
pub(crate) mod reduce_columns;
pub(crate) mod reduce_rows;
pub(crate) mod simd;
pub(crate) mod tile;
