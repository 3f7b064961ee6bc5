//! Decodes HDF5's szip filter: the adaptive Rice code of CCSDS 121.0-B, in szip's framing.
//!
//! The bundled libhdf5 is built without szip and reserves the filter's id, so no decoder can be
//! registered with it. libaec's bindings would add libclang to every build.

/// The filter's parameters, as stored in a dataset's creation properties.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Szip {
    /// Whether samples are coded as differences from their predecessor ("nearest neighbor").
    is_predicted: bool,
    is_big_endian: bool,
    bits_per_sample: u32,
    block_len: usize,
    scanline_len: usize,
    /// Pixels of 32 or 64 bits are split into this many planes of one-byte samples. Otherwise 1.
    pub plane_count: usize,
}

/// A run of zero blocks never crosses a multiple of this many blocks.
const SEGMENT_BLOCKS: usize = 64;

impl Szip {
    /// Returns `None` for parameters that libhdf5 never writes.
    pub fn from_parameters(parameters: &[u32]) -> Option<Self> {
        const MSB_FLAG: u32 = 16;
        const NEAREST_NEIGHBOR_FLAG: u32 = 32;
        let &[flags, block_len @ 2..=64, pixel_bits @ (1..=32 | 64), scanline_len @ 1..=4096] =
            parameters
        else {
            return None;
        };
        let plane_count = if pixel_bits >= 32 { pixel_bits / 8 } else { 1 };
        block_len.is_multiple_of(2).then_some(Self {
            is_predicted: flags & NEAREST_NEIGHBOR_FLAG != 0,
            is_big_endian: flags & MSB_FLAG != 0,
            bits_per_sample: pixel_bits / plane_count,
            block_len: block_len as usize,
            scanline_len: scanline_len as usize,
            plane_count: plane_count as usize,
        })
    }

    /// Decodes `input` into the start of `output`, leaving byte planes separate. Returns the decoded
    /// length, or `None` if `input` is corrupt or does not fit.
    pub fn decode(&self, input: &[u8], output: &mut [u8]) -> Option<usize> {
        let (len, input) = input.split_first_chunk()?;
        let output = output.get_mut(..u32::from_le_bytes(*len) as usize)?;
        let sample_bytes = self.bits_per_sample.div_ceil(8).next_power_of_two() as usize;
        let mut reader = BitReader { input, offset: 0 };
        let mut samples = Vec::new();
        for scanline in output.chunks_mut(self.scanline_len * sample_bytes) {
            // The last scanline is coded in full if scanlines are padded, but its tail is not needed.
            samples.clear();
            while samples.len() * sample_bytes < scanline.len() {
                self.decode_block(&mut reader, &mut samples)?;
            }
            if self.is_predicted {
                self.undo_prediction(&mut samples)?;
            }
            for (bytes, sample) in scanline.chunks_mut(sample_bytes).zip(&samples) {
                bytes.copy_from_slice(&sample.to_le_bytes()[..bytes.len()]);
                if self.is_big_endian {
                    bytes.reverse();
                }
            }
        }
        Some(output.len())
    }

