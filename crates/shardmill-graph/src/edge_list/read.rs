//! Reads edge lists into a graph.

use std::collections::BTreeMap;

use shardmill_core::hint::HintValue;
use shardmill_core::{Array, Error, Hint, Part, Result};
use shardmill_text::csv::Field;
use shardmill_text::number::NumericLines;
use shardmill_text::{Block, ParseError, for_each_block, quote_excerpt};

use super::columns::EdgeListFile;
use super::node_ids::{RawIdColumn, assign_node_ids};
use super::options::{EdgeList, EdgeListOptions};
use crate::edges::Edges;
use crate::graph::{FeatureOwner, Graph};
use crate::original_ids::ORIGINAL_ID;
use crate::schema::GraphSchema;

/// The columns that have been read from the files of one relation.
#[derive(Default)]
struct RelationColumns {
    /// The blocks of source ids and of destination ids.
    endpoints: [Vec<RawIdColumn>; 2],
    features: Option<Vec<(String, Vec<f64>)>>,
    /// The first file that is not empty. Later files must match its columns.
    first_file: Option<EdgeListFile>,
}

/// The columns of one block of lines.
struct ParsedBlock {
    endpoints: [RawIdColumn; 2],
    features: Vec<Vec<f64>>,
}

/// Reads `lists` into one graph. If a node type is renumbered, its ids are stored in the feature
/// [`ORIGINAL_ID`].
///
/// # Errors
/// If `lists` is empty, if a file cannot be read or has a malformed line, if a header is
/// ambiguous, or if the files of one relation have different columns.
pub fn read_edge_lists(lists: &[EdgeList], options: &EdgeListOptions) -> Result<Graph> {
    let mut relations = BTreeMap::<[&str; 3], RelationColumns>::new();
    for list in lists {
        let columns = relations.entry(list.relation.each_ref().map(String::as_str)).or_default();
        let input = match &columns.first_file {
            Some(first_file) => first_file.open_next(&list.path, options)?,
            None => EdgeListFile::open(&list.path, options)?,
        };
        if input.table.column_count > 0 {
            append_file(&input, options, columns).map_err(|error| error.in_file(&list.path))?;
            columns.first_file.get_or_insert(input);
        }
    }
    let schema = GraphSchema::from_triples(&Vec::from_iter(relations.keys().copied()), &[])?;
    build_graph(schema, relations.into_values().collect(), options)
}

fn build_graph(
    schema: GraphSchema,
    mut relations: Vec<RelationColumns>,
    options: &EdgeListOptions,
) -> Result<Graph> {
    let mut node_ids = vec![[Vec::new(), Vec::new()]; relations.len()];
    let mut node_counts = Vec::new();
    let mut original_ids = Vec::new();
    for ntype in 0..schema.ntypes().len() {
        // `(relation, endpoint)` for each column that holds nodes of this type.
        let keys: Vec<_> = (schema.relations().iter().enumerate())
            .flat_map(|(relation, types)| [(relation, 0, types.src), (relation, 1, types.dst)])
            .filter_map(|(relation, endpoint, endpoint_type)| {
                (endpoint_type == ntype).then_some((relation, endpoint))
            })
            .collect();
        let columns = keys.iter().map(|&(relation, endpoint)| {
            std::mem::take(&mut relations[relation].endpoints[endpoint])
        });
        let assigned = assign_node_ids(columns.collect(), options.renumber)?;
        for (&(relation, endpoint), ids) in keys.iter().zip(assigned.columns) {
            node_ids[relation][endpoint] = ids;
        }
        node_counts.push(assigned.node_count);
        original_ids.extend(assigned.original_ids.map(|ids| (ntype, ids)));
    }
    let edges = node_ids.into_iter().map(|[src, dst]| Edges { src: src.into(), dst: dst.into() });
    let mut graph = Graph::from_parts(schema.into(), &node_counts, edges.collect())?;
    for (ntype, ids) in original_ids {
        graph.set_feature(FeatureOwner::Nodes(ntype), ORIGINAL_ID, ids)?;
    }
    for (relation, columns) in relations.into_iter().enumerate() {
        for (name, values) in columns.features.unwrap_or_default() {
            let array: Array = match options.use_float32 {
                true => Vec::from_iter(values.iter().map(|&value| value as f32)).into(),
                false => values.into(),
            };
            graph.set_feature(FeatureOwner::Edges(relation), &name, array)?;
        }
    }
    Ok(graph)
}

fn append_file(
    input: &EdgeListFile,
    options: &EdgeListOptions,
    columns: &mut RelationColumns,
) -> Result<()> {
    let names = Vec::from_iter(input.features.iter().map(|(name, _)| name));
    let features = columns
        .features
        .get_or_insert_with(|| names.iter().map(|&name| (name.clone(), Vec::new())).collect());
    let expected_names = Vec::from_iter(features.iter().map(|(name, _)| name));
    if names != expected_names {
        return Err(Error::data(format!(
            "expected the feature columns {expected_names:?} of the relation's earlier files, \
             found {names:?}"
        )));
    }
    let parse = |block: &Block| parse_block(input, options, block);
    for_each_block(std::slice::from_ref(&input.file), Part::FULL, parse, |block| {
        columns
            .endpoints
            .iter_mut()
            .zip(block.endpoints)
            .for_each(|(column, ids)| column.push(ids));
        features
            .iter_mut()
            .zip(block.features)
            .for_each(|((_, column), values)| column.extend(values));
        Ok(())
    })
}

