//! `shardmill convert` between edge lists and graph files.

use std::path::Path;

use shardmill::graph::dgl::{DglVersion, Tensors};
use shardmill::graph::edge_list::{
    self, EdgeList, EdgeListOptions, OmittedData, parse_relation_file_name,
};
use shardmill::graph::{Features, Graph, GraphFile, GraphWriter};
use shardmill::hint::Hint;
use shardmill::rows::{detect_matrix_format, is_sidecar};
use shardmill::{DType, Error, Part, Result, job};
use shardmill_io::detect::FileType;
use shardmill_io::listing::expand_paths;
use shardmill_io::{Compression, Location, ensure_not_input, get_format_suffix};
use shardmill_text::TextFile;
use shardmill_text::csv::skip_to_rows;

use super::adjacency::read_adjacency_matrix;
use super::select::{parse_etype, select_graph};
use crate::convert_arguments::Convert;
use crate::terminal;

/// Whether the target of a graph conversion is a graph file, and not edge lists.
fn is_graph_file_target(request: &Convert) -> bool {
    match &request.to {
        Some(format) => format == "dgl",
        None => {
            matches!(&*get_format_suffix(&request.target), "dgl" | "grph" | "bin")
                && Compression::from_suffix(&request.target).is_none()
        }
    }
}

/// Whether the source is for DGL's reader. That reader reports tensor files and pickles by name.
fn is_dgl_source(request: &Convert) -> Result<bool> {
    let file_type = FileType::detect_at(&request.source)?;
    Ok(matches!(file_type, Some(FileType::DglGraphs | FileType::DglTensors | FileType::Pickle)))
}

/// Whether `request` is a graph conversion. Fails if it could equally be a matrix conversion.
pub fn is_graph_conversion(request: &Convert) -> Result<bool> {
    if request.graph.is_any_set() || is_dgl_source(request)? {
        return Ok(true);
    }
    let is_graph_target = is_graph_file_target(request);
    if !is_graph_target || request.to.is_some() || get_format_suffix(&request.target) != "bin" {
        return Ok(is_graph_target);
    }
    // `.bin` is also the suffix of SystemDS's matrices. The matrix conversion reports any error in
    // reading the source.
    if let Ok(Some(column_count @ 2..=3)) = count_table_columns(request) {
        let message = format!("a .bin target is ambiguous for a table of {column_count} columns");
        return Err(Error::usage(message).with_hints([
            Hint::set("to", "dgl").explain("for a graph"),
            Hint::set("to", "binary").explain("for a SystemDS matrix"),
        ]));
    }
    Ok(false)
}

/// The column count of the source's first file, if that is delimited text and not a matrix file.
fn count_table_columns(request: &Convert) -> Result<Option<usize>> {
    let location = &list_data_files(&request.source)?[0];
    let is_table = location.is_file()
        && matches!(
            &*get_format_suffix(location.as_path()),
            "csv" | "tsv" | "txt" | "edges" | "edgelist"
        )
        && detect_matrix_format(location)?.is_none();
    if !is_table {
        return Ok(None);
    }
    let inferred = skip_to_rows(&mut TextFile::open(location)?, &request.read.0.to_csv_options())?;
    Ok(Some(inferred.metadata.column_count))
}

fn list_data_files(source: &Path) -> Result<Vec<Location>> {
    expand_paths([source], |file| is_sidecar(file))
}

pub fn convert(request: &Convert) -> Result<()> {
    let options = &request.graph;
    let version = options.graph_version.map(DglVersion::new).transpose()?.unwrap_or_default();
    let apply_reverse =
        |graph: Graph| if options.reverse { graph.add_reverse() } else { Ok(graph) };
    match (is_dgl_source(request)?, is_graph_file_target(request)) {
        (false, false) => {
            let message =
                "edge lists convert only to a graph file, but the target does not end in .dgl";
            Err(Error::usage(message).with_hint(Hint::set("to", "dgl")))
        }
        (false, true) => {
            let mut writer = GraphWriter::create(&request.target, &Tensors::new(), version)?;
            let graph = apply_reverse(read_source_graph(request)?)?;
            writer.write_graph(&graph)?;
            writer.finish().map(|()| terminal::print_message(&format!("wrote {graph:?}")))
        }
        (true, true) if options.graph_index.is_some() || options.relation.is_some() => {
            let error = Error::usage("--graph-index and --relation apply only to edge lists");
            Err(error.with_hint(Hint::new("part").explain("to select graphs for a graph file")))
        }
        (true, true) => {
            if request.part != Part::FULL {
                ensure_not_input(&request.target, [&request.source])?;
            }
            let file = GraphFile::open(&request.source, request.part)?;
            let mut writer = GraphWriter::create(&request.target, &file.read_labels()?, version)?;
            job::begin_stage("copying", None);
            for index in 0..file.len() {
                writer.write_graph(&apply_reverse(file.get_graph(index)?)?)?;
            }
            writer
                .finish()
                .map(|()| terminal::print_message(&format!("wrote {} graphs", file.len())))
        }
        (true, false) => {
            ensure_not_input(&request.target, [&request.source])?;
            let file = GraphFile::open(&request.source, Part::FULL)?;
            let graph = apply_reverse(select_graph(&file, options.graph_index)?)?;
            let labels = file.open_labels()?;
            let relations = write_target_edge_lists(request, &graph)?;
            report_omitted_data(&graph, &relations, labels)
        }
    }
}

