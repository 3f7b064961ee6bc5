//! Infers the syntax from a file's first lines.

use shardmill_core::Hint;
use shardmill_text::lines::split_nonblank_lines;
use shardmill_text::number::{parse_float, parse_integer, parse_unsigned};
use shardmill_text::{ParseError, quote_excerpt};

use super::parser::LibsvmSyntax;
use super::tokens::{split_at_colon, split_tokens};

/// The rows and the tokens per row that the ambiguity checks examine.
const SAMPLE_ROWS: usize = 64;
const SAMPLE_TOKENS: usize = 32;

/// Whether a line has a label and then a token such as `3:0.5` or `qid:1`.
pub fn has_entries(line: &[u8]) -> bool {
    let is_entry = |token: &[u8]| match split_at_colon(token) {
        (index, Some(rest)) => {
            (index == b"qid" || parse_integer(index).is_some())
                && !rest.iter().any(|byte| b",;|\"".contains(byte))
        }
        _ => false,
    };
    let is_date =
        |token: &[u8]| token.iter().skip(1).filter(|byte| b"-/".contains(byte)).count() > 1;
    let mut tokens = split_tokens(line).take(16).peekable();
    tokens.peek().is_some_and(|label| !is_date(label) && !label.contains(&b';'))
        && tokens.any(is_entry)
}

/// Whether rows that have tokens with a colon could also be a table: they are equally long, and
/// either those tokens are all times of day or others have no colon.
pub fn could_be_table<'a>(rows: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
    let is_time = |token: &[u8]| {
        let mut fields = token.split(|&byte| byte == b':');
        fields.next().and_then(parse_unsigned).is_some_and(|hours| hours <= 24)
            && fields.all(|field| matches!(field, [b'0'..=b'5', b'0'..=b'9']))
    };
    let get_entries = |line| split_tokens(line).skip(1).take(SAMPLE_TOKENS);
    let has_only_times = rows.clone().flat_map(get_entries).all(is_time);
    let has_bare_tokens =
        rows.clone().all(|line| get_entries(line).any(|token| !token.contains(&b':')));
    (has_only_times || has_bare_tokens) && {
        let token_counts = Vec::from_iter(rows.map(|line| split_tokens(line).count()));
        token_counts.len() > 1 && token_counts.iter().all(|&count| count == token_counts[0])
    }
}

/// What the options specify.
#[derive(Clone, Copy)]
pub struct KnownSyntax {
    pub is_multilabel: bool,
    pub has_label: Option<bool>,
    /// Whether `skip_lines` was passed, so that the first line is known to be a row.
    pub has_skipped_lines: bool,
    /// The syntax of the training set.
    pub like: Option<LibsvmSyntax>,
}