/// The fast path of [`parse_block`], for two integer endpoints and an optional weight.
fn try_parse_integer_block(input: &EdgeListFile, block: &Block) -> Option<ParsedBlock> {
    let dialect = input.table.dialect;
    let feature_count = input.features.len();
    let has_expected_columns = input.endpoint_columns == [0, 1]
        && feature_count <= 1
        && input.table.column_count == 2 + feature_count;
    if !has_expected_columns || dialect.decimal != b'.' {
        return None;
    }
    let NumericLines { integers, values } =
        NumericLines::parse(block, dialect.delimiter, feature_count == 1)?;
    // A larger value may be an integer that was rounded, which the general path rejects.
    if !values.iter().all(|value| value.abs() < 1e15) {
        return None;
    }
    let endpoints =
        integers.map(|ids| RawIdColumn::Integers(ids.into_iter().map(i64::from).collect()));
    Some(ParsedBlock { endpoints, features: vec![values; feature_count] })
}

fn parse_block(
    input: &EdgeListFile,
    options: &EdgeListOptions,
    block: &Block,
) -> Result<ParsedBlock, ParseError> {
    if let Some(parsed) = try_parse_integer_block(input, block) {
        return Ok(parsed);
    }
    let dialect = input.table.dialect;
    let column_count = input.table.column_count;
    let mut endpoints = [RawIdColumn::Integers(Vec::new()), RawIdColumn::Integers(Vec::new())];
    let mut features = vec![Vec::new(); input.features.len()];
    let mut fields = Vec::<Field>::new();
    for (offset, line) in
        block.lines().filter(|(_, line)| !dialect.is_empty_row(line) && !input.is_comment(line))
    {
        fields.clear();
        dialect.for_each_field(line, offset, |field| fields.push(field))?;
        if fields.len() < column_count
            || fields[column_count..].iter().any(|field| !field.raw().is_empty())
        {
            return Err(ParseError::expected(offset, &format!("{column_count} fields"), line));
        }
        if let Some(&column) =
            input.empty_columns.iter().find(|&&column| !fields[column].raw().is_empty())
        {
            let message = format!("column {column} has a value here, but none in the first rows");
            return Err(ParseError::new(offset, message).with_hints([create_drop_hint(column)]));
        }
        for (endpoint, ids) in endpoints.iter_mut().enumerate() {
            let field = &fields[input.endpoint_columns[endpoint]];
            if ids.try_push_integer(field.raw()) {
                continue;
            }
            let id = field.decode(offset)?;
            if id.is_empty() || id.contains('\0') {
                return Err(ParseError::expected(offset, "a source id and a destination id", line));
            }
            let renumber_hint = || Hint::set("renumber", true).explain("if it is an id");
            let is_nan = || dialect.parse_number::<f64>(field.raw()).is_some_and(f64::is_nan);
            if input.starts_with_number[endpoint]
                && !options.renumber
                && (id.starts_with('#') || is_nan())
            {
                let message = format!(
                    "{id:?} in a numeric column may be a missing id or a comment, \
                     which must be removed"
                );
                return Err(ParseError::new(offset, message).with_hints([renumber_hint()]));
            }
            if id.starts_with('#') && !field.is_quoted() && !input.has_hash_ids {
                let message =
                    format!("{id:?} may be an id or start a comment, which must be removed");
                return Err(ParseError::new(offset, message).with_hints([renumber_hint()]));
            }
            if endpoint == 0 && options.table.header.is_none() && repeats_header(input, &fields) {
                let hint = Hint::set("header", true).explain("if it is an edge");
                return Err(
                    ParseError::new(offset, "this line repeats the header").with_hints([hint])
                );
            }
            ids.push_text(&id);
        }
        for (values, (name, column)) in features.iter_mut().zip(&input.features) {
            let field = fields[*column].raw();
            let value = dialect
                .parse_number::<f64>(field)
                .filter(|&value| !field.is_empty() && !is_rounded_integer(field, value));
            values.push(
                value.ok_or_else(|| create_feature_error(input, offset, name, *column, field))?,
            );
        }
    }
    Ok(ParsedBlock { endpoints, features })
}

/// Whether `field` is an integer that its parsed `value` does not represent exactly.
fn is_rounded_integer(field: &[u8], value: f64) -> bool {
    field.len() > 15
        && str::from_utf8(field).is_ok_and(|text| {
            text.parse::<i64>().is_ok_and(|integer| i128::from(integer) != value as i128)
        })
}

/// Whether both endpoints equal their column names, as in files that were concatenated.
fn repeats_header(input: &EdgeListFile, fields: &[Field]) -> bool {
    input.endpoint_columns.iter().all(|&column| {
        let name = input.table.names.as_ref().and_then(|names| names.get(column));
        name.is_some_and(|name| name.as_bytes() == fields[column].raw())
    })
}

fn create_drop_hint(column: usize) -> Hint {
    Hint::set("drop_columns", vec![HintValue::Integer(column as i64)])
        .explain("to ignore the column")
}

#[cold]
fn create_feature_error(
    input: &EdgeListFile,
    offset: usize,
    name: &str,
    column: usize,
    field: &[u8],
) -> ParseError {
    let mut hints = vec![create_drop_hint(column)];
    // Dropping the last column of (head, relation, tail) triples would link heads to relations.
    if input.table.column_count == 3 && column == 2 && !input.starts_with_number[1] {
        let head_and_tail = vec![HintValue::Integer(0), HintValue::Integer(2)];
        hints.push(
            Hint::set("use_columns", head_and_tail)
                .explain("to link the heads and tails of triples"),
        );
    }
    ParseError::new(
        offset,
        format!("expected a float64 for {name:?}, found {}", quote_excerpt(field)),
    )
    .with_hints(hints)
}
