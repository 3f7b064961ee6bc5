//! Arrays that grow once or twice, to the size that the rows so far predict.
//!
//! Capacity that is never written takes no physical memory, and a large allocation grows by
//! remapping, so the peak stays close to the size of the result.

use std::ops::Range;

use shardmill_core::memory::{self, PrefaultRange};
use shardmill_core::{Buffer, Ids, Result};

use crate::chunk::IndexVec;

/// The ratio of an array's predicted final length to its current one.
#[derive(Clone, Copy)]
pub struct GrowthFactor(pub f64);

impl GrowthFactor {
    fn append_iter<T>(
        self,
        array: &mut Vec<T>,
        values: impl ExactSizeIterator<Item = T>,
    ) -> Result<PrefaultRange> {
        let count = values.len();
        self.reserve(array, count)?;
        array.extend(values);
        Ok(PrefaultRange::after_append(array, count))
    }

    pub fn append_slice<T: Copy>(self, array: &mut Vec<T>, values: &[T]) -> Result<PrefaultRange> {
        self.reserve(array, values.len())?;
        array.extend_from_slice(values);
        Ok(PrefaultRange::after_append(array, values.len()))
    }

    fn reserve<T>(self, array: &mut Vec<T>, additional: usize) -> Result<()> {
        let needed = array.len() + additional;
        if needed <= array.capacity() {
            return Ok(());
        }
        let predicted = ((needed as f64 * self.0) as usize).max(needed + array.capacity() / 8);
        // The prediction may exceed the available memory, although what is needed fits.
        memory::reserve(array, predicted - array.len())
            .or_else(|_| memory::reserve(array, additional + array.len() / 16))
    }

    /// Appends `range` of `indices`, in the larger of the two bit widths.
    pub fn append_indices(
        self,
        array: &mut IndexVec,
        indices: &IndexVec,
        range: Range<usize>,
    ) -> Result<PrefaultRange> {
        match (array, indices) {
            (IndexVec::Narrow(array), IndexVec::Narrow(indices)) => {
                self.append_slice(array, &indices[range])
            }
            (array, IndexVec::Narrow(indices)) => {
                self.append_iter(array.widen()?, indices[range].iter().map(|&index| index.into()))
            }
            (array, IndexVec::Wide(indices)) => self.append_slice(array.widen()?, &indices[range]),
        }
    }

    /// Appends all `offsets` but the first, shifted so that the first would be `start`.
    pub fn append_offsets(self, array: &mut IndexVec, start: usize, offsets: &[u32]) -> Result<()> {
        let shift = |&offset: &u32| start + (offset - offsets[0]) as usize;
        let shifted = offsets[1..].iter().map(shift);
        match array {
            IndexVec::Narrow(narrow) if shift(&offsets[offsets.len() - 1]) <= i32::MAX as usize => {
                self.append_iter(narrow, shifted.map(|offset| offset as i32))
            }
            _ => self.append_iter(array.widen()?, shifted.map(|offset| offset as i64)),
        }
        .map(drop)
    }
}

/// Releases the unused capacity.
pub fn finish_buffer<T: bytemuck::Pod + Send + Sync>(mut array: Vec<T>) -> Buffer<T> {
    array.shrink_to_fit();
    array.into()
}

/// Gives the offsets and the indices one bit width, as SciPy requires.
pub fn finish_structure(mut structure: [IndexVec; 2], column_count: u64) -> Result<[Ids; 2]> {
    if column_count > i32::MAX as u64
        || structure.iter().any(|ids| matches!(ids, IndexVec::Wide(_)))
    {
        structure.iter_mut().try_for_each(|ids| ids.widen().map(drop))?;
    }
    Ok(structure.map(|ids| match ids {
        IndexVec::Narrow(narrow) => Ids::I32(finish_buffer(narrow)),
        IndexVec::Wide(wide) => Ids::I64(finish_buffer(wide)),
    }))
}
