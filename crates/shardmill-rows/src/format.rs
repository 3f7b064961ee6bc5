//! The formats, their names and their capabilities.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use shardmill_core::{Error, Result};
use shardmill_io::get_format_suffix;

use crate::schema::RowField;

/// A file format for rows or for a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `label[:weight] [qid:N] index:value ...`
    LibSvm,
    /// `label[:weight] [qid:N] field:index:value ...`
    LibFfm,
    /// Delimited text. It is written with commas.
    Csv,
    /// Delimited text whose default delimiter is a tab.
    Tsv,
    /// NumPy's `.npy`.
    Npy,
    /// SciPy's `.npz`.
    Npz,
    /// Matrix Market.
    MatrixMarket,
    /// SystemDS's binary blocks. All of SystemDS's formats keep their shape in a `.mtd` file.
    SystemdsBinary,
    /// SystemDS's `row column value` lines.
    SystemdsText,
    /// SystemDS's CSV, in which an empty field is zero.
    SystemdsCsv,
    /// SystemDS's LibSVM, whose label is the last column of the matrix.
    SystemdsLibSvm,
}

/// Each format's name, followed by its other names. All are also suffixes.
const NAMES: [(Format, &[&str]); 11] = [
    (Format::LibSvm, &["libsvm", "svm", "svmlight"]),
    (Format::LibFfm, &["libffm", "ffm"]),
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv", "tab"]),
    (Format::Npy, &["npy"]),
    (Format::Npz, &["npz"]),
    (Format::MatrixMarket, &["mm", "mtx"]),
    (Format::SystemdsBinary, &["binary", "bin"]),
    (Format::SystemdsText, &["text", "ijv"]),
    (Format::SystemdsCsv, &["systemds-csv"]),
    (Format::SystemdsLibSvm, &["systemds-libsvm"]),
];

/// Suffixes of formats that are not written. No default format may be written under one of them.
pub(crate) const UNSUPPORTED_SUFFIXES: [&str; 11] =
    ["arrow", "feather", "h5", "hdf5", "json", "jsonl", "lz4", "parquet", "xls", "xlsx", "zip"];

impl Format {
    fn find_by_name(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, names)| names.contains(&name)).map(|&(format, _)| format)
    }

    /// The format that the suffix of `path` names, ignoring any compression suffix.
    pub fn from_suffix(path: &Path) -> Option<Self> {
        Self::find_by_name(&get_format_suffix(path))
    }

    /// Whether this is CSV or TSV.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// Whether the format stores only a matrix, without labels or other fields.
    pub fn is_matrix_only(self) -> bool {
        !matches!(self, Self::LibSvm | Self::LibFfm | Self::Csv | Self::Tsv)
    }

    /// Whether the format, with its sidecars, can store `field`.
    pub fn can_store(self, field: RowField) -> bool {
        !self.is_matrix_only() && (field != RowField::Field || self == Self::LibFfm)
    }

    pub(crate) fn is_systemds(self) -> bool {
        use Format::{SystemdsBinary, SystemdsCsv, SystemdsLibSvm, SystemdsText};
        matches!(self, SystemdsBinary | SystemdsText | SystemdsCsv | SystemdsLibSvm)
    }

    /// Whether the format stores only dense rows, or only sparse rows. `None` if it stores both.
    pub(crate) fn is_dense(self) -> Option<bool> {
        let is_dense = matches!(self, Self::Npy | Self::Csv | Self::Tsv | Self::SystemdsCsv);
        (self != Self::SystemdsBinary).then_some(is_dense)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lowercase = name.to_ascii_lowercase();
        // XGBoost's URIs call the libffm format `libfm`.
        let canonical = if lowercase == "libfm" { "libffm" } else { &lowercase };
        Self::find_by_name(canonical).ok_or_else(|| {
            let known = NAMES.map(|(_, names)| names[0]).join(", ");
            Error::usage(format!("unknown format {name:?}; choose from {known}"))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_parses_from_its_name() {
        for (format, _) in NAMES {
            assert_eq!(format.to_string().parse::<Format>().unwrap(), format);
        }
    }
}
