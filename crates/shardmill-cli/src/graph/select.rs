//! Resolves the arguments that select a graph of a file, or a relation of a graph.

use shardmill::graph::{Etype, Graph, GraphFile};
use shardmill::hint::Hint;
use shardmill::{Error, Result};

/// Returns the graph at `graph_index`, which is optional if `file` has one graph.
pub fn select_graph(file: &GraphFile, graph_index: Option<usize>) -> Result<Graph> {
    match (graph_index, file.len()) {
        (Some(index), _) => file.get_graph(index),
        (None, 1) => file.get_graph(0),
        (None, graph_count) => Err(Error::usage(format!("the file has {graph_count} graphs"))
            .with_hint(Hint::new("graph_index").explain("to select one"))),
    }
}

/// Interprets `text` as `SOURCE:NAME:DESTINATION` if `graph` has that relation, and otherwise as a
/// name. Names may contain colons, so `text` is compared with each triple instead of being split.
pub fn parse_etype<'a>(graph: &'a Graph, text: &'a str) -> Etype<'a> {
    let schema = graph.schema();
    let mut triples = (0..schema.relations().len()).map(|relation| schema.triple(relation));
    triples.find(|triple| triple.join(":") == text).map_or(Etype::Name(text), Etype::Triple)
}
