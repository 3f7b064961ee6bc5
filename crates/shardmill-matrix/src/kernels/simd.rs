//! Run-time selection of the instruction set.

/// Compiles `body` once for each instruction set, and runs the best version that the CPU supports.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(shardmill_core::simd::get_level(), $simd => $body)
    };
}
pub(crate) use vectorized;
