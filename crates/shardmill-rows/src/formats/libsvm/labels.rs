//! The start of a line, `label[:weight] [qid:N]`.

use shardmill_core::Hint;
use shardmill_text::lines::LinePosition;
use shardmill_text::number::{F64_INTEGER_LIMIT, parse_float, parse_integer};
use shardmill_text::{ParseError, quote_excerpt};

use super::parser::LibsvmParser;
use super::tokens::{get_token, skip_whitespace, split_at_colon};
use crate::chunk::Chunk;

impl LibsvmParser {
    /// Reads the label, weight and qid of the row whose first token is at `offset`, and returns the
    /// offset after them.
    #[inline(always)]
    pub(super) fn read_label_and_qid<F>(
        &self,
        text: &[u8],
        line_start: usize,
        mut offset: usize,
        chunk: &mut Chunk<F>,
        get_position: &mut impl FnMut(usize) -> LinePosition,
    ) -> Result<usize, ParseError> {
        let has_only_label =
            !self.syntax.has_weights && !self.syntax.is_multilabel && !self.syntax.is_unlabeled;
        offset += match text[offset..offset + 3] {
            [digit @ b'0'..=b'9', b' ', _] | [b'+', digit @ b'0'..=b'9', b' ']
                if has_only_label =>
            {
                chunk.labels.push(f64::from(digit - b'0'));
                1 + usize::from(text[offset] == b'+')
            }
            _ if self.syntax.is_unlabeled => 0,
            _ if self.syntax.is_multilabel => {
                self.read_classes(get_token(text, offset), offset, chunk)?
            }
            _ => self.read_label(get_token(text, offset), offset, offset > line_start, chunk)?,
        };
        if self.syntax.has_qid {
            offset = skip_whitespace(text, offset);
            let token = get_token(text, offset);
            let id = token.strip_prefix(b"qid:").and_then(parse_integer);
            let expected = "qid: and a 64-bit integer, as the first row has";
            chunk.set_next_qid(
                id.ok_or_else(|| ParseError::expected(offset, expected, token))?,
                || get_position(line_start),
            );
            offset += token.len();
        }
        Ok(offset)
    }

    fn read_label<F>(
        &self,
        token: &[u8],
        offset: usize,
        is_indented: bool,
        chunk: &mut Chunk<F>,
    ) -> Result<usize, ParseError> {
        let (label, weight) = split_at_colon(token);
        let create_error = |expected| ParseError::expected(offset, expected, token);
        let create_multilabel_hint =
            || Hint::set("multilabel", true).explain("if labels are lists of classes");
        let value: f64 = parse_float(label).ok_or_else(|| {
            create_error("a number as the label")
                .with_hints(label.contains(&b',').then(create_multilabel_hint))
        })?;
        if value.abs() >= F64_INTEGER_LIMIT {
            let checked = self.rounding.check(self.level, &[value], label, |_| 0..label.len());
            checked.map_err(|error| ParseError::from_error(offset, error.into_error()))?;
        }
        chunk.labels.push(value);
        let create_mismatch_error = |expected, advice| {
            let found = quote_excerpt(token);
            ParseError::new(
                offset,
                format!("expected {expected}, as the first row has, found {found}; {advice}"),
            )
        };
        match (weight, self.syntax.has_weights) {
            (None, false) => {}
            // This is how scikit-learn writes a multilabel row without classes.
            (Some(_), _) if is_indented => {
                return Err(create_error("a label").with_hints([create_multilabel_hint()]));
            }
            (Some(weight), true) => {
                chunk.weights.push(
                    parse_float(weight).ok_or_else(|| create_error("a number as the weight"))?,
                );
            }
            (None, true) => {
                return Err(create_mismatch_error(
                    "label:weight",
                    "give every row a weight, or none",
                ));
            }
            (Some(_), false) => {
                let advice = "give every row a label, and a weight to all or none";
                return Err(create_mismatch_error("a label alone", advice));
            }
        }
        Ok(token.len())
    }

    fn read_classes<F>(
        &self,
        token: &[u8],
        offset: usize,
        chunk: &mut Chunk<F>,
    ) -> Result<usize, ParseError> {
        // A row may have no class, and then starts with an entry.
        let token = if token.contains(&b':') && !token.contains(&b',') { &[] } else { token };
        let first_class = chunk.classes.len();
        for class in token.split(|&byte| byte == b',').filter(|_| !token.is_empty()) {
            let number = parse_float::<f64>(class).filter(|&class| {
                (0.0..f64::from(i32::MAX)).contains(&class) && class.fract() == 0.0
            });
            let class = number.ok_or_else(|| {
                ParseError::expected(offset, "class numbers from 0, such as 0,3", token)
            })? as u64;
            if let Some(class_count) = self.class_count.filter(|&count| class >= count) {
                return Err(ParseError::new(
                    offset,
                    format!("class {class} is not among the data set's {class_count} classes"),
                ));
            }
            chunk.bounds.class_count = chunk.bounds.class_count.max(class + 1);
            if let Err(position) = chunk.classes[first_class..].binary_search(&(class as i32)) {
                chunk.classes.insert(first_class + position, class as i32);
            }
        }
        chunk.class_offsets.push(chunk.classes.len() as u32);
        Ok(token.len())
    }
}
