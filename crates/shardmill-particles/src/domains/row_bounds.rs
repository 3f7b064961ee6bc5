//! A spatial index over the rows of one particle type.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::snapshot::PositionBlock;
use crate::space::Bounds;

/// A bounding box for each `stride` consecutive rows, so that a load can skip the rows that are far
/// from its domain.
#[derive(Debug, Serialize, Deserialize)]
pub struct RowBounds {
    stride: u64,
    pub boxes: Vec<Bounds>,
}

impl RowBounds {
    pub fn new(row_count: u64) -> Self {
        let stride = row_count.div_ceil(1 << 14).max(1 << 12);
        Self { stride, boxes: vec![Bounds::EMPTY; row_count.div_ceil(stride) as usize] }
    }

    pub fn include_block(&mut self, block: &PositionBlock<'_>) {
        let end = block.first_row + block.points.len() as u64;
        let indices = (block.first_row / self.stride) as usize..end.div_ceil(self.stride) as usize;
        self.boxes[indices].iter_mut().for_each(|bounds| *bounds = bounds.union(&block.bounds));
    }

    /// Returns the subranges of `rows` whose boxes satisfy `predicate`.
    pub fn filter_rows(
        &self,
        rows: Range<u64>,
        predicate: impl Fn(&Bounds) -> bool,
    ) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for index in rows.start / self.stride..rows.end.div_ceil(self.stride) {
            let range =
                (index * self.stride).max(rows.start)..((index + 1) * self.stride).min(rows.end);
            match ranges.last_mut() {
                _ if !predicate(&self.boxes[index as usize]) => {}
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
        ranges
    }
}
