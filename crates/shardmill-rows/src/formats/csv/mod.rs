//! Delimited text as dense rows.

mod convert;
pub mod infer_schema;
pub mod parser;
pub mod schema;
mod select;
mod tokenize;
