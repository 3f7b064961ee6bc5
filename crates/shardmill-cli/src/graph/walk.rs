//! `shardmill walk`.

use std::path::PathBuf;

use shardmill::graph::walk::{Node2VecBias, RestartProb, WalkOptions, WalkSchedule, WalkStream};
use shardmill::graph::{Graph, GraphFile};
use shardmill::hint::Hint;
use shardmill::{Error, Part, Result, job};
use shardmill_core::random::generate_seed;
use shardmill_io::ensure_not_input;

use super::select::{parse_etype, select_graph};
use crate::terminal;

/// Write random walks from every node of a graph file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardmill walk cora.dgl -o walks.txt --length 40 --walks-per-node 10 --seed 1
  shardmill walk acm.dgl -o walks.npy --metapath paper,author,paper --length 20")]
pub struct Walk {
    /// A graph file
    graph: PathBuf,
    /// The output file: a .npy matrix padded with -1, or otherwise text with one walk per line
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The relations (NAME or SOURCE:NAME:DESTINATION) or the node types to follow, repeated up to --length
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    metapath: Option<Vec<String>>,
    /// The number of steps [default: the length of the metapath]
    #[arg(long, value_name = "L", required_unless_present = "metapath")]
    length: Option<usize>,
    /// The number of walks from each node
    #[arg(long, value_name = "W", default_value_t = WalkSchedule::default().walks_per_node)]
    walks_per_node: usize,
    /// The edge feature that holds weights
    #[arg(long, value_name = "NAME")]
    prob: Option<String>,
    /// The probability that a walk ends before each step [default: 0]
    #[arg(long, value_name = "PROBABILITY")]
    restart_prob: Option<f64>,
    /// node2vec's return parameter [default: 1]
    #[arg(short, long)]
    p: Option<f64>,
    /// node2vec's in-out parameter [default: 1]
    #[arg(short, long)]
    q: Option<f64>,
    /// Write the walks in a random order
    #[arg(long)]
    shuffle: bool,
    /// The random seed; it gives the same walks for any number of threads or parts [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Write only part K of N of the walks, counted from 0
    #[arg(long, value_name = "K/N", default_value_t)]
    part: Part,
    /// The 0-based index of the graph, if the file has several
    #[arg(long, value_name = "I")]
    graph_index: Option<usize>,
}

impl Walk {
    pub fn run(self) -> Result<()> {
        if self.shuffle && self.seed.is_none() && self.part != Part::FULL {
            let message = "shuffle with several parts requires the same seed for every part";
            return Err(Error::usage(message).with_hint(Hint::new("seed")));
        }
        ensure_not_input(&self.output, [&self.graph])?;
        job::begin_stage("indexing", None);
        let graph = select_graph(&GraphFile::open(&self.graph, Part::FULL)?, self.graph_index)?;
        let options = self.build_walk_options(&graph)?;
        let seed = self.seed.unwrap_or_else(generate_seed);
        let mut schedule = WalkSchedule::default();
        schedule.walks_per_node = self.walks_per_node;
        schedule.shuffle = self.shuffle;
        schedule.seed = seed;
        let stream = WalkStream::new(graph.into(), options, schedule)
            .map_err(|error| error.in_file(&self.graph))?;
        stream.save(&self.output, self.part)?;
        let walk_count = self.part.indices(stream.len()).len();
        let length = stream.walker()?.length();
        terminal::print_message(&format!(
            "wrote {walk_count} walks of up to {length} steps, with seed {seed}"
        ));
        Ok(())
    }

    fn build_walk_options(&self, graph: &Graph) -> Result<WalkOptions> {
        let mut options = WalkOptions::default();
        if let Some(steps) = &self.metapath {
            let etypes = Vec::from_iter(steps.iter().map(|step| parse_etype(graph, step)));
            options.metapath = Some(graph.schema().resolve_metapath(&etypes)?);
        }
        options.length = self.length;
        options.prob = self.prob.clone();
        options.restart_prob = self.restart_prob.map(RestartProb::Constant).unwrap_or_default();
        if self.p.is_some() || self.q.is_some() {
            let default = Node2VecBias::default();
            options.bias = Some(Node2VecBias {
                p: self.p.unwrap_or(default.p),
                q: self.q.unwrap_or(default.q),
            });
        }
        Ok(options)
    }
}
