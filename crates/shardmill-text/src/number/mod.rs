//! Numbers to and from text. Parsing rounds correctly, and formatting gives the shortest text that
//! parses to the same value, so a value survives any number of round trips.

mod decimals;
mod integers;
#[cfg(test)]
mod kernel_tests;
mod lanes;
mod numeric_lines;
pub mod rounding;
mod scalar;

pub use decimals::DecimalParser;
pub use integers::{IntegerParser, Terminator};
pub use numeric_lines::NumericLines;
pub use scalar::{
    F32_INTEGER_LIMIT, F64_INTEGER_LIMIT, TextFloat, parse_float, parse_integer, parse_unsigned,
    write_float, write_integer,
};
