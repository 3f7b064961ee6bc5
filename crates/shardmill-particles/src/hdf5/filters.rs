//! Decodes the filters that nearly all compressed snapshots use, outside libhdf5's lock.

use fearless_simd::dispatch;
use libdeflater::Decompressor;
use shardmill_core::{Error, Result, memory, simd};

use super::szip::Szip;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Deflate,
    Shuffle,
    Fletcher32,
    Blosc,
    Szip(Szip),
}

impl Filter {
    /// Returns `None` for a filter that only libhdf5 can decode.
    pub fn from_id(id: i32, parameters: &[u32]) -> Option<Self> {
        match id {
            1 => Some(Self::Deflate),
            2 => Some(Self::Shuffle),
            3 => Some(Self::Fletcher32),
            4 => Szip::from_parameters(parameters).map(Self::Szip),
            32001 => Some(Self::Blosc),
            _ => None,
        }
    }
}

/// One thread's buffers for decoding chunks.
#[derive(Default)]
pub struct ChunkDecoder {
    inflater: Option<Decompressor>,
    current: Vec<u8>,
    scratch: Vec<u8>,
}

/// Returns the first `len` bytes of `buffer`, which grows as needed. Growing discards its contents.
pub fn reserve_bytes(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        *buffer = memory::allocate_zeroed(len)?;
    }
    Ok(&mut buffer[..len])
}

impl ChunkDecoder {
    /// Fills `chunk` from its `stored` bytes. `filters` are in the order in which they were applied.
    pub fn decode(
        &mut self,
        stored: &[u8],
        filters: impl DoubleEndedIterator<Item = Filter>,
        element_bytes: usize,
        chunk: &mut [u8],
    ) -> Result<()> {
        let mut len = stored.len();
        let mut reads_stored = true;
        let mut filters = filters.rev().peekable();
        while let Some(filter) = filters.next() {
            let input = if reads_stored { &stored[..len] } else { &self.current[..len] };
            match filter {
                Filter::Fletcher32 => {
                    len = verify_checksum(input)?.len();
                    continue;
                }
                Filter::Shuffle if filters.peek().is_none() && len == chunk.len() => {
                    unshuffle(input, element_bytes, chunk);
                    return Ok(());
                }
                Filter::Shuffle => {
                    unshuffle(input, element_bytes, reserve_bytes(&mut self.scratch, len)?)
                }
                Filter::Deflate => {
                    // A checksum may have been added before compressing.
                    let output = reserve_bytes(&mut self.scratch, chunk.len() + 4)?;
                    let inflater = self.inflater.get_or_insert_with(Decompressor::new);
                    len = inflater
                        .zlib_decompress(input, output)
                        .map_err(|_| Error::data("a deflate chunk is corrupt"))?;
                }
                Filter::Blosc => {
                    len = decode_blosc(input, reserve_bytes(&mut self.scratch, chunk.len() + 4)?)
                        .ok_or_else(|| {
                        Error::data(
                            "a Blosc chunk is corrupt, or uses the unsupported Snappy codec",
                        )
                    })?;
                }
                Filter::Szip(szip) => {
                    len = szip
                        .decode(input, reserve_bytes(&mut self.scratch, chunk.len() + 4)?)
                        .ok_or_else(|| Error::data("an szip chunk is corrupt"))?;
                    unshuffle(
                        &self.scratch[..len],
                        szip.plane_count,
                        reserve_bytes(&mut self.current, len)?,
                    );
                    reads_stored = false;
                    continue;
                }
            }
            std::mem::swap(&mut self.current, &mut self.scratch);
            reads_stored = false;
        }
        if len != chunk.len() {
            return Err(Error::data(format!(
                "expected a chunk of {} bytes, found {len}",
                chunk.len()
            )));
        }
        chunk.copy_from_slice(if reads_stored { &stored[..len] } else { &self.current[..len] });
        Ok(())
    }
}

/// Returns the decoded length, or `None` if `input` is corrupt or does not fit in `output`.
fn decode_blosc(input: &[u8], output: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    // SAFETY: the call reads at most `input.len()` bytes and writes only `len`.
    if unsafe { blosc_src::blosc_cbuffer_validate(input.as_ptr().cast(), input.len(), &mut len) }
        != 0
    {
        return None;
    }
    // SAFETY: the compressed size in the header was validated against `input`, and the call writes
    // at most `output.len()` bytes. The context variant uses no global state.
    let decoded_len = unsafe {
        blosc_src::blosc_decompress_ctx(
            input.as_ptr().cast(),
            output.as_mut_ptr().cast(),
            output.len(),
            1,
        )
    };
    usize::try_from(decoded_len).ok().filter(|&decoded_len| decoded_len == len)
}

