//! The sidecars of data files, which add one entry per line to their rows.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Hint, Result};
use shardmill_text::{LineReader, TextFile};

use crate::sidecar_paths::{GROUP_SUFFIXES, MARGIN_SUFFIXES, SidecarFinder, WEIGHT_SUFFIXES};

/// The sidecars of one data file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sidecars {
    pub group: Option<TextFile>,
    pub weight: Option<TextFile>,
    pub margin: Option<TextFile>,
}

impl Sidecars {
    pub fn find(data: &TextFile) -> Result<Self> {
        if data.is_pipe() {
            return Ok(Self::default());
        }
        let finder = SidecarFinder::new(data.location());
        let open = |suffixes| finder.find(suffixes).map(TextFile::open).transpose();
        Ok(Self {
            group: open(GROUP_SUFFIXES)?,
            weight: open(WEIGHT_SUFFIXES)?,
            margin: open(MARGIN_SUFFIXES)?,
        })
    }

    pub fn as_array(&self) -> [Option<&TextFile>; 3] {
        [&self.group, &self.weight, &self.margin].map(Option::as_ref)
    }

    pub fn is_empty(&self) -> bool {
        self.as_array().iter().all(Option::is_none)
    }

    /// Removes the sidecars whose information the rows contain, and returns the first.
    pub fn remove_redundant(&mut self, has_qid: bool, has_weights: bool) -> Option<TextFile> {
        let group = self.group.take_if(|_| has_qid);
        let weight = self.weight.take_if(|_| has_weights);
        group.or(weight)
    }
}

/// The sidecars that every file of a data set has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SidecarKinds {
    pub has_groups: bool,
    pub has_weights: bool,
    /// The number of initial scores per row.
    pub margin_count: usize,
}

impl SidecarKinds {
    /// Checks that every non-empty file has the same kinds as the one at `first_index`. `sidecars`
    /// is parallel to `files`.
    pub fn infer(files: &[TextFile], sidecars: &[Sidecars], first_index: usize) -> Result<Self> {
        let expected = &sidecars[first_index];
        for (file, actual) in files.iter().zip(sidecars).filter(|(file, _)| file.stored_size() > 0)
        {
            for pair in expected.as_array().into_iter().zip(actual.as_array()) {
                let (sidecar, incomplete_file) = match pair {
                    (Some(sidecar), None) => (sidecar, file),
                    (None, Some(sidecar)) => (sidecar, &files[first_index]),
                    _ => continue,
                };
                let message = format!(
                    "it has no sidecar like {:?}, but all files must have the same kinds",
                    sidecar.path()
                );
                let error = Error::data(message).in_file(incomplete_file.path());
                return Err(error.with_hint(Hint::set("sidecars", false).explain("to ignore them")));
            }
        }
        let margin_count = match &expected.margin {
            None => 0,
            Some(file) => {
                LineReader::new(file, 0)?.next_line()?.map_or(1, |line| split_numbers(line).count())
            }
        };
        let has_groups = expected.group.is_some();
        Ok(Self { has_groups, has_weights: expected.weight.is_some(), margin_count })
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

pub fn split_numbers(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| matches!(byte, b' ' | b'\t')).filter(|number| !number.is_empty())
}
