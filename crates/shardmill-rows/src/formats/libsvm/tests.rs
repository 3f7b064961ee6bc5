//! Compares the block parser on each SIMD level with a reference parser.

use proptest::prelude::*;
use shardmill_core::simd::{self, Level};

use shardmill_text::Block;
use shardmill_text::number::rounding::RoundingCheck;

use super::{LibsvmParser, LibsvmScratch, LibsvmSyntax};
use crate::chunk::{Chunk, IndexVec};

type Row = (f64, Vec<(i64, u32)>);

fn parse_reference(text: &str) -> Option<Vec<Row>> {
    let entry = |token: &str| {
        let (index, value) = token.split_once(':').unwrap_or((token, "1"));
        let index = index.parse().ok().filter(|_| !index.starts_with(['+', '-']))?;
        Some((index, value.parse::<f32>().ok()?.to_bits()))
    };
    let row = |line: &str| {
        let mut tokens = line.split_ascii_whitespace();
        let label = tokens.next()?.parse().ok()?;
        let mut entries = tokens.map(entry).collect::<Option<Vec<_>>>()?;
        entries.sort_by_key(|&(index, _)| index);
        entries.dedup_by(|later, earlier| {
            let is_repeated = later.0 == earlier.0;
            if is_repeated {
                earlier.1 = (f32::from_bits(earlier.1) + f32::from_bits(later.1)).to_bits();
            }
            is_repeated
        });
        Some((label, entries))
    };
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap().trim());
    lines.filter(|line| !line.is_empty()).map(row).collect()
}

fn parse(text: &str, level: Level) -> Option<Vec<Row>> {
    let parser = LibsvmParser {
        level,
        syntax: LibsvmSyntax::default(),
        index_base: 0,
        feature_count: None,
        class_count: None,
        sorts_rows: true,
        rounding: RoundingCheck::default(),
    };
    let mut chunk = Chunk::<f32>::default();
    parser
        .parse(&Block::from_text(text.as_bytes()), &mut LibsvmScratch::default(), &mut chunk)
        .ok()?;
    let indices = IndexVec::widen(&mut chunk.indices).unwrap();
    let entries = |row: &[u32]| {
        (row[0] as usize..row[1] as usize)
            .map(|entry| (indices[entry], chunk.values[entry].to_bits()))
            .collect()
    };
    Some(chunk.labels.iter().copied().zip(chunk.offsets.windows(2).map(entries)).collect())
}

const VALID_TEXT: &str = "([ \t]?[+-]?[0-9](\\.[0-9]{1,3})?([ \t]{1,2}[0-9]{1,12}(:-?[0-9]{1,9}(\\.[0-9]{0,20})?(e-[0-3][0-9])?)?){0,30} ?(#[ -~]{0,9})?(\n|\r\n|\r|\n\n)){0,12}";

proptest! {
    #[test]
    fn valid_text_matches_the_reference_parser(text in VALID_TEXT) {
        let expected = parse_reference(&text);
        prop_assert!(expected.is_some());
        for (name, level) in simd::list_levels() {
            prop_assert_eq!(&parse(&text, level), &expected, "on {}", name);
        }
    }

    #[test]
    fn corrupted_text_matches_the_reference_parser(mut text in VALID_TEXT, edits in prop::collection::vec((any::<prop::sample::Index>(), "[:. x#\n-]"), 1..3)) {
        for (position, edit) in edits {
            text.insert_str(position.index(text.len() + 1), &edit);
        }
        for (name, level) in simd::list_levels() {
            prop_assert_eq!(parse(&text, level), parse_reference(&text), "on {}", name);
        }
    }
}
