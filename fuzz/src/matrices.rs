//! Matrix files. Input that starts with `{` is a `.mtd` file, a NUL, and then the data.

use std::fs;

use shardmill_core::{Dense, Matrix, Part, Result};
use shardmill_matrix::reshape::{stack_rows, to_sparse};
use shardmill_rows::{Format, ReadOptions, open_matrix, write_matrix};

use crate::checks::{ComparableMatrix, check_error, compare_simd_levels, write_temporary_file};

/// A sparse file can validly declare a matrix of gigabytes, which is not a bug.
const MAX_ELEMENTS: usize = 1 << 16;

pub fn check_text(bytes: &[u8]) {
    check_file("a.mtx", bytes);
}

pub fn check_binary(bytes: &[u8]) {
    check_file("a.npy", bytes);
}

fn check_file(name: &str, bytes: &[u8]) {
    let end = bytes.iter().position(|&byte| byte == 0).filter(|_| bytes.starts_with(b"{"));
    let (directory, path) = write_temporary_file(name, &bytes[end.map_or(0, |end| end + 1)..]);
    if let Some(end) = end {
        fs::write(directory.path().join(format!("{name}.mtd")), &bytes[..end]).unwrap();
    }
    let Ok(file) = check_error(open_matrix(&path, &ReadOptions::default())) else { return };
    let row_count = file.count_rows(Part::FULL).unwrap_or(0);
    let schema = file.schema();
    let elements_per_row = if schema.is_sparse { 1 } else { schema.feature_count.max(1) };
    if row_count.saturating_mul(elements_per_row) > MAX_ELEMENTS {
        return;
    }
    let full =
        compare_simd_levels(|| file.read(Part::FULL).map(|rows| ComparableMatrix::new(&rows.x)));
    let parts = Part::all(3).map(|part| Ok(file.read(part)?.x)).collect::<Result<Vec<_>>>();
    // Only a full read can verify a checksum or a count.
    if let (parts, Ok(full)) = (check_error(parts), full) {
        assert_eq!(ComparableMatrix::new(&stack_rows(&parts.unwrap()).unwrap()), full);
    }
}

/// Dense, sparse and nearly empty matrices, written in each of `formats`.
fn write_seeds(formats: &[Format]) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for stride in [1, 3, 20] {
        let values = (0..30)
            .map(|index| if index % stride == 0 { f64::from(index) / 8.0 - 1.0 } else { 0.0 });
        let dense = Matrix::Dense(Dense::new(6, 5, Vec::from_iter(values)).unwrap());
        let matrix = if stride == 1 { dense } else { to_sparse(&dense).unwrap() };
        for &format in formats {
            let (directory, path) = write_temporary_file("a", b"");
            write_matrix(&path, &matrix, Some(format)).unwrap();
            let sidecar =
                fs::read(directory.path().join("a.mtd")).map(|text| [text, vec![0]].concat());
            seeds.push([sidecar.unwrap_or_default(), fs::read(path).unwrap()].concat());
        }
    }
    seeds
}

pub fn create_text_seeds() -> Vec<Vec<u8>> {
    let others = [
        "%%MatrixMarket matrix coordinate pattern symmetric\n% note\n3 3 2\n2 1\n3 3\n",
        "%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n",
    ];
    [
        write_seeds(&[Format::MatrixMarket, Format::SystemdsText, Format::SystemdsLibSvm]),
        others.map(Vec::from).into(),
    ]
    .concat()
}

pub fn create_block_seeds() -> Vec<Vec<u8>> {
    write_seeds(&[Format::SystemdsBinary])
}

pub fn create_numpy_seeds() -> Vec<Vec<u8>> {
    write_seeds(&[Format::Npy, Format::Npz])
}
