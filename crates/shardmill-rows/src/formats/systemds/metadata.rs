//! SystemDS's `NAME.mtd`, which holds a matrix's format and shape, and its directories of parts.

use serde_json::{Value, json};
use shardmill_core::{Error, Result};
use shardmill_io::detect::BYTE_ORDER_MARK;
use shardmill_io::listing::list_entries;
use shardmill_io::{InputFile, Location, OutputFile, PendingRenames};

use crate::format::Format;
use crate::formats::traits::check_shape;
use crate::sidecar_paths::{SYSTEMDS_SUFFIX, SidecarFinder, get_sidecar_output};

/// The number of rows and of columns in the SystemDS binary blocks that are written.
pub const BLOCK_SIZE: usize = 1000;

/// SystemDS counts LibSVM's label among the columns when it writes, but not when it reads. So
/// `cols` includes the label only in a file with SystemDS's `author` and `created`.
const LIBSVM_DESCRIPTION: &str = "cols leaves out the label, which is the last column";

/// Separates the `naStrings` where they are one string.
const NA_STRING_SEPARATOR: char = '\u{b7}';

const FORMAT_NAMES: [(Format, &str); 5] = [
    (Format::SystemdsBinary, "binary"),
    (Format::SystemdsText, "text"),
    (Format::SystemdsCsv, "csv"),
    (Format::SystemdsLibSvm, "libsvm"),
    (Format::MatrixMarket, "mm"),
];

#[derive(Clone, Debug)]
pub struct SystemdsMetadata {
    pub format: Format,
    /// SystemDS allows a CSV file's metadata to omit it.
    pub shape: Option<(usize, usize)>,
    pub nonzero_count: Option<u64>,
    pub block_shape: (usize, usize),
    pub has_header: bool,
    pub separator: char,
    /// CSV's spellings of a missing value.
    pub na_values: Vec<String>,
    /// The value of an empty CSV field.
    pub empty_value: f64,
}

impl SystemdsMetadata {
    /// The location of the `.mtd` file of `data`, if there is one.
    pub fn find(data: &Location) -> Option<Location> {
        SidecarFinder::new(data).find(&[SYSTEMDS_SUFFIX])
    }

    pub fn read_if_present(data: &Location) -> Result<Option<Self>> {
        let Some(location) = Self::find(data) else { return Ok(None) };
        data.get_status()?;
        Self::read_file(&InputFile::open(location)?).map(Some)
    }

    pub fn read(data: &Location) -> Result<Self> {
        data.get_status()?;
        Self::read_if_present(data)?.ok_or_else(|| {
            let expected = get_sidecar_output(data, SYSTEMDS_SUFFIX);
            Error::data(format!("this format keeps its shape in {expected:?}, which is missing"))
                .in_file(data)
        })
    }

