//! Opens text from the options and the files' first lines, without a pass over the rows.

use std::path::PathBuf;
use std::sync::Arc;

use shardmill_core::{DType, Error, Hint, Result, threads};
use shardmill_io::Location;
use shardmill_io::listing::expand_paths;
use shardmill_text::TextFile;
use shardmill_text::csv::{CsvOptions, is_sample_complete};
use shardmill_text::lines::split_nonblank_lines;

use super::detect_format::{detect_text_format, is_hash_comment};
use super::partial_schema::PartialSchema;
use super::settings::TextSettings;
use super::source::TextSource;
use super::syntax::{LineSyntax, RowSyntax};
use super::template::Template;
use super::unresolved::UnresolvedSource;
use crate::format::Format;
use crate::formats::csv::infer_schema::infer_csv_schema;
use crate::formats::libsvm::{self, LibsvmSyntax};
use crate::options::{IndexBase, OpenMode, ReadOptions};
use crate::ranking::{Ranking, SidecarKinds, Sidecars};
use crate::sidecar_paths::is_sidecar;

/// `base_settings` supplies the settings that no option has. `paths` must not be empty.
pub fn inspect_text(
    paths: &[PathBuf],
    mut options: ReadOptions,
    base_settings: TextSettings,
    mode: OpenMode,
) -> Result<UnresolvedSource> {
    if let Some(like) = options.like.clone() {
        inherit_options(&mut options, &like)?;
    }
    let settings = create_settings(&options, base_settings);
    let opened = threads::map(expand_paths(paths, |file| is_sidecar(file))?, |location| {
        let mut file = TextFile::open(location)?;
        file.skip_lines(settings.csv.skip_lines.unwrap_or(0))?;
        let sidecars = options.sidecars.unwrap_or(true).then(|| Sidecars::find(&file));
        Ok((file, sidecars.transpose()?.unwrap_or_default()))
    })?;
    let (mut files, mut sidecars): (Vec<_>, Vec<_>) = opened.into_iter().unzip();

    let (first_index, prefix) = find_first_data_file(&files)?;
    let format = detect_text_format(&files[first_index], &prefix, &options)?;
    let (line, is_observed) = if format.is_table() {
        let schema = infer_csv_schema(&mut files, first_index, &prefix, &options, &settings, mode)?;
        let is_observed = schema.metadata.column_count > 0;
        (LineSyntax::Csv(Arc::new(schema)), is_observed)
    } else {
        infer_libsvm_syntax(&files[first_index], &prefix, format, &options)?
    };
    remove_redundant_sidecars(&line, &mut sidecars)?;
    let kinds = SidecarKinds::infer(&files, &sidecars, first_index)?;
    let has_one_column = line.as_csv().is_some_and(|csv| csv.metadata.column_count == 1);
    if has_one_column && options.skip_empty_rows == Some(false) && !kinds.is_empty() {
        // A part finds its position in the sidecars by counting the lines that are not empty.
        let message = "blank lines cannot be kept as rows in a one-column file with sidecars";
        return Err(Error::usage(message).with_hint(Hint::set("sidecars", false)));
    }
    let schema = create_partial_schema(&line, &options, mode)
        .map_err(|error| error.in_file(files[first_index].path()))?;
    let source = TextSource {
        location: Location::new(&paths[0]),
        files: files.into(),
        settings,
        ranking: Ranking::new(line.has_qid(), kinds, sidecars),
        syntax: RowSyntax { line, sidecars: kinds, is_observed },
    };
    Ok(UnresolvedSource { source, schema })
}

/// Fills in the options that were not passed from those of the training set.
fn inherit_options(options: &mut ReadOptions, like: &Template) -> Result<()> {
    let inherited = &like.settings;
    let is_table = like.format.is_some_and(Format::is_table);
    if is_table
        && options.iter_columns().next().is_some()
        && !options.iter_columns().eq(&inherited.columns)
    {
        return Err(Error::usage("like selects the columns, so omit the options that name some"));
    }
    let feature_count = like.schema.feature_count as u64;
    if *options.num_features.get_or_insert(feature_count) != feature_count {
        return Err(Error::usage(format!(
            "num_features differs from the {feature_count} features of the `like` source"
        )));
    }
    if matches!(options.index_base, None | Some(IndexBase::Auto)) {
        let is_one_based = like.schema.index_base == Some(1);
        options.index_base = Some(if is_one_based { IndexBase::One } else { IndexBase::Zero });
    }
    options.dtype = options.dtype.or(inherited.dtype);
    options.skip_empty_rows = options.skip_empty_rows.or(inherited.skip_empty_rows);
    options.multilabel =
        options.multilabel.or(inherited.multilabel.filter(|_| options.has_label != Some(false)));
    options.sidecars = options.sidecars.or(inherited.sidecars);
    options.delimiter = options.delimiter.or(inherited.csv.delimiter);
    options.decimal = options.decimal.or(inherited.csv.decimal);
    options.header = options.header.or(inherited.csv.header);
    options.skip_lines = options.skip_lines.or(inherited.csv.skip_lines.map(|count| count as u64));
    Ok(())
}

