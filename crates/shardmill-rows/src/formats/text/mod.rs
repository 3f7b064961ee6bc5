//! The reader and the writer that CSV, LibSVM and libffm share.

mod batches;
mod builder;
mod category_codes;
mod detect_format;
mod distributed;
mod formatter;
mod growth;
mod inspect;
mod parser;
mod partial_schema;
mod reader;
mod scan;
pub mod settings;
mod source;
mod syntax;
pub mod template;
mod unresolved;
mod writer;

pub use distributed::DistributedOptions;
pub use inspect::inspect_text;
pub use partial_schema::PartialSchema;
pub use scan::RowStatistics;
pub use settings::TextSettings;
pub use source::TextSource;
pub use syntax::{LineSyntax, RowSyntax};
pub use template::Template;
pub use unresolved::{ReadMode, UnresolvedSource};
pub use writer::TextWriter;
