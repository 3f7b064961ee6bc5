//! Array and id operations shared by the other modules.

use shardmill_core::{Array, DType, Error, Id, Ids, Result, memory, threads, with_ids};

/// The number of elements per parallel task, for loops that do little work per element.
pub const ELEMENTS_PER_TASK: usize = 1 << 18;

/// Evaluates `$body` with `$id` bound to the Rust type of `$dtype`: `i32` or `i64`.
macro_rules! with_id_type {
    ($dtype:expr, $id:ident => $body:expr) => {
        if $dtype == shardmill_core::DType::I32 {
            type $id = i32;
            $body
        } else {
            type $id = i64;
            $body
        }
    };
}
pub(crate) use with_id_type;

/// Returns `int32` if `prefers_int32` is set and `max_count` fits in it, and `int64` otherwise.
pub fn select_id_type(prefers_int32: bool, max_count: usize) -> DType {
    if prefers_int32 && i32::try_from(max_count).is_ok() { DType::I32 } else { DType::I64 }
}

/// Builds ids of `dtype` from `get_id(0)` to `get_id(len - 1)`, in parallel.
pub fn build_ids(dtype: DType, len: usize, get_id: impl Fn(usize) -> i64 + Sync) -> Result<Ids> {
    with_id_type!(dtype, I => {
        let mut ids = memory::allocate_zeroed::<I>(len)?;
        threads::for_each(ids.chunks_mut(ELEMENTS_PER_TASK).enumerate(), |(task, ids)| {
            let outputs = ids.iter_mut().zip(task * ELEMENTS_PER_TASK..);
            outputs.for_each(|(id, index)| *id = I::from_i64(get_id(index)));
            Ok(())
        })?;
        Ok(ids.into())
    })
}

/// Copies `ids` into a new buffer of `dtype`.
pub fn copy_ids(ids: &Ids, dtype: DType) -> Result<Ids> {
    with_id_type!(dtype, I => with_ids!(ids, ids => {
        memory::map(ids, |id| I::from_i64(id.index() as i64)).map(Ids::from)
    }))
}

/// Converts `ids` to `dtype`. Copies only if the type differs.
pub fn cast_ids(ids: Ids, dtype: DType) -> Result<Ids> {
    if ids.dtype() == dtype { Ok(ids) } else { copy_ids(&ids, dtype) }
}

/// Returns the index of the first id outside `0..limit`.
pub fn find_out_of_range(ids: &Ids, limit: usize) -> Result<Option<usize>> {
    fn find_in_chunk<I: Id>(ids: &[I], limit: usize) -> Option<usize> {
        // The sign bit stays clear if all ids are in range. The loop has no early exit, so that it
        // is vectorized.
        let max_id = limit.wrapping_sub(1);
        let sign_bits = ids
            .iter()
            .fold(0, |sign_bits, id| sign_bits | id.index() | max_id.wrapping_sub(id.index()));
        (sign_bits > isize::MAX as usize).then(|| ids.iter().position(|id| id.index() >= limit))?
    }
    with_ids!(ids, ids => {
        if ids.len() <= ELEMENTS_PER_TASK {
            return Ok(find_in_chunk(ids, limit));
        }
        let indices = threads::map(ids.chunks(ELEMENTS_PER_TASK).enumerate(), |(task, ids)| {
            Ok(find_in_chunk(ids, limit).map(|index| task * ELEMENTS_PER_TASK + index))
        })?;
        Ok(indices.into_iter().flatten().next())
    })
}

/// Rejects `ids` outside `0..limit`. `describe_id` names an id in the message, as in "row".
pub fn validate_id_range(
    ids: &Ids,
    limit: usize,
    describe_id: impl FnOnce() -> String,
) -> Result<()> {
    let Some(index) = find_out_of_range(ids, limit)? else { return Ok(()) };
    let id_name = describe_id();
    let id = ids.at(index);
    Err(Error::usage(format!(
        "{id_name} {id} at index {index} is out of range: expected 0 <= id < {limit}"
    )))
}

/// Copies `array` into a new buffer.
pub fn copy_array(array: &Array) -> Result<Array> {
    Array::from_bytes(array.dtype(), array.shape(), memory::map(array.bytes(), |byte| byte)?.into())
}

/// Gathers `rows` of a source with this `dtype` and `shape`. `fill_rows` is called in parallel,
/// with a chunk of `rows` and the output bytes for that chunk.
pub fn gather_rows_with(
    dtype: DType,
    shape: &[usize],
    rows: &Ids,
    max_rows_per_task: usize,
    fill_rows: impl Fn(&Ids, &mut [u8]) -> Result<()> + Sync,
) -> Result<Array> {
    let Some((&row_count, row_shape)) = shape.split_first() else {
        return Err(Error::usage("cannot select rows of a 0-D array"));
    };
    validate_id_range(rows, row_count, || "row".into())?;
    Array::filled(dtype, &[&[rows.len()], row_shape].concat(), |output| {
        let row_bytes = (output.len() / rows.len().max(1)).max(1);
        let rows_per_task = max_rows_per_task.min(4 * ELEMENTS_PER_TASK / row_bytes).max(1);
        threads::for_each(
            output.chunks_mut(rows_per_task * row_bytes).enumerate(),
            |(task, output)| {
                fill_rows(
                    &rows.slice(
                        task * rows_per_task..task * rows_per_task + output.len() / row_bytes,
                    ),
                    output,
                )
            },
        )
    })
}

/// Gathers the given `rows` of `array`.
pub fn gather_rows(array: &Array, rows: &Ids) -> Result<Array> {
    const PREFETCH_DISTANCE: usize = 16;
    let bytes = array.bytes();
    let row_bytes = array.row_bytes();
    gather_rows_with(array.dtype(), array.shape(), rows, 1 << 15, |rows, output| {
        for (index, output) in output.chunks_exact_mut(row_bytes).enumerate() {
            memory::prefetch(
                bytes,
                rows.at((index + PREFETCH_DISTANCE).min(rows.len() - 1)) as usize * row_bytes,
            );
            output.copy_from_slice(&bytes[rows.at(index) as usize * row_bytes..][..row_bytes]);
        }
        Ok(())
    })
}
