//! HDF5 chunks: one byte that selects the filters, one for the element count, and the encoded data.

// The decoder is private, and its crate would bring in all of libhdf5.
#[path = "../../crates/shardmill-particles/src/hdf5/filters.rs"]
#[expect(dead_code, reason = "only libhdf5 supplies filter ids")]
mod filters;
#[path = "../../crates/shardmill-particles/src/hdf5/szip.rs"]
mod szip;

use filters::{ChunkDecoder, Filter};
use libdeflater::{CompressionLvl, Compressor};

use crate::checks::compare_simd_levels;

pub fn check_chunk(bytes: &[u8]) {
    let [filter_bits, element_count, encoded @ ..] = bytes else { return };
    let compression = match element_count % 4 {
        0 => szip::Szip::from_parameters(&[32, 8, 32, 64]).map(Filter::Szip),
        3 => Some(Filter::Blosc),
        _ => Some(Filter::Deflate),
    };
    let choices = [None, Some(Filter::Shuffle), compression, Some(Filter::Fletcher32)];
    let filters =
        || [0, 2, 4].into_iter().filter_map(|shift| choices[usize::from(filter_bits >> shift & 3)]);
    let element_size = 1 << (filter_bits >> 6);
    let decode = || {
        let mut chunk = vec![0; element_size * usize::from(*element_count)];
        let result = ChunkDecoder::default().decode(encoded, filters(), element_size, &mut chunk);
        result.map(|()| chunk).map_err(|error| error.in_file("chunk"))
    };
    compare_simd_levels(decode).ok();
}

pub fn create_seeds() -> Vec<Vec<u8>> {
    let (original, mut deflated) =
        (Vec::from_iter((0..200_u8).map(|index| index / 7)), vec![0; 300]);
    let len =
        Compressor::new(CompressionLvl::default()).zlib_compress(&original, &mut deflated).unwrap();
    vec![
        [&[0b10_00_10_01, 50], &deflated[..len]].concat(),
        [&[0b11_00_00_01, 25], &original[..]].concat(),
        [&[0b01_00_11_01, 100], &[0; 204][..]].concat(),
    ]
}
