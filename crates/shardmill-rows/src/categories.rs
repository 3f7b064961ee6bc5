//! The vocabularies of categorical columns.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

/// `f32` represents every code below this exactly.
const MAX_CATEGORY_COUNT: usize = 1 << 24;

pub fn check_category_count(count: usize) -> Result<()> {
    if count > MAX_CATEGORY_COUNT {
        return Err(Error::TooLarge(format!(
            "a categorical column has more than {MAX_CATEGORY_COUNT} distinct values; drop it"
        )));
    }
    Ok(())
}

/// A column of [`Rows`](crate::Rows).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputColumn {
    /// A column of `x`.
    Feature(usize),
    /// A column of `label`.
    Label(usize),
}

/// The vocabulary of one categorical column.
// Stored row sources of format version 1 contain these fields, in this order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Categories {
    /// The column that holds the codes.
    pub column: OutputColumn,
    /// The categories in ascending order. A category's code is its index.
    pub values: Vec<String>,
}

impl Categories {
    /// Takes distinct, sorted `values`, and keeps one spelling of each integer and boolean: pandas
    /// writes `10.0` and `True` where polars writes `10` and `true`.
    pub(crate) fn new(column: OutputColumn, values: Vec<String>) -> Self {
        let mut categories = Self { column, values };
        let is_first_spelling = |(code, value): (usize, &String)| {
            categories.find_first_spelling(value).is_none_or(|first| first == code)
        };
        let is_kept = Vec::from_iter(categories.values.iter().enumerate().map(is_first_spelling));
        let mut is_kept = is_kept.into_iter();
        categories.values.retain(|_| is_kept.next() == Some(true));
        categories
    }

    /// The code of `value`, or of another spelling of the same integer or boolean.
    pub(crate) fn find_code(&self, value: &str) -> Option<usize> {
        self.find_exact(value).or_else(|| self.find_first_spelling(value)).or_else(|| {
            let integer = strip_zero_fraction(value)?;
            self.find_first_spelling(&format!("{integer}.0"))
        })
    }

    fn find_exact(&self, value: &str) -> Option<usize> {
        self.values.binary_search_by(|other| other.as_str().cmp(value)).ok()
    }

    /// The lowest code among the spellings of `value`, if it is a boolean or has a zero fraction.
    fn find_first_spelling(&self, value: &str) -> Option<usize> {
        const BOOLEANS: [[&str; 3]; 2] = [["FALSE", "False", "false"], ["TRUE", "True", "true"]];
        if let Some(spellings) = BOOLEANS.iter().find(|spellings| spellings.contains(&value)) {
            return spellings.iter().find_map(|spelling| self.find_exact(spelling));
        }
        let integer = strip_zero_fraction(value).filter(|&integer| integer != value)?;
        self.find_exact(integer).or_else(|| {
            let shortest = format!("{integer}.0");
            let code = self.values.partition_point(|other| *other < shortest);
            (strip_zero_fraction(self.values.get(code)?)? == integer).then_some(code)
        })
    }
}

/// `10` for `10`, `10.0` or `10.00`. `None` if `value` is not an integer.
fn strip_zero_fraction(value: &str) -> Option<&str> {
    let (integer, fraction) = value.split_once('.').unwrap_or((value, "0"));
    let digits = integer.strip_prefix('-').unwrap_or(integer);
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_zero = !fraction.is_empty() && fraction.bytes().all(|byte| byte == b'0');
    (is_integer && is_zero).then_some(integer)
}
