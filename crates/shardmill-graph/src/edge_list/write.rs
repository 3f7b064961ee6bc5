//! Writes a graph as edge lists.

use std::path::Path;

use shardmill_core::{Array, Buffer, DType, Error, Floats, Ids, Part, Result, job, with_floats};
use shardmill_io::{CompressedOutput, Location, PendingRenames, get_format_suffix, listing};
use shardmill_text::csv::write_field;
use shardmill_text::number::{write_float, write_integer};

use super::file_name::{format_file_stem, parse_relation_file_name};
use crate::feature::Feature;
use crate::graph::{FeatureOwner, Graph};
use crate::original_ids::OriginalIds;

const EDGES_PER_CHUNK: usize = 1 << 15;
const PREFETCH_DISTANCE: usize = 8;

/// Writes `part` of the edges of `relation`, with a header.
///
/// The columns are the endpoints, as original ids if the graph has them, and each feature that is
/// one real number per edge. The delimiter is a tab for `.tsv` and a comma otherwise. A suffix such
/// as `.gz` selects compression.
///
/// # Errors
/// If `path` cannot be written, if a lazy graph cannot be read, or if an id or a feature name
/// is not a single line of UTF-8.
pub fn write_edge_list(
    graph: &Graph,
    relation: usize,
    path: impl AsRef<Path>,
    part: Part,
) -> Result<()> {
    prepare_edge_list(graph, relation, path.as_ref(), part)?.commit()
}

/// Writes each relation to a file in `directory`, named as in `author__writes__paper.{suffix}`.
///
/// # Errors
/// If `directory` has a file that is named for another relation, or as [`write_edge_list`]
/// does.
pub fn write_edge_lists(
    graph: &Graph,
    directory: impl AsRef<Path>,
    suffix: &str,
    part: Part,
) -> Result<()> {
    let directory = Location::new(directory);
    let schema = graph.schema();
    let locations: Vec<_> = (0..schema.relations().len())
        .map(|relation| {
            directory.join(format!("{}.{suffix}", format_file_stem(schema.triple(relation))))
        })
        .collect();
    directory.create_directory()?;
    for entry in listing::list_all_entries(&directory)? {
        let existing = directory.join(entry.name);
        if parse_relation_file_name(existing.as_path()).is_some() && !locations.contains(&existing)
        {
            return Err(Error::usage(format!(
                "the existing file {:?} would be read as a relation of this graph; \
                 choose another directory",
                existing.as_path()
            )));
        }
    }
    let mut renames = PendingRenames::default();
    for (relation, location) in locations.iter().enumerate() {
        renames = renames.chain(prepare_edge_list(graph, relation, location.as_path(), part)?);
    }
    renames.commit()
}

/// Whether `feature` has one real number per row, and so fits in a column.
pub(super) fn is_scalar_feature(feature: &Feature) -> Result<bool> {
    Ok(matches!(feature.shape(), [_] | [_, 1])
        && !matches!(feature.dtype()?, DType::C64 | DType::C128))
}

/// A scalar feature in a type that formats without loss.
enum FeatureColumn {
    Signed(Ids),
    Unsigned(Buffer<u64>),
    Floats(Floats),
}

impl FeatureColumn {
    fn from_array(array: &Array) -> Result<Self> {
        let column = (array.ids().map(Self::Signed))
            .or(array.values().map(Self::Unsigned))
            .or(array.floats().map(Self::Floats));
        match column {
            Some(column) => Ok(column),
            None => Ok(Self::Floats(array.to_f64()?.expect("a scalar feature is real").into())),
        }
    }
}

/// Writes an edge list to a temporary file.
fn prepare_edge_list(
    graph: &Graph,
    relation: usize,
    path: &Path,
    part: Part,
) -> Result<PendingRenames> {
    let delimiter = if get_format_suffix(path) == "tsv" { b'\t' } else { b',' };
    let edges = graph.edges(relation)?;
    let types = &graph.schema().relations()[relation];
    let endpoints = [
        (&edges.src, OriginalIds::from_graph(graph, types.src)?),
        (&edges.dst, OriginalIds::from_graph(graph, types.dst)?),
    ];
    let mut header = [b"source", &[delimiter][..], b"target"].concat();
    let mut columns = Vec::new();
    for (name, feature) in graph.features(FeatureOwner::Edges(relation)).iter() {
        if is_scalar_feature(feature)? {
            header.push(delimiter);
            write_string_field(&mut header, name.as_bytes())?;
            columns.push(FeatureColumn::from_array(feature.read()?)?);
        }
    }
    header.push(b'\n');
    let mut output = CompressedOutput::create(path)?;
    let part_range = part.indices(graph.num_edges(relation));
    output.write(&header)?;
    job::begin_stage("writing", Some(part_range.len() as u64));
    output.write_chunks(part_range.clone().step_by(EDGES_PER_CHUNK), |first_edge, text| {
        job::report_progress(EDGES_PER_CHUNK as u64);
        let mut string_id = Vec::new();
        for edge in first_edge..part_range.end.min(first_edge + EDGES_PER_CHUNK) {
            for (nodes, original_ids) in &endpoints {
                let upcoming_edge = (edge + PREFETCH_DISTANCE).min(part_range.end - 1);
                original_ids.prefetch(nodes.at(upcoming_edge) as usize);
                if let OriginalIds::Text { .. } = original_ids {
                    string_id.clear();
                    original_ids.write_id(nodes.at(edge) as usize, &mut string_id);
                    write_string_field(text, &string_id)?;
                } else {
                    original_ids.write_id(nodes.at(edge) as usize, text);
                }
                text.push(delimiter);
            }
            for column in &columns {
                match column {
                    FeatureColumn::Signed(values) => write_integer(text, values.at(edge)),
                    FeatureColumn::Unsigned(values) => write_integer(text, values[edge]),
                    FeatureColumn::Floats(values) => {
                        with_floats!(values, values => write_float(text, values[edge]))
                    }
                }
                text.push(delimiter);
            }
            text.pop();
            text.push(b'\n');
        }
        Ok(())
    })?;
    output.prepare_commit()
}

fn write_string_field(line: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\n', '\r'])) else {
        let found = String::from_utf8_lossy(bytes);
        return Err(Error::data(format!(
            "an id or name must be one line of UTF-8, found {found:?}"
        )));
    };
    write_field(line, text);
    Ok(())
}
