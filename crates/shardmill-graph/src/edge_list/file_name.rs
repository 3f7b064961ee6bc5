//! Encodes a relation in a file name, as in `author__writes__paper.csv`.

use std::path::Path;

use crate::original_ids::percent_encode;

/// Returns the file name for `triple`, without a suffix. Characters that could be parsed as a
/// separator, a suffix or a directory are percent-encoded.
pub(super) fn format_file_stem(triple: [&str; 3]) -> String {
    let components = triple.map(|name| {
        let has_ambiguous_underscore =
            name.contains("__") || name.starts_with('_') || name.ends_with('_');
        let needs_encoding = |character: char| match character {
            '_' => has_ambiguous_underscore,
            _ => !character.is_alphanumeric() && character != '-',
        };
        let mut text = Vec::new();
        percent_encode(name.as_bytes(), needs_encoding, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    });
    let stem = components.join("__");
    // Directory listings skip names that start with an underscore.
    if stem.starts_with('_') { format!("%{stem}") } else { stem }
}

/// Returns the source type, name and destination type that a file name such as
/// `author__writes__paper.csv.gz` encodes, or `None` for any other name.
pub fn parse_relation_file_name(path: &Path) -> Option<[String; 3]> {
    let stem = path.file_name()?.to_str()?.split('.').next()?;
    let names = stem.split("__").map(|name| {
        let mut segments = name.split('%');
        let mut bytes = Vec::from(segments.next()?);
        for segment in segments.filter(|segment| !segment.is_empty()) {
            bytes.push(u8::from_str_radix(segment.get(..2)?, 16).ok()?);
            bytes.extend(segment[2..].bytes());
        }
        String::from_utf8(bytes).ok()
    });
    names.collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_relation_with_special_characters_round_trips_through_file_name() {
        for triple in
            [["a_b", "c", "é"], ["_N", "_E", "_N"], ["../x", "a__b.c", "%\n"], ["", "", ""]]
        {
            let name = format_file_stem(triple) + ".csv";
            assert!(!name.contains(['/', '\n']) && !name.starts_with(['.', '_']), "{name}");
            assert_eq!(parse_relation_file_name(Path::new(&name)).unwrap(), triple);
        }
    }
}
