//! Helpers that all targets use.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use shardmill_core::{Error, Matrix, Result, simd};
use tempfile::TempDir;

/// Returns the contents of the files in `directory`, if it exists, whose names end with `suffix`.
pub fn read_files(directory: &str, suffix: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory));
    let mut paths =
        Vec::from_iter(entries.into_iter().flatten().map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// Writes a file in a new temporary directory, which is deleted when the `TempDir` is dropped.
pub fn write_temporary_file(name: &str, bytes: &[u8]) -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    fs::write(&path, bytes).unwrap();
    (directory, path)
}

/// Converts an error to its message. Panics unless it is one that invalid input may cause, and
/// for a data error that has no path.
pub fn check_error<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| match &error {
        Error::Data(details) if details.path.is_some() => error.to_string(),
        Error::Usage(_) => error.to_string(),
        // The message states the free memory, which varies.
        Error::TooLarge(_) => "too large".into(),
        _ => panic!("{error:?}"),
    })
}

/// Returns the result of `operation`, which must be the same at every SIMD level.
pub fn compare_simd_levels<T: PartialEq + Debug>(
    operation: impl Fn() -> Result<T>,
) -> Result<T, String> {
    let mut results = simd::run_at_each_level(|| check_error(operation()));
    results.dedup();
    assert_eq!(results.len(), 1, "{results:?}");
    results.remove(0)
}

/// A matrix in a form in which NaNs compare equal.
#[derive(Debug, PartialEq)]
pub struct ComparableMatrix {
    pub shape: (usize, usize),
    structure: Vec<i64>,
    values: Vec<Option<u64>>,
}

impl ComparableMatrix {
    pub fn new(matrix: &Matrix) -> Self {
        let structure = match matrix {
            Matrix::Dense(_) => Vec::new(),
            Matrix::Sparse(csr) => csr.indptr().iter().chain(csr.indices().iter()).collect(),
        };
        let values = (0..matrix.values().len()).map(|index| matrix.values().at(index));
        let values = values.map(|value| (!value.is_nan()).then(|| value.to_bits())).collect();
        Self { shape: matrix.shape(), structure, values }
    }
}
