//! The dialects that files are inferred to have, and the options that ambiguous files require.

use super::infer_dialect;
use crate::csv::CsvOptions;

/// The text, then its delimiter, decimal separator, column names and first row.
const INFERRED: &[(&str, char, char, &[&str], &str)] = &[
    ("1,2.5\n3,4\n", ',', '.', &[], "1,2.5"),
    ("a,b\n1,2\n", ',', '.', &["a", "b"], "1,2"),
    ("a\tb\r\n1\t2\r\n", '\t', '.', &["a", "b"], "1\t2"),
    ("a|b\n1|2\n", '|', '.', &["a", "b"], "1|2"),
    ("a;b\n1,5;2,25\n", ';', ',', &["a", "b"], "1,5;2,25"),
    ("a;b\n1.5;2.25\n", ';', '.', &["a", "b"], "1.5;2.25"),
    ("a,b\n\"1,5\",2\n", ',', ',', &["a", "b"], "\"1,5\",2"),
    (" 1  2   3\n 4  5   6\n", ' ', '.', &[], " 1  2   3"),
    ("sep=;\na;b\n1;2\n", ';', ',', &["a", "b"], "1;2"),
    ("unit price\n1.5\n2.5\n", ',', '.', &["unit price"], "1.5"),
    ("\"a, b\",\"c \"\"d\"\"\"\n1,2\n", ',', '.', &["a, b", "c \"d\""], "1,2"),
    ("Survey 2026\n\na,b\n1,2\n3,4\n", ',', '.', &["a", "b"], "1,2"),
    ("Survey,,\n,,\na,b,c\n1,2,3\n4,5,6\n", ',', '.', &["a", "b", "c"], "1,2,3"),
    ("# x y\n1.5 2.5\n3.5 4.5\n", ' ', '.', &["x", "y"], "1.5 2.5"),
    ("\"2019\",\"2020\"\n1,2\n3,4\n", ',', '.', &["2019", "2020"], "1,2"),
    ("\"a\" \"b\"\n\"1\" 5 6\n\"2\" 7 8\n", ' ', '.', &["", "a", "b"], "\"1\" 5 6"),
    ("a,b,\n1,2,\n3,4,\n", ',', '.', &["a", "b"], "1,2,"),
    ("day,n\n2026-01-01,1\n2026-01-02,2\n", ',', '.', &["day", "n"], "2026-01-01,1"),
    ("2026-01-01,1\n2026-01-02,2\n", ',', '.', &[], "2026-01-01,1"),
    ("NA,?\n1,2\n3,4\n", ',', '.', &[], "NA,?"),
];

/// The text, and the option that its error advises first.
const AMBIGUOUS: &[(&str, &str)] = &[
    ("id,2019,2020\n1,5,6\n2,7,8\n", "header"),
    ("0,1,2\n0.5,1.5,2.5\n", "header"),
    ("2019,2020\n5,6\n7,8\n", "header"),
    ("400,410,420\n0.1,0.3,0.2\n0.2,0.1,0.3\n", "header"),
    ("mass,speed\nkg,m/s\n1,2\n3,4\n5,6\n", "skip_lines"),
    ("price\n1,5\n2,25\n", "skip_lines"),
    ("a\tb\n1,234\t5\n", "decimal"),
    ("a;b\n1.234;5\n", "decimal"),
];

#[test]
fn unambiguous_text_has_the_expected_dialect() {
    for &(text, delimiter, decimal, names, first_row) in INFERRED {
        let inferred = infer_dialect(text.as_bytes(), "txt", &CsvOptions::default())
            .unwrap_or_else(|error| panic!("{text:?}: {error:?}"));
        let dialect = inferred.metadata.dialect;
        assert_eq!(
            [dialect.delimiter, dialect.decimal].map(char::from),
            [delimiter, decimal],
            "{text:?}"
        );
        assert_eq!(inferred.metadata.names.unwrap_or_default(), names, "{text:?}");
        assert_eq!(text[inferred.data_offset..].lines().next(), Some(first_row), "{text:?}");
    }
}

#[test]
fn ambiguous_text_is_an_error_that_names_an_option() {
    for &(text, option) in AMBIGUOUS {
        let error = infer_dialect(text.as_bytes(), "txt", &CsvOptions::default()).expect_err(text);
        assert_eq!(error.into_error().hints()[0].option, option, "{text:?}");
    }
}

#[test]
fn table_without_numbers_has_an_ambiguous_header() {
    let inferred = infer_dialect(b"a,b\nc,d\ne,f\n", "csv", &CsvOptions::default()).unwrap();
    assert!(inferred.is_header_ambiguous);
    assert_eq!(Vec::from_iter(inferred.string_columns.iter().map(|column| column.index)), [0, 1]);
}

#[test]
fn specified_options_are_obeyed() {
    let options = CsvOptions { header: Some(true), decimal: Some(b','), ..CsvOptions::default() };
    let metadata = infer_dialect(b"1\t2\n1,234\t5\n", "tsv", &options).unwrap().metadata;
    assert_eq!(metadata.names.unwrap(), ["1", "2"]);
    assert_eq!(metadata.dialect.decimal, b',');
}
