//! Assigns roles to a table's columns: from the options, or from a training set.

use shardmill_core::{Error, Result};
use shardmill_text::csv::{Column, CsvMetadata, normalize_name};

use super::schema::{ColumnProjection, CsvSchema};
use crate::categories::OutputColumn;
use crate::options::ReadOptions;

/// The schema that `options` select. `inferred_categorical` adds to their categorical columns.
pub fn select_columns(
    mut metadata: CsvMetadata,
    options: &ReadOptions,
    timestamp_columns: &[usize],
    inferred_categorical: &[usize],
) -> Result<CsvSchema> {
    if metadata.column_count == 0 {
        return Ok(CsvSchema { metadata, projection: project_empty_table(options) });
    }
    // A negative index needs to know which column is the last.
    let counts_from_end = options.iter_columns().any(|column| matches!(column, Column::Index(..0)));
    if metadata.may_have_trailing_delimiter && counts_from_end {
        metadata.column_count -= 1;
        metadata.may_have_trailing_delimiter = false;
    }
    let find_all = |columns: &Option<Vec<Column>>| {
        columns
            .iter()
            .flatten()
            .map(|column| metadata.find_column(column))
            .collect::<Result<Vec<_>>>()
    };
    let find_one = |column: &Option<Column>| {
        column.as_ref().map(|column| metadata.find_column(column)).transpose()
    };
    let labels = find_all(&options.label_column)?;
    let weight = find_one(&options.weight_column)?;
    let qid = find_one(&options.qid_column)?;
    let mut is_feature = vec![true; metadata.column_count];
    for &column in labels.iter().chain(&weight).chain(&qid) {
        if !std::mem::take(&mut is_feature[column]) {
            let column = metadata.describe_column(column);
            return Err(Error::usage(format!(
                "column {column} can be only one of label, weight and qid"
            )));
        }
    }
    for column in find_all(&options.drop_columns)? {
        is_feature[column] = false;
    }
    let mut features = match options.use_columns {
        Some(_) => find_all(&options.use_columns)?,
        None => (0..metadata.column_count).collect(),
    };
    features.retain(|&column| is_feature[column]);
    let categorical_columns =
        [&find_all(&options.categorical_columns)?, inferred_categorical].concat();
    let mut projection =
        ColumnProjection { features, labels, weight, qid, ..ColumnProjection::default() };
    projection.categorical = projection.find_outputs(&categorical_columns);
    projection.timestamps = projection.find_outputs(timestamp_columns);
    projection.timestamps.retain(|(column, _)| !categorical_columns.contains(column));

    let last_column = metadata.column_count - 1;
    metadata.may_have_trailing_delimiter &= options.use_columns.is_none()
        && projection.features.last() == Some(&last_column)
        && !categorical_columns.contains(&last_column);
    let mut schema = CsvSchema { metadata, projection };
    apply_feature_count(&mut schema, options.num_features);
    Ok(schema)
}

/// A known number of features decides whether an empty last column is a trailing delimiter.
fn apply_feature_count(
    CsvSchema { metadata, projection }: &mut CsvSchema,
    feature_count: Option<u64>,
) {
    let Some(feature_count) = feature_count else { return };
    if std::mem::take(&mut metadata.may_have_trailing_delimiter)
        && feature_count + 1 == projection.features.len() as u64
    {
        metadata.column_count -= 1;
        projection.features.pop();
    }
}

/// The fields and the number of features that the options imply.
fn project_empty_table(options: &ReadOptions) -> ColumnProjection {
    let count_columns = |columns: &Option<Vec<Column>>| columns.as_ref().map_or(0, Vec::len);
    let feature_count =
        options.num_features.map_or(count_columns(&options.use_columns), |count| count as usize);
    ColumnProjection {
        features: vec![0; feature_count],
        labels: vec![0; count_columns(&options.label_column)],
        weight: options.weight_column.as_ref().map(|_| 0),
        qid: options.qid_column.as_ref().map(|_| 0),
        ..ColumnProjection::default()
    }
}

/// The columns of `metadata` that match those of the training set `like`: by name if both have
/// different headers, and otherwise by index.
pub fn match_columns(
    metadata: CsvMetadata,
    like: &CsvSchema,
    feature_count: Option<u64>,
) -> Result<CsvSchema> {
    let mut like = like.clone();
    apply_feature_count(&mut like, feature_count);
    match (&like.metadata.names, &metadata.names) {
        (Some(expected), Some(actual)) if expected != actual => {
            let projection = match_by_name(&metadata, expected, &like.projection)?;
            Ok(CsvSchema { metadata, projection })
        }
        _ => match_by_index(metadata, like),
    }
}

fn match_by_index(metadata: CsvMetadata, like: CsvSchema) -> Result<CsvSchema> {
    let expected = like.metadata.column_count;
    let found = metadata.column_count;
    if found != 0
        && found != expected
        && found - usize::from(metadata.may_have_trailing_delimiter) != expected
    {
        return Err(Error::data(format!(
            "expected {expected} columns to match the `like` source, found {found}"
        )));
    }
    let metadata = CsvMetadata {
        names: like.metadata.names,
        column_count: expected,
        may_have_trailing_delimiter: false,
        ..metadata
    };
    Ok(CsvSchema { metadata, projection: like.projection })
}

/// Labels, weights and qids may be absent from `metadata`.
fn match_by_name(
    metadata: &CsvMetadata,
    like_names: &[String],
    like: &ColumnProjection,
) -> Result<ColumnProjection> {
    let find_match =
        |&column: &usize| metadata.find_column(&Column::Name(like_names[column].clone()));
    let mut matched_by = vec![None; metadata.column_count];
    for column in like.features.iter().chain(&like.labels) {
        if let Ok(index) = find_match(column)
            && let Some(other) = matched_by[index].replace(*column).filter(|other| other != column)
        {
            return Err(Error::data(format!(
                "column {} could be column {other} or {column} of the `like` source; give them distinct names",
                metadata.describe_column(index)
            )));
        }
    }
    let match_all = |columns: &[usize], role: &str| {
        let indices = columns.iter().map(find_match).collect::<Result<Vec<_>>>();
        indices.map_err(|error| {
            Error::data(format!("the {role} differ from those of the `like` source: {error}"))
        })
    };
    let names = Vec::from_iter(metadata.names.iter().flatten().map(|name| normalize_name(name)));
    let has_labels =
        like.labels.iter().any(|&column| names.contains(&normalize_name(&like_names[column])));
    let mut projection = ColumnProjection {
        features: match_all(&like.features, "features")?,
        labels: if has_labels { match_all(&like.labels, "labels")? } else { Vec::new() },
        weight: like.weight.as_ref().and_then(|column| find_match(column).ok()),
        qid: like.qid.as_ref().and_then(|column| find_match(column).ok()),
        ..ColumnProjection::default()
    };
    let match_present = |columns: &[(usize, OutputColumn)]| {
        Vec::from_iter(columns.iter().filter_map(|(column, _)| find_match(column).ok()))
    };
    projection.categorical = projection.find_outputs(&match_present(&like.categorical));
    projection.timestamps = projection.find_outputs(&match_present(&like.timestamps));
    Ok(projection)
}
