//! DGL's files.

use shardmill_core::{Part, Result};
use shardmill_graph::dgl::{GraphFile, GraphSize, Tensors, load_graphs, load_tensors, save_graphs};
use shardmill_graph::walk::{WalkOptions, Walker};

use crate::checks::{check_error, read_files, write_temporary_file};

pub fn check_dgl(bytes: &[u8]) {
    let (directory, path) = write_temporary_file("a.dgl", bytes);
    check_error(load_tensors(&path)).ok();
    let read_lazily = || -> Result<Tensors> {
        let file = GraphFile::open(&path, Part::new(1, 2)?)?;
        file.read_sizes()?;
        file.read_labels()
    };
    check_error(read_lazily()).ok();
    let Ok((graphs, labels)) = check_error(load_graphs(&path, None)) else { return };

    // A graph that was accepted must be safe to walk and to save.
    for graph in graphs.iter().filter(|graph| graph.total_node_count() < 1 << 16) {
        let mut options = WalkOptions::default();
        options.metapath = Some(vec![0]);
        options.return_eids = true;
        Walker::new(graph, &options)
            .and_then(|walker| walker.sample_walks(&vec![0].into(), 1, Part::FULL))
            .ok();
    }
    let copy = directory.path().join("copy.dgl");
    save_graphs(&copy, &graphs, &labels).unwrap();
    let (reloaded, _) = load_graphs(&copy, None).unwrap();
    assert!(reloaded.iter().map(GraphSize::from).eq(graphs.iter().map(GraphSize::from)));
}

pub fn load_seeds() -> Vec<Vec<u8>> {
    let mut files = read_files("../tests/data/graph", ".bin");
    files.retain(|file| file.len() < 16 << 10);
    files
}
