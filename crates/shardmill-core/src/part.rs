//! Divides work among workers without communication.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::{Error, Result};

/// Part *k* of *n*, counted from 0. Parts are contiguous and ordered: concatenated, they equal the
/// full data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    index: usize,
    count: usize,
}

impl Part {
    /// The full data set: part 0 of 1.
    pub const FULL: Self = Self { index: 0, count: 1 };

    /// Part `index` of `count`.
    ///
    /// # Errors
    /// If `index >= count`.
    pub fn new(index: usize, count: usize) -> Result<Self> {
        if index >= count {
            return Err(Error::usage(format!(
                "there is no part {index} of {count}: part k of n needs 0 <= k < n"
            )));
        }
        Ok(Self { index, count })
    }

    /// Each of `count` parts, in order.
    pub fn all(count: usize) -> impl ExactSizeIterator<Item = Self> + Clone + Send {
        (0..count).map(move |index| Self { index, count })
    }

    /// The index *k* of this part.
    pub fn index(self) -> usize {
        self.index
    }

    /// The number *n* of parts.
    pub fn count(self) -> usize {
        self.count
    }

    /// This part's subrange of `0..total`. The subranges differ in length by at most one.
    pub fn range(self, total: u64) -> Range<u64> {
        let get_boundary =
            |index: usize| (u128::from(total) * index as u128 / self.count as u128) as u64;
        get_boundary(self.index)..get_boundary(self.index + 1)
    }

    /// [`range`](Self::range) as slice indices.
    pub fn indices(self, len: usize) -> Range<usize> {
        let range = self.range(len as u64);
        range.start as usize..range.end as usize
    }
}

impl Default for Part {
    fn default() -> Self {
        Self::FULL
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Part {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
        let (index, count) = numbers
            .ok_or_else(|| Error::usage(format!("expected K/N such as 0/4, found {text:?}")))?;
        Self::new(index, count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn parts_cover_the_range_evenly(total: u64, count in 1..200_usize) {
            let mut end = 0;
            for range in Part::all(count).map(|part| part.range(total)) {
                prop_assert_eq!(range.start, end);
                prop_assert!((range.end - range.start).abs_diff(total / count as u64) <= 1);
                end = range.end;
            }
            prop_assert_eq!(end, total);
        }
    }

    #[test]
    fn only_valid_parts_parse() {
        assert_eq!("2/5".parse::<Part>().unwrap(), Part::new(2, 5).unwrap());
        for text in ["5/5", "0/0", "-1/2", "3", "a/b"] {
            assert!(text.parse::<Part>().is_err(), "{text}");
        }
    }
}
