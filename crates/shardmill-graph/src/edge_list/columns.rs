//! Resolves which columns of an edge list are the endpoints and which are features.

use std::path::Path;

use shardmill_core::{Error, Hint, Result};
use shardmill_io::Location;
use shardmill_io::detect::FileType;
use shardmill_text::TextFile;
use shardmill_text::csv::{
    Column, CsvMetadata, CsvOptions, Field, create_header_hints, skip_to_rows,
};
use shardmill_text::lines::split_nonblank_lines;

use super::options::EdgeListOptions;

/// The conventional lowercase names of the source column and of the destination column.
const ENDPOINT_NAMES: [&[&str]; 2] = [
    &["source", "src", "src_id", "source_id", "from", "head"],
    &["target", "destination", "dst", "dst_id", "target_id", "to", "tail"],
];
/// The size of the prefix from which column roles are inferred.
const SAMPLE_BYTES: usize = 4096;
/// The size of the prefix that is searched for the fields of an ambiguous first line.
const HEADER_SEARCH_BYTES: usize = 1 << 20;

/// An open edge list, with the role of each column.
#[derive(Clone)]
pub struct EdgeListFile {
    pub file: TextFile,
    pub table: CsvMetadata,
    /// The source column and the destination column.
    pub endpoint_columns: [usize; 2],
    /// The name and the column of each feature, sorted by name.
    pub features: Vec<(String, usize)>,
    /// Columns that are ignored because they have no name and no value in the sampled rows.
    pub empty_columns: Vec<usize>,
    /// For each endpoint, whether its first id is a number.
    pub starts_with_number: [bool; 2],
    /// Whether ids may start with `#`, as hashtags do.
    pub has_hash_ids: bool,
}

/// Finds the columns that have a conventional name for the source and for the destination.
fn find_named_endpoints(names: &[String]) -> [Option<usize>; 2] {
    ENDPOINT_NAMES
        .map(|candidates| names.iter().position(|name| candidates.contains(&&*name.to_lowercase())))
}

/// Whether `line` is `#` alone or starts with `# `, which is a comment in every edge list.
fn is_unambiguous_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ', ..])
}

impl EdgeListFile {
    fn open_with_header(path: &Path, options: &EdgeListOptions, has_header: bool) -> Result<Self> {
        let table = CsvOptions { header: Some(has_header), ..options.table };
        Self::open(path, &EdgeListOptions { table, ..options.clone() })
    }

    /// Opens the first file of a relation.
    pub fn open(path: &Path, options: &EdgeListOptions) -> Result<Self> {
        let mut file = TextFile::open(path)?;
        if FileType::from_prefix(&file.read_prefix(|_| true)?) == Some(FileType::MatrixMarket) {
            let message = "expected an edge list, found a Matrix Market file, which must be \
                           the only source of a conversion";
            return Err(Error::data(message).in_file(path));
        }
        let inferred = skip_to_rows(&mut file, &options.table)?;
        let table = inferred.metadata;
        let names = table.names.as_deref().unwrap_or_default();
        if table.names.is_none() && options.table.header.is_none() && !file.is_pipe() {
            let prefix = file.read_prefix(|text| !text.is_empty())?;
            let first_row = split_nonblank_lines(&prefix)
                .next()
                .and_then(|(offset, line)| table.dialect.split_fields(line, offset).ok());
            let fields = first_row
                .iter()
                .flatten()
                .map(|field| field.decode(0).unwrap_or_default().into_owned());
            if !find_named_endpoints(&Vec::from_iter(fields)).contains(&None) {
                return Self::open_with_header(path, options, true);
            }
        }
        let prefix = file.read_prefix(|text| text.len() >= SAMPLE_BYTES)?;
        let rows: Vec<_> = split_nonblank_lines(&prefix)
            .filter(|(_, line)| !table.dialect.is_empty_row(line) && !is_unambiguous_comment(line))
            .map(|(offset, line)| table.dialect.split_fields(line, offset).unwrap_or_default())
            .collect();
        let selects_by_name =
            options.use_columns.iter().flatten().any(|column| matches!(column, Column::Name(_)));
        let is_header_only_line =
            rows.is_empty() && !names.is_empty() && options.table.header.is_none();
        if (inferred.is_header_ambiguous || is_header_only_line)
            && find_named_endpoints(names).contains(&None)
            && !selects_by_name
        {
            if file.is_pipe() || !header_field_recurs(&file, &table)? {
                let error =
                    Error::data(format!("the first line {names:?} could be a header or an edge"));
                return Err(error.with_hints(create_header_hints()).in_file(path));
            }
            return Self::open_with_header(path, options, false);
        }
        let ColumnRoles { endpoint_columns, features, empty_columns } =
            resolve_column_roles(&table, &rows, options).map_err(|error| error.in_file(path))?;
        let starts_with_number = endpoint_columns.map(|column| {
            let first_id = rows.first().and_then(|row| row.get(column));
            // An id with a leading zero, such as 007, is a string.
            let first_id = first_id.filter(|field| !matches!(field.raw(), [b'0', b'0'..=b'9', ..]));
            first_id
                .and_then(|field| table.dialect.parse_number::<f64>(field.raw()))
                .is_some_and(f64::is_finite)
        });
        let has_hash_id = |row: &Vec<Field>, endpoint: usize| {
            row.get(endpoint_columns[endpoint]).is_some_and(|field| field.raw().starts_with(b"#"))
        };
        let has_hash_ids = options.renumber
            || rows.first().is_some_and(|row| has_hash_id(row, 0))
            || rows.iter().any(|row| has_hash_id(row, 1));
        Ok(Self {
            file,
            table,
            endpoint_columns,
            features,
            empty_columns,
            starts_with_number,
            has_hash_ids,
        })
    }

