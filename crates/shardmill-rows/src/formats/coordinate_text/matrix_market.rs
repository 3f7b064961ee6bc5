//! The header of a Matrix Market file.

use shardmill_core::{DType, Result};
use shardmill_text::lines::{skip_line_end, split_nonblank_lines};
use shardmill_text::{ParseError, TextFile};

use super::parser::{EntryParser, LineFormat};
use super::reader::CoordinateReader;
use super::symmetry::Symmetry;
use crate::formats::traits::check_shape;
use crate::schema::Schema;

pub fn open_matrix_market(
    mut file: TextFile,
    allows_rounding: bool,
) -> Result<(CoordinateReader, Schema)> {
    let is_content = |(_, line): &(usize, &[u8])| !line.trim_ascii_start().starts_with(b"%");
    let prefix =
        file.read_prefix(|text| split_nonblank_lines(text).any(|line| is_content(&line)))?;
    let create_error = |(offset, line), expected| {
        file.locate_in_prefix(&prefix, ParseError::expected(offset, expected, line))
    };
    let banner = split_nonblank_lines(&prefix).next().unwrap_or_default();
    let (line_format, symmetry) = parse_banner(banner.1).ok_or_else(|| {
        let expected = "a banner of a real, integer or pattern matrix, such as \
                        \"%%MatrixMarket matrix coordinate real general\"";
        create_error(banner, expected)
    })?;
    let size_line = split_nonblank_lines(&prefix).find(is_content).unwrap_or((prefix.len(), b""));
    let text = String::from_utf8_lossy(size_line.1);
    let sizes: Option<Vec<u64>> = text.split_whitespace().map(|size| size.parse().ok()).collect();
    let is_sparse = line_format != LineFormat::Value;
    let (shape, line_count) = match (is_sparse, &sizes.unwrap_or_default()[..]) {
        (_, [rows, columns, ..]) if rows != columns && symmetry != Symmetry::General => {
            return Err(create_error(size_line, "a square size, as the banner says symmetric"));
        }
        (false, &[rows, columns]) => {
            (check_shape(rows, columns)?, symmetry.count_stored(rows, columns))
        }
        (false, _) => return Err(create_error(size_line, "the numbers of rows and columns")),
        (true, &[rows, columns, entries]) => (check_shape(rows, columns)?, entries),
        (true, _) => {
            return Err(create_error(size_line, "the numbers of rows, columns and entries"));
        }
    };
    file.skip(&prefix[..skip_line_end(&prefix, size_line.0 + size_line.1.len())]);
    let reader = CoordinateReader {
        files: vec![file],
        parser: EntryParser { line_format, shape, allows_rounding },
        symmetry,
        declared_line_count: Some(line_count),
        entry_count: (is_sparse && symmetry == Symmetry::General).then_some(line_count),
    };
    Ok((reader, Schema::for_matrix(shape.1, DType::F64, is_sparse)))
}

fn parse_banner(line: &[u8]) -> Option<(LineFormat, Symmetry)> {
    let text = String::from_utf8_lossy(line).to_ascii_lowercase();
    let tokens = Vec::from_iter(text.split_whitespace());
    let ["%%matrixmarket" | "%matrixmarket", "matrix", storage, value_type, symmetry] = tokens[..]
    else {
        return None;
    };
    let line_format = match (storage, value_type) {
        ("coordinate", "pattern") => LineFormat::Pair,
        ("coordinate", "real" | "double" | "integer" | "unsigned-integer") => LineFormat::Triple,
        ("array", "real" | "double" | "integer" | "unsigned-integer") => LineFormat::Value,
        _ => return None,
    };
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" | "hermitian" => Symmetry::Symmetric,
        "skew-symmetric" => Symmetry::Skew,
        _ => return None,
    };
    Some((line_format, symmetry))
}
