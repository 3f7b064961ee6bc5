//! The arguments of `shardmill convert`.

use std::path::PathBuf;

use shardmill::Part;

use crate::read_arguments::ReadArguments;

/// Convert rows to rows, a matrix to a matrix, or edge lists to and from a graph file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardmill convert train.csv train.libsvm.zst --label-column y
  shardmill convert matrix.mtx matrix.npz
  shardmill convert edges.tsv graph.dgl")]
pub struct Convert {
    /// The input: a file, a directory or a pattern
    pub source: PathBuf,
    /// The output; its suffix gives the format and the compression
    pub target: PathBuf,
    /// Convert only part K of N, counted from 0
    #[arg(long, value_name = "K/N", default_value_t)]
    pub part: Part,
    /// The target's format, if its suffix names none: libsvm, libffm, csv, tsv, dgl, npy, npz, mm,
    /// or SystemDS's binary, text, systemds-csv or systemds-libsvm
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<String>,
    /// The index of the first column in a LibSVM target [default: the source's, or 0]
    #[arg(long, value_name = "BASE", value_parser = clap::value_parser!(u8).range(..=1))]
    pub target_index_base: Option<u8>,
    #[command(flatten)]
    pub read: ReadArguments,
    #[command(flatten)]
    pub graph: GraphArguments,
}

#[derive(clap::Args)]
#[group(id = "graph")]
#[command(next_help_heading = "Graphs")]
pub struct GraphArguments {
    /// The relation in SOURCE, or the relation to write [default: from a file name such as
    /// author__writes__paper.csv]
    #[arg(long, value_name = "SOURCE:NAME:DESTINATION")]
    pub relation: Option<String>,
    /// Another edge list of the same graph; may be repeated
    #[arg(long, value_name = "SOURCE:NAME:DESTINATION=FILE")]
    pub edges: Vec<String>,
    /// Add the reverse of each edge
    #[arg(long)]
    pub reverse: bool,
    /// Renumber the nodes, even if their ids are usable as node indices
    #[arg(long)]
    pub renumber: bool,
    /// The 0-based index of the graph to write as edge lists, if the file has several
    #[arg(long, value_name = "I")]
    pub graph_index: Option<usize>,
    /// The version of the graph file to write: 1 or 2 [default: 2]
    #[arg(long, value_name = "VERSION")]
    pub graph_version: Option<u64>,
}

impl GraphArguments {
    pub fn is_any_set(&self) -> bool {
        let Self { relation, edges, reverse, renumber, graph_index, graph_version } = self;
        relation.is_some()
            || !edges.is_empty()
            || *reverse
            || *renumber
            || graph_index.is_some()
            || graph_version.is_some()
    }
}
