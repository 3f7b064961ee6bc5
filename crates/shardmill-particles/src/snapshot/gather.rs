//! Copies selected rows between byte buffers.

/// For each of `indices`, copies the first `output_row_bytes` of that row of `input` to `output`.
/// `input` has `row_count` rows.
pub fn gather_rows(
    input: &[u8],
    row_count: usize,
    indices: impl Iterator<Item = usize>,
    output_row_bytes: usize,
    output: &mut [u8],
) {
    if output.is_empty() {
        return;
    }
    let stride = input.len() / row_count;
    macro_rules! copy_rows {
        ($output_row_bytes:expr) => {
            for (output, row) in output.chunks_exact_mut($output_row_bytes).zip(indices) {
                output.copy_from_slice(&input[row * stride..][..$output_row_bytes]);
            }
        };
    }
    // A constant length compiles to one or two moves instead of a `memcpy` call.
    match output_row_bytes {
        4 => copy_rows!(4),
        8 => copy_rows!(8),
        12 => copy_rows!(12),
        24 => copy_rows!(24),
        _ => copy_rows!(output_row_bytes),
    }
}
