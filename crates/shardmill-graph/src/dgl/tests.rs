//! Reads and writes DGL's formats on the in-memory store.

use std::assert_matches;
use std::path::PathBuf;

use shardmill_core::{Array, Error, Ids, Part};
use shardmill_io::{InputFile, MemoryStore};

use super::{DglVersion, GraphFile, GraphWriter, Tensors, load_graphs, open_tensors, save_tensors};
use crate::graph::{FeatureOwner, Graph};

/// A directed cycle whose node feature `x` is the node id.
fn create_cycle_graph(node_count: i64) -> Graph {
    let src = Vec::from_iter(0..node_count);
    let dst = Vec::from_iter((1..node_count).chain([0]));
    let mut graph = Graph::homogeneous(src.clone(), dst, None).unwrap();
    graph.set_feature(FeatureOwner::Nodes(0), "x", Array::from(src)).unwrap();
    graph
}

/// Writes one cycle per node count, with that count as the label `y`.
fn write_cycle_graphs(store: &MemoryStore, node_counts: &[i64], version: DglVersion) -> PathBuf {
    let path = store.root().join("graphs.dgl");
    let labels = Tensors::from([("y".into(), node_counts.to_vec().into())]);
    let mut writer = GraphWriter::create(&path, &labels, version).unwrap();
    for &node_count in node_counts {
        writer.write_graph(&create_cycle_graph(node_count)).unwrap();
    }
    writer.finish().unwrap();
    path
}

#[test]
fn test_part_of_graph_file_round_trips_in_both_versions() {
    for version in [DglVersion::V1, DglVersion::V2] {
        let store = MemoryStore::new();
        let input = InputFile::open(write_cycle_graphs(&store, &[2, 3, 4, 5], version)).unwrap();
        let file = GraphFile::from_file(input, Part::new(1, 2).unwrap()).unwrap();
        assert_eq!((file.version(), file.len()), (version, 2));
        assert_eq!(file.read_labels().unwrap()["y"].ids(), Some(vec![4_i64, 5].into()));
        let graph = file.get_graph(1).unwrap();
        assert_eq!(graph.edges(0).unwrap(), create_cycle_graph(5).edges(0).unwrap());
    }
}

#[test]
fn test_large_graph_reads_only_headers_and_selected_rows() {
    let store = MemoryStore::new();
    let path = write_cycle_graphs(&store, &[100_000], DglVersion::V2);
    let graph = GraphFile::open(path, Part::FULL).unwrap().get_graph(0).unwrap();
    let feature = graph.features(FeatureOwner::Nodes(0)).get("x").unwrap();
    let rows = Ids::from(vec![7_i64, 8, 99_999]);
    assert_eq!(feature.read_rows(&rows).unwrap().ids(), Some(rows));
    assert!(store.request_counts().bytes_read < 50_000, "{:?}", store.request_counts());
}

#[test]
fn test_adjacent_small_graphs_are_loaded_with_one_read() {
    let store = MemoryStore::new();
    let path = write_cycle_graphs(&store, &[3; 50], DglVersion::V2);
    let file = GraphFile::open(path, Part::FULL).unwrap();
    let reads_before = store.request_counts().reads;
    assert_eq!(file.load_graphs(&Vec::from_iter(0..50)).unwrap().len(), 50);
    assert_eq!(store.request_counts().reads - reads_before, 1);
}

#[test]
fn test_truncated_graph_file_is_a_data_error() {
    for version in [DglVersion::V1, DglVersion::V2] {
        let store = MemoryStore::new();
        write_cycle_graphs(&store, &[2, 3], version);
        let content = store.get("graphs.dgl").unwrap();
        for len in (0..content.len()).step_by(7) {
            let path = store.insert("truncated.dgl", &content[..len]);
            assert_matches!(load_graphs(path, None), Err(Error::Data(_)), "{len} bytes");
        }
    }
}

#[test]
fn test_tensor_file_round_trips_and_is_rejected_as_graph_file() {
    let store = MemoryStore::new();
    let path = store.root().join("tensors.dgl");
    save_tensors(&path, &Tensors::from([("x".into(), vec![1_i32, 2].into())])).unwrap();
    let tensors = open_tensors(InputFile::open(&path).unwrap()).unwrap();
    assert_eq!(tensors.get("x").unwrap().read().unwrap().ids(), Some(vec![1_i32, 2].into()));
    let error = GraphFile::open(&path, Part::FULL).unwrap_err();
    assert!(error.to_string().contains("load_tensors"), "{error}");
}
