//! The fuzz targets on their seeds and regression inputs: intact, truncated and with a flipped bit.

use shardmill_fuzz::TARGETS;

const MAX_OFFSETS_PER_INPUT: usize = 150;

#[test]
fn corrupt_input_is_read_or_rejected() {
    for target in &TARGETS {
        for input in target.load_inputs() {
            (target.check)(&input);
            // DGL's files start with 4 KB of padding.
            let is_padding = |offset: &usize| target.name == "dgl" && (40..4096).contains(offset);
            let offsets = Vec::from_iter((0..input.len()).filter(|offset| !is_padding(offset)));
            let step = offsets.len().div_ceil(MAX_OFFSETS_PER_INPUT).max(1);
            for &offset in offsets.iter().step_by(step) {
                (target.check)(&input[..offset]);
                let mut flipped = input.clone();
                flipped[offset] ^= 1 << (offset % 7);
                (target.check)(&flipped);
            }
        }
    }
}
