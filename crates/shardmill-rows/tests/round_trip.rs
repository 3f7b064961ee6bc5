//! Every format reads back what was written, in any number of parts.

use proptest::prelude::*;
use shardmill_core::{Dense, Matrix, Part};
use shardmill_io::MemoryStore;
use shardmill_matrix::reshape::{stack_rows, to_dense, to_sparse};
use shardmill_rows::{ReadOptions, open_matrix, write_matrix};

fn create_matrix(row_count: usize, column_count: usize, is_sparse: bool) -> Matrix {
    let values = (0..row_count * column_count).map(|index| (index as f64 * 0.7).tan().max(0.0));
    let dense = Matrix::Dense(Dense::new(row_count, column_count, Vec::from_iter(values)).unwrap());
    if is_sparse { to_sparse(&dense).unwrap() } else { dense }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn written_matrix_reads_back_in_any_number_of_parts(
        suffix in prop::sample::select(vec!["npy", "npz", "mtx", "csv", "libsvm", "bin", "ijv"]),
        row_count in 1..2500_usize,
        column_count in 1..12_usize,
        part_count in 1..6_usize,
        is_sparse: bool,
    ) {
        let store = MemoryStore::new();
        let path = store.root().join("X").with_extension(suffix);
        let expected = create_matrix(row_count, column_count, is_sparse);
        write_matrix(&path, &expected, None)?;
        let file = open_matrix(&path, &ReadOptions::default())?;
        let parts = Part::all(part_count).map(|part| file.read(part).map(|rows| rows.x));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        prop_assert!(to_dense(&stack_rows(&parts)?)? == to_dense(&expected)?);
    }
}
