//! The files of a text data set, and how their lines are parsed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_io::Location;
use shardmill_text::TextFile;

use super::settings::TextSettings;
use super::syntax::RowSyntax;
use crate::ranking::Ranking;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextSource {
    /// The first path that was opened, which may be a directory or a pattern.
    pub location: Location,
    /// Not empty. Each skips the lines before its first row.
    pub files: Arc<[TextFile]>,
    pub settings: TextSettings,
    pub syntax: RowSyntax,
    pub ranking: Option<Ranking>,
}

impl TextSource {
    pub fn has_pipe(&self) -> bool {
        self.files.iter().any(TextFile::is_pipe)
    }

    pub fn sum_file_sizes(&self) -> u64 {
        self.files.iter().map(TextFile::stored_size).sum()
    }
}
