//! The options of a domain decomposition.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Part, Result};

use crate::snapshot::{TypeSelector, TypeSet};

/// How to split the box.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", rename_all = "lowercase")]
#[non_exhaustive]
pub enum DomainMethod {
    /// Ranges of cells along a Hilbert curve, with equal particle counts.
    #[default]
    Curve,
    /// Blocks of equal volume, as in VELOCIraptor's regular split.
    Grid,
}

impl DomainMethod {
    /// `curve` or `grid`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Curve => "curve",
            Self::Grid => "grid",
        }
    }
}

impl fmt::Display for DomainMethod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for DomainMethod {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let method = [Self::Curve, Self::Grid].into_iter().find(|method| method.name() == text);
        method.ok_or_else(|| Error::usage(format!("method must be curve or grid, found {text:?}")))
    }
}

impl TryFrom<String> for DomainMethod {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// The options of [`decompose`](super::decompose()).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DomainOptions {
    /// The particle types to count and balance. The default is all except tracers.
    pub types: TypeSet,
    /// Whether to count baryons separately, without balancing them.
    pub baryons: bool,
    /// How to split the box.
    pub method: DomainMethod,
    /// How ranks distribute the reading.
    pub exchange: ExchangeOptions,
}

impl Default for DomainOptions {
    fn default() -> Self {
        Self {
            types: TypeSelector::All.into(),
            baryons: false,
            method: DomainMethod::default(),
            exchange: ExchangeOptions::default(),
        }
    }
}

/// How ranks distribute the reading and exchange particles. No result depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ExchangeOptions {
    /// How many ranks read, evenly spaced among all ranks. By default, all of them.
    pub readers: Option<usize>,
    /// How many bytes a rank reads between two exchanges. The default is 32 MiB.
    pub buffer_bytes: usize,
}

impl Default for ExchangeOptions {
    fn default() -> Self {
        Self { readers: None, buffer_bytes: 32 << 20 }
    }
}

impl ExchangeOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        for (name, value) in [("readers", self.readers), ("buffer_bytes", Some(self.buffer_bytes))]
        {
            if value == Some(0) {
                return Err(Error::usage(format!("{name} must be at least 1, found 0")));
            }
        }
        Ok(())
    }

    pub(crate) fn count_readers(&self, rank_count: usize) -> usize {
        self.readers.unwrap_or(rank_count).min(rank_count)
    }

    /// Returns the rows that `rank` reads. Lower ranks read earlier rows.
    pub(crate) fn assign_rows(&self, rank: Part, row_count: u64) -> Range<u64> {
        let reader_count = self.count_readers(rank.count());
        let spacing = rank.count() / reader_count;
        match Part::new(rank.index() / spacing, reader_count) {
            Ok(part) if rank.index().is_multiple_of(spacing) => part.range(row_count),
            _ => 0..0,
        }
    }
}
