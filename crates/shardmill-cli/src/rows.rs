//! `shardmill info` and `shardmill convert` for rows.

use std::path::Path;

use serde_json::{Value, json};
use shardmill::rows::{
    self, Categories, Format, OpenMode, OutputColumn, ReadOptions, RowField, WriteOptions,
};
use shardmill::{DType, Result};

use crate::convert_arguments::Convert;
use crate::terminal;

pub fn describe(path: &Path, mut options: ReadOptions) -> Result<Value> {
    // With an explicit type, a large integer is no error.
    options.dtype.get_or_insert(DType::F32);
    let (source, statistics) =
        rows::inspect_rows(path, &options, OpenMode::Summary)?.summarize()?;
    let schema = source.schema();
    let dialect = source.dialect();
    let describe_vocabulary = |categories: &Categories| {
        let column = match (categories.column, &schema.names) {
            (OutputColumn::Feature(index), Some(names)) => names.features[index].clone(),
            (OutputColumn::Label(index), Some(names)) => names.labels[index].clone(),
            (OutputColumn::Feature(index), None) => format!("feature {index}"),
            (OutputColumn::Label(index), None) => format!("label {index}"),
        };
        json!({"column": column, "words": categories.values.len()})
    };
    Ok(json!({
        "kind": "rows",
        "format": source.format().to_string(),
        "files": source.paths().len(),
        "bytes": source.stored_size(),
        "rows": statistics.row_count,
        "features": schema.feature_count,
        "entries": statistics.entry_count,
        "queries": (statistics.query_count > 0).then_some(statistics.query_count),
        "fields": Vec::from_iter(schema.fields.iter().map(RowField::to_string)),
        "index_base": schema.index_base,
        "uses_index_0": schema.index_base.map(|_| statistics.has_index_zero),
        "delimiter": dialect.map(|dialect| char::from(dialect.delimiter)),
        "decimal": dialect.map(|dialect| char::from(dialect.decimal)),
        "names": schema.names.as_ref().map(|names| &names.features),
        "categorical": Vec::from_iter(schema.categories.iter().map(describe_vocabulary)),
    }))
}

pub fn convert(request: &Convert) -> Result<()> {
    let Convert { source, target, part, to, target_index_base, read, .. } = request;
    let source = rows::inspect_rows(source, &read.0, OpenMode::Exact)?;
    let schema = source.get_provisional_schema();
    let mut options = WriteOptions::default();
    options.format = to.as_deref().map(str::parse).transpose()?;
    options.is_one_based = target_index_base.or(schema.index_base) == Some(1);
    let summary = rows::convert_rows(&source, *part, target, options)?;
    let is_format_named = to.is_some() || Format::from_suffix(target).is_some();
    let has_placeholder_labels =
        is_format_named && !summary.format.is_table() && !schema.fields.contains(&RowField::Label);
    if summary.omitted_fields.contains(&RowField::Field) {
        terminal::print_message(
            "libffm's fields were not written; only a libffm target stores them",
        );
    }
    if target != Path::new("-") || has_placeholder_labels {
        let note = if has_placeholder_labels {
            ", each with the label 0; --label-column names the real ones"
        } else {
            ""
        };
        terminal::print_message(&format!("wrote {} rows to {target:?}{note}", summary.row_count));
    }
    Ok(())
}
