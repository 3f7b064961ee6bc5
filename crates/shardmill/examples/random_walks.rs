//! Samples seeded random walks on an edge list.
//!
//! `cargo run --release --example random_walks -- EDGES.csv`

use std::env;
use std::error::Error;

use shardmill::Part;
use shardmill::graph::edge_list::{EdgeList, EdgeListOptions};
use shardmill::graph::walk::{WalkOptions, Walker};
use shardmill::graph::{Graph, read_edge_lists};

const WALK_LENGTH: usize = 8;
const SEED: u64 = 7;

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: random_walks EDGES.csv")?.into();
    let edge_list = EdgeList { relation: Graph::DEFAULT_ETYPE.map(String::from), path };
    let graph = read_edge_lists(&[edge_list], &EdgeListOptions::default())?;

    let mut options = WalkOptions::default();
    options.length = Some(WALK_LENGTH);
    let start_nodes = vec![0, 0, 1].into();
    let walks = Walker::new(&graph, &options)?.sample_walks(&start_nodes, SEED, Part::FULL)?;
    for trace in Vec::from_iter(walks.traces.iter()).chunks(WALK_LENGTH + 1) {
        println!("{trace:?}");
    }
    Ok(())
}