/// Verifies the trailing Fletcher-32 checksum, and returns the bytes before it.
fn verify_checksum(bytes: &[u8]) -> Result<&[u8]> {
    let is_valid = |(data, stored): &(&[u8], &[u8; 4])| {
        let stored = [[stored[0], stored[1]], [stored[2], stored[3]]];
        let sums = dispatch!(simd::get_level(), _ => compute_fletcher_sums(data));
        stored.map(|half| u64::from(u16::from_le_bytes(half)) % 65535) == sums
    };
    let checked = bytes.split_last_chunk().filter(is_valid);
    checked.map(|(data, _)| data).ok_or_else(|| Error::data("a chunk does not match its checksum"))
}

/// Fletcher's two sums over big-endian words, modulo 65535.
#[inline(always)]
fn compute_fletcher_sums(data: &[u8]) -> [u64; 2] {
    const LANES: usize = 16;
    let mut first = 0_u64;
    let mut second = 0_u64;
    let (rows, remainder) = data.as_chunks::<{ 2 * LANES }>();
    // After 256 rows, a lane's second sum still fits 32 bits.
    for rows in rows.chunks(256) {
        let mut first_sums = [0_u32; LANES];
        let mut second_sums = [0_u32; LANES];
        for row in rows {
            let words: [u16; LANES] = bytemuck::cast(*row);
            for lane in 0..LANES {
                first_sums[lane] += u32::from(u16::from_be(words[lane]));
                second_sums[lane] += first_sums[lane];
            }
        }
        second += first * (LANES * rows.len()) as u64;
        for lane in 0..LANES {
            first += u64::from(first_sums[lane]);
            second += LANES as u64 * u64::from(second_sums[lane])
                - lane as u64 * u64::from(first_sums[lane]);
        }
        first %= 65535;
        second %= 65535;
    }
    for word in remainder.chunks(2) {
        first += u64::from(u16::from_be_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        second += first;
    }
    [first % 65535, second % 65535]
}

fn unshuffle(planes: &[u8], element_bytes: usize, output: &mut [u8]) {
    let element_end = planes.len() - planes.len() % element_bytes;
    output[element_end..].copy_from_slice(&planes[element_end..]);
    let planes = &planes[..element_end];
    let output = &mut output[..element_end];
    dispatch!(simd::get_level(), _ => match element_bytes {
        2 => interleave::<2>(planes, output),
        4 => interleave::<4>(planes, output),
        8 => interleave::<8>(planes, output),
        _ => output.copy_from_slice(planes),
    });
}

#[inline(always)]
fn interleave<const BYTES: usize>(planes: &[u8], output: &mut [u8]) {
    let (elements, _) = output.as_chunks_mut::<BYTES>();
    let count = elements.len();
    let mut starts = [&planes[..count]; BYTES];
    for (byte, plane) in starts.iter_mut().enumerate() {
        *plane = &planes[byte * count..][..count];
    }
    for index in 0..count {
        let mut value = 0_u64;
        for (byte, plane) in starts.iter().enumerate() {
            value |= u64::from(plane[index]) << (8 * byte);
        }
        elements[index].copy_from_slice(&value.to_le_bytes()[..BYTES]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn test_fletcher_sums_match_scalar_definition(data in vec(200_u8.., 0..20_000)) {
            let mut first = 0;
            let mut second = 0;
            for word in data.chunks(2) {
                first = (first + u64::from(word[0]) * 256 + u64::from(*word.get(1).unwrap_or(&0))) % 65535;
                second = (second + first) % 65535;
            }
            prop_assert_eq!(compute_fletcher_sums(&data), [first, second]);
        }

        #[test]
        fn test_decode_of_arbitrary_bytes_does_not_panic(stored in vec(any::<u8>(), 0..80), order in vec(0..4_usize, 0..4)) {
            let filters = order.iter().map(|&index| [Filter::Deflate, Filter::Shuffle, Filter::Fletcher32, Filter::Blosc][index]);
            let result = ChunkDecoder::default().decode(&stored, filters, 4, &mut [0; 40]);
            prop_assert!(result.is_ok() || result.unwrap_err().as_data().is_some());
        }
    }
}