    /// Opens a later file of the same relation. That file may repeat this file's header, with the
    /// columns in any order, or have no header.
    pub fn open_next(&self, path: &Path, options: &EdgeListOptions) -> Result<Self> {
        let Some(names) = self.table.names.as_ref().filter(|_| Location::new(path).is_file())
        else {
            return Self::open(path, options);
        };
        let mut file = TextFile::open(path)?;
        let table =
            skip_to_rows(&mut file.clone(), &CsvOptions { header: Some(true), ..options.table })?
                .metadata;
        let first_line = table.names.as_deref().unwrap_or_default();
        let endpoint_names = self.endpoint_columns.map(|column| &names[column]);
        if endpoint_names.iter().all(|name| first_line.contains(name)) && first_line != names {
            let feature_names = self.features.iter().map(|(_, column)| &names[*column]);
            let used_names = endpoint_names.into_iter().chain(feature_names);
            let use_columns = Some(used_names.map(|name| Column::Name(name.clone())).collect());
            return Self::open_with_header(
                path,
                &EdgeListOptions { use_columns, ..options.clone() },
                true,
            );
        }
        let is_header = table.column_count == 0
            || endpoint_names.iter().any(|name| first_line.contains(name))
            || !find_named_endpoints(first_line).contains(&None)
            || (0..2).all(|endpoint| {
                let id = first_line.get(self.endpoint_columns[endpoint]).map_or("", String::as_str);
                self.starts_with_number[endpoint] && id.parse::<f64>().is_err()
            });
        if !is_header {
            let has_number = first_line.iter().any(|id| id.parse::<f64>().is_ok());
            if options.table.header.is_none() && !has_number {
                let message = format!(
                    "the first line {first_line:?} could be an edge, or a header that does not \
                     match the first file's as required"
                );
                let hint = Hint::set("header", true).explain("if only the first file has a header");
                return Err(Error::data(message).with_hint(hint).in_file(path).at_line(1));
            }
            let headerless = CsvOptions { header: Some(false), ..options.table };
            let dialect = skip_to_rows(&mut file, &headerless)?.metadata.dialect;
            let mut next = Self { file, ..self.clone() };
            next.table.dialect = dialect;
            return Ok(next);
        }
        let next = Self::open_with_header(path, options, true)?;
        let is_swapped = |endpoint: usize| {
            first_line.get(next.endpoint_columns[endpoint]) == Some(endpoint_names[1 - endpoint])
        };
        if endpoint_names[0] != endpoint_names[1] && (0..2).any(is_swapped) {
            let message = format!(
                "the header {first_line:?} swaps the source and destination columns of the \
                 relation's first file, which are {endpoint_names:?}"
            );
            return Err(Error::data(message).in_file(path));
        }
        Ok(next)
    }

