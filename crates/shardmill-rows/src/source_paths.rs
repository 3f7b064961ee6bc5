//! The paths of a data set, which may be given as XGBoost's `path;path?key=value&key=value#cache`.

use std::path::{Path, PathBuf};

use shardmill_core::{Error, Result};
use shardmill_io::Location;

use crate::options::{OptionValue, ReadOptions};

/// Files, directories and patterns, in order. A single one may be an XGBoost URI, or `-` for
/// standard input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourcePaths {
    paths: Vec<PathBuf>,
    uri_parameters: Vec<(String, String)>,
    cache_prefix: Option<String>,
}

impl SourcePaths {
    /// The files, directories and patterns.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// What follows `#` in a URI: XGBoost's prefix for its cache files.
    pub fn cache_prefix(&self) -> Option<&str> {
        self.cache_prefix.as_deref()
    }

    fn parse_uri(uri: &str) -> Self {
        // A missing file in a directory such as `run#3` must be reported by its full path.
        let is_in_directory_name = || {
            let parent = Path::new(uri).parent().unwrap_or(Path::new(""));
            parent.to_string_lossy().contains('#') && Location::new(parent).exists()
        };
        let (rest, cache_prefix) = match uri.rsplit_once('#') {
            Some((rest, prefix))
                if !rest.ends_with('=') && (rest.contains('=') || !is_in_directory_name()) =>
            {
                (rest, Some(prefix.into()))
            }
            _ => (uri, None),
        };
        // `?` is also a wildcard, so it starts a query only before `key=`.
        let has_key =
            |query: &str| query.split_once('=').is_some_and(|(key, _)| !key.contains('/'));
        let (list, query) =
            rest.rsplit_once('?').filter(|(_, query)| has_key(query)).unwrap_or((rest, ""));
        let paths = list.split(';').filter(|path| !path.is_empty());
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Self {
            paths: paths.map(|path| path.strip_prefix("file://").unwrap_or(path).into()).collect(),
            uri_parameters: pairs.map(|(key, value)| (key.into(), value.into())).collect(),
            cache_prefix,
        }
    }

    /// Adds the URI's parameters to `options`, with which they must agree.
    pub(crate) fn apply_uri_parameters(&self, options: &mut ReadOptions) -> Result<()> {
        for (key, text) in &self.uri_parameters {
            let parse_integer = || {
                text.parse::<i64>().map_err(|_| {
                    Error::usage(format!("{key} in the URI must be an integer, not {text:?}"))
                })
            };
            let is_contradicted = match key.as_str() {
                "format" | "delimiter" => options.set(key, &OptionValue::Text(text.clone()))?,
                // A negative index means that there is no such column.
                "weight_column" => match parse_integer()? {
                    ..0 => options.weight_column.is_some(),
                    index => options.set(key, &OptionValue::Integer(index))?,
                },
                "label_column" => {
                    let index = Some(parse_integer()?).filter(|&index| index >= 0);
                    let columns = index.map(OptionValue::Integer).into_iter().collect();
                    options.label_column.take_if(|columns| columns.is_empty());
                    options.set(key, &OptionValue::List(columns))?
                }
                "indexing_mode" => {
                    let base = ["auto", "0", "1"][(parse_integer()?.signum() + 1) as usize];
                    options.set("index_base", &OptionValue::Text(base.into()))?
                }
                _ => {
                    return Err(Error::usage(format!(
                        "the URI has the unknown key {key:?}; it may have format, indexing_mode, label_column, weight_column and delimiter"
                    )));
                }
            };
            if is_contradicted {
                let message = format!("{key}={text} in the URI contradicts another option");
                return Err(Error::usage(message));
            }
        }
        Ok(())
    }
}

/// An existing file is never parsed as a URI, since its name may contain `;`, `?` or `#`.
impl From<&Path> for SourcePaths {
    fn from(path: &Path) -> Self {
        let has_uri_syntax =
            |text: &&str| text.contains([';', '?', '#']) || text.starts_with("file://");
        match path.to_str().filter(has_uri_syntax) {
            Some(uri) if !Location::new(path).exists() => Self::parse_uri(uri),
            _ => vec![path.to_owned()].into(),
        }
    }
}

macro_rules! impl_from_path {
    ($($type:ty),+) => {$(
        impl From<$type> for SourcePaths {
            fn from(path: $type) -> Self {
                Path::new(&path).into()
            }
        }
    )+};
}

impl_from_path!(&str, String, &String, PathBuf, &PathBuf);

impl From<Vec<PathBuf>> for SourcePaths {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self { paths, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Format};

    #[test]
    fn uri_has_paths_parameters_and_a_cache_prefix() {
        let source =
            SourcePaths::from("a.txt;b?.txt?format=csv&label_column=2&delimiter=;#out/cache");
        let mut options = ReadOptions::default();
        source.apply_uri_parameters(&mut options).unwrap();
        assert_eq!(source.paths(), ["a.txt", "b?.txt"].map(PathBuf::from));
        assert_eq!(source.cache_prefix(), Some("out/cache"));
        assert_eq!((options.format, options.delimiter), (Some(Format::Csv), Some(b';')));
        assert_eq!(options.label_column.unwrap(), [Column::Index(2)]);
    }

    #[test]
    fn question_mark_without_a_key_is_a_wildcard() {
        let pattern = "part?/day=1/*.csv";
        assert_eq!(SourcePaths::from(pattern).paths(), [PathBuf::from(pattern)]);
    }
}