fn create_settings(options: &ReadOptions, base: TextSettings) -> TextSettings {
    let empty_is_zero = base.csv.empty_is_zero
        || options.like.as_ref().is_some_and(|like| like.settings.csv.empty_is_zero);
    TextSettings {
        csv: CsvOptions { empty_is_zero, ..options.to_csv_options() },
        columns: options.iter_columns().cloned().collect(),
        dtype: options.dtype,
        num_features: options.num_features,
        multilabel: options.multilabel,
        sidecars: options.sidecars,
        skip_empty_rows: options.skip_empty_rows,
        is_index_base_passed: options.index_base.is_some(),
        ..base
    }
}

/// The index and the prefix of the first file with a line that is not a comment. Without one, those
/// of the first file with any line.
fn find_first_data_file(files: &[TextFile]) -> Result<(usize, Vec<u8>)> {
    let mut fallback = None;
    for (index, file) in files.iter().enumerate() {
        let prefix = file.read_prefix(is_sample_complete)?;
        if split_nonblank_lines(&prefix).any(|(_, line)| !is_hash_comment(line)) {
            return Ok((index, prefix));
        }
        if fallback.is_none() && split_nonblank_lines(&prefix).next().is_some() {
            fallback = Some((index, prefix));
        }
    }
    Ok(fallback.unwrap_or((files.len() - 1, Vec::new())))
}

/// The syntax, and whether it was inferred from a row.
fn infer_libsvm_syntax(
    file: &TextFile,
    prefix: &[u8],
    format: Format,
    options: &ReadOptions,
) -> Result<(LineSyntax, bool)> {
    let implied = LibsvmSyntax {
        has_fields: format == Format::LibFfm,
        is_multilabel: options.multilabel.unwrap_or(false),
        is_unlabeled: options.has_label == Some(false),
        ..LibsvmSyntax::default()
    };
    let evidence = libsvm::KnownSyntax {
        is_multilabel: implied.is_multilabel,
        has_label: options.has_label,
        has_skipped_lines: options.skip_lines.is_some(),
        like: options.like.as_ref().and_then(|like| like.line_syntax.as_ref()?.as_libsvm()),
    };
    let observed = libsvm::infer_syntax(prefix, evidence)
        .map_err(|error| file.locate_in_prefix(prefix, error))?;
    let mut syntax = observed.unwrap_or(implied);
    syntax.has_fields = implied.has_fields || (syntax.has_fields && options.format.is_none());
    Ok((LineSyntax::Libsvm(syntax), observed.is_some()))
}

/// In a table, a column that the caller selected replaces a sidecar. LibSVM must not have both.
fn remove_redundant_sidecars(line: &LineSyntax, sidecars: &mut [Sidecars]) -> Result<()> {
    for sidecars in sidecars {
        let redundant = sidecars.remove_redundant(line.has_qid(), line.has_weights());
        if let Some(file) = redundant.filter(|_| line.as_libsvm().is_some()) {
            let hint = Hint::set("sidecars", false)
                .explain("to ignore this file, or remove one of the two");
            let error = Error::data("the rows contain this information too");
            return Err(error.in_file(file.path()).with_hint(hint));
        }
    }
    Ok(())
}

fn create_partial_schema(
    line: &LineSyntax,
    options: &ReadOptions,
    mode: OpenMode,
) -> Result<PartialSchema> {
    let like = options.like.as_ref().map(|like| &like.schema);
    let vocabularies = like.map_or(&[][..], |like| &like.categories);
    let find_vocabulary =
        |column| vocabularies.iter().find(|known| known.column == column).cloned();
    let needs_float64 = matches!(mode, OpenMode::Exact | OpenMode::Matrix)
        || like.is_some_and(|like| like.dtype == DType::F64)
        || line.as_csv().is_some_and(|csv| csv.projection.has_timestamp_feature());
    let mut schema = PartialSchema {
        index_base: Some(0),
        feature_count: options.num_features,
        class_count: Some(0),
        categories: line.list_categorical_columns().into_iter().map(find_vocabulary).collect(),
        has_unsigned_qids: false,
        dtype: options.dtype.or(needs_float64.then_some(DType::F64)),
    };
    match line {
        LineSyntax::Libsvm(syntax) => {
            schema.index_base = match options.index_base {
                Some(IndexBase::Auto) => None,
                base => Some(u8::from(base == Some(IndexBase::One))),
            };
            if syntax.is_multilabel {
                schema.class_count = like.map(|like| like.class_count);
            }
        }
        LineSyntax::Csv(csv) => {
            let found = csv.projection.features.len() as u64;
            if let Some(expected) = options.num_features.filter(|&expected| expected != found) {
                return Err(Error::data(format!(
                    "expected {expected} features, but {found} columns are read"
                )));
            }
            if !csv.metadata.may_have_trailing_delimiter {
                schema.feature_count = Some(found);
            }
        }
    }
    Ok(schema)
}
