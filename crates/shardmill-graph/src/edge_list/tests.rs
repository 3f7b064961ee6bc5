//! Reads edge lists, and writes them to the in-memory store.

use shardmill_core::{Hint, Part, Result};
use shardmill_io::MemoryStore;

use super::{EdgeList, EdgeListOptions, read_edge_lists, write_edge_lists};
use crate::graph::Graph;

fn read_text(text: &str) -> Result<Graph> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("edges.csv");
    std::fs::write(&path, text).unwrap();
    let relation = ["user", "follows", "user"].map(String::from);
    let list = EdgeList { relation, path };
    read_edge_lists(&[list], &EdgeListOptions::default())
}

#[test]
fn test_string_ids_and_weights_round_trip() {
    let store = MemoryStore::new();
    let text = "source,target,weight\nash,birch,0.5\nbirch,cedar,2.5\n";
    let graph = read_text(text).unwrap();
    assert_eq!(graph.total_node_count(), 3);
    write_edge_lists(&graph, store.root().join("lists"), "csv", Part::FULL).unwrap();
    assert_eq!(store.get("lists/user__follows__user.csv").unwrap(), text.as_bytes());
}

#[test]
fn test_ambiguous_first_line_has_header_hints() {
    let error = read_text("a,b\nc,d\n").unwrap_err();
    assert_eq!(error.hints(), [Hint::set("header", true), Hint::set("header", false)]);
}