/// `None` if `prefix` has no row.
pub fn infer_syntax(prefix: &[u8], known: KnownSyntax) -> Result<Option<LibsvmSyntax>, ParseError> {
    let lines =
        split_nonblank_lines(prefix).filter(|(_, line)| split_tokens(line).next().is_some());
    let Some((offset, first)) = lines.clone().next() else { return Ok(None) };
    let rows = lines.map(|(_, line)| line);
    let sample = || rows.clone().take(SAMPLE_ROWS);
    let first_token = split_tokens(first).next().unwrap_or_default();
    let is_multilabel = known.is_multilabel;
    let is_unlabeled = match known.has_label {
        Some(has_label) => !has_label,
        None if !is_multilabel && first_token.starts_with(b"qid:") => true,
        None if is_multilabel || !could_be_unlabeled(sample()) => false,
        None if known.like.is_some_and(|like| !like.has_weights) => true,
        None if has_class_labels(sample()) => false,
        None => {
            let message = format!(
                "{} could be label:weight, or the first index:value of a row without a label",
                quote_excerpt(first_token)
            );
            let hints = [true, false].map(|has_label| Hint::set("has_label", has_label));
            return Err(ParseError::new(offset, message).with_hints(hints));
        }
    };
    if !is_unlabeled && has_bare_query_ids(sample()) {
        let found = quote_excerpt(split_tokens(first).nth(1).unwrap_or_default());
        let message = format!(
            "expected index:value or qid:N after the label, found {found}; write query ids as qid:N, and give an index its value"
        );
        return Err(ParseError::new(offset, message));
    }
    // The files of the extreme classification repository start with three counts.
    let has_three_integers =
        split_tokens(first).take(4).map(|token| parse_unsigned(token).is_some()).eq([true; 3]);
    if is_multilabel
        && !known.has_skipped_lines
        && has_three_integers
        && sample().nth(1).is_some_and(has_entries)
    {
        let message = "this could be a row, or the counts of rows, features and classes";
        return Err(ParseError::new(offset, message).with_hints([
            Hint::set("skip_lines", 1).explain("for counts"),
            Hint::set("skip_lines", 0).explain("for a row"),
        ]));
    }
    let count_colons = |token: &[u8]| token.iter().filter(|&&byte| byte == b':').count();
    let mut tokens =
        rows.clone().flat_map(|line| split_tokens(line).skip(usize::from(!is_unlabeled)));
    let first_entry = tokens.find(|token| !token.starts_with(b"qid:"));
    Ok(Some(LibsvmSyntax {
        has_fields: first_entry.is_some_and(|entry| count_colons(entry) == 2),
        is_multilabel,
        has_weights: !is_multilabel && !is_unlabeled && count_colons(first_token) > 0,
        has_qid: split_tokens(first).take(2).any(|token| token.starts_with(b"qid:")),
        is_unlabeled,
    }))
}

/// The index and the value of `index:value`.
fn parse_entry(token: &[u8]) -> Option<(u64, f64)> {
    let (index, value) = split_at_colon(token);
    Some((parse_unsigned(index)?, parse_float(value?)?))
}

/// Whether every token of every row is `index:value`, and the first is consistent with the others. A label
/// soon equals an index of its row, or is the only token that is out of order.
fn could_be_unlabeled<'a>(mut rows: impl Iterator<Item = &'a [u8]>) -> bool {
    rows.all(|line| {
        let entries = split_tokens(line).take(SAMPLE_TOKENS).map(parse_entry);
        entries.collect::<Option<Vec<_>>>().is_some_and(|entries| {
            let is_ascending = |entries: &[(u64, f64)]| entries.is_sorted_by(|a, b| a.0 < b.0);
            let first_index = entries[0].0;
            let others = &entries[1..];
            is_ascending(&entries)
                || (!is_ascending(others) && others.iter().all(|other| other.0 != first_index))
        })
    })
}

/// Whether the first tokens behave as `label:weight`: the labels vary, but are all below every
/// index, and the weights are not the 1 of a one-hot feature.
fn has_class_labels<'a>(rows: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
    let first_entries =
        Vec::from_iter(rows.clone().filter_map(|line| parse_entry(split_tokens(line).next()?)));
    let labels = || first_entries.iter().map(|&(label, _)| label);
    let entries = rows.flat_map(|line| split_tokens(line).skip(1).take(SAMPLE_TOKENS));
    let min_index = entries.filter_map(parse_entry).map(|(index, _)| index).min();
    labels().min() != labels().max()
        && labels().max() < min_index
        && first_entries.iter().any(|&(_, weight)| weight != 1.0)
}

/// Whether in each of several rows the token after the label, and no other, is an index without a
/// value.
fn has_bare_query_ids<'a>(rows: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
    let has_bare_id = |line| {
        let mut entries = split_tokens(line).skip(1).take(SAMPLE_TOKENS);
        entries.next().and_then(parse_unsigned).is_some()
            && entries.map(|token| token.contains(&b':')).min() == Some(true)
    };
    rows.clone().all(has_bare_id) && rows.count() > 1
}