fn parse_triple(text: &str) -> Result<[String; 3]> {
    let names: Vec<_> = text.split(':').map(String::from).collect();
    names.try_into().map_err(|_| {
        Error::usage(format!("expected a relation such as author:writes:paper, found {text:?}"))
    })
}

/// Expands the source and each `--edges` argument into files, each with its relation.
fn list_edge_lists(request: &Convert) -> Result<Vec<EdgeList>> {
    let mut sources = vec![(request.graph.relation.as_deref(), &*request.source)];
    for argument in &request.graph.edges {
        let (relation, path) = argument.split_once('=').ok_or_else(|| {
            Error::usage(format!("expected SOURCE:NAME:DESTINATION=FILE, found {argument:?}"))
        })?;
        sources.push((Some(relation), Path::new(path)));
    }
    let mut lists = Vec::new();
    for &(relation, source) in &sources {
        let paths = list_data_files(source)?;
        let explicit_relation = relation.map(parse_triple).transpose()?;
        for path in paths.iter().map(Location::as_path) {
            let relation =
                match explicit_relation.clone().or_else(|| parse_relation_file_name(path)) {
                    Some(relation) => relation,
                    None if paths.len() == 1 && sources.len() == 1 => {
                        Graph::DEFAULT_ETYPE.map(String::from)
                    }
                    None => {
                        let message = format!(
                            "cannot infer the relation of {path:?}: expected a file name such as \
                         author__writes__paper.csv"
                        );
                        return Err(Error::usage(message).with_hint(Hint::new("relation")));
                    }
                };
            lists.push(EdgeList { relation, path: path.into() });
        }
    }
    Ok(lists)
}

/// Reads the source as edge lists, or as an adjacency matrix if it is a single matrix file.
fn read_source_graph(request: &Convert) -> Result<Graph> {
    if request.part != Part::FULL {
        return Err(Error::usage(
            "--part does not apply to reading edge lists, because node ids depend on all edges",
        ));
    }
    let lists = list_edge_lists(request)?;
    ensure_not_input(&request.target, lists.iter().map(|list| &list.path))?;
    if let [list] = &lists[..]
        && detect_matrix_format(&list.path)?.is_some()
    {
        return read_adjacency_matrix(list, request.read.0.dtype);
    }
    let read_options = &request.read.0;
    let mut options = EdgeListOptions::default();
    options.table = read_options.to_csv_options();
    options.use_columns = read_options.use_columns.clone();
    options.drop_columns = read_options.drop_columns.clone().unwrap_or_default();
    options.weight_column = read_options.weight_column.clone();
    options.use_float32 = request.read.0.dtype == Some(DType::F32);
    options.renumber = request.graph.renumber;
    edge_list::read_edge_lists(&lists, &options)
}

/// Writes one relation to a file, or all to a directory. Returns the relations that were written.
fn write_target_edge_lists(request: &Convert, graph: &Graph) -> Result<Vec<usize>> {
    let Convert { target, part, .. } = request;
    let suffix = get_format_suffix(target);
    let format = request.to.as_deref();
    let is_file = matches!(&*suffix, "csv" | "tsv" | "txt") || target == Path::new("-");
    let suffix_format = if suffix == "tsv" { "tsv" } else { "csv" };
    if !matches!(format, None | Some("csv" | "tsv"))
        || (is_file && format.is_some_and(|format| format != suffix_format))
        || !(is_file || suffix.is_empty() || Location::new(target).is_directory())
    {
        return Err(Error::usage(
            "a graph converts to a .dgl, .csv or .tsv file, or to a directory of csv or tsv files",
        ));
    }
    let relation_count = graph.schema().relations().len();
    match (is_file, &request.graph.relation) {
        (false, None) => {
            edge_list::write_edge_lists(graph, target, format.unwrap_or("csv"), *part)?;
            Ok(Vec::from_iter(0..relation_count))
        }
        (false, Some(_)) => Err(Error::usage("--relation requires a .csv or .tsv target")),
        (true, None) if relation_count > 1 => {
            let message = format!(
                "the graph has {relation_count} relations, so the target must be a directory"
            );
            Err(Error::usage(message).with_hint(Hint::new("relation").explain("to write only one")))
        }
        (true, name) => {
            let etype = name.as_deref().map(|name| parse_etype(graph, name));
            let relation = graph.schema().resolve_relation(etype)?;
            edge_list::write_edge_list(graph, relation, target, *part)?;
            Ok(vec![relation])
        }
    }
}

fn report_omitted_data(graph: &Graph, relations: &[usize], labels: &Features) -> Result<()> {
    let OmittedData { features, isolated_node_count, .. } = OmittedData::find(graph, relations)?;
    let label_names = labels.iter().map(|(name, _)| name).collect();
    for (kind, names) in [("features", Vec::from_iter(features)), ("labels", label_names)] {
        if !names.is_empty() {
            terminal::print_message(&format!("edge lists omit the {kind} {names:?}"));
        }
    }
    if isolated_node_count > 0 {
        let node_count = graph.total_node_count();
        terminal::print_message(&format!(
            "edge lists omit nodes without edges: {isolated_node_count} of {node_count}"
        ));
    }
    Ok(())
}