    /// Whether `line` is a comment. In a space-delimited file `#a b` is one too, as in NetworkX.
    pub fn is_comment(&self, line: &[u8]) -> bool {
        is_unambiguous_comment(line)
            || (line.starts_with(b"#")
                && self.table.dialect.delimiter == b' '
                && !self.has_hash_ids)
    }
}

/// The fields of [`EdgeListFile`] with the same names.
struct ColumnRoles {
    endpoint_columns: [usize; 2],
    features: Vec<(String, usize)>,
    empty_columns: Vec<usize>,
}

/// Assigns a role to each column of `table`, given a sample of its `rows`.
fn resolve_column_roles(
    table: &CsvMetadata,
    rows: &[Vec<Field>],
    options: &EdgeListOptions,
) -> Result<ColumnRoles> {
    let names = table.names.as_deref().unwrap_or_default();
    let find_column = |column: &Column| table.find_column(column);
    let weight_column = options.weight_column.as_ref().map(find_column).transpose()?;
    let dropped_columns =
        options.drop_columns.iter().map(find_column).collect::<Result<Vec<_>>>()?;
    let mut used_columns: Vec<_> = match &options.use_columns {
        Some(columns) => columns.iter().map(find_column).collect::<Result<_>>()?,
        // pandas writes its index as an unnamed first column.
        None => (usize::from(names.len() > 2 && names[0].is_empty())..table.column_count).collect(),
    };
    used_columns
        .retain(|column| !dropped_columns.contains(column) && Some(*column) != weight_column);
    let is_empty_column = |&column: &usize| {
        options.use_columns.is_none()
            && names.get(column).map_or(column >= 2, String::is_empty)
            && !rows.is_empty()
            && rows.iter().filter_map(|row| row.get(column)).all(|field| field.raw().is_empty())
    };
    let empty_columns: Vec<_> = used_columns.iter().copied().filter(is_empty_column).collect();
    used_columns.retain(|column| !empty_columns.contains(column));
    if let ([Some(src), Some(dst)], None) = (find_named_endpoints(names), &options.use_columns) {
        used_columns.sort_by_key(|&column| (column != src, column != dst));
    }
    let (endpoint_columns, feature_columns) = match used_columns.split_first_chunk() {
        Some((endpoint_columns, feature_columns)) => (*endpoint_columns, feature_columns),
        None if table.column_count == 0 => ([0, 1], &[][..]),
        None => {
            return Err(Error::data(format!(
                "expected a source column and a destination column, found {} usable columns",
                used_columns.len()
            )));
        }
    };
    let get_feature_name = |column: usize| match names.get(column) {
        Some(name) => name.clone(),
        None if weight_column.is_none() && column == feature_columns[0] => "weight".into(),
        None => format!("column{column}"),
    };
    let features = feature_columns.iter().map(|&column| (get_feature_name(column), column));
    let mut features: Vec<_> =
        features.chain(weight_column.map(|column| ("weight".into(), column))).collect();
    features.sort();
    if let Some([(name, _), _]) =
        features.array_windows().find(|[(name, _), (next, _)]| name == next)
    {
        return Err(Error::data(format!("duplicate column name {name:?}")));
    }
    Ok(ColumnRoles { endpoint_columns, features, empty_columns })
}

/// Whether a field of the presumed header also occurs in the first rows, which makes it a node id.
fn header_field_recurs(file: &TextFile, table: &CsvMetadata) -> Result<bool> {
    let prefix = file.read_prefix(|text| text.len() >= HEADER_SEARCH_BYTES)?;
    let names = table.names.as_deref().unwrap_or_default();
    let mut fields = split_nonblank_lines(&prefix)
        .flat_map(|(offset, line)| table.dialect.split_fields(line, offset).unwrap_or_default());
    Ok(fields.any(|field| field.decode(0).is_ok_and(|text| names.iter().any(|name| *name == text))))
}
