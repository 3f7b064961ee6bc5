//! A column or full aggregate is bit-identical for any batches, workers and merge order.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use shardmill_core::{Dense, Matrix, Part, wire};
use shardmill_matrix::reshape::{slice_rows, to_dense, to_sparse};
use shardmill_matrix::streaming::PartialAggregate;
use shardmill_matrix::{Axis, Sweep};

fn create_matrix(row_count: usize, column_count: usize, is_f32: bool, is_sparse: bool) -> Matrix {
    let values = (0..row_count * column_count).map(|index| (index as f64 * 0.7).tan().max(0.0));
    let dense = if is_f32 {
        Dense::new(row_count, column_count, Vec::from_iter(values.map(|value| value as f32)))
    } else {
        Dense::new(row_count, column_count, Vec::from_iter(values))
    };
    let dense = Matrix::Dense(dense.unwrap());
    if is_sparse { to_sparse(&dense).unwrap() } else { dense }
}

fn generate_sweeps() -> impl Strategy<Value = Sweep> {
    let aggregates = ["sum", "mean", "var", "prod", "max", "argmin", "argmax", "l1", "l2"];
    let mut arguments = aggregates.map(|aggregate| ("-", Some(aggregate))).to_vec();
    arguments.extend([("softmax", None), ("standardize", None)]);
    (select(arguments), select(vec![Axis::Column, Axis::All])).prop_map(
        |((op, aggregate), axis)| Sweep::from_arguments(op, aggregate, Some(axis)).unwrap(),
    )
}

/// Serializes and deserializes, as sending to another worker does.
fn round_trip(partial: &PartialAggregate) -> PartialAggregate {
    wire::decode(&wire::encode(partial).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn test_aggregate_is_identical_for_any_batches_workers_and_merge_order(
        sweep in generate_sweeps(),
        row_count in 1..9000_usize,
        column_count in 1..90_usize,
        part_count in 1..9_usize,
        is_f32: bool,
        is_sparse: bool,
        merges: [(Index, Index); 8],
    ) {
        let matrix = create_matrix(row_count, column_count, is_f32, is_sparse);
        let mut batched = sweep.partial(column_count)?;
        let mut merged = sweep.partial(column_count)?;
        let mut unordered = vec![];
        for part in Part::all(part_count) {
            let rows = part.indices(row_count);
            let batch = slice_rows(&matrix, rows.clone())?;
            batched.add(&batch)?;
            batched = round_trip(&batched);

            let mut local = sweep.partial(column_count)?;
            local.add(&batch)?;
            merged.merge(round_trip(&local))?;

            let mut positioned = sweep.partial_at(column_count, rows.start as u64)?;
            positioned.add(&batch)?;
            unordered.push(positioned);
        }
        for (source, target) in &merges[..part_count - 1] {
            let other = unordered.swap_remove(source.index(unordered.len()));
            target.get_mut(&mut unordered).merge(other)?;
        }
        let mut single_worker = sweep.partial(column_count)?;
        single_worker.add(&Matrix::Dense(to_dense(&matrix)?))?;
        // The serialized operands are compared, so there is no tolerance.
        let expected = wire::encode(&single_worker.finish()?)?;
        for partial in [batched.clone(), merged, unordered.remove(0)] {
            prop_assert!(wire::encode(&partial.finish()?)? == expected);
        }
        prop_assert!(batched.finish()?.apply(&matrix)? == sweep.apply(&matrix)?);
    }
}
