//! Queries libhdf5 for the element type of a dataset and the location of its data.

use std::ptr::null_mut;

use hdf5_metno::dataset::Layout;
use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, Datatype, h5check};
use hdf5_metno_sys::h5p::{H5Pget_filter2, H5Pget_nfilters};
use hdf5_metno_sys::h5t::{
    H5T_class_t, H5T_order_t, H5T_sign_t, H5Tget_class, H5Tget_sign, H5Tset_order,
};
use hdf5_metno_sys::h5z::H5Zfilter_avail;
use shardmill_core::DType;

use super::filters::Filter;

pub enum Storage {
    Contiguous {
        offset: u64,
    },
    Chunked {
        chunk_columns: usize,
        filters: Vec<Filter>,
        chunks: Vec<ChunkLocation>,
    },
    Unwritten,
    /// Any other filter, element type or layout, which libhdf5 must read.
    Libhdf5,
}

pub struct ChunkLocation {
    pub row: u64,
    pub column: u64,
    pub address: u64,
    pub len: u64,
    /// Bit `i` is set if filter `i` was not applied to this chunk.
    pub skipped_filters: u32,
}

/// The element type that `dataset` is read as, or `None` if it is not numeric.
pub fn get_dtype(dataset: &Dataset) -> Option<DType> {
    use DType::*;
    let stored = dataset.dtype().ok()?;
    // SAFETY: `stored` keeps the id alive, and `sync` holds libhdf5's lock.
    let (class, sign) = sync(|| unsafe { (H5Tget_class(stored.id()), H5Tget_sign(stored.id())) });
    let candidates: &[DType] = match (class, sign) {
        (H5T_class_t::H5T_FLOAT, _) => &[F32, F64],
        (H5T_class_t::H5T_INTEGER, H5T_sign_t::H5T_SGN_NONE) => &[U8, U16, U32, U64],
        (H5T_class_t::H5T_INTEGER | H5T_class_t::H5T_ENUM, _) => &[I8, I16, I32, I64],
        _ => return None,
    };
    candidates.iter().copied().find(|dtype| dtype.size() >= stored.size())
}

pub fn get_native_datatype(dtype: DType) -> hdf5_metno::Result<Datatype> {
    match dtype {
        DType::I8 => Datatype::from_type::<i8>(),
        DType::I16 => Datatype::from_type::<i16>(),
        DType::I32 => Datatype::from_type::<i32>(),
        DType::I64 => Datatype::from_type::<i64>(),
        DType::U8 => Datatype::from_type::<u8>(),
        DType::U16 => Datatype::from_type::<u16>(),
        DType::U32 => Datatype::from_type::<u32>(),
        DType::U64 => Datatype::from_type::<u64>(),
        DType::F32 => Datatype::from_type::<f32>(),
        _ => Datatype::from_type::<f64>(),
    }
}

/// The id and parameters of each filter, in the order of application. hdf5-metno's own accessor
/// omits some of szip's parameters.
fn read_filter_pipeline(dataset: &Dataset) -> hdf5_metno::Result<Vec<(i32, Vec<u32>)>> {
    let properties = dataset.dcpl()?;
    // SAFETY: `properties` keeps the id alive, and `sync` holds libhdf5's lock.
    let filter_count = sync(|| h5check(unsafe { H5Pget_nfilters(properties.id()) }))?;
    let read_filter = |index| {
        let mut parameters = vec![0; 8];
        let mut len = parameters.len();
        let output = parameters.as_mut_ptr();
        // SAFETY: as above. libhdf5 writes at most `len` parameters and skips null outputs.
        let id = h5check(unsafe {
            H5Pget_filter2(
                properties.id(),
                index,
                null_mut(),
                &mut len,
                output,
                0,
                null_mut(),
                null_mut(),
            )
        })?;
        parameters.truncate(len);
        Ok((id, parameters))
    };
    sync(|| (0..filter_count as u32).map(read_filter).collect())
}

/// The id of the first filter of `dataset` that libhdf5 cannot decode.
pub fn find_unavailable_filter(dataset: &Dataset) -> Option<i32> {
    let mut ids = read_filter_pipeline(dataset).ok()?.into_iter().map(|(id, _)| id);
    // SAFETY: the call takes only an integer, and `sync` holds libhdf5's lock.
    ids.find(|&id| sync(|| unsafe { H5Zfilter_avail(id) }) <= 0)
}

/// Whether the file has allocated storage for every element of `dataset`.
pub fn is_allocated(dataset: &Dataset) -> bool {
    let Some(chunk_shape) = dataset.chunk() else {
        return dataset.layout() != Layout::Contiguous || dataset.storage_size() > 0;
    };
    let expected_count = dataset
        .shape()
        .into_iter()
        .zip(chunk_shape)
        .fold(1_usize, |count, (extent, chunk_extent)| {
            count.saturating_mul(extent.div_ceil(chunk_extent.max(1)))
        });
    dataset.num_chunks().is_none_or(|count| count >= expected_count)
}

/// Returns whether the elements are big-endian, or `None` if they differ from `dtype` in more than
/// byte order.
pub fn detect_byte_swap(dataset: &Dataset, dtype: DType) -> hdf5_metno::Result<Option<bool>> {
    let stored = dataset.dtype()?;
    let big_endian = get_native_datatype(dtype)?;
    // SAFETY: `big_endian` is a private copy and keeps its id alive; `sync` holds libhdf5's lock.
    sync(|| h5check(unsafe { H5Tset_order(big_endian.id(), H5T_order_t::H5T_ORDER_BE) }))?;
    Ok([get_native_datatype(dtype)?, big_endian]
        .iter()
        .position(|candidate| *candidate == stored)
        .map(|index| index == 1))
}

pub fn inspect_storage(dataset: &Dataset) -> hdf5_metno::Result<Storage> {
    let properties = dataset.dcpl()?;

    let filters: Option<Vec<_>> = read_filter_pipeline(dataset)?
        .iter()
        .map(|(id, parameters)| Filter::from_id(*id, parameters))
        .collect();
    let chunk_shape = properties.get_chunk()?.unwrap_or_default();
    Ok(match (properties.get_layout()?, filters) {
        (Layout::Contiguous, _) => {
            dataset.offset().map_or(Storage::Unwritten, |offset| Storage::Contiguous { offset })
        }
        // With a chunk option set, partial edge chunks are stored unfiltered.
        (Layout::Chunked, Some(filters))
            if matches!(chunk_shape[..], [(1..)] | [(1..), (1..)])
                && properties.chunk_opts().is_none_or(|options| options.is_empty()) =>
        {
            let mut chunks = Vec::new();
            dataset.chunks_visit(|chunk| {
                chunks.push(ChunkLocation {
                    row: chunk.offset[0],
                    column: chunk.offset.get(1).copied().unwrap_or(0),
                    address: chunk.addr,
                    len: chunk.size,
                    skipped_filters: chunk.filter_mask,
                });
                0
            })?;
            chunks.sort_unstable_by_key(|chunk| (chunk.row, chunk.column));
            Storage::Chunked {
                chunk_columns: chunk_shape.get(1).copied().unwrap_or(1),
                filters,
                chunks,
            }
        }
        _ => Storage::Libhdf5,
    })
}
