//! Options for reading and writing.
//!
//! Each read option is declared once, in [`ReadOptions`]. Python, the command, Spark and XGBoost's
//! URIs take their names, types and help from [`ReadOptions::SPECS`].

mod read;
mod value;
mod write;

pub use read::{OpenMode, ReadOptions};
pub use value::{IndexBase, OptionKind, OptionSpec, OptionValue};
pub use write::WriteOptions;
