//! One module for each family of formats, behind the traits in [`traits`].

pub mod coordinate_text;
pub mod csv;
pub mod libsvm;
pub mod numpy;
pub mod registry;
mod sorter;
pub mod systemds;
pub mod text;
pub mod traits;