    fn read_file(file: &InputFile) -> Result<Self> {
        let text = file.read_prefix(1 << 20)?;
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text);
        // SystemDS accepts a trailing comma, which handwritten files often have.
        let fields = serde_json_lenient::from_slice(text).map_err(|error| {
            Error::data(format!("expected JSON: {error}")).at_line(error.line().max(1) as u64)
        });
        fields
            .and_then(|fields| Self::from_json(&fields))
            .map_err(|error| error.in_file(file.path()))
    }

    fn from_json(fields: &Value) -> Result<Self> {
        let create_error = |key: &str, expected: &str| {
            let found = fields[key].to_string();
            Error::data(format!(
                "expected {key:?} to be {expected}, found {}",
                found.escape_debug()
            ))
        };
        let get_string = |key: &str, default: &str| match &fields[key] {
            Value::Null => Ok(default.to_owned()),
            value => value.as_str().map(str::to_owned).ok_or_else(|| create_error(key, "a string")),
        };
        // -1 is SystemDS's "unknown".
        let get_count = |key: &str| match &fields[key] {
            value if value.is_null() || value.as_i64() == Some(-1) => Ok(None),
            value => value.as_u64().map(Some).ok_or_else(|| create_error(key, "a count")),
        };
        if get_string("data_type", "matrix")? != "matrix" {
            return Err(create_error("data_type", "matrix"));
        }
        let name = get_string("format", "text")?;
        let known = FORMAT_NAMES.iter().find(|(_, known)| name.eq_ignore_ascii_case(known));
        let format =
            known.ok_or_else(|| create_error("format", "binary, text, csv, libsvm or mm"))?.0;
        let is_written_by_systemds = !fields["author"].is_null() && !fields["created"].is_null();
        let label_count = u64::from(format == Format::SystemdsLibSvm && !is_written_by_systemds);
        let get_text =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let na_values = match &fields["naStrings"] {
            Value::Null => Vec::new(),
            Value::Array(values) => values.iter().map(get_text).collect(),
            joined => get_text(joined).split(NA_STRING_SEPARATOR).map(str::to_owned).collect(),
        };
        let empty_value = match (get_text(&fields["fill"]).as_str(), &fields["default"]) {
            ("false", _) => f64::NAN,
            (_, Value::Null) => 0.0,
            (_, value) => {
                get_text(value).parse().map_err(|_| create_error("default", "a number"))?
            }
        };
        let shape = get_count("rows")?
            .zip(get_count("cols")?.map(|column_count| column_count.saturating_add(label_count)));
        let get_block_extent = |key| match get_count(key)?.unwrap_or(BLOCK_SIZE as u64) {
            0 | 0x8000_0000.. if format == Format::SystemdsBinary => {
                Err(create_error(key, "1 to 2^31 - 1"))
            }
            extent => Ok(extent as usize),
        };
        Ok(Self {
            format,
            shape: shape
                .map(|(row_count, column_count)| check_shape(row_count, column_count))
                .transpose()?,
            nonzero_count: get_count("nnz")?,
            block_shape: (get_block_extent("rows_in_block")?, get_block_extent("cols_in_block")?),
            has_header: fields["header"] == true || fields["header"] == "true",
            separator: get_string("sep", ",")?
                .parse()
                .map_err(|_| create_error("sep", "one character"))?,
            na_values,
            empty_value,
        })
    }

    pub fn require_shape(&self) -> Result<(usize, usize)> {
        self.shape.ok_or_else(|| Error::data("its .mtd file must give \"rows\" and \"cols\""))
    }

    /// The metadata of a file that Shardmill has written.
    pub fn new(format: Format, shape: (usize, usize), nonzero_count: u64) -> Self {
        Self {
            format,
            shape: Some(shape),
            nonzero_count: Some(nonzero_count),
            block_shape: (BLOCK_SIZE, BLOCK_SIZE),
            has_header: false,
            separator: if format == Format::SystemdsLibSvm { ' ' } else { ',' },
            na_values: Vec::new(),
            empty_value: 0.0,
        }
    }

    /// Writes the `.mtd` file of `data`, but does not make it visible.
    pub fn prepare_write(&self, data: &Location) -> Result<PendingRenames> {
        let (row_count, column_count) = self.require_shape()?;
        let format =
            FORMAT_NAMES.iter().find(|(format, _)| *format == self.format).map(|known| known.1);
        let mut fields = json!({
            "data_type": "matrix", "value_type": "double", "rows": row_count, "cols": column_count,
            "nnz": self.nonzero_count, "format": format,
        });
        match self.format {
            Format::SystemdsBinary => {
                fields["rows_in_block"] = self.block_shape.0.into();
                fields["cols_in_block"] = self.block_shape.1.into();
            }
            Format::SystemdsCsv => {
                fields["header"] = self.has_header.into();
                fields["sep"] = self.separator.to_string().into();
            }
            Format::SystemdsLibSvm => {
                fields["cols"] = column_count.saturating_sub(1).into();
                fields["sep"] = self.separator.to_string().into();
                fields["description"] = LIBSVM_DESCRIPTION.into();
            }
            _ => {}
        }
        let mut file = OutputFile::create(get_sidecar_output(data, SYSTEMDS_SUFFIX))?;
        file.append(format!("{fields:#}\n").as_bytes())?;
        file.prepare_commit()
    }
}

/// The file itself, or the parts in a directory, in order.
pub fn list_parts(data: &Location) -> Result<Vec<Location>> {
    if !data.is_directory() {
        return Ok(vec![data.clone()]);
    }
    Ok(list_entries(data)?.iter().map(|entry| data.join(&entry.name)).collect())
}