    /// Appends one block, or one run of zero blocks, to the `samples` of a scanline.
    fn decode_block(&self, reader: &mut BitReader<'_>, samples: &mut Vec<u64>) -> Option<()> {
        let option_bits = self.bits_per_sample.max(8).next_power_of_two().ilog2();
        let option = reader.read_bits(option_bits)?;
        let is_paired = option == 0 && reader.read_bits(1)? == 1;
        let block_index = samples.len() / self.block_len;
        let end = samples.len() + self.block_len;
        if self.is_predicted && samples.is_empty() {
            samples.push(reader.read_bits(self.bits_per_sample)?);
        }
        if option == (1 << option_bits) - 1 {
            while samples.len() < end {
                samples.push(reader.read_bits(self.bits_per_sample)?);
            }
        } else if option > 0 {
            // All quotients come first, then all remainders.
            let start = samples.len();
            let remainder_bits = option as u32 - 1;
            while samples.len() < end {
                samples.push(reader.read_unary()? << remainder_bits);
            }
            for sample in &mut samples[start..] {
                *sample |= reader.read_bits(remainder_bits)?;
            }
        } else if is_paired {
            // Each code is the Cantor pairing of two samples.
            while samples.len() < end {
                let code = reader.read_unary()?;
                let sum = ((8 * code + 1).isqrt() - 1) / 2;
                let second = code - sum * (sum + 1) / 2;
                samples.extend(samples.len().is_multiple_of(2).then_some(sum - second));
                samples.push(second);
            }
        } else {
            let remaining_blocks = self.scanline_len.div_ceil(self.block_len) - block_index;
            let run_blocks = match reader.read_unary()? as usize {
                code @ 0..4 => code + 1,
                4 => remaining_blocks.min(SEGMENT_BLOCKS - block_index % SEGMENT_BLOCKS),
                code => code,
            };
            if run_blocks > remaining_blocks {
                return None;
            }
            samples.resize((block_index + run_blocks) * self.block_len, 0);
        }
        Some(())
    }

    /// Replaces each mapped difference with its sample. The first sample is stored verbatim.
    fn undo_prediction(&self, samples: &mut [u64]) -> Option<()> {
        let max = (1 << self.bits_per_sample) - 1;
        let mut previous = samples[0];
        for sample in &mut samples[1..] {
            let code = *sample;
            let margin = previous.min(max - previous);
            previous = match code {
                _ if code > max => return None,
                _ if code > 2 * margin && margin == previous => code,
                _ if code > 2 * margin => max - code,
                _ if code.is_multiple_of(2) => previous + code / 2,
                _ => previous - code.div_ceil(2),
            };
            *sample = previous;
        }
        Some(())
    }
}

/// Reads bits, most significant first. Every method returns `None` at the end of the input.
struct BitReader<'a> {
    input: &'a [u8],
    /// In bits.
    offset: usize,
}

impl BitReader<'_> {
    /// The next 57 or more bits, left-aligned and padded with zeros.
    fn peek_word(&self) -> u64 {
        let remaining = &self.input[self.offset / 8..];
        let bytes = remaining.first_chunk().copied().unwrap_or_else(|| {
            std::array::from_fn(|index| remaining.get(index).copied().unwrap_or(0))
        });
        u64::from_be_bytes(bytes) << (self.offset % 8)
    }

    fn skip_bits(&mut self, count: u32) -> Option<()> {
        self.offset += count as usize;
        (self.offset <= 8 * self.input.len()).then_some(())
    }

    /// `count` is at most 32.
    fn read_bits(&mut self, count: u32) -> Option<u64> {
        let value = self.peek_word().unbounded_shr(64 - count);
        self.skip_bits(count).map(|()| value)
    }

    /// Counts the zeros before the next one.
    fn read_unary(&mut self) -> Option<u64> {
        let mut zero_count = 0;
        while self.peek_word() == 0 {
            self.skip_bits(56)?;
            zero_count += 56;
        }
        let last_zeros = self.peek_word().leading_zeros();
        self.skip_bits(last_zeros + 1).map(|()| zero_count + u64::from(last_zeros))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn test_decode_of_arbitrary_input_does_not_panic(
            body in vec(prop_oneof![Just(0_u8), any::<u8>()], 0..200),
            parameters in (0..64_u32, 1..17_u32, 1..=32_u32, 1..100_u32),
            len in 0..120_u32,
        ) {
            let (flags, half_block, pixel_bits, scanline_len) = parameters;
            let szip = Szip::from_parameters(&[flags, 2 * half_block, pixel_bits, scanline_len]);
            let decoded = szip.unwrap().decode(&[&len.to_le_bytes(), &body[..]].concat(), &mut [0; 100]);
            prop_assert!(decoded.is_none_or(|decoded| decoded == len as usize));
        }
    }
}
