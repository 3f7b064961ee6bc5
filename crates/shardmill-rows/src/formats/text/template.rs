//! What a data set passes on to one that is opened `like` it.

use super::settings::TextSettings;
use super::syntax::LineSyntax;
use crate::format::Format;
use crate::schema::Schema;

/// The columns, categories and dialect of a training set, without its files.
#[derive(Clone, Debug)]
pub struct Template {
    pub(crate) schema: Schema,
    /// `None` for a matrix format, as is `line_syntax`.
    pub(crate) format: Option<Format>,
    pub(crate) line_syntax: Option<LineSyntax>,
    pub(crate) settings: TextSettings,
}
